"""Pruning as the estimators offer it: by a given cost, by a held-out table, or by cross-validation."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np

from ..data.batched import take_rows
from ..data.inputs import predict_table, recognise
from ..data.targets import read_labels, read_numbers, read_weights
from ..data.weights import class_factors
from ..devices import cpu_backend
from ..kernels.arrays import adopt, to_host
from ..kernels.contract import Array, Table
from ..machine import thread_count
from ..model.leaf_indices import find_leaf_indices
from ..model.prune import losses_by_alpha, prune_by_cost, prune_by_errors, pruning_path
from ..model.tree import Tree
from .allowed import check_parameters
from .base import TreeModel
from .holdout import RowGroups
from .training import Training

CV_ATTRIBUTES = ("ccp_alpha_", "cv_results_")
CV_COLUMNS = ("ccp_alpha", "n_leaves", "train_risk", "cv_error", "cv_error_se")
EQUAL_ERRORS = 1e-12  # of the largest: errors are differences of sums, so one of 0 may not come out as that

Folds = Iterator[tuple[Array, Array]]  # the rows to grow on, and those held out


def _read_held_out(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Table, Array, Array]:
    """The table, each row's target or class number, and its weight. A class that the model lacks is -1."""
    table = predict_table(recognise(X), model._schema, type(model).__name__)
    rows, y = table.shape[0], to_host(adopt(y))
    weights = read_weights(to_host(adopt(sample_weight)), rows)
    weights = np.ones(rows) if weights is None else weights
    if not weights.any():
        raise ValueError("every sample weight is zero; at least one must be a non-zero number")
    if not model._has_classes:
        return table, read_numbers(y, rows), weights / weights.max()
    labels, codes = read_labels(y, rows)
    places = {label: code for code, label in enumerate(model.classes_.tolist())}
    truth = np.array([places.get(label, -1) for label in labels.tolist()])[codes]
    known = truth >= 0
    if not known.any():
        raise ValueError(f"y holds {labels[:3].tolist()}, but the model's classes are {model.classes_[:20].tolist()}")
    if model.class_weight is not None:
        class_weight = "balanced" if isinstance(model.class_weight, str) else model.class_weight
        weights[known] *= class_factors(class_weight, model.classes_, truth[known], None)
    return table, truth, weights / (weights.max() or 1.0)


class Prunable(TreeModel):
    def _adopt_pruned(self, trees: list[Tree]) -> Self:
        raise NotImplementedError

    def pruned(self, ccp_alpha: float) -> Self:
        """A copy with the trees that a fit with this `ccp_alpha` would give, by `ccp_risk`. Nothing is refitted."""
        self._require_fitted()
        if isinstance(ccp_alpha, str):
            raise ValueError(
                f"pruned takes a number, not {ccp_alpha!r}; cross-validation needs a fit with ccp_alpha='cv'"
            )
        check_parameters({"ccp_alpha": ccp_alpha, "ccp_risk": self.ccp_risk}, type(self).__name__)
        earlier: Any = getattr(self, "ccp_alpha_", self.ccp_alpha)
        if not isinstance(earlier, str) and ccp_alpha < earlier:
            warnings.warn(
                f"this model was already pruned with ccp_alpha={earlier:g}; a fit can prune less", stacklevel=2
            )
            ccp_alpha = earlier
        trees = cpu_backend(self.n_jobs).map(lambda tree: prune_by_cost(tree, ccp_alpha, self.ccp_risk), self._trees())
        return copy.copy(self).set_params(ccp_alpha=ccp_alpha)._adopt_pruned(trees)

    def pruned_on(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A copy without the splits that do not lower the errors, or squared errors, on these held-out rows."""
        self._require_fitted()
        self._check_trees()
        table, truth, weights = _read_held_out(self, X, y, sample_weight)
        threads = thread_count(self.n_jobs)
        trees = [
            prune_by_errors(tree, find_leaf_indices(tree, table, threads), truth, weights) for tree in self._trees()
        ]
        return copy.copy(self)._adopt_pruned(trees)


def plan_folds(training: Training, cv: Any, groups: Callable[[], RowGroups], seed: int) -> Folds:
    if not isinstance(cv, Integral):
        return _given_folds(training, cv)
    folds = groups().folds(int(cv), seed)
    return ((np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(folds.max() + 1))


def _given_folds(training: Training, cv: Any) -> Folds:
    rows, values = len(training.values), to_host(training.values)
    if hasattr(cv, "split"):
        yield from cv.split(np.empty((rows, 0)), values)
    else:  # these count the rows of weight zero too
        numbers = np.full(training.given_rows, -1)
        numbers[slice(None) if training.kept is None else training.kept] = np.arange(rows)
        for parts in cv:
            grown, held = (numbers[part][numbers[part] >= 0] for part in parts)
            yield grown, held


def cross_validate(
    model: Any, tree: Tree, training: Training, grow: Callable[[Training], Tree], folds: Folds
) -> dict[str, Any]:
    """The CV_ATTRIBUTES. It chooses the smallest subtree whose error is within a standard error of the least."""
    rows, truth = len(training.values), to_host(training.values)
    if rows < 2:
        raise ValueError("ccp_alpha='cv' needs two rows or more, but X has 1 sample")
    path = pruning_path(tree, model.ccp_risk, together=True)
    if model.ccp_risk == "impurity":  # for which 0 prunes nothing
        path.leaves[0] = tree.n_leaves
    # As Breiman does, judge each subtree at the geometric middle of the alphas that choose it.
    middles = np.r_[np.sqrt(path.alphas[:-1]) * np.sqrt(path.alphas[1:]), np.inf]
    weights = np.ones(rows) if training.weights is None else to_host(training.weights)
    weights = weights / weights.max()

    sums, judged = np.zeros((2, len(middles))), np.zeros(rows, bool)
    total = 0.0
    for grown, held in folds:
        if len(grown) and len(held):
            other = grow(training.part(grown, thread_count(model.n_jobs)))
            ends = find_leaf_indices(other, take_rows(training.table, held), thread_count(model.n_jobs))
            sums += losses_by_alpha(other, model.ccp_risk, middles, ends, truth[held], weights[held])
            total, judged[held] = total + math.fsum(weights[held]), True
    if not total:
        raise ValueError("cv gives no fold that has both rows to grow on and rows to hold out")
    errors, squares = np.maximum(sums / total, 0)
    # Unequal weights count as fewer rows, whatever their scale.
    spread = np.sqrt(np.maximum(squares - errors**2, 0) * math.fsum(weights[judged] ** 2)) / math.fsum(weights[judged])
    limit = errors.min() + spread[errors.argmin()] + EQUAL_ERRORS * errors.max()
    table = dict(zip(CV_COLUMNS, (path.alphas, path.leaves, path.risks, errors, spread), strict=True))
    return {"ccp_alpha_": float(path.alphas[errors <= limit][-1]), "cv_results_": table}
