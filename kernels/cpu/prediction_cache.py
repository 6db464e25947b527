"""A booster's rows on the CPU: finding their leaves, the sums of each leaf, and the digits of its residuals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import ldexp, sort_key, vector_halves
from ..arrays import aligned, to_host
from ..byte_lanes import SWEPT_ROWS
from ..contract import (
    Array,
    BinnedTrees,
    BoostingRows,
    Gradients,
    GradientStats,
    GradientUpdate,
    RadixStep,
    SparseIndex,
)
from ..host.sparse_bins import first_not_under
from ..intrinsics import add_words, from_index, keep_scalar, prefetch_far
from ..jit import inline
from ..linking import Bound, record_of, stage
from ..objectives import OBJECTIVES
from ..plan import LEAF_WORDS, count_shift
from .gradients import SUM_WORDS, WORK_WORDS, GradientPass, Projection, RowArrays, project_gradients
from .records import Span, Tuning
from .statistics import fixed_weight
from .sweep import LABEL_BYTES
from .team import LINE_WORDS, LONG_PASS, Team, pass_rows
from .walk import WalkPlan, find_leaf_indices, make_plan

FETCHED_COLUMNS = 64  # a tree reads few of a wider table's


@inline
def add_to_leaves(
    rows: RowArrays, exponents: Array, output: int, first: int, size: int, words: Array, sums: Array
) -> None:
    """In two loops, of which the first vectorises."""
    at, factors = (
        output * rows.size + first,
        (ldexp(1.0, -exponents[2 * output]), ldexp(1.0, -exponents[2 * output + 1])),
    )
    for i in range(size):
        words[4 * i], words[4 * i + 1] = vector_halves(rows.gradients[at + i] * factors[0])
        words[4 * i + 2], words[4 * i + 3] = vector_halves(rows.hessians[at + i] * factors[1])
    for i in range(size):
        keep_scalar()
        if i & 7 == 0:
            prefetch_far(rows.gradients, at + size + i)
            prefetch_far(rows.hessians, at + size + i)
        place = rows.leaves[at + i] * LEAF_WORDS
        sums[np.uint64(place)] += rows.hessians[at + i] > 0.0
        add_words(sums, place + 1, (words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]))


class SparseColumns(NamedTuple):
    """The columns of a sparse table that some trees split. The trees number them in this order."""

    cells: SparseIndex
    numbers: Array  # int64 [columns]: in the table
    cursors: Array  # int64 [members * columns]: each one's next stored cell
    bins: Array  # [members * columns * SWEPT_ROWS]: a block of rows as a dense table


@inline
def leaves_of_block(
    own: "LeafPass", sparse: SparseColumns | None, member: int, rows: Span, follows: bool, labels: Array
) -> None:
    """Note the leaves of up to SWEPT_ROWS. `follows` says that this member's last block ended at their start."""
    columns, size = own.columns, own.rows.size
    if sparse is None:
        bins, stride, origin = own.by_column, size, 0
        # The next rows' bins lie in too many places for the processor to guess.
        for column in range(min(columns, FETCHED_COLUMNS)):
            for line in range(0, SWEPT_ROWS, 64):
                prefetch_far(bins, column * size + rows.stop + line)
    else:
        bins, stride, origin = from_index(sparse.bins, member * columns * SWEPT_ROWS), SWEPT_ROWS, rows.start
        index, cursors = sparse.cells, from_index(sparse.cursors, member * columns)
        for k in range(columns):
            column = sparse.numbers[k]
            start, end, zero = index.column_starts[column], index.column_starts[column + 1], index.zero_bins[column]
            at = cursors[k] if follows else first_not_under(index.rows, start, end, rows.start)
            for i in range(k * SWEPT_ROWS, (k + 1) * SWEPT_ROWS):
                bins[i] = zero
            while at < end and index.rows[at] < rows.stop:
                bins[k * SWEPT_ROWS + index.rows[at] - origin] = own.by_column[at]
                at += 1
            cursors[k] = at
    for output in range(own.trees):
        start, stop, at = rows.start - origin, rows.stop - origin, output * size + origin
        find_leaf_indices(bins, stride, own.plan, output, start, stop, labels, own.rows.leaves, at)
    for output in range(own.trees, own.rows.outputs):
        for row in range(rows.start, rows.stop):
            own.rows.leaves[output * size + row] = own.rows.leaves[row] + output * own.nodes


class LeafPass(NamedTuple):
    by_column: Array
    columns: int
    sparse: SparseColumns | None
    rows: RowArrays
    plan: WalkPlan
    trees: int  # that are walked. The other outputs repeat the first
    nodes: int  # of those trees
    exponents: Array  # int32 [outputs * 2]
    item_rows: int
    sums: Array  # int64 [members * member_words]: LEAF_WORDS for each node
    member_words: int  # 0 if nothing is summed
    labels: Array  # uint8 [members * LABEL_BYTES]
    words: Array  # int64 [members * 4 * SWEPT_ROWS]: the halves of a row's gradient and of its hessian


@stage
def find_leaves(bound: Bound, item: int, member: int) -> None:
    """A Team's task: note the leaves of some rows, and add the rows to them."""
    own = record_of(bound)
    sums, labels = from_index(own.sums, member * own.member_words), from_index(own.labels, member * LABEL_BYTES)
    words, start = from_index(own.words, member * 4 * SWEPT_ROWS), item * own.item_rows
    stop = min(start + own.item_rows, own.rows.size)
    for first in range(start, stop, SWEPT_ROWS):
        last = min(first + SWEPT_ROWS, stop)
        leaves_of_block(own, own.sparse, member, Span(first, last), first > start, labels)
        for output in range(own.rows.outputs if own.member_words else 0):
            add_to_leaves(own.rows, own.exponents, output, first, last - first, words, sums)


class DigitPass(NamedTuple):
    rows: RowArrays
    step: RadixStep
    item_rows: int
    counts: Array  # int64 [members * member_words]: 2^bits for each group
    member_words: int


@stage
def count_digits(bound: Bound, item: int, member: int) -> None:
    """A Team's task."""
    rows, step, item_rows, counts, member_words = record_of(bound)
    for output in range(rows.outputs):
        baseline, targets = step.baseline[output], from_index(rows.targets, output * rows.target_stride)
        for row in range(item * item_rows, min((item + 1) * item_rows, rows.size)):
            at = output * rows.size + row
            residual = (targets[row] - baseline) - rows.margins[at]
            key = sort_key(abs(residual) if step.absolute else residual) ^ -(2**63)
            group = rows.leaves[at] + 0 if step.by_leaf else output
            if (key ^ step.prefixes[group]) >> step.shift >> step.bits == 0 or step.shift + step.bits == 64:
                digit = (key >> step.shift) & ((1 << step.bits) - 1)
                weight = fixed_weight(rows.hessians[at], step.weight_exponent) * (rows.hessians[at] > 0.0)
                counts[member * member_words + (group << step.bits) + digit] += weight


class CpuPredictionCache:
    def __init__(self, given: BoostingRows, team: Team, tuning: Tuning) -> None:
        count, outputs, size = given.table.rows, given.outputs, given.table.rows * given.outputs
        self.table, self.block, self.team = given.table, given.block, team
        self.objective = OBJECTIVES[given.objective]
        self.level_rules = tuning.level_rules
        self.vector_leaves = given.vector_leaves
        self.rows = RowArrays(
            size=count,
            outputs=outputs,
            targets=given.targets.reshape(-1),
            target_stride=count * (given.targets.ndim > 1),
            weights=given.weights,
            weighted=len(given.weights) > 0,
            margins=np.zeros(size) if given.margins is None else to_host(given.margins).flatten(),
            leaves=np.zeros(size, np.uint32),
            gradients=np.empty(size),
            hessians=np.empty(size),
        )
        gradients, hessians = np.empty((2, count)) if given.vector_leaves else (self.rows.gradients, self.rows.hessians)
        self.gradients = Gradients(gradients, hessians, 1, count_shift(count))
        self.item_rows = max(pass_rows(count, team, tuning) // outputs // SWEPT_ROWS * SWEPT_ROWS, SWEPT_ROWS)
        self.item_rows = min(self.item_rows, pass_rows(count, team, tuning))
        self.items = -(-count // self.item_rows)
        self.work = aligned(team.size * WORK_WORDS, np.float64)
        self.labels, self.words = aligned(team.size * LABEL_BYTES, np.uint8), self.work.view(np.int64)

    def _run(self, task: Callable[..., None], record: tuple[Any, ...]) -> None:
        self.team.run(task, record, self.items, len(self.rows.margins) > LONG_PASS)

    def _zeros(self, words: int) -> Array:
        """[members, at least so many words], with a cache line between members."""
        return np.zeros((self.team.size, words + LINE_WORDS), np.int64)

    def set_targets(self, targets: Array) -> None:
        self.rows = self.rows._replace(targets=np.require(to_host(targets), requirements=["C", "W"]).reshape(-1))

    def update_gradients(self, update: GradientUpdate) -> GradientStats:
        sampled_at, blocks = SUM_WORDS + 2 * self.rows.outputs + 1, -(-self.rows.size // self.block)
        stats, adding = self._zeros(sampled_at + blocks), len(update.leaf_values) > 0
        own = GradientPass(self.rows, update, adding, self.block, self.item_rows, stats, stats.shape[1], self.work)
        self._run(self.objective.update_gradients, own)
        sums, largest = stats.sum(axis=0), stats[:, SUM_WORDS:sampled_at].max(axis=0).view(np.float64)
        sampled = sums[sampled_at : sampled_at + blocks]
        return GradientStats(
            largest[:-1].reshape(-1, 2), float(largest[-1]), sums[:SUM_WORDS].reshape(2, 2, 2), sampled
        )

    def project_gradients(self, direction: Array) -> Array:
        largest = self._zeros(2)
        projection = Projection(self.rows, direction, self.gradients, self.item_rows, largest, largest.shape[1])
        self._run(project_gradients, projection)
        return largest[:, :2].max(axis=0, keepdims=True).view(np.float64)

    def find_leaves(self, trees: BinnedTrees, exponents: Array) -> Array:
        table, offsets, sparse = self.table, self.table.offsets, None
        words = len(trees.nodes) * LEAF_WORDS * (len(exponents) > 0)
        if self.vector_leaves:
            trees = trees._replace(nodes=trees.nodes[: trees.roots[1]], roots=trees.roots[:1], depths=trees.depths[:1])
        if table.sparse:
            nodes = trees.nodes.copy()
            numbers, nodes["column"] = np.unique(nodes["column"].astype(np.int64), return_inverse=True)
            trees, offsets = trees._replace(nodes=nodes), np.r_[0, np.cumsum(offsets[numbers + 1] - offsets[numbers])]
            cursors = np.empty(self.team.size * len(numbers), np.int64)
            block = aligned(len(cursors) * SWEPT_ROWS, table.by_column.dtype.type)
            sparse = SparseColumns(table.sparse, numbers, cursors, block)
        plan = make_plan(trees, offsets, self.level_rules)
        sums = self._zeros(words)
        leaf_pass = LeafPass(
            by_column=table.by_column,
            columns=len(offsets) - 1,
            sparse=sparse,
            rows=self.rows,
            plan=plan,
            trees=len(trees.roots),
            nodes=len(trees.nodes),
            exponents=exponents,
            item_rows=self.item_rows,
            sums=sums,
            member_words=words and sums.shape[1],
            labels=self.labels,
            words=self.words,
        )
        self._run(find_leaves, leaf_pass)
        return sums[:, :words].sum(axis=0).reshape(-1, LEAF_WORDS)

    def count_digits(self, digits: RadixStep) -> Array:
        words = len(digits.prefixes) << digits.bits
        counts = self._zeros(words)
        self._run(count_digits, DigitPass(self.rows, digits, self.item_rows, counts, counts.shape[1]))
        return counts[:, :words].sum(axis=0).reshape(len(digits.prefixes), -1)

    def read_margins(self) -> Array:
        return self.rows.margins.reshape(self.rows.outputs, -1)
