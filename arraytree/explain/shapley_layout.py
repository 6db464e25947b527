"""Laying trees out for the SHAP kernel, in passes over the table that are short enough to interrupt."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..kernels.contract import Array
from ..kernels.host.shapley import NO_PARENT, SWEEP, ShapBranches, ShapPaths, ShapPlan, trace_branches
from ..kernels.lanes import LANES
from ..model.tree import Tree
from .quadrature import gauss_rule
from .shapley_branches import JoinedTrees, list_branches

# These three set the order of a row's float sums, so they must not depend on the threads or the rows.
GROUP_NODES = 1 << 17  # nodes laid out at a time: enough to repay reading the table again, and few enough for the cache
SWEEP_LEAVES = 256  # fewer would repeat the path from the root more often; more would all pay for the deepest's points
TASK_VISITS = 1 << 19  # visits of a block of rows to a node: under a tenth of a second, for Ctrl-C
HEADROOM = 16.0  # a credit may be a few times the largest value, which may be near the largest float64


class ShapPass(NamedTuple):
    branches: ShapBranches
    paths: ShapPaths
    plan: ShapPlan
    sweeps: Array
    visits: int  # the most nodes that it takes a block of rows through


class TreeGroup(NamedTuple):
    """What some trees add to the SHAP values, divided by HEADROOM."""

    base: Array  # [slots]
    passes: list[ShapPass]


def _chunks_by_cost(costs: Array, budget: int) -> Iterator[slice]:
    """Slices of consecutive items that cost about `budget` together."""
    bounds = np.flatnonzero(np.diff((np.cumsum(costs) - costs) // budget, prepend=-1))
    return itertools.starmap(slice, itertools.pairwise([*bounds.tolist(), len(costs)]))


def _trace(joined: JoinedTrees, columns: int) -> tuple[ShapPaths, Array]:
    """The paths, and each node's weight."""
    weights = joined.weights.copy()
    paths = ShapPaths(*np.empty((4, len(weights)), np.int32), *np.empty((2, len(weights))))
    trace_branches(joined.branches, weights, columns, paths)
    return paths, weights


def _columns_in_use(joined: JoinedTrees) -> tuple[ShapBranches, Array, Array]:
    """The branches with their columns renumbered among those in use, those columns, and each one's offset in codes."""
    branches = joined.branches
    below = branches.parents != NO_PARENT
    present = np.bincount(branches.columns[below]) > 0
    places = (np.cumsum(present, dtype=np.int32) - 1)[branches.columns * below]
    listing = below & (branches.stops > branches.starts)
    sizes = np.zeros(present.sum() + 1, np.int64)
    np.maximum.at(sizes, places[listing] + 1, joined.codes[branches.stops[listing] - 1].astype(np.int64) + 1)
    return branches._replace(columns=places), np.flatnonzero(present), np.cumsum(sizes)


def _sweeps(paths: ShapPaths, leaves: Array, trees: Array, slots: Array) -> tuple[Array, Array, Array]:
    """The SWEEPs that cover these sorted leaves, the most nodes that each visits, and their quadrature rules."""
    numbers = np.arange(len(leaves))
    new = (np.diff(trees, prepend=-1) != 0) | (np.diff(slots, prepend=-1) != 0)
    starts = np.flatnonzero((numbers - np.maximum.accumulate(numbers * new)) % SWEEP_LEAVES == 0)
    stops = np.r_[starts[1:], len(leaves)]
    depths, ranks = paths.depths[leaves].astype(np.int64), paths.ranks[leaves]
    visits = np.minimum(np.add.reduceat(depths, starts), depths[starts] + ranks[stops - 1] - ranks[starts])

    # A rule with more points than lanes takes several sweeps. Its last lanes are filled with harmless points.
    counts, kinds = np.unique((np.maximum.reduceat(paths.distinct[leaves], starts) + 1) // 2, return_inverse=True)
    sweep_counts = -(-counts // LANES)
    first_rules = np.cumsum(sweep_counts) - sweep_counts
    rules = np.full((2, sweep_counts.sum() * LANES), 0.5)
    for count, first in zip(counts.tolist(), first_rules * LANES, strict=True):
        rules[:, first : first + count] = gauss_rule(count)
    runs = np.repeat(np.arange(len(starts)), sweep_counts[kinds])
    sweep_index = np.arange(len(runs)) - np.searchsorted(runs, runs)
    sweeps = np.empty(len(runs), SWEEP)
    sweeps["start"], sweeps["stop"], sweeps["slot"] = starts[runs], stops[runs], slots[starts[runs]]
    sweeps["rule"] = (first_rules[kinds[runs]] + sweep_index) * 2 * LANES
    sweeps["points"] = np.minimum(counts[kinds[runs]] - sweep_index * LANES, LANES)
    return sweeps, visits[runs], rules.reshape(2, -1, LANES).transpose(1, 0, 2).ravel()


def _lay_out_group(trees: list[Tree], rates: Array, outputs: Array, slot_count: int) -> TreeGroup:
    joined = list_branches(trees)
    has_classes = trees[0].has_classes
    paths, weights = _trace(joined, trees[0].n_features)
    slots = outputs[joined.trees] + joined.classes
    values = joined.values / HEADROOM * rates[joined.trees]
    weighted = values * (weights[joined.leaves] / weights[paths.depths == 0][joined.trees])
    order = np.argsort(slots * len(weights) + paths.ranks[joined.leaves])
    base = np.zeros(slot_count)
    firsts = np.flatnonzero(np.diff(slots[order], prepend=-1))
    base[slots[order[firsts]]] = np.add.reduceat(weighted[order], firsts)  # pairwise, so many leaves lose no digits
    if not has_classes:  # a constant changes no Shapley value, and a large one would round them
        parts = joined.trees * trees[0].slots + joined.classes
        values -= np.bincount(parts, weighted)[parts]

    mirrored = has_classes and slot_count == 2  # the probabilities add up to 1, so the second class is enough
    order = order[((paths.depths[joined.leaves] > 0) & (slots >= mirrored))[order]]
    if not len(order):
        return TreeGroup(base, [])
    branches, used, code_starts = _columns_in_use(joined)
    leaves = joined.leaves[order]
    depth = int(paths.depths.max())
    sweeps, visits, rules = _sweeps(paths, leaves, joined.trees[order], slots[order])
    plan = ShapPlan(used, joined.codes, code_starts, leaves, values[order], rules, depth, trees[0].fractional)
    chunks = _chunks_by_cost(visits, TASK_VISITS)
    return TreeGroup(
        base, [ShapPass(branches, paths, plan, sweeps[chunk], int(visits[chunk].sum())) for chunk in chunks]
    )


def group_trees(trees: list[Tree], rates: Array, outputs: Array, slots: int) -> Iterator[TreeGroup]:
    """A tree is scaled by its rate. A regression tree adds to its output. The first of two classes gets no passes."""
    for chunk in _chunks_by_cost(np.array([tree.node_count for tree in trees]), GROUP_NODES):
        yield _lay_out_group(trees[chunk], rates[chunk], outputs[chunk], slots)
