"""`arraytree export`: write a saved model for another runtime."""

from pathlib import Path
from typing import Annotated

import typer

from ..estimators.loading import load
from ..export.json_text import to_json
from ..export.onnx_model import to_onnx
from ..export.sql_query import to_sql
from ..export.treelite_model import to_treelite
from ..io.atomic import check_writable, write_atomic
from . import options

SUFFIXES = (".onnx", ".tl", ".treelite", ".sql", ".json")
DEFAULT_TABLE = "data"


def export(
    model: options.SavedModel,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="The .onnx, .tl (Treelite), .sql or .json file to write.", show_default=False
        ),
    ],
    table: Annotated[str | None, typer.Option(help="For SQL: the table to read.", show_default=DEFAULT_TABLE)] = None,
    schema: Annotated[str | None, typer.Option(help="For SQL: the schema that holds the table.")] = None,
    keep: Annotated[
        list[str] | None, typer.Option(help="For SQL: a column to copy to the result. May be repeated.")
    ] = None,
    offset: Annotated[list[str] | None, typer.Option(help="For SQL: the column of a booster's offset.")] = None,
    dialect: Annotated[
        str | None,
        typer.Option(help="For SQL: the database, sqlite, duckdb or postgres.", show_default="both SQLite and DuckDB"),
    ] = None,
    assume_known: Annotated[
        bool,
        typer.Option("--assume-known", help="Export a C4.5 tree, assuming no missing values or unseen categories."),
    ] = False,
) -> None:
    suffix = output.suffix.lower()
    if suffix not in SUFFIXES:
        raise ValueError(f"cannot tell the format from the name {output}; end it in one of {', '.join(SUFFIXES)}")
    for flag, value in {
        "--table": table,
        "--schema": schema,
        "--keep": keep,
        "--offset": offset,
        "--dialect": dialect,
    }.items():
        if value is not None and suffix != ".sql":
            raise ValueError(f"{flag} is only for SQL; leave it out, or write a .sql file")
    check_writable(output, model)
    estimator = load(model)
    if suffix == ".onnx":
        content = to_onnx(estimator, assume_known=assume_known).SerializeToString()
    elif suffix == ".sql":
        source = [part for part in (schema, DEFAULT_TABLE if table is None else table) if part is not None]
        content = (
            to_sql(estimator, source, keep=keep or (), offset=offset, dialect=dialect, assume_known=assume_known) + "\n"
        )
    elif suffix == ".json":
        content = f"{to_json(estimator, assume_known=assume_known)}\n"
    else:
        content = to_treelite(estimator, assume_known=assume_known).serialize_bytes()
    write_atomic(output, content)
