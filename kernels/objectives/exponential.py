"""AdaBoost's exponential loss, for two classes. As in scikit-learn, a raw prediction is half the second's log odds."""

from ..arithmetic import exp
from ..cpu.gradients import Terms, gradient_kernel
from ..jit import inline
from .objective import Link, Objective


@inline
def row_terms(target: float, baseline: float, margin: float, _: float) -> Terms:
    sign = -1.0 if target > 0.0 else 1.0
    loss = exp(sign * (baseline + margin))
    return loss, sign * loss, loss


OBJECTIVE = Objective(
    name="exponential",
    loss="exponential",
    metric="exponential loss",
    link=Link.HALF_LOGISTIC,
    update_gradients=gradient_kernel(row_terms),
)
