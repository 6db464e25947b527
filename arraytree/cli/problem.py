"""From files and their flags to the X, y and weights of a fit or a prediction. X is a stream."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..data.categories import Tally
from ..data.columns import cast_text, kind_of
from ..data.identifiers import are_row_numbers, is_index_name, is_unnamed
from ..data.schema import CATEGORY, NUMBER, UNUSED, Schema
from ..io.batch import Batch, concatenated
from ..io.cells import fit_column, new_inference, predict_column
from ..io.files import Files
from ..io.stream import Stream
from ..io.type_inference import TypeInference
from ..kernels.contract import Array
from .targets import labels_like, means_classes, read_labels, read_numbers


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
    formats: dict[str, dict[str, str]]  # of the CSV columns that have one


class Problem(NamedTuple):
    X: Any  # a Stream, or once loaded an Arrow table
    y: Array
    weights: Array | None

    def take(self, rows: Array) -> "Problem":
        """The rows ascend."""
        X = _some_rows(self.X, rows) if isinstance(self.X, Stream) else self.X.take(rows)
        return Problem(X, self.y[rows], None if self.weights is None else self.weights[rows])

    def loaded(self) -> "Problem":
        return self._replace(X=pa.concat_tables(self.X))


def _some_rows(X: Stream, rows: Array) -> Stream:
    def read(names: list[str]) -> Iterator[Any]:
        start = 0
        for table in X.read(names):
            first, last = np.searchsorted(rows, [start, start + len(table)])
            yield table.take(rows[first:last] - start)
            start += len(table)

    return Stream(read, X.names, len(rows))


def _stream(files: Files, read: Callable[[list[str]], Iterator[Any]], names: list[str], rows: int) -> Stream:
    """Files that are one batch are given their types only once."""
    if files.held:
        [table] = read(names)
        return Stream(lambda wanted: [table.select(wanted)], names, rows)
    return Stream(read, names, rows)


def _first_pass(files: Files, names: list[str], gathered: list[str]) -> tuple[dict[str, TypeInference], Batch]:
    """The census of each of these columns that needs one, and all of the `gathered` columns."""
    inferences = {} if files.typed else {name: new_inference(files.dialect, name) for name in names}
    parts = []
    for batch in files.batches([*inferences, *gathered]):
        for name, inference in inferences.items():
            inference.add(batch.table[name])
        parts.append(batch.copied(gathered))
    return inferences, concatenated(parts)


def _settle_formats(inferences: dict[str, TypeInference], semicolons: bool) -> dict[str, dict[str, str]]:
    """Beside columns of decimal commas, 1,234 has one too. Between semicolons, 1.234 may be over a thousand."""
    numeric = [inference for inference in inferences.values() if inference.kind() == NUMBER]
    marks = {inference.proven_mark() for inference in numeric} - {None}
    for inference in numeric if "." not in marks else ():
        inference.known = ({"decimal": ","} if marks else {}) | ({"thousands": "."} if semicolons else {})
    formats = {name: inference.format() for name, inference in inferences.items()}
    return {name: own for name, own in formats.items() if own}


def formats_by_column(names: list[str], roles: Roles) -> dict[int, dict[str, str]]:
    return {number: roles.formats[name] for number, name in enumerate(names) if name in roles.formats}


def _numbers_rows(whole: Batch, name: str) -> bool:
    column = cast_text(whole.table[name], pa.int64())
    return pa.types.is_integer(column.type) and are_row_numbers(Tally.of(column, name), len(column))


def read_problem(
    files: Files,
    target: str | None,
    weight: str | None,
    ignore: list[str] | None,
    categorical: list[str] | None,
    task: Task,
) -> tuple[Problem, Roles]:
    """From the flags of these names, in one pass."""
    if target is None:
        files.require_names("name the target with --target")
    target = files.names[-1] if target is None else files.find(target, "named by --target")
    weight = weight and files.find(weight, "named by --weight")
    if weight == target:
        raise ValueError(f"{target!r} is both the weight and the target; name the target with --target")
    left_out, codes = {target, weight, *files.columns(ignore, "--ignore")}, files.columns(categorical, "--categorical")
    if not (names := [name for name in files.names if name not in left_out]):
        raise ValueError(
            f"{files.path} has no column to learn from beside the target {target!r}; check --ignore and --delimiter"
        )
    gathered = [target, weight] if weight else [target]
    unnamed = [name for name in names if is_unnamed(name, int(name != files.names[0])) and name not in codes]
    inferences, whole = _first_pass(files, names + gathered, gathered + unnamed)
    formats = _settle_formats({name: own for name, own in inferences.items() if name not in codes}, files.semicolons)
    files.expect(formats)
    whole = replace(whole, dialect=files.dialect)
    for name in [name for name in names if is_index_name(name) or (name in unnamed and _numbers_rows(whole, name))]:
        if len(names) > 1:
            names.remove(name)
            warnings.warn(
                f"column {name!r} is a saved index, and is left out; rename it to learn from it", stacklevel=2
            )

    def read(wanted: list[str]) -> Iterator[Any]:
        for batch in files.batches(wanted):
            yield pa.table([fit_column(batch, name, name in codes, inferences.get(name)) for name in wanted], wanted)

    classes = task == Task.CLASSIFICATION or (task == Task.AUTO and (target in codes or means_classes(whole, target)))
    problem = Problem(
        _stream(files, read, names, len(whole.table)),
        read_labels(whole, target, target in codes) if classes else read_numbers(whole, target, "target"),
        read_numbers(whole, weight, "weight") if weight else None,
    )
    return problem, Roles(target, weight, [name for name in codes if name in names], classes, formats)


def model_names(schema: Schema, files: Files, others: list[str]) -> list[str]:
    """The files' names for the model's columns. One without names takes, in order, all but `others`."""
    if schema.names:
        pairs = zip(schema.names, schema.kinds, strict=True)
        return [name if kind == UNUSED else files.find(name, "the model needs it") for name, kind in pairs]
    if not others:
        files.require_names("rename them")
    if len(files.names) == len(schema.kinds):
        return files.names
    if len(names := [name for name in files.names if name not in others]) != len(schema.kinds):
        raise ValueError(
            f"the model was fitted on {len(schema.kinds)} columns without names, and {files.path} has "
            f"{len(files.names)}; give it those alone, in order, or name the others with --keep"
        )
    return names


def _expect(files: Files, formats: dict[str, dict[str, str]]) -> None:
    """Between semicolons, a point in a column of decimal commas parts thousands, even if the fit saw none."""
    grouped = {"thousands": "."} if files.semicolons else {}
    files.expect({name: own | grouped if own.get("decimal") == "," else own for name, own in formats.items()})


def model_batches(schema: Schema, files: Files, others: list[str]) -> Iterator[tuple[Any, Any]]:
    """For each batch, X as the model reads it, and the `others` as they are."""
    names = model_names(schema, files, others)
    used = {number: name for number, name in enumerate(names) if schema.kinds[number] != UNUSED}
    _expect(files, {names[number]: own for number, own in schema.formats.items()})
    inferences = {number: new_inference(files.dialect, name) for number, name in used.items()}
    for batch in files.batches([*used.values(), *others] or files.names[:1]):
        columns = [
            predict_column(batch, used[n], schema, n, inferences[n]) if n in used else pa.nulls(len(batch.table))
            for n in range(len(names))
        ]
        yield pa.table(columns, schema.names or names), batch.table.select(others)


def _outline(X: Stream, codes: list[str]) -> Schema:
    """Of the schema that a fit will find, what reading other files needs: kinds, and which categories are no text."""
    kinds, categories = [], {}
    for number, field in enumerate(next(iter(X.read(X.names))).schema):
        label = f"column {field.name!r}"
        kinds.append(CATEGORY if field.name in codes else kind_of(pa.nulls(0, field.type), label))
        if kinds[-1] == CATEGORY:
            values = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
            categories[number] = [] if kind_of(pa.nulls(0, values), label) == CATEGORY else [0]
    return Schema(X.names, kinds, categories)


class HeldOut:
    """Other files with the columns of a training problem. Their targets are read at once."""

    def __init__(self, files: Files, trained: Problem, roles: Roles) -> None:
        *_, target = (files.find(name, "the training file has it") for name in [*trained.X.names, roles.target])
        weight = roles.weight if roles.weight in files.names else None
        _expect(files, {files.find(name, ""): own for name, own in roles.formats.items() if files.has(name)})
        whole = _first_pass(files, [], [target, weight] if weight else [target])[1]
        if roles.classes:
            self._y = labels_like(np.array(sorted(set(trained.y.tolist())), object), whole, target)
        else:
            self._y = read_numbers(whole, target, "target")
        self._weights = read_numbers(whole, weight, "weight") if weight else None
        self._files, self._trained, self._roles = files, trained, roles

    def problem(self, schema: Schema | None) -> Problem:
        """As a model with this schema reads them. With None, as the one that is yet to be fitted will."""
        known = schema or _outline(self._trained.X, self._roles.codes)

        def read(wanted: list[str]) -> Iterator[Any]:
            return (X.select(wanted) for X, _ in model_batches(known, self._files, []))

        return Problem(_stream(self._files, read, self._trained.X.names, len(self._y)), self._y, self._weights)
