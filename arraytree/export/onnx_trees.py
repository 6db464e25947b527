"""Trees as ONNX's TreeEnsemble, and the sums of their values."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..kernels.contract import Array
from .binary import BinaryTree
from .export_model import ExportModel
from .onnx_columns import FIRST_CODE
from .onnx_graph import ML, OnnxGraph

_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6
_TENSORS = ("nodes_modes", "nodes_splits", "membership_values", "leaf_weights")  # the others are lists of integers


def _with_a_split(tree: BinaryTree) -> BinaryTree:
    """Split a lone leaf in two equal ones. ONNX lets both branches share a leaf, but onnxruntime misreads that."""
    if len(tree.feature) > 1:
        return tree
    nodes = np.zeros(3, np.int64)
    return tree._replace(
        feature=np.r_[0, tree.feature, tree.feature],
        threshold=tree.threshold[nodes],
        missing_left=tree.missing_left[nodes],
        left=nodes + 1,
        right=nodes + 2,
        code_offsets=np.r_[0, nodes],
        values=tree.values[[0, 0]],
    )


def _attributes(target: int, tree: BinaryTree, first_split: int, first_leaf: int) -> dict[str, Array]:
    """TreeEnsemble numbers splits and leaves separately, each across all the trees."""
    leaves, splits = tree.is_leaf, ~tree.is_leaf
    ids = np.where(leaves, first_leaf + np.cumsum(leaves), first_split + np.cumsum(splits)) - 1
    by_category = np.isnan(tree.threshold)
    left, right = tree.left[splits], tree.right[splits]
    weights = tree.values[:, 0]
    if ids[left[0]] == ids[right[0]]:  # a leaf and a split, but onnxruntime 1.23 takes the root for a lone leaf
        ids[leaves], weights = np.roll(ids[leaves], 1), np.roll(weights, -1)
    return {
        "tree_roots": ids[:1],
        "nodes_featureids": tree.feature[splits],
        "nodes_modes": np.where(by_category, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8)[splits],
        "nodes_splits": np.where(by_category, 0.0, tree.threshold)[splits],
        "nodes_missing_value_tracks_true": tree.missing_left[splits].astype(np.uint8),
        "nodes_truenodeids": ids[left],
        "nodes_trueleafs": leaves[left].astype(np.uint8),
        "nodes_falsenodeids": ids[right],
        "nodes_falseleafs": leaves[right].astype(np.uint8),
        "membership_values": np.insert(tree.codes + np.float64(FIRST_CODE), tree.code_offsets[1:][by_category], np.nan),
        "leaf_targetids": np.full(len(tree.values), target),
        "leaf_weights": weights,
    }


def _tree_ensemble(graph: OnnxGraph, matrix: str, trees: Iterable[tuple[int, BinaryTree]], targets: int) -> str:
    """[rows, targets]: each tree adds its leaf's one value to its target."""
    by_tree = []
    splits = leaves = 0
    for target, given in trees:
        tree = _with_a_split(given)
        by_tree.append(_attributes(target, tree, splits, leaves))
        splits += len(tree.values) - 1
        leaves += len(tree.values)
    attributes = {}
    for name in by_tree[0]:
        array = np.concatenate([arrays[name] for arrays in by_tree])
        if name not in _TENSORS:  # an integer takes a byte of tag, and one for every 7 bits
            graph.count_bytes(len(array) * (2 + int(array.max()).bit_length() // 7))
            attributes[name] = array.tolist()
        elif len(array):
            attributes[name] = graph.tensor(array)
    return graph.apply("TreeEnsemble", matrix, domain=ML, n_targets=targets, **attributes)


def _class_sums(graph: OnnxGraph, matrix: str, exported: ExportModel) -> str:
    """A leaf of TreeEnsemble holds one number, so it holds its row in a table of class fractions.

    A Scan adds those rows in the model's order, on which a tie between classes depends.
    """
    table: list[Array] = []

    def numbered() -> Iterator[tuple[int, BinaryTree]]:
        first = 0
        for number, (_, tree) in enumerate(exported.trees()):
            distinct, rows = tree.distinct_values()
            yield number, tree._replace(values=(first + rows[:, None]).astype(np.float64))
            table.append(distinct)
            first += len(distinct)

    rows = graph.cast(_tree_ensemble(graph, matrix, numbered(), exported.count), np.int64)
    fractions = graph.constant(np.concatenate(table))
    if exported.count == 1:
        return graph.apply("Gather", fractions, graph.apply("Squeeze", rows, graph.constant([1])))
    body = OnnxGraph(graph.names)
    sums = body.input(body.names.new("sums"), np.float64, exported.width)
    row = body.names.new("row")
    added = body.apply("Add", sums, body.apply("Gather", fractions, body.input(row, np.int64)))
    body.output("next_sums", added, np.float64, exported.width)
    shape = graph.apply("Concat", graph.apply("Shape", matrix, end=1), graph.constant([exported.width]), axis=0)
    zeros = graph.apply("ConstantOfShape", shape, value=graph.tensor([0.0]))
    return graph.apply("Scan", zeros, graph.apply("Transpose", rows), body=body.finish("add_tree"), num_scan_inputs=1)


def add_trees(graph: OnnxGraph, matrix: str, exported: ExportModel) -> str:
    """[rows, scores]: the sums of each row's leaves."""
    if exported.width > 1:
        return _class_sums(graph, matrix, exported)
    return _tree_ensemble(graph, matrix, exported.trees(), exported.scores)
