"""Scoring the cuts of one column, whose occupied bins are given in the order to be cut.

With L and R the weights of the sides, l and r their sums of weighted targets (or one class's weights),
squared error and Gini drop by (l * R - r * L)^2 / (L * R), over the node's weight. That score has one
division and the same bits for mirrored sides, so equal gains on small tables compare equal.
"""

from typing import NamedTuple

from ..arithmetic import EXACT_LOGS, log2
from ..contract import Array, Targets
from ..intrinsics import bits_of, choose, holds_integers, keep_scalar
from ..jit import inline
from .histogram import read_cell
from .records import Scratch, Totals

NO_SCORE = -1


class Terms(NamedTuple):
    """What all the cuts of a node share."""

    totals: Totals
    present: int
    by_class: bool  # score class by class; otherwise as numbers, which two classes under Gini also are
    entropy: bool
    min_rows: int
    min_weight: int


class Cuts(NamedTuple):
    """The cuts after bins[first] to bins[last]. The left side starts at bins[begin]."""

    bins: Array
    place: int  # of the column in `scratch.cells`
    begin: int
    first: int
    last: int


@inline
def target_sum(targets: Targets, high: int, low: int) -> float:
    if holds_integers(targets.values) or holds_integers(targets.weights):
        return float(low)
    return float(high) * 2.0**32 + float(low)


@inline
def read_as_numbers(targets: Targets, scratch: Scratch, place: int) -> Totals:
    """One bin's totals, with the second of two classes as a target of 1."""
    if not holds_integers(targets.values):
        return read_cell(targets, scratch.cells, place)
    zeros = read_cell(targets, scratch.cells, scratch.present[0] * scratch.stride + place)
    ones = read_cell(targets, scratch.cells, scratch.present[1] * scratch.stride + place)
    return Totals(zeros.rows + ones.rows, zeros.weight + ones.weight, 0, ones.weight)


@inline
def allowed(terms: Terms, rows: int, weight: int) -> bool:
    enough_rows = min(rows, terms.totals.rows - rows) >= terms.min_rows
    return enough_rows & (min(weight, terms.totals.weight - weight) >= terms.min_weight)


@inline
def scan_numbers(targets: Targets, scratch: Scratch, terms: Terms, cuts: Cuts) -> tuple[int, int, int]:
    """The first best cut: the bits of its score or NO_SCORE, its position, and the rows on its left."""
    totals = terms.totals
    rows, weight, high, low = 0, 0, 0, 0
    best, best_at, best_rows = NO_SCORE, 0, 0
    for j in range(cuts.begin, cuts.last + 1):
        cell = read_as_numbers(targets, scratch, cuts.place + cuts.bins[j])
        rows, weight, high, low = rows + cell.rows, weight + cell.weight, high + cell.high, low + cell.low
        left, right = float(weight), float(totals.weight - weight)
        difference = (
            target_sum(targets, high, low) * right - target_sum(targets, totals.high - high, totals.low - low) * left
        )
        score = bits_of(difference * difference / (left * right))
        score = choose(allowed(terms, rows, weight) & (j >= cuts.first), score, NO_SCORE)
        better = score > best
        best, best_at, best_rows = choose(better, score, best), choose(better, j, best_at), choose(better, rows, best_rows)
    return best, best_at, best_rows


@inline
def entropy_term(scratch: Scratch, weight: int) -> float:
    return scratch.entropy_terms[weight] if weight < EXACT_LOGS else float(weight) * log2(float(weight))


@inline
def entropy_change(scratch: Scratch, left: int, total: int) -> float:
    return entropy_term(scratch, total) - (entropy_term(scratch, left) + entropy_term(scratch, total - left))


@inline
def scan_classes(targets: Targets, scratch: Scratch, terms: Terms, cuts: Cuts) -> tuple[int, int, int]:
    """As `scan_numbers`, adding the classes' scores in their order."""
    for p in range(terms.present):
        keep_scalar()
        scratch.left_weights[p] = 0
    rows, weight = 0, 0
    best, best_at, best_rows = NO_SCORE, 0, 0
    for j in range(cuts.begin, cuts.last + 1):
        place = cuts.place + cuts.bins[j]
        for p in range(terms.present):
            keep_scalar()
            cell = read_cell(targets, scratch.cells, scratch.present[p] * scratch.stride + place)
            scratch.left_weights[p] += cell.weight
            rows, weight = rows + cell.rows, weight + cell.weight
        if j < cuts.first or not allowed(terms, rows, weight):
            continue
        if terms.entropy:
            total = entropy_change(scratch, weight, terms.totals.weight)
            for p in range(terms.present):
                total -= entropy_change(scratch, scratch.left_weights[p], scratch.class_weights[p])
            total = total if total > 0.0 else 0.0
        else:
            total, left, right = 0.0, float(weight), float(terms.totals.weight - weight)
            for p in range(terms.present):
                keep_scalar()
                on_left = scratch.left_weights[p]
                difference = float(on_left) * right - float(scratch.class_weights[p] - on_left) * left
                total += difference * difference
            total /= left * right
        score = bits_of(total)
        better = score > best
        best, best_at, best_rows = choose(better, score, best), choose(better, j, best_at), choose(better, rows, best_rows)
    return best, best_at, best_rows


@inline
def gain_of(targets: Targets, terms: Terms, score: float) -> float:
    """The drop in weight * impurity, in the node's integer units."""
    if terms.entropy:
        return score
    both_classes = 2.0 if holds_integers(targets.values) and not terms.by_class else 1.0
    return both_classes * score / float(terms.totals.weight)
