"""Partition: moving a node's entries to its children, in place."""

from typing import Any

import numpy as np

from ..arithmetic import mix
from ..contract import Array, BinnedTable, Entries
from ..intrinsics import count_ones, keep_scalar, pointers, prefetch_far
from ..jit import inline, kernel
from ..lanes import LANES, copy_lanes
from .columns import layout
from .records import Pools, Scratch

VOTED_ROWS = 512
AHEAD = 256  # entries whose bins are being fetched: a vote is so short that a trip to memory takes this many


@inline
def copy_entries(entries: Entries, first: int, into: Entries, at: int, mask: int) -> None:
    """Copy those of LANES entries that have a bit in `mask`. Up to LANES places are overwritten."""
    copy_lanes(entries.rows, first, into.rows, at, mask)
    copy_lanes(entries.statistics, first, into.statistics, at, mask & 15)
    copy_lanes(entries.statistics, first + 4, into.statistics, at + count_ones(mask & 15), mask >> 4)


@inline
def partition_run(
    table: BinnedTable,
    entries: Entries,
    scratch: Scratch,
    run: tuple[int, int, int],
    split: Any,
    categories: Array,
) -> int:
    """Move the entries that `split` (a NODE) sends left to the front, in order and without branches.

    run: start, stop, and the rows of the whole node. Returns where the others start.
    """
    start, stop, node_rows = run
    bins, row_stride, column_stride = layout(table, scratch, node_rows, 1)
    source, size, missing_left = split.feature * column_stride, split.size + 0, split.missing_left + 0
    for j in range(size):
        keep_scalar()
        scratch.listed[categories[split.start + j] + 1] = 1
    # Unsigned, the missing bin wraps around to the top where it goes right.
    lowest, span = 1 - missing_left, np.uint64(split.lower_bin + missing_left)
    left, right, rest = start, 0, stop - (stop - start) % LANES
    # A small node's rows are still in cache from its histograms, and those of a large one share their lines.
    sparse = scratch.flagged_rows < node_rows < table.rows >> 3
    for first in range(start, rest, VOTED_ROWS):
        groups = min(VOTED_ROWS, rest - first) // LANES
        for group in range(groups):  # apart from the moves, so that no load waits for one
            i = first + group * LANES
            mask: Any = 0
            if sparse and i + AHEAD < rest:
                for lane in range(LANES):
                    prefetch_far(bins, entries.rows[i + AHEAD + lane] * row_stride + source)
            if size:
                for lane in range(LANES):
                    mask |= (scratch.listed[bins[entries.rows[i + lane] * row_stride + source]] ^ missing_left) << lane
            else:
                for lane in range(LANES - 1, -1, -1):
                    keep_scalar()
                    mask = 2 * mask + (np.uint64(bins[entries.rows[i + lane] * row_stride + source] - lowest) < span)
            scratch.votes[group] = mask
        for group in range(groups):
            i, mask = first + group * LANES, scratch.votes[group] + 0
            copy_entries(entries, i, Entries(scratch.spare_rows, scratch.spare_statistics), right, mask ^ 255)
            copy_entries(entries, i, entries, left, mask)
            left, right = left + count_ones(mask), right + LANES - count_ones(mask)
    for i in range(rest, stop):
        keep_scalar()
        row, statistic = entries.rows[i], entries.statistics[i]
        value = bins[row * row_stride + source]
        goes_left: Any = scratch.listed[value] != missing_left if size else np.uint64(value - lowest) < span
        entries.rows[left], entries.statistics[left] = row, statistic
        scratch.spare_rows[right], scratch.spare_statistics[right] = row, statistic
        left += goes_left
        right += 1 - goes_left
    for i in range(right):
        entries.rows[left + i], entries.statistics[left + i] = scratch.spare_rows[i], scratch.spare_statistics[i]
    for j in range(size):
        keep_scalar()
        scratch.listed[categories[split.start + j] + 1] = 0
    return left


@inline
def open_child(parent: Any, child: Any, branch: int, start: int, stop: int, number: int) -> None:
    """Fill in an OPEN_NODE, which may be the parent's own record."""
    child.start, child.stop, child.number = start, stop, number
    child.path, child.depth = mix(parent.path, branch), parent.depth + 1
    child.target_low, child.target_exponent = parent.target_low, parent.target_exponent
    child.weight_exponent, child.constant = parent.weight_exponent, parent.constant
    side = parent.direction * (2 * branch - 1)
    child.low, child.high = parent.middle if side > 0 else parent.low, parent.middle if side < 0 else parent.high
    child.histogram, child.larger_child, child.free, child.output, child.direction = (
        -1,
        -1,
        parent.free,
        parent.output,
        0,
    )


@kernel
def partition_pieces(
    whole_table: BinnedTable,
    whole_entries: Entries,
    whole_scratch: Scratch,
    whole_pools: Pools,
    nodes: Array,
    splits: Array,
    pieces: Array,
) -> None:
    """Partition each piece on its own. pieces: [n, 4] of node, start, stop and, as the result, middle."""
    table, entries, scratch = pointers(whole_table), pointers(whole_entries), pointers(whole_scratch)
    categories = pointers(whole_pools).categories
    for p in range(len(pieces)):
        node = nodes[pieces[p, 0]]
        run = pieces[p, 1], pieces[p, 2], node.stop - node.start
        pieces[p, 3] = partition_run(table, entries, scratch, run, splits[pieces[p, 0]], categories)


@kernel
def join_pieces(
    whole_entries: Entries,
    nodes: Array,
    splits: Array,
    pieces: Array,
    first_pieces: Array,
    children: Array,
    share: tuple[int, int],
) -> None:
    """Make each node's partitioned pieces one partition, and open children[2 * node] and the next.

    Right entries before the node's middle change places with left entries after it, a chunk at a time:
    [LL RR][LL RR] becomes [LL LL][RR RR]. Rows stay ascending within each chunk, which is all that the
    cache needs, and no sum depends on their order. share: (k, n), to move the k-th of n parts of each chunk.
    """
    rows, statistics = pointers(whole_entries)
    for n in range(len(nodes)):
        node, middle = nodes[n], nodes[n].start
        for p in range(first_pieces[n], first_pieces[n + 1]):
            middle += pieces[p, 3] - pieces[p, 1]
        giver, source = first_pieces[n], middle
        for p in range(first_pieces[n], first_pieces[n + 1]):
            at, end = pieces[p, 3], min(pieces[p, 2], middle)
            while at < end:
                while source >= pieces[giver, 3]:
                    giver += 1
                    source = max(source, pieces[giver, 1])
                length = min(end - at, pieces[giver, 3] - source)
                for i in range(length * share[0] // share[1], length * (share[0] + 1) // share[1]):
                    rows[at + i], rows[source + i] = rows[source + i], rows[at + i]
                    statistics[at + i], statistics[source + i] = statistics[source + i], statistics[at + i]
                at, source = at + length, source + length
        if share[0] == 0:
            open_child(node, children[2 * n], 0, node.start, middle, splits[n].child)
            open_child(node, children[2 * n + 1], 1, middle, node.stop, splits[n].child + 1)
