"""A booster's rows on the CPU: finding their leaves, the sums of each leaf, and the digits of its residuals."""

from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from .. import threads
from ..arithmetic import ldexp, sort_key
from ..arrays import to_host
from ..contract import (
    Array,
    BinnedTable,
    BinnedTrees,
    BoostingRows,
    Gradients,
    GradientStats,
    GradientUpdate,
    RadixStep,
)
from ..intrinsics import add_words, keep_scalar, pointers, prefetch_far
from ..jit import inline, kernel
from ..lanes import SWEPT_ROWS
from ..objectives import OBJECTIVES
from ..plan import LEAF_WORDS, count_shift
from .gradients import CHUNK_ROWS, PartialStats, RowArrays
from .leaf_values import halves
from .records import Tuning
from .statistics import fixed_weight
from .walk import WalkPlan, find_leaf_indices, make_plan

ROW_CELLS = 64  # a thread takes at least the rows of one turn of the level loop on this many columns
FETCHED_COLUMNS = 64  # a tree reads few of a wider table's
TASK_MARGINS = 1 << 23  # and at most this many margins, so that Ctrl-C is heard


class Swept(NamedTuple):
    """For SWEPT_ROWS rows."""

    labels: Array  # uint8
    words: Array  # int64: the halves of a row's gradient and of its hessian


@inline
def add_to_leaves(
    rows: RowArrays, exponents: Array, output: int, first: int, size: int, words: Array, sums: Array
) -> None:
    """In two loops, of which the first vectorises."""
    at, factors = output * rows.size + first, (ldexp(1.0, -exponents[output, 0]), ldexp(1.0, -exponents[output, 1]))
    for i in range(size):
        words[4 * i], words[4 * i + 1] = halves(rows.gradients[at + i] * factors[0])
        words[4 * i + 2], words[4 * i + 3] = halves(rows.hessians[at + i] * factors[1])
    for i in range(size):
        keep_scalar()
        if i & 7 == 0:
            prefetch_far(rows.gradients, at + size + i)
            prefetch_far(rows.hessians, at + size + i)
        place = rows.leaves[at + i] * LEAF_WORDS
        sums[np.uint64(place)] += rows.hessians[at + i] > 0.0
        add_words(sums, place + 1, (words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]))


@kernel
def find_leaves(
    whole_table: BinnedTable,
    whole_rows: RowArrays,
    whole_plan: WalkPlan,
    exponents: Array,
    start: int,
    stop: int,
    sums: Array,
) -> None:
    """Note the leaves of rows start:stop, and add the rows to sums [nodes * LEAF_WORDS]."""
    table, rows, plan = pointers(whole_table), pointers(whole_rows), pointers(whole_plan)
    buffers = Swept(np.empty(SWEPT_ROWS, np.uint8), np.empty(4 * SWEPT_ROWS, np.int64))
    for first in range(start, stop, SWEPT_ROWS):
        last = min(first + SWEPT_ROWS, stop)
        for output in range(rows.outputs):
            find_leaf_indices(
                table.by_column, table.rows, plan, output, first, last, buffers.labels, rows.leaves, output * rows.size
            )
            # The next rows' bins lie in too many places for the processor to guess.
            for column in range(min(table.columns, FETCHED_COLUMNS) * (output == 0)):
                for line in range(0, SWEPT_ROWS, 64):
                    prefetch_far(table.by_column, column * table.rows + last + line)
            if len(exponents):
                add_to_leaves(rows, exponents, output, first, last - first, pointers(buffers).words, sums)


@kernel
def count_digits(whole_rows: RowArrays, whole_digits: RadixStep, start: int, stop: int, counts: Array) -> None:
    rows, digits = pointers(whole_rows), pointers(whole_digits)
    for row in range(start, stop):
        residual = (rows.targets[row] - digits.baseline) - rows.margins[row]
        key = sort_key(abs(residual) if digits.absolute else residual) ^ -(2**63)
        group = rows.leaves[row] if digits.by_leaf else 0
        if (key ^ digits.prefixes[group]) >> digits.shift >> digits.bits == 0 or digits.shift + digits.bits == 64:
            weight = fixed_weight(rows.hessians[row], digits.weight_exponent) * (rows.hessians[row] > 0.0)
            counts[group, (key >> digits.shift) & ((1 << digits.bits) - 1)] += weight


class CpuPredictionCache:
    def __init__(self, given: BoostingRows, thread_count: int, tuning: Tuning) -> None:
        count, outputs, size = given.table.rows, given.outputs, given.table.rows * given.outputs
        self.table, self.block, self.threads = given.table, given.block, thread_count
        self.objective = OBJECTIVES[given.objective]
        self.level_rules = tuning.level_rules
        margins = np.zeros(size) if given.margins is None else to_host(given.margins).T.flatten()
        weights = given.weights, len(given.weights) > 0
        self.gradients = Gradients(np.empty(size), np.empty(size), 1, count_shift(count))
        self.rows = RowArrays(
            count, outputs, given.targets, *weights, margins, np.zeros(size, np.uint32), *self.gradients[:2]
        )
        self.blocks = -(-count // self.block)
        least, most = tuning.level_cells // (ROW_CELLS * outputs), TASK_MARGINS // outputs
        self.chunks = threads.tapered(count, thread_count, least, most)

    def update_gradients(self, update: GradientUpdate) -> GradientStats:
        def call(chunk: slice) -> Array:
            found = np.zeros(8 + self.blocks + 2 * self.rows.outputs + 1, np.int64)
            own = PartialStats(
                found[:8], found[8 : 8 + self.blocks], found[8 + self.blocks :], np.empty(4 * CHUNK_ROWS)
            )
            self.objective.update_gradients(self.rows, update, self.block, chunk.start, chunk.stop, own)
            return found

        found, *others = threads.run(call, self.chunks, self.threads)
        sums, largest = found[: 8 + self.blocks], found[8 + self.blocks :]
        for other in others:
            sums += other[: len(sums)]
            np.maximum(largest, other[len(sums) :], out=largest)
        sizes = largest.view(np.float64)
        return GradientStats(sizes[:-1].reshape(-1, 2), float(sizes[-1]), sums[:8].reshape(2, 2, 2), sums[8:])

    def find_leaves(self, trees: BinnedTrees, exponents: Array) -> Array:
        plan = make_plan(trees, self.table.offsets, self.level_rules)

        def call(chunk: slice) -> Array:
            sums = np.zeros(len(trees.nodes) * LEAF_WORDS * (len(exponents) > 0), np.int64)
            find_leaves(self.table, self.rows, plan, exponents, chunk.start, chunk.stop, sums)
            return sums

        return reduce(iadd, threads.run(call, self.chunks, self.threads)).reshape(-1, LEAF_WORDS)

    def count_digits(self, digits: RadixStep) -> Array:
        def call(chunk: slice) -> Array:
            counts = np.zeros((len(digits.prefixes), 1 << digits.bits), np.int64)
            count_digits(self.rows, digits, chunk.start, chunk.stop, counts)
            return counts

        return reduce(iadd, threads.run(call, self.chunks, self.threads))

    def fetch_margins(self) -> Array:
        return self.rows.margins.reshape(self.rows.outputs, -1).T.copy()
