"""What the host knows of a booster's losses: their units, their baselines, and what their margins mean."""

import math
from decimal import Context
from typing import NamedTuple

import numpy as np

from ..data.weights import class_totals, total_of
from ..kernels.arithmetic import exp_of_array
from ..kernels.arrays import to_device
from ..kernels.boosting import GAMMA, HUBER, LOGISTIC, POISSON, QUANTILE, SOFTMAX, SQUARED
from ..kernels.chunks import count_rows, extremes, map_rows
from ..kernels.contract import Array

_KINDS = {
    "squared_error": SQUARED,
    "absolute_error": QUANTILE,
    "quantile": QUANTILE,
    "huber": HUBER,
    "poisson": POISSON,
    "gamma": GAMMA,
}
REGRESSION_LOSSES = tuple(_KINDS)
LEAST_AMOUNT, MOST_AMOUNT = 1e-100, 1e100  # the kernels' exp ends at 300
LEAST_SHARE = 2.0**-52  # the baseline's chance of a class without weight


class Loss(NamedTuple):
    name: str
    kind: int
    parameter: float  # the quantile; for Huber's, the quantile of the residuals' sizes at which it turns linear
    outputs: int

    @property
    def linked(self) -> bool:
        """Whether margins are logarithms. Otherwise they are in the target's units."""
        return self.kind not in (SQUARED, QUANTILE, HUBER)

    @property
    def robust(self) -> bool:
        """Whether a leaf's step comes from quantiles of its residuals. Otherwise it is Newton's."""
        return self.kind in (QUANTILE, HUBER)


class LossUnits(NamedTuple):
    """The kernels see each of these over a power of two, so that no square or sum overflows."""

    target: int
    weight: int
    gradient: int  # of a row of weight 1
    loss: int
    # Penalties and tolerances are meant for counts. This is what one event adds, where a Poisson target is a rate.
    event: float = 1.0


def make_loss(name: str, alpha: float, classes: Array | None) -> Loss:
    if classes is None:
        return Loss(name, _KINDS[name], 0.5 if name == "absolute_error" else alpha, 1)
    return Loss(name, LOGISTIC, 0.0, 1) if len(classes) == 2 else Loss(name, SOFTMAX, 0.0, len(classes))


def check_targets(loss: Loss, targets: Array, name: str, threads: int) -> None:
    if loss.kind not in (POISSON, GAMMA):
        return
    low, high = extremes(targets, threads)
    if low < 0 or (low == 0 and loss.kind == GAMMA):
        least = "strictly positive" if loss.kind == GAMMA else "non-negative"
        raise ValueError(f"loss={loss.name!r} requires {least} {name}, but it has {low:g}")
    for value in (low if loss.kind == GAMMA else 1, high or 1):
        if not LEAST_AMOUNT <= value <= MOST_AMOUNT:
            limits = f"from {LEAST_AMOUNT:g} to {MOST_AMOUNT:g}"
            raise ValueError(f"loss={loss.name!r} takes {name} of sizes {limits}, but it has {value:g}; scale it")


def units_of(loss: Loss, targets: Array, weights: Array | None, threads: int) -> LossUnits:
    weight = 0 if weights is None else math.frexp(extremes(weights, threads)[1])[1]
    if loss.kind == POISSON and (events := count_rows(lambda part: part > 0, threads, targets)):
        return LossUnits(0, weight, 0, 0, min(total_of(targets, threads) / events, 1.0))
    if loss.linked:
        return LossUnits(0, weight, 0, 0)
    low, high = extremes(targets, threads)
    target = math.frexp(high / 2 - low / 2 or high)[1] + 1
    twice = int(loss.name == "absolute_error")  # it is twice the loss of the median
    if loss.kind == QUANTILE:
        return LossUnits(target, weight, twice, target + twice)
    return LossUnits(target, weight, target, 2 * target)


def log(x: float) -> float:
    """Rounded alike on every machine, which the C library's is not."""
    exact = Context(prec=24)
    return float(exact.ln(exact.create_decimal_from_float(x)))


def mean_baseline(loss: Loss, targets: Array, weights: Array | None, threads: int) -> Array:
    """The constant of least loss, where a mean gives it. All is in the kernels' units."""
    if loss.kind in (LOGISTIC, SOFTMAX):
        codes = map_rows(lambda part: part.astype(np.int32), threads, targets)
        totals = class_totals(codes, max(loss.outputs, 2), weights, threads)
        logs = np.array([log(max(share, LEAST_SHARE)) for share in (totals / math.fsum(totals)).tolist()])
        own = logs[: loss.outputs]
        return logs[1:] - logs[0] if loss.kind == LOGISTIC else own - math.fsum(own) / loss.outputs
    low = extremes(targets, threads)[0]
    above = map_rows(lambda part: part - low, threads, targets)
    if weights is None:
        mean = low + total_of(above, threads) / len(targets)
    else:
        mean = low + total_of(map_rows(np.multiply, threads, above, weights), threads) / total_of(weights, threads)
    if loss.linked and mean == 0:
        raise ValueError(f"loss={loss.name!r} requires y to have a positive sum, but it is all 0")
    return np.array([log(mean) if loss.linked else mean])


def chances(margins: Array, classes: int) -> Array:
    """[rows, classes], in operations that every device rounds alike."""
    if classes == 2:
        margins = margins * to_device(np.array([0.0, 1.0]), margins)
    odds = exp_of_array(margins - margins.max(axis=1)[:, None])
    total = odds[:, 0].copy()
    for column in range(1, classes):
        total += odds[:, column]
    return odds / total[:, None]
