"""One fit's use of a Dask client: keeping its workers, waiting without hanging, and leaving nothing behind."""

import concurrent.futures
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

try:
    import distributed
except ImportError:
    raise ImportError("fitting on Dask needs its scheduler: pip install 'arraytree[dask]'") from None

PATIENCE_SECONDS = 0.25  # between looks at whether the workers still live
TRANSFER_SECONDS = 120
RESTART_SECONDS, SCALING_SECONDS = 60, 1_800  # the wait for any worker: as a rule, and from an adaptive cluster
MOST_LOSSES = 4  # in one step. More mean that the step itself kills its workers, as by their memory limit
_GONE = "a Dask worker was lost with a part of X that cannot be computed again"
_LOCAL = ("127.0.0.1", "localhost", "[::1]", "inproc:")


class WorkerLostError(ConnectionError):
    """A worker has died, with its share of the fit. Other workers can take that over."""


class DataLostError(WorkerLostError):
    """It held data that Dask has no recipe for."""


class Sealed:
    """Dask looks into tuples and lists, and rebuilds them. It leaves this whole, and does not copy its arrays."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _open_and_call(function: Sealed, arguments: Sealed, *results: Any) -> Any:
    return function.content(*results, *arguments.content)


def _stay() -> None:
    """A task that takes no thread, and runs until it is released.

    Dask does not see an actor's work. Without this, it would retire the worker, or close the cluster, as idle.
    """
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    distributed.secede()
    while task.state in ("executing", "long-running") and worker.status.name in ("running", "paused"):
        time.sleep(PATIENCE_SECONDS)


class Connection:
    def __init__(self) -> None:
        try:
            self.client = distributed.get_client()
        except ValueError:
            raise ValueError(
                "X is a Dask collection, but there is no distributed.Client; start one, or pass X.compute()"
            ) from None
        self._futures: WeakSet[Any] = WeakSet()
        self._stays: dict[str, Any] = {}
        self.send_again: Callable[[], None] | None = None  # for data that this process deals out
        self.sendings = 0  # futures that were made before the last one may be void
        self._adaptive = getattr(self.client.cluster, "_adaptive", None) is not None
        if self.client.cluster and not (
            self._adaptive or self.client.nthreads() or getattr(self.client.cluster, "plan", 1)
        ):
            raise ValueError("the Dask cluster has no workers; start some, and call client.wait_for_workers")

    def own(self, future: Any) -> Any:
        """It is released when the fit ends, even if a traceback still refers to it."""
        self._futures.add(future)
        return future

    def enlist(self) -> list[str]:
        """The cluster's workers, which from now on stay. A task makes an adaptive cluster start its first."""
        while not (workers := sorted(self.client.nthreads())):
            self.fetch(self.submit(int, []))
        for worker in self._stays.keys() - set(workers):
            self._stays.pop(worker).release()
        for worker in set(workers) - self._stays.keys():
            self._stays[worker] = self.own(self.client.submit(_stay, workers=[worker], pure=False, priority=1))
        return workers

    def share(self, function: Any) -> Any:
        """A function for many tasks. It is a task's result, so that Dask can make it again for a lost worker."""
        with warnings.catch_warnings(action="ignore"):  # that a model is large for a task
            return self.submit(Sealed, [], function)

    def send(self, value: Any, worker: str) -> Any:
        try:
            self.check_worker(worker)
            return self.own(self.client.scatter([value], workers=[worker], hash=False, timeout=TRANSFER_SECONDS)[0])
        except OSError as error:
            raise DataLostError(f"the Dask worker {worker} cannot be reached ({error})") from error

    def submit(self, function: Any, results: list[Any], *arguments: Any, **options: Any) -> Any:
        """function(*results, *arguments). `results` are futures, and the function may be one, of a Sealed."""
        function = function if isinstance(function, distributed.Future) else Sealed(function)
        return self.own(self.start(_open_and_call, function, Sealed(arguments), *results, pure=False, **options))

    def start(self, *call: Any, **options: Any) -> Any:
        if any(isinstance(part, distributed.Future) and part.cancelled() for part in call):
            raise DataLostError(_GONE)
        return self.client.submit(*call, **options)

    def check_worker(self, worker: str) -> None:
        if worker not in self.client.nthreads():
            raise WorkerLostError(f"the Dask worker {worker} was lost")

    def _wait(self, future: Any, worker: str | None) -> None:
        deserted = None
        while not future.done():
            with suppress(TimeoutError, concurrent.futures.CancelledError):
                distributed.wait([future], PATIENCE_SECONDS)
                return
            if worker:
                self.check_worker(worker)
            deserted = None if self.client.nthreads() else deserted or time.monotonic()
            seconds = SCALING_SECONDS if self._adaptive else RESTART_SECONDS
            if deserted and time.monotonic() - deserted > seconds:
                raise ConnectionError(f"the Dask cluster has had no workers for {seconds} s; start some, and fit again")

    def fetch(self, future: Any, worker: str | None = None) -> Any:
        """The task's result, or its own error. Dask runs a lost task again, unless it is bound to this `worker`."""
        for _ in range(MOST_LOSSES):
            self._wait(future, worker)
            if future.status == "error":
                if isinstance(error := future.exception(), distributed.KilledWorker):
                    raise ConnectionError(
                        "a task of the fit has killed several Dask workers; give them more memory, or X more partitions"
                    ) from error
                raise error.with_traceback(future.traceback())
            try:
                return future.result(TRANSFER_SECONDS)
            except concurrent.futures.CancelledError as error:
                raise DataLostError(_GONE) from error
            except OSError as error:  # the result was lost on its way, or its task has failed since
                problem = error
        raise ConnectionError(f"a result cannot be fetched from the Dask cluster ({problem}); check the network")

    def recover(self, error: WorkerLostError, losses: int) -> None:
        """Make ready to try a step again, after so many losses in it. Raises if that is of no use."""
        if losses > MOST_LOSSES:
            raise ConnectionError(
                f"one step of the fit has lost {losses} Dask workers; check their memory limits and logs ({error})"
            ) from error
        if isinstance(error, DataLostError):
            if not self.send_again:
                raise ConnectionError(f"{error}; make X anew, and fit again") from error
            self.sendings += 1
            try:
                self.send_again()
            except DataLostError as later:
                self.recover(later, losses + 1)

    def results(self, submit: Callable[[], list[Any]]) -> Iterator[Any]:
        """Of the tasks that `submit` starts, in order. Each is released once it has been fetched."""
        done = losses = 0
        while True:
            try:
                futures = submit()[done:][::-1]
                while futures:
                    yield self.fetch(futures.pop())
                    done, losses = done + 1, 0
                return
            except DataLostError as error:
                self.recover(error, losses := losses + 1)


class Derived:
    """Futures that follow from X's, and are made again if X has been sent again."""

    def __init__(self, connection: Connection, make: Callable[[], list[Any]]) -> None:
        self.connection, self.make, self.made_after = connection, make, -1
        self._futures: list[Any] = []

    def futures(self) -> list[Any]:
        if self.made_after != self.connection.sendings:
            self._futures, self.made_after = self.make(), self.connection.sendings
        return self._futures


@contextmanager
def connected() -> Iterator[Connection]:
    connection = Connection()
    client, direct = connection.client, connection.client.direct_to_workers
    try:
        # Unless it is told otherwise, Dask passes an actor's replies through the scheduler.
        workers = connection.enlist()
        if direct is None and all(any(host in address for host in _LOCAL) for address in workers):
            client.direct_to_workers = True
        yield connection
    finally:
        client.direct_to_workers = direct
        for future in list(connection._futures):
            future.release()
