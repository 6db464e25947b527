"""Histograms: integer sums of a node's entries, by slot and bin.

The cell of (slot, place) starts at word (slot * stride + place) * words, and holds:

    targets   weights   words
    classes   whole     rows << 32 | weight
    classes   real      rows, weight
    numbers   whole     rows << 32 | weight, sum
    numbers   real      rows, weight, high half of the sum, low half
"""

from typing import NamedTuple

from ..arithmetic import LOW_HALF
from ..contract import Array, BinnedTable, SplitRule, Targets
from ..intrinsics import (
    add_words,
    count_ones,
    holds_integers,
    keep_scalar,
    pointers,
    prefetch,
    take_flags,
    trailing_zeros,
)
from ..jit import inline, kernel
from .columns import PREFETCH_AHEAD, bin_count, draw_columns, layout, undo_draws
from .records import Entries, Scratch, Totals
from .statistics import target_of, weight_of, weighted_target

FLAG_BYTES = 64  # `take_flags` reads this many, so columns in scratch start at multiples of it
PASS_ROWS = 4096  # entries that stay in cache while each group of columns passes over them


class Kept(NamedTuple):
    """Histograms that outlive a kernel call, each `size` words long."""

    cells: Array
    size: int
    stride: int  # bins in one slot
    widest: int  # the bins of the widest column


@inline
def cell_words(targets: Targets) -> int:
    return (1 if holds_integers(targets.values) else 2) * (1 if holds_integers(targets.weights) else 2)


@inline
def add_entry(targets: Targets, cells: Array, cell: int, statistic: int) -> None:
    weight = weight_of(statistic)
    high, low = weighted_target(targets, statistic)
    if cell_words(targets) == 1:
        cells[cell] += (1 << 32) | weight
    elif holds_integers(targets.values):
        add_words(cells, 2 * cell, (1, weight))
    elif holds_integers(targets.weights):
        add_words(cells, 2 * cell, ((1 << 32) | weight, low))
    else:
        add_words(cells, 4 * cell, (1, weight, high, low))


@inline
def take_cell(targets: Targets, cells: Array, cell: int) -> Totals:
    """Read a cell and clear it."""
    at = cell * cell_words(targets)
    if holds_integers(targets.weights):
        totals = Totals(
            cells[at] >> 32, cells[at] & LOW_HALF, 0, 0 if holds_integers(targets.values) else cells[at + 1]
        )
    elif holds_integers(targets.values):
        totals = Totals(cells[at], cells[at + 1], 0, 0)
    else:
        totals = Totals(cells[at], cells[at + 1], cells[at + 2], cells[at + 3])
    for word in range(cell_words(targets)):
        cells[at + word] = 0
    return totals


@inline
def read_entry(targets: Targets, entries: Entries, i: int, row_stride: int, stride: int) -> tuple[int, int, int]:
    """Where the entry's row starts in the bins and its slot in a histogram, and its statistic."""
    statistic = entries.statistics[i]
    return (
        entries.rows[i] * row_stride,
        target_of(statistic) * stride if holds_integers(targets.values) else 0,
        statistic,
    )


@inline
def accumulate(
    table: BinnedTable,
    targets: Targets,
    entries: Entries,
    scratch: Scratch,
    run: tuple[int, int, int],
    group: tuple[int, int],
    into: tuple[Array, int, int],
    flag: bool,
) -> None:
    """Add entries to the histograms of the columns scratch.group[group[0]:group[1]], at `scratch.places`.

    run: start, stop, and the rows of the whole node. into: the cells, the first of them, and their stride.
    """
    (start, stop, node_rows), (first, last), (cells, base, stride) = run, group, into
    bins, row_stride, column_stride = layout(table, scratch, node_rows, last - first)
    for k in range(first, last):
        keep_scalar()
        scratch.sources[k] = scratch.order[scratch.group[k]] * column_stride
    prefetch_until = stop - PREFETCH_AHEAD - 3 if row_stride > 1 and not flag else 0
    # Four rows at a time share the work of looking up each column.
    i = start
    while i + 4 <= stop:
        if i < prefetch_until:
            for ahead in range(PREFETCH_AHEAD, PREFETCH_AHEAD + 4):
                prefetch(bins, entries.rows[i + ahead] * row_stride + scratch.sources[first])
        row_0, slot_0, statistic_0 = read_entry(targets, entries, i, row_stride, stride)
        row_1, slot_1, statistic_1 = read_entry(targets, entries, i + 1, row_stride, stride)
        row_2, slot_2, statistic_2 = read_entry(targets, entries, i + 2, row_stride, stride)
        row_3, slot_3, statistic_3 = read_entry(targets, entries, i + 3, row_stride, stride)
        for k in range(first, last):
            source, place = scratch.sources[k], base + scratch.places[k]
            place_0, place_1 = place + bins[source + row_0], place + bins[source + row_1]
            place_2, place_3 = place + bins[source + row_2], place + bins[source + row_3]
            add_entry(targets, cells, slot_0 + place_0, statistic_0)
            add_entry(targets, cells, slot_1 + place_1, statistic_1)
            add_entry(targets, cells, slot_2 + place_2, statistic_2)
            add_entry(targets, cells, slot_3 + place_3, statistic_3)
            if flag:
                scratch.seen[place_0] = scratch.seen[place_1] = scratch.seen[place_2] = scratch.seen[place_3] = 1
        i += 4
    for rest in range(i, stop):
        row, slot, statistic = read_entry(targets, entries, rest, row_stride, stride)
        for k in range(first, last):
            keep_scalar()
            place = base + scratch.places[k] + bins[scratch.sources[k] + row]
            add_entry(targets, cells, slot + place, statistic)
            if flag:
                scratch.seen[place] = 1


@inline
def flag_occupied(targets: Targets, scratch: Scratch, present: int, place: int, bins: int) -> None:
    """Set `seen` from the cells, where the rows did not."""
    for p in range(present):
        first = scratch.present[p] * scratch.stride + place
        for b in range(bins):
            scratch.seen[place + b] |= scratch.cells[(first + b) * cell_words(targets)] != 0


@inline
def list_occupied(scratch: Scratch, place: int, bins: int) -> int:
    """Move one column's `seen` flags to `scratch.occupied`. Returns how many there are."""
    count = 0
    for first in range(0, bins, FLAG_BYTES):
        flags = take_flags(scratch.seen, place + first)
        at = count
        count += count_ones(flags)
        while True:  # four at a time, past the end if need be: a loop that stops exactly mispredicts
            for step in range(4):
                scratch.occupied[at + step] = first + trailing_zeros(flags)
                flags &= flags - 1
            at += 4
            if flags == 0:
                break
    return count


@inline
def kept_place(table: BinnedTable, rule: SplitRule, kept: Kept, k: int, column: int) -> int:
    """Where a kept histogram has the k-th drawn column. With all columns, parent and child agree on it."""
    return table.offsets[column] if rule.max_features == table.columns else k * kept.widest


@inline
def load_kept(targets: Targets, scratch: Scratch, kept: Kept, present: int, source: int, place: int, bins: int) -> None:
    """Copy one column from cell `source` of the kept histograms."""
    words = cell_words(targets)
    for p in range(present):
        slot = scratch.present[p]
        for word in range(bins * words):
            value = kept.cells[(source + slot * kept.stride) * words + word]
            scratch.cells[(place + slot * scratch.stride) * words + word] = value


@kernel
def build_histograms(
    whole_table: BinnedTable,
    whole_targets: Targets,
    rule: SplitRule,
    whole_entries: Entries,
    whole_scratch: Scratch,
    whole_kept: Kept,
    runs: Array,
    places: Array,
) -> None:
    """Sum each of `runs` (OPEN_NODE: a node, or a share of one) into kept histogram places[run]."""
    table, targets, entries = pointers(whole_table), pointers(whole_targets), pointers(whole_entries)
    scratch, kept = pointers(whole_scratch), pointers(whole_kept)
    drawn = rule.max_features if rule.max_features < table.columns else 0
    for r in range(len(runs)):
        run = runs[r]
        for word in range(places[r] * kept.size, (places[r] + 1) * kept.size):
            kept.cells[word] = 0
        draw_columns(table, rule, scratch.order, run.path, 0, drawn)
        for k in range(rule.max_features):
            scratch.group[k], scratch.places[k] = k, kept_place(table, rule, kept, k, scratch.order[k])
        into = kept.cells, places[r] * kept.size // cell_words(targets), kept.stride
        for start in range(run.start, run.stop, PASS_ROWS):
            part, first = (start, min(start + PASS_ROWS, run.stop), run.stop - run.start), 0
            while first < rule.max_features:
                last, bins = first, 0
                while last < rule.max_features and bins < scratch.stride:
                    bins += bin_count(table, scratch.order[last])
                    last += 1
                accumulate(table, targets, entries, scratch, part, (first, last), into, False)
                first = last
        undo_draws(scratch.order, drawn)


@kernel
def combine_histograms(cells: Array, places: Array, others: Array, sign: int) -> None:
    """cells[places[i]] += sign * cells[others[i]], for cells of [histograms, words]."""
    for i in range(len(places)):
        histogram, other = cells[places[i]], cells[others[i]]
        for word in range(len(histogram)):
            histogram[word] += sign * other[word]
