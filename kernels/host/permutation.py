"""How a tree's errors rise when a column takes its values from other rows.

A row's leaf can change only from the first split on its own path that sends the other value the other way. So each row
walks down once, and leaves a second walker at each such split. All go a level at a time, so their cache misses overlap.
"""

from typing import Any, NamedTuple

import numpy as np

from ..contract import CATEGORY_BITS, CATEGORY_LIST, INFO_SHIFT, IS_LEAF, MISSING_RIGHT, Array
from ..cpu.predict import is_listed
from ..cpu.tile import Tile, read
from ..intrinsics import prefetch
from ..jit import inline, kernel

WALKER = np.dtype([("node", np.uint32), ("row", np.uint32), ("column", np.uint32)])


class PermutedTree(NamedTuple):
    """One packed tree, and what its leaves predict."""

    nodes: Array  # PACKED_NODE, from its root on
    categories: Array  # uint16
    predictions: Array  # float64 [nodes]: a number, or that of a class
    has_classes: bool
    most_turns: int  # no path has more distinct columns


@inline
def child_of(split: Any, categories: Array, value: float) -> int:
    missing_right = split.info & MISSING_RIGHT != 0
    if split.info & (CATEGORY_BITS | CATEGORY_LIST):
        return split.link + (is_listed(categories, int(split.value), split.info + 0, value) != missing_right)
    return split.link + ((value > split.value) | ((value != value) & missing_right))


@inline
def error_of(predicted: float, truth: float, has_classes: bool) -> float:
    return 1.0 * (predicted != truth) if has_classes else (predicted - truth) * (predicted - truth)


@kernel
def add_rises(tile: Tile, tree: PermutedTree, truth: Array, weights: Array, rises: Array) -> None:
    """Add to rises [columns] the weighted rise in error when each row takes that column's value from the next row.

    The tile's last row only gives its values. `truth` and `weights` are by row. The root must be a split.
    """
    nodes, categories, predictions, has_classes, most_turns = tree
    rows = tile.rows - 1
    walkers, turned = np.empty(rows * most_turns + 1, WALKER), np.zeros((rows, tile.columns), np.bool_)
    own, errors, count, active = np.empty(rows, WALKER), np.empty(rows), 0, rows
    for row in range(rows):
        own[row].node, own[row].row = 0, row
    while active:
        still = 0
        for number in range(active):
            row, split = own[number].row, nodes[own[number].node]
            column = split.info >> INFO_SHIFT
            child = child_of(split, categories, read(tile, row, column))
            other = child_of(split, categories, read(tile, row + 1, column))
            turns = (other != child) & (not turned[row, column])
            walker, mine = walkers[np.uint64(count)], own[np.uint64(still)]
            walker.node, walker.row, walker.column, mine.node, mine.row = other, row, column, child, row
            turned[row, column] |= turns
            count += turns
            if nodes[np.uint64(child)].info & IS_LEAF:
                errors[row] = error_of(predictions[np.uint64(child)], truth[row], has_classes)
            else:
                still += 1
        active = still

    while count:
        still = 0
        for number in range(count):
            node, row, swapped = walkers[number].node, walkers[number].row, walkers[number].column
            if nodes[node].info & IS_LEAF:
                rises[swapped] += weights[row] * (error_of(predictions[node], truth[row], has_classes) - errors[row])
                continue
            column = nodes[node].info >> INFO_SHIFT
            child = child_of(nodes[node], categories, read(tile, row + (column == swapped), column))
            prefetch(nodes, child)
            walker = walkers[np.uint64(still)]
            walker.node, walker.row, walker.column, still = child, row, swapped, still + 1
        count = still
