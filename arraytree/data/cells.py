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
_MONTHS = "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|oct(ober)?|(sept?|nov|dec)(ember)?"
_MONTH = rf"({_MONTHS})\.?"
_DAY, _YEAR, _MONTH_NUMBER = r"\d{1,2}(st|nd|rd|th|\.)?", r"(\d\d|\d{4})", "(0?[1-9]|1[0-2])"
_DATE_SPELLINGS = (
    rf"\d{{1,2}}[/.-] ?\d{{1,2}}[/.-] ?{_YEAR}",
    r"\d{4}[/.-]\d{1,2}[/.-]\d{1,2}",
    rf"(19|20)\d\d[/-]{_MONTH_NUMBER}|{_MONTH_NUMBER}[/-](19|20)\d\d",
    rf"({_DAY}[ /-]?(of )?)?{_MONTH},?[ /-]?{_YEAR}",
    rf"{_MONTH}[ /-]+{_DAY},?[ /-]{_YEAR}",
    rf"\d{{4}}[ /-]{_MONTH}([ /-]{_DAY})?",
    r"\d{4}[年년] ?\d{1,2}[月월]( ?\d{1,2}[日일])?",
    r"\d{8}T\d{4,6}Z?",
)
_OTHER_DATE = rf"(?i)^((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?({'|'.join(_DATE_SPELLINGS)})(,?[T :]+\d{{1,2}}:.*)?$"
# Numbers as a spreadsheet or an instrument shows them: other separators, a currency, a per cent sign, a bound.
_FORMATTED = r"^[(\p{Sc}+\x{2212}<>=≤≥~-]*\s?[.,]?\d[\d.,' \x{a0}\x{202f}]*([eE][+-]\d+)?[\s\x{a0}]?[\p{Sc}%)-]*$"
_WITH_UNIT = r"^([A-Z]{3} -?[\d.,]+[.,]\d+|-?[\d.,]+[.,]\d+ ?[\pL°/²³]{1,5})$"
FEW_AMOUNTS = 20  # up to here, amounts with a unit may be meant as categories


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


def _mostly(counted: Any, *patterns: str) -> bool:
    """Whether most cells, given as value counts, match a pattern; or most values do, beside a mark that fills many."""
    matches = pc.match_substring_regex(counted.field("values"), "|".join(f"({pattern})" for pattern in patterns))
    counts = counted.field("counts")
    matching = counts.filter(matches)
    return 2 * len(matching) > len(counts) or 2 * (pc.sum(matching).as_py() or 0) > pc.sum(counts).as_py()


def guess_kind(file: DataFile, name: str) -> str:
    """What most of a CSV column's cells are. `_converted` then refuses the rest, rather than misread all."""
    counted = pc.value_counts(without_missing(file.table[name], file.spelling).drop_null())
    if file.spelling.date_format and len(counted):
        dates = pc.strptime(counted.field("values"), file.spelling.date_format, "us", error_is_null=True)
        if 2 * dates.null_count < len(dates):
            return DATE
    number = _number_pattern(file.spelling)
    if len(counted) == 0 or _mostly(counted, number):
        return NUMBER
    if _mostly(counted, _ISO_DATE, _OTHER_DATE):
        return DATE
    if pc.all(pc.match_substring_regex(counted.field("values"), _TRUTHS)).as_py():
        return BOOLEAN
    return NUMBER if _mostly(counted, number, _FORMATTED, *[_WITH_UNIT] * (len(counted) > FEW_AMOUNTS)) else CATEGORY


def _refuse_unless(sound: Any, file: DataFile, name: str, holds: str, advice: str) -> None:
    row = pc.index(sound, False).as_py()
    if row >= 0:
        value = file.table[name][row].as_py()
        if row == 0 and len(sound) > 1 and pc.all(sound[1:]).as_py():
            advice = f"pass --skip-rows if that row has the column names, or {advice}"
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
            whole_year = pc.fill_null(pc.greater(pc.year(dates), 99), False)  # %Y would take 24 for the year 24
            _refuse_unless(pc.or_(whole_year, cells.is_null()), file, name, "dates", advice)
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
