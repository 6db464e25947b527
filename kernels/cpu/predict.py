"""Prediction: many (tree, row) pairs walk down together, a level at a time, so their cache misses overlap."""

from collections.abc import Callable

import numpy as np

from .. import threads
from ..contract import MAX_BINS, Array, Result, Table
from ..intrinsics import choose, prefetch
from ..jit import inline, kernel
from ..layouts import BITSET_WORDS, CATEGORY_BITS, CATEGORY_LIST, INFO_SHIFT, IS_LEAF, MISSING_RIGHT
from .tile import Tile, describe, read

LEAST_WALKERS = 256  # with fewer rows than this, several trees walk at once
TILE_CELLS = 1 << 21  # bounds a tile that has to be converted or made dense
TASK_WALKS = 8_192  # fewer (tree, row) pairs do not repay waking a thread
NO_SKIPS = np.empty((0, 0), np.bool_)
NO_SUMS = np.empty((0, 0), np.float64)
NO_LEAVES = np.empty((0, 0), np.int64)


@inline
def is_listed(categories: Array, at: int, info: int, value: float) -> bool:
    """Whether the split whose categories start at `at` lists this code. It never lists NaN."""
    code = int(value if 0.0 <= value < MAX_BINS else float(MAX_BINS))
    if info & CATEGORY_BITS:
        word = categories[np.uint64(at + ((code >> 4) & (BITSET_WORDS - 1)))]
        return (code < 16 * BITSET_WORDS) & ((word >> (code & 15)) & 1 == 1)
    size = categories[at] + 0
    while size > 1:
        half = size >> 1
        at, size = choose(categories[at + 1 + half] <= code, at + half, at), size - half
    return categories[at + 1] == code


@inline
def add_leaf(nodes: Array, root: int, leaf: int, sums: Array, row: int) -> None:
    """Add the values of the PACKED_NODE nodes[leaf] to their slots of sums[row]."""
    node = nodes[leaf]
    while True:
        sums[np.uint64(row), np.uint64(node.info >> INFO_SHIFT)] += node.value
        if node.link == 0:
            break
        node = nodes[np.uint64(root + node.link)]


@kernel
def walk_tile(
    tile: Tile,
    nodes: Array,
    roots: Array,
    categories: Array,
    skip: Array,
    first_row: int,
    sums: Array,
    leaves: Array,
) -> None:
    """Walk the tile's rows through every tree, but for those with skip[tree, first_row + row].

    Adds leaf values to sums [rows, slots] in tree order, or writes leaves [rows, trees]: one is empty.
    """
    rows = tile.rows
    together = min(max(1, LEAST_WALKERS // rows), len(roots))
    reached = np.empty(together * rows, np.uint64)  # each walker's node
    walker_root, walker_row = np.empty(together * rows, np.uint64), np.empty(together * rows, np.uint32)
    walking = np.empty(together * rows, np.uint32)
    for first_tree in range(0, len(roots), together):
        last_tree, walkers = min(first_tree + together, len(roots)), 0
        for tree in range(first_tree, last_tree):
            for row in range(rows):
                w = np.uint64(walkers)
                reached[w], walker_root[w], walker_row[w], walking[w] = roots[tree], roots[tree], row, walkers
                walkers += len(skip) == 0 or not skip[tree, first_row + row]

        active = walkers
        while active:
            still = 0
            for a in range(active):
                w = np.uint64(walking[a])
                node = nodes[reached[w]]
                info = node.info + 0
                leaf = info & IS_LEAF
                value = read(tile, walker_row[w], choose(leaf == 1, 0, info >> INFO_SHIFT))
                missing_right = info & MISSING_RIGHT != 0
                if info & (CATEGORY_BITS | CATEGORY_LIST):
                    right = is_listed(categories, int(node.value), info, value) != missing_right
                else:
                    right = (value > node.value) | ((value != value) & missing_right)
                reached[w] = choose(leaf == 1, np.int64(reached[w]), np.int64(walker_root[w]) + node.link + right)
                prefetch(nodes, reached[w])
                walking[np.uint64(still)] = w
                still += 1 - leaf
            active = still

        for a in range(walkers):
            if len(leaves):
                leaves[walker_row[a], first_tree + a // rows] = reached[a] - walker_root[a]
                continue
            add_leaf(nodes, walker_root[a], reached[a], sums, walker_row[a])


def by_tiles(
    table: Table, trees: int, call: Callable[[Tile, slice], Result], step: int, thread_count: int
) -> list[Result]:
    """Call a kernel on the whole table, with up to `step` rows a task."""
    rows, columns = table.shape
    share = max(-(-rows // thread_count), TASK_WALKS // trees)
    step = max(1, min(step, share, TILE_CELLS // columns))

    def on_part(part: slice) -> Result:
        tile = table.tile(part, slice(0, columns))
        return call(describe(tile), part)

    return threads.run(on_part, threads.slices(rows, step), thread_count)
