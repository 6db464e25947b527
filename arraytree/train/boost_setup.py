"""All that comes before a booster's first round: checking the fit, and making the objects that a round needs."""

from dataclasses import replace

from ..data.dataset import Dataset
from ..kernels.chunks import count_rows, extremes
from ..kernels.contract import LEAST_HESSIAN, Array, Backend, BinnedTable
from ..kernels.objectives import CUSTOM_LOSS
from ..kernels.objectives.objective import LeafRule, Link
from ..kernels.plan import MARGIN_BYTES
from ..kernels.warning import warn
from ..machine import require_memory
from ..model.ensemble import BOOSTER, Ensemble
from .boost_round import RoundGrower, row_sample
from .config import BoostConfig, ValidationSet
from .evaluator import Evaluator
from .loss_units import units_of
from .raw_predictions import EVERY, RawPredictions
from .schedule import Schedule, first_seed

LIGHT_SHARE = 0.1  # of the rows: fewer of next to no weight may be meant not to count


def check_fit(dataset: Dataset, config: BoostConfig, backend: Backend, validation: dict[str, ValidationSet]) -> None:
    """Say at once if the fit cannot end, or will not learn."""
    objective, rows, threads = config.objective, dataset.rows, backend.threads
    if objective.check_targets:
        objective.check_targets(objective.loss, *extremes(dataset.targets, threads), "y")
        for rows_given in validation.values():
            name = "y in the validation set"
            objective.check_targets(objective.loss, *extremes(rows_given.dataset.targets, threads), name)
    if dataset.weights is not None:
        # The penalties are amounts of hessian, so rows that have next to none get no leaves of their own.
        least = max(config.l2_regularization, config.min_child_weight) / rows
        if (light := count_rows(lambda chunk: chunk < least, threads, dataset.weights)) > LIGHT_SHARE * rows:
            warn(
                f"{light:,} rows together weigh less than l2_regularization and min_child_weight, "
                "and will hardly be fitted; scale the weights up"
            )
    what = f"the raw predictions of {rows:,} rows and {objective.outputs:,} outputs"
    require_memory(MARGIN_BYTES * rows * objective.outputs * (backend.name == "cpu"), what, "use fewer rows or classes")


def start_boosting(
    dataset: Dataset,
    bins: BinnedTable,
    config: BoostConfig,
    backend: Backend,
    schedule: Schedule,
    previous: Ensemble | None,
) -> tuple[Ensemble, RawPredictions, RoundGrower, Evaluator]:
    """The model before its new rounds, and all that a round needs. The first round's gradients are ready."""
    held_out = schedule.held_out
    training = dataset.with_zero_weight(held_out, backend.threads) if len(held_out) else dataset
    predictions = _start_predictions(dataset, training, held_out, bins, config, backend, previous)
    evaluator = Evaluator(config, predictions, backend, previous)
    evaluator.watch(dataset, bins, held_out, schedule.validation or {})
    if schedule.patience or schedule.validation:
        evaluator.score_training_rows(dataset, held_out, first_seed(config, previous))
    rows = dataset.rows - len(held_out)
    grower = RoundGrower(
        training, bins, predictions, config, backend, rows, schedule.rounds > 0, schedule.quantile_rounds
    )

    incomplete = {*bins.incomplete, *(previous.schema.incomplete if previous else ())}
    model = Ensemble(
        kind=BOOSTER,
        name=dataset.config.read_config.estimator_name,
        schema=replace(dataset.schema, incomplete=sorted(incomplete)),
        classes=dataset.classes,
        trees=[],
        loss=config.objective.loss,
        baseline=predictions.units.to_real(predictions.baseline),
        several=dataset.several,
        quantiles=list(config.objective.parameters) if config.objective.link == Link.SORT else [],
        takes_offset=config.takes_offset,
        init=None if isinstance(config.init, str) else config.init,
        early_stopping=config.early_stopping,
        recipe=config.recipe._asdict(),
    )
    if previous:
        model.trees, model.seeds, model.learning_rates = (
            [*previous.trees],
            [*previous.seeds],
            [*previous.learning_rates],
        )
    sample = row_sample(config.seeds[model.rounds] if model.rounds < schedule.max_rounds else 0, config)
    predictions.update(sample=sample, scored=sample)
    return model, predictions, grower, evaluator


def _start_predictions(
    dataset: Dataset,
    training: Dataset,
    held_out: Array,
    bins: BinnedTable,
    config: BoostConfig,
    backend: Backend,
    previous: Ensemble | None,
) -> RawPredictions:
    """Of the `training` rows, with their baseline. Huber's limit is found there, before any trees are added."""
    objective, units = config.objective, units_of(config.objective, training, backend.threads)
    huber = objective.leaf_rule == LeafRule.HUBER
    terms = config.make_terms(dataset, held_out, backend) if config.make_terms else None
    predictions = RawPredictions(training, bins, objective, units, backend, None if huber else previous, terms)
    if previous:
        predictions.baseline = units.from_real(previous.baseline)
    elif config.init is None:
        predictions.baseline = predictions.best_constant(backend.threads)
    if objective.loss == CUSTOM_LOSS and config.make_terms:  # its losses count from the baseline
        predictions.terms = config.make_terms(dataset, held_out, backend)
    if huber or terms:
        predictions.update()
        predictions.finalise_sample(EVERY)
    if objective.loss == CUSTOM_LOSS and predictions.stats.largest[:, 1].max() <= LEAST_HESSIAN:
        raise ValueError(
            "the loss function returned a hessian of 0 for every row, so no tree can split; return 1 instead"
        )
    if huber and previous:
        baseline, limits = predictions.baseline, predictions.parameters
        del predictions  # so that two caches never coexist
        predictions = RawPredictions(training, bins, objective, units, backend, previous, None)
        predictions.baseline, predictions.parameters = baseline, limits
    return predictions
