"""C4.5's pruning. Raising a subtree sends other rows through it, so this works on the training rows' bins."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from ..arithmetic import exp2, log2
from ..contract import MISSING_BIN, Array, BinnedTable
from ..intrinsics import pointers
from ..jit import allocating_kernel, inline, kernel
from ..rules.c45 import TOLERANCE
from .sparse_bins import bin_at

MARGIN = 0.1  # errors by which a smaller tree may be worse, and still be taken
CLASS_BITS = 16
# What is done with a node and its rows. PRUNE goes down, then comes back to COMPARE the node with its children,
# to TRY its largest branch on all its rows, and to DECIDE. COUNT goes down to report the leaves' classes.
PRUNE, COMPARE, TRY, DECIDE, COUNT = range(5)


class PrunedNodes(NamedTuple):
    """A tree that is changed in place. Every array is by node, and the root is first."""

    feature: Array  # int64
    last_bin: Array  # int64: the last that goes left, or -1 where each category has a branch, in the order of codes
    first_child: Array  # int64
    branches: Array  # int64: 0 at a leaf


class PruningParams(NamedTuple):
    confidence: float
    z: float  # the normal quantile at 1 - confidence
    raising: bool


@inline
def _added_errors(rule: PruningParams, weight: float, errors: float) -> float:
    """The errors to add to reach the Wilson upper bound. It needs at least 1 error."""
    if errors + 0.5 >= weight:
        return max(weight - errors, 0.0)
    rate, spread = (errors + 0.5) / weight, rule.z * rule.z / weight
    root = math.sqrt(rate * (1.0 - rate) / weight + spread / (4.0 * weight))
    return weight * ((rate + spread / 2.0 + rule.z * root) / (1.0 + spread)) - errors


@inline
def pessimistic_errors(rule: PruningParams, weight: float, errors: float) -> float:
    if weight < TOLERANCE:
        return 0.0
    if errors >= 1.0:
        return errors + _added_errors(rule, weight, errors)
    without = weight * (1.0 - exp2(log2(rule.confidence) / weight))
    return errors + without + errors * (_added_errors(rule, weight, 1.0) - without)


@inline
def _sum_classes(keys: Array, weights: Array, sums: Array) -> tuple[float, float]:
    """Fill `sums` with the classes' weights. Returns the entries' weight and their errors."""
    for slot in range(len(sums)):
        sums[slot] = 0.0
    for i in range(len(keys)):
        sums[np.uint64(keys[i] & ((1 << CLASS_BITS) - 1))] += weights[i]
    total, majority = 0.0, 0.0
    for weight in sums:
        total += weight
        majority = weight if weight - majority > TOLERANCE else majority
    return total, total - majority


@inline
def _find_branches(
    table: BinnedTable,
    split: tuple[int, int],
    keys: Array,
    weights: Array,
    taken: Array,
    sizes: Array,
    fractions: Array,
) -> int:
    """Fill in each entry's branch (-1 if unknown) and each branch's size and fraction. Returns the unknowns' count.

    split: its column, and its `last_bin`.
    """
    column, last_bin = split
    known, unknown = 0.0, 0
    for b in range(len(sizes)):
        sizes[b], fractions[b] = 0, 0.0
    for i in range(len(keys)):
        value = bin_at(table, table.sparse, (table.by_row, table.row_stride, 1), keys[i] >> CLASS_BITS, column)
        taken[i] = b = -1 if value == MISSING_BIN else value - 1 if last_bin < 0 else int(value > last_bin)
        if b < 0:
            unknown += 1
        else:
            sizes[np.uint64(b)] += 1
            fractions[np.uint64(b)] += weights[i]
    for fraction in fractions:
        known += fraction
    for b in range(len(sizes)):
        fraction = fractions[b] / known if known >= TOLERANCE else 1.0 / len(sizes)
        fractions[b] = fraction if fraction > TOLERANCE else 0.0
        sizes[b] += unknown if fraction > TOLERANCE else 0
    return unknown


@inline
def _scatter(keys: Array, weights: Array, start: int, taken: Array, fractions: Array, cursors: Array) -> None:
    for i in range(len(taken)):
        key, weight = keys[np.uint64(start + i)], weights[np.uint64(start + i)]
        if taken[i] >= 0:
            at = np.uint64(cursors[np.uint64(taken[i])])
            keys[at], weights[at] = key, weight
            cursors[np.uint64(taken[i])] += 1
            continue
        for b in range(len(fractions)):
            if fractions[b] > 0.0:
                keys[cursors[b]], weights[cursors[b]] = key, weight * fractions[b]
                cursors[b] += 1


@register_jitable  # unlike `inline`, it may make an array
def _resized(array: Array, size: int) -> Array:
    resized = np.empty(size, array.dtype)
    for i in range(len(array)):
        resized[i] = array[i]
    return resized


@allocating_kernel
def send_rows(
    tree: PrunedNodes,
    rule: PruningParams,
    work: int,
    table: BinnedTable,
    keys: Array,
    weights: Array,
    classes: int,
    halt: Array,
) -> tuple[Array, Array]:
    """PRUNE the tree, or COUNT: return `leaf * classes + class` and the weight for each class in each leaf.

    keys: row << CLASS_BITS | class, and they and `weights` are shuffled.
    A node's children take its own chunk of these or, where they share rows, a new one above all in use.
    It gives up once halt[0] is set.
    """
    nodes, widest, rows = len(tree.feature), tree.branches.max() + 1, len(keys)
    node_weights, costs, as_leaf = np.zeros(nodes), np.zeros(nodes), np.zeros(nodes)
    sums, taken = np.empty(classes), np.empty(rows, np.int32)
    sizes, fractions, cursors = np.empty(widest, np.int64), np.empty(widest), np.empty(widest, np.int64)
    found_keys, found_weights, found = np.empty(0, np.int64), np.empty(0), 0
    raised, limit, largest = 0.0, 0.0, 0  # of the one node that is between COMPARE and DECIDE
    stack = [(work, 0, 0, rows, rows)]
    while stack and not halt[0]:
        work, node, start, stop, top = stack.pop()
        first, count = tree.first_child[node], tree.branches[node]
        if work == COMPARE:
            costs[node], largest = 0.0, first
            for child in range(first, first + count):
                costs[node] += costs[child]
                largest = child if node_weights[largest] - node_weights[child] < TOLERANCE else largest
            stack.append((DECIDE, node, start, stop, top))
            raised, limit = np.inf, costs[node] + MARGIN
            if rule.raising and tree.branches[largest]:  # to raise a leaf is to make one
                raised = 0.0
                stack.append((TRY, largest, start, stop, top))
            continue
        if work == DECIDE:
            if as_leaf[node] - limit < TOLERANCE and as_leaf[node] - (raised + MARGIN) < TOLERANCE:
                tree.branches[node], costs[node] = 0, as_leaf[node]
            elif raised - limit < TOLERANCE:
                tree.feature[node], tree.last_bin[node] = tree.feature[largest], tree.last_bin[largest]
                tree.first_child[node], tree.branches[node] = tree.first_child[largest], tree.branches[largest]
                stack.append((PRUNE, node, start, stop, top))
            continue
        if work == TRY and raised - limit >= TOLERANCE:
            continue  # it has lost already

        if work == PRUNE or count == 0:
            weight, errors = _sum_classes(keys[start:stop], weights[start:stop], sums)
            if work == TRY:
                raised += pessimistic_errors(rule, weight, errors)
            elif work == PRUNE:
                node_weights[node], costs[node] = weight, pessimistic_errors(rule, weight, errors)
                as_leaf[node] = costs[node]
            else:
                if found + classes > len(found_keys):
                    capacity = 2 * found + classes
                    found_keys, found_weights = _resized(found_keys, capacity), _resized(found_weights, capacity)
                for slot in range(classes):
                    found_keys[found], found_weights[found] = node * classes + slot, sums[slot]
                    found += sums[slot] > 0.0
            if count == 0:
                continue
            stack.append((COMPARE, node, start, stop, top))

        split, own = (tree.feature[node], tree.last_bin[node]), slice(start, stop)
        unknown = _find_branches(
            pointers(table), split, keys[own], weights[own], taken, sizes[:count], fractions[:count]
        )
        end = top
        for b in range(count):
            cursors[b], end = end, end + sizes[b]
        if end > len(keys):
            keys, weights = _resized(keys, end + end // 4), _resized(weights, end + end // 4)
        _scatter(keys, weights, start, taken[: stop - start], fractions[:count], cursors)
        if unknown:
            start, top = top, end
        else:
            for i in range(stop - start):
                source, place = np.uint64(top + i), np.uint64(start + i)
                keys[place], weights[place] = keys[source], weights[source]
        for b in range(count):
            if sizes[b]:
                stack.append((work, first + b, start, start + sizes[b], top))
            elif work != TRY:
                tree.branches[first + b], node_weights[first + b], costs[first + b] = 0, 0.0, 0.0
            start += sizes[b]
    return found_keys[:found], found_weights[:found]


@kernel
def list_reachable(tree: PrunedNodes, order: Array) -> int:
    """List the nodes breadth first. Returns how many there are."""
    order[0], done, count = 0, 0, 1
    while done < count:
        for b in range(tree.branches[order[done]]):
            order[count], count = tree.first_child[order[done]] + b, count + 1
        done += 1
    return count
