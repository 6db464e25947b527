"""The level loop's Workspace over shards: workers sum their rows, and the client adds the sums and scans them.

A level takes one trip to the workers, which carries the last level's splits. A node that must be quantised anew, or
whose drawn columns are all constant, takes another.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.contract import Array, Histograms, Job, Nodes, Round
from ..kernels.cpu import sample, shares
from ..kernels.cpu.records import NONE_VARIED, OPEN_NODE
from ..kernels.cpu.shard import Scanner
from ..kernels.host.merge import NodeStore
from ..kernels.plan import TOTAL_WORDS, Scale, gradient_units, histogram_shape, root_scale, with_every_column
from ..kernels.threads import slices
from .leaves import leaf_records, leaf_values_of
from .share import spans_of
from .team import Team

TRIP_BYTES = 128 << 20  # of histograms from one worker. A level that has more is cut up, and loses subtraction


@dataclass
class ClusterFrontier:
    nodes: Array  # OPEN_NODE, each with the run from 0 to its rows in all shards
    parents: Array  # for each node, the row of the last level's cells from which its sibling's can be taken, or -1

    @property
    def node_count(self) -> int:
        return len(self.nodes)


def _add_up(parts: list[Array], into: Array) -> None:
    np.add(parts[0], parts[1] if parts[1:] else 0, out=into)
    for part in parts[2:]:
        into += part


class ClusterWorkspace:
    def __init__(self, team: Team, job: Job, scanner: Scanner) -> None:
        self.team, self.job, self.scanner, self.spans = team, job, scanner, spans_of(job)
        self.size = histogram_shape(job).size
        self.most = max(2, TRIP_BYTES // (8 * self.size))
        self.cells = self.spare = np.empty((0, self.size), np.int64)  # this level's and the last's
        self.scale = None if job.boosted else root_scale(job.targets, scanner.threads)
        sampler, sampling = (
            sample.make_sampler(job.sampling, scanner.threads),
            job.sampling._replace(chances=np.empty(0)),
        )
        scale = self.scale

        def share(rows: slice) -> tuple[Any, ...]:
            values, weights = (array[rows] for array in job.targets[:2])
            own = job._replace(targets=job.targets._replace(values=values, weights=weights), sampling=sampling)
            return own, rows.start, sampler.around(rows) if sampler.draws else None, scale

        team.later_by_rows("start_share", share)

    def _begin(self, scale: Scale, seeds: Array) -> ClusterFrontier:
        self.leaves: list[Array] = []
        return ClusterFrontier(
            sample.make_roots(scale, seeds, np.zeros(len(seeds) + 1, np.int64)), np.full(len(seeds), -1)
        )

    def roots(self, seeds: Array) -> ClusterFrontier:
        assert self.scale
        frontier, units = self._begin(self.scale, seeds), []
        self.team.later("share.draw", seeds)
        if self.job.sampling.balanced:
            counted = np.array(self.team.now("share.count_classes"))
            trees = np.stack([counted[:, :, 0].sum(axis=0), counted[:, :, 1].max(axis=0)], axis=1)
            units, frontier.nodes["weight_exponent"] = map(list, zip(*map(sample.class_units, trees), strict=True))
        self.team.later("share.load", units)
        return frontier

    def gradient_roots(self, start: Round, outputs: slice) -> ClusterFrontier:
        frontier = self._begin(Scale(0.0, 0, 0), start.seeds[outputs])
        self.scanner.unused[:] = start.unused.ravel()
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
        sizes, parts, extremes = zip(*self.team.now("share.examine", which, nodes[which], summed), strict=True)
        if len(self.spare) < len(which):
            self.spare = np.empty((len(which), self.size), np.int64)
        self.spare, self.cells = last, cells = self.cells, self.spare
        _add_up(list(parts), cells[:summed])
        np.take(last, parents, axis=0, out=cells[summed : len(which)], mode="wrap")
        cells[summed : len(which)] -= cells[: len(parents)]
        nodes["stop"] = np.sum(sizes, axis=0)
        may_split = nodes["stop"][which] >= self.job.rule.min_samples_split
        if self.job.boosted:
            hessians = cells[: len(which), -TOTAL_WORDS]
            may_split &= shares.has_room_to_split(nodes[which], hessians, self.job.rule.min_weight_leaf)
        if any(self.spans):
            self._refine(nodes, which, np.max(extremes, axis=0), may_split)
        nodes["histogram"][which] = np.where(may_split, np.arange(len(which)), -1)

    def _refine(self, nodes: Array, which: Array, extremes: Array, may_split: Array) -> None:
        """Quantise anew those of these nodes that need it, and sum them again."""
        shortfalls = self.spans.shortfalls(extremes) * may_split
        if not len(short := np.flatnonzero(shortfalls)):
            return
        rescaled, varied = nodes[which[short]], np.ones(len(short), bool)
        shares.rescale(rescaled, extremes[short], shortfalls[short], self.spans.hessian_bits, varied)
        may_split[short] = varied
        if len(short := short[varied]):
            nodes[which[short]] = rescaled[varied]
            self.team.later("share.requantise", which[short], rescaled[varied], shortfalls[short])
            self.cells[short] = np.sum(self.team.now("share.sum", which[short], rescaled[varied], False), axis=0)

    def build_histograms(self, frontier: ClusterFrontier) -> Histograms:
        """If the whole level's fit in one trip. Otherwise they are left to `evaluate_splits`."""
        nodes, count = frontier.nodes, frontier.node_count
        if nodes["depth"][0] == self.job.rule.max_depth:
            self._examine(nodes, np.arange(0), np.arange(0))
        elif count <= self.most:
            larger_children = np.flatnonzero(frontier.parents >= 0)
            others = np.delete(np.arange(count), np.r_[larger_children, larger_children ^ 1])
            self._examine(nodes, np.r_[larger_children ^ 1, others, larger_children], frontier.parents[larger_children])
        return Histograms(self.cells, nodes["histogram"])

    def _scan(self, nodes: Array, which: Array, cells: Array, every_column: bool, store: NodeStore) -> None:
        if len(which := which[nodes["histogram"][which] >= 0]):
            store.add(self.scanner.scan(own := nodes[which], cells, every_column))
            nodes[which] = own

    def evaluate_splits(self, frontier: ClusterFrontier, histograms: Histograms) -> Nodes:
        nodes, every = frontier.nodes, np.arange(frontier.node_count)
        store, whole = NodeStore().start(nodes["number"]), len(nodes) <= self.most
        examined = whole or nodes["depth"][0] == self.job.rule.max_depth  # by `histograms`
        for part in slices(len(nodes), len(nodes) if examined else self.most):
            if not examined:
                self._examine(nodes, every[part], every[:0])
            store.add(leaf_records(nodes[part]))
            self._scan(nodes, every[part], self.cells, False, store)
        stuck, size = np.flatnonzero(nodes["outcome"] == NONE_VARIED), histogram_shape(with_every_column(self.job)).size
        for part in slices(len(stuck), max(1, TRIP_BYTES // (8 * size))):
            cells = np.sum(self.team.now("share.sum", stuck[part], nodes[stuck[part]], True), axis=0)
            nodes["histogram"][stuck[part]] = range(len(cells))
            self._scan(nodes, stuck[part], cells, True, store)
        if not whole or self.job.rule.max_features < self.job.table.columns:
            nodes["histogram"] = -1  # of no use to their children
        return store.whole()

    def leaf_values(self, frontier: ClusterFrontier, which: Array) -> Nodes:
        """All leaves get theirs in `finish`."""
        return leaf_records(frontier.nodes[which])

    def apply_splits(self, frontier: ClusterFrontier, splits: Nodes) -> ClusterFrontier:
        chosen = np.flatnonzero(splits.records["child"])
        nodes, records = frontier.nodes[chosen], splits.records[chosen]
        self.leaves.append(np.delete(frontier.nodes, chosen))
        self.team.later("share.split", chosen, nodes, records, splits.categories)
        children, parents = np.zeros(2 * len(nodes), OPEN_NODE), np.full(2 * len(nodes), -1)
        shares.open_children(nodes, records["child"].copy(), children)
        parents[2 * np.arange(len(nodes)) + 1 - nodes["outcome"]] = nodes["histogram"]
        return ClusterFrontier(children, parents)

    def finish(self, frontier: ClusterFrontier, deliver: Callable[[Nodes], int]) -> None:
        if self.job.boosted:  # its rows find their leaves later
            return
        leaves = np.concatenate(self.leaves)
        self.team.later("share.gather_leaves")
        for part in slices(len(leaves), max(1, TRIP_BYTES // (32 * self.job.targets.slots))):
            deliver(leaf_values_of(self.team, part, leaves[part], self.job.targets))
