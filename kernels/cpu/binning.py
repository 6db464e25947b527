"""The two passes over a table's values: finding the rare ones, and turning all into bins."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import threads
from ..arrays import aligned
from ..contract import MISSING_BIN, Array, BinnedTable, Edges, Table, batches_of
from ..intrinsics import choose, count_ones, pointers
from ..jit import allocating_kernel, inline, kernel
from ..lanes import LANES, lanes_under
from ..plan import bin_layout
from .tile import Tile, describe, read

BLOCK_ROWS = 128  # rows that stay in L1 while each of their columns is read
TURNED_CELLS = 1 << 20  # from rows to columns, in one task


class Ladders(NamedTuple):
    """Each column's cuts as a search tree of LANES keys a node, layer after layer from the top.

    The lowest layer is the cuts, padded with infinity. Each higher one has the last key of each node below.
    """

    keys: Array  # float64
    starts: Array  # int64 [columns]
    counts: Array  # int64 [columns]: of cuts


@inline
def top_shift(count: int) -> int:
    """Key i of the top layer is cut ((i + 1) << shift) - 1; each layer down takes 3 from the shift."""
    shift = 0
    while count >> shift >= LANES:
        shift += 3
    return shift


@inline
def layer_size(count: int, shift: int) -> int:
    return (count >> shift | (LANES - 1)) + 1


@kernel
def fill_ladders(cuts: Array, offsets: Array, keys: Array, starts: Array) -> None:
    at = 0
    for column in range(len(starts)):
        starts[column], count = at, offsets[column + 1] - offsets[column]
        for shift in range(top_shift(count), -1, -3):
            for i in range(layer_size(count, shift)):
                cut = ((i + 1) << shift) - 1
                keys[at] = cuts[offsets[column] + cut] if cut < count else np.inf
                at += 1


def make_ladders(edges: Edges) -> Ladders:
    counts = np.diff(edges.offsets)
    # The higher layers add a seventh at most, and each of up to six layers a node of padding.
    keys = np.empty(len(edges.cuts) * 8 // 7 + 6 * LANES * len(counts))
    ladders = Ladders(keys, np.empty(len(counts), np.int64), counts)
    fill_ladders(edges.cuts, edges.offsets, ladders.keys, ladders.starts)
    return ladders


@inline
def climb(ladders: Ladders, column: int, values: Array, size: int, ranks: Array) -> int:
    """Set ranks[:size] to how many cuts lie under each of `values`. Returns where the cuts start in `keys`.

    All values take each layer together, so that none waits for its own last step.
    """
    count, start = ladders.counts[column], ladders.starts[column]
    for i in range(size):
        ranks[i] = 0
    for shift in range(top_shift(count), -1, -3):
        for i in range(size):
            first = ranks[i] * LANES
            ranks[i] = first + count_ones(lanes_under(ladders.keys, start + first, values[i]))
        start += layer_size(count, shift)
    return start - layer_size(count, 0)


@inline
def read_block(tile: Tile, start: int, column: int, values: Array) -> int:
    """Copy up to BLOCK_ROWS of a column. Returns how many."""
    size = min(BLOCK_ROWS, tile.rows - start)
    for i in range(size):
        values[i] = read(tile, start + i, column)
    return size


@allocating_kernel
def find_rare_values(tile: Tile, bounds: Array, whole_known: Ladders, found: Array, counts: Array) -> None:
    """Append to found[column] the values outside bounds[column] or, if it has known values, not among them."""
    known, values, ranks = pointers(whole_known), np.empty(BLOCK_ROWS), np.empty(BLOCK_ROWS, np.int64)
    for start in range(0, tile.rows, BLOCK_ROWS):
        for column in range(tile.columns):
            size, cuts = read_block(tile, start, column, values), 0
            low, high = bounds[column, 0], bounds[column, 1]
            count, few = counts[column], known.counts[column] > 0
            if few:
                cuts = climb(known, column, values, size, ranks)
            for i in range(size):
                value = values[i]
                if (value < low) | (value > high) or (few and (known.keys[cuts + ranks[i]] > value or value == np.inf)):
                    found[column, count] = value
                    count += 1
            counts[column] = count


@allocating_kernel
def bin_tile(tile: Tile, first_row: int, first_column: int, whole_ladders: Ladders, whole_table: BinnedTable) -> None:
    """Write the tile's bins in both layouts, and widen each bin's `lowest` and `highest` to hold it."""
    ladders, table = pointers(whole_ladders), pointers(whole_table)
    values, ranks = np.empty(BLOCK_ROWS), np.empty(BLOCK_ROWS, np.int64)
    for start in range(0, tile.rows, BLOCK_ROWS):
        for column in range(first_column, first_column + tile.columns):
            size = read_block(tile, start, column - first_column, values)
            climb(ladders, column, values, size, ranks)
            row, offset = first_row + start, table.offsets[column]
            for i in range(size):
                value = values[i]
                number, value = choose(value == value, ranks[i] + 1, MISSING_BIN), value if value == value else 0.0
                table.by_row[(row + i) * table.row_stride + column] = number
                table.by_column[column * table.rows + row + i] = number
                if value < table.lowest[offset + number]:
                    table.lowest[offset + number] = value
                if value > table.highest[offset + number]:
                    table.highest[offset + number] = value


def rare_values(tile: Array, bounds: Array, known: Edges) -> list[Array]:
    found, counts = np.empty(tile.shape[::-1], tile.dtype), np.zeros(tile.shape[1], np.int64)
    find_rare_values(describe(tile), bounds, make_ladders(known), found, counts)
    return [values[:count].copy() for values, count in zip(found, counts, strict=True)]


def bin_table(source: Table, edges: Edges, thread_count: int) -> BinnedTable:
    rows, columns = source.shape
    (offsets, dtype, row_stride), ladders = bin_layout(edges.offsets), make_ladders(edges)
    table = BinnedTable(
        aligned(rows * row_stride, dtype),
        np.empty(rows * columns, dtype),
        rows,
        columns,
        row_stride,
        offsets,
        edges.categorical,
        np.empty(0),
        np.empty(0),
    )
    by_thread = threads.PerThread(
        lambda: table._replace(lowest=np.full(offsets[-1], np.inf), highest=np.full(offsets[-1], -np.inf))
    )

    def bin_chunk(batch: Table, first_row: int, chunk: tuple[slice, slice]) -> None:
        tile = batch.tile(*chunk)
        with by_thread.borrow() as own:
            bin_tile(describe(tile), first_row + chunk[0].start, chunk[1].start, ladders, own)

    for first_row, batch in batches_of(source):
        tile_rows, tile_columns = batch.tile_shape
        chunks = [
            (r, c) for c in threads.slices(columns, tile_columns) for r in threads.slices(batch.shape[0], tile_rows)
        ]
        threads.run(partial(bin_chunk, batch, first_row), chunks, thread_count)
    # Adding 0.0 makes -0.0 into 0.0: which of them a bin met first depends on the threads.
    return table._replace(
        lowest=np.min([own.lowest for own in by_thread.made], axis=0) + 0.0,
        highest=np.max([own.highest for own in by_thread.made], axis=0) + 0.0,
    )


@kernel
def copy_bins(given: Array, start: int, stop: int, by_row: Array, by_column: Array) -> None:
    """Rows start:stop of [rows, row_stride], to the same and to [columns, rows]."""
    for first in range(start, stop, BLOCK_ROWS):
        rows = range(np.uint64(first), np.uint64(min(first + BLOCK_ROWS, stop)))
        for row in rows:
            for column in range(given.shape[1]):
                by_row[row, column] = given[row, column]
        for column in range(len(by_column)):
            for row in rows:
                by_column[column, row] = given[row, column]


def in_both_layouts(table: BinnedTable, thread_count: int) -> BinnedTable:
    if len(table.by_column) and table.by_column.flags.writeable:  # joblib maps a worker's arrays read-only
        return table
    given, dtype = np.require(table.by_row, requirements=["C", "W"]), table.by_row.dtype.type
    by_row, by_column = aligned(len(given), dtype), np.empty(table.columns * table.rows, dtype)
    both = by_row.reshape(table.rows, -1), by_column.reshape(table.columns, -1)
    chunks = threads.slices(table.rows, max(BLOCK_ROWS, TURNED_CELLS // table.columns))
    threads.run(
        lambda chunk: copy_bins(given.reshape(table.rows, -1), chunk.start, chunk.stop, *both), chunks, thread_count
    )
    small: dict[str, Any] = {
        name: np.array(getattr(table, name)) for name in ("offsets", "categorical", "lowest", "highest")
    }
    return table._replace(by_row=by_row, by_column=by_column, **small)
