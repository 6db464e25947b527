"""One round of boosting: a tree for each output from the level loop, and the steps of its leaves."""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.arrays import scaled
from ..kernels.boosting import EVERY_ROW, QUANTILE, BinnedTrees, Sample
from ..kernels.contract import LEAF, Array, Backend, Job, Nodes, Round
from ..kernels.host.assemble import TreeArrays, assemble_tree
from ..kernels.host.binned import lay_out_round, tidy_records
from ..kernels.host.feature_mask import draw_feature_mask
from ..kernels.host.merge import NodeStore
from ..kernels.host.walk import sum_up
from ..kernels.threads import slices
from ..model.monotone import clipped
from ..model.tree import Tree
from .grow import ENTRY_BYTES, BestFirst, grow_nodes
from .losses import LEAST_SHARE, log
from .raw_predictions import RawPredictions, joined

# A margin that is a logarithm moves no further in a round. Where hessians are tiny, as for a rare class,
# Newton's step would overshoot by far.
MOST_STEP = 4.0
DIVERGED = 2.0**128  # a row's loss, where the targets span 1
_NO_VALUES = np.zeros(3)


class BoostParams(NamedTuple):
    rate: float
    subsample: float
    columns: int  # that each tree may split
    line_search: bool  # a leaf takes the step of least gamma loss, and not Newton's

    def sample(self, seed: int) -> Sample:
        return Sample(~seed, int(self.subsample * EVERY_ROW))


class Grown(NamedTuple):
    trees: list[Tree]  # a leaf's mean is its step before the rate, and its weight is its hessians' sum
    layout: BinnedTrees
    steps: Array  # for each node of the layout, as the margins take them


class Booster:
    def __init__(self, backend: Backend, job: Job, descent: RawPredictions, pace: BoostParams) -> None:
        self.job, self.descent, self.pace, self.workspace = job, descent, pace, backend.start(job)
        size = max(1, backend.batch_bytes() // (ENTRY_BYTES * job.table.rows))
        self.batches = slices(descent.loss.outputs, size)

    def _start(self, seed: int) -> Round:
        descent, outputs = self.descent, self.descent.loss.outputs
        seeds = np.arange(seed << 16, (seed << 16) + outputs)
        unused = np.zeros((outputs, self.job.table.columns), np.uint8)
        if self.pace.columns < self.job.table.columns:
            draw_feature_mask(seeds, self.pace.columns, unused)
        return Round(seeds, descent.exponents, descent.slopes.sampled, unused)

    def _grow(self, start: Round) -> tuple[list[TreeArrays], BinnedTrees]:
        """The trees' splits."""
        job, table = self.job, self.job.table
        shapes: list[TreeArrays] = []
        grown: list[tuple[Nodes, Array]] = []
        for outputs in self.batches:
            count = outputs.stop - outputs.start
            best_first = BestFirst(count, job.max_leaves) if job.max_leaves else None
            frontier = self.workspace.gradient_roots(start, outputs)
            nodes = grow_nodes(self.workspace, job, frontier, count, best_first, NodeStore())
            nodes = nodes._replace(values=_NO_VALUES)
            if best_first:
                nodes.records["child"][: len(best_first.chosen)] *= best_first.chosen
            tidy_records(nodes.records, table.offsets, table.lowest, table.highest)
            for root in range(count):
                arrays, order = assemble_tree(nodes, root, job)
                shapes.append(arrays)
                grown.append((nodes, order))
        return shapes, lay_out_round(grown, table)

    def _sum_leaves(self, layout: BinnedTrees, exponents: Array) -> tuple[Array, Array, Array]:
        """Each node's rows, gradients and hessians, where it is a leaf."""
        sums = self.descent.rows.find_leaves(layout, exponents)
        scales = (
            np.repeat(exponents, np.diff(layout.roots, append=len(sums)), axis=0) if len(exponents) > 1 else exponents
        )
        gradients, hessians = joined(sums[:, 1:3]), np.maximum(joined(sums[:, 3:]), 2.0**-62)
        return sums[:, 0], np.ldexp(gradients, scales[:, 0]), np.ldexp(hessians, scales[:, 1])

    def _newton_steps(self, gradients: Array, hessians: Array) -> Array:
        rule = self.job.rule
        steps = (np.clip(gradients, -rule.l1, rule.l1) - gradients) / (hessians + rule.l2)
        if self.pace.line_search:  # Newton's step is 1 - 1 / r, for a mean ratio r of target to prediction
            steps = -np.array([log(max(1 - step, LEAST_SHARE)) for step in steps.tolist()])
        most = MOST_STEP / self.pace.rate if self.descent.loss.linked and self.pace.rate else np.inf
        return np.maximum(np.minimum(steps, most), -most)

    def _robust_steps(self, layout: BinnedTrees, sample: Sample) -> Array:
        """A leaf's quantile. For Huber's loss: its median, and the mean of the clipped residuals from there."""
        descent = self.descent
        if descent.loss.kind == QUANTILE:
            return descent.quantiles(descent.loss.parameter, len(layout.nodes))
        medians = descent.quantiles(0.5, len(layout.nodes))
        descent.move(medians, sample, keep=False)
        _, gradients, hessians = self._sum_leaves(layout, descent.exponents)
        return medians - gradients / hessians

    def _obeying(self, shape: TreeArrays, steps: Array, gradients: Array, hessians: Array) -> Array:
        """The leaves' steps within the monotonic constraints. All arguments are by node."""
        assert self.job.directions is not None
        leaves, robust = shape.feature == LEAF, self.descent.loss.robust
        totals, weights = (steps * hessians if robust else gradients) * leaves, hessians * leaves
        sum_up(shape.children, totals)
        sum_up(shape.children, weights)
        inner = totals / weights if robust else self._newton_steps(totals, weights)
        return clipped(shape, self.job.directions, np.where(leaves, steps, inner))

    def grow_round(self, seed: int, following: int) -> Grown:
        """The rows must have been moved with this seed's sample, and are moved with that of the `following` one."""
        descent, units = self.descent, self.descent.units
        sample = descent.aim(self.pace.sample(seed))
        start = self._start(seed)
        shapes, layout = self._grow(start)
        rows, gradients, hessians = self._sum_leaves(layout, start.exponents)
        steps = self._robust_steps(layout, sample) if descent.loss.robust else self._newton_steps(gradients, hessians)
        if math.isinf(scaled(float(np.abs(steps).max()), units.target)):
            raise ValueError(
                "y has values further apart than a float64 can hold, which no step can span; scale it down"
            )
        trees = []
        for root, shape in zip(layout.roots.tolist(), shapes, strict=True):
            leaves = root + np.flatnonzero(shape.feature == LEAF)
            if self.job.directions is not None:
                own = slice(root, root + len(shape.feature))
                steps[leaves] = self._obeying(shape, steps[own], gradients[own], hessians[own])
            shape.leaf_rows[:], shape.leaf_means[:] = rows[leaves], np.ldexp(steps[leaves], units.target)
            shape.leaf_weights[:] = np.maximum(np.ldexp(hessians[leaves], units.weight), 5e-324)
            trees.append(Tree(shape, self.job.table.columns, 1, "squared_error"))
        steps *= self.pace.rate
        descent.move(steps, self.pace.sample(following), sample)
        if not descent.loss.linked and descent.slopes.largest_loss > DIVERGED:
            raise ValueError(f"the fit diverges with learning_rate={self.pace.rate:g}; take one of 1 or less")
        return Grown(trees, layout, steps)
