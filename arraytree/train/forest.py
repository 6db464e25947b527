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
from ..model.prune import prune_by_cost
from ..model.tree import Tree
from .config import ForestConfig, TreeConfig
from .holdout import bin_and_group_rows
from .ordinal import with_ordinal_subsets
from .progress import progress
from .split_params import draw_count, read_monotonic_cst, tree_params, tree_rule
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
    return Ensemble(
        FOREST, dataset.config.read_config.estimator_name, schema, dataset.classes, trees, seeds + config.seeds.tolist()
    )


def _pruned(ccp_alpha: float, ccp_risk: str, tree: Tree, _: Job) -> Tree:
    return prune_by_cost(tree, ccp_alpha, ccp_risk)


def every_row(rows: int) -> Sampling:
    return Sampling(rows, 0, np.empty(0), False)


def plan_sampling(dataset: Dataset, config: ForestConfig) -> Sampling:
    if not config.bootstrap:
        return every_row(dataset.rows)
    draws = draw_count(config.max_samples, dataset.rows, dataset.total_weight)
    return Sampling(dataset.rows, draws, np.empty(0) if dataset.weights is None else dataset.weights, config.balanced)


def _targets(dataset: Dataset, sampling: Sampling, threads: int) -> Targets:
    weights = dataset.weights
    if sampling.draws or weights is None:  # a bootstrap draws by the weights instead
        weights = np.empty(0, np.float64 if sampling.balanced else np.uint32)
    elif dataset.total_weight < 2**31 and not count_rows(lambda chunk: chunk != np.floor(chunk), threads, weights):
        weights = map_rows(lambda chunk: chunk.astype(np.uint32), threads, weights)
    return Targets(dataset.targets, weights, 1 if dataset.classes is None else len(dataset.classes))


def _check_histograms(job: Job, backend: Backend) -> None:
    if backend.name == "cpu":  # a GPU's back end checks its own memory
        bins, threads = int(np.diff(job.table.offsets).max()) - 1, backend.threads
        require_memory(
            scan_bytes(job) * threads,
            f"the histograms of {job.targets.slots:,} classes and {bins:,} bins, on {threads} threads,",
            "use a regressor if y is continuous; or lower max_bins or n_jobs, or drop the columns of many categories",
        )


def make_job(dataset: Dataset, bins: BinnedTable, sampling: Sampling, config: TreeConfig, backend: Backend) -> Job:
    monotonic_cst = read_monotonic_cst(config.monotonic_cst, dataset.schema, dataset.classes)
    targets = _targets(dataset, sampling, backend.threads)
    params = tree_params(config, targets, bins.columns, sampling.draws or dataset.total_weight)
    rule = tree_rule(config, bool(dataset.schema.categories))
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
    size = 0
    with progress(bool(config.verbose), "Growing trees", len(seeds)) as advance:
        for batch in grow(job, seeds, Finish(config.impurity, prune)):
            advance(len(batch))
            trees += [with_ordinal_subsets(tree, dataset.schema) for tree in batch]
            size += sum(tree.nbytes for tree in batch)
            left = len(seeds) - len(trees)
            what = f"going by the first {len(trees):,}, the other {left:,} trees"
            advice = "set max_depth, raise min_samples_leaf or lower n_estimators"
            require_memory(size * left // len(trees), what, advice)
    return trees
