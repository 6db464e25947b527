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
from ..plan import branch_counts, find_heirs, histogram_shape, root_scale
from .branching import Branches, fill_nodes, gather, size_nodes
from .histogram import Kept, build_histograms, combine_histograms
from .partition import join_pieces, partition_pieces
from .records import OPEN_NODE, Entries, Pools, Tuning
from .sample import balance_classes, make_urn, sample_roots
from .scratch import make_bench, with_room
from .settle import Progress, Task, settle_nodes

TASKS_PER_THREAD = 4  # the last task to end keeps the other threads waiting for less than its own length


@dataclass
class CpuFrontier:
    nodes: Array  # OPEN_NODE
    entries: Entries
    set_aside: list[tuple[Array, Entries]]  # OPEN_NODE and their entries, for `finish`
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
        self.root_entries = 0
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
        self, nodes: Array, entries: Entries, set_aside: list[tuple[Array, Entries]], parents: Array, siblings: Array
    ) -> CpuFrontier:
        """A frontier of those nodes that are not small enough to set aside."""
        if self.job.level_by_level:
            return CpuFrontier(nodes, entries, set_aside, parents, siblings)
        share = max(self.tuning.task_rows, self.root_entries // (self.threads * TASKS_PER_THREAD))
        limit = min(self.tuning.subtree_rows, share, self.keep_rows if self.subtracts else share)
        small = (_sizes(nodes) <= limit) | (nodes["depth"] >= self.job.rule.max_depth)
        # Each level of a multiway tree has entries of its own, which must not all be kept.
        aside = gather(nodes[small], entries) if self.job.multiway else (nodes[small], entries)
        return CpuFrontier(nodes[~small], entries, [*set_aside, aside], parents[~small], siblings[~small])

    def roots(self, seeds: Array) -> CpuFrontier:
        roots, entries = sample_roots(self.job.targets, self.urn, self.scale, seeds, self.threads)
        self.root_entries = len(entries.rows)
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
        table, targets, rule = self.job.table, self.job.targets, self.job.rule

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
        job = self.job

        def settle(part: slice) -> None:
            given, own = gather(nodes[part], entries) if descend and job.multiway else (nodes[part], entries)
            count, numbers, gains = len(given), given["number"].copy(), np.zeros(len(given))
            with self.benches.borrow() as bench:
                progress = Progress(count, count, 0, 0, 0)
                bench.make_room(progress)
                bench.stack[:count] = given
                bench.stack["number"][:count] = np.arange(count)
                while progress.open:
                    task = Task(bench.stack, histograms[part], gains, bench.records, descend, bench.most_branches)
                    problem = job.table, job.targets, rule, job.textbook, job.c45
                    progress = Progress(
                        *settle_nodes(*problem, own, bench.scratch, self.kept, bench.pools, task, progress)
                    )
                    bench.make_room(progress)
                    own = with_room(own, progress.entries)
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
        nodes, records = frontier.nodes[chosen], splits.records[chosen]
        branches, pools = branch_counts(records, self.job.multiway), Pools(splits.categories, splits.values)
        children, entries = np.empty(branches.sum(), OPEN_NODE), frontier.entries
        if self.job.multiway:
            entries = self._branch(entries, nodes, records, pools, np.cumsum(branches) - branches, children)
        else:
            self._halve(entries, nodes, records, pools, children)
        parents, siblings = find_heirs(branches, _sizes(children), _sizes(nodes), frontier.reusable[chosen])
        return self._open(children, entries, frontier.set_aside, parents, children[siblings])

    def _branch(
        self, entries: Entries, nodes: Array, records: Array, pools: Pools, firsts: Array, children: Array
    ) -> Entries:
        """Open the children of each node, from children[firsts[node]] on, in new entries."""
        every = Branches(self.job.c45 is not None, np.empty(len(children), np.int64), np.empty(len(children)), 0)

        def on_threads(function: Callable[..., None], *more: object) -> None:
            def call(task: slice) -> None:
                with self.benches.borrow() as bench:
                    own = nodes[task], records[task], firsts[task]
                    function(self.job.table, entries, bench.scratch, pools, *own, every, *more)

            threads.run(call, self._tasks(_sizes(nodes)), self.threads)

        on_threads(size_nodes)
        starts = np.r_[0, np.cumsum(every.sizes)]
        moved = Entries(np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.int64))
        on_threads(fill_nodes, starts, moved, children)
        return moved

    def _halve(self, entries: Entries, nodes: Array, records: Array, pools: Pools, children: Array) -> None:
        """Open two children for each node, in its own entries."""
        parts = -(-_sizes(nodes) // self.tuning.piece_rows)
        owner, start, stop = _cut_runs(nodes, parts)
        pieces, first_pieces = np.column_stack([owner, start, stop, stop]), np.r_[0, np.cumsum(parts)]

        def move(task: slice) -> None:
            with self.benches.borrow() as bench:
                partition_pieces(self.job.table, entries, bench.scratch, pools, nodes, records, pieces[task])

        def join(task: slice) -> None:
            pair = slice(2 * task.start, 2 * task.stop)
            join_pieces(entries, nodes[task], records[task], pieces, first_pieces[task.start :], children[pair])

        threads.run(move, self._tasks(stop - start), self.threads)
        threads.run(join, self._tasks((parts - 1) * (self.tuning.piece_rows // 8)), self.threads)

    def finish(self, frontier: CpuFrontier, deliver: Callable[[Nodes], None]) -> None:
        groups = frontier.set_aside
        if groups and not self.job.multiway:  # all lie in the same entries
            groups = [(np.concatenate([nodes for nodes, _ in groups]), frontier.entries)]
        for nodes, entries in groups:
            self._settle(entries, nodes, np.full(len(nodes), -1), self.job.rule, True, deliver)
