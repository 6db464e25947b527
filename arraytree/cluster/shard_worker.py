"""A worker's part in the level loop: it keeps each open node's run of its own rows, and does as the client says."""

import numpy as np

from ..kernels.arithmetic import LOW_HALF
from ..kernels.arrays import to_device, to_host
from ..kernels.contract import MAX_ROWS, Array, Device, Job, Round, Sampling, Targets
from ..kernels.cpu import sample, sharded_stats
from ..kernels.cpu.records import Entries
from ..kernels.cpu.sharded_stats import HEAVIEST, HIGHEST, LEAST_TARGET, LOWEST, MOST_TARGET, MOST_WEIGHT, Spans
from ..kernels.plan import Scale, hessian_bits

WITNESSES = (32, 2_048)  # entries of a node that are tried, before all are, to show that its integers span enough


def spans_of(job: Job) -> Spans:
    return Spans.of(job.targets, hessian_bits(job.targets.count_shift) if job.boosted else 0)


def _places(starts: Array, sizes: Array) -> tuple[Array, Array]:
    """Of the entries of these runs, side by side; and where each run ends among those [runs + 1]."""
    ends = np.r_[0, np.cumsum(sizes)]
    return np.arange(ends[-1]) + np.repeat(starts - ends[:-1], sizes), ends


class ShardWorker:
    def __init__(
        self,
        backend: Device,
        job: Job,
        first_row: int,
        drawing: tuple[sample.BootstrapSampler, slice] | None,
        scale: Scale | None,
    ) -> None:
        """`drawing` is the blocks of a bootstrap that hold these rows."""
        rows = job.table.rows
        self.job = job._replace(sampling=Sampling(rows, job.sampling.draws, np.empty(0), False, job.sampling.block))
        self.shard, self.threads, self.spans = backend.shard(self.job), backend.threads, spans_of(job)
        self.first_row, self.drawing, self.scale = first_row, drawing, scale

    def _begin(self, ends: Array) -> None:
        self.starts, self.sizes = ends[:-1], np.diff(ends)
        self.leaves: list[tuple[Array, Entries]] = []

    def draw(self, seeds: Array) -> None:
        """The roots' entries, on the host."""
        assert self.scale
        sampler = sample.make_sampler(self.job.sampling, self.threads)
        if self.drawing:
            counts = np.ascontiguousarray(
                sample.draw_counts(self.drawing[0], seeds, self.threads)[0][:, self.drawing[1]]
            )
            drawn = np.add.reduceat(counts > 0, range(0, sampler.rows, sampler.block), axis=1, dtype=np.int64).ravel()
        else:
            counts, drawn = sample.every_row(sampler, len(seeds))
        ends, self.entries = sample.fill_roots(self.job.targets, sampler, self.scale, counts, drawn, self.threads)
        self._begin(ends)

    def _roots(self) -> list[Array]:
        return np.split(self.entries.statistics, self.starts[1:])

    def count_classes(self) -> Array:
        return np.array([sample.count_classes(root, self.job.targets.slots) for root in self._roots()])

    def load(self, class_units: list[Array]) -> None:
        for root, units in zip(self._roots(), class_units, strict=False):
            sample.reweight(root, units)
        self.shard.load(*self.entries)
        del self.entries

    def load_gradients(self, start: Round, outputs: slice) -> None:
        self.shard.load_gradients(start, outputs)
        self._begin(np.arange(outputs.stop - outputs.start + 1) * int(start.sampled.sum()))

    def _own(self, which: Array, nodes: Array) -> Array:
        nodes = nodes.copy()
        nodes["start"], nodes["stop"] = self.starts[which], self.starts[which] + self.sizes[which]
        return nodes

    def apply_splits(self, which: Array, nodes: Array, records: Array, categories: Array) -> None:
        """Go on to the children of these nodes. The others are leaves, whose entries wait on the host."""
        if not self.job.boosted:
            starts, sizes = np.delete(self.starts, which), np.delete(self.sizes, which)
            self.leaves.append((sizes, Entries(*self.shard.read(_places(starts, sizes)[0]))))
        nodes = self._own(which, nodes)
        middles, filled = nodes["start"].copy(), self.sizes[which] > 0
        if filled.any():
            middles[filled] = self.shard.apply_splits(nodes[filled], records[filled], categories)
        self.starts = np.column_stack([nodes["start"], middles]).ravel()
        self.sizes = np.column_stack([middles - nodes["start"], nodes["stop"] - middles]).ravel()

    def build_histograms(self, which: Array, nodes: Array, every_column: bool) -> Array:
        return self.shard.build_histograms(self._own(which, nodes), every_column)

    def _raw(self, entries: Entries, outputs: Array) -> tuple[Array, Array]:
        """The targets and weights, or gradients and hessians, of these entries. Zeros where there are none."""
        values, weights = self.job.targets[:2]
        places = to_device(outputs.astype(np.int64) * self.job.table.rows + entries.rows, values)
        own = (to_host(array[places]) if len(array) else np.zeros(len(places)) for array in (values, weights))
        return next(own).astype(np.float64), next(own).astype(np.float64)

    def _extremes(self, which: Array, outputs: Array) -> Array:
        """[nodes, 6]. They are whole only where the integers of this shard fall short."""
        found, open_ = np.full((len(which), 6), -np.inf), np.flatnonzero(self.sizes[which])
        for most in (*WITNESSES, MAX_ROWS):
            if not len(open_):
                break
            places, ends = _places(self.starts[which[open_]], np.minimum(self.sizes[which[open_]], most))
            entries = Entries(*self.shard.read(places))
            targets = np.abs(entries.statistics >> 32) if self.job.boosted else (entries.statistics >> 32) & LOW_HALF
            lines = {LEAST_TARGET: -targets, MOST_TARGET: targets, MOST_WEIGHT: entries.statistics & LOW_HALF}
            if most == MAX_ROWS:
                values, weights = self._raw(entries, np.repeat(outputs[open_], np.diff(ends)))
                lines |= {LOWEST: -values, HIGHEST: np.abs(values) if self.job.boosted else values, HEAVIEST: weights}
            for column, line in lines.items():
                found[open_, column] = np.maximum.reduceat(line, ends[:-1])
            open_ = open_[self.spans.shortfalls(found[open_]) > 0]
        return found

    def examine(self, which: Array, nodes: Array, summed: int) -> tuple[Array, Array, Array]:
        """The sizes of all open nodes, the histograms of the first `summed` of these, and the extremes of these."""
        extremes = self._extremes(which, nodes["output"]) if any(self.spans) else np.empty((0, 6))
        return self.sizes, self.build_histograms(which[:summed], nodes[:summed], False), extremes

    def requantise(self, which: Array, nodes: Array, shortfalls: Array) -> None:
        places, ends = _places(self.starts[which], self.sizes[which])
        entries, nodes = Entries(*self.shard.read(places)), nodes.copy()
        nodes["start"], nodes["stop"] = ends[:-1], ends[1:]
        raw = self._raw(entries, np.repeat(nodes["output"], self.sizes[which]))
        sharded_stats.requantise(nodes, shortfalls, self.first_row, self.job.boosted, *raw, entries)
        self.shard.write(places, entries.statistics)

    def gather_leaves(self) -> None:
        sizes, parts = zip(*self.leaves, strict=True)
        self.leaves, self.ends = [], np.r_[0, np.cumsum(np.concatenate(sizes))]
        self.entries = Entries(*map(np.concatenate, zip(*parts, strict=True)))

    def _leaf_rows(self, leaves: slice) -> tuple[Targets, Entries, bool, Array]:
        targets = self.job.targets
        return targets, self.entries, len(targets.weights) > 0, self.ends[leaves.start :]

    def range_leaves(self, leaves: slice) -> Array:
        ranges = np.empty((leaves.stop - leaves.start, 3))
        sharded_stats.range_leaves(*self._leaf_rows(leaves), ranges)
        return ranges

    def sum_leaves(self, leaves: slice, ranges: Array, means: Array) -> Array:
        sums = np.zeros((len(ranges), 2 * max(self.job.targets.slots, 2)), np.int64)
        sharded_stats.sum_leaves(*self._leaf_rows(leaves), ranges, means, sums)
        return sums
