"""The units in which a booster's kernels work, and its baseline in them."""

import math
from typing import NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..data.weights import class_totals, exact_sum
from ..kernels.arithmetic import portable_log
from ..kernels.arrays import scaled, to_device
from ..kernels.chunks import count_rows, extremes, map_rows
from ..kernels.contract import Array
from ..kernels.objectives import PRECOMPUTED_LOSSES
from ..kernels.objectives.objective import Link, Objective

LEAST_PRIOR = 2.0**-52  # the baseline's probability of a class without weight


class LossUnits(NamedTuple):
    """The kernels see each of these over a power of two, so that no square or sum overflows."""

    target: int
    weight: int
    gradient: int  # of a row of weight 1
    loss: int
    # Penalties and tolerances are meant for counts. This is what one event adds, where a Poisson target is a rate.
    event: float = 1.0
    scales: Array | None = None  # several targets in their own units are each divided by their standard deviation

    def from_real(self, values: Array) -> Array:
        """Of targets or raw predictions, with the outputs on the last axis."""
        return scaled(values, -self.target) if self.scales is None else values / self.scales

    def to_real(self, values: Array) -> Array:
        return scaled(values, self.target) if self.scales is None else values * to_device(self.scales, values)


def _deviation(targets: Array, threads: int) -> float:
    """Their standard deviation. For a constant it is a power of two, which rounds nothing."""
    low, high = extremes(targets, threads)
    exponent = math.frexp(max(-low, high))[1] - 1
    above = scaled(targets, -exponent) - scaled(low, -exponent)
    variance = exact_sum((above - exact_sum(above, threads) / len(above)) ** 2, threads) / len(above)
    return scaled(math.sqrt(variance), exponent) or scaled(1.0, exponent)


def units_of(objective: Objective, dataset: Dataset, threads: int) -> LossUnits:
    targets, weights = dataset.targets, dataset.weights
    weight = 0 if weights is None else math.frexp(extremes(weights, threads)[1])[1]
    if objective.counts_events and (events := count_rows(lambda chunk: chunk > 0, threads, targets)):
        return LossUnits(0, weight, 0, 0, min(exact_sum(targets, threads) / events, 1.0))
    if objective.logarithmic or objective.loss in PRECOMPUTED_LOSSES:
        return LossUnits(0, weight, 0, 0)
    if dataset.several:
        scales = np.array([_deviation(column, threads) for column in dataset.target_columns])
        return LossUnits(0, weight, objective.doubled, objective.doubled, scales=scales)
    low, high = extremes(targets, threads)
    if dataset.offsets is not None:
        least, most = extremes(dataset.offsets, threads)
        low, high = low - most, high - least
    target = math.frexp(high / 2 - low / 2 or high)[1] + 1
    gradient = objective.gradient_degree * target + objective.doubled
    return LossUnits(target, weight, gradient, gradient + target)


def mean_baseline(objective: Objective, targets: Array, weights: Array | None, threads: int) -> Array:
    """The constant of least loss, where a mean gives it. All is in the kernels' units."""
    if targets.ndim == 2:
        return np.concatenate([mean_baseline(objective, own, weights, threads) for own in targets])
    if objective.link.classifies:
        codes = map_rows(lambda chunk: chunk.astype(np.int32), threads, targets)
        totals = class_totals(codes, max(objective.outputs, 2), weights, threads)
        logs = np.array([portable_log(max(prior, LEAST_PRIOR)) for prior in (totals / math.fsum(totals)).tolist()])
        own = logs[: objective.outputs]
        if objective.link == Link.SOFTMAX:
            return own - math.fsum(own) / objective.outputs
        return (logs[1:] - logs[0]) * (0.5 if objective.link == Link.HALF_LOGISTIC else 1.0)
    low = extremes(targets, threads)[0]
    above = map_rows(lambda chunk: chunk - low, threads, targets)
    if weights is None:
        mean = low + exact_sum(above, threads) / len(targets)
    else:
        mean = low + exact_sum(map_rows(np.multiply, threads, above, weights), threads) / exact_sum(weights, threads)
    if objective.logarithmic and mean == 0:
        raise ValueError(f"loss={objective.loss!r} requires y to have a positive sum, but it is all 0")
    return np.array([portable_log(mean) if objective.logarithmic else mean])
