"""What single trees and forests share: the parameters by which a tree grows, and pruning a fitted one."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..data.dataset import DataConfig
from ..data.inputs import as_input, predict_table
from ..data.targets import in_order_of, read_labels, read_numbers, read_weights, split_columns
from ..data.weights import class_weights_by_row
from ..devices import cpu_backend
from ..kernels.arrays import as_cupy, to_host
from ..kernels.contract import MAX_BINS, Array, Table
from ..kernels.warning import warn
from ..machine import thread_count
from ..model.ensemble import FOREST, Ensemble
from ..model.leaf_indices import find_leaf_indices
from ..model.prune import prune_by_cost, prune_by_errors
from ..model.tree import Tree
from ..train.config import TreeConfig
from ..train.split_params import feature_count
from .allowed import check_parameters
from .base import TreeModel


def _class_numbers(y: Any, rows: int, classes: Array) -> Array:
    labels, codes = read_labels(y, rows)
    places = {label: code for code, label in enumerate(classes.tolist())}
    truth = np.array([places.get(label, -1) for label in labels.tolist()])[codes]
    if truth.max() < 0:
        raise ValueError(f"y holds {labels[:3].tolist()}, but the model's classes are {classes[:20].tolist()}")
    return truth


def _read_held_out(
    model: Ensemble, class_weight: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Table, Array, Array]:
    """The table, each row's target or class number, and its weight. A class that the model lacks is -1."""
    table = predict_table(as_input(X), model.schema, model.name)
    rows, y = table.shape[0], to_host(as_cupy(y))
    weights = read_weights(to_host(as_cupy(sample_weight)), rows)
    weights = np.ones(rows) if weights is None else weights
    if not weights.any():
        raise ValueError("every sample weight is zero; at least one must be a non-zero number")
    several = model.several
    columns = split_columns(in_order_of(several.names, y))[0] if several else [y]
    if len(columns) != model.targets:
        raise ValueError(f"y has {len(columns)} targets, but the model predicts {model.targets}")
    if model.classes is None:
        truths = [read_numbers(column, rows) for column in columns]
    else:
        class_weight = "balanced" if isinstance(class_weight, str) else class_weight
        each, truths, first = class_weight if isinstance(class_weight, list) else [class_weight] * len(columns), [], 0
        for column, classes, own_weight in zip(columns, model.classes_by_target, each, strict=True):
            known = (truth := _class_numbers(column, rows, classes)) >= 0
            if own_weight is not None:
                weights[known] *= class_weights_by_row(own_weight, classes, truth[known], None)
            truths.append(np.where(known, first + truth, -1))
            first += len(classes)
    return table, np.column_stack(truths) if several else truths[0], weights / (weights.max() or 1.0)


class Prunable(TreeModel):
    @property
    def _random_cuts(self) -> bool:
        raise NotImplementedError

    def _tree_config(self, impurity: str) -> TreeConfig:
        return TreeConfig(
            impurity=impurity,
            gain_ratio=self.criterion == "gain_ratio",
            random_cuts=self._random_cuts,
            in_forest=self._kind == FOREST,
            categorical_split=self.categorical_split,
            max_features=self.max_features,
            max_depth=self.max_depth,
            max_leaf_nodes=self.max_leaf_nodes,
            min_samples_split=self.min_samples_split,
            min_samples_leaf=self.min_samples_leaf,
            min_weight_fraction_leaf=getattr(self, "min_weight_fraction_leaf", 0.0),
            min_impurity_decrease=self.min_impurity_decrease,
            min_impurity_split=self.min_impurity_split,
            min_loss_decrease=self.min_loss_decrease,
            min_gain=self.min_gain,
            monotonic_cst=self.monotonic_cst,
            ccp_alpha=self.ccp_alpha,
            ccp_risk=self.ccp_risk,
            verbose=self.verbose,
            report_groups=self._report_groups,
        )

    def _steps_of_many_classes(self, classes: int, rows: int, columns: int, config: DataConfig) -> int:
        """All cuts then tie, so a tree sheds a bin a level, and scans every class."""
        bins = min(rows, config.bin_limits(rows)[0] or MAX_BINS)
        levels = min(bins, self.max_depth or bins, self.max_leaf_nodes or bins)
        return classes * bins * int(levels) * feature_count(self.max_features, columns)

    def _with_pruned(self, trees: list[Tree]) -> Self:
        if self._model.training_leaves:
            raise ValueError(
                "a quantile forest keeps the training rows of its leaves, so fit it with ccp_alpha instead"
            )
        return self._set_model(replace(self._ensemble(), trees=trees), self.device_)

    def pruned(self, ccp_alpha: float) -> Self:
        """Apply cost-complexity pruning to a copy of the model, without refitting it."""
        self._require_fitted()
        if isinstance(ccp_alpha, str):
            raise ValueError(
                f"pruned takes a number, not {ccp_alpha!r}; cross-validation needs a fit with ccp_alpha='cv'"
            )
        check_parameters({"ccp_alpha": ccp_alpha, "ccp_risk": self.ccp_risk}, type(self).__name__)
        earlier: Any = getattr(self, "ccp_alpha_", self.ccp_alpha)
        if not isinstance(earlier, str) and ccp_alpha < earlier:
            warn(f"this model was already pruned with ccp_alpha={earlier:g}; fit it again to prune less")
            ccp_alpha = earlier
        trees = cpu_backend(self.n_jobs).map(lambda tree: prune_by_cost(tree, ccp_alpha, self.ccp_risk), self._trees())
        return copy.copy(self).set_params(ccp_alpha=ccp_alpha)._with_pruned(trees)

    def pruned_on(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Apply reduced-error pruning to a copy of the model, with X and y as the validation set."""
        table, truth, weights = _read_held_out(self._ensemble(), self.class_weight, X, y, sample_weight)
        threads = thread_count(self.n_jobs)
        trees = [
            prune_by_errors(tree, find_leaf_indices(tree, table, threads), truth, weights) for tree in self._trees()
        ]
        return copy.copy(self)._with_pruned(trees)
