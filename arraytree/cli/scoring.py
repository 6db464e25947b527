"""Evaluating the model of `arraytree fit` on rows that it has not seen, beside a trivial baseline."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ..estimators.base import TreeModel
from ..kernels.contract import Array
from ..model.predict import apply_link
from ..train.holdout import RowGroups
from .console import say
from .evaluation import Evaluation, over_folds
from .labelled_data import LabelledData
from .metrics import RunningScores, by_target, predict_for_scores, quantiles_of
from .scheduler import fit_on

HELD_OUT_FRACTION = 0.2
MIN_SCORED_ROWS = 10
HARMLESS_COPIES = 0.02  # a fraction of the rows; so few duplicates inflate an out-of-bag score by at most this


class Refit(NamedTuple):
    """What it takes to repeat the command's fit on some of the rows."""

    client: Any
    estimator: TreeModel  # fitted on every row
    data: LabelledData
    groups: RowGroups  # of the rows of positive weight
    pruning: LabelledData | None
    validation: dict[str, Any]


def are_independent(groups: RowGroups) -> bool:
    """Whether a row that is out of a tree's bag has no copy or neighbour in it."""
    return groups.series is None and groups.originals >= (1 - HARMLESS_COPIES) * groups.rows


def _best_constant(model: TreeModel, y: Array, classes: Any, weights: Array | None) -> tuple[Any, str]:
    """For one target of the training rows, and what it is called."""
    if classes is not None:
        prior = np.bincount(np.searchsorted(classes, y), weights, len(classes))
        return prior, f"always {classes[prior.argmax()]}"
    if hasattr(model, "ndcg_at"):
        return 0.0, "random order"
    if not (quantiles := quantiles_of(model)):
        return np.average(y, weights=weights), "the mean"
    name = "constants" if quantiles[1:] else f"the {quantiles[0]:g} quantile"
    return np.quantile(y, quantiles, weights=weights, method="inverted_cdf").squeeze(), name


def _evaluate(model: TreeModel, training: LabelledData, scored: LabelledData, predicted: list[Array]) -> Evaluation:
    """`predicted` holds each target's probabilities or values. The baseline sees only the training targets."""
    ensemble = model._model
    evaluation = Evaluation("", "", scored.rows, {}, {}, {})
    for number, (name, own) in enumerate(zip(scored.targets, predicted, strict=True)):
        classes = ensemble.classes_by_target[number]
        guesses, evaluation.baseline_names[name] = _best_constant(
            model, training.targets[name], classes, training.weights
        )
        if ensemble.takes_offset:
            untrained = apply_link(ensemble.link, ensemble.baseline + scored.extras["offset"])
            guesses = by_target(model, untrained)[number]
            evaluation.baseline_names[name] = "the offset and a constant"
        for scores, values in ((evaluation.scores, own), (evaluation.baseline, np.broadcast_to(guesses, own.shape))):
            running = RunningScores(model, classes)
            running.add(scored.targets[name], values, scored.weights, scored.extras.get("qid"))
            scores[name] = running.result()
    return evaluation


def _predict_and_evaluate(model: TreeModel, training: LabelledData, scored: LabelledData) -> Evaluation:
    return _evaluate(model, training, scored, predict_for_scores(model, scored.X, **scored.offset_argument))


def score_test_rows(estimator: TreeModel, training: LabelledData, scored: LabelledData, source: object) -> Evaluation:
    evaluation = _predict_and_evaluate(estimator, training, scored)
    return evaluation._replace(method="test", description=f"held-out rows of {source}")


def score_out_of_bag(estimator: TreeModel, data: LabelledData) -> Evaluation:
    # The attribute is deleted, so that the model file does not hold a prediction for each training row.
    name = "oob_decision_function_" if hasattr(estimator, "classes_") else "oob_prediction_"
    predicted = getattr(estimator, name)
    delattr(estimator, name)
    rows = np.flatnonzero(~np.isnan(predicted.reshape(len(predicted), -1)[:, 0]))
    predicted = predicted[rows]
    if predicted.ndim == 3:
        predicted = [predicted[:, :count, target] for target, count in enumerate(estimator.n_classes_)]
    if not len(rows) or (data.weights is not None and not data.weights[rows].any()):
        return Evaluation(None, "", 0, {}, {}, {})
    evaluation = _evaluate(estimator, data, data.take(rows), by_target(estimator, predicted))
    description = "out-of-bag rows, each held out from the trees that predict it"
    return evaluation._replace(method="out-of-bag", description=description)


def _score_without(refit: Refit, positions: Array) -> Evaluation:
    """Fit another model without these of the rows of positive weight, and score it on them."""
    data, pruning = refit.data, refit.pruning
    rows = np.arange(data.rows) if data.weights is None else np.flatnonzero(data.weights)
    held_out, rest = data.take(rows[positions]), data.take(np.delete(rows, positions))
    model = clone(refit.estimator)
    if getattr(model, "oob_score", False):
        model.set_params(oob_score=False)
    with warnings.catch_warnings(action="ignore"):  # the fit on every row has given them
        model = fit_on(refit.client, model, rest, refit.validation)
        model = model.pruned_on(pruning.X, pruning.y, pruning.weights) if pruning else model
        evaluation = _predict_and_evaluate(model, rest, held_out)
    for name, classes in zip(data.targets, refit.estimator._model.classes_by_target, strict=True):
        if classes is not None and len(classes) > 2:  # though this model may have seen only two
            evaluation.scores[name].pop("AUC", None)
            evaluation.baseline[name].pop("AUC", None)
    return evaluation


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


def score_held_out(refit: Refit) -> Evaluation:
    positions, title = _rows_to_score(refit.groups, refit.estimator.random_state)
    if refit.groups.originals < MIN_SCORED_ROWS or not len(positions):
        return Evaluation(None, "", 0, {}, {}, {})
    description = f"{title}, by a second model fitted without them"
    return _score_without(refit, positions)._replace(method="held-out", description=description)


def check_folds(count: int, groups: RowGroups) -> None:
    if count > groups.originals:
        what = "queries" if groups.by_query else "distinct rows"
        raise ValueError(f"--folds {count} is more than the number of {what}, {groups.originals:,}; pass fewer folds")


def cross_validate(refit: Refit, count: int) -> Evaluation:
    """The mean scores of `count` further models, on the folds that `--prune cv` would use."""
    groups = refit.groups
    numbers = groups.folds(count, refit.estimator.random_state)
    if len(used := np.unique(numbers)) < 2:
        raise ValueError("the time series are too short to be divided into folds; pass --test FILE instead")
    folds = []
    for place, number in enumerate(used, 1):
        say(f"Fitting fold {place} of {len(used)}")
        folds.append(_score_without(refit, np.flatnonzero(numbers == number)))
    rules = {
        " (whole queries)": groups.by_query,
        " (runs of consecutive rows, as they are in time order)": groups.series is not None,
        " (duplicate rows are in the same fold)": groups.owners is not None,
    }
    rule = next((text for text, applies in rules.items() if applies), "")
    names = {target: {fold.baseline_names[target] for fold in folds} for target in refit.data.targets}
    return Evaluation(
        "cross-validation",
        f"rows, as the mean of {len(folds)}-fold cross-validation{rule}",
        groups.rows,
        over_folds([fold.scores for fold in folds], np.mean),
        over_folds([fold.baseline for fold in folds], np.mean),
        {target: own.pop() if len(own) == 1 else "the most frequent class" for target, own in names.items()},
        folds,
    )
