"""The gamma loss, for positive amounts. A raw prediction is the logarithm of the mean."""

import numpy as np

from ..arithmetic import exp, portable_log
from ..contract import Array
from ..cpu.gradients import Terms, gradient_kernel
from ..jit import inline
from .objective import Link, Objective, check_amounts

LEAST_INVERSE = 2.0**-52  # of a mean ratio, so that its logarithm is finite


@inline
def row_terms(target: float, baseline: float, margin: float, _: float) -> Terms:
    raw = baseline + margin
    ratio = target * exp(-raw)
    return raw + ratio, 1.0 - ratio, ratio


def check_targets(loss: str, lowest: float, highest: float, name: str) -> None:
    if lowest <= 0:
        raise ValueError(f"loss={loss!r} requires strictly positive {name}, but it has {lowest:g}")
    check_amounts(loss, (lowest, highest), name)


def line_search(newton_values: Array) -> Array:
    """For a leaf's mean ratio r of target to prediction, Newton's value is 1 - 1 / r, and the best is log r."""
    return -np.array([portable_log(max(1 - value, LEAST_INVERSE)) for value in newton_values.tolist()])


OBJECTIVE = Objective(
    name="gamma",
    loss="gamma",
    metric="gamma loss",
    link=Link.EXP,
    update_gradients=gradient_kernel(row_terms),
    check_targets=check_targets,
    line_search=line_search,
)
