"""Making a finished tree obey its monotonic constraints.

The kernels check only splits on constrained columns, and on rounded sums. Clipping here guarantees the rest.
"""

import numpy as np

from ..kernels.contract import LEAF, Array
from ..kernels.host.assemble import TreeArrays
from ..kernels.host.walk import find_bounds
from .flat_tree import with_node_statistics
from .tree import Tree

NEARBY_TOTALS = 64  # how many floats above a leaf's total weight `clip_leaves` tries


def _clip_node_values(tree: TreeArrays, monotonic_cst: Array, values: Array) -> Array:
    by_node = np.where(
        (tree.feature != LEAF) & (tree.threshold < np.inf), monotonic_cst[np.maximum(tree.feature, 0)], 0
    )
    values = values.copy()
    find_bounds(tree.children, by_node, values, np.full(len(values), -np.inf), np.full(len(values), np.inf))
    return values


def clip_leaf_values(tree: TreeArrays, monotonic_cst: Array, values: Array) -> Array:
    """Each leaf's value after clipping, given the values of all nodes."""
    return _clip_node_values(tree, monotonic_cst, values)[tree.feature == LEAF]


def clip_leaves(tree: Tree, monotonic_cst: Array) -> Tree:
    """With two classes, the constraints are on the probability of the second."""
    old = tree.arrays
    values = tree.value[:, 0, -1]
    if tree.stores_nodes:  # pruning may yet make a leaf of any
        clipped = _clip_node_values(old, monotonic_cst, values)
        return tree.with_arrays(with_node_statistics(old, clipped[:, None], old.impurities))
    new = clip_leaf_values(old, monotonic_cst, values)
    if (new == values[tree.leaves()]).all():
        return tree
    if not tree.has_classes:
        return tree.with_arrays(old._replace(leaf_means=new))
    totals = tree.weighted_n_node_samples[tree.leaves()]
    weights = np.zeros((tree.n_leaves, 2))
    weights[np.repeat(np.arange(tree.n_leaves), old.leaf_sizes), old.leaf_classes] = old.leaf_weights
    # The probability must equal the bound exactly. One of the first few floats above the true total allows that.
    for _ in range(NEARBY_TOTALS):
        wrong = np.flatnonzero(weights[:, 1] / weights.sum(axis=1) != new)
        second = new[wrong] * totals[wrong]
        weights[wrong] = np.column_stack([totals[wrong] - second, second])
        totals = np.nextafter(totals, np.inf)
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
