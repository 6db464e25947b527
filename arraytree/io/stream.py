"""A BatchedInput that this process reads from files, one batch after another."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ..data.batched import BatchRows, FirstPass
from ..data.columns import dictionary_encoded
from ..data.inputs import BatchedInput
from ..data.row_values import RowValues, feature_names, names_in
from ..data.targets import read_weights
from ..kernels.contract import Array, Device, Result

BATCH_CELLS = 1 << 22  # smaller batches are joined, since each one costs a few calls for each column


def joined(batches: Iterable[Any]) -> Iterator[Any]:
    """Join small batches into Arrow tables of about BATCH_CELLS cells. Large ones stay whole, and none is empty."""
    pending: list[Any] = []
    cells = 0
    for batch in filter(len, batches):
        if pending and (cells >= BATCH_CELLS or batch.schema != pending[0].schema):
            yield pa.concat_tables(pending)
            pending, cells = [], 0
        pending.append(batch if isinstance(batch, pa.Table) else pa.Table.from_batches([batch]))
        cells += batch.num_rows * batch.num_columns
    if pending:
        yield pa.concat_tables(pending)


def _release_arrow_memory() -> None:
    """Call this after a pass. Arrow's pool would hold on to memory that the fit needs."""
    pa.default_memory_pool().release_unused()


def _as_numpy(column: Any) -> Array:
    """The column as numpy, in which equal texts share one object. A missing value is NaN or None."""
    column = dictionary_encoded(column)
    if not pa.types.is_dictionary(column.type) or isinstance(column, pa.ChunkedArray):
        return np.array(column)
    return np.array([*column.dictionary.to_pylist(), None], object)[column.indices.fill_null(-1).to_numpy()]


class Stream(BatchedInput):
    """`read(names)` yields Arrow tables or batches of those columns, with the same rows in every pass."""

    remote = False
    names: list[str]

    def __init__(self, read: Callable[[list[str]], Iterable[Any]], names: list[str], rows: int = -1) -> None:
        self.read, self.names, self.shape = read, names, (rows, len(names))

    def select(self, names: list[str] | None) -> "Stream":
        """A stream of these columns alone. If any is absent, it keeps all, and reading a batch reports the error."""
        return Stream(self.read, names, self.shape[0]) if names and set(names) <= set(self.names) else self

    def __iter__(self) -> Iterator[Any]:
        return joined(self.read(self.names))

    def map(self, function: Callable[[Any, Any], Result], details: Callable[[int, int], Any]) -> Iterator[Result]:
        start, rows = 0, self.shape[0]
        for batch in self:
            if (start := start + len(batch)) > rows:
                break
            yield function(batch, details(start - len(batch), start))
        batch = None
        _release_arrow_memory()
        if start != rows:
            raise ValueError(f"X had {rows:,} rows, but has changed since; do not modify its files during the fit")

    def opened(self, values: RowValues, backend: Device, reader: FirstPass | None) -> tuple["Stream", RowValues]:
        """Make a first pass, and return X with its rows counted, and the values with the columns that they name.

        The same pass fills the reader, if there is one, with the rows that have some weight.
        """
        named, sample_weight = values.named_among(self.names), values.sample_weight
        names = feature_names(self.names, named)
        gathered: dict[str, list[Array]] = {name: [] for name in names_in(named)}
        given = None if isinstance(sample_weight, str) or np.ndim(sample_weight) == 0 else sample_weight
        weights = None if given is None else read_weights(given, len(given))
        rows = positive_rows = 0
        for batch in joined(self.read([*(names if reader or not gathered else ()), *gathered])):
            for name, chunks in gathered.items():
                chunks.append(_as_numpy(batch[name]))
            positive = np.ones(len(batch), bool)
            with suppress(TypeError, ValueError):  # wrong weights are named once all are read
                if weights is not None or isinstance(sample_weight, str):
                    positive &= (gathered[sample_weight][-1] if weights is None else weights[rows:][: len(batch)]) > 0
            if reader:
                selection = BatchRows(positive_rows, None if positive.all() else np.flatnonzero(positive))
                reader.add(backend, batch.select(names), selection)
            rows += len(batch)
            positive_rows += int(positive.sum())
        batch = None
        _release_arrow_memory()
        if not rows:
            raise ValueError("X has 0 samples: its files have no rows")
        stream = Stream(self.read, names, rows)
        stream.first_pass = reader
        return stream, values.with_columns(named, lambda name: np.concatenate(gathered[name]))
