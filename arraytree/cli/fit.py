"""`arraytree fit`: train on a file or a folder, report scores, and save the model."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import filesize

from ..data.inputs import recognise
from ..estimators.base import TreeModel
from ..io.atomic import check_writable
from ..io.files import Files, files_under
from ..kernels.objectives import REGRESSION_LOSSES, choose_objective
from ..train.holdout import RowGroups
from . import options
from .console import say
from .models import Model, make_estimator
from .problem import HeldOut, Task, formats_by_column, read_problem
from .report import show_cross_validation, show_importances
from .scheduler import connected, fit_on
from .scoring import are_independent, score_held_out, score_on, score_out_of_bag
from .summary import Summary


def _parameter(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Model parameters", show_default=False)


def _leaves(estimator: TreeModel) -> int:
    return sum(tree.n_leaves for tree in estimator._trees())


def fit(
    context: typer.Context,
    file: options.File,
    target: options.Target = None,
    model: Annotated[
        Model | None,
        typer.Option(
            help="What to train.", show_default="forest; with a flag to prune, tree; with --validation, boosting"
        ),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the model here.")] = None,
    task: options.TaskFlag = Task.AUTO,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    weight: Annotated[str | None, typer.Option(help="A column of row weights.")] = None,
    test: Annotated[Path | None, typer.Option(help="Score on this file.")] = None,
    prune_on: Annotated[Path | None, typer.Option(help="Prune the splits that do not help on this file.")] = None,
    validation: Annotated[
        Path | None, typer.Option(help="For boosting: keep the round that is best on this file.")
    ] = None,
    n_estimators: Annotated[int | None, _parameter("Trees in a forest, or rounds of boosting.")] = None,
    loss: Annotated[
        str | None,
        _parameter(f"For boosting, in regression: {', '.join(REGRESSION_LOSSES)}."),
    ] = None,
    alpha: Annotated[float | None, _parameter("The quantile of the losses huber and quantile: 0.9.")] = None,
    learning_rate: Annotated[float | None, _parameter("For boosting: the share of each step taken.")] = None,
    subsample: Annotated[float | None, _parameter("For boosting: a round's share of the rows.")] = None,
    colsample_bytree: Annotated[float | None, _parameter("For boosting: a tree's share of the columns.")] = None,
    min_child_weight: Annotated[float | None, _parameter("For boosting: a leaf's least sum of hessians.")] = None,
    l1_regularization: Annotated[float | None, _parameter("For boosting: taken from a leaf's gradients.")] = None,
    l2_regularization: Annotated[float | None, _parameter("For boosting: added to a leaf's hessians.")] = None,
    n_iter_no_change: Annotated[
        int | None, _parameter("With --validation: the rounds to wait for a better one.")
    ] = None,
    criterion: Annotated[str | None, _parameter("gini, entropy or squared_error; for id3, gain or gain_ratio.")] = None,
    splitter: Annotated[str | None, _parameter("For a tree: best or random.")] = None,
    max_depth: Annotated[str | None, _parameter("No limit by default, but in boosting.")] = None,
    max_leaf_nodes: Annotated[str | None, _parameter("Grow best first, to this many leaves.")] = None,
    min_samples_split: Annotated[str | None, _parameter("Rows, or a share of them: 2.")] = None,
    min_samples_leaf: Annotated[str | None, _parameter("Rows, or a share of them.")] = None,
    min_weight_fraction_leaf: Annotated[float | None, _parameter("A leaf's least share of the weight.")] = None,
    min_impurity_decrease: Annotated[float | None, _parameter("A split's least gain.")] = None,
    min_impurity_split: Annotated[float | None, _parameter("A purer node is a leaf.")] = None,
    min_loss_decrease: Annotated[float | None, _parameter("A split's least drop in weight * impurity.")] = None,
    min_gain: Annotated[float | None, _parameter("For id3: a split's least gain in bits, or ratio.")] = None,
    categorical_split: Annotated[str | None, _parameter("For a tree: subset, one_vs_rest or multiway.")] = None,
    prune: Annotated[
        str | None,
        _parameter("A cost for each leaf, or cv to choose it. none leaves c45 unpruned.", "--prune", "--ccp-alpha"),
    ] = None,
    ccp_risk: Annotated[str | None, _parameter("What that cost is set against: impurity or error.")] = None,
    cv: Annotated[int | None, _parameter("The folds of --prune cv: 10.")] = None,
    confidence: Annotated[float | None, _parameter("For c45: 0.25; lower prunes more.")] = None,
    subtree_raising: Annotated[
        bool | None, _parameter("For c45: on.", "--subtree-raising/--no-subtree-raising")
    ] = None,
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
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit on the Dask cluster of this scheduler.")
    ] = None,
    encoding: options.Encoding = "utf-8",
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
    date_format: options.DateFormat = None,
    skip_rows: options.SkipRows = 0,
) -> None:
    """Train a model on every row of FILE, and report scores on rows held out."""
    flags = locals().copy()
    model = model or (Model.TREE if prune or prune_on else Model.BOOSTING if validation else Model.FOREST)
    if model == Model.BOOSTING and (prune or prune_on):
        raise ValueError("boosting is not pruned; pass --validation FILE to keep its best round")
    if validation and model != Model.BOOSTING:
        raise ValueError("--validation is for --model boosting; --test FILE scores any model")
    if alpha is not None and loss not in ("huber", "quantile"):
        raise ValueError("--alpha goes with --loss huber or --loss quantile")
    if n_iter_no_change and not validation:
        raise ValueError("--n-iter-no-change needs --validation FILE")
    if output:
        check_writable(output, *files_under(file, test, prune_on, validation))
    dialect = options.dialect(encoding, delimiter, decimal, missing, date_format, skip_rows)
    client = context.with_resource(connected(scheduler))
    data = Files(file, dialect)
    problem, roles = read_problem(data, target, weight, ignore, categorical, task)
    test_files, pruning_files, validation_files = (
        Files(path, dialect) if path else None for path in (test, prune_on, validation)
    )
    if pruning_files:
        pruning_files.load()
    test_data, pruning_data, validation_data = (
        HeldOut(files, problem, roles) if files else None for files in (test_files, pruning_files, validation_files)
    )

    estimator = make_estimator(model, roles.classes, flags)
    estimator.set_params(categorical_features=roles.codes or "from_dtype", verbose=int(prune != "cv"))
    groups: list[RowGroups] = []

    def plan_scores(found: RowGroups) -> None:
        """The fit calls this once it has binned the rows."""
        groups.append(found)
        if getattr(estimator, "bootstrap", False) and not pruning_data:
            estimator.set_params(oob_score=are_independent(found))

    estimator._report_groups = None if test_data else plan_scores
    watched = {}
    if validation_data:
        rows = validation_data.problem(None)
        watched = {"X_val": rows.X, "y_val": rows.y, "sample_weight_val": rows.weights}
    estimator._check_parameters()
    if client:
        place = f"the Dask cluster at {scheduler}, {len(client.nthreads()):,} workers"
    else:
        backend = estimator._backend_for(recognise(problem.X))
        place = f"{backend.name}, {backend.threads} threads"
    summary = Summary(problem.X.names, roles.codes)

    def announce() -> None:
        say(f"Read {len(problem.y):,} rows and {len(data.names):,} columns from {file}")
        summary.show()
        kind = f"classification, {len(set(problem.y.tolist())):,} classes" if roles.classes else "regression"
        say(f"Task: {kind}, target {roles.target!r}")
        say(f"Device: {place}")

    started = time.perf_counter()
    fit_on(client, estimator, problem._replace(X=summary.watching(problem.X, announce)), watched)
    say(f"Fitted a {type(estimator).__name__} in {time.perf_counter() - started:.1f} s")
    if hasattr(estimator, "cv_results_"):
        show_cross_validation(estimator)
    if validation:
        objective = choose_objective(estimator.loss, getattr(estimator, "classes_", None))
        least = estimator.validation_score_[-1] * objective.metric_factor / objective.score_factor
        best = f"validation {objective.metric} of {least:#.5g}"
        say(f"Kept {estimator.n_estimators_:,} rounds, with the least {best} on {validation}")
    elif model == Model.BOOSTING and n_estimators is None:
        say(f"It took {estimator.n_estimators_:,} rounds; --n-estimators sets them, and spares the trial that chooses")
    pruning = pruning_data.problem(estimator._schema).loaded() if pruning_data else None
    if pruning:
        grown, estimator = estimator, estimator.pruned_on(*pruning)
        sizes = f"from {_leaves(grown):,} leaves to {_leaves(estimator):,}"
        say(f"Pruned on the {len(pruning.y):,} rows of {prune_on}, {sizes}")
    if hasattr(estimator, "tree_"):
        say(f"The tree has {_leaves(estimator):,} leaves and a depth of {estimator.get_depth()}")

    if test_data:
        score_on(f"held-out rows of {test}", estimator, problem, test_data.problem(estimator._schema))
    elif getattr(estimator, "oob_score", False):
        score_out_of_bag(estimator, problem)
    else:
        score_held_out(client, estimator, problem, groups[-1], pruning, watched)
    show_importances(estimator)
    if output:
        estimator._schema.missing_marks.extend(dialect.missing)
        estimator._schema.formats.update(formats_by_column(problem.X.names, roles))
        estimator.save(output)
        say(f"\nSaved the model, fitted on every row, to {output} ({filesize.decimal(output.stat().st_size)})")
    else:
        say("\nPass -o FILE to save the model")
