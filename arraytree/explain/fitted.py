"""From the estimator that a public function is given to its Ensemble, which is all that an explanation sees."""

from typing import Any, Protocol

from sklearn.utils.validation import check_is_fitted

from ..model.ensemble import BOOSTER, TREE, Ensemble, HoldsEnsemble


class HoldsTree(HoldsEnsemble, Protocol):
    def decision_path(self, X: Any) -> Any:
        """A CSR matrix [rows, nodes]."""


def ensemble_to_explain(estimator: object, wanted: str, kind: str | None = None) -> Ensemble:
    """`wanted` starts the error message, and says which estimators the caller takes."""
    if not isinstance(estimator, HoldsEnsemble) or kind not in (None, estimator._kind):
        wraps = any(hasattr(estimator, name) for name in ("steps", "estimator", "best_estimator_"))
        advice = "; pass the fitted estimator inside it, with X transformed as that estimator receives it" * wraps
        raise TypeError(f"{wanted}, not a {type(estimator).__module__}.{type(estimator).__name__}{advice}")
    if not (model := estimator._ensemble()).trees:
        raise ValueError("estimators_ is empty, so there is nothing to explain; fit the model again")
    return model


def single_tree_of(estimator: object) -> Ensemble:
    check_is_fitted(estimator)
    if isinstance(estimator, HoldsEnsemble) and estimator._kind == TREE:
        return estimator._ensemble()
    first = "0, 0" if getattr(estimator, "_kind", None) == BOOSTER else "0"
    advice = f"; pass one of its trees, such as model.estimators_[{first}]" * hasattr(estimator, "estimators_")
    package, kind = type(estimator).__module__.partition(".")[0], type(estimator).__name__
    raise TypeError(f"{package}'s {kind} is not one of arraytree's single decision trees{advice}")
