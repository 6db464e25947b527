"""A GPU's Grower. Every launch serves a whole level of all the trees in flight, and the device plans the level.

A booster's round is queued whole where it can be. Otherwise `grow` waits once a level for its counters, by which it
sizes the next. Best-first and multiway trees take the level loop, in which the host chooses among a level's splits.
"""

from collections.abc import Callable, Iterator
from functools import partial

import cupy
import numpy as np

from ..contract import LEAF, NODE, Array, Grower, Job, Nodes, Round
from ..host.merge import NodeStore, blank_leaves, compact_nodes
from ..plan import branch_counts
from .device_job import DeviceJob
from .launch import blocks_for, module, run_all, upload
from .level import (
    CATEGORIES,
    COUNTERS,
    DEFERRED,
    LARGE_LEAVES,
    TAKEN,
    VALUES,
    CudaFrontier,
    Level,
    cut_chunks,
    fresh_frontier,
    listed,
    new_entries,
    new_structs,
    result_sections,
)
from .prediction_cache import CudaPredictionCache
from .queued_round import QueuedRound, can_be_queued
from .sample import GradientRoots, RootSampler
from .source import WARP, Variant
from .symmetric import CudaSymmetricTrees
from .transfer import Bundle
from .tuning import CudaTuning


class CudaGrower(Grower[CudaFrontier]):
    def __init__(self, job: Job, tuning: CudaTuning, cache: CudaPredictionCache | None) -> None:
        self.job, self.own, self.cache = job, DeviceJob(job, tuning), cache
        self.sampler = GradientRoots(self.own) if job.boosted else RootSampler(self.own)
        self.queued: QueuedRound | None = None
        self.may_queue = cache is not None
        self.symmetric: CudaSymmetricTrees | None = None
        self.sums: Array | None = None
        self.refused: list[Nodes] = []  # the leaves in the place of splits that best-first growth did not take
        # The level at hand, the number of its first node, and its results on the device and on the host.
        self.level: Level
        self.first_number = 0
        self.results: Bundle
        self.evaluated: dict[str, Array]

    def roots(self, seeds: Array) -> CudaFrontier:
        assert isinstance(self.sampler, RootSampler)
        self.first_number = 0
        return self.sampler.roots(seeds)

    def gradient_roots(self, start: Round, outputs: slice) -> CudaFrontier:
        assert isinstance(self.sampler, GradientRoots)
        self.first_number, self.sums = 0, None
        return self.sampler.roots(start, outputs)

    def _open_level(self, frontier: CudaFrontier, first_child: int) -> None:
        self.results = Bundle(result_sections(self.own, frontier))
        self.results.clear()
        self.level = Level(self.own, frontier, self.results.device, first_child)
        run_all(self.level.build_histograms())

    def _evaluate(self, fetch_counters: Callable[[], Array]) -> Array:
        """Returns the level's counters, once its deferred nodes have drawn on and its large leaves have values."""
        level = self.level
        run_all(level.evaluate_splits())
        while (counters := fetch_counters())[DEFERRED]:
            self.results.device["counters"][:TAKEN].fill(0)
            run_all(level.build_histograms(again=True) + level.evaluate_splits())
        level.plan["parent_cells"] = level.frontier.parent_cells = None  # so that three pools never coexist
        if counters[LARGE_LEAVES]:
            run_all(level.leaf_values(counters[LARGE_LEAVES]))
            counters = fetch_counters()
        return counters

    def _is_last_split(self, frontier: CudaFrontier) -> bool:
        return self.job.boosted and frontier.depth + 1 == self.job.params.max_depth

    def _close_level(self) -> None:
        del self.level, self.results

    def build_histograms(self, frontier: CudaFrontier) -> None:
        """But for a subtraction, which the block that evaluates the node makes."""
        self._open_level(frontier, first_child=0)

    def evaluate_splits(self, frontier: CudaFrontier) -> Nodes:
        """The leaves come with their values, which spares a second wait."""

        def fetch_all() -> Array:
            self.evaluated = self.results.fetch()
            return self.evaluated["counters"]

        counters, host = self._evaluate(fetch_all), self.evaluated
        numbers = np.arange(self.first_number, self.first_number + len(frontier), dtype=np.int32)
        pools = host["categories"][: counters[CATEGORIES]].copy(), host["values"][: counters[VALUES]].copy()
        return Nodes(numbers, host["gains"].copy(), host["records"].copy(), *pools)

    def _as_leaves(self, splits: Nodes, which: Array) -> Nodes:
        records, outcomes = np.zeros(len(which), NODE), self.evaluated["outcomes"][which]
        records["feature"], records["rows"] = LEAF, splits.records["rows"][which]
        records["start"], records["size"] = outcomes["leaf_start"], outcomes["leaf_size"]
        leaves = splits._replace(numbers=splits.numbers[which], gains=splits.gains[which], records=records)
        return compact_nodes(leaves, self.own.classification)

    def _apply_multiway_splits(self, frontier: CudaFrontier, splits: Array, chunk_count: int) -> CudaFrontier:
        own, found, branches = self.own, self.level.found, branch_counts(splits, multiway=True)
        firsts = np.r_[0, np.cumsum(branches)]
        written = np.arange(firsts[-1]) + np.repeat(splits["start"] - firsts[:-1], branches)
        starts = np.r_[0, np.cumsum(self.evaluated["branch_rows"][written], dtype=np.int64)]
        moved, nodes = new_entries(int(starts[-1])), new_structs("OpenNode", len(written))
        children = {
            "nodes": nodes,
            "firsts": upload(firsts, np.int32),
            "starts": upload(starts),
            "cursors": cupy.zeros(len(written), np.uint64),
            "fractions": found["branches"]["fractions"],
            "fractional": self.job.rule.fractional,
        }
        module("multiway", Variant(bin=own.variant.bin)).launch(
            "branch_chunks",
            blocks_for(chunk_count * WARP),
            *(own.table, frontier.entries, frontier.nodes, found["taken"], found["records"], found["categories"]),
            *(children, moved),
        )
        return fresh_frontier(own, nodes, len(written), moved, frontier.depth + 1)

    def apply_splits(self, frontier: CudaFrontier, splits: Nodes) -> CudaFrontier:
        chosen, level = np.flatnonzero(splits.records["child"]), self.level
        if self.job.max_leaves and not self.job.boosted:
            refused = (splits.records["feature"] != LEAF) & (splits.records["child"] == 0)
            self.refused.append(self._as_leaves(splits, np.flatnonzero(refused)))
        self.first_number += len(frontier)
        if self._is_last_split(frontier) or not len(chosen):
            following = fresh_frontier(self.own, new_structs("OpenNode", 0), 0, new_entries(0))
        else:
            records = splits.records[chosen]
            level.found["taken"], chunks = cut_chunks(chosen, records["rows"], self.own.tuning.partition_rows)
            if self.job.rule.multiway:
                following = self._apply_multiway_splits(frontier, records, chunks)
            else:
                level.found["cursors"] = cupy.zeros(len(chosen), np.uint64)
                launch, following = level.apply_splits(len(chosen), chunks)
                launch()
        self._close_level()
        return following

    def leaf_values(self) -> Iterator[Nodes]:
        while self.refused:
            yield self.refused.pop()

    def _grow_by_counters(self, frontier: CudaFrontier) -> Nodes:
        """Only what the kernels wrote comes to the host. A level's children follow it in the store."""
        numbers = np.arange(len(frontier), dtype=np.int32)
        store = NodeStore().start(numbers)
        while True:
            self._open_level(frontier, first_child=len(frontier))
            counters = self._evaluate(partial(self.results.fetch_start, "counters", COUNTERS))
            sizes = {"records": len(frontier), "categories": counters[CATEGORIES], "values": counters[VALUES]}
            arrays = [self.results.fetch_start(name, int(size)) for name, size in sizes.items()]
            splits, chunks = listed(counters[TAKEN])
            last = not splits or self._is_last_split(frontier)
            if not last:
                launch, frontier = self.level.apply_splits(splits, chunks)
                launch()
                del launch  # it holds the level's arrays
            self._close_level()
            store.add(Nodes(numbers, np.zeros(len(numbers)), *arrays))
            numbers = numbers[:0]
            if last:
                children = blank_leaves(np.arange(2 * splits, dtype=np.int32))
                store.add(children._replace(numbers=numbers, gains=np.empty(0)))
                return store.whole()

    def _grow_queued(self, roots: CudaFrontier) -> Nodes | None:
        assert isinstance(self.sampler, GradientRoots)
        assert self.cache
        if not self.queued and can_be_queued(self.own, roots):
            self.queued = QueuedRound(self.own, roots, self.sampler.exponents, self.cache)
        if self.queued and (grown := self.queued.run()):
            nodes, self.sums = grown
            return nodes
        self.may_queue = False
        if self.queued:
            self.queued = None
            self.sampler.fill()
            roots.extremes = None
        return None

    def grow(self, roots: CudaFrontier) -> Nodes | None:
        if self.job.max_leaves or self.job.rule.multiway:
            return None
        queued = self._grow_queued(roots) if self.may_queue else None
        return self._grow_by_counters(roots) if queued is None else queued

    def grow_symmetric(self, start: Round, outputs: slice) -> Nodes:
        self.sums, trees = None, outputs.stop - outputs.start
        if not self.symmetric or self.symmetric.trees.trees < trees:
            self.symmetric = CudaSymmetricTrees(self.job, trees, self.own.tuning)
        return self.symmetric.grow(start, outputs)

    def leaf_sums(self) -> Array | None:
        return self.sums
