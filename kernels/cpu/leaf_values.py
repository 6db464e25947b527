"""The stage that gives a leaf its values, from the raw targets and weights at 62 bits, in any order of rows."""

import math
from typing import NamedTuple

from ..arithmetic import exponent_above, ldexp
from ..contract import Array, Job, Nodes, Targets
from ..intrinsics import holds_integers, keep_scalar, pointers
from ..jit import inline, kernel
from ..linking import Bound, record_of, stage
from ..plan import has_raw_weights
from .evaluate_splits import record_leaf
from .records import Entries, Node, OpenNode, Values
from .statistics import (
    ClassTally,
    has_real_weights,
    heaviest_row,
    make_class_tally,
    tally,
    target_of,
    target_range,
    weight_of,
)


class LeafEstimator(NamedTuple):
    targets: Targets
    classes: ClassTally
    raw_weights: bool  # as from `has_raw_weights`


def make_leaf_estimator(job: Job) -> LeafEstimator:
    return LeafEstimator(job.targets, make_class_tally(job.targets.slots), has_raw_weights(job))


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
def scaled_weight(targets: Targets, entries: Entries, raw_weights: bool, i: int, exponent: int) -> float:
    """Entry i's weight over 2^exponent, and at least one unit of `halves`."""
    if has_real_weights(targets, raw_weights):
        return max(ldexp(float(targets.weights[entries.rows[i]]), -exponent), 2.0**-62)
    return ldexp(float(weight_of(entries.statistics[i])), -exponent)


@inline
def add_classes(
    targets: Targets, entries: Entries, raw_weights: bool, run: tuple[int, int], exponent: int, sums: Array
) -> None:
    """Add the entries' weights to a pair of `sums` for each class."""
    for i in range(run[0], run[1]):
        high, low = halves(scaled_weight(targets, entries, raw_weights, i, exponent))
        slot = 2 * target_of(entries.statistics[i])
        sums[slot], sums[slot + 1] = sums[slot] + high, sums[slot + 1] + low


@inline
def leaf_range(
    targets: Targets, entries: Entries, raw_weights: bool, start: int, stop: int
) -> tuple[float, float, float]:
    """The heaviest weight, and the lowest and highest target."""
    if has_real_weights(targets, raw_weights):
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
def sum_targets(
    targets: Targets, entries: Entries, raw_weights: bool, run: tuple[int, int], units: LeafUnits
) -> tuple[int, int, int, int]:
    """The halves of the weights' sum, and of the weighted targets'."""
    weight_high, weight_low, sum_high, sum_low = 0, 0, 0, 0
    for i in range(run[0], run[1]):
        keep_scalar()
        weight = scaled_weight(targets, entries, raw_weights, i, units.weight_exponent)
        high, low = halves(weight)
        weight_high, weight_low = weight_high + high, weight_low + low
        high, low = halves(weight * scaled_target(targets, entries, i, units))
        sum_high, sum_low = sum_high + high, sum_low + low
    return weight_high, weight_low, sum_high, sum_low


@inline
def sum_deviations(
    targets: Targets, entries: Entries, raw_weights: bool, run: tuple[int, int], units: LeafUnits, mean: float
) -> tuple[int, int]:
    """The halves of the sum of weighted squares."""
    sum_high, sum_low = 0, 0
    for i in range(run[0], run[1]):
        keep_scalar()
        deviation = scaled_target(targets, entries, i, units) - mean
        high, low = halves(
            scaled_weight(targets, entries, raw_weights, i, units.weight_exponent) * (deviation * deviation)
        )
        sum_high, sum_low = sum_high + high, sum_low + low
    return sum_high, sum_low


@inline
def moments_of(units: LeafUnits, lowest: float, highest: float, mean: float, variance: float) -> tuple[float, float]:
    """The mean and the standard deviation in the target's own units. A variance could overflow."""
    real_mean = max(lowest, min(ldexp(units.origin + mean, units.exponent), highest))
    return real_mean, ldexp(math.sqrt(variance), units.exponent)


@inline
def leaf_moments(targets: Targets, entries: Entries, raw_weights: bool, node: OpenNode) -> tuple[float, float, float]:
    """A regression leaf's weight, mean and standard deviation."""
    run = node.start, node.stop
    heaviest, lowest, highest = leaf_range(targets, entries, raw_weights, run[0], run[1])
    if run[1] - run[0] == 1:
        return heaviest, lowest, 0.0
    units = units_of(heaviest, lowest, highest)
    weight_high, weight_low, high, low = sum_targets(targets, entries, raw_weights, run, units)
    total = joined(weight_high, weight_low)
    mean, deviation = lowest, 0.0
    if highest > lowest:
        scaled_mean = joined(high, low) / total
        high, low = sum_deviations(targets, entries, raw_weights, run, units, scaled_mean)
        mean, deviation = moments_of(units, lowest, highest, scaled_mean, joined(high, low) / total)
    return ldexp(total, units.weight_exponent), mean, deviation


@inline
def write_classes(estimator: LeafEstimator, entries: Entries, node: OpenNode, values: Array, at: int) -> int:
    """Write a (class, weight) pair for each class of the leaf. Returns how many it has."""
    targets, classes, raw_weights = estimator
    present = tally(targets, entries, classes, node.start, node.stop)[1]
    for p in range(present):
        keep_scalar()
        values[at + 2 * p] = classes.present[p]
        values[at + 2 * p + 1] = ldexp(float(classes.weights[p]), node.weight_exponent)
    if has_real_weights(targets, raw_weights):
        exponent = exponent_above(heaviest_row(targets, entries, node.start, node.stop))
        add_classes(targets, entries, raw_weights, (node.start, node.stop), exponent, classes.sums)
        for p in range(present):
            slot = 2 * classes.present[p]
            values[at + 2 * p + 1] = ldexp(joined(classes.sums[slot], classes.sums[slot + 1]), exponent)
            classes.sums[slot] = classes.sums[slot + 1] = 0
    return present


@stage
def leaf_value(bound: Bound, entries: Entries, node: OpenNode, record: Node, values: Values, at: int) -> int:
    """Record the node as a leaf, with its values from values[at] on. Returns where they end."""
    estimator = record_of(bound)
    record_leaf(record, node)
    record.start = at
    if holds_integers(estimator.targets.values):
        record.size = write_classes(estimator, entries, node, values, at)
        return at + 2 * record.size
    record.size = 1
    values[at], values[at + 1], values[at + 2] = leaf_moments(estimator.targets, entries, estimator.raw_weights, node)
    return at + 3


@kernel
def leaf_values(estimator: Bound, entries: Entries, nodes: Array, found: Nodes) -> int:
    """Fill in the records of `found`, whose values have room for all. Returns how many those are."""
    values, end = pointers(found).values, 0
    for n in range(len(nodes)):
        end = leaf_value(estimator, pointers(entries), nodes[n], found.records[n], values, end)
    return end
