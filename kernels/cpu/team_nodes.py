"""Expanding one node of a booster's tree, with the help of any idle members of the team.

A member that has a large node puts its chunks on its board, where the others can claim them.
"""

from typing import NamedTuple

import numpy as np

from ..atomics import atomic_add, atomic_load, atomic_swap, claim_item, wait_turn
from ..contract import LEAF, Array, SplitParams
from ..intrinsics import from_index
from ..jit import inline, subroutine
from ..plan import most_categories
from .apply_splits import CHUNK_WORDS, MIDDLE, START, STOP, apply_split, join_node, open_child
from .build_histograms import add_histogram, build_histogram, clear_histogram, subtract_histogram, sum_node
from .evaluate_splits import evaluate_split, record_leaf
from .records import Entries, HistogramPool, OpenNode, Span
from .splitter import may_split
from .team import LINE_WORDS
from .thread_state import ThreadState

# The words of a member. First its board: the range of unclaimed items, what they are, and how many members are at them.
ITEMS, KIND, NODE_NUMBER, ITEM_COUNT, ITEM_ROWS, HELPERS, HELPERS_SUM = range(7)
# Then what it alone uses: the addresses of its Bound stages, and the length of its list of free histograms.
BUILDER, SPLITTER, PARTITIONER, FREE_COUNT = range(2 * LINE_WORDS, 2 * LINE_WORDS + 4)
MEMBER_WORDS = 4 * LINE_WORDS
SUM, PARTITION, JOIN = range(3)  # the kinds of item
IDLE, OPEN_BOARDS, NODE_COUNT = 0, LINE_WORDS, 2 * LINE_WORDS  # the counters that all members share
COUNTERS = 5 * LINE_WORDS  # with room for those of a task
ITEMS_PER_MEMBER = 8  # of a large node
PARTITION_FACTOR = 4  # a row is partitioned so much faster than it is summed that an item needs this many times more


class Workload(NamedTuple):
    """What the members share while they grow a round's trees."""

    params: SplitParams
    entries: Entries
    pool: HistogramPool
    subtracts: bool
    nodes: Array  # OPEN_NODE, by number
    records: Array  # NODE, by number
    gains: Array  # float64, by number; -1 for a leaf
    categories: Array  # uint16: `most_categories` for each node
    most_categories: int
    counters: Array  # int64
    members: Array  # int64 [members * MEMBER_WORDS]
    member_count: int
    free: Array  # int64 [members * histograms]: each member's free histograms, the last one freed last
    histograms: int
    chunks: Array  # int64 [members * chunk_words]
    chunk_words: int
    team_rows: int
    chunk_rows: int  # the most of a chunk that is partitioned
    whole_rows: int  # the most of a node that is partitioned whole


def make_workload(
    states: list[ThreadState], entries: Entries, pool: HistogramPool, nodes: Array, records: Array, categories: Array
) -> Workload:
    """For a member to each of `states`. They can sum and partition nodes, but have no SPLITTER yet."""
    job, tuning, size, histograms = states[0].job, states[0].tuning, len(states), len(pool.cells) // pool.size
    members = np.zeros((size, MEMBER_WORDS), np.int64)
    members[:, HELPERS_SUM] = -1
    members[:, [BUILDER, PARTITIONER]] = [(own.builder.ctypes.data, own.partitioner.ctypes.data) for own in states]
    least_rows = min(PARTITION_FACTOR * tuning.team_rows, tuning.chunk_rows)
    chunk_words = CHUNK_WORDS * (job.table.rows // least_rows + ITEMS_PER_MEMBER)
    return Workload(
        params=job.params,
        entries=entries,
        pool=pool,
        subtracts=True,
        nodes=nodes,
        records=records,
        gains=np.empty(len(nodes)),
        categories=categories,
        most_categories=most_categories(job.table),
        counters=np.zeros(COUNTERS, np.int64),
        members=members.reshape(-1),
        member_count=size,
        free=np.empty(size * histograms, np.int64),
        histograms=histograms,
        chunks=np.empty(size * chunk_words, np.int64),
        chunk_words=chunk_words,
        team_rows=tuning.team_rows,
        chunk_rows=tuning.chunk_rows,
        whole_rows=tuning.subtree_rows,
    )


@inline
def take_histogram(work: Workload, member: int) -> int:
    """-1 if the member has none left."""
    own = from_index(work.members, member * MEMBER_WORDS)
    if own[FREE_COUNT] == 0:
        return -1
    own[FREE_COUNT] -= 1
    return work.free[member * work.histograms + own[FREE_COUNT]]


@inline
def free_histogram(work: Workload, member: int, histogram: int) -> None:
    own = from_index(work.members, member * MEMBER_WORDS)
    if histogram >= 0:
        work.free[member * work.histograms + own[FREE_COUNT]] = histogram
        own[FREE_COUNT] += 1


@subroutine
def do_items(work: Workload, member: int, owner: int, histogram: int) -> int:
    """Work through the items on the owner's board. Rows are summed into `histogram`. Returns how many items it had."""
    own, board = from_index(work.members, member * MEMBER_WORDS), from_index(work.members, owner * MEMBER_WORDS)
    chunks, done = from_index(work.chunks, owner * work.chunk_words), 0
    while True:
        item = claim_item(board, ITEMS, member == owner)
        if item < 0:
            break
        node = work.nodes[board[NODE_NUMBER]]
        start = node.start + item * board[ITEM_ROWS]
        stop = min(start + board[ITEM_ROWS], node.stop)
        if board[KIND] == SUM:
            if done == 0 and member != owner:
                clear_histogram(work.pool, histogram)
            build_histogram(own[BUILDER], work.entries, work.pool, node, Span(start, stop), histogram)
        elif board[KIND] == PARTITION:
            split, at = work.records[node.number], item * CHUNK_WORDS
            chunks[at + START], chunks[at + STOP] = start, stop
            chunks[at + MIDDLE] = apply_split(own[PARTITIONER], work.entries, node, start, stop, split, work.categories)
        else:
            words = range(0, -((node.start - node.stop) // board[ITEM_ROWS]) * CHUNK_WORDS, CHUNK_WORDS)
            join_node(work.entries, chunks, words, (item, board[ITEM_COUNT]))
        done += 1
    return done


@subroutine
def help_others(work: Workload, member: int) -> bool:
    """Work on another member's board, if one has items. Returns whether there were any."""
    if atomic_load(work.counters, OPEN_BOARDS) == 0:
        return False
    histogram, helped = take_histogram(work, member), False
    for step in range(1, work.member_count if histogram >= 0 else 0):
        owner = (member + step) % work.member_count
        board = from_index(work.members, owner * MEMBER_WORDS)
        items = atomic_load(board, ITEMS)
        if items >> 32 >= items & 0xFFFFFFFF:
            continue
        atomic_add(board, HELPERS, 1)
        helped = do_items(work, member, owner, histogram) > 0
        # Helpers add up their sums in pairs, until one sum is left on the board.
        while helped and board[KIND] == SUM and histogram >= 0:
            other = atomic_swap(board, HELPERS_SUM, -1)
            if other >= 0:
                add_histogram(work.pool, histogram, other)
                free_histogram(work, member, other)
            else:
                histogram = atomic_swap(board, HELPERS_SUM, histogram)
        atomic_add(board, HELPERS, -1)
        break
    free_histogram(work, member, histogram)
    return helped


@subroutine
def share_items(work: Workload, member: int, kind: int, node: OpenNode, count: int, rows: int, stop: Array) -> None:
    """Do `count` items of so many of the node's `rows` each, with whoever is idle."""
    board = from_index(work.members, member * MEMBER_WORDS)
    board[KIND], board[NODE_NUMBER], board[ITEM_COUNT], board[ITEM_ROWS] = kind, node.number, count, rows
    atomic_swap(board, ITEMS, count)
    atomic_add(work.counters, OPEN_BOARDS, 1)
    do_items(work, member, member, node.histogram + 0)
    atomic_add(work.counters, OPEN_BOARDS, -1)
    turns = 0
    while atomic_load(board, HELPERS) and not stop[0]:
        turns = wait_turn(turns)
    others = atomic_swap(board, HELPERS_SUM, -1)
    if others >= 0:
        add_histogram(work.pool, node.histogram, others)
        free_histogram(work, member, others)


@inline
def summed_rows(size: int, team_rows: int, members: int) -> int:
    """The rows of an item, in summing a node of this size."""
    return team_rows * max(1, size // (team_rows * ITEMS_PER_MEMBER * members))


@inline
def partitioned_rows(size: int, team_rows: int, chunk_rows: int, members: int) -> int:
    """And in partitioning it."""
    return min(max(PARTITION_FACTOR * team_rows, size // (ITEMS_PER_MEMBER * members) + 1), chunk_rows)


@inline
def sum_together(work: Workload, member: int, node: OpenNode, stop: Array) -> None:
    """Fill `node.histogram`."""
    size = node.stop - node.start
    if size < 2 * max(work.team_rows, work.pool.least_rows) or work.member_count == 1:
        sum_node(work.members[member * MEMBER_WORDS + BUILDER], work.entries, work.pool, node)
        return
    rows = summed_rows(size, work.team_rows, work.member_count)
    clear_histogram(work.pool, node.histogram)
    share_items(work, member, SUM, node, -(-size // rows), rows, stop)


@inline
def partition_together(work: Workload, member: int, node: OpenNode, stop: Array) -> int:
    """Returns where the node's right child starts. In chunks it takes more work, so it is whole unless one is idle."""
    size, idle = node.stop - node.start, atomic_load(work.counters, IDLE)
    least = PARTITION_FACTOR * work.team_rows
    if size <= work.whole_rows and (idle == 0 or size < 2 * least):
        partitioner, split = work.members[member * MEMBER_WORDS + PARTITIONER], work.records[node.number]
        return apply_split(partitioner, work.entries, node, node.start, node.stop, split, work.categories)
    rows = partitioned_rows(size, work.team_rows, work.chunk_rows, work.member_count)
    count = -(-size // rows)
    share_items(work, member, PARTITION, node, count, rows, stop)
    if stop[0]:
        return node.start
    chunks, middle = from_index(work.chunks, member * work.chunk_words), node.start
    for chunk in range(0, count * CHUNK_WORDS, CHUNK_WORDS):
        middle += chunks[chunk + MIDDLE] - chunks[chunk + START]
    share_items(work, member, JOIN, node, min(count, idle + 1), rows, stop)
    return middle


@inline
def evaluate_node(work: Workload, member: int, node: OpenNode) -> None:
    """It keeps its histogram only if a child's may follow from it."""
    histogram, record, at = node.histogram, work.records[node.number], node.number * work.most_categories
    splitter = work.members[member * MEMBER_WORDS + SPLITTER]
    gain = evaluate_split(splitter, work.entries, work.pool, node, record, work.categories, at)
    work.gains[node.number] = -1.0 if record.feature == LEAF else gain
    if record.feature == LEAF or node.histogram < 0 or node.depth + 1 == work.params.max_depth or not work.subtracts:
        free_histogram(work, member, histogram)
        node.histogram = -1


@inline
def wants_histogram(work: Workload, node: OpenNode) -> bool:
    """Of its own: for its children's sake, or so that its rows can be shared out."""
    size, for_children = node.stop - node.start, work.subtracts and node.depth + 1 < work.params.max_depth
    large = size > 2 * work.pool.least_rows and (for_children or size >= 2 * work.team_rows)
    return large and may_split(work.params, node)


@inline
def open_children(work: Workload, node: OpenNode, middle: int) -> int:
    """As leaves. Returns the first one's number."""
    first = atomic_add(work.counters, NODE_COUNT, 2)
    open_child(node, work.nodes[first], 0, node.start, middle, first)
    open_child(node, work.nodes[first + 1], 1, middle, node.stop, first + 1)
    for child in (first, first + 1):
        record_leaf(work.records[child], work.nodes[child])
        work.gains[child] = -1.0
    work.records[node.number].child = first
    return first


@inline
def expand_node(work: Workload, member: int, number: int, is_root: bool, stop: Array) -> tuple[int, int]:
    """Evaluate a root, or else apply the node's split and evaluate its children. Returns the larger and the smaller."""
    node = work.nodes[number]
    larger = smaller = number
    inherited = -1
    if not is_root:
        last = node.depth + 1 == work.params.max_depth  # its rows find their leaves later
        middle = node.start if last else partition_together(work, member, node, stop)
        first = open_children(work, node, middle)
        larger, smaller = (first, first + 1) if 2 * middle > node.start + node.stop else (first + 1, first)
        inherited, node.histogram = node.histogram, -1
        large = work.nodes[larger]
        if inherited >= 0 and large.stop - large.start > work.pool.least_rows and may_split(work.params, large):
            work.nodes[smaller].histogram = take_histogram(work, member)
        if work.nodes[smaller].histogram < 0:
            free_histogram(work, member, inherited)
            inherited = -1
    for turn in range(1 if is_root else 2):
        child = work.nodes[larger if turn else smaller]
        if turn and inherited >= 0:
            child.histogram = inherited
        else:
            if child.histogram < 0 and wants_histogram(work, child):
                child.histogram = take_histogram(work, member)
            if child.histogram >= 0:
                sum_together(work, member, child, stop)
            if inherited >= 0:
                subtract_histogram(work.pool, inherited, child.histogram)
        evaluate_node(work, member, child)
    return larger, smaller
