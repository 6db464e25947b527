"""Huber's loss: half the squared error up to a limit, and linear past it. The limit is a quantile of the residuals."""

from ..cpu.gradients import Terms, gradient_kernel
from ..jit import inline
from .objective import LeafRule, Link, Objective


@inline
def row_terms(target: float, baseline: float, margin: float, limit: float) -> Terms:
    residual = (target - baseline) - margin
    clipped = max(-limit, min(residual, limit))
    return clipped * (residual - 0.5 * clipped), -clipped, 1.0


OBJECTIVE = Objective(
    name="huber",
    loss="huber",
    metric="Huber loss",
    link=Link.IDENTITY,
    update_gradients=gradient_kernel(row_terms),
    leaf_rule=LeafRule.HUBER,
    parameter="alpha",
)
