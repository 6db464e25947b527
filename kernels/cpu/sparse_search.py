"""A node's best split in a sparse table: that of `best_split` in the dense copy, at a cost that follows stored cells.

Among columns of equal merit the first drawn wins, and drawing them all would take longer than the search. So a node
that tries every column first finds the best ones, and then draws only until one of those comes up.
"""

from typing import Any, NamedTuple

from ..contract import MISSING_BIN
from ..intrinsics import holds_gradients, keep_scalar
from ..jit import inline
from .columns import bin_count, draw_columns, is_forbidden, undo_draws
from .histogram import Totals, cell_words, read_cell
from .records import Entries, HistogramPool, OpenNode
from .scan import NO_SCORE, NodeStats, Split, no_split
from .sparse_histograms import (
    FROM_COLUMNS,
    FROM_POOL,
    FROM_ROWS,
    StoredCells,
    choose_source,
    load_node,
    scan_with_zeros,
    sum_linked,
    sum_marked,
    sum_pooled,
    unload_node,
)
from .splitter import Splitter
from .statistics import weight_of

FILTERED_BINS = 24  # with more, scoring the cuts several at a time beats ruling them out one by one


class NodeCells(NamedTuple):
    stored: StoredCells
    pool: HistogramPool
    source: int
    touched: int


@inline
def scan_column(splitter: Splitter, cells: NodeCells, stats: NodeStats, node: OpenNode, column: int) -> int:
    """Put the column's running sums in `splitter.scan`. Returns its occupied bins, or 0 if it cannot vary."""
    table, targets, local, pool = splitter.table, splitter.targets, splitter.local, cells.pool
    index: Any = table.sparse
    if is_forbidden(table, targets, splitter.drawn, node, column):
        return 0
    if cells.source == FROM_POOL:
        first = node.histogram * pool.size // cell_words(targets) + table.offsets[column]
        sum_pooled(targets, pool, first, local, splitter.scan, stats.present, bin_count(table, column))
    elif cells.source == FROM_ROWS:
        if not sum_linked(targets, cells.stored, local, column):
            return 0
    elif not sum_marked(table, targets, cells.stored, local, column):
        return 0
    bins, zero = bin_count(table, column), index.zero_bins[column] + 0
    return scan_with_zeros(targets, cells.stored, local, splitter.scan, stats.present, bins, zero)


@inline
def side_may_reach(splitter: Splitter, stats: NodeStats, side: Totals, merit: float) -> bool:
    large = (side.rows >= stats.min_rows) & (side.weight >= stats.min_weight)
    return large & splitter.rule.may_reach(stats, side, merit)


@inline
def pooled_may_reach(
    splitter: Splitter, pool: HistogramPool, stats: NodeStats, node: OpenNode, column: int, merit: float
) -> bool:
    """For a column without negative or missing values, whose cuts have only stored cells on their right."""
    table, targets = splitter.table, splitter.targets
    index: Any = table.sparse
    first, bins = node.histogram * pool.size // cell_words(targets) + table.offsets[column], bin_count(table, column)
    if bins > FILTERED_BINS or index.zero_bins[column] != MISSING_BIN + 1:
        return True
    rows, weight, low, found = 0, 0, 0, read_cell(targets, pool.cells, first + MISSING_BIN).rows > 0
    for b in range(bins - 1, MISSING_BIN + 1, -1):
        keep_scalar()
        cell = read_cell(targets, pool.cells, first + b)
        rows, weight, low = rows + cell.rows, weight + cell.weight, low + cell.low
        found |= side_may_reach(splitter, stats, Totals(rows, weight, 0, low), merit)
    return found


@inline
def linked_may_reach(splitter: Splitter, stored: StoredCells, stats: NodeStats, column: int, merit: float) -> bool:
    """If the column's cells are all in one bin, they are a side of its only cut."""
    cell, rows, weight, low = stored.heads[column] + 0, 0, 0, 0
    while cell:
        if stored.bins[cell] != stored.bins[stored.heads[column]]:
            return True
        statistic, cell = stored.statistics[cell], stored.following[cell] + 0
        rows, weight, low = rows + 1, weight + weight_of(statistic), low + (statistic >> 32)
    return side_may_reach(splitter, stats, Totals(rows, weight, 0, low), merit)


@inline
def column_may_reach(
    splitter: Splitter, cells: NodeCells, stats: NodeStats, node: OpenNode, column: int, merit: float
) -> bool:
    if not holds_gradients(splitter.targets) or splitter.constrained or cells.source == FROM_COLUMNS:
        return True
    if cells.source == FROM_POOL:
        return pooled_may_reach(splitter, cells.pool, stats, node, column, merit)
    return linked_may_reach(splitter, cells.stored, stats, column, merit)


@inline
def list_candidates(splitter: Splitter, cells: NodeCells, stats: NodeStats, node: OpenNode, best_only: bool) -> int:
    """Put the columns that vary, or only those of the highest merit, in `drawn.group`. Returns how many they are."""
    count, highest = 0, NO_SCORE
    for k in range(cells.touched if cells.source == FROM_ROWS else splitter.table.columns):
        column = cells.stored.touched[k] + 0 if cells.source == FROM_ROWS else k
        if best_only and not column_may_reach(splitter, cells, stats, node, column, highest):
            continue
        if splitter.cancelled[0]:
            return 0
        bins = scan_column(splitter, cells, stats, node, column)
        if bins < 2:
            continue
        if best_only:
            merit = splitter.rule.search_column(splitter, stats, node, column, bins, no_split()).merit
            if merit < highest or merit == NO_SCORE:
                continue
            count, highest = 0 if merit > highest else count, merit
        splitter.drawn.group[count] = column
        count += 1
    return count


@inline
def first_drawn(splitter: Splitter, stored: StoredCells, node: OpenNode, count: int, draws: int) -> tuple[int, int]:
    """Of `count` listed candidates, none of which is among the `draws` so far. Returns it, and the draws by then."""
    table, params, listed = splitter.table, splitter.params, splitter.drawn.group
    column = listed[0]
    if count == 1 or not (params.seeded_ties or params.max_features < table.columns):
        for k in range(count):
            column = min(column, listed[k])
        return column, draws
    for k in range(count):
        stored.candidates[listed[k]] = 1
    while True:
        draw_columns(table, params, splitter.drawn.order, node.path, draws, draws + 1)
        column, draws = splitter.drawn.order[draws], draws + 1
        if stored.candidates[column]:
            break
    for k in range(count):
        stored.candidates[listed[k]] = 0
    return column, draws


@inline
def best_sparse_split(
    splitter: Splitter, stored: StoredCells, entries: Entries, pool: HistogramPool, node: OpenNode, stats: NodeStats
) -> Split:
    table, targets, order = splitter.table, splitter.targets, splitter.drawn.order
    tried = splitter.rule.columns_to_try(splitter, node)
    source = choose_source(table, stored, entries, node, tried)
    cells = NodeCells(stored, pool, source, load_node(table, targets, stored, entries, pool, node, source))
    best, draws, any_varied, last = no_split(), 0, False, False
    while not last and not splitter.cancelled[0] and draws < table.columns and (draws < tried or not any_varied):
        # As in scikit-learn, it draws on until one column varies. From the rows, it knows which do.
        last = tried == table.columns or (draws >= tried and source == FROM_ROWS)
        if last:
            count = list_candidates(splitter, cells, stats, node, tried == table.columns)
            if count == 0:
                break
            column, draws = first_drawn(splitter, stored, node, count, draws)
        else:
            draw_columns(table, splitter.params, order, node.path, draws, draws + 1)
            column, draws = order[draws], draws + 1
        bins = scan_column(splitter, cells, stats, node, column)
        if bins > 1:
            any_varied = True
            best = splitter.rule.search_column(splitter, stats, node, column, bins, best)
    undo_draws(order, draws)
    unload_node(targets, stored, entries, node, source, cells.touched)
    return splitter.rule.finish_split(splitter, entries, stats, node, best)
