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
    raise ImportError("fitting on Dask needs the package distributed: pip install 'arraytree[dask]'") from None

POLL_SECONDS = 0.25  # between checks that the workers are still alive
TRANSFER_SECONDS = 120
RESTART_SECONDS = 60  # how long to wait when the cluster has no workers
SCALING_SECONDS = 1_800  # the same for an adaptive cluster, which may have to start one
MAX_FAILURES = 4  # workers lost in one step; more suggest that the step itself kills them, as by using their memory
_DATA_LOST = "a Dask worker was lost with a partition of X that cannot be computed again"
_LOCAL_HOSTS = ("127.0.0.1", "localhost", "[::1]", "inproc:")


class WorkerLostError(ConnectionError):
    """A worker has died, and its state is gone. Other workers can take over its work."""


class DataLostError(WorkerLostError):
    """A lost worker held data that Dask cannot compute again."""


class Opaque:
    """Hides a value from Dask, which would otherwise traverse and rebuild its tuples and lists, and copy its arrays."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _unwrap_and_call(function: Opaque, arguments: Opaque, *results: Any) -> Any:
    return function.content(*results, *arguments.content)


def _keep_alive() -> None:
    """A task that takes no thread, and runs until it is released.

    Dask does not see an actor's work. Without this, it would retire the worker, or close the cluster, as idle.
    """
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    distributed.secede()
    while task.state in ("executing", "long-running") and worker.status.name in ("running", "paused"):
        time.sleep(POLL_SECONDS)


class Connection:
    def __init__(self) -> None:
        try:
            self.client = distributed.get_client()
        except ValueError:
            raise ValueError(
                "X is a Dask collection, but there is no distributed.Client; start one, or pass X.compute()"
            ) from None
        self._futures: WeakSet[Any] = WeakSet()
        self._keep_alives: dict[str, Any] = {}
        self.resend: Callable[[], None] | None = None  # set when the client itself sent X to the workers
        self.resends = 0  # futures from before the last resend may be invalid
        self._adaptive = getattr(self.client.cluster, "_adaptive", None) is not None
        if self.client.cluster and not (
            self._adaptive or self.client.nthreads() or getattr(self.client.cluster, "plan", 1)
        ):
            raise ValueError("the Dask cluster has no workers; start some, and call client.wait_for_workers")

    def track(self, future: Any) -> Any:
        """Release this future when the fit ends, even if a traceback still refers to it."""
        self._futures.add(future)
        return future

    def keep_workers(self) -> list[str]:
        """Keep the current workers from retiring, and return their addresses."""
        while not (workers := sorted(self.client.nthreads())):
            self.fetch(self.submit(int, []))  # any task makes an adaptive cluster start a worker
        for worker in self._keep_alives.keys() - set(workers):
            self._keep_alives.pop(worker).release()
        for worker in set(workers) - self._keep_alives.keys():
            self._keep_alives[worker] = self.track(
                self.client.submit(_keep_alive, workers=[worker], pure=False, priority=1)
            )
        return workers

    def broadcast(self, function: Any) -> Any:
        """Send a function once for many tasks. It is a task's result, so Dask can recompute it for a lost worker."""
        with warnings.catch_warnings(action="ignore"):  # Dask warns of a large task when the function holds a model
            return self.submit(Opaque, [], function)

    def send(self, value: Any, worker: str) -> Any:
        try:
            self.check_worker(worker)
            return self.track(self.client.scatter([value], workers=[worker], hash=False, timeout=TRANSFER_SECONDS)[0])
        except OSError as error:
            raise DataLostError(f"the Dask worker {worker} cannot be reached ({error})") from error

    def submit(self, function: Any, results: list[Any], *arguments: Any, **options: Any) -> Any:
        """Submit `function(*results, *arguments)`. `results` are futures. The function may come from `broadcast`."""
        function = function if isinstance(function, distributed.Future) else Opaque(function)
        return self.track(self.start(_unwrap_and_call, function, Opaque(arguments), *results, pure=False, **options))

    def start(self, *call: Any, **options: Any) -> Any:
        if any(isinstance(argument, distributed.Future) and argument.cancelled() for argument in call):
            raise DataLostError(_DATA_LOST)
        return self.client.submit(*call, **options)

    def check_worker(self, worker: str) -> None:
        if worker not in self.client.nthreads():
            raise WorkerLostError(f"the Dask worker {worker} was lost")

    def _wait(self, future: Any, worker: str | None) -> None:
        empty_since = None
        while not future.done():
            with suppress(TimeoutError, concurrent.futures.CancelledError):
                distributed.wait([future], POLL_SECONDS)
                return
            if worker:
                self.check_worker(worker)
            empty_since = None if self.client.nthreads() else empty_since or time.monotonic()
            seconds = SCALING_SECONDS if self._adaptive else RESTART_SECONDS
            if empty_since and time.monotonic() - empty_since > seconds:
                raise ConnectionError(f"the Dask cluster has had no workers for {seconds} s; start some, and fit again")

    def fetch(self, future: Any, worker: str | None = None) -> Any:
        """Return the task's result or raise its error. Dask reruns a lost task, unless it is bound to `worker`."""
        for _ in range(MAX_FAILURES):
            self._wait(future, worker)
            if future.status == "error":
                if isinstance(error := future.exception(), distributed.KilledWorker):
                    raise ConnectionError(
                        "a task of the fit has killed several Dask workers; give them more memory, or split X into "
                        "more partitions"
                    ) from error
                raise error.with_traceback(future.traceback())
            try:
                return future.result(TRANSFER_SECONDS)
            except concurrent.futures.CancelledError as error:
                raise DataLostError(_DATA_LOST) from error
            except OSError as error:  # the result was lost on its way, or its task has failed since
                problem = error
        raise ConnectionError(f"a result cannot be fetched from the Dask cluster ({problem}); check the network")

    def recover(self, error: WorkerLostError, failures: int) -> None:
        """Prepare to retry a step that has failed this many times. Raises if a retry cannot help."""
        if failures > MAX_FAILURES:
            raise ConnectionError(
                f"one step of the fit has lost {failures} Dask workers; check their memory limits and logs ({error})"
            ) from error
        if isinstance(error, DataLostError):
            if not self.resend:
                raise ConnectionError(f"{error}; create X again, and refit") from error
            self.resends += 1
            try:
                self.resend()
            except DataLostError as next_error:
                self.recover(next_error, failures + 1)

    def results(self, submit: Callable[[], list[Any]]) -> Iterator[Any]:
        """The results of the tasks that `submit` starts, in order. Each is released once it has been fetched."""
        done = failures = 0
        while True:
            try:
                futures = submit()[done:][::-1]
                while futures:
                    yield self.fetch(futures.pop())
                    done += 1
                    failures = 0
                return
            except DataLostError as error:
                self.recover(error, failures := failures + 1)


class DerivedFutures:
    """Futures that are computed from X's batches. They are submitted again if X has been resent."""

    def __init__(self, connection: Connection, submit: Callable[[], list[Any]]) -> None:
        self.connection, self.submit = connection, submit
        self.submitted_at_resend = -1
        self._futures: list[Any] = []

    def futures(self) -> list[Any]:
        if self.submitted_at_resend != self.connection.resends:
            self._futures = self.submit()
            self.submitted_at_resend = self.connection.resends
        return self._futures


@contextmanager
def connected() -> Iterator[Connection]:
    connection = Connection()
    client = connection.client
    direct = client.direct_to_workers
    try:
        # Unless it is told otherwise, Dask passes an actor's replies through the scheduler.
        workers = connection.keep_workers()
        if direct is None and all(any(host in address for host in _LOCAL_HOSTS) for address in workers):
            client.direct_to_workers = True
        yield connection
    finally:
        client.direct_to_workers = direct
        for future in list(connection._futures):
            future.release()
