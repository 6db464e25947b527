"""The kinds of Table: a matrix, separate columns, a sparse matrix, and views of another table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..kernels.arrays import as_float64, on_device, to_device, to_host
from ..kernels.contract import Array, Device, Table
from .float_keys import float_keys

TILE_CELLS = 1 << 20  # large enough to repay a call, small enough that a converted tile is no burden


class Matrix:
    """A numpy or CuPy matrix. Float32 and float64 are read in place; other types are converted tile by tile."""

    def __init__(self, values: Array) -> None:
        self.values, self.on_device = values, on_device(values)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def tile_shape(self) -> tuple[int, int]:
        columns = min(self.shape[1], 256)
        return TILE_CELLS * (16 if self.on_device else 1) // columns, columns

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        tile = self.values[rows, columns]
        return tile if tile.dtype == np.float32 or tile.dtype == np.float64 else tile.astype(np.float64)


class Columns:
    """Numeric columns, each with its own dtype and memory."""

    on_device = False

    def __init__(self, columns: list[Array]) -> None:
        self.columns = columns
        self.shape = len(columns[0]), len(columns)
        self.tile_shape = TILE_CELLS // 32, 32

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        chunks = [column[rows] for column in self.columns[columns]]
        return np.array(chunks, np.float32 if all(chunk.dtype == np.float32 for chunk in chunks) else np.float64).T


class Sparse:
    """A scipy matrix: CSC to fit, CSR to predict. The CPU reads its stored values, and a GPU its dense tiles."""

    on_device = False

    def __init__(self, matrix: Any) -> None:
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        self.compressed = matrix if matrix.dtype in (np.float32, np.float64) else matrix.astype(np.float64)
        self.shape: tuple[int, int] = matrix.shape
        self.tile_shape = self.shape[0], max(1, min(TILE_CELLS // max(self.shape[0], 1), 256))

    def take(self, rows: Array) -> "Sparse":
        return Sparse(self.compressed[rows])

    def with_missing(self, marks: list[float]) -> "Sparse":
        """With NaN for these values, of which none is 0."""
        matrix = self.compressed.copy()
        for mark in marks:
            matrix.data[matrix.data == mark] = np.nan
        return Sparse(matrix)

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        if self.compressed.format == "csr":
            return self.compressed[rows].toarray()[:, columns]
        return self.compressed[:, columns].toarray(order="F")[rows]


class RowSubset:
    """Some rows of a table, in their order."""

    def __init__(self, table: Table, rows: Array) -> None:
        self.table, self.rows = table, rows
        self.shape = len(rows), table.shape[1]
        self.tile_shape, self.on_device = table.tile_shape, table.on_device

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        return self.table.tile(self.rows[rows], columns)


class EncodedView:
    """A matrix on a GPU, with the values of its categorical columns replaced by their codes."""

    on_device = True

    def __init__(self, matrix: Table, values: Array, categories: dict[int, list[Any]]) -> None:
        self.matrix, self.shape, self.tile_shape = matrix, matrix.shape, matrix.tile_shape
        self.lookups = {}
        for column, known in categories.items():
            # A final NaN, which no cell equals, catches the values above the highest category.
            keys, codes = (np.append(array, np.nan) for array in float_keys(known))
            order = np.argsort(keys)
            self.lookups[column] = to_device(keys[order], values), to_device(codes[order], values)

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        tile = as_float64(self.matrix.tile(rows, columns))
        for offset, column in enumerate(range(self.shape[1])[columns]):
            if column in self.lookups:
                (known, codes), values = self.lookups[column], tile[:, offset].copy()
                at = np.searchsorted(known[:-1], values)
                tile[:, offset] = np.where(known[at] == values, codes[at], np.nan)
        return tile


class MissingMarksView:
    """A table of numbers, some of which stand for a missing value."""

    def __init__(self, table: Table, marks: list[float]) -> None:
        self.table, self.marks = table, marks
        self.shape, self.tile_shape, self.on_device = table.shape, table.tile_shape, table.on_device

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        tile = self.table.tile(rows, columns)
        for mark in self.marks:
            tile = np.where(tile == mark, np.nan, tile)
        return tile


class HostView:
    """A table on a GPU, brought to the host a tile at a time."""

    on_device = False

    def __init__(self, table: Table) -> None:
        self.table, self.shape, self.tile_shape = table, table.shape, table.tile_shape

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        return to_host(self.table.tile(rows, columns))


def numeric_frame(frame: Any, order: Sequence[int | None]) -> Table | None:
    """These columns of a pandas frame, if they all have numpy's numeric dtypes. A large frame is not copied."""
    if not isinstance(order, range):
        frame = frame.iloc[:, order]
    dtypes = set(frame.dtypes.tolist())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        return None
    if frame.size <= TILE_CELLS:
        return Matrix(frame.to_numpy(np.float32 if dtypes == {np.dtype(np.float32)} else np.float64))
    if np.may_share_memory(frame.iloc[:2].to_numpy(), frame.iloc[:2, 0].to_numpy()):  # pandas holds it as one matrix
        return Matrix(frame.to_numpy())
    return Columns([column.to_numpy() for _, column in frame.items()])


def take_rows(table: Any, rows: Array) -> Any:
    return table.take(rows) if hasattr(table, "take") else RowSubset(table, rows)


def readable_by(backend: Device, table: Table) -> Table:
    return HostView(table) if table.on_device and not backend.name.startswith("cuda") else table


def by_rows(table: Table) -> Table:
    """The table in a form whose rows are cheap to read."""
    if isinstance(table, MissingMarksView):
        return MissingMarksView(by_rows(table.table), table.marks)
    if isinstance(table, RowSubset):
        return RowSubset(by_rows(table.table), table.rows)
    return Sparse(table.compressed.tocsr()) if isinstance(table, Sparse) else table
