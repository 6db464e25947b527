"""A booster on more cores than this machine has, by counting; and with more threads than it has cores, by timing."""

import math
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from programs import OURS, Model, arraytree
from stopwatch import watch
from tables import synthetic
from workloads import BEST_FIRST, BOOSTER, FOREST, describe

from arraytree.kernels.cpu.backend import CpuBackend
from arraytree.kernels.cpu.team_nodes import PARTITION_FACTOR, partitioned_rows, summed_rows

ROUNDS = 10
# In the time that a row takes to sum: scanning a node's histogram, and adding two histograms up.
SCANNED_ROWS, MERGED_ROWS = 1_000, 200


def longest_share_of_tree(tree, members, tuning):
    """Brent's bound: its longest chain of steps, each with its items shared out, and an even share of all the rest."""

    def steps(size, item_rows, least):
        return size if size < 2 * least else math.ceil(math.ceil(size / item_rows) / members) * item_rows

    def summing(size):
        merges = math.log2(min(members, max(1, size // tuning.team_rows)))
        return steps(size, summed_rows(size, tuning.team_rows, members), tuning.team_rows) + MERGED_ROWS * merges

    rows, left, right = tree.n_node_samples.tolist(), tree.children_left.tolist(), tree.children_right.tolist()
    total, chains = rows[0] + SCANNED_ROWS, np.zeros(tree.node_count)
    chains[0] = summing(rows[0]) + SCANNED_ROWS
    for node in np.flatnonzero(tree.children_left > 0):
        size, smaller, children = rows[node], min(rows[left[node]], rows[right[node]]), [left[node], right[node]]
        chains[children] = chains[node]
        if left[left[node]] > 0 or left[right[node]] > 0:
            item_rows = partitioned_rows(size, tuning.team_rows, tuning.chunk_rows, members)
            partition = steps(size, item_rows, PARTITION_FACTOR * tuning.team_rows) / PARTITION_FACTOR
            chains[children] += partition + summing(smaller) + 2 * SCANNED_ROWS
            total += size / PARTITION_FACTOR + smaller + 2 * SCANNED_ROWS
    return min(1, (chains.max() + max(total - chains.max(), 0) / members) / total)


def tasks_of_rounds(timeline):
    """The team's tasks from the first round's entries on."""
    tasks = [call for call in timeline.calls if call.items]
    return tasks[[task.name for task in tasks].index("RootFilling") :]


@pytest.mark.parametrize(("share", "columns"), [(1, 28), (0.05, 14)])
def test_shares_on_many_cores(record, share, columns, rows, mode):
    """A team of that size really runs, and its items are counted. Each task weighs what it takes on one thread."""
    X, y = synthetic(max(int(share * rows), 200), 2, 0, columns=max(columns, 16))[:2]
    X, model = X[:, :columns], BOOSTER._replace(trees=mode.trees(ROUNDS))
    alone = arraytree(model, 2, 1).fit(X, y)
    timed = tasks_of_rounds(watch(lambda: alone.fit(X, y)))
    seconds, tuning = np.array([task.stop - task.start for task in timed]), CpuBackend.tuning
    whole = timed[-1].stop - timed[0].start
    for threads in (8, 16, 64):
        with (
            mock.patch.object(CpuBackend, "tuning", tuning._replace(beyond_cores=True)),
            mock.patch("arraytree.devices.thread_count", return_value=threads),
        ):
            tasks = tasks_of_rounds(watch(lambda: arraytree(model, 2, None).fit(X, y)))
        trees = iter(alone._trees())
        shares = [
            longest_share_of_tree(next(trees), task.items, tuning)
            if task.name == "TeamGrower"
            else math.ceil(task.items / threads) / task.items
            for task in tasks
        ]
        work, longest = f"{len(X):,} x {columns}, {threads} threads", seconds @ shares
        record(f"{work}: barriers in a round", OURS, len(tasks) / model.trees, "barriers")
        record(f"{work}: the longest thread's share of the tasks", OURS, 100 * longest / seconds.sum(), "%")
        record(f"{work}: and of the round, with Python", OURS, 100 * (1 - (seconds.sum() - longest) / whole), "%")


CROWDED = [(1, BOOSTER._replace(trees=20)), (0.05, BEST_FIRST), (0.2, FOREST), (1, Model("tree", depth=10))]


@pytest.mark.parametrize(("share", "model"), CROWDED, ids=[describe(model) for _, model in CROWDED])
def test_more_threads_than_cores(timed, share, model, rows, mode, threads):
    X, y = synthetic(max(int(share * rows), 200), 2, 0)[:2]
    model = model._replace(trees=mode.trees(model.trees))

    def fit(count=threads):
        return arraytree(model, 2, count).fit(X, y)

    fit()
    work = f"{describe(model)}; {len(X):,} x 28"
    timed(f"threads, {work}", OURS, fit)
    timed(f"threads, {work}", "four times the threads", lambda: fit(4 * threads))
    timed(f"four fits, {work}", OURS, lambda: [fit() for _ in range(4)], rounds=2)
    with ThreadPoolExecutor(4) as pool:
        timed(f"four fits, {work}", "at once", lambda: list(pool.map(fit, [threads] * 4)), rounds=2)
