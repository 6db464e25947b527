"""Working out from its first lines how a CSV file is laid out: its delimiter, and its line of column names."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

DELIMITERS = ",;\t| "
NO_DELIMITER = "\x1f"  # for a file of one column
_NUMBER = re.compile(r"-?\d+(\.\d+)?")

Rows = list[tuple[int, list[str]]]  # each after the number of the line on which it ends


def read_rows(lines: Iterable[str], delimiter: str, padded: bool) -> Any:
    """With `padded`, spaces before a cell or its quotes are passed over, so a run of them is one delimiter."""
    if padded and delimiter == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=padded)


def filled_rows(lines: list[str], delimiter: str, padded: bool) -> Rows:
    reader = read_rows(lines, delimiter, padded)
    return [(reader.line_num, row) for row in reader if "".join(row).strip()]


def is_padded(lines: list[str], delimiter: str) -> bool:
    plain, padded = (
        [[c.strip() for c in row] for _, row in filled_rows(lines, delimiter, way)] for way in (False, True)
    )
    # Between spaces, an empty cell looks like padding, but leaves its row short.
    return plain != padded and (delimiter != " " or len({len(row) for row in padded}) == 1)


def find_delimiter(lines: list[str]) -> str:
    """The first that gives every row as many cells as the first; failing that, most rows the same number."""
    widths = {d: [len(row) for _, row in filled_rows(lines, d, is_padded(lines, d))] or [1] for d in DELIMITERS}
    for delimiter in DELIMITERS:
        alone = delimiter != " " or all(widths[other][0] == 1 for other in DELIMITERS[:-1])
        # The last row may have been cut within its quotes.
        even = len(set(widths[delimiter][: None if delimiter == " " else -1])) <= 1
        if widths[delimiter][0] > 1 and alone and even:
            return delimiter
    usual = {d: Counter(widths[d]).most_common(1)[0] for d in DELIMITERS}
    if steady := [d for d in DELIMITERS[:-1] if usual[d][0] > 1 and widths[d][0] > 1]:
        return max(steady, key=lambda d: usual[d][1])
    return next((d for d in DELIMITERS if usual[d][0] > 1 and (d != " " or widths[d][0] > 1)), ",")


def _looks_like_data(first: list[str], second: list[str]) -> bool:
    """Whether the first row has numbers wherever the second does. Names that are numbers, such as years, ascend."""
    above = [name for name, cell in zip(first, second, strict=False) if _NUMBER.fullmatch(cell.strip())]
    if not above or not all(map(_NUMBER.fullmatch, above)):
        return False
    ascending = all(float(a) < float(b) for a, b in itertools.pairwise(above))
    return not ascending or (len(above) < 5 and "." in "".join(above))


def _line_below_title(rows: Rows) -> int | None:
    """Where the names seem to be, if the first row stops short of the table's width."""
    filled = [[bool(cell.strip()) for cell in row] for _, row in rows]
    if sum(filled[0]) == 1 and (wide := [n for (n, _), row in zip(rows, filled, strict=True) if sum(row) > 2]):
        return wide[0]
    reaches = [len(row) - row[::-1].index(True) for row in filled]
    place = reaches.index(max(reaches))
    number, cells = rows[place]
    names = all(filled[place][1 : reaches[place]]) and not any(_NUMBER.fullmatch(cell.strip()) for cell in cells)
    return number if place and names and 2 * reaches.count(reaches[place]) >= len(rows) else None


def find_names(path: Path, rows: Rows, skipped: int) -> tuple[int, list[str]]:
    """The column names, after the number of their line."""
    if not rows:
        raise ValueError(f"{path} is empty" + (f" after the {skipped} lines of --skip-rows" if skipped else ""))
    line, names = rows[0][0], [cell.strip() for cell in rows[0][1]]
    if names[0].startswith(("{", "<?xml")):
        raise ValueError(f"{path} is neither CSV nor Parquet")
    if below := _line_below_title(rows):
        raise ValueError(
            f"line {skipped + line} of {path} looks like a title, not column names; "
            f"pass --skip-rows {skipped + below - 1} if they are on line {skipped + below}, or give every column a name"
        )
    if len(rows) > 1 and _looks_like_data(names, rows[1][1]):
        raise ValueError(f"line {skipped + line} of {path} holds numbers; add a first line of column names")
    return line, names
