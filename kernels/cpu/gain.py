"""Scoring the cuts of one column, whose occupied bins are given in the order to be cut.

With L and R the weights of the sides, l and r their sums of weighted targets (or one class's weights),
squared error and Gini drop by (l * R - r * L)^2 / (L * R), over the node's weight. That score has one
division and the same bits for mirrored sides, so equal gains on small tables compare equal.
"""

from typing import Any, NamedTuple

from ..arithmetic import EXACT_LOGS, log2
from ..contract import LEAF, Array, Targets
from ..intrinsics import holds_gradients, holds_integers, keep_scalar, trailing_zeros
from ..jit import inline
from ..lanes import LANES, highest_lane, lanes_equal, larger, load_sides, raise_lanes, spread, store_lanes
from .histogram import packs_rows, read_cell, take_cell
from .newton import Newton
from .records import Scratch

NO_SCORE = -1.0
# The lines of `scratch.sums`. Place j of a line is the sum over the first j bins, so place 0 stays 0.
# The targets take a line for each class present or, for numbers, one for the low half and one for the high.
ROWS, WEIGHT, FIRST_TARGET = 0, 1, 2


class Terms(NamedTuple):
    """What all the cuts of a node share."""

    rows: int
    weight: int
    present: int  # classes; 1 for numbers
    entropy: bool
    min_rows: int
    min_weight: int
    newton: Newton


class Cuts(NamedTuple):
    """The cuts after bins `first` to `last` of the occupied `bins`. The left side starts at bin `begin`."""

    sums: int  # where the running sums start in `scratch.sums`
    bins: int
    begin: int
    first: int
    last: int


class Split(NamedTuple):
    """A candidate, with the fields of NODE. Its `size` categories are in `scratch.chosen`."""

    merit: float  # what candidates are ranked by
    score: float
    feature: int
    lower_bin: int
    upper_bin: int
    missing_left: bool
    size: int
    left_weight: int  # of a cut among numbers


@inline
def no_split() -> Split:
    return Split(NO_SCORE, NO_SCORE, LEAF, 0, 0, False, 0, 0)


@inline
def has_high_half(targets: Targets) -> bool:
    return not holds_integers(targets.values) and not packs_rows(targets)


@inline
def first_scored(terms: Terms) -> int:
    """Of two classes, each gives the same Gini score and the same order of categories: the second serves."""
    return 1 if terms.present == 2 else 0


@inline
def take_sums(targets: Targets, scratch: Scratch, present: int, place: int, count: int) -> None:
    """Turn a column's occupied cells into running sums, and clear them."""
    sums, line = scratch.sums, scratch.line_stride
    rows, weight, high, low = 0, 0, 0, 0
    if not holds_integers(targets.values):
        for j in range(count):
            cell = take_cell(targets, scratch.cells, place + scratch.occupied[j])
            rows, weight, high, low = rows + cell.rows, weight + cell.weight, high + cell.high, low + cell.low
            sums[j + 1], sums[WEIGHT * line + j + 1], sums[FIRST_TARGET * line + j + 1] = rows, weight, low
            if has_high_half(targets):
                sums[(FIRST_TARGET + 1) * line + j + 1] = high
    elif present == 2:
        zeros, ones = scratch.present[0] * scratch.stride + place, scratch.present[1] * scratch.stride + place
        for j in range(count):
            occupied = scratch.occupied[j]
            zero = take_cell(targets, scratch.cells, zeros + occupied)
            one = take_cell(targets, scratch.cells, ones + occupied)
            rows, weight, low = rows + zero.rows + one.rows, weight + zero.weight + one.weight, low + one.weight
            sums[j + 1], sums[WEIGHT * line + j + 1], sums[(FIRST_TARGET + 1) * line + j + 1] = rows, weight, low
    else:
        for j in range(count):
            occupied = place + scratch.occupied[j]
            for p in range(present):
                keep_scalar()
                cell = take_cell(targets, scratch.cells, scratch.present[p] * scratch.stride + occupied)
                rows, weight, at = rows + cell.rows, weight + cell.weight, (FIRST_TARGET + p) * line + j
                sums[at + 1] = sums[at] + cell.weight
            sums[j + 1], sums[WEIGHT * line + j + 1] = rows, weight


@inline
def read_sums(targets: Targets, scratch: Scratch, cells: Array, first: int, bins: int) -> int:
    """For numbers: list the occupied ones of a kept column's bins, with their running sums. Returns how many."""
    sums, line = scratch.sums, scratch.line_stride
    rows, weight, high, low, count = 0, 0, 0, 0, 0
    for b in range(bins):
        cell = read_cell(targets, cells, first + b)
        rows, weight, high, low = rows + cell.rows, weight + cell.weight, high + cell.high, low + cell.low
        sums[count + 1], sums[WEIGHT * line + count + 1], sums[FIRST_TARGET * line + count + 1] = rows, weight, low
        if has_high_half(targets):
            sums[(FIRST_TARGET + 1) * line + count + 1] = high
        scratch.occupied[count] = b
        count += cell.rows > 0
    return count


@inline
def left_sum(scratch: Scratch, cuts: Cuts, line: int, j: int) -> int:
    """A line's sum on the left of the cut after bin j."""
    start = cuts.sums + line * scratch.line_stride
    return scratch.sums[start + j + 1] - scratch.sums[start + cuts.begin]


@inline
def sum_between(scratch: Scratch, line: int, start: int, stop: int) -> int:
    """A line's sum over the occupied bins start:stop."""
    return scratch.sums[line * scratch.line_stride + stop] - scratch.sums[line * scratch.line_stride + start]


@inline
def class_between(scratch: Scratch, terms: Terms, p: int, start: int, stop: int) -> int:
    """The same for the class present[p]. The first of two has no line."""
    if p < first_scored(terms):
        return sum_between(scratch, WEIGHT, start, stop) - sum_between(scratch, FIRST_TARGET + 1, start, stop)
    return sum_between(scratch, FIRST_TARGET + p, start, stop)


@inline
def sides(scratch: Scratch, cuts: Cuts, line: int, j: int) -> Any:
    """A line's sums on the left and on the right of LANES cuts from j."""
    start = cuts.sums + line * scratch.line_stride
    return load_sides(scratch.sums, start + j + 1, scratch.sums[start + cuts.begin], scratch.sums[start + cuts.bins])


@inline
def allowed_cuts(scratch: Scratch, terms: Terms, cuts: Cuts) -> Cuts:
    """Drop from each end the cuts that leave a side too few rows or too little weight."""
    first, last = cuts.first, cuts.last
    if terms.min_rows > 1 or terms.min_weight > 0:
        while first <= last and (
            left_sum(scratch, cuts, ROWS, first) < terms.min_rows
            or left_sum(scratch, cuts, WEIGHT, first) < terms.min_weight
        ):
            first += 1
        while first <= last and (
            terms.rows - left_sum(scratch, cuts, ROWS, last) < terms.min_rows
            or terms.weight - left_sum(scratch, cuts, WEIGHT, last) < terms.min_weight
        ):
            last -= 1
    return Cuts(cuts.sums, cuts.bins, cuts.begin, first, last)


@inline
def score_squares(targets: Targets, scratch: Scratch, terms: Terms, cuts: Cuts) -> float:
    """Write the cuts' squared-error or Gini scores to `scratch.scores`. Returns the best, or NO_SCORE."""
    best = spread(NO_SCORE)
    for j in range(cuts.first, cuts.last + 1, LANES):
        left_weight, right_weight = sides(scratch, cuts, WEIGHT, j)
        left, right = sides(scratch, cuts, FIRST_TARGET + first_scored(terms), j)
        if has_high_half(targets):
            left_high, right_high = sides(scratch, cuts, FIRST_TARGET + 1, j)
            left, right = left_high * spread(2.0**32) + left, right_high * spread(2.0**32) + right
        difference = left * right_weight - right * left_weight
        squares = difference * difference
        if holds_integers(targets.values) and terms.present > 2:
            for p in range(1, terms.present):
                keep_scalar()
                left, right = sides(scratch, cuts, FIRST_TARGET + p, j)
                difference = left * right_weight - right * left_weight
                squares = squares + difference * difference
        scores = squares / (left_weight * right_weight)
        store_lanes(scratch.scores, j, scores)
        best = raise_lanes(best, scores, cuts.last + 1 - j)
    return highest_lane(best)


@inline
def score_newton(scratch: Scratch, terms: Terms, cuts: Cuts) -> float:
    """As `score_squares`. A side scores the square of its gradients less l1, over its hessians plus l2."""
    best, zero, l1, l2 = spread(NO_SCORE), spread(0.0), spread(terms.newton.l1), spread(terms.newton.l2)
    for j in range(cuts.first, cuts.last + 1, LANES):
        left_weight, right_weight = sides(scratch, cuts, WEIGHT, j)
        left, right = sides(scratch, cuts, FIRST_TARGET, j)
        left_weight, right_weight = left_weight + l2, right_weight + l2
        left, right = larger(larger(left, zero - left) - l1, zero), larger(larger(right, zero - right) - l1, zero)
        both = (left * left * right_weight + right * right * left_weight) / (left_weight * right_weight)
        scores = larger(both - spread(terms.newton.parent), zero)
        store_lanes(scratch.scores, j, scores)
        best = raise_lanes(best, scores, cuts.last + 1 - j)
    return highest_lane(best)


@inline
def entropy_term(scratch: Scratch, weight: int) -> float:
    return scratch.entropy_terms[weight] if weight < EXACT_LOGS else float(weight) * log2(float(weight))


@inline
def node_entropy(scratch: Scratch, terms: Terms) -> float:
    """Weight * entropy, in bits."""
    whole = entropy_term(scratch, terms.weight)
    for p in range(terms.present):
        keep_scalar()
        whole -= entropy_term(scratch, scratch.class_weights[p])
    return whole


@inline
def score_entropy(scratch: Scratch, terms: Terms, cuts: Cuts) -> float:
    """As `score_squares`. The score is the drop in weight * entropy, in bits."""
    whole = node_entropy(scratch, terms)
    best = NO_SCORE
    for j in range(cuts.first, cuts.last + 1):
        weight = left_sum(scratch, cuts, WEIGHT, j)
        parts, rest = entropy_term(scratch, weight) + entropy_term(scratch, terms.weight - weight), weight
        for p in range(terms.present - 1, -1, -1):
            keep_scalar()
            left = left_sum(scratch, cuts, FIRST_TARGET + p, j) if p else rest  # two classes fill one line
            parts -= entropy_term(scratch, left) + entropy_term(scratch, scratch.class_weights[p] - left)
            rest -= left
        scratch.scores[j] = whole - parts if whole > parts else 0.0
        best = max(best, scratch.scores[j])
    return best


@inline
def score_cuts(targets: Targets, scratch: Scratch, terms: Terms, cuts: Cuts) -> float:
    if holds_gradients(targets):
        return score_newton(scratch, terms, cuts)
    if holds_integers(targets.values) and terms.entropy:
        return score_entropy(scratch, terms, cuts)
    return score_squares(targets, scratch, terms, cuts)


@inline
def first_cut_scoring(scratch: Scratch, cuts: Cuts, score: float) -> int:
    j = cuts.first
    while not lanes_equal(scratch.scores, j, score):
        j += LANES
    return j + trailing_zeros(lanes_equal(scratch.scores, j, score))


@inline
def gain_of(terms: Terms, score: float) -> float:
    """The drop in weight * impurity, in the node's integer units."""
    if terms.entropy:
        return score
    return (2.0 if terms.present == 2 else 1.0) * score / float(terms.weight)
