"""Launch code for sample.cu."""

from dataclasses import replace
from typing import Any

import cupy
import numpy as np

from ..arrays import to_host
from ..contract import Array, Round, Sampling
from ..plan import block_probabilities, block_sizes, gradient_units, root_scale, unit_exponent
from .device_job import DeviceJob
from .launch import Launch, module, upload
from .level import CudaFrontier, fresh_frontier, new_entries, new_structs
from .source import REDUCE_WORDS, WARP
from .transfer import Bundle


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


def draw_counts(sampler: dict[str, Any], seeds: Array, threads: int) -> tuple[Array, Array]:
    """The `counts` and `drawn` of draw_blocks, on the device."""
    counts = cupy.zeros((len(seeds), sampler["rows"]), np.uint32)
    drawn = cupy.empty(len(seeds) * sampler["blocks"], np.int64)
    module("sample").launch(
        "draw_blocks", len(drawn), sampler, upload(seeds), counts, drawn, threads=threads, shared_words=REDUCE_WORDS
    )
    return counts, drawn


class RootSampler:
    """The roots of a tree or a forest."""

    def __init__(self, own: DeviceJob) -> None:
        self.own, self.kernels = own, own.kernels("sample")
        self.sampler, self.scale = make_sampler(own.job.sampling), root_scale(own.job.targets, 1)

    def roots(self, seeds: Array) -> CudaFrontier:
        own, sampler, threads = self.own, self.sampler, self.own.tuning.row_threads
        if sampler["draws"]:
            counts, drawn = draw_counts(sampler, seeds, threads)
            sizes = to_host(drawn)
        else:
            counts, sizes = None, np.tile(block_sizes(sampler["rows"], sampler["block"]), len(seeds))
        starts = np.r_[0, np.cumsum(sizes)]
        roots, entries = new_structs("OpenNode", len(seeds)), new_entries(int(starts[-1]))
        unset = {
            "start": 0,
            "stop": 0,
            "path": 0,
            "low": -np.inf,
            "high": np.inf,
            "output": 0,
            "histogram": -1,
            "noise": 0.0,
            "interactions": 0,
        }
        targets = own.targets | {"weighted": len(own.job.targets.weights) > 0}
        given = self.scale._asdict() | unset, upload(seeds), counts, upload(starts)
        self.kernels.launch(
            "fill_blocks", len(sizes), targets, sampler, *given, entries, roots, threads=threads, shared_words=1
        )
        if sampler["balanced"]:
            self._balance_classes(roots, len(seeds), entries)
        return fresh_frontier(own, roots, len(seeds), entries)

    def _balance_classes(self, roots: Array, trees: int, entries: dict[str, Any]) -> None:
        tuning, slots = self.own.tuning, self.own.job.targets.slots
        chunks, gathered = -(-self.sampler["rows"] // tuning.chunk_rows), min(slots, tuning.shared_bytes // 8)
        counts = cupy.zeros((2, trees * slots), np.uint64)
        classes = {"slots": slots, "chunk": tuning.chunk_rows, "chunks": chunks, "drawn": counts[0], "most": counts[1]}
        common = trees * chunks, entries, roots, classes
        self.kernels.launch("count_classes", *common, gathered, shared_words=gathered)
        self.kernels.launch("balance_classes", *common, self.sampler["draws"], shared_words=REDUCE_WORDS)


class GradientRoots:
    """The roots of a booster. Every round fills the same arrays, after one upload."""

    def __init__(self, own: DeviceJob) -> None:
        self.own, self.sampler = own, make_sampler(own.job.sampling)
        outputs, columns = own.job.outputs, own.job.table.columns
        self.given = Bundle(
            {
                "output": (np.int64, 1),
                "first_row": (np.int64, 1),
                "seeds": (np.int64, outputs),
                "units": (np.int32, 2 * outputs),
                "exponents": (np.int32, 2 * outputs),
                "feature_mask": (np.uint8, outputs * columns),
                "starts": (np.int64, outputs * self.sampler["blocks"] + 1),
            }
        )
        self.exponents, own.params["feature_mask"] = self.given.device["exponents"], self.given.device["feature_mask"]
        self.frontier: CudaFrontier | None = None
        self.fill: Launch

    def _make_room(self, trees: int) -> CudaFrontier:
        own, self.frontier = self.own, None
        vars(self).pop("fill", None)  # so that two batches' entries never coexist
        roots, entries = new_structs("OpenNode", trees), new_entries(trees * self.sampler["rows"])
        self.fill = own.kernels("sample").bind(
            "fill_gradients",
            trees * self.sampler["blocks"],
            *(own.targets, self.sampler, self.given.device, entries, roots),
            threads=own.tuning.row_threads,
            shared_words=1,
        )
        return fresh_frontier(own, roots, trees, entries)

    def roots(self, start: Round, outputs: slice) -> CudaFrontier:
        trees = outputs.stop - outputs.start
        if self.frontier is None or self.frontier.size != trees:
            self.frontier = self._make_room(trees)
        starts = np.zeros(trees * len(start.sampled) + 1, np.int64)
        np.cumsum(np.tile(start.sampled, trees), out=starts[1:])
        self.given.upload(
            output=outputs.start,
            first_row=start.first_row,
            seeds=start.seeds[outputs],
            units=gradient_units(start.exponents[outputs], self.own.job.targets.count_shift),
            exponents=start.exponents,
            feature_mask=start.feature_mask,
            starts=starts,
        )
        self.fill()
        return replace(self.frontier)
