"""The level loop, which grows every tree on every back end."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..kernels.contract import LEAF, NODE, Array, Backend, Frontier, Job, Nodes, Workspace
from ..kernels.host.assemble import assemble_tree
from ..kernels.host.best_first import choose_best_first
from ..kernels.host.merge import NodeStore
from ..kernels.plan import branch_counts
from ..model.monotone import clip_leaves
from ..model.prune import collapse
from ..model.tree import BINARY, FRACTIONAL, MULTIWAY, Tree

ENTRY_BYTES = 16  # a row in flight: its entry and its bootstrap count
NODE_BYTES = 48  # a settled node: its record, its values, and its place in the breadth-first order


class Finish(NamedTuple):
    """What the host decides about a tree."""

    criterion: str
    max_leaf_nodes: int | None
    prune: Callable[[Tree, Job], Tree]  # it is given the job that has the bins, wherever the tree is grown


class BestFirst:
    """Which splits the best-first trees with a given number of leaves take, as far as levels are known."""

    def __init__(self, trees: int, max_leaves: int) -> None:
        self.trees, self.max_leaves = trees, max_leaves
        self.gains, self.chosen = np.empty(0), np.empty(0, bool)
        self.children, self.branches = np.empty((2, 0), np.int64)

    def choose(self, splits: Nodes, branches: Array) -> Array:
        """Take in a level. Returns which of its nodes are split."""
        self.gains = np.r_[self.gains, np.where(splits.records["feature"] == LEAF, -1, splits.gains)]
        self.children, self.branches = np.r_[self.children, np.zeros_like(branches)], np.r_[self.branches, branches]
        self.chosen = np.zeros(len(self.gains), bool)
        choose_best_first(self.trees, self.gains, self.children, self.branches, self.max_leaves, self.chosen)
        return self.chosen[splits.numbers]


def blank_leaves(numbers: Array) -> Nodes:
    records = np.zeros(len(numbers), NODE)
    records["feature"] = LEAF
    return Nodes(numbers, np.zeros(len(numbers)), records, np.empty(0, np.uint16), np.empty(0))


def grow_nodes(
    workspace: Workspace, job: Job, frontier: Frontier, trees: int, best_first: BestFirst | None, store: NodeStore
) -> Nodes:
    """Grow the trees from their roots, one level of all of them at a time. Tree t's root is record t."""
    parts, next_number, depth = [], trees, 0
    while frontier.node_count:
        splits = workspace.evaluate_splits(frontier, workspace.build_histograms(frontier))
        parts.append(splits)
        chosen, branches = splits.records["feature"] != LEAF, branch_counts(splits.records, job.multiway)
        if best_first:
            found, chosen = chosen, best_first.choose(splits, branches)
            if not job.boosted:
                parts.append(workspace.leaf_values(frontier, np.flatnonzero(found & ~chosen)))
        numbers = np.cumsum(np.concatenate([[next_number], branches[chosen]]))
        splits.records["child"][chosen], next_number, depth = numbers[:-1], int(numbers[-1]), depth + 1
        if best_first:
            best_first.children[splits.numbers] = splits.records["child"]
        if job.boosted and depth == job.rule.max_depth:  # its rows find their leaves later
            parts.append(blank_leaves(np.arange(numbers[0], next_number, dtype=np.int32)))
            break
        frontier = workspace.apply_splits(frontier, splits)
    store.start(np.arange(next_number, dtype=np.int32))
    for part in parts:
        store.add(part)
    workspace.finish(frontier, store.add)
    return store.whole()


def _grow_batch(
    backend: Backend, workspace: Workspace, store: NodeStore, job: Job, seeds: Array, finish: Finish
) -> tuple[list[Tree], int]:
    """The trees, and how many nodes were settled for each."""
    best_first = BestFirst(len(seeds), finish.max_leaf_nodes) if finish.max_leaf_nodes else None
    nodes = grow_nodes(workspace, job, workspace.roots(seeds), len(seeds), best_first, store)
    branching = FRACTIONAL if job.c45 else MULTIWAY if job.multiway else BINARY

    def make_tree(root: int) -> Tree:
        arrays, records = assemble_tree(nodes, root, job)
        tree = Tree(arrays, job.table.columns, job.targets.slots, finish.criterion, branching)
        if best_first:
            tree = collapse(tree, ~best_first.chosen[records])
        return finish.prune(tree if job.directions is None else clip_leaves(tree, job.directions), job)

    return backend.map(make_tree, range(len(seeds))), len(nodes.records) // len(seeds)


def grow_trees(backend: Backend, job: Job, seeds: Array, finish: Finish) -> Iterator[list[Tree]]:
    """One tree a seed, in batches that keep to the back end's memory."""
    workspace, store = backend.start(job), NodeStore()
    entries = min(job.sampling.draws or job.table.rows, job.table.rows)
    nodes = 2 * min(entries // job.rule.min_samples_leaf, 2 ** min(job.rule.max_depth, 31))
    while len(seeds):
        size = backend.batch_bytes() // (ENTRY_BYTES * job.table.rows + NODE_BYTES * nodes)
        size = max(1, size - size % backend.batch_multiple if size > backend.batch_multiple else size)
        trees, nodes = _grow_batch(backend, workspace, store, job, seeds[:size], finish)
        seeds = seeds[size:]
        yield trees
