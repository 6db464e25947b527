"""The kinds of X that are not simply in memory: Arrow datasets, Dask collections, and tables already binned."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from ..data.batched import FirstPass
from ..data.binned import BinnedData
from ..data.inputs import BatchedInput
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
    X: Any, y: Any, sample_weight: Any, n_jobs: int | None, reader: FirstPass | None = None
) -> Iterator[tuple[Any, Any, Any]]:
    """X as `as_input` takes it, with y and the weights in memory. A stream's first pass fills the reader."""
    if is_dask(X) and (hasattr(X, "columns") or _has_client()):  # with no client, an Array is one more array-like
        from ..cluster.partitions import from_dask

        with from_dask(X, y, sample_weight) as found:
            yield found
    elif stream := as_stream(X):
        yield stream.opened(y, sample_weight, cpu_backend(n_jobs), reader)
    elif isinstance(X, BinnedData) and (isinstance(y, str) or isinstance(sample_weight, str)):
        raise TypeError("a binned table holds its target and weights apart; pass its attributes y and sample_weight")
    else:
        yield X, y, sample_weight


def batchwise(method: Method) -> Method:
    """For a method that gives a result for each row of X: lazily for Dask, and batch by batch for a stream."""

    @functools.wraps(method)
    def call(model: BaseEstimator, X: Any, *arguments: Any, **named: Any) -> Any:
        if type(X) is not np.ndarray:
            if is_dask(X):
                from ..cluster.lazy import lazily

                model._require_fitted()
                return lazily(model, method.__name__, X)
            if stream := as_stream(X):
                model._require_fitted()
                if not (results := [method(model, batch) for batch in stream.select(model._schema.names)]):
                    raise ValueError("X has 0 samples: its files have no rows")
                return np.concatenate(results)
        return method(model, X, *arguments, **named)

    return call  # type: ignore[return-value]
