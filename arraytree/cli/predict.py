"""`arraytree predict`: write a saved model's predictions for a file, and optionally probabilities or SHAP values."""

import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import typer

from ..estimators.base import TreeModel
from ..estimators.loading import load
from ..explain.shapley import shap_values
from ..export.naming import PREDICTION
from ..io import stream
from ..io.atomic import check_writable
from ..io.files import Files, files_under
from ..kernels.contract import Array
from ..kernels.threads import slices
from . import options
from .labelled_data import model_batches, model_names
from .writing import write_tables


def _shap_names(estimator: TreeModel, columns: list[str]) -> list[str]:
    """For each output, the name of its base value and then of each column's. Of two classes, only the second."""
    suffixes = [f"_{label!s}" for label in estimator.classes_] if estimator._classification else [""]
    return [
        name
        for suffix in (suffixes[1:] if len(suffixes) == 2 else suffixes)
        for name in (f"base{suffix}", *(f"shap{suffix}_{column}" for column in columns))
    ]


def _shap_columns(estimator: TreeModel, X: Any) -> list[Array]:
    """In the order of `_shap_names`."""
    values, base = shap_values(estimator, X)
    outputs = list(zip(np.atleast_1d(base), np.atleast_3d(values).T, strict=True))
    return [
        column
        for output_base, output_values in (outputs[1:] if len(outputs) == 2 else outputs)
        for column in (np.full(len(values), output_base), *output_values)
    ]


def _check_names(copied_names: list[str], added: list[str], file: Path) -> None:
    counts = Counter(added)
    if clashing := [name for name in copied_names if name in counts]:
        raise ValueError(f"--keep {clashing[0]} would clash with the output's own column; rename it in {file}")
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ValueError(
            f"two columns of the output would be named {repeated[0]!r}; rename that class or column, and fit again"
        )


def predict(
    model: options.SavedModel,
    file: options.File,
    keep: Annotated[list[str] | None, typer.Option(help="A column to copy to the output. May be repeated.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A CSV or .parquet file.", show_default="standard output"),
    ] = None,
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    shap: Annotated[bool, typer.Option("--shap", help="Add each column's SHAP value.")] = False,
    device: options.Device = "auto",
    n_jobs: options.Jobs = None,
    encoding: options.Encoding = "utf-8",
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
    date_format: options.DateFormat = None,
    skip_rows: options.SkipRows = 0,
) -> None:
    if output:
        check_writable(output, model, *files_under(file))
    estimator = load(model).set_params(device=device, n_jobs=n_jobs)
    if proba and not estimator._classification:
        raise ValueError(f"--proba is for a classifier, but {model} is a regressor; leave it out")
    missing = [*estimator._schema.missing_marks, *(missing or [])]
    dialect = options.dialect(encoding, delimiter, decimal, missing, date_format, skip_rows)
    names = estimator._schema.names or []
    files = Files(file, dialect, keep_empty_rows=True, lone_name=names[0] if len(names) == 1 else None)
    copied_names = list(dict.fromkeys(files.columns(keep, "--keep")))
    needed = model_names(estimator._schema, files, copied_names)
    added = [PREDICTION]
    added += [f"proba_{label!s}" for label in estimator.classes_] if proba else []
    added += _shap_names(estimator, names or needed) if shap else []
    _check_names(copied_names, added, file)

    def tables() -> Iterator[Any]:
        for batch, copied in model_batches(estimator._schema, files, copied_names):
            for rows in slices(len(batch), max(1, stream.BATCH_CELLS // len(added))):  # the output may be far wider
                X = batch[rows]
                columns = [*(column[rows] for column in copied.columns), estimator.predict(X)]
                columns += list(estimator.predict_proba(X).T) if proba else []
                columns += _shap_columns(estimator, X) if shap else []
                yield pa.table(columns, copied_names + added)

    warnings.filterwarnings("ignore", "X has feature names")  # `model_names` has matched them by their order
    write_tables(tables(), output)
