"""The values of leaves whose rows are in shards, from the sums of each."""

import numpy as np

from ..kernels.contract import Array, Nodes, Targets
from ..kernels.cpu.sharded_stats import finish_moments
from ..kernels.host.merge import blank_leaves
from ..train.raw_predictions import joined
from .team import Team

_NO_MEANS = np.empty(0)


def leaf_records(nodes: Array) -> Nodes:
    """With their rows, but as yet without values."""
    leaves = blank_leaves(nodes["number"].copy())
    leaves.records["rows"] = nodes["stop"]
    return leaves


def _ranges(team: Team, leaves: slice) -> Array:
    return np.max(team.now("shard.range_leaves", leaves), axis=0)


def _sums(team: Team, leaves: slice, ranges: Array, means: Array = _NO_MEANS) -> Array:
    return np.sum(team.now("shard.sum_leaves", leaves, ranges, means), axis=0)


def _class_weights(team: Team, leaves: slice, nodes: Array, targets: Targets) -> Array:
    """[leaves, classes]."""
    if targets.weights.dtype.kind == "f" and len(targets.weights):
        ranges = _ranges(team, leaves)
        return np.ldexp(joined(_sums(team, leaves, ranges).reshape(len(nodes), -1, 2)), np.frexp(ranges[:, :1])[1])
    # The entries' own weights are whole, and under 2^32. On that scale the halves have all their bits.
    pairs = _sums(team, leaves, np.tile([2.0**31, 0.0, 0.0], (len(nodes), 1))).reshape(len(nodes), -1, 2)
    return np.ldexp((2 * pairs[..., 0] + (pairs[..., 1] >> 30)).astype(np.float64), nodes["weight_exponent"][:, None])


def leaf_values_of(team: Team, leaves: slice, nodes: Array, targets: Targets) -> Nodes:
    """`nodes` are these of the leaves that the shards have gathered."""
    found = leaf_records(nodes)
    if targets.values.dtype.kind == "i":
        weights = _class_weights(team, leaves, nodes, targets)
        values = np.column_stack([np.nonzero(weights)[1], weights[weights > 0]])
        found.records["size"] = sizes = np.count_nonzero(weights, axis=1)
        found.records["start"] = 2 * (np.cumsum(sizes) - sizes)
    else:
        ranges, values = _ranges(team, leaves), np.empty((len(nodes), 3))
        sums = _sums(team, leaves, ranges)
        squares = _sums(team, leaves, ranges, joined(sums[:, 2:]) / joined(sums[:, :2]))
        finish_moments(nodes["stop"].copy(), ranges, sums, squares, values)
        found.records["size"], found.records["start"] = 1, 3 * np.arange(len(nodes))
    return found._replace(values=values.ravel())
