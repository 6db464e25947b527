"""Watching a booster round by round: which rows judge it, their scores, and when to stop."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from scipy import sparse
from sklearn.utils import _safe_indexing

from ..data.batched import BatchedTable
from ..data.inputs import BatchedInput, predict_table, recognise
from ..data.tables import Sparse, readable_by
from ..data.targets import read_labels, read_numbers, read_weights
from ..data.weights import class_factors
from ..kernels.arrays import adopt, on_device, to_host
from ..kernels.contract import Array, Backend
from ..train.losses import Loss, check_targets
from .sources import opened
from .training import Training, recode

SCORED_ROWS = 10_000  # of the training rows, for a scorer


class Given(NamedTuple):
    """The validation arguments of `fit`."""

    X: Any
    y: Any
    sample_weight: Any


class Judges(NamedTuple):
    """The rows that score a fit's rounds: those `given`, or else some that are held out, or else its own."""

    held: Array  # the numbers of the rows that are held out, if any
    X: Any  # as a scorer gets the training rows
    given: Training | None = None
    X_val: Any = None


@contextmanager
def read_validation(
    model: Any, backend: Backend, training: Training, given: Given, loss: Loss
) -> Iterator[tuple[Training, Any]]:
    """The rows, and X as a scorer gets it."""
    with ExitStack() as stack:
        try:
            given = Given(*stack.enter_context(opened(*given, model.n_jobs)))
            rows = _read_rows(model, backend, training, given)
        except ValueError as error:
            raise ValueError(f"in the validation rows: {error}") from None
        check_targets(loss, rows.values, "y_val", backend.threads)
        yield rows, given.X


def _read_rows(model: Any, backend: Backend, training: Training, given: Given) -> Training:
    source = recognise(given.X)
    table: Any
    if not isinstance(given.X, BatchedInput):
        table = predict_table(source, training.schema, type(model).__name__, backend.threads)
    elif given.X.remote and not backend.name.startswith("dask"):
        raise ValueError("X_val is a Dask collection, but X is not; pass X_val.compute()")
    else:
        table = BatchedTable(given.X, training.schema, None)
    rows, threads = source.shape[0], backend.threads
    y, weights = to_host(adopt(given.y)), read_weights(to_host(adopt(given.sample_weight)), rows, threads)
    if training.classes is None:
        values = read_numbers(y, rows, threads)
    else:
        problem = "the class {!r} is not among the training rows'"
        values = recode(*read_labels(y, rows, threads), training.classes, problem)
        if model.class_weight is not None:
            factors = class_factors(model.class_weight, training.classes, values, weights, threads)
            weights = factors if weights is None else weights * factors
    if weights is not None and not weights.any():
        raise ValueError("every weight of the validation rows is zero")
    table = Sparse(table.values.tocsc()) if isinstance(table, Sparse) else readable_by(backend, table)
    return Training(table, training.schema, training.classes, values, weights, math.nan, None, rows)


def rows_of(X: Any, training: Training, rows: Array) -> Any:
    """These rows of `training`, as the user gave them. A table in pieces gives a stand-in: their margins are known."""
    if isinstance(training.table, BatchedTable):
        return training.table.take(rows)
    rows, X = rows if training.kept is None else training.kept[rows], adopt(X)
    return X[rows] if on_device(X) else _safe_indexing(X.tocsr() if sparse.issparse(X) else X, rows)


def scorer_of(scorer: Any, X: Any, part: Training) -> Callable[[Any, Array], float]:
    """A function of a model and its margins for X, which spare it a walk through all its trees."""
    y = to_host(part.values) if part.classes is None else part.classes[to_host(part.values)]
    weights = {} if part.weights is None else {"sample_weight": to_host(part.weights)}

    def score(model: Any, margins: Array) -> float:
        model._known = X, margins
        if math.isnan(found := float(scorer(model, X, y, **weights))) and len(model.estimators_):
            raise ValueError("scoring gave NaN, by which no round can be judged")
        return found

    return score


class Patience:
    """Merits are higher for better. A round counts as a change if it beats the last that did by more than `tol`."""

    def __init__(self, rounds: int, tol: float) -> None:
        self.rounds, self.tol = rounds, tol
        self.best, self.highest, self.changed, self.reference = 0, -math.inf, 0, -math.inf

    def has_run_out(self, number: int, merit: float) -> bool:
        """After `number` rounds. A model keeps at least one."""
        if number and (merit > self.highest or not self.best):
            self.best, self.highest = number, merit
        if merit > self.reference + self.tol:
            self.changed, self.reference = number, merit
        return number - self.changed >= self.rounds
