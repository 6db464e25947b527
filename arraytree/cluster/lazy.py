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
    def __init__(self, model: BaseEstimator, method: str, arguments: dict[str, Any]) -> None:
        """Keep the model as it is now. By default a task uses one thread, since Dask runs a task on each."""
        self.model = copy.copy(model).set_params(n_jobs=model.n_jobs or 1)
        self.method, self.arguments = method, arguments
        classes = model._model.classes
        text_labels = method == "predict" and classes is not None and all(isinstance(label, str) for label in classes)
        self.text_type = "string" if text_labels else object  # Dask cannot write a column of objects to Parquet
        missing_row = np.full((1, model.n_features_in_), np.nan)
        on_cpu = copy.copy(self.model).set_params(device="cpu")
        with warnings.catch_warnings(action="ignore"):  # the array has no column names
            found = getattr(on_cpu, method)(missing_row, **arguments)
        self.by_target = isinstance(found, list)  # then the targets' probabilities are computed side by side
        self.empty = self._joined(found)[:0]
        self.columns = model._output_names(method, arguments)

    def _joined(self, found: Any) -> Array:
        return np.hstack([*map(to_host, found)]) if self.by_target else to_host(found)

    def on_array(self, partition: Any, offset: Any) -> Array:
        if not partition.shape[0]:
            return self.empty
        arguments = self.arguments if offset is None else self.arguments | {"offset": offset}
        return self._joined(getattr(self.model, self.method)(partition, **arguments))

    def on_frame(self, partition: Any, offset: Any) -> Any:
        import pandas as pd

        if offset is not None and not offset.index.equals(partition.index):
            raise ValueError("X and offset have different rows; make offset a column of X, and pass its name")
        values = self.on_array(partition, offset)
        dtype = self.text_type if values.dtype.kind in "OU" else None
        if values.ndim == 1:
            return pd.Series(values, partition.index, dtype, self.method)
        columns = None if self.by_target else self.columns
        return pd.DataFrame(values.reshape(len(values), np.prod(values.shape[1:])), partition.index, columns, dtype)


def _on_array(partition: Any, predictor: _PartitionPredictor, offset: Any = None) -> Array:
    return predictor.on_array(partition, offset)


def _on_frame(partition: Any, predictor: _PartitionPredictor, offset: Any = None) -> Any:
    return predictor.on_frame(partition, offset)


def _of_frame(X: Any, offset: Any, predictor: _PartitionPredictor, shared: Any) -> Any:
    if isinstance(offset, str) or (isinstance(offset, list) and all(isinstance(name, str) for name in offset)):
        offset = X[offset]
    elif offset is not None and not hasattr(offset, "divisions"):
        raise TypeError("for a Dask frame, offset must be a number, a Dask series or the name of a column")
    X, *offsets = with_objects_kept(X, *[offset] * (offset is not None))
    result = X.map_partitions(_on_frame, shared, *offsets, meta=predictor.on_frame(X._meta, None))
    if not predictor.by_target:
        return result
    model = predictor.model
    parts = zip(model._model.several.split(np.arange(len(result.columns))), model.classes_, strict=True)
    return [
        result[slots.tolist()].rename(columns=dict(zip(slots.tolist(), labels, strict=True))) for slots, labels in parts
    ]


def _of_array(X: Any, offset: Any, predictor: _PartitionPredictor, shared: Any) -> Any:
    import dask.array as da

    if X.ndim != 2:
        raise ValueError(f"X must be a table of rows and columns, but it has {X.ndim} dimensions")
    offsets: tuple[Any, ...] = ()
    if offset is not None:
        offset = da.asarray(offset)
        if offset.shape[:1] != X.shape[:1] and not np.isnan(X.shape[0]):
            raise ValueError(f"X has {X.shape[0]:,} rows, but offset has the shape {offset.shape}")
        offsets = offset if np.isnan(X.shape[0]) else offset.rechunk({0: X.chunks[0]}), "im"[: offset.ndim]
    axes = dict(zip("kl", predictor.empty.shape[1:], strict=False))
    arguments = X, "ij", shared, None, *offsets
    result = da.blockwise(
        _on_array, "i" + "".join(axes), *arguments, new_axes=axes, concatenate=True, meta=predictor.empty
    )
    return predictor.model._model.several.split(result) if predictor.by_target else result


def lazily(model: BaseEstimator, method: str, X: Any, arguments: dict[str, Any]) -> Any:
    """A Series or DataFrame with X's index for a DataFrame, and an Array for an Array."""
    import dask

    offset = arguments.get("offset")
    if offset is None or (np.isscalar(offset) and not isinstance(offset, str)):
        offset = None
    else:
        arguments = arguments | {"offset": 0.0}  # each partition has its own
    predictor = _PartitionPredictor(model, method, arguments)
    shared = dask.delayed(predictor, pure=False)  # one copy for all partitions
    return (_of_frame if hasattr(X, "columns") else _of_array)(X, offset, predictor, shared)
