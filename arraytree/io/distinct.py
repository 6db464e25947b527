"""Counting a column's distinct values, batch by batch, in bounded memory."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..kernels.contract import MAX_BINS

MOST_COUNTED = MAX_BINS  # a column with more is no use as categories


class Distinct:
    def __init__(self) -> None:
        self._parts: list[Any] = []  # each without repeats
        self.exact = True  # otherwise `count` is over MOST_COUNTED, and values were passed over

    def add(self, values: Any) -> None:
        """An Arrow array without repeats."""
        if self._parts and len(self._parts[0]) > MOST_COUNTED:
            self.exact = False
            return
        self._parts.append(values)
        if sum(map(len, self._parts)) > 2 * len(self._parts[0]):  # so that a value is hashed only a few times
            self.count()

    def count(self) -> int:
        if len(self._parts) > 1:
            self._parts = [pc.unique(pa.chunked_array(self._parts))]
        return sum(map(len, self._parts))
