"""Giving a batch's column its type: by the whole column's census at fit, by the model's schema at predict."""

import contextlib
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .batch import Batch, Spelling
from .census import ISO_DATE, TRUTHS, Census, Look, number_pattern, without_missing
from .schema import BOOLEAN, CATEGORY, DATE, NUMBER, TIME, UNUSED


def _without_marked(column: Any, spelling: Spelling) -> Any:
    """A typed column, missing where it equals a mark of `--missing`: -999 also marks -999.0."""
    for mark in spelling.missing:
        with contextlib.suppress(pa.ArrowException):  # the mark is no value of this type
            column = pc.if_else(pc.equal(column, pa.scalar(mark).cast(column.type)), None, column)
    return column


def _refuse_unless(sound: Any, batch: Batch, name: str, holds: str, advice: str) -> None:
    row = pc.index(sound, False).as_py()
    if row >= 0:
        value, (path, number) = batch.table[name][row].as_py(), batch.locate(row)
        if number == 1 and len(sound) > row + 1 and pc.all(sound[row + 1 :]).as_py():
            advice = f"pass --skip-rows if that row has the column names, or {advice}"
        raise ValueError(
            f"column {name!r} of {path} should hold {holds}, but row {number} has {value!r}; "
            f"{advice}--missing {value!r} if that means no value"
        )


def _converted(batch: Batch, name: str, kind: str, census: Census, fitting: bool) -> Any:
    spelling, cells = batch.spelling, without_missing(batch.table[name], batch.spelling)
    as_text = f"--categorical {name!r} if they are codes, or " if fitting else ""
    if kind == CATEGORY:
        return cells
    if kind == DATE:
        advice = f"mend it, or pass a --date-format that fits (such as %d/%m/%Y), {as_text or 'or '}"
        if spelling.date_format and not census.all(Look.ISO_DATE):
            dates = pc.strptime(cells, spelling.date_format, "us", error_is_null=True)
            whole_year = pc.fill_null(pc.greater(pc.year(dates), 99), False)  # %Y would take 24 for the year 24
            _refuse_unless(pc.or_(whole_year, cells.is_null()), batch, name, "dates", advice)
            return dates
        _refuse_unless(pc.match_substring_regex(cells, ISO_DATE), batch, name, "dates", advice)
        unit, zone = "ns" if census.any(Look.NANOSECONDS) else "us", "UTC" if census.any(Look.ZONE) else None
        return cells.cast(pa.timestamp(unit, zone))
    if kind == TIME:
        return pc.binary_join_element_wise("1970-01-01T", cells, "").cast(pa.timestamp("ns")).cast(pa.time64("ns"))
    if kind == BOOLEAN or census.all(Look.TRUTH):
        _refuse_unless(pc.match_substring_regex(cells, f"{TRUTHS}|^[01]$"), batch, name, "booleans", "pass ")
        return pc.utf8_lower(cells).cast(pa.bool_())
    if kind != NUMBER:
        raise ValueError(f"column {name!r} holds a {kind}, which CSV has no spelling for; use a Parquet file")
    if not (fitting and census.all(Look.NUMBER)):  # a fit's census has seen every cell
        advice = f"write plain numbers, or pass --decimal , for decimal commas, {as_text or 'or '}"
        _refuse_unless(pc.match_substring_regex(cells, number_pattern(spelling)), batch, name, "numbers", advice)
    cells = pc.replace_substring(cells, ",", ".") if spelling.decimal == "," else cells
    return _without_marked(cells.cast(pa.float64()), spelling)


def _census_of(batch: Batch, name: str) -> Census:
    return Census(batch.spelling).add(batch.table[name])


def read_as(batch: Batch, name: str, kind: str, census: Census | None = None, fitting: bool = False) -> Any:
    """A CSV column as this kind. Without a census, the batch is the whole column."""
    try:
        return _converted(batch, name, kind, census or _census_of(batch, name), fitting)
    except pa.ArrowInvalid as error:
        paths = " or ".join(list(dict.fromkeys(str(origin.path) for origin in batch.origins))[:3])
        raise ValueError(f"column {name!r} of {paths} cannot be read as a {kind}: {error}") from None


def fit_column(batch: Batch, name: str, categorical: bool = False, census: Census | None = None) -> Any:
    """Without a census, the batch is the whole column."""
    if batch.typed:
        return _without_marked(batch.table[name], batch.spelling)
    census = census or _census_of(batch, name)
    if not categorical:
        return read_as(batch, name, census.kind(), census, fitting=True)
    # Codes that are plain whole numbers match by value, so that 1 and 1.0 are one category. 007 stays text.
    return read_as(batch, name, NUMBER if census.all(Look.WHOLE) else CATEGORY, census)


def predict_column(batch: Batch, name: str, kind: str, categories: list[Any] | None, so_far: Census) -> Any:
    """The column as the model had it. No type is guessed. `so_far` follows its spelling from batch to batch."""
    if batch.typed or kind == UNUSED:
        return _without_marked(batch.table[name], batch.spelling)
    if categories is not None:
        if not categories or isinstance(categories[0], str):
            return batch.table[name]  # a mark of a missing value is no category, and so counts as missing
        kind = NUMBER
    if kind == DATE or so_far.blank or so_far.all(Look.TRUTH):  # otherwise no further cell can change the reading
        so_far.add(batch.table[name])
    return read_as(batch, name, kind, so_far)
