"""A booster's objectives. Each is one module here, which defines OBJECTIVE, and its CUDA twin of the same name."""

from importlib import import_module
from pkgutil import iter_modules

from ..contract import Array
from .objective import Objective

OBJECTIVES: dict[str, Objective] = {
    module.name: import_module(f"{__name__}.{module.name}").OBJECTIVE
    for module in iter_modules(__path__)
    if module.name != "objective"
}
CLASSIFICATION_LOSS = "log_loss"
REGRESSION_LOSSES = tuple(name for name, objective in OBJECTIVES.items() if objective.loss != CLASSIFICATION_LOSS)


def choose_objective(loss: str, classes: Array | None, alpha: float = 0.5) -> Objective:
    """For an estimator's `loss` and `alpha`, and the classes of its target, if it has any."""
    if classes is None:
        objective = OBJECTIVES[loss]
        return objective._replace(alpha=objective.alpha or alpha)
    return OBJECTIVES["logistic"] if len(classes) == 2 else OBJECTIVES["softmax"]._replace(outputs=len(classes))
