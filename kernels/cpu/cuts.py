"""The best binary split of one column: a threshold, or a subset of its categories."""

from ..arithmetic import RANDOM_CUTS, below, fraction, mix
from ..contract import MISSING_BIN, BinnedTable
from ..intrinsics import choose
from ..jit import inline
from .categories import choose_categories, key_by_hash, rank_bins, sum_ranked
from .columns import bin_count
from .monotone import enforce_bounds, set_middle
from .records import OpenNode
from .scan import NO_SCORE, ROWS, WEIGHT, Candidate, Cuts, NodeStats, Split, allowed_cuts, first_cut_scoring, left_sum
from .splitter import CpuSplitRule, Splitter


@inline
def random_edge(table: BinnedTable, column: int, first: int, last: int, word: int) -> int:
    """The bin in first:last after which a value drawn evenly over bins first to last is cut."""
    offset, position = table.offsets[column], fraction(word)
    value = table.lowest[offset + first] * (1.0 - position) + table.highest[offset + last] * position
    while last - first > 1:
        middle = (first + last) >> 1
        if table.lowest[offset + middle] <= value:
            first = middle
        else:
            last = middle
    return first


@inline
def best_cut(
    rule: CpuSplitRule, splitter: Splitter, stats: NodeStats, node: OpenNode, column: int, count: int, best: Split
) -> Split:
    """A rule's `search_column`, by its `score_cuts`.

    A column is scanned in one order or several. A numeric one with missing values takes two: missing on the right,
    which ends with the split on missingness alone, then on the left. For categories the rule decides.
    """
    table, targets, params = splitter.table, splitter.targets, splitter.params
    scan, order, bins = splitter.scan, splitter.order, splitter.scan.occupied
    categorical, has_missing = table.categorical[column], bins[0] == MISSING_BIN
    if params.random_cuts or count == 2:
        orders = 1
    elif categorical:
        orders = rule.category_orders(targets, scan, stats, count, best.merit)
    else:
        orders = 2 if has_missing else 1
    seed = mix(mix(node.path, RANDOM_CUTS), column) if params.random_cuts else 0

    for turn in range(orders):
        sums, begin, first, last, edge = 0, 0, 0, count - 2, MISSING_BIN
        if categorical:
            if splitter.cancelled[0]:
                break
            if params.random_cuts:
                key_by_hash(scan, order, count, seed)
                first = last = below(seed, count - 1)
            else:
                rule.key_categories(targets, scan, order, stats, count, turn)
            if count > 2:  # two score the same in either order
                rank_bins(order, count)
                sums = sum_ranked(targets, scan, order, stats, count)
        else:
            if has_missing:
                begin = 1 - turn if count == 2 or not params.random_cuts else seed & 1
                first, last = 1, count - 2 + begin
            if params.random_cuts and count - first > 1:
                edge = random_edge(table, column, bins[first], bins[count - 1], seed)
                while bins[first + 1] <= edge:
                    first += 1
                last = first

        cuts = allowed_cuts(scan, stats, Cuts(sums, count, begin, first, last))
        score = rule.score_cuts(targets, scan, stats, cuts)
        if splitter.constrained:
            score = enforce_bounds(splitter, stats, node, column, cuts)
        merit = rule.subset_merit(stats, count, score) if categorical else score
        merit, score, _, at = rule.add_noise(scan, stats, node, cuts, Candidate(merit, score, column, -1), best.merit)
        if merit < best.merit or score == NO_SCORE:
            continue

        if at < 0:
            at = first_cut_scoring(scan, cuts, score)
        if merit == best.merit:
            lower_column = column < best.feature and not params.seeded_ties
            lower_cut = column == best.feature and not categorical and bins[at] < best.lower_bin
            if not (lower_column or lower_cut):
                continue
        if splitter.constrained:
            set_middle(splitter, stats, node, column, cuts, at)
        left_weight = left_sum(scan, cuts, WEIGHT, at)
        left = left_weight if params.weights_are_rows else left_sum(scan, cuts, ROWS, at)
        whole = stats.weight if params.weights_are_rows else stats.rows
        if categorical and count == 2:
            order.ranked[0] = order.keys[1] < order.keys[0]
            left = choose(order.ranked[0] == 1, whole - left, left)
        node.outcome = larger_left = 2 * left > whole
        if categorical:
            missing_left, size = choose_categories(scan, order, count, at, larger_left)
            best = Split(merit, score, column, 0, 0, missing_left, size, 0)
        elif at == count - 1:
            best = Split(merit, score, column, bin_count(table, column) - 1, MISSING_BIN, False, 0, left_weight)
        else:
            lower, upper = (edge, edge + 1) if params.random_cuts else (bins[at], bins[at + 1])
            best = Split(merit, score, column, lower, upper, begin == 0 if has_missing else larger_left, 0, left_weight)
    return best
