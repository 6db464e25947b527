"""Launch code for predict.cu. Results come back to the host only if the table came from there."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from ..contract import Array, PackedForest, Table
from ..threads import slices
from .launch import blocks_for, describe, module, upload


def place(forest: PackedForest) -> PackedForest:
    return PackedForest(
        upload(forest.nodes.view(np.uint8)), upload(forest.roots), upload(forest.categories), forest.slots
    )


def _by_tiles(
    kernel: str,
    forest: PackedForest,
    table: Table,
    width: int,
    dtype: type,
    cells: int,
    more: Callable[[slice], tuple[Any, ...]],
) -> Array:
    """[rows, width], a tile of about `cells` at a time. `more` gives a tile's further arguments."""
    rows, columns = table.shape
    results = (cupy if table.on_device else np).zeros((rows, width), dtype)
    described = forest._asdict() | {"trees": len(forest.roots)}
    for part in slices(rows, max(1, cells // max(columns, width))):
        count = part.stop - part.start
        out = results[part] if table.on_device else cupy.zeros((count, width), dtype)
        tile = describe(table.tile(part, slice(0, columns)))
        module("predict").launch(kernel, blocks_for(count), tile, described, *more(part), out)
        if not table.on_device:
            results[part] = out.get()
    return results


def predict(forest: PackedForest, table: Table, skip: Array | None, cells: int) -> Array:
    flags = cupy.empty(0, np.uint8) if skip is None else upload(skip).reshape(-1).view(np.uint8)
    stride = 0 if skip is None else table.shape[0]
    return _by_tiles(
        "predict_tile", forest, table, forest.slots, np.float64, cells, lambda part: (flags[part.start :], stride)
    )


def apply(forest: PackedForest, table: Table, cells: int) -> Array:
    return _by_tiles("apply_tile", forest, table, len(forest.roots), np.int64, cells, lambda _: ())
