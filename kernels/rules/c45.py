"""C4.5's rule, in real weights and with its own tolerances. docs/textbook.md states it."""

import numpy as np

from ..arithmetic import EXACT_LOGS, ldexp, log2
from ..contract import LEAF, MISSING_BIN
from ..cpu.columns import bin_count
from ..cpu.records import Entries, HistogramPool, OpenNode
from ..cpu.scan import WEIGHT, ColumnScan, NodeStats, Split, class_between, no_split, sum_between
from ..cpu.splitter import Splitter, split_rule
from ..intrinsics import keep_scalar
from ..jit import inline
from .impurity import Impurity, target_stats
from .textbook import with_every_category

TOLERANCE = 1e-6  # closer numbers are taken as equal
LEAST_GAP = 1e-5  # a cut lies only between values further apart than this
AVERAGE_SLACK = 1e-3  # a gain this far under the average still counts as reaching it
MOST_LEAST_SIDE = 25.0  # caps the weight that is asked of each side of a cut
GAIN, RATIO, LOWER_BIN, UPPER_BIN, COLUMN_WORDS = range(5)  # what is noted of each column, in Splitter.rule_scratch
_UNUSABLE = -np.inf


@inline
def information_term(scan: ColumnScan, weight: float) -> float:
    if weight < EXACT_LOGS and float(int(weight)) == weight:
        return scan.entropy_terms[int(weight)]
    return weight * log2(weight) if weight >= TOLERANCE else 0.0


@inline
def weight_between(scan: ColumnScan, unit: float, start: int, stop: int) -> float:
    return float(sum_between(scan, WEIGHT, start, stop)) * unit


@inline
def information(scan: ColumnScan, stats: NodeStats, unit: float, start: int, stop: int) -> float:
    """Weight * entropy of the classes in the occupied bins start:stop."""
    total = information_term(scan, weight_between(scan, unit, start, stop))
    for p in range(stats.present):
        keep_scalar()
        total -= information_term(scan, float(class_between(scan, stats, p, start, stop)) * unit)
    return total


@inline
def gain_per_weight(drop: float, known: float, weight: float) -> float:
    return 0.0 if abs(known / weight * drop) < TOLERANCE else drop / weight


@split_rule
class C45(Impurity):
    """It goes with real weights, which hold the rows' fractions."""

    entropy: bool = True
    least_weight: float = 2.0  # of two branches
    many_categories: float = np.inf  # a column with this many stays out of the average gain

    name = "c45"
    multiway = fractional = True
    shardable = False

    def node_words(self, columns: int) -> int:
        return COLUMN_WORDS * columns

    def node_stats(
        self, splitter: Splitter, entries: Entries, pool: HistogramPool, node: OpenNode
    ) -> tuple[NodeStats, bool]:
        """A node must be heavy and mixed enough."""
        stats, varied = target_stats(splitter, entries, pool, node)
        for column in range(splitter.table.columns):
            splitter.rule_scratch[COLUMN_WORDS * column + GAIN] = _UNUSABLE
        unit, majority = ldexp(1.0, node.weight_exponent), 0
        for p in range(stats.present):
            majority = max(majority, splitter.scan.classes.weights[p])
        too_light = 2.0 * self.least_weight - float(stats.weight) * unit > TOLERANCE
        return stats, varied and not too_light and float(stats.weight - majority) * unit >= TOLERANCE

    def columns_to_try(self, splitter: Splitter, node: OpenNode) -> int:
        return splitter.params.max_features

    def search_column(
        self, splitter: Splitter, stats: NodeStats, node: OpenNode, column: int, count: int, best: Split
    ) -> Split:
        """Only note the column's gain, ratio and best cut, if it is usable. The choice needs those of all columns."""
        table, scan, notes, at = splitter.table, splitter.scan, splitter.rule_scratch, COLUMN_WORDS * column
        bins, unit = scan.occupied, ldexp(1.0, node.weight_exponent)
        begin = int(bins[0] == MISSING_BIN)
        weight, known = float(stats.weight) * unit, weight_between(scan, unit, begin, count)
        whole, gain, sides = information(scan, stats, unit, begin, count), 0.0, 0.0
        if table.categorical[column]:
            parts, heavy = 0.0, 0
            for j in range(begin, count):
                branch = weight_between(scan, unit, j, j + 1)
                parts += information(scan, stats, unit, j, j + 1)
                sides += information_term(scan, branch)
                heavy += self.least_weight - branch < TOLERANCE
            if heavy < 2:
                return best
            gain = gain_per_weight(whole - parts, known, weight)
        else:
            least = 0.1 * known / float(splitter.targets.slots)
            if least - self.least_weight < TOLERANCE:
                least = self.least_weight
            elif least - MOST_LEAST_SIDE > TOLERANCE:
                least = MOST_LEAST_SIDE
            candidates, offset = 0, table.offsets[column]
            for j in range(begin + 1, count):
                left, right = weight_between(scan, unit, begin, j), weight_between(scan, unit, j, count)
                apart = table.highest[offset + bins[j - 1]] + LEAST_GAP < table.lowest[offset + bins[j]]
                if apart and least - min(left, right) < TOLERANCE:
                    candidates += 1
                    parts = information(scan, stats, unit, begin, j) + information(scan, stats, unit, j, count)
                    own = gain_per_weight(whole - parts, known, weight)
                    if own - gain > TOLERANCE:
                        gain, sides = own, information_term(scan, left) + information_term(scan, right)
                        notes[at + LOWER_BIN], notes[at + UPPER_BIN] = bins[j - 1], bins[j]
            gain -= log2(float(max(candidates, 1))) / weight  # the charge for the choice of cut
            if gain < TOLERANCE:
                return best
        unknown = weight_between(scan, unit, 0, begin)
        split_information = information_term(scan, weight) - sides - information_term(scan, unknown)
        notes[at + GAIN] = gain
        notes[at + RATIO] = 0.0 if abs(split_information) < TOLERANCE else gain / (split_information / weight)
        return best

    def finish_split(
        self, splitter: Splitter, entries: Entries, stats: NodeStats, node: OpenNode, best: Split
    ) -> Split:
        """The best ratio among the columns of at least average gain."""
        table, notes = splitter.table, splitter.rule_scratch
        total, counted = 0.0, 0
        for column in range(table.columns):
            gain = notes[COLUMN_WORDS * column + GAIN]
            many = table.categorical[column] and float(bin_count(table, column) - 1) >= self.many_categories
            if gain != _UNUSABLE and not many:
                total, counted = total + gain, counted + 1
        if counted == 0:
            return no_split()
        least = total / float(counted) - AVERAGE_SLACK
        for column in range(table.columns):
            at = COLUMN_WORDS * column
            if notes[at + GAIN] >= least and notes[at + RATIO] - max(best.merit, 0.0) > TOLERANCE:
                lower, upper = int(notes[at + LOWER_BIN]), int(notes[at + UPPER_BIN])
                best = Split(notes[at + RATIO], 0.0, column, lower, upper, False, 0, 0)
        if best.feature == LEAF or not table.categorical[best.feature]:
            return best
        return with_every_category(splitter, entries, node, best, False)
