"""The stage that chooses a node's split: the best of its columns, by the job's split rule."""

from ..contract import LEAF, Array, BinnedTable, Nodes, Targets
from ..intrinsics import holds_integers, keep_scalar, pointers
from ..jit import inline, kernel
from ..linking import Bound, record_of, stage
from .columns import DrawnColumns, bin_count, constant_bit, draw_columns, is_skipped, undo_draws, varies
from .histogram import FLAG_BYTES, accumulate, cell_words, copy_pooled, flag_occupied, list_occupied, pooled_place
from .records import NONE_VARIED, Codes, Entries, HistogramPool, Node, OpenNode
from .scan import NodeStats, Split, no_split, read_sums, take_sums
from .splitter import Splitter, may_split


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
    start, stop, histogram = node.start, node.stop, node.histogram + 0
    tried = rule.columns_to_try(splitter, node)
    draw_columns(table, params, drawn.order, node.path, 0, tried)
    best, first, any_varied = no_split(), 0, False
    while first < tried or not any_varied:
        if splitter.stop[0]:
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
        flag = histogram < 0 and (stop - start) * size * 256 <= used * local.flagged_rows * stats.present
        if histogram < 0 and size:
            into = local.cells, 0, local.stride
            accumulate(table, targets, entries, drawn, (start, stop, stop - start), (0, size), into, local.seen, flag)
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
                if not flag:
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


@inline
def record_leaf(record: Node, node: OpenNode) -> None:
    """As yet without values."""
    record.child, record.feature, record.rows = 0, LEAF, node.stop - node.start
    record.start = record.size = record.lower_bin = record.upper_bin = record.missing_left = 0


@stage
def evaluate_split(
    bound: Bound, entries: Entries, pool: HistogramPool, node: OpenNode, record: Node, categories: Codes, at: int
) -> float:
    """Record the node as its best split, with any categories from categories[at] on, or as a leaf. Returns the gain.

    The node learns what its children inherit: its scales, its constant columns and its bounds.
    """
    splitter = record_of(bound)
    record_leaf(record, node)
    if not may_split(splitter.params, node):
        return 0.0
    stats, worth_splitting = splitter.rule.node_stats(splitter, entries, pool, node)
    if not worth_splitting:
        return 0.0
    split = best_split(splitter, entries, pool, node, stats)
    gain = splitter.rule.split_gain(splitter.params, stats, node, split)
    if split.feature == LEAF or not gain >= splitter.params.min_gain:
        return 0.0
    record.feature, record.missing_left = split.feature, split.missing_left
    record.lower_bin, record.upper_bin = split.lower_bin, split.upper_bin
    record.start, record.size = at, split.size
    for j in range(split.size):
        keep_scalar()
        categories[at + j] = splitter.order.chosen[j]
    return gain


@kernel
def evaluate_splits(splitter: Bound, entries: Entries, pool: HistogramPool, nodes: Array, found: Nodes) -> int:
    """Fill in the records and gains of `found`, whose categories have room for all. Returns how many those are."""
    categories, listed = pointers(found).categories, 0
    for n in range(len(nodes)):
        record = found.records[n]
        found.gains[n] = evaluate_split(
            splitter, pointers(entries), pointers(pool), nodes[n], record, categories, listed
        )
        listed += record.size
    return listed
