"""Columns, values and conditions in words."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.schema import BOOLEAN, DATE, DURATION, TIME, Schema

MISSING = "missing"
UNNAMED = "x[{}]"  # a column without a name, as in scikit-learn's drawings
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def plain(value: Any) -> str:
    """The value as text on one line: a line break or another control character is shown as its escape."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(value))


def number(value: float, decimals: int | None) -> str:
    """The value with at most `decimals` decimals, or 7 digits for None. One that would round to 0 keeps its digits."""
    if decimals is not None and (abs(value) >= 10.0**-decimals or value == 0) and abs(value) < 1e15:
        return np.format_float_positional(value + 0.0, decimals, trim="-")
    if 1e7 <= abs(value) < 1e15:
        return np.format_float_positional(value, 1, trim="-")
    return f"{value + 0.0:.{7 if decimals is None else decimals}g}"


def counted(count: float, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def category(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return plain(value) if str(value).strip() and value != MISSING else f'"{plain(value)}"'


def moment(microseconds: float, kind: str) -> str:
    """A threshold among dates, times of day or durations."""
    if kind == DURATION:
        return f"{number(microseconds / 1e6, None)} s"
    text = np.datetime_as_string(np.datetime64(int(microseconds // 1), "us"), "auto")
    return (text.partition("T")[2] or "00:00") if kind == TIME else text.replace("T", " ")


@dataclass(frozen=True)
class Condition:
    """The values of one column that reach a node: numbers in (low, high], or categories by their codes."""

    column: int
    missing: bool  # whether missing values reach it too; only if the column had some at fit
    low: float | None = None
    high: float | None = None
    codes: frozenset[int] | None = None

    def within(self, earlier: "Condition | None") -> "Condition":
        if earlier is None:
            return self
        if self.codes is not None and earlier.codes is not None:
            return replace(self, missing=self.missing and earlier.missing, codes=self.codes & earlier.codes)
        low = max((bound for bound in (self.low, earlier.low) if bound is not None), default=None)
        high = min((bound for bound in (self.high, earlier.high) if bound is not None), default=None)
        return Condition(self.column, self.missing and earlier.missing, low, high)

    @property
    def only_missing(self) -> bool:
        if self.codes is not None:
            return not self.codes
        return self.low is not None and self.low >= (np.inf if self.high is None else self.high)


class ConditionFormatter:
    def __init__(self, schema: Schema, names: list[str], decimals: int | None, padded: bool = False) -> None:
        """With `padded`, as in scikit-learn's `export_text`, a number has exactly `decimals` decimals."""
        self.schema, self.names, self.decimals, self.padded = schema, names, decimals, padded

    def number(self, value: float) -> str:
        if self.padded and self.decimals is not None:
            return f"{value:.{self.decimals}f}"
        return number(value, self.decimals)

    def threshold(self, column: int, value: float) -> str:
        kind = self.schema.kinds[column]
        return moment(value, kind) if kind in (DATE, TIME, DURATION) and abs(value) < 2**62 else self.number(value)

    def values(self, condition: Condition) -> list[str] | None:
        """The categories or booleans that meet a condition. None for a range of numbers."""
        if condition.codes is not None:
            return [category(self.schema.categories[condition.column][code]) for code in sorted(condition.codes)]
        if self.schema.kinds[condition.column] != BOOLEAN:
            return None
        low = -1 if condition.low is None else condition.low
        high = 1 if condition.high is None else condition.high
        return [str(flag) for flag in (False, True) if low < flag <= high]

    def _range(self, condition: Condition) -> str:
        column, low = condition.column, condition.low
        high = None if condition.high == np.inf else condition.high
        name = self.names[column]
        if high is not None:
            below = "" if low is None else f"{self.threshold(column, low)} < "
            return f"{below}{name} <= {self.threshold(column, high)}"
        if low is None:
            return f"{name} is not {MISSING}"
        return f"{name} >{' ' * (1 + self.padded)}{self.threshold(column, low)}"

    def condition(self, condition: Condition) -> str:
        name = self.names[condition.column]
        if condition.only_missing:
            return f"{name} is {MISSING}"
        if (values := self.values(condition)) is None:
            text = self._range(condition)
        elif len(values) == 1:
            text = f"{name} = {values[0]}"
        else:
            listed = ", ".join(f'"{value}"' if "," in value else value for value in values)
            text = f"{name} in {{{listed}}}"
        return f"{text} or {MISSING}" if condition.missing else text
