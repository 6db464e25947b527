"""Converting a batch's column to its type: by type inference at fit, and by the model's schema at predict."""

from bisect import bisect_left
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..data.columns import mask_missing_marks
from ..data.schema import BOOLEAN, CATEGORY, DATE, NUMBER, TIME, UNUSED, Schema
from .batch import Batch, CsvDialect
from .csv_dates import ISO_DATE, as_iso, parse_with_pattern
from .type_inference import BOOLEANS, NUMBERS, PLAIN_NUMBER, SPACERS, CellPattern, TypeInference, without_missing


class _BadCellError(Exception):
    """A cell does not fit its column's kind. The arguments are its row, and advice for the message."""


def _refuse_unless(valid: Any, advice: str) -> None:
    if (row := pc.index(valid, False).as_py()) >= 0:
        lone = row == 0 and len(valid) > 2 and pc.all(valid[1:]).as_py()
        raise _BadCellError(row, "pass --skip-rows if that row has the column names, or " * bool(lone) + advice)


def _cast(cells: Any, dtype: Any, advice: str) -> Any:
    def fails(row: int) -> bool:
        try:
            cells[: row + 1].cast(dtype)
        except pa.ArrowInvalid:
            return True
        return False

    try:
        return cells.cast(dtype)
    except pa.ArrowInvalid:
        raise _BadCellError(bisect_left(range(len(cells)), True, key=fails), advice) from None


def _dates(cells: Any, inference: TypeInference) -> Any:
    advice = "correct it, or if it is ambiguous, give its format with --date-format (such as %d/%m/%Y)"
    if pattern := inference.date_pattern():
        dates = parse_with_pattern(cells, pattern)
    elif pc.all(pc.match_substring_regex(cells, ISO_DATE), min_count=0).as_py():
        dates = cells
    else:
        coded = pc.dictionary_encode(cells).combine_chunks()
        dates = as_iso(coded.dictionary, inference.date_order()).take(coded.indices)
    _refuse_unless(pc.or_(dates.is_valid(), cells.is_null()), advice)
    unit = "ns" if inference.count(CellPattern.NANOSECONDS) else "us"
    zone = "UTC" if inference.count(CellPattern.ZONE) else None
    return (
        dates
        if pattern
        else _cast(dates, pa.timestamp(unit, zone), "correct it, and give a time zone to all times or to none")
    )


def _numbers(cells: Any, inference: TypeInference, seen: bool) -> Any:
    """`seen` says that the inference has already examined these cells."""
    if (mark := inference.decimal_mark()) is None:
        advice = "it can be read in two ways; pass --decimal , or --decimal . to say which is the decimal mark"
        _refuse_unless(pc.invert(pc.match_substring_regex(cells, "[.,]")), advice)
    if not (seen and inference.all(CellPattern.WITH_POINT if mark == "." else CellPattern.WITH_COMMA)):
        _refuse_unless(
            pc.match_substring_regex(cells, NUMBERS[mark or "."]), "write plain numbers, with one decimal mark"
        )
    if mark == "," or not pc.all(pc.match_substring_regex(cells, PLAIN_NUMBER)).as_py():
        cells = pc.replace_substring_regex(cells, f"[{'.' if mark == ',' else ','}{SPACERS}]", "")
        cells = pc.replace_substring(cells, ",", ".")
    return mask_missing_marks(cells.cast(pa.float64()), inference.dialect.missing)


def _converted(cells: Any, name: str, kind: str, inference: TypeInference, seen: bool) -> Any:
    if kind == CATEGORY:
        return without_missing(cells, inference.dialect)
    cells = without_missing(pc.utf8_trim_whitespace(cells), inference.dialect)
    if kind == DATE:
        return _dates(cells, inference)
    if kind == TIME:
        timestamps = pc.binary_join_element_wise("1970-01-01T", cells, "")
        return _cast(timestamps, pa.timestamp("ns"), "write it as 13:45:00").cast(pa.time64("ns"))
    if kind == BOOLEAN or inference.all(CellPattern.BOOLEAN):
        _refuse_unless(pc.match_substring_regex(cells, f"{BOOLEANS}|^[01]$"), "write true or false")
        return pc.utf8_lower(cells).cast(pa.bool_())
    if kind != NUMBER:
        raise ValueError(f"column {name!r} holds a {kind}, which cannot be read from CSV; use a Parquet file")
    return _numbers(cells, inference, seen)


def new_inference(dialect: CsvDialect, name: str) -> TypeInference:
    known = dialect.formats.get(name, {})
    return TypeInference(replace(dialect, date_format=dialect.date_format or known.get("pattern")), known)


def read_as(batch: Batch, name: str, kind: str, inference: TypeInference | None = None, fitting: bool = False) -> Any:
    """Read a CSV column as this kind. Without an `inference`, the batch is taken for the whole column."""
    cells = batch.table[name]
    try:
        return _converted(
            cells, name, kind, inference or new_inference(batch.dialect, name).add(cells), fitting or not inference
        )
    except _BadCellError as error:
        row, advice = error.args
        value, (path, number) = cells[row].as_py(), batch.locate(row)
        codes = f"--categorical {name!r} if they are codes, or " * fitting
        raise ValueError(
            f"column {name!r} of {path} should hold {kind}s, but row {number} has {value!r}; {advice}, "
            f"or pass {codes}--missing {value!r} if that is a missing value"
        ) from None


def fit_column(batch: Batch, name: str, categorical: bool = False, inference: TypeInference | None = None) -> Any:
    """Read a column as its inferred type. Without an `inference`, the batch is taken for the whole column."""
    if batch.typed:
        return mask_missing_marks(batch.table[name], batch.dialect.missing)
    inference = inference or new_inference(batch.dialect, name).add(batch.table[name])
    if not categorical:
        return read_as(batch, name, inference.kind(), inference, fitting=True)
    # Codes that are plain whole numbers match by value, so that 1 and 1.0 are one category. 007 stays text.
    return read_as(batch, name, NUMBER if inference.all(CellPattern.WHOLE) else CATEGORY, inference)


def _as_categories(cells: Any, categories: list[str], dialect: CsvDialect) -> Any:
    """Match cells to categories exactly, or else without padding. A category may be a missing mark, such as NA."""
    known = pa.array(categories, pa.string())
    if (indices := pc.index_in(cells, value_set=known)).null_count:
        padded = pc.index_in(pc.utf8_trim_whitespace(cells), value_set=pc.utf8_trim_whitespace(known))
        return pc.coalesce(known.take(pc.coalesce(indices, padded)), without_missing(cells, dialect))
    return cells


def predict_column(batch: Batch, name: str, schema: Schema, column: int, inference: TypeInference) -> Any:
    """Read a column as the kind that it had at fit. `inference` tracks its format from batch to batch."""
    cells, kind, categories = batch.table[name], schema.kinds[column], schema.categories.get(column)
    if batch.typed or kind == UNUSED or column in schema.blank:
        return mask_missing_marks(cells, batch.dialect.missing)
    if categories is not None:
        if not categories or isinstance(categories[0], str):
            return _as_categories(cells, categories, batch.dialect)
        kind = DATE if column in schema.zoned else NUMBER
    # The first cells that have a decimal mark decide it, so that no later ones change what earlier ones meant.
    mark_decided = (
        inference.count(CellPattern.POINT | CellPattern.COMMA)
        or not pc.any(pc.match_substring_regex(cells, "[.,]")).as_py()
    )
    if kind == DATE or inference.blank or inference.all(CellPattern.BOOLEAN) or not mark_decided:
        inference.add(cells)
    if kind == DATE and (order := inference.date_order()):
        inference.known = inference.known | {"order": order}
    return read_as(batch, name, kind, inference)
