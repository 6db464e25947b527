"""Scoring a forest on the rows that each tree's bootstrap left out."""

import warnings
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score

from ..data.tables import by_rows
from ..kernels.arrays import to_host
from ..kernels.contract import Array, Backend, Sampling
from ..kernels.host.pack import pack_forest
from ..machine import require_memory
from ..trees.average import Span, r_squared
from ..trees.tree import Tree
from .training import Training

OUT_OF_BAG_ATTRIBUTES = ("oob_score_", "oob_decision_function_", "oob_prediction_")
TREES_AT_ONCE = 16  # bounds the bootstrap counts in memory; fixed, since it is the order of a float sum


def _predict(backend: Backend, trees: list[Tree], seeds: Array, training: Training, sampling: Sampling) -> Array:
    """[rows, slots], NaN for a row that every tree drew."""
    table, slots = by_rows(training.table), trees[0].max_n_classes
    what = f"the out-of-bag chances of {sampling.rows:,} rows and {slots:,} classes"
    require_memory(3 * 8 * sampling.rows * slots, what, "pass oob_score=False")
    span = None if trees[0].has_classes else Span.of(trees)
    sums, votes = np.zeros((sampling.rows, slots)), np.zeros(sampling.rows)
    for first in range(0, len(trees), TREES_AT_ONCE):
        group = slice(first, first + TREES_AT_ONCE)
        drawn = backend.draw_counts(sampling, seeds[group]) > 0
        rates = span and [span.factor] * len(drawn)
        forest = backend.place(pack_forest([tree.arrays for tree in trees[group]], slots, rates, backend))
        sums += to_host(backend.predict(forest, table, drawn))
        votes += len(drawn) - to_host(drawn.sum(axis=0))
    votes = np.where(votes > 0, votes, np.nan)[:, None]
    return span.mean(sums, votes) if span else sums / votes


def score_out_of_bag(
    backend: Backend, trees: list[Tree], seeds: Array, training: Training, sampling: Sampling, scorer: Any
) -> dict[str, Any]:
    """The fitted attributes. Rows of weight zero, and rows never out of bag, predict NaN and are not scored."""
    predictions = _predict(backend, trees, seeds, training, sampling)
    scored = ~np.isnan(predictions[:, 0])
    if not scored.all():
        warnings.warn(
            f"{np.count_nonzero(~scored):,} rows were never out of bag, and oob_score_ leaves them out; "
            "more trees would give them a score",
            stacklevel=3,
        )
    truth, predicted = to_host(training.values)[scored], predictions[scored, 0]
    if training.classes is not None:
        predicted = predictions[scored].argmax(axis=1)
    if not callable(scorer):
        scorer = r_squared if training.classes is None else accuracy_score
    score = float(scorer(truth, predicted)) if scored.any() else np.nan

    if training.kept is not None:
        everyone = np.full((training.given_rows, predictions.shape[1]), np.nan)
        everyone[training.kept], predictions = predictions, everyone
    if training.classes is None:
        return {"oob_score_": score, "oob_prediction_": predictions[:, 0]}
    return {"oob_score_": score, "oob_decision_function_": predictions}
