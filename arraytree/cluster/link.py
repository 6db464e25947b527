"""One fit's use of a Dask client: waiting without hanging, and leaving nothing behind."""

import concurrent.futures
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from weakref import WeakSet

try:
    import distributed
except ImportError:
    raise ImportError("fitting on Dask needs its scheduler: pip install 'arraytree[dask]'") from None

PATIENCE_SECONDS = 0.25  # between looks at whether the workers still live
TRANSFER_SECONDS = 120
_LOCAL = ("127.0.0.1", "localhost", "[::1]", "inproc:")


class Sealed:
    """Dask looks into tuples and lists, and rebuilds them. It leaves this whole, and does not copy its arrays."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _open_and_call(function: Sealed, arguments: Sealed, *results: Any) -> Any:
    return function.content(*results, *arguments.content)


class Link:
    def __init__(self) -> None:
        try:
            self.client = distributed.get_client()
        except ValueError:
            raise ValueError(
                "X is a Dask collection, but there is no distributed.Client; start one, or pass X.compute()"
            ) from None
        self.workers: list[str] = sorted(self.client.nthreads())
        if not self.workers:
            raise ValueError("the Dask cluster has no workers; start some, and call client.wait_for_workers")
        self._futures: WeakSet[Any] = WeakSet()

    def own(self, future: Any) -> Any:
        """It is released when the fit ends, even if a traceback still refers to it."""
        self._futures.add(future)
        return future

    def send(self, value: Any, worker: str | None = None) -> Any:
        return self.own(self.result(lambda _: self.client.scatter([value], workers=worker and [worker], hash=False))[0])

    def submit(self, function: Any, results: list[Any], *arguments: Any, **options: Any) -> Any:
        """function(*results, *arguments). `results` are futures, and the function may be one, of a Sealed."""
        function = function if isinstance(function, distributed.Future) else Sealed(function)
        return self.own(
            self.client.submit(_open_and_call, function, Sealed(arguments), *results, pure=False, **options)
        )

    def check_workers(self, cause: BaseException | None) -> None:
        if lost := set(self.workers) - self.client.nthreads().keys():
            raise ConnectionError(
                f"the Dask worker {min(lost)} was lost, and its share of the fit with it; fit again"
            ) from cause

    def fetch(self, future: Any) -> Any:
        """A timeout would cut a transfer short, so the wait for the task comes first."""
        self.result(partial(distributed.wait, [future]))
        return self.result(lambda _: future.result(TRANSFER_SECONDS))

    def result(self, call: Callable[[float], Any], needs: Any = None) -> Any:
        """Of a call that takes a timeout. Dask would wait for ever for a lost worker, or an actor that it `needs`."""
        while True:
            try:
                return call(PATIENCE_SECONDS)
            except TimeoutError:
                self.check_workers(None)
                if needs is not None and needs.status != "finished":
                    raise ConnectionError("a Dask worker lost its share of the fit; fit again") from None
            except (OSError, distributed.KilledWorker, concurrent.futures.CancelledError) as error:
                self.check_workers(error)
                if getattr(error, "errno", None) and not isinstance(error, ConnectionError):  # of a task's file
                    raise
                raise ConnectionError(f"a Dask worker was lost, or cannot be reached ({error}); fit again") from error

    def results(self, futures: list[Any]) -> Iterator[Any]:
        """In order. Each is released once it has been fetched."""
        futures.reverse()
        while futures:
            yield self.fetch(futures.pop())


@contextmanager
def linked() -> Iterator[Link]:
    link = Link()
    client, direct = link.client, link.client.direct_to_workers
    # Unless it is told otherwise, Dask passes an actor's replies through the scheduler.
    if direct is None and all(any(host in address for host in _LOCAL) for address in link.workers):
        client.direct_to_workers = True
    try:
        yield link
    finally:
        client.direct_to_workers = direct
        for future in list(link._futures):
            future.release()
