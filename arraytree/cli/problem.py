"""From a file and its flags to the X, y and weights of a fit or a prediction."""

import contextlib
import re
import warnings
from enum import StrEnum
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.cells import MISSING, WHOLE, fit_column, predict_column, read_as, without_missing
from ..data.columns import kind_of
from ..data.files import DataFile
from ..data.findings import Recipe
from ..data.inputs import fit_table, recognise
from ..data.schema import BOOLEAN, CATEGORY, NUMBER
from ..data.targets import MOST_WHOLE_CLASSES
from ..kernels.contract import Array


class Task(StrEnum):
    AUTO = "auto"
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


class Roles(NamedTuple):
    """What a file's columns are for, by their names in it."""

    target: str
    weight: str | None
    codes: list[str]  # the columns of X that --categorical named
    classes: bool


class Problem(NamedTuple):
    X: Any
    y: Array
    weights: Array | None

    def take(self, rows: Array) -> "Problem":
        return Problem(self.X.take(rows), self.y[rows], None if self.weights is None else self.weights[rows])


def _complete(column: Any, file: DataFile, name: str, role: str) -> Array:
    if (row := pc.index(pc.is_null(column, nan_is_null=True), True).as_py()) >= 0:
        mark = file.table[name][row].as_py()
        label = (
            f", or pass --categorical {name!r} if {mark!r} is a label"
            if role == "target" and isinstance(mark, str) and mark
            else ""
        )
        raise ValueError(
            f"the {role} {name!r} has no value in row {row + 1} of {file.path}; fill or drop that row{label}"
        )
    return column.to_numpy()


def read_numbers(file: DataFile, name: str, role: str) -> Array:
    column = fit_column(file, name) if file.typed else read_as(file, name, NUMBER)
    if kind_of(column, f"the {role} {name!r}") not in (NUMBER, BOOLEAN):
        raise ValueError(f"the {role} {name!r} must hold numbers, but holds {column.type}")
    values = _complete(column, file, name, role).astype(np.float64)
    if (wrong := np.isinf(values) | ((values < 0) & (role == "weight"))).any():
        raise ValueError(f"the {role} {name!r} is {values[wrong][0]} in row {wrong.argmax() + 1} of {file.path}")
    return values


def _typed_labels(file: DataFile, name: str, verbatim: bool) -> Array:
    """With `verbatim`, only an empty cell is missing, so NA can be a label."""
    cells = file.table[name]
    if file.typed:
        kind_of(cells, f"the target {name!r}")
    else:
        cells = pc.if_else(pc.equal(cells, ""), None, cells) if verbatim else without_missing(cells, file.spelling)
    return _complete(cells, file, name, "target")


def _meaning(label: Any) -> Any:
    """What spellings of one label share: 1, 1.0, True and true."""
    text = str(label)
    return float(text) if re.match(WHOLE, text) else {"true": 1.0, "false": 0.0}.get(text.lower(), text)


def means_classes(file: DataFile, name: str) -> bool:
    if not file.typed and len(spellings := pc.unique(file.table[name])) <= MOST_WHOLE_CLASSES:
        with contextlib.suppress(ValueError):  # among so few, one that is no number makes them all labels
            numbers = [float(text.replace(",", ".")) for text in spellings.to_pylist()]
            return not any(number % 1 for number in numbers)
        if not pc.any(pc.match_substring_regex(spellings, r"^-?\d*[.,]\d*[1-9]")).as_py():
            return True
    column = fit_column(file, name)
    kind = kind_of(column, f"the target {name!r}")
    if kind == NUMBER:
        values = np.unique(read_numbers(file, name, "target"))
        return len(values) <= MOST_WHOLE_CLASSES and not (values % 1).any()
    if kind not in (CATEGORY, BOOLEAN):
        raise ValueError(f"the target {name!r} is a {kind}; name another with --target, or pass --task classification")
    return True


def read_labels(file: DataFile, name: str, verbatim: bool) -> Array:
    """Labels stay as they were typed. Those of a CSV file become integers only where that changes none."""
    labels = _typed_labels(file, name, verbatim)
    if file.typed:
        return labels.astype(str) if labels.dtype.kind == "f" and (labels % 1).any() else labels
    spellings = pc.unique(file.table[name]).to_pylist()
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in spellings):
        return labels.astype(np.int64)
    first = {_meaning(text): text for text in reversed(spellings)}
    return labels if len(first) == len(spellings) else _respelt(labels, first)


def read_problem(
    file: DataFile,
    target: str | None,
    weight: str | None,
    ignore: list[str] | None,
    categorical: list[str] | None,
    task: Task,
) -> tuple[Problem, Roles]:
    """From the flags of these names."""
    target = file.names[-1] if target is None else file.find(target, "named by --target")
    weight = weight and file.find(weight, "named by --weight")
    if weight == target:
        raise ValueError(f"{target!r} is both the weight and the target; name the target with --target")
    left_out, codes = {target, weight, *file.columns(ignore, "--ignore")}, file.columns(categorical, "--categorical")
    if not (names := [name for name in file.names if name not in left_out]):
        raise ValueError(
            f"{file.path} has no column to learn from beside the target {target!r}; check --ignore and --delimiter"
        )
    classes = task == Task.CLASSIFICATION or (task == Task.AUTO and (target in codes or means_classes(file, target)))
    problem = Problem(
        pa.table([fit_column(file, name, name in codes) for name in names], names),
        read_labels(file, target, target in codes) if classes else read_numbers(file, target, "target"),
        read_numbers(file, weight, "weight") if weight else None,
    )
    return problem, Roles(target, weight, [name for name in codes if name in names], classes)


def _respelt(labels: Array, spellings: dict[Any, Any]) -> Array:
    table = {label: spellings.get(_meaning(label), label) for label in set(labels.tolist())}
    return np.array([table[label] for label in labels.tolist()], object)


def labels_like(classes: Array, file: DataFile, name: str) -> Array:
    """A test file's labels, as the training file spelt them."""
    verbatim = any(str(label).lower() in MISSING for label in classes)
    return _respelt(_typed_labels(file, name, verbatim), {_meaning(label): label for label in classes.tolist()})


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


def held_out_problem(model: Any, file: DataFile, roles: Roles) -> Problem:
    """Another file, as the model read its training file."""
    name, weight = file.find(roles.target, "the target"), roles.weight
    return Problem(
        model_columns(model, file, []),
        labels_like(model.classes_, file, name) if roles.classes else read_numbers(file, name, "target"),
        read_numbers(file, weight, "weight") if weight in file.names else None,
    )


def validation_problem(problem: Problem, file: DataFile, roles: Roles) -> Problem:
    """The same before there is a model: as one will read `problem`."""
    with warnings.catch_warnings(action="ignore"):  # the fit will give them
        schema = fit_table(recognise(problem.X), Recipe(roles.codes or "from_dtype", False, None, "the model"))[1]
    classes = np.array(list(set(problem.y.tolist())) if roles.classes else [], object)
    return held_out_problem(SimpleNamespace(_schema=schema, classes_=classes), file, roles)
