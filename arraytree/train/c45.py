"""Growing a C4.5 tree, and finishing it: collapsing it, its thresholds and empty branches, and its pruning."""

from functools import partial
from statistics import NormalDist

import numpy as np

from ..data.batched import map_batches
from ..data.dataset import Dataset
from ..kernels.arrays import to_host
from ..kernels.contract import LEAF, Array, Backend, BinnedTable, Device, Job, Table
from ..kernels.host.assemble import TreeArrays
from ..kernels.host.pessimistic import CLASS_BITS, COUNT, PRUNE, PrunedNodes, PruningParams, list_reachable, send_rows
from ..kernels.host.walk import sum_up
from ..kernels.rules.c45 import C45, TOLERANCE
from ..kernels.threads import interruptibly
from ..machine import require_memory
from ..model.prune import collapse
from ..model.router import lay_out
from ..model.tree import Tree
from .config import TreeConfig
from .forest import every_row, grow_all, make_job
from .split_params import row_count

MANY_VALUED = 0.3  # categories for each unit of weight, from which C4.5 leaves a column out of the average gain
MOST_WEIGHT = 1e300  # C4.5 works in real weights, and multiplies them by their logarithms

COLLAPSE_SLACK = 1e-3  # a subtree must save more training errors than this
PRUNED_NODE_BYTES = 160  # a node, while it is pruned and numbered anew


def pruning_params(confidence: float, raising: bool) -> PruningParams:
    return PruningParams(float(confidence), -NormalDist().inv_cdf(confidence), bool(raising))


def _collapsed(tree: Tree) -> Tree:
    errors = tree.errors()
    below = errors * (tree.feature == LEAF)
    sum_up(tree.arrays.children, below)
    return collapse(tree, below >= errors - COLLAPSE_SLACK)


def _last_bins(tree: Tree, table: BinnedTable) -> Array:
    """For each cut, the bin of the table's highest value up to its midpoint. Otherwise -1."""
    bins, cuts = np.full(tree.node_count, -1), (tree.feature != LEAF) & ~np.isnan(tree.threshold)
    for column in np.unique(tree.feature[cuts]):
        nodes = cuts & (tree.feature == column)
        highest = table.highest[table.offsets[column] + 1 : table.offsets[column + 1]]
        bins[nodes] = np.searchsorted(highest, tree.threshold[nodes] + TOLERANCE, "right")
    return bins


def _with_every_branch(tree: Tree, table: BinnedTable) -> PrunedNodes:
    """The tree with a branch for every category of the table, where it had those of the node."""
    by_category, parents = np.isnan(tree.threshold), tree.parents()[1:]
    branches = np.where(by_category, np.diff(table.offsets)[np.maximum(tree.feature, 0)] - 1, np.diff(tree.children))
    firsts, count = 1 + np.cumsum(branches) - branches, 1 + int(branches.sum())
    advice = "drop the features with many categories, or raise min_samples_leaf"
    require_memory(count * PRUNED_NODE_BYTES, f"the {count:,} branches of the unpruned tree", advice)
    own_branch = np.arange(1, tree.node_count) - tree.children[parents]
    places = np.r_[0, firsts[parents] + np.where(by_category[parents], tree.branch_codes()[1:], own_branch)]
    pruned = PrunedNodes(*np.zeros((4, count), np.int64))
    for array, values in zip(pruned, (tree.feature, _last_bins(tree, table), firsts, branches), strict=True):
        array[places] = values
    return pruned


def _arrays(pruned: PrunedNodes, table: BinnedTable, keys: Array, weights: Array, classes: int) -> TreeArrays:
    """`keys` and `weights` are those of `send_rows`. No leaf has its rows counted yet."""
    order = np.empty(len(pruned.feature), np.int64)
    order = order[: list_reachable(pruned, order)]
    feature, last_bin, _, branches = (array[order] for array in pruned)
    leaves, sets = branches == 0, branches[(branches > 0) & (last_bin < 0)]
    numbers = np.empty(len(pruned.feature), np.int64)
    numbers[order] = np.cumsum(leaves) - 1
    leaf = numbers[keys // classes]
    items, offsets = np.argsort(leaf, kind="stable"), np.r_[0, np.cumsum(sets)]
    cuts = table.highest[table.offsets[np.maximum(feature, 0)] + np.maximum(last_bin, 0)]
    return TreeArrays(
        feature=np.where(leaves, LEAF, feature).astype(np.int32),
        threshold=np.where(leaves, LEAF, np.where(last_bin < 0, np.nan, cuts)),
        children=np.cumsum(np.r_[1, branches], dtype=np.int32),
        missing_go_to_left=np.zeros(len(order), np.uint8),
        category_offsets=offsets,
        categories=(np.arange(offsets[-1]) - np.repeat(offsets[:-1], sets)).astype(np.uint16),
        leaf_rows=np.zeros(leaves.sum(), np.int32),
        leaf_sizes=np.bincount(leaf, minlength=leaves.sum()).astype(np.uint16),
        leaf_classes=(keys[items] % classes).astype(np.uint16),
        leaf_weights=weights[items],
        leaf_means=np.empty(0),
        leaf_deviations=np.empty(0),
    )


def _with_c45_rule(job: Job, dataset: Dataset, config: TreeConfig) -> Job:
    """The job with C4.5's rules in the place of CART's limits on rows."""
    if dataset.total_weight > MOST_WEIGHT:
        raise ValueError(f"C4.5 counts weights as rows, and these add up to over {MOST_WEIGHT:g}; scale them down")
    schema, many = dataset.schema, MANY_VALUED * dataset.total_weight - TOLERANCE
    every_column = sum(len(values) >= many for values in schema.categories.values()) == len(schema.kinds)
    least_weight = float(row_count(config.min_samples_leaf, dataset.rows))
    return job._replace(
        targets=job.targets._replace(weights=np.ones(dataset.rows) if dataset.weights is None else dataset.weights),
        params=job.params._replace(min_samples_split=2, min_samples_leaf=1),
        rule=C45(least_weight=least_weight, many_categories=np.inf if every_column else many),
    )


def _finish(tree: Tree, job: Job, pruning: PruningParams | None) -> Tree:
    """The leaves' weights are summed again here, in float64 and in an order that no device has a say in."""
    table, classes = job.table, job.targets.slots
    pruned, by_row = _with_every_branch(_collapsed(tree), table), to_host(table.by_row)
    bins = table._replace(by_row=by_row, by_column=by_row[:0])
    keys, weights = np.arange(table.rows) << CLASS_BITS | to_host(job.targets.values), to_host(job.targets.weights)
    if pruning:
        interruptibly(partial(send_rows, pruned, pruning, PRUNE, bins, keys.copy(), weights.copy(), classes))
    counted = interruptibly(
        partial(send_rows, pruned, PruningParams(0.0, 0.0, False), COUNT, bins, keys, weights.copy(), classes)
    )
    return tree.with_arrays(_arrays(pruned, table, *counted, classes))


def _count_rows(tree: Tree, backend: Device, table: Table) -> Tree:
    """The tree with each of the table's rows counted once, in the leaf that `apply` gives it."""

    def count(backend: Device, batch: Table, _: slice) -> Array:
        return np.bincount(to_host(backend.apply(lay_out([tree], backend), batch))[:, 0], minlength=tree.node_count)

    rows = np.sum(list(map_batches(backend, table, count)), axis=0)[tree.leaves()]
    return tree.with_arrays(tree.arrays._replace(leaf_rows=rows.astype(np.int32)))


def grow_c45(
    pruning: PruningParams | None, dataset: Dataset, bins: BinnedTable, config: TreeConfig, backend: Backend, seed: int
) -> Tree:
    job = _with_c45_rule(make_job(dataset, bins, every_row(bins.rows), config, backend), dataset, config)
    [tree] = grow_all(dataset, job, np.array([seed]), config, backend, partial(_finish, pruning=pruning))
    return _count_rows(tree, backend.local, dataset.table)
