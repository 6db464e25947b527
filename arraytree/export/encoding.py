"""A table as the numbers that a model's trees compare."""

from typing import Any

import numpy as np

from ..data.inputs import as_input, predict_table
from ..data.schema import UNUSED, Schema
from ..kernels.arrays import to_host
from ..kernels.contract import Array
from ..model.ensemble import HoldsEnsemble
from .export_model import ensemble_to_export

EXACT_INTEGERS = 2**53  # from here on, two integers may be one float64


def encode(model: HoldsEnsemble, X: Any) -> Array:
    """Convert X to the numeric matrix that the Treelite and JSON exports take.

    Parameters
    ----------
    model : estimator
        A fitted arraytree estimator, or one of an ensemble's `estimators_`.
    X : array-like of shape (n_samples, n_features)
        The rows, in any form that the model's `predict` takes in memory.

    Returns
    -------
    ndarray of shape (n_samples, n_features)
        Float64 values, in the model's order of features. A category is its index in `categories_`, a date, time or
        duration is a number of microseconds, and a missing value or an unseen category is NaN.

    Examples
    --------
    >>> import arraytree
    >>> model = arraytree.DecisionTreeClassifier().fit([["red"], ["blue"], ["red"], ["blue"]], [1, 0, 1, 0])
    >>> arraytree.encode(model, [["blue"], ["red"], ["green"]]).tolist()
    [[0.0], [1.0], [nan]]
    """
    schema = ensemble_to_export(model).schema
    table = predict_table(as_input(X), schema, type(model).__name__)
    return np.array(to_host(table.tile(slice(None), slice(None))), np.float64, order="C")


def value_type(schema: Schema, column: int) -> type:
    """The type to hold a column's values in: `str`, `float`, or `int` for categories that floats would confuse."""
    categories = schema.categories.get(column)
    if categories is None:
        return str if schema.kinds[column] == UNUSED else float
    if not categories or isinstance(categories[0], str):
        return str
    whole = all(isinstance(value, int) for value in categories)
    return int if whole and max(map(abs, categories)) >= EXACT_INTEGERS else float
