"""`n_estimators="auto"`: counting the rounds that help on held-out rows."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..kernels.contract import Array
from ..kernels.objectives.objective import Link, Objective
from .holdout import RowGroups

USUAL_RATE = 0.1
MOST_STRETCH = 20  # a lower rate than USUAL_RATE raises the limits in proportion, up to this many times
LEAST_ROWS, HELD_SHARE, MOST_HELD_ROWS = 100, 0.2, 50_000
STEADY_ROWS = 500  # fewer held-out rows choose by luck, so more trials then hold out others


class RoundLimits(NamedTuple):
    plain: int  # where no rows are held out
    most: int
    patience: int  # where n_iter_no_change is None

    @classmethod
    def at_rate(cls, learning_rate: float) -> Self:
        stretch = min(max(USUAL_RATE / (learning_rate or USUAL_RATE), 1), MOST_STRETCH)
        return cls(*(round(rounds * stretch) for rounds in (100, 500, 30)))


class Trial(NamedTuple):
    merits: list[float]  # on the held-out rows, higher for better: of the baseline, and after each round
    stopped_early: bool


def has_rows_for_trials(rows: int, groups: Callable[[], RowGroups], objective: Objective) -> bool:
    return rows >= LEAST_ROWS and groups().originals >= 5 * objective.outputs


def warn_if_unfinished(trial: Trial, objective: Objective) -> None:
    """A loss that is next to nothing falls for ever, and more rounds would change no prediction that matters."""
    first, last = trial.merits[0], trial.merits[-1]
    negligible = first < 0 and abs(last) < -first * (1e-2 if objective.link in (Link.LOGISTIC, Link.SOFTMAX) else 1e-6)
    if not (trial.stopped_early or negligible):
        warnings.warn(
            f"the held-out score was still improving after {len(trial.merits) - 1:,} rounds, the most that "
            "n_estimators='auto' tries; set a larger n_estimators, or raise learning_rate",
            ConvergenceWarning,
            stacklevel=2,
        )


def choose_rounds(groups: RowGroups, seed: int, run_trial: Callable[[Array], Trial], objective: Objective) -> int:
    """For a fit on every row, which takes more than the trials in proportion. 0 if nothing beats the baseline."""
    held = min(int(HELD_SHARE * groups.rows), MOST_HELD_ROWS)
    turns = min(math.ceil(STEADY_ROWS / (HELD_SHARE * groups.originals)), round(1 / HELD_SHARE))
    trials = [run_trial(groups.hold_out(held, seed, turn)) for turn in range(turns)]
    longest = max(trials, key=lambda trial: len(trial.merits))
    # A trial that ended sooner keeps its last score. Only the baseline's can be NaN.
    merits = sum(np.pad(trial.merits, (0, len(longest.merits) - len(trial.merits)), "edge") for trial in trials)
    best = int(np.argmax(np.where(np.isnan(merits), -np.inf, merits)))
    if not any(trial.stopped_early for trial in trials):
        warn_if_unfinished(longest, objective)
    return best * groups.rows // (groups.rows - held)
