"""The scores that `arraytree fit` shows, on rows that the model has not seen, beside a trivial baseline."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import clone

from ..estimators.base import TreeModel
from ..kernels.contract import Array
from ..train.holdout import RowGroups
from .console import make_table, say
from .labelled_data import LabelledData
from .scheduler import fit_on

HELD_OUT_FRACTION = 0.2
MIN_SCORED_ROWS = 10
HARMLESS_COPIES = 0.02  # a fraction of the rows; so few duplicates inflate an out-of-bag score by at most this
COVERAGE = "coverage"  # the fraction of targets at or under their predictions
_DEVIANCES = {
    "poisson": ("Poisson deviance", metrics.mean_poisson_deviance),
    "gamma": ("gamma deviance", metrics.mean_gamma_deviance),
}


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


def _regression_scores(model: TreeModel, truth: Array, predicted: Array, weights: Array | None) -> dict[str, float]:
    """The regression metrics that suit the model's loss."""
    loss = getattr(model, "loss", None)
    if loss == "quantile":
        return {
            "pinball loss": metrics.mean_pinball_loss(truth, predicted, sample_weight=weights, alpha=model.alpha),
            COVERAGE: float(np.average(truth <= predicted, weights=weights)),
        }
    scores = {}
    if loss in _DEVIANCES:
        name, deviance = _DEVIANCES[loss]
        defined = truth.min() > 0 or (loss == "poisson" and truth.min() == 0)
        scores[name] = deviance(truth, predicted, sample_weight=weights) if defined else math.nan
    return scores | {
        "R2": metrics.r2_score(truth, predicted, sample_weight=weights),
        "RMSE": metrics.root_mean_squared_error(truth, predicted, sample_weight=weights),
        "MAE": metrics.mean_absolute_error(truth, predicted, sample_weight=weights),
    }


def _best_constant(model: TreeModel, training: LabelledData) -> tuple[float, str]:
    if getattr(model, "loss", None) != "quantile":
        return float(np.average(training.y, weights=training.weights)), "the mean"
    quantile = np.quantile(training.y, model.alpha, weights=training.weights, method="inverted_cdf")
    return float(quantile), f"the {model.alpha:g} quantile"


def _show_scores(title: str, model: TreeModel, training: LabelledData, scored: LabelledData, predicted: Array) -> None:
    """`predicted` holds class probabilities or regression values. The baseline sees only the training targets."""
    if hasattr(model, "classes_"):
        classes = model.classes_
        prior = np.bincount(np.searchsorted(classes, training.y), training.weights, len(classes))
        guesses = np.broadcast_to(prior, predicted.shape)
        baseline = f"always {classes[prior.argmax()]}"
        ours, trivial = (_classification_scores(scored.y, classes, p, scored.weights) for p in (predicted, guesses))
    else:
        constant, baseline = _best_constant(model, training)
        guesses = np.full(len(predicted), constant)
        ours, trivial = (_regression_scores(model, scored.y, p, scored.weights) for p in (predicted, guesses))
    table = make_table("score", "model", f"baseline ({baseline})")
    for name, score in ours.items():
        form = ".4f" if name in ("accuracy", "AUC", "R2", COVERAGE) else ".6g"
        table.add_row(name, format(score, form), format(trivial[name], form))
    say(f"\nScores on {len(scored.y):,} {title}")
    say(table)


def score_on(title: str, estimator: TreeModel, training: LabelledData, scored: LabelledData) -> None:
    predict = estimator.predict_proba if hasattr(estimator, "classes_") else estimator.predict
    _show_scores(title, estimator, training, scored, predict(scored.X))


def score_out_of_bag(estimator: TreeModel, data: LabelledData) -> None:
    # The attribute is deleted, so that the model file does not hold a prediction for each training row.
    name = "oob_decision_function_" if hasattr(estimator, "classes_") else "oob_prediction_"
    predicted = getattr(estimator, name)
    delattr(estimator, name)
    rows = np.flatnonzero(~np.isnan(predicted.reshape(len(predicted), -1)[:, 0]))
    if len(rows):
        title = "out-of-bag rows, each held out from the trees that predict it"
        _show_scores(title, estimator, data, data.take(rows), predicted[rows])


def _rows_to_score(groups: RowGroups, seed: int) -> tuple[Array, str]:
    """The positions of the rows to hold out, among those of positive weight, and a title for them."""
    if groups.series is not None:
        last = "the last of each series" if len(groups.series) > 1 else "the last"
        return groups.latest(HELD_OUT_FRACTION), f"held-out rows ({last}, as the rows are in time order)"
    held_out = np.zeros(groups.originals, bool)
    shuffled = np.random.default_rng(seed).permutation(groups.originals)
    held_out[shuffled[: round(HELD_OUT_FRACTION * groups.originals)]] = True
    title = "held-out rows" if are_independent(groups) else "held-out rows (with all their copies)"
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
    rows = np.arange(len(data.y)) if data.weights is None else np.flatnonzero(data.weights)
    positions, title = _rows_to_score(groups, estimator.random_state)
    if groups.originals < MIN_SCORED_ROWS or not len(positions):
        say("\nToo few rows to hold some out; pass --test FILE for scores")
        return
    held_out, rest = data.take(rows[positions]), data.take(np.delete(rows, positions))
    with warnings.catch_warnings(action="ignore"):  # the fit on every row has given them
        second = fit_on(client, clone(estimator), rest, validation)
        second = second.pruned_on(*pruning) if pruning else second
        score_on(f"{title}, by a second model fitted without them", second, rest, held_out)
