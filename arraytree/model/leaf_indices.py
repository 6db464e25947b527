"""Finding where a table's rows end in one tree, on the host."""

from typing import Any, NamedTuple

import numpy as np

from ..data.batched import over_batches
from ..data.tables import readable_by
from ..kernels.contract import Array, Table
from ..kernels.cpu.backend import CpuBackend
from .router import lay_out, make_router
from .tree import Tree


class LeafIndices(NamedTuple):
    """Where a table's rows end in one tree, in the order of rows. Only C4.5 has shares under 1."""

    rows: Array
    nodes: Array
    shares: Array


def find_leaf_indices(tree: Tree, table: Table, threads: int) -> LeafIndices:
    def find(backend: Any, batch: Table, rows: slice) -> LeafIndices:
        batch = readable_by(backend, batch)
        if tree.fractional:
            numbers, nodes, shares = backend.find_leaf_indices(make_router(tree), batch)
            return LeafIndices(numbers + rows.start, nodes, shares)
        nodes = backend.apply(lay_out([tree], backend), batch)[:, 0]
        return LeafIndices(np.arange(rows.start, rows.stop), nodes, np.ones(len(nodes)))

    return LeafIndices(*map(np.concatenate, zip(*over_batches(CpuBackend(threads), table, find), strict=True)))
