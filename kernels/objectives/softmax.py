"""The log loss of any other number of classes than two. Each class has a raw prediction, and a tree in each round."""

import numpy as np

from ..arithmetic import LOG_2, exp, log2
from ..contract import Array, GradientUpdate
from ..cpu.gradients import CHUNK_ROWS, RowArrays, gradient_kernel
from ..jit import inline
from .objective import Link, Objective


@inline
def chunk_terms(rows: RowArrays, update: GradientUpdate, first: int, size: int, work: Array) -> None:
    y, g, h, highest, total = rows.targets, rows.gradients, rows.hessians, 2 * CHUNK_ROWS, 3 * CHUNK_ROWS
    for i in range(size):
        work[i], work[highest + i], work[total + i] = 0.0, -np.inf, 0.0
    for output in range(rows.outputs):
        at, baseline = output * rows.size + first, update.baseline[output]
        for i in range(size):
            work[highest + i] = max(work[highest + i], baseline + g[at + i])
    for output in range(rows.outputs):
        at, baseline = output * rows.size + first, update.baseline[output]
        for i in range(size):
            behind = work[highest + i] - (baseline + g[at + i])
            g[at + i] = exp(-behind)
            work[total + i] += g[at + i]
            work[i] += behind if y[first + i] == output else 0.0
    for i in range(size):
        work[i], work[total + i] = log2(work[total + i]) * LOG_2 + work[i], 1.0 / work[total + i]
    for output in range(rows.outputs):
        at = output * rows.size + first
        for i in range(size):
            proba = g[at + i] * work[total + i]
            g[at + i], h[at + i] = proba - (1.0 if y[first + i] == output else 0.0), proba * (1.0 - proba)


OBJECTIVE = Objective(
    name="softmax",
    loss="log_loss",
    metric="log loss",
    link=Link.SOFTMAX,
    update_gradients=gradient_kernel(chunk_terms, by_chunk=True),
)
