"""Summing a node into a histogram that is kept, and subtracting one from another."""

from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import COUNT_BITS, HESSIAN_BITS, NARROW_ROWS
from ..contract import Array, BinnedTable, Entries, SplitRule, Targets
from ..intrinsics import (
    COLUMN_CELLS,
    ROW_COLUMNS,
    add_to_bins,
    add_words,
    holds_bytes,
    holds_gradients,
    keep_scalar,
    pointers,
    prefetch,
    prefetch_far,
)
from ..jit import inline, kernel
from ..lanes import LANES, place_bins
from ..plan import TOTAL_WORDS
from .columns import FAR, NEAR, bin_count, draw_columns, is_unused, undo_draws
from .histogram import HistogramPool, accumulate, add_at, cell_words, kept_place, read_entry
from .newton import sum_gradients
from .records import Scratch
from .statistics import weight_of

PASS_ROWS = NARROW_ROWS  # entries that stay in cache while each group of columns passes over them
STAGED_ROWS = 8  # whose cells `add_rows` finds at a time
GRADIENT_SHIFT = HESSIAN_BITS + 2 * COUNT_BITS  # a narrow cell has its rows, then its hessians, then its gradients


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
    table: BinnedTable, targets: Targets, entries: Entries, scratch: Scratch, run: Run, kept: HistogramPool, base: int
) -> None:
    """Add the run to the kept histogram at word `base`, a row at a time.

    Vectors work out where a few rows' cells are. What is left for each is one load and one addition.
    """
    start, stop, last, first, width = run
    words, staged = cell_words(targets), scratch.staged
    for head in range(start, stop, STAGED_ROWS):
        size = min(STAGED_ROWS, stop - head)
        for i in range(size):
            keep_scalar()
            fetch_ahead(table, entries, head + i, last, first)
            row, at = entries.rows[head + i] * table.row_stride + first, i * ROW_COLUMNS
            for k in range(0, ROW_COLUMNS, LANES):
                if k < width:
                    place_bins(table.by_row, row + k, words, scratch.first_cells, first + k, staged, at + k)
        for i in range(size):
            _, slot, statistic = read_entry(targets, entries, head + i, 0, kept.stride)
            origin, at, end = base + slot * words, i * ROW_COLUMNS, i * ROW_COLUMNS + width
            while at + 4 <= end:
                keep_scalar()
                for k in range(4):
                    add_at(targets, kept.cells, origin + staged[at + k], statistic)
                at += 4
            while at < end:
                keep_scalar()
                add_at(targets, kept.cells, origin + staged[at], statistic)
                at += 1


@inline
def add_narrow_rows(
    table: BinnedTable, targets: Targets, entries: Entries, scratch: Scratch, run: Run, kept: HistogramPool, base: int
) -> None:
    """As `add_rows`, for a booster's bins of one byte. They first add up in cells of one word, which L1 holds."""
    start, stop, last, first, width = run
    for i in range(start, stop):
        fetch_ahead(table, entries, i, last, first)
        statistic = entries.statistics[i]
        word = ((statistic >> 32) << GRADIENT_SHIFT) + (weight_of(statistic) << COUNT_BITS) + 1
        add_to_bins(table.by_row, entries.rows[i] * table.row_stride + first, width, scratch.narrow, word)
    for k in range(width):
        origin = base + 2 * table.offsets[first + k]
        for b in range(bin_count(table, first + k)):
            word, scratch.narrow[k * COLUMN_CELLS + b] = scratch.narrow[k * COLUMN_CELLS + b], 0
            hessian = (word & ((1 << GRADIENT_SHIFT) - 1)) >> COUNT_BITS
            kept.cells[origin + 2 * b] += ((word & NARROW_ROWS) << targets.count_shift) | hessian
            kept.cells[origin + 2 * b + 1] += word >> GRADIENT_SHIFT


@inline
def accumulate_rows(
    table: BinnedTable,
    targets: Targets,
    entries: Entries,
    scratch: Scratch,
    ends: tuple[int, int, int],
    kept: HistogramPool,
    base: int,
) -> None:
    """Add entries to every column of the kept histogram at word `base`. ends: the first three fields of a Run."""
    start, stop, last = ends
    for first in range(0, table.columns, ROW_COLUMNS):
        width = min(ROW_COLUMNS, table.columns - first)
        run, bins = Run(start, stop, last, first, width), table.offsets[first + width] - table.offsets[first]
        narrow = holds_gradients(targets) and holds_bytes(table.by_row)
        if narrow and bins * scratch.narrow_rows <= (stop - start) * width:
            add_narrow_rows(table, targets, entries, scratch, run, kept, base)
        else:
            add_rows(table, targets, entries, scratch, run, kept, base)


@inline
def sum_node(
    table: BinnedTable,
    targets: Targets,
    rule: SplitRule,
    entries: Entries,
    scratch: Scratch,
    kept: HistogramPool,
    run: Any,
) -> None:
    """Sum an OPEN_NODE, or a share of one, into its kept histogram."""
    end = (run.histogram + 1) * kept.size
    for word in range(end - kept.size, end):
        kept.cells[word] = 0
    drawn, count = rule.max_features if rule.max_features < table.columns else 0, 0
    draw_columns(table, rule, scratch.order, run.path, 0, drawn)
    for k in range(rule.max_features):
        keep_scalar()
        scratch.group[count], scratch.places[count] = k, kept_place(table, kept, k, scratch.order[k])
        count += not is_unused(table, targets, scratch, run, scratch.order[k])
    into = kept.cells, (end - kept.size) // cell_words(targets), kept.stride
    for start in range(run.start, run.stop, PASS_ROWS):
        if scratch.stop[0]:
            break
        stop, first = min(start + PASS_ROWS, run.stop), 0
        if count == table.columns and table.row_stride >= LANES:
            accumulate_rows(table, targets, entries, scratch, (start, stop, run.stop - 1), kept, end - kept.size)
            first = count
        while first < count:
            last, bins = first, 0
            while last < count and bins < scratch.stride:
                bins += bin_count(table, scratch.order[scratch.group[last]])
                last += 1
            accumulate(
                table, targets, entries, scratch, (start, stop, run.stop - run.start), (first, last), into, False
            )
            first = last
        if holds_gradients(targets):
            hessian, gradient, squares = sum_gradients(entries, start, stop)
            add_words(kept.cells, end - TOTAL_WORDS, (hessian, gradient, squares, 0))
    undo_draws(scratch.order, drawn)


@inline
def subtract_histogram(kept: HistogramPool, parent: int, child: int) -> None:
    for word in range(kept.size):
        kept.cells[parent * kept.size + word] -= kept.cells[child * kept.size + word]


@kernel
def build_histograms(
    whole_table: BinnedTable,
    whole_targets: Targets,
    rule: SplitRule,
    whole_entries: Entries,
    whole_scratch: Scratch,
    whole_kept: HistogramPool,
    runs: Array,
) -> None:
    table, targets, entries = pointers(whole_table), pointers(whole_targets), pointers(whole_entries)
    scratch, kept = pointers(whole_scratch), pointers(whole_kept)
    for r in range(len(runs)):
        sum_node(table, targets, rule, entries, scratch, kept, runs[r])


@kernel
def combine_histograms(cells: Array, steps: Array, start: int, stop: int) -> None:
    """Take the steps of some Sums in words start:stop of cells [histograms, words]."""
    for step in range(len(steps)):
        histogram, other, sign = cells[steps[step, 0]], cells[steps[step, 1]], steps[step, 2]
        for word in range(np.uint64(start), np.uint64(stop)):
            histogram[word] += sign * other[word]
