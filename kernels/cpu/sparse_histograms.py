"""Histograms of a sparse table. Only stored cells are summed: a column's zero bin is the node's total less the rest.

The sums are integers, so that is exactly the histogram of the dense copy. A node's stored cells come from one of
three sources: its pooled histogram; its rows, whose cells are linked into a list for each column; or the columns that
it tries, which are read whole.
"""

from typing import Any, NamedTuple

import numpy as np

from ..contract import Array, BinnedTable, Job, Targets
from ..intrinsics import add_words, holds_gradients, holds_integers, keep_scalar, prefetch_far
from ..jit import inline
from ..linking import Bound, record_of, stage
from ..plan import TOTAL_WORDS, words_in_cell
from .columns import bin_count
from .gradient_statistics import sum_gradients
from .histogram import LocalHistogram, add_entry, cell_words, copy_pooled, flag_occupied, list_occupied, read_entry
from .records import Entries, HistogramPool, OpenNode, Span
from .scan import ColumnScan, take_sums

FROM_POOL, FROM_ROWS, FROM_COLUMNS = range(3)
LINK_COST = 3  # linking a cell takes as long as passing over this many in a column
LINKED_SHARE, LEAST_LINKED = 8, 1 << 16  # a thread has room to link one in so many of the table's cells, or this many
ROWS_AHEAD = 8
CHECKED_ROWS = 4_096  # are summed between two looks at the stop flag


class StoredCells(NamedTuple):
    """A thread's record of one node's stored cells. Between nodes, the first three arrays are all 0."""

    totals: Array  # int64 [slots * words]: a histogram's cell for all the node's rows
    marks: Array  # int64 [rows], FROM_COLUMNS: the statistic of each of the node's rows, which is never 0
    heads: Array  # int32 [columns], FROM_ROWS: the first of a column's cells, which are numbered from 1
    touched: Array  # int32 [columns + 1]: the columns that have such a list
    following: Array  # int32 [capacity + 1]: the next cell of the same column
    bins: Array  # uint16 [capacity + 1]
    statistics: Array  # int64 [capacity + 1]
    capacity: int
    candidates: Array  # uint8 [columns]: 1 for the columns among which the order of the draws decides; else 0


def make_stored_cells(job: Job) -> StoredCells:
    table, count = job.table, len(job.table.by_row)
    capacity = min(count, max(count // LINKED_SHARE, LEAST_LINKED), 2**31 - 2)
    return StoredCells(
        totals=np.zeros(job.targets.slots * words_in_cell(job.targets), np.int64),
        marks=np.zeros(table.rows, np.int64),
        heads=np.zeros(table.columns, np.int32),
        touched=np.empty(table.columns + 1, np.int32),
        following=np.empty(capacity + 1, np.int32),
        bins=np.empty(capacity + 1, np.uint16),
        statistics=np.empty(capacity + 1, np.int64),
        capacity=capacity,
        candidates=np.zeros(table.columns, np.uint8),
    )


class SparseBuilder(NamedTuple):
    table: BinnedTable
    targets: Targets
    stop: Array  # as in HistogramBuilder


@inline
def fetch_row_ahead(table: BinnedTable, entries: Entries, i: int, last: int) -> None:
    index: Any = table.sparse
    prefetch_far(index.row_starts, entries.rows[min(i + 2 * ROWS_AHEAD, last)])
    start = index.row_starts[entries.rows[min(i + ROWS_AHEAD, last)]]
    prefetch_far(table.by_row, start)
    for cell in range(0, 48, 16):
        prefetch_far(index.columns, start + cell)


@stage
def build_sparse_histogram(
    builder: Bound, entries: Entries, pool: HistogramPool, node: OpenNode, run: Span, histogram: int
) -> None:
    """As `build_histogram`, with every column. Only the first has its zero bin, so it gives the node's totals."""
    table, targets, stop_flag = record_of(builder)
    index, base = table.sparse, histogram * pool.size // cell_words(targets)
    for first in range(run.start, run.stop, CHECKED_ROWS):
        if stop_flag[0]:
            break
        for i in range(first, min(first + CHECKED_ROWS, run.stop)):
            fetch_row_ahead(table, entries, i, node.stop - 1)
            row, slot, statistic = read_entry(targets, entries, i, 1, pool.stride)
            start, stop = index.row_starts[row], index.row_starts[row + 1]
            if start == stop or index.columns[start] != 0:
                add_entry(targets, pool.cells, base + slot + index.zero_bins[0], statistic)
            for at in range(start, stop):
                keep_scalar()
                cell = table.offsets[index.columns[at]] + table.by_row[at]
                add_entry(targets, pool.cells, base + slot + cell, statistic)
    if holds_gradients(targets):
        hessian, gradient, squares = sum_gradients(entries, run.start, run.stop)
        add_words(pool.cells, (histogram + 1) * pool.size - TOTAL_WORDS, (hessian, gradient, squares, 0))


@inline
def choose_source(table: BinnedTable, stored: StoredCells, entries: Entries, node: OpenNode, tried: int) -> int:
    """The cheapest, for a node that tries so many columns."""
    index: Any = table.sparse
    if node.histogram >= 0:
        return FROM_POOL
    size, count = node.stop - node.start, float(index.row_starts[table.rows])
    if LINK_COST * size * (count / table.rows) > size + tried * (1.0 + count / table.columns) and tried:
        return FROM_COLUMNS
    cells = 0
    for i in range(node.start, node.stop):
        keep_scalar()
        cells += index.row_starts[entries.rows[i] + 1] - index.row_starts[entries.rows[i]]
    return FROM_ROWS if cells <= stored.capacity else FROM_COLUMNS


@inline
def load_node(
    table: BinnedTable,
    targets: Targets,
    stored: StoredCells,
    entries: Entries,
    pool: HistogramPool,
    node: OpenNode,
    source: int,
) -> int:
    """Fill in `stored` for this source. Returns how many columns are `touched`."""
    index: Any = table.sparse
    words, touched, linked = cell_words(targets), 0, 0
    if source == FROM_POOL:
        for slot in range(targets.slots):
            first = node.histogram * pool.size + slot * pool.stride * words
            for word in range(bin_count(table, 0) * words):
                keep_scalar()
                stored.totals[slot * words + word % words] += pool.cells[first + word]
        return 0
    for i in range(node.start, node.stop):
        keep_scalar()
        row, slot, statistic = read_entry(targets, entries, i, 1, 1)
        add_entry(targets, stored.totals, slot, statistic)
        if source == FROM_COLUMNS:
            stored.marks[row] = statistic
            continue
        fetch_row_ahead(table, entries, i, node.stop - 1)
        for at in range(index.row_starts[row], index.row_starts[row + 1]):
            column, linked = index.columns[at], linked + 1
            head, stored.heads[column] = stored.heads[column], linked
            stored.following[linked], stored.bins[linked], stored.statistics[linked] = head, table.by_row[at], statistic
            stored.touched[touched] = column
            touched += head == 0
    return touched


@inline
def unload_node(
    targets: Targets, stored: StoredCells, entries: Entries, node: OpenNode, source: int, touched: int
) -> None:
    for word in range(targets.slots * cell_words(targets)):
        stored.totals[word] = 0
    for k in range(touched):
        stored.heads[stored.touched[k]] = 0
    for i in range(node.start, node.stop if source == FROM_COLUMNS else node.start):
        keep_scalar()
        stored.marks[entries.rows[i]] = 0


@inline
def add_cell(targets: Targets, local: LocalHistogram, number: int, statistic: int) -> None:
    slot = (statistic >> 32) * local.stride if holds_integers(targets.values) else 0
    add_entry(targets, local.cells, slot + number, statistic)
    local.seen[number] = 1


@inline
def sum_linked(targets: Targets, stored: StoredCells, local: LocalHistogram, column: int) -> bool:
    """Add a column's cells FROM_ROWS to the local histogram. Returns whether it has any."""
    cell = stored.heads[column] + 0
    while cell:
        add_cell(targets, local, stored.bins[cell] + 0, stored.statistics[cell])
        cell = stored.following[cell] + 0
    return stored.heads[column] != 0


@inline
def sum_marked(table: BinnedTable, targets: Targets, stored: StoredCells, local: LocalHistogram, column: int) -> bool:
    """The same FROM_COLUMNS."""
    index: Any = table.sparse
    found = False
    for at in range(index.column_starts[column], index.column_starts[column + 1]):
        statistic = stored.marks[index.rows[at]]
        if statistic:
            add_cell(targets, local, table.by_column[at] + 0, statistic)
            found = True
    return found


@inline
def sum_pooled(
    targets: Targets, pool: HistogramPool, first: int, local: LocalHistogram, scan: ColumnScan, present: int, bins: int
) -> None:
    """The same FROM_POOL, for a column that starts at cell `first`."""
    for p in range(present):
        copy_pooled(targets, pool, first, local, 0, scan.classes.present[p], bins)
    flag_occupied(targets, local, scan.classes, present, 0, bins)


@inline
def scan_with_zeros(
    targets: Targets, stored: StoredCells, local: LocalHistogram, scan: ColumnScan, present: int, bins: int, zero: int
) -> int:
    """Give the local histogram its zero bin, and turn it into running sums. Returns how many bins are occupied."""
    words, zero_rows = cell_words(targets), 0
    local.seen[zero] = 1
    count = list_occupied(local.seen, scan.occupied, 0, bins)
    for p in range(present):
        slot = scan.classes.present[p]
        for word in range(words):
            first, rest = slot * local.stride * words + word, stored.totals[slot * words + word]
            for j in range(count):
                keep_scalar()
                rest -= local.cells[first + scan.occupied[j] * words]
            local.cells[first + zero * words] += rest
        zero_rows |= local.cells[(slot * local.stride + zero) * words]
    if zero_rows == 0:
        count -= 1
        for j in range(count):
            keep_scalar()
            scan.occupied[j] = scan.occupied[j + (scan.occupied[j] >= zero)]
    take_sums(targets, local, scan, present, 0, count)
    return count
