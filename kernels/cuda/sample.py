"""Launch code for sample.cu."""

from typing import Any

import cupy
import numpy as np

from ..arrays import to_host
from ..contract import Array, Round, Sampling
from ..plan import Scale, block_probabilities, block_sizes, gradient_units, unit_exponent
from .launch import Module, module, upload
from .source import REDUCE_WORDS, WARP


def make_sampler(sampling: Sampling) -> dict[str, Any]:
    rows, block, weighted = sampling.rows, sampling.block, len(sampling.weights) > 0
    totals, cumulative = block_sizes(rows, block), cupy.empty(len(sampling.weights), np.int64)
    if weighted:
        weights, sums = upload(sampling.weights), cupy.empty(len(totals), np.int64)
        exponent = -unit_exponent(float(weights.max()))
        module("sample").launch(
            "sum_weights", len(totals), weights, exponent, rows, block, cumulative, sums, threads=WARP
        )
        totals = sums.get()
    probabilities = upload(block_probabilities(totals.tolist()))
    return sampling._asdict() | {
        "blocks": len(totals),
        "probabilities": probabilities,
        "cumulative": cumulative,
        "weighted": weighted,
    }


def draw_counts(sampler: dict[str, Any], seeds: Array) -> tuple[Array, Array]:
    """The `counts` and `drawn` of draw_blocks, on the device."""
    counts, drawn = (
        cupy.zeros((len(seeds), sampler["rows"]), np.uint32),
        cupy.empty(len(seeds) * sampler["blocks"], np.int64),
    )
    module("sample").launch("draw_blocks", len(drawn), sampler, upload(seeds), counts, drawn, shared_words=REDUCE_WORDS)
    return counts, drawn


def new_entries(count: int) -> dict[str, Any]:
    return {"rows": cupy.empty(count, np.uint32), "statistics": cupy.empty(count, np.uint64)}


def sample_roots(
    kernels: Module, targets: dict[str, Any], sampler: dict[str, Any], scale: Scale, seeds: Array
) -> tuple[Array, Array, dict[str, Any]]:
    """One OpenNode for each seed, how many entries each has, and the entries."""
    if sampler["draws"]:
        counts, drawn = draw_counts(sampler, seeds)
        sizes = to_host(drawn)
    else:
        counts, sizes = cupy.empty(0, np.uint32), np.tile(block_sizes(sampler["rows"], sampler["block"]), len(seeds))
    starts = np.r_[0, np.cumsum(sizes)]
    roots, entries = kernels.records("OpenNode", len(seeds)), new_entries(int(starts[-1]))
    root = scale._asdict() | {"start": 0, "stop": 0, "path": 0, "low": -np.inf, "high": np.inf, "output": 0}
    given = root, upload(seeds), counts, upload(starts)
    kernels.launch("fill_blocks", len(sizes), targets, sampler, *given, entries, roots, shared_words=1)
    if sampler["balanced"]:
        slots = targets["slots"]
        drawn = cupy.zeros((len(seeds), slots), np.uint32)
        kernels.launch(
            "balance_classes", len(seeds), entries, roots, sampler["draws"], slots, drawn, shared_words=REDUCE_WORDS
        )
    return roots, np.diff(starts[:: sampler["blocks"]]), entries


def gradient_roots(
    kernels: Module, targets: dict[str, Any], sampler: dict[str, Any], start: Round, outputs: slice, count_shift: int
) -> tuple[Array, Array, dict[str, Any]]:
    """The same for some of a round's outputs."""
    seeds, units = start.seeds[outputs], gradient_units(start.exponents[outputs], count_shift)
    starts = np.r_[0, np.cumsum(np.tile(start.sampled, len(seeds)))]
    roots, entries = kernels.records("OpenNode", len(seeds)), new_entries(int(starts[-1]))
    given = outputs.start, start.first_row, upload(seeds), upload(units, np.int32), upload(starts)
    kernels.launch("fill_gradients", len(starts) - 1, targets, sampler, *given, entries, roots, shared_words=1)
    return roots, np.diff(starts[:: sampler["blocks"]]), entries
