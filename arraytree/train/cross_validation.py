"""Choosing `ccp_alpha` by cross-validation."""

import math
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..data.tables import take_rows
from ..kernels.arrays import to_host
from ..kernels.contract import Array
from ..model.leaf_indices import find_leaf_indices
from ..model.prune import losses_by_alpha, pruning_path
from ..model.tree import Tree
from .holdout import RowGroups

CV_COLUMNS = ("ccp_alpha", "n_leaves", "train_risk", "cv_error", "cv_error_se")
EQUAL_ERRORS = 1e-12  # of the largest: errors are differences of sums, so one of 0 may not come out as that

Folds = Iterator[tuple[Array, Array]]  # the rows to grow on, and those held out


class CrossValidation(NamedTuple):
    ccp_alpha: float
    results: dict[str, Array]  # the CV_COLUMNS, with a row for each subtree


def plan_folds(dataset: Dataset, cv: Any, groups: Callable[[], RowGroups], seed: int) -> Folds:
    if not isinstance(cv, Integral):
        return _given_folds(dataset, cv)
    folds = groups().folds(int(cv), seed)
    return ((np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(folds.max() + 1))


def _given_folds(dataset: Dataset, cv: Any) -> Folds:
    rows, values = len(dataset.targets), to_host(dataset.targets)
    if hasattr(cv, "split"):
        yield from cv.split(np.empty((rows, 0)), values)
    else:  # these count the rows of weight zero too
        numbers = np.full(dataset.given_rows, -1)
        numbers[slice(None) if dataset.row_numbers is None else dataset.row_numbers] = np.arange(rows)
        for parts in cv:
            grown, held = (numbers[part][numbers[part] >= 0] for part in parts)
            yield grown, held


def cross_validate(
    tree: Tree, dataset: Dataset, folds: Folds, grow: Callable[[Dataset], Tree], ccp_risk: str, threads: int
) -> CrossValidation:
    """It chooses the smallest subtree whose error is within a standard error of the least."""
    rows, truth = len(dataset.targets), to_host(dataset.targets)
    if rows < 2:
        raise ValueError("ccp_alpha='cv' needs two rows or more, but X has 1 sample")
    path = pruning_path(tree, ccp_risk, together=True)
    if ccp_risk == "impurity":  # for which 0 prunes nothing
        path.leaves[0] = tree.n_leaves
    # As Breiman does, evaluate each subtree at the geometric middle of the alphas that choose it.
    middles = np.r_[np.sqrt(path.alphas[:-1]) * np.sqrt(path.alphas[1:]), np.inf]
    weights = np.ones(rows) if dataset.weights is None else to_host(dataset.weights)
    weights = weights / weights.max()

    sums, scored = np.zeros((2, len(middles))), np.zeros(rows, bool)
    total = 0.0
    for grown, held in folds:
        if len(grown) and len(held):
            other = grow(dataset.subset(grown, threads))
            reached = find_leaf_indices(other, take_rows(dataset.table, held), threads)
            sums += losses_by_alpha(other, ccp_risk, middles, reached, truth[held], weights[held])
            total, scored[held] = total + math.fsum(weights[held]), True
    if not total:
        raise ValueError("cv gives no fold that has both training rows and test rows")
    errors, squares = np.maximum(sums / total, 0)
    # Unequal weights count as fewer rows, whatever their scale.
    spread = np.sqrt(np.maximum(squares - errors**2, 0) * math.fsum(weights[scored] ** 2)) / math.fsum(weights[scored])
    limit = errors.min() + spread[errors.argmin()] + EQUAL_ERRORS * errors.max()
    table = dict(zip(CV_COLUMNS, (path.alphas, path.leaves, path.risks, errors, spread), strict=True))
    return CrossValidation(float(path.alphas[errors <= limit][-1]), table)
