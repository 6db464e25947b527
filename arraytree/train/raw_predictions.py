"""A booster's raw predictions for some rows, as the host drives them: updating them, and asking for their losses."""

import math

import numpy as np

from ..data.batched import map_batches
from ..data.dataset import Dataset
from ..kernels.arithmetic import PRECISION, WEIGHT_SLACK
from ..kernels.arrays import scaled, to_device, to_host
from ..kernels.chunks import extremes, map_rows
from ..kernels.contract import (
    LEAST_HESSIAN,
    Array,
    Backend,
    BinnedTable,
    BoostingRows,
    GradientStats,
    GradientUpdate,
    RadixStep,
    Sample,
)
from ..kernels.objectives.objective import LeafRule, Objective
from ..model.ensemble import Ensemble
from ..model.predict import leaf_sums
from .loss_units import LossUnits, mean_baseline

NO_VALUES = np.empty(0)
EVERY = Sample()
DIVERGED = 2.0**128  # a row's loss, where the targets span 1
MANY_GROUPS = 2_048  # past this, a digit of 8 bits would make more counts than the rows are worth


def joined(sums: Array) -> Array:
    """Fixed-point pairs on the last axis as numbers, in units of their power of two."""
    return sums[..., 0] * 2.0**-31 + sums[..., 1] * 2.0**-62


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
    ) -> None:
        """They start from the trees of the `previous` model, if there is one."""
        self.objective, self.units = objective, units

        def in_units(values: Array, exponent: int) -> Array:
            return map_rows(lambda chunk: scaled(chunk.astype(np.float64), -exponent), backend.threads, values)

        self.targets, self.weights, margins = in_units(dataset.targets, units.target), None, None
        if dataset.weights is not None:
            self.weights = in_units(dataset.weights, math.frexp(extremes(dataset.weights, backend.threads)[1])[1])
        if previous:
            sums = map_batches(backend.local, dataset.table, lambda own, table, _: leaf_sums(previous, own, table))
            margins = in_units(np.concatenate([*map(to_host, sums)]), units.target)
        weights = to_device(np.empty(0), self.targets) if self.weights is None else self.weights
        self.cache = backend.prediction_cache(
            BoostingRows(bins, self.targets, weights, objective.name, objective.outputs, margins)
        )
        self.baseline = np.zeros(objective.outputs)
        self.parameter = objective.alpha  # of the kernel: the quantile, or Huber's limit
        self.stats: GradientStats
        self._exponent = 8

    def update(
        self, leaf_values: Array = NO_VALUES, sample: Sample = EVERY, scored: Sample = EVERY, keep: bool = True
    ) -> None:
        """Add the values of the last trees' leaves, and find the gradients and losses there. See GradientUpdate."""
        update = GradientUpdate(self.parameter, self.baseline, leaf_values, keep, sample, scored, self._exponent)
        self.stats = self.cache.update_gradients(update)
        # The losses' scale must be known before they are. It is one of few, so the last one is nearly always right.
        exponent = (math.frexp(self.stats.largest_loss)[1] + 7) // 16 * 16 + 8
        if keep and exponent != self._exponent:
            self._exponent = exponent
            self.stats = self.cache.update_gradients(update._replace(leaf_values=NO_VALUES, loss_exponent=exponent))

    def raise_if_diverged(self, learning_rate: float) -> None:
        if not self.objective.logarithmic and self.stats.largest_loss > DIVERGED:
            raise ValueError(f"the fit diverges with learning_rate={learning_rate:g}; take one of 1 or less")

    def best_constant(self, threads: int) -> Array:
        """The baseline of least loss."""
        if self.objective.leaf_rule == LeafRule.NEWTON:
            return mean_baseline(self.objective, self.targets, self.weights, threads)
        self.update()
        return self.quantiles(0.5 if self.objective.leaf_rule == LeafRule.HUBER else self.objective.alpha, 0)

    @property
    def exponents(self) -> Array:
        """As in Round, for the gradients of the last update."""
        return np.frexp(np.maximum(self.stats.largest, LEAST_HESSIAN))[1]

    def mean_losses(self) -> tuple[float, float]:
        """Of the last update's scored rows, and of the others. NaN where there are none."""
        (loss, weight), (other_loss, other_weight) = joined(self.stats.sums).tolist()
        means = (total / whole if whole else math.nan for total, whole in ((loss, weight), (other_loss, other_weight)))
        first, second = (scaled(mean, self._exponent) for mean in means)
        return first, second

    def quantiles(self, fraction: float, groups: int, absolute: bool = False) -> Array:
        """For each node of the last trees, or with 0 `groups` for all rows: the least residual of the sample that
        has this fraction of the weight at or under it. Each pass fixes a digit of its bits, from the top."""
        prefixes, bits = np.zeros(max(groups, 1), np.int64), 4 if groups > MANY_GROUPS else 8
        exponent, each = math.frexp(self.stats.largest[0, 1])[1] - PRECISION, np.arange(len(prefixes))
        wanted = None
        for shift in range(64 - bits, -1, -bits):
            counts = self.cache.count_digits(
                RadixStep(float(self.baseline[0]), absolute, groups > 0, prefixes, shift, bits, exponent)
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
            self.parameter = float(self.quantiles(self.objective.alpha, 0, absolute=True)[0]) or math.inf
            self.update(sample=sample, scored=sample)
        return sample
