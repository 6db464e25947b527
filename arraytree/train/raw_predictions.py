"""A booster's rows as the host drives them: moving their margins, and asking for losses and quantiles."""

import math

import numpy as np

from ..kernels.arithmetic import PRECISION, WEIGHT_SLACK
from ..kernels.arrays import scaled, to_device
from ..kernels.boosting import HUBER, LEAST_HESSIAN, BoostingRows, Digits, GradientStats, GradientUpdate, Sample
from ..kernels.chunks import extremes, map_rows
from ..kernels.contract import Array, Backend, BinnedTable
from .losses import Loss, LossUnits

NO_STEPS = np.empty(0)
EVERY = Sample()
MANY_GROUPS = 2_048  # past this, a digit of 8 bits would make more counts than the rows are worth


def joined(sums: Array) -> Array:
    """Fixed-point pairs on the last axis as numbers, in units of their power of two."""
    return sums[..., 0] * 2.0**-31 + sums[..., 1] * 2.0**-62


class RawPredictions:
    """PredictionCache, targets, the baseline and losses are all in `units` here."""

    def __init__(
        self,
        backend: Backend,
        table: BinnedTable,
        loss: Loss,
        units: LossUnits,
        targets: Array,
        weights: Array | None,
        margins: Array | None,
    ) -> None:
        self.loss, self.units = loss, units

        def in_units(values: Array, exponent: int) -> Array:
            return map_rows(lambda part: scaled(part.astype(np.float64), -exponent), backend.threads, values)

        self.targets, self.weights = in_units(targets, units.target), None
        if weights is not None:
            self.weights = in_units(weights, math.frexp(extremes(weights, backend.threads)[1])[1])
        given = to_device(np.empty(0), self.targets) if self.weights is None else self.weights
        start = None if margins is None else in_units(margins, units.target)
        self.rows = backend.margins(BoostingRows(table, self.targets, given, loss.outputs, start))
        self.baseline, self.parameter, self._exponent = np.zeros(loss.outputs), loss.parameter, 8
        self.slopes: GradientStats

    def move(self, steps: Array = NO_STEPS, sample: Sample = EVERY, scored: Sample = EVERY, keep: bool = True) -> None:
        move = GradientUpdate(
            self.loss.kind, self.parameter, self.baseline, steps, keep, sample, scored, self._exponent
        )
        self.slopes = self.rows.move(move)
        # The losses' scale must be known before they are. It is one of few, so the last one is nearly always right.
        exponent = (math.frexp(self.slopes.largest_loss)[1] + 7) // 16 * 16 + 8
        if keep and exponent != self._exponent:
            self._exponent = exponent
            self.slopes = self.rows.move(move._replace(steps=NO_STEPS, loss_exponent=exponent))

    @property
    def exponents(self) -> Array:
        """As in Round, for the gradients of the last move."""
        return np.frexp(np.maximum(self.slopes.largest, LEAST_HESSIAN))[1]

    def mean_losses(self) -> tuple[float, float]:
        """Of the last move's scored rows, and of the others. NaN where there are none."""
        (loss, weight), (other_loss, other_weight) = joined(self.slopes.sums).tolist()
        means = (total / whole if whole else math.nan for total, whole in ((loss, weight), (other_loss, other_weight)))
        first, second = (scaled(mean, self._exponent) for mean in means)
        return first, second

    def quantiles(self, share: float, groups: int, absolute: bool = False) -> Array:
        """For each node of the last trees, or with 0 `groups` for all rows: the least residual of the sample that
        has this share of the weight at or under it. Each pass settles a digit of its bits, from the top."""
        prefixes, bits = np.zeros(max(groups, 1), np.int64), 4 if groups > MANY_GROUPS else 8
        exponent, each = math.frexp(self.slopes.largest[0, 1])[1] - PRECISION, np.arange(len(prefixes))
        wanted = None
        for shift in range(64 - bits, -1, -bits):
            counts = self.rows.count_digits(
                Digits(float(self.baseline[0]), absolute, groups > 0, prefixes, shift, bits, exponent)
            )
            ends = np.cumsum(counts, axis=1)
            if wanted is None:
                wanted = np.ceil(ends[:, -1] * (share * WEIGHT_SLACK)).astype(np.int64)
            digits = np.count_nonzero(ends < wanted[:, None], axis=1)
            wanted, prefixes = wanted - (ends - counts)[each, digits], prefixes | (digits << shift)
        keys = prefixes ^ -(2**63)
        values = (keys ^ ((keys >> 63) & (2**63 - 1))).view(np.float64)
        return np.where(counts.any(axis=1), values, 0.0)

    def aim(self, sample: Sample) -> Sample:
        """Make the gradients ready for a round, after a move with its sample. Returns the sample that it gets."""
        if not self.slopes.sampled.any():
            self.move(sample=(sample := EVERY))
        if self.loss.kind == HUBER:
            self.parameter = float(self.quantiles(self.loss.parameter, 0, absolute=True)[0]) or math.inf
            self.move(sample=sample, scored=sample)
        return sample
