"""What the cells of a CSV column look like, counted batch by batch, and the kind that follows."""

from collections import Counter, defaultdict
from enum import IntFlag, auto
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import distinct
from .batch import Spelling
from .schema import BOOLEAN, CATEGORY, DATE, NUMBER

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "?")  # in any letter case
WHOLE = r"^(0|-?[1-9]\d{0,14})(\.0*)?$"
TRUTHS = r"(?i)^(true|false)$"
ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"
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


class Look(IntFlag):
    NUMBER = auto()
    WHOLE = auto()
    GIVEN_DATE = auto()  # by --date-format
    ISO_DATE = auto()
    OTHER_DATE = auto()
    ZONE = auto()
    NANOSECONDS = auto()
    TRUTH = auto()
    FORMATTED = auto()
    WITH_UNIT = auto()


_TEXT_LOOKS = {
    Look.ISO_DATE: ISO_DATE,
    Look.OTHER_DATE: _OTHER_DATE,
    Look.ZONE: _ZONE,
    Look.NANOSECONDS: r"\.\d{7}",
    Look.TRUTH: TRUTHS,
    Look.FORMATTED: _FORMATTED,
    Look.WITH_UNIT: _WITH_UNIT,
}


def number_pattern(spelling: Spelling) -> str:
    point = "," if spelling.decimal == "," else r"\."
    return rf"(?i)^[+-]?((\d+{point}?\d*|{point}\d+)(e[+-]?\d+)?|inf(inity)?)$"


def without_missing(cells: Any, spelling: Spelling) -> Any:
    marks = pa.array([*MISSING, *(mark.lower() for mark in spelling.missing)])
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), value_set=marks), None, cells)


def _looks(values: Any, spelling: Spelling) -> Any:
    """The sum of each value's looks."""

    def looking(look: Look, mask: Any) -> Any:
        return int(look) * mask.to_numpy(zero_copy_only=False)

    numbers = pc.match_substring_regex(values, number_pattern(spelling))
    looks = looking(Look.NUMBER, numbers) + looking(Look.WHOLE, pc.match_substring_regex(values, WHOLE))
    if spelling.date_format:
        dates = pc.strptime(values, spelling.date_format, "us", error_is_null=True)
        looks += looking(Look.GIVEN_DATE, dates.is_valid())
    if len(rows := np.flatnonzero(pc.invert(numbers))):
        text = values.take(rows)
        looks[rows] += sum(looking(look, pc.match_substring_regex(text, own)) for look, own in _TEXT_LOOKS.items())
    return looks


class Census:
    """A column's cells and distinct values, by their looks. Its answers are the same for any batches."""

    def __init__(self, spelling: Spelling) -> None:
        self.spelling = spelling
        self._cells: Counter[int] = Counter()
        self._values: defaultdict[int, distinct.Distinct] = defaultdict(distinct.Distinct)

    def add(self, cells: Any) -> "Census":
        counted = pc.value_counts(cells)
        counted = counted.filter(without_missing(counted.field("values"), self.spelling).is_valid())
        values, counts = counted.field("values"), counted.field("counts").to_numpy()
        looks = _looks(values, self.spelling)
        for own in np.unique(looks).tolist():
            self._cells[own] += int(counts[looks == own].sum())
            self._values[own].add(values.filter(looks == own))
        return self

    @property
    def blank(self) -> bool:
        return not self._cells

    def all(self, look: Look) -> bool:
        return not self.blank and all(own & look for own in self._cells)

    def any(self, look: Look) -> bool:
        return any(own & look for own in self._cells)

    def _most_cells(self, look: Look) -> bool:
        return 2 * sum(count for own, count in self._cells.items() if own & look) > self._cells.total()

    def _most_values(self, look: Look) -> bool:
        """Where both sides have too many to count, the cells decide."""
        alike, others = (
            sum(values.count() for own, values in self._values.items() if bool(own & look) == side)
            for side in (True, False)
        )
        return self._most_cells(look) if min(alike, others) > distinct.MOST_COUNTED else alike > others

    def _mostly(self, look: Look) -> bool:
        """Whether most cells have one of these looks; or most values do, beside a mark that fills many."""
        return self._most_cells(look) or self._most_values(look)

    def kind(self) -> str:
        """What most cells are. `cells.py` then refuses the rest, rather than misread all."""
        if self.any(Look.GIVEN_DATE) and self._most_values(Look.GIVEN_DATE):
            return DATE
        if self.blank or self._mostly(Look.NUMBER):
            return NUMBER
        if self._mostly(Look.ISO_DATE | Look.OTHER_DATE):
            return DATE
        if self.all(Look.TRUTH):
            return BOOLEAN
        amounts = Look.NUMBER | Look.FORMATTED
        if sum(values.count() for values in self._values.values()) > FEW_AMOUNTS:
            amounts |= Look.WITH_UNIT
        return NUMBER if self._mostly(amounts) else CATEGORY
