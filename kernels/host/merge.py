"""Tidying and joining the parts in which a back end returns nodes."""

import threading

import numpy as np

from ..contract import LEAF, NODE, Array, Nodes
from ..jit import kernel


@kernel
def place_records(part: Array, places: Array, rest: int, categories: int, values: int, records: Array) -> None:
    """Copy a part's frontier nodes to `places` and its other records from `rest` on, and move their links."""
    given = len(places)
    for i in range(len(part)):
        at = np.uint64(places[i] if i < given else rest + i - given)
        records[at] = part[i]
        record = records[at]
        leaf = record.feature == LEAF
        record.start += values if leaf else categories
        record.child += rest - given if len(part) > given and not leaf else 0


@kernel
def gather_pools(records: Array, classes: bool, old: tuple[Array, Array], new: tuple[Array, Array]) -> tuple[int, int]:
    """Copy each record's (categories, values) to the front of the new pools. Returns how far those are filled."""
    categories, values = 0, 0
    for i in range(len(records)):
        record, start = records[i], records[i].start + 0
        if record.feature == LEAF:
            size = 2 * record.size if classes else 3
            for j in range(size):
                new[1][values + j] = old[1][start + j]
            record.start, values = values, values + size
        else:
            for j in range(record.size + 0):
                new[0][categories + j] = old[0][start + j]
            record.start, categories = categories, categories + record.size
    return categories, values


def compact_nodes(nodes: Nodes, classes: bool) -> Nodes:
    """The nodes with pools of their own that have no gaps. Their records are changed in place."""
    room = np.empty_like(nodes.categories), np.empty_like(nodes.values)
    categories, values = gather_pools(nodes.records, classes, (nodes.categories, nodes.values), room)
    return nodes._replace(categories=room[0][:categories].copy(), values=room[1][:values].copy())


class NodeStore:
    """Gathers parts into one Nodes that starts with the frontier nodes `numbers`, which ascend.

    Each part is copied as it comes, so that no more than a few exist beside the whole.
    """

    def __init__(self) -> None:
        self._arrays: tuple[Array, ...] = np.empty(0, NODE), np.empty(0, np.uint16), np.empty(0)
        self._lock = threading.Lock()

    def start(self, numbers: Array) -> "NodeStore":
        """Begin anew, in the memory of the last `whole`, to which no reference may remain."""
        self._numbers, self._gains, self._filled = numbers.copy(), np.empty(len(numbers)), (len(numbers), 0, 0)
        return self

    def add(self, part: Nodes) -> None:
        """Where two parts have a node, the later one counts."""
        places = np.searchsorted(self._numbers, part.numbers)
        with self._lock:
            records, categories, values = starts = self._filled
            ends = (
                records + len(part.records) - len(places),
                categories + len(part.categories),
                values + len(part.values),
            )
            if ends[0] >= 2**31 or max(ends) >= 2**32:
                raise MemoryError("a tree has too many nodes to number; set max_depth or raise min_samples_leaf")
            for array, end in zip(self._arrays, ends, strict=True):
                if end > len(array):
                    array.resize(end + end // 32, refcheck=False)  # no view of it outlives the lock
            place_records(part.records, places, *starts, self._arrays[0])
            self._arrays[1][categories : ends[1]], self._arrays[2][values : ends[2]] = part.categories, part.values
            self._gains[places], self._filled = part.gains, ends

    def whole(self) -> Nodes:
        """Nothing may be added while this is in use."""
        records, categories, values = (array[:end] for array, end in zip(self._arrays, self._filled, strict=True))
        return Nodes(self._numbers, self._gains, records, categories, values)
