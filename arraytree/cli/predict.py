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
from ..io.files import Files
from ..kernels.contract import Array
from ..kernels.threads import slices
from ..model.ensemble import Ensemble
from . import options
from .labelled_data import model_batches, model_names, read_offset_columns
from .models import check_offset, set_quantiles
from .standard_input import input_files, readable
from .writing import write_tables


def _class_suffixes(model: Ensemble) -> list[str]:
    targets = [f"_{name}" for name in model.several.labels] if model.several else [""]
    return [
        f"{target}_{label!s}" for target, own in zip(targets, model.classes_by_target, strict=True) for label in own
    ]


def _explained_outputs(model: Ensemble) -> list[str]:
    """What ends the names of each one's columns. Of two classes, only the second is explained."""
    if model.classes is None:
        return [f"_{label}" for label in model.output_labels] or [""]
    suffixes = _class_suffixes(model)
    return suffixes[1:] if len(suffixes) == 2 and not model.several else suffixes


def _shap_names(model: Ensemble, columns: list[str]) -> list[str]:
    """For each output, the name of its base value and then of each column's."""
    return [
        name
        for suffix in _explained_outputs(model)
        for name in (f"base{suffix}", *(f"shap{suffix}_{column}" for column in columns))
    ]


def _shap_columns(estimator: TreeModel, X: Any) -> list[Array]:
    """In the order of `_shap_names`."""
    values, base = shap_values(estimator, X)
    outputs = list(zip(np.atleast_1d(base), np.atleast_3d(values).T, strict=True))
    return [
        column
        for output_base, output_values in outputs[-len(_explained_outputs(estimator._model)) :]
        for column in (np.full(len(values), output_base), *output_values)
    ]


def _columns_of(predicted: Any) -> list[Array]:
    """Of what a method of an estimator returns."""
    parts = predicted if isinstance(predicted, list) else [predicted]
    return [column for part in parts for column in part.reshape(len(part), -1).T]


def _prediction_names(estimator: TreeModel) -> list[str]:
    model = estimator._model
    labels = estimator._output_names("predict", {}) if model.training_leaves else model.output_labels
    return [f"{PREDICTION}_{label}" for label in labels] if labels else [PREDICTION]


def _check_names(copied_names: list[str], added: list[str], file: Path) -> None:
    counts = Counter(added)
    if clashing := [name for name in copied_names if name in counts]:
        raise ValueError(f"--keep {clashing[0]} would clash with the output's own column; rename it in {file}")
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ValueError(
            f"two columns of the output would be named {repeated[0]!r}; rename that class or column, and fit again"
        )


def predict(
    context: typer.Context,
    model: options.SavedModel,
    file: options.FileOrPipe,
    keep: Annotated[list[str] | None, typer.Option(help="A column to copy to the output. May be repeated.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write to this CSV or .parquet file.", show_default="standard output"),
    ] = None,
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    shap: Annotated[bool, typer.Option("--shap", help="Add each feature's SHAP value.")] = False,
    offset: options.Offset = None,
    quantile: options.Quantile = None,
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
        check_writable(output, model, *input_files(file))
    estimator = load(model).set_params(device=device, n_jobs=n_jobs)
    if proba and not estimator._classification:
        raise ValueError(f"--proba is for a classifier, but {model} is a regressor; leave it out")
    check_offset(estimator, model, offset)
    set_quantiles(estimator, model, quantile)
    missing = [*estimator._schema.missing_marks, *(missing or [])]
    dialect = options.dialect(encoding, delimiter, decimal, missing, date_format, skip_rows)
    names = estimator._schema.names or []
    file = context.with_resource(readable(file))
    files = Files(file, dialect, keep_empty_rows=True, lone_name=names[0] if len(names) == 1 else None)
    copied_names = list(dict.fromkeys(files.columns(keep, "--keep")))
    offsets = files.columns(offset, "--offset")
    others = list(dict.fromkeys(copied_names + offsets))
    needed = model_names(estimator._schema, files, others)
    added = _prediction_names(estimator)
    added += [f"proba{suffix}" for suffix in _class_suffixes(estimator._model)] if proba else []
    added += _shap_names(estimator._model, names or needed) if shap else []
    _check_names(copied_names, added, file)

    def tables() -> Iterator[Any]:
        for table, batch in model_batches(estimator._schema, files, others):
            offset_values = read_offset_columns(batch, offsets) if offsets else None
            for rows in slices(len(table), max(1, stream.BATCH_CELLS // len(added))):  # the output may be far wider
                X, arguments = table[rows], {} if offset_values is None else {"offset": offset_values[rows]}
                columns = [batch.table[name][rows] for name in copied_names]
                columns += _columns_of(estimator.predict(X, **arguments))
                columns += _columns_of(estimator.predict_proba(X, **arguments)) if proba else []
                columns += _shap_columns(estimator, X) if shap else []
                yield pa.table(columns, copied_names + added)

    warnings.filterwarnings("ignore", "X has feature names")  # `model_names` has matched them by their order
    write_tables(tables(), output)
