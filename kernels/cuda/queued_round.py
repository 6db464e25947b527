"""A boosting round that is queued whole: every level, then the rows' leaves and their sums, with one wait at the end.

Each launch is bound once a fit, for the greatest size that its level can have. Each level's records have a fixed place,
with zeros, which are leaves that no split links to, after those that it writes.
"""

from itertools import accumulate

import cupy
import numpy as np

from ..contract import BINNED_NODE, NODE, Array, Nodes
from ..plan import LEAF_WORDS
from .device_job import DeviceJob
from .launch import Launch, module, run_all
from .level import COUNTERS, DEFERRED, CudaFrontier, Level, most_categories, new_structs
from .prediction_cache import CudaPredictionCache
from .source import REDUCE_WORDS, Variant
from .transfer import Bundle, Sections, bytes_of

MOST_DEPTH = 32  # past this, most of a round's launches would find their level empty


def _level_sizes(own: DeviceJob, roots: CudaFrontier) -> list[int]:
    """The most nodes at each depth, down to the leaves at `max_depth`."""
    most = max(roots.entry_count // 2 * 2, 2)
    return [roots.size] + [min(roots.size << depth, most) for depth in range(1, own.job.params.max_depth + 1)]


def _sections(own: DeviceJob, roots: CudaFrontier) -> Sections:
    sizes = _level_sizes(own, roots)
    return {
        "counters": (np.uint64, COUNTERS * len(sizes)),
        "category_count": (np.uint64, 1),
        "flag_count": (np.uint64, 1),
        "tree_splits": (np.uint32, roots.size),
        "records": (NODE, sum(sizes)),
        "sums": (np.uint64, sum(sizes) * LEAF_WORDS),
        "categories": (np.uint16, sum(most_categories(own, size, roots.entry_count) for size in sizes[:-1])),
    }


def can_be_queued(own: DeviceJob, roots: CudaFrontier) -> bool:
    """The roots must be all of a round's, and their trees of a bounded size."""
    if roots.size < own.job.outputs or own.job.params.max_depth > MOST_DEPTH:
        return False
    flags = sum(_level_sizes(own, roots)[:-1]) * own.scratch.most_categories
    return max(bytes_of(_sections(own, roots)), flags) <= own.tuning.queued_bytes


class QueuedRound:
    def __init__(self, own: DeviceJob, roots: CudaFrontier, exponents: Array, cache: CudaPredictionCache) -> None:
        """Each round refills the `roots` and their `exponents`, which are those of its Round, on the device."""
        self.trees, self.results = roots.size, Bundle(_sections(own, roots))
        self.launches = self._grow(own, roots) + self._find_leaves(own, roots, exponents, cache)

    def _grow(self, own: DeviceJob, frontier: CudaFrontier) -> list[Launch]:
        sizes, shared, launches = _level_sizes(own, frontier), self.results.device, []
        firsts = [0, *accumulate(sizes)]
        most = own.most_histograms(sizes[-2], frontier.entry_count, frontier.large_rows)
        pools = [cupy.empty(most * own.shape.size, np.uint64) for _ in range(2)]  # a level's, and its parents'
        for depth, size in enumerate(sizes[:-1]):
            results = {
                "counters": shared["counters"][COUNTERS * depth :],
                "records": shared["records"][NODE.itemsize * firsts[depth] :],
                "outcomes": new_structs("Outcome", size),
                "gains": cupy.empty(size),
                "values": None,
                **{name: shared[name] for name in ("categories", "category_count", "tree_splits")},
            }
            level = Level(own, frontier, results, firsts[depth + 1], pools[depth % 2])
            launches += level.build_histograms() + level.evaluate_splits()
            if depth + 1 < own.job.params.max_depth:
                splits = sizes[depth + 1] // 2
                chunks = frontier.entry_count // own.tuning.partition_rows + splits
                launch, frontier = level.apply_splits(splits, chunks)
                launches.append(launch)
        return launches

    def _find_leaves(
        self, own: DeviceJob, roots: CudaFrontier, exponents: Array, cache: CudaPredictionCache
    ) -> list[Launch]:
        sizes, shared = _level_sizes(own, roots), self.results.device
        layout = {
            "nodes": cupy.empty(sum(sizes) * BINNED_NODE.itemsize, np.uint8),
            "roots": cupy.empty(self.trees + 1, np.int64),
            "flags": cupy.empty(sum(sizes[:-1]) * own.scratch.most_categories, np.uint8),
        }
        lay_out = module("lay_out", Variant()).bind(
            "lay_out_trees",
            self.trees,
            *(own.table | {"by_row": None}, shared["records"], shared["categories"], shared["tree_splits"]),
            *(cupy.empty(sum(sizes), np.int32), shared["flag_count"], layout),
            shared_words=REDUCE_WORDS,
        )
        tree_nodes = min(sum(sizes), 2 ** len(sizes))
        return [lay_out, cache.bind_find_leaves(layout, tree_nodes, exponents, shared["sums"])]

    def run(self) -> tuple[Nodes, Array] | None:
        """The trees and the sums of their leaves; or None if a large node must draw on, which takes the host."""
        self.results.clear()
        run_all(self.launches)
        found = self.results.fetch()
        if found["counters"][DEFERRED::COUNTERS].any():
            return None
        numbers, count = np.arange(self.trees, dtype=np.int32), 2 * int(found["tree_splits"].sum()) + self.trees
        nodes = Nodes(numbers, np.zeros(self.trees), found["records"], found["categories"], np.empty(0))
        return nodes, found["sums"].view(np.int64).reshape(-1, LEAF_WORDS)[:count]
