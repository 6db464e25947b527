"""Trees as the arrays of a model file, and back. Kernels check no index, so reading checks them all."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..data.schema import Schema
from ..kernels.contract import LEAF, MAX_BINS, MAX_ROWS, Array
from ..kernels.host.assemble import TreeArrays
from .flat_tree import BINARY, FRACTIONAL

_INTEGER_ARRAYS = (
    "node_counts",
    "branches",
    "feature",
    "missing_go_to_left",
    "category_sizes",
    "categories",
    "leaf_rows",
    "leaf_sizes",
    "leaf_classes",
)
_FLOAT_ARRAYS = ("threshold", "leaf_weights", "leaf_means", "leaf_deviations")
_NODE_ARRAYS = ("split_values", "impurities")  # a file has these only if its trees store every node's statistics


def _narrowest(values: Array) -> Array:
    """Whole numbers from 0 up, in the smallest unsigned type that holds them. Others stay as they are."""
    if values.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            integers = values.astype(np.uint32)
        if np.signbit(values).any() or (integers != values).any():
            return values
        values = integers
    return values.astype(np.min_scalar_type(values.max(initial=0)), copy=False)


def _stored(tree: TreeArrays) -> dict[str, Array]:
    splits = tree.feature != LEAF
    return tree._asdict() | {
        "node_counts": np.array([len(splits)]),
        "branches": np.diff(tree.children),
        "feature": tree.feature[splits],
        "threshold": tree.threshold[splits & ~np.isnan(tree.threshold)],
        "missing_go_to_left": tree.missing_go_to_left[splits],
        "category_sizes": np.diff(tree.category_offsets),
    }


def to_tensors(trees: list[TreeArrays]) -> dict[str, Array]:
    names = _INTEGER_ARRAYS + _FLOAT_ARRAYS + _NODE_ARRAYS * bool(len(trees[0].impurities))
    by_tree: dict[str, list[Array]] = {name: [] for name in names}
    for stored in map(_stored, trees):
        for name, arrays in by_tree.items():
            arrays.append(_narrowest(stored[name]))
    return {name: np.concatenate(by_tree.pop(name)) for name in names}


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


class _TensorReader:
    """Hands out each array of the file, one chunk after another."""

    def __init__(self, tensors: dict[str, Array], stores_nodes: bool) -> None:
        names = _INTEGER_ARRAYS + _FLOAT_ARRAYS + _NODE_ARRAYS * stores_nodes
        for name in names:
            _require(name in tensors, f"the array {name!r} is absent")
            array = tensors[name]
            known_type = array.dtype.str[1:] in ("u1", "u2", "u4") or (
                name not in _INTEGER_ARRAYS and array.dtype == np.float64
            )
            _require(known_type and array.ndim == 1, f"{name!r} has the wrong type or shape")
        self.rest = {name: tensors[name] for name in names}

    def take(self, name: str, count: int, dtype: type, low: float = -np.inf, high: float = np.inf) -> Array:
        """The next `count` values, which must lie in [low, high]. NaN does not."""
        chunk, self.rest[name] = self.rest[name][:count], self.rest[name][count:]
        _require(len(chunk) == count, f"{name!r} is too short")
        _require(count == 0 or (chunk.min() >= low and chunk.max() <= high), f"{name!r} has a value out of range")
        return chunk.astype(dtype)


def _ascending_runs(values: Array, sizes: Array) -> bool:
    rising = values[1:] > values[:-1]
    rising[np.cumsum(sizes[sizes > 0], dtype=np.int64)[:-1] - 1] = True
    return bool(rising.all())


class TreeForm(NamedTuple):
    """What a file's header says of all its trees."""

    branching: str
    classes: int  # that leaves list; 0 if they list none
    stored_slots: int  # the values that every node stores; 0 if only leaves store statistics


def _read_tree(reader: _TensorReader, nodes: int, category_counts: Array, form: TreeForm) -> TreeArrays:
    """category_counts: for each column, its categories, or -1 if it is numeric."""
    branching, classes, stored_slots = form
    branches = reader.take("branches", nodes, np.int64, 0, MAX_BINS + 1)
    children = np.cumsum(np.r_[1, branches])
    splits = branches > 0
    # Each node after the root is then the child of exactly one earlier node.
    connected = children[-1] == nodes and (children[:-1] > np.arange(nodes)).all()
    _require(connected and not (branches == 1).any(), "'branches' does not describe a tree")
    split_count = int(splits.sum())
    leaves = nodes - split_count

    tested = reader.take("feature", split_count, np.int32, 0, len(category_counts) - 1)
    limits = category_counts[tested]
    cuts = np.full(split_count, np.nan)
    cuts[limits < 0] = reader.take("threshold", int((limits < 0).sum()), np.float64)
    feature, threshold = np.full(nodes, LEAF, np.int32), np.full(nodes, float(LEAF))
    missing_left = np.zeros(nodes, np.uint8)
    feature[splits], threshold[splits] = tested, cuts
    missing_left[splits] = reader.take("missing_go_to_left", split_count, np.uint8, 0, 1)

    limits = limits[limits >= 0]
    set_sizes = reader.take("category_sizes", len(limits), np.int64, 1, 65_535)
    codes = reader.take("categories", int(set_sizes.sum()), np.uint16, 0, 65_534)
    known_codes = (codes < np.repeat(limits, set_sizes)).all()
    _require(known_codes and _ascending_runs(codes, set_sizes), "'categories' has unknown or unordered codes")
    expected = 2 * splits
    by_category = np.isnan(threshold)
    if branching != BINARY:
        expected[by_category] = set_sizes + missing_left[by_category]
    _require((branches == expected).all(), "'branches' does not match the splits")

    minimum = int(branching != FRACTIONAL)  # the fewest rows and classes in a leaf; a symmetric tree's may be empty
    leaf_sizes = reader.take("leaf_sizes", leaves if classes else 0, np.uint16, minimum, classes)
    if branching == FRACTIONAL:
        filled = splits.astype(np.int64)
        filled[~splits] = leaf_sizes
        _require(filled[0] and np.diff(np.cumsum(filled)[children - 1])[splits].all(), "a split has no rows")
    leaf_classes = reader.take("leaf_classes", int(leaf_sizes.sum()), np.uint16, 0, classes - 1)
    _require(_ascending_runs(leaf_classes, leaf_sizes), "'leaf_classes' has unordered classes")
    largest = np.finfo(np.float64).max
    regression_leaves = 0 if classes else leaves
    tree = TreeArrays(
        feature=feature,
        threshold=threshold,
        children=children.astype(np.int32),
        missing_go_to_left=missing_left,
        category_offsets=np.r_[0, np.cumsum(set_sizes)],
        categories=codes,
        leaf_rows=reader.take("leaf_rows", leaves, np.int32, minimum if classes else 0, MAX_ROWS),
        leaf_sizes=leaf_sizes,
        leaf_classes=leaf_classes,
        leaf_weights=reader.take("leaf_weights", len(leaf_classes) or leaves, np.float64, 5e-324, largest),
        leaf_means=reader.take("leaf_means", regression_leaves * (stored_slots or 1), np.float64, -largest, largest),
        leaf_deviations=reader.take(
            "leaf_deviations", 0 if stored_slots else regression_leaves, np.float64, 0, largest
        ),
    )
    if stored_slots:
        tree = tree._replace(
            split_values=reader.take("split_values", split_count * stored_slots, np.float64, -largest, largest),
            impurities=reader.take("impurities", nodes, np.float64, 0, largest),
        )
    with np.errstate(over="ignore"):
        _require(tree.leaf_weights.sum() <= largest, "'leaf_weights' add up to more than a float64 can hold")
    _require(tree.leaf_rows.sum(dtype=np.int64) <= MAX_ROWS, "'leaf_rows' add up to more than a table can have")
    return tree


def from_tensors(tensors: dict[str, Array], trees: int, schema: Schema, form: TreeForm) -> Iterator[TreeArrays]:
    """Raises ValueError unless the arrays hold exactly this many sound trees."""
    reader = _TensorReader(tensors, form.stored_slots > 0)
    category_counts = np.full(len(schema.kinds), -1)
    for column, categories in schema.categories.items():
        category_counts[column] = len(categories)
    for nodes in reader.take("node_counts", trees, np.int64, 1, 2 * MAX_ROWS - 1).tolist():
        yield _read_tree(reader, nodes, category_counts, form)
    for name, rest in reader.rest.items():
        _require(len(rest) == 0, f"{name!r} is too long")
