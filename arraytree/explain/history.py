"""A picture of a booster's learning curves. It needs matplotlib."""

from typing import Any

import numpy as np

from ..kernels.contract import Array
from ..model.ensemble import BOOSTER, Ensemble, HoldsEnsemble
from .fitted import ensemble_to_explain

PANEL_INCHES = 5.0, 3.6


def _curves(model: Ensemble) -> dict[str, dict[str, Array]]:
    """By metric and then by set."""
    curves: dict[str, dict[str, Array]] = {}
    for name, by_metric in model.evals_result.items():
        for metric, values in by_metric.items():
            curves.setdefault(metric, {})[name] = values
    if not curves:
        by_loss = (model.metric or model.loss).partition(" ")[0] == model.loss
        for name, scores in model.history.items():  # beside a scorer, the training rows may still have their loss
            label = name.replace("_", "-")
            curves.setdefault("score" if by_loss else f"{label} score", {})[label] = scores[1:]
    return curves


def plot_history(model: HoldsEnsemble, *, metric: str | None = None, ax: Any = None) -> Any:
    """Plot a booster's learning curves, with one panel for each metric and one line for each validation set.

    It draws `evals_result_`. For a model that was fitted without `eval_set` or `X_val`, it draws `train_score_` and
    `validation_score_`. A dashed line marks the last round that early stopping kept.

    Parameters
    ----------
    model : booster
        A fitted gradient boosting model.
    metric : str, default=None
        The one metric to draw. None draws them all or, with `ax`, the first.
    ax : matplotlib Axes, default=None
        The axes to draw on. None makes a new figure.

    Returns
    -------
    matplotlib Axes or ndarray of them
        The axes, or an array with one for each metric if there are several.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from arraytree import GradientBoostingRegressor, plot_history
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = GradientBoostingRegressor(n_estimators=20, random_state=0)
    >>> model = model.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], eval_metric="r2")
    >>> plot_history(model).get_ylabel()
    'r2'
    """
    from . import canvas

    fitted = ensemble_to_explain(model, "plot_history takes one of arraytree's boosters", BOOSTER)
    curves = _curves(fitted)
    if metric is not None and metric not in curves:
        raise ValueError(f"the model has no history of {metric!r}; it has {', '.join(map(repr, curves))}")
    shown = [metric] if metric is not None else [*curves][: None if ax is None else 1]
    panels = canvas.new_panels(len(shown), PANEL_INCHES) if ax is None else [ax]
    for panel, name in zip(panels, shown, strict=True):
        lines = [panel.plot(np.arange(1, len(values) + 1), values)[0] for values in curves[name].values()]
        labels = [*curves[name]]
        if fitted.early_stopping:
            lines.append(panel.axvline(fitted.rounds, color=canvas.INK, linestyle="--", linewidth=1))
            labels.append(f"best round ({fitted.rounds})")
        panel.set_xlabel("boosting round")
        panel.set_ylabel(name, parse_math=False)
        for text in panel.legend(lines, labels).get_texts():
            text.set_parse_math(False)
    return panels[0] if len(panels) == 1 else panels
