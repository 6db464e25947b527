"""Row weights: class weights, and sums that are the same in any order of rows, on any device."""

import math
from typing import Any

import numpy as np

from ..kernels.arrays import beside, to_host
from ..kernels.contract import Array

DIGIT_BITS, DIGITS = 22, 3  # 2^30 rows of one digit add up exactly in a float64


def sum_by_class(weights: Array, codes: Array | None = None, classes: int = 1) -> Array:
    """On the host. Each weight counts to 66 bits below the largest."""
    exponent = math.frexp(float(weights.max()))[1]
    rest, totals = weights * 2.0 ** (-exponent // 2) * 2.0 ** (-exponent - -exponent // 2), np.zeros(classes)
    for place in range(1, DIGITS + 1):
        rest = rest * 2.0**DIGIT_BITS
        digits = np.floor(rest)
        rest = rest - digits
        totals += to_host(digits.sum() if codes is None else np.bincount(codes, digits, classes)) * 2.0 ** (
            -DIGIT_BITS * place
        )
    with np.errstate(over="ignore"):
        return np.ldexp(totals, exponent)


def class_factors(class_weight: Any, classes: Array, codes: Array, weights: Array | None) -> Array:
    """Each row's factor. "balanced" evens out the classes' `weights`, or their rows."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        count = len(classes)
        totals = to_host(np.bincount(codes, None, count)) if weights is None else sum_by_class(weights, codes, count)
        factors = math.fsum(totals) / (max(np.count_nonzero(totals), 1) * np.where(totals > 0, totals, 1))
    elif isinstance(class_weight, dict):
        labels = classes.tolist()
        # As in scikit-learn, a key that is no class is a mistake only if some class has no key.
        if (unknown := class_weight.keys() - set(labels)) and set(labels) - class_weight.keys():
            raise ValueError(f"class_weight names {unknown.pop()!r}, which is not among the classes {labels[:20]}")
        factors = np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError("the weights in class_weight must be finite, and 0 or more")
    elif isinstance(class_weight, list):
        raise ValueError("class_weight is a list, but several targets at once (multi-output) are not supported")
    else:
        raise ValueError(
            f"class_weight must be None, a dict, 'balanced' or, in a forest, 'balanced_subsample'; got {class_weight!r}"
        )
    return beside(factors, codes)[codes]
