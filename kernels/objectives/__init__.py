"""A booster's objectives. Each is one module here, which defines OBJECTIVE, and its CUDA twin of the same name."""

from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules

from .objective import Link, Objective

OBJECTIVES: dict[str, Objective] = {
    module.name: import_module(f"{__name__}.{module.name}").OBJECTIVE
    for module in iter_modules(__path__)
    if module.name != "objective"
}
CUSTOM_LOSS, RANKING_LOSS = PRECOMPUTED_LOSSES = "custom", "lambdarank"
CLASSIFICATION_LOSSES = "log_loss", "exponential"
REGRESSION_LOSSES = tuple(
    name for name, objective in OBJECTIVES.items() if objective.loss not in (*CLASSIFICATION_LOSSES, CUSTOM_LOSS)
)


def choose_objective(loss: str, classes: int, targets: int = 1, parameter: float | Sequence[float] = 0.5) -> Objective:
    """For an estimator's `loss`, and so many classes (0 in regression) and targets. A list is of quantiles."""
    if loss == "exponential" and classes != 2:
        raise ValueError(f"loss='exponential' is for two classes, but y has {classes}; use loss='log_loss'")
    if loss in PRECOMPUTED_LOSSES:
        link = Link.IDENTITY if not classes else Link.LOGISTIC if classes == 2 else Link.SOFTMAX
        objective = OBJECTIVES["precomputed"]._replace(
            loss=loss, link=link, metric="1 - NDCG" if loss == RANKING_LOSS else "loss"
        )
    else:
        objective = OBJECTIVES[loss if loss != "log_loss" else "logistic" if classes == 2 else "softmax"]
    if isinstance(parameter, Sequence):
        return objective._replace(link=Link.SORT, parameters=tuple(parameter))
    outputs = classes if objective.link == Link.SOFTMAX else targets
    return objective._replace(
        parameters=(parameter if objective.parameter else 0.5,) * outputs, vector_leaves=targets > 1
    )
