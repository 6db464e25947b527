"""The level loop. It is the reference for how trees grow, and what a cluster runs."""

from typing import NamedTuple

import numpy as np

from ..kernels.contract import LEAF, Array, Frontier, Grower, Job, Nodes
from ..kernels.host.best_first import choose_best_first
from ..kernels.host.merge import Levels, NodeStore
from ..kernels.plan import branch_counts


class GrownNodes(NamedTuple):
    nodes: Nodes  # tree t's root is record t
    # Whether a best-first tree keeps each split, since a later, better one may displace one that was applied.
    kept_splits: Array | None = None


class BestFirst:
    """Leaf-wise growth: which splits the trees with a given number of leaves take, as far as levels are known."""

    def __init__(self, trees: int, job: Job) -> None:
        self.trees, self.job = trees, job
        self.gains, self.chosen = np.empty(0), np.empty(0, bool)
        self.children, self.branches = np.empty((2, 0), np.int64)

    def add(self, levels: Levels, splits: Nodes) -> None:
        """Take in a level, and add it to `levels` with the splits that are among the best so far."""
        branches = branch_counts(splits.records, self.job.rule.multiway)
        self.gains = np.r_[self.gains, np.where(splits.records["feature"] == LEAF, -1, splits.gains)]
        self.children = np.r_[self.children, np.zeros_like(branches)]
        self.branches = np.r_[self.branches, branches]
        self.chosen = np.zeros(len(self.gains), bool)
        choose_best_first(self.trees, self.gains, self.children, self.branches, self.job.max_leaves, self.chosen)
        levels.add_and_number_children(splits, self.chosen[splits.numbers])
        self.children[splits.numbers] = splits.records["child"]


def grow_by_levels(grower: Grower[Frontier], job: Job, frontier: Frontier) -> GrownNodes:
    """Grow the trees from their roots, one level of all of them at a time."""
    levels = Levels(len(frontier), job.rule.multiway)
    best_first = BestFirst(len(frontier), job) if job.max_leaves else None
    while len(frontier):
        grower.build_histograms(frontier)
        splits = grower.evaluate_splits(frontier)
        if best_first:
            best_first.add(levels, splits)
        else:
            levels.add_and_number_children(splits, splits.records["feature"] != LEAF)
        frontier = grower.apply_splits(frontier, splits)
    nodes = levels.gather(NodeStore(), grower.leaf_values()).whole()
    return GrownNodes(nodes, best_first.chosen if best_first else None)


def grow_nodes(grower: Grower[Frontier], job: Job, roots: Frontier) -> GrownNodes:
    """By the back end's own faster way where it has one, and else by the level loop."""
    nodes = grower.grow(roots)
    return grow_by_levels(grower, job, roots) if nodes is None else GrownNodes(nodes)
