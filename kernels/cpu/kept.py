"""Summing a node into a histogram that is kept, and subtracting one from another."""

from typing import Any

from ..arithmetic import COUNT_BITS, HESSIAN_BITS, NARROW_ROWS
from ..contract import Array, BinnedTable, Entries, SplitRule, Targets
from ..intrinsics import add_words, holds_gradients, keep_scalar, pointers, prefetch
from ..jit import inline, kernel
from ..lanes import LANES, place_bins
from ..plan import TOTAL_WORDS
from .columns import PREFETCH_AHEAD, bin_count, draw_columns, is_unused, undo_draws
from .histogram import Kept, accumulate, add_at, cell_words, kept_place, read_entry
from .newton import sum_gradients
from .records import Scratch
from .statistics import weight_of

PASS_ROWS = NARROW_ROWS  # entries that stay in cache while each group of columns passes over them
WIDTH, STAGED_ROWS = 32, 8  # the columns and rows whose cells `add_rows` finds at a time
GRADIENT_SHIFT = HESSIAN_BITS + 2 * COUNT_BITS  # a narrow cell has its rows, then its hessians, then its gradients


@inline
def add_staged(targets: Targets, cells: Array, word: int, statistic: int, narrow: bool) -> None:
    if narrow:
        cells[word] += ((statistic >> 32) << GRADIENT_SHIFT) + (weight_of(statistic) << COUNT_BITS) + 1
    else:
        add_at(targets, cells, word, statistic)


@inline
def add_rows(
    table: BinnedTable,
    targets: Targets,
    entries: Entries,
    scratch: Scratch,
    run: tuple[int, int],
    first: int,
    into: tuple[Array, int, int],
    narrow: bool,
) -> None:
    """Add entries to the columns from `first` on, a row at a time. into: the cells, their first word and stride.

    Vectors work out where a few rows' cells are. What is left for each is one load and one addition.
    """
    (start, stop), (cells, base, stride), width = run, into, min(WIDTH, table.columns - first)
    words, staged = 1 if narrow else cell_words(targets), scratch.staged
    for head in range(start, stop, STAGED_ROWS):
        size = min(STAGED_ROWS, stop - head)
        for i in range(size):
            keep_scalar()
            prefetch(table.by_row, entries.rows[min(head + i + PREFETCH_AHEAD, stop - 1)] * table.row_stride + first)
            row = entries.rows[head + i] * table.row_stride + first
            for k in range(0, WIDTH, LANES):
                if k < width:
                    place_bins(table.by_row, row + k, words, scratch.first_cells, first + k, staged, i * WIDTH + k)
        for i in range(size):
            _, slot, statistic = read_entry(targets, entries, head + i, 0, stride)
            origin, at, end = base + slot * words, i * WIDTH, i * WIDTH + width
            while at + 4 <= end:
                keep_scalar()
                for k in range(4):
                    add_staged(targets, cells, origin + staged[at + k], statistic, narrow)
                at += 4
            while at < end:
                keep_scalar()
                add_staged(targets, cells, origin + staged[at], statistic, narrow)
                at += 1


@inline
def accumulate_rows(
    table: BinnedTable,
    targets: Targets,
    entries: Entries,
    scratch: Scratch,
    run: tuple[int, int],
    kept: Kept,
    base: int,
) -> None:
    """Add entries to every column of the kept histogram at word `base`.

    Where a booster has rows enough, they first add up in cells of one word, of which L1 holds twice as many.
    """
    for first in range(0, table.columns, WIDTH):
        last = min(first + WIDTH, table.columns)
        origin, bins = table.offsets[first], table.offsets[last] - table.offsets[first]
        if holds_gradients(targets) and bins * scratch.narrow_rows <= (run[1] - run[0]) * (last - first):
            add_rows(table, targets, entries, scratch, run, first, (scratch.narrow, -origin, 0), True)
            for b in range(bins):
                word, at, scratch.narrow[b] = scratch.narrow[b], base + 2 * (origin + b), 0
                hessian = (word & ((1 << GRADIENT_SHIFT) - 1)) >> COUNT_BITS
                kept.cells[at] += ((word & NARROW_ROWS) << targets.count_shift) | hessian
                kept.cells[at + 1] += word >> GRADIENT_SHIFT
        else:
            add_rows(table, targets, entries, scratch, run, first, (kept.cells, base, kept.stride), False)


@inline
def sum_node(
    table: BinnedTable, targets: Targets, rule: SplitRule, entries: Entries, scratch: Scratch, kept: Kept, run: Any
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
            accumulate_rows(table, targets, entries, scratch, (start, stop), kept, end - kept.size)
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
def subtract_histogram(kept: Kept, parent: int, child: int) -> None:
    for word in range(kept.size):
        kept.cells[parent * kept.size + word] -= kept.cells[child * kept.size + word]


@kernel
def build_histograms(
    whole_table: BinnedTable,
    whole_targets: Targets,
    rule: SplitRule,
    whole_entries: Entries,
    whole_scratch: Scratch,
    whole_kept: Kept,
    runs: Array,
) -> None:
    table, targets, entries = pointers(whole_table), pointers(whole_targets), pointers(whole_entries)
    scratch, kept = pointers(whole_scratch), pointers(whole_kept)
    for r in range(len(runs)):
        sum_node(table, targets, rule, entries, scratch, kept, runs[r])


@kernel
def combine_histograms(cells: Array, places: Array, others: Array, sign: int) -> None:
    """cells[places[i]] += sign * cells[others[i]], for cells of [histograms, words]."""
    for i in range(len(places)):
        histogram, other = cells[places[i]], cells[others[i]]
        for word in range(len(histogram)):
            histogram[word] += sign * other[word]
