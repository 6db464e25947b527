"""The kinds of Table: a matrix, separate columns, a sparse matrix, and some rows of another table."""

from typing import Any

import numpy as np

from ..kernels.contract import Array, Table

TILE_CELLS = 1 << 20  # large enough to repay a call, small enough that a converted tile is no burden


class Matrix:
    """A numeric matrix. Float32 and float64 are read in place; other types are converted tile by tile."""

    def __init__(self, values: Array) -> None:
        self.values = values

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def tile_shape(self) -> tuple[int, int]:
        columns = min(self.shape[1], 256)
        return TILE_CELLS // columns, columns

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        part = self.values[rows, columns]
        return part if part.dtype == np.float32 or part.dtype == np.float64 else part.astype(np.float64)


class Columns:
    """Numeric columns, each with its own dtype and memory."""

    def __init__(self, columns: list[Array]) -> None:
        self.columns = columns
        self.shape = len(columns[0]), len(columns)
        self.tile_shape = TILE_CELLS // 32, 32

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        parts = [column[rows] for column in self.columns[columns]]
        return np.array(parts, np.float32 if all(part.dtype == np.float32 for part in parts) else np.float64).T


class Sparse:
    """A scipy matrix, dense only a tile at a time: whole columns from CSC to fit, rows from CSR to predict."""

    def __init__(self, values: Any) -> None:
        self.values = values
        self.shape: tuple[int, int] = values.shape
        self.tile_shape = self.shape[0], max(1, min(TILE_CELLS // self.shape[0], 256))

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        if self.values.format == "csr":
            return Matrix(self.values[rows].toarray()).tile(slice(None), columns)
        return Matrix(self.values[:, columns].toarray(order="F")).tile(rows, slice(None))


class Rows:
    """Some rows of a table, in their order."""

    def __init__(self, table: Table, rows: Array) -> None:
        self.table, self.rows = table, rows
        self.shape = len(rows), table.shape[1]
        self.tile_shape = table.tile_shape

    def tile(self, rows: slice | Array, columns: slice) -> Array:
        return self.table.tile(self.rows[rows], columns)


def by_rows(table: Table) -> Table:
    """The table in a form whose rows are cheap to read."""
    if isinstance(table, Rows):
        return Rows(by_rows(table.table), table.rows)
    return Sparse(table.values.tocsr()) if isinstance(table, Sparse) else table
