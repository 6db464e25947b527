"""Labels and parameters as JSON, without losing their types. docs/format.md lists the tags."""

import datetime
import decimal
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.contract import Array

_DTYPE = re.compile(r"\|O|\|b1|[<|][iuf][1248]|<[Mm]8\[\w+\]|[<|][US]\d{1,6}")
_READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "bytes": bytes.fromhex,
    "decimal": decimal.Decimal,
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "timedelta": lambda microseconds: datetime.timedelta(microseconds=microseconds),
    "tuple": lambda items: tuple(map(untagged, items)),
    "dict": lambda pairs: {untagged(key): untagged(value) for key, value in pairs},
}


def tagged(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list):
        return [tagged(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [tagged(item) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[tagged(key), tagged(item)] for key, item in value.items()]}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, decimal.Decimal):
        return {"decimal": str(value)}
    if isinstance(value, datetime.timedelta):
        return {"timedelta": value // datetime.timedelta(microseconds=1)}
    for kind in (datetime.datetime, datetime.date, datetime.time):
        if isinstance(value, kind):
            return {kind.__name__: value.isoformat()}
    raise TypeError(f"a model file cannot hold {value!r}, a {type(value).__name__}; use pickle for this model")


def untagged(value: Any) -> Any:
    if isinstance(value, list):
        return [untagged(item) for item in value]
    if isinstance(value, dict):
        [(tag, content)] = value.items()
        return _READERS[tag](content)
    return value


def tagged_labels(labels: Array) -> dict[str, Any]:
    values = labels.astype(np.int64) if labels.dtype.kind in "mM" else labels
    return {"dtype": labels.dtype.newbyteorder("<").str, "values": tagged(values)}


def untagged_labels(saved: dict[str, Any]) -> Array:
    values = untagged(saved["values"])
    if not _DTYPE.fullmatch(saved["dtype"]) or np.dtype(saved["dtype"]).itemsize * len(values) > 1 << 30:
        raise ValueError(f"the classes have the type {saved['dtype']!r}")
    return np.fromiter(values, np.dtype(saved["dtype"]), len(values))
