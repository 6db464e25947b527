"""Reading a CSV or Parquet file into Arrow. CSV cells come back as text; `cells.py` gives them types."""

import csv
import io
import itertools
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from .layout import NO_DELIMITER, filled_rows, find_delimiter, find_names, is_padded, read_rows

PARQUET_SUFFIXES = (".parquet", ".pq")
HEAD_LINES = 50  # read to find the delimiter and the header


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


def _lines(path: Path, spelling: Spelling) -> Iterator[str]:
    with pa.input_stream(path) as stream, io.TextIOWrapper(stream, spelling.encoding) as text:
        for line in itertools.islice(text, spelling.skip_rows, None):
            yield line.removeprefix("\ufeff")


def _read_cells(path: Path, spelling: Spelling, delimiter: str, padded: bool, line: int, width: int) -> Any:
    """The rows after this line, as text."""
    source, places = path, [str(place) for place in range(width)]
    if padded:  # which Arrow cannot read
        plain = io.StringIO()
        csv.writer(plain, delimiter=delimiter).writerows(read_rows(_lines(path, spelling), delimiter, padded))
        source, spelling = pa.BufferReader(plain.getvalue().encode()), Spelling()
    return pa.csv.read_csv(
        source,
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


def _check_rows(path: Path, spelling: Spelling, table: Any, names: list[str]) -> None:
    """Refuse what Arrow reads without a word: a quote that is never closed, and a second line of names."""
    if table.num_rows and "\n" in table.columns[-1][-1].as_py().strip().replace("\r", "\n"):
        [last] = deque(filter(str.strip, _lines(path, spelling)), 1)
        if not last.rstrip().endswith('"'):
            raise ValueError(f"a quote opens in row {table.num_rows} of {path} and is never closed; close or remove it")
    for row in np.flatnonzero(pc.equal(table.column(0), names[0]))[:HEAD_LINES].tolist() if len(names) > 1 else ():
        if [column[row].as_py().strip() for column in table.columns] == names:
            raise ValueError(f"row {row + 1} of {path} repeats the column names; remove it")


def _read_csv(path: Path, spelling: Spelling, keep_empty_rows: bool, lone_name: str | None) -> Any:
    lines = list(itertools.islice(_lines(path, spelling), HEAD_LINES))
    lone = lone_name and next(filter(None, map(str.strip, lines)), "").casefold() == lone_name.casefold()
    delimiter = spelling.delimiter or (NO_DELIMITER if lone else find_delimiter(lines))
    padded = is_padded(lines, delimiter)
    line, names = find_names(path, filled_rows(lines, delimiter, padded), spelling.skip_rows)
    table = _read_cells(path, spelling, delimiter, padded, line, len(names))
    if not padded and any(pc.any(pc.starts_with(column, ' "')).as_py() for column in table.columns):
        table = _read_cells(path, spelling, delimiter, True, line, len(names))
    _check_rows(path, spelling, table, names)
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


def index_columns(schema: Any) -> list[str]:
    """Those in which pandas stored its index."""
    return [name for name in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str)]


def _read_parquet(path: Path) -> Any:
    table = pa.parquet.ParquetFile(path).read()
    # pandas stores its index last, where it would pass for the target.
    index = index_columns(table.schema)
    named = [name for name in index if not name.startswith("__index_level_")]
    return table.select(named + [name for name in table.column_names if name not in index]) if index else table


def read_file(path: Path, spelling: Spelling, keep_empty_rows: bool = False, lone_name: str | None = None) -> DataFile:
    """Parquet by its extension; anything else is CSV, which may be compressed.

    A row of empty cells is dropped, unless `keep_empty_rows` and a filled row follows it. If the first line
    is `lone_name`, the file has that one column, whatever its cells hold.
    """
    if not path.is_file():
        raise FileNotFoundError(f"{path} is {'a folder or a stream, not a file' if path.exists() else 'not there'}")
    parquet = path.suffix.lower() in PARQUET_SUFFIXES
    try:
        table = _read_parquet(path) if parquet else _read_csv(path, spelling, keep_empty_rows, lone_name)
    except (UnicodeError, pa.ArrowException, csv.Error) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            advice = "pass --encoding (such as cp1252 or utf-16), or unpack it, or save it as UTF-8 CSV or as .parquet"
            raise ValueError(f"{path} is not {spelling.encoding} text; {advice}") from None
        advice = (
            ""
            if parquet
            else "; mend that row (a cell that holds the delimiter needs quotes), or pass --delimiter or --skip-rows"
        )
        if "Empty CSV" not in str(error):
            raise ValueError(f"cannot read {path}: {error}{advice}") from None
        table = pa.table({})
    if not table.num_rows:
        raise ValueError(f"{path} has no rows")
    if repeated := [name for name, count in Counter(table.column_names).items() if count > 1]:
        raise ValueError(f"{path} has two columns named {repeated[0]!r}; rename one")
    return DataFile(path, table, spelling, parquet)
