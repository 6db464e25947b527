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
    """X as float64 [rows, the model's columns], which Treelite and the JSON export take.

    A category is its code, a date, time or duration its microseconds, and a missing value or an unseen category NaN.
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
