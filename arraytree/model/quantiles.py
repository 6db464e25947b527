"""Quantile forests (Meinshausen, 2006): each tree shares its vote among the training rows of a row's leaf."""

from typing import NamedTuple

import numpy as np

from ..kernels.arithmetic import WEIGHT_SLACK
from ..kernels.contract import LEAF, TREE_MASS, Array, Device, LeafSamples
from ..kernels.host.leaf_samples import accumulate_leaves, list_ranks
from ..pickling import pickle_as
from .tree import Tree


class TrainingLeaves(NamedTuple):
    """The training rows, in the order of their targets."""

    targets: Array  # float64 [rows]
    weights: Array  # float64 [rows]; empty if all are equal
    leaves: Array  # int32 [trees, rows]: the node that each reaches

    def check(self, trees: list[Tree]) -> None:
        """For arrays from a file, since kernels check no index."""
        targets, weights, leaves = self
        if (targets.dtype, weights.dtype, leaves.dtype) != (np.float64, np.float64, np.int32):
            raise ValueError("its training rows have the wrong types")
        rows = targets.shape
        if len(rows) != 1 or weights.shape not in (rows, (0,)) or leaves.shape != (len(trees), *rows):
            raise ValueError("its training rows do not match its trees")
        ordered = np.isfinite(targets).all() and (targets[:-1] <= targets[1:]).all()
        if not (ordered and (weights > 0).all() and np.isfinite(weights.sum())):
            raise ValueError("its training rows have targets out of order, or weights out of range")
        for tree, own in zip(trees, leaves, strict=True):
            inside = len(own) and own.min() >= 0 and own.max() < tree.node_count
            if not (inside and np.array_equal(np.bincount(own, None, tree.node_count) > 0, tree.feature == LEAF)):
                raise ValueError("its training rows do not fill its leaves")

    def extends(self, other: "TrainingLeaves") -> bool:
        """Whether these are the other's rows, in the same leaves of the other's trees."""
        return all(map(np.array_equal, (self.targets, self.weights, self.leaves[: len(other.leaves)]), other))

    def by_leaf(self, trees: list[Tree], backend: Device) -> LeafSamples:
        """On the back end's device."""
        rows, roots = len(self.targets), np.cumsum([0, *(tree.node_count for tree in trees)])
        starts, ranks = np.full(roots[-1] + 1, self.leaves.size), np.empty(self.leaves.size, np.int32)

        def list_tree(number: int) -> None:
            sizes = np.bincount(self.leaves[number], None, trees[number].node_count)
            starts[roots[number] : roots[number + 1]] = cursors = number * rows + np.cumsum(sizes) - sizes
            list_ranks(self.leaves[number], cursors, ranks)

        backend.map(list_tree, range(len(trees)))
        cumulative = np.empty(0)
        if len(self.weights):
            accumulate_leaves(starts, cumulative := self.weights[ranks])
        return backend.place(LeafSamples(self.targets, roots[:-1], starts, ranks, cumulative))


def masses_of(quantiles: Array, trees: int) -> Array:
    """As `leaf_quantiles` takes them. Rounding must not skip a target that has exactly the quantile's weight."""
    lost = 2 * trees  # a tree's mass is rounded down by under one unit
    return np.maximum(np.ceil(quantiles * WEIGHT_SLACK * TREE_MASS * trees).astype(np.int64) - lost, 1)


pickle_as("training leaves", TrainingLeaves, TrainingLeaves._fields)
