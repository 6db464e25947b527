"""The pinball loss, for a quantile."""

from ..cpu.gradients import Terms, gradient_kernel
from ..jit import inline
from .objective import LeafRule, Link, Objective


@inline
def row_terms(target: float, baseline: float, margin: float, alpha: float) -> Terms:
    residual = (target - baseline) - margin
    slope = alpha if residual > 0.0 else alpha - 1.0 if residual < 0.0 else 0.0
    return slope * residual, -slope, 1.0


OBJECTIVE = Objective(
    name="quantile",
    loss="quantile",
    metric="pinball loss",
    link=Link.IDENTITY,
    update_gradients=gradient_kernel(row_terms),
    leaf_rule=LeafRule.QUANTILE,
    parameter="alpha",
    gradient_degree=0,
)
