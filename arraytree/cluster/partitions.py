"""X as batches in the memory of a cluster's workers. Its targets and weights come to the client."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..data.inputs import BatchedInput, feature_names
from ..kernels.arrays import adopt, to_host
from ..kernels.contract import Array, Result
from .connection import Connection, DataLostError, Sealed, connected
from .objects import with_objects_kept


def filled_batches(futures: list[Any], sizes: list[int]) -> tuple[list[Any], list[int]]:
    """The batches that have rows, and the row at which each starts and the last ends."""
    filled = [future for future, size in zip(futures, sizes, strict=True) if size]
    return filled, np.cumsum([0, *filter(None, sizes)]).tolist()


class Partitions(BatchedInput):
    remote = True

    def __init__(
        self, connection: Connection, futures: list[Any], sizes: list[int], names: list[str] | None, columns: int
    ) -> None:
        self.connection, self.names, self.columns = connection, names, columns
        self.hold(futures, sizes)

    def hold(self, futures: list[Any], sizes: list[int]) -> None:
        self.shape = sum(sizes), self.columns
        self.futures, self.ends = filled_batches(futures, sizes)

    def submit(self, function: Callable[[Any, Any], Any], details: Callable[[int, int], Any]) -> list[Any]:
        """As `map`, but the results stay on the workers."""
        sent = self.connection.share(function)
        return [
            self.connection.submit(sent, [batch], details(*self.ends[n : n + 2]))
            for n, batch in enumerate(self.futures)
        ]

    def map(self, function: Callable[[Any, Any], Result], details: Callable[[int, int], Any]) -> Iterator[Result]:
        return self.connection.results(lambda: self.submit(function, details))


class _Head(NamedTuple):
    """What the client learns of a partition."""

    rows: int
    order: tuple[int, int] | None  # hashes of a pandas index: of its labels, and of their order
    columns: list[Array]


def _head(part: Any, names: list[str | None]) -> Sealed:
    """A name of None takes the whole partition."""
    order = None
    if hasattr(part, "iloc"):
        from pandas.util import hash_pandas_object

        hashes = hash_pandas_object(part.index).to_numpy()
        order = int(hashes.sum()), int(hashes @ np.arange(len(hashes), dtype=np.uint64))
    columns = [np.asarray(to_host(adopt(part if name is None else part[name]))) for name in names]
    return Sealed(_Head(part.shape[0], order, columns))


def _features(part: Any, names: list[str] | None) -> Any:
    return to_host(adopt(part if names is None else part[names]))


def _parts(collection: Any) -> list[Any]:
    if hasattr(collection, "chunks"):
        return collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1)).to_delayed().ravel().tolist()
    return collection.to_delayed()


def _whole(heads: list[_Head], place: int) -> Array:
    return np.concatenate([head.columns[place] for head in heads if head.rows] or [np.empty(0)])


def _check_order(ours: list[_Head], theirs: list[_Head], role: str) -> None:
    for own, other in zip(ours, theirs, strict=False):
        if own.order and other.order and own.order[0] == other.order[0] and own.order != other.order:
            raise ValueError(
                f"X and {role} have their rows in different orders, as after a shuffle; "
                f"make {role} a column of X, and pass its name"
            )


@contextmanager
def from_dask(X: Any, y: Any, sample_weight: Any) -> Iterator[tuple[Partitions, Any, Any]]:
    """y and the weights may be Dask collections with any chunks, arrays, or names of columns."""
    from dask import delayed

    if X.ndim != 2:
        raise ValueError(f"X must be a table of rows and columns, but it has {X.ndim} dimensions")
    X, y, sample_weight = with_objects_kept(X, y, sample_weight)
    given = {"y": y, "sample_weight": sample_weight}
    named = {role: value for role, value in given.items() if isinstance(value, str)}
    if named and not hasattr(X, "columns"):
        raise ValueError("a Dask Array has no column names; pass y and sample_weight as arrays")
    names = feature_names(list(X.columns), y, sample_weight) if hasattr(X, "columns") else None
    head, parts = delayed(_head, pure=False), _parts(X)
    tasks = {
        "batches": [delayed(_features, pure=False)(part, names if named else None) for part in parts],
        "X": [head(part, list(named.values())) for part in parts],
    } | {role: [head(part, [None]) for part in _parts(v)] for role, v in given.items() if hasattr(v, "__dask_graph__")}
    with connected() as connection:
        # In one call, so that what they share is computed once.
        computed = iter(
            [*map(connection.own, connection.client.compute([task for own in tasks.values() for task in own]))]
        )
        futures = {role: [next(computed) for _ in own] for role, own in tasks.items()}
        batches = futures.pop("batches")
        heads = {role: [sealed.content for sealed in connection.results(own.copy)] for role, own in futures.items()}
        del futures
        ours = heads.pop("X")
        given |= {role: _whole(ours, place) for place, role in enumerate(named)}
        for role, own in heads.items():
            _check_order(ours, own, role)
            given[role] = _whole(own, 0)
        sizes, columns = [head.rows for head in ours], len(names) if names else X.shape[1]
        del heads, ours, computed
        yield Partitions(connection, batches, sizes, names, columns), given["y"], given["sample_weight"]


@contextmanager
def spread(stream: Any) -> Iterator[Partitions]:
    """A Stream's batches, which this process reads and deals out to the current client's workers."""
    with connected() as connection:
        partitions = Partitions(connection, [], [], stream.names, len(stream.names))

        def send() -> None:
            futures: list[Any] = []
            sizes, workers, partitions.futures = [], connection.enlist(), []
            for batch in stream:
                futures.append(connection.send(batch, workers[len(futures) % len(workers)]))
                sizes.append(len(batch))
            partitions.hold(futures, sizes)

        connection.send_again = send
        try:
            send()
        except DataLostError as error:
            connection.recover(error, 1)
        yield partitions
