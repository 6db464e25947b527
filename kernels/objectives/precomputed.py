"""For a loss that is not a function of one row in our own code: LambdaMART's, or the user's.

The rows' targets are replaced each round by their terms: the gradients of each output, the hessians, and the losses.
"""

from ..contract import Array, GradientUpdate
from ..cpu.gradients import RowArrays, gradient_kernel
from ..jit import inline
from .objective import Link, Objective


@inline
def chunk_terms(rows: RowArrays, update: GradientUpdate, first: int, size: int, work: Array) -> None:
    hessians = rows.outputs * rows.size
    for output in range(rows.outputs):
        for at in range(output * rows.size + first, output * rows.size + first + size):
            rows.gradients[at], rows.hessians[at] = rows.targets[at], rows.targets[hessians + at]
    for i in range(size):
        work[i] = rows.targets[2 * hessians + first + i]


OBJECTIVE = Objective(
    name="precomputed",
    loss="custom",
    metric="loss",
    link=Link.IDENTITY,
    update_gradients=gradient_kernel(chunk_terms, by_chunk=True),
)
