"""SHAP values: how much each column adds to a row's prediction. kernels/host/shapley.py has the method."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..data.inputs import predict_table, recognise
from ..data.tables import readable_by
from ..devices import cpu_backend
from ..estimators.base import TreeModel
from ..estimators.booster import Boosting
from ..kernels.contract import Array, Table
from ..kernels.cpu.predict import by_tiles
from ..kernels.cpu.tile import Tile
from ..kernels.host.shapley import BLOCK, explain_tile, make_scratch
from ..kernels.threads import PerThread
from ..machine import require_memory
from ..model.tree import Tree
from .fitted import trees_of
from .shapley_passes import HEADROOM, TASK_VISITS, Pass, TreeGroup, plan_shares

# Laying trees out takes as long as explaining a hundred rows, and about 70 bytes a node.
KEPT_NODES = 1 << 20  # a model with up to this many keeps its layout for the next call
_kept: WeakKeyDictionary[Any, tuple[list[Tree], list[TreeGroup]]] = (
    WeakKeyDictionary()
)  # by `_packing`, new at each fit


def _shares(model: Any, trees: list[Tree], slots: int) -> Iterable[TreeGroup]:
    last = _kept.get(model._packing)
    if last is not None and last[0] == trees:  # users may edit `estimators_`
        return last[1]
    if isinstance(model, Boosting):
        rates, outputs = np.repeat(model._rates, slots), np.arange(len(trees)) % slots
    else:
        rates, outputs = np.full(len(trees), 1 / len(trees)), np.zeros(len(trees), np.int64)
    shares: Iterable[TreeGroup] = plan_shares(trees, rates, outputs, slots)
    if sum(tree.node_count for tree in trees) <= KEPT_NODES:
        shares = list(shares)
        _kept[model._packing] = trees, shares
    return shares


def _add_pass(own: Pass, table: Table, values: Array, threads: int) -> None:
    scratches = PerThread(partial(make_scratch, own.plan))

    def on_tile(tile: Tile, rows: slice) -> None:
        with scratches.borrow() as scratch:
            explain_tile(tile, own.branches, own.paths, own.plan, scratch, own.sweeps, values[rows])

    walks = -(-own.visits // BLOCK)  # a row's cost, as `by_tiles` counts it
    by_tiles(table, walks, on_tile, BLOCK * max(1, TASK_VISITS // own.visits), threads)


def shap_values(model: Any, X: Any) -> tuple[Array, Any]:
    """Exact path-dependent SHAP values, as `(values, base)`. They are computed on the CPU, and returned on the host.

    `base + values.sum(axis=1)` is `predict_proba` for a tree or forest of classes, the margin for a booster, and
    otherwise `predict`. Where that is one number a row, `values` is [rows, columns] and `base` a float. Otherwise they
    are [rows, columns, classes] and [classes]. The columns are the model's, in its order.
    """
    trees = trees_of(model, TreeModel, "shap_values takes one of arraytree's estimators")
    backend = cpu_backend(model.n_jobs)
    table = readable_by(backend, predict_table(recognise(X), model._schema, type(model).__name__))
    baseline = model._baseline if isinstance(model, Boosting) else np.zeros(trees[0].max_n_classes)
    shape = (*table.shape, len(baseline))
    what = f"the SHAP values of {shape[0]:,} rows, {shape[1]:,} columns and {shape[2]:,} outputs"
    require_memory(8 * math.prod(shape), what, "explain fewer rows at a time")

    values, base = np.zeros(shape), np.zeros(len(baseline))
    for share in _shares(model, trees, len(base)):
        base += share.base
        for own in share.passes:
            _add_pass(own, table, values, backend.threads)
    values *= HEADROOM
    base = base * HEADROOM + baseline
    if not trees[0].has_classes and len(base) == 1:
        return values[:, :, 0], float(base[0])
    if trees[0].has_classes and len(base) == 2:
        np.subtract(0.0, values[:, :, 1], out=values[:, :, 0])
    return values, base
