"""The pass over a booster's rows that adds the last leaf values to their margins, and finds their gradients there.

It takes a chunk of rows through several short loops, which stay in L1 and which LLVM vectorises. The loss itself comes
from one of kernels/objectives.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..arithmetic import LOW_HALF, ldexp, mix, vector_halves
from ..contract import (
    EVERY_ROW,
    LEAST_HESSIAN,
    Array,
    Gradients,
    GradientUpdate,
    Sample,
)
from ..intrinsics import bits_of, from_index
from ..jit import inline
from ..linking import Bound, record_of, stage

CHUNK_ROWS = 512
SUM_WORDS, WORK_WORDS = 8, 4 * CHUNK_ROWS
Terms = tuple[float, float, float]  # a row's loss, gradient and hessian


class RowArrays(NamedTuple):
    """A booster's rows. The last four arrays are [outputs * size]."""

    size: int
    outputs: int
    targets: Array
    target_stride: int  # from one output's targets to the next: `size`, or 0 if they have the same
    weights: Array
    weighted: bool
    margins: Array
    leaves: Array  # uint32
    gradients: Array
    hessians: Array


class PartialStats(NamedTuple):
    """The parts of GradientStats, for one member of the team. The largest values are held as their bits."""

    sums: Array  # int64 [SUM_WORDS]
    largest: Array  # int64 [2 * outputs + 1]: the loss comes last
    sampled: Array
    work: Array  # float64 [WORK_WORDS]


@inline
def is_sampled(sample: Sample, row: int) -> bool:
    return (mix(sample.key, row) >> 32) & LOW_HALF < sample.limit


@inline
def add_leaf_values(rows: RowArrays, update: GradientUpdate, adding: bool, first: int, size: int) -> None:
    """Leave each margin, with its leaf's value, where its gradient will be."""
    for output in range(rows.outputs):
        at = output * rows.size + first
        for i in range(size):
            rows.gradients[at + i] = rows.margins[at + i] + (update.leaf_values[rows.leaves[at + i]] if adding else 0.0)
        for i in range(size if update.keep and adding else 0):
            rows.margins[at + i] = rows.gradients[at + i]


@inline
def add_losses(work: Array, factor: float, size: int, scored: Sample, first: int, others: bool, sums: Array) -> None:
    """Add the losses and the weights of the scored rows, or of the others, to four `sums`."""
    loss_high, loss_low, weight_high, weight_low = 0, 0, 0, 0
    for i in range(size):
        mask = -int(is_sampled(scored, first + i) != others)
        high, low = vector_halves(max(-1.0, min(work[i] * factor, 1.0)))
        loss_high, loss_low = loss_high + (high & mask), loss_low + (low & mask)
        high, low = vector_halves(work[CHUNK_ROWS + i])
        weight_high, weight_low = weight_high + (high & mask), weight_low + (low & mask)
    for place, value in enumerate((loss_high, loss_low, weight_high, weight_low)):
        sums[place] += value


@inline
def sum_losses(rows: RowArrays, update: GradientUpdate, first: int, size: int, stats: PartialStats) -> None:
    """Weigh and add up the losses, and leave the rows' weights after them, with 0 outside the sample."""
    work, factor, largest = stats.work, ldexp(1.0, -update.loss_exponent), stats.largest[2 * rows.outputs]
    for i in range(size):
        work[CHUNK_ROWS + i] = rows.weights[first + i] if rows.weighted else 1.0
        work[i] *= work[CHUNK_ROWS + i]
        largest = max(largest, bits_of(abs(work[i])))
    stats.largest[2 * rows.outputs] = largest
    if update.scored.limit == EVERY_ROW:
        add_losses(work, factor, size, Sample(0, EVERY_ROW), first, False, stats.sums)
    else:
        for part in range(2):
            add_losses(work, factor, size, update.scored, first, part == 1, from_index(stats.sums, 4 * part))
    for i in range(0 if update.sample.limit == EVERY_ROW else size):
        work[CHUNK_ROWS + i] = work[CHUNK_ROWS + i] if is_sampled(update.sample, first + i) else 0.0


@inline
def weigh_gradients(rows: RowArrays, first: int, size: int, stats: PartialStats) -> int:
    """Returns the rows of the sample."""
    sampled = 0
    for output in range(rows.outputs):
        at, sampled = output * rows.size + first, 0
        largest_gradient, largest_hessian = stats.largest[2 * output], stats.largest[2 * output + 1]
        for i in range(size):
            weight = stats.work[CHUNK_ROWS + i]
            gradient, hessian = weight * rows.gradients[at + i], max(weight * rows.hessians[at + i], LEAST_HESSIAN)
            hessian = hessian if weight > 0.0 else 0.0
            rows.gradients[at + i], rows.hessians[at + i] = gradient, hessian
            largest_gradient = max(largest_gradient, bits_of(abs(gradient)))
            largest_hessian, sampled = max(largest_hessian, bits_of(hessian)), sampled + (weight > 0.0)
        stats.largest[2 * output], stats.largest[2 * output + 1] = largest_gradient, largest_hessian
    return sampled


class GradientPass(NamedTuple):
    rows: RowArrays
    update: GradientUpdate
    adding: bool  # the update has leaf values
    block: int
    item_rows: int
    stats: Array  # int64 [members * member_words]: the first three arrays of each member's PartialStats
    member_words: int
    work: Array  # float64 [members * WORK_WORDS]


def gradient_kernel(terms: Callable[..., Any], by_chunk: bool = False) -> Callable[..., None]:
    """An objective's kernel: a Team's task that makes a GradientUpdate.

    terms(target, baseline, margin, parameter) gives the Terms of one row and output, and a row's losses add up. With
    `by_chunk`, terms(rows, update, first, size, work) gives a chunk's: it finds the margins in `rows.gradients`, and
    leaves the losses in work[:size].
    """

    def update_gradients(bound: Bound, item: int, member: int) -> None:
        rows, update, adding, block, item_rows, every, member_words, work = record_of(bound)
        own = from_index(every, member * member_words)
        largest, sampled = from_index(own, SUM_WORDS), from_index(own, SUM_WORDS + 2 * rows.outputs + 1)
        stats = PartialStats(own, largest, sampled, from_index(work, member * WORK_WORDS))
        first, stop = item * item_rows, min((item + 1) * item_rows, rows.size)
        while first < stop:
            size = min(min(CHUNK_ROWS, stop - first), block - first % block)
            add_leaf_values(rows, update, adding, first, size)
            if by_chunk:
                terms(rows, update, first, size, stats.work)
            else:
                for output in range(rows.outputs):
                    baseline, parameter = update.baseline[output], update.parameters[output]
                    y, at = from_index(rows.targets, output * rows.target_stride + first), output * rows.size + first
                    losses, g, h = stats.work, from_index(rows.gradients, at), from_index(rows.hessians, at)
                    for i in range(size):
                        loss, g[i], h[i] = terms(y[i], baseline, g[i], parameter)
                        losses[i] = losses[i] + loss if output else loss
            sum_losses(rows, update, first, size, stats)
            stats.sampled[first // block] += weigh_gradients(rows, first, size, stats)
            first += size

    update_gradients.__qualname__ = f"{terms.__module__.rpartition('.')[2]}.update_gradients"  # its own cache file
    return stage(update_gradients)


class Projection(NamedTuple):
    rows: RowArrays
    direction: Array  # float64 [outputs]
    projected: Gradients
    item_rows: int
    largest: Array  # int64 [members * member_words]: the bits of the largest gradient and hessian
    member_words: int


@stage
def project_gradients(bound: Bound, item: int, member: int) -> None:
    """A Team's task: the first and second derivatives of some rows' losses along the direction."""
    rows, direction, projected, item_rows, every, member_words = record_of(bound)
    largest, stop = from_index(every, member * member_words), min((item + 1) * item_rows, rows.size)
    for first in range(item * item_rows, stop, CHUNK_ROWS):
        g, h = from_index(projected.values, first), from_index(projected.weights, first)
        size, gradient, hessian = min(CHUNK_ROWS, stop - first), largest[0], largest[1]
        for output in range(rows.outputs):
            at, part = output * rows.size + first, direction[output]
            for i in range(size):
                g[i] = (g[i] if output else 0.0) + part * rows.gradients[at + i]
                h[i] = (h[i] if output else 0.0) + part * part * rows.hessians[at + i]
        for i in range(size):
            gradient, hessian = max(gradient, bits_of(abs(g[i]))), max(hessian, bits_of(h[i]))
        largest[0], largest[1] = gradient, hessian
