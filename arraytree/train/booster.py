"""Training a booster."""

import warnings
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..kernels.arrays import scaled
from ..kernels.chunks import count_rows, extremes
from ..kernels.contract import Array, Backend, BinnedTable
from ..kernels.objectives.objective import LeafRule
from ..kernels.plan import MARGIN_BYTES
from ..machine import require_memory
from ..model.ensemble import BOOSTER, Ensemble
from .auto_rounds import RoundLimits, Trial, choose_rounds, has_rows_for_trials, warn_if_unfinished
from .boost_round import RoundGrower, row_sample
from .config import BoostConfig
from .holdout import bin_with_groups
from .loss_units import units_of
from .progress import progress
from .raw_predictions import EVERY, RawPredictions
from .validation import EarlyStopping, Evaluator, ValidationSet

DIVERGED = 2.0**128  # a row's loss, where the targets span 1
LIGHT_SHARE = 0.1  # of the rows: fewer of next to no weight may be meant not to count


class Schedule(NamedTuple):
    """How long one run of boosting goes on, and on which rows it is evaluated."""

    rounds: int  # in all, at most. With 0 it is one round of single leaves, which predicts the baseline
    patience: int | None = None  # it stops after so many rounds that do not improve, and keeps the best
    held_out: Array = np.arange(0)  # these rows stay in the table with no weight, so that all runs share its bins
    validation: ValidationSet | None = None


def train_booster(
    dataset: Dataset, config: BoostConfig, backend: Backend, validation: ValidationSet | None, previous: Ensemble | None
) -> Ensemble:
    """Bin the rows, decide on the number of rounds, and boost. A warm start goes on from the `previous` model."""
    _check(dataset, config, backend, validation)
    bins, groups = bin_with_groups(dataset, backend, config.report_groups)
    limits, auto = RoundLimits.at_rate(config.learning_rate), config.n_estimators == "auto"
    patience, seed = config.n_iter_no_change or limits.patience, _first_seed(config, previous)

    schedule = Schedule(limits.most if auto else int(config.n_estimators), validation=validation)
    if config.early_stopping:
        schedule = schedule._replace(patience=patience)
        if not validation and config.validation_fraction is not None:
            schedule = schedule._replace(held_out=groups().hold_out(config.validation_fraction, seed))
    elif auto and config.choose_by_trials and has_rows_for_trials(dataset.rows, groups, config.objective):
        trial = partial(_run_trial, dataset, bins, config, backend, Schedule(limits.most, patience))
        schedule = schedule._replace(rounds=choose_rounds(groups(), seed, trial, config.objective))
    elif auto:
        schedule = schedule._replace(rounds=limits.plain)

    model, course = boost(dataset, bins, config, backend, schedule, previous)
    if auto and config.early_stopping:
        warn_if_unfinished(course, config.objective)
    return model


def boost(
    dataset: Dataset,
    bins: BinnedTable,
    config: BoostConfig,
    backend: Backend,
    schedule: Schedule,
    previous: Ensemble | None,
) -> tuple[Ensemble, Trial]:
    """Add one round of trees at a time, until the limit or until the validation score stops improving."""
    model, predictions, grower, evaluator = _start(dataset, bins, config, backend, schedule, previous)
    # An update finds the gradients of the next round's rows, so each round needs the next one's seed too.
    seeds = chain(islice(config.seeds, model.rounds, max(schedule.rounds, 1)), [0])
    first_seed = next(seeds)
    predictions.update(sample=row_sample(first_seed, config), scored=row_sample(first_seed, config))
    merits, stopped = [evaluator.evaluate(model)], False
    stopper = EarlyStopping(schedule.patience, evaluator.tolerance(merits[0]))
    stopper.should_stop(model.rounds, merits[0])

    with progress(bool(config.verbose), "Boosting", max(schedule.rounds, 1) - model.rounds) as advance:
        for seed, next_seed in pairwise(chain([first_seed], seeds)):
            sample = predictions.ready_gradients(row_sample(seed, config))
            grown = grower.fit_leaves(grower.grow_splits(seed), sample)
            predictions.update(grown.leaf_values, row_sample(next_seed, config), scored=sample)
            _check_convergence(predictions, config)
            model.add_round(grown.trees, seed, config.learning_rate)

            evaluator.add(grown)
            merits.append(evaluator.evaluate(model))
            advance(1, config.verbose and f"Boosting, {evaluator.describe()}")
            stopped = stopper.should_stop(model.rounds, merits[-1])
            if config.monitor and config.monitor(evaluator.finished(model, model.rounds)):
                stopped = True
            if stopped:
                break
    return evaluator.finished(model, stopper.best_rounds), Trial(merits, stopped)


def _run_trial(
    dataset: Dataset, bins: BinnedTable, config: BoostConfig, backend: Backend, schedule: Schedule, held_out: Array
) -> Trial:
    return boost(dataset, bins, replace(config, monitor=None), backend, schedule._replace(held_out=held_out), None)[1]


def _first_seed(config: BoostConfig, previous: Ensemble | None) -> int:
    """It also draws the rows that are held out or scored, so a warm start gets the same ones."""
    return previous.seeds[0] if previous else next(iter(config.seeds))


def _start(
    dataset: Dataset,
    bins: BinnedTable,
    config: BoostConfig,
    backend: Backend,
    schedule: Schedule,
    previous: Ensemble | None,
) -> tuple[Ensemble, RawPredictions, RoundGrower, Evaluator]:
    """The model before its new rounds, and all that a round needs."""
    held_out = schedule.held_out
    training = dataset.without(held_out, backend.threads) if len(held_out) else dataset
    predictions = _start_predictions(training, bins, config, backend, previous)
    evaluator = Evaluator(config, predictions, previous)
    evaluator.watch(dataset, bins, held_out, schedule.validation, backend, previous)
    if schedule.patience or schedule.validation:
        evaluator.score_training_rows(dataset, held_out, _first_seed(config, previous), backend.threads)
    rows = dataset.rows - len(held_out)
    grower = RoundGrower(training, bins, predictions, config, backend, rows, may_split=schedule.rounds > 0)

    incomplete = {*bins.incomplete, *(previous.schema.incomplete if previous else ())}
    model = Ensemble(
        kind=BOOSTER,
        name=dataset.config.recipe.owner,
        schema=replace(dataset.schema, incomplete=sorted(incomplete)),
        classes=dataset.classes,
        trees=[],
        loss=config.objective.loss,
        baseline=scaled(predictions.baseline, predictions.units.target),
        early_stopping=config.early_stopping,
    )
    if previous:
        model.trees, model.seeds, model.rates = [*previous.trees], [*previous.seeds], [*previous.rates]
    return model, predictions, grower, evaluator


def _start_predictions(
    dataset: Dataset, bins: BinnedTable, config: BoostConfig, backend: Backend, previous: Ensemble | None
) -> RawPredictions:
    """With their baseline. Huber's limit is found there, before any trees are added."""
    objective, units = config.objective, units_of(config.objective, dataset, backend.threads)
    huber = objective.leaf_rule == LeafRule.HUBER
    predictions = RawPredictions(dataset, bins, objective, units, backend, None if huber else previous)
    if previous:
        predictions.baseline = scaled(previous.baseline, -units.target)
    elif config.init != "zero":
        predictions.baseline = predictions.best_constant(backend.threads)
    if huber:
        predictions.update()
        predictions.ready_gradients(EVERY)
    if huber and previous:
        baseline, limit = predictions.baseline, predictions.parameter
        del predictions  # so that two caches never coexist
        predictions = RawPredictions(dataset, bins, objective, units, backend, previous)
        predictions.baseline, predictions.parameter = baseline, limit
    return predictions


def _check_convergence(predictions: RawPredictions, config: BoostConfig) -> None:
    if not config.objective.logarithmic and predictions.stats.largest_loss > DIVERGED:
        raise ValueError(f"the fit diverges with learning_rate={config.learning_rate:g}; take one of 1 or less")


def _check(dataset: Dataset, config: BoostConfig, backend: Backend, validation: ValidationSet | None) -> None:
    """Say at once if the fit cannot end, or will not learn."""
    objective, rows, threads = config.objective, dataset.rows, backend.threads
    if objective.check_targets:
        objective.check_targets(*extremes(dataset.targets, threads), "y")
        if validation:
            objective.check_targets(*extremes(validation.dataset.targets, threads), "y_val")
    if dataset.weights is not None:
        # The penalties are amounts of hessian, so rows that have next to none get no leaves of their own.
        least = max(config.l2_regularization, config.min_child_weight) / rows
        if (light := count_rows(lambda chunk: chunk < least, threads, dataset.weights)) > LIGHT_SHARE * rows:
            warnings.warn(
                f"{light:,} rows together weigh less than l2_regularization and min_child_weight, "
                "and will hardly be fitted; scale the weights up",
                stacklevel=2,
            )
    what = f"the margins of {rows:,} rows and {objective.outputs:,} outputs"
    require_memory(MARGIN_BYTES * rows * objective.outputs * (backend.name == "cpu"), what, "use fewer rows or classes")
