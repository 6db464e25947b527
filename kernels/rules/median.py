"""CART's rule for the absolute error: the drop in the weighted distance of the targets from their median.

No histogram gives a median, so the rule reads the node's rows, which it sorts by each target once. As a cut moves
along a column's bins, each side's median moves along those rows. Targets and weights are made whole numbers for each
node, so a cut's score is an exact integer. The CUDA twin finds the same integer by another way.
"""

from dataclasses import field
from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import LOW_HALF, exponent_above, ldexp
from ..contract import Array, BinnedTable, SplitParams, Targets
from ..cpu.categories import POSITION, CategoryOrder, bin_in_order
from ..cpu.columns import layout
from ..cpu.cuts import best_cut
from ..cpu.records import Entries, HistogramPool, OpenNode
from ..cpu.scan import NO_SCORE, ROWS, ColumnScan, Cuts, NodeStats, Split, left_sum, make_stats
from ..cpu.splitter import Splitter, split_rule
from ..cpu.statistics import weight_of
from ..host.sparse_bins import bin_at
from ..intrinsics import bits_of, choose, from_index, keep_scalar
from ..jit import inline, subroutine
from .impurity import Impurity, target_stats
from .vector import MOST_SCALING, find_ranges

WEIGHT_BITS, ERROR_BITS = 30, 60  # of the total of a node's weights, and of its weighted targets
TARGET_BITS = 52
_LAST = 2**63 - 1


class SortedRows(NamedTuple):
    """A node's rows in the order of one target. In the scratch, each array has those of all targets, end to end."""

    rows: Array  # uint32
    weights: Array  # uint32
    targets: Array  # int64
    bins: Array  # uint16: of the column at hand


class MedianScratch(NamedTuple):
    sorted_rows: SortedRows
    lows: Array  # float64 [outputs]
    highs: Array
    wholes: Array  # int64 [outputs * 5]: the node's Side
    keys: Array  # int64 [2 * rows]: for sorting
    positions: Array  # uint32 [rows]: for each sorted row, the first cut that has it on the left
    grouped: Array  # uint32 [rows]: the sorted rows, by position
    by_bin: Array  # int64 [2 * (bins + 1)]


class MedianStats(NamedTuple):
    scratch: MedianScratch
    order: CategoryOrder
    exponent: int  # an error is in units of this power of two, times those of the node's weights


class Side(NamedTuple):
    """Some of a node's sorted rows."""

    weight: int
    total: int  # of their weighted targets
    median: int  # a place among the sorted rows
    weight_under: int  # of those before that place
    total_under: int


@inline
def merge_sort(items: Array, spare: Array, count: int) -> Array:
    """Without branches. Returns whichever of the two arrays has the result."""
    width = 1
    while width < count:
        for start in range(0, count, 2 * width):
            a, b, stop = start, min(start + width, count), min(start + 2 * width, count)
            middle = b
            for at in range(start, stop):
                first, second = choose(a < middle, items[a], _LAST), choose(b < stop, items[b], _LAST)
                spare[at], a, b = min(first, second), a + (first < second), b + (first >= second)
        items, spare, width = spare, items, 2 * width
    return items


@inline
def sorted_by(scratch: MedianScratch, output: int, count: int) -> SortedRows:
    every, at = scratch.sorted_rows, output * count
    return SortedRows(
        from_index(every.rows, at),
        from_index(every.weights, at),
        from_index(every.targets, at),
        from_index(every.bins, at),
    )


@inline
def with_median(side: Side, own: SortedRows, positions: Array, cut: int, is_left: bool) -> Side:
    """Move the median until neither the side's rows before it nor those after it have over half its weight."""
    at, under, total_under = side.median, side.weight_under, side.total_under
    while 2 * under > side.weight:
        at -= 1
        weight = own.weights[at] * ((positions[at] <= cut) == is_left)
        under, total_under = under - weight, total_under - weight * own.targets[at]
    while True:
        weight = own.weights[at] * ((positions[at] <= cut) == is_left)
        if 2 * (under + weight) >= side.weight:
            return Side(side.weight, side.total, at, under, total_under)
        under, total_under, at = under + weight, total_under + weight * own.targets[at], at + 1


@inline
def with_row(side: Side, at: int, weight: int, term: int) -> Side:
    """After the sorted row at this place has joined it. One that leaves has a negative weight and term."""
    mask = -int(at < side.median)
    under, total_under = side.weight_under + (weight & mask), side.total_under + (term & mask)
    return Side(side.weight + weight, side.total + term, side.median, under, total_under)


@inline
def error_of(side: Side, own: SortedRows) -> int:
    return own.targets[side.median] * (2 * side.weight_under - side.weight) + side.total - 2 * side.total_under


@inline
def group_by_position(stats: MedianStats, scan: ColumnScan, cuts: Cuts, own: SortedRows, count: int) -> None:
    """Fill in `positions` and `grouped`. Missing values that stay on the right come after the last cut."""
    scratch, cursors = stats.scratch, from_index(stats.scratch.by_bin, scan.occupied[cuts.bins - 1] + 1)
    for j in range(cuts.bins):
        keep_scalar()
        position = j if j >= cuts.begin else cuts.bins
        scratch.by_bin[bin_in_order(scan, stats.order, cuts, j)] = position
        cursors[position] = left_sum(scan, cuts, ROWS, position - 1)
    for i in range(count):
        keep_scalar()
        position = scratch.positions[i] = scratch.by_bin[own.bins[i]]
        scratch.grouped[cursors[position]] = i
        cursors[position] += 1


@subroutine
def add_drops(stats: MedianStats, scan: ColumnScan, cuts: Cuts, output: int, count: int) -> None:
    """Add one target's drops in error to the cuts' scores."""
    scratch, own = stats.scratch, sorted_by(stats.scratch, output, count)
    group_by_position(stats, scan, cuts, own, count)
    whole = from_index(scratch.wholes, 5 * output)
    left, right = Side(0, 0, whole[2], 0, 0), Side(whole[0], whole[1], whole[2], whole[3], whole[4])
    unsplit, moved = error_of(right, own), 0
    for j in range(cuts.first, cuts.last + 1):
        for k in range(moved, left_sum(scan, cuts, ROWS, j)):
            keep_scalar()
            at = scratch.grouped[k] + 0
            weight, term = own.weights[at] + 0, own.weights[at] * own.targets[at]
            left, right = with_row(left, at, weight, term), with_row(right, at, -weight, -term)
        moved = left_sum(scan, cuts, ROWS, j)
        left = with_median(left, own, scratch.positions, j, True)
        right = with_median(right, own, scratch.positions, j, False)
        scan.scores[j] += float(unsplit - error_of(left, own) - error_of(right, own))


@inline
def sort_rows(
    rule: "Median", scratch: MedianScratch, entries: Entries, node: OpenNode, output: int, shift: int, factor: float
) -> None:
    """Fill in the node's sorted rows and its Side, for one target."""
    count = node.stop - node.start
    own, whole = sorted_by(scratch, output, count), from_index(scratch.wholes, 5 * output)
    for i in range(count):
        keep_scalar()
        scratch.keys[i] = (rule.ranks[entries.rows[node.start + i] * rule.outputs + output] + 0) << 32 | i
    keys, side = merge_sort(scratch.keys, from_index(scratch.keys, count), count), Side(0, 0, 0, 0, 0)
    for i in range(count):
        keep_scalar()
        entry = node.start + (keys[i] & LOW_HALF)
        row, weight = entries.rows[entry], max(weight_of(entries.statistics[entry]) >> shift, 1)
        target = int((rule.targets[row * rule.outputs + output] - scratch.lows[output]) * factor + 0.5)
        own.rows[i], own.weights[i], own.targets[i], scratch.positions[i] = row, weight, target, 0
        side = with_row(side, i, weight, weight * target)
    whole[0], whole[1], whole[2], whole[3], whole[4] = with_median(side, own, scratch.positions, 0, True)


@split_rule
class Median(Impurity):
    targets: Array = field(kw_only=True)  # float64 [rows * outputs]: over 2^exponent, from -1 to 1
    ranks: Array = field(kw_only=True)  # int32 [rows * outputs]: how many rows have a lower value of that target
    outputs: int = 1
    exponent: int = 0

    name = "median"
    shardable = False

    @property
    def entry_words(self) -> int:  # type: ignore[override]
        return self.outputs

    @property
    def bin_words(self) -> int:  # type: ignore[override]
        return 3 + self.outputs

    def node_words(self, columns: int) -> int:
        return self.outputs

    def make_scratch(self, table: BinnedTable, bins: int) -> Any:
        kinds = np.uint32, np.uint32, np.int64, np.uint16
        return MedianScratch(
            sorted_rows=SortedRows(*(np.empty(self.outputs * table.rows, kind) for kind in kinds)),
            lows=np.empty(self.outputs),
            highs=np.empty(self.outputs),
            wholes=np.empty(5 * self.outputs, np.int64),
            keys=np.empty(2 * table.rows + 1, np.int64),  # a merge reads one past its end
            positions=np.empty(table.rows, np.uint32),
            grouped=np.empty(table.rows, np.uint32),
            by_bin=np.empty(2 * (bins + 1), np.int64),
        )

    def node_stats(
        self, splitter: Splitter, entries: Entries, pool: HistogramPool, node: OpenNode
    ) -> tuple[NodeStats, bool]:
        weight, scratch = target_stats(splitter, entries, pool, node)[0].weight, splitter.rule_scratch
        widest = find_ranges(self.targets, self.outputs, entries, node, scratch.lows, scratch.highs)
        shift = max(exponent_above(float(weight)) - WEIGHT_BITS, 0)
        bits = min(ERROR_BITS - exponent_above(float((weight >> shift) + node.stop - node.start)), TARGET_BITS)
        scaling = min(bits - exponent_above(widest), MOST_SCALING)
        for output in range(self.outputs if widest > 0.0 else 0):
            sort_rows(self, scratch, entries, node, output, shift, ldexp(1.0, scaling))
        own = MedianStats(scratch, splitter.order, self.exponent + shift - scaling)
        return make_stats(splitter.params, node, weight, 1, own), widest > 0.0

    def search_column(
        self, splitter: Splitter, stats: NodeStats, node: OpenNode, column: int, count: int, best: Split
    ) -> Split:
        table, every = splitter.table, stats.of_rule.scratch.sorted_rows
        bins = layout(table, splitter.drawn.line_bytes, stats.rows, 1)
        for i in range(self.outputs * stats.rows):
            keep_scalar()
            every.bins[i] = bin_at(table, table.sparse, bins, every.rows[i] + 0, column)
        return best_cut(self, splitter, stats, node, column, count, best)

    def split_gain(self, params: SplitParams, stats: NodeStats, node: OpenNode, split: Split) -> float:
        exponent = stats.of_rule.exponent + node.weight_exponent - params.gain_exponent
        return ldexp(split.score / float(self.outputs), exponent)

    def score_cuts(self, targets: Targets, scan: ColumnScan, stats: NodeStats, cuts: Cuts) -> float:
        for j in range(cuts.first, cuts.last + 1):
            scan.scores[j] = 0.0
        for output in range(self.outputs if cuts.first <= cuts.last else 0):
            add_drops(stats.of_rule, scan, cuts, output, stats.rows)
        best = NO_SCORE
        for j in range(cuts.first, cuts.last + 1):
            keep_scalar()
            best = max(best, scan.scores[j])
        return best

    def category_orders(
        self, targets: Targets, scan: ColumnScan, stats: NodeStats, count: int, best_merit: float
    ) -> int:
        return self.outputs

    def key_categories(
        self, targets: Targets, scan: ColumnScan, order: CategoryOrder, stats: NodeStats, count: int, which: int
    ) -> None:
        """By the mean rank of one target, which outliers hardly move."""
        own, sums = sorted_by(stats.of_rule.scratch, which, stats.rows), stats.of_rule.scratch.by_bin
        for j in range(count):
            keep_scalar()
            sums[2 * scan.occupied[j]] = sums[2 * scan.occupied[j] + 1] = 0
        for i in range(stats.rows):
            keep_scalar()
            sums[2 * own.bins[i]] += own.weights[i] + 0
            sums[2 * own.bins[i] + 1] += (own.weights[i] + 0) * self.ranks[own.rows[i] * self.outputs + which]
        for j in range(count):
            keep_scalar()
            mean = float(sums[2 * scan.occupied[j] + 1]) / float(sums[2 * scan.occupied[j]])
            order.keys[j] = (bits_of(mean) & ~POSITION) | j
