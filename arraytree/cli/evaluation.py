"""A model's scores on some rows, as a table for people or as JSON for scripts."""

import json
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, TextIO

import numpy as np

from ..explain.formatting import plain
from .console import make_table, say
from .metrics import COVERAGE

_FRACTIONS = ("accuracy", "AUC", "R2", "NDCG", COVERAGE)
Scores = dict[str, dict[str, float]]  # by target, then by metric


class Evaluation(NamedTuple):
    method: str | None  # how the rows were chosen; None if there were too few to hold any out
    description: str  # of the rows
    rows: int
    scores: Scores
    baseline: Scores  # of a model that ignores the features, if the training targets are at hand
    baseline_names: dict[str, str]  # by target
    folds: Sequence["Evaluation"] = ()  # the scores above are then their means


def over_folds(folds: Sequence[Scores], statistic: Any) -> Scores:
    """A statistic of each metric, over the folds in which it is defined."""

    def of(target: str, metric: str) -> float:
        values = [value for fold in folds if not math.isnan(value := fold[target].get(metric, math.nan))]
        return float(statistic(values)) if values else math.nan

    return {target: {metric: of(target, metric) for fold in folds for metric in fold[target]} for target in folds[0]}


def _standard_deviations(evaluation: Evaluation) -> Scores:
    return over_folds([fold.scores for fold in evaluation.folds], np.std)


def show_evaluation(evaluation: Evaluation) -> None:
    if evaluation.method is None:
        say("\nThere are too few rows to hold some out; pass --test FILE for scores")
        return
    say(f"\nScores on {evaluation.rows:,} {evaluation.description}")
    for target, scores in evaluation.scores.items():
        columns = {"model": scores}
        if evaluation.folds:
            columns["standard deviation"] = _standard_deviations(evaluation)[target]
        if evaluation.baseline:
            columns[f"baseline ({evaluation.baseline_names[target]})"] = evaluation.baseline[target]
        table = make_table(f"score of {plain(target)}" if len(evaluation.scores) > 1 else "score", *columns)
        for metric in scores:
            form = ".4f" if metric.startswith(_FRACTIONS) else ".6g"
            table.add_row(metric, *(format(column[metric], form) for column in columns.values()))
        say(table)


def _finite(scores: Scores) -> dict[str, Any]:
    """JSON has no NaN and no infinity, so those become null."""
    return {
        target: {metric: value if math.isfinite(value) else None for metric, value in own.items()}
        for target, own in scores.items()
    }


def _document(evaluation: Evaluation) -> dict[str, Any]:
    document: dict[str, Any] = {"method": evaluation.method, "rows": evaluation.rows}
    document["scores"] = _finite(evaluation.scores)
    if evaluation.baseline:
        document["baseline"] = _finite(evaluation.baseline)
    if evaluation.folds:
        document["std"] = _finite(_standard_deviations(evaluation))
        document["folds"] = [{"rows": fold.rows, "scores": _finite(fold.scores)} for fold in evaluation.folds]
    return document


def write_json(evaluations: list[Evaluation], stream: TextIO | None = None) -> None:
    """One object. A second evaluation goes within the first, under the name of its method."""
    document = _document(evaluations[0]) | {str(other.method): _document(other) for other in evaluations[1:]}
    print(json.dumps(document, allow_nan=False), file=stream or sys.stdout)
