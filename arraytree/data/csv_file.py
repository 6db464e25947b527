"""Reading a CSV file block by block, as text."""

import csv
import io
import itertools
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .batch import Spelling
from .csv_layout import NO_DELIMITER, filled_rows, find_delimiter, find_names, is_padded, read_rows

HEAD_LINES = 50  # read to find the delimiter and the header
BLOCK_CHARACTERS = 1 << 22  # parsed at a time
LONGEST_ROW = 1 << 25  # in characters: a quote that is open for longer counts as never closed
PADDED_CELLS = 1 << 18  # held as Python objects at a time
_MARK = "\ufeff"  # of byte order. Files that were joined have one at the start of each
_END = "\x1aend of the block"


class CsvFile:
    """It may be compressed. If its first line is `lone_name`, it has that one column, whatever its cells hold.

    A row of empty cells is dropped, unless `keep_empty_rows` and a filled row follows it.
    """

    def __init__(self, path: Path, spelling: Spelling, keep_empty_rows: bool, lone_name: str | None) -> None:
        self.path, self.spelling, self.keep_empty_rows = path, spelling, keep_empty_rows
        # Under a delimiter that is only being tried, a whole row is one cell. The limit is the process's.
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
        with self._explained():
            lines = list(itertools.islice(self._lines(), HEAD_LINES))
            lone = lone_name and next(filter(None, map(str.strip, lines)), "").casefold() == lone_name.casefold()
            self.delimiter = spelling.delimiter or (NO_DELIMITER if lone else find_delimiter(lines))
            self.padded = is_padded(lines, self.delimiter)
            rows = filled_rows(lines, self.delimiter, self.padded)
        self.line, self.header = find_names(path, rows, spelling.skip_rows)
        self.names = [name or f"unnamed {place + 1}" for place, name in enumerate(self.header)]
        self.unnamed = {name for name, given in zip(self.names, self.header, strict=True) if not given}
        self.schema = pa.schema([(name, pa.string()) for name in self.names])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise ValueError(
                f"{self.path} is not {self.spelling.encoding} text; pass --encoding (such as cp1252 or utf-16), "
                "or unpack it, or save it as UTF-8 CSV or as .parquet"
            ) from None
        except OSError as error:  # such as a compressed file that was cut
            raise ValueError(f"cannot read {self.path}: {error}") from None
        except (pa.ArrowException, csv.Error) as error:
            raise ValueError(
                f"cannot read {self.path}: {error}; mend that row (a cell that holds the delimiter needs quotes), "
                "or pass --delimiter or --skip-rows"
            ) from None

    def _opened(self, newline: str | None) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self.path), self.spelling.encoding, newline=newline)

    def _lines(self) -> Iterator[str]:
        with self._opened(None) as text:
            for line in itertools.islice(text, self.spelling.skip_rows, None):
                yield line.removeprefix(_MARK)

    def _skip_if_blank(self, number: int, cells: int, text: str) -> None:
        """Of a row that has too few cells or too many."""
        if text.strip(f" \t\x1a{self.delimiter}"):
            expected = f"Expected {len(self.names)} columns, got {cells}"
            raise csv.Error(f"CSV parse error: Row #{number}: {expected}: {text[:96]}{' ...' * (len(text) > 96)}")

    def _parsed(self, text: str) -> tuple[Any, list[Any]]:
        """Its rows, and apart from them those of another width."""
        data = f"\n{text}".replace(f"\n{_MARK}", "\n").encode()
        places, odd = [str(place) for place in range(len(self.names))], []

        def set_aside(row: Any) -> str:
            odd.append(row)
            return "skip"

        table = pa.csv.read_csv(
            pa.BufferReader(data),
            # Only a reader on one thread can number the rows.
            pa.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=places),
            pa.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=set_aside),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        )
        return table, odd

    def _plain_blocks(self) -> Iterator[Any]:
        """Arrow's own reader of blocks is 32 ahead, on a thread that can hang the exit after an error.

        A block must end outside quotes. It does if a line that is added to it comes back as a row of its own.
        """
        end, number, rows = self.delimiter * len(self.names) + _END, self.spelling.skip_rows + self.line, 0
        with self._opened("") as file:
            deque(itertools.islice(file, number), 0)
            text, more = "", file.read(BLOCK_CHARACTERS)
            while more:
                text += more + file.readline()
                more = file.read(BLOCK_CHARACTERS)
                table, odd = self._parsed(text + end if more else text)
                if more and not (odd and odd[-1].text == end):
                    if len(text) > LONGEST_ROW:
                        raise self._unclosed(rows + len(table) + bool(odd and odd[-1].text.endswith(end)))
                    continue
                spans_lines = max(text.count("\n"), text.count("\r")) > len(table)
                if spans_lines and (start := _runaway_quote(text, self.delimiter)) is not None:
                    raise self._unclosed(rows + len(self._parsed(text[:start] + end)[0]) + 1)
                for row in odd[:-1] if more else odd:
                    self._skip_if_blank(number + row.number, row.actual_columns, row.text)
                text, number, rows = "", number + (odd[-1].number - 1 if more else 0), rows + len(table)
                yield table

    def _unclosed(self, row: int) -> ValueError:
        return ValueError(f"a quote opens in row {row} of {self.path} and is never closed; close or remove it")

    def _padded_rows(self) -> Iterator[list[str]]:
        """Arrow cannot read spaces before a quote."""
        lines, written = itertools.tee(itertools.islice(self._lines(), self.line, None))
        rows, used, number = read_rows(lines, self.delimiter, True), 0, 0
        for row in rows:
            own, used = list(itertools.islice(written, rows.line_num - used)), rows.line_num
            number += bool(row)
            if len(own) > 1 and _runaway_quote("".join(own), self.delimiter) is not None:
                raise self._unclosed(number)
            if len(row) == len(self.names):
                yield row
            else:
                self._skip_if_blank(self.spelling.skip_rows + self.line + number, len(row), self.delimiter.join(row))

    def _blocks(self) -> Iterator[list[Any]]:
        """The columns of each, untrimmed. Padding may first show far down the file."""
        done = 0
        if not self.padded:
            for block in filter(len, self._plain_blocks()):
                if any(map(_has_padded_quote, block.columns)):
                    break
                done += len(block)
                yield block.columns
            else:
                return
        rows = itertools.islice(self._padded_rows(), done, None)
        while some := list(itertools.islice(rows, max(1, PADDED_CELLS // len(self.names)))):
            yield [pa.array(cells, pa.string()) for cells in zip(*some, strict=True)]

    def _checked_blocks(self) -> Iterator[Any]:
        """Trimmed. Refuses what Arrow reads without a word: a second line of names, and a quote never closed."""
        rows, last = 0, ""
        for columns in self._blocks():
            cells = [pc.utf8_trim_whitespace(column) for column in columns]
            if len(cells) > 1 and pc.any(repeats := pc.equal(cells[0], self.header[0])).as_py():
                repeats = reduce(pc.and_, map(pc.equal, cells, self.header), repeats)
                if (row := pc.index(repeats, True).as_py()) >= 0:
                    raise ValueError(f"row {rows + row + 1} of {self.path} repeats the column names; remove it")
            rows, last = rows + len(cells[0]), cells[-1][-1].as_py()
            yield pa.table(cells, self.names)
        if "\n" in last or "\r" in last:
            [line] = deque(filter(str.strip, self._lines()), 1)
            if not line.rstrip().endswith('"'):
                raise self._unclosed(rows)

    def read(self, names: list[str], rows: int) -> Iterator[Any]:
        """These columns, in record batches of at most so many rows."""
        empty = 0  # rows that wait for a filled one
        with self._explained():
            for table in self._checked_blocks():
                filled = reduce(pc.or_, (pc.not_equal(cells, "") for cells in table.columns))
                if not self.keep_empty_rows:
                    yield from table.select(names).filter(filled).to_batches(rows)
                    continue
                if end := np.flatnonzero(filled).max(initial=-1) + 1:
                    yield from pa.table([pa.repeat("", empty)] * len(names), names).to_batches(rows)
                    yield from table.select(names)[:end].to_batches(rows)
                    empty = 0
                empty += len(table) - end


def _runaway_quote(text: str, delimiter: str) -> int | None:
    """Where a quote opens that a later line's opening quote seems to close, which would swallow the rows between.

    The sign is that the cell goes on after that quote, as in `1,"a` above `2,"b"`.
    """
    edge = f"[{re.escape(delimiter)}\r\n\x1a]"
    for cell in re.finditer(rf'(?:^|(?<={edge})) *"((?:[^"]++|"")*+)"(\s*?(?={edge}|\Z))?', text):
        if cell[2] is None and ("\n" in cell[1] or "\r" in cell[1]):
            return cell.start()
    return None


def _has_padded_quote(cells: Any) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells.filter(pc.starts_with(cells, " ")), '^ +"')).as_py())
