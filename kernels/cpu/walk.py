"""Finding rows' leaves in small trees from their bins, with no branch that depends on a row.

A tree of up to 256 leaves is swept: all rows start with label 0, and each split in turn gives a new label to those of
its own rows that lie in a range of bins. Vectors do that for many rows at once, which beats following each row's own
path unless the tree has many rules for its depth. Other trees are walked.
"""

from typing import Any, NamedTuple

import numpy as np

from ..contract import BY_FLAGS, Array, BinnedTrees
from ..intrinsics import choose, keep_scalar
from ..jit import inline, kernel
from ..lanes import RULE_WORDS, SWEPT_ROWS, sweep

WALKERS = 8  # rows that walk together, in registers, so that the processor need not wait for any one step
SURE_LEVELS = 8  # below these, most walkers of a lopsided tree have arrived, and it pays to look
COLUMN, LOWEST, SPAN, CHILD = range(4)  # the words of a BINNED_NODE
LABELS = 256


class WalkPlan(NamedTuple):
    """BinnedTrees, with the rules of those that are swept."""

    nodes: Array  # uint32: BINNED_NODE
    roots: Array
    depths: Array
    flags: Array
    flagged: bool
    rules: Array  # uint32: column, lowest, span, old label, new label
    starts: Array  # int64 [trees + 1]: a tree's rules; none if it is walked
    leaves: Array  # uint32 [trees * LABELS]: the node of each label


class Walk(NamedTuple):
    bins: Array  # [columns * rows]
    rows: int
    nodes: Array
    flags: Array


@kernel
def write_rules(plan: WalkPlan, offsets: Array, level_rules: int) -> None:
    """Fill in `rules`, `starts` and `leaves`. Column c has offsets[c + 1] - offsets[c] bins."""
    nodes, count, labels = plan.nodes, 0, np.zeros(2 * LABELS, np.int64)
    for tree in range(len(plan.roots)):
        root, used, most = plan.roots[tree], 1, count + level_rules * plan.depths[tree]
        here, labels[0] = root, 0
        while here < root + 2 * used - 1 and count <= most:
            column, lowest, span, child = nodes[4 * here : 4 * here + 4]
            old = labels[here - root]
            plan.leaves[tree * LABELS + old], here = here, here + 1
            if child == here - 1:
                continue
            if used == LABELS:
                count = most + 1
                break
            # The rows that move are those left of a cut, or those that go the other way than missing values.
            moved = 1 - plan.flags[lowest] if span == BY_FLAGS else 0
            labels[child - root + moved], labels[child - root + 1 - moved] = used, old
            first, bins = 0, offsets[column + 1] - offsets[column] if span == BY_FLAGS else 1
            while first < bins and count <= most:
                last = first
                while span == BY_FLAGS and last < bins and plan.flags[lowest + last] == moved:
                    last += 1
                if span != BY_FLAGS or last > first:
                    low, width = (first, last - 1 - first) if span == BY_FLAGS else (lowest + 0, span + 0)
                    for word, value in enumerate((column + 0, low, width, old, used)):
                        plan.rules[count * RULE_WORDS + word] = value
                    count += 1
                first = last + 1
            used += 1
        count = plan.starts[tree + 1] = count if count <= most else plan.starts[tree]


def make_plan(trees: BinnedTrees, offsets: Array, level_rules: int) -> WalkPlan:
    count = len(trees.roots)
    rules = np.empty((level_rules * int(trees.depths.sum()) + 1) * RULE_WORDS, np.uint32)
    buffers = rules, np.zeros(count + 1, np.int64), np.empty(count * LABELS, np.uint32)
    plan = WalkPlan(trees.nodes.view(np.uint32), *trees[1:], len(trees.flags) > 1, *buffers)
    write_rules(plan, offsets, level_rules)
    return plan


@inline
def step(walk: Walk, flagged: bool, row: int, here: int) -> int:
    value = walk.bins[walk.nodes[4 * here + COLUMN] * walk.rows + row] + 0
    lowest, span = walk.nodes[4 * here + LOWEST] + 0, walk.nodes[4 * here + SPAN]
    right: Any = np.uint32(value - lowest) > span
    if flagged:
        right = right | walk.flags[choose(span == BY_FLAGS, value + lowest, 0)]
    return walk.nodes[4 * here + CHILD] + 0 + right


@inline
def walk_rows(walk: Walk, flagged: bool, root: int, depth: int, start: int, stop: int, leaves: Array, at: int) -> None:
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
def find_leaf_indices(
    bins: Array, rows: int, plan: WalkPlan, tree: int, start: int, stop: int, labels: Array, leaves: Array, at: int
) -> None:
    """As `walk_rows`, for up to SWEPT_ROWS, which `labels` has room for. bins: [columns * rows]."""
    first, count = plan.starts[tree], plan.starts[tree + 1] - plan.starts[tree]
    if count and rows >= SWEPT_ROWS:
        origin = min(start, rows - SWEPT_ROWS)
        sweep(bins, origin, rows, plan.rules, first * RULE_WORDS, count, labels)
        for row in range(start, stop):
            keep_scalar()
            leaves[at + row] = plan.leaves[tree * LABELS + labels[np.uint64(row - origin)]]
        return
    walk, root, depth = Walk(bins, rows, plan.nodes, plan.flags), plan.roots[tree], plan.depths[tree]
    if plan.flagged:
        walk_rows(walk, True, root, depth, start, stop, leaves, at)
    else:
        walk_rows(walk, False, root, depth, start, stop, leaves, at)
