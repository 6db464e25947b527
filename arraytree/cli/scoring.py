"""The scores that `arraytree fit` shows, on rows that the model has not seen, beside a trivial baseline."""

import warnings
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import clone

from ..kernels.contract import Array
from .console import make_table, say
from .problem import Problem
from .scheduler import fit_on

HELD_OUT_SHARE = 0.2
LEAST_SCORED_ROWS = 10


def _class_scores(truth: Array, classes: Array, chances: Array, weights: Array | None) -> dict[str, float]:
    right = classes[chances.argmax(axis=1)] == truth
    scores = {"accuracy": float(np.average(right, weights=weights))}
    if len(classes) == 2 and 0 < (positive := truth == classes[1]).sum() < len(truth):
        scores["AUC"] = metrics.roc_auc_score(positive, chances[:, 1], sample_weight=weights)
    return scores


def _number_scores(truth: Array, predicted: Array, weights: Array | None) -> dict[str, float]:
    return {
        "R2": metrics.r2_score(truth, predicted, sample_weight=weights),
        "RMSE": metrics.root_mean_squared_error(truth, predicted, sample_weight=weights),
        "MAE": metrics.mean_absolute_error(truth, predicted, sample_weight=weights),
    }


def _show_scores(title: str, model: Any, trained: Problem, scored: Problem, predicted: Array) -> None:
    """`predicted` is class chances or numbers. The baseline knows only the targets of `trained`."""
    if hasattr(model, "classes_"):
        classes = model.classes_
        prior = np.bincount(np.searchsorted(classes, trained.y), trained.weights, len(classes))
        guesses, baseline = np.broadcast_to(prior, predicted.shape), f"always {classes[prior.argmax()]}"
        ours, trivial = (_class_scores(scored.y, classes, p, scored.weights) for p in (predicted, guesses))
    else:
        guesses, baseline = np.full(len(predicted), np.average(trained.y, weights=trained.weights)), "the mean"
        ours, trivial = (_number_scores(scored.y, p, scored.weights) for p in (predicted, guesses))
    table = make_table("score", "model", f"baseline ({baseline})")
    for name, score in ours.items():
        form = ".6g" if name in ("RMSE", "MAE") else ".4f"
        table.add_row(name, format(score, form), format(trivial[name], form))
    say(f"\nScores on {len(scored.y):,} {title}")
    say(table)


def score_on(title: str, estimator: Any, trained: Problem, scored: Problem) -> None:
    predict = estimator.predict_proba if hasattr(estimator, "classes_") else estimator.predict
    _show_scores(title, estimator, trained, scored, predict(scored.X))


def score_out_of_bag(estimator: Any, problem: Problem) -> None:
    # One prediction a training row has no place in the model file.
    predicted = vars(estimator).pop("oob_decision_function_" if hasattr(estimator, "classes_") else "oob_prediction_")
    rows = np.flatnonzero(~np.isnan(predicted.reshape(len(predicted), -1)[:, 0]))
    if len(rows):
        title = "out-of-bag rows, each held out from the trees that predict it"
        _show_scores(title, estimator, problem, problem.take(rows), predicted[rows])


def score_held_out(
    client: Any, estimator: Any, problem: Problem, pruning: Problem | None, validation: dict[str, Any]
) -> None:
    """Fit a second model without some rows, and score it on those."""
    rows = np.arange(len(problem.y)) if problem.weights is None else np.flatnonzero(problem.weights)
    if len(rows) < LEAST_SCORED_ROWS:
        say("\nToo few rows to hold some out; pass --test FILE for scores")
        return
    rows = np.random.default_rng(estimator.random_state).permutation(rows)
    held, rest = (problem.take(np.sort(part)) for part in np.split(rows, [round(HELD_OUT_SHARE * len(rows))]))
    with warnings.catch_warnings(action="ignore"):  # the fit on every row has given them
        second = fit_on(client, clone(estimator), rest, validation)
        second = second.pruned_on(*pruning) if pruning else second
    score_on("held-out rows, by a second model fitted without them", second, rest, held)
