"""Training a single tree."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..data.dataset import Dataset, bin_dataset
from ..kernels.contract import Backend, BinnedTable
from ..model.ensemble import TREE, Ensemble
from ..model.prune import prune_by_cost
from ..model.tree import Tree
from .config import TreeConfig
from .cross_validation import CrossValidation, cross_validate, plan_folds
from .forest import every_row, grow_all, make_job, unpruned
from .holdout import bin_and_group_rows

GrowTree = Callable[[Dataset, BinnedTable, TreeConfig, Backend, int], Tree]  # from a seed, before `ccp_alpha` prunes it


def grow_tree(dataset: Dataset, bins: BinnedTable, config: TreeConfig, backend: Backend, seed: int) -> Tree:
    job = make_job(dataset, bins, every_row(bins.rows), config, backend)
    return grow_all(dataset, job, np.array([seed]), config, backend, unpruned)[0]


def train_tree(
    dataset: Dataset, config: TreeConfig, backend: Backend, seed: int, cv: Any, fold_seed: int, grow: GrowTree
) -> tuple[Ensemble, CrossValidation | None]:
    """And, for ccp_alpha="cv", how that was chosen on the folds `cv`."""
    bins, groups = bin_and_group_rows(dataset, backend, config.report_groups)
    folds = plan_folds(dataset, cv, groups, fold_seed) if config.ccp_alpha == "cv" else None
    tree = grow(dataset, bins, config, backend, seed)
    schema = replace(dataset.schema, incomplete=bins.incomplete)
    del bins, groups  # each fold has bins of its own

    chosen = None
    if folds:
        grow_fold = partial(_grow_fold, grow, config, backend, seed)
        chosen = cross_validate(tree, dataset, folds, grow_fold, config.ccp_risk, backend.threads)
    tree = prune_by_cost(tree, chosen.ccp_alpha if chosen else float(config.ccp_alpha), config.ccp_risk)
    name = dataset.config.read_config.estimator_name
    return Ensemble(TREE, name, schema, dataset.classes, [tree], several=dataset.several), chosen


def _grow_fold(grow: GrowTree, config: TreeConfig, backend: Backend, seed: int, fold: Dataset) -> Tree:
    return grow(fold, bin_dataset(fold, backend), config, backend, seed)
