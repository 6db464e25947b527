"""What is worked out from the leaves that the training rows reach in finished trees.

Those are the values and impurities of trees that store every node's, and a quantile forest's rows.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..data.batched import map_batches
from ..data.dataset import Dataset
from ..kernels.arithmetic import LOG_2, log_of_array
from ..kernels.arrays import scaled, to_host
from ..kernels.contract import Array, Backend, Device, PackedForest, Sampling, Table
from ..kernels.host.node_statistics import average_leaves, find_medians, merge_children
from ..kernels.host.pack import pack_forest
from ..kernels.threads import slices
from ..machine import require_memory
from ..model.flat_tree import with_node_statistics
from ..model.quantiles import TrainingLeaves
from ..model.tree import Tree
from .criteria import small_targets

GROUP_WALKS = 1 << 24  # bounds the (row, tree) pairs whose leaves are in memory; each group is a pass over the table
LEAST_WEIGHT = 2.0**-500  # of a row, against the heaviest
MOST_IMPURITY = np.finfo(np.float64).max


def _apply(packed: PackedForest, backend: Device, table: Table, _: slice) -> Array:
    return to_host(backend.apply(backend.place(packed), table)).T.astype(np.int32, order="C")


def _leaves_by_group(trees: list[Tree], dataset: Dataset, backend: Backend) -> Iterator[tuple[slice, Array]]:
    """A few trees at a time, with int32 [trees, rows] of the nodes reached."""
    for group in slices(len(trees), max(backend.threads, GROUP_WALKS // dataset.rows)):
        packed = pack_forest([tree.arrays for tree in trees[group]], trees[0].slots, None, backend.local)
        yield group, np.concatenate(list(map_batches(backend.local, dataset.table, partial(_apply, packed))), axis=1)


def find_training_leaves(trees: list[Tree], dataset: Dataset, backend: Backend) -> TrainingLeaves:
    """Every row counts in every tree, whether or not its bootstrap drew it."""
    what = f"the leaves of {dataset.rows:,} rows in {len(trees):,} trees"
    require_memory(8 * dataset.rows * len(trees), what, "lower n_estimators")
    targets, leaves = to_host(dataset.targets), np.empty((len(trees), dataset.rows), np.int32)
    order = np.argsort(targets, kind="stable")
    for group, reached in _leaves_by_group(trees, dataset, backend):
        np.take(reached, order, axis=1, out=leaves[group], mode="clip")
    return TrainingLeaves(
        targets[order], np.empty(0) if dataset.weights is None else to_host(dataset.weights)[order], leaves
    )


class NodeStatistics:
    """Gives trees the values and impurities of all their nodes, by this criterion."""

    def __init__(self, dataset: Dataset, criterion: str, threads: int) -> None:
        self.dataset, self.criterion = dataset, criterion
        self.slots = dataset.several.slots if dataset.several else (1,)
        self.targets, self.exponent = (
            small_targets(dataset, threads) if dataset.classes is None else (dataset.targets, 0)
        )
        if criterion == "absolute_error":
            self.orders = [np.argsort(column, kind="stable") for column in self.targets.T]

    def _of_classes(self, tree: Tree, reached: Array, weights: Array, totals: Array) -> tuple[Array, Array]:
        slots, outputs, leaves = sum(self.slots), len(self.slots), tree.leaves()
        cells = reached.astype(np.int64)[:, None] * slots + self.targets
        values = np.bincount(cells.reshape(-1), weights.repeat(outputs), tree.node_count * slots).reshape(-1, slots)
        values[leaves] = values[leaves] / totals[leaves, None]
        merge_children(tree.arrays.children, totals, False, values, np.zeros(tree.node_count))
        terms = 1 - values if self.criterion == "gini" else -log_of_array(values + (values == 0)) / LOG_2
        return values, np.maximum(sum((values * terms).T) / outputs, 0)

    def _of_means(self, tree: Tree, reached: Array, weights: Array, totals: Array) -> tuple[Array, Array]:
        poisson = self.criterion == "poisson"
        means, losses = np.zeros((tree.node_count, len(self.slots))), np.zeros(tree.node_count)
        average_leaves(reached, self.targets, weights, poisson, means, losses)
        merge_children(tree.arrays.children, totals, poisson, means, losses)
        impurities = losses / (totals * len(self.slots))
        return means, impurities if poisson else np.sqrt(impurities)

    def _of_medians(self, tree: Tree, reached: Array, weights: Array, totals: Array) -> tuple[Array, Array]:
        found, parents = np.zeros((len(self.slots), tree.node_count, 4)), tree.parents()
        found[:, :, 0] = totals
        for order, targets, nodes in zip(self.orders, self.targets.T, found, strict=True):
            find_medians(parents, reached[order], targets[order], weights[order], nodes)
        return found[:, :, 2].T, sum(found[:, :, 3]) / (totals * len(self.slots))

    def _describe(self, item: tuple[Tree, Array, Array]) -> Tree:
        tree, reached, weights = item
        small = scaled(weights.astype(np.float64), -math.frexp(weights.max())[1])
        weights = np.maximum(small, LEAST_WEIGHT * (weights > 0))
        describe = self._of_medians if self.criterion == "absolute_error" else self._of_means
        describe = describe if self.dataset.classes is None else self._of_classes
        values, impurities = describe(tree, reached, weights, tree.sum_below(reached, weights))
        with np.errstate(over="ignore"):
            impurities = np.minimum(scaled(impurities, self.exponent), MOST_IMPURITY)
        arrays = with_node_statistics(tree.arrays, scaled(values, self.exponent), impurities)
        return Tree(arrays, tree.n_features, self.slots, self.criterion)

    def describe(self, trees: list[Tree], seeds: Array, sampling: Sampling, backend: Backend) -> list[Tree]:
        """The trees were grown on the dataset, with these seeds."""
        described, given = [], self.dataset.weights
        for group, reached in _leaves_by_group(trees, self.dataset, backend):
            if sampling.draws:
                weights = list(to_host(backend.local.draw_counts(sampling, seeds[group])))
            else:
                weights = [np.ones(sampling.rows) if given is None else to_host(given)] * len(reached)
            described += backend.local.map(self._describe, list(zip(trees[group], reached, weights, strict=True)))
        return described
