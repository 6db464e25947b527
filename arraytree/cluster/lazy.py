"""Predictions for a Dask collection, as another. They need no client."""

import copy
import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ..kernels.arrays import to_host
from ..kernels.contract import Array
from .objects import with_objects_kept


class _Call:
    def __init__(self, model: BaseEstimator, method: str) -> None:
        """It keeps the model as it is now. Dask runs a task on each of a worker's threads, so each takes one."""
        self.model, self.method = copy.copy(model).set_params(n_jobs=model.n_jobs or 1), method
        texts = method == "predict" and all(isinstance(label, str) for label in getattr(model, "classes_", [0]))
        self.text_type = "string" if texts else object  # Dask cannot write a column of objects to Parquet
        unknown = np.full((1, model.n_features_in_), np.nan)
        on_cpu = copy.copy(self.model).set_params(device="cpu")
        with warnings.catch_warnings(action="ignore"):  # that the array has no names
            self.empty = getattr(on_cpu, method)(unknown)[:0]

    def on_array(self, part: Any) -> Array:
        return to_host(getattr(self.model, self.method)(part)) if part.shape[0] else self.empty

    def on_frame(self, part: Any) -> Any:
        import pandas as pd

        values = self.on_array(part)
        if values.ndim == 1:
            return pd.Series(values, part.index, self.text_type if values.dtype.kind in "OU" else None, self.method)
        columns = None if self.method == "apply" else self.model.classes_
        return pd.DataFrame(values.reshape(len(values), np.prod(values.shape[1:])), part.index, columns)


def _on_array(part: Any, call: _Call) -> Array:
    return call.on_array(part)


def _on_frame(part: Any, call: _Call) -> Any:
    return call.on_frame(part)


def lazily(model: BaseEstimator, method: str, X: Any) -> Any:
    """A Series or DataFrame with X's index for a DataFrame, and an Array for an Array."""
    import dask

    call = _Call(model, method)
    shared = dask.delayed(call, pure=False)  # one copy for all partitions
    if hasattr(X, "columns"):
        [X] = with_objects_kept(X)
        return X.map_partitions(_on_frame, shared, meta=call.on_frame(X._meta))
    if X.ndim != 2:
        raise ValueError(f"X must be a table of rows and columns, but it has {X.ndim} dimensions")
    axes = dict(zip("kl", call.empty.shape[1:], strict=False))
    return dask.array.blockwise(
        _on_array, "i" + "".join(axes), X, "ij", shared, None, new_axes=axes, concatenate=True, meta=call.empty
    )
