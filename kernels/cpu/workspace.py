"""Scheduling one fit on the CPU: which thread runs which kernel on which nodes.

Large nodes go through the level loop, with their rows shared among the threads. Small ones are set aside
and finished last, each subtree in one task, while its rows are in cache. Of the kept histograms, the first
are the level loop's, and each thread has some of the others for its subtrees.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .. import threads
from ..contract import Array, Entries, Histograms, Job, Nodes, Round, SplitRule
from ..host.merge import NodeStore
from ..plan import Scale, branch_counts, find_heirs, histogram_shape, root_scale
from .branching import Branches, fill_nodes, gather, size_nodes
from .histogram import Kept
from .kept import build_histograms, combine_histograms
from .partition import join_pieces, partition_pieces
from .records import OPEN_NODE, Pools, Tuning
from .sample import Urn, balance_classes, gradient_roots, make_urn, sample_roots
from .scratch import make_bench, with_room
from .settle import Progress, Task, grow_best_first, settle_nodes

TASKS_PER_THREAD = 4  # the last task to end keeps the other threads waiting for less than its own length
WORDS_PER_ROW = 16  # of a histogram, which take as long to pass over as a row does to sum
OWN_HISTOGRAMS = 16  # a descent takes one more each time that it turns to the smaller child
BEST_FIRST_LEAVES = 1_024  # a task looks through all its leaves for each split
BEST_FIRST_LEVELS = 4  # about how many turns of the level loop such a task saves
LONG_CELLS = 1 << 28  # summing this many keeps a thread from hearing Ctrl-C for a few tenths of a second
CLASS_CELLS = 8  # a class costs a row about as much as this many columns, where categories are sorted for each


@dataclass
class CpuFrontier:
    nodes: Array  # OPEN_NODE
    entries: Entries
    set_aside: list[tuple[Array, Entries]]  # OPEN_NODE and their entries, for `finish`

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
    summed = False  # as in Scratch

    def __init__(self, job: Job, thread_count: int, tuning: Tuning) -> None:
        self.job, self.threads, self.tuning = job, thread_count, tuning
        table, rule = job.table, job.rule
        self.unused = np.zeros(job.outputs * table.columns, np.uint8)
        self.entries = Entries(np.empty(0, np.uint32), np.empty(0, np.int64))  # a booster's, for every round

        size, stride, widest = histogram_shape(job)
        # A booster lives by subtraction, so on a wide table it may take as much again as one layout of the bins.
        count = max(tuning.histogram_bytes, job.boosted * table.by_column.nbytes // thread_count) // (8 * size)
        self.subtracts = rule.max_features == table.columns and count > 1
        descends = self.subtracts and not job.multiway
        own = min(count * 2 // 3, max(OWN_HISTOGRAMS, job.max_leaves)) * descends
        self.cells = np.empty((count * thread_count, size), np.int64)
        self.held = np.zeros((count - own) * thread_count, bool)  # by nodes that were set aside
        self.keep_rows = max(tuning.subtract_rows, size // rule.max_features)
        least_rows, every_column = self.keep_rows if descends else table.rows, rule.max_features == table.columns
        self.kept = Kept(self.cells.reshape(-1), size, stride, widest, least_rows, every_column)
        self.stop = threads.new_stop()
        shared = self.unused, self.stop, self.summed
        self.benches = threads.PerThread(
            partial(make_bench, job, tuning, itertools.count(len(self.held), own), own, *shared)
        )
        self.aside_rows = 0

    @cached_property
    def _urn_and_scale(self) -> tuple[Urn, Scale]:
        return make_urn(self.job.sampling, self.threads), root_scale(self.job.targets, self.threads)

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

    def _run(self, function: Callable[[Any], None], tasks: Sequence[Any], rows: int, levels: int) -> None:
        """Tasks that sum or scan this many rows, up to `levels` times."""
        cells = rows * levels * (self.job.table.columns + CLASS_CELLS * self.job.targets.slots)
        threads.run(function, tasks, self.threads, self.stop if cells > LONG_CELLS else None)

    def _levels_below(self, nodes: Array) -> int:
        return int(np.minimum(_sizes(nodes), self.job.rule.max_depth - nodes["depth"]).max(initial=1))

    def _aside_rows(self, roots: Array) -> int:
        """The size up to which a node under these roots is set aside."""
        job, tuning, rows = self.job, self.tuning, int(roots["stop"][0] - roots["start"][0])
        share = int(roots["stop"][-1]) // self.threads
        if not job.boosted:
            return (
                0 if job.level_by_level else min(max(tuning.task_rows, share // TASKS_PER_THREAD), tuning.subtree_rows)
            )
        # A booster turns the level loop in every round, so it gives up some balance for fewer turns.
        level_rows = tuning.level_cells // job.rule.max_features
        if not job.level_by_level:
            return min(max(share, level_rows), tuning.boosted_rows)
        alone = len(roots) >= self.threads or rows <= BEST_FIRST_LEVELS * level_rows
        return rows if alone and rows <= tuning.boosted_rows and job.max_leaves <= BEST_FIRST_LEAVES else 0

    def _open(
        self, nodes: Array, entries: Entries, set_aside: list[tuple[Array, Entries]], parents: Array, siblings: Array
    ) -> CpuFrontier:
        """A frontier of those nodes that are not small enough to set aside, with the histograms that they keep.

        parents: for each node, the histogram from which that of nodes[siblings] can be subtracted, or -1.
        """
        sizes, deep = _sizes(nodes), nodes["depth"] >= self.job.rule.max_depth
        small = (sizes <= self.aside_rows) | (deep & (self.aside_rows > 0))
        share = max(self.tuning.task_rows, int(sizes[~small].sum()) // self.threads)
        worth = (sizes > max(self.keep_rows, 0 if self.subtracts else share)) & ~deep
        # Nodes that are set aside must leave room for the level loop.
        may_hold = 2 * (np.count_nonzero(self.held) + np.cumsum(small)) <= len(self.held)
        heirs = np.flatnonzero(worth & (parents >= 0) & (may_hold | ~small))
        if len(heirs) or (worth & ~small).any():
            self._keep(nodes, entries, worth & ~small, heirs, parents[heirs], siblings[heirs])
            nodes["histogram"][small & ~may_hold] = -1
            self.held[nodes["histogram"][small & (nodes["histogram"] >= 0)]] = True
        # Each level of a multiway tree has entries of its own, which must not all be kept.
        aside = gather(nodes[small], entries) if self.job.multiway else (nodes[small], entries)
        return CpuFrontier(nodes[~small], entries, [*set_aside, aside])

    def _start(self, roots: Array, entries: Entries) -> CpuFrontier:
        self.aside_rows, self.held[:] = self._aside_rows(roots), False
        return self._open(roots, entries, [], np.full(len(roots), -1), np.arange(len(roots)))

    def roots(self, seeds: Array) -> CpuFrontier:
        roots, entries = sample_roots(self.job.targets, *self._urn_and_scale, seeds, self.threads)
        if self.job.sampling.balanced:
            runs = [entries.statistics[root["start"] : root["stop"]] for root in roots]
            roots["weight_exponent"] = threads.run(partial(balance_classes, self.job.targets.slots), runs, self.threads)
        return self._start(roots, entries)

    def gradient_roots(self, start: Round, outputs: slice) -> CpuFrontier:
        self.unused[:] = start.unused.reshape(-1)
        roots, self.entries = gradient_roots(self.job, start, outputs, self.entries, self.threads)
        return self._start(roots, self.entries)

    def histograms(self, frontier: CpuFrontier) -> Histograms:
        """They were summed as the level was opened, together with those of the nodes set aside."""
        return Histograms(self.cells, frontier.nodes["histogram"])

    def _keep(
        self, nodes: Array, entries: Entries, wanted: Array, heirs: Array, parents: Array, siblings: Array
    ) -> None:
        """Give histograms to the heirs, their siblings and the other wanted nodes, as far as there is room."""
        taken, places = self.held.copy(), nodes["histogram"]
        taken[parents] = True
        free = np.flatnonzero(~taken)
        heirs, parents, siblings = heirs[: len(free)], parents[: len(free)], siblings[: len(free)]
        wanted[heirs] = wanted[siblings] = False
        summed = np.concatenate([siblings, np.flatnonzero(wanted)])[: len(free)]
        places[heirs], places[summed] = parents, free[: len(summed)]
        self._sum(entries, nodes[summed], free[len(summed) :])
        self._combine(parents, places[siblings], -1)

    def _sum(self, entries: Entries, nodes: Array, free: Array) -> None:
        """Sum each node into its histogram. The free ones hold shares of the largest nodes."""
        sizes = _sizes(nodes)
        share = max(self.keep_rows, self.tuning.task_rows, -(-int(sizes.sum()) // (2 * self.threads)))
        parts = -(-sizes // share)
        if parts.sum() > len(nodes) + len(free):
            parts[:] = 1
        owner, start, stop = _cut_runs(nodes, parts)
        runs, further = nodes[owner], np.flatnonzero(owner[1:] == owner[:-1]) + 1
        runs["start"], runs["stop"], runs["histogram"][further] = start, stop, free[: len(further)]
        table, targets, rule = self.job.table, self.job.targets, self.job.rule

        def build(task: slice) -> None:
            with self.benches.borrow() as bench:
                build_histograms(table, targets, rule, entries, bench.scratch, self.kept, runs[task])

        self._run(build, self._tasks(stop - start), int(sizes.sum()), 1)
        if len(further):
            combine_histograms(self.cells, nodes["histogram"][owner[further]], free[: len(further)].astype(np.int32), 1)

    def _combine(self, places: Array, others: Array, sign: int) -> None:
        tasks, places = self._tasks(np.full(len(places), self.kept.size // WORDS_PER_ROW)), places.astype(np.int32)
        threads.run(lambda task: combine_histograms(self.cells, places[task], others[task], sign), tasks, self.threads)

    def _settle(
        self,
        entries: Entries,
        nodes: Array,
        rule: SplitRule,
        descend: bool,
        deliver: Callable[[Nodes], None],
    ) -> None:
        """Run `settle_nodes` on all threads. Without `descend`, `nodes` learn what their children inherit."""
        job = self.job

        def settle(part: slice) -> None:
            given, own = gather(nodes[part], entries) if descend and job.multiway else (nodes[part], entries)
            count, numbers, gains = len(given), given["number"].copy(), np.zeros(len(given))
            with self.benches.borrow() as bench:
                progress = Progress(count, count, 0, 0, 0)
                bench.make_room(progress)
                bench.stack[:count] = given
                bench.stack["number"][:count], bench.stack["free"][:count] = np.arange(count), bench.scratch.first_own
                while progress.open:
                    task = Task(bench.stack, gains, bench.records, descend, bench.most_branches)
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

        sizes = _sizes(nodes)
        if (job.boosted or self.summed) and not descend:  # only the histogram is read
            sizes = np.where(nodes["histogram"] < 0, sizes, self.kept.size // WORDS_PER_ROW)
        tasks = self._tasks(sizes, self.tuning.subtree_rows // 4)
        self._run(settle, tasks, int(sizes.sum()), self._levels_below(nodes) if descend else 1)

    def best_splits(self, frontier: CpuFrontier, histograms: Histograms) -> Nodes:
        store = NodeStore().start(frontier.nodes["number"])
        self._settle(frontier.entries, frontier.nodes, self.job.rule, False, store.add)
        return store.whole()

    def leaf_values(self, frontier: CpuFrontier, which: Array) -> Nodes:
        nodes, rule = frontier.nodes[which], self.job.rule._replace(max_depth=0)
        store = NodeStore().start(nodes["number"])
        self._settle(frontier.entries, nodes, rule, False, store.add)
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
        reusable = nodes["histogram"] if self.subtracts else np.full(len(nodes), -1)
        heirs = find_heirs(branches, _sizes(children), _sizes(nodes), reusable)
        return self._open(children, entries, frontier.set_aside, *heirs)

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

    def _grow_best_first(self, entries: Entries, roots: Array, deliver: Callable[[Nodes], None]) -> None:
        job, leaves = self.job, self.job.max_leaves

        def grow(tree: int) -> None:
            with self.benches.borrow() as bench:
                bench.make_room(Progress(leaves, 2 * leaves, 2 * leaves * self.kept.widest, 0, 0))
                bench.stack[0] = roots[tree]
                bench.stack["number"][0], bench.stack["free"][0] = 0, bench.scratch.first_own
                task = Task(bench.stack, np.empty(leaves), bench.records, True, 2)
                problem = job.table, job.targets, job.rule, entries
                filled = grow_best_first(*problem, bench.scratch, self.kept, bench.pools, task)
                numbers = roots["number"][tree : tree + 1].copy()
                deliver(Nodes(numbers, np.zeros(1), *bench.output(Progress(0, *filled, 0, 0))))

        self._run(grow, range(len(roots)), int(_sizes(roots).sum()), min(leaves, self._levels_below(roots)))

    def finish(self, frontier: CpuFrontier, deliver: Callable[[Nodes], None]) -> None:
        groups = frontier.set_aside
        if len(groups) > 1 and not self.job.multiway:  # all lie in the same entries
            groups = [(np.concatenate([nodes for nodes, _ in groups]), frontier.entries)]
        for nodes, entries in groups:
            if self.job.level_by_level:
                self._grow_best_first(entries, nodes, deliver)
            else:
                self._settle(entries, nodes, self.job.rule, True, deliver)
