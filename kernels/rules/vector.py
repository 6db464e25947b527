"""CART's rule for several targets: the mean of their drops in impurity.

An entry has room for one target, so the stages only count rows and weights, and this rule reads its own targets by
row. It sums them into a histogram of its own for each column that a node searches. Each target has one slot there, or
one for each of its classes. The terms are whole numbers that total under 2^52, so their float sums are exact.
"""

from dataclasses import field
from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import LOG_2, exponent_above, ldexp
from ..contract import Array, BinnedTable, SplitParams, Targets
from ..cpu.categories import POSITION, CategoryOrder, bin_in_order, in_bin
from ..cpu.columns import layout
from ..cpu.cuts import best_cut
from ..cpu.records import Entries, HistogramPool, OpenNode
from ..cpu.scan import NO_SCORE, WEIGHT, ColumnScan, Cuts, NodeStats, Split, left_sum, make_stats
from ..cpu.splitter import Splitter, split_rule
from ..cpu.statistics import weight_of
from ..host.sparse_bins import bin_at
from ..intrinsics import bits_of, from_index, keep_scalar, prefetch
from ..jit import inline
from .impurity import Impurity, entropy_term, target_stats
from .poisson import poisson_gain

SUM_BITS = 51  # of a node's terms, before each is rounded up
MOST_SCALING = 1_000  # so that the power of two that scales them is a float64
AHEAD = 8  # entries whose targets are being fetched


class VectorScratch(NamedTuple):
    lows: Array  # float64 [outputs]: what is taken from each target
    totals: Array  # float64 [slots]: the node's sums
    left: Array  # float64 [slots]: those of a cut's left side
    cells: Array  # float64 [bins * slots]: those of the occupied bins of the column at hand


class VectorStats(NamedTuple):
    scratch: VectorScratch
    entries: Entries
    order: CategoryOrder
    scaling: int  # the terms are multiplied by this power of two
    factor: float


@inline
def find_ranges(targets: Array, outputs: int, entries: Entries, node: OpenNode, lows: Array, highs: Array) -> float:
    """Fill in the node's lowest and highest of each target. Returns the widest range."""
    for output in range(outputs):
        lows[output], highs[output] = np.inf, -np.inf
    for i in range(node.start, node.stop):
        own = from_index(targets, entries.rows[i] * outputs)
        for output in range(outputs):
            lows[output], highs[output] = min(lows[output], own[output]), max(highs[output], own[output])
    widest = 0.0
    for output in range(outputs):
        keep_scalar()
        widest = max(widest, highs[output] - lows[output])
    return widest


@inline
def add_terms(rule: "Vector", stats: VectorStats, i: int, sums: Array) -> None:
    """Add entry i to the slots. Rounding up keeps a positive term positive."""
    own = from_index(rule.targets, stats.entries.rows[i] * rule.outputs)
    weight = float(weight_of(stats.entries.statistics[i]))
    if rule.classes:
        for output in range(rule.outputs):
            keep_scalar()
            sums[int(own[output])] += np.ceil(weight * stats.factor)
    else:
        for output in range(rule.outputs):
            sums[output] += np.ceil(weight * ((own[output] - stats.scratch.lows[output]) * stats.factor))


@inline
def entropy_of(rule: "Vector", scan: ColumnScan, stats: VectorStats, weight: float) -> float:
    return float(rule.outputs) * entropy_term(scan, int(weight * stats.factor))


@inline
def score_sides(
    rule: "Vector", scan: ColumnScan, stats: VectorStats, whole: float, left_weight: float, right_weight: float
) -> float:
    """Of the cut whose left side is in `scratch.left`. `whole` is the node's weight * entropy, if that is needed."""
    lefts, totals, score = stats.scratch.left, stats.scratch.totals, 0.0
    if rule.entropy:
        parts = entropy_of(rule, scan, stats, left_weight) + entropy_of(rule, scan, stats, right_weight)
        for slot in range(rule.slots):
            keep_scalar()
            parts -= entropy_term(scan, int(lefts[slot])) + entropy_term(scan, int(totals[slot] - lefts[slot]))
        return max(whole - parts, 0.0)
    if rule.poisson:
        for slot in range(rule.slots):
            if not 0.0 < lefts[slot] < totals[slot]:
                return NO_SCORE
            score += poisson_gain(lefts[slot], totals[slot] - lefts[slot], left_weight, right_weight)
        return score
    for slot in range(rule.slots):
        keep_scalar()
        difference = lefts[slot] * right_weight - (totals[slot] - lefts[slot]) * left_weight
        score += difference * difference
    return score / (left_weight * right_weight)


@split_rule
class Vector(Impurity):
    # float64 [rows * outputs]: the slots of a row's classes; or its targets over 2^exponent, from -1 to 1
    targets: Array = field(kw_only=True)
    outputs: int = 1
    slots: int = 1
    exponent: int = 0
    classes: bool = False
    poisson: bool = False

    name = "vector"
    shardable = False

    @property
    def bin_words(self) -> int:  # type: ignore[override]
        return 2 * self.slots

    def node_words(self, columns: int) -> int:
        return self.outputs + self.slots

    def make_scratch(self, table: BinnedTable, bins: int) -> Any:
        return VectorScratch(*map(np.empty, (self.outputs, self.slots, self.slots, bins * self.slots)))

    def node_stats(
        self, splitter: Splitter, entries: Entries, pool: HistogramPool, node: OpenNode
    ) -> tuple[NodeStats, bool]:
        weight, scratch = target_stats(splitter, entries, pool, node)[0].weight, splitter.rule_scratch
        widest = largest = find_ranges(self.targets, self.outputs, entries, node, scratch.lows, scratch.left)
        for output in range(self.outputs if self.poisson else 0):
            keep_scalar()
            largest, scratch.lows[output] = max(largest, scratch.left[output]), 0.0
        scaling = SUM_BITS - exponent_above(float(weight))
        scaling = min(scaling, 0) if self.classes else min(scaling - exponent_above(largest), MOST_SCALING)
        own = VectorStats(scratch, entries, splitter.order, scaling, ldexp(1.0, scaling))
        for slot in range(self.slots):
            scratch.totals[slot] = 0.0
        for i in range(node.start, node.stop):
            add_terms(self, own, i, scratch.totals)
        return make_stats(splitter.params, node, weight, 1, own), widest > 0.0

    def search_column(
        self, splitter: Splitter, stats: NodeStats, node: OpenNode, column: int, count: int, best: Split
    ) -> Split:
        table, rows, cells = splitter.table, stats.of_rule.entries.rows, stats.of_rule.scratch.cells
        for j in range(count):
            cell = from_index(cells, splitter.scan.occupied[j] * self.slots)
            for slot in range(self.slots):
                cell[slot] = 0.0
        bins = layout(table, splitter.drawn.line_bytes, stats.rows, 1)
        for i in range(node.start, node.stop):
            prefetch(self.targets, rows[min(i + AHEAD, node.stop - 1)] * self.outputs)
            own_bin = bin_at(table, table.sparse, bins, rows[i] + 0, column)
            add_terms(self, stats.of_rule, i, from_index(cells, own_bin * self.slots))
        return best_cut(self, splitter, stats, node, column, count, best)

    def split_gain(self, params: SplitParams, stats: NodeStats, node: OpenNode, split: Split) -> float:
        drop, degree = split.score * (LOG_2 if self.poisson else 1.0), 1
        if not (self.entropy or self.poisson):
            drop, degree = split.score / float(stats.weight), 2
        exponent = degree * (self.exponent - stats.of_rule.scaling) + node.weight_exponent - params.gain_exponent
        return ldexp(drop / float(self.outputs), exponent)

    def score_cuts(self, targets: Targets, scan: ColumnScan, stats: NodeStats, cuts: Cuts) -> float:
        own, scratch, best = stats.of_rule, stats.of_rule.scratch, NO_SCORE
        whole = entropy_of(self, scan, own, float(stats.weight)) if self.entropy else 0.0
        for slot in range(self.slots):
            keep_scalar()
            scratch.left[slot] = 0.0
            whole -= entropy_term(scan, int(scratch.totals[slot])) if self.entropy else 0.0
        for j in range(cuts.begin, cuts.last + 1):
            cell = from_index(scratch.cells, bin_in_order(scan, own.order, cuts, j) * self.slots)
            for slot in range(self.slots):
                scratch.left[slot] += cell[slot]
            if j >= cuts.first:
                weight = left_sum(scan, cuts, WEIGHT, j)
                scan.scores[j] = score_sides(self, scan, own, whole, float(weight), float(stats.weight - weight))
                best = max(best, scan.scores[j])
        return best

    def category_orders(
        self, targets: Targets, scan: ColumnScan, stats: NodeStats, count: int, best_merit: float
    ) -> int:
        return self.slots

    def key_categories(
        self, targets: Targets, scan: ColumnScan, order: CategoryOrder, stats: NodeStats, count: int, which: int
    ) -> None:
        """By the mean of one slot."""
        for j in range(count):
            keep_scalar()
            part = stats.of_rule.scratch.cells[scan.occupied[j] * self.slots + which]
            order.keys[j] = (bits_of(part / float(in_bin(scan, WEIGHT, j))) & ~POSITION) | j
