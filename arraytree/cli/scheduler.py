"""Where `arraytree fit` runs: here, or on the Dask cluster of `--scheduler`."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ..estimators.base import TreeModel
from .labelled_data import LabelledData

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
            f"no Dask scheduler answered at {address} within {CONNECT_SECONDS} s; "
            "check the address, and that the scheduler is running"
        ) from None
    except ValueError as error:
        raise ValueError(f"--scheduler takes an address such as tcp://HOST:8786, not {address!r}: {error}") from None


def fit_on(client: Any, estimator: TreeModel, data: LabelledData, validation: dict[str, Any]) -> TreeModel:
    """Fit locally or, with a client, read the files here and send their rows to the workers."""
    if client is None:
        return estimator.fit(data.X, data.y, data.weights, **data.extras, **validation)
    from ..cluster.partitions import spread

    with spread(data.X) as X:
        return estimator.fit(X, data.y, data.weights, **data.extras, **validation)
