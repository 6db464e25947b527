"""Counting a column's distinct values, batch by batch, in bounded memory."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..kernels.contract import MAX_BINS

MAX_COUNTED = MAX_BINS  # a column with more is no use as categories


class DistinctCounter:
    def __init__(self) -> None:
        self._arrays: list[Any] = []  # each without repeats

    def add(self, values: Any) -> None:
        """An Arrow array without repeats."""
        if self._arrays and len(self._arrays[0]) > MAX_COUNTED:
            return
        self._arrays.append(values)
        if sum(map(len, self._arrays)) > 2 * len(self._arrays[0]):  # so that a value is hashed only a few times
            self.count()

    def count(self) -> int:
        """Past MAX_COUNTED this is a lower bound, since later values are skipped."""
        if len(self._arrays) > 1:
            self._arrays = [pc.unique(pa.chunked_array(self._arrays))]
        return sum(map(len, self._arrays))
