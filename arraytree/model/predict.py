"""Predicting from an Ensemble. Each result lies where X does: on the host, or on a GPU."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from ..data.inputs import InputData, predict_table
from ..data.tables import readable_by, take_rows
from ..devices import choose_backend, predict_repays_a_gpu, run_on
from ..kernels.arithmetic import exp_of_array, log_of_array
from ..kernels.arrays import device_of, row_argmax, row_max, to_device
from ..kernels.chunks import map_rows
from ..kernels.contract import Array, Backend, Device, Table
from ..kernels.objectives.objective import Link
from ..kernels.threads import slices
from ..machine import require_memory
from .ensemble import FOREST, Ensemble
from .flat_tree import FRACTION_TIE
from .quantiles import masses_of

CHUNK_CELLS = 1 << 25  # of class probabilities at a time, where only the labels are wanted
STAGED_CELLS = 1 << 24  # staged predictions and quantiles find the leaves of this many (row, tree) pairs at a time
LEAST_PROBABILITY = 2.0**-52  # so that its logarithm is finite

Prediction = Callable[[Ensemble, Device, Table], Array]


class DeviceOptions(NamedTuple):
    """Where to predict, by the estimators' parameters of these names."""

    device: str
    n_jobs: int | None


def predict(model: Ensemble, source: InputData, compute: DeviceOptions, prediction: Prediction) -> Array:
    """One of the Predictions below, for any X in memory, on the back end that suits its size."""

    def work(backend: Backend) -> Array:
        table = predict_table(source, model.schema, model.name, backend.threads)
        return prediction(model, backend.local, readable_by(backend.local, table))

    # A GPU would need a sparse table's every cell.
    large = predict_repays_a_gpu(source.shape[0], len(model.trees)) and not issparse(source.values)
    backend = choose_backend(compute.device, compute.n_jobs, source.values, large)
    return to_device(run_on(backend, compute.device, work, release_memory=False), source.values)


def leaf_indices(model: Ensemble, backend: Device, table: Table) -> Array:
    """[rows, trees]: the node at which each row ends."""
    return backend.apply(model.layout(backend), table)


def leaf_sums(model: Ensemble, backend: Device, table: Table) -> Array:
    """[rows, outputs]. A booster's sums include its learning rates, but not its baseline."""
    rows, outputs = table.shape[0], model.outputs
    if not table.on_device:
        require_memory(8 * rows * outputs, f"{rows:,} x {outputs:,} predictions", "predict fewer rows at a time")
    return backend.predict(model.layout(backend), table)


def mean_of_trees(model: Ensemble, backend: Device, table: Table) -> Array:
    """[rows, slots], of a tree or a forest."""
    sums = leaf_sums(model, backend, table)
    if model.kind == FOREST and model.classes is None:
        return model.leaf_range.mean(sums, len(model.trees))
    sums /= len(model.trees)
    return sums


def log_mean_of_trees(model: Ensemble, backend: Device, table: Table) -> Array:
    return map_rows(log_of_array, backend.threads, mean_of_trees(model, backend, table))


def most_probable(model: Ensemble, backend: Device, table: Table) -> Array:
    """The index of each row's class, by a tree or a forest; the first on a tie. [rows, targets] for several."""
    if table.shape[0] * model.outputs > CHUNK_CELLS:
        chunks = slices(table.shape[0], CHUNK_CELLS // model.outputs)
        tables = (take_rows(table, np.arange(chunk.start, chunk.stop)) for chunk in chunks)
        return np.concatenate([most_probable(model, backend, subset) for subset in tables])
    probabilities = mean_of_trees(model, backend, table)
    if model.several:
        firsts = accumulate(model.several.slots, initial=0)
        return np.stack([row_argmax(own) + next(firsts) for own in model.several.split(probabilities)], axis=1)
    if model.trees[0].fractional:
        probabilities = probabilities >= row_max(probabilities)[:, None] - FRACTION_TIE
    return row_argmax(probabilities)


def forest_quantiles(quantiles: Array, model: Ensemble, backend: Device, table: Table) -> Array:
    """[rows, quantiles], of a quantile forest."""
    chunks = slices(table.shape[0], max(1, STAGED_CELLS // len(model.trees)))
    tables = (take_rows(table, np.arange(chunk.start, chunk.stop)) if chunks[1:] else table for chunk in chunks)
    samples, masses = model.leaf_samples(backend), masses_of(quantiles, len(model.trees))
    return np.concatenate(
        [backend.leaf_quantiles(samples, leaf_indices(model, backend, own), masses) for own in tables]
    )


def from_raw(
    finish: Callable[[Array], Array], offsets: Array | None, model: Ensemble, backend: Device, table: Table
) -> Array:
    """What `finish` makes of a booster's [rows, outputs] raw predictions, a chunk at a time."""
    sums = leaf_sums(model, backend, table)
    baseline = to_device(model.baseline, sums)
    if offsets is None:
        return map_rows(lambda chunk: finish(chunk + baseline), backend.threads, sums)
    return map_rows(lambda chunk, own: finish(chunk + baseline + own), backend.threads, sums, to_device(offsets, sums))


def apply_link(link: Link, raw: Array) -> Array:
    """Regression predictions or [rows, classes] probabilities, rounded alike on every device."""
    if link == Link.SORT:
        return np.sort(raw, axis=1)
    if not link.classifies:
        raw = raw if raw.shape[1] > 1 else raw[:, 0]
        return exp_of_array(raw) if link == Link.EXP else raw
    if link != Link.SOFTMAX:
        raw = 2.0 * raw if link == Link.HALF_LOGISTIC else raw
        odds, positive = exp_of_array(-abs(raw)), raw > 0  # the odds of the less probable class
        total = 1.0 + odds
        return np.concatenate([np.where(positive, odds, 1.0) / total, np.where(positive, 1.0, odds) / total], axis=1)
    odds = exp_of_array(raw - row_max(raw)[:, None])
    total = odds[:, 0].copy()
    for column in range(1, odds.shape[1]):
        total += odds[:, column]
    return odds / total[:, None]


def invert_link(link: Link, predicted: Array) -> Array:
    """The [rows, outputs] raw predictions of these predictions or probabilities, which are on the host."""
    predicted = predicted.reshape(len(predicted), -1)
    if not link.logarithmic:
        return predicted
    if link == Link.EXP:
        if not predicted.min() > 0:
            raise ValueError(
                f"this loss has a log link, so init must predict positive values, but it predicts {predicted.min():g}"
            )
        return log_of_array(predicted)
    logs = log_of_array(np.maximum(predicted, LEAST_PROBABILITY))
    if link == Link.SOFTMAX:
        return logs
    return (logs[:, 1:] - logs[:, :1]) * (0.5 if link == Link.HALF_LOGISTIC else 1.0)


def _leaves_of(trees: slice, model: Ensemble, backend: Device, table: Table) -> Array:
    return leaf_indices(replace(model, trees=model.trees[trees]), backend, table)


def staged(
    finish: Callable[[Array], Array], offsets: Array | None, model: Ensemble, source: InputData, compute: DeviceOptions
) -> Iterator[Array]:
    """What `finish` makes of a booster's raw predictions after each round."""
    per_round = model.trees_per_round
    sums = 0.0
    done, count = 0, 1  # rounds so far, and in the next chunk
    while done < model.rounds:
        wanted = slice(done * per_round, (done + count) * per_round)
        trees = model.trees[wanted]
        leaves = predict(model, source, compute, partial(_leaves_of, wanted))
        for one_round in slices(len(trees), per_round):
            values = [model.learning_rates[done] * tree.slot_values for tree in trees[one_round]]
            with device_of(leaves):  # but not while the caller has its turn
                starts = to_device(np.cumsum([0, *map(len, values[:-1])]), leaves)
                added = to_device(np.concatenate(values), leaves)[leaves[:, one_round] + starts]
                sums = sums + added.reshape(len(leaves), -1)
                raw = sums + to_device(model.baseline, leaves)
                result = finish(raw if offsets is None else raw + to_device(offsets, leaves))
            done += 1
            yield result
        count = max(1, STAGED_CELLS // (len(leaves) * per_round))
