"""SHAP values as a `shap.Explanation`, with the names and labels that the plots of that package show."""

import math
from typing import Any, Self

import numpy as np

from ..data.schema import BOOLEAN, DATE, DURATION, NUMBER, TIME, UNUSED, Schema
from ..kernels.contract import Array
from ..machine import require_memory
from ..model.ensemble import Ensemble, HoldsEnsemble
from .fitted import ensemble_to_explain
from .formatting import MISSING, UNNAMED, category, moment
from .shapley import FEWER_ROWS, describe_size, explain_table, is_mirrored, table_to_explain

# An axis of microseconds cannot be read. For each kind: the microseconds in a unit of the axis, and what 0 becomes.
TIME_AXES = {DATE: (365.2425 * 86_400e6, 1970.0), TIME: (3_600e6, 0.0), DURATION: (1e6, 0.0)}  # years, hours, seconds
DISPLAY_BYTES = 32  # a cell of an object array: a pointer and a Python float


class LabelledNumber(float):
    """A number that prints as a date or a time. Given text, shap's scatter plot would draw a tick for each value."""

    label: str

    @classmethod
    def of(cls, value: float, label: str) -> Self:
        number = cls(value)
        number.label = label
        return number

    def __repr__(self) -> str:
        return self.label


def _import_shap() -> Any:
    try:
        import shap
    except ImportError as error:
        raise ImportError("shap_explanation needs the shap package: install arraytree's extra `shap`") from error
    return shap


def _labels_of_codes(codes: Array, labels: list[str]) -> Array:
    """Missing values get text too, since the scatter plot looks at one random row to see if a feature has labels."""
    return np.array([*labels, MISSING], object)[np.where(np.isnan(codes), len(labels), codes).astype(np.intp)]


def _plotted_feature(encoded: Array, schema: Schema, feature: int) -> tuple[Any, Any]:
    """A feature's `data` and `display_data`."""
    kind = schema.kinds[feature]
    if kind == UNUSED:  # the plots warn of a feature that is all NaN
        return 0.0, UNUSED
    if feature in schema.categories:
        return encoded, _labels_of_codes(encoded, [category(value) for value in schema.categories[feature]])
    if kind == BOOLEAN and np.isin(encoded[~np.isnan(encoded)], (0, 1)).all():
        return encoded, _labels_of_codes(encoded, ["False", "True"])
    if kind not in TIME_AXES:
        return encoded, encoded
    unit, origin = TIME_AXES[kind]
    numbers = encoded / unit + origin
    labels = [MISSING if math.isnan(value) else moment(value, kind) for value in encoded.tolist()]
    return numbers, np.fromiter(map(LabelledNumber.of, numbers, labels), object)


def _output_names(model: Ensemble) -> list[str]:
    """A name for each class, target or quantile. A regressor of one output has none."""
    if model.classes is None:
        return model.output_labels
    classes = (model.membership or model).classes  # a forest's tree predicts class indices, but knows the labels
    assert classes is not None
    if not model.several:
        return [str(label) for label in classes]
    by_target = zip(model.several.labels, model.several.split(classes), strict=True)
    return [f"{target}_{label}" for target, labels in by_target for label in labels]


def shap_explanation(model: HoldsEnsemble, X: Any) -> Any:
    """Compute SHAP values as a ``shap.Explanation``, ready for the plots of the shap package.

    The values are those of `shap_values`. A binary classifier is explained for its positive class, ``classes_[1]``,
    so the plots take the result directly: in probability for a tree or a forest, and in log odds for a booster. With
    more classes, several targets or several quantiles, select one output first, as in ``explanation[:, :, "Gentoo"]``.

    This function needs the shap package, which arraytree's extra ``shap`` installs.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest or booster, or one of an ensemble's ``estimators_``.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        The rows to explain, in any form that `shap_values` takes.

    Returns
    -------
    shap.Explanation
        It has these attributes:

        - ``values``, of shape (n_samples, n_features) or (n_samples, n_features, n_outputs).
        - ``base_values``, of shape (n_samples,) or (n_samples, n_outputs).
        - ``data``, the features as float64. A category is its code, a date is in years (such as 2024.5), a time of
          day in hours and a duration in seconds. A missing value or an unseen category is NaN, and a column that the
          model left out is 0.
        - ``display_data``, the same with category labels and readable dates, or None if every feature is numeric.
        - ``feature_names`` and ``output_names``, as strings.

    See Also
    --------
    shap_values : The same values as plain arrays, without the shap package.

    Examples
    --------
    >>> import arraytree
    >>> import pandas as pd
    >>> X = pd.DataFrame({"plan": ["free", "free", "paid", "paid"], "age": [30, 40, 30, 40]})
    >>> tree = arraytree.DecisionTreeClassifier().fit(X, ["no", "no", "yes", "yes"])
    >>> explanation = arraytree.shap_explanation(tree, X)
    >>> explanation.output_names
    'yes'
    >>> explanation[:, "plan"].values.round(6)
    array([-0.5, -0.5,  0.5,  0.5])
    >>> explanation[3].display_data.tolist()
    ['paid', 40.0]

    Draw it with ``shap.plots.beeswarm(explanation)`` or ``shap.plots.waterfall(explanation[3])``.
    """
    ensemble = ensemble_to_explain(model, "shap_explanation takes one of arraytree's estimators")
    shap, schema = _import_shap(), ensemble.schema
    table, threads = table_to_explain(ensemble, X, model.n_jobs)
    rows, features = table.shape
    labelled = bool(schema.categories) or any(kind != NUMBER for kind in schema.kinds)
    what = f"the SHAP values and the data of {describe_size(rows, features, ensemble.outputs)}"
    require_memory(rows * features * (8 * ensemble.outputs + 8 + DISPLAY_BYTES * labelled), what, FEWER_ROWS)

    values, base = explain_table(ensemble, table, threads)
    names = _output_names(ensemble)
    if is_mirrored(ensemble) or values.shape[2:] == (1,):
        values, base = values[:, :, -1], base[-1]

    data = np.array(table.tile(slice(None), slice(None)), np.float64, order="C")
    display_data = None
    if labelled:
        display_data = np.empty(data.shape, object)
        for feature in range(features):
            data[:, feature], display_data[:, feature] = _plotted_feature(data[:, feature], schema, feature)
    return shap.Explanation(
        values,
        base_values=np.full((rows, *np.shape(base)), base),
        data=data,
        display_data=display_data,
        feature_names=list(schema.names or map(UNNAMED.format, range(features))),
        output_names=(names if values.ndim == 3 else names[-1]) if names else None,
    )
