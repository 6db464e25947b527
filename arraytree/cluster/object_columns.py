"""Undoing Dask's conversion of pandas' object columns to text, which would turn dates and booleans into categories."""

import re
from typing import Any

_OPAQUE_STEPS = ("MapPartitions", "MapOverlap", "Apply")  # steps that may do anything with a frame's columns
_NAMING_STEPS = (
    "Query",
    "Eval",
    "Replace",
    "Isin",
    "Fillna",
    "Merge",
    "AsType",
)  # steps that name the columns they use


def _unconverted(expression: Any) -> tuple[Any, set[Any]]:
    """If this step converts objects to text: the step without the conversion, and the columns that may not be text."""
    from pandas.api.types import infer_dtype

    if type(expression).__name__ == "ArrowStringConversion":
        plain, original = expression.frame, expression.frame._meta
    elif type(expression).__name__ == "FromPandas" and expression.pyarrow_strings_enabled:
        plain, original = expression.substitute_parameters({"pyarrow_strings_enabled": False}), expression.frame._data
    else:
        return expression, set()
    columns = original.items() if original.ndim == 2 else [(original.name, original)]
    return plain, {name for name, cells in columns if cells.dtype == object and infer_dtype(cells) != "string"}


def with_objects_kept(*collections: Any) -> list[Any]:
    """These collections, with the object columns of Dask frames and series restored to what pandas held.

    All are left as they are if the user has computed with such a column, and so may rely on its being text.
    """
    frames = [item for item in collections if hasattr(item, "expr") and hasattr(item, "divisions")]
    roots = {frame.expr._name for frame in frames}
    steps = {step._name: step for frame in frames for step in frame.expr.walk()}
    conversions = [(step, *_unconverted(step)) for step in steps.values()]
    columns = set().union(*(converted for _, _, converted in conversions))
    if not columns or any(_may_use(step, columns, name in roots) for name, step in steps.items()):
        return list(collections)

    def restored(collection: Any) -> Any:
        if not any(collection is frame for frame in frames):
            return collection
        expression = collection.expr
        for step, plain, converted in conversions:
            expression = expression.substitute(step, plain) if converted else expression
        return type(collection)(expression)

    return list(map(restored, collections))


def _may_use(step: Any, columns: set[Any], root: bool) -> bool:
    kind, inputs = type(step).__name__, step.dependencies()
    if kind == "Projection":
        return not root and step.ndim == 1 and step.name in columns
    if kind.startswith(_OPAQUE_STEPS):
        return any(getattr(operand, "ndim", 0) == 2 and columns.intersection(operand.columns) for operand in inputs)
    arguments = " ".join(repr(operand) for operand in step.operands if isinstance(operand, str | list | dict))
    return kind.startswith(_NAMING_STEPS) and any(
        re.search(rf"\b{re.escape(str(name))}\b", arguments) for name in columns
    )
