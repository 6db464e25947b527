"""Making a finished tree obey its monotonic constraints.

The kernels check only splits on constrained columns, and on rounded sums. The clipping here makes the guarantee.
"""

import numpy as np

from ..kernels.contract import LEAF, Array
from ..kernels.host.assemble import TreeArrays
from ..kernels.host.walk import find_bounds
from .tree import Tree

NEARBY_TOTALS = 64


def clipped(tree: TreeArrays, monotonic_cst: Array, values: Array) -> Array:
    """The value of each leaf, given those of all nodes."""
    by_node = np.where(
        (tree.feature != LEAF) & (tree.threshold < np.inf), monotonic_cst[np.maximum(tree.feature, 0)], 0
    )
    values = values.copy()
    find_bounds(tree.children, by_node, values, np.full(len(values), -np.inf), np.full(len(values), np.inf))
    return values[tree.feature == LEAF]


def clip_leaves(tree: Tree, monotonic_cst: Array) -> Tree:
    """With two classes, the constraints are on the share of the second."""
    values, old = tree.value[:, 0, -1], tree.arrays
    new = clipped(old, monotonic_cst, values)
    if (new == values[tree.leaves()]).all():
        return tree
    if not tree.has_classes:
        return tree.with_arrays(old._replace(leaf_means=new))
    totals, weights = tree.weighted_n_node_samples[tree.leaves()], np.zeros((tree.n_leaves, 2))
    weights[np.repeat(np.arange(tree.n_leaves), old.leaf_sizes), old.leaf_classes] = old.leaf_weights
    # The share must be the bound to its last bit, which one of the first few totals next to the true one allows.
    for _ in range(NEARBY_TOTALS):
        wrong = np.flatnonzero(weights[:, 1] / weights.sum(axis=1) != new)
        second = new[wrong] * totals[wrong]
        weights[wrong], totals = np.column_stack([totals[wrong] - second, second]), np.nextafter(totals, np.inf)
        if not len(wrong):
            break
    present = weights > 0
    return tree.with_arrays(
        old._replace(
            leaf_sizes=present.sum(axis=1, dtype=np.uint16),
            leaf_classes=np.nonzero(present)[1].astype(np.uint16),
            leaf_weights=weights[present],
        )
    )
