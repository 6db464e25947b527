"""The steps of evaluating a node that need its rows, each cut into a step on one shard and a step on their sum.

They use the functions that one machine does, and so give its bits.
"""

from typing import NamedTuple

import numpy as np

from ..arithmetic import GRADIENT_BITS, LEAST_SPAN, LOW_HALF, PRECISION, WEIGHT_SLACK, exponent_above, ldexp, mix
from ..contract import LEAST_HESSIAN, Array, Targets
from ..intrinsics import holds_integers, pointers
from ..jit import kernel
from .apply_splits import open_child
from .gradient_statistics import rounded, rounding_factors
from .leaf_values import add_classes, joined, leaf_range, moments_of, sum_deviations, sum_targets, units_of
from .records import Entries
from .statistics import fixed_target, fixed_weight, target_of, weight_of

# The columns of a node's extremes: of its entries' integers, then of its rows' raw numbers. Those that are least
# are negated, so that shards' extremes merge by `maximum`. A booster's targets are the sizes of its gradients.
LEAST_TARGET, MOST_TARGET, MOST_WEIGHT, LOWEST, HIGHEST, HEAVIEST = range(6)
NEW_TARGETS, NEW_WEIGHTS = 1, 2


class Spans(NamedTuple):
    """What a node's integers must reach, or it is quantised anew."""

    target: int  # 0 in classification
    weight: int  # 0 where they are exact
    hessian_bits: int  # 0 but for a booster

    @classmethod
    def of(cls, targets: Targets, hessian_bits: int) -> "Spans":
        if hessian_bits:
            return cls(1 << (GRADIENT_BITS >> 1), 1 << (hessian_bits >> 1), hessian_bits)
        real_weights = targets.weights.dtype.kind == "f" and len(targets.weights) > 0
        return cls(LEAST_SPAN * (targets.values.dtype.kind == "f"), LEAST_SPAN * real_weights, 0)

    def shortfalls(self, extremes: Array) -> Array:
        """NEW_TARGETS and NEW_WEIGHTS for each node."""
        spread = extremes[:, MOST_TARGET] + (0 if self.hessian_bits else extremes[:, LEAST_TARGET])
        targets, weights = spread < self.target, extremes[:, MOST_WEIGHT] < self.weight
        return NEW_TARGETS * targets + NEW_WEIGHTS * weights


@kernel
def rescale(nodes: Array, extremes: Array, shortfalls: Array, hessian_bits: int, may_split: Array) -> None:
    """Give nodes that fall short their new scales. One with equal targets, or no gradient, may not split."""
    for n in range(len(nodes)):
        node, low, high = nodes[n], -extremes[n, LOWEST], extremes[n, HIGHEST]
        if hessian_bits:
            may_split[n] = high >= LEAST_HESSIAN
            node.target_exponent = exponent_above(high) - GRADIENT_BITS
            node.weight_exponent = exponent_above(extremes[n, HEAVIEST]) - hessian_bits
            continue
        if shortfalls[n] & NEW_WEIGHTS:
            node.weight_exponent = exponent_above(extremes[n, HEAVIEST]) - PRECISION
        if shortfalls[n] & NEW_TARGETS:
            may_split[n] = low < high
            node.target_low, node.target_exponent = low, exponent_above(high - low) - PRECISION


@kernel
def requantise(
    nodes: Array, shortfalls: Array, first_row: int, boosted: bool, values: Array, weights: Array, entries: Entries
) -> None:
    """Make the nodes' statistics on their new scales, from the float64 `values` and `weights` beside the entries."""
    for n in range(len(nodes)):
        node = nodes[n]
        for i in range(node.start, node.stop):
            target, weight = target_of(entries.statistics[i]), weight_of(entries.statistics[i])
            if boosted:
                word = mix(node.path, first_row + entries.rows[i])
                entries.statistics[i] = rounded(values[i], weights[i], rounding_factors(node), word)
                continue
            if shortfalls[n] & NEW_TARGETS:
                target = fixed_target(values[i], node.target_low, node.target_exponent)
            if shortfalls[n] & NEW_WEIGHTS:
                weight = fixed_weight(weights[i], node.weight_exponent)
            entries.statistics[i] = (target << 32) | (weight & LOW_HALF)


def has_room_to_split(nodes: Array, hessians: Array, min_weight: float) -> Array:
    """Whether a booster's nodes have twice the least weight of a leaf."""
    with np.errstate(over="ignore"):
        least = np.ceil(np.minimum(np.ldexp(min_weight, -nodes["weight_exponent"]) * WEIGHT_SLACK, 2.0**62))
    return hessians >> 1 >= least.astype(np.int64)


@kernel
def open_children(nodes: Array, firsts: Array, children: Array) -> None:
    """Two for each OPEN_NODE, numbered from firsts[node], and as yet without rows."""
    for n in range(len(nodes)):
        for branch in range(2):
            open_child(nodes[n], children[2 * n + branch], branch, 0, 0, firsts[n] + branch)


@kernel
def range_leaves(whole_targets: Targets, whole: Entries, raw_weights: bool, starts: Array, ranges: Array) -> None:
    """Leaf n has the entries starts[n]:starts[n + 1]. ranges [leaves, 3]: its heaviest, -lowest and highest."""
    targets, entries = pointers(whole_targets), pointers(whole)
    for n in range(len(ranges)):
        heaviest, lowest, highest = leaf_range(targets, entries, raw_weights, starts[n], starts[n + 1])
        ranges[n, 0], ranges[n, 1], ranges[n, 2] = heaviest, -lowest, highest


@kernel
def sum_leaves(
    whole_targets: Targets, whole: Entries, raw_weights: bool, starts: Array, ranges: Array, means: Array, sums: Array
) -> None:
    """Fill sums [leaves, words] with fixed-point pairs: for each class, or of weights and of targets.

    With `means`, in the units of `units_of`, the second pair is of squared deviations from them.
    """
    targets, entries = pointers(whole_targets), pointers(whole)
    for n in range(len(ranges)):
        units, run = units_of(ranges[n, 0], -ranges[n, 1], ranges[n, 2]), (starts[n], starts[n + 1])
        if holds_integers(targets.values):
            add_classes(targets, entries, raw_weights, run, units.weight_exponent, sums[n])
        elif len(means):
            sums[n, 2], sums[n, 3] = sum_deviations(targets, entries, raw_weights, run, units, means[n])
        else:
            sums[n, 0], sums[n, 1], sums[n, 2], sums[n, 3] = sum_targets(targets, entries, raw_weights, run, units)


@kernel
def finish_moments(rows: Array, ranges: Array, sums: Array, squares: Array, values: Array) -> None:
    """Write values [leaves, 3] as `leaf_moments` does."""
    for n in range(len(rows)):
        heaviest, lowest, highest = ranges[n, 0], -ranges[n, 1], ranges[n, 2]
        units, total = units_of(heaviest, lowest, highest), joined(sums[n, 0], sums[n, 1])
        values[n, 0] = heaviest if rows[n] == 1 else ldexp(total, units.weight_exponent)
        values[n, 1], values[n, 2] = lowest, 0.0
        if highest > lowest:
            mean, variance = joined(sums[n, 2], sums[n, 3]) / total, joined(squares[n, 2], squares[n, 3]) / total
            values[n, 1], values[n, 2] = moments_of(units, lowest, highest, mean, variance)
