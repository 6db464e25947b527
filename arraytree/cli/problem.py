"""From a file and its flags to the X, y and weights of a fit or a prediction."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.cells import fit_column, predict_column, read_as, without_missing
from ..data.columns import kind_of
from ..data.files import DataFile
from ..data.schema import BOOLEAN, CATEGORY, NUMBER
from ..kernels.contract import Array

MOST_WHOLE_CLASSES = 20  # a target of whole numbers with more values is a regression


class Problem(NamedTuple):
    X: Any
    y: Array
    weights: Array | None

    def take(self, rows: Array) -> "Problem":
        return Problem(self.X.take(rows), self.y[rows], None if self.weights is None else self.weights[rows])


def _complete(column: Any, file: DataFile, name: str, role: str) -> Array:
    if (row := pc.index(pc.is_null(column, nan_is_null=True), True).as_py()) >= 0:
        raise ValueError(f"the {role} {name!r} has no value in row {row + 1} of {file.path}; fill or drop that row")
    return column.to_numpy()


def read_numbers(file: DataFile, name: str, role: str) -> Array:
    column = read_as(file, name, NUMBER) if file.spelling else file.table[name]
    if kind_of(column, f"the {role} {name!r}") not in (NUMBER, BOOLEAN):
        raise ValueError(f"the {role} {name!r} must hold numbers, but holds {column.type}")
    values = _complete(column, file, name, role).astype(np.float64)
    if (wrong := np.isinf(values) | ((values < 0) & (role == "weight"))).any():
        raise ValueError(f"the {role} {name!r} is {values[wrong][0]} in row {wrong.argmax() + 1} of {file.path}")
    return values


def _typed_labels(file: DataFile, name: str) -> Array:
    return _complete(
        without_missing(file.table[name], file.spelling) if file.spelling else file.table[name],
        file,
        name,
        "target",
    )


def means_classes(file: DataFile, name: str) -> bool:
    column = fit_column(file, name)
    kind = kind_of(column, f"the target {name!r}")
    if kind == NUMBER:
        values = np.unique(read_numbers(file, name, "target"))
        return len(values) <= MOST_WHOLE_CLASSES and not (values % 1).any()
    if kind not in (CATEGORY, BOOLEAN):
        raise ValueError(f"the target {name!r} is a {kind}; name another with --target, or pass --task classification")
    return True


def read_labels(file: DataFile, name: str) -> Array:
    """Labels stay as they were typed. Those of a CSV file become integers only where that changes none."""
    labels = _typed_labels(file, name)
    if file.spelling is None:
        return labels.astype(str) if labels.dtype.kind == "f" and (labels % 1).any() else labels
    spellings = pc.unique(file.table[name])
    if pc.all(pc.match_substring_regex(spellings, r"^(0|-?[1-9]\d{0,17})$")).as_py():
        return labels.astype(np.int64)
    if pc.all(pc.match_substring_regex(spellings, r"^(0|-?[1-9]\d{0,14})(\.0*)?$")).as_py():
        whole = labels.astype(np.float64).astype(np.int64)
        return whole if len(np.unique(whole)) < len(spellings) else labels  # 1 and 1.0 are one class
    return labels


def labels_like(classes: Array, file: DataFile, name: str) -> Array:
    """A test file's labels, in the type that the training file gave them."""
    if classes.dtype.kind in "iufb":
        return read_numbers(file, name, "target")
    labels = _typed_labels(file, name)
    known = {str(label).lower(): label for label in classes} | {str(label): label for label in classes}
    return np.array([known.get(str(label), known.get(str(label).lower(), str(label))) for label in labels], object)


def model_columns(model: Any, file: DataFile, others: list[str]) -> Any:
    """The file's columns as the model reads them. One without names takes, in order, all but `others`."""
    schema = model._schema
    if schema.names:
        names = [file.find(name, "the model needs it") for name in schema.names]
    elif len(file.names) == len(schema.kinds):
        names = file.names
    elif len(names := [name for name in file.names if name not in others]) != len(schema.kinds):
        raise ValueError(
            f"the model was fitted on {len(schema.kinds)} columns without names, and {file.path} has "
            f"{len(file.names)}; give it those alone, in order, or name the others with --keep"
        )
    columns = [predict_column(file, name, schema.kinds[n], schema.categories.get(n)) for n, name in enumerate(names)]
    return pa.table(columns, schema.names or names)
