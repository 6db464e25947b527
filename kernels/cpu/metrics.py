"""Each row's term of an evaluation metric, from its raw predictions."""

import numpy as np

from .. import threads
from ..arithmetic import LOG_2, exp, log2
from ..contract import (
    METRIC_ABSOLUTE,
    METRIC_ACCURACY,
    METRIC_EPSILON,
    METRIC_GAMMA,
    METRIC_LOG_LOSS,
    METRIC_POISSON,
    METRIC_SQUARED,
    Array,
    MetricRows,
)
from ..jit import inline, kernel

TASK_ROWS, LONGEST_TASK = 16_384, 1 << 20  # enough to repay a thread, and few enough for Ctrl-C


@inline
def regression_term(rows: MetricRows, target: float, raw: float) -> float:
    predicted = exp(raw) if rows.logarithmic else raw
    if rows.metric == METRIC_POISSON:
        return 2.0 * max((target * (log2(target) * LOG_2 - raw) if target > 0.0 else 0.0) - target + predicted, 0.0)
    if rows.metric == METRIC_GAMMA:
        return 2.0 * max(raw - log2(target) * LOG_2 + target / predicted - 1.0, 0.0)
    error = abs(target * rows.scale - predicted * rows.scale)
    if rows.metric == METRIC_SQUARED:
        return error * error
    return error if rows.metric == METRIC_ABSOLUTE else error / max(abs(target), METRIC_EPSILON)


@inline
def classification_term(metric: int, label: int, raw: Array, row: int) -> float:
    """One raw prediction is the log odds of the second class. The Brier score is only for that case."""
    if len(raw) == 1:
        best = int(raw[0, row] > 0.0)
        odds = exp(-abs(raw[0, row]))
        probability = (1.0 if best == label else odds) / (1.0 + odds)
    else:
        best, total = 0, 0.0
        for output in range(1, len(raw)):
            best = output if raw[output, row] > raw[best, row] else best
        for output in range(len(raw)):
            total += exp(raw[output, row] - raw[best, row])
        probability = exp(raw[label, row] - raw[best, row]) / total
    if metric == METRIC_ACCURACY:
        return 1.0 if best == label else 0.0
    if metric == METRIC_LOG_LOSS:
        return -LOG_2 * log2(min(max(probability, METRIC_EPSILON), 1.0 - METRIC_EPSILON))
    return (1.0 - probability) * (1.0 - probability)


@kernel
def fill_metric_terms(rows: MetricRows, raw: Array, start: int, stop: int, terms: Array) -> None:
    """raw: [outputs, rows]. terms: [rows]."""
    for row in range(start, stop):
        if rows.metric < METRIC_ACCURACY:
            term = regression_term(rows, rows.targets[row], raw[0, row])
        else:
            term = classification_term(rows.metric, int(rows.targets[row]), raw, row)
        terms[row] = rows.weights[row] * term if rows.weights[row] > 0.0 else 0.0


def metric_terms(rows: MetricRows, raw: Array, thread_count: int) -> Array:
    terms, raw = np.empty(raw.shape[1]), np.ascontiguousarray(raw)
    chunks = threads.tapered(len(terms), thread_count, TASK_ROWS, LONGEST_TASK)
    threads.run(lambda chunk: fill_metric_terms(rows, raw, chunk.start, chunk.stop, terms), chunks, thread_count)
    return terms
