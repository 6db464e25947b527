"""SHAP values: how much each feature adds to a row's prediction. kernels/host/shapley.py has the method."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..data.inputs import as_input, predict_table
from ..data.tables import readable_by
from ..devices import cpu_backend
from ..kernels.contract import Array, Table
from ..kernels.cpu.predict import by_tiles
from ..kernels.cpu.tile import Tile
from ..kernels.host.shapley import BLOCK, explain_tile, make_scratch
from ..kernels.threads import PerThread
from ..machine import require_memory
from ..model.ensemble import BOOSTER, Ensemble, HoldsEnsemble
from .fitted import ensemble_to_explain
from .formatting import counted
from .shapley_layout import HEADROOM, TASK_VISITS, ShapPass, TreeGroup, group_trees

FEWER_ROWS = "explain fewer rows at a time"
# Laying trees out takes as long as explaining a hundred rows, and about 70 bytes a node.
CACHED_NODES = 1 << 20  # a model with up to this many caches its layout for the next call
_layout_cache: WeakKeyDictionary[Ensemble, list[TreeGroup]] = WeakKeyDictionary()


def tree_groups(model: Ensemble) -> Iterable[TreeGroup]:
    if model in _layout_cache:
        return _layout_cache[model]
    count = len(model.trees)
    if model.kind == BOOSTER:
        rates, outputs = np.array(model.tree_rates), np.arange(count) % model.trees_per_round
    else:
        rates, outputs = np.full(count, 1 / count), np.zeros(count, np.int64)
    groups: Iterable[TreeGroup] = group_trees(model.trees, rates, outputs, model.outputs)
    if sum(tree.node_count for tree in model.trees) <= CACHED_NODES:
        groups = _layout_cache[model] = list(groups)
    return groups


def _add_pass(shap_pass: ShapPass, table: Table, values: Array, threads: int) -> None:
    scratches = PerThread(partial(make_scratch, shap_pass.plan))

    def on_tile(tile: Tile, rows: slice) -> None:
        with scratches.borrow() as scratch:
            explain_tile(
                tile, shap_pass.branches, shap_pass.paths, shap_pass.plan, scratch, shap_pass.sweeps, values[rows]
            )

    walks = -(-shap_pass.visits // BLOCK)  # a row's cost, as `by_tiles` counts it
    by_tiles(table, walks, on_tile, BLOCK * max(1, TASK_VISITS // shap_pass.visits), threads)


def shap_values(model: HoldsEnsemble, X: Any) -> tuple[Array, Any]:
    """Compute exact SHAP values, which divide each prediction among the features.

    They are those of path-dependent TreeSHAP, computed on the CPU. `base + values.sum(axis=1)` equals `predict_proba`
    for a classification tree or forest, the raw prediction for a booster, and otherwise `predict`. A booster's raw
    prediction is taken without its offset, and before several quantiles are sorted.

    Parameters
    ----------
    model : estimator
        A fitted arraytree estimator, or one of an ensemble's `estimators_`.
    X : array-like of shape (n_samples, n_features)
        The rows, in any form that the model's `predict` takes in memory.

    Returns
    -------
    values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
        The contribution of each of the model's features to each row. The last axis is for the classes, targets or
        quantiles, and is absent if the prediction is one number, as in a binary booster.
    base : float or ndarray of shape (n_outputs,)
        The expected prediction, to which the contributions are added.

    Examples
    --------
    >>> import arraytree
    >>> model = arraytree.DecisionTreeRegressor().fit([[1], [2], [3], [4]], [0.0, 0.0, 10.0, 10.0])
    >>> values, base = arraytree.shap_values(model, [[1], [4]])
    >>> values.round(6).tolist(), round(base, 6)
    ([[-5.0], [5.0]], 5.0)
    """
    return explain_rows(ensemble_to_explain(model, "shap_values takes one of arraytree's estimators"), X, model.n_jobs)


def explain_rows(model: Ensemble, X: Any, n_jobs: int | None) -> tuple[Array, Any]:
    return explain_table(model, *table_to_explain(model, X, n_jobs))


def table_to_explain(model: Ensemble, X: Any, n_jobs: int | None) -> tuple[Table, int]:
    """X as the model's trees see it, readable on the CPU, and the number of threads."""
    model.require_sum_of_trees("SHAP values")
    backend = cpu_backend(n_jobs)
    return readable_by(backend, predict_table(as_input(X), model.schema, model.name)), backend.threads


def has_output_axis(model: Ensemble) -> bool:
    return model.trees[0].has_classes or model.outputs > 1 or bool(model.quantiles)


def is_mirrored(model: Ensemble) -> bool:
    """Whether the outputs are two probabilities, so that the first's values are minus the second's."""
    return model.trees[0].has_classes and model.outputs == 2


def describe_size(rows: int, features: int, outputs: int) -> str:
    if outputs == 1:
        return f"{counted(rows, 'row', 'rows')} and {counted(features, 'feature', 'features')}"
    return f"{counted(rows, 'row', 'rows')}, {counted(features, 'feature', 'features')} and {outputs:,} outputs"


def explain_table(model: Ensemble, table: Table, threads: int) -> tuple[Array, Any]:
    shape = (*table.shape, model.outputs)
    require_memory(8 * math.prod(shape), f"the SHAP values of {describe_size(*shape)}", FEWER_ROWS)

    values, base = np.zeros(shape), np.zeros(model.outputs)
    for group in tree_groups(model):
        base += group.base
        for shap_pass in group.passes:
            _add_pass(shap_pass, table, values, threads)
    values *= HEADROOM
    base = base * HEADROOM + (model.baseline if model.kind == BOOSTER else 0.0)
    if not has_output_axis(model):
        return values[:, :, 0], float(base[0])
    if is_mirrored(model):
        np.subtract(0.0, values[:, :, 1], out=values[:, :, 0])
    return values, base
