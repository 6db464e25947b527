"""Dates as people write them in CSV, rewritten in ISO form for Arrow to cast."""

import contextlib
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels.contract import Array

ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"
ORDERS = {"day first": (2, 1, 0), "month first": (2, 0, 1), "year first": (0, 1, 2)}  # the positions of y, m and d
AMBIGUOUS_YEARS = 40, 68  # two-digit years in this range may be births in the last century or due dates in this one
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|oct(?:ober)?"
_MONTH += "|(?:sept?|nov|dec)(?:ember)?)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_GAP = r"(?:st|nd|rd|th)?(?: of |[/.,年년月월-] ?| )"
_DATE = (
    rf"^{_WEEKDAY}(?P<a>\d{{4}}|\d\d?|{_MONTH}){_GAP}(?P<b>\d\d?|{_MONTH}){_GAP}(?P<c>\d{{4}}|\d\d?)[日일]?"
    r"(?:,?[t :]+(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d{1,9})?)?) ?(?P<half>[ap]m)? ?"
    r"(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?$"
)
# These lack a day, or have a time that is not read. They are refused, and not taken for categories.
_UNREAD_DATE = (
    r"^((19|20)\d\d[/-](0?[1-9]|1[0-2])|(0?[1-9]|1[0-2])[/-](19|20)\d\d"
    rf"|{_MONTH}[ ,./-]*\d\d(\d\d)?|\d{{4}}[ /-]{_MONTH}|\d{{4}}[年년] ?\d\d?[月월])$"
    rf"|^{_WEEKDAY}(\d+[/.-]\d\d?[/.-]\d+|{_MONTH} +\d\d?(,? \d{{4}})?|\d\d? {_MONTH} \d{{4}})[t ,:]+\d\d?:\d\d"
)


def _fields(cells: Any) -> tuple[Any, Array, Array]:
    """The regex groups of _DATE, and the first three's numbers and lengths, [3, cells]. A month name has length 3."""
    text = pc.replace_substring_regex(pc.utf8_lower(cells), r"^(\d\d?)([a-z]{3})(\d{2,4})", r"\1 \2 \3")
    text = pc.replace_substring_regex(text, r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)", r"\1-\2-\3 \4:\5")
    groups = pc.extract_regex(pc.replace_substring_regex(text, r"(:\d\d)(\d\d)", r"\1:\2"), _DATE)
    numbers, lengths = [], []
    for name in "abc":
        group = pc.struct_field(groups, name).fill_null("0")
        month = pc.index_in(pc.utf8_slice_codeunits(group, 0, 3), value_set=pa.array(_MONTHS))
        numbers.append(pc.coalesce(pc.add(month, 1), pc.if_else(month.is_null(), group, None).cast(pa.int32())))
        lengths.append(pc.if_else(month.is_null(), pc.utf8_length(group), 3))
    return groups, np.array(numbers), np.array(lengths)


def _possible_orders(cells: Any, numbers: Array, lengths: Array) -> dict[str, Array]:
    """For each order, which cells can be read in it."""
    possible = {}
    for order, (year, month, day) in ORDERS.items():
        sizes = np.isin(lengths[year], (2, 4)) & (lengths[day] < 3)
        possible[order] = (
            sizes & (numbers[month] >= 1) & (numbers[month] <= 12) & (numbers[day] >= 1) & (numbers[day] <= 31)
        )
    # Nobody writes a year of two digits first in 29.10.24 or 29-Oct-24.
    dotted = pc.match_substring_regex(cells, r"^\d+\.").fill_null(False).to_numpy(zero_copy_only=False)
    possible["year first"] &= (lengths[0] == 4) | ~(dotted | (lengths[1] == 3))
    return possible


def match_dates(cells: Any) -> tuple[Array, dict[str, Array]]:
    """Which cells look like dates, and for each order, which contradict it as the order of their column.

    A cell with a month's name, or that starts with a year of four digits, says its own order.
    """
    groups, numbers, lengths = _fields(cells)
    possible = _possible_orders(cells, numbers, lengths)
    ambiguous = np.any(list(possible.values()), axis=0) & ~_has_explicit_order(lengths)
    spaced = np.array(pc.match_substring_regex(cells, r"^\d+[ ,]"))  # 1 2 24 and 1,2,24 are more likely lists
    dates = np.array(groups.is_valid()) & ((lengths[2] >= 2) | (lengths[0] == 4)) & ~(spaced & (lengths[1] < 3))
    dates |= np.array(pc.match_substring_regex(cells, _UNREAD_DATE, ignore_case=True))
    return dates, {order: ambiguous & ~fits for order, fits in possible.items()}


def _has_explicit_order(lengths: Array) -> Array:
    return (lengths[0] >= 3) | (lengths[1] >= 3)


def as_iso(cells: Any, order: str | None) -> Any:
    """Rewrite dates in ISO form. A cell that is no date, or that needs an `order` and has none, becomes null."""
    groups, numbers, lengths = _fields(cells)
    possible = _possible_orders(cells, numbers, lengths)
    chosen = [fits & (_has_explicit_order(lengths) | (name == order)) for name, fits in possible.items()]
    year, month, day = np.select(chosen, [numbers[list(positions)] for positions in ORDERS.values()])
    short = ~(lengths == 4).any(axis=0)
    readable = np.any(chosen, axis=0) & ~(short & (year >= AMBIGUOUS_YEARS[0]) & (year <= AMBIGUOUS_YEARS[1]))
    year = year + short * np.where(year < AMBIGUOUS_YEARS[0], 2000, 1900)
    hour, rest, half, zone = (pc.struct_field(groups, name).fill_null("") for name in ("hour", "rest", "half", "zone"))
    hours, halves = np.array(pc.utf8_lpad(hour, 1, "0").cast(pa.int32())), np.array(half)
    hours = np.where(halves == "", hours, hours % 12 + 12 * (halves == "pm"))
    widths = ((year, 4), (month, 2), (day, 2), (hours, 2))
    y, m, d, h = (pc.utf8_lpad(pa.array(own).cast(pa.string()), width, "0") for own, width in widths)
    rest, zone = pc.if_else(pc.equal(rest, ""), ":00", rest), pc.replace_substring_regex(zone, "^[a-z]+$", "Z")
    return pc.if_else(readable, pc.binary_join_element_wise(y, "-", m, "-", d, "T", h, rest, zone, ""), None)


def _strptime(text: str, pattern: str) -> datetime | None:
    for variant in (pattern, pattern.replace("%b", "%B"), pattern.replace("%B", "%b")):
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, variant)
    return None


def parse_with_pattern(cells: Any, pattern: str) -> Any:
    """Parse dates by --date-format, with null for a cell that does not fit it.

    Arrow is fast, but lacks %f, takes 24 for the year 24, and lets 31 February run on into March. Python reads the
    cells for which one of those may have happened.
    """
    for short, full in (("%F", "%Y-%m-%d"), ("%T", "%H:%M:%S"), ("%R", "%H:%M"), ("%D", "%m/%d/%y"), ("%e", "%d")):
        pattern = pattern.replace(short, full)
    dates = pc.strptime(cells, pattern, "us", error_is_null=True)
    day = pc.day(dates)
    early = pc.or_(pc.less(day, 5), pc.greater(day, 27 if "%z" in pattern else 31))  # a zone may shift the day
    doubtful = pc.or_(pc.and_(early, pc.match_substring_regex(cells, "29|3[01]")), pc.less(pc.year(dates), 1_000))
    doubtful = pc.and_kleene(doubtful.fill_null("%f" in pattern), cells.is_valid())
    texts = pc.unique(cells.filter(doubtful))
    reread = pa.array([_strptime(text, pattern) for text in texts.to_pylist()], dates.type)
    return pc.if_else(doubtful, reread.take(pc.index_in(cells, value_set=texts)), dates)
