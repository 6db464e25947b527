"""Split search: the best cut of a column, and the best column of a node."""

from typing import Any

from ..arithmetic import RANDOM_CUTS, below, fraction, mix
from ..contract import C45, MISSING_BIN, BinnedTable, Entries, SplitRule, Targets, Textbook
from ..intrinsics import choose, holds_gradients, holds_integers
from ..jit import inline
from .c45 import choose_column, evaluate_column, start_evaluating
from .categories import (
    choose_categories,
    gini_ceiling,
    key_by_gradient,
    key_by_hash,
    key_by_response,
    rank_bins,
    subset_discount,
    subset_penalty,
    sum_ranked,
)
from .columns import bin_count, constant_bit, draw_columns, is_passed_over, undo_draws, varies
from .gain import (
    NO_SCORE,
    ROWS,
    WEIGHT,
    Cuts,
    Split,
    Terms,
    allowed_cuts,
    first_cut_scoring,
    first_scored,
    left_sum,
    no_split,
    read_sums,
    score_cuts,
    take_sums,
)
from .histogram import (
    FLAG_BYTES,
    HistogramPool,
    accumulate,
    cell_words,
    flag_occupied,
    kept_place,
    list_occupied,
    load_kept,
)
from .monotone import enforce_bounds, set_middle
from .records import NONE_VARIED, Scratch
from .textbook import finish_split, lone_category, multiway_split, rank_again


@inline
def random_edge(table: BinnedTable, column: int, first: int, last: int, word: int) -> int:
    """The bin in first:last after which a value drawn evenly over bins first to last is cut."""
    offset, share = table.offsets[column], fraction(word)
    value = table.lowest[offset + first] * (1.0 - share) + table.highest[offset + last] * share
    while last - first > 1:
        middle = (first + last) >> 1
        if table.lowest[offset + middle] <= value:
            first = middle
        else:
            last = middle
    return first


@inline
def search_column(
    table: BinnedTable,
    targets: Targets,
    rule: SplitRule,
    scratch: Scratch,
    terms: Terms,
    node: Any,
    column: int,
    count: int,
    best: Split,
) -> Split:
    """The better of `best` and the column's best cut. It has `count` occupied bins, in running sums.

    A column is scanned in one order or several. Numbers with missing values take two: missing on the right,
    which ends with the split on missingness alone, then on the left. Categories take one for each class.
    """
    categorical, has_missing = table.categorical[column], scratch.occupied[0] == MISSING_BIN
    if rule.random_cuts or count == 2:
        orders = 1
    elif categorical:
        orders = terms.present if terms.present > 2 else 1
    else:
        orders = 2 if has_missing else 1
    seed = mix(mix(node.path, RANDOM_CUTS), column) if rule.random_cuts else 0

    discount = subset_discount(terms.rows, count) if categorical and rule.discount_subsets else 1.0
    by_each_class = holds_integers(targets.values) and categorical and orders > 1 and not terms.entropy
    if by_each_class and best.merit > 0 and gini_ceiling(scratch, terms, count) * discount < best.merit:
        return best  # which spares a sort and a scan for each class
    bins = scratch.occupied
    for order in range(orders):
        sums, begin, first, last, edge = 0, 0, 0, count - 2, MISSING_BIN
        if categorical:
            if scratch.stop[0]:
                break
            if rule.random_cuts:
                key_by_hash(scratch, count, seed)
                first = last = below(seed, count - 1)
            elif holds_gradients(targets):
                key_by_gradient(scratch, terms, count)
            else:
                key_by_response(targets, scratch, count, first_scored(terms) + order)
            if count > 2:  # two score the same in either order
                rank_bins(scratch, count)
                sums = sum_ranked(targets, scratch, terms, count)
        else:
            if has_missing:
                begin = 1 - order if count == 2 or not rule.random_cuts else seed & 1
                first, last = 1, count - 2 + begin
            if rule.random_cuts and count - first > 1:
                edge = random_edge(table, column, bins[first], bins[count - 1], seed)
                while bins[first + 1] <= edge:
                    first += 1
                last = first

        cuts = allowed_cuts(scratch, terms, Cuts(sums, count, begin, first, last))
        score = score_cuts(targets, scratch, terms, cuts)
        if scratch.constrained:
            score = enforce_bounds(targets, scratch, terms, node, column, cuts)
        merit = score * discount
        if holds_gradients(targets) and categorical:
            merit = score - subset_penalty(terms, count)
        if merit < best.merit or score == NO_SCORE:
            continue

        at = first_cut_scoring(scratch, cuts, score)
        if merit == best.merit:
            lower_column = column < best.feature and not rule.seeded_ties
            lower_cut = column == best.feature and not categorical and bins[at] < best.lower_bin
            if not (lower_column or lower_cut):
                continue
        if scratch.constrained:
            set_middle(targets, scratch, terms, node, column, cuts, at)
        left_weight = left_sum(scratch, cuts, WEIGHT, at)
        left = left_weight if rule.weights_are_rows else left_sum(scratch, cuts, ROWS, at)
        whole = terms.weight if rule.weights_are_rows else terms.rows
        if categorical and count == 2:
            scratch.ranked[0] = scratch.keys[1] < scratch.keys[0]
            left = choose(scratch.ranked[0] == 1, whole - left, left)
        node.outcome = larger_left = 2 * left > whole
        if categorical:
            missing_left, size = choose_categories(scratch, count, at, larger_left)
            best = Split(merit, score, column, 0, 0, missing_left, size, 0)
        elif at == count - 1:
            best = Split(merit, score, column, bin_count(table, column) - 1, MISSING_BIN, False, 0, left_weight)
        else:
            lower, upper = (edge, edge + 1) if rule.random_cuts else (bins[at], bins[at + 1])
            best = Split(merit, score, column, lower, upper, begin == 0 if has_missing else larger_left, 0, left_weight)
    return best


@inline
def search_textbook(
    table: BinnedTable,
    targets: Targets,
    rule: SplitRule,
    textbook: Textbook,
    scratch: Scratch,
    terms: Terms,
    node: Any,
    column: int,
    count: int,
    best: Split,
) -> Split:
    """As `search_column`, where categories may split in other ways than by subsets."""
    subsets = not (textbook.multiway or textbook.one_vs_rest)
    if subsets or not table.categorical[column]:
        found = search_column(
            table, targets, rule, scratch, terms, node, column, count, best if subsets else no_split()
        )
    elif textbook.multiway:
        found = multiway_split(targets, scratch, terms, column, count)
    else:
        found = lone_category(targets, rule, scratch, terms, node.path, column, count)
    return found if subsets else rank_again(table, rule, textbook, scratch, terms, count, found, best)


@inline
def place_group(
    table: BinnedTable, targets: Targets, scratch: Scratch, node: Any, first: int, tried: int
) -> tuple[int, int, int]:
    """Fill `scratch.group` with as many drawn columns from `first` as fit, but for those known to be constant.

    Returns the next drawn column, the size of the group, and its bins.
    """
    size, used = 0, 0
    while first < tried:
        column = scratch.order[first]
        bins = (bin_count(table, column) + FLAG_BYTES - 1) & -FLAG_BYTES
        if used + bins > scratch.stride:
            break
        scratch.group[size], scratch.places[size] = first, used
        may_vary = not is_passed_over(table, targets, scratch, node, column)
        first, size, used = first + 1, size + may_vary, used + bins * may_vary
    return first, size, used


@inline
def best_split(
    table: BinnedTable,
    targets: Targets,
    rule: SplitRule,
    textbook: Textbook | None,
    c45: C45 | None,
    entries: Entries,
    scratch: Scratch,
    kept: HistogramPool,
    node: Any,
    terms: Terms,
) -> Split:
    """The node's best split, with LEAF for a feature if it has none."""
    start, stop, path, histogram = node.start, node.stop, node.path, node.histogram + 0
    tried = rule.max_features
    if c45 is not None:
        if not start_evaluating(table, c45, scratch, terms, node):
            return no_split()
    elif stop - start == 2 and not scratch.constrained and (rule.seeded_ties or tried == table.columns):
        tried = 0  # every column that parts two rows scores the same, so the first that varies wins
    draw_columns(table, rule, scratch.order, path, 0, tried)
    best, first, any_varied = no_split(), 0, False
    while first < tried or not any_varied:
        if scratch.stop[0]:
            return no_split()
        if first == tried:  # as in scikit-learn, draw on until one column varies
            if tried == table.columns:
                break
            if scratch.summed and tried >= rule.max_features and not kept.every_column:
                node.outcome = NONE_VARIED
                break
            draw_columns(table, rule, scratch.order, path, tried, tried + 1)
            tried, histogram = tried + 1, histogram if scratch.summed else -1
            column = scratch.order[first]
            if is_passed_over(table, targets, scratch, node, column) or not (
                scratch.summed or varies(table, entries, scratch, start, stop, column)
            ):
                node.constant |= constant_bit(column)
                first = tried
                continue

        first, size, used = place_group(table, targets, scratch, node, first, tried)
        flag = histogram < 0 and (stop - start) * size * 256 <= used * scratch.flagged_rows * terms.present
        if histogram < 0 and size:
            into = scratch.cells, 0, scratch.stride
            accumulate(table, targets, entries, scratch, (start, stop, stop - start), (0, size), into, flag)
        for member in range(size):
            k, place = scratch.group[member], scratch.places[member]
            column = scratch.order[k]
            bins = bin_count(table, column)
            source = histogram * kept.size // cell_words(targets) + kept_place(table, kept, k, column)
            if histogram >= 0 and not holds_integers(targets.values):
                count = read_sums(targets, scratch, kept.cells, source, bins)
            else:
                if histogram >= 0 and holds_integers(targets.values):
                    load_kept(targets, scratch, kept, terms.present, source, place, bins)
                if not flag:
                    flag_occupied(targets, scratch, terms.present, place, bins)
                count = list_occupied(scratch, place, bins)
                take_sums(targets, scratch, terms.present, place, count)
            if count > 1:
                any_varied = True
                if c45 is not None:
                    evaluate_column(table, targets, c45, scratch, terms, node, column, count)
                elif textbook is not None:
                    best = search_textbook(table, targets, rule, textbook, scratch, terms, node, column, count, best)
                else:
                    best = search_column(table, targets, rule, scratch, terms, node, column, count, best)
            else:
                node.constant |= constant_bit(column)
    undo_draws(scratch.order, tried)
    if c45 is not None:
        best = choose_column(table, c45, scratch)
    if textbook is not None:
        best = finish_split(table, textbook, entries, scratch, terms, node, best, c45 is not None)
    return best
