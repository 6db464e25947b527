"""The metrics that suit a model, accumulated over batches of rows."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from sklearn import metrics

from ..data.targets import read_queries
from ..devices import cpu_backend
from ..estimators.base import TreeModel
from ..kernels.contract import Array
from ..train.metrics import mean_ndcg

COVERAGE = "coverage"  # the fraction of targets at or under their predictions
_DEVIANCES = {"poisson": "Poisson deviance", "gamma": "gamma deviance", "tweedie": "Tweedie deviance"}


def quantiles_of(model: TreeModel) -> list[float]:
    """Those that it predicts, if any."""
    if model._model.quantiles:
        return model._model.quantiles
    name = model._alpha_parameter if getattr(model, "loss", None) == "quantile" else "default_quantiles"
    quantiles = getattr(model, name, [])
    return [] if isinstance(quantiles, str) else np.ravel(quantiles).tolist()


def by_target(model: TreeModel, predicted: Any) -> list[Array]:
    if model.n_outputs_ == 1:
        return [predicted]
    return predicted if isinstance(predicted, list) else list(predicted.T)


def predict_for_scores(model: TreeModel, X: Any, **offset: Array) -> list[Array]:
    """For each target, its class probabilities or its predicted values."""
    predict = model.predict_proba if model._classification else model.predict
    return by_target(model, predict(X, **offset))


def _regression_means(model: TreeModel, truth: Array, predicted: Array, weights: Array) -> dict[str, float]:
    means, quantiles = {}, quantiles_of(model)
    for alpha, own in zip(quantiles, predicted.reshape(len(truth), -1).T, strict=False):
        suffix = f" at {alpha:g}" * (len(quantiles) > 1)
        means[f"pinball loss{suffix}"] = metrics.mean_pinball_loss(truth, own, sample_weight=weights, alpha=alpha)
        means[COVERAGE + suffix] = np.average(truth <= own, weights=weights)
    if quantiles:
        return means
    if (loss := getattr(model, "loss", model.criterion)) in _DEVIANCES:
        power = model.tweedie_power if loss == "tweedie" else 1 + (loss == "gamma")
        defined = predicted.min() > 0 and (truth.min() > 0 or (power < 2 and truth.min() == 0))
        means[_DEVIANCES[loss]] = (
            metrics.mean_tweedie_deviance(truth, predicted, sample_weight=weights, power=power) if defined else math.nan
        )
    means["MSE"] = metrics.mean_squared_error(truth, predicted, sample_weight=weights)
    means["MAE"] = metrics.mean_absolute_error(truth, predicted, sample_weight=weights)
    return means


class RunningScores:
    """The scores of one target. Most are weighted means; AUC and NDCG sort the rows, so they keep a few values each."""

    def __init__(self, model: TreeModel, classes: Array | None) -> None:
        self._model, self._classes = model, classes
        self._rows = 0
        self._weight = 0.0
        self._sums: dict[str, float] = defaultdict(float)
        self._truth_mean = 0.0
        self._truth_squares = 0.0  # about that mean
        self._kept: list[tuple[Array, ...]] = []

    def add(self, truth: Array, predicted: Array, weights: Array | None, qid: Array | None = None) -> None:
        weights = np.ones(len(truth)) if weights is None else weights
        self._rows += len(truth)
        if qid is not None:
            self._kept.append((truth, predicted, weights, qid))
        if not (weight := float(weights.sum())):
            return
        means: dict[str, float] = {}
        if self._classes is not None:
            means["accuracy"] = np.average(self._classes[predicted.argmax(axis=1)] == truth, weights=weights)
            if len(self._classes) == 2:
                self._kept.append((truth == self._classes[1], predicted[:, 1].copy(), weights))
        elif qid is None:
            means = _regression_means(self._model, truth, predicted, weights)
            self._add_spread(truth, weights, weight)
        for name, mean in means.items():
            self._sums[name] += weight * float(mean)
        self._weight += weight

    def _add_spread(self, truth: Array, weights: Array, weight: float) -> None:
        """Merge the batch's mean and squares about it. Raw sums of squares would cancel for a target far from zero."""
        mean = float(truth[0] + np.average(truth - truth[0], weights=weights))
        shift, fraction = mean - self._truth_mean, weight / (self._weight + weight)
        self._truth_squares += float(weights @ (truth - mean) ** 2) + self._weight * fraction * shift * shift
        self._truth_mean += fraction * shift

    def _r_squared(self) -> float:
        """A constant target scores 1 or 0, and a single row NaN, as in scikit-learn."""
        if self._rows < 2:
            return math.nan
        return 1 - self._sums["MSE"] / self._truth_squares if self._truth_squares else float(not self._sums["MSE"])

    def result(self) -> dict[str, float]:
        if not self._weight:
            raise ValueError("every row to be scored has a sample weight of 0; give some a positive weight")
        scores = {name: total / self._weight for name, total in self._sums.items()}
        if "MSE" in scores:
            errors = {"RMSE": math.sqrt(scores.pop("MSE")), "MAE": scores.pop("MAE")}
            return scores | {"R2": self._r_squared()} | errors
        if not self._kept:
            return scores
        truth, predicted, weights, *qid = map(np.concatenate, zip(*self._kept, strict=True))
        if qid:
            queries, depth = read_queries(qid[0], len(truth)), self._model.ndcg_at
            backend = cpu_backend(self._model.n_jobs)
            scores[f"NDCG@{depth}"] = mean_ndcg(truth, queries, weights, depth, backend)(predicted)
        elif weights[truth].any() and weights[~truth].any():
            scores["AUC"] = float(metrics.roc_auc_score(truth, predicted, sample_weight=weights))
        return scores
