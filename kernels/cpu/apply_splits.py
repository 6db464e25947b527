"""The stage that applies a binary split: it partitions the node's entries, in place."""

from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import mix
from ..contract import Array, BinnedTable, Nodes
from ..intrinsics import count_ones, keep_scalar, pointers, prefetch_far
from ..jit import inline, kernel
from ..lanes import LANES, copy_lanes
from ..linking import Bound, record_of, stage
from .columns import layout
from .records import Codes, Entries, Node, OpenNode, Tuning, empty_entries

OWNER, START, STOP, MIDDLE, CHUNK_WORDS = range(5)  # of a chunk: its node, its entries, and where its right side starts
VOTED_ROWS = 512
AHEAD = 256  # entries whose bins are being fetched: a vote is so short that a trip to memory takes this many


class Partitioner(NamedTuple):
    table: BinnedTable
    listed: Array  # uint8 [bins]: a flag for each category that the split lists. All 0 between calls
    votes: Array  # uint32: a bit for each entry that goes left, LANES to a word
    spare: Entries  # the right side
    cached_rows: int  # a node up to this size is still in cache from its histograms
    line_bytes: int


def make_partitioner(table: BinnedTable, bins: int, tuning: Tuning) -> Partitioner:
    spare = empty_entries(min(table.rows, max(tuning.subtree_rows, tuning.chunk_rows)))
    votes = np.empty(VOTED_ROWS // LANES, np.uint32)
    return Partitioner(table, np.zeros(bins, np.uint8), votes, spare, tuning.flagged_rows, tuning.line_bytes)


@inline
def copy_entries(entries: Entries, first: int, into: Entries, at: int, mask: int) -> None:
    """Copy those of LANES entries that have a bit in `mask`. Up to LANES places are overwritten."""
    copy_lanes(entries.rows, first, into.rows, at, mask)
    copy_lanes(entries.statistics, first, into.statistics, at, mask & 15)
    copy_lanes(entries.statistics, first + 4, into.statistics, at + count_ones(mask & 15), mask >> 4)


@stage
def apply_split(
    partitioner: Bound, entries: Entries, node: OpenNode, start: int, stop: int, split: Node, categories: Codes
) -> int:
    """Of the node's entries start:stop, move those that go left to the front, in order and without branches.

    Returns where the others start.
    """
    table, listed, votes, spare, cached_rows, line_bytes = record_of(partitioner)
    node_rows = node.stop - node.start
    bins, row_stride, column_stride = layout(table, line_bytes, node_rows, 1)
    source, size, missing_left = split.feature * column_stride, split.size + 0, split.missing_left + 0
    for j in range(size):
        keep_scalar()
        listed[categories[split.start + j] + 1] = 1
    # Unsigned, the missing bin wraps around to the top where it goes right.
    lowest, span = 1 - missing_left, np.uint64(split.lower_bin + missing_left)
    left, right, rest = start, 0, stop - (stop - start) % LANES
    # A small node's rows are still in cache from its histograms, and those of a large one share their lines.
    sparse = cached_rows < node_rows < table.rows >> 3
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
                    mask |= (listed[bins[entries.rows[i + lane] * row_stride + source]] ^ missing_left) << lane
            else:
                for lane in range(LANES - 1, -1, -1):
                    keep_scalar()
                    mask = 2 * mask + (np.uint64(bins[entries.rows[i + lane] * row_stride + source] - lowest) < span)
            votes[group] = mask
        for group in range(groups):
            i, mask = first + group * LANES, votes[group] + 0
            copy_entries(entries, i, spare, right, mask ^ 255)
            copy_entries(entries, i, entries, left, mask)
            left, right = left + count_ones(mask), right + LANES - count_ones(mask)
    for i in range(rest, stop):
        keep_scalar()
        row, statistic = entries.rows[i], entries.statistics[i]
        value = bins[row * row_stride + source]
        goes_left: Any = listed[value] != missing_left if size else np.uint64(value - lowest) < span
        entries.rows[left], entries.statistics[left] = row, statistic
        spare.rows[right], spare.statistics[right] = row, statistic
        left += goes_left
        right += 1 - goes_left
    for i in range(right):
        entries.rows[left + i], entries.statistics[left + i] = spare.rows[i], spare.statistics[i]
    for j in range(size):
        keep_scalar()
        listed[categories[split.start + j] + 1] = 0
    return left


@inline
def open_child(parent: OpenNode, child: OpenNode, branch: int, start: int, stop: int, number: int) -> None:
    """Fill in an OPEN_NODE, which may be the parent's own record."""
    child.start, child.stop, child.number = start, stop, number
    child.path, child.depth = mix(parent.path, branch), parent.depth + 1
    child.target_low, child.target_exponent = parent.target_low, parent.target_exponent
    child.weight_exponent, child.constant = parent.weight_exponent, parent.constant
    side = parent.direction * (2 * branch - 1)
    child.low, child.high = parent.middle if side > 0 else parent.low, parent.middle if side < 0 else parent.high
    child.histogram = child.sibling_histogram = -1
    child.next_histogram, child.output = parent.next_histogram, parent.output
    child.direction, child.noise, child.interactions = 0, parent.noise, parent.interactions


@kernel
def partition_chunks(partitioner: Bound, entries: Entries, nodes: Array, splits: Nodes, chunks: Array) -> None:
    """Partition each chunk on its own. chunks: [n, CHUNK_WORDS], of which MIDDLE is the result."""
    categories = pointers(splits).categories
    for c in range(len(chunks)):
        n, start, stop = chunks[c, OWNER], chunks[c, START], chunks[c, STOP]
        split = splits.records[n]
        chunks[c, MIDDLE] = apply_split(partitioner, pointers(entries), nodes[n], start, stop, split, categories)


@inline
def join_node(entries: Entries, chunks: Array, words: range, portion: tuple[int, int]) -> int:
    """Make a node's partitioned chunks, which start at these `words`, one partition. Returns its middle.

    Right entries before the middle change places with left entries after it, a run at a time:
    [LL RR][LL RR] becomes [LL LL][RR RR]. Rows stay ascending within each run, which is all that the
    cache needs, and no sum depends on their order. portion: (k, n), to move the k-th of n parts of each run.
    """
    rows, statistics = entries
    middle = chunks[words.start + START]
    for chunk in words:
        middle += chunks[chunk + MIDDLE] - chunks[chunk + START]
    giver, source = words.start, middle
    for chunk in words:
        at, end = chunks[chunk + MIDDLE], min(chunks[chunk + STOP], middle)
        while at < end:
            while source >= chunks[giver + MIDDLE]:
                giver += CHUNK_WORDS
                source = max(source, chunks[giver + START])
            length = min(end - at, chunks[giver + MIDDLE] - source)
            for i in range(length * portion[0] // portion[1], length * (portion[0] + 1) // portion[1]):
                rows[at + i], rows[source + i] = rows[source + i], rows[at + i]
                statistics[at + i], statistics[source + i] = statistics[source + i], statistics[at + i]
            at, source = at + length, source + length
    return middle


@kernel
def join_chunks(
    entries: Entries,
    nodes: Array,
    splits: Array,
    chunks: Array,
    firsts: Array,
    children: Array,
    portion: tuple[int, int],
) -> None:
    """Join the chunks of each node, from firsts[node] on, and open children[2 * node] and the next."""
    for n in range(len(nodes)):
        words = range(firsts[n] * CHUNK_WORDS, firsts[n + 1] * CHUNK_WORDS, CHUNK_WORDS)
        node, middle = nodes[n], join_node(pointers(entries), chunks, words, portion)
        if portion[0] == 0:
            open_child(node, children[2 * n], 0, node.start, middle, splits[n].child)
            open_child(node, children[2 * n + 1], 1, middle, node.stop, splits[n].child + 1)
