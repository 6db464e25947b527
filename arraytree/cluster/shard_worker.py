"""A worker's side of the level loop: it tracks which of its rows each open node has, and runs the client's calls."""

import numpy as np

from ..kernels.arithmetic import LOW_HALF
from ..kernels.arrays import to_device, to_host
from ..kernels.contract import MAX_ROWS, Array, Device, Job, Round, Sampling, Targets
from ..kernels.cpu import sample, sharded_stats
from ..kernels.cpu.records import Entries
from ..kernels.cpu.sharded_stats import HEAVIEST, HIGHEST, LEAST_TARGET, LOWEST, MOST_TARGET, MOST_WEIGHT, Spans
from ..kernels.host.narrow import NarrowWords, narrowed
from ..kernels.plan import Scale, hessian_bits

PROBE_SIZES = (32, 2_048)  # a few of a node's entries usually show that its integers span enough; else all are read


def spans_of(job: Job) -> Spans:
    return Spans.of(job.targets, hessian_bits(job.targets.count_shift) if job.boosted else 0)


def _range_indices(starts: Array, sizes: Array) -> tuple[Array, Array]:
    """The concatenated indices of these ranges, and each range's offset among them [ranges + 1]."""
    offsets = np.r_[0, np.cumsum(sizes)]
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes), offsets


class ShardWorker:
    def __init__(
        self,
        backend: Device,
        job: Job,
        first_row: int,
        bootstrap: tuple[sample.BootstrapSampler, slice] | None,
        scale: Scale | None,
    ) -> None:
        """`bootstrap` is a sampler for the blocks that hold this shard's rows, and the slice of them that it has."""
        rows = job.table.rows
        self.job = job._replace(sampling=Sampling(rows, job.sampling.draws, np.empty(0), False, job.sampling.block))
        self.shard = backend.shard(self.job)
        self.threads = backend.threads
        self.spans = spans_of(job)
        self.first_row, self.bootstrap, self.scale = first_row, bootstrap, scale

    def _begin(self, offsets: Array) -> None:
        self.starts, self.sizes = offsets[:-1], np.diff(offsets)
        self.leaves: list[tuple[Array, Entries]] = []

    def sample_roots(self, seeds: Array) -> None:
        """Sample the roots' entries, on the host."""
        assert self.scale
        sampler = sample.make_sampler(self.job.sampling, self.threads)
        if self.bootstrap:
            counts = np.ascontiguousarray(
                sample.draw_counts(self.bootstrap[0], seeds, self.threads)[0][:, self.bootstrap[1]]
            )
            drawn = np.add.reduceat(counts > 0, range(0, sampler.rows, sampler.block), axis=1, dtype=np.int64).ravel()
        else:
            counts, drawn = sample.every_row(sampler, len(seeds))
        offsets, self.entries = sample.fill_roots(self.job.targets, sampler, self.scale, counts, drawn, self.threads)
        self._begin(offsets)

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

    def _with_local_ranges(self, which: Array, nodes: Array) -> Array:
        nodes = nodes.copy()
        nodes["start"], nodes["stop"] = self.starts[which], self.starts[which] + self.sizes[which]
        return nodes

    def apply_splits(self, which: Array, nodes: Array, records: Array, categories: Array) -> None:
        """Make these nodes' children the open nodes. The other nodes are leaves, whose entries are kept on the host."""
        if not self.job.boosted:
            starts, sizes = np.delete(self.starts, which), np.delete(self.sizes, which)
            self.leaves.append((sizes, Entries(*self.shard.read(_range_indices(starts, sizes)[0]))))
        nodes = self._with_local_ranges(which, nodes)
        middles = nodes["start"].copy()
        filled = self.sizes[which] > 0
        if filled.any():
            middles[filled] = self.shard.apply_splits(nodes[filled], records[filled], categories)
        self.starts = np.column_stack([nodes["start"], middles]).ravel()
        self.sizes = np.column_stack([middles - nodes["start"], nodes["stop"] - middles]).ravel()

    def build_histograms(self, which: Array, nodes: Array, every_column: bool) -> Array:
        return self.shard.build_histograms(self._with_local_ranges(which, nodes), every_column)

    def _unquantised(self, entries: Entries, outputs: Array) -> tuple[Array, Array]:
        """The targets and weights, or gradients and hessians, of these entries. Zeros where there are none."""
        values, weights = self.job.targets[:2]
        indices = to_device(outputs.astype(np.int64) * self.job.table.rows + entries.rows, values)
        values, weights = (
            to_host(array[indices]) if len(array) else np.zeros(len(indices)) for array in (values, weights)
        )
        return values.astype(np.float64), weights.astype(np.float64)

    def _extremes(self, which: Array, outputs: Array) -> Array:
        """[nodes, 6] extremes. They cover all of a node's entries only if its integers here span too little."""
        extremes = np.full((len(which), 6), -np.inf)
        unresolved = np.flatnonzero(self.sizes[which])
        for limit in (*PROBE_SIZES, MAX_ROWS):
            if not len(unresolved):
                break
            indices, offsets = _range_indices(
                self.starts[which[unresolved]], np.minimum(self.sizes[which[unresolved]], limit)
            )
            entries = Entries(*self.shard.read(indices))
            targets = np.abs(entries.statistics >> 32) if self.job.boosted else (entries.statistics >> 32) & LOW_HALF
            quantities = {LEAST_TARGET: -targets, MOST_TARGET: targets, MOST_WEIGHT: entries.statistics & LOW_HALF}
            if limit == MAX_ROWS:
                values, weights = self._unquantised(entries, np.repeat(outputs[unresolved], np.diff(offsets)))
                quantities |= {
                    LOWEST: -values,
                    HIGHEST: np.abs(values) if self.job.boosted else values,
                    HEAVIEST: weights,
                }
            for column, quantity in quantities.items():
                extremes[unresolved, column] = np.maximum.reduceat(quantity, offsets[:-1])
            unresolved = unresolved[self.spans.shortfalls(extremes[unresolved]) > 0]
        return extremes

    def level_stats(self, which: Array, nodes: Array, summed: int) -> tuple[Array, Array | NarrowWords, Array]:
        """All open nodes' row counts, the histograms of the first `summed` of `nodes`, and the extremes of `nodes`."""
        extremes = self._extremes(which, nodes["output"]) if any(self.spans) else np.empty((0, 6))
        return self.sizes, narrowed(self.build_histograms(which[:summed], nodes[:summed], False)), extremes

    def requantise(self, which: Array, nodes: Array, shortfalls: Array) -> None:
        indices, offsets = _range_indices(self.starts[which], self.sizes[which])
        entries = Entries(*self.shard.read(indices))
        nodes = nodes.copy()
        nodes["start"], nodes["stop"] = offsets[:-1], offsets[1:]
        raw = self._unquantised(entries, np.repeat(nodes["output"], self.sizes[which]))
        sharded_stats.requantise(nodes, shortfalls, self.first_row, self.job.boosted, *raw, entries)
        self.shard.write(indices, entries.statistics)

    def gather_leaves(self) -> None:
        sizes, entries = zip(*self.leaves, strict=True)
        self.leaves = []
        self.offsets = np.r_[0, np.cumsum(np.concatenate(sizes))]
        self.entries = Entries(*map(np.concatenate, zip(*entries, strict=True)))

    def _leaf_rows(self, leaves: slice) -> tuple[Targets, Entries, bool, Array]:
        targets = self.job.targets
        return targets, self.entries, len(targets.weights) > 0, self.offsets[leaves.start :]

    def range_leaves(self, leaves: slice) -> Array:
        ranges = np.empty((leaves.stop - leaves.start, 3))
        sharded_stats.range_leaves(*self._leaf_rows(leaves), ranges)
        return ranges

    def sum_leaves(self, leaves: slice, ranges: Array, means: Array) -> Array:
        sums = np.zeros((len(ranges), 2 * max(self.job.targets.slots, 2)), np.int64)
        sharded_stats.sum_leaves(*self._leaf_rows(leaves), ranges, means, sums)
        return sums
