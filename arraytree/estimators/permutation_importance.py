"""A forest's out-of-bag permutation importance."""

import math
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Bunch, check_random_state

from ..data.weights import class_weights_by_row
from ..devices import cpu_backend
from ..explain.fitted import ensemble_to_explain
from ..kernels.contract import Array, Table
from ..kernels.cpu.predict import TILE_CELLS
from ..kernels.cpu.tile import describe
from ..kernels.host.permutation import PermutedTree, add_error_increases
from ..kernels.threads import slices
from ..kernels.warning import warn
from ..model.ensemble import FOREST
from ..model.tree import Tree
from .forest import Forest
from .out_of_bag_rows import OutOfBag, find_out_of_bag, read_training_rows

# These set the order of float sums, so they must not depend on the threads.
TASK_ROWS = 4_096  # enough to repay a call, and few enough that their walkers stay in cache
TASK_STEPS = 1 << 26  # the most that a task's walkers may take: a fraction of a second, for Ctrl-C


def _task_rises(table: Table, truth: Array, weights: Array, task: tuple[PermutedTree, Array, float]) -> Array:
    permuted, rows, total = task
    tile, increases = table.tile(rows, slice(0, table.shape[1])), np.zeros(table.shape[1])
    add_error_increases(describe(tile), permuted, truth[rows], weights[rows] / total, increases)
    return increases


def _tasks(
    trees: list[Tree], weights: Array, seed: int, exponent: int, oob: OutOfBag
) -> list[tuple[PermutedTree, Array, float]]:
    """The rows left out stand in a shuffled ring, and each takes values from the next: never from itself."""
    tree = trees[oob.number]
    if tree.node_count == 1:
        return []
    order = np.random.RandomState([seed, oob.number]).permutation(oob.left_out)
    ring, total, depth = np.r_[order, order[0]], float(weights[oob.left_out].sum()), tree.max_depth
    predictions, turns = np.zeros(tree.node_count), min(depth, tree.n_features)
    if tree.has_classes:  # the heaviest of each leaf's classes, and the first of equals
        nodes, arrays = tree.weight_nodes(), tree.arrays
        heaviest = np.maximum.reduceat(arrays.leaf_weights, np.searchsorted(nodes, tree.leaves()))
        leading = arrays.leaf_weights == np.repeat(heaviest, arrays.leaf_sizes)
        predictions[tree.leaves()] = np.inf
        np.minimum.at(predictions, nodes[leading], arrays.leaf_classes[leading].astype(np.float64))
    else:
        predictions[tree.leaves()] = np.ldexp(tree.arrays.leaf_means, -exponent)
    permuted = PermutedTree(oob.packed.nodes, oob.packed.categories, predictions, tree.has_classes, turns)
    step = max(1, min(TASK_ROWS, TILE_CELLS // tree.n_features, TASK_STEPS // (depth * turns)))
    return [(permuted, ring[chunk.start : chunk.stop + 1], total) for chunk in slices(len(order), step)]


def oob_permutation_importance(
    model: Forest, X: Any, y: Any, sample_weight: Any = None, *, random_state: Any = 0
) -> Bunch:
    """Compute a forest's permutation importances on its out-of-bag rows.

    A feature's importance in a tree is the increase in that tree's error when the feature is shuffled among the rows
    that its bootstrap sample left out. The error is the misclassification rate or the mean squared error, with the
    sample and class weights of the fit. Several targets are not supported.

    Parameters
    ----------
    model : estimator
        A forest that was fitted with `bootstrap=True`.
    X : array-like of shape (n_samples, n_features)
        The training features, in the same order as at fit. Any other rows are refused.
    y : array-like of shape (n_samples,)
        The training targets.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        The sample weights of the fit, if it had any.
    random_state : int, RandomState or None, default=0
        The seed of the shuffles.

    Returns
    -------
    Bunch
        `importances` has the shape (n_features, n_estimators). `importances_mean`, `importances_std` and
        `importances_se` are its mean, its standard deviation and the mean's standard error over the trees. A tree with
        fewer than two out-of-bag rows has NaN, and is not counted.

    Examples
    --------
    >>> import arraytree
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> forest = arraytree.RandomForestClassifier(n_estimators=10, random_state=0).fit(X, y)
    >>> result = arraytree.oob_permutation_importance(forest, X, y)
    >>> sorted(X.columns[result.importances_mean.argsort()[-2:]])
    ['petal length (cm)', 'petal width (cm)']
    """
    trees = ensemble_to_explain(model, "oob_permutation_importance takes one of arraytree's forests", FOREST).trees
    backend, seed = cpu_backend(model.n_jobs), int(check_random_state(random_state).randint(2**31 - 1))
    dataset, sampling = read_training_rows(model, backend, X, y, sample_weight)
    weights = np.ones(sampling.rows) if dataset.weights is None else dataset.weights / dataset.weights.max()
    if sampling.balanced:
        weights = weights * class_weights_by_row("balanced", model.classes_, dataset.targets, weights)
    weights = np.maximum(weights, np.finfo(np.float64).tiny)
    # Errors are found in units that keep their squares finite.
    exponent = 0 if model._classification else math.frexp(np.abs(dataset.targets).max())[1]
    truth = np.ldexp(dataset.targets.astype(np.float64), -exponent)

    increases = np.full((len(trees), model.n_features_in_), np.nan)
    for group in find_out_of_bag(model, backend, dataset, sampling):
        usable = [oob for oob in group if len(oob.left_out) > 1]
        tasks = backend.map(partial(_tasks, trees, weights, seed, exponent), usable)
        flat = [task for own in tasks for task in own]
        found = iter(backend.map(partial(_task_rises, dataset.table, truth, weights), flat))
        for oob, own in zip(usable, tasks, strict=True):
            increases[oob.number] = sum(next(found) for _ in own)

    counted = increases[~np.isnan(increases[:, 0])]
    if not len(counted):
        raise ValueError("no tree has two out-of-bag rows; fit on more rows, or with a lower max_samples")
    if len(counted) < len(trees):
        warn(f"{len(trees) - len(counted):,} trees have under two out-of-bag rows, and are not counted")
    deviations = counted.std(axis=0, ddof=1) if len(counted) > 1 else np.full(model.n_features_in_, np.nan)
    figures = {
        "importances_mean": counted.mean(axis=0),
        "importances_std": deviations,
        "importances_se": deviations / math.sqrt(len(counted)),
        "importances": increases.T,
    }
    with np.errstate(over="ignore"):
        return Bunch(**{name: np.ldexp(figure, 2 * exponent) for name, figure in figures.items()})
