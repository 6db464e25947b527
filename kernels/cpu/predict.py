"""Prediction: many (tree, row) pairs walk down together, a level at a time, so their cache misses overlap."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import threads
from ..contract import (
    BITSET_WORDS,
    CATEGORY_BITS,
    CATEGORY_LIST,
    INFO_SHIFT,
    IS_LEAF,
    MAX_BINS,
    MISSING_RIGHT,
    Array,
    PackedForest,
    Result,
    Table,
    sparse_matrix_of,
)
from ..intrinsics import choose, prefetch
from ..jit import allocating_kernel, inline, kernel
from .tile import Tile, describe, describe_sparse, read

LEAST_WALKERS = 256  # with fewer rows than this, several trees walk at once
TILE_CELLS = 1 << 21  # bounds a tile that has to be converted
TASK_WALKS = 8_192  # fewer (tree, row) pairs do not repay waking a thread
NODE_BITS = 32  # of a walker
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
def last_listed(categories: Array, at: int, info: int) -> int:
    if info & CATEGORY_LIST:
        return categories[at + categories[at]] + 0
    word = BITSET_WORDS - 1
    while categories[at + word] == 0:
        word -= 1
    code = 16 * word + 15
    while not is_listed(categories, at, info, float(code)):
        code -= 1
    return code


@kernel
def find_codes(nodes: Array, categories: Array, codes: Array) -> int:
    """Raise `codes` as far as it reaches. Returns the highest column that is split."""
    highest = 0
    for i in range(len(nodes)):
        info = nodes[i].info + 0
        column = choose(info & IS_LEAF != 0, 0, info >> INFO_SHIFT)
        highest = max(highest, column)
        if column < len(codes) and info & (CATEGORY_BITS | CATEGORY_LIST):
            codes[column] = max(codes[column], last_listed(categories, int(nodes[i].value), info) + 1)
    return highest


def count_codes(forest: PackedForest) -> Array:
    """For each column up to the last that is split: one more than the highest code that a split lists, or 0."""
    codes = np.zeros(find_codes(forest.nodes, forest.categories, np.empty(0, np.int64)) + 1, np.int64)
    if len(forest.categories):
        find_codes(forest.nodes, forest.categories, codes)
    return codes


@inline
def goes_right(categories: Array, node: Any, value: float) -> bool:
    """At a split that is a PACKED_NODE."""
    info = node.info + 0
    if info & (CATEGORY_BITS | CATEGORY_LIST):
        return is_listed(categories, int(node.value), info, value) != (info & MISSING_RIGHT != 0)
    return info & MISSING_RIGHT != 0 if value != value else value > node.value


@inline
def add_leaf(nodes: Array, root: int, leaf: int, sums: Array, row: int) -> None:
    """Add the values of the PACKED_NODE nodes[leaf] to their slots of sums[row]."""
    node = nodes[np.uint64(leaf)]
    while True:
        sums[np.uint64(row), np.uint64(node.info >> INFO_SHIFT)] += node.value
        if node.link == 0:
            break
        node = nodes[np.uint64(root + node.link)]


@inline
def step_down(
    tile: Tile, nodes: Array, root: int, categories: Array, walkers: Array, first: int, end: int, reached: Array
) -> int:
    """Take one tree's walkers[first:end] down a level, and return the end of those that go on.

    A walker is its row above NODE_BITS and its node below. One that stops leaves its leaf in reached[first + row].
    """
    still = first
    for w in range(first, end):
        walker = walkers[np.uint64(w)]
        row, at = walker >> NODE_BITS, walker & (1 << NODE_BITS) - 1
        node = nodes[np.uint64(root + at)]
        info = node.info + 0
        if info & IS_LEAF:
            reached[np.uint64(first + row)] = at
            continue
        child = node.link + goes_right(categories, node, read(tile, row, info >> INFO_SHIFT))
        prefetch(nodes, root + child)
        walkers[np.uint64(still)] = walker - at + child
        still += 1
    return still


@allocating_kernel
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
    walkers, reached = np.empty(together * rows, np.int64), np.empty(together * rows, np.uint32)
    stops = np.empty(together, np.int64)
    for first_tree in range(0, len(roots), together):
        trees = min(together, len(roots) - first_tree)
        for t in range(trees):
            end = t * rows
            for row in range(rows):
                walkers[np.uint64(end)] = row << NODE_BITS
                end += len(skip) == 0 or not skip[first_tree + t, first_row + row]
            stops[t] = end

        walking = True
        while walking:
            walking = False
            for t in range(trees):
                stops[t] = step_down(
                    tile, nodes, roots[first_tree + t], categories, walkers, t * rows, stops[t], reached
                )
                walking |= stops[t] > t * rows

        for t in range(trees):
            tree = first_tree + t
            for row in range(rows):
                leaf = reached[np.uint64(t * rows + row)]
                if len(leaves):
                    leaves[row, tree] = leaf
                elif len(skip) == 0 or not skip[tree, first_row + row]:
                    add_leaf(nodes, roots[tree], roots[tree] + leaf, sums, row)


def by_tiles(
    table: Table, trees: int, call: Callable[[Tile, slice], Result], step: int, thread_count: int
) -> list[Result]:
    """Call a kernel on the whole table, with up to `step` rows a task."""
    rows, columns = table.shape
    per_thread = max(-(-rows // thread_count), TASK_WALKS // trees)
    matrix = sparse_matrix_of(table)
    matrix = None if matrix is None else matrix.tocsr()
    step = max(1, min(step, per_thread, TILE_CELLS // (columns if matrix is None else 1 + matrix.nnz // rows)))
    if (tasks := -(-rows // step)) > thread_count:  # equally many for each thread
        step = -(-rows // (tasks + -tasks % thread_count))

    def on_chunk(chunk: slice) -> Result:
        if matrix is not None:
            described, _arrays = describe_sparse(matrix, chunk)
            return call(described, chunk)
        tile = table.tile(chunk, slice(0, columns))
        return call(describe(tile), chunk)

    return threads.run(on_chunk, threads.slices(rows, step), thread_count)
