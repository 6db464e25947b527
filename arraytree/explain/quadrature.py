"""Gauss-Legendre rules on [0, 1], with the same bits on every machine: numpy's come from LAPACK."""

import functools

import numpy as np

from ..kernels.contract import Array

NEWTON_STEPS = 6  # the guesses have two right digits or more, and each step doubles them


@functools.cache
def gauss_rule(count: int) -> tuple[Array, Array]:
    """The points and weights that integrate any polynomial of a degree under 2 * count exactly."""
    # Rounding hides the last bits of the cosine, in which maths libraries differ.
    x = np.round(np.cos(np.pi * (np.arange(count) + 0.75) / (count + 0.5)) * 2.0**36) * 2.0**-36
    for _ in range(NEWTON_STEPS):
        lower, value = np.ones(count), x
        for degree in range(2, count + 1):
            lower, value = value, ((2 * degree - 1) * x * value - (degree - 1) * lower) / degree
        slope = count * (lower - x * value) / ((1 - x) * (1 + x))
        x = x - value / slope
    return (1 - x) / 2, 1 / ((1 - x) * (1 + x) * slope * slope)
