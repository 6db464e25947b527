"""Some rows of CSV or Parquet files, and where they came from. CSV cells are text; `cells.py` gives them types."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa


@dataclass(frozen=True)
class CsvDialect:
    """How a CSV file is written. Each field but the last is a flag of the command line."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    date_format: str | None = None
    skip_rows: int = 0
    formats: dict[str, dict[str, str]] = field(default_factory=dict)  # by column, from `TypeInference.format` at fit


class RowOrigin(NamedTuple):
    """From its row `start` on, a batch has the rows of `path` from `row` on. Both count from 0."""

    start: int
    path: Path
    row: int


@dataclass(frozen=True)
class Batch:
    table: Any
    origins: tuple[RowOrigin, ...]
    dialect: CsvDialect
    typed: bool  # the file has types of its own; otherwise every cell is text

    def locate(self, row: int) -> tuple[Path, int]:
        """A row's file, and its number there, from 1."""
        origin = self.origins[bisect_right(self.origins, row, key=lambda origin: origin.start) - 1]
        return origin.path, origin.row + row - origin.start + 1

    def select(self, names: list[str]) -> "Batch":
        return replace(self, table=self.table.select(names))

    def copied(self, names: list[str]) -> "Batch":
        """Like `select`, but copies. A batch's columns may share one buffer, which any of them would keep alive."""
        columns = [pa.chunked_array([pa.concat_arrays([chunk]) for chunk in self.table[name].chunks]) for name in names]
        return replace(self, table=pa.table(columns, names))


def concat_batches(batches: Iterable[Batch]) -> Batch:
    tables, origins, rows = [], [], 0
    for batch in batches:
        tables.append(batch.table)
        origins += [origin._replace(start=rows + origin.start) for origin in batch.origins]
        rows += len(batch.table)
    return replace(batch, table=pa.concat_tables(tables), origins=tuple(origins))
