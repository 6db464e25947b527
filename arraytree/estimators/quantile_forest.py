"""Quantile regression forests (Meinshausen, 2006)."""

from functools import partial
from typing import Any

import numpy as np

from ..data.row_values import RowValues
from ..kernels.contract import Array
from ..model.average import pinball_skill, r_squared
from ..model.predict import forest_quantiles
from .allowed import are_quantiles, is_among
from .base import Regressor
from .forest import Forest
from .sources import batchwise


class QuantileForest(Regressor, Forest):
    _predicts_quantiles, _several_targets = True, False

    def _wanted(self, quantiles: Any) -> Any:
        quantiles = self.default_quantiles if quantiles is None else quantiles
        if not (is_among(quantiles, "mean") or are_quantiles(quantiles, closed=True)):
            raise ValueError(f"quantiles must be a float in [0, 1], a list of them, or 'mean'; got {quantiles!r}")
        return quantiles

    @batchwise
    def predict(self, X: Any, quantiles: Any = None) -> Array:
        """Predict quantiles of the target for each row."""
        if isinstance(quantiles := self._wanted(quantiles), str):
            return super().predict(X)
        found = self._predict(X, partial(forest_quantiles, np.array(quantiles, np.float64, ndmin=1)))
        return found if np.ndim(quantiles) else found[:, 0]

    def _output_names(self, method: str, arguments: dict[str, Any]) -> Any:
        wanted = self._wanted(arguments.get("quantiles"))
        return [f"{quantile:.15g}" for quantile in wanted] if method == "predict" and np.ndim(wanted) else None

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the predictions of `default_quantiles` for X."""
        given, predicted = self._scored(X, RowValues(y, sample_weight))
        if predicted.ndim == 1:
            return r_squared(given.y, predicted, given.sample_weight)
        return pinball_skill(given.y, predicted, self.default_quantiles, given.sample_weight)


class RandomForestQuantileRegressor(QuantileForest):
    """A random forest that predicts any quantile of the target, for prediction intervals.

    The quantiles are those of the training targets, weighted by how often their rows share a leaf with
    the row to predict (Meinshausen, 2006). The model and its file therefore keep the training targets.
    SHAP values and exports are not supported.

    Examples
    --------
    >>> import arraytree
    >>> X, y = [[x] for x in range(100)], [0.0] * 50 + [10.0] * 50
    >>> model = arraytree.RandomForestQuantileRegressor(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict([[10], [90]], quantiles=[0.05, 0.5, 0.95])
    array([[ 0.,  0.,  0.],
           [10., 10., 10.]])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        default_quantiles: Any = 0.5,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        min_impurity_split: float | None = None,
        min_loss_decrease: float = 0.0,
        ccp_risk: str = "impurity",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        self._store(locals())


class ExtraTreesQuantileRegressor(QuantileForest):
    """A forest of extremely randomised trees that predicts any quantile of the target.

    It finds its quantiles as `RandomForestQuantileRegressor` does, and has the same limits.

    Examples
    --------
    >>> import arraytree
    >>> X, y = [[x] for x in range(100)], [0.0] * 50 + [10.0] * 50
    >>> model = arraytree.ExtraTreesQuantileRegressor(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict([[10], [90]], quantiles=[0.05, 0.5, 0.95])
    array([[ 0.,  0.,  0.],
           [10., 10., 10.]])
    """

    _random_cuts = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        default_quantiles: Any = 0.5,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        min_impurity_split: float | None = None,
        min_loss_decrease: float = 0.0,
        ccp_risk: str = "impurity",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        self._store(locals())
