"""Evaluating a booster after each round: on which rows, by which metrics, and keeping the history."""

import math
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from ..data.batched import BatchedTable
from ..data.dataset import Dataset
from ..kernels.arrays import as_cupy, on_device, scaled, to_device
from ..kernels.contract import Array, Backend, BinnedTable
from ..kernels.host.binned import threshold_edges
from ..kernels.objectives import CUSTOM_LOSS
from ..kernels.objectives.objective import LeafRule
from ..model.ensemble import Ensemble
from .boost_round import Grown
from .config import BoostConfig, LossTerms, Measure, Metric, ValidationSet
from .raw_predictions import RawPredictions
from .validation import OUT_OF_BAG, TRAIN, VALIDATION

SCORED_ROWS = 10_000  # of the training rows, for a metric other than the loss
_NO_SUMS = np.empty((0, 2), np.int32)


def _as_given(X: Any, dataset: Dataset, rows: Array) -> Any:
    """These rows of the dataset, as the user gave them. A table in batches gives a stand-in."""
    if isinstance(dataset.table, BatchedTable):
        return dataset.table.take(rows)
    rows, X = rows if dataset.row_numbers is None else dataset.row_numbers[rows], as_cupy(X)
    return X[rows] if on_device(X) else _safe_indexing(X.tocsr() if sparse.issparse(X) else X, rows)


def _metric_of(config: BoostConfig) -> str:
    """It differs between two fits if their scores are in different units."""
    objective = config.objective
    if (first := config.evaluation.metrics[0]).prepare:
        return first.name
    if objective.parameter or objective.leaf_rule != LeafRule.NEWTON:
        return " ".join(map(str, [objective.loss, *dict.fromkeys(objective.parameters)]))
    return objective.loss


def _terms_among(training: RawPredictions, rows: Array) -> LossTerms:
    """Held-out rows stay in the table, and a loss function may count on every row, so theirs are found there."""
    places = to_device(rows, training.last_terms)
    return lambda _: training.last_terms[:, places]


class _ScoredRows(NamedTuple):
    predictions: RawPredictions
    measures: dict[str, Measure | None]  # by metric; None for the loss
    places: slice | Array = slice(None)  # of these rows among the predictions


def _measures(metrics: list[Metric], rows: ValidationSet, backend: Backend) -> dict[str, Measure | None]:
    return {metric.name: metric.prepare(rows, backend) if metric.prepare else None for metric in metrics}


class Evaluator:
    """Keeps a model's scores. Early stopping goes by the last validation set or, without any, by the training rows."""

    def __init__(
        self, config: BoostConfig, training: RawPredictions, backend: Backend, previous: Ensemble | None
    ) -> None:
        self.config, self.training, self.backend, self.previous = config, training, backend, previous
        self.first, self.metric = config.evaluation.metrics[0], _metric_of(config)
        self.sets: dict[str, _ScoredRows] = {}  # the validation sets
        self.training_sample: _ScoredRows | None = None
        # These have the scores of the model as it came, and after each round.
        self.scores: dict[str, list[float]] = {}  # for the model's history
        self.results: dict[str, dict[str, list[float]]] = {}  # by metric, for each set that the user gave

    def watch(self, dataset: Dataset, bins: BinnedTable, held_out: Array, given: dict[str, ValidationSet]) -> None:
        """Start predicting the validation sets: those `given`, or else the dataset's rows that are held out, if any."""
        make_terms, backend = self.config.make_terms, self.backend
        for name, rows in given.items():
            terms = make_terms(rows.dataset, held_out[:0], backend) if make_terms else None
            self._add_set(name, rows, backend.bin(rows.dataset.table, threshold_edges(bins)), terms)
            self.results[name] = {metric: [] for metric in self.sets[name].measures}
        if len(held_out):
            terms = _terms_among(self.training, held_out) if make_terms else None
            self._add_set(VALIDATION, self._subset(dataset, held_out), backend.take(bins, held_out), terms)

    def _subset(self, dataset: Dataset, rows: Array) -> ValidationSet:
        subset = dataset.subset(rows, self.backend.threads)
        X = _as_given(self.config.evaluation.X, dataset, rows) if self.first.prepare else None
        return ValidationSet(subset, X, subset.weights)

    def _add_set(self, name: str, rows: ValidationSet, bins: BinnedTable, terms: LossTerms | None) -> None:
        training, backend = self.training, self.backend
        own = RawPredictions(rows.dataset, bins, training.objective, training.units, backend, self.previous, terms)
        # Huber's limit stays as it was at the baseline, or the rounds' losses would not compare.
        own.baseline, own.parameters = training.baseline, training.parameters
        own.update()
        self.sets[name] = _ScoredRows(own, _measures(self.config.evaluation.metrics, rows, backend))

    def score_training_rows(self, dataset: Dataset, held_out: Array, seed: int) -> None:
        """Give some of them to the first metric too, if the estimator shows their scores or has no others."""
        if self.first.prepare and (self.config.evaluation.scores_training_rows or not self.sets):
            rows = np.delete(np.arange(dataset.rows), held_out)
            some = np.sort(np.random.RandomState(seed).permutation(rows)[:SCORED_ROWS])
            measures = _measures([self.first], self._subset(dataset, some), self.backend)
            self.training_sample = _ScoredRows(self.training, measures, some)

    @property
    def deciding(self) -> str:
        return VALIDATION if self.sets else TRAIN

    @property
    def _by_loss(self) -> bool:
        """Whether the deciding scores are losses."""
        return not (self.first.prepare and (self.sets or self.training_sample))

    def add(self, grown: Grown) -> None:
        for rows in self.sets.values():
            rows.predictions.cache.find_leaves(grown.layout, _NO_SUMS)
            rows.predictions.update(grown.scaled_leaf_values)

    def _measure(self, model: Ensemble, rows: _ScoredRows) -> dict[str, float]:
        """Each metric's value on these rows."""
        units, raw = self.training.units, np.empty(0)
        if any(rows.measures.values()):
            margins = rows.predictions.cache.read_margins()[:, rows.places]
            raw = (units.to_real(margins.T) + to_device(model.baseline, margins)).T
        loss = scaled(self.config.objective.metric_factor * rows.predictions.mean_losses()[0], units.loss)
        so_far = cache(lambda: self.with_history(model, model.rounds))
        return {name: measure(raw, so_far) if measure else loss for name, measure in rows.measures.items()}

    def evaluate(self, model: Ensemble) -> float:
        """Note the scores of the rounds so far. Returns the one that early stopping goes by, higher for better.

        That is the first metric's, or the negated loss in the kernels' units, where it cannot overflow.
        """
        factor, (inside, outside) = self.config.score_factor, self.training.mean_losses()
        losses = {TRAIN: inside} | ({OUT_OF_BAG: outside} if self.config.subsample < 1 else {})
        measured = {name: self._measure(model, rows) for name, rows in self.sets.items()}
        if self.sets:
            *_, last = self.sets
            losses[VALIDATION] = self.sets[last].predictions.mean_losses()[0]
        scores = {name: scaled(factor * loss, self.training.units.loss) for name, loss in losses.items()}
        if self.sets and self.first.prepare:
            scores[VALIDATION] = measured[last][self.first.name]
        if self.training_sample:
            scores[TRAIN] = self._measure(model, self.training_sample)[self.first.name]
        for name, score in scores.items():
            self.scores.setdefault(name, []).append(score)
        for name, by_metric in self.results.items():
            for metric, values in by_metric.items():
                values.append(measured[name][metric])
        if self._by_loss:
            return -abs(factor) * losses[self.deciding]
        only_recorded = self.results and not self.config.early_stopping
        if math.isnan(scores[self.deciding]) and model.trees and not only_recorded:
            raise ValueError(f"the metric {self.first.name} gave NaN, so the rounds cannot be compared")
        return self.first.sign * scores[self.deciding]

    def tolerance(self, first_score: float) -> float:
        """`tol`, in the units of what `evaluate` returns."""
        config, units = self.config, self.training.units
        if not self._by_loss:
            return config.tol
        most = config.tol * abs(first_score) if config.relative_tol and not config.objective.logarithmic else math.inf
        return float(min(scaled(config.tol * units.event, -units.loss), most))

    def describe(self) -> str:
        """The last score that early stopping would go by."""
        rows, score = "validation" if self.sets else "training", self.scores[self.deciding][-1]
        if not self._by_loss:
            return f"{rows} score {score:#.5g}"
        objective = self.config.objective
        return f"{rows} {objective.metric} {objective.metric_factor / self.config.score_factor * score:#.5g}"

    def with_history(self, model: Ensemble, rounds: int) -> Ensemble:
        """The model's first rounds, with their scores. The rounds that a warm start kept may have NaN."""
        previous, history = self.previous, {}
        kept = previous.rounds if previous else 0
        comparable = previous and previous.metric in (None, self.metric) and self.metric != CUSTOM_LOSS
        for name, scores in self.scores.items():
            unknown = [math.nan] * kept + scores[:1]
            earlier = previous.history.get(name, unknown) if previous and comparable else unknown
            history[name] = np.concatenate([earlier[: kept + 1], scores[1:]])

        def with_kept_rounds(name: str, metric: str) -> Array:
            earlier = previous.evals_result.get(name, {}).get(metric) if previous and comparable else None
            return np.concatenate([[math.nan] * kept if earlier is None else earlier[:kept], results[name][metric][1:]])

        results = self.results
        evals_result = {name: {metric: with_kept_rounds(name, metric) for metric in results[name]} for name in results}
        return replace(model, history=history, metric=self.metric, evals_result=evals_result).truncated(rounds)
