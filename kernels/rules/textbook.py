"""The textbook's choices beyond scikit-learn's CART: multiway splits, one category against the rest, and gain ratio."""

from ..arithmetic import RANDOM_CUTS, below, mix, snapped
from ..contract import LEAF, MISSING_BIN, Targets
from ..cpu.columns import bin_count, layout
from ..cpu.cuts import best_cut
from ..cpu.histogram import list_occupied
from ..cpu.leaf_values import leaf_moments
from ..cpu.records import Entries, HistogramPool, OpenNode
from ..cpu.scan import (
    FIRST_TARGET,
    NO_SCORE,
    ROWS,
    WEIGHT,
    ColumnScan,
    Cuts,
    NodeStats,
    Split,
    allowed_cuts,
    class_between,
    first_scored,
    has_high_half,
    no_split,
    sum_between,
)
from ..cpu.splitter import Splitter, split_rule
from ..intrinsics import holds_integers
from ..jit import inline
from .impurity import Impurity, entropy_term, node_entropy, target_stats


@inline
def node_impurity(rule: Impurity, splitter: Splitter, entries: Entries, stats: NodeStats, node: OpenNode) -> float:
    """In regression, the standard deviation."""
    if not holds_integers(splitter.targets.values):
        return leaf_moments(splitter.targets, entries, splitter.raw_weights, node)[2]
    if rule.entropy:
        return node_entropy(splitter.scan, stats) / float(stats.weight)
    weights, mixed = splitter.scan.classes.weights, 0.0
    for p in range(stats.present):
        mixed += float(weights[p]) * float(stats.weight - weights[p])
    return mixed / (float(stats.weight) * float(stats.weight))


@inline
def bin_against_rest(targets: Targets, scan: ColumnScan, p: int, j: int, count: int) -> tuple[float, float]:
    """The targets, or class p's weight, in occupied bin j and in the others."""
    own, whole = sum_between(scan, FIRST_TARGET + p, j, j + 1), sum_between(scan, FIRST_TARGET + p, 0, count)
    if not has_high_half(targets):
        return float(own), float(whole - own)
    high, all_high = sum_between(scan, FIRST_TARGET + 1, j, j + 1), sum_between(scan, FIRST_TARGET + 1, 0, count)
    return float(high) * 2.0**32 + float(own), float(all_high - high) * 2.0**32 + float(whole - own)


@inline
def multiway_split(
    rule: Impurity, targets: Targets, scan: ColumnScan, stats: NodeStats, column: int, count: int
) -> Split:
    """A branch for each occupied bin. For two, its score is that of Impurity."""
    entropy, total = holds_integers(targets.values) and rule.entropy, 0.0
    for j in range(count):
        weight = sum_between(scan, WEIGHT, j, j + 1)
        if sum_between(scan, ROWS, j, j + 1) < stats.min_rows or weight < stats.min_weight:
            return no_split()
        if entropy:
            part = entropy_term(scan, weight)
            for p in range(stats.present):
                part -= entropy_term(scan, class_between(scan, stats, p, j, j + 1))
        else:
            part = 0.0
            for p in range(first_scored(stats), stats.present):
                own, rest = bin_against_rest(targets, scan, p, j, count)
                difference = own * float(stats.weight - weight) - rest * float(weight)
                part += difference * difference
            part /= float(weight)
        total += part
    score = max(node_entropy(scan, stats) - total, 0.0) if entropy else total / float(stats.weight)
    return Split(score, score, column, 0, 0, False, 0, 0)


@inline
def lone_category(rule: Impurity, splitter: Splitter, stats: NodeStats, path: int, column: int, count: int) -> Split:
    """The best split of one occupied bin, its `lower_bin`, from the others."""
    scan, first, last = splitter.scan, 0, count - 1
    if count == 2:
        first = last = int(scan.occupied[0] == MISSING_BIN)
    elif splitter.params.random_cuts:
        first = last = below(mix(mix(path, RANDOM_CUTS), column), count)
    best = no_split()
    for j in range(first, last + 1):
        score = rule.score_cuts(splitter.targets, scan, stats, allowed_cuts(scan, stats, Cuts(0, count, j, j, j)))
        if score > best.score:
            best = Split(score, score, column, scan.occupied[j], 0, False, 0, 0)
    return best


@inline
def split_information(scan: ColumnScan, stats: NodeStats, count: int, categorical: bool, split: Split) -> float:
    """Times the node's weight, and at least 1: two units of weight have two bits."""
    if categorical:
        sides = 0.0
        for j in range(count):
            sides += entropy_term(scan, sum_between(scan, WEIGHT, j, j + 1))
    else:
        sides = entropy_term(scan, split.left_weight) + entropy_term(scan, stats.weight - split.left_weight)
    return max(entropy_term(scan, stats.weight) - sides, 1.0)


@inline
def with_every_category(splitter: Splitter, entries: Entries, node: OpenNode, split: Split, missing_too: bool) -> Split:
    """The split with the node's categories listed, and with a branch for any missing values if `missing_too`."""
    table, seen, occupied = splitter.table, splitter.local.seen, splitter.scan.occupied
    bins, row_stride, column_stride = layout(table, splitter.drawn.line_bytes, node.stop - node.start, 1)
    for i in range(node.start, node.stop):
        seen[bins[entries.rows[i] * row_stride + split.feature * column_stride]] = 1
    count = list_occupied(seen, occupied, 0, bin_count(table, split.feature))
    missing = occupied[0] == MISSING_BIN
    for j in range(count - missing):
        splitter.order.chosen[j] = occupied[j + missing] - 1
    return Split(split.merit, split.score, split.feature, 0, 0, missing and missing_too, count - missing, 0)


@split_rule
class Textbook(Impurity):
    one_vs_rest: bool = False  # a category split sends one value left
    multiway: bool = False
    gain_ratio: bool = False  # rank columns by their gain over their split information
    min_merit: float = 0.0  # a node is a leaf if its best gain in bits, or its best ratio, is less
    min_impurity: float = 0.0  # or if its own impurity is

    name = "textbook"
    shardable = False

    @property
    def reads_deviation(self) -> bool:
        return self.min_impurity > 0.0

    def node_stats(
        self, splitter: Splitter, entries: Entries, pool: HistogramPool, node: OpenNode
    ) -> tuple[NodeStats, bool]:
        stats, varied = target_stats(splitter, entries, pool, node)
        if varied and self.min_impurity > 0.0:
            return stats, not node_impurity(self, splitter, entries, stats, node) < self.min_impurity
        return stats, varied

    def search_column(
        self, splitter: Splitter, stats: NodeStats, node: OpenNode, column: int, count: int, best: Split
    ) -> Split:
        subsets, categorical = not (self.multiway or self.one_vs_rest), splitter.table.categorical[column] != 0
        if subsets or not categorical:
            found = best_cut(self, splitter, stats, node, column, count, best if subsets else no_split())
        elif self.multiway:
            found = multiway_split(self, splitter.targets, splitter.scan, stats, column, count)
        else:
            found = lone_category(self, splitter, stats, node.path, column, count)
        if subsets:
            return found
        if found.score == NO_SCORE:
            return best
        merit = found.score
        if self.gain_ratio:
            merit /= split_information(splitter.scan, stats, count, categorical, found)
        merit = snapped(merit)
        if merit > best.merit or (merit == best.merit and column < best.feature and not splitter.params.seeded_ties):
            return Split(merit, found.score, column, found.lower_bin, found.upper_bin, found.missing_left, 0, 0)
        return best

    def finish_split(
        self, splitter: Splitter, entries: Entries, stats: NodeStats, node: OpenNode, best: Split
    ) -> Split:
        if best.feature == LEAF or best.merit < self.min_merit * (1.0 if self.gain_ratio else float(stats.weight)):
            return no_split()
        if not splitter.table.categorical[best.feature] or not (self.multiway or self.one_vs_rest):
            return best
        if self.one_vs_rest and best.lower_bin != MISSING_BIN:
            splitter.order.chosen[0] = best.lower_bin - 1
            return Split(best.merit, best.score, best.feature, 0, 0, False, 1, 0)
        return with_every_category(splitter, entries, node, best, True)
