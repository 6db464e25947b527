"""The units in which a booster's kernels work, and its baseline in them."""

import math
from typing import NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..data.weights import class_totals, exact_sum
from ..kernels.arithmetic import portable_log
from ..kernels.chunks import count_rows, extremes, map_rows
from ..kernels.contract import Array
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


def units_of(objective: Objective, dataset: Dataset, threads: int) -> LossUnits:
    targets, weights = dataset.targets, dataset.weights
    weight = 0 if weights is None else math.frexp(extremes(weights, threads)[1])[1]
    if objective.counts_events and (events := count_rows(lambda chunk: chunk > 0, threads, targets)):
        return LossUnits(0, weight, 0, 0, min(exact_sum(targets, threads) / events, 1.0))
    if objective.logarithmic:
        return LossUnits(0, weight, 0, 0)
    low, high = extremes(targets, threads)
    target = math.frexp(high / 2 - low / 2 or high)[1] + 1
    gradient = objective.gradient_degree * target + objective.doubled
    return LossUnits(target, weight, gradient, gradient + target)


def mean_baseline(objective: Objective, targets: Array, weights: Array | None, threads: int) -> Array:
    """The constant of least loss, where a mean gives it. All is in the kernels' units."""
    if objective.link in (Link.LOGISTIC, Link.SOFTMAX):
        codes = map_rows(lambda chunk: chunk.astype(np.int32), threads, targets)
        totals = class_totals(codes, max(objective.outputs, 2), weights, threads)
        logs = np.array([portable_log(max(prior, LEAST_PRIOR)) for prior in (totals / math.fsum(totals)).tolist()])
        own = logs[: objective.outputs]
        return logs[1:] - logs[0] if objective.link == Link.LOGISTIC else own - math.fsum(own) / objective.outputs
    low = extremes(targets, threads)[0]
    above = map_rows(lambda chunk: chunk - low, threads, targets)
    if weights is None:
        mean = low + exact_sum(above, threads) / len(targets)
    else:
        mean = low + exact_sum(map_rows(np.multiply, threads, above, weights), threads) / exact_sum(weights, threads)
    if objective.logarithmic and mean == 0:
        raise ValueError(f"loss={objective.loss!r} requires y to have a positive sum, but it is all 0")
    return np.array([portable_log(mean) if objective.logarithmic else mean])
