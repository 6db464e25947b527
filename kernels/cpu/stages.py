"""Running each stage on the nodes of a level: which thread takes which nodes, or which rows of a large one."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .. import threads
from ..contract import NODE, Array, Job, Nodes
from ..host.merge import NodeStore
from ..plan import branch_counts, most_categories
from .apply_splits import join_chunks, partition_chunks
from .build_histograms import build_histograms, combine_histograms
from .evaluate_splits import evaluate_splits
from .leaf_values import leaf_values
from .multiway import Branches, fill_children, size_children
from .records import OPEN_NODE, Entries, HistogramPool, Tuning, empty_entries
from .schedule import HistogramPlan, cut_chunks, divide_plan, group_tasks
from .thread_state import ThreadState

JOINED_ROWS = 32  # joining the chunks of this many takes as long as summing one
WORDS_PER_ROW = 16  # of a histogram, which take as long to pass over as a row does to sum
WORDS_PER_CELL = 4  # and as long to clear as a row takes in one column
STORED_CELL_COST = 16  # a sparse table's stored cell takes as long to search as this many dense cells
LONG_CELLS = 1 << 28  # summing this many keeps a thread from hearing Ctrl-C for a few tenths of a second
CLASS_CELLS = 8  # a class costs a row about as much as this many columns, where categories are sorted for each


def sizes_of(nodes: Array) -> Array:
    return nodes["stop"] - nodes["start"]


def _empty_nodes(nodes: Array, categories: int, values: int) -> Nodes:
    count = len(nodes)
    records = np.empty(count, NODE)
    return Nodes(nodes["number"].copy(), np.zeros(count), records, np.empty(categories, np.uint16), np.empty(values))


class CpuStages:
    """Nodes are OPEN_NODE."""

    def __init__(
        self, job: Job, thread_count: int, tuning: Tuning, stop: Array | None = None, sharded: bool = False
    ) -> None:
        """The last two are as in Splitter."""
        self.job, self.threads, self.tuning = job, thread_count, tuning
        self.most_categories = most_categories(job.table)
        self.feature_mask = np.zeros(job.outputs * job.table.columns, np.uint8)
        self.stop = threads.new_stop() if stop is None else stop
        self.new_state = partial(ThreadState, job, tuning, self.feature_mask, self.stop, sharded)
        self.states = threads.PerThread(self.new_state)

    def stop_for(self, rows: int, levels: int) -> Array | None:
        """The `stop` of a PoolRun that sums or scans this many rows, up to `levels` times."""
        cells = rows * levels * (self.job.table.columns + CLASS_CELLS * self.job.targets.slots)
        return self.stop if cells > LONG_CELLS else None

    def least_pooled_rows(self, pool: HistogramPool) -> int:
        """A node needs more to repay a histogram of its own."""
        return max(self.tuning.subtract_rows, pool.size // self._columns_in(pool))

    def _columns_in(self, pool: HistogramPool) -> int:
        """How many columns of a dense table take as long to search without a pooled histogram as a row does."""
        table = self.job.table
        if table.sparse:
            return 1 + STORED_CELL_COST * len(table.by_row) // table.rows
        return table.columns if pool.every_column else self.job.params.max_features

    def _tasks(self, sizes: Array) -> list[slice]:
        return group_tasks(sizes, self.threads, self.tuning.task_rows)

    def build_histograms(self, entries: Entries, pool: HistogramPool, plan: HistogramPlan) -> None:
        """Threads sum runs of rows, and then add up and subtract histograms by ranges of words."""
        if not len(plan.nodes):
            return

        def build(runs: Array) -> None:
            with self.states.borrow() as state:
                build_histograms(state.builder, entries, pool, runs)

        overhead = pool.size // (self._columns_in(pool) * WORDS_PER_CELL)
        rows = int(sizes_of(plan.nodes).sum()) + overhead * len(plan.nodes)
        least_rows = max(self.least_pooled_rows(pool), self.tuning.task_rows)
        tasks, steps = divide_plan(plan, threads.tapered(rows, self.threads, least_rows, rows), overhead)
        threads.run(build, tasks, self.threads, self.stop_for(rows, 1))
        if len(steps):
            cells = pool.cells.reshape(-1, pool.size)
            ranges = threads.tapered(pool.size, self.threads, self.tuning.level_cells // len(steps), pool.size)
            threads.run(lambda words: combine_histograms(cells, steps, words.start, words.stop), ranges, self.threads)

    def evaluate_splits(self, entries: Entries, pool: HistogramPool, nodes: Array) -> Nodes:
        """Each node's best split, or a leaf without values. The nodes learn what their children inherit."""
        store, sizes = NodeStore().start(nodes["number"]), sizes_of(nodes)

        def evaluate(task: slice) -> None:
            found = _empty_nodes(nodes[task], int(np.minimum(sizes[task], self.most_categories).sum()), 0)
            with self.states.borrow() as state:
                listed = evaluate_splits(state.splitter, entries, pool, nodes[task], found)
            store.add(found._replace(categories=found.categories[:listed]))

        work = np.where(nodes["histogram"] < 0, sizes, pool.size // WORDS_PER_ROW)
        threads.run(evaluate, self._tasks(work), self.threads, self.stop_for(int(work.sum()), 1))
        return store.whole()

    def apply_splits(self, entries: Entries, nodes: Array, splits: Nodes) -> Array:
        """Partition each node by its binary split. Returns their children, in the same entries."""
        rows = int(sizes_of(nodes).sum())
        chunks, firsts, sizes = cut_chunks(nodes, rows, self.tuning.chunk_rows)

        def partition(task: slice) -> None:
            with self.states.borrow() as state:
                partition_chunks(state.partitioner, entries, nodes, splits, chunks[task])

        threads.run(partition, self._tasks(sizes), self.threads)
        repaid = rows // (JOINED_ROWS * self.tuning.task_rows) if len(chunks) > len(nodes) else 0
        count, children = max(1, min(self.threads, repaid)), np.empty(2 * len(nodes), OPEN_NODE)
        join = partial(join_chunks, entries, nodes, splits.records, chunks.reshape(-1), firsts, children)
        threads.run(join, [(portion, count) for portion in range(count)], self.threads)
        return children

    def apply_multiway_splits(self, entries: Entries, nodes: Array, splits: Nodes) -> tuple[Array, Entries]:
        """Returns the children, and the new entries that they lie in."""
        counts = branch_counts(splits.records, True)
        children, firsts = np.empty(counts.sum(), OPEN_NODE), np.cumsum(counts) - counts
        every = Branches(self.job.rule.fractional, np.empty(len(children), np.int64), np.empty(len(children)), 0)

        def on_threads(function: Callable[..., None], *more: object) -> None:
            def call(task: slice) -> None:
                own = splits._replace(records=splits.records[task])
                with self.states.borrow() as state:
                    function(self.job.table, entries, state.branching, nodes[task], own, firsts[task], every, *more)

            threads.run(call, self._tasks(sizes_of(nodes)), self.threads)

        on_threads(size_children)
        starts = np.r_[0, np.cumsum(every.sizes)]
        moved = empty_entries(starts[-1])
        on_threads(fill_children, starts, moved, children)
        return children, moved

    def leaf_values(self, entries: Entries, nodes: Array) -> list[Nodes]:
        """The nodes as leaves."""
        sizes = sizes_of(nodes)

        def estimate(task: slice) -> Nodes:
            found = _empty_nodes(nodes[task], 0, int((2 * np.minimum(sizes[task], self.job.targets.slots) + 1).sum()))
            with self.states.borrow() as state:
                end = leaf_values(state.leaf_estimator, entries, nodes[task], found)
            return found._replace(values=found.values[:end])

        return threads.run(estimate, self._tasks(sizes), self.threads, self.stop_for(int(sizes.sum()), 1))
