"""Passes along the paths of a round's trees: sums from the leaves up, and path smoothing from the roots down."""

import numpy as np

from ..contract import Array, BinnedTrees
from ..jit import kernel


@kernel
def add_up_children(nodes: Array, totals: Array) -> None:
    for n in range(len(nodes) - 1, -1, -1):
        child = nodes[n].child + 0
        if child != n:
            totals[n] = totals[child] + totals[child + 1]


def subtree_sums(trees: BinnedTrees, amounts: Array) -> Array:
    """For each node, the float64 sum of its leaves' amounts."""
    totals = amounts.astype(np.float64)
    add_up_children(trees.nodes, totals)
    return totals


@kernel
def smooth_values(nodes: Array, rows: Array, strength: float, values: Array) -> None:
    """As if each node had `strength` more rows at its parent's smoothed value. One without rows takes that value."""
    for n in range(len(nodes)):
        first = nodes[n].child + 0
        for child in range(first, first + 2 * (first != n)):
            if rows[child] == 0.0:
                values[child] = values[n]
            elif strength > 0.0:
                share = strength / (rows[child] + strength)
                values[child] = values[child] * (1.0 - share) + values[n] * share
