"""The Poisson loss, for counts and rates. A raw prediction is the logarithm of the mean."""

from ..arithmetic import exp
from ..cpu.gradients import Terms, gradient_kernel
from ..jit import inline
from .objective import Link, Objective, check_amounts


@inline
def row_terms(target: float, baseline: float, margin: float, _: float) -> Terms:
    raw = baseline + margin
    mean = exp(raw)
    return mean - target * raw, mean - target, mean


def check_targets(lowest: float, highest: float, name: str) -> None:
    if lowest < 0:
        raise ValueError(f"loss='poisson' requires non-negative {name}, but it has {lowest:g}")
    check_amounts("poisson", (highest or 1,), name)


OBJECTIVE = Objective(
    name="poisson",
    loss="poisson",
    metric="Poisson loss",
    link=Link.EXP,
    update_gradients=gradient_kernel(row_terms),
    check_targets=check_targets,
    counts_events=True,
)
