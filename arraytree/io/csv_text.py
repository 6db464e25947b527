"""Some lines of CSV as cells of text. Arrow parses; spaces that pad a cell or its quotes are taken out first."""

import re
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.csv

_QUOTED = '"(?:[^"]++|"")*+"'


class CsvParser(NamedTuple):
    delimiter: str
    aligned: bool = False  # a run of spaces is one delimiter

    @property
    def _edge(self) -> str:
        return f"{re.escape(self.delimiter)}\r\n\x1a"

    def unpadded(self, text: str) -> str:
        """Remove the spaces around cells and their quotes. Spaces within quotes stay."""
        start, space = f"(?<![^{self._edge}])", rf"[^\S{self._edge}]"
        if self.aligned:
            return re.sub(rf"{start}({_QUOTED})|(?<![^\r\n]) +| +(?![^\r\n])| +(?= )", r"\1", text)
        return re.sub(
            f"{start}{space}*+({_QUOTED})|{start}{space}++|(?<!{space}){space}++(?![^{self._edge}])", r"\1", text
        )

    def runaway_quote(self, text: str) -> int | None:
        """Where a quote opens that is never closed, or that a later line's opening quote seems to close.

        The sign of that is a cell that goes on after its closing quote, as in `1,"a` above `2,"b"`.
        """
        for cell in re.finditer(rf'(?<![^{self._edge}]) *(?:({_QUOTED})(\s*?(?![^{self._edge}]))?|")', text):
            if cell[1] is None or (cell[2] is None and re.search("[\r\n]", cell[1])):
                return cell.start()
        return None

    def parse(self, text: str, width: int) -> tuple[Any, list[Any]]:
        """A table of the rows of this width, and a list of the other rows."""
        data = f"\n{text}".encode()
        names = [str(index) for index in range(width)]
        others = []

        def set_aside(row: Any) -> str:
            others.append(row)
            return "skip"

        table = pa.csv.read_csv(
            pa.BufferReader(data),
            # Only a reader on one thread can number the rows.
            pa.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
            pa.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=set_aside),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        return table, others

    def rows(self, text: str) -> list[tuple[int, list[str]]]:
        """Parse a few lines into (number of the row's last line, cells), for rows of any width that have a value."""
        text = self.unpadded(text)
        # With one more cell, every row is set aside, and so comes with its text.
        ragged = self.parse(text, 1 + max(line.count(self.delimiter) + 1 for line in text.split("\n")))[1]
        cells, rows, end = {}, [], 0
        for width in {row.actual_columns for row in ragged}:
            table = self.parse("\n".join(row.text for row in ragged if row.actual_columns == width), width)[0]
            cells[width] = zip(*(column.to_pylist() for column in table.columns), strict=True)
        for row in ragged:
            end = text.index(row.text, end) + len(row.text)
            rows.append((text.count("\n", 0, end) + 1, list(next(cells[row.actual_columns]))))
        return [(line, row) for line, row in rows if any(row)]
