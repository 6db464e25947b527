"""The bins of a sparse table: making them, selecting rows and columns of them, and looking up one cell."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array

from .. import threads
from ..contract import MISSING_BIN, Array, BinnedTable, Edges, SparseIndex
from ..intrinsics import choose, pointers
from ..jit import inline, kernel
from ..plan import bin_layout

TASK_CELLS = 1 << 18  # stored cells, which repay waking a thread


def column_groups(starts: Array) -> list[slice]:
    """Runs of the columns of a CSC matrix with these `starts`, each of about TASK_CELLS."""
    work = starts + np.arange(len(starts))
    ends = np.unique(np.r_[np.searchsorted(work, np.arange(0, work[-1], TASK_CELLS)), len(starts) - 1]).tolist()
    return list(map(slice, ends[:-1], ends[1:]))


@inline
def first_not_under(ascending: Array, start: int, stop: int, value: Any) -> int:
    """The first place in start:stop whose item is at least `value`, or else `stop`."""
    size = stop - start
    while size > 0:
        half = size >> 1
        start, size = choose(ascending[start + half] < value, start + size - half, start), half
    return start


@inline
def sparse_bin(table: BinnedTable, index: SparseIndex, row: int, column: int) -> int:
    stop = index.row_starts[row + 1]
    at = first_not_under(index.columns, index.row_starts[row], stop, column)
    return table.by_row[at] + 0 if at < stop and index.columns[at] == column else index.zero_bins[column] + 0


@inline
def bin_at(table: BinnedTable, index: SparseIndex | None, dense: tuple[Array, int, int], row: int, column: int) -> int:
    """One cell of any table. `index` is its `sparse`, by whose type only one branch is compiled.

    dense: the bins in one layout, and their row and column strides.
    """
    if index is None:
        return dense[0][row * dense[1] + column * dense[2]] + 0
    return sparse_bin(table, index, row, column)


@kernel
def bin_columns(values: Array, first: int, stop: int, whole_edges: Edges, whole_table: BinnedTable) -> None:
    """Fill in `by_column`, `lowest`, `highest` and `zero_bins` of columns first:stop. `values` are all the stored."""
    edges, table = pointers(whole_edges), pointers(whole_table)
    index: Any = table.sparse
    for column in range(first, stop):
        start, end = index.column_starts[column], index.column_starts[column + 1]
        cuts, cuts_end, offset = edges.offsets[column], edges.offsets[column + 1], table.offsets[column]
        for cell in range(offset, table.offsets[column + 1]):
            table.lowest[cell], table.highest[cell] = np.inf, -np.inf
        zero = index.zero_bins[column] = 1 + first_not_under(edges.cuts, cuts, cuts_end, 0.0) - cuts
        if end - start < table.rows:
            table.lowest[offset + zero] = table.highest[offset + zero] = 0.0
        for at in range(start, end):
            value = values[at] + 0.0  # which also makes -0.0 into 0.0
            number = 1 + first_not_under(edges.cuts, cuts, cuts_end, value) - cuts
            if value != value:
                number, value = MISSING_BIN, 0.0
            table.by_column[at] = number
            table.lowest[offset + number] = min(table.lowest[offset + number], value)
            table.highest[offset + number] = max(table.highest[offset + number], value)


def _with_cells(table: BinnedTable, by_row: Any, by_column: Any) -> BinnedTable:
    """The table with the bins of a CSR matrix and of its CSC copy, whose indices it shares."""
    assert table.sparse
    index = SparseIndex(
        row_starts=by_row.indptr.astype(np.int64),
        columns=by_row.indices.astype(np.int32, copy=False),
        column_starts=by_column.indptr.astype(np.int64),
        rows=by_column.indices.astype(np.int32, copy=False),
        zero_bins=table.sparse.zero_bins,
    )
    return table._replace(by_row=by_row.data, by_column=by_column.data, rows=by_row.shape[0], sparse=index)


def bin_sparse(matrix: Any, edges: Edges, thread_count: int) -> BinnedTable:
    """Of a scipy CSC matrix."""
    (rows, columns), (offsets, dtype, _) = matrix.shape, bin_layout(edges.offsets)
    bins: Array = np.empty(matrix.nnz, dtype)
    starts, unknown = matrix.indptr.astype(np.int64), np.empty(0, np.int32)
    index = SparseIndex(starts, unknown, starts, unknown, np.empty(columns, np.uint16))
    ranges = np.empty(offsets[-1]), np.empty(offsets[-1])
    table = BinnedTable(bins, bins, rows, columns, 0, offsets, edges.categorical, *ranges, index)
    groups = column_groups(starts)
    threads.run(lambda group: bin_columns(matrix.data, group.start, group.stop, edges, table), groups, thread_count)
    by_column = csc_array((bins, np.require(matrix.indices, requirements=["C", "W"]), matrix.indptr), matrix.shape)
    return _with_cells(table, by_column.tocsr(), by_column)


def _as_csr(table: BinnedTable) -> Any:
    assert table.sparse
    starts = table.sparse.row_starts  # given int64 starts, scipy would copy the columns to that type
    starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
    return csr_array((table.by_row, table.sparse.columns, starts), (table.rows, table.columns))


def take_sparse_rows(table: BinnedTable, rows: slice | Array) -> BinnedTable:
    by_row = _as_csr(table)[rows]
    return _with_cells(table, by_row, by_row.tocsc())


def dense_bins(table: BinnedTable, rows: slice | Array, columns: slice | Array) -> Array:
    """[rows, columns] of a sparse table."""
    assert table.sparse
    cells = _as_csr(table)[rows][:, columns].tocoo()
    bins = np.tile(table.sparse.zero_bins[columns].astype(table.by_row.dtype), (cells.shape[0], 1))
    bins[cells.row, cells.col] = cells.data
    return bins


def stored_columns(table: BinnedTable, rows: Array) -> Array:
    """The columns, ascending, in which any of these rows of a sparse table has a stored cell."""
    return np.unique(_as_csr(table)[rows].indices)


def values_of(table: BinnedTable) -> Any:
    """A sparse table as a CSR matrix, with the lowest value of its bin in each stored cell."""
    bins = _as_csr(table)
    values = np.where(bins.data == MISSING_BIN, np.nan, table.lowest[table.offsets[bins.indices] + bins.data])
    return csr_array((values, bins.indices, bins.indptr), bins.shape)


def as_dense(table: BinnedTable) -> BinnedTable:
    """For a GPU or a cluster. The result of a sparse table has only `by_row`."""
    if not table.sparse:
        return table
    row_stride = bin_layout(table.offsets - 2 * np.arange(table.columns + 1))[2]
    by_row = np.zeros((table.rows, row_stride), table.by_row.dtype)
    for rows in threads.slices(table.rows, max(1, 16 * TASK_CELLS // table.columns)):
        by_row[rows, : table.columns] = dense_bins(table, rows, slice(None))
    flat = by_row.reshape(-1)
    return table._replace(by_row=flat, by_column=flat[:0].copy(), row_stride=row_stride, sparse=None)
