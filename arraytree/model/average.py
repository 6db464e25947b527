"""A regression forest's mean and the usual scores, safe from the overflow and rounding of plain sums."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import d2_pinball_score, r2_score

from ..kernels.arrays import to_device
from ..kernels.contract import Array
from .tree import Tree

HUGE, HUGE_FACTOR = 2.0**990, 2.0**-32  # leaves above HUGE are scaled down, so that 2^32 of them add up


class LeafRange(NamedTuple):
    """The range of a forest's leaf values for each target. The mean is clipped to it, so a constant is exact."""

    low: Array
    high: Array

    @classmethod
    def of(cls, trees: list[Tree]) -> "LeafRange":
        means = [tree.arrays.leaf_means.reshape(tree.n_leaves, -1) for tree in trees]
        return cls(np.min([own.min(axis=0) for own in means], 0), np.max([own.max(axis=0) for own in means], 0))

    @property
    def largest(self) -> float:
        return float(max(-self.low.min(), self.high.max()))

    @property
    def factor(self) -> float:
        """What leaves are multiplied by before they are summed."""
        return HUGE_FACTOR if self.largest > HUGE else 1.0

    def mean(self, sums: Array, trees: Any) -> Array:
        factor = self.factor
        low, high = (to_device(end * factor, sums) for end in self)
        means = np.minimum(np.maximum(sums / trees, low), high)
        return means if factor == 1 else means / factor


def r_squared(truth: Any, predicted: Array, weights: Array | None = None) -> float:
    """R², computed at a scale at which the squares neither overflow nor vanish."""
    exponent = -np.frexp(np.abs(truth := np.asarray(truth, np.float64)).max(axis=0, initial=0))[1]
    return float(r2_score(np.ldexp(truth, exponent), np.ldexp(predicted, exponent), sample_weight=weights))


def exact_matches(truth: Array, predicted: Array, weights: Array | None = None) -> float:
    """The accuracy. With several targets, a row counts only if all are right."""
    return float(np.average((truth == predicted).reshape(len(truth), -1).all(axis=1), weights=weights))


def pinball_skill(truth: Any, predicted: Array, quantiles: Any, weights: Array | None) -> float:
    """The D² of the pinball loss, averaged over the columns of these quantiles."""
    pairs = zip(predicted.T, quantiles, strict=True)
    return float(np.mean([d2_pinball_score(truth, own, sample_weight=weights, alpha=alpha) for own, alpha in pairs]))
