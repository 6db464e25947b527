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
from ..jit import allocating_kernel, inline

WALKER = np.dtype([("node", np.uint32), ("row", np.uint32), ("column", np.uint32)])


class PermutedTree(NamedTuple):
    """One packed tree, and what its leaves predict."""

    nodes: Array  # PACKED_NODE, from its root on
    categories: Array  # uint16
    predictions: Array  # float64 [nodes]: a regression value, or a class index
    has_classes: bool
    max_path_columns: int  # the most distinct columns on any path


@inline
def child_of(split: Any, categories: Array, value: float) -> int:
    missing_right = split.info & MISSING_RIGHT != 0
    if split.info & (CATEGORY_BITS | CATEGORY_LIST):
        return split.link + (is_listed(categories, int(split.value), split.info + 0, value) != missing_right)
    return split.link + ((value > split.value) | ((value != value) & missing_right))


@inline
def error_of(predicted: float, truth: float, has_classes: bool) -> float:
    return 1.0 * (predicted != truth) if has_classes else (predicted - truth) * (predicted - truth)


@allocating_kernel
def add_error_increases(tile: Tile, tree: PermutedTree, truth: Array, weights: Array, rises: Array) -> None:
    """Add to rises [columns] the weighted rise in error when each row takes that column's value from the next row.

    The tile's last row only gives its values. `truth` and `weights` are by row. The root must be a split.
    """
    nodes, categories, predictions, has_classes, max_path_columns = tree
    rows = tile.rows - 1
    walkers, forked = np.empty(rows * max_path_columns + 1, WALKER), np.zeros((rows, tile.columns), np.bool_)
    main_walkers, errors, count, active = np.empty(rows, WALKER), np.empty(rows), 0, rows
    for row in range(rows):
        main_walkers[row].node, main_walkers[row].row = 0, row
    while active:
        remaining = 0
        for number in range(active):
            row, split = main_walkers[number].row, nodes[main_walkers[number].node]
            column = split.info >> INFO_SHIFT
            child = child_of(split, categories, read(tile, row, column))
            other = child_of(split, categories, read(tile, row + 1, column))
            forks = (other != child) & (not forked[row, column])
            walker, main_walker = walkers[np.uint64(count)], main_walkers[np.uint64(remaining)]
            walker.node, walker.row, walker.column, main_walker.node, main_walker.row = other, row, column, child, row
            forked[row, column] |= forks
            count += forks
            if nodes[np.uint64(child)].info & IS_LEAF:
                errors[row] = error_of(predictions[np.uint64(child)], truth[row], has_classes)
            else:
                remaining += 1
        active = remaining

    while count:
        remaining = 0
        for number in range(count):
            node, row, permuted = walkers[number].node, walkers[number].row, walkers[number].column
            if nodes[node].info & IS_LEAF:
                rises[permuted] += weights[row] * (error_of(predictions[node], truth[row], has_classes) - errors[row])
                continue
            column = nodes[node].info >> INFO_SHIFT
            child = child_of(nodes[node], categories, read(tile, row + (column == permuted), column))
            prefetch(nodes, child)
            walker = walkers[np.uint64(remaining)]
            walker.node, walker.row, walker.column, remaining = child, row, permuted, remaining + 1
        count = remaining
