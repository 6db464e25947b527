"""Scheduling one fit on the CPU: which thread runs which kernel on which nodes.

Large nodes go through the level loop, with their rows shared among the threads. Small ones are set aside
and finished last, each subtree in one task, while its rows are in cache.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .. import threads
from ..contract import Array, Histograms, Job, Nodes, SplitRule
from ..host.merge import NodeStore
from ..plan import histogram_shape, root_scale
from .histogram import Kept, build_histograms, combine_histograms
from .partition import join_pieces, partition_pieces
from .records import OPEN_NODE, Entries, Pools, Tuning
from .sample import balance_classes, make_urn, sample_roots
from .scratch import make_bench
from .settle import Progress, Task, settle_nodes

TASKS_PER_THREAD = 4  # the last task to end keeps the other threads waiting for less than its own length


@dataclass
class CpuFrontier:
    nodes: Array  # OPEN_NODE
    entries: Entries
    set_aside: list[Array]  # OPEN_NODE, for `finish`
    parents: Array  # [nodes]: the kept histogram that the node's own can be subtracted from, or -1
    siblings: Array  # OPEN_NODE [nodes]: the smaller sibling, where `parents` has a histogram
    reusable: Array = field(default_factory=lambda: np.empty(0, np.int64))  # [nodes], after `best_splits`

    @property
    def node_count(self) -> int:
        return len(self.nodes)


def _sizes(nodes: Array) -> Array:
    return nodes["stop"] - nodes["start"]


def _cut_runs(nodes: Array, parts: Array) -> tuple[Array, Array, Array]:
    """Cut each node into parts[node] even runs: each run's node, start and stop."""
    owner = np.repeat(np.arange(len(nodes)), parts)
    part = np.arange(len(owner)) - (np.cumsum(parts) - parts)[owner]
    start, size, count = nodes["start"][owner], _sizes(nodes)[owner], parts[owner]
    return owner, start + size * part // count, start + size * (part + 1) // count


class CpuWorkspace:
    def __init__(self, job: Job, thread_count: int, tuning: Tuning) -> None:
        self.job, self.threads, self.tuning = job, thread_count, tuning
        table, rule = job.table, job.rule
        self.urn, self.scale = make_urn(job.sampling), root_scale(job.targets)
        self.benches = threads.PerThread(lambda: make_bench(job, tuning))

        size, stride, widest = histogram_shape(job)
        self.cells = np.empty((tuning.histogram_bytes * thread_count // (8 * size), size), np.int64)
        self.kept = Kept(self.cells.reshape(-1), size, stride, widest)
        # Under this many rows, clearing and adding up a kept histogram costs more than it saves.
        self.keep_rows = max(tuning.subtract_rows, size // rule.max_features)
        self.subtracts = rule.max_features == table.columns and len(self.cells) > 1

    def _tasks(self, sizes: Array, most: int | None = None) -> list[slice]:
        """Group consecutive items into tasks of similar size, and put the largest first."""
        ends = np.cumsum(sizes)
        if len(ends) == 0:
            return []
        share = int(ends[-1]) // (self.threads * TASKS_PER_THREAD)
        share = max(self.tuning.task_rows, min(share, most or share))
        bounds = np.r_[0, np.flatnonzero(np.diff(ends // share)) + 1, len(sizes)]
        order = np.argsort(-np.add.reduceat(sizes, bounds[:-1]), kind="stable")
        return [slice(bounds[task], bounds[task + 1]) for task in order]

    def _open(
        self, nodes: Array, entries: Entries, set_aside: list[Array], parents: Array, siblings: Array
    ) -> CpuFrontier:
        """A frontier of those nodes that are not small enough to set aside."""
        if self.job.level_by_level:
            return CpuFrontier(nodes, entries, set_aside, parents, siblings)
        share = max(self.tuning.task_rows, len(entries.rows) // (self.threads * TASKS_PER_THREAD))
        limit = min(self.tuning.subtree_rows, share, self.keep_rows if self.subtracts else share)
        small = (_sizes(nodes) <= limit) | (nodes["depth"] >= self.job.rule.max_depth)
        return CpuFrontier(nodes[~small], entries, [*set_aside, nodes[small]], parents[~small], siblings[~small])

    def roots(self, seeds: Array) -> CpuFrontier:
        roots, entries = sample_roots(self.job.targets, self.urn, self.scale, seeds, self.threads)
        if self.job.sampling.balanced:
            runs = [entries.statistics[root["start"] : root["stop"]] for root in roots]
            roots["weight_exponent"] = threads.run(balance_classes, runs, self.threads)
        return self._open(roots, entries, [], np.full(len(roots), -1), roots)

    def histograms(self, frontier: CpuFrontier) -> Histograms:
        nodes, sizes = frontier.nodes, _sizes(frontier.nodes)
        share = max(self.keep_rows, int(sizes.sum()) // self.threads)
        wanted = (sizes > (self.keep_rows if self.subtracts else share)) & (nodes["depth"] < self.job.rule.max_depth)
        places = np.where(wanted, frontier.parents, -1)
        free = np.setdiff1d(np.arange(len(self.cells)), places)

        # Sum the smaller sibling of each heir to a histogram, and every other node that wants one, once each.
        heirs = np.flatnonzero(places >= 0)[: len(free)]
        others = np.flatnonzero(wanted & (places < 0) & ~np.isin(nodes["number"], frontier.siblings["number"][heirs]))
        others = others[: len(free) - len(heirs)]
        summed = np.concatenate([frontier.siblings[heirs], nodes[others]])
        self._sum(frontier.entries, summed, free)
        self._combine(places[heirs], free[: len(heirs)], -1)

        found = np.full(len(nodes), -1)
        found[heirs] = places[heirs]
        _, at, among = np.intersect1d(nodes["number"], summed["number"], return_indices=True)
        found[at] = free[among]
        return Histograms(self.cells, found)

    def _sum(self, entries: Entries, nodes: Array, free: Array) -> None:
        """Sum node i into kept histogram free[i]. The other free ones hold shares of the largest nodes."""
        sizes = _sizes(nodes)
        share = max(self.keep_rows, -(-int(sizes.sum()) // (2 * self.threads)))
        parts = -(-sizes // share)
        if parts.sum() > len(free):
            parts[:] = 1
        owner, start, stop = _cut_runs(nodes, parts)
        runs, places = nodes[owner], free[owner]
        runs["start"], runs["stop"] = start, stop
        further = np.flatnonzero(np.diff(owner) == 0) + 1
        places[further] = free[len(nodes) : len(owner)]
        table, targets, _, rule, _ = self.job

        def build(task: slice) -> None:
            with self.benches.borrow() as bench:
                build_histograms(table, targets, rule, entries, bench.scratch, self.kept, runs[task], places[task])

        threads.run(build, self._tasks(stop - start), self.threads)
        if len(further):
            combine_histograms(self.cells, free[owner[further]], places[further], 1)

    def _combine(self, places: Array, others: Array, sign: int) -> None:
        tasks = self._tasks(np.full(len(places), self.kept.size // 16))
        threads.run(lambda task: combine_histograms(self.cells, places[task], others[task], sign), tasks, self.threads)

    def _settle(
        self,
        entries: Entries,
        nodes: Array,
        histograms: Array,
        rule: SplitRule,
        descend: bool,
        deliver: Callable[[Nodes], None],
    ) -> None:
        """Run `settle_nodes` on all threads. Without `descend`, `nodes` learn the scales that they end with."""
        table, targets = self.job.table, self.job.targets

        def settle(part: slice) -> None:
            given = nodes[part]
            count, numbers, gains = len(given), given["number"].copy(), np.zeros(len(given))
            with self.benches.borrow() as bench:
                progress = Progress(count, count, 0, 0)
                bench.make_room(progress)
                bench.stack[:count] = given
                bench.stack["number"][:count] = np.arange(count)
                while progress.open:
                    task = Task(bench.stack, histograms[part], gains, bench.records, descend)
                    progress = Progress(
                        *settle_nodes(
                            table,
                            targets,
                            rule,
                            entries,
                            bench.scratch,
                            self.kept,
                            bench.pools,
                            task,
                            progress,
                        )
                    )
                    bench.make_room(progress)
                if not descend:
                    given[:] = bench.stack[:count]
                    given["number"] = numbers
                deliver(Nodes(numbers, gains, *bench.output(progress)))

        threads.run(settle, self._tasks(_sizes(nodes), self.tuning.subtree_rows // 4), self.threads)

    def best_splits(self, frontier: CpuFrontier, histograms: Histograms) -> Nodes:
        nodes, scales = frontier.nodes, ["target_exponent", "weight_exponent"]
        before = nodes[scales].copy()
        store = NodeStore().start(nodes["number"])
        self._settle(frontier.entries, nodes, histograms.places, self.job.rule, False, store.add)
        # A node that was quantised anew no longer matches its histogram.
        frontier.reusable = np.where((before == nodes[scales]) & self.subtracts, histograms.places, -1)
        return store.whole()

    def leaf_values(self, frontier: CpuFrontier, which: Array) -> Nodes:
        nodes, rule = frontier.nodes[which], self.job.rule._replace(max_depth=0)
        store = NodeStore().start(nodes["number"])
        self._settle(frontier.entries, nodes, np.full(len(nodes), -1), rule, False, store.add)
        return store.whole()

    def partition(self, frontier: CpuFrontier, splits: Nodes) -> CpuFrontier:
        chosen = np.flatnonzero(splits.records["child"])
        nodes, records, entries = frontier.nodes[chosen], splits.records[chosen], frontier.entries
        parts = -(-_sizes(nodes) // self.tuning.piece_rows)
        owner, start, stop = _cut_runs(nodes, parts)
        pieces, first_pieces = np.column_stack([owner, start, stop, stop]), np.r_[0, np.cumsum(parts)]
        pools, children = Pools(splits.categories, splits.values), np.empty(2 * len(nodes), OPEN_NODE)

        def move(task: slice) -> None:
            with self.benches.borrow() as bench:
                partition_pieces(self.job.table, entries, bench.scratch, pools, nodes, records, pieces[task])

        def join(task: slice) -> None:
            pair = slice(2 * task.start, 2 * task.stop)
            join_pieces(entries, nodes[task], records[task], pieces, first_pieces[task.start :], children[pair])

        threads.run(move, self._tasks(stop - start), self.threads)
        threads.run(join, self._tasks((parts - 1) * (self.tuning.piece_rows // 8)), self.threads)

        sizes = _sizes(children)
        larger = 2 * np.arange(len(nodes)) + (sizes[1::2] > sizes[::2])
        parents = np.full(len(children), -1)
        parents[larger] = frontier.reusable[chosen]
        return self._open(children, entries, frontier.set_aside, parents, children[np.arange(len(children)) ^ 1])

    def finish(self, frontier: CpuFrontier, deliver: Callable[[Nodes], None]) -> None:
        nodes = np.concatenate([frontier.nodes, *frontier.set_aside])
        self._settle(frontier.entries, nodes, np.full(len(nodes), -1), self.job.rule, True, deliver)
