"""A Team growing a boosting round's trees in one call: which member expands which node, and when they are finished.

Depth-wise, a member goes on with its own children, and hands its largest waiting node to an idle member. Best first,
only the best leaf is certain to be split. Idle members expand the next best ahead of their turn, and the splits are
accepted in their true order, so the trees are those of one thread.
"""

from typing import NamedTuple

import numpy as np

from ..atomics import atomic_add, atomic_load, lock, unlock, wait_turn
from ..contract import LEAF, NODE, Array, Job, Nodes
from ..intrinsics import from_index
from ..jit import inline, kernel
from ..linking import Bound, bind, record_of, stage
from .records import OPEN_NODE, Entries, HistogramPool, Tuning
from .stages import CpuStages
from .team import LINE_WORDS, Team
from .team_nodes import (
    FREE_COUNT,
    IDLE,
    NODE_COUNT,
    SPLITTER,
    Workload,
    expand_node,
    free_histogram,
    help_others,
    make_workload,
    open_children,
)

# More of Workload.counters. CHANGES rises whenever there may be new work. The last four are under the LOCK.
# UNFINISHED counts the best-first trees, or else the subtrees that members have or that wait.
CHANGES = 3 * LINE_WORDS
LOCK, TREES, STARTED, QUEUED, UNFINISHED = range(4 * LINE_WORDS, 4 * LINE_WORDS + 5)
WAITING, TAKEN, EXPANDED = range(3)  # a node of a best-first tree
NOTHING, FINISHED = -1, -2  # in the place of a node to expand
BEST_FIRST_LEAVES = 1_024  # a tree's leaves are looked through for each split
MOST_CATEGORIES = 1 << 26


class Agenda(NamedTuple):
    """The nodes that wait to be expanded."""

    max_leaves: int  # 0 for depth-wise trees
    queue: Array  # int64: depth-wise, the nodes that were handed over
    stacks: Array  # int64 [members * stack_size]: and each member's own
    stack_size: int
    leaves: Array  # int64 [trees * max_leaves]: best first, each tree's leaves so far
    leaf_counts: Array  # int64 [trees]; negated once the tree is finished, and 0 until its root is evaluated
    status: Array  # uint8, by number


@inline
def best_leaf(work: Workload, agenda: Agenda, tree: int, only_waiting: bool) -> int:
    """Its place among the tree's leaves, or -1. Ties go as in the level loop: to the shallowest, then the leftmost."""
    leaves, best, best_gain = from_index(agenda.leaves, tree * agenda.max_leaves), -1, 0.0
    for place in range(agenda.leaf_counts[tree]):
        gain = work.gains[leaves[place]]
        if gain < best_gain or (only_waiting and agenda.status[leaves[place]] != WAITING):
            continue
        if best >= 0 and gain == best_gain:
            ours, theirs = work.nodes[leaves[place]], work.nodes[leaves[best]]
            if (ours.depth, ours.start) > (theirs.depth, theirs.start):
                continue
        best, best_gain = place, gain
    return best


@inline
def accept_splits(work: Workload, agenda: Agenda, member: int, tree: int) -> int:
    """Take into the tree those of its best splits that are expanded. Returns the next to expand, or NOTHING."""
    leaves = from_index(agenda.leaves, tree * agenda.max_leaves)
    while agenda.leaf_counts[tree] > 0:
        count = agenda.leaf_counts[tree]
        place = best_leaf(work, agenda, tree, False) if count < agenda.max_leaves else -1
        if place < 0:
            for leaf in range(count):
                if agenda.status[leaves[leaf]] == WAITING:
                    free_histogram(work, member, work.nodes[leaves[leaf]].histogram)
            agenda.leaf_counts[tree] = -count
            work.counters[UNFINISHED] -= 1
            atomic_add(work.counters, CHANGES, 1)
            break
        number = leaves[place]
        node = work.nodes[number]
        if agenda.status[number] == WAITING and count + 1 == agenda.max_leaves:  # the last split needs no partition
            free_histogram(work, member, node.histogram)
            first = open_children(work, node, node.start)
            agenda.status[first] = agenda.status[first + 1] = WAITING
        elif agenda.status[number] != EXPANDED:
            return number if agenda.status[number] == WAITING else NOTHING
        leaves[place], leaves[count] = work.records[number].child, work.records[number].child + 1
        agenda.leaf_counts[tree] = count + 1
    return NOTHING


@inline
def likely_leaf(work: Workload, agenda: Agenda, tree: int) -> int:
    """The best waiting leaf, if few enough rank above it that it will probably be split. Otherwise NOTHING."""
    leaves, count = from_index(agenda.leaves, tree * agenda.max_leaves), agenda.leaf_counts[tree]
    place, ahead = best_leaf(work, agenda, tree, True), 0
    for leaf in range(count):
        ahead += agenda.status[leaves[leaf]] != WAITING
    return leaves[place] if place >= 0 and 2 * ahead + 1 < agenda.max_leaves - count else NOTHING


@inline
def next_best_first(work: Workload, agenda: Agenda, member: int, last_tree: int, may_guess: bool) -> int:
    started = work.counters[STARTED]
    for step in range(started):
        tree = (last_tree + step) % started
        number = accept_splits(work, agenda, member, tree)
        if number == NOTHING and may_guess:
            number = likely_leaf(work, agenda, tree)
        if number >= 0:
            agenda.status[number] = TAKEN
            return number
        if started < work.counters[TREES]:  # a new tree is better than a share in another's
            break
    return NOTHING


@inline
def next_node(work: Workload, agenda: Agenda, member: int, last_tree: int, may_guess: bool) -> tuple[int, bool]:
    """Under the lock. Returns a node to expand, NOTHING or FINISHED; and whether it is a root to evaluate."""
    counters, number = work.counters, NOTHING
    if agenda.max_leaves:
        number = next_best_first(work, agenda, member, last_tree, may_guess)
    elif counters[QUEUED]:
        counters[QUEUED] -= 1
        number = agenda.queue[counters[QUEUED]]
    if number == NOTHING and counters[STARTED] < counters[TREES]:
        counters[STARTED] += 1
        return counters[STARTED] - 1, True
    return FINISHED if number == NOTHING and counters[UNFINISHED] == 0 else number, False


@inline
def grow_subtree(work: Workload, agenda: Agenda, member: int, number: int, is_root: bool, stop: Array) -> None:
    """Expand the node and, depth-wise, all below it that is not handed over. The lock is held on return."""
    counters, stack, top = work.counters, from_index(agenda.stacks, member * agenda.stack_size), 0
    while True:
        larger, smaller = expand_node(work, member, number, is_root, stop)
        if agenda.max_leaves:
            break
        for turn in range(1 if is_root else 2):
            stack[top] = smaller if turn else larger
            top += work.gains[stack[top]] >= 0.0
        if top > 1 and atomic_load(counters, IDLE) > 0 and atomic_load(counters, QUEUED) == 0:
            lock(counters, LOCK)
            agenda.queue[counters[QUEUED]] = stack[0]
            counters[QUEUED] += 1
            counters[UNFINISHED] += 1
            unlock(counters, LOCK)
            atomic_add(counters, CHANGES, 1)
            top -= 1
            for at in range(top):
                stack[at] = stack[at + 1]
        if top == 0 or stop[0]:
            break
        top -= 1
        number, is_root = stack[top], False
    lock(counters, LOCK)
    if not agenda.max_leaves:
        counters[UNFINISHED] -= 1
    elif is_root:
        agenda.leaves[number * agenda.max_leaves], agenda.leaf_counts[number] = number, 1
        agenda.status[number] = WAITING
    else:
        agenda.status[number] = EXPANDED
        agenda.status[larger] = agenda.status[smaller] = WAITING
    atomic_add(counters, CHANGES, 1)


class Growth(NamedTuple):
    work: Workload
    agenda: Agenda
    stop: Array


@stage
def take_part(bound: Bound, _item: int, member: int) -> None:
    """A Team's task: work on the trees until they are finished."""
    work, agenda, stop = record_of(bound)
    counters, first_output, last_tree, idle = work.counters, work.nodes[0].output, 0, False
    lock(counters, LOCK)
    while True:
        changes = atomic_load(counters, CHANGES)
        number, is_root = next_node(work, agenda, member, last_tree, idle)
        unlock(counters, LOCK)
        if idle != (number == NOTHING):
            idle = not idle
            atomic_add(counters, IDLE, 1 if idle else -1)
            changes = -1  # once it is idle it looks again at once, and may then guess
        if number == FINISHED or stop[0]:
            return
        if number >= 0:
            last_tree = work.nodes[number].output - first_output
            grow_subtree(work, agenda, member, number, is_root, stop)
            continue
        turns = 0
        while not help_others(work, member) and atomic_load(counters, CHANGES) == changes and not stop[0]:
            turns = wait_turn(turns)
        lock(counters, LOCK)


@kernel
def start_trees(counters: Array, leaf_counts: Array, members: Array, free: Array) -> None:
    """For a tree for each of `leaf_counts`. members: [members, MEMBER_WORDS]. free: [members, histograms]."""
    counters[:], leaf_counts[:] = 0, 0
    counters[TREES] = counters[UNFINISHED] = counters[NODE_COUNT] = len(leaf_counts)
    each = free.shape[1] // len(members)
    for member in range(len(members)):
        members[member, FREE_COUNT] = each
        for n in range(each):
            free[member, n] = (member + 1) * each - 1 - n


@kernel
def finish_trees(leaves: Array, leaf_counts: Array, max_leaves: int, grown: Nodes) -> int:
    """Cut off the splits that were expanded in vain, and close the gaps among the categories. Returns their number."""
    for tree in range(len(leaf_counts) if max_leaves else 0):
        for leaf in range(-leaf_counts[tree]):
            grown.records[leaves[tree * max_leaves + leaf]].child = 0
    listed = 0
    for number in range(len(grown.records)):
        record = grown.records[number]
        if record.child == 0:
            record.feature, record.size = LEAF, 0
        for j in range(record.size):
            grown.categories[listed + j] = grown.categories[record.start + j]
        record.start, listed = listed, listed + record.size
    return listed


def nodes_of_a_tree(job: Job) -> int:
    """At most, with those of a best-first tree that are expanded in vain."""
    leaves = min(2 ** min(job.params.max_depth, 31), max(1, job.table.rows // job.params.min_samples_leaf))
    return 2 * min(leaves, 2 * job.max_leaves or leaves)


def suits_a_team(job: Job, trees: int, stages: CpuStages) -> bool:
    nodes = trees * nodes_of_a_tree(job)
    fits = nodes <= stages.tuning.team_nodes and nodes * stages.most_categories <= MOST_CATEGORIES
    return job.boosted and fits and job.max_leaves <= BEST_FIRST_LEAVES


def members_for(entries: int, team_size: int, tuning: Tuning) -> int:
    """How many take part in trees of so many entries. More would only wait for the lock, and for each other's cache."""
    return min(team_size, 2 + 2 * entries // tuning.team_rows)


class TeamGrower:
    def __init__(
        self, team: Team, stages: CpuStages, entries: Entries, pool: HistogramPool, subtracts: bool, trees: int
    ) -> None:
        """For up to so many trees at a time, in these entries."""
        job, nodes = stages.job, trees * nodes_of_a_tree(stages.job)
        self.team, self.stages, self.entries, self.trees = team, stages, entries, trees
        self.states = [stages.new_state() for _ in range(team.size)]
        categories = np.empty(nodes * stages.most_categories, np.uint16)
        work = make_workload(self.states, entries, pool, np.empty(nodes, OPEN_NODE), np.empty(nodes, NODE), categories)
        work = work._replace(subtracts=subtracts)
        members = work.members.reshape(team.size, -1)
        members[:, SPLITTER] = [state.splitter.ctypes.data for state in self.states]
        stack_size = min(job.params.max_depth, nodes_of_a_tree(job)) + 2 * LINE_WORDS
        agenda = Agenda(
            max_leaves=job.max_leaves,
            queue=np.empty(team.size, np.int64),
            stacks=np.empty(team.size * stack_size, np.int64),
            stack_size=stack_size,
            leaves=np.empty(trees * job.max_leaves, np.int64),
            leaf_counts=np.empty(trees, np.int64),
            status=np.empty(nodes, np.uint8),
        )
        self.growth = Growth(work, agenda, team.stop)
        self.members, self.free = members, work.free.reshape(team.size, -1)
        self.task = bind(take_part, self.growth)

    def grow(self, roots: Array) -> Nodes:
        (work, agenda, _), job, trees = self.growth, self.stages.job, len(roots)
        work.nodes[:trees] = roots
        start_trees(work.counters, agenda.leaf_counts[:trees], self.members, self.free)
        long = self.stages.stop_for(trees * job.table.rows, min(job.params.max_depth, job.max_leaves or job.table.rows))
        members = members_for(trees * job.table.rows, self.team.size, self.stages.tuning)
        self.team.run_bound(self.task, self, members, long is not None)
        records = work.records[: work.counters[NODE_COUNT]].copy()
        grown = Nodes(roots["number"].copy(), work.gains[:trees], records, work.categories, work.gains[:0])
        listed = finish_trees(agenda.leaves, agenda.leaf_counts[:trees], job.max_leaves, grown)
        return grown._replace(categories=work.categories[:listed].copy())
