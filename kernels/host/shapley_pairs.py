"""Shapley interaction values, from the walk and the quadrature of shapley.py, whose notation this follows.

A leaf gives two different columns i and j the interaction index

    v * integral from 0 to 1 of P(t) g_i(t) g_j(t) dt.

That polynomial has a lower degree than P g, so the same points are exact. Coming up, a branch already has the sum of
v P below it, times its own column's g less the g before. That is multiplied by the g of each other column on the path
above it, as of that column's last branch so far. Along a path these add up to the product of the two last g.
"""

from typing import Any, NamedTuple

import numpy as np

from ..contract import Array
from ..cpu.tile import Tile
from ..intrinsics import pointers
from ..jit import inline, kernel
from ..lanes import LANES, broadcast, load_lanes, store_lanes, where
from .shapley import (
    BLOCK,
    KEPT_CREDIT,
    LEVEL,
    LOST_CREDIT,
    SLOPE,
    TERMS,
    ShapBranches,
    ShapPaths,
    ShapPlan,
    ShapScratch,
    aligned,
    descend,
    go_up,
    load_block,
    probability_at,
    shared_levels,
)

# Adding to the result takes a cache line for each row, so a pair's credits gather in a slot of a direct-mapped cache.
PAIR_SLOTS = 1 << 13  # 4 MB a thread: enough for every pair of 128 columns. It sets the order of a row's float sums
NO_PAIR = -1


class PairScratch(NamedTuple):
    """What one block of rows needs beside its ShapScratch."""

    cells: Array  # int64 [slots]: the pair in each slot, as its index in a flattened [columns, columns], or NO_PAIR
    credits: Array  # float64 [slots * BLOCK]
    superseded: Array  # int64 [levels]: 1 if the level's column has a later branch on the path
    weighted: Array  # float64 [LEVEL]: a branch's credit at each point, before the points are added up
    lost_slopes: Array  # float64 [LANES]: g at each point, for a row that fails a column's branch
    lost_credits: Array  # float64 [BLOCK]: a branch's credit for a pair whose other column the row has failed
    mask: int  # slots - 1


def make_pair_scratch(plan: ShapPlan) -> PairScratch:
    slots = min(PAIR_SLOTS, 1 << (len(plan.used) * (len(plan.used) - 1) // 2).bit_length())
    return PairScratch(
        np.full(slots, NO_PAIR, np.int64),
        aligned(slots * BLOCK, 0.0),
        np.zeros(plan.depth + 1, np.int64),
        aligned(LEVEL, 0.0),
        aligned(LANES, 0.0),
        aligned(BLOCK, 0.0),
        slots - 1,
    )


@inline
def empty_slot(pairs: PairScratch, slot: int, output: int, values: Array) -> None:
    """Move a slot's credits to the block's values [rows, columns * columns, outputs]."""
    cell = pairs.cells[slot]
    if cell != NO_PAIR:
        for row in range(len(values)):
            values[row, np.uint64(cell), output] += pairs.credits[slot * BLOCK + row]
        for row in range(0, len(values), LANES):
            store_lanes(pairs.credits, slot * BLOCK + row, broadcast(0.0))
        pairs.cells[slot] = NO_PAIR


@inline
def weigh_branch(
    scratch: ShapScratch,
    pairs: PairScratch,
    level: int,
    rows: int,
    points: int,
    is_leaf: bool,
    fraction: float,
    value: float,
) -> None:
    """Fill `weighted` and `lost_credits` for the level's branch."""
    at, terms, own, zero = 0, scratch.terms, level * TERMS, broadcast(0.0)
    for row in range(0, rows, LANES):
        tested, kept, lost_credit = scratch.tested[level] >> row, scratch.kept[level] >> row, zero
        for point in range(points):
            if is_leaf:
                below = probability_at(scratch, level, level * LEVEL + at, point, tested, kept, fraction)
                below = below * broadcast(value)
            else:
                below = load_lanes(scratch.sums, level * LEVEL + at)
            rate = where(kept, broadcast(terms[own + KEPT_CREDIT + point]), broadcast(terms[own + LOST_CREDIT + point]))
            weighted = where(tested, below * rate, zero)
            store_lanes(pairs.weighted, at, weighted)
            lost_credit = lost_credit + weighted * broadcast(pairs.lost_slopes[point])
            at += LANES
        store_lanes(pairs.lost_credits, row, lost_credit)


@inline
def credit_pair(
    scratch: ShapScratch, pairs: PairScratch, above: int, divided: int, slot: int, rows: int, points: int
) -> None:
    """Credit the pair of the weighed branch's column and that of the level `above`, whose g is 0 for divided rows."""
    at, slopes, zero = 0, above * TERMS + SLOPE, broadcast(0.0)
    for row in range(0, rows, LANES):
        kept_credit = zero
        for point in range(points):
            kept_credit = kept_credit + load_lanes(pairs.weighted, at) * broadcast(scratch.terms[slopes + point])
            at += LANES
        lost_credit = where(divided >> row, zero, load_lanes(pairs.lost_credits, row))
        credit, place = where(scratch.kept[above] >> row, kept_credit, lost_credit), slot * BLOCK + row
        store_lanes(pairs.credits, place, load_lanes(pairs.credits, place) + credit)


@inline
def credit_pairs(
    branches: ShapBranches,
    paths: ShapPaths,
    plan: ShapPlan,
    scratch: ShapScratch,
    pairs: PairScratch,
    level: int,
    sweep: Any,
    columns: int,
    values: Array,
) -> None:
    """Pair the weighed branch's column with each other one above it. `superseded` ends clear below the root."""
    column = branches.columns[scratch.nodes[level]] + 0
    pairs.superseded[paths.earlier[scratch.nodes[level]]] = 1
    for above in range(level - 1, 0, -1):
        node = scratch.nodes[above]
        pairs.superseded[paths.earlier[node]] = 1
        if pairs.superseded[above]:
            pairs.superseded[above] = 0
            continue
        other = branches.columns[node] + 0
        low, high = min(column, other), max(column, other)
        slot, cell = (high * (high - 1) // 2 + low) & pairs.mask, plan.used[high] * columns + plan.used[low]
        if pairs.cells[slot] != cell:
            empty_slot(pairs, slot, sweep.slot, values)
            pairs.cells[slot] = cell
        divided = scratch.missing[other] if plan.fractional else 0
        credit_pair(scratch, pairs, above, divided, slot, len(values), sweep.points)


@inline
def sweep_pairs(
    branches: ShapBranches,
    paths: ShapPaths,
    plan: ShapPlan,
    scratch: ShapScratch,
    pairs: PairScratch,
    sweep: Any,
    columns: int,
    values: Array,
) -> None:
    """Walk as `sweep_leaves` does, and credit each branch's pairs on the way up."""
    rows, points, shared = len(values), sweep.points, 0
    store_lanes(pairs.lost_slopes, 0, broadcast(1.0) / (load_lanes(plan.rules, sweep.rule) - broadcast(1.0)))
    for number in range(sweep.start, sweep.stop):
        leaf, value = plan.leaves[number], plan.values[number]
        depth, fraction = paths.depths[leaf] + 0, paths.fractions[leaf]
        descend(branches, paths, plan, scratch, leaf, shared, sweep, rows)
        shared = 0
        if number + 1 < sweep.stop:
            shared = shared_levels(branches, paths, scratch, plan.leaves[number + 1], depth - 1)
        for level in range(depth, shared, -1):
            column, is_leaf = branches.columns[scratch.nodes[level]], level == depth
            weigh_branch(scratch, pairs, level, rows, points, is_leaf, fraction, value)
            credit_pairs(branches, paths, plan, scratch, pairs, level, sweep, columns, values)
            go_up(scratch, level, rows, points, column, is_leaf, fraction, value)


@kernel
def explain_tile_pairs(
    tile: Tile,
    whole_branches: ShapBranches,
    whole_paths: ShapPaths,
    whole_plan: ShapPlan,
    whole_scratch: ShapScratch,
    whole_pairs: PairScratch,
    sweeps: Array,
    columns: int,
    values: Array,
) -> None:
    """Add what each SWEEP gives to values [rows, columns * columns, outputs], which holds a matrix for each row.

    Interaction indices go below the diagonal, and Shapley values on it. A row's result does not depend on other rows.
    """
    branches, paths, plan = pointers(whole_branches), pointers(whole_paths), pointers(whole_plan)
    scratch, pairs, used = pointers(whole_scratch), pointers(whole_pairs), len(whole_plan.used)
    for first in range(0, tile.rows, BLOCK):
        rows = min(BLOCK, tile.rows - first)
        block = values[first : first + rows]
        load_block(tile, first, rows, plan, used, scratch)
        for number in range(len(sweeps)):
            output = sweeps[number].slot
            sweep_pairs(branches, paths, plan, scratch, pairs, sweeps[number], columns, block)
            if number + 1 < len(sweeps) and sweeps[number + 1].slot == output:
                continue
            for slot in range(pairs.mask + 1):
                empty_slot(pairs, slot, output, block)
            for row in range(rows):
                for column in range(used):
                    diagonal = np.uint64(plan.used[column] * (columns + 1))
                    block[row, diagonal, output] += scratch.credits[column * BLOCK + row]
            for at in range(used * BLOCK):
                scratch.credits[at] = 0.0


@kernel
def complete_matrices(values: Array, scale: float, mirrored: bool) -> None:
    """Turn the sums of `explain_tile_pairs`, as [rows, columns, columns, outputs], into scaled interaction values.

    A pair's two cells get half of its index each, and the diagonal keeps the rest of each column's Shapley value.
    If `mirrored`, the first of the two outputs becomes minus the second.
    """
    rows, columns, _, outputs = values.shape
    for row in range(rows):
        matrix = values[row]
        for high in range(columns):
            for low in range(high):
                for output in range(outputs):
                    half = matrix[high, low, output] * 0.5
                    matrix[high, high, output] -= half
                    matrix[low, low, output] -= half
                    matrix[high, low, output] = matrix[low, high, output] = half * scale
        for column in range(columns):
            for output in range(outputs):
                matrix[column, column, output] *= scale
        if mirrored:
            for column in range(columns):
                for other in range(columns):
                    matrix[column, other, 0] = 0.0 - matrix[column, other, 1]
