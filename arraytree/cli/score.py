"""`arraytree score`: a saved model's scores on a labelled file, in one pass."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from ..data.identifiers import is_index_name, is_unnamed
from ..estimators.base import TreeModel
from ..estimators.loading import load
from ..io.files import Files
from ..kernels.warning import warn
from ..model.ensemble import Ensemble
from . import options
from .console import say
from .evaluation import Evaluation, show_evaluation, write_json
from .labelled_data import ColumnFlags, model_batches, model_names, read_extras, set_formats
from .metrics import RunningScores, predict_for_scores
from .models import check_offset, set_quantiles
from .saved_roles import SavedRoles, read_roles
from .standard_input import readable
from .targets import KnownLabels, read_numbers


def _guess_targets(model: Ensemble, files: Files, others: list[str]) -> list[str]:
    """For a model that does not name its target: the only column that has no other use, or else the last."""
    features = {files.find(name, "") for name in model.schema.names or () if files.has(name)}
    spare = [name for name in files.names if name not in features and name not in others]
    last = [name for name in files.names if name not in others][-model.targets :]
    if not model.schema.names and len(spare) >= len(model.schema.kinds) + model.targets:
        return last
    spare = [name for name in spare if not (is_index_name(name) or is_unnamed(name, int(name != files.names[0])))]
    if not model.schema.names or len(spare) < model.targets:
        raise ValueError(f"{files.path} has too few columns to hold both the model's features and its target")
    if len(spare) == model.targets:
        return spare
    if spare[-model.targets :] != last:
        raise ValueError(
            f"cannot tell which column of {files.path} is the target, among {', '.join(spare[:12])}; pass --target"
        )
    listed = ", ".join(map(repr, last))
    warn(f"the model does not name its target, so {listed} is scored; --target names another")
    return last


def _find_targets(model: Ensemble, files: Files, given: list[str], saved: list[str], others: list[str]) -> list[str]:
    """In the model's order."""
    known = saved or (model.several.names if model.several else None) or []
    if not given and known:
        return [files.find(name, "the model's target; pass --target if it has another name here") for name in known]
    targets = list(dict.fromkeys(files.columns(given, "--target"))) or _guess_targets(model, files, others)
    if len(targets) != model.targets:
        raise ValueError(f"the model predicts {model.targets} target(s), but --target names {len(targets)}")
    return known if set(known) == set(targets) else targets


def _find_columns(estimator: TreeModel, path: Path, files: Files, flags: ColumnFlags, saved: SavedRoles) -> ColumnFlags:
    """The file's names for the columns that the flags name or, without them, that the fit used."""

    def find(given: list[str], fitted: list[str], flag: str) -> list[str]:
        return files.columns(given, flag) or [files.find(name, f"the fit's {flag}") for name in fitted]

    weights = find([flags.weight] if flags.weight else [], list(filter(files.has, saved.weights)), "--weight")
    offsets = find(list(flags.offset), saved.offsets, "--offset")
    queries = find([flags.qid] if flags.qid else [], saved.queries, "--qid")
    if weights[1:] or queries[1:]:
        raise ValueError("--weight and --qid each take one column")
    check_offset(estimator, path, offsets)
    if hasattr(estimator, "ndcg_at") and not queries:
        raise ValueError(f"{path} is a ranker; name the column of query IDs with --qid")
    if queries and not hasattr(estimator, "ndcg_at"):
        raise ValueError(f"--qid is for a ranker, but {path} is not one; leave it out")
    others = weights + offsets + queries
    targets = _find_targets(estimator._model, files, list(flags.target), saved.targets, others)
    features = model_names(estimator._schema, files, targets + others)
    if reused := [name for name in targets if name in features or name in others]:
        raise ValueError(f"{reused[0]!r} is an input of the model, so it cannot be the target; check --target")
    return ColumnFlags(targets, next(iter(weights), None), offsets, next(iter(queries), None))


def _evaluate(estimator: TreeModel, files: Files, columns: ColumnFlags) -> Evaluation:
    classes = dict(zip(columns.target, estimator._model.classes_by_target, strict=True))
    labels = {name: KnownLabels(own) for name, own in classes.items() if own is not None}
    running = {name: RunningScores(estimator, own) for name, own in classes.items()}
    others = list(dict.fromkeys(filter(None, [*columns.target, columns.weight, *columns.offset, columns.qid])))
    rows = 0
    for X, batch in model_batches(estimator._schema, files, others):
        weights = read_numbers(batch, columns.weight, "weight") if columns.weight else None
        extras = read_extras(batch, list(columns.offset), columns.qid)
        qid = extras.pop("qid", None)
        for name, predicted in zip(running, predict_for_scores(estimator, X, **extras), strict=True):
            truth = labels[name].read(batch, name) if labels else read_numbers(batch, name, "target")
            running[name].add(truth, predicted, weights, qid)
        rows += len(X)
    for own in labels.values():
        own.check()
    description = f"rows of {files.path}" + f", weighted by {columns.weight!r}" * bool(columns.weight)
    return Evaluation("test", description, rows, {name: own.result() for name, own in running.items()}, {}, {})


def score(
    context: typer.Context,
    model: options.SavedModel,
    file: options.FileOrPipe,
    target: Annotated[
        list[str] | None,
        typer.Option(help="The column of true values. Repeat it for several targets.", show_default="as in the fit"),
    ] = None,
    weight: Annotated[
        str | None, typer.Option(help="A column of sample weights.", show_default="as in the fit")
    ] = None,
    offset: options.Offset = None,
    qid: options.Qid = None,
    quantile: options.Quantile = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
    n_jobs: options.Jobs = None,
    encoding: options.Encoding = "utf-8",
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
    date_format: options.DateFormat = None,
    skip_rows: options.SkipRows = 0,
) -> None:
    estimator = load(model).set_params(device=device, n_jobs=n_jobs)
    saved = read_roles(model)
    set_quantiles(estimator, model, quantile)
    missing = [*estimator._schema.missing_marks, *(missing or [])]
    dialect = options.dialect(encoding, delimiter, decimal, missing, date_format, skip_rows)
    files = Files(context.with_resource(readable(file)), dialect)
    if not estimator._schema.names and not target:
        files.require_names("name the target with --target")
    columns = _find_columns(estimator, model, files, ColumnFlags(target or (), weight, offset or (), qid), saved)
    set_formats(files, {files.find(name, ""): own for name, own in saved.formats.items() if files.has(name)})
    warnings.filterwarnings("ignore", "X has feature names")  # `model_names` has matched them by their order
    evaluation = _evaluate(estimator, files, columns)
    if as_json:
        write_json([evaluation])
        return
    say(f"Model: {type(estimator).__name__}, target{'s' * (len(columns.target) > 1)} {str(columns.target)[1:-1]}")
    show_evaluation(evaluation)
