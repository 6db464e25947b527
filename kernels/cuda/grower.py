"""A GPU's Grower.

Every launch serves a whole level of all the trees in flight. The host waits once a level, for the level's
records. They tell it each child's size, from which it plans the next level's tiers and outputs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import cupy
import numpy as np

from ..contract import LEAF, NODE, Array, Grower, Job, Nodes, Round
from ..host.larger_children import find_larger_children
from ..host.merge import compact_nodes
from ..plan import branch_counts, has_raw_weights, hessian_bits, histogram_shape, root_scale, words_in_cell
from . import memory
from .launch import Module, blocks_for, module, upload
from .sample import gradient_roots, make_sampler, new_entries, sample_roots
from .scratch import CudaTuning, ScratchPlan
from .source import WARP, Variant, type_name

NARROW_WORDS = 4_096
POOL_SHARE = 8  # a level's pooled histograms take at most one part in this many of the free memory


class Histograms(NamedTuple):
    cells: Array  # uint64 [histograms, words], on the device
    places: Array  # [nodes]: a row of `cells`, or -1


@dataclass
class EvaluatedLevel:
    """A level's results on the device, and the same on the host."""

    device: dict[str, Array]
    host: dict[str, Array]
    value_starts: Array


@dataclass
class CudaFrontier:
    nodes: Array  # OpenNode, on the device
    entries: dict[str, Any]
    sizes: Array  # [nodes], on the host
    first_number: int  # nodes are numbered from here on
    depth: int = 0
    spare: dict[str, Any] | None = None  # the buffer that the next partition writes
    parents: Histograms | None = None  # for each node, the histogram from which its sibling's can be subtracted
    siblings: Array | None = None
    histograms: Histograms | None = None
    evaluated: EvaluatedLevel | None = None

    def __len__(self) -> int:
        return len(self.sizes)


def cut_chunks(nodes: Array, sizes: Array, rows: int) -> tuple[dict[str, Any], int]:
    """The Chunks of records.cuh, and how many there are."""
    firsts = np.r_[0, np.cumsum(-(-sizes[nodes] // rows))]
    chunks = {"nodes": upload(nodes, np.int32), "firsts": upload(firsts, np.int32), "count": len(nodes), "rows": rows}
    return chunks, int(firsts[-1])


def _carve(buffer: Array, sections: dict[str, tuple[Any, int]], structs: bool) -> dict[str, Array]:
    """Views of consecutive (dtype, count) sections of a buffer of bytes. CuPy holds structs as bytes."""
    views, start = {}, 0
    for name, (dtype, count) in sections.items():
        section = buffer[start : start + dtype.itemsize * count]
        views[name], start = section.view(dtype) if structs or not dtype.names else section, start + len(section)
    return views


class CudaGrower(Grower[CudaFrontier]):
    def __init__(self, job: Job, tuning: CudaTuning) -> None:
        self.job, self.tuning, self.shape = job, tuning, histogram_shape(job)
        table, targets = job.table, job.targets
        bins, target, weight = (type_name(array.dtype) for array in (table.by_row, targets.values, targets.weights))
        self.variant = Variant(bins, target, weight, boosted=job.boosted)
        self.refused: list[Nodes] = []  # the leaves in the place of splits that best-first growth did not take
        self.table = table._asdict() | {"widest": self.shape.widest}
        self.table |= {name: upload(self.table[name]) for name in ("offsets", "categorical", "lowest", "highest")}
        self.targets = {
            "values": upload(targets.values),
            "weights": upload(targets.weights),
            "slots": targets.slots,
            "weighted": len(targets.weights) > 0,
            "rows": table.rows,
        }
        self.params = job.params._asdict() | {
            "count_shift": targets.count_shift,
            "hessian_bits": hessian_bits(targets.count_shift),
            "monotonic_cst": cupy.zeros(table.columns, np.int8)
            if job.monotonic_cst is None
            else upload(job.monotonic_cst),
            "feature_mask": cupy.empty(0, np.uint8),
        }
        self.scale, self.sampler = None if job.boosted else root_scale(targets, 1), make_sampler(job.sampling)
        self.scratch = ScratchPlan(job, tuning)
        self.subtracts = job.params.max_features == table.columns
        self.most_pooled = memory.free_bytes() // (POOL_SHARE * 8 * self.shape.size)
        # The wider a column's histogram, the more rows it takes to repay clearing and reading a pooled one.
        self.pooled_rows = tuning.block_rows * max(1, self.shape.size // (job.params.max_features * NARROW_WORDS))

    def roots(self, seeds: Array) -> CudaFrontier:
        assert self.scale
        kernels = module("sample", self.variant._replace(bin="u8"))
        roots, sizes, entries = sample_roots(kernels, self.targets, self.sampler, self.scale, seeds)
        return CudaFrontier(roots, entries, sizes, 0)

    def gradient_roots(self, start: Round, outputs: slice) -> CudaFrontier:
        kernels, self.params["feature_mask"] = (
            module("sample", self.variant._replace(bin="u8")),
            upload(start.feature_mask),
        )
        roots, sizes, entries = gradient_roots(
            kernels, self.targets, self.sampler, start, outputs, self.job.targets.count_shift
        )
        return CudaFrontier(roots, entries, sizes, 0)

    def _pool(self, cells: Array) -> dict[str, Any]:
        return self.shape._asdict() | {"cells": cells}

    def build_histograms(self, frontier: CudaFrontier) -> None:
        sizes, parents = frontier.sizes, frontier.parents
        large = np.flatnonzero(sizes > self.pooled_rows) if frontier.depth < self.job.params.max_depth else sizes[:0]
        large = large[np.argsort(-sizes[large], kind="stable")[: self.most_pooled // 2]]
        larger_children = siblings = large[:0]
        if parents and frontier.siblings is not None:
            larger_children = large[parents.places[large] >= 0]
            siblings = frontier.siblings[larger_children]
        summed = np.union1d(np.setdiff1d(large, larger_children), siblings)
        places = np.full(len(sizes), -1, np.int32)
        places[np.r_[summed, larger_children]] = np.arange(len(summed) + len(larger_children))
        cells = cupy.zeros((len(summed) + len(larger_children), self.shape.size), np.uint64)
        if len(summed):
            self.sum_nodes(frontier, summed, cells)
        if parents and len(larger_children):
            families = upload(
                np.column_stack([places[larger_children], places[siblings], parents.places[larger_children]]), np.int32
            )
            blocks = blocks_for(len(larger_children) * self.shape.size)
            module("build_histograms", self.variant).launch(
                "subtract_histograms", blocks, self._pool(cells), parents.cells, families, len(larger_children)
            )
        frontier.parents = None
        frontier.histograms = Histograms(cells, places)

    def sum_nodes(self, frontier: CudaFrontier, nodes: Array, cells: Array) -> None:
        """Sum the n-th of `nodes` into cells[n], as many columns a block as shared memory holds."""
        slots, drawn = self.job.targets.slots, self.job.params.max_features
        column_words = 1 + slots * self.shape.widest * words_in_cell(self.job.targets)
        fitting = self.tuning.shared_bytes // (8 * column_words)
        groups = -(-drawn // (fitting or WARP))
        group = -(-drawn // groups)
        chunks, count = cut_chunks(nodes, frontier.sizes, self.tuning.chunk_rows)
        module("build_histograms", self.variant).launch(
            "build_histograms" if fitting else "build_wide_histograms",
            count * -(-drawn // group),
            *(self.table, slots, self.params, frontier.entries, frontier.nodes, chunks, group, self._pool(cells)),
            shared_words=group * (column_words if fitting else 1),
        )

    def _launch_tiers(
        self, kernels: Module, frontier: CudaFrontier, histograms: Histograms, level: dict[str, Any]
    ) -> None:
        targets = self.targets | {"weighted": has_raw_weights(self.job)}
        problem = self.table, targets, self.params, vars(self.job.rule), frontier.entries
        small, buffers = frontier.sizes <= self.tuning.warp_rows, (self.scratch.layout, self._pool(histograms.cells))
        for tier, chosen in ((self.scratch.large, ~small), (self.scratch.small, small)):
            members = np.flatnonzero(chosen)
            own = level | {"tier": upload(members, np.int32), "tier_size": len(members)}
            blocks = min(len(members), tier.most_blocks)
            kernels.launch(
                tier.kernel, blocks, *problem, *buffers, own, threads=tier.threads, shared_words=tier.shared_words
            )

    def evaluate_splits(self, frontier: CudaFrontier) -> Nodes:
        """The leaves come with their values, which spares a second wait."""
        histograms = frontier.histograms
        assert histograms
        job, sizes, count = self.job, frontier.sizes, len(frontier)
        monotone = job.monotonic_cst is not None
        kernels = module("evaluate_splits", self.variant._replace(rule=job.rule.name, monotone=monotone))
        # Each node gets room for the most that it could write, so that one transfer brings all of the level.
        values = 2 * np.minimum(sizes, self.job.targets.slots) if self.variant.target == "i32" else np.full(count, 3)
        categories = np.minimum(sizes, max(self.scratch.most_categories, 2 * job.rule.multiway))
        value_starts, category_starts = np.cumsum(values) - values, np.cumsum(categories) - categories
        sections = {
            "records": (NODE, count),
            "outcomes": (kernels.source.dtype("Outcome"), count),
            "gains": (np.dtype(np.float64), count),
            "values": (np.dtype(np.float64), int(values.sum())),
            "branch_rows": (np.dtype(np.int32), int(categories.sum()) * job.rule.multiway),
            "categories": (np.dtype(np.uint16), int(categories.sum())),
        }
        buffer = cupy.zeros(sum(dtype.itemsize * size for dtype, size in sections.values()), np.uint8)
        outputs = _carve(buffer, sections, structs=False)
        outputs |= {"fractions": cupy.empty(sections["branch_rows"][1]), "middles": cupy.empty(count * monotone)}
        level = outputs | {
            "branches": {"rows": outputs["branch_rows"], "fractions": outputs["fractions"]},
            "nodes": frontier.nodes,
            "depth": frontier.depth,
            "every_leaf": job.max_leaves > 0,
            "histograms": upload(histograms.places),
            "value_starts": upload(value_starts, np.uint32),
            "category_starts": upload(category_starts, np.uint32),
        }
        self._launch_tiers(kernels, frontier, histograms, level)
        results = _carve(buffer.get(), sections, structs=True)
        frontier.evaluated = EvaluatedLevel(outputs, results, value_starts)
        return self._nodes(frontier, np.arange(count), results["records"].view(np.int64).copy().view(NODE))

    def _nodes(self, frontier: CudaFrontier, which: Array, records: Array) -> Nodes:
        assert frontier.evaluated
        host, numbers = frontier.evaluated.host, (frontier.first_number + which).astype(np.int32)
        nodes = Nodes(numbers, host["gains"][which], records, host["categories"], host["values"])
        return compact_nodes(nodes, self.variant.target == "i32")

    def _as_leaves(self, frontier: CudaFrontier, which: Array) -> Nodes:
        assert frontier.evaluated
        records = np.zeros(len(which), NODE)
        records["feature"], records["rows"] = LEAF, frontier.sizes[which]
        records["start"] = frontier.evaluated.value_starts[which]
        records["size"] = frontier.evaluated.host["outcomes"]["leaf_size"][which]
        return self._nodes(frontier, which, records)

    def apply_splits(self, frontier: CudaFrontier, splits: Nodes) -> CudaFrontier:
        assert frontier.evaluated
        assert frontier.histograms
        chosen, (cells, places) = np.flatnonzero(splits.records["child"]), frontier.histograms
        if self.job.boosted and frontier.depth + 1 == self.job.params.max_depth:
            return CudaFrontier(frontier.nodes, frontier.entries, frontier.sizes[:0], 0)
        if self.job.max_leaves and not self.job.boosted:
            refused = (splits.records["feature"] != LEAF) & (splits.records["child"] == 0)
            self.refused.append(self._as_leaves(frontier, np.flatnonzero(refused)))
        branches = branch_counts(splits.records[chosen], self.job.rule.multiway)
        kernels = module("multiway" if self.job.rule.multiway else "apply_splits", Variant(bin=self.variant.bin))
        chunks, count = cut_chunks(chosen, frontier.sizes, self.tuning.partition_rows)
        device, children = frontier.evaluated.device, kernels.records("OpenNode", int(branches.sum()))
        common = blocks_for(count * WARP), self.table, frontier.entries, frontier.nodes, chunks, device["records"]
        host = frontier.evaluated.host
        if self.job.rule.multiway:
            firsts = np.r_[0, np.cumsum(branches)]
            written = np.arange(firsts[-1]) + np.repeat(host["records"]["start"][chosen] - firsts[:-1], branches)
            sizes, spare = host["branch_rows"][written].astype(np.int64), None
            moved = new_entries(int(sizes.sum()))
            plan = {
                "nodes": children,
                "firsts": upload(firsts, np.int32),
                "starts": upload(np.r_[0, np.cumsum(sizes)]),
                "cursors": cupy.zeros(len(sizes), np.uint64),
                "fractions": device["fractions"],
                "fractional": self.job.rule.fractional,
            }
            kernels.launch("branch_chunks", *common, device["categories"], plan, moved)
        else:
            left_rows = host["outcomes"]["left_rows"][chosen]
            sizes = np.column_stack([left_rows, frontier.sizes[chosen] - left_rows]).reshape(-1)
            spare = frontier.entries
            moved, cursors = frontier.spare or new_entries(len(spare["rows"])), cupy.zeros(len(chosen), np.uint64)
            outcomes = device["outcomes"], device["categories"], self.params["monotonic_cst"], device["middles"]
            kernels.launch("partition_chunks", *common, *outcomes, cursors, moved, children)
        following = CudaFrontier(
            children, moved, sizes, frontier.first_number + len(frontier), frontier.depth + 1, spare
        )
        if self.subtracts:
            reusable = np.where(host["outcomes"]["requantised"][chosen], -1, places[chosen])
            parents, following.siblings = find_larger_children(branches, sizes, frontier.sizes[chosen], reusable)
            following.parents = Histograms(cells, parents)
        return following

    def leaf_values(self) -> Iterator[Nodes]:
        while self.refused:
            yield self.refused.pop()
