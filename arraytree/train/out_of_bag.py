"""Scoring a forest on the rows that each tree's bootstrap left out."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..data.batched import BatchedTable, map_batches
from ..data.dataset import Dataset
from ..kernels.arrays import to_host
from ..kernels.contract import Array, Backend, Device, Layout, Sampling, Table
from ..kernels.cpu.sample import BootstrapSampler, draw_counts, make_sampler
from ..kernels.host.pack import pack_forest
from ..kernels.threads import slices
from ..kernels.warning import warn
from ..machine import require_memory
from ..model.average import LeafRange, exact_matches, r_squared
from ..model.ensemble import Ensemble
from ..model.tree import Tree

OUT_OF_BAG_ATTRIBUTES = ("oob_score_", "oob_decision_function_", "oob_prediction_")
TREES_AT_ONCE = 16  # bounds the bootstrap counts in memory; fixed, since it is the order of a float sum


def _predict(backend: Device, trees: list[Tree], seeds: Array, dataset: Dataset, sampling: Sampling) -> Array:
    """[rows, slots], NaN for a row that every tree drew."""
    slots = trees[0].slots
    what = f"the out-of-bag probabilities of {sampling.rows:,} rows and {slots:,} classes"
    require_memory(3 * 8 * sampling.rows * slots, what, "pass oob_score=False")
    span = None if trees[0].classifies else LeafRange.of(trees)
    rates, groups = span and [span.factor] * TREES_AT_ONCE, slices(len(trees), TREES_AT_ONCE)
    packed: Iterable[Layout] = (
        pack_forest([tree.arrays for tree in trees[own]], slots, rates, backend) for own in groups
    )
    sampler = make_sampler(sampling, backend.threads) if isinstance(dataset.table, BatchedTable) else None
    packed = list(packed) if sampler else packed

    def predict(backend: Device, table: Table, draws: tuple[BootstrapSampler, slice] | Sampling) -> Array:
        sums, votes = np.zeros((table.shape[0], slots)), np.zeros(table.shape[0])
        for group, forest in zip(groups, packed, strict=True):
            if isinstance(draws, Sampling):
                drawn = backend.draw_counts(draws, seeds[group]) > 0
            else:
                drawn = np.ascontiguousarray(draw_counts(draws[0], seeds[group], backend.threads)[0][:, draws[1]] > 0)
            sums += to_host(backend.predict(backend.place(forest), table, drawn))
            votes += len(drawn) - to_host(drawn.sum(axis=0))
        votes = np.where(votes > 0, votes, np.nan)[:, None]
        return span.mean(sums, votes) if span else sums / votes

    return np.concatenate(
        list(map_batches(backend, dataset.table, predict, sampler.around if sampler else lambda _: sampling))
    )


def score_out_of_bag(
    model: Ensemble, dataset: Dataset, sampling: Sampling, backend: Backend, scorer: Any
) -> dict[str, Any]:
    """The fitted attributes. Rows of weight zero, and rows never out of bag, predict NaN and are not scored."""
    predictions = _predict(backend.local, model.trees, np.array(model.seeds), dataset, sampling)
    scored = ~np.isnan(predictions[:, 0])
    if not scored.all():
        warn(
            f"{np.count_nonzero(~scored):,} rows were never out of bag, and oob_score_ leaves them out; "
            "more trees would give them a score"
        )
    truth, predicted, several = to_host(dataset.targets)[scored], predictions[scored], dataset.several
    if dataset.classes is None:
        predicted = predicted if several else predicted[:, 0]
    elif several:
        truth = truth - np.cumsum([0, *several.slots[:-1]])
        predicted = np.column_stack([own.argmax(axis=1) for own in several.split(predicted)])
    else:
        predicted = predicted.argmax(axis=1)
    if not callable(scorer):
        scorer = r_squared if dataset.classes is None else exact_matches
    score = float(scorer(truth, predicted)) if scored.any() else np.nan

    if dataset.row_numbers is not None:
        everyone = np.full((dataset.given_rows, predictions.shape[1]), np.nan)
        everyone[dataset.row_numbers], predictions = predictions, everyone
    if dataset.classes is None:
        return {"oob_score_": score, "oob_prediction_": predictions if several else predictions[:, 0]}
    if several:  # [rows, classes, targets], as in scikit-learn
        padded = (np.pad(own, ((0, 0), (0, max(several.slots) - own.shape[1]))) for own in several.split(predictions))
        predictions = np.stack(list(padded), axis=2)
    return {"oob_score_": score, "oob_decision_function_": predictions}
