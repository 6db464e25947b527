"""Launch code for predict.cu and route.cu. Results come back to the host only if the table came from there."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from ..contract import Array, Layout, MetricRows, PackedForest, Queries, Router, Table
from ..threads import slices
from . import memory
from .launch import blocks_for, describe, module, upload, with_arrays_uploaded


def place(record: Any) -> Any:
    if isinstance(record, PackedForest):
        record = record._replace(nodes=record.nodes.view(np.uint8))
    what = {Queries: "the queries", MetricRows: "the validation targets"}.get(type(record), "the model's trees")
    memory.require(sum(field.nbytes for field in record if isinstance(field, np.ndarray)), what)
    return record._replace(**with_arrays_uploaded(record._asdict()))


def _by_tiles(
    kernel: str,
    forest: Layout,
    table: Table,
    width: int,
    dtype: type,
    cells: int,
    more: Callable[[slice], tuple[Any, ...]],
) -> Array:
    """[rows, width], a tile of about `cells` at a time. `more` gives a tile's further arguments."""
    rows, columns = table.shape
    results = (cupy if table.on_device else np).zeros((rows, width), dtype)
    described = forest._asdict() | {"trees": forest.trees}
    kernels = module("route" if isinstance(forest, Router) else "predict")
    for chunk in slices(rows, max(1, cells // max(columns, width))):
        count = chunk.stop - chunk.start
        out = results[chunk] if table.on_device else cupy.zeros((count, width), dtype)
        tile = describe(table.tile(chunk, slice(0, columns)))
        kernels.launch(kernel, blocks_for(count), tile, described, *more(chunk), out)
        if not table.on_device:
            results[chunk] = out.get()
    return results


def predict(forest: Layout, table: Table, skip: Array | None, cells: int) -> Array:
    if isinstance(forest, Router):
        return _by_tiles("predict_tile", forest, table, forest.slots, np.float64, cells, lambda _: ())
    flags = cupy.empty(0, np.uint8) if skip is None else upload(skip).reshape(-1).view(np.uint8)
    stride = 0 if skip is None else table.shape[0]
    return _by_tiles(
        "predict_tile", forest, table, forest.slots, np.float64, cells, lambda chunk: (flags[chunk.start :], stride)
    )


def apply(forest: Layout, table: Table, cells: int) -> Array:
    return _by_tiles("apply_tile", forest, table, forest.trees, np.int64, cells, lambda _: ())
