"""Histograms: integer sums of a node's entries, by slot and bin.

The cell of (slot, place) starts at word (slot * stride + place) * words, and holds:

    targets   weights   words
    classes   whole     rows << 32 | weight
    classes   real      rows, weight
    float     whole     rows << 32 | weight, sum
    float     real      rows, weight, high half of the sum, low half
    gradients           rows << count_shift | hessian, gradient
"""

from typing import NamedTuple

import numpy as np

from ..contract import Array, BinnedTable, Targets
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
from ..plan import words_in_cell
from .columns import FAR, DrawnColumns, layout
from .records import Entries, HistogramPool, Tuning
from .statistics import ClassTally, target_of, weight_of, weighted_target

FLAG_BYTES = 64  # `take_flags` reads this many, so the columns of a LocalHistogram start at multiples of it


class Totals(NamedTuple):
    """Sums over a node or a part of it. Its weighted targets add up to high * 2^32 + low."""

    rows: int
    weight: int
    high: int
    low: int


class LocalHistogram(NamedTuple):
    """A thread's histogram of one group of a node's columns. Between nodes, both arrays are all 0."""

    cells: Array  # int64 [slots * stride * words]
    seen: Array  # uint8 [stride]: the bins that hold a row
    stride: int
    flagged_rows: int


def padded_bins(table: BinnedTable) -> int:
    """Room for the widest column. Unrolled and vector loops run a few places past its last bin."""
    return (int(np.diff(table.offsets).max()) // FLAG_BYTES + 2) * FLAG_BYTES


def group_stride(bins: int, tuning: Tuning) -> int:
    """An odd number of cache lines, so that the slots of one bin do not share a set of the cache."""
    return max(bins, tuning.group_bins) // 16 * 16 + 8


def make_local_histogram(targets: Targets, bins: int, tuning: Tuning) -> LocalHistogram:
    stride = group_stride(bins, tuning)
    cells = np.zeros(targets.slots * stride * words_in_cell(targets), np.int64)
    return LocalHistogram(cells, np.zeros(stride, np.uint8), stride, tuning.flagged_rows)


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
    drawn: DrawnColumns,
    run: tuple[int, int, int],
    group: tuple[int, int],
    into: tuple[Array, int, int],
    seen: Array | None,
    flag: bool,
) -> None:
    """Add entries to the histograms of the columns drawn.group[group[0]:group[1]], at `drawn.places`.

    run: start, stop, and the rows of the whole node. into: the cells, the first of them, and their stride.
    With `flag`, the bins that rows fall in are marked in `seen`.
    """
    (start, stop, node_rows), (first, last), (cells, base, stride) = run, group, into
    bins, row_stride, column_stride = layout(table, drawn.line_bytes, node_rows, last - first)
    for k in range(first, last):
        keep_scalar()
        drawn.sources[k] = drawn.order[drawn.group[k]] * column_stride
    prefetch_until = stop - FAR - 3 if row_stride > 1 and not flag else 0
    # Four rows at a time share the work of looking up each column.
    i = start
    while i + 4 <= stop:
        if i < prefetch_until:
            for ahead in range(FAR, FAR + 4):
                prefetch_far(bins, entries.rows[i + ahead] * row_stride + drawn.sources[first])
        row_0, slot_0, statistic_0 = read_entry(targets, entries, i, row_stride, stride)
        row_1, slot_1, statistic_1 = read_entry(targets, entries, i + 1, row_stride, stride)
        row_2, slot_2, statistic_2 = read_entry(targets, entries, i + 2, row_stride, stride)
        row_3, slot_3, statistic_3 = read_entry(targets, entries, i + 3, row_stride, stride)
        for k in range(first, last):
            source, place = drawn.sources[k], base + drawn.places[k]
            place_0, place_1 = place + bins[source + row_0], place + bins[source + row_1]
            place_2, place_3 = place + bins[source + row_2], place + bins[source + row_3]
            add_entry(targets, cells, slot_0 + place_0, statistic_0)
            add_entry(targets, cells, slot_1 + place_1, statistic_1)
            add_entry(targets, cells, slot_2 + place_2, statistic_2)
            add_entry(targets, cells, slot_3 + place_3, statistic_3)
            if seen is not None and flag:
                seen[place_0] = seen[place_1] = seen[place_2] = seen[place_3] = 1
        i += 4
    for rest in range(i, stop):
        row, slot, statistic = read_entry(targets, entries, rest, row_stride, stride)
        for k in range(first, last):
            keep_scalar()
            place = base + drawn.places[k] + bins[drawn.sources[k] + row]
            add_entry(targets, cells, slot + place, statistic)
            if seen is not None and flag:
                seen[place] = 1


@inline
def flag_occupied(
    targets: Targets, local: LocalHistogram, classes: ClassTally, present: int, place: int, bins: int
) -> None:
    """Set `seen` from the cells, where the rows did not."""
    for p in range(present):
        first = classes.present[p] * local.stride + place
        for b in range(bins):
            local.seen[place + b] |= local.cells[(first + b) * cell_words(targets)] != 0


@inline
def list_occupied(seen: Array, occupied: Array, place: int, bins: int) -> int:
    """Move one column's `seen` flags to `occupied`. Returns how many there are."""
    count = 0
    for first in range(0, bins, FLAG_BYTES):
        flags = take_flags(seen, place + first)
        at = count
        count += count_ones(flags)
        while True:  # four at a time, past the end if need be: a loop that stops exactly mispredicts
            for step in range(4):
                occupied[at + step] = first + trailing_zeros(flags)
                flags &= flags - 1
            at += 4
            if flags == 0:
                break
    return count


@inline
def pooled_place(table: BinnedTable, pool: HistogramPool, k: int, column: int) -> int:
    """Where a pooled histogram has the k-th drawn column. With all columns, parent and child agree on it."""
    return table.offsets[column] if pool.every_column else k * pool.widest


@inline
def tally_pooled(
    table: BinnedTable, targets: Targets, classes: ClassTally, pool: HistogramPool, histogram: int
) -> tuple[int, int]:
    """As `tally`, from the first column of a pooled histogram."""
    weight, present = 0, 0
    for slot in range(targets.slots):
        first, own = histogram * pool.size // cell_words(targets) + slot * pool.stride, 0
        for b in range(table.offsets[1] if pool.every_column else pool.widest):
            keep_scalar()
            own += read_cell(targets, pool.cells, first + b).weight
        classes.present[present], classes.weights[present] = slot, own
        weight, present = weight + own, present + (own > 0)
    return weight, present


@inline
def copy_pooled(
    targets: Targets, pool: HistogramPool, source: int, local: LocalHistogram, place: int, slot: int, bins: int
) -> None:
    """Copy one slot of one column, which starts at cell `source` of the pool."""
    words = cell_words(targets)
    for word in range(bins * words):
        value = pool.cells[(source + slot * pool.stride) * words + word]
        local.cells[(place + slot * local.stride) * words + word] = value
