"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..io.batch import CsvDialect
from .labelled_data import Task


def _csv(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Reading CSV", **settings)


File = Annotated[
    Path, typer.Argument(metavar="FILE", help="A CSV or .parquet file, or a folder of them.", show_default=False)
]
SavedModel = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.", show_default=False)]
Target = Annotated[str | None, typer.Option(help="The column to predict.", show_default="the last")]
TaskFlag = Annotated[Task, typer.Option(help="auto means classification for text, booleans or up to 20 integers.")]
Ignore = Annotated[list[str] | None, typer.Option(help="A column to leave out. May be repeated.")]
Categorical = Annotated[list[str] | None, typer.Option(help="A column to read as categories. May be repeated.")]
Offset = Annotated[
    list[str] | None,
    typer.Option(help="For boosting: a column to add to the raw prediction, or one for each of several."),
]
Quantile = Annotated[list[float] | None, typer.Option(help="For a quantile forest: what to predict. May be repeated.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Jobs = Annotated[int | None, typer.Option("--n-jobs", help="The number of threads.", show_default="every core")]
Encoding = Annotated[str, _csv("The text's encoding.")]
Delimiter = Annotated[str | None, _csv("The character between cells.", show_default="detected")]
Decimal = Annotated[str | None, _csv("The decimal mark: . or ,", show_default="detected")]
Missing = Annotated[list[str] | None, _csv("A further mark of a missing value. May be repeated.")]
DateFormat = Annotated[str | None, _csv("For dates that can be read in two ways, such as %d/%m/%Y.")]
SkipRows = Annotated[int, _csv("The number of lines above the column names.", min=0)]


def dialect(
    encoding: str,
    delimiter: str | None,
    decimal: str | None,
    missing: list[str] | None,
    date_format: str | None,
    skip_rows: int,
) -> CsvDialect:
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is unknown; try utf-8, cp1252 or utf-16") from None
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if delimiter is not None and len(delimiter.encode()) != 1:
        raise ValueError(f"--delimiter must be one character or 'tab', not {delimiter!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be . or , and not {decimal!r}")
    return CsvDialect(encoding, delimiter, decimal, tuple(missing or ()), date_format, skip_rows)
