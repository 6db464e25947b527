"""Prediction by large trees, such as a forest's, on nodes of eight bytes.

A node has its threshold as a float32, and one word for its column and its left child. Rounding keeps order, so a value
that rounds to another float32 than the threshold goes the right way. For the few that do not, for missing values, and
for splits that do not fit in such a node, the packed node decides. A leaf is its own child, and cuts at infinity.
"""

from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import LOW_HALF
from ..contract import (
    BITSET_WORDS,
    CATEGORY_BITS,
    CATEGORY_LIST,
    INFO_SHIFT,
    IS_LEAF,
    MISSING_RIGHT,
    Array,
    PackedForest,
    Table,
    sparse_matrix_of,
)
from ..intrinsics import choose, from_index, keep_scalar, load_number, pointers, prefetch, saturated
from ..jit import inline, kernel
from .predict import count_codes, goes_right
from .tile import Tile, describe, read

BLOCK_ROWS = 256  # walk down a tree together, and stay in L1 meanwhile
FIRST_LEVELS, NEXT_LEVELS = 8, 3  # are walked between two looks at who has arrived, which cost half a level each
NODES_PER_WALK = 4  # are laid out in the time that one row's walk down one tree saves
COLUMNS_PER_TREE = 8  # rounding more of a row's values takes longer than smaller nodes save on one tree
TILE_COLUMNS = 64  # a tile has the cells of Tuning.predict_rows by this many: its rows stream past, and reuse a tree
# The bits of a threshold. The last two are NaN. The low bits of BY_SET give the place of a set, after the tree's first.
AT_LEAF, BY_PACKED, BY_SET, SET_BYTES = 0x7F800000, 0x7FC00000, 0xFFC00000, 1 << 22


class DeepForest(NamedTuple):
    """Its nodes are at the places of the packed ones."""

    words: Array  # uint32 [2 * nodes]: a threshold's bits, then child << column_bits | column
    thresholds: Array  # float32: the same memory
    column_bits: int
    roots: Array  # int64 [trees]
    sets: Array  # uint8: for each category split, a bit for each code that goes right
    first_sets: Array  # int64 [trees + 1]: where each tree's sets start
    last_codes: Array  # int64 [columns]: the code that stands for all higher ones and for NaN; 0 for a number
    has_sets: bool


@kernel
def write_nodes(packed: Array, categories: Array, whole: DeepForest, only_count: bool) -> None:
    """Fill in `first_sets` and, once there is room for the sets, all the rest."""
    forest, trees = pointers(whole), len(whole.roots)
    for tree in range(trees):
        root, at = forest.roots[tree], 0
        for i in range(root, forest.roots[tree + 1] if tree + 1 < trees else len(packed)):
            value, info = packed[i].value, packed[i].info + 0
            column, child = (0, i - root) if info & IS_LEAF else (info >> INFO_SHIFT, packed[i].link + 0)
            forest.words[2 * i + 1] = child << forest.column_bits | column
            if info & CATEGORY_LIST or (info & CATEGORY_BITS and at >= SET_BYTES):
                forest.words[2 * i] = BY_PACKED
            elif info & IS_LEAF:
                forest.words[2 * i] = AT_LEAF
            elif info & CATEGORY_BITS:
                forest.words[2 * i], size = BY_SET | at, forest.last_codes[column] // 8 + 1
                for k in range(0 if only_count else size):
                    listed = (categories[int(value) + k // 2] + 0) >> (k % 2 * 8) if k < 2 * BITSET_WORDS else 0
                    forest.sets[forest.first_sets[tree] + at + k] = ~listed if info & MISSING_RIGHT else listed
                at += size
            else:
                forest.thresholds[2 * i] = value
        forest.first_sets[tree + 1] = forest.first_sets[tree] + at


def make_deep_forest(packed: PackedForest) -> DeepForest | None:
    """None if a tree has too many nodes for its columns."""
    last_codes = np.minimum(count_codes(packed), 16 * BITSET_WORDS)
    column_bits = (len(last_codes) - 1).bit_length()
    if int(np.diff(packed.roots, append=len(packed.nodes)).max()) << column_bits > 2**32:
        return None
    words = np.empty(2 * len(packed.nodes), np.uint32)
    forest = DeepForest(
        words=words,
        thresholds=words.view(np.float32),
        column_bits=column_bits,
        roots=packed.roots,
        sets=np.empty(0, np.uint8),
        first_sets=np.zeros(packed.trees + 1, np.int64),
        last_codes=last_codes,
        has_sets=bool(last_codes.any()),
    )
    if forest.has_sets:
        write_nodes(packed.nodes, packed.categories, forest, True)
        forest = forest._replace(sets=np.zeros(forest.first_sets[-1] + 2 * BITSET_WORDS + 1, np.uint8))
    write_nodes(packed.nodes, packed.categories, forest, False)
    return forest


class Walkers(NamedTuple):
    """The rows of a block that are still on their way down one tree."""

    nodes: Array  # uint32 [BLOCK_ROWS]
    rows: Array  # uint32: counted from the tile's first
    starts: Array  # uint32: where those rows start among the rounded values
    leaves: Array  # int64 [BLOCK_ROWS]: for those that have arrived, row << 32 | node


class TileArrays(NamedTuple):
    rounded: Array  # float32 [rows * columns]: room for the tile's values; empty if they lie just so
    sums: Array  # float64 [rows * slots]
    walkers: Walkers


class Walk(NamedTuple):
    tile: Tile
    rounded: int  # their address
    forest: DeepForest
    packed: PackedForest
    tree: int


@inline
def step_by_packed(walk: Walk, at: int, row: int) -> int:
    node = walk.packed.nodes[np.uint64(walk.forest.roots[walk.tree] + at)]
    if node.info & IS_LEAF:
        return at
    return node.link + goes_right(walk.packed.categories, node, read(walk.tile, row, node.info >> INFO_SHIFT))


@inline
def step_down(walk: Walk, has_sets: bool, walkers: Walkers, count: int) -> None:
    """Take so many walkers down a level, with no branch that is hard to guess. `has_sets` should be a constant."""
    forest, root, column_bits = walk.forest, walk.forest.roots[walk.tree], walk.forest.column_bits & 31
    words, thresholds = from_index(forest.words, 2 * root), from_index(forest.thresholds, 2 * root)
    sets = from_index(forest.sets, forest.first_sets[walk.tree])
    for w in range(count):
        keep_scalar()
        at = walkers.nodes[w] + 0
        threshold, word = thresholds[2 * at], words[2 * at + 1] + 0
        column, left = word & ((1 << column_bits) - 1), word >> column_bits
        value = load_number(walk.rounded + 4 * walkers.starts[w] + 4 * column, np.float32(0))
        child, decided = left + (value > threshold), (value > threshold) | (value < threshold)
        if has_sets:
            by_set = words[2 * at] >= BY_SET
            code: Any = np.int64(min(np.uint64(saturated(value)), np.uint64(forest.last_codes[column])))
            bits = sets[choose(by_set, words[2 * at] - BY_SET, 0) + (code >> 3)] + 0
            child = choose(by_set, left + ((bits >> (code & 7)) & 1), child - ((1 - decided) << 40))
            decided = child >= 0
        if not decided:
            child = step_by_packed(walk, at, walkers.rows[w] + 0)
        prefetch(words, 2 * child)
        walkers.nodes[w] = child


@inline
def set_aside_arrived(walk: Walk, walkers: Walkers, count: int, arrived: int) -> int:
    """Move the walkers that are at a leaf to `leaves`, after those that have `arrived`. Returns how many are left."""
    words, still = from_index(walk.forest.words, 2 * walk.forest.roots[walk.tree]), 0
    for w in range(count):
        keep_scalar()
        at, row, start = walkers.nodes[w] + 0, walkers.rows[w] + 0, walkers.starts[w]
        walkers.nodes[still], walkers.rows[still], walkers.starts[still] = at, row, start
        walkers.leaves[arrived + w - still] = row << 32 | at
        still += (words[2 * at + 1] + 0) >> walk.forest.column_bits != at
    return still


@inline
def add_leaves(walk: Walk, leaves: Array, count: int, sums: Array) -> None:
    """Add the leaves' values to their rows of `sums`. A leaf has a packed node for each of its slots."""
    nodes, root = walk.packed.nodes, walk.forest.roots[walk.tree]
    for w in range(count):
        prefetch(nodes, root + (leaves[w] & LOW_HALF))
    while count:
        still = 0
        for w in range(count):
            keep_scalar()
            row, node = leaves[w] >> 32, nodes[np.uint64(root + (leaves[w] & LOW_HALF))]
            link = node.link + 0
            sums[row * walk.packed.slots + (node.info >> INFO_SHIFT)] += node.value
            prefetch(nodes, root + link)
            leaves[still] = row << 32 | link
            still += link != 0
        count = still


@kernel
def predict_deep(tile: Tile, forest: DeepForest, packed: PackedForest, arrays: TileArrays) -> None:
    """Add the tile's leaf values to the sums, in tree order."""
    rounded, sums, walkers = pointers(arrays)
    for row in range(tile.rows if len(arrays.rounded) else 0):
        for column in range(tile.columns):
            keep_scalar()
            rounded[row * tile.columns + column] = read(tile, row, column)
    address: Any = np.int64(arrays.rounded.ctypes.data) if len(arrays.rounded) else tile.address
    for tree in range(len(forest.roots)):
        walk = Walk(tile, address, pointers(forest), packed, tree)
        for first in range(0, tile.rows, BLOCK_ROWS):
            size = count = min(BLOCK_ROWS, tile.rows - first)
            for w in range(size):
                walkers.nodes[w], walkers.rows[w], walkers.starts[w] = 0, first + w, (first + w) * tile.columns
            levels = FIRST_LEVELS
            while count:
                for _ in range(levels):
                    if forest.has_sets:
                        step_down(walk, True, walkers, count)
                    else:
                        step_down(walk, False, walkers, count)
                count, levels = set_aside_arrived(walk, walkers, count, size - count), NEXT_LEVELS
            add_leaves(walk, walkers.leaves, size, sums)


def is_float32_rows(tile: Tile) -> bool:
    return not tile.double and (tile.row_stride, tile.column_stride) == (4 * tile.columns, 4)


def predict_tile(tile: Tile, forest: DeepForest, packed: PackedForest, sums: Array) -> None:
    """Of a dense tile."""
    rounded = np.empty(0 if is_float32_rows(tile) else tile.rows * tile.columns, np.float32)
    nodes, rows, starts = np.empty((3, BLOCK_ROWS), np.uint32)
    walkers = Walkers(nodes, rows, starts, np.empty(BLOCK_ROWS, np.int64))
    predict_deep(tile, forest, PackedForest(*packed), TileArrays(rounded, sums.reshape(-1), walkers))


def suits(table: Table, forest: PackedForest) -> bool:
    """Whether the table repays making a DeepForest, and rounding its own values."""
    rows, columns = table.shape
    if sparse_matrix_of(table) is not None or NODES_PER_WALK * rows * forest.trees < len(forest.nodes):
        return False
    if columns <= COLUMNS_PER_TREE * forest.trees:
        return True
    corner = table.tile(slice(0, 2), slice(0, columns))
    return is_float32_rows(describe(corner))
