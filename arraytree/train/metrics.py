"""The evaluation metrics that run where the fit does, under scikit-learn's scorer names and with its signs.

They give the same bytes on every device. Any other metric is a scorer, which is called on the host.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..data.weights import exact_sum
from ..kernels import contract
from ..kernels.arrays import scaled, to_device, to_host
from ..kernels.contract import Array, Backend, Device, MetricRows
from ..kernels.objectives.objective import Link, Objective
from .config import Measure, ValidationSet
from .ranking import make_queries

WEIGHT_BITS = 32  # a ranking curve counts weights as integers of this size, so that 2^30 rows add up exactly
Prepare = Callable[[ValidationSet, Backend], Measure]


def _normalised(sample_weight: Array | None, rows: int) -> Array:
    """On the host, with a largest of 1."""
    weights = to_host(sample_weight)
    return np.ones(rows) if weights is None else weights.astype(np.float64) / weights.max()


def _weights_of(rows: ValidationSet) -> Array:
    return _normalised(rows.sample_weight, rows.dataset.rows)


def _mean(terms: Array, total_weight: float, threads: int) -> float:
    with np.errstate(invalid="ignore"):  # an infinite term has no digits to sum
        mean = exact_sum(terms, threads) / total_weight
    return math.inf if math.isnan(mean) else mean


def _regression(name: str, link: Link, rows: ValidationSet, backend: Backend) -> Measure:
    """Several targets' scores are averaged."""
    weights, threads = _weights_of(rows), backend.threads
    code, total = _REGRESSION[name], exact_sum(weights, threads)

    def of_target(targets: Array) -> Callable[[Array], float]:
        exponent = math.frexp(np.abs(targets).max())[1] if code == contract.METRIC_SQUARED else 0
        scale = math.ldexp(1.0, -(exponent := min(max(exponent, -1_000), 1_000)))
        placed = backend.local.place(MetricRows(code, int(link == Link.EXP), scale, targets, weights))
        if name == "r2":
            above = targets * scale - targets[weights > 0].min() * scale
            variance = _mean(weights * (above - _mean(weights * above, total, threads)) ** 2, total, threads)

        def score(raw: Array) -> float:
            mean = _mean(backend.local.metric_terms(placed, raw), total, threads)
            if name == "r2":
                return 1 - mean / variance if variance else float(mean == 0)
            if name == "neg_root_mean_squared_error":
                return -scaled(math.sqrt(mean), exponent)
            return -scaled(mean, 2 * exponent)

        return score

    each = [of_target(np.array(to_host(column), np.float64)) for column in rows.dataset.target_columns]
    return lambda raw, _: sum(score(raw[k : k + 1]) for k, score in enumerate(each)) / len(each)


def _classification(name: str, link: Link, rows: ValidationSet, backend: Backend) -> Measure:
    weights, labels = _weights_of(rows), to_host(rows.dataset.targets).astype(np.float64)
    placed = backend.local.place(MetricRows(_CLASSIFICATION[name], 0, 1.0, labels, weights))
    total, sign = exact_sum(weights, backend.threads), -1 if name.startswith("neg_") else 1

    def measure(raw: Array, _: object) -> float:
        terms = backend.local.metric_terms(placed, 2.0 * raw if link == Link.HALF_LOGISTIC else raw)
        return sign * _mean(terms, total, backend.threads)

    return measure


def _area(name: str, rows: ValidationSet, backend: Backend) -> Measure:
    """Under the ROC curve or the precision-recall curve, where rows with equal scores are one step."""
    counts = np.ceil(np.ldexp(_weights_of(rows), WEIGHT_BITS)).astype(np.int64)
    by_class = [counts * (to_host(rows.dataset.targets) == label) for label in (0, 1)]
    negatives, positives = (float(own.sum()) for own in by_class)
    if not positives or (name == "roc_auc" and not negatives):
        raise ValueError(f"{name} needs both classes in each validation set, but one has only a single class")

    def measure(raw: Array, _: object) -> float:
        by_class[:] = (to_device(own, raw) for own in by_class)
        order = np.argsort(-raw[0])
        ranked = raw[0][order]
        ends = np.flatnonzero(ranked[1:] != ranked[:-1])
        running = [own[order].cumsum() for own in by_class]
        false, true = (np.concatenate([own[:1] * 0, own[ends], own[-1:]]) for own in running)
        if name == "roc_auc":
            steps = (false[1:] - false[:-1]).astype(np.float64) * (true[1:] + true[:-1]).astype(np.float64)
            return exact_sum(steps, backend.threads) / (2 * positives * negatives)
        precisions = true[1:].astype(np.float64) / np.maximum(true[1:] + false[1:], 1).astype(np.float64)
        return exact_sum((true[1:] - true[:-1]).astype(np.float64) * precisions, backend.threads) / positives

    return measure


def mean_ndcg(
    relevance: Array, qid: Array, sample_weight: Array | None, ndcg_at: int, device: Device
) -> Callable[[Array], float]:
    """A function from the rows' ranking scores to the mean NDCG of their queries."""
    weights = _normalised(sample_weight, len(qid))
    queries = make_queries(relevance, qid, weights, np.arange(0), ndcg_at)
    placed, total = device.place(queries._replace(truncation=0)), exact_sum(weights, device.threads)
    return lambda scores: 1 - _mean(to_host(device.lambda_terms(placed, scores)[2]) * weights, total, device.threads)


def ndcg(ndcg_at: int, rows: ValidationSet, backend: Backend) -> Measure:
    assert rows.dataset.queries is not None
    of_scores = mean_ndcg(
        to_host(rows.dataset.targets), rows.dataset.queries, rows.sample_weight, ndcg_at, backend.local
    )
    return lambda raw, _: of_scores(raw[0])


_REGRESSION = dict.fromkeys(
    ("r2", "neg_mean_squared_error", "neg_root_mean_squared_error"), contract.METRIC_SQUARED
) | {
    "neg_mean_absolute_error": contract.METRIC_ABSOLUTE,
    "neg_mean_absolute_percentage_error": contract.METRIC_PERCENTAGE,
    "neg_mean_poisson_deviance": contract.METRIC_POISSON,
    "neg_mean_gamma_deviance": contract.METRIC_GAMMA,
}
_CLASSIFICATION = {
    "accuracy": contract.METRIC_ACCURACY,
    "neg_log_loss": contract.METRIC_LOG_LOSS,
    "neg_brier_score": contract.METRIC_BRIER,
}


def kernel_metric(name: str, objective: Objective, classes: Array | None) -> Prepare | None:
    """None if the kernels lack this scorer, or if scikit-learn would compute it otherwise for this model."""
    link = objective.link
    if classes is None:
        if name == "neg_mean_poisson_deviance" and link != Link.EXP:
            return None
        if name == "neg_mean_gamma_deviance" and objective.loss != "gamma":
            return None
        return partial(_regression, name, link) if name in _REGRESSION and link != Link.SORT else None
    binary = len(classes) == 2
    if name in _CLASSIFICATION and (binary or (len(classes) > 2 and name != "neg_brier_score")):
        return partial(_classification, name, link)
    # For the average precision, scikit-learn takes the label 1 as the positive class even where it is the first.
    if binary and (name == "roc_auc" or (name == "average_precision" and classes.tolist()[0] != 1)):
        return partial(_area, name)
    return None
