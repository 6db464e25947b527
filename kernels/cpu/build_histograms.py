"""The stage that sums a node into a histogram of the pool, and subtracting one histogram from another."""

from typing import NamedTuple

import numpy as np

from ..arithmetic import COUNT_BITS, HESSIAN_BITS, NARROW_ROWS
from ..contract import Array, BinnedTable, Job, SplitParams, Targets
from ..intrinsics import (
    COLUMN_CELLS,
    ROW_COLUMNS,
    add_to_bins,
    add_words,
    from_index,
    holds_bytes,
    holds_gradients,
    keep_scalar,
    pointers,
    prefetch,
    prefetch_far,
)
from ..jit import inline, kernel
from ..lanes import LANES, place_bins
from ..linking import Bound, record_of, stage
from ..plan import TOTAL_WORDS
from .columns import FAR, NEAR, DrawnColumns, bin_count, draw_columns, is_masked, undo_draws
from .gradient_statistics import sum_gradients
from .histogram import accumulate, add_at, cell_words, group_stride, pooled_place, read_entry
from .records import Entries, HistogramPool, OpenNode, Span, Tuning
from .statistics import weight_of

PASS_ROWS = NARROW_ROWS  # entries that stay in cache while each group of columns passes over them
STAGED_ROWS = 8  # whose cells `add_rows` finds at a time
L1_COLUMNS = 15  # whose narrow cells fit in 32 KB. More are summed in two halves
BLOCK_ROWS = 1_024  # whose bins stay in L2 from one half to the other
AHEAD = 64  # rows whose bins are on their way from memory
GRADIENT_SHIFT = HESSIAN_BITS + 2 * COUNT_BITS  # a narrow cell has its rows, then its hessians, then its gradients


class RowBuffers(NamedTuple):
    """For adding a row to all its columns at once."""

    first_cells: Array  # uint32 [row_stride]: where each column starts in a histogram of them all
    staged: Array  # uint32: where some rows' cells are in that
    narrow: Array  # int64: a booster's cells of one word, for some columns. All 0 between calls
    narrow_rows: int
    row_words: Array  # int64 [PASS_ROWS]: what each row adds to such a cell
    row_places: Array  # int64 [PASS_ROWS + FAR]: where its bins are


class HistogramBuilder(NamedTuple):
    table: BinnedTable
    targets: Targets
    params: SplitParams
    drawn: DrawnColumns
    buffers: RowBuffers
    group_bins: int
    stop: Array  # uint8 [1]: once it is set, no more is summed, and the results are of no use


def make_builder(job: Job, drawn: DrawnColumns, bins: int, stop: Array, tuning: Tuning) -> HistogramBuilder:
    buffers = RowBuffers(
        first_cells=np.resize(job.table.offsets, job.table.row_stride).astype(np.uint32),
        staged=np.empty(STAGED_ROWS * ROW_COLUMNS, np.uint32),
        narrow=np.zeros(ROW_COLUMNS * COLUMN_CELLS * job.boosted, np.int64),
        narrow_rows=tuning.narrow_rows,
        row_words=np.empty(PASS_ROWS * job.boosted, np.int64),
        row_places=np.zeros((PASS_ROWS + FAR) * job.boosted, np.int64),
    )
    return HistogramBuilder(job.table, job.targets, job.params, drawn, buffers, group_stride(bins, tuning), stop)


class Run(NamedTuple):
    """Entries start:stop, in `width` columns from `first` on."""

    start: int
    stop: int
    last: int  # the last entry that is worth fetching ahead
    first: int
    width: int


@inline
def fetch_ahead(table: BinnedTable, entries: Entries, i: int, last: int, first: int) -> None:
    """Start loading, from column `first` on, the rows of entries that follow entry i, up to entry `last`."""
    prefetch_far(table.by_row, entries.rows[min(i + FAR, last)] * table.row_stride + first)
    prefetch(table.by_row, entries.rows[min(i + NEAR, last)] * table.row_stride + first)


@inline
def add_rows(
    table: BinnedTable,
    targets: Targets,
    entries: Entries,
    buffers: RowBuffers,
    run: Run,
    pool: HistogramPool,
    base: int,
) -> None:
    """Add the run to the pooled histogram at word `base`, a row at a time.

    Vectors work out where a few rows' cells are. What is left for each is one load and one addition.
    """
    start, stop, last, first, width = run
    words, staged = cell_words(targets), buffers.staged
    for head in range(start, stop, STAGED_ROWS):
        size = min(STAGED_ROWS, stop - head)
        for i in range(size):
            keep_scalar()
            fetch_ahead(table, entries, head + i, last, first)
            row, at = entries.rows[head + i] * table.row_stride + first, i * ROW_COLUMNS
            for k in range(0, ROW_COLUMNS, LANES):
                if k < width:
                    place_bins(table.by_row, row + k, words, buffers.first_cells, first + k, staged, at + k)
        for i in range(size):
            _, slot, statistic = read_entry(targets, entries, head + i, 0, pool.stride)
            origin, at, end = base + slot * words, i * ROW_COLUMNS, i * ROW_COLUMNS + width
            while at + 4 <= end:
                keep_scalar()
                for k in range(4):
                    add_at(targets, pool.cells, origin + staged[at + k], statistic)
                at += 4
            while at < end:
                keep_scalar()
                add_at(targets, pool.cells, origin + staged[at], statistic)
                at += 1


@inline
def add_narrow_rows(
    table: BinnedTable,
    targets: Targets,
    entries: Entries,
    buffers: RowBuffers,
    run: Run,
    pool: HistogramPool,
    base: int,
) -> None:
    """As `add_rows`, for a booster's bins of one byte. They first add up in cells of one word, which L1 holds."""
    start, stop, last, first, width = run
    words, places, size = buffers.row_words, buffers.row_places, stop - start
    for i in range(size):  # these two loops vectorise, and leave little to do for each row below
        statistic = entries.statistics[start + i]
        words[i] = ((statistic >> 32) << GRADIENT_SHIFT) + (weight_of(statistic) << COUNT_BITS) + 1
    for i in range(min(size + FAR, last + 1 - start)):
        places[i] = entries.rows[start + i] * np.uint32(table.row_stride) + np.uint32(first)
    half = width >> 1 if width > L1_COLUMNS else width
    for block in range(0, size, BLOCK_ROWS):
        for i in range(block, min(block + BLOCK_ROWS, size)):
            prefetch(table.by_row, places[i + AHEAD])
            add_to_bins(table.by_row, places[i], half, buffers.narrow, words[i])
        cells = from_index(buffers.narrow, half * COLUMN_CELLS)
        for i in range(block, min(block + BLOCK_ROWS, size) if half < width else block):
            prefetch(table.by_row, places[i + NEAR])
            add_to_bins(table.by_row, places[i] + half, width - half, cells, words[i])
    for k in range(width):
        origin = base + 2 * table.offsets[first + k]
        for b in range(bin_count(table, first + k)):
            word, buffers.narrow[k * COLUMN_CELLS + b] = buffers.narrow[k * COLUMN_CELLS + b], 0
            hessian = (word & ((1 << GRADIENT_SHIFT) - 1)) >> COUNT_BITS
            pool.cells[origin + 2 * b] += ((word & NARROW_ROWS) << targets.count_shift) | hessian
            pool.cells[origin + 2 * b + 1] += word >> GRADIENT_SHIFT


@inline
def accumulate_rows(
    table: BinnedTable,
    targets: Targets,
    entries: Entries,
    buffers: RowBuffers,
    limits: tuple[int, int, int],
    pool: HistogramPool,
    base: int,
) -> None:
    """Add entries to every column of the pooled histogram at word `base`. limits: the first three fields of a Run."""
    start, stop, last = limits
    for first in range(0, table.columns, ROW_COLUMNS):
        width = min(ROW_COLUMNS, table.columns - first)
        run, bins = Run(start, stop, last, first, width), table.offsets[first + width] - table.offsets[first]
        narrow = holds_gradients(targets) and holds_bytes(table.by_row)
        if narrow and bins * buffers.narrow_rows <= (stop - start) * width:
            add_narrow_rows(table, targets, entries, buffers, run, pool, base)
        else:
            add_rows(table, targets, entries, buffers, run, pool, base)


@stage
def build_histogram(
    builder: Bound, entries: Entries, pool: HistogramPool, node: OpenNode, run: Span, histogram: int
) -> None:
    """Add a run of the node's entries to this histogram of the pool."""
    table, targets, params, drawn, buffers, group_bins, stop_flag = record_of(builder)
    end = (histogram + 1) * pool.size
    draws = 0 if pool.every_column else params.max_features
    draw_columns(table, params, drawn.order, node.path, 0, draws)
    count = 0
    for k in range(draws or table.columns):
        keep_scalar()
        drawn.group[count], drawn.places[count] = k, pooled_place(table, pool, k, drawn.order[k])
        count += not is_masked(table, targets, drawn, node, drawn.order[k])
    into = pool.cells, (end - pool.size) // cell_words(targets), pool.stride
    for start in range(run.start, run.stop, PASS_ROWS):
        if stop_flag[0]:
            break
        stop, first = min(start + PASS_ROWS, run.stop), 0
        if count == table.columns and table.row_stride >= LANES:
            accumulate_rows(table, targets, entries, buffers, (start, stop, node.stop - 1), pool, end - pool.size)
            first = count
        while first < count:
            last, bins = first, 0
            while last < count and bins < group_bins:
                bins += bin_count(table, drawn.order[drawn.group[last]])
                last += 1
            rows = start, stop, node.stop - node.start
            accumulate(table, targets, entries, drawn, rows, (first, last), into, None, False)
            first = last
        if holds_gradients(targets):
            hessian, gradient, squares = sum_gradients(entries, start, stop)
            add_words(pool.cells, end - TOTAL_WORDS, (hessian, gradient, squares, 0))
    undo_draws(drawn.order, draws)


@inline
def clear_histogram(pool: HistogramPool, histogram: int) -> None:
    for word in range(histogram * pool.size, (histogram + 1) * pool.size):
        pool.cells[word] = 0


@inline
def sum_node(builder: Bound, entries: Entries, pool: HistogramPool, node: OpenNode) -> None:
    """Make `node.histogram` the sum of its entries."""
    clear_histogram(pool, node.histogram)
    build_histogram(builder, entries, pool, node, Span(node.start, node.stop), node.histogram)


@kernel
def build_histograms(builder: Bound, entries: Entries, pool: HistogramPool, nodes: Array) -> None:
    for n in range(len(nodes)):
        sum_node(builder, pointers(entries), pointers(pool), nodes[n])


@inline
def add_histogram(pool: HistogramPool, total: int, other: int) -> None:
    for word in range(pool.size):
        pool.cells[total * pool.size + word] += pool.cells[other * pool.size + word]


@inline
def subtract_histogram(pool: HistogramPool, parent: int, child: int) -> None:
    for word in range(pool.size):
        pool.cells[parent * pool.size + word] -= pool.cells[child * pool.size + word]


@kernel
def combine_histograms(cells: Array, steps: Array, start: int, stop: int) -> None:
    """Take the steps of a HistogramPlan in words start:stop of cells [histograms, words]."""
    for step in range(len(steps)):
        histogram, other, sign = cells[steps[step, 0]], cells[steps[step, 1]], steps[step, 2]
        for word in range(np.uint64(start), np.uint64(stop)):
            histogram[word] += sign * other[word]
