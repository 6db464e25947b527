"""Half the squared error, for the mean."""

from ..cpu.gradients import Terms, gradient_kernel
from ..jit import inline
from .objective import Link, Objective


@inline
def row_terms(target: float, baseline: float, margin: float, _: float) -> Terms:
    residual = (target - baseline) - margin
    return residual * (residual - 0.5 * residual), -residual, 1.0


OBJECTIVE = Objective(
    name="squared_error",
    loss="squared_error",
    metric="mean squared error",
    link=Link.IDENTITY,
    update_gradients=gradient_kernel(row_terms),
    metric_factor=2.0,
    score_factor=2.0,
)
