"""The level loop's Grower over shards: workers sum their rows, and the client adds the sums and evaluates them.

A level takes one request to each worker, which also carries the previous level's splits. A node that must be
requantised, or whose sampled columns are all constant, takes another.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..kernels.contract import Array, Grower, Job, Nodes, Round
from ..kernels.cpu import sample, sharded_stats
from ..kernels.cpu.records import NONE_VARIED, OPEN_NODE, empty_entries
from ..kernels.cpu.shard import pool_of
from ..kernels.cpu.stages import CpuStages
from ..kernels.cpu.team import Team
from ..kernels.host.merge import NodeStore
from ..kernels.host.narrow import add_narrowed
from ..kernels.plan import TOTAL_WORDS, Scale, gradient_units, histogram_shape, root_scale, with_every_column
from ..kernels.symmetric_trees import SymmetricTrees
from ..kernels.threads import slices
from .actor_group import ActorGroup
from .leaves import leaf_records, leaf_values_of
from .shard_worker import spans_of

REPLY_BYTES = 128 << 20  # histogram bytes in one reply; a larger level is chunked, and cannot use subtraction


@dataclass
class ClusterFrontier:
    nodes: Array  # OPEN_NODE; `start` is 0, and `stop` is the node's row count over all shards
    parents: Array  # for a larger child, its parent's index in the previous level's histograms; otherwise -1

    def __len__(self) -> int:
        return len(self.nodes)


class ClusterRows(NamedTuple):
    """The ShardedRows of symmetric trees."""

    actors: ActorGroup

    def apply_splits(self, which: Array, nodes: Array, records: Array, categories: Array) -> None:
        self.actors.enqueue("shard.apply_splits", which, nodes, records, categories)

    def build_histograms(self, which: Array, nodes: Array) -> Array:
        return np.sum(self.actors.call("shard.build_histograms", which, nodes, True), axis=0)


class ClusterGrower(Grower[ClusterFrontier]):
    def __init__(self, actors: ActorGroup, job: Job, stages: CpuStages) -> None:
        """The client's `stages` evaluate the splits."""
        self.actors, self.job, self.stages, self.spans = actors, job, stages, spans_of(job)
        self.size = histogram_shape(job).size
        self.nodes_per_reply = max(2, REPLY_BYTES // (8 * self.size))
        self.cells = self.spare = np.empty((0, self.size), np.int64)  # this level's and the previous one's
        self.symmetric: SymmetricTrees | None = None
        self.scale = None if job.boosted else root_scale(job.targets, stages.threads)
        sampler = sample.make_sampler(job.sampling, stages.threads)
        sampling = job.sampling._replace(weights=np.empty(0))
        scale = self.scale

        def shard_arguments(rows: slice) -> tuple[Any, ...]:
            values, weights = (array[rows] for array in job.targets[:2])
            shard_job = job._replace(targets=job.targets._replace(values=values, weights=weights), sampling=sampling)
            return shard_job, rows.start, sampler.around(rows) if sampler.draws else None, scale

        actors.enqueue_by_shard("start_shard", shard_arguments)

    def _begin(self, scale: Scale, seeds: Array) -> ClusterFrontier:
        self.leaves: list[Array] = []
        return ClusterFrontier(
            sample.make_roots(scale, seeds, np.zeros(len(seeds) + 1, np.int64)), np.full(len(seeds), -1)
        )

    def roots(self, seeds: Array) -> ClusterFrontier:
        assert self.scale
        frontier = self._begin(self.scale, seeds)
        units = []
        self.actors.enqueue("shard.sample_roots", seeds)
        if self.job.sampling.balanced:
            counted = np.array(self.actors.call("shard.count_classes"))
            trees = np.stack([counted[:, :, 0].sum(axis=0), counted[:, :, 1].max(axis=0)], axis=1)
            units, frontier.nodes["weight_exponent"] = map(list, zip(*map(sample.class_units, trees), strict=True))
        self.actors.enqueue("shard.load", units)
        return frontier

    def gradient_roots(self, start: Round, outputs: slice) -> ClusterFrontier:
        frontier = self._begin(Scale(0.0, 0, 0), start.seeds[outputs])
        self.stages.feature_mask[:] = start.feature_mask.ravel()
        roots = frontier.nodes
        units = gradient_units(start.exponents[outputs], self.job.targets.count_shift)
        roots["output"] = range(outputs.start, outputs.stop)
        roots["target_exponent"], roots["weight_exponent"] = units.T
        self.actors.enqueue("start_round", start, outputs)
        return frontier

    def grow_symmetric(self, start: Round, outputs: slice) -> Nodes:
        if not self.symmetric or self.symmetric.trees < outputs.stop - outputs.start:
            self.symmetric = SymmetricTrees(self.job, outputs.stop - outputs.start, Team(1))
        self.actors.enqueue("start_round", start, outputs)
        return self.symmetric.grow(start, outputs, partial(self.symmetric.sum_from_shards, ClusterRows(self.actors)))

    def _fetch_level_stats(self, nodes: Array, which: Array, parents: Array) -> None:
        """Get every node's row count and the histograms of `nodes[which]`, and assign those to nodes that may split.

        The last `len(parents)` of `which` are larger children. Each one's histogram is its parent's minus its
        sibling's, and the siblings are the first of `which`.
        """
        summed = len(which) - len(parents)
        sizes, shard_histograms, extremes = zip(
            *self.actors.call("shard.level_stats", which, nodes[which], summed), strict=True
        )
        if len(self.spare) < len(which):
            self.spare = np.empty((len(which), self.size), np.int64)
        previous, cells = self.cells, self.spare
        self.cells, self.spare = cells, previous
        cells[:summed] = 0
        for histograms in shard_histograms:
            add_narrowed(histograms, cells[:summed])
        np.take(previous, parents, axis=0, out=cells[summed : len(which)], mode="wrap")
        cells[summed : len(which)] -= cells[: len(parents)]
        nodes["stop"] = np.sum(sizes, axis=0)
        may_split = nodes["stop"][which] >= self.job.params.min_samples_split
        if self.job.boosted:
            hessians = cells[: len(which), -TOTAL_WORDS]
            may_split &= sharded_stats.has_room_to_split(nodes[which], hessians, self.job.params.min_weight_leaf)
        if any(self.spans):
            self._requantise(nodes, which, np.max(extremes, axis=0), may_split)
        nodes["histogram"][which] = np.where(may_split, np.arange(len(which)), -1)

    def _requantise(self, nodes: Array, which: Array, extremes: Array, may_split: Array) -> None:
        """Requantise the nodes whose integers have too little precision, and build their histograms again."""
        shortfalls = self.spans.shortfalls(extremes) * may_split
        if not len(short := np.flatnonzero(shortfalls)):
            return
        rescaled, varied = nodes[which[short]], np.ones(len(short), bool)
        sharded_stats.rescale(rescaled, extremes[short], shortfalls[short], self.spans.hessian_bits, varied)
        may_split[short] = varied
        if len(short := short[varied]):
            nodes[which[short]] = rescaled[varied]
            self.actors.enqueue("shard.requantise", which[short], rescaled[varied], shortfalls[short])
            self.cells[short] = np.sum(
                self.actors.call("shard.build_histograms", which[short], rescaled[varied], False), axis=0
            )

    def build_histograms(self, frontier: ClusterFrontier) -> None:
        """Only if the whole level's histograms fit in one reply. Otherwise `evaluate_splits` builds them in chunks."""
        nodes, count = frontier.nodes, len(frontier)
        if nodes["depth"][0] == self.job.params.max_depth:
            self._fetch_level_stats(nodes, np.arange(0), np.arange(0))
        elif count <= self.nodes_per_reply:
            larger_children = np.flatnonzero(frontier.parents >= 0)
            others = np.delete(np.arange(count), np.r_[larger_children, larger_children ^ 1])
            self._fetch_level_stats(
                nodes, np.r_[larger_children ^ 1, others, larger_children], frontier.parents[larger_children]
            )

    def _evaluate(self, nodes: Array, which: Array, cells: Array, every_column: bool, store: NodeStore) -> None:
        if len(which := which[nodes["histogram"][which] >= 0]):
            chosen = nodes[which]
            store.add(self.stages.evaluate_splits(empty_entries(0), pool_of(self.job, every_column, cells), chosen))
            nodes[which] = chosen

    def evaluate_splits(self, frontier: ClusterFrontier) -> Nodes:
        nodes = frontier.nodes
        indices = np.arange(len(nodes))
        store = NodeStore().start(nodes["number"])
        one_reply = len(nodes) <= self.nodes_per_reply
        built = one_reply or nodes["depth"][0] == self.job.params.max_depth  # by `build_histograms`
        for chunk in slices(len(nodes), len(nodes) if built else self.nodes_per_reply):
            if not built:
                self._fetch_level_stats(nodes, indices[chunk], indices[:0])
            store.add(leaf_records(nodes[chunk]))
            self._evaluate(nodes, indices[chunk], self.cells, False, store)
        stuck = np.flatnonzero(nodes["outcome"] == NONE_VARIED)  # these try again with every column
        size = histogram_shape(with_every_column(self.job)).size
        for chunk in slices(len(stuck), max(1, REPLY_BYTES // (8 * size))):
            cells = np.sum(self.actors.call("shard.build_histograms", stuck[chunk], nodes[stuck[chunk]], True), axis=0)
            nodes["histogram"][stuck[chunk]] = range(len(cells))
            self._evaluate(nodes, stuck[chunk], cells, True, store)
        if not one_reply or self.job.params.max_features < self.job.table.columns:
            nodes["histogram"] = -1  # their children cannot subtract from these
        return store.whole()

    def apply_splits(self, frontier: ClusterFrontier, splits: Nodes) -> ClusterFrontier:
        chosen = np.flatnonzero(splits.records["child"])
        nodes, records = frontier.nodes[chosen], splits.records[chosen]
        if self.job.boosted and frontier.nodes["depth"][0] + 1 == self.job.params.max_depth:
            return ClusterFrontier(nodes[:0], chosen[:0])
        self.leaves.append(np.delete(frontier.nodes, chosen))
        self.actors.enqueue("shard.apply_splits", chosen, nodes, records, splits.categories)
        children, parents = np.zeros(2 * len(nodes), OPEN_NODE), np.full(2 * len(nodes), -1)
        sharded_stats.open_children(nodes, records["child"].copy(), children)
        parents[2 * np.arange(len(nodes)) + 1 - nodes["outcome"]] = nodes["histogram"]
        return ClusterFrontier(children, parents)

    def leaf_values(self) -> Iterator[Nodes]:
        if self.job.boosted:  # the prediction cache sums a booster's leaves
            return
        leaves = np.concatenate(self.leaves)
        self.actors.enqueue("shard.gather_leaves")
        for chunk in slices(len(leaves), max(1, REPLY_BYTES // (32 * self.job.targets.slots))):
            yield leaf_values_of(self.actors, chunk, leaves[chunk], self.job.targets)
