"""How long a booster runs: a given number of rounds, early stopping, or the trials of `n_estimators="auto"`."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..kernels.contract import Array
from ..kernels.objectives.objective import Link, Objective
from ..model.ensemble import Ensemble
from .config import BoostConfig
from .holdout import RowGroups
from .validation import EarlyStopping, ValidationSet

USUAL_RATE = 0.1
MOST_FACTOR = 20  # a lower rate than USUAL_RATE raises the limits in proportion, up to this many times
LEAST_ROWS, HELD_SHARE, MOST_HELD_ROWS = 100, 0.2, 50_000
STEADY_ROWS = 500  # fewer held-out rows choose by luck, so more trials then hold out others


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
    validation: ValidationSet | None = None

    @property
    def max_rounds(self) -> int:
        return max(self.rounds, 1)


def first_seed(config: BoostConfig, previous: Ensemble | None) -> int:
    """It also draws the rows that are held out or scored, so a warm start gets the same ones."""
    return previous.seeds[0] if previous else config.seeds[0]


def _has_rows_for_trials(rows: int, groups: Callable[[], RowGroups], objective: Objective) -> bool:
    return rows >= LEAST_ROWS and groups().originals >= 5 * objective.outputs


def warn_if_unfinished(trial: EarlyStopping, objective: Objective) -> None:
    """A loss that is next to nothing falls for ever, and more rounds would change no prediction that matters."""
    first, last = trial.scores[0], trial.scores[-1]
    negligible = first < 0 and abs(last) < -first * (1e-2 if objective.link in (Link.LOGISTIC, Link.SOFTMAX) else 1e-6)
    if not (trial.stopped or negligible):
        warnings.warn(
            f"the held-out score was still improving after {len(trial.scores) - 1:,} rounds, the most that "
            "n_estimators='auto' tries; set a larger n_estimators, or raise learning_rate",
            ConvergenceWarning,
            stacklevel=2,
        )


def _choose_rounds(
    groups: RowGroups, seed: int, run_trial: Callable[[Array], EarlyStopping], objective: Objective
) -> int:
    """For a fit on every row, which takes more than the trials in proportion. 0 if nothing beats the baseline."""
    held = min(int(HELD_SHARE * groups.rows), MOST_HELD_ROWS)
    turns = min(math.ceil(STEADY_ROWS / (HELD_SHARE * groups.originals)), round(1 / HELD_SHARE))
    trials = [run_trial(groups.hold_out(held, seed, turn)) for turn in range(turns)]
    longest = max(trials, key=lambda trial: len(trial.scores))
    # A trial that ended sooner keeps its last score. Only the baseline's can be NaN.
    scores = sum(np.pad(trial.scores, (0, len(longest.scores) - len(trial.scores)), "edge") for trial in trials)
    best = int(np.argmax(np.where(np.isnan(scores), -np.inf, scores)))
    if not any(trial.stopped for trial in trials):
        warn_if_unfinished(longest, objective)
    return best * groups.rows // (groups.rows - held)


def plan_rounds(
    rows: int,
    groups: Callable[[], RowGroups],
    config: BoostConfig,
    validation: ValidationSet | None,
    seed: int,
    run_trial: Callable[[Schedule], EarlyStopping],
) -> Schedule:
    """For the fit that gives the model. The `seed` draws any rows that are held out."""
    limits, auto = RoundLimits.at_rate(config.learning_rate), config.n_estimators == "auto"
    patience = config.n_iter_no_change or limits.patience
    schedule = Schedule(limits.most if auto else int(config.n_estimators), validation=validation)
    if config.early_stopping:
        if validation or config.validation_fraction is None:
            return schedule._replace(patience=patience)
        return schedule._replace(patience=patience, held_out=groups().hold_out(config.validation_fraction, seed))
    if not auto:
        return schedule
    if not (config.choose_by_trials and _has_rows_for_trials(rows, groups, config.objective)):
        return schedule._replace(rounds=limits.plain)

    def trial(held_out: Array) -> EarlyStopping:
        return run_trial(Schedule(limits.most, patience, held_out))

    return schedule._replace(rounds=_choose_rounds(groups(), seed, trial, config.objective))
