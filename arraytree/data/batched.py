"""A table that is never whole in memory: a first pass finds its schema and quantile sketch, and others reread it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..kernels.contract import Array, Device, Result, Table
from ..kernels.cpu.backend import CpuBackend
from .inputs import BatchedInput, as_input, batch_columns, predict_table, read_batch
from .schema import CATEGORY, NUMBER, ColumnSpec, ReadConfig, Schema
from .sketch import QuantileSketch
from .tables import RowSubset, by_rows

if TYPE_CHECKING:
    from .column_stats import ColumnStats


class BatchRows(NamedTuple):
    """The selected rows of a batch, and the position of the first one among the selected rows of all batches."""

    first: int
    rows: Array | None  # None for all


def select_batch_rows(row_numbers: Array | None, start: int, stop: int) -> BatchRows:
    """Select from the batch of rows start:stop those in `row_numbers`, which ascend. None selects all."""
    if row_numbers is None:
        return BatchRows(start, None)
    first, last = np.searchsorted(row_numbers, [start, stop]).tolist()
    return BatchRows(first, None if last - first == stop - start else row_numbers[first:last] - start)


class FirstPass:
    """Accumulates ColumnStats and a QuantileSketch, from batches or by merging the readers of other batches."""

    def __init__(self, read_config: ReadConfig, max_bins: int, min_rows: int) -> None:
        self.read_config, self.max_bins, self.min_rows = read_config, max_bins, min_rows
        self.column_stats: list[ColumnStats] = []
        self.sketch: QuantileSketch

    def _merge_stats(self, column_stats: list["ColumnStats"], spec: ColumnSpec) -> None:
        from .column_stats import merge_stats  # it needs pyarrow, which only batches do

        if not self.column_stats:
            self.sketch = QuantileSketch(len(column_stats), self.max_bins)
        self.column_stats = merge_stats(self.column_stats, column_stats, spec)
        self.spec = spec

    def add(self, backend: Device, batch: Any, selection: BatchRows) -> "FirstPass":
        column_stats, spec, table = read_batch(as_input(batch), self.read_config, selection.rows)
        self._merge_stats(column_stats, spec)
        if table.shape[0]:
            self.sketch.add(table, selection.first, self.min_rows, backend)
        return self

    def merge(self, other: "FirstPass") -> None:
        self._merge_stats(other.column_stats, other.spec)
        self.sketch.merge(other.sketch)


def _read_on_worker(settings: tuple[ReadConfig, int, int], batch: Any, selection: BatchRows) -> FirstPass:
    return FirstPass(*settings).add(CpuBackend(1), batch, selection)


def read_batches(
    backend: Device, batches: BatchedInput, row_numbers: Array | None, read_config: ReadConfig, max_bins: int
) -> FirstPass:
    rows = batches.shape[0] if row_numbers is None else len(row_numbers)
    reader = FirstPass(read_config, max_bins, rows)
    select = partial(select_batch_rows, row_numbers)
    if batches.remote:
        for other in batches.map(partial(_read_on_worker, (read_config, max_bins, rows)), select):
            reader.merge(other)
    else:
        for _ in batches.map(partial(reader.add, backend), select):
            pass
    return reader


def _on_table(
    function: Callable[..., Result], schema: Schema, batch: Any, details: tuple[BatchRows, Any]
) -> Result | None:
    (_, rows), argument = details
    if rows is not None and not len(rows):
        return None
    table = predict_table(as_input(batch), schema, "the model", checked=False)
    return function(table if rows is None else RowSubset(table, rows), argument)


class BatchedTable:
    """Some rows of a BatchedInput, encoded by a schema. It is read through `in_batches`, and has no tiles."""

    on_device = False

    def __init__(
        self, batches: BatchedInput, schema: Schema, row_numbers: Array | None, sketch: QuantileSketch | None = None
    ) -> None:
        self.batches, self.schema, self.row_numbers, self._sketch = batches, schema, row_numbers, sketch
        self.shape = batches.shape[0] if row_numbers is None else len(row_numbers), len(schema.kinds)

    def take(self, rows: Array) -> "BatchedTable":
        if (np.diff(rows) <= 0).any():
            raise ValueError(
                "X is read in batches, so each fold of cv must list its rows in ascending order, without repeats"
            )
        return BatchedTable(self.batches, self.schema, rows if self.row_numbers is None else self.row_numbers[rows])

    def sketch(self, backend: Device, max_bins: int) -> QuantileSketch:
        if self._sketch is None:
            read_config = ReadConfig(None, False, self.schema, "the model")
            self._sketch = read_batches(backend, self.batches, self.row_numbers, read_config, max_bins).sketch
        self._sketch.close()
        return self._sketch

    def calls(self, function: Callable[[Table, Any], Any], detail: Callable[[slice], Any]) -> tuple[Any, Any]:
        """Arguments that make `BatchedInput.map` call function(table, detail(rows)). An empty batch gives None."""

        def details(start: int, stop: int) -> tuple[BatchRows, Any]:
            selection = select_batch_rows(self.row_numbers, start, stop)
            size = stop - start if selection.rows is None else len(selection.rows)
            return selection, detail(slice(selection.first, selection.first + size))

        return partial(_on_table, function, self.schema), details

    def in_batches(self) -> Iterator[tuple[int, Table]]:
        return filter(None, self.batches.map(*self.calls(lambda table, rows: (rows.start, table), lambda rows: rows)))


def _scan_batch(
    function: Callable[[list[Any], int], Result], read_config: ReadConfig, batch: Any, selection: BatchRows
) -> Result:
    return function(batch_columns(as_input(batch), read_config, selection.rows), selection.first)


def batched_table(
    backend: Device,
    batches: BatchedInput,
    row_numbers: Array | None,
    read_config: ReadConfig,
    max_bins: int,
    targets: Array | None,
) -> tuple[Any, Schema]:
    """Like `fit_table`, for a BatchedInput. The first pass is reused if it was made when the input was opened."""
    from .column_stats import make_schema
    from .identifiers import TrainingRows

    def scan(function: Callable[[list[Any], int], Result]) -> Iterator[Result]:
        return batches.map(partial(_scan_batch, function, read_config), partial(select_batch_rows, row_numbers))

    rows = batches.shape[0] if row_numbers is None else len(row_numbers)
    reader = batches.first_pass
    if not reader or reader.sketch.rows != rows:  # later steps only drop more rows
        reader = read_batches(backend, batches, row_numbers, read_config, max_bins)
    schema = make_schema(reader.column_stats, reader.spec, read_config, TrainingRows(scan, rows, targets))
    kinds = zip(reader.column_stats, schema.kinds, strict=True)
    if any((stats.kind, kind) == (CATEGORY, NUMBER) for stats, kind in kinds):  # text that proved to be numbers
        return BatchedTable(batches, schema, row_numbers), schema
    return BatchedTable(batches, schema, row_numbers, reader.sketch), schema


def _on_a_worker(function: Callable[..., Result], table: Table, argument: Any) -> Result:
    return function(CpuBackend(1), table, argument)


def map_batches(
    backend: Device,
    table: Any,
    function: Callable[[Device, Table, Any], Result],
    detail: Callable[[slice], Any] = lambda rows: rows,
) -> Iterable[Result]:
    """Call function(backend, batch, detail(rows)) on each batch in order, on the machine that holds it.

    A table in memory is one batch.
    """
    if not isinstance(table, BatchedTable):
        return [function(backend, by_rows(table), detail(slice(0, table.shape[0])))]
    call = partial(_on_a_worker, function) if table.batches.remote else partial(function, backend)
    return (result for result in table.batches.map(*table.calls(call, detail)) if result is not None)
