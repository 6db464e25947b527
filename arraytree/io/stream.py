"""BatchedInput that this process reads one after another, from files."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ..data.batched import BatchRows, Reader
from ..data.columns import compact
from ..data.inputs import BatchedInput, feature_names
from ..data.targets import read_weights
from ..kernels.contract import Array, Device, Result

BATCH_CELLS = 1 << 22  # smaller batches are joined, since each piece costs a few calls for each column


def joined(batches: Iterable[Any]) -> Iterator[Any]:
    """Arrow tables, none empty, of about BATCH_CELLS or one batch each."""
    waiting: list[Any] = []
    cells = 0
    for batch in filter(len, batches):
        if waiting and (cells >= BATCH_CELLS or batch.schema != waiting[0].schema):
            yield pa.concat_tables(waiting)
            waiting, cells = [], 0
        waiting.append(batch if isinstance(batch, pa.Table) else pa.Table.from_batches([batch]))
        cells += batch.num_rows * batch.num_columns
    if waiting:
        yield pa.concat_tables(waiting)


def _give_back() -> None:
    """After a pass. Arrow's pool would keep what it read in, while the fit needs the room."""
    pa.default_memory_pool().release_unused()


def _as_numpy(column: Any) -> Array:
    """Equal texts share one object. A missing value is NaN or None."""
    column = compact(column)
    if not pa.types.is_dictionary(column.type) or isinstance(column, pa.ChunkedArray):
        return np.array(column)
    return np.array([*column.dictionary.to_pylist(), None], object)[column.indices.fill_null(-1).to_numpy()]


class Stream(BatchedInput):
    """`read(names)` yields Arrow tables or batches of those columns, with the same rows in every pass."""

    remote = False
    names: list[str]

    def __init__(self, read: Callable[[list[str]], Iterable[Any]], names: list[str], rows: int = -1) -> None:
        self.read, self.names, self.shape = read, names, (rows, len(names))

    def only(self, names: list[str] | None) -> "Stream":
        """Without the other columns, which then need not be read. If one is absent, its piece will say so."""
        return Stream(self.read, names, self.shape[0]) if names and set(names) <= set(self.names) else self

    def __iter__(self) -> Iterator[Any]:
        return joined(self.read(self.names))

    def map(self, function: Callable[[Any, Any], Result], details: Callable[[int, int], Any]) -> Iterator[Result]:
        start, rows = 0, self.shape[0]
        for piece in self:
            if (start := start + len(piece)) > rows:
                break
            yield function(piece, details(start - len(piece), start))
        piece = None
        _give_back()
        if start != rows:
            raise ValueError(f"X had {rows:,} rows, but has changed since; leave its files alone until the fit ends")

    def opened(self, y: Any, sample_weight: Any, backend: Device, reader: Reader | None) -> tuple["Stream", Any, Any]:
        """X with its rows counted, y and the weights, each of which may be the name of a column.

        The same pass fills the reader, if there is one, with the rows that have some weight.
        """
        names = feature_names(self.names, y, sample_weight)
        gathered: dict[str, list[Array]] = {name: [] for name in (y, sample_weight) if isinstance(name, str)}
        given = None if isinstance(sample_weight, str) or np.ndim(sample_weight) == 0 else sample_weight
        weights = None if given is None else read_weights(given, len(given))
        rows = kept = 0
        for piece in joined(self.read([*(names if reader or not gathered else ()), *gathered])):
            for name, parts in gathered.items():
                parts.append(_as_numpy(piece[name]))
            weighty = np.ones(len(piece), bool)
            with suppress(TypeError, ValueError):  # wrong weights are named once all are read
                if weights is not None or isinstance(sample_weight, str):
                    weighty &= (gathered[sample_weight][-1] if weights is None else weights[rows:][: len(piece)]) > 0
            if reader:
                reader.add(
                    backend, piece.select(names), BatchRows(kept, None if weighty.all() else np.flatnonzero(weighty))
                )
            rows, kept = rows + len(piece), kept + int(weighty.sum())
        piece = None
        _give_back()
        if not rows:
            raise ValueError("X has 0 samples: its files have no rows")
        stream = Stream(self.read, names, rows)
        stream.first_reading = reader
        y, sample_weight = (np.concatenate(gathered[v]) if isinstance(v, str) else v for v in (y, sample_weight))
        return stream, y, sample_weight
