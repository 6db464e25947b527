"""The columns that a node tries, in its seeded order, and where to read their bins."""

from typing import NamedTuple

import numpy as np

from ..arithmetic import COLUMN_DRAWS, below, count_under, mix
from ..contract import Array, BinnedTable, Interactions, Job, SplitParams, Targets
from ..intrinsics import holds_gradients, keep_scalar
from ..jit import inline
from .records import Entries, OpenNode, Tuning

NEAR, FAR = 8, 96  # entries ahead whose rows are fetched into L1, and into L2: a trip to L2, and a few to memory


class DrawnColumns(NamedTuple):
    """A node's columns, and the group of them whose histograms are summed in one pass over its rows."""

    order: Array  # int64 [columns]: the columns as drawn; between nodes, in order
    group: Array  # int64 [columns]: the places in `order` of the group's columns
    places: Array  # int64 [columns]: where each of those starts in a histogram
    sources: Array  # int64 [columns]: where it starts in the table's bins
    feature_mask: Array  # uint8 [outputs * columns]: as in Round
    interactions: Interactions | None
    line_bytes: int


def make_drawn_columns(job: Job, feature_mask: Array, tuning: Tuning) -> DrawnColumns:
    order = np.arange(job.table.columns, dtype=np.int64)
    group, places, sources = np.empty((3, len(order)), np.int64)
    return DrawnColumns(order, group, places, sources, feature_mask, job.interactions, tuning.line_bytes)


@inline
def draw_columns(table: BinnedTable, params: SplitParams, order: Array, path: int, first: int, last: int) -> None:
    """Steps first:last of a Fisher-Yates shuffle. A single tree that tries every column keeps their order."""
    if params.seeded_ties or params.max_features < table.columns:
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
def is_masked(table: BinnedTable, targets: Targets, drawn: DrawnColumns, node: OpenNode, column: int) -> bool:
    return holds_gradients(targets) and drawn.feature_mask[node.output * table.columns + column] != 0


@inline
def state_after(interactions: Interactions | None, node: OpenNode, column: int) -> int:
    """The state of the node's children if it splits this column, or -1 if interaction constraints forbid that."""
    if interactions is None:
        return 0
    start, stop = interactions.starts[node.interactions], interactions.starts[node.interactions + 1]
    at = start + count_under(interactions.columns, start, stop, column)
    return interactions.following[at] + 0 if at < stop and interactions.columns[at] == column else -1


@inline
def is_forbidden(table: BinnedTable, targets: Targets, drawn: DrawnColumns, node: OpenNode, column: int) -> bool:
    """Histograms leave out only the masked columns, so that a child's can be subtracted from its parent's."""
    return is_masked(table, targets, drawn, node, column) | (state_after(drawn.interactions, node, column) < 0)


@inline
def is_skipped(table: BinnedTable, targets: Targets, drawn: DrawnColumns, node: OpenNode, column: int) -> bool:
    """A column that the node may not split counts as one that does not vary."""
    return (node.constant & constant_bit(column) != 0) | is_forbidden(table, targets, drawn, node, column)


@inline
def layout(table: BinnedTable, line_bytes: int, rows: int, columns: int) -> tuple[Array, int, int]:
    """The bins in the layout in which this many rows and columns are read faster, and their row and column strides."""
    if rows * line_bytes >= table.rows * columns:
        return table.by_column, 1, table.rows
    return table.by_row, table.row_stride, 1


@inline
def varies(table: BinnedTable, entries: Entries, line_bytes: int, start: int, stop: int, column: int) -> bool:
    bins, row_stride, column_stride = layout(table, line_bytes, stop - start, 1)
    first = bins[entries.rows[start] * row_stride + column * column_stride]
    for i in range(start + 1, stop):  # noqa: SIM110 (numba has no generators)
        if bins[entries.rows[i] * row_stride + column * column_stride] != first:
            return True
    return False
