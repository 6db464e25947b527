"""Tweedie's loss, for amounts that are often 0, with a power from 1 to 2. A raw prediction is a logarithm."""

from ..arithmetic import exp
from ..cpu.gradients import Terms, gradient_kernel
from ..jit import inline
from .objective import Link, Objective, check_counts


@inline
def row_terms(target: float, baseline: float, margin: float, power: float) -> Terms:
    raw = baseline + margin
    observed, expected = target * exp((1.0 - power) * raw), exp((2.0 - power) * raw)
    loss = observed / (power - 1.0) + expected / (2.0 - power)
    return loss, expected - observed, (power - 1.0) * observed + (2.0 - power) * expected


OBJECTIVE = Objective(
    name="tweedie",
    loss="tweedie",
    metric="Tweedie loss",
    link=Link.EXP,
    update_gradients=gradient_kernel(row_terms),
    check_targets=check_counts,
    parameter="tweedie_power",
    counts_events=True,
)
