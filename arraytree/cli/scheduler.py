"""Where `arraytree fit` runs: here, or on the Dask cluster of `--scheduler`."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ..estimators.base import TreeModel
from .problem import Problem

CONNECT_SECONDS = 5


def connected(address: str | None) -> AbstractContextManager[Any]:
    """A client of that scheduler, or None without one."""
    if address is None:
        return nullcontext()
    from ..cluster.connection import distributed  # or an error that names the extra

    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS)
    except OSError:
        raise ConnectionError(
            f"no Dask scheduler answered at {address} within {CONNECT_SECONDS} s; check the address, and that it runs"
        ) from None
    except ValueError as error:
        raise ValueError(f"--scheduler takes an address such as tcp://HOST:8786, not {address!r}: {error}") from None


def fit_on(client: Any, estimator: TreeModel, problem: Problem, validation: dict[str, Any]) -> Any:
    """With a client, this process reads the files and deals their rows out to the workers."""
    if client is None:
        return estimator.fit(*problem, **validation)
    from ..cluster.partitions import spread

    with spread(problem.X) as X:
        return estimator.fit(X, problem.y, problem.weights, **validation)
