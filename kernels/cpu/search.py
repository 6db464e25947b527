"""A node's best split: each drawn column becomes running sums, which the split rule searches."""

from ..contract import BinnedTable, Targets
from ..intrinsics import holds_integers
from ..jit import inline
from .columns import DrawnColumns, bin_count, constant_bit, draw_columns, is_skipped, undo_draws, varies
from .histogram import FLAG_BYTES, accumulate, cell_words, copy_pooled, flag_occupied, list_occupied, pooled_place
from .records import NONE_VARIED, Entries, HistogramPool, OpenNode
from .scan import NodeStats, Split, no_split, read_sums, take_sums
from .splitter import Splitter

BYTE_BINS = 256  # LocalHistogram.flagged_rows is for a column of so many bins


@inline
def place_group(
    table: BinnedTable, targets: Targets, drawn: DrawnColumns, capacity: int, node: OpenNode, first: int, tried: int
) -> tuple[int, int, int]:
    """Fill `drawn.group` with the columns from `first` on that fit in `capacity` bins, but for those that cannot vary.

    Returns the next drawn column, the size of the group, and its bins.
    """
    size, used = 0, 0
    while first < tried:
        column = drawn.order[first]
        bins = (bin_count(table, column) + FLAG_BYTES - 1) & -FLAG_BYTES
        if used + bins > capacity:
            break
        drawn.group[size], drawn.places[size] = first, used
        may_vary = not is_skipped(table, targets, drawn, node, column)
        first, size, used = first + 1, size + may_vary, used + bins * may_vary
    return first, size, used


@inline
def best_split(splitter: Splitter, entries: Entries, pool: HistogramPool, node: OpenNode, stats: NodeStats) -> Split:
    """Search the node's columns, a group at a time. A node without a pooled histogram sums each group here."""
    table, targets, params, rule = splitter.table, splitter.targets, splitter.params, splitter.rule
    drawn, local, scan = splitter.drawn, splitter.local, splitter.scan
    start, stop, histogram = node.start, node.stop, node.histogram + 0  # as int64
    tried = rule.columns_to_try(splitter, node)
    draw_columns(table, params, drawn.order, node.path, 0, tried)
    best, first, any_varied = no_split(), 0, False
    while first < tried or not any_varied:
        if splitter.cancelled[0]:
            return no_split()
        if first == tried:  # as in scikit-learn, draw on until one column varies
            if tried == table.columns:
                break
            if splitter.sharded and tried >= params.max_features and not pool.every_column:
                node.outcome = NONE_VARIED
                break
            draw_columns(table, params, drawn.order, node.path, tried, tried + 1)
            tried, histogram = tried + 1, histogram if splitter.sharded else -1
            column = drawn.order[first]
            if is_skipped(table, targets, drawn, node, column) or not (
                splitter.sharded or varies(table, entries, drawn.line_bytes, start, stop, column)
            ):
                node.constant |= constant_bit(column)
                first = tried
                continue

        first, size, used = place_group(table, targets, drawn, local.stride, node, first, tried)
        # With few rows for its bins, marking the bins that they fall in beats looking at every bin.
        track_bins = histogram < 0 and (stop - start) * size * BYTE_BINS <= used * local.flagged_rows * stats.present
        if histogram < 0 and size:
            into = local.cells, 0, local.stride
            accumulate(
                table, targets, entries, drawn, (start, stop, stop - start), (0, size), into, local.seen, track_bins
            )
        for member in range(size):
            k, place = drawn.group[member], drawn.places[member]
            column = drawn.order[k]
            bins = bin_count(table, column)
            source = histogram * pool.size // cell_words(targets) + pooled_place(table, pool, k, column)
            if histogram >= 0 and not holds_integers(targets.values):
                count = read_sums(targets, scan, pool.cells, source, bins)
            else:
                if histogram >= 0 and holds_integers(targets.values):
                    for p in range(stats.present):
                        copy_pooled(targets, pool, source, local, place, scan.classes.present[p], bins)
                if not track_bins:
                    flag_occupied(targets, local, scan.classes, stats.present, place, bins)
                count = list_occupied(local.seen, scan.occupied, place, bins)
                take_sums(targets, local, scan, stats.present, place, count)
            if count > 1:
                any_varied = True
                best = rule.search_column(splitter, stats, node, column, count, best)
            else:
                node.constant |= constant_bit(column)
    undo_draws(drawn.order, tried)
    return rule.finish_split(splitter, entries, stats, node, best)
