"""Validation sets, and when to stop early."""

import math
from typing import Any

from ..data.batched import BatchedTable
from ..data.dataset import Dataset, recode
from ..data.inputs import BatchedInput, as_input, predict_table
from ..data.row_values import RowValues
from ..data.tables import Sparse, readable_by
from ..data.targets import in_order_of, read_labels, read_number_columns, read_numbers, read_queries, read_weights
from ..data.weights import class_weights_by_row
from ..kernels.arrays import as_cupy, to_host
from ..kernels.contract import Backend
from .config import ValidationSet

TRAIN, VALIDATION, OUT_OF_BAG = "train", "validation", "out_of_bag"  # the sets of rows in a model's history


def read_validation(X: Any, given: RowValues, training: Dataset, backend: Backend) -> ValidationSet:
    """With the columns and the classes of the training rows."""
    source, config = as_input(X), training.config
    table: Any
    if not isinstance(X, BatchedInput):
        table = predict_table(source, training.schema, config.read_config.estimator_name, backend.threads)
    elif X.remote and not backend.name.startswith("dask"):
        raise ValueError("it is a Dask collection, but the training X is not; call its compute() first")
    else:
        table = BatchedTable(X, training.schema, None)
    rows, threads = source.shape[0], backend.threads
    y, weights = to_host(as_cupy(given.y)), read_weights(to_host(as_cupy(given.sample_weight)), rows, threads)
    sample_weight = weights
    if training.several:
        targets, wanted = (
            read_number_columns(in_order_of(training.several.names, y), "y", rows, threads),
            training.targets.shape[1],
        )
        if targets.shape[1] != wanted:
            raise ValueError(f"y has {targets.shape[1]} targets, but the training rows have {wanted}")
    elif training.classes is None:
        targets = read_numbers(y, rows, threads)
    else:
        problem = "the class {!r} is not among the classes of the training rows"
        targets = recode(*read_labels(y, rows, threads), training.classes, problem)
        if config.class_weight is not None:
            factors = class_weights_by_row(config.class_weight, training.classes, targets, weights, threads)
            weights = factors if weights is None else weights * factors
    if weights is not None and not weights.any():
        raise ValueError("every weight is zero")
    table = Sparse(table.compressed.tocsc()) if isinstance(table, Sparse) else readable_by(backend.local, table)
    dataset = Dataset(table, training.schema, training.classes, targets, weights, math.nan, None, rows, config)
    queries = None if training.queries is None else read_queries(given.qid, rows)
    return ValidationSet(dataset._replace(several=training.several, queries=queries), X, sample_weight)


class EarlyStopping:
    """It stops after `patience` rounds in which no score beats the last one that counted by more than `tol`."""

    def __init__(self, patience: int | None, tol: float, rounds: int, score: float) -> None:
        """The model has this score after so many rounds. Without `patience`, the last round counts as the best."""
        self.patience, self.tol = patience, tol
        self.scores: list[float] = []
        self.best_rounds, self._best_score = 0, -math.inf
        self._counted_rounds, self._counted_score = 0, -math.inf
        self.add(rounds, score)
        self.stopped = False

    def add(self, rounds: int, score: float) -> None:
        """A model keeps at least one round."""
        self.scores.append(score)
        if self.patience is None or (rounds and (score > self._best_score or not self.best_rounds)):
            self.best_rounds, self._best_score = rounds, score
        if score > self._counted_score + self.tol:
            self._counted_rounds, self._counted_score = rounds, score
        self.stopped = self.patience is not None and rounds - self._counted_rounds >= self.patience
