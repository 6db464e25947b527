"""Evaluating a booster after each round: on which rows, by which metric, and when to stop early."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from ..data.batched import BatchedTable
from ..data.dataset import Dataset, recode
from ..data.inputs import BatchedInput, as_input, predict_table
from ..data.row_values import RowValues
from ..data.tables import Sparse, readable_by
from ..data.targets import in_order_of, read_labels, read_number_columns, read_numbers, read_queries, read_weights
from ..data.weights import class_weights_by_row
from ..kernels.arrays import as_cupy, on_device, scaled, to_device, to_host
from ..kernels.contract import Array, Backend, BinnedTable
from ..kernels.host.binned import threshold_edges
from ..kernels.objectives import CUSTOM_LOSS
from ..kernels.objectives.objective import LeafRule
from ..model.ensemble import Ensemble
from .boost_round import Grown
from .config import BoostConfig, LossTerms
from .raw_predictions import RawPredictions

TRAIN, VALIDATION, OUT_OF_BAG = "train", "validation", "out_of_bag"  # the sets of rows in a model's history
SCORED_ROWS = 10_000  # of the training rows, for a scorer
_NO_SUMS = np.empty((0, 2), np.int32)


class ValidationSet(NamedTuple):
    dataset: Dataset
    X: Any  # as a scorer gets these rows


def read_validation(X: Any, given: RowValues, training: Dataset, backend: Backend) -> Dataset:
    """With the columns and the classes of the training rows."""
    source, config = as_input(X), training.config
    table: Any
    if not isinstance(X, BatchedInput):
        table = predict_table(source, training.schema, config.read_config.estimator_name, backend.threads)
    elif X.remote and not backend.name.startswith("dask"):
        raise ValueError("X_val is a Dask collection, but X is not; pass X_val.compute()")
    else:
        table = BatchedTable(X, training.schema, None)
    rows, threads = source.shape[0], backend.threads
    y, weights = to_host(as_cupy(given.y)), read_weights(to_host(as_cupy(given.sample_weight)), rows, threads)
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
        problem = "the class {!r} is not among the training rows'"
        targets = recode(*read_labels(y, rows, threads), training.classes, problem)
        if config.class_weight is not None:
            factors = class_weights_by_row(config.class_weight, training.classes, targets, weights, threads)
            weights = factors if weights is None else weights * factors
    if weights is not None and not weights.any():
        raise ValueError("every weight of the validation rows is zero")
    table = Sparse(table.compressed.tocsc()) if isinstance(table, Sparse) else readable_by(backend.local, table)
    dataset = Dataset(table, training.schema, training.classes, targets, weights, math.nan, None, rows, config)
    queries = None if training.queries is None else read_queries(given.qid, rows)
    return dataset._replace(several=training.several, queries=queries)


def _as_given(X: Any, dataset: Dataset, rows: Array) -> Any:
    """These rows of the dataset, as the user gave them. A table in batches gives a stand-in."""
    if isinstance(dataset.table, BatchedTable):
        return dataset.table.take(rows)
    rows, X = rows if dataset.row_numbers is None else dataset.row_numbers[rows], as_cupy(X)
    return X[rows] if on_device(X) else _safe_indexing(X.tocsr() if sparse.issparse(X) else X, rows)


def _metric_of(config: BoostConfig) -> str:
    """It differs between two fits if their scores are in different units."""
    objective = config.objective
    if config.scorer:
        return config.scorer.name
    if objective.parameter or objective.leaf_rule != LeafRule.NEWTON:
        return " ".join(map(str, [objective.loss, *dict.fromkeys(objective.parameters)]))
    return objective.loss


def _terms_among(training: RawPredictions, rows: Array) -> LossTerms:
    """Held-out rows stay in the table, and a loss function may count on every row, so theirs are found there."""
    places = to_device(rows, training.last_terms)
    return lambda _: training.last_terms[:, places]


class _ScoredRows(NamedTuple):
    rows: ValidationSet
    predictions: RawPredictions
    places: slice | Array  # of those rows among the predictions


class Evaluator:
    """Keeps a model's scores. Early stopping goes by the validation rows or, without any, by the training rows."""

    def __init__(self, config: BoostConfig, training: RawPredictions, previous: Ensemble | None) -> None:
        self.config, self.training, self.metric = config, training, _metric_of(config)
        self.validation: RawPredictions | None = None
        self.scored: dict[str, _ScoredRows] = {}  # the sets that have a scorer's scores, and not the loss
        self.scores: dict[str, list[float]] = {}  # of the model as it came, and after each round
        self.kept_rounds = previous.rounds if previous else 0
        # Scores in another unit would not compare with the new ones, so the kept rounds then have NaN.
        comparable = previous and previous.metric in (None, self.metric) and self.metric != CUSTOM_LOSS
        self.kept_scores = previous.history if previous and comparable else {}

    def watch(
        self,
        dataset: Dataset,
        bins: BinnedTable,
        held_out: Array,
        given: ValidationSet | None,
        backend: Backend,
        previous: Ensemble | None,
    ) -> None:
        """Start predicting the validation rows: those `given`, or else the dataset's that are held out, if any."""
        training, scorer = self.training, self.config.scorer
        make_terms, terms = self.config.make_terms, None
        if given:
            rows, own_bins = given, backend.bin(given.dataset.table, threshold_edges(bins))
            terms = make_terms(given.dataset, held_out[:0], backend) if make_terms else None
        elif len(held_out):
            X = _as_given(scorer.X, dataset, held_out) if scorer else None
            rows, own_bins = ValidationSet(dataset.subset(held_out, backend.threads), X), backend.take(bins, held_out)
            terms = _terms_among(training, held_out) if make_terms else None
        else:
            return
        objective, units = training.objective, training.units
        self.validation = RawPredictions(rows.dataset, own_bins, objective, units, backend, previous, terms)
        # Huber's limit stays as it was at the baseline, or the rounds' losses would not compare.
        self.validation.baseline, self.validation.parameters = training.baseline, training.parameters
        self.validation.update()
        if scorer:
            self.scored[VALIDATION] = _ScoredRows(rows, self.validation, slice(None))

    def score_training_rows(self, dataset: Dataset, held_out: Array, seed: int, threads: int) -> None:
        """Give some of them to the scorer too, if the estimator shows their scores or has no others."""
        scorer = self.config.scorer
        if scorer and (scorer.scores_training_rows or not self.validation):
            rows = np.delete(np.arange(dataset.rows), held_out)
            some = np.sort(np.random.RandomState(seed).permutation(rows)[:SCORED_ROWS])
            own = ValidationSet(dataset.subset(some, threads), _as_given(scorer.X, dataset, some))
            self.scored[TRAIN] = _ScoredRows(own, self.training, some)

    @property
    def deciding(self) -> str:
        return VALIDATION if self.validation else TRAIN

    def add(self, grown: Grown) -> None:
        if self.validation:
            self.validation.cache.find_leaves(grown.layout, _NO_SUMS)
            self.validation.update(grown.scaled_leaf_values)

    def _scorers_score(self, model: Ensemble, scored: _ScoredRows) -> float:
        assert self.config.scorer
        margins = to_host(scored.predictions.cache.read_margins()).T[scored.places]
        raw = self.training.units.to_real(margins) + model.baseline
        score = self.config.scorer.score(
            self.with_history(model, model.rounds), scored.rows.X, scored.rows.dataset, raw
        )
        if math.isnan(score) and model.trees:
            raise ValueError("scoring gave NaN, so the rounds cannot be compared")
        return score

    def evaluate(self, model: Ensemble) -> float:
        """Note the scores of the rounds so far. Returns the one that early stopping goes by, higher for better.

        That is a scorer's score, or the negated loss in the kernels' units, where it cannot overflow.
        """
        factor, (inside, outside) = self.config.score_factor, self.training.mean_losses()
        losses = {TRAIN: inside}
        if self.config.subsample < 1:
            losses[OUT_OF_BAG] = outside
        if self.validation:
            losses[VALIDATION] = self.validation.mean_losses()[0]
        for name, loss in losses.items():
            if name in self.scored:
                score = self._scorers_score(model, self.scored[name])
            else:
                score = scaled(factor * loss, self.training.units.loss)
            self.scores.setdefault(name, []).append(score)
        return self.scores[self.deciding][-1] if self.deciding in self.scored else -abs(factor) * losses[self.deciding]

    def tolerance(self, first_score: float) -> float:
        """`tol`, in the units of what `evaluate` returns."""
        config, units = self.config, self.training.units
        if self.deciding in self.scored:
            return config.tol
        most = config.tol * abs(first_score) if config.relative_tol and not config.objective.logarithmic else math.inf
        return float(min(scaled(config.tol * units.event, -units.loss), most))

    def describe(self) -> str:
        """The last score that early stopping would go by."""
        rows, score = "validation" if self.validation else "training", self.scores[self.deciding][-1]
        if self.deciding in self.scored:
            return f"{rows} score {score:#.5g}"
        objective = self.config.objective
        return f"{rows} {objective.metric} {objective.metric_factor / self.config.score_factor * score:#.5g}"

    def with_history(self, model: Ensemble, rounds: int) -> Ensemble:
        """The model's first rounds, with their scores."""
        history, kept = {}, self.kept_rounds
        for name, scores in self.scores.items():
            earlier = self.kept_scores.get(name, [math.nan] * kept + scores[:1])
            history[name] = np.concatenate([earlier[: kept + 1], scores[1:]])
        return replace(model, history=history, metric=self.metric).truncated(rounds)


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
