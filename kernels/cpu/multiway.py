"""Applying a multiway split. With fractional rows the children have more entries than their parent, so it copies."""

from typing import NamedTuple

import numpy as np

from ..arithmetic import LOW_HALF
from ..contract import LEAST_FRACTION, MISSING_BIN, Array, BinnedTable, Nodes
from ..host.assemble import branch_count
from ..host.sparse_bins import bin_at
from ..intrinsics import pointers
from ..jit import inline, kernel
from .apply_splits import open_child
from .columns import layout
from .records import Entries, Node, OpenNode
from .statistics import weight_of

EVERY_BRANCH = -1


class Branching(NamedTuple):
    """A thread's working memory."""

    branch_of: Array  # int64 [bins]: each category's branch
    cursors: Array  # int64 [bins]: each branch's weight, then where its next entry goes
    line_bytes: int


class Branches(NamedTuple):
    """The children of one split. Its branch b is at place `first + b` of the arrays."""

    fractional: bool  # a row with a missing value goes to every branch that has a fraction
    sizes: Array  # int64: entries
    fractions: Array  # float64: of the known weight, or 0 if that is next to nothing
    first: int


@inline
def map_categories(branching: Branching, split: Node, categories: Array) -> None:
    for j in range(split.size + 0):
        branching.branch_of[categories[split.start + j] + 1] = split.missing_left + j


@inline
def branch_of(branching: Branching, split: Node, fractional: bool, value: int) -> int:
    if value == MISSING_BIN:
        return EVERY_BRANCH if fractional else int(split.missing_left == 0)
    return branching.branch_of[value] if split.size else int(value > split.lower_bin)


@inline
def size_branches(
    table: BinnedTable, entries: Entries, branching: Branching, node: OpenNode, split: Node, branches: Branches
) -> int:
    """After `map_categories`, fill in `branches`. Returns their entries in all."""
    fractional, sizes, fractions, first = branches
    dense = layout(table, branching.line_bytes, node.stop - node.start, 1)
    weights, known, unknown, total = branching.cursors, 0, 0, 0
    for b in range(branch_count(split)):
        sizes[first + b] = weights[b] = 0
    for i in range(node.start, node.stop):
        b = branch_of(
            branching, split, fractional, bin_at(table, table.sparse, dense, entries.rows[i] + 0, split.feature + 0)
        )
        if b == EVERY_BRANCH:
            unknown += 1
        else:
            sizes[first + b] += 1
            weights[b] += weight_of(entries.statistics[i])
            known += weight_of(entries.statistics[i])
    for b in range(branch_count(split)):
        fraction = float(weights[b]) / float(known)
        fractions[first + b] = fraction if fraction > LEAST_FRACTION else 0.0
        sizes[first + b] += unknown if fraction > LEAST_FRACTION else 0
        total += sizes[first + b]
    return total


@inline
def fill_branches(
    table: BinnedTable,
    entries: Entries,
    branching: Branching,
    node: OpenNode,
    split: Node,
    branches: Branches,
    into: Entries,
    at: int,
) -> None:
    """After `map_categories`, write the branches' entries, one branch after another, from `at` on."""
    fractional, sizes, fractions, first = branches
    dense = layout(table, branching.line_bytes, node.stop - node.start, 1)
    cursors = branching.cursors
    for b in range(branch_count(split)):
        cursors[b], at = at, at + sizes[first + b]
    for i in range(node.start, node.stop):
        row, statistic = entries.rows[i], entries.statistics[i]
        own = branch_of(branching, split, fractional, bin_at(table, table.sparse, dense, row + 0, split.feature + 0))
        if own != EVERY_BRANCH:
            into.rows[cursors[own]], into.statistics[cursors[own]] = row, statistic
            cursors[own] += 1
            continue
        for b in range(branch_count(split)):
            if fractions[first + b] > 0.0:
                weight = max(1, int(float(weight_of(statistic)) * fractions[first + b] + 0.5))
                into.rows[cursors[b]], into.statistics[cursors[b]] = row, (statistic & ~LOW_HALF) | weight
                cursors[b] += 1


@inline
def open_branches(node: OpenNode, split: Node, branches: Branches, stop: int, children: Array, first: int) -> None:
    """Open children[first] and on, whose entries end at `stop`. The first may be the node's own record."""
    for b in range(branch_count(split) - 1, -1, -1):
        start = stop - branches.sizes[branches.first + b]
        open_child(node, children[first + b], b, start, stop, split.child + b)
        stop = start


@kernel
def size_children(
    whole_table: BinnedTable,
    whole: Entries,
    own: Branching,
    nodes: Array,
    splits: Nodes,
    firsts: Array,
    every: Branches,
) -> None:
    """Fill in the Branches of each node, which start at firsts[node] of `every`."""
    table, entries, branching = pointers(whole_table), pointers(whole), pointers(own)
    fractional, sizes, fractions, _ = pointers(every)
    for n in range(len(nodes)):
        split, branches = splits.records[n], Branches(fractional, sizes, fractions, firsts[n])
        map_categories(branching, split, splits.categories)
        size_branches(table, entries, branching, nodes[n], split, branches)


@kernel
def fill_children(
    whole_table: BinnedTable,
    whole: Entries,
    own: Branching,
    nodes: Array,
    splits: Nodes,
    firsts: Array,
    every: Branches,
    starts: Array,
    moved: Entries,
    children: Array,
) -> None:
    """After `size_children`, open each child, with its entries from starts[child] on in the moved ones."""
    table, entries, branching = pointers(whole_table), pointers(whole), pointers(own)
    fractional, sizes, fractions, _ = pointers(every)
    for n in range(len(nodes)):
        split, branches = splits.records[n], Branches(fractional, sizes, fractions, firsts[n])
        map_categories(branching, split, splits.categories)
        fill_branches(table, entries, branching, nodes[n], split, branches, pointers(moved), starts[firsts[n]])
        open_branches(nodes[n], split, branches, starts[firsts[n] + branch_count(split)], children, firsts[n])


def gather(nodes: Array, entries: Entries) -> tuple[Array, Entries]:
    """Copies of the nodes, side by side in entries of their own."""
    sizes, moved = nodes["stop"] - nodes["start"], nodes.copy()
    moved["stop"] = np.cumsum(sizes)
    moved["start"] = moved["stop"] - sizes
    sources = np.arange(sizes.sum()) + np.repeat(nodes["start"] - moved["start"], sizes)
    return moved, Entries(entries.rows[sources], entries.statistics[sources])
