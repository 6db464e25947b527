"""Type inference for a CSV column: the patterns of its cells, counted by batch, decide its kind and its format."""

from collections import Counter, defaultdict
from enum import IntFlag, auto
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.schema import BOOLEAN, CATEGORY, DATE, MISSING, NUMBER
from . import distinct
from .batch import CsvDialect
from .csv_dates import ISO_DATE, ORDERS, match_dates, parse_with_pattern

WHOLE = r"^(0|-?[1-9]\d{0,14})(\.0*)?$"
BOOLEANS = r"(?i)^(true|false)$"
PLAIN_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)$"
SPACERS = r"' \x{a0}\x{202f}"  # between thousands, with either decimal mark
_NUMBER = r"(?i)^[+-]?((([1-9]\d?\d?([GROUP]\d{3})+|\d+)([MARK]\d*)?|[MARK]\d+)(e[+-]?\d+)?|inf(inity)?)$"
NUMBERS = {
    mark: _NUMBER.replace("MARK", mark).replace("GROUP", other + SPACERS) for mark, other in ((".", ","), (",", "."))
}
# Numbers as a spreadsheet or an instrument shows them: a currency, a per cent sign, a bound.
_FORMATTED = r"^[(\p{Sc}+\x{2212}<>=≤≥~-]*\s?[.,]?\d[\d.,' \x{a0}\x{202f}]*([eE][+-]\d+)?[\s\x{a0}]?[\p{Sc}%)-]*$"
_WITH_UNIT = r"^([A-Z]{3} -?[\d.,]+[.,]\d+|-?[\d.,]+[.,]\d+ ?[\pL°/²³]{1,5})$"
FEW_AMOUNTS = 20  # with up to this many distinct values, amounts with a unit may be meant as categories


class CellPattern(IntFlag):
    WITH_POINT = auto()  # a number, if the decimal mark is a point
    WITH_COMMA = auto()
    POINT = auto()  # the cell has one
    COMMA = auto()
    WHOLE = auto()
    GIVEN_DATE = auto()  # by --date-format
    DATE = auto()
    NOT_DAY_FIRST = auto()  # in the sequence of ORDERS
    NOT_MONTH_FIRST = auto()
    NOT_YEAR_FIRST = auto()
    ZONE = auto()
    NANOSECONDS = auto()
    BOOLEAN = auto()
    FORMATTED = auto()
    WITH_UNIT = auto()


NUMERIC = CellPattern.WITH_POINT | CellPattern.WITH_COMMA
_CONTRADICTS = dict(
    zip(ORDERS, (CellPattern.NOT_DAY_FIRST, CellPattern.NOT_MONTH_FIRST, CellPattern.NOT_YEAR_FIRST), strict=True)
)
_NUMBER_REGEXES = {
    CellPattern.WITH_POINT: NUMBERS["."],
    CellPattern.WITH_COMMA: NUMBERS[","],
    CellPattern.WHOLE: WHOLE,
    CellPattern.POINT: r"\.",
    CellPattern.COMMA: ",",
}
_PLAIN_FRACTION = r"^-?\d+\.(\d?|\d{3,})[1-9]$"
_TEXT_REGEXES = {
    CellPattern.DATE: ISO_DATE,
    CellPattern.ZONE: r"(?i)(:\d\d(\.\d+)?|T\d{4,6}) ?([ap]m ?)?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$",
    CellPattern.NANOSECONDS: r"\.\d{7}",
    CellPattern.BOOLEAN: BOOLEANS,
    CellPattern.FORMATTED: _FORMATTED,
    CellPattern.WITH_UNIT: _WITH_UNIT,
}


def without_missing(cells: Any, dialect: CsvDialect) -> Any:
    marks = pa.array([*MISSING, *(mark.lower() for mark in dialect.missing)])
    return pc.if_else(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), value_set=marks), None, cells)


def _match_patterns(values: Any, dialect: CsvDialect) -> Any:
    """For each value, the CellPattern flags that it matches, as one integer."""
    patterns = np.zeros(len(values), np.int64)

    def note(pattern: CellPattern, rows: Any, mask: Any) -> None:
        patterns[rows] |= int(pattern) * np.array(mask)

    # Most distinct values of most files are plain fractions, for which one regex decides every flag.
    fractions = np.array(pc.match_substring_regex(values, _PLAIN_FRACTION))
    note(CellPattern.WITH_POINT | CellPattern.POINT, ..., fractions)
    rows = np.flatnonzero(~fractions)
    others = values.take(rows)
    for pattern, regex in _NUMBER_REGEXES.items():
        note(pattern, rows, pc.match_substring_regex(others, regex))
    if dialect.date_format:
        note(CellPattern.GIVEN_DATE, ..., parse_with_pattern(values, dialect.date_format).is_valid())
    if len(rows := np.flatnonzero(patterns & NUMERIC == 0)):
        for pattern, regex in _TEXT_REGEXES.items():
            note(pattern, rows, pc.match_substring_regex(values.take(rows), regex))
    two_digits = np.array(pc.match_substring_regex(values.take(rows), r"\d\d"))
    rows = rows[(patterns[rows] & CellPattern.DATE == 0) & two_digits]
    if len(rows):
        dates, contradicting = match_dates(values.take(rows))
        note(CellPattern.DATE, rows, dates)
        for order, mask in contradicting.items():
            note(_CONTRADICTS[order], rows, mask)
    return patterns


class TypeInference:
    """Counts a column's cells and distinct values by CellPattern. The results do not depend on the batching."""

    def __init__(self, dialect: CsvDialect, known: dict[str, str] | None = None) -> None:
        """`known` is the format that the column had at fit, which decides where the cells are ambiguous."""
        self.dialect, self.known = dialect, known or {}
        self._cells: Counter[int] = Counter()
        self._values: defaultdict[int, distinct.DistinctCounter] = defaultdict(distinct.DistinctCounter)

    def add(self, cells: Any) -> "TypeInference":
        counted = pc.value_counts(pc.utf8_trim_whitespace(cells))
        counted = counted.filter(without_missing(counted.field("values"), self.dialect).is_valid())
        values, counts = counted.field("values"), counted.field("counts").to_numpy()
        patterns = _match_patterns(values, self.dialect)
        for flags in np.unique(patterns).tolist():
            self._cells[flags] += int(counts[patterns == flags].sum())
            self._values[flags].add(values.filter(patterns == flags))
        return self

    @property
    def blank(self) -> bool:
        return not self._cells

    def all(self, pattern: CellPattern) -> bool:
        return not self.blank and all(flags & pattern for flags in self._cells)

    def count(self, pattern: CellPattern) -> int:
        return sum(count for flags, count in self._cells.items() if flags & pattern)

    def _most_values(self, pattern: CellPattern) -> bool:
        """Whether most distinct values match. If both sides have too many to count, whether most cells do."""
        matching, others = (
            sum(values.count() for flags, values in self._values.items() if bool(flags & pattern) == side)
            for side in (True, False)
        )
        if min(matching, others) > distinct.MAX_COUNTED:
            return 2 * self.count(pattern) > self._cells.total()
        return matching > others

    def _mostly(self, pattern: CellPattern) -> bool:
        """Whether most cells match, or most distinct values do, as when one placeholder fills many cells."""
        return 2 * self.count(pattern) > self._cells.total() or self._most_values(pattern)

    def kind(self) -> str:
        """The kind of most cells. `cells.py` then refuses the other cells, rather than misread the whole column."""
        if self.count(CellPattern.GIVEN_DATE) and self._most_values(CellPattern.GIVEN_DATE):
            return DATE
        if self.blank or self._mostly(NUMERIC):
            return NUMBER
        if self._mostly(CellPattern.DATE):
            return DATE
        if self.all(CellPattern.BOOLEAN):
            return BOOLEAN
        amounts = NUMERIC | CellPattern.FORMATTED
        if sum(values.count() for values in self._values.values()) > FEW_AMOUNTS:
            amounts |= CellPattern.WITH_UNIT
        return NUMBER if self._mostly(amounts) else CATEGORY

    def proven_mark(self) -> str | None:
        """The decimal mark that more cells can be read with than with the other."""
        points, commas = self.count(CellPattern.WITH_POINT), self.count(CellPattern.WITH_COMMA)
        return None if points == commas else "." if points > commas else ","

    def decimal_mark(self) -> str | None:
        """None if the cells are ambiguous, as 1,234 is. 1.234 has a decimal point, unless `known` says not."""
        if mark := self.dialect.decimal or self.proven_mark():
            return mark
        if self.count(CellPattern.COMMA):
            return self.known.get("decimal")
        if self.known.get("thousands") == "." and self.count(CellPattern.POINT):
            return self.known.get("decimal")
        return "."

    def date_order(self) -> str | None:
        """The order of dates such as 03/04/2024 that the fewest cells contradict, or None for a tie."""
        ranked = sorted((self.count(pattern), order) for order, pattern in _CONTRADICTS.items())
        (least, order), (next_least, _), _ = ranked
        return self.known.get("order") or (order if least < next_least else None)

    def date_pattern(self) -> str | None:
        """--date-format, for a column that it fits, or that can be read in no other way."""
        applies = self.count(CellPattern.GIVEN_DATE) or not self.all(CellPattern.DATE)
        return self.dialect.date_format if applies else None

    def format(self) -> dict[str, str]:
        """The format to save in the model, so that a later file of a few ambiguous cells is read the same way."""
        result: dict[str, str | None] = {}
        if (kind := self.kind()) == DATE:
            result = {"pattern": pattern} if (pattern := self.date_pattern()) else {"order": self.date_order()}
        elif kind == NUMBER and (mark := self.decimal_mark()):
            other = "." if mark == "," else ","
            grouped = self.count(CellPattern.POINT if mark == "," else CellPattern.COMMA)
            result = {
                "decimal": mark if grouped or self.count(CellPattern.COMMA) else None,
                "thousands": other if grouped else None,
            }
        elif kind == NUMBER:  # it stays ambiguous, and is refused
            return self.known
        return {key: value for key, value in result.items() if value}
