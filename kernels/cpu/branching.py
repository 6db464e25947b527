"""Partition in a multiway tree. C4.5's children have more entries than their parent, so it is not in place."""

from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import LOW_HALF
from ..contract import MISSING_BIN, TOLERANCE, Array, BinnedTable, Entries
from ..host.assemble import branch_count
from ..intrinsics import pointers
from ..jit import inline, kernel
from .columns import layout
from .partition import open_child
from .records import Pools, Scratch
from .statistics import weight_of

EVERY_BRANCH = -1


class Branches(NamedTuple):
    """The children of one split. Its branch b is at place `first + b` of the arrays."""

    shared: bool  # a row with a missing value goes to every branch that has a share
    sizes: Array  # int64: entries
    shares: Array  # float64: of the known weight, or 0 if that is next to nothing
    first: int


@inline
def map_categories(scratch: Scratch, split: Any, categories: Array) -> None:
    for j in range(split.size + 0):
        scratch.branch_of[categories[split.start + j] + 1] = split.missing_left + j


@inline
def branch_of(scratch: Scratch, split: Any, shared: bool, value: int) -> int:
    if value == MISSING_BIN:
        return EVERY_BRANCH if shared else int(split.missing_left == 0)
    return scratch.branch_of[value] if split.size else int(value > split.lower_bin)


@inline
def size_branches(
    table: BinnedTable, entries: Entries, scratch: Scratch, node: Any, split: Any, branches: Branches
) -> int:
    """After `map_categories`, fill in `branches`. Returns their entries in all."""
    shared, sizes, shares, first = branches
    bins, row_stride, column_stride = layout(table, scratch, node.stop - node.start, 1)
    weights, known, unknown, total = scratch.cursors, 0, 0, 0
    for b in range(branch_count(split)):
        sizes[first + b] = weights[b] = 0
    for i in range(node.start, node.stop):
        b = branch_of(scratch, split, shared, bins[entries.rows[i] * row_stride + split.feature * column_stride])
        if b == EVERY_BRANCH:
            unknown += 1
        else:
            sizes[first + b] += 1
            weights[b] += weight_of(entries.statistics[i])
            known += weight_of(entries.statistics[i])
    for b in range(branch_count(split)):
        share = float(weights[b]) / float(known)
        shares[first + b] = share if share > TOLERANCE else 0.0
        sizes[first + b] += unknown if share > TOLERANCE else 0
        total += sizes[first + b]
    return total


@inline
def fill_branches(
    table: BinnedTable,
    entries: Entries,
    scratch: Scratch,
    node: Any,
    split: Any,
    branches: Branches,
    into: Entries,
    at: int,
) -> None:
    """After `map_categories`, write the branches' entries, one branch after another, from `at` on."""
    shared, sizes, shares, first = branches
    bins, row_stride, column_stride = layout(table, scratch, node.stop - node.start, 1)
    cursors = scratch.cursors
    for b in range(branch_count(split)):
        cursors[b], at = at, at + sizes[first + b]
    for i in range(node.start, node.stop):
        row, statistic = entries.rows[i], entries.statistics[i]
        own = branch_of(scratch, split, shared, bins[row * row_stride + split.feature * column_stride])
        if own != EVERY_BRANCH:
            into.rows[cursors[own]], into.statistics[cursors[own]] = row, statistic
            cursors[own] += 1
            continue
        for b in range(branch_count(split)):
            if shares[first + b] > 0.0:
                weight = max(1, int(float(weight_of(statistic)) * shares[first + b] + 0.5))
                into.rows[cursors[b]], into.statistics[cursors[b]] = row, (statistic & ~LOW_HALF) | weight
                cursors[b] += 1


@inline
def open_branches(node: Any, split: Any, branches: Branches, stop: int, children: Array, first: int) -> None:
    """Open children[first] and on, whose entries end at `stop`. The first may be the node's own record."""
    for b in range(branch_count(split) - 1, -1, -1):
        start = stop - branches.sizes[branches.first + b]
        open_child(node, children[first + b], b, start, stop, split.child + b)
        stop = start


@kernel
def size_nodes(
    whole_table: BinnedTable,
    whole_entries: Entries,
    whole_scratch: Scratch,
    pools: Pools,
    nodes: Array,
    splits: Array,
    firsts: Array,
    every: Branches,
) -> None:
    """Fill in the Branches of each node, which start at firsts[node] of `every`."""
    table, entries, scratch = pointers(whole_table), pointers(whole_entries), pointers(whole_scratch)
    shared, sizes, shares, _ = pointers(every)
    for n in range(len(nodes)):
        map_categories(scratch, splits[n], pools.categories)
        size_branches(table, entries, scratch, nodes[n], splits[n], Branches(shared, sizes, shares, firsts[n]))


@kernel
def fill_nodes(
    whole_table: BinnedTable,
    whole_entries: Entries,
    whole_scratch: Scratch,
    pools: Pools,
    nodes: Array,
    splits: Array,
    firsts: Array,
    every: Branches,
    starts: Array,
    whole_moved: Entries,
    children: Array,
) -> None:
    """After `size_nodes`, open each child, with its entries from starts[child] on in the moved ones."""
    table, entries, scratch = pointers(whole_table), pointers(whole_entries), pointers(whole_scratch)
    (shared, sizes, shares, _), moved = pointers(every), pointers(whole_moved)
    for n in range(len(nodes)):
        node, split, branches = nodes[n], splits[n], Branches(shared, sizes, shares, firsts[n])
        map_categories(scratch, split, pools.categories)
        fill_branches(table, entries, scratch, node, split, branches, moved, starts[firsts[n]])
        open_branches(node, split, branches, starts[firsts[n] + branch_count(split)], children, firsts[n])


def gather(nodes: Array, entries: Entries) -> tuple[Array, Entries]:
    """Copies of the nodes, side by side in entries of their own."""
    sizes, moved = nodes["stop"] - nodes["start"], nodes.copy()
    moved["stop"] = np.cumsum(sizes)
    moved["start"] = moved["stop"] - sizes
    sources = np.arange(sizes.sum()) + np.repeat(nodes["start"] - moved["start"], sizes)
    return moved, Entries(entries.rows[sources], entries.statistics[sources])
