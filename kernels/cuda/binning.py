"""Launch code for binning.cu. A host table goes up a tile at a time, so only its bins must fit."""

from contextlib import nullcontext
from itertools import product
from typing import Any

import cupy
import numpy as np

from ..arrays import on_device, to_host
from ..contract import Array, BinnedTable, Edges, Table, batches_of
from ..plan import bin_layout
from ..threads import slices
from . import memory
from .launch import blocks_for, describe, module, upload
from .source import Variant, type_name
from .transfer import TileUploader

ROW_BYTES = 40  # beside its bins, a row needs its target and weight, and two entries while one tree grows


def _edges(edges: Edges) -> dict[str, Any]:
    return {"cuts": upload(edges.cuts), "offsets": upload(edges.offsets)}


def _flip(bits: Array) -> Array:
    """Between a float64's bits and the `ordered` integers of binning.cu, either way."""
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)


def rare_values(tile: Array, bounds: Array, known: Edges) -> list[Array]:
    found, counts = cupy.empty(tile.shape, np.float64), cupy.zeros(tile.shape[1], np.uint32)
    module("binning").launch(
        "find_rare_values", blocks_for(tile.size), describe(tile), upload(bounds), _edges(known), found, counts
    )
    sizes = counts.get()
    return [values[:size].copy() for values, size in zip(found[: int(sizes.max())].get().T, sizes, strict=True)]


def require_room(rows: int, columns: int, bin_bytes: int) -> None:
    """For rows of so many bytes of bins. They are dense here, for a sparse table too."""
    memory.require(rows * (bin_bytes + ROW_BYTES), f"the bins and row indices of {rows:,} x {columns:,} cells")


def bin_table(source: Table, edges: Edges, thread_count: int) -> BinnedTable:
    rows, columns = source.shape
    offsets, dtype, row_stride = bin_layout(edges.offsets)
    require_room(rows, columns, row_stride * np.dtype(dtype).itemsize)
    by_row, cuts = cupy.empty(rows * row_stride, dtype), _edges(edges)
    ranges = upload(_flip(np.repeat([[np.inf], [-np.inf]], offsets[-1], axis=1).view(np.int64)))
    kernels = module("binning", Variant(bin=type_name(by_row.dtype)))
    uploader = TileUploader(thread_count)
    try:
        for first_row, batch in batches_of(source):
            groups, chunks = slices(columns, batch.tile_shape[1]), slices(batch.shape[0], batch.tile_shape[0])
            for group, chunk in product(groups, chunks):
                values = batch.tile(chunk, group)
                place = first_row + chunk.start, group.start
                with nullcontext(values) if on_device(values) else uploader.uploaded(values) as tile:
                    into = by_row, row_stride, ranges[0], ranges[1]
                    kernels.launch("bin_tile", blocks_for(tile.size), describe(tile), *place, cuts, *into)
    finally:
        uploader.finish()  # before any of its arrays is freed
    lowest, highest = _flip(to_host(ranges)).view(np.float64)
    return BinnedTable(by_row, by_row[:0], rows, columns, row_stride, offsets, edges.categorical, lowest, highest)
