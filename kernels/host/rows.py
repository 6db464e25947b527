"""Summaries of binned rows, for finding duplicates. Dense bins are [rows, columns], with any strides."""

import numpy as np

from ..arithmetic import mix
from ..contract import Array, BinnedTable, SparseIndex
from ..jit import kernel


@kernel
def _hash_rows(bins: Array, factors: Array, hashes: Array) -> None:
    for column in range(len(factors)):
        factors[column] = mix(0, column)
    for row in range(len(bins)):
        total = 0
        for column in range(len(factors)):
            total += factors[column] * np.int64(bins[row, column])
        hashes[row] = total


def hash_rows(bins: Array) -> Array:
    """int64 [rows], equal for rows of equal bins."""
    hashes = np.empty(len(bins), np.int64)
    _hash_rows(bins, np.empty(bins.shape[1], np.int64), hashes)
    return hashes


@kernel
def _count_bins(offsets: Array, bins: Array, counts: Array) -> None:
    for row in range(len(bins)):
        for column in range(bins.shape[1]):
            counts[offsets[column] + bins[row, column]] += 1


def count_bins(offsets: Array, bins: Array) -> Array:
    """int64 [offsets[-1]]: the rows in each bin of each column."""
    counts = np.zeros(offsets[-1], np.int64)
    _count_bins(offsets, bins, counts)
    return counts


@kernel
def _summarise_sparse(table: BinnedTable, index: SparseIndex, hashes: Array, counts: Array) -> None:
    empty_row = np.int64(0)
    for column in range(table.columns):
        empty_row += mix(0, column) * np.int64(index.zero_bins[column])
    hashes[:] = empty_row
    for column in range(table.columns):
        factor, zero, offset = mix(0, column), np.int64(index.zero_bins[column]), table.offsets[column]
        start, stop = index.column_starts[column], index.column_starts[column + 1]
        counts[offset + zero] = table.rows - (stop - start)
        for at in range(start, stop):
            hashes[index.rows[at]] += factor * (np.int64(table.by_column[at]) - zero)
            counts[offset + table.by_column[at]] += 1


def summarise_sparse(table: BinnedTable) -> tuple[Array, Array]:
    """What `hash_rows` and `count_bins` give for the dense copy of a sparse table."""
    assert table.sparse
    hashes, counts = np.empty(table.rows, np.int64), np.zeros(table.offsets[-1], np.int64)
    _summarise_sparse(table, table.sparse, hashes, counts)
    return hashes, counts
