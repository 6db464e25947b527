"""Growing independent trees in batches that keep to the back end's memory."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, runtime_checkable

from ..kernels.contract import Array, Backend, Grower, Job
from ..kernels.host.assemble import assemble_tree
from ..model.flat_tree import BINARY, FRACTIONAL, MULTIWAY
from ..model.monotone import clip_leaves
from ..model.prune import collapse
from ..model.tree import Tree
from .level_loop import grow_nodes

ENTRY_BYTES = 16  # a row in flight: its entry and its bootstrap count
NODE_BYTES = 48  # a finished node: its record, its values, and its place in the breadth-first order


class Finish(NamedTuple):
    """What the host decides about a tree."""

    criterion: str
    prune: Callable[[Tree, Job], Tree]  # it is given the job that has the bins, wherever the tree is grown


@runtime_checkable
class DealsTrees(Protocol):
    """A cluster, which may give whole trees to its workers instead of shards of the rows."""

    def grow_trees(self, job: Job, seeds: Array, finish: Finish) -> Iterator[list[Tree]]: ...


def _grow_batch(backend: Backend, grower: Grower, job: Job, seeds: Array, finish: Finish) -> tuple[list[Tree], int]:
    """The trees, and how many nodes were grown for each."""
    nodes, kept_splits = grow_nodes(grower, job, grower.roots(seeds))
    branching = FRACTIONAL if job.rule.fractional else MULTIWAY if job.rule.multiway else BINARY

    def make_tree(root: int) -> Tree:
        arrays, records = assemble_tree(nodes, root, job)
        tree = Tree(arrays, job.table.columns, job.targets.slots, finish.criterion, branching)
        if kept_splits is not None:
            tree = collapse(tree, ~kept_splits[records])
        return finish.prune(tree if job.monotonic_cst is None else clip_leaves(tree, job.monotonic_cst), job)

    return backend.local.map(make_tree, range(len(seeds))), len(nodes.records) // len(seeds)


def grow_trees(backend: Backend, job: Job, seeds: Array, finish: Finish) -> Iterator[list[Tree]]:
    """One tree a seed."""
    grower = backend.grower(job)
    entries = min(job.sampling.draws or job.table.rows, job.table.rows)
    nodes = 2 * min(entries // job.params.min_samples_leaf, 2 ** min(job.params.max_depth, 31))
    while len(seeds):
        size = backend.batch_bytes() // (ENTRY_BYTES * job.table.rows + NODE_BYTES * nodes)
        size = max(1, size - size % backend.batch_multiple if size > backend.batch_multiple else size)
        trees, nodes = _grow_batch(backend, grower, job, seeds[:size], finish)
        seeds = seeds[size:]
        yield trees
