"""Which recipe a booster takes, and how long it runs: a given number of rounds, early stopping, or trials."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..kernels.contract import Array, BinnedTable
from ..kernels.objectives import RANKING_LOSS
from ..kernels.objectives.objective import LeafRule, Link, Objective
from ..kernels.warning import warn
from ..model.ensemble import Ensemble
from .config import LOSS, BoostConfig, ValidationSet
from .holdout import RowGroups
from .recipe import FEW_QUERIES_DEPTH, USUAL_RATE, Recipe, accurate_recipe, noisy_recipe, rounds_and_rate
from .validation import EarlyStopping

MOST_FACTOR = 20  # a lower rate than USUAL_RATE raises the limits in proportion, up to this many times
LEAST_ROWS, HELD_SHARE, MOST_HELD_ROWS = 100, 0.2, 50_000
STEADY_ROWS = 500  # fewer held-out rows choose by luck, so more trials then hold out others
LEAST_QUERIES = 500  # NDCG is so rough that trials on fewer choose by luck
MOST_MIXED_COLUMNS, MOST_MIXED_BINS = 256, 1 << 16
DEFAULT_CHILD_WEIGHT = 1e-3
# A trial that only has to find the total shrinkage takes large steps. Smaller ones overfit later, by SHRINKAGE_FACTOR.
QUICK_RATE, QUICK_ROUNDS, QUICK_PATIENCE, SHRINKAGE_FACTOR = 0.25, 200, 12, 1.15


class RoundLimits(NamedTuple):
    plain: int  # where no rows are held out
    most: int
    patience: int  # where n_iter_no_change is None

    @classmethod
    def at_rate(cls, learning_rate: float) -> Self:
        factor = min(max(USUAL_RATE / (learning_rate or USUAL_RATE), 1), MOST_FACTOR)
        return cls(*(round(rounds * factor) for rounds in (100, 500, 30)))


class Schedule(NamedTuple):
    """How long one run of boosting goes on, and on which rows it is evaluated."""

    rounds: int  # in all, at most. With 0 it is one round of single leaves, which predicts the baseline
    patience: int | None = None  # it stops after so many rounds that do not improve, and keeps the best
    held_out: Array = np.arange(0)  # these rows stay in the table with no weight, so that all runs share its bins
    validation: dict[str, ValidationSet] | None = None  # those that the user gave, by name
    only_quantile: int | None = None  # of several, the one that a trial fits alone
    quantile_rounds: tuple[int, ...] = ()  # of several, those that each takes. Its later trees are leaves of 0

    @property
    def max_rounds(self) -> int:
        return max(self.rounds, 1)


def first_seed(config: BoostConfig, previous: Ensemble | None) -> int:
    """It also draws the rows that are held out or scored, so a warm start gets the same ones."""
    return previous.seeds[0] if previous else config.seeds[0]


def _has_rows_for_trials(rows: int, groups: Callable[[], RowGroups], objective: Objective) -> bool:
    if objective.loss == RANKING_LOSS:
        return groups().originals >= LEAST_QUERIES
    return rows >= LEAST_ROWS and groups().originals >= 5 * objective.trees


def warn_if_unfinished(trial: EarlyStopping, objective: Objective) -> None:
    """A loss that is next to nothing falls for ever, and more rounds would change no prediction that matters."""
    first, last = trial.scores[0], trial.scores[-1]
    negligible = first < 0 and abs(last) < -first * (1e-2 if objective.link.classifies else 1e-6)
    if not (trial.stopped or negligible):
        warn(
            f"the validation score was still improving after {len(trial.scores) - 1:,} rounds, the most that "
            "n_estimators='auto' tries when it chooses; for more, pass the model's chosen_params_ with a larger "
            "n_estimators",
            ConvergenceWarning,
        )


def _best_rounds(
    groups: RowGroups, seed: int, run_trial: Callable[[Schedule], EarlyStopping], trial: Schedule, objective: Objective
) -> float:
    """For a fit on every row, which takes more than the trials in proportion. 0 if nothing beats the baseline."""
    held = min(int(HELD_SHARE * groups.rows), MOST_HELD_ROWS)
    independent = groups.rows if groups.by_query else groups.originals
    turns = min(math.ceil(STEADY_ROWS / (HELD_SHARE * independent)), round(1 / HELD_SHARE))
    trials = [run_trial(trial._replace(held_out=groups.hold_out(held, seed, turn))) for turn in range(turns)]
    longest = max(trials, key=lambda trial: len(trial.scores))
    # A trial that ended sooner keeps its last score. Only the baseline's can be NaN.
    scores = sum(np.pad(trial.scores, (0, len(longest.scores) - len(trial.scores)), "edge") for trial in trials)
    best = int(np.argmax(np.where(np.isnan(scores), -np.inf, scores)))
    if not any(trial.stopped for trial in trials):
        warn_if_unfinished(longest, objective)
    return best * groups.rows / (groups.rows - held)


def _may_mix(bins: BinnedTable, config: BoostConfig) -> bool:
    """Limits on leaves would stunt symmetric trees. Of a wide table they read every bin, and use too few columns."""
    limits = config.max_leaf_nodes, config.min_weight_fraction_leaf, config.min_impurity_decrease
    if any(limits) or config.given.get("min_samples_leaf", 1) != 1 or config.min_child_weight > DEFAULT_CHILD_WEIGHT:
        return False
    return bool(bins.columns <= MOST_MIXED_COLUMNS and bins.offsets[-1] <= MOST_MIXED_BINS)


def plan_fit(
    bins: BinnedTable,
    groups: Callable[[], RowGroups],
    config: BoostConfig,
    validation: dict[str, ValidationSet],
    seed: int,
    run_trial: Callable[[Recipe, Schedule], EarlyStopping],
) -> tuple[Recipe, Schedule]:
    """For the fit that gives the model. The `seed` draws any rows that are held out."""
    recipe, auto, objective = config.recipe, config.n_estimators == "auto", config.objective
    limits = RoundLimits.at_rate(recipe.learning_rate)
    patience = config.n_iter_no_change or limits.patience
    schedule = Schedule(limits.most if auto else int(config.n_estimators), validation=validation)
    by_trials = auto and config.choose_by_trials and not config.early_stopping
    by_trials = by_trials and _has_rows_for_trials(bins.rows, groups, objective)
    newton = objective.leaf_rule == LeafRule.NEWTON
    if by_trials or (auto and config.early_stopping):
        if newton:
            recipe = accurate_recipe(config.given, config.max_leaf_nodes, _may_mix(bins, config))
        else:
            recipe = noisy_recipe(recipe, config.given)
    if config.early_stopping:
        if not validation and config.validation_fraction is not None:
            schedule = schedule._replace(held_out=groups().hold_out(config.validation_fraction, seed))
        return recipe, schedule._replace(patience=patience)
    if not auto:
        return recipe, schedule
    if not by_trials:
        if objective.loss == RANKING_LOSS and recipe.max_depth:
            recipe = recipe._replace(max_depth=FEW_QUERIES_DEPTH)._replace(**config.given)
        return recipe, schedule._replace(rounds=limits.plain)
    if "learning_rate" in config.given or not newton:
        # Each quantile gets its own number of rounds, since a tail overfits sooner than the median.
        apart = objective.link == Link.SORT and config.evaluation.metrics == [LOSS]
        trials = [
            Schedule(limits.most, patience, only_quantile=k) for k in (range(objective.outputs) if apart else [None])
        ]
        each = tuple(
            int(_best_rounds(groups(), seed, partial(run_trial, recipe), trial, objective)) for trial in trials
        )
        return recipe, schedule._replace(rounds=max(each), quantile_rounds=each if apart else ())
    quick = partial(run_trial, recipe._replace(learning_rate=QUICK_RATE))
    best = _best_rounds(groups(), seed, quick, Schedule(QUICK_ROUNDS, QUICK_PATIENCE), objective)
    rounds, rate = rounds_and_rate(best * QUICK_RATE * SHRINKAGE_FACTOR, bins.rows, limits.most)
    return recipe._replace(learning_rate=rate), schedule._replace(rounds=rounds)
