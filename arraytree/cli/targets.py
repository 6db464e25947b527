"""The target and the weights, from a batch that has every row of their columns."""

import contextlib
import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..data.columns import dictionary_encoded, kind_of
from ..data.schema import BOOLEAN, CATEGORY, MISSING, NUMBER
from ..data.spellings import folded, warn_of_near_duplicates
from ..data.targets import MOST_WHOLE_CLASSES
from ..io.batch import Batch
from ..io.cells import fit_column, read_as
from ..io.type_inference import WHOLE, without_missing
from ..kernels.contract import Array
from ..kernels.warning import warn


def _describe_row(batch: Batch, row: int) -> str:
    path, number = batch.locate(row)
    return f"row {number} of {path}"


def _require_complete(column: Any, batch: Batch, name: str, role: str) -> Array:
    if (row := pc.index(pc.is_null(column, nan_is_null=True), True).as_py()) >= 0:
        mark = batch.table[name][row].as_py()
        advice = "fill or drop that row"
        if role == "target" and isinstance(mark, str) and mark:
            advice += f", or pass --categorical {name!r} if {mark!r} is a label"
        raise ValueError(f"the {role} {name!r} has no value in {_describe_row(batch, row)}; {advice}")
    return dictionary_encoded(column).to_numpy(zero_copy_only=False)  # equal texts share one object


def read_numbers(batch: Batch, name: str, role: str) -> Array:
    column = fit_column(batch, name) if batch.typed else read_as(batch, name, NUMBER)
    if kind_of(column, f"the {role} {name!r}") not in (NUMBER, BOOLEAN):
        raise ValueError(f"the {role} {name!r} must hold numbers, but holds {column.type}")
    values = _require_complete(column, batch, name, role).astype(np.float64)
    if (wrong := np.isinf(values) | ((values < 0) & (role == "weight"))).any():
        where, rule = _describe_row(batch, int(wrong.argmax())), " and not negative" * (role == "weight")
        raise ValueError(f"the {role} {name!r} is {values[wrong][0]} in {where}, but must be finite{rule}")
    return values


def _written_labels(batch: Batch, name: str, verbatim: bool) -> Array:
    """With `verbatim`, only an empty cell is missing, so NA can be a label."""
    cells = batch.table[name]
    if batch.typed:
        kind_of(cells, f"the target {name!r}")
    else:
        cells = pc.utf8_trim_whitespace(cells)
        cells = pc.if_else(pc.equal(cells, ""), None, cells) if verbatim else without_missing(cells, batch.dialect)
    return _require_complete(cells, batch, name, "target")


def read_query_labels(batch: Batch, name: str) -> Array:
    cells = batch.table[name]
    if not batch.typed:
        cells = pc.utf8_trim_whitespace(cells)
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
    return _require_complete(cells, batch, name, "query")


def _label_key(label: Any) -> Any:
    """A key that is equal for the spellings of one label: 1, 1.0, True and true."""
    text = str(label)
    return float(text) if re.match(WHOLE, text) else {"true": 1.0, "false": 0.0}.get(text.lower(), text)


def implies_classification(batch: Batch, name: str) -> bool:
    if not batch.typed and len(spellings := pc.unique(batch.table[name])) <= MOST_WHOLE_CLASSES:
        with contextlib.suppress(ValueError):  # among so few, one that is no number makes them all labels
            numbers = [float(text.replace(",", ".")) for text in spellings.to_pylist()]
            return not any(number % 1 for number in numbers)
        if not pc.any(pc.match_substring_regex(spellings, r"^-?\d*[.,]\d*[1-9]")).as_py():
            return True
    column = fit_column(batch, name)
    kind = kind_of(column, f"the target {name!r}")
    if kind == NUMBER:
        values = np.unique(read_numbers(batch, name, "target"))
        return len(values) <= MOST_WHOLE_CLASSES and not (values % 1).any()
    if kind not in (CATEGORY, BOOLEAN):
        raise ValueError(f"the target {name!r} is a {kind}; name another with --target, or pass --task classification")
    return True


def read_labels(batch: Batch, name: str, verbatim: bool) -> Array:
    """Labels stay as they were typed. Those of a CSV file become integers only where that changes none."""
    labels = _written_labels(batch, name, verbatim)
    if batch.typed:
        return labels.astype(str) if labels.dtype.kind == "f" and (labels % 1).any() else labels
    spellings = pc.unique(pc.utf8_trim_whitespace(batch.table[name])).to_pylist()
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in spellings):
        return labels.astype(np.int64)
    first = {_label_key(text): text for text in reversed(spellings)}
    warn_of_near_duplicates(sorted(first.values()), f"the target {name!r}")
    return labels if len(first) == len(spellings) else _respelt(labels, first)


def _respelt(labels: Array, spellings: dict[Any, Any]) -> Array:
    table = {label: spellings.get(_label_key(label), label) for label in set(labels.tolist())}
    return np.array([table[label] for label in labels.tolist()], object)


class KnownLabels:
    """Reads a test file's labels batch by batch, as the training file spelt them, and counts the unknown ones."""

    def __init__(self, classes: Array) -> None:
        self._classes = classes.tolist()
        self._verbatim = any(str(label).lower() in MISSING for label in self._classes)
        self._spellings = {_label_key(label): label for label in self._classes}
        self._rows = self._unknown_rows = 0
        self._problem = ""  # describes the first unknown label

    def read(self, batch: Batch, name: str) -> Array:
        """A misspelt class is refused at once, since it would spoil every score."""
        labels = _respelt(_written_labels(batch, name, self._verbatim), self._spellings)
        self._rows += len(labels)
        if not (new := Counter(labels.tolist()) - Counter(dict.fromkeys(self._classes, len(labels)))):
            return labels
        loosely = {folded(str(label)).strip(".'\"") for label in self._classes}
        misspelt = [label for label in new if folded(str(label)).strip(".'\"") in loosely]
        label = (misspelt or list(new))[0]
        where = _describe_row(batch, labels.tolist().index(label))
        problem = f"{where} has the label {label!r}, which the model never saw; its classes are {self._classes[:12]}"
        if misspelt:
            raise ValueError(f"{problem}; write the labels as in the training file")
        self._problem = self._problem or problem
        self._unknown_rows += new.total()
        return labels

    def check(self) -> None:
        """Call this after the last batch. A rare new class only costs its rows, and gets a warning."""
        if 2 * self._unknown_rows > self._rows:
            raise ValueError(f"{self._problem}; write the labels as in the training file")
        if self._unknown_rows:
            warn(f"{self._problem}. The {self._unknown_rows:,} such rows count as errors")
