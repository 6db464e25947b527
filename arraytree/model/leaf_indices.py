"""ColumnStats where a table's rows end in one tree, on the host."""

from typing import Any, NamedTuple

import numpy as np

from ..data.batched import over_batches
from ..data.tables import readable_by
from ..kernels.contract import Array, Table
from ..kernels.cpu.backend import CpuBackend
from .router import lay_out, make_router
from .tree import Tree


class Ends(NamedTuple):
    """Where a table's rows end in one tree, in the order of rows. Only C4.5 has shares under 1."""

    rows: Array
    nodes: Array
    shares: Array


def find_leaf_indices(tree: Tree, table: Table, threads: int) -> Ends:
    def find(backend: Any, piece: Table, rows: slice) -> Ends:
        piece = readable_by(backend, piece)
        if tree.fractional:
            numbers, nodes, shares = backend.find_leaf_indices(make_router(tree), piece)
            return Ends(numbers + rows.start, nodes, shares)
        nodes = backend.apply(lay_out([tree], backend), piece)[:, 0]
        return Ends(np.arange(rows.start, rows.stop), nodes, np.ones(len(nodes)))

    return Ends(*map(np.concatenate, zip(*over_batches(CpuBackend(threads), table, find), strict=True)))
