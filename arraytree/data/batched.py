"""A table that is never whole in memory: reading its schema and survey batch by batch, and passing over it again."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..kernels.contract import Array, Device, Result, Table
from ..kernels.cpu.backend import CpuBackend
from .inputs import BatchedInput, batch_columns, predict_table, read_batch, recognise
from .schema import CATEGORY, NUMBER, Heading, Recipe, Schema
from .sketch import QuantileSketch
from .tables import RowSubset, by_rows

if TYPE_CHECKING:
    from .column_stats import ColumnStats


class BatchRows(NamedTuple):
    """Which rows of a batch are wanted, and the number of the first among all that are."""

    first: int
    rows: Array | None  # None for all


def place_among(kept: Array | None, start: int, stop: int) -> BatchRows:
    """Of the batch that has the rows start:stop, where only those in `kept`, which ascend, are wanted."""
    if kept is None:
        return BatchRows(start, None)
    first, last = np.searchsorted(kept, [start, stop]).tolist()
    return BatchRows(first, None if last - first == stop - start else kept[first:last] - start)


class Reader:
    """Gathers findings and a QuantileSketch, from batches or from the readers of other batches."""

    def __init__(self, recipe: Recipe, max_bins: int, least_rows: int) -> None:
        self.recipe, self.max_bins, self.least_rows = recipe, max_bins, least_rows
        self.columns_stats: list[ColumnStats] = []
        self.sketch: QuantileSketch

    def _take_in(self, columns_stats: list["ColumnStats"], heading: Heading) -> None:
        from .column_stats import merged  # it needs pyarrow, which only batches do

        if not self.columns_stats:
            self.sketch = QuantileSketch(len(columns_stats), self.max_bins)
        self.columns_stats, self.heading = merged(self.columns_stats, columns_stats, heading), heading

    def add(self, backend: Device, batch: Any, place: BatchRows) -> "Reader":
        columns_stats, heading, table = read_batch(recognise(batch), self.recipe, place.rows)
        self._take_in(columns_stats, heading)
        if table.shape[0]:
            self.sketch.add(table, place.first, self.least_rows, backend)
        return self

    def merge(self, other: "Reader") -> None:
        self._take_in(other.columns_stats, other.heading)
        self.sketch.merge(other.sketch)


def _read_alone(settings: tuple[Recipe, int, int], batch: Any, place: BatchRows) -> Reader:
    return Reader(*settings).add(CpuBackend(1), batch, place)


def read_batches(backend: Device, batches: BatchedInput, kept: Array | None, recipe: Recipe, max_bins: int) -> Reader:
    rows = batches.shape[0] if kept is None else len(kept)
    reader, places = Reader(recipe, max_bins, rows), partial(place_among, kept)
    if batches.remote:
        for other in batches.map(partial(_read_alone, (recipe, max_bins, rows)), places):
            reader.merge(other)
    else:
        for _ in batches.map(partial(reader.add, backend), places):
            pass
    return reader


def _on_table(
    function: Callable[..., Result], schema: Schema, batch: Any, details: tuple[BatchRows, Any]
) -> Result | None:
    (_, rows), more = details
    if rows is not None and not len(rows):
        return None
    table = predict_table(recognise(batch), schema, "the model", checked=False)
    return function(table if rows is None else RowSubset(table, rows), more)


class BatchedTable:
    """Some rows of BatchedInput, as a model with this schema reads them. It has `in_batches`, and no tiles."""

    on_device = False

    def __init__(
        self, batches: BatchedInput, schema: Schema, kept: Array | None, sketch: QuantileSketch | None = None
    ) -> None:
        self.batches, self.schema, self.kept, self._survey = batches, schema, kept, sketch
        self.shape = batches.shape[0] if kept is None else len(kept), len(schema.kinds)

    def take(self, rows: Array) -> "BatchedTable":
        if (np.diff(rows) <= 0).any():
            raise ValueError("a table in batches is read in order, so each fold must list its rows ascending, once")
        return BatchedTable(self.batches, self.schema, rows if self.kept is None else self.kept[rows])

    def sketch(self, backend: Device, max_bins: int) -> QuantileSketch:
        if self._survey is None:
            recipe = Recipe(None, False, self.schema, "the model")
            self._survey = read_batches(backend, self.batches, self.kept, recipe, max_bins).sketch
        self._survey.close()
        return self._survey

    def calls(self, function: Callable[[Table, Any], Any], detail: Callable[[slice], Any]) -> tuple[Any, Any]:
        """The arguments of `BatchedInput.map`, for function(table, detail(its rows)). An empty batch gives None."""

        def details(start: int, stop: int) -> tuple[BatchRows, Any]:
            place = place_among(self.kept, start, stop)
            size = stop - start if place.rows is None else len(place.rows)
            return place, detail(slice(place.first, place.first + size))

        return partial(_on_table, function, self.schema), details

    def in_batches(self) -> Iterator[tuple[int, Table]]:
        return filter(None, self.batches.map(*self.calls(lambda table, rows: (rows.start, table), lambda rows: rows)))


def _visit(visit: Callable[[list[Any], int], Result], recipe: Recipe, batch: Any, place: BatchRows) -> Result:
    return visit(batch_columns(recognise(batch), recipe, place.rows), place.first)


def batched_table(
    backend: Device, batches: BatchedInput, kept: Array | None, recipe: Recipe, max_bins: int, targets: Array | None
) -> tuple[Any, Schema]:
    """As `fit_table`. The first pass may have been made as the batches were opened."""
    from .column_stats import make_schema
    from .identifiers import Rereading

    def revisit(visit: Callable[[list[Any], int], Result]) -> Iterator[Result]:
        return batches.map(partial(_visit, visit, recipe), partial(place_among, kept))

    rows, reader = batches.shape[0] if kept is None else len(kept), batches.first_reading
    if not reader or reader.sketch.rows != rows:  # later steps only drop more rows
        reader = read_batches(backend, batches, kept, recipe, max_bins)
    schema = make_schema(reader.columns_stats, reader.heading, recipe, Rereading(revisit, rows, targets))
    kinds = zip(reader.columns_stats, schema.kinds, strict=True)
    if any((stats.kind, kind) == (CATEGORY, NUMBER) for stats, kind in kinds):  # text that proved to be numbers
        return BatchedTable(batches, schema, kept), schema
    return BatchedTable(batches, schema, kept, reader.sketch), schema


def take_rows(table: Any, rows: Array) -> Any:
    return table.take(rows) if hasattr(table, "take") else RowSubset(table, rows)


def _on_a_worker(function: Callable[..., Result], table: Table, more: Any) -> Result:
    return function(CpuBackend(1), table, more)


def over_batches(
    backend: Device,
    table: Any,
    function: Callable[[Device, Table, Any], Result],
    detail: Callable[[slice], Any] = lambda rows: rows,
) -> Iterable[Result]:
    """function(back end, batch, detail(its rows)) where each batch lies, in order. A whole table is one batch."""
    if not isinstance(table, BatchedTable):
        return [function(backend, by_rows(table), detail(slice(0, table.shape[0])))]
    call = partial(_on_a_worker, function) if table.batches.remote else partial(function, backend)
    return (result for result in table.batches.map(*table.calls(call, detail)) if result is not None)
