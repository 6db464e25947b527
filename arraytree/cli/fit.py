"""`arraytree fit`: train on a file or a folder, report scores, and save the model."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import filesize

from ..data.inputs import as_input
from ..estimators.base import TreeModel
from ..io.atomic import check_writable
from ..io.files import Files, files_under
from ..kernels.objectives import OBJECTIVES, REGRESSION_LOSSES
from ..train.holdout import RowGroups
from . import options
from .console import say
from .labelled_data import ColumnFlags, HeldOutFiles, Task, formats_by_column, read_labelled_data
from .models import ModelKind, make_estimator
from .report import show_cross_validation, show_importances
from .scheduler import connected, fit_on
from .scoring import are_independent, score_held_out, score_on, score_out_of_bag
from .summary import ColumnSummary

_LOSSES_WITH_ALPHA = [name for name, objective in OBJECTIVES.items() if objective.parameter == "alpha"]


def _parameter(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Model parameters", show_default=False)


def _count_leaves(estimator: TreeModel) -> int:
    return sum(tree.n_leaves for tree in estimator._trees())


def fit(
    context: typer.Context,
    file: options.File,
    target: Annotated[
        list[str] | None, typer.Option(help="The column to predict. May be repeated.", show_default="the last")
    ] = None,
    model: Annotated[
        ModelKind | None,
        typer.Option(help="What to train.", show_default="forest, or what the other flags need"),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the model here.")] = None,
    task: options.TaskFlag = Task.AUTO,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    weight: Annotated[str | None, typer.Option(help="A column of row weights.")] = None,
    offset: options.Offset = None,
    qid: Annotated[str | None, typer.Option(help="For a ranker: the column of each row's query.")] = None,
    test: Annotated[Path | None, typer.Option(help="Score on this file.")] = None,
    prune_on: Annotated[Path | None, typer.Option(help="Prune the splits that do not help on this file.")] = None,
    validation: Annotated[
        Path | None, typer.Option(help="For boosting: keep the round that is best on this file.")
    ] = None,
    n_estimators: Annotated[int | None, _parameter("Trees in a forest, or rounds of boosting.")] = None,
    loss: Annotated[
        str | None,
        _parameter(f"For boosting: log_loss or exponential; in regression, {', '.join(REGRESSION_LOSSES)}."),
    ] = None,
    alpha: Annotated[
        list[float] | None, _parameter("The quantile of the losses huber and quantile: 0.9. May be repeated.")
    ] = None,
    tweedie_power: Annotated[float | None, _parameter("For the loss tweedie, between 1 and 2: 1.5.")] = None,
    quantile: options.Quantile = None,
    ndcg_at: Annotated[int | None, _parameter("For a ranker: the top ranks that NDCG counts: 10.")] = None,
    interaction_cst: Annotated[
        list[str] | None,
        _parameter("For boosting: columns that may interact, as a,b,c. May be repeated. Or pairwise, no_interactions."),
    ] = None,
    learning_rate: Annotated[float | None, _parameter("For boosting: the factor that shrinks each tree.")] = None,
    grow_policy: Annotated[str | None, _parameter("For boosting: depthwise, symmetric or mixed.")] = None,
    path_smooth: Annotated[float | None, _parameter("For boosting: rows that pull a leaf to its parent.")] = None,
    random_strength: Annotated[float | None, _parameter("For boosting: the noise in choosing splits.")] = None,
    subsample: Annotated[float | None, _parameter("For boosting: the fraction of rows in each round.")] = None,
    colsample_bytree: Annotated[float | None, _parameter("For boosting: the fraction of columns per tree.")] = None,
    min_child_weight: Annotated[float | None, _parameter("For boosting: a leaf's minimum sum of hessians.")] = None,
    l1_regularization: Annotated[float | None, _parameter("For boosting: the L1 penalty on leaf values.")] = None,
    l2_regularization: Annotated[float | None, _parameter("For boosting: the L2 penalty on leaf values.")] = None,
    n_iter_no_change: Annotated[
        int | None, _parameter("With --validation: stop after this many rounds without improvement.")
    ] = None,
    criterion: Annotated[
        str | None, _parameter("gini, entropy, squared_error, absolute_error or poisson; for id3, gain or gain_ratio.")
    ] = None,
    splitter: Annotated[str | None, _parameter("For a tree: best or random.")] = None,
    max_depth: Annotated[str | None, _parameter("The maximum depth. By default only boosting has one.")] = None,
    max_leaf_nodes: Annotated[str | None, _parameter("Grow best first, to this many leaves.")] = None,
    min_samples_split: Annotated[str | None, _parameter("Rows needed to split a node, or a fraction: 2.")] = None,
    min_samples_leaf: Annotated[str | None, _parameter("The minimum rows in a leaf, or a fraction.")] = None,
    min_weight_fraction_leaf: Annotated[float | None, _parameter("A leaf's minimum fraction of the weight.")] = None,
    min_impurity_decrease: Annotated[float | None, _parameter("A split's minimum decrease in impurity.")] = None,
    min_impurity_split: Annotated[float | None, _parameter("A node of lower impurity is not split.")] = None,
    min_loss_decrease: Annotated[float | None, _parameter("A split's minimum drop in weight * impurity.")] = None,
    min_gain: Annotated[float | None, _parameter("For id3: a split's minimum gain (bits) or gain ratio.")] = None,
    categorical_split: Annotated[str | None, _parameter("For a tree: subset, one_vs_rest or multiway.")] = None,
    prune: Annotated[
        str | None,
        _parameter("A cost for each leaf, or cv to choose it. none leaves c45 unpruned.", "--prune", "--ccp-alpha"),
    ] = None,
    ccp_risk: Annotated[str | None, _parameter("The risk that --prune minimises: impurity or error.")] = None,
    cv: Annotated[int | None, _parameter("The folds of --prune cv: 10.")] = None,
    confidence: Annotated[float | None, _parameter("For c45: pruning confidence, 0.25. Lower prunes more.")] = None,
    subtree_raising: Annotated[
        bool | None, _parameter("For c45: on.", "--subtree-raising/--no-subtree-raising")
    ] = None,
    max_features: Annotated[
        str | None, _parameter("Columns tried per node: a count, a fraction, sqrt, log2 or none.")
    ] = None,
    max_samples: Annotated[str | None, _parameter("Rows drawn per tree: a count or a fraction.")] = None,
    bootstrap: Annotated[
        bool | None, _parameter("On for forest, off for extra-trees.", "--bootstrap/--no-bootstrap")
    ] = None,
    class_weight: Annotated[str | None, _parameter("balanced or balanced_subsample.")] = None,
    max_bins: Annotated[str | None, _parameter("Bins per column: a count, auto, or none for exact.")] = None,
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
    flags = locals().copy() | {"default_quantiles": quantile}
    implied = {
        ModelKind.TREE: prune or prune_on,
        ModelKind.RANKER: qid,
        ModelKind.BOOSTING: validation or offset,
        ModelKind.QUANTILE_FOREST: quantile,
    }
    model = model or next((kind for kind, needed in implied.items() if needed), ModelKind.FOREST)
    boosted = model in (ModelKind.BOOSTING, ModelKind.RANKER)
    if boosted and (prune or prune_on):
        raise ValueError("boosting is not pruned; pass --validation FILE to keep its best round")
    if validation and not boosted:
        raise ValueError("--validation is for --model boosting; --test FILE scores any model")
    if offset and not boosted:
        raise ValueError("--offset is for --model boosting")
    if bool(qid) != (model == ModelKind.RANKER):
        raise ValueError("--model ranker and --qid COLUMN go together")
    if tweedie_power is not None and loss != "tweedie":
        raise ValueError("--tweedie-power goes with --loss tweedie")
    if alpha is not None and loss not in _LOSSES_WITH_ALPHA:
        raise ValueError(f"--alpha goes with --loss {' or --loss '.join(_LOSSES_WITH_ALPHA)}")
    if n_iter_no_change and not validation:
        raise ValueError("--n-iter-no-change needs --validation FILE")
    if output:
        check_writable(output, *files_under(file, test, prune_on, validation))
    dialect = options.dialect(encoding, delimiter, decimal, missing, date_format, skip_rows)
    client = context.with_resource(connected(scheduler))
    training_files = Files(file, dialect)
    columns = ColumnFlags(target or (), weight, offset or (), qid, ignore, categorical)
    training, roles = read_labelled_data(training_files, columns, task)
    test_files, pruning_files, validation_files = (
        Files(path, dialect) if path else None for path in (test, prune_on, validation)
    )
    if pruning_files:
        pruning_files.load()
    test_data, pruning_data, validation_data = (
        HeldOutFiles(files, training, roles) if files else None
        for files in (test_files, pruning_files, validation_files)
    )

    estimator = make_estimator(model, roles.classification, flags)
    estimator.set_params(categorical_features=roles.categorical or "from_dtype", verbose=int(prune != "cv"))
    groups: list[RowGroups] = []

    def choose_scoring(row_groups: RowGroups) -> None:
        """The fit calls this once it has binned the rows."""
        groups.append(row_groups)
        if getattr(estimator, "bootstrap", False) and not pruning_data and not hasattr(estimator, "default_quantiles"):
            estimator.set_params(oob_score=are_independent(row_groups))

    estimator._report_groups = None if test_data else choose_scoring
    validation_arguments = {}
    if validation_data:
        rows = validation_data.labelled_data(None)
        validation_arguments = {"X_val": rows.X, "y_val": rows.y, "sample_weight_val": rows.weights}
        validation_arguments |= {f"{name}_val": values for name, values in rows.extras.items()}
    estimator._check_parameters()
    if client:
        device_text = f"the Dask cluster at {scheduler}, {len(client.nthreads()):,} workers"
    else:
        backend = estimator._backend_for(as_input(training.X))
        device_text = f"{backend.name}, {backend.threads} threads"
    summary = ColumnSummary(training.X.names, roles.categorical)

    def announce() -> None:
        say(f"Read {training.rows:,} rows and {len(training_files.names):,} columns from {file}")
        summary.show()
        kind = "ranking" if qid else "regression"
        if roles.classification:
            counts = (f"{len(set(labels.tolist())):,}" for labels in training.targets.values())
            kind = f"classification, {' and '.join(counts)} classes"
        say(f"Task: {kind}, target{'s' * (len(roles.targets) > 1)} {', '.join(map(repr, roles.targets))}")
        say(f"Device: {device_text}")

    started = time.perf_counter()
    fit_on(client, estimator, training._replace(X=summary.observing(training.X, announce)), validation_arguments)
    say(f"Fitted a {type(estimator).__name__} in {time.perf_counter() - started:.1f} s")
    if hasattr(estimator, "cv_results_"):
        show_cross_validation(estimator)
    if validation:
        objective = estimator._model.objective
        best_score = estimator.validation_score_[-1] * objective.metric_factor / objective.score_factor
        best = f"validation {objective.metric} of {best_score:#.5g}"
        say(f"Kept {estimator.n_estimators_:,} rounds, with the least {best} on {validation}")
    elif boosted and n_estimators is None:
        say(f"It took {estimator.n_estimators_:,} rounds; --n-estimators sets them, and spares the trial that chooses")
    pruning = pruning_data.labelled_data(estimator._schema).loaded() if pruning_data else None
    if pruning:
        grown, estimator = estimator, estimator.pruned_on(pruning.X, pruning.y, pruning.weights)
        sizes = f"from {_count_leaves(grown):,} leaves to {_count_leaves(estimator):,}"
        say(f"Pruned on the {pruning.rows:,} rows of {prune_on}, {sizes}")
    if hasattr(estimator, "tree_"):
        say(f"The tree has {_count_leaves(estimator):,} leaves and a depth of {estimator.get_depth()}")

    if test_data:
        score_on(f"held-out rows of {test}", estimator, training, test_data.labelled_data(estimator._schema))
    elif getattr(estimator, "oob_score", False):
        score_out_of_bag(estimator, training)
    else:
        score_held_out(client, estimator, training, groups[-1], pruning, validation_arguments)
    show_importances(estimator)
    if output:
        estimator._schema.missing_marks.extend(dialect.missing)
        estimator._schema.formats.update(formats_by_column(training.X.names, roles))
        estimator.save(output)
        say(f"\nSaved the model, fitted on every row, to {output} ({filesize.decimal(output.stat().st_size)})")
    else:
        say("\nPass -o FILE to save the model")
