"""The actors that hold a table's bins, one per worker: calling them all at once, and replacing them if one is lost."""

import copy
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from ..kernels.contract import BinnedTable
from .actor import WorkerActor, WorkerInfo
from .connection import POLL_SECONDS, Connection, DerivedFutures, Opaque, WorkerLostError
from .partitions import nonempty_batches

CLOSING_SECONDS = 0.2
# Each of these calls drops from the replay log the earlier calls whose names start with one of its prefixes.
_SUPERSEDES = {"start_cache": ("",), "start_round": ("start_round", "shard."), "shard.sample_roots": ("shard.",)}
_SUPERSEDES["cache.set_targets"] = "cache.set_targets", *_SUPERSEDES["start_round"]  # whose gradients those were
_READ_ONLY = ("cache.count_digits", "read_margins")

LoggedCall = tuple[str, Callable[[slice], tuple[Any, ...]]]  # a WorkerActor's method, and its arguments for a shard


class ActorProxy:
    """The client's proxy for one WorkerActor. It queues calls, and sends them together as one request."""

    def __init__(self, connection: Connection, worker: WorkerInfo, rows: slice, future: Any) -> None:
        self.connection, self.worker, self.rows, self.future = connection, worker, rows, future
        self.queued: list[tuple[str, tuple[Any, ...]]] = []
        self.requests = 0
        self.actor = None

    def enqueue(self, method: str, *arguments: Any) -> None:
        self.queued.append((method, arguments))

    def _lost(self) -> WorkerLostError:
        return WorkerLostError(f"the Dask worker {self.worker.address} lost its state in the fit")

    def send_request(self) -> Any:
        actor = self.actor = self.actor or self.connection.fetch(self.future, self.worker.address)
        calls, self.queued = self.queued, []
        self.requests += 1
        with suppress(RuntimeError):  # which Dask raises for a lost actor
            if self.future.status == "finished":
                return actor.run(self.requests, Opaque(calls))
        raise self._lost()

    def await_reply(self, pending: Any) -> Any:
        """Wait for the reply, and return the last call's result."""
        while True:
            try:
                reply = pending.result(POLL_SECONDS)
                break
            except TimeoutError:  # Dask would wait for ever for a lost actor
                self.connection.check_worker(self.worker.address)
                if self.future.status != "finished":
                    raise self._lost() from None
            except (OSError, CancelledError, KeyError) as error:  # KeyError: the worker has dropped the actor
                raise self._lost() from error
        if isinstance(reply, Exception):
            raise reply
        return reply.content

    def close(self) -> None:
        """Tell the actor to close, which alone frees its GPU memory. A busy or lost actor is not waited for."""
        self.queued = [("close", ())]
        with suppress(OSError, RuntimeError, CancelledError, KeyError):
            if self.actor:
                self.send_request().result(CLOSING_SECONDS)
        with suppress(OSError, RuntimeError):  # releasing would not do: the Actor has a future of its own
            self.future.cancel()


class ActorGroup:
    """The actors that each hold one shard of a table.

    It logs the calls that built their state: only the trees and leaf values of a booster's finished rounds, and the
    levels of the current round or batch. If a worker is lost, the rows are sharded again and the log is replayed.
    Results are integer sums, so the new shards do not change them.
    """

    def __init__(self, connection: Connection, start_actors: Callable[[bool], list[ActorProxy]]) -> None:
        """The argument of `start_actors` says whether the workers may have changed."""
        self.connection, self.start_actors = connection, start_actors
        self.started = False
        self.proxies: list[ActorProxy] = []
        self.replay_log: list[LoggedCall] = []

    def enqueue_by_shard(self, method: str, arguments: Callable[[slice], tuple[Any, ...]]) -> None:
        if prefixes := _SUPERSEDES.get(method):
            self.replay_log = [entry for entry in self.replay_log if not entry[0].startswith(prefixes)]
        if self.replay_log and self.replay_log[-1][0] in _READ_ONLY:
            self.replay_log.pop()
        self.replay_log.append((method, arguments))
        for proxy in self.proxies:
            proxy.enqueue(method, *arguments(proxy.rows))

    def enqueue(self, method: str, *arguments: Any) -> None:
        copies = copy.deepcopy(arguments)  # the caller reuses its arrays
        self.enqueue_by_shard(method, lambda _: copies)

    def flush(self) -> list[Any]:
        """Send the queued calls, and return the last one's result from each shard."""
        failures = 0
        while True:
            try:
                if failures or not self.started:
                    self._restart_actors()
                replies = [proxy.send_request() for proxy in self.proxies]
                return [proxy.await_reply(reply) for proxy, reply in zip(self.proxies, replies, strict=True)]
            except WorkerLostError as error:
                self.connection.recover(error, failures := failures + 1)

    def _restart_actors(self) -> None:
        close_all(self.proxies)
        workers_changed, self.started = self.started, True
        self.proxies += self.start_actors(workers_changed)
        for proxy in self.proxies:
            for method, arguments in self.replay_log:
                proxy.enqueue(method, *arguments(proxy.rows))

    def call(self, method: str, *arguments: Any) -> list[Any]:
        self.enqueue(method, *arguments)
        return self.flush()


def close_all(proxies: list[ActorProxy]) -> None:
    while proxies:
        proxies.pop().close()


class RemoteBins:
    """The bins of a table, in batches on the workers, and the actors that hold its shards once they start."""

    def __init__(self, connection: Connection, table: BinnedTable, sizes: list[int], batches: DerivedFutures) -> None:
        """`table` has no bins, and stands for them on the client. The batches are BinnedTables, row-major only."""
        self.connection, self.sizes, self.batches = connection, sizes, batches
        self.table = table._replace(rows=sum(sizes))
        self.offsets = nonempty_batches(sizes, sizes)[1]
        self.actors: ActorGroup | None = None

    @property
    def futures(self) -> list[Any]:
        """The futures of the batches that have rows."""
        return nonempty_batches(self.batches.futures(), self.sizes)[0]

    def start_actor(self, worker: WorkerInfo, rows: slice) -> ActorProxy:
        """Start an actor for these rows. Dask moves the batches that have them to its worker."""
        first, last = bisect_right(self.offsets, rows.start) - 1, bisect_left(self.offsets, rows.stop)
        setup = Opaque((worker, self.table, slice(rows.start - self.offsets[first], rows.stop - self.offsets[first])))
        options = {"actor": True, "workers": [worker.address], "pure": False}
        future = self.connection.start(WorkerActor, setup, *self.futures[first:last], **options)
        return ActorProxy(self.connection, worker, rows, future)
