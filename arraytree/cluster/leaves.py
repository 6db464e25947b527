"""The values of leaves whose rows are in shards, computed from each shard's sums."""

import numpy as np

from ..kernels.contract import Array, Nodes, Targets
from ..kernels.cpu.sharded_stats import finish_moments
from ..kernels.host.merge import blank_leaves
from ..train.raw_predictions import joined
from .actor_group import ActorGroup

_NO_MEANS = np.empty(0)


def leaf_records(nodes: Array) -> Nodes:
    """Leaf records for these nodes, with row counts but no values yet."""
    leaves = blank_leaves(nodes["number"].copy())
    leaves.records["rows"] = nodes["stop"]
    return leaves


def _ranges(actors: ActorGroup, leaves: slice) -> Array:
    return np.max(actors.call("shard.range_leaves", leaves), axis=0)


def _sums(actors: ActorGroup, leaves: slice, ranges: Array, means: Array = _NO_MEANS) -> Array:
    return np.sum(actors.call("shard.sum_leaves", leaves, ranges, means), axis=0)


def _class_weights(actors: ActorGroup, leaves: slice, nodes: Array, targets: Targets) -> Array:
    """[leaves, classes]."""
    if targets.weights.dtype.kind == "f" and len(targets.weights):
        ranges = _ranges(actors, leaves)
        return np.ldexp(joined(_sums(actors, leaves, ranges).reshape(len(nodes), -1, 2)), np.frexp(ranges[:, :1])[1])
    # The entries' weights are integers under 2^32. At that scale, the two words of each sum lose no bits.
    pairs = _sums(actors, leaves, np.tile([2.0**31, 0.0, 0.0], (len(nodes), 1))).reshape(len(nodes), -1, 2)
    return np.ldexp((2 * pairs[..., 0] + (pairs[..., 1] >> 30)).astype(np.float64), nodes["weight_exponent"][:, None])


def leaf_values_of(actors: ActorGroup, leaves: slice, nodes: Array, targets: Targets) -> Nodes:
    """`leaves` is a slice of the leaves that the shards have gathered, and `nodes` are their open nodes."""
    result = leaf_records(nodes)
    if targets.values.dtype.kind == "i":
        weights = _class_weights(actors, leaves, nodes, targets)
        values = np.column_stack([np.nonzero(weights)[1], weights[weights > 0]])
        result.records["size"] = sizes = np.count_nonzero(weights, axis=1)
        result.records["start"] = 2 * (np.cumsum(sizes) - sizes)
    else:
        ranges = _ranges(actors, leaves)
        sums = _sums(actors, leaves, ranges)
        squares = _sums(actors, leaves, ranges, joined(sums[:, 2:]) / joined(sums[:, :2]))
        values = np.empty((len(nodes), 3))
        finish_moments(nodes["stop"].copy(), ranges, sums, squares, values)
        result.records["size"], result.records["start"] = 1, 3 * np.arange(len(nodes))
    return result._replace(values=values.ravel())
