"""SHAP interaction values: what each pair of features adds. kernels/host/shapley_pairs.py has the method."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..kernels.contract import Array, Table
from ..kernels.cpu.predict import by_tiles
from ..kernels.cpu.tile import Tile
from ..kernels.host.shapley import BLOCK, make_scratch
from ..kernels.host.shapley_pairs import complete_matrices, explain_tile_pairs, make_pair_scratch
from ..kernels.threads import PerThread, run, slices
from ..machine import require_memory
from ..model.ensemble import HoldsEnsemble
from .fitted import ensemble_to_explain
from .shapley import FEWER_ROWS, describe_size, has_output_axis, is_mirrored, table_to_explain, tree_groups
from .shapley_layout import HEADROOM, TASK_VISITS, ShapPass

PAIRS_PER_VISIT = 4  # crediting this many pairs takes about as long as the rest of a visit to a node
TASK_CELLS = 1 << 22  # cells of the result that a task completes: enough to repay a call, and few enough for Ctrl-C


def _shorter_passes(shap_pass: ShapPass) -> Iterator[ShapPass]:
    """A visit now also credits a pair for each feature above the node, so fewer visits fit in a task."""
    visits = shap_pass.visits * (1 + int(shap_pass.paths.distinct.max()) // PAIRS_PER_VISIT)
    count = min(-(-visits // TASK_VISITS), len(shap_pass.sweeps))
    for sweeps in np.array_split(shap_pass.sweeps, count):
        yield shap_pass._replace(sweeps=sweeps, visits=visits // count)


def _add_pair_pass(shap_pass: ShapPass, table: Table, cells: Array, threads: int) -> None:
    branches, paths, plan, sweeps, visits = shap_pass
    features = table.shape[1]
    scratches = PerThread(lambda: (make_scratch(plan), make_pair_scratch(plan)))

    def on_tile(tile: Tile, rows: slice) -> None:
        with scratches.borrow() as (scratch, pairs):
            explain_tile_pairs(tile, branches, paths, plan, scratch, pairs, sweeps, features, cells[rows])

    by_tiles(table, -(-visits // BLOCK), on_tile, BLOCK * max(1, TASK_VISITS // visits), threads)


def shap_interaction_values(model: HoldsEnsemble, X: Any) -> Array:
    """Compute exact path-dependent SHAP interaction values: a matrix of features by features for each row.

    The interaction of two features is divided equally between the cells ``[i, j]`` and ``[j, i]``. The diagonal holds
    each feature's main effect, which is what remains of its SHAP value. So ``result.sum(axis=2)`` equals the values of
    `shap_values`. This is the convention of ``shap.TreeExplainer.shap_interaction_values``.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest or booster, or one of an ensemble's ``estimators_``. The work runs on the CPU with the
        model's ``n_jobs``, and the result does not depend on the number of threads.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        The rows to explain, in any form that `shap_values` takes.

    Returns
    -------
    ndarray of shape (n_samples, n_features, n_features) or (n_samples, n_features, n_features, n_outputs)
        The interaction values, as float64, in the units of `shap_values`. There is a last axis of classes, targets
        or quantiles wherever `shap_values` has one.

    Raises
    ------
    MemoryError
        If the result would not fit in the free memory. This is checked before any value is computed.

    See Also
    --------
    shap_values : One value for each feature, and the base value.

    Examples
    --------
    The target is 4 only where both features are 1, so they interact.

    >>> import arraytree
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> tree = arraytree.DecisionTreeRegressor().fit(X, [0, 0, 0, 4])
    >>> interactions = arraytree.shap_interaction_values(tree, [[1, 1]])
    >>> interactions[0].round(6)
    array([[1. , 0.5],
           [0.5, 1. ]])
    >>> interactions.sum(axis=2).round(6)
    array([[1.5, 1.5]])
    """
    ensemble = ensemble_to_explain(model, "shap_interaction_values takes one of arraytree's estimators")
    table, threads = table_to_explain(ensemble, X, model.n_jobs)
    rows, features = table.shape
    row_cells = features * features * ensemble.outputs
    what = f"the SHAP interaction values of {describe_size(rows, features, ensemble.outputs)}"
    advice = f"each row takes {8 * row_cells:,} bytes, so {FEWER_ROWS} or fit a model on fewer features"
    require_memory(8 * rows * row_cells, what, advice)

    cells = np.zeros((rows, features * features, ensemble.outputs))
    for group in tree_groups(ensemble):
        for shap_pass in group.passes:
            for shorter in _shorter_passes(shap_pass):
                _add_pair_pass(shorter, table, cells, threads)
    values = cells.reshape(rows, features, features, ensemble.outputs)
    chunks = slices(rows, max(1, TASK_CELLS // row_cells))
    run(lambda chunk: complete_matrices(values[chunk], HEADROOM, is_mirrored(ensemble)), chunks, threads)
    return values if has_output_axis(ensemble) else values[..., 0]
