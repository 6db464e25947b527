"""Leaf values, from the raw targets and weights at 62 bits, in sums that no order of rows can change."""

import math
from typing import Any, NamedTuple

from ..arithmetic import exponent_above, ldexp
from ..contract import Array, Entries, Targets
from ..intrinsics import keep_scalar
from ..jit import inline
from .records import Scratch
from .statistics import has_real_weights, heaviest_row, target_of, target_range, weight_of


class LeafUnits(NamedTuple):
    """A leaf's weights are summed over 2^weight_exponent, and its targets over 2^exponent, less `origin`."""

    weight_exponent: int
    exponent: int
    origin: float


@inline
def halves(term: float) -> tuple[int, int]:
    """A term in [0, 1] as two 31-bit integers, which 2^31 rows cannot overflow."""
    fixed = int(term * 2.0**62)
    return fixed >> 31, fixed & (2**31 - 1)


@inline
def joined(high: int, low: int) -> float:
    return float(high) * 2.0**-31 + float(low) * 2.0**-62


@inline
def scaled_weight(targets: Targets, entries: Entries, scratch: Any, i: int, exponent: int) -> float:
    """Entry i's weight over 2^exponent, and at least one unit of `halves`."""
    if has_real_weights(targets, scratch):
        return max(ldexp(float(targets.weights[entries.rows[i]]), -exponent), 2.0**-62)
    return ldexp(float(weight_of(entries.statistics[i])), -exponent)


@inline
def add_classes(
    targets: Targets, entries: Entries, scratch: Any, run: tuple[int, int], exponent: int, sums: Array
) -> None:
    """Add the entries' weights to a pair of `sums` for each class."""
    for i in range(run[0], run[1]):
        high, low = halves(scaled_weight(targets, entries, scratch, i, exponent))
        slot = 2 * target_of(entries.statistics[i])
        sums[slot], sums[slot + 1] = sums[slot] + high, sums[slot + 1] + low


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
    add_classes(targets, entries, scratch, (node.start, node.stop), exponent, sums)
    for p in range(present):
        slot = 2 * scratch.present[p]
        values[at + 2 * p + 1] = ldexp(joined(sums[slot], sums[slot + 1]), exponent)
        sums[slot] = sums[slot + 1] = 0


@inline
def leaf_range(targets: Targets, entries: Entries, scratch: Any, start: int, stop: int) -> tuple[float, float, float]:
    """The heaviest weight, and the lowest and highest target."""
    if has_real_weights(targets, scratch):
        heaviest = heaviest_row(targets, entries, start, stop)
    else:
        most = 0
        for i in range(start, stop):
            keep_scalar()
            most = max(most, weight_of(entries.statistics[i]))
        heaviest = float(most)
    lowest, highest = target_range(targets, entries, start, stop)
    return heaviest, lowest, highest


@inline
def units_of(heaviest: float, lowest: float, highest: float) -> LeafUnits:
    exponent = exponent_above(highest - lowest) if highest > lowest else 0
    return LeafUnits(exponent_above(heaviest), exponent, ldexp(lowest, -exponent))


@inline
def scaled_target(targets: Targets, entries: Entries, i: int, units: LeafUnits) -> float:
    return ldexp(float(targets.values[entries.rows[i]]), -units.exponent) - units.origin


@inline
def sum_numbers(
    targets: Targets, entries: Entries, scratch: Any, run: tuple[int, int], units: LeafUnits
) -> tuple[int, int, int, int]:
    """The halves of the weights' sum, and of the weighted targets'."""
    weight_high, weight_low, sum_high, sum_low = 0, 0, 0, 0
    for i in range(run[0], run[1]):
        keep_scalar()
        weight = scaled_weight(targets, entries, scratch, i, units.weight_exponent)
        high, low = halves(weight)
        weight_high, weight_low = weight_high + high, weight_low + low
        high, low = halves(weight * scaled_target(targets, entries, i, units))
        sum_high, sum_low = sum_high + high, sum_low + low
    return weight_high, weight_low, sum_high, sum_low


@inline
def sum_deviations(
    targets: Targets, entries: Entries, scratch: Any, run: tuple[int, int], units: LeafUnits, mean: float
) -> tuple[int, int]:
    """The halves of the sum of weighted squares."""
    sum_high, sum_low = 0, 0
    for i in range(run[0], run[1]):
        keep_scalar()
        deviation = scaled_target(targets, entries, i, units) - mean
        high, low = halves(scaled_weight(targets, entries, scratch, i, units.weight_exponent) * (deviation * deviation))
        sum_high, sum_low = sum_high + high, sum_low + low
    return sum_high, sum_low


@inline
def moments_of(units: LeafUnits, lowest: float, highest: float, mean: float, variance: float) -> tuple[float, float]:
    """The mean and the standard deviation in the target's own units. A variance could overflow."""
    real_mean = max(lowest, min(ldexp(units.origin + mean, units.exponent), highest))
    return real_mean, ldexp(math.sqrt(variance), units.exponent)


@inline
def number_leaf(targets: Targets, entries: Entries, scratch: Scratch, node: Any, values: Array, at: int) -> None:
    """Write the leaf's weight, mean and standard deviation."""
    run = node.start, node.stop
    heaviest, lowest, highest = leaf_range(targets, entries, scratch, run[0], run[1])
    values[at], values[at + 1], values[at + 2] = heaviest, lowest, 0.0
    if run[1] - run[0] == 1:
        return
    units = units_of(heaviest, lowest, highest)
    weight_high, weight_low, high, low = sum_numbers(targets, entries, scratch, run, units)
    total = joined(weight_high, weight_low)
    values[at] = ldexp(total, units.weight_exponent)
    if highest > lowest:
        mean = joined(high, low) / total
        high, low = sum_deviations(targets, entries, scratch, run, units, mean)
        values[at + 1], values[at + 2] = moments_of(units, lowest, highest, mean, joined(high, low) / total)
