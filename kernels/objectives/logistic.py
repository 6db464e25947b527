"""The log loss of two classes. A raw prediction is the log odds of the second."""

from ..arithmetic import LOG_2, exp, log2
from ..contract import Array, GradientUpdate
from ..cpu.gradients import CHUNK_ROWS, RowArrays, Terms, gradient_kernel
from ..jit import inline
from .objective import Link, Objective


@inline
def row_terms(target: float, raw: float, odds: float) -> Terms:
    """From the odds of the less likely class, so that no small probability is lost to a subtraction.

    The loss still lacks log(1 + odds).
    """
    wrong = -raw if target > 0.0 else raw
    likely = 1.0 / (1.0 + odds)
    error = likely if wrong > 0.0 else odds * likely
    return max(wrong, 0.0), -error if target > 0.0 else error, odds * likely * likely


@inline
def chunk_terms(rows: RowArrays, update: GradientUpdate, first: int, size: int, work: Array) -> None:
    """In three loops, whose long chains of arithmetic can then overlap."""
    baseline, y, g, h = update.baseline[0], rows.targets, rows.gradients, rows.hessians
    odds = 2 * CHUNK_ROWS - first
    for i in range(first, first + size):
        work[odds + i] = exp(-abs(baseline + g[i]))
    for i in range(first, first + size):
        work[i - first], g[i], h[i] = row_terms(y[i], baseline + g[i], work[odds + i])
    for i in range(size):
        work[i] += log2(1.0 + work[2 * CHUNK_ROWS + i]) * LOG_2


OBJECTIVE = Objective(
    name="logistic",
    loss="log_loss",
    metric="log loss",
    link=Link.LOGISTIC,
    update_gradients=gradient_kernel(chunk_terms, by_chunk=True),
    score_factor=2.0,
)
