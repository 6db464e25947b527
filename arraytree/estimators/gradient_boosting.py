"""Gradient boosting, with the names of scikit-learn's GradientBoosting classes and defaults of our own."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from ..kernels.objectives.objective import Objective
from ..model.ensemble import Ensemble
from ..train.recipe import Recipe
from ..train.split_params import feature_count
from ..train.validation import OUT_OF_BAG, TRAIN, VALIDATION
from .allowed import AllowedValues, is_amount, or_auto
from .booster import Boosting, BoostingClassifier, BoostingRegressor, FitArguments


class GradientBoosting(Boosting):
    _scores_training_rows = False
    _allowed: ClassVar[AllowedValues] = {
        "ccp_alpha": (
            lambda v: is_amount(v, 0),
            "0: ccp_alpha is not supported in a booster, where min_impurity_decrease stops weak splits",
        ),
        **or_auto(Recipe._fields),
    }

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        monitor: Any = None,
        *,
        offset: Any = None,
        eval_set: Any = None,
        eval_metric: Any = None,
        sample_weight_eval_set: Any = None,
        offset_eval_set: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Train the booster or, with `warm_start`, add rounds to it. If the fit fails, an earlier one stays usable."""
        return self._fit(FitArguments.read(locals()))

    def _stops_early(self, rows: int, has_validation: bool) -> bool:
        if isinstance(self.early_stopping, str):
            return has_validation or self.n_iter_no_change is not None
        return bool(self.early_stopping)

    def _score_factor(self, objective: Objective) -> float:
        """As in scikit-learn: the mean squared error, and the deviance of two classes."""
        return objective.score_factor

    def _columns_per_node(self, columns: int) -> int:
        return feature_count(self.max_features, columns)

    def _set_model(self, model: Ensemble, device: str) -> Self:
        super()._set_model(model, device)
        self.n_estimators_, self.max_features_ = model.rounds, self._columns_per_node(self.n_features_in_)
        self.learning_rate_ = model.learning_rates[-1] if model.learning_rates else model.recipe["learning_rate"]
        self.chosen_params_ = {"n_estimators": model.rounds} | model.recipe
        self.train_score_, self.validation_score_ = (
            model.history.get(name, np.empty(0))[1:] for name in (TRAIN, VALIDATION)
        )
        for name in ("oob_scores_", "oob_score_", "oob_improvement_"):
            self.__dict__.pop(name, None)
        if (losses := model.history.get(OUT_OF_BAG)) is not None:
            self.oob_scores_, self.oob_score_, self.oob_improvement_ = losses[1:], float(losses[-1]), -np.diff(losses)
        return self

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]


class GradientBoostingClassifier(BoostingClassifier, GradientBoosting):
    """Gradient-boosted trees for classification, with defaults that adapt to the data.

    Examples
    --------
    >>> import arraytree
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = arraytree.GradientBoostingClassifier(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict(X.iloc[[0, 60, 120]])
    array([0, 1, 2])
    """

    def __init__(
        self,
        *,
        loss: str | Callable[..., Any] = "log_loss",
        learning_rate: float | str = "auto",
        n_estimators: int | str = "auto",
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float | str = "auto",
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | str | None = "auto",
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: Any = None,
        max_features: float | str | None = None,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 0.0,
        ccp_alpha: float = 0.0,
        grow_policy: str = "auto",
        path_smooth: float | str = "auto",
        random_strength: float | str = "auto",
        min_child_weight: float = 1e-3,
        l2_regularization: float = 1.0,
        l1_regularization: float = 0.0,
        colsample_bytree: float = 1.0,
        class_weight: Any = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


class GradientBoostingRegressor(BoostingRegressor, GradientBoosting):
    """Gradient-boosted trees for regression on one target or several, with defaults that adapt to the data.

    Examples
    --------
    >>> import arraytree
    >>> X, y = [[x] for x in range(100)], [0.0] * 50 + [10.0] * 50
    >>> model = arraytree.GradientBoostingRegressor(n_estimators=50, random_state=0).fit(X, y)
    >>> model.predict([[10], [90]]).round()
    array([ 0., 10.])
    """

    _several_targets = True

    def __init__(
        self,
        *,
        loss: str | Callable[..., Any] = "squared_error",
        learning_rate: float | str = "auto",
        n_estimators: int | str = "auto",
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float | str = "auto",
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | str | None = "auto",
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: Any = None,
        max_features: float | str | None = None,
        alpha: Any = 0.9,
        tweedie_power: float = 1.5,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 0.0,
        ccp_alpha: float = 0.0,
        grow_policy: str = "auto",
        path_smooth: float | str = "auto",
        random_strength: float | str = "auto",
        min_child_weight: float = 1e-3,
        l2_regularization: float = 1.0,
        l1_regularization: float = 0.0,
        colsample_bytree: float = 1.0,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())
