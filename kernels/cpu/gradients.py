"""A booster's losses, and the pass that moves its rows' margins and finds their gradients.

Each function gives a row's (loss, gradient, hessian). The pass takes a chunk of rows through several short loops,
which stay in L1 and which LLVM vectorises.
"""

from typing import NamedTuple

import numpy as np

from ..arithmetic import LOG_2, LOW_HALF, exp, ldexp, log2, mix
from ..boosting import (
    EVERY_ROW,
    GAMMA,
    HUBER,
    LEAST_HESSIAN,
    LOGISTIC,
    POISSON,
    QUANTILE,
    SOFTMAX,
    GradientUpdate,
    Sample,
)
from ..contract import Array
from ..intrinsics import bits_of, pointers
from ..jit import inline, kernel
from .leaf import halves

CHUNK_ROWS = 512
Terms = tuple[float, float, float]


class RowArrays(NamedTuple):
    """A booster's rows. The last four arrays are [outputs * size]."""

    size: int
    outputs: int
    targets: Array
    weights: Array
    weighted: bool
    margins: Array
    leaves: Array  # uint32
    gradients: Array
    hessians: Array


class PartialStats(NamedTuple):
    """The parts of GradientStats, for one task. The largest values are held as their bits."""

    sums: Array  # int64 [8]
    sampled: Array
    largest: Array  # int64 [2 * outputs + 1]: the loss comes last
    work: Array  # float64 [4 * CHUNK_ROWS]


@inline
def huber(residual: float, limit: float) -> Terms:
    """With no limit, half the squared error."""
    near = max(-limit, min(residual, limit))
    return near * (residual - 0.5 * near), -near, 1.0


@inline
def quantile(residual: float, share: float) -> Terms:
    slope = share if residual > 0.0 else share - 1.0 if residual < 0.0 else 0.0
    return slope * residual, -slope, 1.0


@inline
def poisson(target: float, link: float) -> Terms:
    mean = exp(link)
    return mean - target * link, mean - target, mean


@inline
def gamma(target: float, link: float) -> Terms:
    ratio = target * exp(-link)
    return link + ratio, 1.0 - ratio, ratio


@inline
def logistic(target: float, link: float, odds: float) -> Terms:
    """From the odds of the less likely class, so that no small chance is lost to a subtraction.

    The loss still lacks log(1 + odds).
    """
    wrong = -link if target > 0.0 else link
    likely = 1.0 / (1.0 + odds)
    error = likely if wrong > 0.0 else odds * likely
    return max(wrong, 0.0), -error if target > 0.0 else error, odds * likely * likely


@inline
def is_sampled(sample: Sample, row: int) -> bool:
    return (mix(sample.key, row) >> 32) & LOW_HALF < sample.limit


@inline
def step_margins(rows: RowArrays, move: GradientUpdate, stepping: bool, first: int, size: int) -> None:
    """Leave each margin, with its step, where its gradient will be."""
    for output in range(rows.outputs):
        at = output * rows.size + first
        for i in range(size):
            rows.gradients[at + i] = rows.margins[at + i] + (move.steps[rows.leaves[at + i]] if stepping else 0.0)
        for i in range(size if move.keep and stepping else 0):
            rows.margins[at + i] = rows.gradients[at + i]


@inline
def single_losses(rows: RowArrays, move: GradientUpdate, first: int, size: int, losses: Array) -> None:
    baseline, y, g, h = move.baseline[0], rows.targets, rows.gradients, rows.hessians
    if move.loss == LOGISTIC:
        odds = 2 * CHUNK_ROWS - first  # in three loops, whose long chains of arithmetic can then overlap
        for i in range(first, first + size):
            losses[odds + i] = exp(-abs(baseline + g[i]))
        for i in range(first, first + size):
            losses[i - first], g[i], h[i] = logistic(y[i], baseline + g[i], losses[odds + i])
        for i in range(size):
            losses[i] += log2(1.0 + losses[2 * CHUNK_ROWS + i]) * LOG_2
    elif move.loss == POISSON:
        for i in range(first, first + size):
            losses[i - first], g[i], h[i] = poisson(y[i], baseline + g[i])
    elif move.loss == GAMMA:
        for i in range(first, first + size):
            losses[i - first], g[i], h[i] = gamma(y[i], baseline + g[i])
    elif move.loss == QUANTILE:
        for i in range(first, first + size):
            losses[i - first], g[i], h[i] = quantile((y[i] - baseline) - g[i], move.parameter)
    else:
        limit = move.parameter if move.loss == HUBER else np.inf
        for i in range(first, first + size):
            losses[i - first], g[i], h[i] = huber((y[i] - baseline) - g[i], limit)


@inline
def softmax_losses(rows: RowArrays, move: GradientUpdate, first: int, size: int, work: Array) -> None:
    """The losses go to the first part of `work`."""
    y, g, h, highest, total = rows.targets, rows.gradients, rows.hessians, 2 * CHUNK_ROWS, 3 * CHUNK_ROWS
    for i in range(size):
        work[i], work[highest + i], work[total + i] = 0.0, -np.inf, 0.0
    for output in range(rows.outputs):
        at, baseline = output * rows.size + first, move.baseline[output]
        for i in range(size):
            work[highest + i] = max(work[highest + i], baseline + g[at + i])
    for output in range(rows.outputs):
        at, baseline = output * rows.size + first, move.baseline[output]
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
            chance = g[at + i] * work[total + i]
            g[at + i], h[at + i] = chance - (1.0 if y[first + i] == output else 0.0), chance * (1.0 - chance)


@inline
def sum_losses(rows: RowArrays, move: GradientUpdate, first: int, size: int, found: PartialStats) -> None:
    """Weigh and add up the losses, and leave the rows' weights after them, with 0 outside the sample."""
    work, factor, largest = found.work, ldexp(1.0, -move.loss_exponent), found.largest[2 * rows.outputs]
    for i in range(size):
        work[CHUNK_ROWS + i] = rows.weights[first + i] if rows.weighted else 1.0
        work[i] *= work[CHUNK_ROWS + i]
        largest = max(largest, bits_of(abs(work[i])))
    found.largest[2 * rows.outputs] = largest
    for part in range(1 if move.scored.limit == EVERY_ROW else 2):
        loss_high, loss_low, weight_high, weight_low = 0, 0, 0, 0
        for i in range(size):
            mask = -int(move.scored.limit == EVERY_ROW or is_sampled(move.scored, first + i) != part)
            high, low = halves(max(-1.0, min(work[i] * factor, 1.0)))
            loss_high, loss_low = loss_high + (high & mask), loss_low + (low & mask)
            high, low = halves(work[CHUNK_ROWS + i])
            weight_high, weight_low = weight_high + (high & mask), weight_low + (low & mask)
        for place, value in enumerate((loss_high, loss_low, weight_high, weight_low)):
            found.sums[4 * part + place] += value
    for i in range(0 if move.sample.limit == EVERY_ROW else size):
        work[CHUNK_ROWS + i] = work[CHUNK_ROWS + i] if is_sampled(move.sample, first + i) else 0.0


@inline
def weigh_gradients(rows: RowArrays, first: int, size: int, found: PartialStats) -> int:
    """Returns the rows of the sample."""
    sampled = 0
    for output in range(rows.outputs):
        at, sampled = output * rows.size + first, 0
        largest_gradient, largest_hessian = found.largest[2 * output], found.largest[2 * output + 1]
        for i in range(size):
            weight = found.work[CHUNK_ROWS + i]
            gradient, hessian = weight * rows.gradients[at + i], max(weight * rows.hessians[at + i], LEAST_HESSIAN)
            hessian = hessian if weight > 0.0 else 0.0
            rows.gradients[at + i], rows.hessians[at + i] = gradient, hessian
            largest_gradient = max(largest_gradient, bits_of(abs(gradient)))
            largest_hessian, sampled = max(largest_hessian, bits_of(hessian)), sampled + (weight > 0.0)
        found.largest[2 * output], found.largest[2 * output + 1] = largest_gradient, largest_hessian
    return sampled


@kernel
def update_gradients(
    whole_rows: RowArrays, whole_move: GradientUpdate, block: int, start: int, stop: int, whole_found: PartialStats
) -> None:
    """Make the GradientUpdate for rows start:stop."""
    rows, move, found = pointers(whole_rows), pointers(whole_move), pointers(whole_found)
    first = start
    while first < stop:
        size = min(CHUNK_ROWS, stop - first, block - first % block)
        step_margins(rows, move, len(whole_move.steps) > 0, first, size)
        if move.loss == SOFTMAX:
            softmax_losses(rows, move, first, size, found.work)
        else:
            single_losses(rows, move, first, size, found.work)
        sum_losses(rows, move, first, size, found)
        found.sampled[first // block] += weigh_gradients(rows, first, size, found)
        first += size
