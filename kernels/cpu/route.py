"""Prediction by a Router. It needs no stack: a row that was shared climbs back to its next branch."""

from typing import NamedTuple

import numpy as np

from ..contract import LEAF, NO_BRANCH, Array, Router
from ..intrinsics import pointers
from ..jit import inline, kernel
from .tile import Tile, read


class RoutePosition(NamedTuple):
    node: int  # NO_BRANCH once the row has reached every node at which it ends
    fraction: float  # of the row
    forks: int  # the splits above that shared it


@inline
def child_for(router: Router, node: int, value: float) -> int:
    first, stop = router.children[node] + 0, router.children[node + 1] + 0
    if value != value:
        return router.missing[node]
    if router.threshold[node] == router.threshold[node]:
        return first + (value > router.threshold[node])
    while stop - first > 1:
        middle = (first + stop) >> 1
        first, stop = (middle, stop) if router.codes[middle] <= value else (first, middle)
    return first if router.codes[first] == value else NO_BRANCH


@inline
def next_filled(router: Router, parent: int, child: int) -> int:
    """The first child from this one on that has a fraction."""
    while child < router.children[parent + 1]:
        if router.fractions[child] > 0.0:
            return child
        child += 1
    return NO_BRANCH


@inline
def descend(router: Router, tile: Tile, row: int, place: RoutePosition, fractional: bool) -> RoutePosition:
    """Down to the first end."""
    node, fraction, forks = place
    while router.feature[node] != LEAF:
        value = read(tile, row, router.feature[node])
        if fractional and value != value:
            node = next_filled(router, node, router.children[node] + 0)
            fraction, forks = fraction * router.fractions[node], forks + 1
            continue
        child = child_for(router, node, value)
        if child == NO_BRANCH:
            break
        node = child
    return RoutePosition(node, fraction, forks)


@inline
def climb(router: Router, tile: Tile, row: int, place: RoutePosition) -> RoutePosition:
    """From such a node to the next branch that has a fraction of the row."""
    node, fraction, forks = place
    while forks:
        parent = router.parents[node] + 0
        value = read(tile, row, router.feature[parent])
        if value != value:
            fraction /= router.fractions[node]
            sibling = next_filled(router, parent, node + 1)
            if sibling != NO_BRANCH:
                return RoutePosition(sibling, fraction * router.fractions[sibling], forks)
            forks -= 1
        node = parent
    return RoutePosition(NO_BRANCH, 0.0, 0)


@kernel
def predict_tile(tile: Tile, whole_router: Router, sums: Array) -> None:
    """Add the values of the nodes at which each row ends to sums [rows, slots]."""
    router = pointers(whole_router)
    for row in range(tile.rows):
        place = RoutePosition(0, 1.0, 0)
        while place.node != NO_BRANCH:
            place = descend(router, tile, row, place, router.fractional)
            for at in range(router.value_starts[place.node], router.value_stops[place.node]):
                sums[row, router.value_slots[at]] += place.fraction * router.values[at]
            place = climb(router, tile, row, place)


@kernel
def apply_tile(tile: Tile, whole_router: Router, leaves: Array) -> None:
    """Write to leaves [rows, 1] where each row ends if it is never divided."""
    router = pointers(whole_router)
    for row in range(tile.rows):
        leaves[row, 0] = descend(router, tile, row, RoutePosition(0, 1.0, 0), False).node


@kernel
def write_leaves(tile: Tile, whole_router: Router, rows: Array, nodes: Array, fractions: Array) -> int:
    """Write as many leaves as there is room for. Returns how many there are."""
    router, count = pointers(whole_router), 0
    for row in range(tile.rows):
        place = RoutePosition(0, 1.0, 0)
        while place.node != NO_BRANCH:
            place = descend(router, tile, row, place, router.fractional)
            if count < len(rows):
                rows[count], nodes[count], fractions[count] = row, place.node, place.fraction
            count, place = count + 1, climb(router, tile, row, place)
    return count


def list_leaves(tile: Tile, router: Router, first_row: int) -> tuple[Array, Array, Array]:
    capacity, count = 0, tile.rows
    while count > capacity:
        capacity, rows, nodes, fractions = count, np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
        count = write_leaves(tile, router, rows, nodes, fractions)
    return rows + first_row, nodes, fractions
