"""The scores that `arraytree fit` shows, on rows that the model has not seen, beside a trivial baseline."""

import math
import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import clone

from ..data.targets import read_queries
from ..devices import cpu_backend
from ..estimators.base import TreeModel
from ..explain.formatting import plain
from ..kernels.contract import Array
from ..model.predict import apply_link
from ..train.holdout import RowGroups
from ..train.ranking import mean_ndcg
from .console import make_table, say
from .labelled_data import LabelledData
from .scheduler import fit_on

HELD_OUT_FRACTION = 0.2
MIN_SCORED_ROWS = 10
HARMLESS_COPIES = 0.02  # a fraction of the rows; so few duplicates inflate an out-of-bag score by at most this
COVERAGE = "coverage"  # the fraction of targets at or under their predictions
_DEVIANCES = {"poisson": "Poisson deviance", "gamma": "gamma deviance", "tweedie": "Tweedie deviance"}
_FRACTIONS = ("accuracy", "AUC", "R2", "NDCG", COVERAGE)


def are_independent(groups: RowGroups) -> bool:
    """Whether a row that is out of a tree's bag has no copy or neighbour in it."""
    return groups.series is None and groups.originals >= (1 - HARMLESS_COPIES) * groups.rows


def _classification_scores(
    truth: Array, classes: Array, probabilities: Array, weights: Array | None
) -> dict[str, float]:
    correct = classes[probabilities.argmax(axis=1)] == truth
    scores = {"accuracy": float(np.average(correct, weights=weights))}
    if len(classes) == 2 and 0 < (positive := truth == classes[1]).sum() < len(truth):
        scores["AUC"] = metrics.roc_auc_score(positive, probabilities[:, 1], sample_weight=weights)
    return scores


def _quantiles_of(model: TreeModel) -> list[float]:
    """Those that it predicts, if any."""
    quantiles = model.alpha if getattr(model, "loss", None) == "quantile" else getattr(model, "default_quantiles", [])
    return np.ravel(quantiles).tolist()


def _regression_scores(model: TreeModel, truth: Array, predicted: Array, weights: Array | None) -> dict[str, float]:
    """The regression metrics that suit the model's loss."""
    scores, quantiles = {}, _quantiles_of(model)
    for alpha, own in zip(quantiles, predicted.reshape(len(truth), -1).T, strict=False):
        suffix = f" at {alpha:g}" * (len(quantiles) > 1)
        scores[f"pinball loss{suffix}"] = metrics.mean_pinball_loss(truth, own, sample_weight=weights, alpha=alpha)
        scores[COVERAGE + suffix] = float(np.average(truth <= own, weights=weights))
    if quantiles:
        return scores
    if (loss := getattr(model, "loss", model.criterion)) in _DEVIANCES:
        power = model.tweedie_power if loss == "tweedie" else 1 + (loss == "gamma")
        defined = truth.min() > 0 or (power < 2 and truth.min() == 0)
        deviance = partial(metrics.mean_tweedie_deviance, truth, predicted, sample_weight=weights, power=power)
        scores[_DEVIANCES[loss]] = deviance() if defined else math.nan
    return scores | {
        "R2": metrics.r2_score(truth, predicted, sample_weight=weights),
        "RMSE": metrics.root_mean_squared_error(truth, predicted, sample_weight=weights),
        "MAE": metrics.mean_absolute_error(truth, predicted, sample_weight=weights),
    }


def _scores(model: TreeModel, scored: LabelledData, truth: Array, classes: Any, predicted: Array) -> dict[str, float]:
    """Of one target."""
    if "qid" in scored.extras:
        queries, backend = read_queries(scored.extras["qid"], len(truth)), cpu_backend(model.n_jobs)
        return {
            f"NDCG@{model.ndcg_at}": mean_ndcg(truth, predicted.copy(), queries, scored.weights, model.ndcg_at, backend)
        }
    if classes is None:
        return _regression_scores(model, truth, predicted, scored.weights)
    return _classification_scores(truth, classes, predicted, scored.weights)


def _best_constant(model: TreeModel, y: Array, classes: Any, weights: Array | None) -> tuple[Any, str]:
    """For one target of the training rows, and what it is called."""
    if classes is not None:
        prior = np.bincount(np.searchsorted(classes, y), weights, len(classes))
        return prior, f"always {classes[prior.argmax()]}"
    if hasattr(model, "ndcg_at"):
        return 0.0, "random order"
    if not (quantiles := _quantiles_of(model)):
        return np.average(y, weights=weights), "the mean"
    name = "constants" if quantiles[1:] else f"the {quantiles[0]:g} quantile"
    return np.quantile(y, quantiles, weights=weights, method="inverted_cdf").squeeze(), name


def _by_target(model: TreeModel, predicted: Any) -> list[Array]:
    if model.n_outputs_ == 1:
        return [predicted]
    return predicted if isinstance(predicted, list) else list(predicted.T)


def _show_scores(title: str, model: TreeModel, training: LabelledData, scored: LabelledData, predicted: Any) -> None:
    """`predicted` holds class probabilities or regression values. The baseline sees only the training targets."""
    say(f"\nScores on {scored.rows:,} {title}")
    ensemble = model._model
    for number, (name, own) in enumerate(zip(scored.targets, _by_target(model, predicted), strict=True)):
        classes = ensemble.classes_by_target[number]
        guesses, baseline = _best_constant(model, training.targets[name], classes, training.weights)
        if ensemble.takes_offset:
            untrained = apply_link(ensemble.link, ensemble.baseline + scored.extras["offset"])
            guesses, baseline = _by_target(model, untrained)[number], "the offset and a constant"
        both = own, np.broadcast_to(guesses, own.shape)
        ours, trivial = (_scores(model, scored, scored.targets[name], classes, values) for values in both)
        table = make_table(
            f"score of {plain(name)}" if ensemble.several else "score", "model", f"baseline ({baseline})"
        )
        for metric, score in ours.items():
            form = ".4f" if metric.startswith(_FRACTIONS) else ".6g"
            table.add_row(metric, format(score, form), format(trivial[metric], form))
        say(table)


def score_on(title: str, estimator: TreeModel, training: LabelledData, scored: LabelledData) -> None:
    predict = estimator.predict_proba if hasattr(estimator, "classes_") else estimator.predict
    _show_scores(title, estimator, training, scored, predict(scored.X, **scored.offset_argument))


def score_out_of_bag(estimator: TreeModel, data: LabelledData) -> None:
    # The attribute is deleted, so that the model file does not hold a prediction for each training row.
    name = "oob_decision_function_" if hasattr(estimator, "classes_") else "oob_prediction_"
    predicted = getattr(estimator, name)
    delattr(estimator, name)
    rows = np.flatnonzero(~np.isnan(predicted.reshape(len(predicted), -1)[:, 0]))
    predicted = predicted[rows]
    if predicted.ndim == 3:
        predicted = [predicted[:, :count, target] for target, count in enumerate(estimator.n_classes_)]
    if len(rows):
        title = "out-of-bag rows, each held out from the trees that predict it"
        _show_scores(title, estimator, data, data.take(rows), predicted)


def _rows_to_score(groups: RowGroups, seed: int) -> tuple[Array, str]:
    """The positions of the rows to hold out, among those of positive weight, and a title for them."""
    if groups.series is not None:
        last = "the last of each series" if len(groups.series) > 1 else "the last"
        return groups.latest(HELD_OUT_FRACTION), f"held-out rows ({last}, as the rows are in time order)"
    held_out = np.zeros(groups.originals, bool)
    shuffled = np.random.default_rng(seed).permutation(groups.originals)
    held_out[shuffled[: round(HELD_OUT_FRACTION * groups.originals)]] = True
    title = "held-out rows" if are_independent(groups) else "held-out rows (with all their copies)"
    title = "held-out rows (whole queries)" if groups.by_query else title
    return np.flatnonzero(groups.of_rows(held_out)), title


def score_held_out(
    client: Any,
    estimator: TreeModel,
    data: LabelledData,
    groups: RowGroups,
    pruning: LabelledData | None,
    validation: dict[str, Any],
) -> None:
    """Fit a second model without some rows, and score it on those."""
    rows = np.arange(data.rows) if data.weights is None else np.flatnonzero(data.weights)
    positions, title = _rows_to_score(groups, estimator.random_state)
    if groups.originals < MIN_SCORED_ROWS or not len(positions):
        say("\nToo few rows to hold some out; pass --test FILE for scores")
        return
    held_out, rest = data.take(rows[positions]), data.take(np.delete(rows, positions))
    with warnings.catch_warnings(action="ignore"):  # the fit on every row has given them
        second = fit_on(client, clone(estimator), rest, validation)
        second = second.pruned_on(pruning.X, pruning.y, pruning.weights) if pruning else second
        score_on(f"{title}, by a second model fitted without them", second, rest, held_out)
