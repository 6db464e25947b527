"""The columns that a node tries, in its seeded order, and where to read their bins."""

from typing import Any

from ..arithmetic import COLUMN_DRAWS, below, mix
from ..contract import Array, BinnedTable, Entries, SplitRule, Targets
from ..intrinsics import holds_gradients, keep_scalar
from ..jit import inline
from .records import Scratch

NEAR, FAR = 8, 96  # entries ahead whose rows are fetched into L1, and into L2: a trip to L2, and a few to memory


@inline
def draw_columns(table: BinnedTable, rule: SplitRule, order: Array, path: int, first: int, last: int) -> None:
    """Steps first:last of a Fisher-Yates shuffle. A single tree that tries every column keeps their order."""
    if rule.seeded_ties or rule.max_features < table.columns:
        key = mix(path, COLUMN_DRAWS)
        for k in range(first, last):
            other = k + below(mix(key, k), table.columns - k)
            order[k], order[other] = order[other], order[k]


@inline
def undo_draws(order: Array, drawn: int) -> None:
    for k in range(drawn):
        keep_scalar()
        # A place past the draws was disturbed only if its own column was drawn.
        home = max(order[k], k)
        home = home if home >= drawn else k
        order[k], order[home] = k, home


@inline
def bin_count(table: BinnedTable, column: int) -> int:
    return table.offsets[column + 1] - table.offsets[column]


@inline
def constant_bit(column: int) -> int:
    """The column's bit in a node's `constant`. It only saves work, so most columns of a wide table go without."""
    return 1 << column if column < 64 else 0


@inline
def is_unused(table: BinnedTable, targets: Targets, scratch: Scratch, node: Any, column: int) -> bool:
    return holds_gradients(targets) and scratch.unused[node.output * table.columns + column] != 0


@inline
def is_passed_over(table: BinnedTable, targets: Targets, scratch: Scratch, node: Any, column: int) -> bool:
    """A column that the node's tree may not split counts as one that does not vary."""
    return (node.constant & constant_bit(column) != 0) | is_unused(table, targets, scratch, node, column)


@inline
def layout(table: BinnedTable, scratch: Scratch, rows: int, columns: int) -> tuple[Array, int, int]:
    """The bins in the layout in which this many rows and columns are read faster, and their row and column strides."""
    if rows * scratch.line_bytes >= table.rows * columns:
        return table.by_column, 1, table.rows
    return table.by_row, table.row_stride, 1


@inline
def varies(table: BinnedTable, entries: Entries, scratch: Scratch, start: int, stop: int, column: int) -> bool:
    bins, row_stride, column_stride = layout(table, scratch, stop - start, 1)
    first = bins[entries.rows[start] * row_stride + column * column_stride]
    for i in range(start + 1, stop):  # noqa: SIM110 (numba has no generators)
        if bins[entries.rows[i] * row_stride + column * column_stride] != first:
            return True
    return False
