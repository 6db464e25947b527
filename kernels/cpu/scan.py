"""One column of a node as running sums over its occupied bins, from which any cut's two sides can be read."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import WEIGHT_SLACK, entropy_terms, ldexp
from ..contract import LEAF, Array, Job, SplitParams, Targets
from ..intrinsics import holds_integers, keep_scalar, trailing_zeros
from ..jit import inline
from ..lanes import LANES, lanes_equal, load_sides, load_small_sides
from .histogram import LocalHistogram, packs_rows, read_cell, take_cell
from .records import OpenNode
from .statistics import ClassTally, make_class_tally

NO_SCORE = -1.0
# The lines of ColumnScan.sums. Place j of a line is the sum over the first j bins, so place 0 stays 0.
# The targets take a line for each class present or, in regression, one for the low half and one for the high.
ROWS, WEIGHT, FIRST_TARGET = 0, 1, 2


class ColumnScan(NamedTuple):
    occupied: Array  # int64 [bins]: the column's occupied bins, ascending
    sums: Array  # int64 [2 * lines * line_stride]: running sums over them, then the same in a CategoryOrder
    line_stride: int
    scores: Array  # float64 [bins]: of the cut after each
    classes: ClassTally  # of the node
    entropy_terms: Array


def make_column_scan(job: Job, bins: int) -> ColumnScan:
    lines, line_stride = FIRST_TARGET + max(job.targets.slots, 2), bins + LANES
    return ColumnScan(
        occupied=np.empty(bins, np.int64),
        sums=np.zeros(2 * lines * line_stride, np.int64),
        line_stride=line_stride,
        scores=np.zeros(bins),
        classes=make_class_tally(job.targets.slots),
        entropy_terms=entropy_terms() if job.rule.entropy else np.empty(0),
    )


class NodeStats(NamedTuple):
    """What all the cuts of a node share, in its integer units."""

    rows: int
    weight: int
    present: int  # classes; 1 in regression
    min_rows: int  # of each side
    min_weight: int
    of_rule: Any  # whatever else the split rule has worked out


class Cuts(NamedTuple):
    """The cuts after bins `first` to `last` of the occupied `bins`. The left side starts at bin `begin`."""

    sums: int  # where the running sums start in ColumnScan.sums
    bins: int
    begin: int
    first: int
    last: int


class Candidate(NamedTuple):
    """The best of some Cuts."""

    merit: float
    score: float
    column: int
    at: int  # -1 for the first that has this score


class Split(NamedTuple):
    """A candidate, with the fields of NODE. Its `size` categories are in CategoryOrder.chosen."""

    merit: float  # what candidates are ranked by
    score: float
    feature: int
    lower_bin: int
    upper_bin: int
    missing_left: bool
    size: int
    left_weight: int  # of a cut of a numeric column


@inline
def make_stats(params: SplitParams, node: OpenNode, weight: int, present: int, of_rule: Any) -> NodeStats:
    min_weight = 0
    if params.min_weight_leaf > 0.0:
        min_weight = math.ceil(min(ldexp(params.min_weight_leaf, -node.weight_exponent) * WEIGHT_SLACK, 2.0**62))
    return NodeStats(node.stop - node.start, weight, present, params.min_samples_leaf, min_weight, of_rule)


@inline
def no_split() -> Split:
    return Split(NO_SCORE, NO_SCORE, LEAF, 0, 0, False, 0, 0)


@inline
def has_high_half(targets: Targets) -> bool:
    return not holds_integers(targets.values) and not packs_rows(targets)


@inline
def first_scored(stats: NodeStats) -> int:
    """Of two classes, each gives the same Gini score and the same order of categories: the second serves."""
    return 1 if stats.present == 2 else 0


@inline
def take_sums(targets: Targets, local: LocalHistogram, scan: ColumnScan, present: int, place: int, count: int) -> None:
    """Turn a column's occupied cells into running sums, and clear them."""
    sums, line = scan.sums, scan.line_stride
    rows, weight, high, low = 0, 0, 0, 0
    if not holds_integers(targets.values):
        for j in range(count):
            cell = take_cell(targets, local.cells, place + scan.occupied[j])
            rows, weight, high, low = rows + cell.rows, weight + cell.weight, high + cell.high, low + cell.low
            sums[j + 1], sums[WEIGHT * line + j + 1], sums[FIRST_TARGET * line + j + 1] = rows, weight, low
            if has_high_half(targets):
                sums[(FIRST_TARGET + 1) * line + j + 1] = high
    elif present == 2:
        zeros, ones = scan.classes.present[0] * local.stride + place, scan.classes.present[1] * local.stride + place
        for j in range(count):
            occupied = scan.occupied[j]
            zero = take_cell(targets, local.cells, zeros + occupied)
            one = take_cell(targets, local.cells, ones + occupied)
            rows, weight, low = rows + zero.rows + one.rows, weight + zero.weight + one.weight, low + one.weight
            sums[j + 1], sums[WEIGHT * line + j + 1], sums[(FIRST_TARGET + 1) * line + j + 1] = rows, weight, low
    else:
        for j in range(count):
            occupied = place + scan.occupied[j]
            for p in range(present):
                keep_scalar()
                cell = take_cell(targets, local.cells, scan.classes.present[p] * local.stride + occupied)
                rows, weight, at = rows + cell.rows, weight + cell.weight, (FIRST_TARGET + p) * line + j
                sums[at + 1] = sums[at] + cell.weight
            sums[j + 1], sums[WEIGHT * line + j + 1] = rows, weight


@inline
def read_sums(targets: Targets, scan: ColumnScan, cells: Array, first: int, bins: int) -> int:
    """Without classes: list the occupied ones of a pooled column's bins, with their running sums. Returns how many."""
    sums, line = scan.sums, scan.line_stride
    rows, weight, high, low, count = 0, 0, 0, 0, 0
    for b in range(bins):
        cell = read_cell(targets, cells, first + b)
        rows, weight, high, low = rows + cell.rows, weight + cell.weight, high + cell.high, low + cell.low
        sums[count + 1], sums[WEIGHT * line + count + 1], sums[FIRST_TARGET * line + count + 1] = rows, weight, low
        if has_high_half(targets):
            sums[(FIRST_TARGET + 1) * line + count + 1] = high
        scan.occupied[count] = b
        count += cell.rows > 0
    return count


@inline
def left_sum(scan: ColumnScan, cuts: Cuts, line: int, j: int) -> int:
    """A line's sum on the left of the cut after bin j."""
    start = cuts.sums + line * scan.line_stride
    return scan.sums[start + j + 1] - scan.sums[start + cuts.begin]


@inline
def sum_between(scan: ColumnScan, line: int, start: int, stop: int) -> int:
    """A line's sum over the occupied bins start:stop."""
    return scan.sums[line * scan.line_stride + stop] - scan.sums[line * scan.line_stride + start]


@inline
def class_between(scan: ColumnScan, stats: NodeStats, p: int, start: int, stop: int) -> int:
    """The same for the class present[p]. The first of two has no line."""
    if p < first_scored(stats):
        return sum_between(scan, WEIGHT, start, stop) - sum_between(scan, FIRST_TARGET + 1, start, stop)
    return sum_between(scan, FIRST_TARGET + p, start, stop)


@inline
def sides(scan: ColumnScan, cuts: Cuts, line: int, j: int, small: bool) -> Any:
    """A line's sums on the left and on the right of LANES cuts from j. `small` is a constant: all are under 2^51."""
    start = cuts.sums + line * scan.line_stride
    origin, total = scan.sums[start + cuts.begin], scan.sums[start + cuts.bins]
    if small:
        return load_small_sides(scan.sums, start + j + 1, origin, total)
    return load_sides(scan.sums, start + j + 1, origin, total)


@inline
def allowed_cuts(scan: ColumnScan, stats: NodeStats, cuts: Cuts) -> Cuts:
    """Drop from each end the cuts that leave a side too few rows or too little weight."""
    first, last = cuts.first, cuts.last
    if stats.min_rows > 1 or stats.min_weight > 0:
        while first <= last and (
            left_sum(scan, cuts, ROWS, first) < stats.min_rows or left_sum(scan, cuts, WEIGHT, first) < stats.min_weight
        ):
            first += 1
        while first <= last and (
            stats.rows - left_sum(scan, cuts, ROWS, last) < stats.min_rows
            or stats.weight - left_sum(scan, cuts, WEIGHT, last) < stats.min_weight
        ):
            last -= 1
    return Cuts(cuts.sums, cuts.bins, cuts.begin, first, last)


@inline
def first_cut_scoring(scan: ColumnScan, cuts: Cuts, score: float) -> int:
    j = cuts.first
    while not lanes_equal(scan.scores, j, score):
        j += LANES
    return j + trailing_zeros(lanes_equal(scan.scores, j, score))
