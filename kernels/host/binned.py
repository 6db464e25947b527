"""The host's passes for a booster's trees, whose rows walk them on bins exactly as `predict` does on values."""

from typing import Any

import numpy as np

from ..arithmetic import count_under
from ..contract import BINNED_NODE, BY_FLAGS, LEAF, MAX_BINS, MISSING_BIN, Array, BinnedTable, BinnedTrees, Edges, Nodes
from ..jit import inline, kernel
from .assemble import threshold_between


@kernel
def tidy_records(records: Array, offsets: Array, lowest: Array, highest: Array) -> None:
    """Make leaves of the splits without a child, and move each cut to the edge between bins nearest its midpoint.

    A threshold inside a bin would separate rows that a walk on bins cannot: those outside the round's sample.
    """
    for i in range(len(records)):
        record = records[i]
        if record.child == 0:
            record.feature, record.start, record.size, record.missing_left = LEAF, 0, 1, 0
        elif record.size == 0 and record.upper_bin != MISSING_BIN:
            first, edge = offsets[record.feature], record.lower_bin + 0
            middle = threshold_between(highest[first + edge], lowest[first + record.upper_bin])
            edge += count_under(lowest, first + edge + 1, first + record.upper_bin, middle)
            edge += edge + 1 < record.upper_bin and lowest[first + edge + 1] == middle
            record.lower_bin, record.upper_bin = edge, edge + 1


@inline
def set_leaf(node: Any, place: int) -> None:
    node.column, node.lowest, node.span, node.child = 0, 0, MAX_BINS, place


@inline
def set_cut(node: Any, last_left: int, missing_left: int) -> None:
    """The missing bin comes first, so the left side is one range of bins with it or without."""
    node.lowest, node.span = 1 - missing_left, last_left - 1 + missing_left


@inline
def depth_of(nodes: Array, root: int) -> int:
    """The depth of a tree of BINNED_NODE in breadth-first order."""
    start, stop, depth = root, root + 1, -1
    while start < stop:
        end = stop
        for i in range(start, stop):
            end += 2 * (nodes[i].child != i)
        start, stop, depth = stop, end, depth + 1
    return depth


@kernel
def lay_out_bins(
    records: Array, categories: Array, order: Array, root: int, offsets: Array, nodes: Array, flags: Array, at: int
) -> tuple[int, int]:
    """Write the tree whose records are in `order` from nodes[root] and flags[at] on.

    Returns where the flags end, and its depth. If `flags` is too short, they are only counted.
    """
    child = root + 1
    for i in range(len(order)):
        record, node = records[order[i]], nodes[root + i]
        if record.feature == LEAF:
            set_leaf(node, root + i)
            continue
        node.column, node.child, child = record.feature, child, child + 2
        set_cut(node, record.lower_bin + 0, record.missing_left + 0)
        if record.size:
            node.lowest, node.span = at, BY_FLAGS
            at += offsets[record.feature + 1] - offsets[record.feature]
            if at <= len(flags):
                flags[node.lowest : at] = 1 - record.missing_left
                for j in range(record.start, record.start + record.size):
                    flags[node.lowest + 1 + categories[j]] = record.missing_left
    return at, depth_of(nodes, root)


def lay_out_round(grown: list[tuple[Nodes, Array]], table: BinnedTable) -> BinnedTrees:
    """`grown` has each tree's records, and their breadth-first order."""
    roots = np.cumsum([0] + [len(order) for _, order in grown])
    nodes = np.empty(roots[-1], BINNED_NODE)
    flags, size = np.zeros(0, np.uint8), 1
    depths = np.empty(len(grown), np.int64)
    while len(flags) < size:
        if size >= BY_FLAGS:
            raise MemoryError("a round's trees split too many categories too often; set max_depth or max_leaf_nodes")
        flags, size = np.zeros(size, np.uint8), 1
        for tree, (found, order) in enumerate(grown):
            shape = found.records, found.categories, order, roots[tree]
            size, depths[tree] = lay_out_bins(*shape, table.offsets, nodes, flags, size)
    return BinnedTrees(nodes, roots[:-1], depths, flags)


def repeated(tree: BinnedTrees, count: int) -> BinnedTrees:
    """So many copies of one tree, which share its flags."""
    nodes, roots = np.tile(tree.nodes.view(np.uint32), count).view(BINNED_NODE), len(tree.nodes) * np.arange(count)
    nodes["child"] += roots.repeat(len(tree.nodes)).astype(np.uint32)
    return BinnedTrees(nodes, roots, tree.depths.repeat(count), tree.flags)


@kernel
def fill_thresholds(offsets: Array, categorical: Array, lowest: Array, highest: Array, cuts: Array) -> None:
    for column in range(len(categorical)):
        for b in range(offsets[column] + 1, offsets[column + 1] - 1):
            between = threshold_between(highest[b], lowest[b + 1])
            cuts[b - 2 * column - 1] = b - offsets[column] - 1.0 if categorical[column] else between


def threshold_edges(table: BinnedTable) -> Edges:
    """The edges at which a booster of this table has its thresholds, for binning other rows."""
    offsets = table.offsets - 2 * np.arange(table.columns + 1)
    cuts = np.empty(offsets[-1])
    fill_thresholds(table.offsets, table.categorical, table.lowest, table.highest, cuts)
    return Edges(cuts, offsets, table.categorical)
