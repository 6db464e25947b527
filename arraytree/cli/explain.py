"""`arraytree explain`: the working of a split, as a textbook's exercise shows it."""

import math
import re
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import typer

from ..data.columns import kind_of
from ..data.schema import CATEGORY, DATE, DURATION, TIME
from ..explain.formatting import MISSING, category, moment, number, plain
from ..explain.scores import split_scores
from ..io.batch import Batch, RowOrigin
from ..io.cells import read_as
from ..io.files import Files
from . import options
from .console import make_table, say
from .labelled_data import ColumnFlags, Task, read_labelled_data

MAX_CANDIDATES = 20  # splits listed for a column; if it has more, the best are listed
_COMPARISONS = {
    "<=": pc.less_equal,
    ">=": pc.greater_equal,
    "!=": pc.not_equal,
    "=": pc.equal,
    "<": pc.less,
    ">": pc.greater,
}


def _rows_where(condition: str, X: Any, files: Files) -> Any:
    """A mask of the rows that meet a --where. Names may contain operators, so it takes one that follows a name."""
    operators = list(re.finditer("|".join(_COMPARISONS), condition))
    if not operators:
        raise ValueError(f"--where takes COLUMN=VALUE, or the same with <, <=, >, >= or !=, not {condition!r}")
    after_name = (match for match in operators if condition[: match.start()].strip() in X.column_names)
    operator = next(after_name, operators[0])
    name = files.find(condition[: operator.start()].strip(), "named by --where")
    text = condition[operator.end() :].strip()
    if name not in X.column_names:
        raise ValueError(f"--where names {name!r}, which is the target or is ignored")
    column = X[name]
    if not text and operator[0] in ("=", "!="):
        return pc.xor(pc.is_null(column, nan_is_null=True), operator[0] == "!=")
    kind = kind_of(column, f"column {name!r}")
    try:
        if kind == CATEGORY:
            column, value = column.cast(pa.large_string()), text
        else:
            cell = Batch(pa.table({name: [text]}), (RowOrigin(0, files.path, 0),), files.dialect, False)
            value = read_as(cell, name, kind)[0]
            value = value.cast(column.type) if pa.types.is_float32(column.type) else value
        return _COMPARISONS[operator[0]](column, value)
    except (ValueError, pa.ArrowException):
        raise ValueError(
            f"--where {condition!r}: {text!r} is not a valid value for the {kind} column {name!r}"
        ) from None


def _show_candidates(name: str, feature: Any, loss: str, heading: str, kind: str) -> None:
    one_vs_rest = f"{loss}_one_vs_rest" in feature
    candidates = feature[f"{loss}_one_vs_rest" if one_vs_rest else f"{loss}_by_cut"]
    if not candidates:
        return
    shown = set(sorted(candidates, key=candidates.get)[:MAX_CANDIDATES])
    table = make_table("value against the rest" if one_vs_rest else "threshold", heading)
    for key, score in candidates.items():
        if key in shown:
            label = (MISSING if key is None else category(key)) if one_vs_rest else _cut(key, kind)
            table.add_row(label, _format_score(score))
    say(f"\n{plain(name)}" + f" (the best {len(shown)} of {len(candidates):,})" * (len(shown) < len(candidates)))
    say(table)


def _cut(threshold: float, kind: str) -> str:
    if threshold == math.inf:
        return f"not {MISSING}"
    return moment(threshold, kind) if kind in (DATE, TIME, DURATION) else number(threshold, None)


def _format_score(value: float) -> str:
    return f"{value:.3f}" if 1e-3 <= abs(value) < 1e12 or abs(value) < 1e-12 else f"{value:.3g}"


def _show_classes(scores: Any, base: str) -> None:
    say("Classes: " + ", ".join(f"{plain(label)} {count:,}" for label, count in scores.classes.items()))
    unit = {"2": "bits", "e": "nats"}.get(base, f"(base {base})")
    say(f"Entropy: {_format_score(scores.entropy)} {unit}\nGini: {_format_score(scores.gini)}\n")
    table = make_table("feature", "conditional entropy", "gain", "split information", "gain ratio", "multiway Gini")
    for name, feature in scores.features.items():
        keys = ("conditional_entropy", "information_gain", "split_information", "gain_ratio", "gini_multiway")
        table.add_row(plain(name), *(_format_score(feature[key]) for key in keys))
    say(table)
    if any(feature.get("cut") is not None for feature in scores.features.values()):
        say("  A numeric feature has two branches, split at the threshold with the highest gain.")
    say("")
    for key in ("information_gain", "gain_ratio"):
        best = max(scores.features, key=lambda name: round(scores.features[name][key], 10))
        say(f"Highest {key.replace('_', ' ')}: {plain(best)}")


def explain(
    file: options.File,
    target: options.Target = None,
    where: Annotated[
        list[str] | None,
        typer.Option(help="Use only the rows where COLUMN=VALUE (or <, <=, >, >=, !=). May be repeated."),
    ] = None,
    base: Annotated[str, typer.Option(help="The base of the logarithms: 2, e or another number.")] = "2",
    task: options.TaskFlag = Task.AUTO,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    encoding: options.Encoding = "utf-8",
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
    date_format: options.DateFormat = None,
    skip_rows: options.SkipRows = 0,
) -> None:
    if not re.fullmatch(r"e|\d+\.?\d*", base):
        raise ValueError(f"--base must be e or a number above 1, not {base!r}")
    files = Files(file, options.dialect(encoding, delimiter, decimal, missing, date_format, skip_rows))
    data, roles = read_labelled_data(
        files, ColumnFlags([] if target is None else [target], ignore=ignore, categorical=categorical), task
    )
    data = data.loaded()
    for condition in where or []:
        rows = np.flatnonzero(pc.fill_null(_rows_where(condition, data.X, files), False).to_numpy())
        if not len(rows):
            raise ValueError(f"no row of {file} is left by --where {condition!r}")
        data = data.take(rows)
    scores = split_scores(
        data.X,
        data.y,
        math.e if base == "e" else float(base),
        task=Task.CLASSIFICATION if roles.classification else Task.REGRESSION,
        categorical_features=roles.categorical or None,
    )

    say(
        f"Target {roles.targets[0]!r}, {scores.rows:,} rows" + (f" where {plain(' and '.join(where))}" if where else "")
    )
    loss, heading = ("gini", "Gini") if roles.classification else ("sse", "squared error")
    if roles.classification:
        _show_classes(scores, base)
    else:
        say(f"Mean: {_format_score(scores.mean)}\nSquared error: {_format_score(scores.sse)}")
    table = make_table("best binary split", heading, *[f"multiway {heading}"] * (not roles.classification))
    for feature in scores.features.values():
        if feature.best_split:
            error = _format_score(feature.sse_multiway) if "sse_multiway" in feature else ""
            multiway = [] if roles.classification else [error]
            table.add_row(feature.best_split, _format_score(feature[f"best_{loss}"]), *multiway)
    say("")
    say(table if table.row_count else "Every feature is constant, so none can split these rows.")
    for name, feature in scores.features.items():
        _show_candidates(name, feature, loss, heading, kind_of(data.X[name], name))
