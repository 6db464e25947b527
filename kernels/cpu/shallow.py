"""Prediction by many small trees, such as a booster's.

Each value is ranked once among its column's thresholds. The rows then walk every tree on those ranks, which is
several times faster than comparing values.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arithmetic import count_under
from ..arrays import aligned
from ..byte_lanes import SWEPT_ROWS
from ..contract import (
    BINNED_NODE,
    BY_FLAGS,
    CATEGORY_BITS,
    CATEGORY_LIST,
    INFO_SHIFT,
    IS_LEAF,
    MAX_BINS,
    MISSING_BIN,
    MISSING_RIGHT,
    Array,
    BinnedTrees,
    Edges,
    PackedForest,
)
from ..host.binned import depth_of, set_cut, set_leaf
from ..intrinsics import choose, from_index, keep_scalar, pointers
from ..jit import allocating_kernel, inline, kernel
from ..plan import bin_layout
from .binning import BLOCK_ROWS, Ladders, climb, make_ladders, read_block
from .deep import DeepForest, make_deep_forest
from .predict import count_codes, is_listed
from .sweep import LABEL_BYTES, LABELS, sweep
from .tile import Tile
from .walk import WalkPlan, is_swept, make_plan, walk_tree

MOST_NODES = 4_096  # of the average tree; a larger one is mostly out of cache when a block's rows come to it
LEAST_TREES = 8  # and half a tree a column, or ranking costs more than it saves
LEAST_ROWS = SWEPT_ROWS // 8  # a sweep costs the same however few rows fill it, so fewer than this are walked
MOST_FLAGS = 1 << 24
MOST_SLOTS = 1_024  # each has a sum for SWEPT_ROWS


class SweptLeaves(NamedTuple):
    slots: Array  # int64 [trees]: the one slot to which all of a swept tree's leaves add, or -1
    values: Array  # float64 [trees * LABELS]: what they add


class RankedColumns(NamedTuple):
    """The columns that the trees split. The trees' ranked form numbers them in this order."""

    numbers: Array  # int64: in the table
    ladders: Ladders


class Ranked(NamedTuple):
    columns: RankedColumns
    plan: WalkPlan
    leaves: SweptLeaves
    bin_type: type


class RankBuffers(NamedTuple):
    """For SWEPT_ROWS rows."""

    bins: Array
    labels: Array  # uint8 [LABEL_BYTES]
    leaves: Array  # uint32
    sums: Array  # float64 [slots * SWEPT_ROWS]


@kernel
def rank_trees(packed: Array, categories: Array, edges: Edges, trees: BinnedTrees) -> None:
    """Fill in all of `trees` but its roots. Its nodes are at the places of the packed ones."""
    at = 1
    for tree in range(len(trees.roots)):
        root = trees.roots[tree]
        for i in range(root, trees.roots[tree + 1] if tree + 1 < len(trees.roots) else len(packed)):
            node, info = trees.nodes[i], packed[i].info + 0
            if info & IS_LEAF:
                set_leaf(node, i)
                continue
            column, missing_right = info >> INFO_SHIFT, int(info & MISSING_RIGHT != 0)
            cuts = edges.cuts[edges.offsets[column] : edges.offsets[column + 1]]
            node.column, node.child = column, root + packed[i].link
            if info & (CATEGORY_BITS | CATEGORY_LIST):
                node.lowest, node.span = at, BY_FLAGS
                for code in range(-1, len(cuts) + 1):
                    trees.flags[at] = is_listed(categories, int(packed[i].value), info, float(code)) != missing_right
                    at += 1
            else:
                set_cut(node, count_under(cuts, 0, len(cuts), packed[i].value) + 1, 1 - missing_right)
        trees.depths[tree] = depth_of(trees.nodes, root)


class CpuForest(PackedForest):
    """A PackedForest that keeps its ranked form, once a table has been long enough to want it."""

    level_rules: int
    rows_seen = 0

    def repays_ranking(self, rows: int, ranked_rows: int) -> bool:
        """For a table of so many rows. Short tables repay it between them, if each fills enough of a sweep."""
        if rows >= min(LEAST_ROWS, ranked_rows):
            self.rows_seen += rows
            return self.rows_seen >= ranked_rows
        return False

    @cached_property
    def deep(self) -> DeepForest | None:
        return make_deep_forest(self)

    @cached_property
    def ranked(self) -> Ranked | None:
        """None where it does not pay."""
        if self.slots > MOST_SLOTS:
            return None
        if self.trees < LEAST_TREES or len(self.nodes) > MOST_NODES * self.trees or len(self.nodes) >= 2**30:
            return None
        splits = self.nodes[self.nodes["info"] & IS_LEAF == 0]
        tested, listing = splits["info"] >> INFO_SHIFT, splits["info"] & (CATEGORY_BITS | CATEGORY_LIST) != 0
        codes = count_codes(self)
        # Each listed code gets a rank, and all higher ones share the next.
        columns = np.concatenate([tested[~listing], np.repeat(np.arange(len(codes)), codes)])
        values = np.concatenate([splits["value"][~listing], *map(np.arange, codes[codes > 0])])
        order = np.lexsort((values, columns))
        columns, values = columns[order], values[order]
        new = np.r_[True, (columns[1:] != columns[:-1]) | (values[1:] != values[:-1])][: len(values)]
        counts, flags = np.bincount(columns[new], minlength=len(codes)), int((codes[tested[listing]] + 2).sum())
        numbers = np.flatnonzero(counts)
        if counts.max() >= MAX_BINS or flags > MOST_FLAGS or not 0 < len(numbers) <= 2 * self.trees:
            return None
        edges = Edges(values[new], np.r_[0, np.cumsum(counts)], np.empty(0, np.uint8))
        nodes, depths = np.empty(len(self.nodes), BINNED_NODE), np.empty(self.trees, np.int64)
        trees = BinnedTrees(nodes, self.roots, depths, np.zeros(1 + flags, np.uint8))
        rank_trees(self.nodes, self.categories, edges, trees)
        nodes["column"] = np.searchsorted(numbers, nodes["column"])
        edges = edges._replace(offsets=np.r_[0, np.cumsum(counts[numbers])])
        offsets, bin_type, _ = bin_layout(edges.offsets)
        plan = make_plan(trees, offsets, self.level_rules)
        return Ranked(RankedColumns(numbers, make_ladders(edges)), plan, self._swept_leaves(plan), bin_type)

    def _swept_leaves(self, plan: WalkPlan) -> SweptLeaves:
        leaves, splits = self.nodes[plan.sweeps.leaves].reshape(self.trees, LABELS), np.diff(plan.sweeps.starts)
        slots, unused = leaves["info"].astype(np.int64) >> INFO_SHIFT, leaves["info"] & IS_LEAF == 0
        alike = (unused | ((leaves["link"] == 0) & (slots == slots[:, :1]))).all(axis=1)
        return SweptLeaves(np.where(alike & (splits > 0), slots[:, 0], -1), leaves["value"].flatten())


@inline
def rank_rows(
    tile: Tile, start: int, columns: RankedColumns, count: int, bins: Array, values: Array, ranks: Array
) -> None:
    for first in range(0, min(SWEPT_ROWS, tile.rows - start), BLOCK_ROWS):
        for k in range(count):
            size = read_block(tile, start + first, columns.numbers[k], values)
            climb(columns.ladders, k, values, size, ranks)
            for i in range(size):
                bins[k * SWEPT_ROWS + first + i] = choose(values[i] == values[i], ranks[i] + 1, MISSING_BIN)


@allocating_kernel
def predict_ranked(
    tile: Tile, whole: tuple[RankedColumns, WalkPlan, SweptLeaves], packed: Array, buffers: RankBuffers, out: Array
) -> None:
    """Fill out [rows, slots] with the sums of the tile's leaf values, in tree order."""
    columns, plan, swept = pointers(whole[0]), pointers(whole[1]), pointers(whole[2])
    bins, labels, leaves, sums = pointers(buffers)
    values, ranks = np.empty(BLOCK_ROWS), np.empty(BLOCK_ROWS, np.int64)
    for start in range(0, tile.rows, SWEPT_ROWS):
        size = min(SWEPT_ROWS, tile.rows - start)
        rank_rows(tile, start, columns, len(whole[0].numbers), bins, values, ranks)
        for i in range(len(buffers.sums)):
            sums[i] = 0.0
        for tree in range(len(whole[1].roots)):
            if is_swept(plan, tree):
                sweep(bins, SWEPT_ROWS, 0, plan.sweeps, plan.flags, tree, labels)
            else:
                walk_tree(bins, SWEPT_ROWS, plan, tree, 0, size, leaves, 0)
            if swept.slots[tree] >= 0:
                own, table = from_index(sums, swept.slots[tree] * SWEPT_ROWS), from_index(swept.values, tree * LABELS)
                for i in range(0, SWEPT_ROWS, 8):
                    keep_scalar()
                    for k in range(8):
                        own[i + k] += table[labels[i + k]]
                continue
            for i in range(size):
                keep_scalar()
                node = packed[plan.sweeps.leaves[tree * LABELS + labels[i]] if is_swept(plan, tree) else leaves[i]]
                sums[(node.info >> INFO_SHIFT) * SWEPT_ROWS + i] += node.value
                while node.link:
                    node = packed[np.uint64(plan.roots[tree] + node.link)]
                    sums[(node.info >> INFO_SHIFT) * SWEPT_ROWS + i] += node.value
        for slot in range(out.shape[1]):
            for i in range(size):
                out[np.uint64(start + i), slot] = sums[slot * SWEPT_ROWS + i]


def predict_tile(tile: Tile, ranked: Ranked, packed: Array, sums: Array) -> None:
    buffers = RankBuffers(
        bins=aligned(len(ranked.columns.numbers) * SWEPT_ROWS, ranked.bin_type),
        labels=aligned(LABEL_BYTES, np.uint8),
        leaves=np.empty(SWEPT_ROWS, np.uint32),
        sums=np.empty(sums.shape[1] * SWEPT_ROWS),
    )
    buffers.bins[:] = MISSING_BIN
    predict_ranked(tile, ranked[:3], packed, buffers, sums)
