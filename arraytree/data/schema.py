"""What a model knows of its columns."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

NUMBER, BOOLEAN, DATE, TIME, DURATION, CATEGORY, UNUSED = KINDS = (
    "number",
    "boolean",
    "date",
    "time",
    "duration",
    "category",
    "unused",
)


@dataclass(frozen=True)
class Schema:
    names: list[str] | None
    kinds: list[str]
    categories: dict[int, list[Any]] = field(default_factory=dict)  # by column; a value's place is its code
    missing_marks: list[str] = field(default_factory=list)  # what `--missing` named, for `arraytree predict`
    incomplete: list[int] = field(default_factory=list)  # the columns that had a missing value, for explanations
    formats: dict[int, dict[str, str]] = field(default_factory=dict)  # by column; how a CSV file wrote its values

    def __getstate__(self) -> dict[str, Any]:
        """Cached properties stay out of a pickle, so that predicting does not change it."""
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A field that the pickle lacks takes its default."""
        self.__dict__.update(vars(Schema(None, [])) | state)

    def extends(self, other: "Schema") -> bool:
        """Whether a tree fitted with `other` reads a table encoded by this one as it read its own."""
        if other is self:  # as for each of an ensemble's own trees
            return True
        prefixes = (self.categories.get(c, [])[: len(own)] == own for c, own in other.categories.items())
        return (self.names, self.kinds) == (other.names, other.kinds) and all(prefixes)

    @cached_property
    def all_numbers(self) -> bool:
        """Whether a numeric matrix needs no encoding."""
        return all(kind in (NUMBER, BOOLEAN) for kind in self.kinds)

    def describe(self, column: int) -> str:
        return describe_column(self.names, column)


def describe_column(names: list[str] | None, column: int) -> str:
    return f"column {names[column]!r}" if names else f"column {column}"
