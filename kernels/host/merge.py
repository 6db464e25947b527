"""Tidying and joining the parts in which a back end returns nodes."""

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


def merge_nodes(parts: list[Nodes], numbers: Array) -> Nodes:
    """One Nodes that starts with the frontier nodes `numbers`, which ascend. Empties `parts` as it goes.

    Where two parts have a node, the later one counts.
    """
    sizes = np.array([len(numbers), 0, 0])
    for part in parts:
        sizes += len(part.records) - len(part.numbers), len(part.categories), len(part.values)
    if sizes[0] >= 2**31 or sizes.max() >= 2**32:
        raise MemoryError("a tree has too many nodes to number; set max_depth or raise min_samples_leaf")
    merged = Nodes(
        numbers.copy(),
        np.empty(len(numbers)),
        np.empty(sizes[0], NODE),
        np.empty(sizes[1], np.uint16),
        np.empty(sizes[2]),
    )
    rest, categories, values = len(numbers), 0, 0
    parts.reverse()
    while parts:
        part = parts.pop()
        places = np.searchsorted(merged.numbers, part.numbers)
        place_records(part.records, places, rest, categories, values, merged.records)
        merged.gains[places] = part.gains
        merged.categories[categories : categories + len(part.categories)] = part.categories
        merged.values[values : values + len(part.values)] = part.values
        rest += len(part.records) - len(places)
        categories, values = categories + len(part.categories), values + len(part.values)
    return merged
