"""Checking that an explanation was given a fitted model of the kind that it needs."""

from typing import Any

from ..model.tree import Tree


def trees_of(model: Any, kind: type, wanted: str) -> list[Tree]:
    """`wanted` says what the caller takes."""
    fitted: Any = model
    if not isinstance(model, kind):
        wraps = any(hasattr(model, name) for name in ("steps", "estimator", "best_estimator_"))
        advice = "; pass the fitted estimator inside it, and the X that this one sees" * wraps
        raise TypeError(f"{wanted}, not a {type(model).__module__}.{type(model).__name__}{advice}")
    fitted._require_fitted()
    fitted._check_trees()
    if not (trees := fitted._trees()):
        raise ValueError("estimators_ is empty, so there is nothing to explain; fit the model again")
    return trees
