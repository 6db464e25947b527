"""Histograms for the network. Deep in a tree most counts are small, so each half of a word travels as one byte."""

from typing import NamedTuple

import numpy as np

from ..contract import Array
from ..jit import kernel

LARGE_SHARE = 16  # if more than one half in so many needs more than a byte, the words travel as they are


class NarrowWords(NamedTuple):
    low_bytes: Array  # uint8: of each 32-bit half of the words
    places: Array  # int64: the halves that have more bits
    large: Array  # uint32: their values


@kernel
def _narrow(halves: Array, into: NarrowWords) -> int:
    """Returns how many halves are large, or -1 if there is no room for them."""
    count = 0
    for i in range(len(halves)):
        into.low_bytes[i] = halves[i]
        if halves[i] >> 8:
            if count == len(into.places):
                return -1
            into.places[count], into.large[count] = i, halves[i]
            count += 1
    return count


def narrowed(words: Array) -> Array | NarrowWords:
    """Contiguous int64, in the smaller form."""
    halves = words.reshape(-1).view(np.uint32)
    room = len(halves) // LARGE_SHARE
    into = NarrowWords(np.empty(len(halves), np.uint8), np.empty(room, np.int64), np.empty(room, np.uint32))
    count = _narrow(halves, into)
    return words if count < 0 else NarrowWords(into.low_bytes, into.places[:count], into.large[:count])


def add_narrowed(words: Array | NarrowWords, total: Array) -> None:
    """Add what `narrowed` gave to contiguous int64 of the same shape."""
    if isinstance(words, NarrowWords):
        halves = words.low_bytes.astype(np.uint32)
        halves[words.places] = words.large
        words = halves.view(np.int64).reshape(total.shape)
    total += words
