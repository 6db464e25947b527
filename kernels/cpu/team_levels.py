"""A Team partitioning and summing one level of symmetric trees. Members take whole nodes, and then help the others."""

from typing import NamedTuple

import numpy as np

from ..atomics import atomic_add, atomic_load, wait_turn
from ..contract import Array
from ..jit import inline
from ..linking import Bound, bind, record_of, stage
from ..symmetric_trees import SPARE_HISTOGRAMS, SymmetricTrees
from .build_histograms import subtract_histogram
from .records import Entries
from .stages import CpuStages
from .team import LINE_WORDS
from .team_nodes import FREE_COUNT, IDLE, Workload, help_others, make_workload, partition_together, sum_together
from .team_trees import members_for

# More of Workload.counters: the next node to take, the end of them, whether they are roots, and how many are left.
NEXT, END, ARE_ROOTS, UNFINISHED = range(3 * LINE_WORDS, 3 * LINE_WORDS + 4)


class LevelWork(NamedTuple):
    work: Workload
    stop: Array


@inline
def sum_children(work: Workload, member: int, number: int, is_root: bool, stop: Array) -> None:
    """Partition the node, sum its smaller child and subtract that. A root is itself summed."""
    summed = number
    if not is_root:
        first = work.records[number].child + 0
        summed = first + (work.nodes[first].sibling_histogram < 0)
        if first == 0 or work.nodes[summed].sibling_histogram < 0:  # its rows stay together, or go no further
            return
        partition_together(work, member, work.nodes[number], stop)
    node = work.nodes[summed]
    sum_together(work, member, node, stop)
    if not is_root:
        subtract_histogram(work.pool, node.sibling_histogram, node.histogram)


@stage
def sum_level(bound: Bound, _item: int, member: int) -> None:
    """A Team's task: work on the level until it is finished."""
    work, stop = record_of(bound)
    counters = work.counters
    while True:
        number = atomic_add(counters, NEXT, 1)
        if number >= counters[END] or stop[0]:
            break
        sum_children(work, member, number, counters[ARE_ROOTS] != 0, stop)
        atomic_add(counters, UNFINISHED, -1)
    atomic_add(counters, IDLE, 1)
    turns = 0
    while atomic_load(counters, UNFINISHED) and not stop[0]:
        turns = 0 if help_others(work, member) else wait_turn(turns)
    atomic_add(counters, IDLE, -1)


class TeamLevels:
    def __init__(self, trees: SymmetricTrees, stages: CpuStages, entries: Entries) -> None:
        levels, team = trees.levels, trees.team
        self.trees, self.stages, self.entries = trees, stages, entries
        self.states = [stages.new_state() for _ in range(team.size)]
        pool = levels.pool._replace(least_rows=self.stages.least_pooled_rows(levels.pool))
        work = make_workload(self.states, entries, pool, levels.nodes, levels.records, levels.categories)
        # Helpers leave their sums for a node's owner to free, so the spare histograms change hands.
        self.free, self.members = work.free.reshape(team.size, -1), work.members.reshape(team.size, -1)
        self.spare = trees.spare + np.arange(team.size * SPARE_HISTOGRAMS).reshape(team.size, -1)
        self.level = LevelWork(work, team.stop)
        self.task = bind(sum_level, self.level)

    def sum_level(self, parents: range, nodes: range) -> None:
        team, taken, rows = self.trees.team, parents or nodes, len(self.entries.rows)
        self.free[:, :SPARE_HISTOGRAMS], self.members[:, FREE_COUNT] = self.spare, SPARE_HISTOGRAMS
        self.level.work.counters[NEXT : UNFINISHED + 1] = taken.start, taken.stop, not parents, len(taken)
        members = members_for(rows, team.size, self.stages.tuning)
        team.run_bound(self.task, self, members, self.stages.stop_for(rows, 1) is not None)
