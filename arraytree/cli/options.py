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
FileOrPipe = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="A CSV or .parquet file, a folder of them, or - for standard input.", show_default=False
    ),
]
SavedModel = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model file.", show_default=False)]
Target = Annotated[str | None, typer.Option(help="The column to predict.", show_default="the last column")]
TaskFlag = Annotated[
    Task,
    typer.Option(help="auto chooses classification for a target of text, booleans, or at most 20 distinct integers."),
]
Ignore = Annotated[list[str] | None, typer.Option(help="A column to leave out of the features. May be repeated.")]
Categorical = Annotated[list[str] | None, typer.Option(help="A column to treat as categorical. May be repeated.")]
Offset = Annotated[
    list[str] | None,
    typer.Option(help="For boosting: a column to add to the raw prediction. Repeat it to give each output its own."),
]
Qid = Annotated[str | None, typer.Option(help="For a ranker: the column of query IDs.")]
Quantile = Annotated[
    list[float] | None, typer.Option(help="For a quantile forest: a quantile to predict. May be repeated.")
]
Json = Annotated[bool, typer.Option("--json", help="Write the scores to standard output as JSON, and nothing else.")]
Device = Annotated[str, typer.Option(help="Where to compute: auto, cpu, cuda or cuda:N.")]
Jobs = Annotated[int | None, typer.Option("--n-jobs", help="The number of threads.", show_default="every core")]
Encoding = Annotated[str, _csv("The file's text encoding.")]
Delimiter = Annotated[str | None, _csv("The character that separates the fields.", show_default="detected")]
Decimal = Annotated[str | None, _csv("The decimal separator: . or ,", show_default="detected")]
Missing = Annotated[list[str] | None, _csv("Another value to read as missing, such as -999. May be repeated.")]
DateFormat = Annotated[str | None, _csv("The format of dates that are ambiguous, such as %d/%m/%Y.")]
SkipRows = Annotated[int, _csv("The number of lines to skip before the header.", min=0)]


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
