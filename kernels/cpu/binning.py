"""The two passes over a table's values: sifting out the rare ones, and turning all into bins."""

from typing import NamedTuple

import numpy as np

from .. import threads
from ..contract import MISSING_BIN, Array, BinnedTable, Edges, Table
from ..intrinsics import choose, pointers
from ..jit import inline, kernel
from .tile import Tile, describe, read

BLOCK_ROWS = 256  # rows that stay in L1 while each of their columns is read
ROW_ALIGNMENT = 32  # bytes; a row of up to this many bins never straddles a cache line


class Ladders(NamedTuple):
    """Each column's cuts, padded with infinity to a power of two for a search without branches."""

    steps: Array  # float64
    offsets: Array  # int64 [columns + 1]


def make_ladders(edges: Edges) -> Ladders:
    counts = np.diff(edges.offsets)
    offsets = np.r_[0, np.cumsum(1 << np.frexp(counts)[1].astype(np.int64))]
    steps = np.full(offsets[-1], np.inf)
    steps[np.arange(len(edges.cuts)) + np.repeat(offsets[:-1] - edges.offsets[:-1], counts)] = edges.cuts
    return Ladders(steps, offsets)


@inline
def climb(steps: Array, first: int, size: int, value: float) -> int:
    """The place in `steps` of the first of the column's cuts that is not under `value`."""
    step = size >> 1
    while step:
        first = choose(steps[first + step - 1] < value, first + step, first)
        step >>= 1
    return first


@kernel
def sift_tile(tile: Tile, bounds: Array, whole_known: Ladders, found: Array, counts: Array) -> None:
    """Append to found[column] the values outside bounds[column] or, if it has known values, not among them."""
    known = pointers(whole_known)
    for start in range(0, tile.rows, BLOCK_ROWS):
        for column in range(tile.columns):
            low, high, count = bounds[column, 0], bounds[column, 1], counts[column]
            first, size = known.offsets[column], known.offsets[column + 1] - known.offsets[column]
            for row in range(start, min(start + BLOCK_ROWS, tile.rows)):
                value = read(tile, row, column)
                rare = (value < low) | (value > high)
                if size > 1:
                    step = known.steps[climb(known.steps, first, size, value)]
                    rare |= (step > value) | (value == np.inf)
                if rare:
                    found[column, count] = value
                    count += 1
            counts[column] = count


@kernel
def bin_tile(tile: Tile, first_row: int, first_column: int, whole_ladders: Ladders, whole_table: BinnedTable) -> None:
    """Write the tile's bins in both layouts, and widen each bin's `lowest` and `highest` to hold it."""
    ladders, table = pointers(whole_ladders), pointers(whole_table)
    for start in range(0, tile.rows, BLOCK_ROWS):
        for c in range(tile.columns):
            column = first_column + c
            first, size = ladders.offsets[column], ladders.offsets[column + 1] - ladders.offsets[column]
            offset = table.offsets[column]
            for r in range(start, min(start + BLOCK_ROWS, tile.rows)):
                value = read(tile, r, c)
                number = choose(value == value, climb(ladders.steps, first, size, value) - first + 1, MISSING_BIN)
                table.by_row[(first_row + r) * table.row_stride + column] = number
                table.by_column[column * table.rows + first_row + r] = number
                if value < table.lowest[offset + number]:
                    table.lowest[offset + number] = value
                if value > table.highest[offset + number]:
                    table.highest[offset + number] = value


def sift(tile: Array, bounds: Array, known: Edges) -> list[Array]:
    found, counts = np.empty(tile.shape[::-1], tile.dtype), np.zeros(tile.shape[1], np.int64)
    sift_tile(describe(tile), bounds, make_ladders(known), found, counts)
    return [values[:count].copy() for values, count in zip(found, counts, strict=True)]


def _aligned(size: int, dtype: type) -> Array:
    room = np.empty(size + 64, dtype)
    skip = -room.ctypes.data % 64 // room.itemsize
    return room[skip : skip + size]


def bin_table(source: Table, edges: Edges, thread_count: int) -> BinnedTable:
    rows, columns = source.shape
    bins = np.diff(edges.offsets) + 2
    dtype = np.uint8 if bins.max() <= 256 else np.uint16
    unit = min(ROW_ALIGNMENT // np.dtype(dtype).itemsize, 1 << (columns - 1).bit_length())
    row_stride = -(-columns // unit) * unit
    offsets, ladders = np.r_[0, np.cumsum(bins)], make_ladders(edges)
    table = BinnedTable(
        _aligned(rows * row_stride, dtype),
        np.empty(rows * columns, dtype),
        rows,
        columns,
        row_stride,
        offsets,
        edges.categorical,
        np.empty(0),
        np.empty(0),
    )
    shares = threads.PerThread(
        lambda: table._replace(lowest=np.full(offsets[-1], np.inf), highest=np.full(offsets[-1], -np.inf))
    )

    def bin_part(part: tuple[slice, slice]) -> None:
        tile = source.tile(*part)
        with shares.borrow() as share:
            bin_tile(describe(tile), part[0].start, part[1].start, ladders, share)

    tile_rows, tile_columns = source.tile_shape
    parts = [(r, c) for c in threads.slices(columns, tile_columns) for r in threads.slices(rows, tile_rows)]
    threads.run(bin_part, parts, thread_count)
    # Adding 0.0 makes -0.0 into 0.0: which of them a bin met first depends on the threads.
    return table._replace(
        lowest=np.min([share.lowest for share in shares.made], axis=0) + 0.0,
        highest=np.max([share.highest for share in shares.made], axis=0) + 0.0,
    )
