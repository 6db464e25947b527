"""A booster's raw predictions for some rows, as the host drives them: updating them, and asking for their losses."""

import math
from typing import Any

import numpy as np

from ..data.batched import map_batches
from ..data.dataset import Dataset
from ..data.weights import exact_sum
from ..kernels.arithmetic import PRECISION, WEIGHT_SLACK, exp_of_array, portable_log
from ..kernels.arrays import scaled, to_device, to_host
from ..kernels.chunks import extremes, map_rows
from ..kernels.contract import (
    BINNED_NODE,
    LEAST_HESSIAN,
    MAX_BINS,
    Array,
    Backend,
    BinnedTable,
    BinnedTrees,
    BoostingRows,
    GradientStats,
    GradientUpdate,
    RadixStep,
    Sample,
)
from ..kernels.host.binned import repeated
from ..kernels.objectives import RANKING_LOSS
from ..kernels.objectives.objective import LeafRule, Link, Objective
from ..model.ensemble import Ensemble
from ..model.predict import leaf_sums
from .config import LossTerms
from .loss_units import LossUnits, mean_baseline

NO_VALUES = np.empty(0)
EVERY = Sample()
DIVERGED = 2.0**128  # a row's loss, where the targets span 1
MANY_GROUPS = 2_048  # past this, a digit of 8 bits would make more counts than the rows are worth
BASELINE_STEPS, BASELINE_TOLERANCE = 100, 1e-10
_ZERO = np.zeros(1, np.int64)
_ONE_LEAF = BinnedTrees(np.array([(0, 0, MAX_BINS, 0)], BINNED_NODE), _ZERO, _ZERO, np.zeros(1, np.uint8))


def joined(sums: Array) -> Array:
    """Fixed-point pairs on the last axis as numbers, in units of their power of two."""
    return sums[..., 0] * 2.0**-31 + sums[..., 1] * 2.0**-62


def _exponents_above(largest: Array) -> Array:
    return np.frexp(np.maximum(largest, LEAST_HESSIAN))[1]


class RawPredictions:
    """The back end's PredictionCache, with its baseline. Targets, predictions and losses are all in `units` here."""

    def __init__(
        self,
        dataset: Dataset,
        bins: BinnedTable,
        objective: Objective,
        units: LossUnits,
        backend: Backend,
        previous: Ensemble | None,
        terms: LossTerms | None,
    ) -> None:
        """They start from the offsets and the trees of the `previous` model. A precomputed objective has `terms`."""
        self.objective, self.units, self.terms = objective, units, terms
        self.has_offsets, threads = dataset.offsets is not None, backend.threads
        self.targets = map_rows(lambda chunk: units.from_real(chunk.astype(np.float64)), threads, dataset.targets)
        self.targets, self.weights = self.targets.T.copy() if dataset.several else self.targets, None
        if dataset.weights is not None:
            exponent = math.frexp(extremes(dataset.weights, threads)[1])[1]
            self.weights = map_rows(lambda chunk: scaled(chunk.astype(np.float64), -exponent), threads, dataset.weights)
        margins = dataset.offsets
        if previous:
            sums = map_batches(backend.local, dataset.table, lambda own, table, _: leaf_sums(previous, own, table))
            margins = np.concatenate([*map(to_host, sums)]) + (0.0 if margins is None else margins)
        self.cache = backend.prediction_cache(
            BoostingRows(
                table=bins,
                targets=np.zeros((2 * objective.outputs + 1, dataset.rows)) if terms else self.targets,
                weights=to_device(np.empty(0), self.targets) if self.weights is None else self.weights,
                objective=objective.name,
                outputs=objective.outputs,
                margins=None if margins is None else units.from_real(margins).T,
                vector_leaves=objective.vector_leaves,
            )
        )
        self.baseline = np.zeros(objective.outputs)
        self.parameters = np.array(objective.parameters)  # as in GradientUpdate
        self.last_terms: Array
        self.stats: GradientStats
        self._exponent = 8

    def update(
        self, leaf_values: Array = NO_VALUES, sample: Sample = EVERY, scored: Sample = EVERY, keep: bool = True
    ) -> None:
        """Add the values of the last trees' leaves, and find the gradients and losses there. See GradientUpdate."""
        update = GradientUpdate(self.parameters, self.baseline, leaf_values, keep, sample, scored, self._exponent)
        if self.terms:
            if len(leaf_values):
                self.cache.update_gradients(update)
            margins, update = self.cache.read_margins(), update._replace(leaf_values=NO_VALUES)
            self.last_terms = self.terms(margins + to_device(self.baseline[:, None], margins))
            self.cache.set_targets(self.last_terms)
        self.stats = self.cache.update_gradients(update)
        # The losses' scale must be known before they are. It is one of few, so the last one is nearly always right.
        exponent = (math.frexp(self.stats.largest_loss)[1] + 7) // 16 * 16 + 8
        if keep and exponent != self._exponent:
            self._exponent = exponent
            self.stats = self.cache.update_gradients(update._replace(leaf_values=NO_VALUES, loss_exponent=exponent))

    def raise_if_diverged(self, learning_rate: float) -> None:
        if not (self.objective.logarithmic or self.terms) and self.stats.largest_loss > DIVERGED:
            raise ValueError(f"the fit diverges with learning_rate={learning_rate:g}; use a learning rate of 1 or less")

    def best_constant(self, threads: int) -> Array:
        """The baseline of least loss."""
        objective = self.objective
        if objective.leaf_rule != LeafRule.NEWTON:
            self.update()
            return self.quantiles(0.5 if objective.leaf_rule == LeafRule.HUBER else self.parameters)
        if objective.loss == RANKING_LOSS:
            return self.baseline
        if objective.link.classifies or not self.terms:
            self.baseline = mean_baseline(objective, self.targets, self.weights, threads)
        return self._search_baseline() if self.has_offsets or self.terms else self.baseline

    def _search_baseline(self) -> Array:
        """By Newton's steps, within a radius that doubles while it holds them back and shrinks when they overshoot."""
        outputs = self.objective.outputs
        stumps, radius, last = repeated(_ONE_LEAF, outputs), np.ones(outputs), np.zeros(outputs)
        for _ in range(BASELINE_STEPS):
            self.update()
            _, gradients, hessians = self.sum_leaves(stumps)
            with np.errstate(over="ignore"):
                newton = -gradients / hessians
            if self.objective.link == Link.SOFTMAX:  # whose outputs all move at once, and so twice too far
                newton /= 2
            radius = np.where(np.sign(newton) * last < 0, abs(last) / 2, radius * (1 + (abs(last) == radius)))
            last = np.clip(newton, -radius, radius)
            self.baseline = self.baseline + last
            if (abs(last) <= BASELINE_TOLERANCE * np.maximum(abs(self.baseline), 1)).all():
                break
        return self.baseline

    def balanced_baseline(self, threads: int) -> Array:
        """Under a log link: the baseline with which the weighted predictions add up to the weighted targets.

        The gamma and Tweedie losses do not preserve the total. On a skewed target they can predict half of it.
        """
        weights = 1.0 if self.weights is None else to_host(self.weights)
        margins, targets = to_host(self.cache.read_margins()), np.atleast_2d(to_host(self.targets))
        shifts = []
        for baseline, own, actual in zip(self.baseline, margins, targets, strict=True):
            predicted = map_rows(exp_of_array, threads, own + baseline)
            shifts.append(portable_log(exact_sum(weights * actual, threads) / exact_sum(weights * predicted, threads)))
        return self.baseline + shifts

    def sum_leaves(self, layout: BinnedTrees, sums: Array | None = None) -> tuple[Array, Array, Array]:
        """Each node's rows, gradients and hessians, where it is a leaf. `sums` are those of `find_leaves`, if known."""
        exponents = self.exponents
        if sums is None:
            sums = self.cache.find_leaves(layout, exponents)
        if len(exponents) > 1:
            exponents = np.repeat(exponents, np.diff(layout.roots, append=len(sums)), axis=0)
        gradients, hessians = joined(sums[:, 1:3]), np.maximum(joined(sums[:, 3:]), 2.0**-62)
        return sums[:, 0], np.ldexp(gradients, exponents[:, 0]), np.ldexp(hessians, exponents[:, 1])

    def project(self, seed: int) -> Array:
        """The exponents of the gradients that the round's trees are grown on, as in Round.

        Several targets share a tree, which is grown on their gradients along a random direction, as in SketchBoost
        (Iosipoi and Vakhrushev, 2022). It costs what one target's would, and the rounds take in every direction.
        """
        if not self.objective.vector_leaves:
            return self.exponents
        direction = 2 * np.random.RandomState(seed).random_sample(self.objective.outputs) - 1
        return _exponents_above(self.cache.project_gradients(direction / math.sqrt(math.fsum(direction**2))))

    @property
    def exponents(self) -> Array:
        """As in Round, for the gradients of the last update."""
        return _exponents_above(self.stats.largest)

    def mean_losses(self) -> tuple[float, float]:
        """Of the last update's scored rows, and of the others. NaN where there are none.

        Those of several targets or quantiles are averaged.
        """
        averaged = 1 if self.objective.link == Link.SOFTMAX else self.objective.outputs
        (loss, weight), (other_loss, other_weight) = joined(self.stats.sums).tolist()
        means = (total / whole if whole else math.nan for total, whole in ((loss, weight), (other_loss, other_weight)))
        first, second = (scaled(mean, self._exponent) / averaged for mean in means)
        return first, second

    def quantiles(self, fraction: Any, layout: BinnedTrees | None = None, absolute: bool = False) -> Array:
        """For each node of the last trees, or without their `layout` for each output: the least residual of the sample
        that has this fraction of the weight at or under it. Each pass fixes a digit of its bits, from the top."""
        groups = len(layout.nodes) if layout else self.objective.outputs
        if layout and np.size(fraction) > 1:  # one for each output
            fraction = np.repeat(fraction, np.diff(layout.roots, append=groups))
        prefixes, bits = np.zeros(groups, np.int64), 4 if groups > MANY_GROUPS else 8
        exponent, each = math.frexp(self.stats.largest[0, 1])[1] - PRECISION, np.arange(len(prefixes))
        wanted = None
        for shift in range(64 - bits, -1, -bits):
            counts = self.cache.count_digits(
                RadixStep(self.baseline, absolute, bool(layout), prefixes, shift, bits, exponent)
            )
            cumulative = np.cumsum(counts, axis=1)
            if wanted is None:
                wanted = np.ceil(cumulative[:, -1] * (fraction * WEIGHT_SLACK)).astype(np.int64)
            digits = np.count_nonzero(cumulative < wanted[:, None], axis=1)
            wanted, prefixes = wanted - (cumulative - counts)[each, digits], prefixes | (digits << shift)
        keys = prefixes ^ -(2**63)
        values = (keys ^ ((keys >> 63) & (2**63 - 1))).view(np.float64)
        return np.where(counts.any(axis=1), values, 0.0)

    def finalise_sample(self, sample: Sample) -> Sample:
        """After an update with a round's sample: take every row if it is empty, and set Huber's limit from it."""
        if not self.stats.sampled.any():
            self.update(sample=(sample := EVERY))
        if self.objective.leaf_rule == LeafRule.HUBER:
            limits = self.quantiles(np.array(self.objective.parameters), absolute=True)
            self.parameters = np.where(limits > 0, limits, math.inf)
            self.update(sample=sample, scored=sample)
        return sample
