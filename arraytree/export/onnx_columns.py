"""An ONNX graph's inputs: the model's own columns, and the operators that join them into one matrix."""

from itertools import count
from typing import Any

import numpy as np

from ..data.float_keys import float_keys
from ..data.schema import BOOLEAN, NUMBER, Schema
from ..data.targets import read_offsets
from ..kernels.contract import Array
from ..model.ensemble import HoldsEnsemble
from .encoding import encode, value_type
from .export_model import ensemble_to_export
from .naming import OFFSET, UniqueNames, column_names
from .onnx_graph import ML, OnnxGraph

MATRIX = "X"
# onnxruntime merges neighbouring tests of small codes whose subtrees look alike, and overlooks where those send
# missing values. It leaves codes from here on alone.
FIRST_CODE = 100
_DTYPES: dict[type, Any] = {str: object, int: np.int64, float: np.float64}


def _takes_matrix(schema: Schema) -> bool:
    return schema.names is None and schema.all_numbers


def input_names(schema: Schema) -> list[str]:
    if _takes_matrix(schema):
        return [MATRIX]
    names = column_names(schema)
    return [name or UniqueNames(names).new(f"x{column}") for column, name in enumerate(names)]  # no ONNX name is empty


def _keys(schema: Schema, column: int) -> Array | None:
    """The column's categories, and then a value that is none of them. None for a numeric column."""
    kind = value_type(schema, column)
    known = schema.categories.get(column, [])
    if kind is float and not known:
        return None
    other = np.nan if kind is float else UniqueNames(known).new("") if kind is str else _unused_integer(set(known))
    return np.array([*known, other], _DTYPES[kind])


def _unused_integer(known: set[int]) -> int:
    return next(value for value in count(-1, -1) if value not in known)


def read_columns(graph: OnnxGraph, schema: Schema) -> str:
    """Declare the inputs. Returns the matrix of them, in which a category is FIRST_CODE plus its code."""
    if _takes_matrix(schema):
        return graph.input(MATRIX, np.float64, len(schema.kinds))
    second_axis = graph.constant([1])
    columns = []
    for column, name in enumerate(input_names(schema)):
        value = graph.input(name, _DTYPES[value_type(schema, column)])
        if (keys := _keys(schema, column)) is not None:
            codes = np.r_[np.arange(len(keys) - 1), np.nan]
            if keys.dtype == np.float64:
                keys, codes = (np.r_[array, np.nan] for array in float_keys(schema.categories[column]))
            value = graph.apply(
                "LabelEncoder",
                value,
                domain=ML,
                keys_tensor=graph.tensor(keys),
                values_tensor=graph.tensor(FIRST_CODE + codes),
                default_tensor=graph.tensor([np.nan]),
            )
        elif schema.kinds[column] in (NUMBER, BOOLEAN):
            for mark in schema.marked_numbers:
                marked = graph.apply("Equal", value, graph.constant(mark))
                value = graph.apply("Where", marked, graph.constant(np.nan), value)
        columns.append(graph.apply("Unsqueeze", value, second_axis))
    return graph.apply("Concat", *columns, axis=1)


def onnx_inputs(model: HoldsEnsemble, X: Any, *, offset: Any = None) -> dict[str, Array]:
    """Convert X to the inputs of the model that `to_onnx` exports.

    Parameters
    ----------
    model : estimator
        A fitted arraytree estimator, or one of an ensemble's `estimators_`.
    X : array-like of shape (n_samples, n_features)
        The rows, in any form that the model's `predict` takes in memory.
    offset : float, array-like or None, default=None
        The offset of each row. Pass it if and only if the model is a booster that was fitted with one.

    Returns
    -------
    dict of ndarray
        The inputs by name, in the types that the ONNX model declares, for onnxruntime's `InferenceSession.run`.

    Examples
    --------
    >>> import arraytree
    >>> model = arraytree.DecisionTreeClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> arraytree.onnx_inputs(model, [[4]])
    {'X': array([[4.]])}
    """
    ensemble, matrix, inputs = ensemble_to_export(model), encode(model, X), {}
    schema = ensemble.schema
    if ensemble.takes_offset != (offset is not None):
        advice = "with an offset; pass offset=" if offset is None else "without an offset; leave offset= out"
        raise ValueError(f"this model was fitted {advice}")
    if offset is not None:
        name = UniqueNames(input_names(schema)).new(OFFSET)
        inputs[name] = read_offsets(offset, len(matrix), ensemble.outputs).copy()
    if _takes_matrix(schema):
        return inputs | {MATRIX: matrix}
    for column, name in enumerate(input_names(schema)):
        keys = _keys(schema, column)
        cells = matrix[:, column].copy()
        inputs[name] = cells if keys is None else keys[np.nan_to_num(cells, nan=-1).astype(np.intp)]
    return inputs
