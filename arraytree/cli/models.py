"""From `--model` and the flags of its parameters to an estimator."""

import contextlib
import csv
from enum import StrEnum
from pathlib import Path
from typing import Any

from ..estimators import forest, gradient_boosting, quantile_forest, quinlan, ranker, tree
from ..estimators.base import TreeModel
from ..kernels.objectives import REGRESSION_LOSSES


class ModelKind(StrEnum):
    TREE = "tree"
    FOREST = "forest"
    EXTRA_TREES = "extra-trees"
    QUANTILE_FOREST = "quantile-forest"
    QUANTILE_EXTRA_TREES = "quantile-extra-trees"
    ID3 = "id3"
    C45 = "c45"
    BOOSTING = "boosting"
    RANKER = "ranker"


# (regressor, classifier)
_ESTIMATORS: dict[ModelKind, tuple[type[TreeModel] | None, type[TreeModel] | None]] = {
    ModelKind.TREE: (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier),
    ModelKind.FOREST: (forest.RandomForestRegressor, forest.RandomForestClassifier),
    ModelKind.EXTRA_TREES: (forest.ExtraTreesRegressor, forest.ExtraTreesClassifier),
    ModelKind.QUANTILE_FOREST: (quantile_forest.RandomForestQuantileRegressor, None),
    ModelKind.QUANTILE_EXTRA_TREES: (quantile_forest.ExtraTreesQuantileRegressor, None),
    ModelKind.RANKER: (ranker.GradientBoostingRanker, None),
    ModelKind.ID3: (None, quinlan.ID3Classifier),
    ModelKind.C45: (None, quinlan.C45Classifier),
    ModelKind.BOOSTING: (gradient_boosting.GradientBoostingRegressor, gradient_boosting.GradientBoostingClassifier),
}


def _literal(value: Any) -> Any:
    """Parse a flag's text as an int, a float or None. Any other word is returned as it is."""
    if isinstance(value, str):
        for number in (int, float):
            with contextlib.suppress(ValueError):
                return number(value)
        return None if value.lower() == "none" else value
    return value


def make_estimator(model: ModelKind, classification: bool, flags: dict[str, Any]) -> TreeModel:
    """Build the estimator from those of the command's `flags` that were given and name an estimator's parameter."""
    available = {kind: pair[classification] for kind, pair in _ESTIMATORS.items()}
    if (estimator_class := available[model]) is None:
        if classification:
            raise ValueError(f"--model {model} is a regressor; if the target is numeric, pass --task regression")
        raise ValueError(f"--model {model} is a classifier; pass --task classification, or --model tree for regression")
    estimator = estimator_class()
    known = {name for pair in _ESTIMATORS.values() for kind in pair if kind for name in kind().get_params()}
    given = {name: _literal(value) for name, value in flags.items() if name in known and value is not None}
    if groups := given.get("interaction_cst"):
        given["interaction_cst"] = (
            groups[0] if groups in (["pairwise"], ["no_interactions"]) else list(csv.reader(groups))
        )
    given |= {name: given[name][0] for name in ("alpha", "default_quantiles") if len(given.get(name, ())) == 1}
    given.pop("prune", None)  # the flag means more than C4.5's parameter of that name
    prune = flags["prune"]
    for name in given.keys() - estimator.get_params().keys():
        kinds = [kind for kind, other in available.items() if other and name in other().get_params()]
        advice = f"; it is for --model {' or '.join(kinds)}" if kinds else ""
        flag = name.replace("default_quantiles", "quantile").replace("monotonic_cst", "monotone").replace("_", "-")
        raise ValueError(f"--{flag} does not apply to a {type(estimator).__name__}{advice}")
    if classification and given.get("loss") in REGRESSION_LOSSES:
        raise ValueError(f"--loss {given['loss']} is for regression; if the target is numeric, pass --task regression")
    if prune == "none" and model == ModelKind.C45:
        return estimator.set_params(**given, prune=False)
    if prune not in (None, "none"):
        if prune != "cv" and not (isinstance(alpha := _literal(prune), int | float) and alpha >= 0):
            raise ValueError(f"--prune takes cv, a ccp_alpha of 0 or more, or none, not {prune!r}")
        given["ccp_alpha"] = _literal(prune)
    return estimator.set_params(**given)


def check_offset(estimator: TreeModel, path: Path, offset: list[str] | None) -> None:
    if bool(offset) != estimator._model.takes_offset:
        advice = "without an offset; leave --offset out" if offset else "with an offset; name its column with --offset"
        raise ValueError(f"{path} was fitted {advice}")


def set_quantiles(estimator: TreeModel, path: Path, quantiles: list[float] | None) -> None:
    """Make a saved quantile forest predict those of `--quantile`."""
    if quantiles:
        if not estimator._model.training_leaves:
            raise ValueError(f"--quantile is for a quantile forest, but {path} is not one; leave it out")
        estimator.set_params(default_quantiles=quantiles if quantiles[1:] else quantiles[0])
