"""`arraytree predict`: write a saved model's prediction for each row of a file."""

import csv
import io
import re
import sys
from pathlib import Path
from typing import Annotated, Any, TextIO

import pyarrow as pa
import pyarrow.parquet
import typer

from ..data.files import PARQUET_SUFFIXES, read_file
from ..export.atomic import check_writable, replacing
from ..export.model_file import load
from . import options
from .problem import model_columns

PREDICTION = "prediction"
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    runs = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if runs and not _NUMBER.fullmatch(cell) else cell


def _write_csv(table: Any, stream: TextIO) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_inert, table.column_names))
    for batch in table.to_batches(1 << 16):
        writer.writerows(zip(*(map(_inert, column.to_pylist()) for column in batch.columns), strict=True))


def predict(
    model: options.SavedModel,
    file: options.File,
    keep: Annotated[list[str] | None, typer.Option(help="A column to copy to the output. May be repeated.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A CSV or .parquet file.", show_default="standard output"),
    ] = None,
    device: options.Device = "auto",
    n_jobs: options.Jobs = None,
    encoding: options.Encoding = "utf-8",
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = ".",
    missing: options.Missing = None,
    date_format: options.DateFormat = None,
    skip_rows: options.SkipRows = 0,
) -> None:
    """Predict each row of FILE. Columns are matched by name, and others are ignored."""
    if output:
        check_writable(output, model, file)
    estimator = load(model).set_params(device=device, n_jobs=n_jobs)
    missing = [*estimator._schema.missing_marks, *(missing or [])]
    spelling = options.spelling(encoding, delimiter, decimal, missing, date_format, skip_rows)
    data = read_file(file, spelling, keep_empty_rows=True)
    kept = list(dict.fromkeys(data.columns(keep, "--keep")))
    if PREDICTION in kept:
        raise ValueError(f"--keep {PREDICTION} would clash with the output's own column; rename it in {file}")
    predictions = estimator.predict(model_columns(estimator, data, kept))
    table = pa.table({name: data.table[name] for name in kept} | {PREDICTION: predictions})
    if output is None:
        _write_csv(table, sys.stdout)
        return
    with replacing(output) as partial:
        if output.suffix.lower() in PARQUET_SUFFIXES:
            pa.parquet.write_table(table, partial)
        else:
            with io.TextIOWrapper(pa.output_stream(partial), "utf-8", newline="") as stream:  # compresses by extension
                _write_csv(table, stream)
