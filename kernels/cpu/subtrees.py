"""Sharing whole subtrees among the threads. Once one is idle, a busy one hands it its largest waiting node."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from ..contract import NODE, Array, Nodes
from ..host.merge import NodeStore
from ..linking import UNBOUND
from ..threads import PoolRun
from .drivers import Driver, Progress, grow_depth_first, grow_multiway
from .multiway import Branches, gather
from .records import OPEN_NODE, Entries, HistogramPool
from .schedule import group_tasks
from .stages import CpuStages, sizes_of
from .thread_state import ThreadState

HANDOVERS = 4  # of subtrees, which take about as long as one turn of the level loop


class Subtrees(NamedTuple):
    nodes: Array  # OPEN_NODE
    entries: Entries
    histogram: Array | None = None  # of a lone node, copied from another thread's own


def _at_least(array: Array, size: int) -> Array:
    return array if len(array) >= size else np.concatenate([array, np.empty(size, array.dtype)])


class SubtreeWorker:
    """One thread's driver, and the arrays that it fills."""

    def __init__(
        self, stages: CpuStages, state: ThreadState, pool: HistogramPool, histograms: range, idle: Array
    ) -> None:
        """It alone may fill these `histograms` of the pool."""
        job, items = stages.job, stages.tuning.output_items
        self.widest, self.first_histogram = pool.widest, histograms.start
        self.driver = Driver(
            builder=state.builder if histograms else UNBOUND,
            splitter=state.splitter,
            partitioner=UNBOUND if job.rule.multiway else state.partitioner,
            leaf_estimator=UNBOUND if job.boosted else state.leaf_estimator,
            boosted=job.boosted,
            last_histogram=histograms.stop,
            most_branches=state.bins if job.rule.multiway else 2,
            most_values=2 * job.targets.slots + 1,
            idle=idle,
            handover_rows=stages.tuning.level_cells // job.params.max_features // HANDOVERS,
        )
        self.grow = grow_depth_first
        if job.rule.multiway:
            branches = Branches(job.rule.fractional, np.empty(state.bins, np.int64), np.empty(state.bins), 0)
            self.grow = partial(grow_multiway, (job.table, state.branching, branches))
        self.stack, self.records = np.empty(items // 64, OPEN_NODE), np.empty(items, NODE)
        self.categories, self.values = np.empty(items, np.uint16), np.empty(items)

    def load(self, nodes: Array, more: Progress) -> Nodes:
        """Put OPEN_NODE on the stack, with room for `more`, and for one node beyond. Returns where the results go."""
        count, numbers = len(nodes), nodes["number"].copy()
        self.stack = _at_least(self.stack, more.open + self.driver.most_branches)
        self.records = _at_least(self.records, more.records + self.driver.most_branches)
        self.categories = _at_least(self.categories, more.categories + self.widest)
        self.values = _at_least(self.values, self.driver.most_values)
        self.stack[:count] = nodes
        self.stack["number"][:count] = np.arange(count)
        return Nodes(numbers, np.zeros(count), self.records, self.categories, self.values)


def _filled(found: Nodes, progress: Progress) -> Nodes:
    records, categories = found.records[: progress.records], found.categories[: progress.categories]
    return Nodes(found.numbers, found.gains, records, categories, found.values[: progress.values])


class SubtreeGrower:
    def __init__(self, stages: CpuStages, pool: HistogramPool, first_histogram: int, histograms: int) -> None:
        """Each thread gets so many `histograms` of the pool, from the first on."""
        self.stages, self.job, self.pool = stages, stages.job, pool
        self.idle, self.lock = np.zeros(1, np.int64), threading.Lock()
        self._firsts, self._histograms = itertools.count(first_histogram, histograms), histograms
        self._workers: dict[ThreadState, SubtreeWorker] = {}

    @contextmanager
    def _borrow_worker(self) -> Iterator[SubtreeWorker]:
        with self.stages.states.borrow() as state:
            if state not in self._workers:
                own = range(first := next(self._firsts), first + self._histograms)
                self._workers[state] = SubtreeWorker(self.stages, state, self.pool, own, self.idle)
            yield self._workers[state]

    def grow_depth_first(self, subtrees: Subtrees, store: NodeStore) -> None:
        stages, sizes = self.stages, sizes_of(subtrees.nodes)
        tasks = group_tasks(sizes, stages.threads, stages.tuning.task_rows, 2 * stages.tuning.task_rows)
        self.idle[0] = stages.threads - len(tasks)  # under 0 while tasks wait
        stop = stages.stop_for(int(sizes.sum()), min(int(sizes.max()), self.job.params.max_depth))
        threads: PoolRun[Subtrees, None] = PoolRun(stages.threads, stop)
        work = [Subtrees(subtrees.nodes[task], subtrees.entries) for task in tasks]
        threads.run(partial(self._grow_task, threads, store), work)

    def _grow_task(self, threads: PoolRun[Subtrees, None], store: NodeStore, task: Subtrees) -> None:
        nodes, entries = gather(task.nodes, task.entries) if self.job.rule.multiway else (task.nodes, task.entries)
        cells = self.pool.cells.reshape(-1, self.pool.size)
        with self._borrow_worker() as worker:
            nodes["next_histogram"] = first = worker.first_histogram
            if task.histogram is not None:
                cells[first] = task.histogram
                nodes["histogram"], nodes["next_histogram"] = first, first + 1
            while True:
                count = len(nodes)
                found = worker.load(nodes, Progress(2 * count, 2 * count))
                problem = worker.driver, self.job.params, entries, self.pool
                progress = Progress(*worker.grow(*problem, worker.stack, found, Progress(count, count)))
                shift = store.add(_filled(found, progress))
                if not progress.open:
                    break
                # The open nodes went into the store as blanks. They go on under the numbers that they got there.
                numbers = np.append(found.numbers, np.arange(count, progress.records) + shift)
                nodes = worker.stack[: progress.open].copy()
                nodes["number"] = numbers[nodes["number"]]
                if progress.offers and self._take_idle_thread():
                    histogram = nodes["histogram"][0]
                    threads.add(Subtrees(nodes[:1], entries, cells[histogram].copy() if histogram >= first else None))
                    nodes = nodes[1:]
                entries = Entries(*(_at_least(array, progress.entries) for array in entries))
        with self.lock:
            self.idle[0] += 1

    def _take_idle_thread(self) -> bool:
        with self.lock:
            found = bool(self.idle[0] > 0)
            self.idle[0] -= found
            return found
