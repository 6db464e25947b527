"""Scheduling one fit on the CPU: which thread runs which kernel on which nodes.

Large nodes go through the level loop, with their rows shared among the threads. Once there is a node for each thread,
they are set aside and finished last, depth first. Of the kept histograms, the first are the level loop's, and each
thread has some of the others for its subtrees.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .. import threads
from ..contract import Array, Entries, Histograms, Job, Nodes, Round, SplitRule
from ..host.larger_children import find_larger_children
from ..host.merge import NodeStore
from ..plan import Scale, branch_counts, histogram_shape, root_scale
from .branching import Branches, fill_nodes, gather, size_nodes
from .expand import NodeTask, Progress, expand_nodes, grow_best_first
from .histogram import HistogramPool
from .histogram_pool import build_histograms, combine_histograms
from .partition import join_pieces, partition_pieces
from .records import OPEN_NODE, Pools, Tuning
from .sample import BootstrapSampler, balance_classes, gradient_roots, make_sampler, sample_roots
from .schedule import TASKS_PER_THREAD, Limits, Sums, cut_pieces, group_tasks, plan_level, share_sums
from .scratch import make_room
from .subtrees import Part, Subtrees

JOINED_ROWS = 32  # joining the pieces of this many takes as long as summing one
ASIDE_SHARE = 1.5  # of an even share of the rows. Handing over subtrees evens that out for less than a level costs
WORDS_PER_ROW = 16  # of a histogram, which take as long to pass over as a row does to sum
WORDS_PER_CELL = 4  # and as long to clear as a row takes in one column
OWN_HISTOGRAMS = 16  # a descent takes one more each time that it turns to the smaller child
HANDOVERS = 4  # of subtrees, which take about as long as one turn of the level loop
BEST_FIRST_LEAVES = 1_024  # a task looks through all its leaves for each split
BEST_FIRST_LEVELS = 4  # about how many turns of the level loop such a task saves
LONG_CELLS = 1 << 28  # summing this many keeps a thread from hearing Ctrl-C for a few tenths of a second
CLASS_CELLS = 8  # a class costs a row about as much as this many columns, where categories are sorted for each
_NONE_IDLE = np.zeros(1, np.int64)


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
        self.kept = HistogramPool(self.cells.reshape(-1), size, stride, widest, least_rows, every_column)
        self.stop = threads.new_stop()
        shared = self.unused, self.stop, self.summed
        self.rooms = threads.PerThread(
            partial(make_room, job, tuning, itertools.count(len(self.held), own), own, *shared)
        )
        self.limits = Limits(0, self.keep_rows, tuning.task_rows, rule.max_depth, thread_count, self.subtracts)
        self.level_rows = tuning.level_cells // rule.max_features

    @cached_property
    def _urn_and_scale(self) -> tuple[BootstrapSampler, Scale]:
        return make_sampler(self.job.sampling, self.threads), root_scale(self.job.targets, self.threads)

    def _tasks(self, sizes: Array) -> list[slice]:
        return group_tasks(sizes, self.threads, self.tuning.task_rows)

    def _stop_for(self, rows: int, levels: int) -> Array | None:
        """The `stop` of a PoolRun that sums or scans this many rows, up to `levels` times."""
        cells = rows * levels * (self.job.table.columns + CLASS_CELLS * self.job.targets.slots)
        return self.stop if cells > LONG_CELLS else None

    def _aside_rows(self, trees: int, entries: int) -> int:
        """The size up to which a node is set aside, under so many roots with so many entries."""
        job, tuning, share = self.job, self.tuning, entries // self.threads
        if job.level_by_level:
            rows = entries // trees
            alone = job.boosted and (trees >= self.threads or rows <= BEST_FIRST_LEVELS * self.level_rows)
            return rows if alone and rows <= tuning.subtree_rows and job.max_leaves <= BEST_FIRST_LEAVES else 0
        if job.multiway:
            return min(max(tuning.task_rows, share // TASKS_PER_THREAD), tuning.multiway_rows)
        return min(max(int(ASIDE_SHARE * share), self.level_rows, 1), tuning.subtree_rows)

    def _open(
        self, nodes: Array, entries: Entries, set_aside: list[tuple[Array, Entries]], larger_children: Array
    ) -> CpuFrontier:
        """A frontier of those nodes that are not small enough to set aside, with the histograms that they keep."""
        small, sums = plan_level(nodes, larger_children, self.held, self.limits)
        self._sum(entries, sums)
        # Each level of a multiway tree has entries of its own, which must not all be kept.
        aside = gather(nodes[small], entries) if self.job.multiway else (nodes[small], entries)
        return CpuFrontier(nodes[~small], entries, [*set_aside, aside])

    def _start(self, roots: Array, entries: Entries) -> CpuFrontier:
        self.limits = self.limits._replace(aside_rows=self._aside_rows(len(roots), int(roots["stop"][-1])))
        self.held[:] = False
        return self._open(roots, entries, [], np.full((2, len(roots)), -1))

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

    def build_histograms(self, frontier: CpuFrontier) -> Histograms:
        """They were summed as the level was opened, together with those of the nodes set aside."""
        return Histograms(self.cells, frontier.nodes["histogram"])

    def _sum(self, entries: Entries, sums: Sums) -> None:
        if not len(sums.nodes):
            return
        table, targets, rule, size = self.job.table, self.job.targets, self.job.rule, self.kept.size

        def build(runs: Array) -> None:
            with self.rooms.borrow() as room:
                build_histograms(table, targets, rule, entries, room.scratch, self.kept, runs)

        overhead = size // (rule.max_features * WORDS_PER_CELL)
        rows = int(_sizes(sums.nodes).sum()) + overhead * len(sums.nodes)
        shares = threads.tapered(rows, self.threads, max(self.keep_rows, self.tuning.task_rows), rows)
        tasks, steps = share_sums(sums, shares, overhead)
        threads.run(build, tasks, self.threads, self._stop_for(rows, 1))
        if len(steps):
            least = self.tuning.level_cells // len(steps)
            parts = threads.tapered(size, self.threads, least, size)
            threads.run(lambda part: combine_histograms(self.cells, steps, part.start, part.stop), parts, self.threads)

    def _settle(self, entries: Entries, nodes: Array, rule: SplitRule) -> Nodes:
        """Each node as a split or a leaf. `nodes` learn what their children inherit."""
        job, store = self.job, NodeStore().start(nodes["number"])
        problem = job.table, job.targets, rule, job.textbook, job.c45, entries

        def settle(part: slice) -> None:
            given = nodes[part]
            count, numbers, gains = len(given), given["number"].copy(), np.zeros(len(given))
            with self.rooms.borrow() as room:
                room.load(given)
                progress = Progress(count, count, 0, 0, 0, False)
                while progress.open:
                    task = NodeTask(room.stack, gains, room.records, False, room.most_branches, _NONE_IDLE, 0)
                    progress = Progress(*expand_nodes(*problem, room.scratch, self.kept, room.pools, task, progress))
                    room.enlarge(progress)
                given[:] = room.stack[:count]
                given["number"] = numbers
                store.add(Nodes(numbers, gains, *room.output(progress)))

        # Of a node that has a histogram, little else is read.
        sizes = np.where(nodes["histogram"] < 0, _sizes(nodes), self.kept.size // WORDS_PER_ROW)
        threads.run(settle, self._tasks(sizes), self.threads, self._stop_for(int(sizes.sum()), 1))
        return store.whole()

    def evaluate_splits(self, frontier: CpuFrontier, histograms: Histograms) -> Nodes:
        return self._settle(frontier.entries, frontier.nodes, self.job.rule)

    def leaf_values(self, frontier: CpuFrontier, which: Array) -> Nodes:
        return self._settle(frontier.entries, frontier.nodes[which], self.job.rule._replace(max_depth=0))

    def apply_splits(self, frontier: CpuFrontier, splits: Nodes) -> CpuFrontier:
        chosen = np.flatnonzero(splits.records["child"])
        nodes, records = frontier.nodes[chosen], splits.records[chosen]
        branches, pools = branch_counts(records, self.job.multiway), Pools(splits.categories, splits.values)
        children, entries = np.empty(branches.sum(), OPEN_NODE), frontier.entries
        if self.job.multiway:
            entries = self._branch(entries, nodes, records, pools, np.cumsum(branches) - branches, children)
        else:
            self._halve(entries, nodes, records, pools, children)
        reusable = nodes["histogram"] if self.subtracts else np.full(len(nodes), -1)
        larger_children = find_larger_children(branches, _sizes(children), _sizes(nodes), reusable)
        return self._open(children, entries, frontier.set_aside, larger_children)

    def _branch(
        self, entries: Entries, nodes: Array, records: Array, pools: Pools, firsts: Array, children: Array
    ) -> Entries:
        """Open the children of each node, from children[firsts[node]] on, in new entries."""
        every = Branches(self.job.c45 is not None, np.empty(len(children), np.int64), np.empty(len(children)), 0)

        def on_threads(function: Callable[..., None], *more: object) -> None:
            def call(task: slice) -> None:
                with self.rooms.borrow() as room:
                    own = nodes[task], records[task], firsts[task]
                    function(self.job.table, entries, room.scratch, pools, *own, every, *more)

            threads.run(call, self._tasks(_sizes(nodes)), self.threads)

        on_threads(size_nodes)
        starts = np.r_[0, np.cumsum(every.sizes)]
        moved = Entries(np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.int64))
        on_threads(fill_nodes, starts, moved, children)
        return moved

    def _halve(self, entries: Entries, nodes: Array, records: Array, pools: Pools, children: Array) -> None:
        """Open two children for each node, in its own entries."""
        rows = int(_sizes(nodes).sum())
        pieces, firsts, sizes = cut_pieces(nodes, rows, self.tuning.piece_rows)

        def move(task: slice) -> None:
            with self.rooms.borrow() as room:
                partition_pieces(self.job.table, entries, room.scratch, pools, nodes, records, pieces[task])

        threads.run(move, self._tasks(sizes), self.threads)
        repaid = rows // (JOINED_ROWS * self.tuning.task_rows) if len(pieces) > len(nodes) else 0
        count = max(1, min(self.threads, repaid))
        shares = [(share, count) for share in range(count)]
        threads.run(partial(join_pieces, entries, nodes, records, pieces, firsts, children), shares, self.threads)

    def _grow_best_first(self, entries: Entries, roots: Array, deliver: Callable[[Nodes], int]) -> None:
        job, leaves = self.job, self.job.max_leaves

        def grow(tree: int) -> None:
            with self.rooms.borrow() as room:
                room.enlarge(Progress(leaves, 2 * leaves, 2 * leaves * self.kept.widest, 0, 0, False))
                room.stack[0] = roots[tree]
                room.stack["number"][0], room.stack["free"][0] = 0, room.scratch.first_own
                task = NodeTask(room.stack, np.empty(leaves), room.records, True, 2, _NONE_IDLE, 0)
                problem = job.table, job.targets, job.rule, entries
                filled = grow_best_first(*problem, room.scratch, self.kept, room.pools, task)
                numbers = roots["number"][tree : tree + 1].copy()
                deliver(Nodes(numbers, np.zeros(1), *room.output(Progress(0, *filled, 0, 0, False))))

        stop = self._stop_for(int(_sizes(roots).sum()), min(leaves, job.rule.max_depth))
        threads.run(grow, range(len(roots)), self.threads, stop)

    def _grow_subtrees(self, entries: Entries, nodes: Array, deliver: Callable[[Nodes], int]) -> None:
        sizes, task_rows = _sizes(nodes), self.tuning.task_rows
        parts = [Part(nodes[task], entries) for task in group_tasks(sizes, self.threads, task_rows, 2 * task_rows)]
        stop = self._stop_for(int(sizes.sum()), min(int(sizes.max()), self.job.rule.max_depth))
        Subtrees(self.job, self.kept, self.rooms, self.level_rows // HANDOVERS, deliver).grow(parts, self.threads, stop)

    def finish(self, frontier: CpuFrontier, deliver: Callable[[Nodes], int]) -> None:
        groups = [group for group in frontier.set_aside if len(group[0])]
        if len(groups) > 1 and not self.job.multiway:  # all lie in the same entries
            groups = [(np.concatenate([nodes for nodes, _ in groups]), frontier.entries)]
        for nodes, entries in groups:
            (self._grow_best_first if self.job.level_by_level else self._grow_subtrees)(entries, nodes, deliver)
