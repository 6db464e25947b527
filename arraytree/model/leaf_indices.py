"""Finding the leaves that a table's rows reach in one tree, on the host."""

from typing import NamedTuple, cast

import numpy as np

from ..data.batched import map_batches
from ..data.tables import readable_by
from ..kernels.contract import Array, Device, Table
from ..kernels.cpu.backend import CpuBackend
from .router import lay_out, make_router
from .tree import Tree


class LeafIndices(NamedTuple):
    """The (row, leaf) pairs of one tree, in row order. Only a fractional tree has fractions under 1."""

    rows: Array
    nodes: Array
    fractions: Array


def find_leaf_indices(tree: Tree, table: Table, threads: int) -> LeafIndices:
    def find(backend: Device, batch: Table, rows: slice) -> LeafIndices:
        batch = readable_by(backend, batch)
        if tree.fractional:
            numbers, nodes, fractions = cast(CpuBackend, backend).find_leaf_indices(make_router(tree), batch)
            return LeafIndices(numbers + rows.start, nodes, fractions)
        nodes = backend.apply(lay_out([tree], backend), batch)[:, 0]
        return LeafIndices(np.arange(rows.start, rows.stop), nodes, np.ones(len(nodes)))

    return LeafIndices(*map(np.concatenate, zip(*map_batches(CpuBackend(threads), table, find), strict=True)))
