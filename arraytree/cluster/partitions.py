"""X as batches in the memory of a cluster's workers. Its targets and weights come to the client."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..data.inputs import BatchedInput
from ..data.row_values import RowValues, feature_names, names_in
from ..kernels.arrays import as_cupy, to_host
from ..kernels.contract import Array, Result
from .connection import Connection, DataLostError, Opaque, connected
from .object_columns import with_objects_kept


def nonempty_batches(futures: list[Any], sizes: list[int]) -> tuple[list[Any], list[int]]:
    """The batches that have rows, and their row offsets [batches + 1]."""
    nonempty = [future for future, size in zip(futures, sizes, strict=True) if size]
    return nonempty, np.cumsum([0, *filter(None, sizes)]).tolist()


class Partitions(BatchedInput):
    remote = True

    def __init__(
        self, connection: Connection, futures: list[Any], sizes: list[int], names: list[str] | None, columns: int
    ) -> None:
        self.connection, self.names, self.columns = connection, names, columns
        self.set_batches(futures, sizes)

    def set_batches(self, futures: list[Any], sizes: list[int]) -> None:
        self.shape = sum(sizes), self.columns
        self.futures, self.offsets = nonempty_batches(futures, sizes)

    def submit(self, function: Callable[[Any, Any], Any], details: Callable[[int, int], Any]) -> list[Any]:
        """As `map`, but the results stay on the workers."""
        sent = self.connection.broadcast(function)
        return [
            self.connection.submit(sent, [batch], details(*self.offsets[n : n + 2]))
            for n, batch in enumerate(self.futures)
        ]

    def map(self, function: Callable[[Any, Any], Result], details: Callable[[int, int], Any]) -> Iterator[Result]:
        return self.connection.results(lambda: self.submit(function, details))


class _PartitionSummary(NamedTuple):
    """What the client learns of a partition."""

    rows: int
    order: tuple[int, int] | None  # hashes of a pandas index: of its labels, and of their order
    columns: list[Array]


def _summarise(partition: Any, names: list[str | None]) -> Opaque:
    """Summarise a partition, with these of its columns. A name of None stands for the whole partition."""
    order = None
    if hasattr(partition, "iloc"):
        from pandas.util import hash_pandas_object

        hashes = hash_pandas_object(partition.index).to_numpy()
        order = int(hashes.sum()), int(hashes @ np.arange(len(hashes), dtype=np.uint64))
    columns = [np.asarray(to_host(as_cupy(partition if name is None else partition[name]))) for name in names]
    return Opaque(_PartitionSummary(partition.shape[0], order, columns))


def _features(partition: Any, names: list[str] | None) -> Any:
    return to_host(as_cupy(partition if names is None else partition[names]))


def _partitions_of(collection: Any) -> list[Any]:
    if hasattr(collection, "chunks"):
        return collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1)).to_delayed().ravel().tolist()
    return collection.to_delayed()


def _columns_of(collection: Any) -> list[Any]:
    """As `_summarise` takes them. Those of a frame keep their own names and types."""
    return list(collection.columns) if len(getattr(collection, "columns", ())) > 1 else [None]


def _concatenate_column(summaries: list[_PartitionSummary], index: int) -> Array:
    return np.concatenate([summary.columns[index] for summary in summaries if summary.rows] or [np.empty(0)])


def _check_order(x_summaries: list[_PartitionSummary], role_summaries: list[_PartitionSummary], role: str) -> None:
    for ours, theirs in zip(x_summaries, role_summaries, strict=False):
        if ours.order and theirs.order and ours.order[0] == theirs.order[0] and ours.order != theirs.order:
            raise ValueError(
                f"X and {role} have their rows in different orders, as after a shuffle; "
                f"make {role} a column of X, and pass its name"
            )


@contextmanager
def from_dask(X: Any, values: RowValues) -> Iterator[tuple[Partitions, RowValues]]:
    """The values may be Dask collections with any chunks, arrays, or names of columns."""
    from dask import delayed

    if X.ndim != 2:
        raise ValueError(f"X must be a table of rows and columns, but it has {X.ndim} dimensions")
    X, *kept = with_objects_kept(X, *values)
    given = RowValues(*kept)._asdict()
    if not hasattr(X, "columns") and (roles := [role for role, value in given.items() if isinstance(value, str)]):
        raise ValueError(f"a Dask Array has no column names; pass {roles[0]} as an array")
    named = values.named_among(list(getattr(X, "columns", ())))
    names = feature_names(list(X.columns), named) if hasattr(X, "columns") else None
    summarise = delayed(_summarise, pure=False)
    partitions = _partitions_of(X)
    tasks = {
        "batches": [delayed(_features, pure=False)(partition, names if named else None) for partition in partitions],
        "X": [summarise(partition, names_in(named)) for partition in partitions],
    } | {
        role: [summarise(partition, _columns_of(v)) for partition in _partitions_of(v)]
        for role, v in given.items()
        if hasattr(v, "__dask_graph__")
    }
    with connected() as connection:
        # In one call, so that what they share is computed once.
        computed = iter(
            [*map(connection.track, connection.client.compute([task for items in tasks.values() for task in items]))]
        )
        futures = {role: [next(computed) for _ in items] for role, items in tasks.items()}
        batches = futures.pop("batches")
        summaries = {
            role: [result.content for result in connection.results(items.copy)] for role, items in futures.items()
        }
        del futures
        x_summaries = summaries.pop("X")
        for role, items in summaries.items():
            _check_order(x_summaries, items, role)
            own = {name: _concatenate_column(items, index) for index, name in enumerate(_columns_of(given[role]))}
            given[role] = own.get(None, own)
        gathered = {name: _concatenate_column(x_summaries, index) for index, name in enumerate(names_in(named))}
        values = RowValues(**given).with_columns(named, gathered.__getitem__)
        sizes = [summary.rows for summary in x_summaries]
        columns = len(names) if names else X.shape[1]
        del summaries, x_summaries, computed, given, gathered
        yield Partitions(connection, batches, sizes, names, columns), values


@contextmanager
def spread(stream: Any) -> Iterator[Partitions]:
    """A Stream's batches, which this process reads and sends in turn to the current client's workers."""
    with connected() as connection:
        partitions = Partitions(connection, [], [], stream.names, len(stream.names))

        def send() -> None:
            futures: list[Any] = []
            sizes = []
            workers = connection.keep_workers()
            partitions.futures = []
            for batch in stream:
                futures.append(connection.send(batch, workers[len(futures) % len(workers)]))
                sizes.append(len(batch))
            partitions.set_batches(futures, sizes)

        connection.resend = send
        try:
            send()
        except DataLostError as error:
            connection.recover(error, 1)
        yield partitions
