"""The quantile sketch's pass over a chunk of a column, for the few values that may still affect its bin edges."""

from typing import NamedTuple

import numpy as np

from ..contract import Array
from ..intrinsics import bits_of
from ..jit import allocating_kernel

_FACTOR = np.uint64(0x9E3779B97F4A7C15)
SEEN_BITS = 12  # recent values are remembered in a table of 2^SEEN_BITS entries
ANY_HASH = np.uint64(2**64 - 1)


class SketchCounts(NamedTuple):
    outside: int
    hashed: int
    at_low: int
    at_high: int


def hashes_of(values: Array) -> Array:
    """The hashes of float64 values. Distinct values have distinct hashes."""
    bits = values.view(np.uint64)
    return (bits ^ (bits >> np.uint64(32))) * _FACTOR


@allocating_kernel
def sketch_values(
    values: Array, low: float, high: float, limit: np.uint64, outside: Array, hashed: Array
) -> SketchCounts:
    """List the values under `low` or over `high`, and count those equal to either.

    List too, at least once each, the values whose `hashes_of` is up to `limit`.
    """
    seen, outside_count, hashed_count, at_low, at_high = np.full(1 << SEEN_BITS, np.nan), 0, 0, 0, 0
    for i in range(len(values)):
        value = values[i] + 0.0
        at_low += value == low
        at_high += (value == high) & (value != low)
        if ((value < low) | (value > high)) & (value != low) & (value != high):
            outside[outside_count], outside_count = value, outside_count + 1
        bits = np.uint64(bits_of(value))
        word = (bits ^ (bits >> np.uint64(32))) * _FACTOR
        place = (word * _FACTOR) >> np.uint64(64 - SEEN_BITS)
        if (word <= limit) & (seen[place] != value) & (value == value):
            seen[place] = hashed[hashed_count] = value
            hashed_count += 1
    return SketchCounts(outside_count, hashed_count, at_low, at_high)
