"""The CPU's Grower.

Its `grow` gives a booster's trees to the Team, if their nodes can be bounded beforehand.

Otherwise it takes large nodes through the stages a level at a time, with their rows shared among the threads. Once
there is about a node for each thread, they are set aside, and each grows into a subtree on one thread. Of the pool's
histograms, the first are for the levels, and each thread has some of the others for its subtrees.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .. import threads
from ..contract import LEAF, Array, Grower, Job, Nodes, Round
from ..host.larger_children import find_larger_children
from ..host.merge import Levels, NodeStore
from ..plan import Scale, branch_counts, histogram_shape, root_scale
from ..symmetric_trees import SymmetricTrees
from .multiway import gather
from .records import Entries, HistogramPool, Tuning, empty_entries
from .sample import BootstrapSampler, balance_classes, gradient_roots, make_sampler, sample_roots
from .schedule import TASKS_PER_THREAD, LevelLimits, plan_level
from .stages import CpuStages, sizes_of
from .subtrees import SubtreeGrower, Subtrees
from .team import Team
from .team_levels import TeamLevels
from .team_trees import TeamGrower, suits_a_team

SUBTREE_SHARE = 1.5  # of an even share of the rows. Handing over subtrees evens that out for less than a level costs
OWN_HISTOGRAMS = 16  # a subtree takes one more each time that it turns to the smaller child


def _histogram_bytes(job: Job, thread_count: int, tuning: Tuning) -> int:
    """For each thread. A booster lives by subtraction, so on a wide table it may take about as much as the bins."""
    table = job.table
    if table.sparse and job.params.max_features < table.columns:  # a few of its columns are read faster than shared
        return 0
    bins = 2 * (table.by_row.nbytes + table.sparse.columns.nbytes) if table.sparse else table.by_column.nbytes
    return max(tuning.histogram_bytes, job.boosted * bins // thread_count)


@dataclass
class CpuFrontier:
    nodes: Array  # OPEN_NODE
    entries: Entries
    larger_children: Array  # as from `find_larger_children`

    def __len__(self) -> int:
        return len(self.nodes)


class CpuGrower(Grower[CpuFrontier]):
    def __init__(self, job: Job, thread_count: int, tuning: Tuning, team: Team) -> None:
        self.job, self.threads, self.tuning = job, thread_count, tuning
        self.stages = CpuStages(job, thread_count, tuning, team.stop)
        self.team = team
        self.team_grower: TeamGrower | None = None
        self.team_levels: TeamLevels | None = None
        self.entries = empty_entries(0)  # a booster's, for every round
        self.store = NodeStore()  # a forest's, for every batch
        self.leaves: list[Subtrees] = []  # which wait for their values

        size, stride, widest = histogram_shape(job)
        every_column = job.params.max_features == job.table.columns
        count = _histogram_bytes(job, thread_count, tuning) // (8 * size)
        self.subtracts = every_column and count > 1
        own = min(count * 2 // 3, OWN_HISTOGRAMS)
        own *= self.subtracts and not job.rule.multiway
        pool = HistogramPool(np.empty(count * thread_count * size, np.int64), size, stride, widest, 0, every_column)
        least_rows = self.stages.least_pooled_rows(pool)
        self.pool = pool._replace(least_rows=least_rows if own else job.table.rows)
        self.held = np.zeros((count - own) * thread_count, bool)  # by nodes that were set aside
        self.subtrees = SubtreeGrower(self.stages, self.pool, len(self.held), own)
        self.limits = LevelLimits(0, least_rows, tuning.task_rows, job.params.max_depth, thread_count, self.subtracts)

    @cached_property
    def _sampler_and_scale(self) -> tuple[BootstrapSampler, Scale]:
        return make_sampler(self.job.sampling, self.threads), root_scale(self.job.targets, self.threads)

    def _start(self, roots: Array, entries: Entries) -> CpuFrontier:
        self.held[:] = False
        return CpuFrontier(roots, entries, np.full((2, len(roots)), -1))

    def roots(self, seeds: Array) -> CpuFrontier:
        roots, entries = sample_roots(self.job.targets, *self._sampler_and_scale, seeds, self.threads)
        if self.job.sampling.balanced:
            runs = [entries.statistics[root["start"] : root["stop"]] for root in roots]
            roots["weight_exponent"] = threads.run(partial(balance_classes, self.job.targets.slots), runs, self.threads)
        return self._start(roots, entries)

    def gradient_roots(self, start: Round, outputs: slice) -> CpuFrontier:
        self.stages.feature_mask[:] = start.feature_mask.reshape(-1)
        roots, self.entries = gradient_roots(self.job, start, outputs, self.entries, self.team, self.tuning)
        return self._start(roots, self.entries)

    def _build_histograms(self, frontier: CpuFrontier, limits: LevelLimits) -> Array:
        """Returns which nodes are small enough to set aside."""
        small, plan = plan_level(frontier.nodes, frontier.larger_children, self.held, limits)
        self.stages.build_histograms(frontier.entries, self.pool, plan)
        return small

    def build_histograms(self, frontier: CpuFrontier) -> None:
        self._build_histograms(frontier, self.limits)

    def evaluate_splits(self, frontier: CpuFrontier) -> Nodes:
        return self.stages.evaluate_splits(frontier.entries, self.pool, frontier.nodes)

    def _set_aside(self, waiting: list[Subtrees], nodes: Array, entries: Entries) -> None:
        """Each level of a multiway tree has entries of its own, which must not all be kept."""
        if len(nodes) and self.job.rule.multiway:
            waiting.append(Subtrees(*gather(nodes, entries)))
        elif len(nodes):
            waiting[:] = [Subtrees(np.concatenate([waiting[0].nodes, nodes]) if waiting else nodes, entries)]

    def apply_splits(self, frontier: CpuFrontier, splits: Nodes) -> CpuFrontier:
        job, entries, chosen = self.job, frontier.entries, splits.records["child"] > 0
        if not job.boosted:
            self._set_aside(self.leaves, frontier.nodes[~chosen], entries)
        nodes, splits = frontier.nodes[chosen], splits._replace(records=splits.records[chosen])
        if not len(nodes) or (job.boosted and nodes["depth"][0] + 1 == job.params.max_depth):
            return CpuFrontier(nodes[:0], entries, frontier.larger_children)
        if job.rule.multiway:
            children, entries = self.stages.apply_multiway_splits(entries, nodes, splits)
        else:
            children = self.stages.apply_splits(entries, nodes, splits)
        branches = branch_counts(splits.records, job.rule.multiway)
        reusable = nodes["histogram"] if self.subtracts else np.full(len(nodes), -1)
        return CpuFrontier(
            children, entries, find_larger_children(branches, sizes_of(children), sizes_of(nodes), reusable)
        )

    def leaf_values(self) -> Iterator[Nodes]:
        while self.leaves:
            nodes, entries, _ = self.leaves.pop()
            yield from self.stages.leaf_values(entries, nodes)

    def _subtree_rows(self, entries: int) -> int:
        """The size up to which a node is set aside, under roots with so many entries. With 0, none is."""
        job, tuning, share = self.job, self.tuning, entries // self.threads
        level_rows = tuning.level_cells // job.params.max_features
        if job.max_leaves:
            return 0
        if job.rule.multiway:
            return min(max(tuning.task_rows, share // TASKS_PER_THREAD), tuning.multiway_rows)
        return min(max(int(SUBTREE_SHARE * share), level_rows, 1), tuning.subtree_rows)

    def _grow_as_team(self, roots: CpuFrontier) -> Nodes:
        grower = self.team_grower
        if not grower or grower.entries is not roots.entries or grower.trees < len(roots):
            pool = self.pool._replace(least_rows=self.limits.pooled_rows)
            grower = self.team_grower = TeamGrower(
                self.team, self.stages, roots.entries, pool, self.subtracts, len(roots)
            )
        return grower.grow(roots.nodes)

    def grow_symmetric(self, start: Round, outputs: slice) -> Nodes:
        trees, levels = len(self.gradient_roots(start, outputs)), self.team_levels
        if not levels or levels.entries is not self.entries or levels.trees.trees < trees:
            symmetric = SymmetricTrees(self.job, trees, self.team)
            levels = self.team_levels = TeamLevels(symmetric, self.stages, self.entries)
        return levels.trees.grow(start, outputs, levels.sum_level)

    def grow(self, roots: CpuFrontier) -> Nodes | None:
        if suits_a_team(self.job, len(roots), self.stages):
            return self._grow_as_team(roots)
        limits = self.limits._replace(subtree_rows=self._subtree_rows(int(roots.nodes["stop"][-1])))
        if not limits.subtree_rows:
            return None
        frontier, levels, waiting = roots, Levels(len(roots), self.job.rule.multiway), list[Subtrees]()
        while len(frontier):
            small = self._build_histograms(frontier, limits)
            self._set_aside(waiting, frontier.nodes[small], frontier.entries)
            frontier.nodes = frontier.nodes[~small]
            if len(frontier):
                splits = self.evaluate_splits(frontier)
                levels.add_and_number_children(splits, splits.records["feature"] != LEAF)
                frontier = self.apply_splits(frontier, splits)
        store = levels.gather(NodeStore() if self.job.boosted else self.store, self.leaf_values())
        for subtrees in waiting:
            self.subtrees.grow_depth_first(subtrees, store)
        return store.whole()
