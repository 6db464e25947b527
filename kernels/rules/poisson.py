"""CART's rule for counts: the drop in half the Poisson deviance.

With l and r the sides' sums of weighted targets, L and R their weights, and m the node's mean, that drop is

    l * log(l / (L * m)) + r * log(r / (R * m))

As in scikit-learn, a cut is refused if it leaves a side whose targets are all 0, since that would predict 0.
"""

from typing import NamedTuple

import numpy as np

from ..arithmetic import LOG_2, ldexp, log2
from ..contract import Array, BinnedTable, SplitParams, Targets
from ..cpu.records import Entries, HistogramPool, OpenNode
from ..cpu.scan import (
    FIRST_TARGET,
    NO_SCORE,
    WEIGHT,
    ColumnScan,
    Cuts,
    NodeStats,
    Split,
    has_high_half,
    make_stats,
    sides,
)
from ..cpu.splitter import Splitter, split_rule
from ..intrinsics import holds_integers
from ..jit import inline
from ..lanes import LANES, broadcast, highest_lane, load_lanes, masked_maximum, store_lanes
from .impurity import Impurity, target_stats


class SideSums(NamedTuple):
    """float64 [bins] each: for the cut after each bin."""

    left: Array
    right: Array
    left_weight: Array
    right_weight: Array


class PoissonStats(NamedTuple):
    origin: float  # the target that an integer of 0 stands for, in the node's units
    sums: SideSums


@inline
def poisson_gain(left: float, right: float, left_weight: float, right_weight: float) -> float:
    """In bits, for positive sums."""
    mean = (left + right) / (left_weight + right_weight)
    return max(left * log2(left / (left_weight * mean)) + right * log2(right / (right_weight * mean)), 0.0)


@split_rule
class Poisson(Impurity):
    name = "poisson"

    def make_scratch(self, table: BinnedTable, bins: int) -> SideSums:
        return SideSums(*np.zeros((4, bins + LANES)))

    def node_stats(
        self, splitter: Splitter, entries: Entries, pool: HistogramPool, node: OpenNode
    ) -> tuple[NodeStats, bool]:
        stats, varied = target_stats(splitter, entries, pool, node)
        own = PoissonStats(ldexp(node.target_low, -node.target_exponent), splitter.rule_scratch)
        return make_stats(splitter.params, node, stats.weight, 1, own), varied

    def split_gain(self, params: SplitParams, stats: NodeStats, node: OpenNode, split: Split) -> float:
        return ldexp(split.score * LOG_2, node.target_exponent + node.weight_exponent - params.gain_exponent)

    def score_cuts(self, targets: Targets, scan: ColumnScan, stats: NodeStats, cuts: Cuts) -> float:
        """In three loops, so that the one with the logarithms vectorises."""
        origin, sums = broadcast(stats.of_rule.origin), stats.of_rule.sums
        for j in range(cuts.first, cuts.last + 1, LANES):
            left_weight, right_weight = sides(scan, cuts, WEIGHT, j, holds_integers(targets.weights))
            left, right = sides(scan, cuts, FIRST_TARGET, j, False)
            if has_high_half(targets):
                left_high, right_high = sides(scan, cuts, FIRST_TARGET + 1, j, False)
                left, right = left_high * broadcast(2.0**32) + left, right_high * broadcast(2.0**32) + right
            store_lanes(sums.left, j, origin * left_weight + left)
            store_lanes(sums.right, j, origin * right_weight + right)
            store_lanes(sums.left_weight, j, left_weight)
            store_lanes(sums.right_weight, j, right_weight)
        for j in range(cuts.first, cuts.last + 1):
            gain = poisson_gain(sums.left[j], sums.right[j], sums.left_weight[j], sums.right_weight[j])
            scan.scores[j] = gain if min(sums.left[j], sums.right[j]) > 0.0 else NO_SCORE
        best = broadcast(NO_SCORE)
        for j in range(cuts.first, cuts.last + 1, LANES):
            best = masked_maximum(best, load_lanes(scan.scores, j), cuts.last + 1 - j)
        return highest_lane(best)
