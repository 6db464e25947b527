"""Lazy predictions: a Dask collection in, a Dask collection out. They need no client."""

import copy
import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ..kernels.arrays import to_host
from ..kernels.contract import Array
from .object_columns import with_objects_kept


class _PartitionPredictor:
    def __init__(self, model: BaseEstimator, method: str) -> None:
        """Keep the model as it is now. By default a task uses one thread, since Dask runs a task on each."""
        self.model = copy.copy(model).set_params(n_jobs=model.n_jobs or 1)
        self.method = method
        text_labels = method == "predict" and all(isinstance(label, str) for label in getattr(model, "classes_", [0]))
        self.text_type = "string" if text_labels else object  # Dask cannot write a column of objects to Parquet
        missing_row = np.full((1, model.n_features_in_), np.nan)
        on_cpu = copy.copy(self.model).set_params(device="cpu")
        with warnings.catch_warnings(action="ignore"):  # the array has no column names
            self.empty = getattr(on_cpu, method)(missing_row)[:0]

    def on_array(self, partition: Any) -> Array:
        return to_host(getattr(self.model, self.method)(partition)) if partition.shape[0] else self.empty

    def on_frame(self, partition: Any) -> Any:
        import pandas as pd

        values = self.on_array(partition)
        if values.ndim == 1:
            return pd.Series(
                values, partition.index, self.text_type if values.dtype.kind in "OU" else None, self.method
            )
        columns = None if self.method == "apply" else self.model.classes_
        return pd.DataFrame(values.reshape(len(values), np.prod(values.shape[1:])), partition.index, columns)


def _on_array(partition: Any, predictor: _PartitionPredictor) -> Array:
    return predictor.on_array(partition)


def _on_frame(partition: Any, predictor: _PartitionPredictor) -> Any:
    return predictor.on_frame(partition)


def lazily(model: BaseEstimator, method: str, X: Any) -> Any:
    """A Series or DataFrame with X's index for a DataFrame, and an Array for an Array."""
    import dask

    predictor = _PartitionPredictor(model, method)
    shared = dask.delayed(predictor, pure=False)  # one copy for all partitions
    if hasattr(X, "columns"):
        [X] = with_objects_kept(X)
        return X.map_partitions(_on_frame, shared, meta=predictor.on_frame(X._meta))
    if X.ndim != 2:
        raise ValueError(f"X must be a table of rows and columns, but it has {X.ndim} dimensions")
    axes = dict(zip("kl", predictor.empty.shape[1:], strict=False))
    return dask.array.blockwise(
        _on_array, "i" + "".join(axes), X, "ij", shared, None, new_axes=axes, concatenate=True, meta=predictor.empty
    )
