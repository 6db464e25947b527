"""Histograms: integer sums of a node's entries, by slot and bin.

The cell of (slot, place) starts at word (slot * stride + place) * words, and holds:

    targets   weights   words
    classes   whole     rows << 32 | weight
    classes   real      rows, weight
    numbers   whole     rows << 32 | weight, sum
    numbers   real      rows, weight, high half of the sum, low half
    gradients           rows << count_shift | hessian, gradient
"""

from typing import NamedTuple

from ..contract import Array, BinnedTable, Entries, Targets
from ..intrinsics import (
    add_words,
    count_ones,
    holds_gradients,
    holds_integers,
    keep_scalar,
    prefetch_far,
    take_flags,
    trailing_zeros,
)
from ..jit import inline
from .columns import FAR, layout
from .records import Scratch, Totals
from .statistics import target_of, weight_of, weighted_target

FLAG_BYTES = 64  # `take_flags` reads this many, so columns in scratch start at multiples of it


class HistogramPool(NamedTuple):
    """Histograms that outlive a kernel call, each `size` words long."""

    cells: Array
    size: int
    stride: int  # bins in one slot
    widest: int  # the bins of the widest column
    least_rows: int  # a node needs more to repay clearing, subtracting and reading one
    every_column: bool  # in their own order; otherwise those that a node draws, in that order


@inline
def packs_rows(targets: Targets) -> bool:
    return holds_integers(targets.weights) or holds_gradients(targets)


@inline
def cell_words(targets: Targets) -> int:
    return (1 if holds_integers(targets.values) else 2) * (1 if packs_rows(targets) else 2)


@inline
def count_shift(targets: Targets) -> int:
    """A constant where it can be."""
    return targets.count_shift if holds_gradients(targets) else 32


@inline
def add_at(targets: Targets, cells: Array, word: int, statistic: int) -> None:
    weight = weight_of(statistic)
    high, low = weighted_target(targets, statistic)
    if cell_words(targets) == 1:
        cells[word] += (1 << 32) | weight
    elif holds_integers(targets.values):
        add_words(cells, word, (1, weight))
    elif packs_rows(targets):
        add_words(cells, word, ((1 << count_shift(targets)) | weight, low))
    else:
        add_words(cells, word, (1, weight, high, low))


@inline
def add_entry(targets: Targets, cells: Array, cell: int, statistic: int) -> None:
    add_at(targets, cells, cell * cell_words(targets), statistic)


@inline
def read_cell(targets: Targets, cells: Array, cell: int) -> Totals:
    at, shift = cell * cell_words(targets), count_shift(targets)
    if packs_rows(targets):
        low = 0 if holds_integers(targets.values) else cells[at + 1]
        return Totals(cells[at] >> shift, cells[at] & ((1 << shift) - 1), 0, low)
    if holds_integers(targets.values):
        return Totals(cells[at], cells[at + 1], 0, 0)
    return Totals(cells[at], cells[at + 1], cells[at + 2], cells[at + 3])


@inline
def take_cell(targets: Targets, cells: Array, cell: int) -> Totals:
    """Read a cell and clear it."""
    totals = read_cell(targets, cells, cell)
    for word in range(cell_words(targets)):
        cells[cell * cell_words(targets) + word] = 0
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
    prefetch_until = stop - FAR - 3 if row_stride > 1 and not flag else 0
    # Four rows at a time share the work of looking up each column.
    i = start
    while i + 4 <= stop:
        if i < prefetch_until:
            for ahead in range(FAR, FAR + 4):
                prefetch_far(bins, entries.rows[i + ahead] * row_stride + scratch.sources[first])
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
def kept_place(table: BinnedTable, kept: HistogramPool, k: int, column: int) -> int:
    """Where a kept histogram has the k-th drawn column. With all columns, parent and child agree on it."""
    return table.offsets[column] if kept.every_column else k * kept.widest


@inline
def tally_kept(
    table: BinnedTable, targets: Targets, scratch: Scratch, kept: HistogramPool, histogram: int
) -> tuple[int, int]:
    """As `tally`, from the first column of a kept histogram."""
    weight, present = 0, 0
    for slot in range(targets.slots):
        first, own = histogram * kept.size // cell_words(targets) + slot * kept.stride, 0
        for b in range(table.offsets[1] if kept.every_column else kept.widest):
            keep_scalar()
            own += read_cell(targets, kept.cells, first + b).weight
        scratch.present[present], scratch.class_weights[present] = slot, own
        weight, present = weight + own, present + (own > 0)
    return weight, present


@inline
def load_kept(
    targets: Targets, scratch: Scratch, kept: HistogramPool, present: int, source: int, place: int, bins: int
) -> None:
    """Copy one column from cell `source` of the kept histograms."""
    words = cell_words(targets)
    for p in range(present):
        slot = scratch.present[p]
        for word in range(bins * words):
            value = kept.cells[(source + slot * kept.stride) * words + word]
            scratch.cells[(place + slot * scratch.stride) * words + word] = value
