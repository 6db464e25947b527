"""Undoing Dask's conversion of pandas' object columns to text, which would turn dates and booleans into categories."""

import re
from typing import Any

_FUNCTIONS = ("MapPartitions", "MapOverlap", "Apply")  # steps that may do anything with a frame's columns
_NAMING = ("Query", "Eval", "Replace", "Isin", "Fillna", "Merge", "AsType")  # those that name the ones that they use


def _unconverted(expression: Any) -> tuple[Any, set[Any]]:
    """For a step that converts: the same without that, and the columns that may not have been text."""
    from pandas.api.types import infer_dtype

    if type(expression).__name__ == "ArrowStringConversion":
        plain, given = expression.frame, expression.frame._meta
    elif type(expression).__name__ == "FromPandas" and expression.pyarrow_strings_enabled:
        plain, given = expression.substitute_parameters({"pyarrow_strings_enabled": False}), expression.frame._data
    else:
        return expression, set()
    columns = given.items() if given.ndim == 2 else [(given.name, given)]
    return plain, {name for name, cells in columns if cells.dtype == object and infer_dtype(cells) != "string"}


def with_objects_kept(*collections: Any) -> list[Any]:
    """The Dask frames and series among these, as pandas had their columns.

    All are left as they are if the user has computed with such a column, and so may rely on its being text.
    """
    frames = [own for own in collections if hasattr(own, "expr") and hasattr(own, "divisions")]
    roots = {frame.expr._name for frame in frames}
    steps = {step._name: step for frame in frames for step in frame.expr.walk()}
    found = [(step, *_unconverted(step)) for step in steps.values()]
    columns = set().union(*(own for _, _, own in found))
    for name, step in steps.items() if columns else ():
        if _may_use(step, columns, name in roots):
            return list(collections)

    def restored(collection: Any) -> Any:
        if not (columns and any(collection is frame for frame in frames)):
            return collection
        expression = collection.expr
        for step, plain, own in found:
            expression = expression.substitute(step, plain) if own else expression
        return type(collection)(expression)

    return list(map(restored, collections))


def _may_use(step: Any, columns: set[Any], root: bool) -> bool:
    kind, inputs = type(step).__name__, step.dependencies()
    if kind == "Projection":
        return not root and step.ndim == 1 and step.name in columns
    if kind.startswith(_FUNCTIONS):
        return any(getattr(own, "ndim", 0) == 2 and columns.intersection(own.columns) for own in inputs)
    arguments = " ".join(repr(own) for own in step.operands if isinstance(own, str | list | dict))
    return kind.startswith(_NAMING) and any(re.search(rf"\b{re.escape(str(name))}\b", arguments) for name in columns)
