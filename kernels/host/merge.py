"""Compacting and joining the chunks in which a back end returns nodes."""

import threading
from collections.abc import Iterable
from itertools import chain

import numpy as np

from ..arithmetic import count_under
from ..contract import LEAF, NODE, Array, Nodes
from ..jit import kernel
from ..plan import branch_counts


@kernel
def place_records(chunk: Nodes, starts: tuple[int, int, int], merged: Nodes) -> None:
    """Copy a chunk's frontier nodes to their places, and all else from `starts` on, with their links moved."""
    given, (rest, categories, values), frontier = len(chunk.numbers), starts, len(merged.numbers)
    for i in range(len(chunk.records)):
        at = chunk.numbers[i] + 0 if i < given else rest + i - given
        if i < given and at <= merged.numbers[frontier - 1]:
            at = count_under(merged.numbers, 0, frontier, at)
            merged.gains[at] = chunk.gains[i]
        merged.records[np.uint64(at)] = chunk.records[i]
        record = merged.records[np.uint64(at)]
        leaf = record.feature == LEAF
        record.start += values if leaf else categories
        record.child += rest - given if len(chunk.records) > given and not leaf else 0
    for i in range(len(chunk.categories)):
        merged.categories[np.uint64(categories + i)] = chunk.categories[i]
    for i in range(len(chunk.values)):
        merged.values[np.uint64(values + i)] = chunk.values[i]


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
    buffers = np.empty_like(nodes.categories), np.empty_like(nodes.values)
    categories, values = gather_pools(nodes.records, classes, (nodes.categories, nodes.values), buffers)
    return nodes._replace(categories=buffers[0][:categories].copy(), values=buffers[1][:values].copy())


class NodeStore:
    """Gathers chunks into one Nodes that starts with the frontier nodes `numbers`, which ascend.

    Each chunk is copied as it comes, so that no more than a few exist beside the result.
    """

    def __init__(self) -> None:
        self._arrays: tuple[Array, ...] = np.empty(0, NODE), np.empty(0, np.uint16), np.empty(0)
        self._changed = threading.Condition()
        self._copying = 0

    def start(self, numbers: Array) -> "NodeStore":
        """Start again, in the memory of the last `whole`, to which no reference may remain."""
        self._numbers, self._gains = numbers.copy(), np.empty(len(numbers))
        self._filled = len(numbers), 0, 0
        return self

    def add(self, chunk: Nodes) -> int:
        """Add a chunk, from any thread. Where two chunks have a node, the later one counts.

        Returns what to add to a descendant's index to get a number, under which that node may be added again.
        """
        sizes = len(chunk.records) - len(chunk.numbers), len(chunk.categories), len(chunk.values)
        with self._changed:
            starts = self._filled
            ends = self._filled = starts[0] + sizes[0], starts[1] + sizes[1], starts[2] + sizes[2]
            if ends[0] >= 2**31 or max(ends) >= 2**32:
                raise MemoryError("a tree has too many nodes to number; set max_depth or raise min_samples_leaf")
            for array, end in zip(self._arrays, ends, strict=True):
                while end > len(array):
                    if self._copying:  # threads copy side by side, but none while an array may move
                        self._changed.wait()
                    else:
                        array.resize(end + end // 32, refcheck=False)
            self._copying += 1
        try:
            place_records(chunk, starts, Nodes(self._numbers, self._gains, *self._arrays))
        finally:
            with self._changed:
                self._copying -= 1
                self._changed.notify_all()
        return starts[0] - len(chunk.numbers)

    def whole(self) -> Nodes:
        """Nothing may be added while this is in use."""
        records, categories, values = (array[:end] for array, end in zip(self._arrays, self._filled, strict=True))
        return Nodes(self._numbers, self._gains, records, categories, values)


def blank_leaves(numbers: Array) -> Nodes:
    records = np.zeros(len(numbers), NODE)
    records["feature"] = LEAF
    return Nodes(numbers, np.zeros(len(numbers)), records, np.empty(0, np.uint16), np.empty(0))


class Levels:
    """The records of the levels that have been evaluated. It gives the children their numbers, after the roots."""

    def __init__(self, roots: int, multiway: bool) -> None:
        self.multiway = multiway
        self.last_level = range(roots)
        self.evaluated: list[Nodes] = []

    def add_and_number_children(self, splits: Nodes, chosen: Array) -> None:
        """Set `child` in those of a level's splits that are `chosen`."""
        branches = branch_counts(splits.records[chosen], self.multiway)
        numbers = np.cumsum(np.concatenate([[self.last_level.stop], branches]))
        splits.records["child"][chosen] = numbers[:-1]
        self.last_level = range(numbers[0], numbers[-1])
        self.evaluated.append(splits)

    def gather(self, store: NodeStore, leaves: Iterable[Nodes]) -> NodeStore:
        """Start the store with all the nodes. Those of the last level are blank leaves, unless they were evaluated."""
        numbers = np.arange(self.last_level.stop, dtype=np.int32)
        store.start(numbers)
        for nodes in chain([blank_leaves(numbers[self.last_level.start :])], self.evaluated, leaves):
            store.add(nodes)
        return store
