"""Row weights: class weights, and sums that are the same in any order of rows, on any device."""

import math
from typing import Any

import numpy as np

from ..kernels.arrays import scaled, to_device, to_host
from ..kernels.chunks import count_codes, extremes, map_rows, over_rows, take_from
from ..kernels.contract import Array

DIGIT_BITS, DIGITS = 22, 3  # 2^30 rows of one digit add up exactly in a float64


def sum_by_class(weights: Array, codes: Array | None, classes: int, threads: int) -> Array:
    """Each class's total weight, on the host. Every weight is summed to 66 bits below the largest."""
    exponent = math.frexp(extremes(weights, threads)[1])[1]

    def sum_digits(chunk: Array, chunk_codes: Array | None = None) -> Array:
        rest, sums = scaled(chunk, -exponent), np.empty((DIGITS, classes))
        for place in range(DIGITS):
            rest = rest * 2.0**DIGIT_BITS
            digits = np.floor(rest)
            rest = rest - digits
            sums[place] = to_host(digits.sum() if chunk_codes is None else np.bincount(chunk_codes, digits, classes))
        return sums

    sums = np.sum(over_rows(sum_digits, threads, weights, *([] if codes is None else [codes])), axis=0)
    totals = sum(sums[place] * 2.0 ** (-DIGIT_BITS * (place + 1)) for place in range(DIGITS))
    with np.errstate(over="ignore"):
        return np.ldexp(totals, exponent)


def exact_sum(weights: Array, threads: int) -> float:
    return float(sum_by_class(weights, None, 1, threads)[0])


def scale_to_mean_one(weights: Array, threads: int) -> Array:
    """Positive weights, scaled to a mean of 1. Equal ones all become exactly 1."""
    largest = extremes(weights, threads)[1]
    relative = map_rows(lambda chunk: chunk / largest, threads, weights)
    factor = len(relative) / exact_sum(relative, threads)
    return map_rows(lambda chunk: chunk * factor, threads, relative)


def class_totals(codes: Array, classes: int, weights: Array | None, threads: int) -> Array:
    """Each class's weight or, without weights, its rows."""
    return count_codes(codes, classes, threads) if weights is None else sum_by_class(weights, codes, classes, threads)


def class_weights_by_row(
    class_weight: Any, classes: Array, codes: Array, weights: Array | None, threads: int = 1
) -> Array:
    """Each row's class weight. "balanced" equalises the classes' total `weights`, or else their row counts."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = class_totals(codes, len(classes), weights, threads)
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
        raise ValueError("class_weight is a list, which is for several targets, but y has one; pass a dict")
    else:
        raise ValueError(
            f"class_weight must be None, a dict, 'balanced' or, in a forest, 'balanced_subsample'; got {class_weight!r}"
        )
    return take_from(to_device(factors, codes), codes, threads)


def class_weights_of_targets(
    class_weight: Any, classes: list[Array], slots: Array, weights: Array | None, threads: int = 1
) -> Array:
    """For several targets: the product of their class weights. `slots` are [rows, targets], numbered across them."""
    each = [class_weight] * len(classes) if isinstance(class_weight, str) else class_weight
    if not isinstance(each, list) or len(each) != len(classes):
        raise ValueError(f"y has {len(classes)} targets, so class_weight must be 'balanced' or a list of as many dicts")
    factors, first = np.ones(len(slots)), 0
    for own, labels, codes in zip(each, classes, slots.T, strict=True):
        factors *= class_weights_by_row(own, labels, codes - first, weights, threads)
        first += len(labels)
    return factors
