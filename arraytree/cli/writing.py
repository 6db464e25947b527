"""Writing a table batch by batch, as CSV or Parquet."""

import csv
import io
import itertools
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet

from ..io.atomic import atomic_path
from ..io.parquet_file import is_parquet

BATCH_CELLS = 1 << 18  # turned into Python objects at a time
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def _escape_formula(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula and not _NUMBER.fullmatch(cell) else cell


def _write_csv(schema: Any, tables: Iterable[Any], stream: TextIO) -> None:
    # The writer quotes a cell for the characters of its line end, so it is given both, and the return is dropped here.
    writer = csv.writer(SimpleNamespace(write=lambda line: stream.write(line[:-2] + "\n")), lineterminator="\r\n")
    writer.writerow(map(_escape_formula, schema.names))
    for table in tables:
        for batch in table.to_batches(max(1, BATCH_CELLS // table.num_columns)):
            cells = (
                column.to_pylist() if pa.types.is_floating(column.type) else map(_escape_formula, column.to_pylist())
                for column in batch.columns
            )
            writer.writerows(zip(*cells, strict=True))


def write_tables(tables: Iterable[Any], output: Path | None) -> None:
    """Write tables of one schema as Parquet or CSV, by the file's extension, or as CSV on standard output."""
    first = next(rest := iter(tables))
    schema, tables = first.schema, itertools.chain([first], rest)
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # as in a file: data must not lose characters
        _write_csv(schema, tables, sys.stdout)
        return
    with atomic_path(output) as partial:
        if is_parquet(output):
            with pa.parquet.ParquetWriter(partial, schema) as writer:
                for table in tables:
                    writer.write_table(table)
        else:
            with io.TextIOWrapper(pa.output_stream(partial), "utf-8", newline="") as stream:  # compresses by extension
                _write_csv(schema, tables, stream)
