"""Training a single tree: CART, ID3 or C4.5."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..data.dataset import Dataset, bin_dataset
from ..kernels.contract import Backend, BinnedTable
from ..model.ensemble import TREE, Ensemble
from ..model.prune import prune_by_cost
from ..model.tree import Tree
from .c45 import c45_job, count_rows, finish_c45, pessimism
from .config import TreeConfig
from .cross_validation import CrossValidation, cross_validate, plan_folds
from .forest import every_row, grow_all, make_job
from .holdout import bin_with_groups


def train_tree(
    dataset: Dataset, config: TreeConfig, backend: Backend, seed: int, cv: Any, fold_seed: int
) -> tuple[Ensemble, CrossValidation | None]:
    """And, for ccp_alpha="cv", how that was chosen on the folds `cv`."""
    bins, groups = bin_with_groups(dataset, backend, config.report_groups)
    folds = plan_folds(dataset, cv, groups, fold_seed) if config.ccp_alpha == "cv" else None
    tree = _grow(dataset, bins, config, backend, seed)
    schema = replace(dataset.schema, incomplete=bins.incomplete)
    del bins, groups  # each fold has bins of its own

    chosen = None
    if folds:
        grow_fold = partial(_grow_fold, config, backend, seed)
        chosen = cross_validate(tree, dataset, folds, grow_fold, config.ccp_risk, backend.threads)
    tree = prune_by_cost(tree, chosen.ccp_alpha if chosen else float(config.ccp_alpha), config.ccp_risk)
    return Ensemble(TREE, dataset.config.recipe.owner, schema, dataset.classes, [tree]), chosen


def _grow_fold(config: TreeConfig, backend: Backend, seed: int, fold: Dataset) -> Tree:
    return _grow(fold, bin_dataset(fold, backend), config, backend, seed)


def _grow(dataset: Dataset, bins: BinnedTable, config: TreeConfig, backend: Backend, seed: int) -> Tree:
    """The tree before `ccp_alpha` prunes it."""
    job, seeds = make_job(dataset, bins, every_row(bins.rows), config, backend), np.array([seed])
    if not config.c45:
        return grow_all(dataset, job, seeds, config, backend, lambda tree, _: tree)[0]
    pruning = pessimism(config.c45.confidence, config.c45.subtree_raising) if config.c45.prune else None
    [tree] = grow_all(
        dataset, c45_job(job, dataset, config), seeds, config, backend, partial(finish_c45, pruning=pruning)
    )
    return count_rows(tree, backend.local, dataset.table)
