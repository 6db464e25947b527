"""Path-dependent Shapley values, as integrals that a few points give exactly.

Take a leaf with the value v. For a column j on its path, let z be the fraction of the training weight that passes j's
branches there, and o be 1 if the row passes them all, else 0. If each column is known with probability t, the leaf is
reached with probability P(t), the product of f = z (1 - t) + o t over those columns. The leaf gives column j

    v * integral from 0 to 1 of P(t) g(t) dt,    where g = (o - z) / f.

P g is a polynomial of a degree under the number d of those columns, so Gauss's rule with d / 2 points is exact.

Leaves share their paths. Going down, a branch multiplies P by its column's f over the f that the column had before:
never by more than 1, so errors do not grow with depth. Coming up, it credits its column with the sum of v P below it,
times g less the g before; along a path these add up to the last g. A row is in one of three states at a branch:

    state                                          P's factor               g less the g before
    kept: it passes all the column's branches      f(z, 1) / f(before, 1)   g(z, 1) - g(before, 1)
    lost: this is the first that it fails          f(z, 0) / f(before, 1)   -1 / (1 - t) - g(before, 1)
    it failed earlier, or is divided (o = z)       the branch's fraction    0

Only a fractional tree divides a row, where its value is missing. None of these terms depends on the row, so they are
found once for a block of rows, whose states are the bits of two words.
"""

from typing import Any, NamedTuple

import numpy as np

from ..contract import Array
from ..cpu.tile import Tile, read
from ..intrinsics import pointers
from ..jit import allocating_kernel, inline, kernel
from ..lanes import LANES, broadcast, lanes_under, load_lanes, store_lanes, where

BLOCK = 64  # rows: the bits of a word
LEVEL = LANES * BLOCK  # a level has a number for each point and row
KEPT, LOST, KEPT_CREDIT, LOST_CREDIT, INVERSE, SLOPE, TERMS = range(0, 7 * LANES, LANES)
NO_PARENT = -1
INVERTED, TAKES_MISSING = 1, 2
SWEEP = np.dtype([(name, np.int64) for name in ("start", "stop", "slot", "rule", "points")])


class ShapBranches(NamedTuple):
    """For each node of some trees, the branch that leads to it. A parent comes before its children.

    A known value passes if it is above the threshold or, where that is NaN, among codes[start:stop]; or the opposite.
    """

    parents: Array  # int32
    columns: Array  # int32: an index among the columns in use
    thresholds: Array  # float64
    starts: Array  # int64
    stops: Array  # int64
    flags: Array  # uint8: INVERTED and TAKES_MISSING


class ShapPaths(NamedTuple):
    """Facts about the path to each node."""

    ranks: Array  # int32: its index in depth-first order
    depths: Array  # int32
    earlier: Array  # int32: the depth of the last branch above on the same column, or 0
    distinct: Array  # int32: the number of distinct columns on the path
    fractions: Array  # float64: its weight over its parent's
    zero_fractions: Array  # float64: z, the product of the fractions of its column's branches


class ShapPlan(NamedTuple):
    """Some trees, laid out for `explain_tile`."""

    used: Array  # int64: the columns in use
    codes: Array  # uint16
    code_starts: Array  # int64 [used + 1]: a column lists only codes under the difference
    leaves: Array  # int64: nodes, by slot and then depth first
    values: Array  # float64: what each of `leaves` adds to its slot
    rules: Array  # float64: LANES points and then their weights, for each rule
    depth: int
    fractional: bool


class ShapScratch(NamedTuple):
    """One block of rows. The fields from `nodes` on are by level of the current path."""

    negated: Array  # float64 [used * BLOCK]: minus the rows' values
    missing: Array  # int64 [used]: a bit for each row
    code_rows: Array  # int64: the rows that have each code
    credits: Array  # float64 [used * BLOCK]
    nodes: Array  # int64
    tested: Array  # int64: the rows that are kept or lost
    kept: Array  # int64
    terms: Array  # float64 [TERMS a level]
    probabilities: Array  # float64 [LEVEL a level]: P
    sums: Array  # float64 [LEVEL a level]: of v P


@allocating_kernel
def trace_branches(whole_branches: ShapBranches, weights: Array, columns: int, whole_paths: ShapPaths) -> None:
    """Fill the paths. `weights` come in as the leaves', and leave as the nodes'."""
    branches, paths, count = pointers(whole_branches), pointers(whole_paths), len(weights)
    sizes, order = np.ones(count, np.int32), np.empty(count, np.int32)
    for node in range(count - 1, -1, -1):
        parent = branches.parents[node]
        if parent != NO_PARENT:
            weights[parent] += weights[node]
            sizes[parent] += sizes[node]
    for node in range(count):
        parent, rank = branches.parents[node], node
        if parent != NO_PARENT:
            rank = sizes[parent]  # by now, the rank of its next child
            sizes[parent] += sizes[node]
        paths.ranks[node], order[rank], sizes[node] = rank, node, rank + 1

    path, latest, top = np.empty(count, np.int32), np.zeros(columns, np.int32), 0
    for rank in range(count):
        node = order[rank]
        parent = branches.parents[node]
        depth = 0 if parent == NO_PARENT else paths.depths[parent] + 1
        while top and top >= depth:
            latest[branches.columns[path[top]]] = paths.earlier[path[top]]
            top -= 1
        earlier, distinct, fraction, zero_fraction = 0, 0, 1.0, 1.0
        if depth:
            earlier, fraction = latest[branches.columns[node]], weights[node] / weights[parent]
            distinct, zero_fraction = (
                paths.distinct[parent] + (earlier == 0),
                paths.zero_fractions[path[earlier]] * fraction,
            )
            latest[branches.columns[node]] = depth
        top, path[depth], paths.depths[node], paths.earlier[node] = depth, node, depth, earlier
        paths.distinct[node], paths.fractions[node], paths.zero_fractions[node] = distinct, fraction, zero_fraction


def aligned(count: int, value: float) -> Array:
    """Lanes that straddle two cache lines take twice as long."""
    buffer = np.full(count + LANES, value)
    return buffer[-(buffer.ctypes.data // buffer.itemsize) % LANES :]


def make_scratch(plan: ShapPlan) -> ShapScratch:
    """Level 0 stands for the root, and for any column before its first branch: every row is kept, and f = P = 1."""
    used, levels = len(plan.used), plan.depth + 1
    terms = aligned(levels * TERMS, 0.0)
    terms[INVERSE : INVERSE + LANES] = 1.0
    return ShapScratch(
        aligned(used * BLOCK, 0.0),
        np.empty(used, np.int64),
        np.empty(plan.code_starts[-1], np.int64),
        aligned(used * BLOCK, 0.0),
        np.empty(levels, np.int64),
        np.empty(levels, np.int64),
        np.full(levels, -1, np.int64),
        terms,
        aligned(levels * LEVEL, 1.0),
        aligned(levels * LEVEL, 0.0),
    )


@inline
def load_block(tile: Tile, first: int, rows: int, plan: ShapPlan, used: int, scratch: ShapScratch) -> None:
    for column in range(used):
        start, stop, missing = plan.code_starts[column], plan.code_starts[column + 1], 0
        for code in range(start, stop):
            scratch.code_rows[code] = 0
        for row in range(rows):
            value = read(tile, first + row, plan.used[column])
            scratch.negated[column * BLOCK + row] = -value
            missing |= (value != value) << row
            if stop > start and 0.0 <= value < stop - start:
                scratch.code_rows[start + int(value)] |= 1 << row
        scratch.missing[column] = missing


@inline
def passing_rows(branches: ShapBranches, node: int, plan: ShapPlan, scratch: ShapScratch) -> int:
    column, threshold, flags, rows = branches.columns[node], branches.thresholds[node], branches.flags[node], 0
    if threshold == threshold:
        for row in range(0, BLOCK, LANES):
            rows |= lanes_under(scratch.negated, column * BLOCK + row, -threshold) << row
    else:
        for at in range(branches.starts[node], branches.stops[node]):
            rows |= scratch.code_rows[plan.code_starts[column] + plan.codes[at]]
    missing = scratch.missing[column]
    return ((rows ^ -(flags & INVERTED)) & ~missing) | (missing & -(flags // TAKES_MISSING))


@inline
def enter(
    branches: ShapBranches, paths: ShapPaths, plan: ShapPlan, scratch: ShapScratch, level: int, rule: int
) -> None:
    """Find the rows' states at a level's branch, and each state's terms at the rule's points."""
    node, terms = scratch.nodes[level], scratch.terms
    own, before = level * TERMS, paths.earlier[node] * TERMS
    tested = scratch.kept[paths.earlier[node]]
    if plan.fractional:
        tested &= ~scratch.missing[branches.columns[node]]
    scratch.tested[level], scratch.kept[level] = tested, tested & passing_rows(branches, node, plan, scratch)

    t, weights = load_lanes(plan.rules, rule), load_lanes(plan.rules, rule + LANES)
    one, z = broadcast(1.0), broadcast(paths.zero_fractions[node])
    lost = z * (one - t)
    inverse = one / (lost + t)
    slope = (one - z) * inverse
    inverse_before, slope_before = load_lanes(terms, before + INVERSE), load_lanes(terms, before + SLOPE)
    store_lanes(terms, own + KEPT, (lost + t) * inverse_before)
    store_lanes(terms, own + LOST, lost * inverse_before)
    store_lanes(terms, own + KEPT_CREDIT, weights * (slope - slope_before))
    store_lanes(terms, own + LOST_CREDIT, weights * (one / (t - one) - slope_before))
    store_lanes(terms, own + INVERSE, inverse)
    store_lanes(terms, own + SLOPE, slope)


@inline
def probability_at(
    scratch: ShapScratch, level: int, at: int, point: int, tested: int, kept: int, fraction: float
) -> Any:
    """P for LANES rows, from that of the level above."""
    terms, own = scratch.terms, level * TERMS + point
    factor = where(kept, broadcast(terms[own + KEPT]), where(tested, broadcast(terms[own + LOST]), broadcast(fraction)))
    return load_lanes(scratch.probabilities, at - LEVEL) * factor


@inline
def go_down(scratch: ShapScratch, level: int, rows: int, points: int, fraction: float) -> None:
    at = level * LEVEL
    for row in range(0, rows, LANES):
        tested, kept = scratch.tested[level] >> row, scratch.kept[level] >> row
        for point in range(points):
            store_lanes(scratch.probabilities, at, probability_at(scratch, level, at, point, tested, kept, fraction))
            store_lanes(scratch.sums, at, broadcast(0.0))
            at += LANES


@inline
def go_up(
    scratch: ShapScratch, level: int, rows: int, points: int, column: int, is_leaf: bool, fraction: float, value: float
) -> None:
    """Credit the column, and add the level's sums to those above. A leaf has not gone down: it makes its sums here."""
    at, terms, own = level * LEVEL, scratch.terms, level * TERMS
    for row in range(0, rows, LANES):
        tested, kept, credit = scratch.tested[level] >> row, scratch.kept[level] >> row, broadcast(0.0)
        for point in range(points):
            if is_leaf:
                below = probability_at(scratch, level, at, point, tested, kept, fraction) * broadcast(value)
            else:
                below = load_lanes(scratch.sums, at)
            rate = where(kept, broadcast(terms[own + KEPT_CREDIT + point]), broadcast(terms[own + LOST_CREDIT + point]))
            credit = credit + below * rate
            store_lanes(scratch.sums, at - LEVEL, load_lanes(scratch.sums, at - LEVEL) + below)
            at += LANES
        place = column * BLOCK + row
        store_lanes(scratch.credits, place, load_lanes(scratch.credits, place) + where(tested, credit, broadcast(0.0)))


@inline
def shared_levels(branches: ShapBranches, paths: ShapPaths, scratch: ShapScratch, leaf: int, top: int) -> int:
    """How many of the current path's `top` levels are also above this leaf."""
    shared, fork = paths.depths[leaf] - 1, branches.parents[leaf] + 0
    while shared and (shared > top or scratch.nodes[shared] != fork):
        shared, fork = shared - 1, branches.parents[fork] + 0
    return shared


@inline
def descend(
    branches: ShapBranches,
    paths: ShapPaths,
    plan: ShapPlan,
    scratch: ShapScratch,
    leaf: int,
    shared: int,
    sweep: Any,
    rows: int,
) -> None:
    """Extend the path from its first `shared` levels to the leaf."""
    nodes, depth = scratch.nodes, paths.depths[leaf] + 0
    nodes[depth] = leaf
    for level in range(depth - 1, shared, -1):
        nodes[level] = branches.parents[nodes[level + 1]]
    for level in range(shared + 1, depth + 1):
        enter(branches, paths, plan, scratch, level, sweep.rule)
        if level < depth:
            go_down(scratch, level, rows, sweep.points, paths.fractions[nodes[level]])


@inline
def sweep_leaves(
    branches: ShapBranches, paths: ShapPaths, plan: ShapPlan, scratch: ShapScratch, sweep: Any, rows: int
) -> None:
    """Walk from leaf to leaf: down to one, then up to the last split that it shares with the next."""
    points, shared = sweep.points, 0
    for number in range(sweep.start, sweep.stop):
        leaf = plan.leaves[number]
        depth = paths.depths[leaf] + 0
        descend(branches, paths, plan, scratch, leaf, shared, sweep, rows)
        go_up(scratch, depth, rows, points, branches.columns[leaf], True, paths.fractions[leaf], plan.values[number])
        shared = 0
        if number + 1 < sweep.stop:
            shared = shared_levels(branches, paths, scratch, plan.leaves[number + 1], depth - 1)
        for level in range(depth - 1, shared, -1):
            go_up(scratch, level, rows, points, branches.columns[scratch.nodes[level]], False, 0.0, 0.0)


@kernel
def explain_tile(
    tile: Tile,
    whole_branches: ShapBranches,
    whole_paths: ShapPaths,
    whole_plan: ShapPlan,
    whole_scratch: ShapScratch,
    sweeps: Array,
    values: Array,
) -> None:
    """Add to values [rows, columns, slots] what each SWEEP gives: leaves start:stop of a tree, at one rule's points.

    A row's result does not depend on the other rows.
    """
    branches, paths, plan = pointers(whole_branches), pointers(whole_paths), pointers(whole_plan)
    scratch, used = pointers(whole_scratch), len(whole_plan.used)
    for first in range(0, tile.rows, BLOCK):
        rows = min(BLOCK, tile.rows - first)
        load_block(tile, first, rows, plan, used, scratch)
        for number in range(len(sweeps)):
            slot = sweeps[number].slot
            sweep_leaves(branches, paths, plan, scratch, sweeps[number], rows)
            if number + 1 < len(sweeps) and sweeps[number + 1].slot == slot:
                continue
            for row in range(rows):
                for column in range(used):
                    values[first + row, np.uint64(plan.used[column]), slot] += scratch.credits[column * BLOCK + row]
            for at in range(used * BLOCK):
                scratch.credits[at] = 0.0
