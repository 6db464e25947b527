"""What the cells of a CSV column look like, counted batch by batch, and the kind and the format that follow."""

from collections import Counter, defaultdict
from enum import IntFlag, auto
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.schema import BOOLEAN, CATEGORY, DATE, MISSING, NUMBER
from . import distinct
from .batch import CsvDialect
from .csv_dates import ISO_DATE, ORDERS, by_pattern, looks_of_dates

WHOLE = r"^(0|-?[1-9]\d{0,14})(\.0*)?$"
TRUTHS = r"(?i)^(true|false)$"
PLAIN_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)$"
SPACERS = r"' \x{a0}\x{202f}"  # between thousands, with either decimal mark
_NUMBER = r"(?i)^[+-]?((([1-9]\d?\d?([GROUP]\d{3})+|\d+)([MARK]\d*)?|[MARK]\d+)(e[+-]?\d+)?|inf(inity)?)$"
NUMBERS = {
    mark: _NUMBER.replace("MARK", mark).replace("GROUP", other + SPACERS) for mark, other in ((".", ","), (",", "."))
}
# Numbers as a spreadsheet or an instrument shows them: a currency, a per cent sign, a bound.
_FORMATTED = r"^[(\p{Sc}+\x{2212}<>=≤≥~-]*\s?[.,]?\d[\d.,' \x{a0}\x{202f}]*([eE][+-]\d+)?[\s\x{a0}]?[\p{Sc}%)-]*$"
_WITH_UNIT = r"^([A-Z]{3} -?[\d.,]+[.,]\d+|-?[\d.,]+[.,]\d+ ?[\pL°/²³]{1,5})$"
FEW_AMOUNTS = 20  # up to here, amounts with a unit may be meant as categories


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
    TRUTH = auto()
    FORMATTED = auto()
    WITH_UNIT = auto()


NUMERIC = CellPattern.WITH_POINT | CellPattern.WITH_COMMA
_AGAINST = dict(
    zip(ORDERS, (CellPattern.NOT_DAY_FIRST, CellPattern.NOT_MONTH_FIRST, CellPattern.NOT_YEAR_FIRST), strict=True)
)
_NUMBER_PATTERNS = {
    CellPattern.WITH_POINT: NUMBERS["."],
    CellPattern.WITH_COMMA: NUMBERS[","],
    CellPattern.WHOLE: WHOLE,
}
_NUMBER_PATTERNS |= {CellPattern.POINT: r"\.", CellPattern.COMMA: ","}
_PLAIN_FRACTION = r"^-?\d+\.(\d?|\d{3,})[1-9]$"
_TEXT_PATTERNS = {
    CellPattern.DATE: ISO_DATE,
    CellPattern.ZONE: r"(?i)(:\d\d(\.\d+)?|T\d{4,6}) ?([ap]m ?)?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$",
    CellPattern.NANOSECONDS: r"\.\d{7}",
    CellPattern.TRUTH: TRUTHS,
    CellPattern.FORMATTED: _FORMATTED,
    CellPattern.WITH_UNIT: _WITH_UNIT,
}


def without_missing(cells: Any, dialect: CsvDialect) -> Any:
    marks = pa.array([*MISSING, *(mark.lower() for mark in dialect.missing)])
    return pc.if_else(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), value_set=marks), None, cells)


def _looks(values: Any, dialect: CsvDialect) -> Any:
    """Each value's looks, as one integer."""
    looks = np.zeros(len(values), np.int64)

    def note(look: CellPattern, rows: Any, mask: Any) -> None:
        looks[rows] |= int(look) * np.array(mask)

    # Most distinct values of most files are plain fractions, of which one test says all.
    fractions = np.array(pc.match_substring_regex(values, _PLAIN_FRACTION))
    note(CellPattern.WITH_POINT | CellPattern.POINT, ..., fractions)
    others = values.take(rows := np.flatnonzero(~fractions))
    for look, pattern in _NUMBER_PATTERNS.items():
        note(look, rows, pc.match_substring_regex(others, pattern))
    if dialect.date_format:
        note(CellPattern.GIVEN_DATE, ..., by_pattern(values, dialect.date_format).is_valid())
    if len(rows := np.flatnonzero(looks & NUMERIC == 0)):
        for look, pattern in _TEXT_PATTERNS.items():
            note(look, rows, pc.match_substring_regex(values.take(rows), pattern))
    rows = rows[(looks[rows] & CellPattern.DATE == 0) & np.array(pc.match_substring_regex(values.take(rows), r"\d\d"))]
    if len(rows):
        dates, against = looks_of_dates(values.take(rows))
        for look, mask in ((CellPattern.DATE, dates), *((_AGAINST[order], own) for order, own in against.items())):
            note(look, rows, mask)
    return looks


class TypeInference:
    """A column's cells and distinct values, by their looks. Its answers are the same for any batches."""

    def __init__(self, dialect: CsvDialect, known: dict[str, str] | None = None) -> None:
        """`known` is the format that the column had at fit, which settles what its cells leave open."""
        self.dialect, self.known = dialect, known or {}
        self._cells: Counter[int] = Counter()
        self._values: defaultdict[int, distinct.Distinct] = defaultdict(distinct.Distinct)

    def add(self, cells: Any) -> "TypeInference":
        counted = pc.value_counts(pc.utf8_trim_whitespace(cells))
        counted = counted.filter(without_missing(counted.field("values"), self.dialect).is_valid())
        values, counts = counted.field("values"), counted.field("counts").to_numpy()
        looks = _looks(values, self.dialect)
        for own in np.unique(looks).tolist():
            self._cells[own] += int(counts[looks == own].sum())
            self._values[own].add(values.filter(looks == own))
        return self

    @property
    def blank(self) -> bool:
        return not self._cells

    def all(self, look: CellPattern) -> bool:
        return not self.blank and all(own & look for own in self._cells)

    def count(self, look: CellPattern) -> int:
        return sum(count for own, count in self._cells.items() if own & look)

    def _most_values(self, look: CellPattern) -> bool:
        """Where both sides have too many to count, the cells decide."""
        alike, others = (
            sum(values.count() for own, values in self._values.items() if bool(own & look) == side)
            for side in (True, False)
        )
        return (
            2 * self.count(look) > self._cells.total() if min(alike, others) > distinct.MOST_COUNTED else alike > others
        )

    def _mostly(self, look: CellPattern) -> bool:
        """Whether most cells have one of these looks; or most values do, beside a mark that fills many."""
        return 2 * self.count(look) > self._cells.total() or self._most_values(look)

    def kind(self) -> str:
        """What most cells are. `cells.py` then refuses the rest, rather than misread all."""
        if self.count(CellPattern.GIVEN_DATE) and self._most_values(CellPattern.GIVEN_DATE):
            return DATE
        if self.blank or self._mostly(NUMERIC):
            return NUMBER
        if self._mostly(CellPattern.DATE):
            return DATE
        if self.all(CellPattern.TRUTH):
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
        """Of dates such as 03/04/2024: the one that the fewest cells contradict. None if they leave it open."""
        (least, order), (next_least, _), _ = sorted((self.count(look), order) for order, look in _AGAINST.items())
        return self.known.get("order") or (order if least < next_least else None)

    def date_pattern(self) -> str | None:
        """--date-format, for a column that it fits, or that can be read in no other way."""
        return (
            self.dialect.date_format if self.count(CellPattern.GIVEN_DATE) or not self.all(CellPattern.DATE) else None
        )

    def format(self) -> dict[str, str]:
        """What a later file of a few ambiguous cells needs to know."""
        found: dict[str, str | None] = {}
        if (kind := self.kind()) == DATE:
            found = {"pattern": pattern} if (pattern := self.date_pattern()) else {"order": self.date_order()}
        elif kind == NUMBER and (mark := self.decimal_mark()):
            other, grouped = (
                (".", self.count(CellPattern.POINT)) if mark == "," else (",", self.count(CellPattern.COMMA))
            )
            found = {
                "decimal": mark if grouped or self.count(CellPattern.COMMA) else None,
                "thousands": other if grouped else None,
            }
        elif kind == NUMBER:  # it stays ambiguous, and is refused
            return self.known
        return {key: value for key, value in found.items() if value}
