"""Sorting a column's sample by the digits of its bits.

numpy's sort is a little faster on some processors, but five times slower on those that write a compressed vector in
microcode, as AMD's Zen 4 does. There it was the longest step of a fit on a wide table.
"""

import numpy as np

from ..contract import Array
from ..jit import allocating_kernel

DIGIT_BITS = 11  # the counts of a digit's values, and a cache line for each that is common, fit in L1
MIN_VALUES = 4_096  # fewer do not repay passing over the counts


@allocating_kernel
def sort_bits(values: Array, infinity: int, keys: Array, spare: Array) -> Array:
    """Sort floats, which all three arrays view as signed integers. Returns `keys` or `spare`, with NaN last."""
    bits, digits = 8 * values.itemsize, 1 << DIGIT_BITS
    places, most = (bits + DIGIT_BITS - 1) // DIGIT_BITS, (1 << (bits - 1)) - 1
    counts, varied = np.zeros(digits, np.uint32), 0
    for i in range(len(values)):
        size = values[i] & most
        key = infinity | infinity >> 1 if size > infinity else -size if values[i] < 0 else size
        keys[i] = key ^ ~most  # now unsigned
    for i in range(len(values)):
        varied |= keys[i] ^ keys[0]
    for shift in range(bits - places * DIGIT_BITS, bits, DIGIT_BITS):
        low, mask = max(shift, 0), (digits - 1) >> max(-shift, 0)
        if (varied >> low) & mask == 0:  # whole numbers have no low bits
            continue
        for i in range(len(keys)):
            counts[np.uint64((keys[i] >> low) & mask)] += 1
        start = 0
        for digit in range(digits):
            counts[digit], start = start, start + counts[digit]
        for i in range(len(keys)):
            bucket = np.uint64((keys[i] >> low) & mask)
            spare[counts[bucket]] = keys[i]
            counts[bucket] += 1
        for digit in range(digits):
            counts[digit] = 0
        keys, spare = spare, keys
    for i in range(len(keys)):
        keys[i] ^= ~most
        keys[i] = -keys[i] | ~most if keys[i] < 0 else keys[i]
    return keys


def sort_column(values: Array) -> Array:
    """np.sort, of float32 or float64. -0.0 may become 0.0."""
    if len(values) < MIN_VALUES:
        return np.sort(values)
    integer_type = np.dtype(f"i{values.itemsize}")
    infinity = int(np.array(np.inf, values.dtype).view(integer_type))
    buffers = np.empty(len(values), integer_type), np.empty(len(values), integer_type)
    return sort_bits(np.require(values, requirements=["C", "A", "W"]).view(integer_type), infinity, *buffers).view(
        values.dtype
    )
