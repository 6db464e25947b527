"""A regression forest's mean and the R² score, safe from the overflow and rounding of plain sums."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import r2_score

from ..kernels.contract import Array
from .tree import Tree

HUGE, HUGE_FACTOR = 2.0**990, 2.0**-32  # leaves above HUGE are scaled down, so that 2^32 of them add up


class LeafRange(NamedTuple):
    """The range of a forest's leaf values. The mean is clipped to it, so a constant target is predicted exactly."""

    low: float
    high: float

    @classmethod
    def of(cls, trees: list[Tree]) -> "LeafRange":
        means = [tree.arrays.leaf_means for tree in trees]
        return cls(float(min(map(np.min, means))), float(max(map(np.max, means))))

    @property
    def factor(self) -> float:
        """What leaves are multiplied by before they are summed."""
        return HUGE_FACTOR if max(-self.low, self.high) > HUGE else 1.0

    def mean(self, sums: Array, trees: Any) -> Array:
        factor = self.factor
        means = np.minimum(np.maximum(sums / trees, self.low * factor), self.high * factor)
        return means if factor == 1 else means / factor


def r_squared(truth: Any, predicted: Array, weights: Array | None = None) -> float:
    """R², computed at a scale at which the squares neither overflow nor vanish."""
    exponent = -int(np.frexp(np.abs(truth := np.asarray(truth, np.float64)).max(initial=0))[1])
    return float(r2_score(np.ldexp(truth, exponent), np.ldexp(predicted, exponent), sample_weight=weights))
