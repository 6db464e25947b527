"""A tile of the user's table, read where it lies.

Given as an array, numba would compile each kernel anew for every dtype, memory order and write flag.
"""

from typing import NamedTuple

import numpy as np

from ..contract import Array
from ..intrinsics import load_float
from ..jit import inline


class Tile(NamedTuple):
    address: int
    rows: int
    columns: int
    row_stride: int  # bytes
    column_stride: int
    double: bool  # float64; otherwise float32


def describe(tile: Array) -> Tile:
    """Valid only while the caller holds the array."""
    (rows, columns), (row_stride, column_stride) = tile.shape, tile.strides
    return Tile(tile.ctypes.data, rows, columns, row_stride, column_stride, tile.itemsize == 8)


@inline
def read(tile: Tile, row: int, column: int) -> float:
    address = tile.address + row * tile.row_stride + column * tile.column_stride
    return load_float(address, 0.0) if tile.double else np.float64(load_float(address, np.float32(0)))
