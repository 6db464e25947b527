"""Applying a split in a sparse table. Its rows that part from the zeros are flagged, and the flags are partitioned."""

from typing import Any, NamedTuple

import numpy as np

from ..contract import MISSING_BIN, NODE, Array, BinnedTable
from ..host.sparse_bins import sparse_bin
from ..intrinsics import keep_scalar
from ..jit import inline
from ..linking import Bound, record_of, stage
from .apply_splits import apply_split
from .records import Codes, Entries, Node, OpenNode

LOOKUP_COST = 16  # finding a column within a row takes as long as flagging this many of a column's cells


class SparsePartitioner(NamedTuple):
    table: BinnedTable
    flags: Array  # uint8 [rows]: all 0 between calls
    by_flags: Bound  # `apply_split`, in a dense table whose one column is the flags
    splits: Array  # NODE [2]: of that column, with 0 on the right and with 0 on the left


def table_of_flags(table: BinnedTable) -> BinnedTable:
    flags = np.zeros(table.rows, np.uint8)
    return table._replace(by_row=flags, by_column=flags, columns=1, row_stride=1, sparse=None)


def splits_of_flags() -> Array:
    """The flag 0 is the missing bin."""
    splits = np.zeros(2, NODE)
    splits["lower_bin"], splits["missing_left"] = [1, 0], [0, 1]
    return splits


@inline
def goes_left(split: Node, value: int) -> bool:
    return split.missing_left != 0 if value == MISSING_BIN else value <= split.lower_bin


@stage
def apply_sparse_split(
    partitioner: Bound, entries: Entries, node: OpenNode, start: int, stop: int, split: Node, categories: Codes
) -> int:
    """As `apply_split`. A sparse table has no categories."""
    table, flags, by_flags, splits = record_of(partitioner)
    index: Any = table.sparse
    column = split.feature + 0
    zeros_left = goes_left(split, index.zero_bins[column] + 0)
    first, last = index.column_starts[column], index.column_starts[column + 1]
    by_rows = (stop - start) * LOOKUP_COST < last - first
    if by_rows:
        for i in range(start, stop):
            row = entries.rows[i] + 0
            flags[row] = goes_left(split, sparse_bin(table, index, row, column)) != zeros_left
    else:
        for at in range(first, last):
            keep_scalar()
            flags[index.rows[at]] = goes_left(split, table.by_column[at] + 0) != zeros_left
    middle = apply_split(by_flags, entries, node, start, stop, splits[int(zeros_left)], categories)
    for at in range(start, stop) if by_rows else range(first, last):
        keep_scalar()
        flags[entries.rows[at] + 0 if by_rows else index.rows[at] + 0] = 0
    return middle
