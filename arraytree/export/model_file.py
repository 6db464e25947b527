"""The model file: safetensors with a JSON header. docs/format.md specifies it."""

import json
import os
import zlib
from numbers import Integral
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ..data.schema import CATEGORY, KINDS, Schema
from ..estimators import forest, gradient_boosting, hist_boosting, quinlan, tree
from ..estimators.allowed import check_parameters
from ..estimators.booster import Boosting
from ..estimators.out_of_bag import OUT_OF_BAG_ATTRIBUTES
from ..estimators.pruning import CV_COLUMNS
from ..estimators.rounds import CURVES
from ..io.atomic import replacing
from ..kernels.contract import MAX_BINS, MAX_CLASSES, Array
from ..model.tagged_json import tagged, tagged_labels, untagged, untagged_labels
from ..model.tensors import from_tensors, to_tensors
from ..model.tree import BINARY, BRANCHINGS, FRACTIONAL, Tree
from ..train.losses import make_loss

FORMAT_VERSION = 2
# The keys that version 2 added to the header, with the values that a file of version 1 means.
_ADDED_IN_VERSION_2: dict[str, Any] = {"formats": [], "scoring": None, "labels": None, "zoned": []}
_ADDED_IN_VERSION_2 |= {key: [] for key in ("blank", "capped", "ordinal")}
SAFE_MARGIN = 1e307  # the difference of two such margins is still finite
MAX_HEADER_BYTES = 99_990_000  # safetensors takes 100 MB, with its list of arrays
_ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        tree.DecisionTreeClassifier,
        tree.DecisionTreeRegressor,
        quinlan.ID3Classifier,
        quinlan.C45Classifier,
        forest.RandomForestClassifier,
        forest.RandomForestRegressor,
        forest.ExtraTreesClassifier,
        forest.ExtraTreesRegressor,
        gradient_boosting.GradientBoostingClassifier,
        gradient_boosting.GradientBoostingRegressor,
        hist_boosting.HistGradientBoostingClassifier,
        hist_boosting.HistGradientBoostingRegressor,
    )
}
# These say how a model is computed, not what it is. Without them, every machine writes the same file.
_NOT_SAVED = ("device", "n_jobs", "verbose")


class ModelFileError(ValueError):
    """A file is not a whole, sound arraytree model."""


def _checksum(header: dict[str, Any], tensors: dict[str, Array]) -> int:
    text = json.dumps({key: value for key, value in header.items() if key != "checksum"}, sort_keys=True)
    checksum = zlib.crc32(text.encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(f"{name} {tensors[name].dtype.str} {tensors[name].shape}".encode(), checksum)
        checksum = zlib.crc32(tensors[name].data, checksum)
    return checksum


def _saved_parameters(model: Any, kind: Any) -> dict[str, Any]:
    parameters = {name: getattr(model, name) for name in kind().get_params() if name not in _NOT_SAVED}
    if isinstance(parameters["random_state"], np.random.RandomState):
        parameters["random_state"] = None
    if callable(parameters.get("oob_score")):
        parameters["oob_score"] = True
    if callable(parameters.get("scoring")):
        del parameters["scoring"]
    if not isinstance(parameters.get("cv", 0), Integral):
        del parameters["cv"]
    for name in ("categorical_features", "monotonic_cst"):
        if np.iterable(value := parameters.get(name)) and not isinstance(value, str | tuple | dict):
            parameters[name] = list(value)
    check_parameters(parameters, kind.__name__, kind._rules)
    return {name: tagged(value) for name, value in parameters.items()}


def _seed_of(estimator: Any) -> int:
    """A tree that the user added to a forest may have none."""
    return int(estimator.random_state) if isinstance(estimator.random_state, Integral) else 0


def save(model: Any, path: str | os.PathLike[str]) -> None:
    kind = next(kind for kind in _ESTIMATORS.values() if isinstance(model, kind))
    model._check_trees()
    schema, trees = model._schema, model._trees()
    header = {
        "format_version": FORMAT_VERSION,
        "estimator": kind.__name__,
        "parameters": _saved_parameters(model, kind),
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
        "classes": tagged_labels(model.classes_) if model._has_classes else None,
        "seeds": [_seed_of(estimator) for estimator in model._members()] if model._ensemble else None,
    }
    tensors = to_tensors([tree.arrays for tree in trees])
    if isinstance(model, forest.Forest):
        tensors |= {name: np.array(vars(model)[name], ndmin=1) for name in vars(model).keys() & OUT_OF_BAG_ATTRIBUTES}
    if hasattr(model, "cv_results_"):
        tensors |= {f"cv_results_.{name}": np.array(model.cv_results_[name]) for name in CV_COLUMNS}
        tensors["ccp_alpha_"] = np.array([model.ccp_alpha_])
    if isinstance(model, Boosting):
        rounds = len(model.estimators_)
        header |= {"loss": model._loss_name, "early_stopping": model.do_early_stopping_}
        header["scoring"] = getattr(model, "_scoring_name", None)
        tensors |= {"baseline": model._baseline, "rates": np.array(model._rates[:rounds])}
        tensors |= {f"scores.{name}": scores[: rounds + 1] for name, scores in model._curves.items()}
    header["checksum"] = _checksum(header, tensors)
    text = json.dumps(header, allow_nan=False)
    if (size := len(json.dumps(text))) > MAX_HEADER_BYTES:
        raise ValueError(
            f"the model's names, categories and classes take {size / 1e6:,.0f} MB, and a model file holds "
            f"{MAX_HEADER_BYTES / 1e6:.0f} MB of them; shorten them, drop the columns of long text, or use pickle"
        )
    with replacing(path) as partial:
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
        raise ValueError("the header has unknown kinds of column")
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


def _rebuild_booster(
    model: Any,
    header: dict[str, Any],
    tensors: dict[str, Array],
    trees: list[Tree],
    schema: Schema,
    classes: Array | None,
) -> Any:
    if header["loss"] not in model._losses:
        raise ValueError(f"its loss is {header['loss']!r}")
    outputs = make_loss(header["loss"], 0.5, classes).outputs
    rounds, curves = len(trees) // outputs, [name for name in CURVES if f"scores.{name}" in tensors]
    sizes = {"baseline": outputs, "rates": rounds} | {f"scores.{name}": rounds + 1 for name in curves}
    for name, size in sizes.items():
        if (tensors[name].shape, tensors[name].dtype) != ((size,), np.float64) or len(trees) % outputs:
            raise ValueError(f"{name!r} does not match its trees")
    if not (np.isfinite(tensors["baseline"]).all() and np.isfinite(tensors["rates"]).all()):
        raise ValueError("its baseline or its rates are not finite")
    steps = zip(np.repeat(tensors["rates"], outputs).tolist(), trees, strict=True)
    reach = sum(abs(rate) * float(np.abs(tree.arrays.leaf_means).max()) for rate, tree in steps)
    if classes is not None and max(reach, np.abs(tensors["baseline"]).max()) > SAFE_MARGIN:
        raise ValueError("its margins could overflow")
    estimators = [model._tree_estimator(*pair, schema, "cpu") for pair in zip(trees, header["seeds"], strict=True)]
    model.do_early_stopping_ = bool(header["early_stopping"])
    [model._scoring_name] = _list_of([header["scoring"]], (str, type(None)), "scoring")
    return model._adopt(
        [estimators[first : first + outputs] for first in range(0, len(trees), outputs)],
        *(tensors["rates"].tolist(), tensors["baseline"], header["loss"]),
        {name: tensors[f"scores.{name}"] for name in curves},
        *(schema, classes, "cpu"),
    )


def _rebuild(header: dict[str, Any], tensors: dict[str, Array]) -> Any:
    if header["checksum"] != _checksum(header, tensors):
        raise ValueError("its checksum does not match its contents")
    if header["format_version"] == 1:
        header = header | _ADDED_IN_VERSION_2
    parameters = {name: untagged(value) for name, value in header["parameters"].items()}
    kind = _ESTIMATORS[header["estimator"]]
    check_parameters(parameters, header["estimator"], kind._rules)
    model, schema = kind(**parameters), _read_schema(header)
    classes, class_count = None, 0
    if model._has_classes:
        classes = untagged_labels(header["classes"])
        class_count = len(classes)
        if not 0 < class_count <= MAX_CLASSES:
            raise ValueError(f"it has {class_count} classes")
        if not (classes[:-1] < classes[1:]).all() or classes[0] != classes[0] or classes[0] is None:
            raise ValueError("its classes repeat, are missing or are out of order")
    if isinstance(model, Boosting):  # whose trees hold numbers
        class_count = 0
    if header["criterion"] not in (("gini", "entropy") if class_count else ("squared_error",)):
        raise ValueError(f"its criterion is {header['criterion']!r}")
    branching = header["branching"]
    if branching not in ((BINARY,) if model._ensemble else BRANCHINGS) or (branching == FRACTIONAL and not class_count):
        raise ValueError(f"its branching is {branching!r}")
    seeds = _list_of(header["seeds"], (int,), "seeds") if model._ensemble else [0]
    if not seeds or not all(0 <= seed < 2**32 for seed in seeds):
        raise ValueError("the header has malformed seeds")
    trees = [
        Tree(arrays, len(schema.kinds), class_count or 1, header["criterion"], branching)
        for arrays in from_tensors(tensors, len(seeds), schema, class_count, branching)
    ]
    if isinstance(model, Boosting):
        return _rebuild_booster(model, header, tensors, trees, schema, classes)
    if not model._ensemble:
        model._adopt(trees[0], schema, classes, "cpu")
        if "ccp_alpha_" in tensors:
            model.ccp_alpha_ = float(tensors["ccp_alpha_"].item())
            model.cv_results_ = {name: tensors[f"cv_results_.{name}"] for name in CV_COLUMNS}
        return model
    model._adopt(trees, seeds, schema, classes, "cpu")
    for name in tensors.keys() & OUT_OF_BAG_ATTRIBUTES:
        setattr(model, name, float(tensors[name].item()) if name == "oob_score_" else tensors[name])
    return model


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Raises ModelFileError if the file is cut, altered or something else."""
    with open(path, "rb"):  # the usual errors for a file that is absent or cannot be read
        pass
    try:
        with safe_open(path, framework="np") as file:
            header = json.loads((file.metadata() or {})["arraytree"])
            version = header["format_version"]
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (SafetensorError, LookupError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ModelFileError(f"{path} is not an arraytree model, or was cut or altered ({error})") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise ModelFileError(
            f"{path} has format version {version!r}, and this arraytree reads up to {FORMAT_VERSION}; upgrade it"
        )
    try:
        return _rebuild(header, tensors)
    except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        problem = f"unknown or absent {error}" if isinstance(error, KeyError) else error
        raise ModelFileError(f"{path} is damaged: {problem}") from None
