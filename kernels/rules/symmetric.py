"""The split rule of symmetric (oblivious) trees: all the nodes of a level take the cut whose Newton gains sum highest.

It reads only histograms, on the host, so one copy of it serves every back end. No node is quantised anew, since gains
on different scales could not be added.

A node that the cut would leave with too small a side gains nothing, and becomes a leaf. But with min_samples_leaf=1, a
node whose rows all go one way takes the split, so that it can go on, and its other child is a leaf without rows.
"""

import math
from typing import NamedTuple

from ..arithmetic import SCORE_NOISE, WEIGHT_SLACK, ldexp, mix
from ..contract import LEAF, MISSING_BIN, Array, BinnedTable, Interactions, SplitParams
from ..cpu.apply_splits import open_child
from ..cpu.categories import POSITION, heap_sort
from ..cpu.columns import bin_count, draw_columns, state_after, undo_draws
from ..cpu.evaluate_splits import record_leaf
from ..cpu.records import HistogramPool, OpenNode
from ..intrinsics import choose, from_index, keep_scalar
from ..jit import inline, subroutine
from ..linking import Bound, record_of, stage
from ..plan import TOTAL_WORDS
from .newton import (
    NOISE_WIDTH,
    PRIOR_ROWS,
    Newton,
    category_key,
    noisy_merit,
    penalties_of,
    rounding_gain,
    soft_threshold,
    subset_penalty,
)

ROWS, HESSIAN, GRADIENT, GAIN, SCAN_LINES = range(5)  # the lines of a member's `scans`
AT, BEGIN, COUNT, CUT_WORDS = range(4)  # a column's best cut, as in Cuts, and its occupied bins
NODE_COUNT, HISTOGRAM_COUNT, LISTED, COUNTERS = range(4)


class SymmetricLevels(NamedTuple):
    """Some symmetric trees as they grow. Nodes are numbered level by level, and within a level tree by tree."""

    table: BinnedTable  # without its bins
    zero_bins: Array  # int64 [columns]: the bin that a sparse table's histograms leave out, or -1
    count_shift: int
    params: SplitParams
    rule: Newton
    feature_mask: Array  # uint8 [outputs * columns]
    monotonic_cst: Array  # int8 [columns]
    interactions: Interactions | None  # all the nodes of a tree's level have the same state
    pool: HistogramPool
    nodes: Array  # OPEN_NODE, by number
    records: Array  # NODE, by number
    categories: Array  # uint16
    counters: Array  # int64 [COUNTERS]
    firsts: Array  # int64 [trees + 1]: each tree's first node in the level at hand
    orders: Array  # int64 [trees * bins]: each column's occupied bins, in the order in which they are cut
    cuts: Array  # int64 [trees * columns * CUT_WORDS]
    merits: Array  # float64 [trees * columns]: of those cuts; 0 where a column has none
    scans: Array  # float64 [members * SCAN_LINES * line]: a node's running sums, and the level's gain of each cut
    line: int
    drawn: Array  # int64 [columns]


class GradientTotals(NamedTuple):
    rows: float
    hessian: float
    gradient: float


class SideLimits(NamedTuple):
    """In a tree's integer units."""

    l1: float
    l2: float
    rows: float  # of each side
    hessian: float


@inline
def limits_of(levels: SymmetricLevels, root: OpenNode) -> SideLimits:
    l1, l2 = penalties_of(levels.rule, root)
    hessian = ldexp(levels.params.min_weight_leaf, -root.weight_exponent) * WEIGHT_SLACK
    return SideLimits(l1, l2, float(levels.params.min_samples_leaf), hessian)


@inline
def is_open(levels: SymmetricLevels, node: OpenNode) -> bool:
    return node.histogram >= 0 and node.stop - node.start >= levels.params.min_samples_split


@inline
def totals_of(pool: HistogramPool, node: OpenNode) -> tuple[GradientTotals, float]:
    """And the sum of the squares of its gradients about their mean."""
    at, rows = (node.histogram + 1) * pool.size - TOTAL_WORDS, float(node.stop - node.start)
    gradient = float(pool.cells[at + 1])
    squares = max(float(pool.cells[at + 2]) - gradient * gradient / rows, 0.0)
    return GradientTotals(rows, float(pool.cells[at]), gradient), squares


@inline
def cells_of(levels: SymmetricLevels, node: OpenNode, column: int) -> Array:
    return from_index(levels.pool.cells, node.histogram * levels.pool.size + 2 * levels.table.offsets[column])


@inline
def fill_zero_bin(levels: SymmetricLevels, node: OpenNode, column: int) -> None:
    """It gets whatever the column's cells lack of the node's totals."""
    cells, totals = cells_of(levels, node, column), (node.histogram + 1) * levels.pool.size - TOTAL_WORDS
    packed = ((node.stop - node.start) << levels.count_shift) + levels.pool.cells[totals]
    gradient = levels.pool.cells[totals + 1]
    for b in range(bin_count(levels.table, column)):
        keep_scalar()
        packed, gradient = packed - cells[2 * b], gradient - cells[2 * b + 1]
    cells[2 * levels.zero_bins[column]] += packed
    cells[2 * levels.zero_bins[column] + 1] += gradient


@inline
def scan_node(
    levels: SymmetricLevels, node: OpenNode, column: int, order: Array, begin: int, stop: int, scan: Array
) -> None:
    """Write the node's running sums over the bins order[begin:stop]."""
    cells, shift, line = cells_of(levels, node, column), levels.count_shift, levels.line
    packed, gradient, low_bits = 0, 0, (1 << shift) - 1
    for j in range(begin, stop):
        packed, gradient = packed + cells[2 * order[j]], gradient + cells[2 * order[j] + 1]
        scan[ROWS * line + j], scan[HESSIAN * line + j] = packed >> shift, packed & low_bits
        scan[GRADIENT * line + j] = gradient


@inline
def left_of(scan: Array, line: int, j: int) -> GradientTotals:
    return GradientTotals(scan[ROWS * line + j], scan[HESSIAN * line + j], scan[GRADIENT * line + j])


@inline
def is_allowed(limits: SideLimits, left: GradientTotals, whole: GradientTotals) -> bool:
    rows, hessian = min(left.rows, whole.rows - left.rows), min(left.hessian, whole.hessian - left.hessian)
    return (rows >= limits.rows) & (hessian >= limits.hessian)


@inline
def score_of(limits: SideLimits, whole: GradientTotals) -> float:
    gradient = soft_threshold(whole.gradient, limits.l1)
    return gradient * gradient / (whole.hessian + limits.l2)


@inline
def add_gains(
    limits: SideLimits, whole: GradientTotals, direction: float, first: int, stop: int, scan: Array, line: int
) -> None:
    """Of a node's cuts first:stop. One whose sides are against the `direction` of a constraint gains nothing."""
    unsplit = score_of(limits, whole)
    for j in range(first, stop):
        side = left_of(scan, line, j)
        left, left_weight = soft_threshold(side.gradient, limits.l1), side.hessian + limits.l2
        right = soft_threshold(whole.gradient - side.gradient, limits.l1)
        right_weight = whole.hessian - side.hessian + limits.l2
        left_term, right_term = left * right_weight, right * left_weight
        gain = (left * left_term + right * right_term) / (left_weight * right_weight) - unsplit
        counts = is_allowed(limits, side, whole) & ((left_term - right_term) * direction >= 0.0)
        scan[GAIN * line + j] += gain if counts else 0.0


@inline
def list_occupied_bins(levels: SymmetricLevels, root: OpenNode, column: int, order: Array) -> int:
    cells, count = cells_of(levels, root, column), 0
    for b in range(bin_count(levels.table, column)):
        order[count] = b
        count += cells[2 * b] != 0
    return count


@inline
def order_categories(levels: SymmetricLevels, tree: int, column: int, order: Array, count: int, scan: Array) -> float:
    """By what their gradients exceed their nodes' means, over the level. Returns the penalty of a subset of them."""
    line, low_bits = levels.line, (1 << levels.count_shift) - 1
    for j in range(count):
        keep_scalar()
        scan[HESSIAN * line + j] = scan[GRADIENT * line + j] = 0.0
    rows, weight, squares = 0.0, 0.0, 0.0
    for n in range(levels.firsts[tree], levels.firsts[tree + 1]):
        if not is_open(levels, levels.nodes[n]):
            continue
        cells, (whole, own_squares) = cells_of(levels, levels.nodes[n], column), totals_of(levels.pool, levels.nodes[n])
        rows, weight, squares = rows + whole.rows, weight + whole.hessian, squares + own_squares
        mean = whole.gradient / whole.hessian
        for j in range(count):
            keep_scalar()
            hessian = float(cells[2 * order[j]] & low_bits)
            scan[HESSIAN * line + j] += hessian
            scan[GRADIENT * line + j] += float(cells[2 * order[j] + 1]) - mean * hessian
    for j in range(count):
        keep_scalar()
        order[j] |= category_key(scan[GRADIENT * line + j], scan[HESSIAN * line + j], PRIOR_ROWS * weight / rows)
    heap_sort(order, count)
    for j in range(count):
        keep_scalar()
        order[j] &= POSITION
    return subset_penalty(count, rows, squares / (weight + limits_of(levels, levels.nodes[tree]).l2))


@inline
def least_gain(levels: SymmetricLevels, tree: int, limits: SideLimits) -> float:
    """What a cut must exceed: `min_gain`, and what rounding alone may give the level. Infinite if no node is open."""
    root, rounding = levels.nodes[tree], 0.0
    for n in range(levels.firsts[tree], levels.firsts[tree + 1]):
        if is_open(levels, levels.nodes[n]):
            whole = totals_of(levels.pool, levels.nodes[n])[0]
            rounding += rounding_gain(score_of(limits, whole), whole.gradient, whole.hessian + limits.l2, whole.rows)
    wanted = ldexp(levels.params.min_gain, root.weight_exponent - 2 * root.target_exponent)
    return max(rounding, wanted) if rounding > 0.0 else math.inf


@inline
def order_of(levels: SymmetricLevels, tree: int, column: int) -> Array:
    return from_index(levels.orders, tree * levels.pool.stride + levels.table.offsets[column])


@stage
def score_column(bound: Bound, item: int, member: int) -> None:
    """A Team's task: find the best cut of one column for one tree's level."""
    levels = record_of(bound)
    table, line, first = levels.table, levels.line, levels.firsts[item // levels.table.columns]
    tree, column = item // table.columns, item % table.columns
    root, stop, order = levels.nodes[tree], levels.firsts[tree + 1], order_of(levels, tree, column)
    scan, cut = from_index(levels.scans, member * SCAN_LINES * line), from_index(levels.cuts, item * CUT_WORDS)
    limits, levels.merits[item] = limits_of(levels, root), 0.0
    least = least_gain(levels, tree, limits)
    if least == math.inf or levels.feature_mask[root.output * table.columns + column]:
        return
    if state_after(levels.interactions, levels.nodes[first], column) < 0:
        return
    for n in range(first, stop if levels.zero_bins[column] >= 0 else first):
        if is_open(levels, levels.nodes[n]):
            fill_zero_bin(levels, levels.nodes[n], column)
    if first == tree:
        cut[COUNT] = list_occupied_bins(levels, root, column, order)
    count, categorical = cut[COUNT], table.categorical[column] != 0
    penalty = order_categories(levels, tree, column, order, count, scan) if categorical and count > 2 else 0.0
    # As in `best_cut`, missing values go left, and then right, where the last cut parts them alone.
    has_missing = not categorical and order[0] == MISSING_BIN
    best, width = 0.0, levels.rule.random_strength * NOISE_WIDTH * math.sqrt(root.noise)
    for begin in range(1 + has_missing):
        lowest, end = int(has_missing), count - 1 + begin
        for j in range(count):
            scan[GAIN * line + j] = 0.0
        for n in range(first, stop):
            if not is_open(levels, levels.nodes[n]):
                continue
            whole = totals_of(levels.pool, levels.nodes[n])[0]
            scan_node(levels, levels.nodes[n], column, order, begin, end, scan)
            for last in range(1 + begin):  # no constraint orders the missing values
                direction = float(levels.monotonic_cst[column] * (1 - last))
                add_gains(limits, whole, direction, choose(last == 1, count - 1, lowest), count - 1 + last, scan, line)
        seed = mix(mix(mix(root.path, SCORE_NOISE), levels.nodes[first].depth + 0), 2 * column + begin)
        for j in range(lowest, end):
            keep_scalar()
            gain = scan[GAIN * line + j] - penalty
            merit = noisy_merit(math.sqrt(max(gain, 0.0)), width, seed, j)
            if gain > least and merit > best:
                best, cut[AT], cut[BEGIN] = merit, j, begin
    levels.merits[item] = best


@inline
def best_column(levels: SymmetricLevels, tree: int) -> int:
    """Of the first `max_features` that the level draws and that have a cut; or LEAF."""
    table, merits = levels.table, from_index(levels.merits, tree * levels.table.columns)
    draw_columns(table, levels.params, levels.drawn, levels.nodes[levels.firsts[tree]].path, 0, table.columns)
    best, best_merit, tried = LEAF, 0.0, 0
    for k in range(table.columns):
        keep_scalar()
        merit = merits[levels.drawn[k]]
        if tried < levels.params.max_features and merit > best_merit:
            best, best_merit = levels.drawn[k], merit
        tried += merit > 0.0
    undo_draws(levels.drawn, table.columns)
    return best


@subroutine
def open_children(levels: SymmetricLevels, node: OpenNode, left_rows: int) -> int:
    """Returns the first one's number. The larger gets the node's histogram, from which the other's is subtracted."""
    first, middle = levels.counters[NODE_COUNT], node.start + left_rows
    levels.counters[NODE_COUNT] += 2
    for branch in range(2):
        child, start = levels.nodes[first + branch], choose(branch == 1, middle, node.start)
        open_child(node, child, branch, start, choose(branch == 1, node.stop, middle), first + branch)
        record_leaf(levels.records[first + branch], child)
    right_is_larger = 2 * middle <= node.start + node.stop
    larger, smaller = levels.nodes[first + right_is_larger], levels.nodes[first + 1 - right_is_larger]
    if larger.depth < levels.params.max_depth and larger.stop - larger.start >= levels.params.min_samples_split:
        larger.histogram = node.histogram
        if smaller.stop > smaller.start:
            smaller.histogram, smaller.sibling_histogram = levels.counters[HISTOGRAM_COUNT], node.histogram
            levels.counters[HISTOGRAM_COUNT] += 1
    return first


@inline
def list_categories(levels: SymmetricLevels, order: Array, cut: Array, larger_left: bool) -> tuple[bool, int]:
    """Append the codes that go the other way than missing values. Returns whether those go left, and their number."""
    missing_left = larger_left
    for j in range(cut[COUNT]):
        keep_scalar()
        missing_left = j <= cut[AT] if order[j] == MISSING_BIN else missing_left
    start, size = (cut[AT] + 1, cut[COUNT] - cut[AT] - 1) if missing_left else (0, cut[AT] + 1)
    heap_sort(from_index(order, start), size)
    for j in range(size):
        keep_scalar()
        levels.categories[levels.counters[LISTED] + j] = order[start + j] - 1
    levels.counters[LISTED] += size
    return missing_left, size


@stage
def split_level(bound: Bound, tree: int, _member: int) -> None:
    """Give one tree's level its best cut, and open the children. The trees must take their turns in order."""
    levels = record_of(bound)
    first, stop = levels.firsts[tree], levels.firsts[tree + 1]
    column = best_column(levels, tree) if first < stop else LEAF
    levels.firsts[tree] = levels.counters[NODE_COUNT]
    if column == LEAF:
        return
    order, limits = order_of(levels, tree, column), limits_of(levels, levels.nodes[tree])
    cut = from_index(levels.cuts, (tree * levels.table.columns + column) * CUT_WORDS)
    at, balance = cut[AT], 0.0
    for n in range(first, stop):
        node = levels.nodes[n]
        if not is_open(levels, node):
            continue
        scan_node(levels, node, column, order, cut[BEGIN], at + 1, levels.scans)
        left, whole = left_of(levels.scans, levels.line, at), totals_of(levels.pool, node)[0]
        balance += 2.0 * left.rows - whole.rows
        node.interactions = state_after(levels.interactions, node, column)
        if is_allowed(limits, left, whole) or (limits.rows == 1.0 and left.rows * (whole.rows - left.rows) == 0.0):
            levels.records[n].child = open_children(levels, node, int(left.rows))
    start, size, lower, upper, missing_left = levels.counters[LISTED], 0, 0, 0, balance > 0.0
    if levels.table.categorical[column]:
        missing_left, size = list_categories(levels, order, cut, missing_left)
    elif at == cut[COUNT] - 1:
        lower, upper, missing_left = bin_count(levels.table, column) - 1, MISSING_BIN, False
    else:
        lower, upper = order[at], order[at + 1]
        missing_left = cut[BEGIN] == 0 if order[0] == MISSING_BIN else missing_left
    for n in range(first, stop):
        record = levels.records[n]
        if record.child:
            record.feature, record.start, record.size = column, start, size
            record.lower_bin, record.upper_bin, record.missing_left = lower, upper, missing_left
