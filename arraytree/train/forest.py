"""Training a forest, and growing the independent trees of which a single tree is one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..data.dataset import Dataset
from ..kernels.chunks import count_rows, map_rows
from ..kernels.contract import Array, Backend, BinnedTable, Job, Sampling, Targets
from ..kernels.plan import scan_bytes
from ..kernels.rules.textbook import Textbook
from ..machine import require_memory
from ..model.ensemble import FOREST, Ensemble
from ..model.monotone import clip_leaves
from ..model.prune import prune_by_cost
from ..model.tree import Tree
from .config import ForestConfig, TreeConfig
from .criteria import stores_nodes, tree_rule
from .holdout import bin_and_group_rows
from .ordinal import with_ordinal_subsets
from .progress import progress
from .split_params import draw_count, read_monotonic_cst, tree_params
from .training_leaves import NodeStatistics, find_training_leaves
from .tree_batches import DealsTrees, Finish, grow_trees


def train_forest(
    dataset: Dataset, config: ForestConfig, backend: Backend, previous: Ensemble | None = None
) -> Ensemble:
    """A tree for each seed, after those of the `previous` forest of a warm start."""
    trees, seeds = (previous.trees, previous.seeds) if previous else ([], [])
    incomplete = set(previous.schema.incomplete if previous else ())
    if len(config.seeds):
        bins = bin_and_group_rows(dataset, backend, config.tree.report_groups)[0]
        job = make_job(dataset, bins, plan_sampling(dataset, config), config.tree, backend)
        prune = partial(_pruned, float(config.tree.ccp_alpha), config.tree.ccp_risk)
        trees = trees + grow_all(dataset, job, config.seeds, config.tree, backend, prune)
        incomplete.update(bins.incomplete)
    schema = replace(dataset.schema, incomplete=sorted(incomplete))
    name, seeds = dataset.config.read_config.estimator_name, seeds + config.seeds.tolist()
    rows = find_training_leaves(trees, dataset, backend) if config.quantiles else None
    if rows and previous and previous.training_leaves and not rows.extends(previous.training_leaves):
        raise ValueError(
            "a quantile forest keeps the training rows of its leaves, so warm_start needs the same rows and weights "
            "as before; fit a new forest on all the rows"
        )
    return Ensemble(FOREST, name, schema, dataset.classes, trees, seeds, several=dataset.several, training_leaves=rows)


def _pruned(ccp_alpha: float, ccp_risk: str, tree: Tree, _: Job) -> Tree:
    return prune_by_cost(tree, ccp_alpha, ccp_risk)


def unpruned(tree: Tree, _: Job) -> Tree:
    return tree


def every_row(rows: int) -> Sampling:
    return Sampling(rows, 0, np.empty(0), False)


def plan_sampling(dataset: Dataset, config: ForestConfig) -> Sampling:
    if not config.bootstrap:
        return every_row(dataset.rows)
    draws = draw_count(config.max_samples, dataset.rows, dataset.total_weight)
    weights = np.empty(0) if dataset.weights is None else dataset.weights
    return Sampling(dataset.rows, draws, weights, dataset.config.balances_each_tree and not dataset.several)


def _targets(dataset: Dataset, sampling: Sampling, threads: int) -> Targets:
    weights = dataset.weights
    if sampling.draws or weights is None:  # a bootstrap draws by the weights instead
        weights = np.empty(0, np.float64 if sampling.balanced else np.uint32)
    elif dataset.total_weight < 2**31 and not count_rows(lambda chunk: chunk != np.floor(chunk), threads, weights):
        weights = map_rows(lambda chunk: chunk.astype(np.uint32), threads, weights)
    if dataset.several:  # their rule reads them, and the stages see one class
        return Targets(np.zeros(dataset.rows, np.int32), weights, 1)
    return Targets(dataset.targets, weights, 1 if dataset.classes is None else len(dataset.classes))


def _check_histograms(job: Job, backend: Backend) -> None:
    if backend.name == "cpu":  # a GPU's back end checks its own memory
        bins, threads = int(np.diff(job.table.offsets).max()) - 1, backend.threads
        slots = getattr(job.rule, "slots", job.targets.slots)
        require_memory(
            (scan_bytes(job) + 8 * job.rule.bin_words * bins) * threads,
            f"the histograms of {slots:,} classes and {bins:,} bins, on {threads} threads,",
            "use a regressor if y is continuous; or lower max_bins or n_jobs, or drop high-cardinality features",
        )


def make_job(dataset: Dataset, bins: BinnedTable, sampling: Sampling, config: TreeConfig, backend: Backend) -> Job:
    monotonic_cst = read_monotonic_cst(config.monotonic_cst, dataset)
    targets = _targets(dataset, sampling, backend.threads)
    params = tree_params(config, dataset, targets, sampling.draws or dataset.total_weight)
    rule = tree_rule(dataset, config, backend.threads)
    if monotonic_cst is not None and isinstance(rule, Textbook) and (rule.multiway or rule.one_vs_rest):
        raise ValueError("monotonic_cst is only supported with categorical_split='subset'")
    max_leaves = min(int(config.max_leaf_nodes or 0), bins.rows + 1)
    job = Job(bins, targets, sampling, params, rule, monotonic_cst, max_leaves)
    _check_histograms(job, backend)
    return job


def grow_all(
    dataset: Dataset, job: Job, seeds: Array, config: TreeConfig, backend: Backend, prune: Callable[[Tree, Job], Tree]
) -> list[Tree]:
    """A tree for each seed."""
    grow = backend.grow_trees if isinstance(backend, DealsTrees) else partial(grow_trees, backend)
    trees: list[Tree] = []
    size, described = 0, stores_nodes(dataset, config)
    advice = "set max_depth, raise min_samples_leaf or lower n_estimators"
    with progress(bool(config.verbose), "Growing trees", len(seeds)) as advance:
        for batch in grow(job, seeds, Finish(config.impurity, unpruned if described else prune)):
            advance(len(batch))
            trees += batch
            size += sum(tree.nbytes for tree in batch)
            left = len(seeds) - len(trees)
            what = f"going by the first {len(trees):,}, the other {left:,} trees"
            require_memory(size * left // len(trees), what, advice)
    if described:
        slots = sum(dataset.several.slots) if dataset.several else 1
        require_memory(
            8 * (slots + 1) * sum(tree.node_count for tree in trees), "the values of the trees' nodes", advice
        )
        trees = NodeStatistics(dataset, config.impurity, backend.threads).describe(trees, seeds, job.sampling, backend)
        trees = [
            prune(tree if job.monotonic_cst is None else clip_leaves(tree, job.monotonic_cst), job) for tree in trees
        ]
    return [with_ordinal_subsets(tree, dataset.schema) for tree in trees]
