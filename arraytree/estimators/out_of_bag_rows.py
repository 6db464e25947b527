"""Finding the rows that each tree of a forest left out, and proving that they are the right ones.

A bootstrap is a function of the tree's seed and the rows' weights, so it can be drawn again, for a loaded model too.
The drawn rows must then fill each leaf as it was filled at fit. That fails for other rows, another order, other
targets or weights, changed parameters, and trees from another fit.
"""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Dataset, make_dataset, recode
from ..data.inputs import as_input
from ..data.row_values import RowValues
from ..data.tables import by_rows
from ..data.targets import read_labels
from ..data.weights import class_weights_by_row
from ..kernels.arrays import as_cupy, to_host
from ..kernels.contract import Array, Device, PackedForest, Sampling
from ..kernels.host.pack import pack_forest
from ..kernels.threads import slices
from ..model.monotone import clip_leaf_values
from ..model.tree import Tree
from ..train.forest import plan_sampling
from ..train.out_of_bag import TREES_AT_ONCE
from ..train.split_params import read_monotonic_cst
from .forest import Forest

GROUP_WALKS = 1 << 24  # bounds the (row, tree) pairs whose leaves are in memory
SPREAD_ERROR, SIZE_ERROR = 1e-6, 1e-9  # a leaf's mean may be off by these fractions of the targets' range and size
ADVICE = (
    "pass the X, y and sample_weight of its fit, in the same order and with max_samples and class_weight unchanged; "
    "for other rows, use sklearn.inspection.permutation_importance"
)


class OutOfBag(NamedTuple):
    number: int  # of the tree
    packed: PackedForest  # that tree alone
    left_out: Array  # rows of the Dataset


def read_training_rows(model: Forest, backend: Device, X: Any, y: Any, sample_weight: Any) -> tuple[Dataset, Sampling]:
    """The rows as the forest's fit read them, on the host, and how it drew from them."""
    if not model.bootstrap:
        raise ValueError(
            f"this {type(model).__name__} has bootstrap=False, so no row is out of bag; fit it with bootstrap=True, "
            "or use sklearn.inspection.permutation_importance on held-out rows"
        )
    if model.n_outputs_ > 1:
        raise ValueError("a forest of several targets is not supported; use sklearn.inspection.permutation_importance")
    source, y = as_input(to_host(as_cupy(X))), to_host(as_cupy(y))
    with warnings.catch_warnings(action="ignore"):  # the fit gave them
        if model._classification and y is not None:
            recode(*read_labels(y, source.shape[0]), model.classes_, "the forest never saw the class {!r}; " + ADVICE)
        config = model._data_config(model._class_weight(), model._ensemble())
        dataset = make_dataset(source, RowValues(y, sample_weight), config, backend)
    return dataset._replace(table=by_rows(dataset.table)), plan_sampling(
        dataset, model._forest_config("", np.arange(0))
    )


def _has_targets(tree: Tree, reached: Array, targets: Array, weights: Array, monotonic_cst: Array | None) -> bool:
    """Whether the drawn rows, which reach these nodes, give each leaf its mean: of targets, or of class indices."""
    leaves, stored = tree.leaves(), tree.arrays.leaf_means
    if tree.has_classes:
        nodes, own = tree.weight_nodes(), tree.arrays.leaf_weights
        stored = np.bincount(nodes, own * tree.arrays.leaf_classes)[leaves] / np.bincount(nodes, own)[leaves]
    halves, fractions = targets / 2, weights / weights.sum()  # so that no sum or difference overflows
    means = tree.sum_below(reached, fractions * halves) / tree.sum_below(reached, fractions)
    found = means[leaves] if monotonic_cst is None else clip_leaf_values(tree.arrays, monotonic_cst, means)
    slack = SPREAD_ERROR * np.ptp(halves) + SIZE_ERROR * np.abs(halves).max()
    return bool(np.abs(found - stored / 2).max() <= slack)


def find_out_of_bag(model: Forest, backend: Device, dataset: Dataset, sampling: Sampling) -> Iterator[list[OutOfBag]]:
    """A few trees at a time."""
    trees, seeds = model._trees(), np.array(model._ensemble().seeds, np.int64)
    monotonic_cst = read_monotonic_cst(model.monotonic_cst, dataset)
    slots = trees[0].slots
    # Once pruning has merged leaves that monotonic_cst moved, their means no longer follow from the targets.
    blurred = monotonic_cst is not None and (model.ccp_alpha > 0 or model.ccp_risk == "error")
    blurred |= trees[0].criterion == "absolute_error"  # whose leaves have medians
    doubt = "" if monotonic_cst is None else ", or was merged by pruned_on after monotonic_cst moved its leaves"

    def check(item: tuple[int, Array, Array]) -> OutOfBag:
        number, counts, reached = item
        tree, drawn = trees[number], np.flatnonzero(counts)
        reached, targets, weights = reached[drawn], dataset.targets[drawn], counts[drawn].astype(np.float64)
        if not np.array_equal(np.bincount(reached, None, tree.node_count)[tree.leaves()], tree.arrays.leaf_rows):
            raise ValueError(f"tree {number} of the forest was grown on other rows or weights than these; {ADVICE}")
        if sampling.balanced:
            weights *= class_weights_by_row("balanced", model.classes_, targets, weights)
        if not (blurred or _has_targets(tree, reached, targets, weights, monotonic_cst)):
            raise ValueError(f"tree {number} of the forest was grown on other targets than these{doubt}; {ADVICE}")
        return OutOfBag(number, pack_forest([tree.arrays], slots, None, backend), np.flatnonzero(counts == 0))

    for group in slices(len(trees), max(1, min(TREES_AT_ONCE, GROUP_WALKS // sampling.rows))):
        packed = pack_forest([tree.arrays for tree in trees[group]], slots, None, backend)
        counts, reached = backend.draw_counts(sampling, seeds[group]), backend.apply(packed, dataset.table).T
        yield backend.map(check, list(zip(range(group.start, group.stop), counts, reached, strict=True)))
