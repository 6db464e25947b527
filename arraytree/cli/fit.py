"""`arraytree fit`: train on a file, report scores, and save the model."""

import contextlib
import time
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import typer
from sklearn.base import clone

from ..data.cells import fit_column
from ..data.files import DataFile, read_file
from ..estimators import forest, tree
from ..export.atomic import check_writable
from . import options
from .problem import Problem, labels_like, means_classes, model_columns, read_labels, read_numbers
from .report import say, show_columns, show_importances, show_scores

HELD_OUT_SHARE = 0.2
LEAST_SCORED_ROWS = 10


class Model(StrEnum):
    TREE = "tree"
    FOREST = "forest"
    EXTRA_TREES = "extra-trees"


class Task(StrEnum):
    AUTO = "auto"
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


_ESTIMATORS = {
    Model.TREE: (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier),
    Model.FOREST: (forest.RandomForestRegressor, forest.RandomForestClassifier),
    Model.EXTRA_TREES: (forest.ExtraTreesRegressor, forest.ExtraTreesClassifier),
}


def _parameter(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Model parameters", show_default=False)


def _literal(value: Any) -> Any:
    """A flag that may be an int, a float, none or a word, as Python has it."""
    if isinstance(value, str):
        for number in (int, float):
            with contextlib.suppress(ValueError):
                return number(value)
        return None if value.lower() == "none" else value
    return value


def _make_estimator(model: Model, classes: bool, parameters: dict[str, Any]) -> Any:
    estimator = _ESTIMATORS[model][classes]()
    given = {name: _literal(value) for name, value in parameters.items() if value is not None}
    for name in given.keys() - estimator.get_params().keys():
        raise ValueError(f"--{name.replace('_', '-')} does not apply to a {type(estimator).__name__}")
    return estimator.set_params(**given)


def _predictions(estimator: Any, X: Any) -> Any:
    return estimator.predict_proba(X) if hasattr(estimator, "classes_") else estimator.predict(X)


def _score_on_file(estimator: Any, problem: Problem, file: DataFile, target: str, weight: str | None) -> None:
    name = file.find(target, "the target")
    has_classes = hasattr(estimator, "classes_")
    y = labels_like(estimator.classes_, file, name) if has_classes else read_numbers(file, name, "target")
    test = Problem(
        model_columns(estimator, file, []),
        y,
        read_numbers(file, weight, "weight") if weight in file.names else None,
    )
    show_scores(f"held-out rows of {file.path}", estimator, problem, test, _predictions(estimator, test.X))


def _score_out_of_bag(estimator: Any, problem: Problem) -> None:
    # One prediction a training row has no place in the model file.
    predicted = vars(estimator).pop("oob_decision_function_" if hasattr(estimator, "classes_") else "oob_prediction_")
    rows = np.flatnonzero(~np.isnan(predicted.reshape(len(predicted), -1)[:, 0]))
    if len(rows):
        title = "out-of-bag rows, each held out from the trees that predict it"
        show_scores(title, estimator, problem, problem.take(rows), predicted[rows])


def _score_held_out(estimator: Any, problem: Problem) -> None:
    """Fit a second model without some rows, and score it on those."""
    rows = np.arange(len(problem.y)) if problem.weights is None else np.flatnonzero(problem.weights)
    if len(rows) < LEAST_SCORED_ROWS:
        say("\nToo few rows to hold some out; pass --test FILE for scores")
        return
    rows = np.random.default_rng(estimator.random_state).permutation(rows)
    held, rest = (problem.take(np.sort(part)) for part in np.split(rows, [round(HELD_OUT_SHARE * len(rows))]))
    with warnings.catch_warnings(action="ignore"):  # the fit on every row has given them
        second = clone(estimator).fit(*rest)
    show_scores(
        "held-out rows, by a second model fitted without them",
        second,
        rest,
        held,
        _predictions(second, held.X),
    )


def fit(
    file: options.File,
    target: Annotated[str | None, typer.Option(help="The column to predict.", show_default="the last")] = None,
    model: Annotated[Model, typer.Option(help="What to train.")] = Model.FOREST,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the model here.")] = None,
    task: Annotated[
        Task, typer.Option(help="auto takes text, booleans or up to 20 whole numbers as classes.")
    ] = Task.AUTO,
    ignore: Annotated[list[str] | None, typer.Option(help="A column to leave out. May be repeated.")] = None,
    categorical: Annotated[list[str] | None, typer.Option(help="A column of codes. May be repeated.")] = None,
    weight: Annotated[str | None, typer.Option(help="A column of row weights.")] = None,
    test: Annotated[Path | None, typer.Option(help="Score on this file.")] = None,
    n_estimators: Annotated[int | None, _parameter("Trees in a forest: 100.")] = None,
    criterion: Annotated[str | None, _parameter("gini, entropy or squared_error.")] = None,
    splitter: Annotated[str | None, _parameter("For a tree: best or random.")] = None,
    max_depth: Annotated[str | None, _parameter("No limit by default.")] = None,
    max_leaf_nodes: Annotated[str | None, _parameter("Grow best first, to this many leaves.")] = None,
    min_samples_split: Annotated[str | None, _parameter("Rows, or a share of them: 2.")] = None,
    min_samples_leaf: Annotated[str | None, _parameter("Rows, or a share of them: 1.")] = None,
    min_weight_fraction_leaf: Annotated[float | None, _parameter("A leaf's least share of the weight.")] = None,
    min_impurity_decrease: Annotated[float | None, _parameter("A split's least gain.")] = None,
    ccp_alpha: Annotated[float | None, _parameter("Prune at this cost a leaf.")] = None,
    max_features: Annotated[
        str | None, _parameter("Columns tried a node: a number, a share, sqrt, log2 or none.")
    ] = None,
    max_samples: Annotated[str | None, _parameter("Rows drawn a tree: a number or a share.")] = None,
    bootstrap: Annotated[
        bool | None, _parameter("On for forest, off for extra-trees.", "--bootstrap/--no-bootstrap")
    ] = None,
    class_weight: Annotated[str | None, _parameter("balanced or balanced_subsample.")] = None,
    max_bins: Annotated[str | None, _parameter("Bins a column: a number, auto, or none for exact.")] = None,
    random_state: Annotated[int, _parameter("The seed: 0.", "--random-state", "--seed")] = 0,
    device: options.Device = "auto",
    n_jobs: options.Jobs = None,
    encoding: options.Encoding = "utf-8",
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = ".",
    missing: options.Missing = None,
    date_format: options.DateFormat = None,
    skip_rows: options.SkipRows = 0,
) -> None:
    """Train a model on every row of FILE, and report scores on rows held out."""
    known = forest.RandomForestClassifier().get_params() | tree.DecisionTreeClassifier().get_params()
    parameters = {name: value for name, value in locals().items() if name in known}
    if output:
        check_writable(output, file, test)
    spelling = options.spelling(encoding, delimiter, decimal, missing, date_format, skip_rows)
    data, test_data = read_file(file, spelling), read_file(test, spelling) if test else None
    target = data.names[-1] if target is None else data.find(target, "named by --target")
    weight = weight and data.find(weight, "named by --weight")
    if weight == target:
        raise ValueError(f"{target!r} is both the weight and the target; name the target with --target")
    left_out, codes = (
        {target, weight, *data.columns(ignore, "--ignore")},
        data.columns(categorical, "--categorical"),
    )
    if not (names := [name for name in data.names if name not in left_out]):
        raise ValueError(
            f"{file} has no column to learn from beside the target {target!r}; check --ignore and --delimiter"
        )
    if test_data:
        for name in [*names, target]:
            test_data.find(name, "the training file has it")

    classes = task == Task.CLASSIFICATION or (task == Task.AUTO and (target in codes or means_classes(data, target)))
    problem = Problem(
        pa.table([fit_column(data, name, name in codes) for name in names], names),
        read_labels(data, target, target in codes) if classes else read_numbers(data, target, "target"),
        read_numbers(data, weight, "weight") if weight else None,
    )
    estimator = _make_estimator(model, classes, parameters).set_params(verbose=1)
    estimator.set_params(categorical_features=[name for name in codes if name in names] or "from_dtype")
    if out_of_bag := getattr(estimator, "bootstrap", False) and not test_data:
        estimator.set_params(oob_score=True)
    backend = estimator._start_fit(problem.X)[1]

    say(f"Read {len(problem.y):,} rows and {len(data.names):,} columns from {file}")
    show_columns(problem.X, codes)
    kind = f"classification, {len(set(problem.y.tolist())):,} classes" if classes else "regression"
    say(f"Task: {kind}, target {target!r}")
    say(f"Device: {backend.name}, {backend.threads} threads")
    started = time.perf_counter()
    estimator.fit(*problem)
    say(f"Fitted a {type(estimator).__name__} in {time.perf_counter() - started:.1f} s")

    if test_data:
        _score_on_file(estimator, problem, test_data, target, weight)
    elif out_of_bag:
        _score_out_of_bag(estimator, problem)
    else:
        _score_held_out(estimator, problem)
    show_importances(estimator)
    if output:
        estimator._schema.missing_marks.extend(spelling.missing)
        estimator.save(output)
        say(f"\nSaved the model, fitted on every row, to {output} ({output.stat().st_size / 1e6:,.1f} MB)")
    else:
        say("\nPass -o FILE to save the model")
