"""From `--model` and the flags of its parameters to an estimator."""

import contextlib
from enum import StrEnum
from typing import Any

from ..estimators import forest, gradient_boosting, quinlan, tree
from ..kernels.objectives import REGRESSION_LOSSES


class Model(StrEnum):
    TREE = "tree"
    FOREST = "forest"
    EXTRA_TREES = "extra-trees"
    ID3 = "id3"
    C45 = "c45"
    BOOSTING = "boosting"


# For numbers, and for classes.
_ESTIMATORS: dict[Model, tuple[Any, Any]] = {
    Model.TREE: (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier),
    Model.FOREST: (forest.RandomForestRegressor, forest.RandomForestClassifier),
    Model.EXTRA_TREES: (forest.ExtraTreesRegressor, forest.ExtraTreesClassifier),
    Model.ID3: (None, quinlan.ID3Classifier),
    Model.C45: (None, quinlan.C45Classifier),
    Model.BOOSTING: (gradient_boosting.GradientBoostingRegressor, gradient_boosting.GradientBoostingClassifier),
}


def _literal(value: Any) -> Any:
    """A flag that may be an int, a float, none or a word, as Python has it."""
    if isinstance(value, str):
        for number in (int, float):
            with contextlib.suppress(ValueError):
                return number(value)
        return None if value.lower() == "none" else value
    return value


def make_estimator(model: Model, classes: bool, flags: dict[str, Any]) -> Any:
    """Of the command's `flags`, it takes those that were given and are named as some estimator's parameter."""
    if _ESTIMATORS[model][classes] is None:
        raise ValueError(f"--model {model} predicts classes; pass --task classification, or --model tree for numbers")
    estimator = _ESTIMATORS[model][classes]()
    known = {name for _, kind in _ESTIMATORS.values() for name in kind().get_params()}
    given = {name: _literal(value) for name, value in flags.items() if name in known and value is not None}
    given.pop("prune", None)  # the flag means more than C4.5's parameter of that name
    prune = flags["prune"]
    for name in given.keys() - estimator.get_params().keys():
        kinds = [other for other, pair in _ESTIMATORS.items() if pair[classes] and name in pair[classes]().get_params()]
        advice = f"; it is for --model {' or '.join(kinds)}" if kinds else ""
        raise ValueError(f"--{name.replace('_', '-')} does not apply to a {type(estimator).__name__}{advice}")
    if classes and given.get("loss") in REGRESSION_LOSSES:
        raise ValueError(f"--loss {given['loss']} predicts numbers; if the target is one, pass --task regression")
    if prune == "none" and model == Model.C45:
        return estimator.set_params(**given, prune=False)
    if prune not in (None, "none"):
        if prune != "cv" and not (isinstance(alpha := _literal(prune), int | float) and alpha >= 0):
            raise ValueError(f"--prune takes cv, a cost of 0 or more for each leaf, or none; not {prune!r}")
        given["ccp_alpha"] = _literal(prune)
    return estimator.set_params(**given)
