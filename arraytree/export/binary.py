"""The one walk that every export shares: a fitted tree as binary splits alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..data.schema import Schema
from ..kernels.contract import LEAF, Array
from ..model.flat_tree import NO_CHILD
from ..model.router import make_router
from ..model.tree import Tree

LONGEST_CHAIN = 16  # more branches are halved first, so that a row's way grows with their logarithm


class BinaryTree(NamedTuple):
    """A row goes left if `x <= threshold` or, where the threshold is NaN, if the node lists its code.

    No list takes a missing value. The tree's own nodes keep their numbers, and those that a chain adds follow.
    """

    feature: Array  # [nodes]; LEAF at a leaf
    threshold: Array
    missing_left: Array
    left: Array  # NO_CHILD at a leaf
    right: Array
    code_offsets: Array  # [nodes + 1]: node i lists codes[code_offsets[i] : code_offsets[i + 1]]
    codes: Array
    weight: Array  # of the training rows
    values: Array  # [leaves, classes or 1], in the order of their nodes

    @property
    def is_leaf(self) -> Array:
        return self.feature == LEAF

    def listed(self, node: int) -> list[int]:
        return self.codes[self.code_offsets[node] : self.code_offsets[node + 1]].tolist()

    def distinct_values(self) -> tuple[Array, Array]:
        """The distinct rows of `values`, and which of them each leaf has."""
        rows = np.ascontiguousarray(self.values).view(f"V{self.values[0].nbytes}")[:, 0]
        _, firsts, numbers = np.unique(rows, return_index=True, return_inverse=True)
        return self.values[firsts], numbers


class _Branch(NamedTuple):
    codes: list[int]
    node: int


class _Chains:
    """Writes multiway splits over as binary ones. An added node copies the split, and so ends with its value."""

    def __init__(self, tree: Tree, schema: Schema) -> None:
        self.tree, self.schema, self.router = tree, schema, make_router(tree)
        self.origins, self.weights = list(range(tree.node_count)), tree.weighted_n_node_samples.tolist()
        self.splits: dict[int, tuple[list[int], int, int]] = {}  # the codes that go left, and both children
        for node in np.flatnonzero(np.isnan(tree.threshold)).tolist():
            self._chain(node)

    def _add(self, origin: int, weight: float) -> int:
        self.origins.append(origin)
        self.weights.append(weight)
        return len(self.origins) - 1

    def _branches(self, node: int) -> Iterator[_Branch]:
        """The last takes missing values. A row that has no branch stops, at a leaf added for it."""
        children, codes, missing = range(*self.tree.children[node : node + 2]), self.router.codes, self.router.missing
        yield from (_Branch([int(codes[child])], child) for child in children if child != missing[node])
        if missing[node] not in children:
            yield _Branch([], self._add(node, 0.0))
            return
        others = np.setdiff1d(np.arange(len(self.schema.categories[self.tree.feature[node]])), codes[children])
        if len(others):
            yield _Branch(others.tolist(), self._add(node, 0.0))
        yield _Branch([], int(missing[node]))

    def _chain(self, split: int) -> None:
        pending = [(split, list(self._branches(split)))]
        while pending:
            node, branches = pending.pop()
            cut, sides = 1 if len(branches) <= LONGEST_CHAIN else len(branches) // 2, []
            for part in (branches[:cut], branches[cut:]):
                if len(part) == 1:
                    sides.append(part[0].node)
                else:
                    sides.append(self._add(split, sum(self.weights[branch.node] for branch in part)))
                    pending.append((sides[-1], part))
            self.splits[node] = sorted(code for branch in branches[:cut] for code in branch.codes), sides[0], sides[1]


def _from_multiway(tree: Tree, schema: Schema, values: Array) -> BinaryTree:
    chains = _Chains(tree, schema)
    origins, added = np.array(chains.origins), slice(tree.node_count, None)
    feature, threshold, first = tree.feature[origins], tree.threshold[origins], tree.children[origins]
    missing_left = (chains.router.missing[origins] == first) & ~np.isnan(threshold)
    left, right, sizes = first.copy(), first + 1, np.zeros(len(origins), np.int64)
    feature[added] = LEAF
    for node, (codes, *sides) in chains.splits.items():
        feature[node], sizes[node] = tree.feature[origins[node]], len(codes)
        left[node], right[node] = sides
    listed = np.array([code for node in sorted(chains.splits) for code in chains.splits[node][0]], np.uint16)
    offsets, weight = np.r_[0, np.cumsum(sizes)], np.array(chains.weights)
    return BinaryTree(feature, threshold, missing_left, left, right, offsets, listed, weight, values[origins])


def _from_binary(tree: Tree, values: Array) -> BinaryTree:
    by_category, missing_left = np.isnan(tree.threshold), tree.missing_go_to_left == 1
    swapped, first = by_category & missing_left, tree.children[:-1]
    sizes = np.zeros(tree.node_count, np.int64)
    sizes[by_category] = np.diff(tree.arrays.category_offsets)
    return BinaryTree(
        *(tree.feature, tree.threshold, missing_left & ~by_category, first + swapped, first + ~swapped),
        *(np.r_[0, np.cumsum(sizes)], tree.arrays.categories, tree.weighted_n_node_samples, values),
    )


def as_binary(tree: Tree, schema: Schema, rate: float) -> BinaryTree:
    """The tree with its values times `rate`. Where C4.5 would share a row, it takes the heaviest branch."""
    tree = tree.with_arrays(tree.arrays)  # so that what is derived here does not stay on the model
    values = tree.value[:, 0]
    walked = _from_multiway(tree, schema, values) if tree.multiway else _from_binary(tree, values)
    leaves = walked.is_leaf
    return walked._replace(
        threshold=np.where(leaves, 0.0, walked.threshold),
        missing_left=walked.missing_left & ~leaves,
        left=np.where(leaves, NO_CHILD, walked.left),
        right=np.where(leaves, NO_CHILD, walked.right),
        values=rate * walked.values[leaves],
    )
