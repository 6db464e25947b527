"""The Poisson loss, for counts and rates. A raw prediction is the logarithm of the mean."""

from ..arithmetic import exp
from ..cpu.gradients import Terms, gradient_kernel
from ..jit import inline
from .objective import Link, Objective, check_counts


@inline
def row_terms(target: float, baseline: float, margin: float, _: float) -> Terms:
    raw = baseline + margin
    mean = exp(raw)
    return mean - target * raw, mean - target, mean


OBJECTIVE = Objective(
    name="poisson",
    loss="poisson",
    metric="Poisson loss",
    link=Link.EXP,
    update_gradients=gradient_kernel(row_terms),
    check_targets=check_counts,
    counts_events=True,
)
