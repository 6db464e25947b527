"""The splits and stopping rules of a Textbook: multiway, one category against the rest, and gain ratio."""

from typing import Any

from ..arithmetic import RANDOM_CUTS, below, mix, snapped
from ..contract import LEAF, MISSING_BIN, Array, BinnedTable, Entries, SplitRule, Targets, Textbook
from ..intrinsics import holds_integers
from ..jit import inline
from .columns import bin_count, layout
from .gain import (
    FIRST_TARGET,
    NO_SCORE,
    ROWS,
    WEIGHT,
    Cuts,
    Split,
    Terms,
    allowed_cuts,
    class_between,
    entropy_term,
    first_scored,
    has_high_half,
    no_split,
    node_entropy,
    score_cuts,
    sum_between,
)
from .histogram import list_occupied
from .leaf import number_leaf
from .records import Scratch


@inline
def is_pure_enough(
    targets: Targets,
    textbook: Textbook,
    entries: Entries,
    scratch: Scratch,
    terms: Terms,
    node: Any,
    values: Array,
    at: int,
) -> bool:
    """It may use the room for the node's leaf, at values[at]."""
    if not holds_integers(targets.values):
        number_leaf(targets, entries, scratch, node, values, at)
        return values[at + 2] < textbook.min_impurity
    if terms.entropy:
        return node_entropy(scratch, terms) / float(terms.weight) < textbook.min_impurity
    mixed = 0.0
    for p in range(terms.present):
        mixed += float(scratch.class_weights[p]) * float(terms.weight - scratch.class_weights[p])
    return mixed / (float(terms.weight) * float(terms.weight)) < textbook.min_impurity


@inline
def bin_against_rest(targets: Targets, scratch: Scratch, p: int, j: int, count: int) -> tuple[float, float]:
    """The targets, or class p's weight, in occupied bin j and in the others."""
    own, whole = sum_between(scratch, FIRST_TARGET + p, j, j + 1), sum_between(scratch, FIRST_TARGET + p, 0, count)
    if not has_high_half(targets):
        return float(own), float(whole - own)
    high, all_high = sum_between(scratch, FIRST_TARGET + 1, j, j + 1), sum_between(scratch, FIRST_TARGET + 1, 0, count)
    return float(high) * 2.0**32 + float(own), float(all_high - high) * 2.0**32 + float(whole - own)


@inline
def multiway_split(targets: Targets, scratch: Scratch, terms: Terms, column: int, count: int) -> Split:
    """A branch for each occupied bin. For two, its score is that of gain.py."""
    entropy, total = holds_integers(targets.values) and terms.entropy, 0.0
    for j in range(count):
        weight = sum_between(scratch, WEIGHT, j, j + 1)
        if sum_between(scratch, ROWS, j, j + 1) < terms.min_rows or weight < terms.min_weight:
            return no_split()
        if entropy:
            part = entropy_term(scratch, weight)
            for p in range(terms.present):
                part -= entropy_term(scratch, class_between(scratch, terms, p, j, j + 1))
        else:
            part = 0.0
            for p in range(first_scored(terms), terms.present):
                own, rest = bin_against_rest(targets, scratch, p, j, count)
                difference = own * float(terms.weight - weight) - rest * float(weight)
                part += difference * difference
            part /= float(weight)
        total += part
    score = max(node_entropy(scratch, terms) - total, 0.0) if entropy else total / float(terms.weight)
    return Split(score, score, column, 0, 0, False, 0, 0)


@inline
def lone_category(
    targets: Targets, rule: SplitRule, scratch: Scratch, terms: Terms, path: int, column: int, count: int
) -> Split:
    """The best split of one occupied bin, its `lower_bin`, from the others."""
    first, last = 0, count - 1
    if count == 2:
        first = last = int(scratch.occupied[0] == MISSING_BIN)
    elif rule.random_cuts:
        first = last = below(mix(mix(path, RANDOM_CUTS), column), count)
    best = no_split()
    for j in range(first, last + 1):
        score = score_cuts(targets, scratch, terms, allowed_cuts(scratch, terms, Cuts(0, count, j, j, j)))
        if score > best.score:
            best = Split(score, score, column, scratch.occupied[j], 0, False, 0, 0)
    return best


@inline
def rank_again(
    table: BinnedTable,
    rule: SplitRule,
    textbook: Textbook,
    scratch: Scratch,
    terms: Terms,
    count: int,
    found: Split,
    best: Split,
) -> Split:
    """The better of a column's own best split and the best so far."""
    if found.score == NO_SCORE:
        return best
    merit = found.score
    if textbook.gain_ratio:
        if table.categorical[found.feature]:
            sides = 0.0
            for j in range(count):
                sides += entropy_term(scratch, sum_between(scratch, WEIGHT, j, j + 1))
        else:
            sides = entropy_term(scratch, found.left_weight) + entropy_term(scratch, terms.weight - found.left_weight)
        merit /= max(entropy_term(scratch, terms.weight) - sides, 1.0)  # two units of weight have two bits
    merit = snapped(merit)
    if merit > best.merit or (merit == best.merit and found.feature < best.feature and not rule.seeded_ties):
        return Split(merit, found.score, found.feature, found.lower_bin, found.upper_bin, found.missing_left, 0, 0)
    return best


@inline
def finish_split(
    table: BinnedTable,
    textbook: Textbook,
    entries: Entries,
    scratch: Scratch,
    terms: Terms,
    node: Any,
    best: Split,
    shared: bool,
) -> Split:
    """The winner, if it has enough merit, with its categories listed. With `shared`, missing values get no branch."""
    if best.feature == LEAF or best.merit < textbook.min_merit * (1.0 if textbook.gain_ratio else float(terms.weight)):
        return no_split()
    if not table.categorical[best.feature] or not (textbook.multiway or textbook.one_vs_rest):
        return best
    if textbook.one_vs_rest and best.lower_bin != MISSING_BIN:
        scratch.chosen[0] = best.lower_bin - 1
        return Split(best.merit, best.score, best.feature, 0, 0, False, 1, 0)
    bins, row_stride, column_stride = layout(table, scratch, node.stop - node.start, 1)
    for i in range(node.start, node.stop):
        scratch.seen[bins[entries.rows[i] * row_stride + best.feature * column_stride]] = 1
    count = list_occupied(scratch, 0, bin_count(table, best.feature))
    missing = scratch.occupied[0] == MISSING_BIN
    for j in range(count - missing):
        scratch.chosen[j] = scratch.occupied[j + missing] - 1
    return Split(best.merit, best.score, best.feature, 0, 0, missing and not shared, count - missing, 0)
