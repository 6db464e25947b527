"""What was found in a table's columns, whole or piece by piece, and the schema that follows."""

import warnings
from typing import Any, NamedTuple

from ..kernels.contract import MAX_BINS
from .schema import CATEGORY, NUMBER, UNUSED, Schema, describe_column

ID_ROWS = 20  # in a smaller table, text that never repeats is no sign of an identifier
MOST_LISTED = 2 * MAX_BINS  # of a column's lowest categories, which are all that a warm start can use


class Recipe(NamedTuple):
    """How a fit reads X."""

    categorical_features: Any
    flags: bool  # the booleans of a dense table are categories
    old: Schema | None  # on a warm start, the schema to extend
    owner: str


class Finding(NamedTuple):
    kind: str
    categories: list[Any]  # ascending
    filled: int  # the rows of the fit that have a value
    blank: bool = False  # no row at all has one, so its kind says little


def _both(one: Finding, other: Finding, label: str) -> Finding:
    if one.blank or other.blank:
        return max(one, other, key=lambda finding: (not finding.blank, finding.kind != NUMBER))
    text = {isinstance(finding.categories[0], str) for finding in (one, other) if finding.categories}
    if one.kind != other.kind or len(text) > 1:
        kinds = (
            f"a {one.kind} in one piece of X and a {other.kind}" if len(text) < 2 else "text in one piece of X and not"
        )
        raise ValueError(f"{label} is {kinds} in another; give it one type")
    categories = one.categories + other.categories
    if any(isinstance(finding.categories[0], float) for finding in (one, other) if finding.categories):
        categories = list(map(float, categories))
    return Finding(one.kind, sorted(dict.fromkeys(categories))[:MOST_LISTED], one.filled + other.filled)


def merged(earlier: list[Finding], findings: list[Finding], names: list[str] | None) -> list[Finding]:
    pairs = enumerate(zip(earlier, findings, strict=True))
    return [_both(*pair, describe_column(names, number)) for number, pair in pairs] if earlier else findings


def make_schema(findings: list[Finding], names: list[str] | None, old: Schema | None) -> Schema:
    kinds, categories = [finding.kind for finding in findings], {}
    for number, (kind, found, filled, _) in enumerate(findings):
        if kind != CATEGORY:
            continue
        if old:  # earlier trees keep their codes
            found = list(dict.fromkeys(old.categories[number] + found))[:MAX_BINS]
        label = describe_column(names, number)
        if len(found) > MAX_BINS:
            kinds[number] = UNUSED
            warnings.warn(f"{label} has over {MAX_BINS:,} categories, as an ID would, and is left out", stacklevel=2)
            continue
        categories[number] = found
        if len(found) >= max(ID_ROWS, 0.95 * filled):
            warnings.warn(f"{label} looks like an ID: nearly every row has its own value; drop it", stacklevel=2)
    return Schema(names, kinds, categories)
