"""SHAP values: how much each column adds to a row's prediction. kernels/host/shapley.py has the method."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..data.inputs import predict_table, recognise
from ..data.tables import readable_by
from ..devices import cpu_backend, require_memory
from ..estimators.base import TreeModel
from ..estimators.booster import Boosting
from ..kernels.contract import Array, Table
from ..kernels.cpu.predict import by_tiles
from ..kernels.cpu.tile import Tile
from ..kernels.host.shapley import (
    BLOCK,
    NO_PARENT,
    SWEEP,
    Branches,
    Paths,
    Plan,
    explain_tile,
    make_scratch,
    trace_branches,
)
from ..kernels.lanes import LANES
from ..kernels.threads import PerThread
from ..trees.tree import Tree
from .branches import Grove, list_branches
from .fitted import trees_of
from .quadrature import gauss_rule

# These three set the order of a row's float sums, so they must not depend on the threads or the rows.
GROVE_NODES = 1 << 17  # laid out at a time: enough to repay reading the table again, and few enough for the cache
SWEEP_ENDS = 256  # fewer would repeat the way from the root more often, and more would share a higher number of points
TASK_VISITS = 1 << 19  # of a node by a block of rows: under a tenth of a second, for Ctrl-C
HEADROOM = 16.0  # a credit may be a few times the largest value, which may be near the largest float64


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


def _columns_in_use(grove: Grove) -> tuple[Branches, Array, Array]:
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


def _add_trees(table: Table, trees: list[Tree], rates: Array, outputs: Array, threads: int, out: Array) -> Array:
    """Add the trees' values to out [rows, columns, slots], and return their base. Numbers go to a tree's output."""
    grove, has_classes = list_branches(trees), trees[0].has_classes
    paths, weights = _trace(grove, table.shape[1])
    slots, values = outputs[grove.trees] + grove.classes, grove.values / HEADROOM * rates[grove.trees]
    parts = values * (weights[grove.ends] / weights[paths.depths == 0][grove.trees])
    order, base = np.argsort(slots * len(weights) + paths.ranks[grove.ends]), np.zeros(out.shape[2])
    firsts = np.flatnonzero(np.diff(slots[order], prepend=-1))
    base[slots[order[firsts]]] = np.add.reduceat(parts[order], firsts)  # pairwise, so many leaves lose no digits
    if not has_classes:  # a constant changes no Shapley value, and a large one would round them
        values -= np.bincount(grove.trees, parts)[grove.trees]

    mirrored = has_classes and out.shape[2] == 2
    order = order[((paths.depths[grove.ends] > 0) & (slots >= mirrored))[order]]
    if not len(order):
        return base
    branches, used, code_starts = _columns_in_use(grove)
    ends, depth = grove.ends[order], int(paths.depths.max())
    sweeps, visits, rules = _sweeps(paths, ends, grove.trees[order], slots[order])
    plan = Plan(used, grove.codes, code_starts, ends, values[order], rules, depth, trees[0].fractional)
    scratches = PerThread(partial(make_scratch, plan))

    def on_tile(batch: slice, tile: Tile, rows: slice) -> None:
        with scratches.borrow() as scratch:
            explain_tile(tile, branches, paths, plan, scratch, sweeps[batch], out[rows])

    for batch in _batches(visits, TASK_VISITS):
        cost = int(visits[batch].sum())
        by_tiles(table, -(-cost // BLOCK), partial(on_tile, batch), BLOCK * max(1, TASK_VISITS // cost), threads)
    return base


def shap_values(model: Any, X: Any) -> tuple[Array, Any]:
    """Exact path-dependent SHAP values, as `(values, base)`. They are computed on the CPU, and returned on the host.

    `base + values.sum(axis=1)` is `predict_proba` for a tree or forest of classes, the margin for a booster, and
    otherwise `predict`. Where that is one number a row, `values` is [rows, columns] and `base` a float. Otherwise they
    are [rows, columns, classes] and [classes]. The columns are the model's, in its order.
    """
    trees = trees_of(model, TreeModel, "shap_values takes one of arraytree's estimators")
    backend = cpu_backend(model.n_jobs)
    table = readable_by(backend, predict_table(recognise(X), model._schema, type(model).__name__))
    if isinstance(model, Boosting):
        baseline, rates = model._baseline, np.repeat(model._rates, len(model._baseline))
        outputs = np.arange(len(trees)) % len(baseline)
    else:
        baseline, rates = np.zeros(trees[0].max_n_classes), np.full(len(trees), 1 / len(trees))
        outputs = np.zeros(len(trees), np.int64)
    shape = (*table.shape, len(baseline))
    what = f"the SHAP values of {shape[0]:,} rows, {shape[1]:,} columns and {shape[2]:,} outputs"
    require_memory(8 * math.prod(shape), what, "explain fewer rows at a time")

    values, base = np.zeros(shape), np.zeros(len(baseline))
    for batch in _batches(np.array([tree.node_count for tree in trees]), GROVE_NODES):
        base += _add_trees(table, trees[batch], rates[batch], outputs[batch], backend.threads, values)
    values *= HEADROOM
    base = base * HEADROOM + baseline
    if not trees[0].has_classes and len(base) == 1:
        return values[:, :, 0], float(base[0])
    if trees[0].has_classes and len(base) == 2:  # the two chances add up to 1, so only the second was explained
        np.subtract(0.0, values[:, :, 1], out=values[:, :, 0])
    return values, base
