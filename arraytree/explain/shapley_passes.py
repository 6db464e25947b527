"""Laying trees out for the SHAP kernel, in passes over the table that are short enough to interrupt."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..kernels.contract import Array
from ..kernels.host.shapley import NO_PARENT, SWEEP, Paths, ShapBranches, ShapPlan, trace_branches
from ..kernels.lanes import LANES
from ..model.tree import Tree
from .quadrature import gauss_rule
from .shapley_branches import Grove, list_branches

# These three set the order of a row's float sums, so they must not depend on the threads or the rows.
GROVE_NODES = 1 << 17  # laid out at a time: enough to repay reading the table again, and few enough for the cache
SWEEP_ENDS = 256  # fewer would repeat the way from the root more often, and more would share a higher number of points
TASK_VISITS = 1 << 19  # of a node by a block of rows: under a tenth of a second, for Ctrl-C
HEADROOM = 16.0  # a credit may be a few times the largest value, which may be near the largest float64


class Pass(NamedTuple):
    branches: ShapBranches
    paths: Paths
    plan: ShapPlan
    sweeps: Array
    visits: int  # the most nodes that it takes a block of rows through


class TreeGroup(NamedTuple):
    """What some trees give to the explanation, over HEADROOM."""

    base: Array  # [slots]
    passes: list[Pass]


def _batches(costs: Array, budget: int) -> Iterator[slice]:
    """Runs of items that cost about `budget` together."""
    bounds = np.flatnonzero(np.diff((np.cumsum(costs) - costs) // budget, prepend=-1))
    return itertools.starmap(slice, itertools.pairwise([*bounds.tolist(), len(costs)]))


def _trace(grove: Grove, columns: int) -> tuple[Paths, Array]:
    """The paths, and each node's weight."""
    weights = grove.weights.copy()
    paths = Paths(*np.empty((4, len(weights)), np.int32), *np.empty((2, len(weights))))
    trace_branches(grove.branches, weights, columns, paths)
    return paths, weights


def _columns_in_use(grove: Grove) -> tuple[ShapBranches, Array, Array]:
    """The branches with only those columns numbered, the columns, and where each one's codes start."""
    branches, below = grove.branches, grove.branches.parents != NO_PARENT
    present = np.bincount(branches.columns[below]) > 0
    places = (np.cumsum(present, dtype=np.int32) - 1)[branches.columns * below]
    listing, sizes = below & (branches.stops > branches.starts), np.zeros(present.sum() + 1, np.int64)
    np.maximum.at(sizes, places[listing] + 1, grove.codes[branches.stops[listing] - 1].astype(np.int64) + 1)
    return branches._replace(columns=places), np.flatnonzero(present), np.cumsum(sizes)


def _sweeps(paths: Paths, ends: Array, trees: Array, slots: Array) -> tuple[Array, Array, Array]:
    """The SWEEPs that cover these sorted ends, the most nodes that each visits, and their rules."""
    numbers = np.arange(len(ends))
    new = (np.diff(trees, prepend=-1) != 0) | (np.diff(slots, prepend=-1) != 0)
    starts = np.flatnonzero((numbers - np.maximum.accumulate(numbers * new)) % SWEEP_ENDS == 0)
    stops, depths, ranks = np.r_[starts[1:], len(ends)], paths.depths[ends].astype(np.int64), paths.ranks[ends]
    visits = np.minimum(np.add.reduceat(depths, starts), depths[starts] + ranks[stops - 1] - ranks[starts])

    # A rule with more points than lanes takes several sweeps. Its last lanes are filled with harmless points.
    counts, kinds = np.unique((np.maximum.reduceat(paths.distinct[ends], starts) + 1) // 2, return_inverse=True)
    parts = -(-counts // LANES)
    first_rules, rules = np.cumsum(parts) - parts, np.full((2, parts.sum() * LANES), 0.5)
    for count, first in zip(counts.tolist(), first_rules * LANES, strict=True):
        rules[:, first : first + count] = gauss_rule(count)
    runs = np.repeat(np.arange(len(starts)), parts[kinds])
    part = np.arange(len(runs)) - np.searchsorted(runs, runs)
    sweeps = np.empty(len(runs), SWEEP)
    sweeps["start"], sweeps["stop"], sweeps["slot"] = starts[runs], stops[runs], slots[starts[runs]]
    sweeps["rule"] = (first_rules[kinds[runs]] + part) * 2 * LANES
    sweeps["points"] = np.minimum(counts[kinds[runs]] - part * LANES, LANES)
    return sweeps, visits[runs], rules.reshape(2, -1, LANES).transpose(1, 0, 2).ravel()


def _share(trees: list[Tree], rates: Array, outputs: Array, slot_count: int) -> TreeGroup:
    grove, has_classes = list_branches(trees), trees[0].has_classes
    paths, weights = _trace(grove, trees[0].n_features)
    slots, values = outputs[grove.trees] + grove.classes, grove.values / HEADROOM * rates[grove.trees]
    parts = values * (weights[grove.ends] / weights[paths.depths == 0][grove.trees])
    order, base = np.argsort(slots * len(weights) + paths.ranks[grove.ends]), np.zeros(slot_count)
    firsts = np.flatnonzero(np.diff(slots[order], prepend=-1))
    base[slots[order[firsts]]] = np.add.reduceat(parts[order], firsts)  # pairwise, so many leaves lose no digits
    if not has_classes:  # a constant changes no Shapley value, and a large one would round them
        values -= np.bincount(grove.trees, parts)[grove.trees]

    mirrored = has_classes and slot_count == 2  # the probabilities add up to 1, so the second class says all
    order = order[((paths.depths[grove.ends] > 0) & (slots >= mirrored))[order]]
    if not len(order):
        return TreeGroup(base, [])
    branches, used, code_starts = _columns_in_use(grove)
    ends, depth = grove.ends[order], int(paths.depths.max())
    sweeps, visits, rules = _sweeps(paths, ends, grove.trees[order], slots[order])
    plan = ShapPlan(used, grove.codes, code_starts, ends, values[order], rules, depth, trees[0].fractional)
    batches = _batches(visits, TASK_VISITS)
    return TreeGroup(base, [Pass(branches, paths, plan, sweeps[own], int(visits[own].sum())) for own in batches])


def group_trees(trees: list[Tree], rates: Array, outputs: Array, slots: int) -> Iterator[TreeGroup]:
    """A tree counts by its rate, and one of numbers adds to its output. Of two classes, the first gets no passes."""
    for own in _batches(np.array([tree.node_count for tree in trees]), GROVE_NODES):
        yield _share(trees[own], rates[own], outputs[own], slots)
