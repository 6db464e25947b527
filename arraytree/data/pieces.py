"""A table that is never whole in memory: reading its schema and survey piece by piece, and passing over it again."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..kernels.contract import Array, Backend, Result, Table
from ..kernels.cpu.backend import CpuBackend
from .inputs import Pieces, piece_columns, predict_table, read_piece, recognise
from .schema import CATEGORY, NUMBER, Heading, Recipe, Schema
from .survey import Survey
from .tables import Rows, by_rows

if TYPE_CHECKING:
    from .findings import Finding


class Place(NamedTuple):
    """Which rows of a piece are wanted, and the number of the first among all that are."""

    first: int
    rows: Array | None  # None for all


def place_among(kept: Array | None, start: int, stop: int) -> Place:
    """Of the piece that has the rows start:stop, where only those in `kept`, which ascend, are wanted."""
    if kept is None:
        return Place(start, None)
    first, last = np.searchsorted(kept, [start, stop]).tolist()
    return Place(first, None if last - first == stop - start else kept[first:last] - start)


class Reader:
    """Gathers findings and a Survey, from pieces or from the readers of other pieces."""

    def __init__(self, recipe: Recipe, max_bins: int, least_rows: int) -> None:
        self.recipe, self.max_bins, self.least_rows = recipe, max_bins, least_rows
        self.findings: list[Finding] = []
        self.survey: Survey

    def _take_in(self, findings: list["Finding"], heading: Heading) -> None:
        from .findings import merged  # it needs pyarrow, which only pieces do

        if not self.findings:
            self.survey = Survey(len(findings), self.max_bins)
        self.findings, self.heading = merged(self.findings, findings, heading), heading

    def add(self, backend: Backend, piece: Any, place: Place) -> "Reader":
        findings, heading, table = read_piece(recognise(piece), self.recipe, place.rows)
        self._take_in(findings, heading)
        if table.shape[0]:
            self.survey.add(table, place.first, self.least_rows, backend)
        return self

    def merge(self, other: "Reader") -> None:
        self._take_in(other.findings, other.heading)
        self.survey.merge(other.survey)


def _read_alone(settings: tuple[Recipe, int, int], piece: Any, place: Place) -> Reader:
    return Reader(*settings).add(CpuBackend(1), piece, place)


def read_pieces(backend: Backend, pieces: Pieces, kept: Array | None, recipe: Recipe, max_bins: int) -> Reader:
    rows = pieces.shape[0] if kept is None else len(kept)
    reader, places = Reader(recipe, max_bins, rows), partial(place_among, kept)
    if pieces.remote:
        for other in pieces.map(partial(_read_alone, (recipe, max_bins, rows)), places):
            reader.merge(other)
    else:
        for _ in pieces.map(partial(reader.add, backend), places):
            pass
    return reader


def _on_table(function: Callable[..., Result], schema: Schema, piece: Any, details: tuple[Place, Any]) -> Result | None:
    (_, rows), more = details
    if rows is not None and not len(rows):
        return None
    table = predict_table(recognise(piece), schema, "the model", checked=False)
    return function(table if rows is None else Rows(table, rows), more)


class PiecedTable:
    """Some rows of Pieces, as a model with this schema reads them. It has `parts`, and no tiles."""

    on_device = False

    def __init__(self, pieces: Pieces, schema: Schema, kept: Array | None, survey: Survey | None = None) -> None:
        self.pieces, self.schema, self.kept, self._survey = pieces, schema, kept, survey
        self.shape = pieces.shape[0] if kept is None else len(kept), len(schema.kinds)

    def take(self, rows: Array) -> "PiecedTable":
        if (np.diff(rows) <= 0).any():
            raise ValueError("a table in pieces is read in order, so each fold must list its rows ascending, once")
        return PiecedTable(self.pieces, self.schema, rows if self.kept is None else self.kept[rows])

    def survey(self, backend: Backend, max_bins: int) -> Survey:
        if self._survey is None:
            recipe = Recipe(None, False, self.schema, "the model")
            self._survey = read_pieces(backend, self.pieces, self.kept, recipe, max_bins).survey
        self._survey.close()
        return self._survey

    def calls(self, function: Callable[[Table, Any], Any], detail: Callable[[slice], Any]) -> tuple[Any, Any]:
        """The arguments of `Pieces.map`, for function(table, detail(its rows)). A piece without rows gives None."""

        def details(start: int, stop: int) -> tuple[Place, Any]:
            place = place_among(self.kept, start, stop)
            size = stop - start if place.rows is None else len(place.rows)
            return place, detail(slice(place.first, place.first + size))

        return partial(_on_table, function, self.schema), details

    def parts(self) -> Iterator[tuple[int, Table]]:
        return filter(None, self.pieces.map(*self.calls(lambda table, rows: (rows.start, table), lambda rows: rows)))


def _visit(visit: Callable[[list[Any], int], Result], recipe: Recipe, piece: Any, place: Place) -> Result:
    return visit(piece_columns(recognise(piece), recipe, place.rows), place.first)


def pieced_table(
    backend: Backend, pieces: Pieces, kept: Array | None, recipe: Recipe, max_bins: int, targets: Array | None
) -> tuple[Any, Schema]:
    """As `fit_table`. The first pass may have been made as the pieces were opened."""
    from .findings import make_schema
    from .identifiers import Rereading

    def revisit(visit: Callable[[list[Any], int], Result]) -> Iterator[Result]:
        return pieces.map(partial(_visit, visit, recipe), partial(place_among, kept))

    rows, reader = pieces.shape[0] if kept is None else len(kept), pieces.first_reading
    if not reader or reader.survey.rows != rows:  # later steps only drop more rows
        reader = read_pieces(backend, pieces, kept, recipe, max_bins)
    schema = make_schema(reader.findings, reader.heading, recipe, Rereading(revisit, rows, targets))
    kinds = zip(reader.findings, schema.kinds, strict=True)
    if any((finding.kind, kind) == (CATEGORY, NUMBER) for finding, kind in kinds):  # text that proved to be numbers
        return PiecedTable(pieces, schema, kept), schema
    return PiecedTable(pieces, schema, kept, reader.survey), schema


def take_rows(table: Any, rows: Array) -> Any:
    return table.take(rows) if hasattr(table, "take") else Rows(table, rows)


def _on_a_worker(function: Callable[..., Result], table: Table, more: Any) -> Result:
    return function(CpuBackend(1), table, more)


def over_pieces(
    backend: Backend,
    table: Any,
    function: Callable[[Backend, Table, Any], Result],
    detail: Callable[[slice], Any] = lambda rows: rows,
) -> Iterable[Result]:
    """function(back end, piece, detail(its rows)) where each piece lies, in order. A whole table is one piece."""
    if not isinstance(table, PiecedTable):
        return [function(backend, by_rows(table), detail(slice(0, table.shape[0])))]
    call = partial(_on_a_worker, function) if table.pieces.remote else partial(function, backend)
    return (result for result in table.pieces.map(*table.calls(call, detail)) if result is not None)
