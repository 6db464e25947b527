"""From files and their flags to the X, y and weights of a fit or a prediction. X is a stream."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..data.categories import CategoryCounts
from ..data.columns import cast_text, kind_of
from ..data.identifiers import are_row_numbers, is_index_name, is_unnamed
from ..data.schema import CATEGORY, NUMBER, UNUSED, Schema
from ..io.batch import Batch, concat_batches
from ..io.cells import fit_column, new_inference, predict_column
from ..io.files import Files
from ..io.stream import Stream
from ..io.type_inference import TypeInference
from ..kernels.contract import Array
from ..kernels.warning import warn
from .targets import KnownLabels, implies_classification, read_labels, read_numbers, read_query_labels


class Task(StrEnum):
    AUTO = "auto"
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


class ColumnFlags(NamedTuple):
    """The flags that name columns, as they were given."""

    target: Sequence[str] = ()
    weight: str | None = None
    offset: Sequence[str] = ()
    qid: str | None = None
    ignore: list[str] | None = None
    categorical: list[str] | None = None


class ColumnRoles(NamedTuple):
    """What a file's columns are for, by their names in it."""

    targets: list[str]
    weight: str | None
    offsets: list[str]
    qid: str | None
    categorical: list[str]  # the columns of X that --categorical named
    classification: bool
    formats: dict[str, dict[str, str]]  # of the CSV columns that have one


class LabelledData(NamedTuple):
    X: Any  # a Stream, or once loaded an Arrow table
    targets: dict[str, Array]  # by name
    weights: Array | None
    extras: dict[str, Array]  # `offset` and `qid`, if they are given

    @property
    def y(self) -> Any:
        """As `fit` takes it."""
        return self.targets if len(self.targets) > 1 else next(iter(self.targets.values()))

    @property
    def rows(self) -> int:
        return len(next(iter(self.targets.values())))

    @property
    def offset_argument(self) -> dict[str, Array]:
        """For `predict`."""
        return {name: values for name, values in self.extras.items() if name == "offset"}

    def take(self, rows: Array) -> "LabelledData":
        """Select these rows, which must ascend."""
        X = _take_rows(self.X, rows) if isinstance(self.X, Stream) else self.X.take(rows)
        targets, extras = ({name: values[rows] for name, values in own.items()} for own in (self.targets, self.extras))
        return LabelledData(X, targets, None if self.weights is None else self.weights[rows], extras)

    def loaded(self) -> "LabelledData":
        return self._replace(X=pa.concat_tables(self.X))


def _take_rows(X: Stream, rows: Array) -> Stream:
    def read(names: list[str]) -> Iterator[Any]:
        start = 0
        for table in X.read(names):
            first, last = np.searchsorted(rows, [start, start + len(table)])
            yield table.take(rows[first:last] - start)
            start += len(table)

    return Stream(read, X.names, len(rows))


def _stream(files: Files, read: Callable[[list[str]], Iterator[Any]], names: list[str], rows: int) -> Stream:
    """A Stream over `read`. Files that fit in one batch are converted to their types only once."""
    if files.in_memory:
        [table] = read(names)
        return Stream(lambda wanted: [table.select(wanted)], names, rows)
    return Stream(read, names, rows)


def _first_pass(files: Files, names: list[str], gathered: list[str]) -> tuple[dict[str, TypeInference], Batch]:
    """Infer the type of each of `names` in CSV files, and gather every row of the `gathered` columns."""
    inferences = {} if files.typed else {name: new_inference(files.dialect, name) for name in names}
    batches = []
    for batch in files.batches([*inferences, *gathered]):
        for name, inference in inferences.items():
            inference.add(batch.table[name])
        batches.append(batch.copied(gathered))
    return inferences, concat_batches(batches)


def _resolve_formats(inferences: dict[str, TypeInference], semicolons: bool) -> dict[str, dict[str, str]]:
    """Each column's format, with its ambiguities resolved by the rest of the file.

    Beside columns with decimal commas, 1,234 has one too. Between semicolons, 1.234 may be over a thousand.
    """
    numeric = [inference for inference in inferences.values() if inference.kind() == NUMBER]
    marks = {inference.proven_mark() for inference in numeric} - {None}
    for inference in numeric if "." not in marks else ():
        inference.known = ({"decimal": ","} if marks else {}) | ({"thousands": "."} if semicolons else {})
    formats = {name: inference.format() for name, inference in inferences.items()}
    return {name: own for name, own in formats.items() if own}


def formats_by_column(names: list[str], roles: ColumnRoles) -> dict[int, dict[str, str]]:
    return {index: roles.formats[name] for index, name in enumerate(names) if name in roles.formats}


def _holds_row_numbers(whole: Batch, name: str) -> bool:
    column = cast_text(whole.table[name], pa.int64())
    return pa.types.is_integer(column.type) and are_row_numbers(CategoryCounts.of(column, name), len(column))


def read_offset_columns(batch: Batch, names: list[str]) -> Array:
    return np.column_stack([read_numbers(batch, name, "offset") for name in names])


def read_extras(whole: Batch, offsets: list[str], qid: str | None) -> dict[str, Array]:
    extras = {"offset": read_offset_columns(whole, offsets)} if offsets else {}
    return extras | ({"qid": read_query_labels(whole, qid)} if qid else {})


def _are_classes(whole: Batch, targets: list[str], categorical: list[str], task: Task) -> bool:
    if task != Task.AUTO:
        return task == Task.CLASSIFICATION
    implied = {name in categorical or implies_classification(whole, name): name for name in targets}
    if len(implied) > 1:
        raise ValueError(
            f"the target {implied[True]!r} suggests classification, but {implied[False]!r} suggests regression; "
            "pass --task"
        )
    return True in implied


def read_labelled_data(files: Files, flags: ColumnFlags, task: Task) -> tuple[LabelledData, ColumnRoles]:
    """Read the targets and weights and infer the column types, in one pass."""
    if not flags.target:
        files.require_names("name the target with --target")
    targets = list(dict.fromkeys(files.columns(list(flags.target), "--target"))) or files.names[-1:]
    weight, qid = (
        name and files.find(name, f"named by --{flag}") for flag, name in (("weight", flags.weight), ("qid", flags.qid))
    )
    offsets = files.columns(list(flags.offset), "--offset")
    for role, own in (("weight", [weight or ""]), ("offset", offsets), ("query", [qid or ""])):
        if both := [name for name in targets if name in own]:
            raise ValueError(f"{both[0]!r} is both the {role} and the target; name the target with --target")
    gathered = list(dict.fromkeys(filter(None, [*targets, weight, *offsets, qid])))
    left_out = {*gathered, *files.columns(flags.ignore, "--ignore")}
    categorical = files.columns(flags.categorical, "--categorical")
    if not (names := [name for name in files.names if name not in left_out]):
        raise ValueError(
            f"{files.path} has no feature column besides the target {targets[0]!r}; check --ignore and --delimiter"
        )
    unnamed = [name for name in names if is_unnamed(name, int(name != files.names[0])) and name not in categorical]
    inferences, whole = _first_pass(files, names + [name for name in gathered if name != qid], gathered + unnamed)
    inferred = {name: inference for name, inference in inferences.items() if name not in categorical}
    formats = _resolve_formats(inferred, files.semicolons)
    files.set_formats(formats)
    whole = replace(whole, dialect=files.dialect)
    indexes = [name for name in names if is_index_name(name) or (name in unnamed and _holds_row_numbers(whole, name))]
    for name in indexes:
        if len(names) > 1:
            names.remove(name)
            warn(f"column {name!r} is a saved index, and is left out; rename it to use it as a feature")

    def read(wanted: list[str]) -> Iterator[Any]:
        for batch in files.batches(wanted):
            columns = [fit_column(batch, name, name in categorical, inferences.get(name)) for name in wanted]
            yield pa.table(columns, wanted)

    classification = not qid and _are_classes(whole, targets, categorical, task)
    data = LabelledData(
        _stream(files, read, names, len(whole.table)),
        {
            name: read_labels(whole, name, name in categorical)
            if classification
            else read_numbers(whole, name, "target")
            for name in targets
        },
        read_numbers(whole, weight, "weight") if weight else None,
        read_extras(whole, offsets, qid),
    )
    categorical = [name for name in categorical if name in names]
    return data, ColumnRoles(targets, weight, offsets, qid, categorical, classification, formats)


def model_names(schema: Schema, files: Files, others: list[str]) -> list[str]:
    """The files' names for the model's columns. A model without names takes, in order, all but `others`."""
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
            f"{len(files.names)}; give it only those, in order (predict can skip others with --keep)"
        )
    return names


def set_formats(files: Files, formats: dict[str, dict[str, str]]) -> None:
    """Between semicolons, a point in a column of decimal commas separates thousands, even if the fit saw none."""
    grouped = {"thousands": "."} if files.semicolons else {}
    files.set_formats({name: own | grouped if own.get("decimal") == "," else own for name, own in formats.items()})


def model_batches(schema: Schema, files: Files, others: list[str]) -> Iterator[tuple[Any, Batch]]:
    """For each batch, X as the model reads it, and the batch itself, which has the `others` too."""
    names = model_names(schema, files, others)
    used = {index: name for index, name in enumerate(names) if schema.kinds[index] != UNUSED}
    set_formats(files, {names[index]: own for index, own in schema.formats.items()})
    inferences = {index: new_inference(files.dialect, name) for index, name in used.items()}
    for batch in files.batches([*used.values(), *others] or files.names[:1]):
        columns = [
            predict_column(batch, used[n], schema, n, inferences[n]) if n in used else pa.nulls(len(batch.table))
            for n in range(len(names))
        ]
        yield pa.table(columns, schema.names or names), batch


def _provisional_schema(X: Stream, categorical: list[str]) -> Schema:
    """What reading other files needs of the schema before the fit: the kinds, and which categories are not text."""
    kinds, categories = [], {}
    for index, field in enumerate(next(iter(X.read(X.names))).schema):
        label = f"column {field.name!r}"
        kinds.append(CATEGORY if field.name in categorical else kind_of(pa.nulls(0, field.type), label))
        if kinds[-1] == CATEGORY:
            values = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
            categories[index] = [] if kind_of(pa.nulls(0, values), label) == CATEGORY else [0]
    return Schema(X.names, kinds, categories)


class HeldOutFiles:
    """Test, validation or pruning files, with the columns of the training data. Their targets are read at once."""

    def __init__(self, files: Files, training: LabelledData, roles: ColumnRoles) -> None:
        def find(names: list[str]) -> list[str]:
            return [files.find(name, "the training file has it") for name in names]

        _, targets, offsets, qid = map(
            find, (training.X.names, roles.targets, roles.offsets, [roles.qid] if roles.qid else [])
        )
        weight = roles.weight if roles.weight in files.names else None
        set_formats(files, {files.find(name, ""): own for name, own in roles.formats.items() if files.has(name)})
        whole = _first_pass(files, [], list(dict.fromkeys(filter(None, [*targets, weight, *offsets, *qid]))))[1]

        def read_target(name: str, known: Array) -> Array:
            if not roles.classification:
                return read_numbers(whole, name, "target")
            reader = KnownLabels(np.array(sorted(set(known.tolist())), object))
            labels = reader.read(whole, name)
            reader.check()
            return labels

        pairs = zip(training.targets.items(), targets, strict=True)
        self._values = LabelledData(
            None,
            {name: read_target(own_name, known) for (name, known), own_name in pairs},
            read_numbers(whole, weight, "weight") if weight else None,
            read_extras(whole, offsets, qid[0] if qid else None),
        )
        self._files, self._training, self._roles = files, training, roles

    def labelled_data(self, schema: Schema | None) -> LabelledData:
        """The rows as a model with this schema reads them or, for None, as the model about to be fitted will."""
        known = schema or _provisional_schema(self._training.X, self._roles.categorical)

        def read(wanted: list[str]) -> Iterator[Any]:
            return (X.select(wanted) for X, _ in model_batches(known, self._files, []))

        return self._values._replace(X=_stream(self._files, read, self._training.X.names, self._values.rows))
