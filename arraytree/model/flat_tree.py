"""A tree's flat arrays, and the node statistics that follow from its leaves."""

from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..kernels.contract import LEAF, Array
from ..kernels.host.assemble import TreeArrays
from ..kernels.host.walk import find_depths, sum_up, sum_up_sparse
from ..machine import require_memory
from ..pickling import pickle_as

NO_CHILD = -1
# How a category split branches. A fractional tree is multiway, and divides a row among its branches.
BINARY, MULTIWAY, FRACTIONAL = BRANCHINGS = ("binary", "multiway", "fractional")
CLASS_CRITERIA, REGRESSION_CRITERIA = ("gini", "entropy"), ("squared_error", "poisson", "absolute_error")
FRACTION_TIE = 1e-9  # sums of fractions tie if they differ by less than this times their total
MIN_WEIGHT_FRACTION = 2.0**-800  # in its ancestors' moments, a leaf counts as at least this much of the root's weight


def _read_only(array: Array) -> Array:
    """A read-only view, since predictions would not follow a change."""
    view = array.view()
    view.flags.writeable = False
    return view


def _derived(compute: Callable[[Any], Array]) -> "cached_property[Array]":
    return cached_property(wraps(compute)(lambda tree: _read_only(compute(tree))))


pickle_as("tree arrays", TreeArrays, TreeArrays._fields)


class Moments(NamedTuple):
    """A regression tree's nodes, in units that keep squares of targets near 1e308 finite."""

    means: Array  # divided by 2^exponent
    variances: Array  # divided by 4^exponent
    exponent: int


class FlatTree:
    """One tree, with its nodes numbered breadth first.

    As a rule only leaves store statistics, and those of the other nodes are derived on first use.
    """

    def __init__(
        self, arrays: TreeArrays, n_features: int, slots: int | tuple[int, ...], criterion: str, branching: str = BINARY
    ) -> None:
        """`slots` are the classes, or 1 in regression; for several targets, those of each."""
        self.arrays, self.n_features, self.criterion, self.branching = arrays, n_features, criterion, branching
        self.target_slots = slots if isinstance(slots, tuple) else (slots,)
        self.n_outputs, self.max_n_classes = len(self.target_slots), max(self.target_slots)
        self.slots = sum(self.target_slots)

    @property
    def classifies(self) -> bool:
        return self.criterion in CLASS_CRITERIA

    @property
    def stores_nodes(self) -> bool:
        """Whether every node stores its values and impurity, since they do not follow from the leaves' moments."""
        return len(self.arrays.impurities) > 0

    @property
    def multiway(self) -> bool:
        """Whether a category split has one branch for each category."""
        return self.branching != BINARY

    @property
    def fractional(self) -> bool:
        """Whether a row with a missing value is divided among the branches. Only such a tree has empty leaves."""
        return self.branching == FRACTIONAL

    @property
    def feature(self) -> Array:
        """The column that each node tests; -2 at a leaf."""
        return _read_only(self.arrays.feature)

    @property
    def threshold(self) -> Array:
        """`x <= threshold` goes left; -2 at a leaf, NaN at a category split."""
        return _read_only(self.arrays.threshold)

    @property
    def children(self) -> Array:
        """Node i's children are the nodes from children[i] up to children[i + 1]."""
        return _read_only(self.arrays.children)

    @property
    def missing_go_to_left(self) -> Array:
        return _read_only(self.arrays.missing_go_to_left)

    @property
    def node_count(self) -> int:
        return len(self.feature)

    capacity = node_count

    @property
    def n_leaves(self) -> int:
        return len(self.arrays.leaf_rows)

    @property
    def n_classes(self) -> Array:
        return np.array(self.target_slots, np.intp)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    @property
    def has_classes(self) -> bool:
        """Whether leaves list their classes, as those of a classifier of one target do."""
        return len(self.arrays.leaf_sizes) > 0

    @property
    def max_depth(self) -> int:
        depth, level_end = 0, 1
        while level_end < self.node_count:
            depth, level_end = depth + 1, self.arrays.children[level_end]
        return depth

    @_derived
    def children_left(self) -> Array:
        if np.diff(self.children).max() > 2:
            raise ValueError("this tree has multiway splits; node i's children are range(children[i], children[i + 1])")
        return np.where(self.feature == LEAF, NO_CHILD, self.children[:-1]).astype(np.intp)

    @_derived
    def children_right(self) -> Array:
        return np.where(self.feature == LEAF, NO_CHILD, self.children_left + 1)

    @_derived
    def n_node_samples(self) -> Array:
        return self.sum_below(self.leaves(), self.arrays.leaf_rows).astype(np.intp)

    @_derived
    def weighted_n_node_samples(self) -> Array:
        return self._weights()

    def _by_target(self) -> list[Array]:
        """Each target's columns of `slot_values`."""
        return [self.slot_values[:, start:stop] for start, stop in pairwise(accumulate(self.target_slots, initial=0))]

    @_derived
    def value(self) -> Array:
        """[nodes, targets, classes] of class fractions, or [nodes, targets, 1] of means or medians."""
        if min(self.target_slots) == self.max_n_classes:
            return self.slot_values.reshape(self.node_count, self.n_outputs, -1)
        padded = np.zeros((self.node_count, self.n_outputs, self.max_n_classes))
        for target, own in enumerate(self._by_target()):
            padded[:, target, : own.shape[1]] = own
        return padded

    @_derived
    def slot_values(self) -> Array:
        """The same as [nodes, slots]. An empty leaf has its parent's."""
        if self.stores_nodes:
            values, leaves = np.empty((self.node_count, self.slots)), self.feature == LEAF
            values[leaves] = self.arrays.leaf_means.reshape(-1, self.slots)
            values[~leaves] = self.arrays.split_values.reshape(-1, self.slots)
            return values
        weights = self.weighted_n_node_samples
        if self.has_classes:
            what = f"the values of {self.node_count:,} nodes and {self.max_n_classes:,} classes"
            require_memory(
                8 * self.node_count * self.max_n_classes, what, "read `arrays`, which lists each leaf's classes"
            )
            fractions = np.zeros((self.node_count, self.slots))
            for slot, nodes, class_weights in self.class_weights():
                fractions[nodes, slot] = class_weights / weights[nodes]
            return fractions[self.stand_ins()] if self.fractional else fractions
        moments = self.moments(weights)
        means = np.ldexp(moments.means, moments.exponent)
        means[self.leaves()] = self.arrays.leaf_means
        return means[:, None]

    @_derived
    def impurity(self) -> Array:
        with np.errstate(over="ignore"):
            return np.ldexp(*self._impurity(self.weighted_n_node_samples))

    def leaves(self) -> Array:
        """The node of each leaf."""
        return np.flatnonzero(self.feature == LEAF)

    def parents(self) -> Array:
        """Each node's parent; -1 at the root."""
        return np.r_[-1, np.repeat(np.arange(self.node_count), np.diff(self.children))]

    def weight_nodes(self) -> Array:
        """The node of each of `arrays.leaf_weights`."""
        return np.repeat(self.leaves(), self.arrays.leaf_sizes) if self.has_classes else self.leaves()

    def stand_ins(self) -> Array:
        """The node whose value each node has: itself, or the parent of an empty leaf."""
        nodes = np.arange(self.node_count)
        return np.where(self.weighted_n_node_samples > 0, nodes, self.parents()) if self.fractional else nodes

    def class_weights(self) -> Iterator[tuple[int, Array, Array]]:
        """(class, the nodes that have it, its weight in each), one at a time: together they may not fit in memory."""
        classes, parents = self.arrays.leaf_classes, self.parents()
        order, counts = np.argsort(classes, kind="stable"), np.bincount(classes)
        leaves, weights = self.weight_nodes()[order], self.arrays.leaf_weights[order]
        slots = np.flatnonzero(counts)
        starts = np.r_[0, np.cumsum(counts[slots])]
        capacity = 2 * self.node_count
        while len(slots):
            nodes, sums = np.empty(capacity, np.int64), np.empty(capacity)
            offsets = np.zeros(len(starts), np.int64)
            done = sum_up_sparse(parents, leaves, weights, starts, nodes, sums, offsets[1:])
            for slot, (start, stop) in zip(slots[:done].tolist(), pairwise(offsets[: done + 1].tolist()), strict=True):
                yield slot, nodes[start:stop], sums[start:stop]
            slots, starts = slots[done:], starts[done:]

    def predictions(self) -> Array:
        """What each node would predict as a leaf: its mean, or the index of its heaviest class, the first on a tie.

        With several targets that is [nodes, targets], and a class goes by its slot.
        """
        if not self.classifies:
            return self.slot_values if self.n_outputs > 1 else self.slot_values[:, 0]
        if self.n_outputs > 1:
            return self.value.argmax(axis=2) + np.cumsum([0, *self.target_slots[:-1]])
        leaders, heaviest = np.zeros(self.node_count, np.int64), np.zeros(self.node_count)
        tolerance = FRACTION_TIE * self.fractional * self.weighted_n_node_samples
        for slot, nodes, weights in self.class_weights():
            ahead = weights > heaviest[nodes] + tolerance[nodes]
            leaders[nodes[ahead]], heaviest[nodes[ahead]] = slot, weights[ahead]
        return leaders[self.stand_ins()]

    def errors(self) -> Array:
        """Each node's training errors as a leaf: the weight outside its heaviest class, or its total loss."""
        if not self.classifies:
            return self.weighted_n_node_samples * self.impurity
        if self.n_outputs > 1:
            return self.weighted_n_node_samples * (1 - self.value.max(axis=2)).mean(axis=1)
        heaviest = np.zeros(self.node_count)
        for _, nodes, weights in self.class_weights():
            heaviest[nodes] = np.maximum(heaviest[nodes], weights)
        return self.weighted_n_node_samples - heaviest

    def branch_codes(self) -> Array:
        """In a multiway tree, the category that leads to each node. It is -1 for missing values and thresholds."""
        codes = np.full(self.node_count, -1, np.int32)
        splits = self._category_splits
        offsets = self.arrays.category_offsets
        firsts = self.children[splits] + self.missing_go_to_left[splits]
        codes[np.arange(offsets[-1]) + np.repeat(firsts - offsets[:-1], np.diff(offsets))] = self.arrays.categories
        return codes

    def listed_categories(self, node: int) -> Array:
        """Return the category codes that a categorical split sends the opposite way from missing values. At a multiway
        split they are the codes of its branches, which follow one for missing values if `missing_go_to_left`.
        """
        if not np.isnan(self.threshold[node]):
            raise ValueError(f"node {node} is not a categorical split")
        split = np.searchsorted(self._category_splits, node)
        return self.arrays.categories[slice(*self.arrays.category_offsets[split : split + 2])]

    def compute_node_depths(self) -> Array:
        """Return the depth of each node. As in scikit-learn, the root's is 1."""
        depths = np.ones(self.node_count, np.int64)
        find_depths(self.arrays.children, depths)
        return depths

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        """Return each feature's weighted decrease in impurity. With `normalize`, they sum to 1."""
        weights = self._weights()
        impurity, exponent = self._impurity(weights)
        costs = weights / weights[0] * impurity
        splits = np.flatnonzero(self.feature != LEAF)
        drops = costs[splits] - np.add.reduceat(costs, self.children[splits]) if len(splits) else costs[:0]
        importances = np.bincount(self.feature[splits], np.maximum(drops, 0), self.n_features).astype(np.float64)
        if not normalize:
            return np.ldexp(importances, exponent)
        return importances / importances.sum() if importances.any() else importances

    def moments(self, weights: Array) -> Moments:
        """Each node's mean and variance, given its weight."""
        leaves, parents = self.leaves(), self.parents()[1:]
        fractions = weights / weights[0]
        if fractions.min() < MIN_WEIGHT_FRACTION:
            fractions = self.sum_below(leaves, np.maximum(fractions[leaves], MIN_WEIGHT_FRACTION))
        exponent = int(np.frexp(max(np.abs(self.arrays.leaf_means).max(), self.arrays.leaf_deviations.max()))[1])
        leaf_means = np.ldexp(self.arrays.leaf_means, -exponent)
        means = self.sum_below(leaves, fractions[leaves] * leaf_means) / fractions
        means[leaves] = leaf_means
        # A node's squares are its children's, and those of their means around its own: nothing cancels.
        between = fractions[1:] * (means[1:] - means[parents]) ** 2
        squares = np.bincount(parents, between, self.node_count).astype(np.float64)
        squares[leaves] = fractions[leaves] * np.ldexp(self.arrays.leaf_deviations, -exponent) ** 2
        sum_up(self.arrays.children, squares)
        return Moments(means, squares / fractions, exponent)

    @_derived
    def _category_splits(self) -> Array:
        return np.flatnonzero(np.isnan(self.threshold))

    def sum_below(self, nodes: Array, values: Array) -> Array:
        """For each node, the sum of the values given at or below it."""
        sums = np.bincount(nodes, values, self.node_count)
        sum_up(self.arrays.children, sums)
        return sums

    def _weights(self) -> Array:
        return self.sum_below(self.weight_nodes(), self.arrays.leaf_weights)

    def _impurity(self, weights: Array) -> tuple[Array, int]:
        """Each node's impurity divided by 2^exponent, and that exponent."""
        if self.stores_nodes:
            exponent, power = int(np.frexp(self.arrays.impurities.max())[1]), 1 + (self.criterion == "squared_error")
            return np.ldexp(self.arrays.impurities, -exponent) ** power, power * exponent
        if not self.has_classes:
            moments = self.moments(weights)
            return moments.variances, 2 * moments.exponent
        impurity = np.zeros(self.node_count)
        for _, nodes, class_weights in self.class_weights():
            fraction = class_weights / weights[nodes]
            impurity[nodes] += fraction * (
                1 - fraction if self.criterion == "gini" else -np.log2(fraction + (fraction == 0))
            )
        return impurity, 0


def with_node_statistics(arrays: TreeArrays, values: Array, impurities: Array) -> TreeArrays:
    """The arrays of a tree that stores these [nodes, slots] values, and impurities as TreeArrays has them."""
    leaves = arrays.feature == LEAF
    return arrays._replace(
        leaf_sizes=np.empty(0, np.uint16),
        leaf_classes=np.empty(0, np.uint16),
        leaf_means=values[leaves].reshape(-1),
        leaf_deviations=np.empty(0),
        split_values=values[~leaves].reshape(-1),
        impurities=impurities,
    )
