"""Leaf values, from the raw targets and weights at 62 bits, in sums that no order of rows can change."""

import math
from typing import Any

from ..arithmetic import exponent_above, ldexp
from ..contract import Array, Targets
from ..intrinsics import keep_scalar
from ..jit import inline
from .records import Entries, Scratch
from .statistics import has_real_weights, heaviest_row, target_of, target_range, weight_of


@inline
def halves(term: float) -> tuple[int, int]:
    """A term in [0, 1] as two 31-bit integers, which 2^31 rows cannot overflow."""
    fixed = int(term * 2.0**62)
    return fixed >> 31, fixed & (2**31 - 1)


@inline
def joined(high: int, low: int) -> float:
    return float(high) * 2.0**-31 + float(low) * 2.0**-62


@inline
def scaled_weight(targets: Targets, entries: Entries, scratch: Scratch, i: int, exponent: int) -> float:
    """Entry i's weight over 2^exponent, and at least one unit of `halves`."""
    if has_real_weights(targets, scratch):
        return max(ldexp(float(targets.weights[entries.rows[i]]), -exponent), 2.0**-62)
    return ldexp(float(weight_of(entries.statistics[i])), -exponent)


@inline
def class_leaf(
    targets: Targets, entries: Entries, scratch: Scratch, node: Any, present: int, values: Array, at: int
) -> None:
    """Write a (class, weight) pair for each class that `tally` found."""
    for p in range(present):
        keep_scalar()
        values[at + 2 * p] = scratch.present[p]
        values[at + 2 * p + 1] = ldexp(float(scratch.class_weights[p]), node.weight_exponent)
    if not has_real_weights(targets, scratch):
        return
    exponent, sums = exponent_above(heaviest_row(targets, entries, node.start, node.stop)), scratch.class_sums
    for i in range(node.start, node.stop):
        high, low = halves(scaled_weight(targets, entries, scratch, i, exponent))
        slot = 2 * target_of(entries.statistics[i])
        sums[slot], sums[slot + 1] = sums[slot] + high, sums[slot + 1] + low
    for p in range(present):
        slot = 2 * scratch.present[p]
        values[at + 2 * p + 1] = ldexp(joined(sums[slot], sums[slot + 1]), exponent)
        sums[slot] = sums[slot + 1] = 0


@inline
def number_leaf(targets: Targets, entries: Entries, scratch: Scratch, node: Any, values: Array, at: int) -> None:
    """Write the leaf's weight, mean and standard deviation. A variance could overflow."""
    start, stop = node.start, node.stop
    if has_real_weights(targets, scratch):
        heaviest = heaviest_row(targets, entries, start, stop)
    else:
        most = 0
        for i in range(start, stop):
            keep_scalar()
            most = max(most, weight_of(entries.statistics[i]))
        heaviest = float(most)
    lowest, highest = target_range(targets, entries, start, stop)
    values[at], values[at + 1], values[at + 2] = heaviest, lowest, 0.0
    if stop - start == 1:
        return

    weight_exponent = exponent_above(heaviest)
    exponent = exponent_above(highest - lowest) if highest > lowest else 0
    origin = ldexp(lowest, -exponent)
    weight_high, weight_low, sum_high, sum_low = 0, 0, 0, 0
    for i in range(start, stop):
        keep_scalar()
        weight = scaled_weight(targets, entries, scratch, i, weight_exponent)
        high, low = halves(weight)
        weight_high, weight_low = weight_high + high, weight_low + low
        high, low = halves(weight * (ldexp(float(targets.values[entries.rows[i]]), -exponent) - origin))
        sum_high, sum_low = sum_high + high, sum_low + low
    total = joined(weight_high, weight_low)
    values[at] = ldexp(total, weight_exponent)
    if highest == lowest:
        return

    mean, sum_high, sum_low = joined(sum_high, sum_low) / total, 0, 0
    for i in range(start, stop):
        keep_scalar()
        deviation = (ldexp(float(targets.values[entries.rows[i]]), -exponent) - origin) - mean
        high, low = halves(scaled_weight(targets, entries, scratch, i, weight_exponent) * (deviation * deviation))
        sum_high, sum_low = sum_high + high, sum_low + low
    values[at + 1] = max(lowest, min(ldexp(origin + mean, exponent), highest))
    values[at + 2] = ldexp(math.sqrt(joined(sum_high, sum_low) / total), exponent)
