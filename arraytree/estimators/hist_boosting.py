"""The same booster, with the parameters, defaults and attributes of scikit-learn's HistGradientBoosting classes."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from ..data.schema import CATEGORY
from ..kernels.objectives.objective import Objective
from ..model.ensemble import Ensemble
from ..train.validation import TRAIN, VALIDATION
from .allowed import AllowedValues, is_share, is_whole
from .booster import Boosting, BoostingClassifier, BoostingRegressor, FitArguments

STOPPING_ROWS = 10_000  # early_stopping="auto" holds rows out of a longer table


class HistGradientBoosting(Boosting):
    _scores_training_rows, _relative_tol = True, 1e-7
    _rounds_parameter, _alpha_parameter = "max_iter", "quantile"
    _allowed: ClassVar[AllowedValues] = {
        "max_features": (lambda v: is_share(v) or is_whole(v, 1, 1), "a fraction of the features, in (0, 1]")
    }
    # What scikit-learn's classes fix.
    criterion, init, min_child_weight, min_samples_split = "squared_error", None, 1e-3, 2
    subsample = colsample_bytree = 1.0
    l1_regularization = min_impurity_decrease = 0.0

    @property
    def n_estimators(self) -> int:
        return int(self.max_iter)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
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
        if self.loss == "quantile" and getattr(self, "quantile", 0.5) is None:
            raise ValueError("loss='quantile' needs the parameter quantile, a float in (0, 1)")
        return self._fit(FitArguments.read(locals()))

    def _stops_early(self, rows: int, has_validation: bool) -> bool:
        if isinstance(self.early_stopping, str):
            return has_validation or rows > STOPPING_ROWS
        return bool(self.early_stopping)

    def _score_factor(self, objective: Objective) -> float:
        return -1.0

    def _columns_per_node(self, columns: int) -> int:
        return math.ceil(self.max_features * columns)

    def _set_model(self, model: Ensemble, device: str) -> Self:
        super()._set_model(model, device)
        shown = model.history if VALIDATION in model.history or model.early_stopping else {}
        self.train_score_, self.validation_score_ = (shown.get(name, np.empty(0)) for name in (TRAIN, VALIDATION))
        self.n_iter_ = model.rounds
        self.is_categorical_ = np.array(self._schema.kinds) == CATEGORY if self._schema.categories else None
        return self


class HistGradientBoostingClassifier(BoostingClassifier, HistGradientBoosting):
    """Gradient-boosted trees for classification, with the parameters and defaults of scikit-learn's class.

    Examples
    --------
    >>> import arraytree
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = arraytree.HistGradientBoostingClassifier(max_iter=10).fit(X, y)
    >>> model.predict(X.iloc[[0, 60, 120]])
    array([0, 1, 2])
    """

    def __init__(
        self,
        loss: str | Callable[..., Any] = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int | str | None = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


class HistGradientBoostingRegressor(BoostingRegressor, HistGradientBoosting):
    """Gradient-boosted trees for regression, with the parameters and defaults of scikit-learn's class.

    Examples
    --------
    >>> import arraytree
    >>> X, y = [[x] for x in range(100)], [0.0] * 50 + [10.0] * 50
    >>> model = arraytree.HistGradientBoostingRegressor(max_iter=50).fit(X, y)
    >>> model.predict([[10], [90]]).round()
    array([ 0., 10.])
    """

    def __init__(
        self,
        loss: str | Callable[..., Any] = "squared_error",
        *,
        quantile: Any = None,
        tweedie_power: float = 1.5,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int | str | None = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())
