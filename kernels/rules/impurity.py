"""CART's rule: the drop in Gini impurity, entropy or squared error.

With L and R the weights of the sides, l and r their sums of weighted targets (or one class's weights),
squared error and Gini drop by (l * R - r * L)^2 / (L * R), over the node's weight. That score has one
division and the same bits for mirrored sides, so equal gains on small tables compare equal.
"""

from ..arithmetic import EXACT_LOGS, ldexp, log2
from ..contract import SplitParams, Targets
from ..cpu.categories import POSITION, CategoryOrder, in_bin
from ..cpu.cuts import best_cut
from ..cpu.histogram import tally_pooled
from ..cpu.records import Entries, HistogramPool, OpenNode
from ..cpu.scan import (
    FIRST_TARGET,
    NO_SCORE,
    WEIGHT,
    ColumnScan,
    Cuts,
    NodeStats,
    Split,
    first_scored,
    has_high_half,
    left_sum,
    make_stats,
    sides,
)
from ..cpu.splitter import CpuSplitRule, Pair, Splitter, split_rule
from ..cpu.statistics import has_real_weights, requantise_targets, requantise_weights, tally
from ..intrinsics import bits_of, holds_integers, keep_scalar
from ..jit import inline
from ..lanes import LANES, broadcast, highest_lane, masked_maximum, store_lanes

# The best of the 2^m subsets of m categories flatters its column, which then crowds the others out of a
# forest. With k = m - 2, a forest ranks it by score * (rows / (rows + k * min(SUBSET_ROWS * k, MOST_SUBSET_ROWS))).
SUBSET_ROWS, MOST_SUBSET_ROWS = 6, 256
TALLIED_ROWS = 4  # tallying this many rows takes as long as one cell of a histogram


@inline
def target_stats(splitter: Splitter, entries: Entries, pool: HistogramPool, node: OpenNode) -> tuple[NodeStats, bool]:
    """The node's stats, and whether its targets differ. Where rows are in shards, the cluster has looked at them."""
    table, targets, classes = splitter.table, splitter.targets, splitter.scan.classes
    varied = True
    if not splitter.sharded:
        if has_real_weights(targets, splitter.raw_weights) and requantise_weights(targets, entries, node):
            node.histogram = -1
        if not holds_integers(targets.values):
            varied, requantised = requantise_targets(targets, entries, node)
            node.histogram = -1 if requantised else node.histogram
    weight, present = 0, 1
    long = node.stop - node.start > TALLIED_ROWS * targets.slots * pool.widest
    if splitter.sharded or (long and node.histogram >= 0):
        weight, present = tally_pooled(table, targets, classes, pool, node.histogram)
    elif varied:
        weight, present = tally(targets, entries, classes, node.start, node.stop)
    stats = make_stats(splitter.params, node, weight, present, None)
    return stats, present > 1 if holds_integers(targets.values) else varied


@inline
def score_squares(targets: Targets, scan: ColumnScan, stats: NodeStats, cuts: Cuts) -> float:
    """Write the cuts' squared-error or Gini scores to `scan.scores`. Returns the best, or NO_SCORE."""
    best, small_weights = broadcast(NO_SCORE), holds_integers(targets.weights)
    small_sums = small_weights and holds_integers(targets.values)
    for j in range(cuts.first, cuts.last + 1, LANES):
        left_weight, right_weight = sides(scan, cuts, WEIGHT, j, small_weights)
        left, right = sides(scan, cuts, FIRST_TARGET + first_scored(stats), j, small_sums)
        if has_high_half(targets):
            left_high, right_high = sides(scan, cuts, FIRST_TARGET + 1, j, small_sums)
            left, right = left_high * broadcast(2.0**32) + left, right_high * broadcast(2.0**32) + right
        difference = left * right_weight - right * left_weight
        squares = difference * difference
        if holds_integers(targets.values) and stats.present > 2:
            for p in range(1, stats.present):
                keep_scalar()
                left, right = sides(scan, cuts, FIRST_TARGET + p, j, small_sums)
                difference = left * right_weight - right * left_weight
                squares = squares + difference * difference
        scores = squares / (left_weight * right_weight)
        store_lanes(scan.scores, j, scores)
        best = masked_maximum(best, scores, cuts.last + 1 - j)
    return highest_lane(best)


@inline
def entropy_term(scan: ColumnScan, weight: int) -> float:
    return scan.entropy_terms[weight] if weight < EXACT_LOGS else float(weight) * log2(float(weight))


@inline
def node_entropy(scan: ColumnScan, stats: NodeStats) -> float:
    """Weight * entropy, in bits."""
    whole = entropy_term(scan, stats.weight)
    for p in range(stats.present):
        keep_scalar()
        whole -= entropy_term(scan, scan.classes.weights[p])
    return whole


@inline
def score_entropy(scan: ColumnScan, stats: NodeStats, cuts: Cuts) -> float:
    """As `score_squares`. The score is the drop in weight * entropy, in bits."""
    whole = node_entropy(scan, stats)
    best = NO_SCORE
    for j in range(cuts.first, cuts.last + 1):
        weight = left_sum(scan, cuts, WEIGHT, j)
        parts, rest = entropy_term(scan, weight) + entropy_term(scan, stats.weight - weight), weight
        for p in range(stats.present - 1, -1, -1):
            keep_scalar()
            left = left_sum(scan, cuts, FIRST_TARGET + p, j) if p else rest  # two classes fill one line
            parts -= entropy_term(scan, left) + entropy_term(scan, scan.classes.weights[p] - left)
            rest -= left
        scan.scores[j] = whole - parts if whole > parts else 0.0
        best = max(best, scan.scores[j])
    return best


@inline
def gini_ceiling(scan: ColumnScan, stats: NodeStats, count: int) -> float:
    """A score that no subset reaches: that of a branch for each category, and a margin for rounding."""
    purity, weight = 0.0, float(stats.weight)
    for j in range(count):
        squares = 0.0
        for p in range(stats.present):
            keep_scalar()
            squares += float(in_bin(scan, FIRST_TARGET + p, j)) ** 2
        purity += squares / float(in_bin(scan, WEIGHT, j))
    ceiling = weight * purity * (1 + 1e-9)
    for p in range(stats.present):
        keep_scalar()
        ceiling -= float(scan.classes.weights[p]) ** 2
    return ceiling


@split_rule
class Impurity(CpuSplitRule):
    entropy: bool = False  # in classification; otherwise Gini
    discount_subsets: bool = False  # rank a split of many categories by less than its score; see SUBSET_ROWS

    name = "impurity"
    search_column = best_cut

    def node_stats(
        self, splitter: Splitter, entries: Entries, pool: HistogramPool, node: OpenNode
    ) -> tuple[NodeStats, bool]:
        return target_stats(splitter, entries, pool, node)

    def split_gain(self, params: SplitParams, stats: NodeStats, node: OpenNode, split: Split) -> float:
        drop = split.score
        if not self.entropy:
            drop = (2.0 if stats.present == 2 else 1.0) * split.score / float(stats.weight)
        return ldexp(drop, 2 * node.target_exponent + node.weight_exponent - params.gain_exponent)

    def score_cuts(self, targets: Targets, scan: ColumnScan, stats: NodeStats, cuts: Cuts) -> float:
        if holds_integers(targets.values) and self.entropy:
            return score_entropy(scan, stats, cuts)
        return score_squares(targets, scan, stats, cuts)

    def category_orders(
        self, targets: Targets, scan: ColumnScan, stats: NodeStats, count: int, best_merit: float
    ) -> int:
        """One for each of three classes or more."""
        if stats.present <= 2 or not holds_integers(targets.values):
            return 1
        if (
            best_merit > 0
            and not self.entropy
            and self.subset_merit(stats, count, gini_ceiling(scan, stats, count)) < best_merit
        ):
            return 0
        return stats.present

    def key_categories(
        self, targets: Targets, scan: ColumnScan, order: CategoryOrder, stats: NodeStats, count: int, which: int
    ) -> None:
        """By their mean target, or by the fraction of one class."""
        for j in range(count):
            keep_scalar()
            part = float(in_bin(scan, FIRST_TARGET + first_scored(stats) + which, j))
            if has_high_half(targets):
                part = float(in_bin(scan, FIRST_TARGET + 1, j)) * 2.0**32 + part
            order.keys[j] = (bits_of(part / float(in_bin(scan, WEIGHT, j))) & ~POSITION) | j

    def subset_merit(self, stats: NodeStats, count: int, score: float) -> float:
        if not self.discount_subsets:
            return score
        extra_rows = (count - 2) * min(SUBSET_ROWS * (count - 2), MOST_SUBSET_ROWS)
        return score * (float(stats.rows) / float(stats.rows + extra_rows))

    def value_exponent(self, node: OpenNode) -> int:
        return node.target_exponent + 0

    def side_values(
        self, stats: NodeStats, sums: Pair, weights: Pair, bounds: Pair, score: float
    ) -> tuple[Pair, float]:
        """Their means. As in scikit-learn, a cut that leaves the bounds is refused, and leaves are clipped later."""
        return (sums[0] / weights[0], sums[1] / weights[1]), score
