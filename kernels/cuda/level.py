"""One level's arrays on the device, and the launches of its stages. level.cuh describes the arrays.

The host need only know a bound on the level's nodes. The kernels plan it, and count what they write.
"""

from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np

from ..contract import NODE, Array
from .device_job import DeviceJob
from .launch import Launch, blocks_for, module, upload
from .source import REDUCE_WORDS, WARP, Variant, source_of
from .transfer import Sections

# A level's counters, by their places. Those before TAKEN start anew when deferred nodes draw on.
SUMMED, HISTOGRAMS, BY_BLOCK, BY_WARP, DEFERRED, TAKEN, LARGE_LEAVES, VALUES, CATEGORIES, COUNTERS = range(10)
PLANNING_WARPS = 1_024  # so many share the clearing of a narrow level's histograms


def struct(name: str) -> np.dtype:
    return source_of("evaluate_splits", Variant()).dtype(name)


def new_structs(name: str, count: int) -> Array:
    return cupy.empty(count * struct(name).itemsize, np.uint8)


def new_entries(count: int) -> dict[str, Any]:
    return {"rows": cupy.empty(count, np.uint32), "statistics": cupy.empty(count, np.uint64)}


def listed(totals: int) -> tuple[int, int]:
    """The nodes and the chunks that the `totals` of some Chunks count."""
    return divmod(int(totals), 2**32)


def cut_chunks(nodes: Array, sizes: Array, rows: int) -> tuple[dict[str, Any], int]:
    """The Chunks of records.cuh for nodes of these sizes, and how many there are."""
    firsts = np.r_[0, np.cumsum(-(-sizes.astype(np.int64) // rows))]
    totals = upload([(len(nodes) << 32) + int(firsts[-1])], np.uint64)
    chunks = {"nodes": upload(nodes, np.int32), "firsts": upload(firsts, np.uint32), "totals": totals, "rows": rows}
    return chunks, int(firsts[-1])


@dataclass
class CudaFrontier:
    """The first six fields are a Frontier of level.cuh."""

    nodes: Array  # OpenNode, on the device
    size: int
    depth: int
    parent_splits: Array | None
    large_rows: int
    extremes: Array | None  # None until they have been found
    entries: dict[str, Any]
    spare: dict[str, Any] | None = None  # the buffer that the next partition writes
    parent_cells: Array | None = None  # the last level's histograms, where they are subtracted from

    def __len__(self) -> int:
        return self.size

    @property
    def entry_count(self) -> int:
        """Some entries may belong to no node."""
        return len(self.entries["rows"])

    @property
    def large_places(self) -> int:
        return self.entry_count // self.large_rows + 1


def fresh_frontier(own: DeviceJob, nodes: Array, size: int, entries: dict[str, Any], depth: int = 0) -> CudaFrontier:
    """For nodes that lie in the order of their entries: roots, and the levels of a multiway tree."""
    return CudaFrontier(nodes, size, depth, None, own.large_rows(size, len(entries["rows"])), None, entries)


def most_categories(own: DeviceJob, nodes: int, entries: int) -> int:
    """That a level's splits list."""
    return min(entries, nodes * max(own.scratch.most_categories, 2 * own.job.rule.multiway))


def result_sections(own: DeviceJob, frontier: CudaFrontier) -> Sections:
    """Room for the most that a level could write. It must start as zeros."""
    size, entries, job = frontier.size, frontier.entry_count, own.job
    values = 2 * min(entries, size * job.targets.slots) if own.classification else 3 * size * (not job.boosted)
    categories = most_categories(own, size, entries)
    return {
        "counters": (np.uint64, COUNTERS),
        "records": (NODE, size),
        "outcomes": (struct("Outcome"), size),
        "gains": (np.float64, size),
        "values": (np.float64, values),
        "branch_rows": (np.int32, categories * job.rule.multiway),
        "categories": (np.uint16, categories),
    }


class Level:
    def __init__(
        self,
        own: DeviceJob,
        frontier: CudaFrontier,
        results: dict[str, Array],
        first_child: int,
        cells: Array | None = None,
    ) -> None:
        """`results` are as in `result_sections`. With `first_child`, every split is taken, as LevelSplits says."""
        self.own, self.frontier, job, tuning = own, frontier, own.job, own.tuning
        size, entries, counters = frontier.size, frontier.entry_count, results["counters"]
        self.most_large = min(size, entries // (frontier.large_rows + 1))
        pooled = own.most_histograms(size, entries, frontier.large_rows) * (frontier.depth < job.params.max_depth)
        self.cells = cupy.empty(pooled * own.shape.size, np.uint64) if cells is None else cells

        def chunks(counter: int, most: int, rows: int) -> dict[str, Any]:
            arrays = {"nodes": cupy.empty(most, np.int32), "firsts": cupy.empty(most, np.uint32)}
            return arrays | {"totals": counters[counter:], "rows": rows}

        self.plan = {
            "nodes": new_structs("NodePlan", size),
            "summed": chunks(SUMMED, pooled, 1),
            "histogram_count": counters[HISTOGRAMS:],
            "parent_cells": frontier.parent_cells,
            "warp_rows": tuning.warp_rows * (size > tuning.one_tier_nodes),
            "tiers": cupy.empty(size, np.int32),
            "tier_sizes": counters[BY_BLOCK:],
            "deferred_count": counters[DEFERRED:],
        }
        branches: dict[str, Any] = {"rows": None, "fractions": None}
        if job.rule.multiway:
            branches = {"rows": results["branch_rows"], "fractions": cupy.empty(len(results["branch_rows"]))}
        self.found = {
            "middles": cupy.empty(size * (job.monotonic_cst is not None)),
            "category_count": counters[CATEGORIES:],
            "branches": branches,
            "first_child": first_child,
            "taken": chunks(TAKEN, size * bool(first_child), tuning.partition_rows),
            "cursors": cupy.empty(size * bool(first_child), np.uint64),
            "tree_splits": None,
        } | results
        self.leaves = {
            "values": results["values"],
            "value_count": counters[VALUES:],
            "every_node": job.max_leaves > 0,
            "summed_first": job.rule.reads_deviation and not own.classification,
            "large": chunks(LARGE_LEAVES, self.most_large, tuning.chunk_rows),
            "sums": None,
            "class_sums": None,
        }

    def build_histograms(self, again: bool = False) -> list[Launch]:
        """Plan the level, or `again` its deferred nodes, and sum the large nodes."""
        own, frontier, kernels = self.own, self.frontier, self.own.kernels("plan_level")
        launches = []
        if frontier.extremes is None:
            frontier.extremes = cupy.zeros(frontier.large_places * struct("Extremes").itemsize, np.uint8)
            chunk = own.tuning.partition_rows
            blocks = blocks_for(-(-frontier.entry_count // chunk) * WARP) * own.may_requantise * (self.most_large > 0)
            searched = own.targets, own.params, frontier.entries, vars(frontier), chunk
            launches.append(kernels.bind("find_extremes", blocks, *searched))
        pairs, pool = -(-frontier.size // 2), own.histograms.pool(self.cells)
        warps = max(min(pairs, PLANNING_WARPS, self.most_large), -(-pairs // WARP))
        arguments = own.targets, own.params, vars(frontier), self.plan, self.leaves, pool, again
        launches.append(kernels.bind("plan_level", warps, *arguments, threads=WARP))
        summed = own.table, own.targets, own.params, frontier.entries, frontier.nodes, self.plan["nodes"]
        launches.append(own.histograms.bind(frontier.entry_count, (*summed, self.plan["summed"]), self.cells))
        if self.leaves["summed_first"] and not again:
            launches += self._sum_large_nodes(frontier.entry_count // own.tuning.chunk_rows + self.most_large)
        return launches

    def evaluate_splits(self) -> list[Launch]:
        own, frontier, job = self.own, self.frontier, self.own.job
        variant = own.variant._replace(rule=job.rule.name, monotone=job.monotonic_cst is not None)
        words = frontier.entry_count * job.rule.entry_words
        layout = own.scratch.layout | {"by_entry": cupy.empty(words, np.uint64) if words else None}
        arguments = (
            *(own.table, own.targets, own.params, own.rule, frontier.entries, layout),
            *(own.histograms.pool(self.cells), vars(frontier), self.plan, self.found, self.leaves),
        )
        warp_rows = self.plan["warp_rows"]
        most_nodes = min(frontier.size, frontier.entry_count // (warp_rows + 1)), frontier.size * (warp_rows > 0)
        return [
            module("evaluate_splits", variant).bind(
                tier.kernel,
                min(most_nodes[by_warp], tier.most_blocks),
                *(*arguments, by_warp),
                threads=tier.threads,
                shared_words=tier.shared_words,
            )
            for by_warp, tier in enumerate((own.scratch.large, own.scratch.small))
        ]

    def _sum_large_nodes(self, chunks: int) -> list[Launch]:
        own, frontier, words = self.own, self.frontier, 2 * self.own.job.targets.slots * self.own.classification
        self.leaves["sums"] = cupy.zeros(frontier.large_places * struct("MomentSums").itemsize, np.uint8)
        self.leaves["class_sums"] = cupy.zeros(frontier.large_places * words, np.uint64)
        gathered = min(words, own.tuning.shared_bytes // 8)
        passes = (0, 1, 2) if not own.classification else (0, 1) if own.real_weights else (1,)
        arguments = own.targets, frontier.entries, vars(frontier), self.leaves
        return [
            own.kernels("leaf_values").bind(
                "sum_leaves", chunks, *arguments, number, gathered, shared_words=max(gathered, REDUCE_WORDS)
            )
            for number in passes
        ]

    def leaf_values(self, totals: int) -> list[Launch]:
        """Of the large leaves, which the counter LARGE_LEAVES gives. `evaluate_splits` has written the others."""
        own, frontier, (nodes, chunks) = self.own, self.frontier, listed(totals)
        launches = [] if self.leaves["summed_first"] else self._sum_large_nodes(chunks)
        arguments = own.targets, frontier.entries, vars(frontier), self.leaves
        records = self.found["records"], self.found["outcomes"]
        return [*launches, own.kernels("leaf_values").bind("finish_leaves", nodes, *arguments, *records, threads=WARP)]

    def apply_splits(self, splits: int, chunks: int) -> tuple[Launch, CudaFrontier]:
        """Of a binary tree, and the next level. No more than so many are in the list of those that are taken."""
        own, frontier, found = self.own, self.frontier, self.found
        following = CudaFrontier(
            nodes=new_structs("OpenNode", 2 * splits),
            size=2 * splits,
            depth=frontier.depth + 1,
            parent_splits=found["taken"]["totals"],
            large_rows=frontier.large_rows,
            extremes=frontier.extremes,
            entries=frontier.spare or new_entries(frontier.entry_count),
            spare=frontier.entries,
            parent_cells=self.cells if own.subtracts else None,
        )
        launch = module("apply_splits", own.variant).bind(
            "partition_chunks",
            blocks_for(chunks * WARP),
            *(own.table, own.targets, own.params, frontier.entries, frontier.nodes, found["taken"]),
            *(found[name] for name in ("records", "outcomes", "categories", "middles", "cursors")),
            *(following.entries, vars(following)),
        )
        return launch, following
