"""One round of boosting: its trees from the level loop, and the values of its leaves."""

from typing import NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..kernels.contract import EVERY_ROW, LEAF, Array, Backend, BinnedTable, BinnedTrees, Job, Nodes, Round, Sample
from ..kernels.host.assemble import TreeArrays, assemble_tree
from ..kernels.host.binned import lay_out_round, repeated, tidy_records
from ..kernels.host.feature_mask import draw_feature_mask
from ..kernels.host.node_statistics import merge_children
from ..kernels.host.smoothing import smooth_values, subtree_sums
from ..kernels.host.walk import sum_up
from ..kernels.objectives.objective import LeafRule, Link
from ..kernels.plan import histogram_shape, symmetric_histograms, with_every_column
from ..kernels.threads import slices
from ..machine import require_memory
from ..model.flat_tree import with_node_statistics
from ..model.monotone import clip_leaf_values
from ..model.tree import Tree
from .config import BoostConfig
from .forest import every_row
from .level_loop import GrownNodes, grow_nodes
from .ordinal import with_ordinal_subsets
from .raw_predictions import RawPredictions
from .split_params import UNLIMITED, boosting_rule, feature_count, read_monotonic_cst
from .tree_batches import ENTRY_BYTES

# A raw prediction that is a logarithm moves no further in a round. Where hessians are tiny, as for a rare class,
# Newton's step would overshoot by far.
MOST_STEP = 4.0
_NO_VALUES = np.zeros(3)


def row_sample(seed: int, config: BoostConfig) -> Sample:
    """The rows of the round that has this seed."""
    return Sample(~seed, int(config.subsample * EVERY_ROW))


class Splits(NamedTuple):
    """A round's trees before their leaves have values."""

    trees: list[TreeArrays]
    layout: BinnedTrees  # a tree for each output: one of vector leaves is repeated
    leaf_sums: Array | None  # those of `find_leaves`, if the grower has found them
    finished: list[int]  # the outputs that take no more rounds


class Grown(NamedTuple):
    trees: list[Tree]  # a leaf's mean is its value before the learning rate, and its weight is its hessians' sum
    layout: BinnedTrees
    scaled_leaf_values: Array  # for each node of the layout, with the learning rate and in the kernels' units


class RoundGrower:
    """Grows trees on the gradients of these raw predictions."""

    def __init__(
        self,
        dataset: Dataset,
        bins: BinnedTable,
        predictions: RawPredictions,
        config: BoostConfig,
        backend: Backend,
        rows: int,
        may_split: bool,
        quantile_rounds: tuple[int, ...],
    ) -> None:
        """`rows` are those of the dataset that have weight. `quantile_rounds` are as in Schedule."""
        self.predictions, self.config, self.schema = predictions, config, dataset.schema
        self.quantile_rounds = quantile_rounds
        params, self.rule = boosting_rule(config, predictions.units, rows, dataset.total_weight)
        max_leaves, outputs = min(int(config.max_leaf_nodes or 0), rows + 1), config.objective.trees
        self.job = Job(
            table=bins,
            targets=predictions.cache.gradients,
            sampling=every_row(bins.rows),
            params=params if may_split else params._replace(min_samples_split=UNLIMITED),
            rule=self.rule,
            monotonic_cst=read_monotonic_cst(config.monotonic_cst, dataset),
            max_leaves=max_leaves,
            outputs=outputs,
            symmetric_depth=config.recipe.symmetric_depth(config.max_leaf_nodes),
            interactions=config.interactions,
        )
        self.grower = backend.grower(self.job, None if config.objective.vector_leaves else predictions.cache)
        tree_bytes = ENTRY_BYTES * bins.rows
        if self.job.symmetric_depth:
            level_bytes = 8 * symmetric_histograms(self.job) * histogram_shape(with_every_column(self.job)).size
            require_memory(level_bytes, "the histograms of a symmetric tree's level", "lower max_depth or max_bins")
            tree_bytes += level_bytes
        self.batches = slices(outputs, max(1, backend.batch_bytes() // tree_bytes))

    def _start(self, seed: int, finished: list[int]) -> Round:
        outputs, columns = self.job.outputs, self.job.table.columns
        seeds, masked = np.arange(seed << 16, (seed << 16) + outputs), np.zeros((outputs, columns), np.uint8)
        if self.config.objective.link == Link.SORT:  # so that each quantile gets the trees of a model of its own
            seeds[:] = seeds[0]
        if (drawn := feature_count(self.config.colsample_bytree, columns)) < columns:
            draw_feature_mask(seeds, drawn, masked)
        for output in finished:
            masked[output] = 1
        return Round(seeds, self.predictions.project(seed), self.predictions.stats.sampled, masked)

    def _grow(self, start: Round, outputs: slice, symmetric: bool) -> GrownNodes:
        if symmetric:
            return GrownNodes(self.grower.grow_symmetric(start, outputs))
        return grow_nodes(self.grower, self.job, self.grower.gradient_roots(start, outputs))

    def grow_splits(self, seed: int, round_number: int) -> Splits:
        finished = [output for output, rounds in enumerate(self.quantile_rounds) if round_number >= rounds]
        job, table, start = self.job, self.job.table, self._start(seed, finished)
        symmetric = self.config.recipe.is_symmetric(round_number)
        shapes: list[TreeArrays] = []
        grown: list[tuple[Nodes, Array]] = []
        for outputs in self.batches:
            nodes, kept_splits = self._grow(start, outputs, symmetric)
            nodes = nodes._replace(values=_NO_VALUES)
            if kept_splits is not None:
                nodes.records["child"][: len(kept_splits)] *= kept_splits
            tidy_records(nodes.records, table.offsets, table.lowest, table.highest)
            for root in range(outputs.stop - outputs.start):
                arrays, order = assemble_tree(nodes, root, job)
                shapes.append(arrays)
                grown.append((nodes, order))
        layout, objective = lay_out_round(grown, table), self.config.objective
        layout = repeated(layout, objective.outputs) if objective.vector_leaves else layout
        return Splits(shapes, layout, self.grower.leaf_sums(), finished)

    def _newton_values(self, gradients: Array, hessians: Array) -> Array:
        rule, objective, rate = self.rule, self.config.objective, self.config.recipe.learning_rate
        values = (np.clip(gradients, -rule.l1, rule.l1) - gradients) / (hessians + rule.l2)
        if objective.line_search and self.config.n_estimators == "auto":
            values = objective.line_search(values)
        most = MOST_STEP / rate if objective.logarithmic and rate else np.inf
        return np.maximum(np.minimum(values, most), -most)

    def _values(self, layout: BinnedTrees, sample: Sample, gradients: Array, hessians: Array) -> Array:
        """For each node, by the objective's LeafRule."""
        predictions, objective = self.predictions, self.config.objective
        if objective.leaf_rule == LeafRule.NEWTON:
            return self._newton_values(gradients, hessians)
        if objective.leaf_rule == LeafRule.QUANTILE:
            return predictions.quantiles(predictions.parameters, layout)
        medians = predictions.quantiles(0.5, layout)
        predictions.update(medians, sample, keep=False)
        _, gradients, hessians = predictions.sum_leaves(layout)
        return medians - gradients / hessians

    def _node_values(self, layout: BinnedTrees, values: Array, gradients: Array, hessians: Array) -> Array:
        """The leaves' values, and for each split the value that it would have as a leaf. All arguments are by node."""
        newton = self.config.objective.leaf_rule == LeafRule.NEWTON
        totals = subtree_sums(layout, gradients if newton else values * hessians)
        weights = subtree_sums(layout, hessians)
        inner = self._newton_values(totals, weights) if newton else totals / weights
        return np.where(layout.nodes["child"] == np.arange(len(values)), values, inner)

    def _vector_tree(self, shape: TreeArrays, rows: Array, values: Array, hessians: Array) -> Tree:
        """The arguments are by output and then by node. Its impurities are on the targets' own scales."""
        units, nodes, leaves = self.predictions.units, len(shape.feature), shape.feature == LEAF
        means, outputs = values.reshape(-1, nodes).T.copy(), len(values) // nodes
        weights = np.maximum(np.cumsum(hessians.reshape(-1, nodes), axis=0)[-1] / outputs, 5e-324) * leaves
        sum_up(shape.children, weights)
        merge_children(shape.children, weights, False, means, losses := np.zeros(nodes))
        shape.leaf_rows[:] = rows[:nodes][leaves]
        shape.leaf_weights[:] = np.maximum(np.ldexp(weights[leaves], units.weight), 5e-324)
        arrays = with_node_statistics(shape, units.to_real(means), np.sqrt(losses / (weights * outputs)))
        return Tree(arrays, self.job.table.columns, (1,) * outputs, "squared_error")

    def fit_leaves(self, splits: Splits, sample: Sample) -> Grown:
        """Every row walks the trees, and the rows of the round's sample give each leaf its value."""
        layout, units = splits.layout, self.predictions.units
        rows, gradients, hessians = self.predictions.sum_leaves(layout, splits.leaf_sums)
        values = self._values(layout, sample, gradients, hessians)
        for output in splits.finished:
            values[layout.roots[output]] = 0.0
        if self.config.recipe.path_smooth or self.job.symmetric_depth:
            values = self._node_values(layout, values, gradients, hessians)
            smooth_values(layout.nodes, subtree_sums(layout, rows), float(self.config.recipe.path_smooth), values)
        with np.errstate(over="ignore"):
            largest = units.to_real(np.abs(values).max())
        if np.isinf(largest).any():
            raise ValueError(
                "y has values further apart than a float64 can hold, so its residuals would overflow; scale it down"
            )
        if self.job.monotonic_cst is not None:
            values = self._node_values(layout, values, gradients, hessians)
        if self.config.objective.vector_leaves:
            tree = self._vector_tree(splits.trees[0], rows, values, hessians)
            return Grown([tree], layout, values * self.config.recipe.learning_rate)
        trees = []
        for root, shape in zip(layout.roots.tolist(), splits.trees, strict=True):
            leaves = root + np.flatnonzero(shape.feature == LEAF)
            if self.job.monotonic_cst is not None:
                own = slice(root, root + len(shape.feature))
                values[leaves] = clip_leaf_values(shape, self.job.monotonic_cst, values[own])
            shape.leaf_rows[:] = rows[leaves]
            shape.leaf_means[:] = np.ldexp(values[leaves], units.target)
            shape.leaf_weights[:] = np.maximum(np.ldexp(hessians[leaves], units.weight), 5e-324)
            trees.append(with_ordinal_subsets(Tree(shape, self.job.table.columns, 1, "squared_error"), self.schema))
        return Grown(trees, layout, values * self.config.recipe.learning_rate)
