"""Working out from its first lines how a CSV file is laid out: its delimiter, and its line of column names."""

import itertools
import re
from collections import Counter
from pathlib import Path

from .csv_text import CsvParser

DELIMITERS = "\t;,| "  # where several fit, the commas are more likely within the cells
NO_DELIMITER = "\x1f"  # for a file of one column
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_OTHER_FORMATS = {
    r"(%.*\s+)*@relation\s": "is an ARFF file, which is not read; convert it to CSV, as Weka's CSVSaver does",
    r'\[?\s*\{\s*"[^"]*"\s*:': "is JSON; convert it to CSV or Parquet",
    r"<\?xml": "is XML; convert it to CSV or Parquet",
}

HeadRows = list[tuple[int, list[str]]]  # (the number of the row's last line, its cells)


def refuse_other_formats(path: Path, head: str) -> None:
    for pattern, problem in _OTHER_FORMATS.items():
        if re.match(pattern, head.lstrip(), re.IGNORECASE):
            raise ValueError(f"{path} {problem}")


def make_parser(head: str, delimiter: str) -> CsvParser:
    """Runs of spaces count as one delimiter only if that leaves all rows equally wide: they may be empty cells."""
    aligned = delimiter == " " and len({len(row) for _, row in CsvParser(" ", True).rows(head)}) == 1
    return CsvParser(delimiter, aligned)


def find_delimiter(head: str) -> str:
    """The first delimiter that makes every row as wide as the first; failing that, most rows equally wide."""
    widths = {}
    for delimiter in DELIMITERS:
        row_widths = widths[delimiter] = [len(row) for _, row in make_parser(head, delimiter).rows(head)] or [1]
        alone = delimiter != " " or all(widths[other][0] == 1 for other in DELIMITERS[:-1])
        # The last row may have been cut within its quotes.
        if row_widths[0] > 1 and alone and len(set(row_widths[: None if delimiter == " " else -1])) <= 1:
            return delimiter
    usual = {d: Counter(widths[d]).most_common(1)[0] for d in DELIMITERS}
    if steady := [d for d in sorted(DELIMITERS[:-1], key=lambda d: d != ",") if usual[d][0] > 1 and widths[d][0] > 1]:
        return max(steady, key=lambda d: usual[d][1])
    return next((d for d in DELIMITERS if usual[d][0] > 1 and (d != " " or widths[d][0] > 1)), ",")


def _holds_numbers(first: list[str], second: list[str]) -> bool:
    """Whether the first row has numbers wherever the second does. Names that are numbers, such as years, ascend."""
    above = [
        name.replace(",", ".") for name, cell in zip(first, second, strict=False) if name and _NUMBER.fullmatch(cell)
    ]
    if not above or not all(map(_NUMBER.fullmatch, above)):
        return False
    ascending = all(float(a) < float(b) for a, b in itertools.pairwise(above))
    return not ascending or (len(above) < 5 and "." in "".join(above))


def recurring_name(names: list[str], rows: HeadRows) -> str | None:
    """A name that recurs in its column, if the header seems to be data: many recur, and none heads numbers."""
    table = zip(*(row for _, row in rows if row != names and len(row) == len(names)), strict=True)
    columns = [(name, set(cells) - {""}) for name, cells in zip(names, table, strict=False)]
    if any(
        name and cells and all(map(_NUMBER.fullmatch, cells)) and not _NUMBER.fullmatch(name) for name, cells in columns
    ):
        return None
    # A column that holds its name or nothing is a check box.
    recurring = [name for name, cells in columns if name in cells and len(cells) > 1 and not _NUMBER.fullmatch(name)]
    return recurring[0] if len(recurring) >= max(2, len(names) / 2) else None


def _line_below_title(rows: HeadRows) -> int | None:
    """Where the names seem to be, if the first row stops short of the table's width."""
    filled = [list(map(bool, row)) for _, row in rows]
    if sum(filled[0]) == 1 and (wide := [n for (n, _), row in zip(rows, filled, strict=True) if sum(row) > 2]):
        return wide[0]
    reaches = [len(row) - row[::-1].index(True) for row in filled]
    index = reaches.index(max(reaches))
    number, cells = rows[index]
    names = all(filled[index][1 : reaches[index]]) and not any(map(_NUMBER.fullmatch, cells))
    return number if index and names and 2 * reaches.count(reaches[index]) >= len(rows) else None


def find_names(path: Path, rows: HeadRows, skipped: int) -> tuple[int, list[str]]:
    """The line number of the header, and the column names."""
    if not rows:
        raise ValueError(f"{path} is empty" + (f" after the {skipped} lines of --skip-rows" if skipped else ""))
    line, names = skipped + rows[0][0], [name.strip() for name in rows[0][1]]
    if below := _line_below_title(rows):
        raise ValueError(
            f"line {line} of {path} looks like a title, not column names; "
            f"pass --skip-rows {skipped + below - 1} if they are on line {skipped + below}, or give every column a name"
        )
    if len(rows) > 1 and _holds_numbers(names, rows[1][1]):
        raise ValueError(f"line {line} of {path} holds numbers; add a first line of column names")
    return line, names
