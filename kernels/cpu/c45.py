"""C4.5's choice of a split, in real weights and with its own tolerances. docs/textbook.md states the rules."""

from typing import Any

import numpy as np

from ..arithmetic import EXACT_LOGS, ldexp, log2
from ..contract import AVERAGE_SLACK, C45, LEAST_GAP, MISSING_BIN, MOST_LEAST_SIDE, TOLERANCE, BinnedTable, Targets
from ..intrinsics import keep_scalar
from ..jit import inline
from .columns import bin_count
from .gain import WEIGHT, Split, Terms, class_between, no_split, sum_between
from .records import Scratch

UNUSABLE = -np.inf


@inline
def information_term(scratch: Scratch, weight: float) -> float:
    if weight < EXACT_LOGS and float(int(weight)) == weight:
        return scratch.entropy_terms[int(weight)]
    return weight * log2(weight) if weight >= TOLERANCE else 0.0


@inline
def weight_between(scratch: Scratch, unit: float, start: int, stop: int) -> float:
    return float(sum_between(scratch, WEIGHT, start, stop)) * unit


@inline
def information(scratch: Scratch, terms: Terms, unit: float, start: int, stop: int) -> float:
    """Weight * entropy of the classes in the occupied bins start:stop."""
    total = information_term(scratch, weight_between(scratch, unit, start, stop))
    for p in range(terms.present):
        keep_scalar()
        total -= information_term(scratch, float(class_between(scratch, terms, p, start, stop)) * unit)
    return total


@inline
def gain_per_weight(drop: float, known: float, weight: float) -> float:
    return 0.0 if abs(known / weight * drop) < TOLERANCE else drop / weight


@inline
def start_evaluating(table: BinnedTable, c45: C45, scratch: Scratch, terms: Terms, node: Any) -> bool:
    """Whether the node is heavy and mixed enough to split."""
    for column in range(table.columns):
        scratch.column_gains[column] = UNUSABLE
    unit, majority = ldexp(1.0, node.weight_exponent), 0
    for p in range(terms.present):
        majority = max(majority, scratch.class_weights[p])
    too_light = 2.0 * c45.least_weight - float(terms.weight) * unit > TOLERANCE
    return not too_light and float(terms.weight - majority) * unit >= TOLERANCE


@inline
def evaluate_column(
    table: BinnedTable, targets: Targets, c45: C45, scratch: Scratch, terms: Terms, node: Any, column: int, count: int
) -> None:
    """Note the gain, ratio and best cut of a column with `count` occupied bins, if it is usable."""
    bins, unit = scratch.occupied, ldexp(1.0, node.weight_exponent)
    begin = int(bins[0] == MISSING_BIN)
    weight, known = float(terms.weight) * unit, weight_between(scratch, unit, begin, count)
    whole, gain, sides = information(scratch, terms, unit, begin, count), 0.0, 0.0
    if table.categorical[column]:
        parts, heavy = 0.0, 0
        for j in range(begin, count):
            branch = weight_between(scratch, unit, j, j + 1)
            parts += information(scratch, terms, unit, j, j + 1)
            sides += information_term(scratch, branch)
            heavy += c45.least_weight - branch < TOLERANCE
        if heavy < 2:
            return
        gain = gain_per_weight(whole - parts, known, weight)
    else:
        least = 0.1 * known / float(targets.slots)
        if least - c45.least_weight < TOLERANCE:
            least = c45.least_weight
        elif least - MOST_LEAST_SIDE > TOLERANCE:
            least = MOST_LEAST_SIDE
        candidates, offset = 0, table.offsets[column]
        for j in range(begin + 1, count):
            left, right = weight_between(scratch, unit, begin, j), weight_between(scratch, unit, j, count)
            apart = table.highest[offset + bins[j - 1]] + LEAST_GAP < table.lowest[offset + bins[j]]
            if apart and least - min(left, right) < TOLERANCE:
                candidates += 1
                parts = information(scratch, terms, unit, begin, j) + information(scratch, terms, unit, j, count)
                own = gain_per_weight(whole - parts, known, weight)
                if own - gain > TOLERANCE:
                    gain, sides = own, information_term(scratch, left) + information_term(scratch, right)
                    scratch.column_cuts[2 * column], scratch.column_cuts[2 * column + 1] = bins[j - 1], bins[j]
        gain -= log2(float(max(candidates, 1))) / weight  # the charge for the choice of cut
        if gain < TOLERANCE:
            return
    unknown = weight_between(scratch, unit, 0, begin)
    split_information = information_term(scratch, weight) - sides - information_term(scratch, unknown)
    scratch.column_gains[column] = gain
    scratch.column_ratios[column] = 0.0 if abs(split_information) < TOLERANCE else gain / (split_information / weight)


@inline
def choose_column(table: BinnedTable, c45: C45, scratch: Scratch) -> Split:
    """The best ratio among the columns of at least average gain."""
    total, counted, best = 0.0, 0, no_split()
    for column in range(table.columns):
        many = table.categorical[column] and float(bin_count(table, column) - 1) >= c45.many_categories
        if scratch.column_gains[column] != UNUSABLE and not many:
            total, counted = total + scratch.column_gains[column], counted + 1
    if counted == 0:
        return best
    least = total / float(counted) - AVERAGE_SLACK
    for column in range(table.columns):
        if scratch.column_gains[column] >= least and scratch.column_ratios[column] - max(best.merit, 0.0) > TOLERANCE:
            lower, upper = scratch.column_cuts[2 * column], scratch.column_cuts[2 * column + 1]
            best = Split(scratch.column_ratios[column], 0.0, column, lower, upper, False, 0, 0)
    return best
