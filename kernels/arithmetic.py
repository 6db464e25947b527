"""Hashes, powers of two and logarithms that give the same bits on every device."""

import functools
import math
from decimal import Context
from typing import Any

import numpy as np

from .contract import Array
from .intrinsics import bits_of, float_of
from .jit import inline

LOW_HALF = 2**32 - 1
PRECISION = 32  # bits of a target, and of a weight that is not a whole number
LEAST_SPAN = 2**16  # a node whose integers span less is quantised anew, so an outlier hides nothing
WEIGHT_SLACK = 1 - 2.0**-30  # rounding to integers must not fail a side that has exactly the least weight
TREE_COLUMNS, ROOT_PATH, BLOCK_SHARES, FIRST_BLOCK = -2, 0, 1, 2  # counters that a tree's seed is mixed with
COLUMN_DRAWS, RANDOM_CUTS, SCORE_NOISE = -2, -3, -4  # and a node's path, whose children take 0 and up
# A booster's splits are chosen on integers so short that NARROW_ROWS of them, and their count, add up in one word.
GRADIENT_BITS, HESSIAN_BITS, COUNT_BITS = 16, 11, 12
MOST_GRADIENT, NARROW_ROWS = 2**GRADIENT_BITS - 1, 2**COUNT_BITS - 1
MIX_STEP = 0x9E3779B97F4A7C15
LOG_2 = 0.6931471805599453
EXACT_LOGS = 4096  # weights under this take their logarithm from `entropy_terms`
_ROOT_HALF = 0x3FE6A09E667F3BCD  # the bits of 1 / sqrt(2)
_ROUNDER = 1.5 * 2.0**52  # a sum with this is whole, and has the other term in its lowest bits


@inline
def mix(key: int, counter: int) -> int:
    """Output number `counter` of SplitMix64 seeded with `key`, as 64 signed bits."""
    x = np.uint64(key) + np.uint64(counter + 1) * np.uint64(MIX_STEP)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(x ^ (x >> np.uint64(31)))  # type: ignore[return-value]


@inline
def below(word: int, limit: int) -> int:
    """A hash as a whole number in [0, limit), for a limit under 2^31."""
    return ((word >> 32) & LOW_HALF) * limit >> 32


@inline
def fraction(word: int) -> float:
    """A hash as a number in [0, 1)."""
    return float((word >> 11) & (2**53 - 1)) * 2.0**-53


@inline
def exponent_above(x: float) -> int:
    """The least e with x < 2^e, for a positive x. Infinity gives 1025."""
    if x < 2.0**-1000:
        return (bits_of(x * 2.0**100) >> 52) - 1122
    return (bits_of(x) >> 52) - 1022


@inline
def ldexp(x: float, exponent: int) -> float:
    """x * 2^exponent, in two steps because that power alone may not be a float64."""
    exponent = max(-2044, min(exponent, 2046))
    half = exponent >> 1
    return x * float_of((half + 1023) << 52) * float_of((exponent - half + 1023) << 52)


@inline
def log2_series(mantissa: Any) -> Any:
    """The series of atanh, for a mantissa in [1/sqrt(2), sqrt(2)); a number, or an array on any device."""
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    series = 1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17 + z * (1 / 19))))
    series = 1.0 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * series))))
    return s * series * 2.8853900817779268  # 2 / ln 2


@inline
def log2(x: float) -> float:
    """For x from 2^-1022, within 1e-15."""
    exponent = (bits_of(x) - _ROOT_HALF) >> 52
    return float(exponent) + log2_series(float_of(bits_of(x) - (exponent << 52)))


def log_of_array(x: Array) -> Array:
    """The natural logarithm of probabilities, in operations that every device rounds alike."""
    bits = (x * 2.0**64).view(np.int64)  # so that none is denormal
    exponent = (bits - _ROOT_HALF) >> 52
    logs = (exponent - 64).astype(np.float64) + log2_series((bits - (exponent << 52)).view(np.float64))
    return np.where(x == 0, -np.inf, logs * LOG_2)


@inline
def exp2(x: float) -> float:
    """Within 1e-15: the series of exp on what is left of x after the nearest whole number."""
    x = max(-1100.0, min(x, 1100.0))
    whole = math.floor(x + 0.5)
    r, series = (x - float(whole)) * LOG_2, 1.0
    for n in range(13, 0, -1):
        series = 1.0 + r * series / float(n)
    return ldexp(series, whole)


@inline
def exp_series(r: Any) -> Any:
    """For r within LOG_2 / 2 of 0; a number, or an array on any device."""
    square = r * r
    fourth = square * square
    low = (1 / 24 + r * (1 / 120)) + square * (1 / 720 + r * (1 / 5_040))
    high = (1 / 40_320 + r * (1 / 362_880)) + square * (1 / 3_628_800 + r * (1 / 39_916_800))
    return 1.0 + ((r + square * (1 / 2 + r * (1 / 6))) + fourth * (low + fourth * high))


@inline
def exp(x: float) -> float:
    """Within 1e-13, with x taken as no less than -600 and no more than 300. It has no branch, and so vectorises."""
    x = min(max(x, -600.0), 300.0)
    shifted = x * (1 / LOG_2) + _ROUNDER
    return exp_series(x - (shifted - _ROUNDER) * LOG_2) * float_of((bits_of(shifted) + 1023) << 52)


def exp_of_array(x: Array) -> Array:
    """`exp` in operations that every device rounds alike."""
    x = np.minimum(np.maximum(x, -600.0), 300.0)
    shifted = x * (1 / LOG_2) + _ROUNDER
    return exp_series(x - (shifted - _ROUNDER) * LOG_2) * ((shifted.view(np.int64) + 1023) << 52).view(np.float64)


@inline
def truncated(x: float) -> int:
    """int(x), for x under 2^51 in size, in operations that AVX2 has for vectors."""
    return bits_of(np.trunc(x) + _ROUNDER) - bits_of(_ROUNDER)


@inline
def vector_halves(term: float) -> tuple[int, int]:
    """A term from -1 to 1 in units of 2^-62, as high * 2^31 + low, for loops that vectorise."""
    fixed = np.trunc(term * 2.0**62)
    high = np.floor(fixed * 2.0**-31)
    return bits_of(high + _ROUNDER) - bits_of(_ROUNDER), bits_of(fixed - high * 2.0**31 + _ROUNDER) - bits_of(_ROUNDER)


@inline
def count_under(values: Array, start: int, stop: int, limit: Any) -> int:
    """How many of values[start:stop], which ascend, are under the limit. np.searchsorted is slow to compile."""
    low, high = start, stop
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < limit:
            low = middle + 1
        else:
            high = middle
    return low - start


@inline
def just_under(x: float) -> float:
    """The next float64 toward minus infinity, for an x above it. np.nextafter is slow to compile."""
    if x == 0.0:
        return -5e-324
    return float_of(bits_of(x) + (1 if x < 0.0 else -1))


@inline
def sort_key(x: float) -> int:
    """Signed integers that order as the numbers do. The same flips turn a key back into bits."""
    return bits_of(x) ^ ((bits_of(x) >> 63) & (2**63 - 1))


@inline
def snapped(score: float) -> float:
    """To 36 bits, so that scores which are equal but for the order of their terms compare equal."""
    return float_of((bits_of(score) + 0x8000) & ~0xFFFF)


@functools.cache
def entropy_terms() -> Array:
    """n * log2(n) for n under EXACT_LOGS, such that splits of equal entropy get equal scores.

    The logarithm of each prime is rounded to a multiple of 2^-35, and the others are sums of those. So
    log(ab) = log(a) + log(b) exactly, and the terms of a node add up without rounding, in any order.
    """
    exact = Context(prec=24)
    unit = exact.divide(2**35, exact.ln(2))
    logs = np.zeros(EXACT_LOGS, np.int64)
    for n in range(2, EXACT_LOGS):
        if logs[n] == 0:  # no smaller prime divides n
            log, power = round(exact.multiply(exact.ln(n), unit)), n
            while power < EXACT_LOGS:
                logs[power::power] += log
                power *= n
    return logs * np.arange(EXACT_LOGS) * 2.0**-35


def portable_log(x: float) -> float:
    """For the host. It is rounded alike on every machine, which the C library's is not."""
    exact = Context(prec=24)
    return float(exact.ln(exact.create_decimal_from_float(x)))
