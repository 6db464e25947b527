"""A booster's rule: the gain of a Newton step on each side.

With G and H the sums of gradients and hessians, and T the soft threshold at l1, the gain is XGBoost's, with no 1/2:

    T(G_left)^2 / (H_left + l2) + T(G_right)^2 / (H_right + l2) - T(G)^2 / (H + l2)

A node's `weight` is its H, and its target and weight exponents are the scales of its gradients and hessians.

With a `random_strength`, as in CatBoost, cuts are ranked by the square root of their gain plus uniform noise. Its
standard deviation is so many times the square root of what a cut that tells nothing gains at the tree's root. Only a
cut that gains enough without the noise can win.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arithmetic import MIX_STEP, SCORE_NOISE, fraction, ldexp, mix, sort_key
from ..contract import SplitParams, Targets
from ..cpu.categories import POSITION, CategoryOrder, in_bin
from ..cpu.cuts import best_cut
from ..cpu.gradient_statistics import has_enough_precision, requantise_gradients, sum_gradients
from ..cpu.histogram import Totals
from ..cpu.records import Entries, HistogramPool, OpenNode
from ..cpu.scan import FIRST_TARGET, NO_SCORE, WEIGHT, Candidate, ColumnScan, Cuts, NodeStats, Split, make_stats, sides
from ..cpu.splitter import CpuSplitRule, Pair, Splitter, split_rule
from ..intrinsics import keep_scalar
from ..jit import inline
from ..lanes import LANES, broadcast, highest_lane, masked_maximum, maximum, store_lanes
from ..plan import TOTAL_WORDS

# Categories are ordered as if each had PRIOR_ROWS more rows at the node's mean, as by LightGBM's cat_smooth.
# The gain of a subset of m categories loses m - 2 times what noise alone gives a cut. Categories of more than
# RARE_ROWS rows each fit less noise, and lose less in proportion, down to LEAST_PENALTY of that:
# the whole would leave them underfitted.
PRIOR_ROWS, RARE_ROWS, LEAST_PENALTY = 10.0, 5.0, 0.25
# Rounding alone can give a gain of LEAST_GAIN times the parent's score, and of ROUNDING_GAIN squared units.
LEAST_GAIN, ROUNDING_GAIN = 2.0**-40, 10.0
NOISE_WIDTH = 3.4641016151377544  # of uniform noise with a standard deviation of 1


class NewtonStats(NamedTuple):
    """NodeStats.of_rule, in the node's integer units."""

    l1: float
    l2: float
    gradient: float
    parent_score: float  # the score of the node left whole
    noise: float  # what a cut that tells nothing gains, on average
    rounding_floor: float  # what rounding may gain
    least_gain: float  # that, or `min_gain` if it is more
    width: float  # of the noise that is added to the square root of a gain


@inline
def soft_threshold(gradient: float, l1: float) -> float:
    return max(gradient - l1, 0.0) + min(gradient + l1, 0.0)


@inline
def noisy_merit(root_gain: float, width: float, seed: int, j: int) -> float:
    """Of cut j, from the square root of its gain. A Weyl sequence spares each cut a hash."""
    return root_gain + width * fraction(np.int64(np.uint64(seed) + np.uint64(j) * np.uint64(MIX_STEP)))  # type: ignore[arg-type]


@inline
def category_key(excess: float, hessian: float, prior: float) -> int:
    """`excess` is the category's gradient less that of as many average rows."""
    return sort_key(excess / (hessian + prior)) & ~POSITION


@inline
def subset_penalty(count: int, rows: float, noise: float) -> float:
    return float(count - 2) * noise * min(1.0, max(LEAST_PENALTY, RARE_ROWS * float(count) / rows))


@inline
def penalties_of(rule: "Newton", node: OpenNode) -> Pair:
    """l1 and l2, in the node's integer units."""
    return min(ldexp(rule.l1, -node.target_exponent), 2.0**200), min(ldexp(rule.l2, -node.weight_exponent), 2.0**200)


@inline
def rounding_gain(parent_score: float, gradient: float, weight: float, rows: float) -> float:
    """What rounding alone may give a cut of a node. `weight` is its hessian plus l2."""
    step = gradient / weight
    return parent_score * LEAST_GAIN + ROUNDING_GAIN * (1.0 + step * step) * rows / weight


@inline
def gradient_stats(
    rule: "Newton", params: SplitParams, entries: Entries, pool: HistogramPool, node: OpenNode
) -> NodeStats:
    if node.histogram >= 0:
        at = (node.histogram + 1) * pool.size - TOTAL_WORDS
        hessian, gradient, squares = pool.cells[at], pool.cells[at + 1], pool.cells[at + 2]
    else:
        hessian, gradient, squares = sum_gradients(entries, node.start, node.stop)
    l1, l2 = penalties_of(rule, node)
    rows, whole, weight = float(node.stop - node.start), float(gradient), float(hessian) + l2
    parent_score = soft_threshold(whole, l1) * soft_threshold(whole, l1) / weight
    noise = max(float(squares) - whole * whole / rows, 0.0) / weight
    rounding_floor = rounding_gain(parent_score, whole, weight, rows)
    exponent = 2 * node.target_exponent - node.weight_exponent
    if node.depth == 0:
        node.noise = min(ldexp(noise, exponent), 2.0**1000)
    width = rule.random_strength * NOISE_WIDTH * math.sqrt(min(ldexp(node.noise, -exponent), 2.0**200))
    least_gain = max(rounding_floor, ldexp(params.min_gain, params.gain_exponent - exponent))
    newton = NewtonStats(l1, l2, whole, parent_score, noise, rounding_floor, least_gain, width)
    return make_stats(params, node, hessian, 1, newton)


@inline
def clipped_step(newton: NewtonStats, gradient: float, hessian: float, bounds: Pair) -> Pair:
    """A side's Newton step within the bounds, and its score."""
    weight = hessian + newton.l2
    step = max(bounds[0], min(-soft_threshold(gradient, newton.l1) / weight, bounds[1]))
    return step, -(2.0 * (gradient * step + newton.l1 * abs(step)) + weight * step * step)


@split_rule
class Newton(CpuSplitRule):
    l1: float = 0.0  # taken from each side's sum of gradients
    l2: float = 0.0  # added to its sum of hessians
    random_strength: float = 0.0

    name = "newton"
    search_column = best_cut

    def node_stats(
        self, splitter: Splitter, entries: Entries, pool: HistogramPool, node: OpenNode
    ) -> tuple[NodeStats, bool]:
        stats = gradient_stats(self, splitter.params, entries, pool, node)
        if splitter.sharded:  # the cluster has made the checks below
            return stats, True
        if stats.weight >> 1 < stats.min_weight:
            return stats, False
        if has_enough_precision(splitter.targets, entries, node):
            return stats, True
        node.histogram = -1
        has_gradient = requantise_gradients(splitter.targets, splitter.table.rows, entries, node)
        return gradient_stats(self, splitter.params, entries, pool, node), has_gradient

    def split_gain(self, params: SplitParams, stats: NodeStats, node: OpenNode, split: Split) -> float:
        """It is -1 if it is only rounding."""
        exponent = 2 * node.target_exponent - node.weight_exponent - params.gain_exponent
        gain = split.score if stats.of_rule.width > 0.0 else split.merit
        return ldexp(gain, exponent) if gain > stats.of_rule.rounding_floor else -1.0

    def add_noise(
        self, scan: ColumnScan, stats: NodeStats, node: OpenNode, cuts: Cuts, found: Candidate, rival: float
    ) -> Candidate:
        newton = stats.of_rule
        if not newton.width > 0.0:
            return found
        seed = mix(mix(node.path, SCORE_NOISE), 2 * found.column + cuts.begin)
        penalty = -self.subset_merit(stats, cuts.bins, 0.0) if cuts.sums else 0.0
        best, highest = Candidate(NO_SCORE, NO_SCORE, found.column, 0), math.sqrt(max(found.merit, 0.0))
        if found.merit <= newton.least_gain or highest + newton.width < rival:
            return best
        for j in range(cuts.first, cuts.last + 1):
            keep_scalar()
            if noisy_merit(highest, newton.width, seed, j) < rival:  # most cuts end here, before a square root
                continue
            gain = scan.scores[j] - penalty
            merit = noisy_merit(math.sqrt(max(gain, 0.0)), newton.width, seed, j)
            if gain > newton.least_gain and merit > best.merit:
                best, rival = Candidate(merit, gain, found.column, j), max(rival, merit)
        return best

    def score_cuts(self, targets: Targets, scan: ColumnScan, stats: NodeStats, cuts: Cuts) -> float:
        """The gain above, for several cuts at once, and with one division."""
        best, zero, l1, l2 = (
            broadcast(NO_SCORE),
            broadcast(0.0),
            broadcast(stats.of_rule.l1),
            broadcast(stats.of_rule.l2),
        )
        for j in range(cuts.first, cuts.last + 1, LANES):
            left_weight, right_weight = sides(scan, cuts, WEIGHT, j, True)
            left, right = sides(scan, cuts, FIRST_TARGET, j, True)
            left_weight, right_weight = left_weight + l2, right_weight + l2
            left, right = (
                maximum(maximum(left, zero - left) - l1, zero),
                maximum(maximum(right, zero - right) - l1, zero),
            )
            both = (left * left * right_weight + right * right * left_weight) / (left_weight * right_weight)
            scores = maximum(both - broadcast(stats.of_rule.parent_score), zero)
            store_lanes(scan.scores, j, scores)
            best = masked_maximum(best, scores, cuts.last + 1 - j)
        return highest_lane(best)

    def may_reach(self, stats: NodeStats, side: Totals, merit: float) -> bool:
        newton = stats.of_rule
        if newton.width > 0.0:
            needed = max(merit * (1.0 - LEAST_GAIN) - newton.width, 0.0)
            merit = needed * needed
        own, other = float(side.low), newton.gradient - float(side.low)  # without l1, which only lowers a score
        own_weight, other_weight = float(side.weight) + newton.l2, float(stats.weight - side.weight) + newton.l2
        both = own * own * other_weight + other * other * own_weight
        return (merit <= 0.0) | (both >= (merit + newton.parent_score) * (1.0 - LEAST_GAIN) * own_weight * other_weight)

    def key_categories(
        self, targets: Targets, scan: ColumnScan, order: CategoryOrder, stats: NodeStats, count: int, which: int
    ) -> None:
        mean = stats.of_rule.gradient / float(stats.weight)
        prior = PRIOR_ROWS * float(stats.weight) / float(stats.rows)
        for j in range(count):
            keep_scalar()
            hessian = float(in_bin(scan, WEIGHT, j))
            excess = float(in_bin(scan, FIRST_TARGET, j)) - mean * hessian
            order.keys[j] = category_key(excess, hessian, prior) | j

    def subset_merit(self, stats: NodeStats, count: int, score: float) -> float:
        return score - subset_penalty(count, float(stats.rows), stats.of_rule.noise)

    def value_exponent(self, node: OpenNode) -> int:
        return node.target_exponent - node.weight_exponent

    def side_values(
        self, stats: NodeStats, sums: Pair, weights: Pair, bounds: Pair, score: float
    ) -> tuple[Pair, float]:
        """Their Newton steps, clipped to the bounds, by which the cut is scored too."""
        left, left_score = clipped_step(stats.of_rule, sums[0], weights[0], bounds)
        right, right_score = clipped_step(stats.of_rule, sums[1], weights[1], bounds)
        whole = clipped_step(stats.of_rule, stats.of_rule.gradient, float(stats.weight), bounds)[1]
        return (left, right), max(left_score + right_score - whole, 0.0)
