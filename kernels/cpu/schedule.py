"""Planning a turn of the level loop: which nodes get a histogram, and which rows go together in a task.

These are kernels because all other threads wait for them, and because after a pass over the rows numpy's code is out
of cache, so that each of its calls takes ten times as long.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..contract import Array
from ..jit import allocating_kernel, inline, kernel
from .records import OPEN_NODE

TASKS_PER_THREAD = 4  # the last task to end keeps the other threads waiting for less than its own length


class LevelLimits(NamedTuple):
    subtree_rows: int  # a node up to this size is set aside, to grow as a subtree; with 0, none is
    pooled_rows: int  # a node needs more to repay a histogram in the pool
    task_rows: int
    max_depth: int
    threads: int
    subtracts: bool


class HistogramPlan(NamedTuple):
    """The histograms of a level: sum the `nodes`, then take the `steps` in order."""

    nodes: Array  # OPEN_NODE
    free: Array  # int64: histograms that nothing needs
    steps: Array  # int64 [steps, 3]: a histogram, another, and the sign with which that is added to it


@kernel
def end_tasks(sizes: Array, least: int, most: int, count: int, tasks: Array) -> int:
    """Fill tasks [items, 3] with each one's negated size, start and stop. Returns how many there are."""
    total, made, start, size = 0, 0, 0, 0
    for item in range(len(sizes)):
        total += sizes[item]
    task_size = max(least, min(total // count, most))
    for item in range(len(sizes)):
        size += sizes[item]
        if item + 1 == len(sizes) or size + sizes[item + 1] // 2 >= task_size:
            tasks[made, 0], tasks[made, 1], tasks[made, 2] = -size, start, item + 1
            made, start, size = made + 1, item + 1, 0
    return made


def group_tasks(sizes: Array, threads: int, least: int, most: int = 2**62) -> list[slice]:
    """Group consecutive items into tasks of similar size, and put the largest first."""
    if len(sizes) < 2:
        return [slice(0, 1)] * len(sizes)
    tasks = np.empty((len(sizes), 3), np.int64)
    count = end_tasks(sizes, least, most, threads * TASKS_PER_THREAD, tasks)
    return [slice(start, stop) for _, start, stop in sorted(tasks[:count].tolist())]


@inline
def set_step(steps: Array, at: int, histogram: int, other: int, sign: int) -> None:
    steps[at, 0], steps[at, 1], steps[at, 2] = histogram, other, sign


@allocating_kernel
def place_histograms(
    nodes: Array, larger_children: Array, held: Array, limits: LevelLimits, aside: Array, plan: HistogramPlan
) -> tuple[int, int, int]:
    """Returns the lengths of the `plan`, whose first free histograms have gone to their nodes."""
    large, holding, taken = 0, 0, np.empty(len(held), np.bool_)
    for place in range(len(held)):
        taken[place], holding = held[place], holding + held[place]
    for n in range(len(nodes)):
        size, deep = nodes[n].stop - nodes[n].start, nodes[n].depth >= limits.max_depth
        aside[n] = size <= limits.subtree_rows or (deep and limits.subtree_rows > 0)
        large += 0 if aside[n] else size
    # Without subtraction, a pooled histogram only serves to share a node among the threads.
    task_size = max(limits.task_rows, large // (TASKS_PER_THREAD * limits.threads))
    least = limits.pooled_rows if limits.subtracts else max(limits.pooled_rows, task_size)
    may_pool, worth = np.empty(len(nodes), np.bool_), np.empty(len(nodes), np.bool_)
    for n in range(len(nodes)):
        holding += aside[n]
        may_pool[n] = not aside[n] or 2 * holding <= len(held)  # the level loop must be left with room
        worth[n] = may_pool[n] and nodes[n].stop - nodes[n].start > least and nodes[n].depth < limits.max_depth
        if worth[n] and larger_children[0, n] >= 0:
            taken[larger_children[0, n]] = True
    free, used, steps = 0, 0, 0
    for place in range(len(held)):
        plan.free[free], free = place, free + (not taken[place])
    for turn in range(2 * len(nodes)):  # the larger children come first
        n, inherits = turn % len(nodes), turn < len(nodes)
        wants = larger_children[0, n] >= 0 if inherits else nodes[n].histogram < 0 and not aside[n]
        if worth[n] and wants and used < free:
            summed = larger_children[1, n] if inherits else n
            nodes[summed].histogram = plan.free[used]
            plan.nodes[used], used = nodes[summed], used + 1
            if inherits:
                nodes[n].histogram = larger_children[0, n]
                set_step(plan.steps, steps, larger_children[0, n], nodes[summed].histogram, -1)
                steps += 1
    for n in range(len(nodes)):
        if not may_pool[n]:
            nodes[n].histogram = -1
        elif aside[n] and nodes[n].histogram >= 0:
            held[nodes[n].histogram] = True
    return used, free, steps


def plan_level(nodes: Array, larger_children: Array, held: Array, limits: LevelLimits) -> tuple[Array, HistogramPlan]:
    """Which of a level's OPEN_NODE are set aside, and the plan. Nodes get their histograms as far as there is room.

    larger_children: as from `find_larger_children`.
    held: a flag for each histogram, set once its node is set aside.
    """
    aside, count = np.empty(len(nodes), np.bool_), min(len(nodes), len(held))
    plan = HistogramPlan(np.empty(count, OPEN_NODE), np.empty(len(held), np.int64), np.empty((count, 3), np.int64))
    used, free, steps = place_histograms(nodes, larger_children, held, limits, aside, plan)
    return aside, HistogramPlan(plan.nodes[:used], plan.free[used:free], plan.steps[:steps])


@kernel
def cut_runs(plan: HistogramPlan, stops: Array, overhead: int, runs: Array, firsts: Array, steps: Array) -> int:
    """Returns how many runs there are. Task t has runs[firsts[t]:firsts[t + 1]]."""
    count, cuts, task, passed = 0, 0, 0, 0
    for n in range(len(plan.nodes)):
        node = plan.nodes[n]
        runs[count], count = node, count + 1
        origin, passed = passed + overhead - node.start, passed + overhead + node.stop - node.start
        while task < len(stops) and stops[task] <= passed:
            at = stops[task] - origin
            if runs[count - 1].start + overhead < at < node.stop - overhead and cuts < len(plan.free):
                runs[count], runs[count - 1].stop = node, at
                runs[count].start, runs[count].histogram = at, plan.free[cuts]
                set_step(steps, cuts, node.histogram, plan.free[cuts], 1)
                count, cuts = count + 1, cuts + 1
            task += 1
            firsts[task] = count - (at < node.stop - overhead)
    for step in range(len(plan.steps)):
        set_step(steps, cuts + step, plan.steps[step, 0], plan.steps[step, 1], plan.steps[step, 2])
    return count


def divide_plan(plan: HistogramPlan, ranges: list[slice], overhead: int) -> tuple[list[Array], Array]:
    """Each task's runs of rows, as OPEN_NODE, and the steps that follow. The free histograms hold parts of nodes.

    The `ranges` cut the rows of all the nodes, each of which counts as `overhead` rows more than it has.
    """
    runs, firsts = np.empty(len(plan.nodes) + len(ranges), OPEN_NODE), np.zeros(len(ranges) + 1, np.int64)
    steps = np.empty((len(plan.steps) + len(ranges), 3), np.int64)
    count = cut_runs(plan, np.array([own.stop for own in ranges]), overhead, runs, firsts, steps)
    tasks = [runs[start:stop] for start, stop in pairwise(firsts.tolist()) if stop > start]
    return tasks, steps[: len(plan.steps) + count - len(plan.nodes)]


@kernel
def fill_chunks(nodes: Array, chunk_rows: int, chunks: Array, firsts: Array, sizes: Array) -> int:
    count = 0
    for n in range(len(nodes)):
        start, size = nodes[n].start, nodes[n].stop - nodes[n].start
        cuts = (size + chunk_rows - 1) // chunk_rows
        for cut in range(cuts):
            first, last = start + size * cut // cuts, start + size * (cut + 1) // cuts
            chunks[count, 0], chunks[count, 1], chunks[count, 2], sizes[count] = n, first, last, last - first
            count += 1
        firsts[n + 1] = count
    return count


def cut_chunks(nodes: Array, rows: int, chunk_rows: int) -> tuple[Array, Array, Array]:
    """For nodes with so many rows in all: the chunks of `partition_chunks`, each node's first, and their sizes."""
    most = len(nodes) + rows // chunk_rows
    chunks, firsts, sizes = np.empty((most, 4), np.int64), np.zeros(len(nodes) + 1, np.int64), np.empty(most, np.int64)
    count = fill_chunks(nodes, chunk_rows, chunks, firsts, sizes)
    return chunks[:count], firsts, sizes[:count]
