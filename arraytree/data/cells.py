"""Giving a file's column its type: by its cells at fit, by the model's schema at predict."""

import contextlib
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .files import DataFile, Spelling
from .schema import BOOLEAN, CATEGORY, DATE, NUMBER, TIME, UNUSED

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "?")  # in any letter case
WHOLE = r"^(0|-?[1-9]\d{0,14})(\.0*)?$"
_TRUTHS = r"(?i)^(true|false)$"
_ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"
_ZONE = r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_OTHER_DATE = (
    rf"(?i)^(\d{{1,2}}[/.-]\d{{1,2}}[/.-]\d{{4}}|\d{{1,2}}/\d{{1,2}}/\d\d|\d{{4}}[/.-]\d{{1,2}}[/.-]\d{{1,2}}"
    rf"|\d{{1,2}}[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d{{1,2}},? \d{{4}})([T ]\d{{1,2}}:.*)?$"
)
# Numbers as a spreadsheet shows them: other separators, a currency, a per cent sign.
_FORMATTED = r"^[(\p{Sc}+\x{2212}-]*\s?\d[\d.,' \x{a0}\x{202f}]*[\s\x{a0}]?[\p{Sc}%)-]*$"


def _number_pattern(spelling: Spelling) -> str:
    point = "," if spelling.decimal == "," else r"\."
    return rf"(?i)^[+-]?((\d+{point}?\d*|{point}\d+)(e[+-]?\d+)?|inf(inity)?)$"


def without_missing(cells: Any, spelling: Spelling) -> Any:
    marks = pa.array([*MISSING, *(mark.lower() for mark in spelling.missing)])
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), value_set=marks), None, cells)


def _without_marked(column: Any, spelling: Spelling) -> Any:
    """A typed column, missing where it equals a mark of `--missing`: -999 also marks -999.0."""
    for mark in spelling.missing:
        with contextlib.suppress(pa.ArrowException):  # the mark is no value of this type
            column = pc.if_else(pc.equal(column, pa.scalar(mark).cast(column.type)), None, column)
    return column


def _share(counted: Any, pattern: str) -> float:
    """The share of the cells, given as value counts, that match."""
    matching = counted.field("counts").filter(pc.match_substring_regex(counted.field("values"), pattern))
    return (pc.sum(matching).as_py() or 0) / pc.sum(counted.field("counts")).as_py()


def guess_kind(file: DataFile, name: str) -> str:
    """What most of a CSV column's cells are. `_converted` then refuses the rest, rather than misread all."""
    counted = pc.value_counts(without_missing(file.table[name], file.spelling).drop_null())
    if file.spelling.date_format and len(counted):
        dates = pc.strptime(counted.field("values"), file.spelling.date_format, "us", error_is_null=True)
        if 2 * dates.null_count < len(dates):
            return DATE
    if len(counted) == 0 or _share(counted, _number_pattern(file.spelling)) > 0.5:
        return NUMBER
    if max(_share(counted, _ISO_DATE), _share(counted, _OTHER_DATE)) > 0.5:
        return DATE
    if _share(counted, _TRUTHS) == 1:
        return BOOLEAN
    return NUMBER if _share(counted, _FORMATTED) > 0.5 else CATEGORY


def _refuse_unless(sound: Any, file: DataFile, name: str, holds: str, advice: str) -> None:
    row = pc.index(sound, False).as_py()
    if row >= 0:
        value = file.table[name][row].as_py()
        raise ValueError(
            f"column {name!r} of {file.path} should hold {holds}, but row {row + 1} has {value!r}; "
            f"{advice}--missing {value!r} if that means no value"
        )


def _converted(file: DataFile, name: str, kind: str, fitting: bool) -> Any:
    spelling, cells = file.spelling, without_missing(file.table[name], file.spelling)
    as_text = f"--categorical {name!r} if they are codes, or " if fitting else ""
    if kind == CATEGORY:
        return cells
    if kind == DATE:
        advice = f"mend it, or pass a --date-format that fits (such as %d/%m/%Y), {as_text or 'or '}"
        iso = pc.match_substring_regex(cells, _ISO_DATE)
        if spelling.date_format and not pc.all(iso).as_py():
            dates = pc.strptime(cells, spelling.date_format, "us", error_is_null=True)
            _refuse_unless(pc.or_(dates.is_valid(), cells.is_null()), file, name, "dates", advice)
            return dates
        _refuse_unless(iso, file, name, "dates", advice)
        zone = "UTC" if pc.any(pc.match_substring_regex(cells, _ZONE)).as_py() else None
        nanoseconds = pc.any(pc.match_substring_regex(cells, r"\.\d{7}")).as_py()
        return cells.cast(pa.timestamp("ns" if nanoseconds else "us", zone))
    if kind == TIME:
        return pc.binary_join_element_wise("1970-01-01T", cells, "").cast(pa.timestamp("ns")).cast(pa.time64("ns"))
    if kind == BOOLEAN or pc.all(pc.match_substring_regex(cells, _TRUTHS)).as_py():
        _refuse_unless(pc.match_substring_regex(cells, f"{_TRUTHS}|^[01]$"), file, name, "booleans", "pass ")
        return pc.utf8_lower(cells).cast(pa.bool_())
    if kind != NUMBER:
        raise ValueError(f"column {name!r} holds a {kind}, which CSV has no spelling for; use a Parquet file")
    advice = f"write plain numbers, or pass --decimal , for decimal commas, {as_text or 'or '}"
    _refuse_unless(pc.match_substring_regex(cells, _number_pattern(spelling)), file, name, "numbers", advice)
    return _without_marked(pc.replace_substring(cells, ",", ".").cast(pa.float64()), spelling)


def read_as(file: DataFile, name: str, kind: str, fitting: bool = False) -> Any:
    """A CSV column as this kind."""
    try:
        return _converted(file, name, kind, fitting)
    except pa.ArrowInvalid as error:
        raise ValueError(f"column {name!r} of {file.path} cannot be read as a {kind}: {error}") from None


def fit_column(file: DataFile, name: str, categorical: bool = False) -> Any:
    if file.typed:
        return _without_marked(file.table[name], file.spelling)
    if not categorical:
        return read_as(file, name, guess_kind(file, name), fitting=True)
    cells = read_as(file, name, CATEGORY)
    # Codes that are plain whole numbers match by value, so that 1 and 1.0 are one category. 007 stays text.
    return read_as(file, name, NUMBER) if pc.all(pc.match_substring_regex(cells, WHOLE)).as_py() else cells


def predict_column(file: DataFile, name: str, kind: str, categories: list[Any] | None) -> Any:
    """The column as the model had it. No type is guessed."""
    if file.typed or kind == UNUSED:
        return _without_marked(file.table[name], file.spelling)
    if categories is None:
        return read_as(file, name, kind)
    if not categories or isinstance(categories[0], str):
        return file.table[name]  # a mark of a missing value is no category, and so counts as missing
    return read_as(file, name, NUMBER)
