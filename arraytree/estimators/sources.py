"""The kinds of X that are not simply in memory: Arrow datasets, Dask collections, and tables already binned."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from ..data.batched import FirstPass
from ..data.binned import BinnedData
from ..data.inputs import BatchedInput
from ..data.row_values import RowValues
from ..data.targets import read_number_columns
from ..devices import cpu_backend

Method = TypeVar("Method", bound=Callable[..., Any])


def _is(X: Any, module: str, name: str) -> bool:
    """Without importing a library that X cannot be from."""
    return module in sys.modules and isinstance(X, getattr(sys.modules[module], name, ()))


def is_dask(X: Any) -> bool:
    return _is(X, "dask.array", "Array") or _is(X, "dask.dataframe", "DataFrame")


def _has_client() -> bool:
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].get_client() is not None
    return False


def as_stream(X: Any) -> Any:
    """X as a Stream, or None if it is none."""
    if _is(X, "pyarrow.dataset", "Dataset"):
        from ..io.arrow_dataset import stream_of

        return stream_of(X)
    return X if isinstance(X, BatchedInput) and not X.remote else None


@contextmanager
def opened(
    X: Any, given: RowValues, n_jobs: int | None, reader: FirstPass | None = None
) -> Iterator[tuple[Any, RowValues]]:
    """X as `as_input` takes it, with y and the other values in memory. A stream's first pass fills the reader."""
    if is_dask(X) and (hasattr(X, "columns") or _has_client()):  # with no client, an Array is one more array-like
        from ..cluster.partitions import from_dask

        with from_dask(X, given) as found:
            yield found
    elif stream := as_stream(X):
        yield stream.opened(given, cpu_backend(n_jobs), reader)
    elif isinstance(X, BinnedData) and (isinstance(given.y, str) or isinstance(given.sample_weight, str)):
        raise TypeError(
            "a binned table has no columns for the target or the weights; pass its attributes y and sample_weight"
        )
    else:
        yield X, given


def by_batches(method: Callable[..., Any], X: BatchedInput, arguments: dict[str, Any]) -> Any:
    """The method's results for all the batches, whose rows have been counted if there is an offset for each."""
    offset: Any = arguments.get("offset")
    if by_row := offset is not None and not np.isscalar(offset):
        offset = read_number_columns(offset, "offset", X.shape[0])

    def own_arguments(start: int, stop: int) -> dict[str, Any]:
        return arguments | {"offset": offset[start:stop]} if by_row else arguments

    if X.shape[0] < 0:
        results = [method(batch, **arguments) for batch in X]  # type: ignore[attr-defined]
    else:
        results = list(X.map(lambda batch, own: method(batch, **own), own_arguments))
    if not results:
        raise ValueError("X has 0 samples: its files have no rows")
    if isinstance(results[0], list):  # one for each target
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]
    return np.concatenate(results)


def batchwise(method: Method) -> Method:
    """For a method that gives a result for each row of X: lazily for Dask, and batch by batch for a stream."""
    parameters = list(inspect.signature(method).parameters)[2:]

    @functools.wraps(method)
    def call(model: BaseEstimator, X: Any, *arguments: Any, **named: Any) -> Any:
        if type(X) is np.ndarray or not (is_dask(X) or (stream := as_stream(X))):
            return method(model, X, *arguments, **named)
        model._require_fitted()
        named |= dict(zip(parameters[: len(arguments)], arguments, strict=True))
        if model._has_predictions_for(X, named.get("offset")):
            return method(model, X, **named)
        if is_dask(X):
            from ..cluster.lazy import lazily

            return lazily(model, method.__name__, X, named)
        offset = named.get("offset")
        if isinstance(offset, str) or not (offset is None or np.isscalar(offset)):
            stream, given = stream.opened(RowValues(offset=offset), cpu_backend(model.n_jobs), None)
            named["offset"] = given.offset
        return by_batches(functools.partial(method, model), stream.select(model._schema.names), named)

    return call  # type: ignore[return-value]
