"""A fitted tree with only binary splits, which every export starts from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..data.schema import Schema
from ..kernels.contract import LEAF, Array
from ..model.flat_tree import NO_CHILD
from ..model.router import make_router
from ..model.tree import Tree

LONGEST_CHAIN = 16  # a split with more branches is bisected first, so that paths grow with their logarithm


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
    values: Array  # [leaves, slots], in the order of their nodes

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


class _SplitChains:
    """Rewrites multiway splits as chains of binary ones. An added node is a copy of its split, and has its value."""

    def __init__(self, tree: Tree, schema: Schema) -> None:
        self.tree, self.schema = tree, schema
        self.router = make_router(tree)
        self.origins = list(range(tree.node_count))
        self.weights = tree.weighted_n_node_samples.tolist()
        self.splits: dict[int, tuple[list[int], int, int]] = {}  # the codes that go left, and both children
        for node in np.flatnonzero(np.isnan(tree.threshold)).tolist():
            self._chain(node)

    def _add(self, origin: int, weight: float) -> int:
        self.origins.append(origin)
        self.weights.append(weight)
        return len(self.origins) - 1

    def _branches(self, node: int) -> Iterator[_Branch]:
        """A split's branches, of which the last takes missing values. A row that matches none ends at an added leaf."""
        children = range(*self.tree.children[node : node + 2])
        codes, missing = self.router.codes, self.router.missing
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
            cut = 1 if len(branches) <= LONGEST_CHAIN else len(branches) // 2
            sides = []
            for group in (branches[:cut], branches[cut:]):
                if len(group) == 1:
                    sides.append(group[0].node)
                else:
                    sides.append(self._add(split, sum(self.weights[branch.node] for branch in group)))
                    pending.append((sides[-1], group))
            self.splits[node] = sorted(code for branch in branches[:cut] for code in branch.codes), sides[0], sides[1]


def _from_multiway(tree: Tree, schema: Schema, values: Array) -> BinaryTree:
    chains = _SplitChains(tree, schema)
    origins = np.array(chains.origins)
    feature, threshold, first = tree.feature[origins], tree.threshold[origins], tree.children[origins]
    missing_left = (chains.router.missing[origins] == first) & ~np.isnan(threshold)
    left, right = first.copy(), first + 1
    sizes = np.zeros(len(origins), np.int64)
    feature[tree.node_count :] = LEAF
    for node, (codes, *sides) in chains.splits.items():
        feature[node], sizes[node] = tree.feature[origins[node]], len(codes)
        left[node], right[node] = sides
    listed = np.array([code for node in sorted(chains.splits) for code in chains.splits[node][0]], np.uint16)
    offsets = np.r_[0, np.cumsum(sizes)]
    weight = np.array(chains.weights)
    return BinaryTree(feature, threshold, missing_left, left, right, offsets, listed, weight, values[origins])


def _from_binary(tree: Tree, values: Array) -> BinaryTree:
    by_category, missing_left = np.isnan(tree.threshold), tree.missing_go_to_left == 1
    swapped = by_category & missing_left
    first = tree.children[:-1]
    sizes = np.zeros(tree.node_count, np.int64)
    sizes[by_category] = np.diff(tree.arrays.category_offsets)
    return BinaryTree(
        *(tree.feature, tree.threshold, missing_left & ~by_category, first + swapped, first + ~swapped),
        *(np.r_[0, np.cumsum(sizes)], tree.arrays.categories, tree.weighted_n_node_samples, values),
    )


def as_binary(tree: Tree, schema: Schema, rate: float) -> BinaryTree:
    """The tree with its values times `rate`. A row that a fractional tree would divide takes the heaviest branch."""
    tree = tree.with_arrays(tree.arrays)  # so that what is derived here does not stay on the model
    values = tree.slot_values
    binary = _from_multiway(tree, schema, values) if tree.multiway else _from_binary(tree, values)
    leaves = binary.is_leaf
    return binary._replace(
        threshold=np.where(leaves, 0.0, binary.threshold),
        missing_left=binary.missing_left & ~leaves,
        left=np.where(leaves, NO_CHILD, binary.left),
        right=np.where(leaves, NO_CHILD, binary.right),
        values=rate * binary.values[leaves],
    )
