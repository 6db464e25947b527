"""The model file: safetensors with a JSON header. docs/format.md specifies it."""

import json
import os
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ..data.schema import CATEGORY, KINDS, Schema, TargetLayout
from ..io.atomic import atomic_path
from ..kernels.contract import MAX_BINS, MAX_CLASSES, Array, Result
from ..kernels.objectives import CLASSIFICATION_LOSSES, CUSTOM_LOSS, RANKING_LOSS, REGRESSION_LOSSES
from .ensemble import BOOSTER, FOREST, TREE, Ensemble
from .flat_tree import BINARY, BRANCHINGS, CLASS_CRITERIA, FRACTIONAL, REGRESSION_CRITERIA
from .quantiles import TrainingLeaves
from .tagged_json import tagged, tagged_labels, untagged, untagged_labels
from .tensors import TreeForm, from_tensors, to_tensors
from .tree import Tree

FORMAT_VERSION = 2
# The keys that version 2 added to the header, with the values that a file of version 1 means.
_ADDED_IN_VERSION_2: dict[str, Any] = {"formats": [], "scoring": None, "labels": None, "zoned": [], "recipe": {}}
_ADDED_IN_VERSION_2 |= {key: [] for key in ("blank", "capped", "ordinal")}
MAX_SAFE_RAW = 1e307  # the difference of two raw predictions of this size is still finite
MAX_HEADER_BYTES = 99_990_000  # safetensors takes 100 MB, with its list of arrays
_SCORES = "scores."  # starts the name of each array of a booster's history
_TRAINING = "training."  # and of a quantile forest's TrainingLeaves


class SavedModel(NamedTuple):
    model: Ensemble
    estimator: str  # the public class
    parameters: dict[str, Any]
    arrays: dict[str, Array]  # the estimator's other fitted attributes. A file that was read has all its arrays here


class ModelFileError(ValueError):
    """The `ValueError` that `load` raises for a file that is truncated, altered, too new, or not a model file.

    Examples
    --------
    >>> import arraytree
    >>> from pathlib import Path
    >>> _ = Path("notes.txt").write_text("This is not a model.")
    >>> try:
    ...     arraytree.load("notes.txt")
    ... except arraytree.ModelFileError:
    ...     print("refused")
    refused
    """


def _checksum(header: dict[str, Any], tensors: dict[str, Array]) -> int:
    text = json.dumps({key: value for key, value in header.items() if key != "checksum"}, sort_keys=True)
    checksum = zlib.crc32(text.encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(f"{name} {tensors[name].dtype.str} {tensors[name].shape}".encode(), checksum)
        checksum = zlib.crc32(tensors[name].data, checksum)
    return checksum


def write_model(path: str | os.PathLike[str], saved: SavedModel) -> None:
    model = saved.model
    schema, trees = model.schema, model.trees
    header = {
        "format_version": FORMAT_VERSION,
        "estimator": saved.estimator,
        "parameters": {name: tagged(value) for name, value in saved.parameters.items()},
        "criterion": trees[0].criterion,
        "branching": trees[0].branching,
        "names": schema.names,
        "kinds": schema.kinds,
        "categories": [tagged(schema.categories[column]) for column in sorted(schema.categories)],
        "missing_marks": schema.missing_marks,
        "incomplete": schema.incomplete,
        "formats": sorted(schema.formats.items()),
        "labels": schema.labels,
        "zoned": sorted(schema.zoned.items()),
        "blank": schema.blank,
        "capped": schema.capped,
        "ordinal": schema.ordinal,
        "classes": None if model.classes is None else tagged_labels(model.classes),
        "seeds": None if model.kind == TREE else model.seeds,
    }
    tensors = to_tensors([tree.arrays for tree in trees]) | saved.arrays
    if model.several:
        header["targets"] = {"slots": list(model.several.slots), "names": model.several.names}
    if model.training_leaves:
        tensors |= {_TRAINING + name: array for name, array in model.training_leaves._asdict().items()}
    header |= {key: value for key, value in (("quantiles", model.quantiles), ("offset", model.takes_offset)) if value}
    if model.kind == BOOSTER:
        header |= {"loss": model.loss, "early_stopping": model.early_stopping, "scoring": model.metric}
        header["recipe"] = {name: tagged(value) for name, value in model.recipe.items()}
        tensors |= {"baseline": model.baseline, "rates": np.array(model.learning_rates)}
        tensors |= {_SCORES + name: scores for name, scores in model.history.items()}
    if model.evals_result:
        by_set = [*model.evals_result.values()]
        header["evals"] = {"sets": [*model.evals_result], "metrics": [*by_set[0]]}
        tensors["evals"] = np.array([[*by_metric.values()] for by_metric in by_set])
    header["checksum"] = _checksum(header, tensors)
    text = json.dumps(header, allow_nan=False)
    if (size := len(json.dumps(text))) > MAX_HEADER_BYTES:
        raise ValueError(
            f"the model's names, categories and classes take {size / 1e6:,.0f} MB, and a model file holds "
            f"{MAX_HEADER_BYTES / 1e6:.0f} MB of them; shorten them, drop the columns of long text, or use pickle"
        )
    with atomic_path(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode
        try:
            # One key only: safetensors writes several in an order that differs from run to run.
            save_file(tensors, partial, {"arraytree": text})
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from None
        partial.chmod(mode)  # safetensors makes its files private, whatever the umask


def _list_of(values: Any, kinds: tuple[type, ...], what: str) -> list[Any]:
    if not isinstance(values, list) or len({type(value) for value in values} - set(kinds)):
        raise ValueError(f"the header has malformed {what}")
    return values


def _read_schema(header: dict[str, Any]) -> Schema:
    names, kinds = header["names"], _list_of(header["kinds"], (str,), "kinds")
    if not kinds or set(kinds) - set(KINDS):
        raise ValueError("the header has unknown feature types")
    if names is not None and not len(set(_list_of(names, (str,), "names"))) == len(names) == len(kinds):
        raise ValueError("the header does not name each column once")
    columns = [column for column, kind in enumerate(kinds) if kind == CATEGORY]
    categories = dict(zip(columns, untagged(header["categories"]), strict=True))
    for values in categories.values():
        allowed = (type(values[0]),) if values and isinstance(values[0], str | bool) else (int, float)
        if not len(set(_list_of(values, allowed, "categories"))) == len(values) <= MAX_BINS:
            raise ValueError("a column's categories repeat, or are too many")
        if any(value != value or (type(value) is int and not -(2**63) <= value < 2**64) for value in values):
            raise ValueError("a column has a category that no table can hold")
    marks = _list_of(header["missing_marks"], (str,), "missing marks")
    labels = header["labels"]
    if labels is not None and not len(set(_list_of(labels, (int,), "labels"))) == len(labels) == len(kinds):
        raise ValueError("the header does not label each column once")
    lists = {key: header[key] for key in ("incomplete", "blank", "capped", "ordinal")}
    formats, zoned = (dict(_list_of(header[key], (list,), key)) for key in ("formats", "zoned"))
    for key, columns in (lists | {"formats": list(formats), "zoned": list(zoned)}).items():
        if not all(0 <= column < len(kinds) for column in _list_of(columns, (int,), f"{key} columns")):
            raise ValueError(f"the header has unknown {key} columns")
    if not categories.keys() >= set(lists["ordinal"]):
        raise ValueError("the header has ordinal columns without categories")
    _list_of([text for entries in formats.values() for text in entries.values()], (str,), "formats")
    _list_of(list(zoned.values()), (bool,), "zones")
    return Schema(names, kinds, categories, marks, formats=formats, labels=labels, zoned=zoned, **lists)


def _read_targets(header: dict[str, Any]) -> TargetLayout | None:
    if "targets" not in header:
        return None
    slots, names = _list_of(header["targets"]["slots"], (int,), "targets"), header["targets"]["names"]
    named = names is None or len(set(_list_of(names, (str,), "target names"))) == len(names) == len(slots)
    if not (named and len(slots) > 1 and min(slots) > 0 and sum(slots) <= MAX_CLASSES):
        raise ValueError("the header has malformed targets")
    return TargetLayout(tuple(slots), names)


def _read_classes(header: dict[str, Any], several: TargetLayout | None) -> Array | None:
    if header["classes"] is None:
        if several and max(several.slots) > 1:
            raise ValueError("its targets are for classification, but it lists no classes")
        return None
    classes = untagged_labels(header["classes"])
    if not 0 < len(classes) <= MAX_CLASSES or (several and len(classes) != sum(several.slots)):
        raise ValueError(f"it has {len(classes)} classes")
    for own in several.split(classes) if several else [classes]:
        if not (own[:-1] < own[1:]).all() or own[0] != own[0] or own[0] is None:
            raise ValueError("its classes repeat, are missing or are out of order")
    return classes


def _read_trees(header: dict[str, Any], tensors: dict[str, Array], model: Ensemble) -> list[Tree]:
    criterion, branching, several = header["criterion"], header["branching"], model.several
    classes = 0 if model.classes is None or model.kind == BOOSTER else len(model.classes)  # a booster's are regression
    if criterion not in (CLASS_CRITERIA if classes else REGRESSION_CRITERIA[: 1 if model.kind == BOOSTER else None]):
        raise ValueError(f"its criterion is {criterion!r}")
    slots = several.slots if several else (classes or 1,)
    stores_nodes = bool(several) or criterion in REGRESSION_CRITERIA[1:]
    multiway = model.kind == TREE and not stores_nodes
    if branching not in (BRANCHINGS if multiway else (BINARY,)) or (branching == FRACTIONAL and not classes):
        raise ValueError(f"its branching is {branching!r}")
    form = TreeForm(branching, 0, sum(slots)) if stores_nodes else TreeForm(branching, classes, 0)
    return [
        Tree(arrays, len(model.schema.kinds), slots, criterion, branching)
        for arrays in from_tensors(tensors, len(model.seeds) or 1, model.schema, form)
    ]


def _read_evals(header: dict[str, Any], tensors: dict[str, Array], rounds: int) -> dict[str, dict[str, Array]]:
    if "evals" not in header:
        return {}
    sets, metrics = (_list_of(header["evals"][key], (str,), "evals") for key in ("sets", "metrics"))
    values = tensors["evals"]
    if values.dtype != np.float64 or values.ndim != 3 or values.shape[2] < rounds or not values.size:
        raise ValueError("'evals' does not match its trees")
    return {name: dict(zip(metrics, own, strict=True)) for name, own in zip(sets, values, strict=True)}


def _read_boosting(model: Ensemble, header: dict[str, Any], tensors: dict[str, Array]) -> None:
    """Give the model the fields that only a booster has."""
    regression = model.classes is None
    if header["loss"] not in (
        CUSTOM_LOSS,
        *((*REGRESSION_LOSSES, RANKING_LOSS) if regression else CLASSIFICATION_LOSSES),
    ):
        raise ValueError(f"its loss is {header['loss']!r}")
    model.loss, model.quantiles = header["loss"], _list_of(header.get("quantiles", []), (float,), "quantiles")
    if (model.quantiles and (model.several or model.loss != "quantile")) or (model.several and not regression):
        raise ValueError("its outputs do not match its loss")
    [model.takes_offset] = _list_of([header.get("offset", False)], (bool,), "offset")
    outputs, per_round = model.objective.outputs, model.objective.trees
    rounds = len(model.trees) // per_round
    histories = [name for name in tensors if name.startswith(_SCORES)]
    for name, size in ({"baseline": outputs, "rates": rounds} | dict.fromkeys(histories, rounds + 1)).items():
        if (tensors[name].shape, tensors[name].dtype) != ((size,), np.float64) or len(model.trees) % per_round:
            raise ValueError(f"{name!r} does not match its trees")
    if not (np.isfinite(tensors["baseline"]).all() and np.isfinite(tensors["rates"]).all()):
        raise ValueError("its baseline or its learning rates are not finite")
    model.baseline, model.learning_rates = tensors["baseline"], tensors["rates"].tolist()
    model.history = {name.removeprefix(_SCORES): tensors[name] for name in histories}
    model.evals_result = _read_evals(header, tensors, rounds)
    model.early_stopping = bool(header["early_stopping"])
    model.recipe = {name: untagged(value) for name, value in header["recipe"].items()}
    [model.metric] = _list_of([header["scoring"]], (str, type(None)), "scoring")
    rated = zip(model.tree_rates, model.trees, strict=True)
    largest_sum = sum(abs(rate) * float(np.abs(tree.arrays.leaf_means).max()) for rate, tree in rated)
    if model.classes is not None and max(largest_sum, np.abs(model.baseline).max()) > MAX_SAFE_RAW:
        raise ValueError("its raw predictions could overflow")


def _rebuild(header: dict[str, Any], tensors: dict[str, Array]) -> SavedModel:
    if header["checksum"] != _checksum(header, tensors):
        raise ValueError("its checksum does not match its contents")
    if header["format_version"] == 1:
        header = header | _ADDED_IN_VERSION_2
    kind = BOOSTER if "loss" in header else TREE if header["seeds"] is None else FOREST
    several = _read_targets(header)
    seeds = [] if kind == TREE else _list_of(header["seeds"], (int,), "seeds")
    if kind != TREE and not (seeds and all(0 <= seed < 2**32 for seed in seeds)):
        raise ValueError("the header has malformed seeds")
    model = Ensemble(kind, header["estimator"], _read_schema(header), _read_classes(header, several), [], seeds)
    model.several = several
    model.trees = _read_trees(header, tensors, model)
    if any(name.startswith(_TRAINING) for name in tensors):
        model.training_leaves = TrainingLeaves(*(tensors[_TRAINING + name] for name in TrainingLeaves._fields))
        model.training_leaves.check(model.trees)
    if kind == BOOSTER:
        _read_boosting(model, header, tensors)
    parameters = {name: untagged(value) for name, value in header["parameters"].items()}
    return SavedModel(model, header["estimator"], parameters, tensors)


def read_model(path: str | os.PathLike[str], restore: Callable[[SavedModel], Result]) -> Result:
    """What `restore` makes of the file. If that fails too, the file counts as damaged."""
    with open(path, "rb"):  # the usual errors for a file that is absent or cannot be read
        pass
    try:
        with safe_open(path, framework="np") as file:
            header = json.loads((file.metadata() or {})["arraytree"])
            version = header["format_version"]
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (SafetensorError, LookupError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ModelFileError(f"{path} is not an arraytree model, or was truncated or altered ({error})") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise ModelFileError(
            f"{path} has format version {version!r}, and this arraytree reads up to {FORMAT_VERSION}; upgrade it"
        )
    try:
        return restore(_rebuild(header, tensors))
    except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        problem = f"unknown or absent {error}" if isinstance(error, KeyError) else error
        raise ModelFileError(f"{path} is damaged: {problem}") from None
