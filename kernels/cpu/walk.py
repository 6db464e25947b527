"""Finding rows' leaves from their bins: by a sweep where that pays, and else by walking a few rows together."""

from typing import Any, NamedTuple

import numpy as np

from ..byte_lanes import SWEPT_ROWS
from ..contract import BY_FLAGS, Array, BinnedTrees
from ..intrinsics import choose, keep_scalar
from ..jit import inline
from .sweep import LABELS, Sweeps, make_sweeps, sweep

WALKERS = 8  # rows that walk together, in registers, so that the processor need not wait for any one step
SURE_LEVELS = 8  # below these, most walkers of a lopsided tree have arrived, and it pays to look
COLUMN, LOWEST, SPAN, CHILD = range(4)  # the words of a BINNED_NODE


class WalkPlan(NamedTuple):
    """BinnedTrees, with the rules of those that are swept."""

    nodes: Array  # uint32: BINNED_NODE
    roots: Array
    depths: Array
    flags: Array
    flagged: bool
    sweeps: Sweeps


class BinnedWalk(NamedTuple):
    bins: Array  # [columns * rows]
    rows: int
    nodes: Array
    flags: Array


def make_plan(trees: BinnedTrees, offsets: Array, level_rules: int) -> WalkPlan:
    sweeps = make_sweeps(trees, offsets, level_rules)
    return WalkPlan(trees.nodes.view(np.uint32), trees.roots, trees.depths, trees.flags, len(trees.flags) > 1, sweeps)


@inline
def is_swept(plan: WalkPlan, tree: int) -> bool:
    return plan.sweeps.starts[tree + 1] > plan.sweeps.starts[tree]


@inline
def step(walk: BinnedWalk, flagged: bool, row: int, here: int) -> int:
    value = walk.bins[walk.nodes[4 * here + COLUMN] * walk.rows + row] + 0
    lowest, span = walk.nodes[4 * here + LOWEST] + 0, walk.nodes[4 * here + SPAN]
    right: Any = np.uint32(value - lowest) > span
    if flagged:
        right = right | walk.flags[choose(span == BY_FLAGS, value + lowest, 0)]
    return walk.nodes[4 * here + CHILD] + 0 + right


@inline
def walk_rows(
    walk: BinnedWalk, flagged: bool, root: int, depth: int, start: int, stop: int, leaves: Array, at: int
) -> None:
    """Write the leaf of each of rows start:stop to leaves[at + row]. `flagged` should be a constant."""
    rest = stop - (stop - start) % WALKERS
    for row in range(start, rest, WALKERS):
        a = b = c = d = e = f = g = h = root
        level, before = 0, -1
        while level < depth:
            a, b = step(walk, flagged, row, a), step(walk, flagged, row + 1, b)
            c, d = step(walk, flagged, row + 2, c), step(walk, flagged, row + 3, d)
            e, f = step(walk, flagged, row + 4, e), step(walk, flagged, row + 5, f)
            g, h = step(walk, flagged, row + 6, g), step(walk, flagged, row + 7, h)
            level += 1
            if SURE_LEVELS <= level < depth:
                now = a + b + c + d + e + f + g + h
                level, before = depth if now == before else level, now
        i = at + row
        leaves[i], leaves[i + 1], leaves[i + 2], leaves[i + 3] = a, b, c, d
        leaves[i + 4], leaves[i + 5], leaves[i + 6], leaves[i + 7] = e, f, g, h
    for row in range(rest, stop):
        a = root
        while walk.nodes[4 * a + CHILD] != a:
            a = step(walk, flagged, row, a)
        leaves[at + row] = a


@inline
def walk_tree(bins: Array, rows: int, plan: WalkPlan, tree: int, start: int, stop: int, leaves: Array, at: int) -> None:
    walk, root, depth = BinnedWalk(bins, rows, plan.nodes, plan.flags), plan.roots[tree], plan.depths[tree]
    if plan.flagged:
        walk_rows(walk, True, root, depth, start, stop, leaves, at)
    else:
        walk_rows(walk, False, root, depth, start, stop, leaves, at)


@inline
def find_leaf_indices(
    bins: Array, rows: int, plan: WalkPlan, tree: int, start: int, stop: int, labels: Array, leaves: Array, at: int
) -> None:
    """As `walk_rows`, for up to SWEPT_ROWS. bins: [columns * rows]. labels: uint8 [LABEL_BYTES]."""
    if is_swept(plan, tree) and rows >= SWEPT_ROWS:
        origin = min(start, rows - SWEPT_ROWS)
        sweep(bins, rows, origin, plan.sweeps, plan.flags, tree, labels)
        for row in range(start, stop):
            keep_scalar()
            leaves[at + row] = plan.sweeps.leaves[tree * LABELS + labels[np.uint64(row - origin)]]
    else:
        walk_tree(bins, rows, plan, tree, start, stop, leaves, at)
