"""Training a booster."""

from dataclasses import replace

from ..data.dataset import Dataset
from ..kernels.contract import Backend, BinnedTable
from ..kernels.objectives.objective import Link
from ..model.ensemble import Ensemble
from .boost_round import row_sample
from .boost_setup import check_fit, start_boosting
from .config import BoostConfig, ValidationSet
from .holdout import bin_and_group_rows
from .progress import progress, report_choices
from .recipe import Recipe
from .schedule import Schedule, first_seed, plan_fit, warn_if_unfinished
from .validation import EarlyStopping


def train_booster(
    dataset: Dataset,
    config: BoostConfig,
    backend: Backend,
    validation: dict[str, ValidationSet],
    previous: Ensemble | None,
) -> Ensemble:
    """Bin the rows, choose the recipe and the rounds, and boost. A warm start goes on from the `previous` model."""
    check_fit(dataset, config, backend, validation)
    # Copies of a row, and neighbours in time, form groups that are held out together.
    bins, groups = bin_and_group_rows(dataset, backend, config.report_groups)

    def run_trial(recipe: Recipe, schedule: Schedule) -> EarlyStopping:
        rows, trial = dataset, replace(config, recipe=recipe, monitor=None)
        if (k := schedule.only_quantile) is not None:
            rows = rows._replace(offsets=None if rows.offsets is None else rows.offsets[:, k : k + 1])
            trial = replace(
                trial, objective=config.objective._replace(parameters=config.objective.parameters[k : k + 1])
            )
        return boost(rows, bins, trial, backend, schedule, None)[1]

    recipe, schedule = plan_fit(bins, groups, config, validation, first_seed(config, previous), run_trial)
    model, stopper = boost(dataset, bins, replace(config, recipe=recipe), backend, schedule, previous)
    if config.n_estimators == "auto" and config.early_stopping:
        warn_if_unfinished(stopper, config.objective)
    if config.verbose:
        report_choices({"n_estimators": model.rounds} | model.recipe)
    return model


def boost(
    dataset: Dataset,
    bins: BinnedTable,
    config: BoostConfig,
    backend: Backend,
    schedule: Schedule,
    previous: Ensemble | None,
) -> tuple[Ensemble, EarlyStopping]:
    """Add one round of trees at a time, until the limit or until the validation score stops improving."""
    # The model starts as its baseline, and the predictions have the first round's gradients.
    model, predictions, grower, evaluator = start_boosting(dataset, bins, config, backend, schedule, previous)
    score = evaluator.evaluate(model)
    stopper = EarlyStopping(schedule.patience, evaluator.tolerance(score), model.rounds, score)
    with progress(bool(config.verbose), "Boosting", schedule.max_rounds - model.rounds) as advance:
        while model.rounds < schedule.max_rounds and not stopper.stopped:
            seed = config.seeds[model.rounds]
            sample = predictions.finalise_sample(row_sample(seed, config))
            splits = grower.grow_splits(seed, model.rounds)
            grown = grower.fit_leaves(splits, sample)
            model.add_round(grown.trees, seed, config.recipe.learning_rate)

            # One pass over the rows adds the leaf values to their predictions, and finds the next round's gradients.
            next_seed = config.seeds[model.rounds] if model.rounds < schedule.max_rounds else 0  # 0: none follows
            predictions.update(grown.scaled_leaf_values, row_sample(next_seed, config), scored=sample)
            predictions.raise_if_diverged(config.recipe.learning_rate)

            evaluator.add(grown)
            stopper.add(model.rounds, evaluator.evaluate(model))
            advance(1, config.verbose and f"Boosting, {evaluator.describe()}")
            if config.monitor and config.monitor(evaluator.with_history(model, model.rounds)):
                stopper.stopped = True
    if config.n_estimators == "auto" and config.objective.link == Link.EXP and not schedule.patience:
        model.baseline = predictions.balanced_baseline(backend.threads)
    return evaluator.with_history(model, stopper.best_rounds), stopper
