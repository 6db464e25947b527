"""`arraytree fit`: train on a file or a folder, report scores, and save the model."""

import sys
import time
from contextlib import redirect_stdout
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
from .evaluation import show_evaluation, write_json
from .labelled_data import ColumnFlags, HeldOutFiles, Task, formats_by_column, read_labelled_data
from .models import ModelKind, make_estimator
from .monotone import errors_naming_the_flag, read_constraints
from .report import show_cross_validation, show_importances
from .saved_roles import save_with_roles
from .scheduler import connected, fit_on
from .scoring import (
    Refit,
    are_independent,
    check_folds,
    cross_validate,
    score_held_out,
    score_out_of_bag,
    score_test_rows,
)
from .summary import ColumnSummary

_REGRESSION_LOSSES = ", ".join(REGRESSION_LOSSES)
_LOSSES_WITH_ALPHA = [name for name, objective in OBJECTIVES.items() if objective.parameter == "alpha"]


def _parameter(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Model parameters", show_default=False)


def _count_leaves(estimator: TreeModel) -> int:
    return sum(tree.n_leaves for tree in estimator._trees())


def fit(
    context: typer.Context,
    file: options.File,
    target: Annotated[
        list[str] | None,
        typer.Option(help="The column to predict. Repeat it for several targets.", show_default="the last column"),
    ] = None,
    model: Annotated[
        ModelKind | None,
        typer.Option(help="The kind of model to train.", show_default="forest, unless other flags imply another"),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the model to this file.")] = None,
    task: options.TaskFlag = Task.AUTO,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    weight: Annotated[str | None, typer.Option(help="A column of sample weights.")] = None,
    offset: options.Offset = None,
    qid: options.Qid = None,
    test: Annotated[Path | None, typer.Option(help="Report scores on this test set.")] = None,
    folds: Annotated[
        int | None, typer.Option(help="Report scores from cross-validation with this many folds.", min=2)
    ] = None,
    as_json: options.Json = False,
    prune_on: Annotated[
        Path | None, typer.Option(help="Prune the splits that do not reduce the error on this validation set.")
    ] = None,
    validation: Annotated[
        Path | None, typer.Option(help="For boosting: a validation set for early stopping. The best round is kept.")
    ] = None,
    n_estimators: Annotated[int | None, _parameter("The number of trees in a forest, or of boosting rounds.")] = None,
    loss: Annotated[
        str | None,
        _parameter(f"For boosting: log_loss or exponential in classification; {_REGRESSION_LOSSES} in regression."),
    ] = None,
    alpha: Annotated[
        list[float] | None,
        _parameter("The quantile of the huber or quantile loss (default 0.9). Repeat it for several quantiles."),
    ] = None,
    tweedie_power: Annotated[
        float | None, _parameter("The power of the tweedie loss, between 1 and 2 (default 1.5).")
    ] = None,
    quantile: options.Quantile = None,
    ndcg_at: Annotated[
        int | None, _parameter("For a ranker: the number of top positions that NDCG counts (default 10).")
    ] = None,
    monotone: Annotated[
        list[str] | None,
        _parameter("A monotonic constraint: COLUMN=+ for increasing, COLUMN=- for decreasing. May be repeated."),
    ] = None,
    interaction_cst: Annotated[
        list[str] | None,
        _parameter(
            "For boosting: a group of features that may interact, as a,b,c. May be repeated. "
            "It also takes pairwise or no_interactions."
        ),
    ] = None,
    learning_rate: Annotated[float | None, _parameter("For boosting: the factor that shrinks each tree.")] = None,
    grow_policy: Annotated[
        str | None, _parameter("For boosting: the shape of the trees, depthwise, symmetric or mixed.")
    ] = None,
    path_smooth: Annotated[
        float | None,
        _parameter("For boosting: how strongly a leaf is smoothed towards its parent, as a number of rows."),
    ] = None,
    random_strength: Annotated[
        float | None, _parameter("For boosting: the amount of random noise added to the scores of splits.")
    ] = None,
    subsample: Annotated[
        float | None, _parameter("For boosting: the fraction of the rows sampled for each round.")
    ] = None,
    colsample_bytree: Annotated[
        float | None, _parameter("For boosting: the fraction of the features sampled for each tree.")
    ] = None,
    min_child_weight: Annotated[
        float | None, _parameter("For boosting: the minimum sum of hessians in a leaf.")
    ] = None,
    l1_regularization: Annotated[float | None, _parameter("For boosting: the L1 penalty on leaf values.")] = None,
    l2_regularization: Annotated[float | None, _parameter("For boosting: the L2 penalty on leaf values.")] = None,
    n_iter_no_change: Annotated[
        int | None, _parameter("With --validation: stop after this many rounds without improvement.")
    ] = None,
    criterion: Annotated[
        str | None,
        _parameter(
            "The split criterion: gini, entropy, squared_error, absolute_error or poisson. "
            "For id3 it is gain or gain_ratio."
        ),
    ] = None,
    splitter: Annotated[str | None, _parameter("For a tree: best or random thresholds.")] = None,
    max_depth: Annotated[
        str | None, _parameter("The maximum depth of a tree. By default only boosting has a limit.")
    ] = None,
    max_leaf_nodes: Annotated[
        str | None, _parameter("The maximum number of leaves in a tree, which then grows best first.")
    ] = None,
    min_samples_split: Annotated[
        str | None, _parameter("The number or fraction of rows needed to split a node (default 2).")
    ] = None,
    min_samples_leaf: Annotated[str | None, _parameter("The minimum number or fraction of rows in a leaf.")] = None,
    min_weight_fraction_leaf: Annotated[
        float | None, _parameter("The minimum fraction of the total sample weight in a leaf.")
    ] = None,
    min_impurity_decrease: Annotated[
        float | None, _parameter("The minimum decrease in impurity that a split must give.")
    ] = None,
    min_impurity_split: Annotated[float | None, _parameter("A node whose impurity is below this is not split.")] = None,
    min_loss_decrease: Annotated[
        float | None, _parameter("The minimum decrease in weight times impurity that a split must give.")
    ] = None,
    min_gain: Annotated[
        float | None, _parameter("For id3: the minimum information gain (in bits) or gain ratio of a split.")
    ] = None,
    categorical_split: Annotated[
        str | None, _parameter("For a tree: how to split a categorical feature, subset, one_vs_rest or multiway.")
    ] = None,
    prune: Annotated[
        str | None,
        _parameter(
            "The alpha of cost-complexity pruning, or cv to choose it by cross-validation. none leaves c45 unpruned.",
            "--prune",
            "--ccp-alpha",
        ),
    ] = None,
    ccp_risk: Annotated[str | None, _parameter("The risk that --prune minimises: impurity or error.")] = None,
    cv: Annotated[int | None, _parameter("The number of folds for --prune cv (default 10).")] = None,
    confidence: Annotated[
        float | None,
        _parameter("For c45: the confidence factor of its pruning (default 0.25). A lower one prunes more."),
    ] = None,
    subtree_raising: Annotated[
        bool | None,
        _parameter(
            "For c45: whether pruning may raise subtrees (default on).", "--subtree-raising/--no-subtree-raising"
        ),
    ] = None,
    max_features: Annotated[
        str | None, _parameter("The features considered at each split: a number, a fraction, sqrt, log2 or none.")
    ] = None,
    max_samples: Annotated[
        str | None, _parameter("For a forest: the number or fraction of rows drawn for each tree.")
    ] = None,
    bootstrap: Annotated[
        bool | None,
        _parameter(
            "Whether trees grow on bootstrap samples. It is on for forest, and off for extra-trees.",
            "--bootstrap/--no-bootstrap",
        ),
    ] = None,
    class_weight: Annotated[
        str | None, _parameter("Weight the classes by inverse frequency: balanced or balanced_subsample.")
    ] = None,
    max_bins: Annotated[
        str | None, _parameter("The maximum number of bins for a feature, auto, or none for exact splits.")
    ] = None,
    random_state: Annotated[int, _parameter("The random seed (default 0).", "--random-state", "--seed")] = 0,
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
    standard_output = sys.stdout
    if as_json:
        context.with_resource(redirect_stdout(sys.stderr))
    implied = {
        ModelKind.TREE: prune or prune_on,
        ModelKind.RANKER: qid,
        ModelKind.BOOSTING: validation or offset,
        ModelKind.QUANTILE_FOREST: quantile,
    }
    model = model or next((kind for kind, needed in implied.items() if needed), ModelKind.FOREST)
    boosted = model in (ModelKind.BOOSTING, ModelKind.RANKER)
    if boosted and (prune or prune_on):
        raise ValueError("a boosted model cannot be pruned; pass --validation FILE to keep its best round")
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

    flags["monotonic_cst"] = read_constraints(monotone, training_files, training.X.names) if monotone else None
    estimator = make_estimator(model, roles.classification, flags)
    estimator.set_params(categorical_features=roles.categorical or "from_dtype", verbose=int(prune != "cv"))
    groups: list[RowGroups] = []

    def choose_scoring(row_groups: RowGroups) -> None:
        """The fit calls this once it has binned the rows."""
        groups.append(row_groups)
        if folds:
            check_folds(folds, row_groups)
        bagged = getattr(estimator, "bootstrap", False) and not hasattr(estimator, "default_quantiles")
        if bagged and not pruning_data and not test_data:
            estimator.set_params(oob_score=are_independent(row_groups))

    estimator._report_groups = None if test_data and not folds else choose_scoring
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
    with errors_naming_the_flag():
        fit_on(client, estimator, training._replace(X=summary.observing(training.X, announce)), validation_arguments)
    say(f"Fitted a {type(estimator).__name__} in {time.perf_counter() - started:.1f} s")
    if hasattr(estimator, "cv_results_"):
        show_cross_validation(estimator)
    if validation:
        objective = estimator._model.objective
        best_score = estimator.validation_score_[-1] * objective.metric_factor / objective.score_factor
        best = f"validation {objective.metric} of {best_score:#.5g}"
        say(f"Kept {estimator.n_estimators_:,} rounds, with the lowest {best} on {validation}")
    elif boosted and n_estimators is None:
        say(f"Chose {estimator.n_estimators_:,} rounds automatically; pass --n-estimators to set the number")
    pruning = pruning_data.labelled_data(estimator._schema).loaded() if pruning_data else None
    if pruning:
        grown, estimator = estimator, estimator.pruned_on(pruning.X, pruning.y, pruning.weights)
        sizes = f"from {_count_leaves(grown):,} leaves to {_count_leaves(estimator):,}"
        say(f"Pruned on the {pruning.rows:,} rows of {prune_on}, {sizes}")
    if hasattr(estimator, "tree_"):
        say(f"The tree has {_count_leaves(estimator):,} leaves and a depth of {estimator.get_depth()}")

    evaluations = []
    if getattr(estimator, "oob_score", False):  # with --folds too, so that the saved model is the same
        evaluations = [score_out_of_bag(estimator, training)]
    if folds or not (evaluations or test_data):
        refit = Refit(client, estimator, training, groups[-1], pruning, validation_arguments)
        evaluations = [cross_validate(refit, folds) if folds else score_held_out(refit)]
    if test_data:
        evaluations.append(score_test_rows(estimator, training, test_data.labelled_data(estimator._schema), test))
    for evaluation in evaluations:
        show_evaluation(evaluation)
    show_importances(estimator)
    if output:
        estimator._schema.missing_marks.extend(dialect.missing)
        estimator._schema.formats.update(formats_by_column(training.X.names, roles))
        save_with_roles(estimator, roles, output)
        say(f"\nSaved the model, fitted on every row, to {output} ({filesize.decimal(output.stat().st_size)})")
    else:
        say("\nPass -o FILE to save the model")
    if as_json:
        write_json(evaluations, standard_output)
