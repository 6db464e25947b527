"""Targets and weights as integers: making an entry's statistic, and summing those of a node."""

from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import LEAST_SPAN, LOW_HALF, PRECISION, exponent_above, ldexp
from ..contract import Array, Targets
from ..intrinsics import holds_gradients, holds_integers, keep_scalar
from ..jit import inline
from .records import Entries, OpenNode


class ClassTally(NamedTuple):
    """The classes of one node."""

    present: Array  # int64 [slots]: those that it has
    weights: Array  # int64 [slots]: the weight of each of them
    sums: Array  # int64 [2 * slots]: all 0 between calls


def make_class_tally(slots: int) -> ClassTally:
    return ClassTally(np.zeros(slots, np.int64), np.empty(slots, np.int64), np.zeros(2 * max(slots, 2), np.int64))


@inline
def weight_of(statistic: int) -> int:
    return statistic & LOW_HALF


@inline
def target_of(statistic: int) -> int:
    return (statistic >> 32) & LOW_HALF


@inline
def fixed_target(value: float, low: float, exponent: int) -> int:
    # Scaling comes first, because value - low can overflow.
    return min(int(ldexp(value, -exponent) - ldexp(low, -exponent) + 0.5), LOW_HALF)


@inline
def fixed_weight(weight: float, exponent: int) -> int:
    """A positive weight counts as at least one unit."""
    return max(1, min(int(ldexp(weight, -exponent) + 0.5), LOW_HALF))


@inline
def weighted_target(targets: Targets, statistic: int) -> tuple[int, int]:
    """weight * target as (high, low). Whole weights total under 2^31, so their sum needs no halves."""
    if holds_gradients(targets):
        return 0, statistic >> 32
    if holds_integers(targets.weights):
        return 0, weight_of(statistic) * target_of(statistic)
    product: Any = np.int64(np.uint64(weight_of(statistic)) * np.uint64(target_of(statistic)))
    return (product >> 32) & LOW_HALF, product & LOW_HALF


@inline
def target_range(targets: Targets, entries: Entries, start: int, stop: int) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for i in range(start, stop):
        keep_scalar()
        value = float(targets.values[entries.rows[i]])
        low = value if value < low else low
        high = value if value > high else high
    return low, high


@inline
def has_real_weights(targets: Targets, raw_weights: bool) -> bool:
    """Whether an entry's integer weight only approximates its row's. `raw_weights` is `has_raw_weights`."""
    return not holds_integers(targets.weights) and raw_weights


@inline
def heaviest_row(targets: Targets, entries: Entries, start: int, stop: int) -> float:
    heaviest = 0.0
    for i in range(start, stop):
        keep_scalar()
        heaviest = max(heaviest, float(targets.weights[entries.rows[i]]))
    return heaviest


@inline
def requantise_weights(targets: Targets, entries: Entries, node: OpenNode) -> bool:
    """Quantise the node's weights anew if all are small for their scale. Returns whether it did."""
    for i in range(node.start, node.stop):
        if weight_of(entries.statistics[i]) >= LEAST_SPAN:
            return False
    node.weight_exponent = exponent_above(heaviest_row(targets, entries, node.start, node.stop)) - PRECISION
    for i in range(node.start, node.stop):
        keep_scalar()
        weight = fixed_weight(float(targets.weights[entries.rows[i]]), node.weight_exponent)
        entries.statistics[i] = (entries.statistics[i] & ~LOW_HALF) | weight
    return True


@inline
def requantise_targets(targets: Targets, entries: Entries, node: OpenNode) -> tuple[bool, bool]:
    """Quantise the node's targets anew if they lie close for their scale.

    Returns whether they differ at all, and whether it did.
    """
    least, most = LOW_HALF, 0
    for i in range(node.start, node.stop):
        target = target_of(entries.statistics[i])
        least, most = min(least, target), max(most, target)
        if most - least >= LEAST_SPAN:
            return True, False
    low, high = target_range(targets, entries, node.start, node.stop)
    if low == high:
        return False, False
    node.target_low, node.target_exponent = low, exponent_above(high - low) - PRECISION
    for i in range(node.start, node.stop):
        keep_scalar()
        target = fixed_target(float(targets.values[entries.rows[i]]), low, node.target_exponent)
        entries.statistics[i] = (target << 32) | weight_of(entries.statistics[i])
    return True, True


@inline
def tally(targets: Targets, entries: Entries, classes: ClassTally, start: int, stop: int) -> tuple[int, int]:
    """The node's weight, and how many slots it occupies, which `classes` then lists."""
    weight, second = 0, 0
    if targets.slots > 2 and holds_integers(targets.values):
        for i in range(start, stop):  # odd and even rows add apart, so a run of one class does not wait on itself
            keep_scalar()
            classes.sums[2 * target_of(entries.statistics[i]) + (i & 1)] += weight_of(entries.statistics[i])
    else:
        for i in range(start, stop):
            weight += weight_of(entries.statistics[i])
            second += weight_of(entries.statistics[i]) & -target_of(entries.statistics[i])
        if not holds_integers(targets.values):
            return weight, 1
        classes.sums[0], classes.sums[2] = weight - second, second
    present, weight = 0, 0
    for slot in range(targets.slots):
        keep_scalar()
        class_weight = classes.sums[2 * slot] + classes.sums[2 * slot + 1]
        classes.sums[2 * slot] = classes.sums[2 * slot + 1] = 0
        classes.present[present], classes.weights[present] = slot, class_weight
        present += class_weight > 0
        weight += class_weight
    return weight, present
