"""The kernels in which one thread takes a whole subtree through the stages, while its rows are in cache."""

from typing import NamedTuple

from ..contract import LEAF, Array, BinnedTable, Nodes, SplitParams
from ..host.assemble import branch_count
from ..intrinsics import pointers
from ..jit import inline, kernel
from ..linking import Bound
from .apply_splits import apply_split, open_child
from .build_histograms import subtract_histogram, sum_node
from .evaluate_splits import evaluate_split
from .leaf_values import leaf_value
from .multiway import Branches, Branching, fill_branches, map_categories, open_branches, size_branches
from .records import Codes, Entries, HistogramPool, Node, OpenNode
from .splitter import may_split

MOST_LEVELS = 8  # below these, many rows have reached their leaves


class Driver(NamedTuple):
    """One thread's stages, and what steers them."""

    builder: Bound
    splitter: Bound
    partitioner: Bound
    leaf_estimator: Bound
    boosted: bool  # leaves get their values later, so the last level need not be partitioned
    last_histogram: int  # the thread's own, in the pool, end here
    most_branches: int  # of one split
    most_values: int  # of one leaf
    idle: Array  # int64 [1]: above 0 while another thread has no work
    handover_rows: int  # a subtree repays handing over if its rows, times its levels up to MOST_LEVELS, are this many


class Progress(NamedTuple):
    """How much of the stack, and of the Nodes that are found, is in use."""

    open: int
    records: int
    categories: int = 0
    values: int = 0
    entries: int = 0  # how many a multiway partition found no room for, or 0
    offers: bool = False  # the node at the bottom of the stack may go to an idle thread


@inline
def pool_histogram(driver: Driver, params: SplitParams, entries: Entries, pool: HistogramPool, node: OpenNode) -> None:
    """Give the node a histogram in the pool if its sibling's is to follow from that, or its children's may."""
    pays = node.stop - node.start > 2 * pool.least_rows and node.depth + 1 < params.max_depth
    has_room = node.histogram < 0 and node.next_histogram < driver.last_histogram
    if node.sibling_histogram >= 0 or (pays and has_room and may_split(params, node)):
        node.histogram = node.next_histogram
        node.next_histogram += 1
        sum_node(driver.builder, entries, pool, node)
        if node.sibling_histogram >= 0:
            subtract_histogram(pool, node.sibling_histogram, node.histogram)


@inline
def split_in_two(
    driver: Driver,
    params: SplitParams,
    entries: Entries,
    pool: HistogramPool,
    family: tuple[OpenNode, OpenNode],
    split: Node,
    categories: Codes,
) -> None:
    """family: the node, which becomes its larger child, and room for the smaller.

    The larger child may inherit the histogram, so the smaller must be evaluated first.
    """
    node, smaller = family
    start, stop, parent = node.start, node.stop, node.histogram + 0
    middle = start
    if not driver.boosted or node.depth + 1 < params.max_depth:
        middle = apply_split(driver.partitioner, entries, node, start, stop, split, categories)
    limits, side = (start, middle, stop), int(2 * middle > start + stop)
    open_child(node, smaller, side, limits[side], limits[side + 1], split.child + side)
    open_child(node, node, 1 - side, limits[1 - side], limits[2 - side], split.child + 1 - side)
    has_room = node.next_histogram < driver.last_histogram
    if node.stop - node.start > pool.least_rows and has_room and may_split(params, node):
        node.histogram = smaller.sibling_histogram = parent


@inline
def may_offer(driver: Driver, params: SplitParams, lowest: OpenNode, second: OpenNode) -> bool:
    """Whether the two lowest nodes of the stack are each worth a thread, and the lowest has its histogram by now."""
    for node in (lowest, second):
        if (node.stop - node.start) * min(params.max_depth - node.depth - 1, MOST_LEVELS) < driver.handover_rows:
            return False
    return second.sibling_histogram < 0


@inline
def limits_of(driver: Driver, pool: HistogramPool, stack: Array, found: Nodes) -> tuple[int, int, int, int]:
    """The Progress up to which there is room for one more node."""
    return (
        len(stack) - driver.most_branches + 1,
        len(found.records) - driver.most_branches,
        len(found.categories) - pool.widest,
        len(found.values) - driver.most_values,
    )


@kernel
def grow_depth_first(
    own: Driver, params: SplitParams, whole: Entries, every: HistogramPool, stack: Array, found: Nodes, start: Progress
) -> tuple[int, int, int, int, int, bool]:
    """Work until the stack is empty, an output may overflow, or a node is on offer. Returns the Progress to go on from.

    stack: OPEN_NODE, whose `number` is the index of the node's record.
    """
    driver, entries, pool, out, records = (
        pointers(own),
        pointers(whole),
        pointers(every),
        pointers(found),
        found.records,
    )
    top, count, listed, filled = start[:4]
    most = limits_of(driver, pool, stack, found)
    while 0 < top <= most[0] and count <= most[1] and listed <= most[2] and filled <= most[3]:
        if driver.idle[0] > 0 and top > 1 and count > start.records and may_offer(driver, params, stack[0], stack[1]):
            return top, count, listed, filled, 0, True
        top -= 1
        node = stack[top]
        record = records[node.number]
        pool_histogram(driver, params, entries, pool, node)
        evaluate_split(driver.splitter, entries, pool, node, record, out.categories, listed)
        if record.feature != LEAF:
            record.child = count
            split_in_two(driver, params, entries, pool, (node, stack[top + 1]), record, out.categories)
            top, count, listed = top + 2, count + 2, listed + record.size
        elif not driver.boosted:
            filled = leaf_value(driver.leaf_estimator, entries, node, record, out.values, filled)
    return top, count, listed, filled, 0, False


@kernel
def grow_multiway(
    multiway: tuple[BinnedTable, Branching, Branches],
    own: Driver,
    params: SplitParams,
    whole: Entries,
    every: HistogramPool,
    stack: Array,
    found: Nodes,
    start: Progress,
) -> tuple[int, int, int, int, int, bool]:
    """As `grow_depth_first`. The nodes must lie in the order of the stack, in entries of their own.

    All beyond the top node is then free, and its children, which may share rows, are made there.
    """
    driver, entries, pool, out, records = (
        pointers(own),
        pointers(whole),
        pointers(every),
        pointers(found),
        found.records,
    )
    table, branching, branches = pointers(multiway[0]), pointers(multiway[1]), pointers(multiway[2])
    top, count, listed, filled = start[:4]
    most = limits_of(driver, pool, stack, found)
    while 0 < top <= most[0] and count <= most[1] and listed <= most[2] and filled <= most[3]:
        if driver.idle[0] > 0 and top > 1 and count > start.records and may_offer(driver, params, stack[0], stack[1]):
            return top, count, listed, filled, 0, True
        top -= 1
        node = stack[top]
        record, first, stop = records[node.number], node.start, node.stop
        evaluate_split(driver.splitter, entries, pool, node, record, out.categories, listed)
        if record.feature == LEAF:
            filled = leaf_value(driver.leaf_estimator, entries, node, record, out.values, filled)
            continue
        map_categories(branching, record, out.categories)
        total = size_branches(table, entries, branching, node, record, branches)
        if stop + total > len(whole.rows):
            return top + 1, count, listed, filled, stop + total, False
        fill_branches(table, entries, branching, node, record, branches, entries, stop)
        for i in range(total):
            entries.rows[first + i], entries.statistics[first + i] = (
                entries.rows[stop + i],
                entries.statistics[stop + i],
            )
        record.child = count
        open_branches(node, record, branches, first + total, stack, top)
        top, count, listed = top + branch_count(record), count + branch_count(record), listed + record.size
    return top, count, listed, filled, 0, False
