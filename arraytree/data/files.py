"""Reading a CSV or Parquet file into Arrow. CSV cells come back as text; `cells.py` gives them types."""

import csv
import io
import itertools
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

PARQUET_SUFFIXES = (".parquet", ".pq")
DELIMITERS = ",;\t| "
HEAD_LINES = 50  # read to find the delimiter and the header
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


@dataclass(frozen=True)
class Spelling:
    """How a CSV file is written. Each field is a flag of the command line."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str = "."
    missing: tuple[str, ...] = ()
    date_format: str | None = None
    skip_rows: int = 0


@dataclass(frozen=True)
class DataFile:
    path: Path
    table: Any
    spelling: Spelling
    typed: bool  # the file has types of its own; otherwise every cell is text

    @property
    def names(self) -> list[str]:
        return self.table.column_names

    def find(self, name: str, role: str) -> str:
        """The file's name for a column, in any letter case."""
        if name in self.names:
            return name
        alike = [own for own in self.names if own.casefold() == name.strip().casefold()]
        if len(alike) != 1:
            listed = ", ".join(self.names[:12]) + (", ..." if len(self.names) > 12 else "")
            raise ValueError(f"{self.path} has no column {name!r} ({role}); it has {listed}")
        return alike[0]

    def columns(self, names: list[str] | None, flag: str) -> list[str]:
        """The columns that a flag names, repeated or with commas."""
        listed = [part for name in names or [] for part in ([name] if name in self.names else name.split(","))]
        return [self.find(name, f"named by {flag}") for name in listed]


def _head(path: Path, spelling: Spelling) -> list[str]:
    with pa.input_stream(path) as stream, io.TextIOWrapper(stream, spelling.encoding) as text:
        lines = itertools.islice(text, spelling.skip_rows, spelling.skip_rows + HEAD_LINES)
        return [line.removeprefix("\ufeff") for line in lines]


def _filled_rows(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """Each row that is not blank, after the number of the line on which it ends."""
    reader = csv.reader(lines, delimiter=delimiter)
    return [(reader.line_num, row) for row in reader if "".join(row).strip()]


def _find_delimiter(lines: list[str]) -> str:
    """The first that gives every row as many cells as the first; failing that, most rows the same number."""
    widths = {d: [len(row) for _, row in _filled_rows(lines, d)] or [1] for d in DELIMITERS}
    for delimiter in DELIMITERS[:-1]:
        if widths[delimiter][0] > 1 and len(set(widths[delimiter][:-1])) <= 1:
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


def _header(path: Path, rows: list[tuple[int, list[str]]], skipped: int) -> tuple[int, list[str]]:
    if not rows:
        raise ValueError(f"{path} is empty" + (f" after the {skipped} lines of --skip-rows" if skipped else ""))
    line, names = rows[0][0], [cell.strip() for cell in rows[0][1]]
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in rows]
    if filled[0] == 1 and max(filled) > 2:
        below = next(number for (number, _), count in zip(rows, filled, strict=True) if count > 2)
        raise ValueError(
            f"line {skipped + line} of {path} looks like a title, not column names; "
            f"pass --skip-rows {skipped + below - 1} if they are on line {skipped + below}"
        )
    if names[0].startswith(("{", "<?xml")):
        raise ValueError(f"{path} is neither CSV nor Parquet")
    if len(rows) > 1 and _looks_like_data(names, rows[1][1]):
        raise ValueError(f"line {skipped + line} of {path} holds numbers; add a first line of column names")
    return line, names


def _read_csv(path: Path, spelling: Spelling, keep_empty_rows: bool) -> Any:
    lines = _head(path, spelling)
    delimiter = spelling.delimiter or _find_delimiter(lines)
    line, names = _header(path, _filled_rows(lines, delimiter), spelling.skip_rows)
    places = [str(place) for place in range(len(names))]
    table = pa.csv.read_csv(
        path,
        # Only a reader on one thread can name the row of an error.
        pa.csv.ReadOptions(
            use_threads=False,
            block_size=1 << 24,
            column_names=places,
            skip_rows=spelling.skip_rows + line,
            encoding=spelling.encoding,
        ),
        pa.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(f" \t\x1a{delimiter}") else "skip",
        ),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
    )
    columns, filled = [], pa.scalar(False)
    for place, name in enumerate(names):
        cells = pc.utf8_trim_whitespace(table.column(place))
        has_text = pc.not_equal(cells, "")
        filled = pc.or_(filled, has_text)
        if name or pc.any(has_text).as_py():
            columns.append((name or f"unnamed {place + 1}", cells))
    table = pa.table([cells for _, cells in columns], [name for name, _ in columns])
    if keep_empty_rows and (rows := np.flatnonzero(filled)).size:
        return table[: rows[-1] + 1]
    return table.filter(filled)


def _read_parquet(path: Path) -> Any:
    table = pa.parquet.ParquetFile(path).read()
    # pandas stores its index last, where it would pass for the target.
    index = [name for name in (table.schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str)]
    named = [name for name in index if not name.startswith("__index_level_")]
    return table.select(named + [name for name in table.column_names if name not in index]) if index else table


def read_file(path: Path, spelling: Spelling, keep_empty_rows: bool = False) -> DataFile:
    """Parquet by its extension; anything else is CSV, which may be compressed.

    A row of empty cells is dropped, unless `keep_empty_rows` and a filled row follows it.
    """
    if not path.is_file():
        raise FileNotFoundError(f"{path} is {'a folder or a stream, not a file' if path.exists() else 'not there'}")
    parquet = path.suffix.lower() in PARQUET_SUFFIXES
    try:
        table = _read_parquet(path) if parquet else _read_csv(path, spelling, keep_empty_rows)
    except (UnicodeError, pa.ArrowException, csv.Error) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            advice = "pass --encoding (such as cp1252 or utf-16), or unpack it, or save it as UTF-8 CSV or as .parquet"
            raise ValueError(f"{path} is not {spelling.encoding} text; {advice}") from None
        advice = "" if parquet else "; mend that row, or pass --delimiter or --skip-rows"
        if "Empty CSV" not in str(error):
            raise ValueError(f"cannot read {path}: {error}{advice}") from None
        table = pa.table({})
    if not table.num_rows:
        raise ValueError(f"{path} has no rows")
    if repeated := [name for name, count in Counter(table.column_names).items() if count > 1]:
        raise ValueError(f"{path} has two columns named {repeated[0]!r}; rename one")
    return DataFile(path, table, spelling, parquet)
