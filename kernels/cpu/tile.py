"""A tile of the user's table, read where it lies.

Given as an array, numba would compile each kernel anew for every dtype, memory order and write flag.
"""

from typing import Any, NamedTuple

import numpy as np

from ..contract import Array
from ..intrinsics import choose, load_number
from ..jit import inline, kernel

FILTER_COLUMNS = 4_096  # columns share a line of the filter if they are equal modulo this


class SparseRows(NamedTuple):
    """The addresses of the rest of a CSR tile. Most reads find no stored value, and the filter says so in one load."""

    starts: int  # int64 [rows + 1]
    columns: int  # int32 [stored]
    filter: int  # uint8 [FILTER_COLUMNS, line_bytes]: a bit for each row that stores one of those columns
    line_bytes: int


class Tile(NamedTuple):
    address: int  # of the values or, if it is sparse, of the stored ones
    rows: int
    columns: int
    row_stride: int  # bytes
    column_stride: int
    double: bool  # float64; otherwise float32
    sparse: SparseRows | None = None


def describe(tile: Array) -> Tile:
    """Valid only while the caller holds the array."""
    (rows, columns), (row_stride, column_stride) = tile.shape, tile.strides
    return Tile(tile.ctypes.data, rows, columns, row_stride, column_stride, tile.itemsize == 8)


@kernel
def fill_filter(starts: Array, columns: Array, bits: Array) -> None:
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            bits[columns[at] & (FILTER_COLUMNS - 1), row >> 3] |= 1 << (row & 7)


def describe_sparse(matrix: Any, rows: slice) -> tuple[Tile, list[Array]]:
    """Some rows of a scipy CSR matrix, and the arrays that the caller must hold."""
    starts = matrix.indptr[rows.start : rows.stop + 1].astype(np.int64)
    own, count = slice(starts[0], starts[-1]), len(starts) - 1
    values, bits = matrix.data[own].astype(np.float64), np.zeros((FILTER_COLUMNS, -(-count // 8)), np.uint8)
    arrays = [starts - starts[0], matrix.indices[own].astype(np.int32), bits]
    fill_filter(*arrays)
    sparse = SparseRows(arrays[0].ctypes.data, arrays[1].ctypes.data, bits.ctypes.data, bits.shape[1])
    return Tile(values.ctypes.data, count, matrix.shape[1], 0, 0, True, sparse), [values, *arrays]


@inline
def read_stored(values: int, sparse: SparseRows, row: int, column: int) -> float:
    line = sparse.filter + (column & (FILTER_COLUMNS - 1)) * sparse.line_bytes
    if (load_number(line + (row >> 3), np.uint8(0)) >> (row & 7)) & 1 == 0:
        return 0.0
    at = load_number(sparse.starts + 8 * row, np.int64(0))
    size = load_number(sparse.starts + 8 * row + 8, np.int64(0)) - at
    while size > 1:
        half = size >> 1
        at, size = (
            choose(load_number(sparse.columns + 4 * (at + half), np.int32(0)) <= column, at + half, at),
            size - half,
        )
    return load_number(values + 8 * at, 0.0) if load_number(sparse.columns + 4 * at, np.int32(0)) == column else 0.0


@inline
def read_as(tile: Tile, sparse: SparseRows | None, double: bool, row: int, column: int) -> float:
    """The second and third arguments are the tile's own. By the type of `sparse`, only one branch is compiled."""
    if sparse is not None:
        return read_stored(tile.address, sparse, row, column)
    address = tile.address + row * tile.row_stride + column * tile.column_stride
    return load_number(address, 0.0) if double else np.float64(load_number(address, np.float32(0)))


@inline
def read(tile: Tile, row: int, column: int) -> float:
    return read_as(tile, tile.sparse, tile.double, row, column)
