"""The level loop's Grower over shards: workers sum their rows, and the client adds the sums and evaluates them.

A level takes one trip to the workers, which carries the last level's splits. A node that must be quantised anew, or
whose drawn columns are all constant, takes another.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.contract import Array, Grower, Job, Nodes, Round
from ..kernels.cpu import sample, sharded_stats
from ..kernels.cpu.records import NONE_VARIED, OPEN_NODE, empty_entries
from ..kernels.cpu.shard import pool_of
from ..kernels.cpu.stages import CpuStages
from ..kernels.host.merge import NodeStore
from ..kernels.plan import TOTAL_WORDS, Scale, gradient_units, histogram_shape, root_scale, with_every_column
from ..kernels.threads import slices
from .leaves import leaf_records, leaf_values_of
from .shard_worker import spans_of
from .team import Team

TRIP_BYTES = 128 << 20  # of histograms from one worker. A level that has more is cut up, and loses subtraction


@dataclass
class ClusterFrontier:
    nodes: Array  # OPEN_NODE, each with the run from 0 to its rows in all shards
    parents: Array  # for each node, the row of the last level's cells from which its sibling's can be taken, or -1

    def __len__(self) -> int:
        return len(self.nodes)


def _add_up(parts: list[Array], into: Array) -> None:
    np.add(parts[0], parts[1] if parts[1:] else 0, out=into)
    for part in parts[2:]:
        into += part


class ClusterGrower(Grower[ClusterFrontier]):
    def __init__(self, team: Team, job: Job, stages: CpuStages) -> None:
        """The client's `stages` evaluate the splits."""
        self.team, self.job, self.stages, self.spans = team, job, stages, spans_of(job)
        self.size = histogram_shape(job).size
        self.most = max(2, TRIP_BYTES // (8 * self.size))
        self.cells = self.spare = np.empty((0, self.size), np.int64)  # this level's and the last's
        self.scale = None if job.boosted else root_scale(job.targets, stages.threads)
        sampler = sample.make_sampler(job.sampling, stages.threads)
        sampling = job.sampling._replace(weights=np.empty(0))
        scale = self.scale

        def of_shard(rows: slice) -> tuple[Any, ...]:
            values, weights = (array[rows] for array in job.targets[:2])
            own = job._replace(targets=job.targets._replace(values=values, weights=weights), sampling=sampling)
            return own, rows.start, sampler.around(rows) if sampler.draws else None, scale

        team.later_by_rows("start_shard", of_shard)

    def _begin(self, scale: Scale, seeds: Array) -> ClusterFrontier:
        self.leaves: list[Array] = []
        return ClusterFrontier(
            sample.make_roots(scale, seeds, np.zeros(len(seeds) + 1, np.int64)), np.full(len(seeds), -1)
        )

    def roots(self, seeds: Array) -> ClusterFrontier:
        assert self.scale
        frontier, units = self._begin(self.scale, seeds), []
        self.team.later("shard.draw", seeds)
        if self.job.sampling.balanced:
            counted = np.array(self.team.now("shard.count_classes"))
            trees = np.stack([counted[:, :, 0].sum(axis=0), counted[:, :, 1].max(axis=0)], axis=1)
            units, frontier.nodes["weight_exponent"] = map(list, zip(*map(sample.class_units, trees), strict=True))
        self.team.later("shard.load", units)
        return frontier

    def gradient_roots(self, start: Round, outputs: slice) -> ClusterFrontier:
        frontier = self._begin(Scale(0.0, 0, 0), start.seeds[outputs])
        self.stages.feature_mask[:] = start.feature_mask.ravel()
        roots, units = frontier.nodes, gradient_units(start.exponents[outputs], self.job.targets.count_shift)
        roots["output"] = range(outputs.start, outputs.stop)
        roots["target_exponent"], roots["weight_exponent"] = units.T
        self.team.later("start_round", start, outputs)
        return frontier

    def _examine(self, nodes: Array, which: Array, parents: Array) -> None:
        """Give those of these nodes that may split their rows of `cells`, and all nodes their sizes.

        The last nodes take theirs from `parents`, less those of the first, which are their siblings.
        """
        summed = len(which) - len(parents)
        sizes, parts, extremes = zip(*self.team.now("shard.examine", which, nodes[which], summed), strict=True)
        if len(self.spare) < len(which):
            self.spare = np.empty((len(which), self.size), np.int64)
        self.spare, self.cells = last, cells = self.cells, self.spare
        _add_up(list(parts), cells[:summed])
        np.take(last, parents, axis=0, out=cells[summed : len(which)], mode="wrap")
        cells[summed : len(which)] -= cells[: len(parents)]
        nodes["stop"] = np.sum(sizes, axis=0)
        may_split = nodes["stop"][which] >= self.job.params.min_samples_split
        if self.job.boosted:
            hessians = cells[: len(which), -TOTAL_WORDS]
            may_split &= sharded_stats.has_room_to_split(nodes[which], hessians, self.job.params.min_weight_leaf)
        if any(self.spans):
            self._refine(nodes, which, np.max(extremes, axis=0), may_split)
        nodes["histogram"][which] = np.where(may_split, np.arange(len(which)), -1)

    def _refine(self, nodes: Array, which: Array, extremes: Array, may_split: Array) -> None:
        """Quantise anew those of these nodes that need it, and sum them again."""
        shortfalls = self.spans.shortfalls(extremes) * may_split
        if not len(short := np.flatnonzero(shortfalls)):
            return
        rescaled, varied = nodes[which[short]], np.ones(len(short), bool)
        sharded_stats.rescale(rescaled, extremes[short], shortfalls[short], self.spans.hessian_bits, varied)
        may_split[short] = varied
        if len(short := short[varied]):
            nodes[which[short]] = rescaled[varied]
            self.team.later("shard.requantise", which[short], rescaled[varied], shortfalls[short])
            self.cells[short] = np.sum(
                self.team.now("shard.build_histograms", which[short], rescaled[varied], False), axis=0
            )

    def build_histograms(self, frontier: ClusterFrontier) -> None:
        """If the whole level's fit in one trip. Otherwise they are left to `evaluate_splits`."""
        nodes, count = frontier.nodes, len(frontier)
        if nodes["depth"][0] == self.job.params.max_depth:
            self._examine(nodes, np.arange(0), np.arange(0))
        elif count <= self.most:
            larger_children = np.flatnonzero(frontier.parents >= 0)
            others = np.delete(np.arange(count), np.r_[larger_children, larger_children ^ 1])
            self._examine(nodes, np.r_[larger_children ^ 1, others, larger_children], frontier.parents[larger_children])

    def _evaluate(self, nodes: Array, which: Array, cells: Array, every_column: bool, store: NodeStore) -> None:
        if len(which := which[nodes["histogram"][which] >= 0]):
            own = nodes[which]
            store.add(self.stages.evaluate_splits(empty_entries(0), pool_of(self.job, every_column, cells), own))
            nodes[which] = own

    def evaluate_splits(self, frontier: ClusterFrontier) -> Nodes:
        nodes, every = frontier.nodes, np.arange(len(frontier))
        store, whole = NodeStore().start(nodes["number"]), len(nodes) <= self.most
        examined = whole or nodes["depth"][0] == self.job.params.max_depth  # by `build_histograms`
        for part in slices(len(nodes), len(nodes) if examined else self.most):
            if not examined:
                self._examine(nodes, every[part], every[:0])
            store.add(leaf_records(nodes[part]))
            self._evaluate(nodes, every[part], self.cells, False, store)
        stuck, size = np.flatnonzero(nodes["outcome"] == NONE_VARIED), histogram_shape(with_every_column(self.job)).size
        for part in slices(len(stuck), max(1, TRIP_BYTES // (8 * size))):
            cells = np.sum(self.team.now("shard.build_histograms", stuck[part], nodes[stuck[part]], True), axis=0)
            nodes["histogram"][stuck[part]] = range(len(cells))
            self._evaluate(nodes, stuck[part], cells, True, store)
        if not whole or self.job.params.max_features < self.job.table.columns:
            nodes["histogram"] = -1  # of no use to their children
        return store.whole()

    def apply_splits(self, frontier: ClusterFrontier, splits: Nodes) -> ClusterFrontier:
        chosen = np.flatnonzero(splits.records["child"])
        nodes, records = frontier.nodes[chosen], splits.records[chosen]
        if self.job.boosted and frontier.nodes["depth"][0] + 1 == self.job.params.max_depth:
            return ClusterFrontier(nodes[:0], chosen[:0])
        self.leaves.append(np.delete(frontier.nodes, chosen))
        self.team.later("shard.apply_splits", chosen, nodes, records, splits.categories)
        children, parents = np.zeros(2 * len(nodes), OPEN_NODE), np.full(2 * len(nodes), -1)
        sharded_stats.open_children(nodes, records["child"].copy(), children)
        parents[2 * np.arange(len(nodes)) + 1 - nodes["outcome"]] = nodes["histogram"]
        return ClusterFrontier(children, parents)

    def leaf_values(self) -> Iterator[Nodes]:
        if self.job.boosted:  # its rows find their leaves later
            return
        leaves = np.concatenate(self.leaves)
        self.team.later("shard.gather_leaves")
        for part in slices(len(leaves), max(1, TRIP_BYTES // (32 * self.job.targets.slots))):
            yield leaf_values_of(self.team, part, leaves[part], self.job.targets)
