"""A booster's rows on the CPU: finding their leaves, the sums of each leaf, and the digits of its residuals."""

import numpy as np

from .. import threads
from ..arithmetic import ldexp, sort_key
from ..arrays import to_host
from ..boosting import BinnedTrees, Boosted, Digits, Move, Slopes
from ..contract import Array, BinnedTable, Gradients
from ..intrinsics import add_words, pointers, prefetch
from ..jit import kernel
from ..lanes import SWEPT_ROWS
from ..plan import LEAF_WORDS, count_shift
from .leaf import halves
from .loss import STRETCH, Found, Rows, move_rows
from .records import Tuning
from .statistics import fixed_weight
from .walk import Plan, find_ends, make_plan

ROW_CELLS = 32  # a thread takes at least the rows of one turn of the level loop on this many columns
TASK_MARGINS = 1 << 23  # and at most this many margins, so that Ctrl-C is heard


@kernel
def find_leaves(
    whole_table: BinnedTable, whole_rows: Rows, whole_plan: Plan, exponents: Array, start: int, stop: int, sums: Array
) -> None:
    """Note the leaves of rows start:stop, and add the rows to sums [nodes * LEAF_WORDS]."""
    table, rows, plan = pointers(whole_table), pointers(whole_rows), pointers(whole_plan)
    labels = np.empty(SWEPT_ROWS, np.uint8)
    for first in range(start, stop, SWEPT_ROWS):
        last = min(first + SWEPT_ROWS, stop)
        for output in range(rows.outputs):
            at = output * rows.size
            find_ends(table.by_column, table.rows, plan, output, first, last, labels, rows.leaves, at)
            if len(exponents):
                factors = ldexp(1.0, -exponents[output, 0]), ldexp(1.0, -exponents[output, 1])
                for i in range(at + first, at + last):
                    line = (
                        i - at - first
                    )  # of the next rows' bins, which lie in too many places for the processor to guess
                    prefetch(table.by_column, min(line >> 3, table.columns - 1) * table.rows + last + (line & 7) * 64)
                    place = rows.leaves[i] * LEAF_WORDS
                    words = halves(rows.gradients[i] * factors[0]) + halves(rows.hessians[i] * factors[1])
                    sums[np.uint64(place)] += rows.hessians[i] > 0.0
                    add_words(sums, place + 1, words)


@kernel
def count_digits(whole_rows: Rows, whole_digits: Digits, start: int, stop: int, counts: Array) -> None:
    rows, digits = pointers(whole_rows), pointers(whole_digits)
    for row in range(start, stop):
        residual = (rows.targets[row] - digits.baseline) - rows.margins[row]
        key = sort_key(abs(residual) if digits.absolute else residual) ^ -(2**63)
        group = rows.leaves[row] if digits.by_leaf else 0
        if (key ^ digits.prefixes[group]) >> digits.shift >> digits.bits == 0 or digits.shift + digits.bits == 64:
            weight = fixed_weight(rows.hessians[row], digits.weight_exponent) * (rows.hessians[row] > 0.0)
            counts[group, (key >> digits.shift) & ((1 << digits.bits) - 1)] += weight


class CpuMargins:
    def __init__(self, boosted: Boosted, thread_count: int, tuning: Tuning) -> None:
        count, outputs, size = boosted.table.rows, boosted.outputs, boosted.table.rows * boosted.outputs
        self.table, self.block, self.threads = boosted.table, boosted.block, thread_count
        self.level_rules = tuning.level_rules
        margins = np.zeros(size) if boosted.margins is None else to_host(boosted.margins).T.flatten()
        weights = boosted.weights, len(boosted.weights) > 0
        self.gradients = Gradients(np.empty(size), np.empty(size), 1, count_shift(count))
        self.rows = Rows(
            count, outputs, boosted.targets, *weights, margins, np.zeros(size, np.uint32), *self.gradients[:2]
        )
        # A Move shares out whole blocks. The other passes give each thread one task, since each has sums of its own.
        self.blocks = -(-count // self.block)
        least = tuning.level_cells // (ROW_CELLS * outputs)
        most = TASK_MARGINS // outputs
        blocks = min(max(least // self.block, self.blocks // (4 * thread_count)), most // self.block)
        self.moves = threads.slices(count, self.block * max(1, blocks))
        self.shares = threads.slices(count, min(max(-(-count // thread_count), least), most))

    def move(self, move: Move) -> Slopes:
        outputs, sampled = self.rows.outputs, np.zeros(self.blocks, np.int64)
        found = np.zeros((len(self.moves), 2 * outputs + 9), np.int64)

        def call(task: int) -> None:
            own, part = found[task].copy(), self.moves[task]  # threads must not share a cache line
            move_rows(
                self.rows,
                move,
                self.block,
                part.start,
                part.stop,
                Found(own[8:], own[:8], sampled, np.empty(4 * STRETCH)),
            )
            found[task] = own

        threads.run(call, range(len(self.moves)), self.threads)
        largest = found[:, 8:].max(axis=0).view(np.float64)
        return Slopes(
            largest[:-1].reshape(-1, 2), float(largest[-1]), found[:, :8].sum(axis=0).reshape(2, 2, 2), sampled
        )

    def find_leaves(self, trees: BinnedTrees, exponents: Array) -> Array:
        plan = make_plan(trees, self.table.offsets, self.level_rules)

        def call(part: slice) -> Array:
            sums = np.zeros(len(trees.nodes) * LEAF_WORDS * (len(exponents) > 0), np.int64)
            find_leaves(self.table, self.rows, plan, exponents, part.start, part.stop, sums)
            return sums

        return np.sum(threads.run(call, self.shares, self.threads), axis=0).reshape(-1, LEAF_WORDS)

    def count_digits(self, digits: Digits) -> Array:
        def call(part: slice) -> Array:
            counts = np.zeros((len(digits.prefixes), 1 << digits.bits), np.int64)
            count_digits(self.rows, digits, part.start, part.stop, counts)
            return counts

        return np.sum(threads.run(call, self.shares, self.threads), axis=0)

    def fetch(self) -> Array:
        return self.rows.margins.reshape(self.rows.outputs, -1).T.copy()
