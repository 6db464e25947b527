"""What a model knows of its columns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from ..pickling import pickle_as

NUMBER, BOOLEAN, DATE, TIME, DURATION, CATEGORY, UNUSED = KINDS = (
    "number",
    "boolean",
    "date",
    "time",
    "duration",
    "category",
    "unused",
)

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "?")  # the usual marks in CSV, in any letter case
MISSING_TEXTS = (*MISSING, "none")  # among numbers that Python has made into text


@dataclass(frozen=True)
class Schema:
    names: list[str] | None
    kinds: list[str]
    categories: dict[int, list[Any]] = field(default_factory=dict)  # by column; a value's index is its code
    missing_marks: list[str] = field(default_factory=list)  # what `--missing` named
    incomplete: list[int] = field(default_factory=list)  # the columns that had a missing value, for explanations
    formats: dict[int, dict[str, str]] = field(default_factory=dict)  # by column; how a CSV file wrote its values
    labels: list[int] | None = None  # of a frame whose columns were labelled by integers
    zoned: dict[int, bool] = field(default_factory=dict)  # by column of dates; whether they had a time zone
    blank: list[int] = field(default_factory=list)  # the columns that had no value at all, and so accept any type
    capped: list[int] = field(default_factory=list)  # the columns that keep only their most frequent categories
    ordinal: list[int] = field(default_factory=list)  # the columns whose categories are split only in their order

    def extends(self, other: "Schema") -> bool:
        """Whether a tree fitted with `other` can read a table encoded by this schema, with the same meaning."""
        if other is self:  # as for each of an ensemble's own trees
            return True
        prefixes = (self.categories.get(c, [])[: len(own)] == own for c, own in other.categories.items())
        zones = (self.zoned.get(column, zoned) == zoned for column, zoned in other.zoned.items())
        return (self.names, self.kinds) == (other.names, other.kinds) and all(prefixes) and all(zones)

    @cached_property
    def all_numbers(self) -> bool:
        """Whether a numeric matrix needs no encoding."""
        return all(kind in (NUMBER, BOOLEAN) for kind in self.kinds)

    @cached_property
    def warned(self) -> set[int]:
        """The columns for which a prediction has already warned of a misspelt category."""
        return set()

    @cached_property
    def spellings(self) -> dict[int, dict[str, str]]:
        """For each column that has had an unseen value, a map from folded text to its categories."""
        return {}

    @property
    def marked_numbers(self) -> list[float]:
        return numbers_among(self.missing_marks)

    def takes_numbers(self, column: int) -> bool:
        if self.kinds[column] == CATEGORY:
            return not any(isinstance(value, str) for value in self.categories[column][:1])
        return self.kinds[column] in (NUMBER, BOOLEAN)

    def describe(self, column: int) -> str:
        return describe_column(self.names, column)


pickle_as("schema", Schema, (entry.name for entry in fields(Schema)))


class ReadConfig(NamedTuple):
    """How a fit reads X."""

    categorical_features: Any
    booleans_as_categories: bool  # the booleans of a dense table are categories
    previous_schema: Schema | None  # on a warm start, the schema to extend
    estimator_name: str
    monotonic_cst: Any = None
    keep_identifiers: bool = False  # keep the columns that look like identifiers


class ColumnSpec(NamedTuple):
    """What a fit knows of X's columns before it reads a value."""

    names: list[str] | None
    labels: list[int] | None
    categorical: set[int]  # the columns that are categorical whatever they hold
    constrained: set[int]  # the columns that monotonic_cst constrains

    def describe(self, column: int) -> str:
        return describe_column(self.names, column)


def describe_column(names: list[str] | None, column: int) -> str:
    return f"column {names[column]!r}" if names else f"column {column}"


def numbers_among(marks: Iterable[str]) -> list[float]:
    """The marks of missing values that are numbers, with either decimal mark."""
    numeric = (mark for mark in marks if re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", mark))
    return [float(mark.replace(",", ".")) for mark in numeric]


class TargetLayout(NamedTuple):
    """Several targets. A leaf has a slot for each or, in classification, for each class of each."""

    slots: tuple[int, ...]  # of each target
    names: list[str] | None

    def split(self, by_slot: Any) -> list[Any]:
        """Each target's part of an array whose last axis is the slots."""
        return [by_slot[..., start:stop] for start, stop in pairwise(accumulate(self.slots, initial=0))]

    @property
    def labels(self) -> list[str]:
        """For the names of outputs."""
        return self.names or [str(number) for number in range(len(self.slots))]


pickle_as("target layout", TargetLayout, TargetLayout._fields)
