"""Reading a CSV file block by block, as text."""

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

from .batch import CsvDialect
from .csv_layout import NO_DELIMITER, find_delimiter, find_names, make_parser, recurring_name, refuse_other_formats

HEAD_LINES = 100  # read to find the delimiter and the header
BLOCK_CHARACTERS = 1 << 22  # parsed at a time
LONGEST_ROW = 1 << 25  # in characters: a quote that is open for longer counts as never closed
_SPACED_QUOTE = re.compile(r'"(?:[^\S\r\n]|(?<=[^\S\r\n]"))')
_END = "\x1aend of the block"


def _without_boms(text: str) -> str:
    """Remove byte-order marks. Files that were concatenated have one at the start of each."""
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n")


class CsvFile:
    """A CSV file, perhaps compressed. If its first line is `lone_name`, it is one column, whatever its cells hold.

    A row of empty cells is dropped, unless `keep_empty_rows` and a filled row follows it.
    """

    def __init__(self, path: Path, dialect: CsvDialect, keep_empty_rows: bool, lone_name: str | None) -> None:
        self.path, self.dialect, self.keep_empty_rows = path, dialect, keep_empty_rows
        skipped, delimiter = dialect.skip_rows, dialect.delimiter
        with self._opened(None) as file:
            head = _without_boms("".join(itertools.islice(file, skipped, skipped + HEAD_LINES)))
            refuse_other_formats(path, head)
            if stated := re.match(r'"?sep=(.)"?.*\n', head, re.IGNORECASE):  # a spreadsheet's line
                skipped, delimiter, head = skipped + 1, delimiter or stated[1], head[stated.end() :]
            lone = lone_name and head.strip().partition("\n")[0].strip().casefold() == lone_name.casefold()
            self.parser = make_parser(head, delimiter or (NO_DELIMITER if lone else find_delimiter(head)))
            rows = self.parser.rows(head)
        self.line, self.header = find_names(path, rows, skipped)
        self.recurring_name = recurring_name(self.header, rows)
        self.names = [name or f"unnamed {index + 1}" for index, name in enumerate(self.header)]
        self.unnamed = {name for name, given in zip(self.names, self.header, strict=True) if not given}
        self.schema = pa.schema([(name, pa.string()) for name in self.names])

    @contextmanager
    def _opened(self, newline: str | None) -> Iterator[io.TextIOWrapper]:
        try:
            with io.TextIOWrapper(pa.input_stream(self.path), self.dialect.encoding, newline=newline) as file:
                yield file
        except UnicodeError:
            raise ValueError(
                f"{self.path} is not {self.dialect.encoding} text; pass --encoding (such as cp1252 or utf-16), "
                "or unpack it, or save it as UTF-8 CSV or as .parquet"
            ) from None
        except (OSError, pa.ArrowException) as error:  # such as a compressed file that was cut
            raise ValueError(f"cannot read {self.path}: {error}") from None

    def _parsed(self, text: str) -> tuple[Any, list[Any]]:
        """A table of the text's rows, and a list of those of another width, which ends with an added sentinel row."""
        text = f"{text}\n{self.parser.delimiter.join([_END] * (len(self.names) + 1))}"
        table, ragged = self.parser.parse(text, len(self.names))
        trimmed = pa.table([pc.utf8_trim_whitespace(cells) for cells in table.columns], table.column_names)
        if self.parser.aligned or ((len(ragged) > 1 or trimmed != table) and _SPACED_QUOTE.search(text)):
            return self.parser.parse(self.parser.unpadded(text), len(self.names))
        return trimmed, ragged

    def _blocks(self) -> Iterator[Any]:
        """Yield a table per block. Arrow's own reader runs 32 blocks ahead, on a thread that can hang the exit."""
        line, rows, text = self.line, 0, ""
        with self._opened("") as file:
            deque(itertools.islice(file, line), 0)
            more = file.read(BLOCK_CHARACTERS)
            while more:
                text = _without_boms(text + more + file.readline())
                more = file.read(BLOCK_CHARACTERS)
                table, ragged = self._parsed(text)
                closed = ragged and ragged[-1].text.startswith(_END)  # a block must end outside quotes
                if not closed and more and len(text) <= LONGEST_ROW:
                    continue
                spans_lines = max(text.count("\n"), text.count("\r")) > len(table)
                if (spans_lines or not closed) and (start := self.parser.runaway_quote(text)) is not None:
                    row = rows + len(self._parsed(text[: max(text.rfind(end, 0, start) for end in "\r\n") + 1])[0]) + 1
                    raise ValueError(
                        f"a quote opens in row {row} of {self.path} and is never closed; close or remove it"
                    )
                for row in ragged[:-1]:
                    if row.text.strip(f" \t\x1a{self.parser.delimiter}"):
                        raise ValueError(
                            f"cannot read {self.path}: Row #{line + row.number}: Expected {len(self.names)} columns, "
                            f"got {row.actual_columns}: {row.text[:96]}; correct that row (a cell that holds the "
                            "delimiter needs quotes), or pass --delimiter or --skip-rows"
                        )
                self._refuse_repeated_names(table, rows)
                line, rows, text = line + ragged[-1].number - 1, rows + len(table), ""
                yield table.rename_columns(self.names)

    def _refuse_repeated_names(self, table: Any, rows: int) -> None:
        if len(self.names) > 1 and pc.any(repeats := pc.equal(table[0], self.header[0])).as_py():
            repeats = reduce(pc.and_, map(pc.equal, table.columns, self.header), repeats)
            if (row := pc.index(repeats, True).as_py()) >= 0:
                raise ValueError(f"row {rows + row + 1} of {self.path} repeats the column names; remove it")

    def read(self, names: list[str], rows: int) -> Iterator[Any]:
        """These columns, in record batches of at most so many rows."""
        empty = 0  # empty rows that are held back until a filled one follows
        for table in filter(len, self._blocks()):
            filled = reduce(pc.or_, (pc.not_equal(cells, "") for cells in table.columns))
            if not self.keep_empty_rows:
                yield from table.select(names).filter(filled).to_batches(rows)
                continue
            if end := np.flatnonzero(filled).max(initial=-1) + 1:
                yield from pa.table([pa.repeat("", empty)] * len(names), names).to_batches(rows)
                yield from table.select(names)[:end].to_batches(rows)
                empty = 0
            empty += len(table) - end
