"""Growing independent trees in batches that keep to the back end's memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

from ..kernels.contract import Array, Backend, Grower, Job
from ..kernels.host.assemble import assemble_tree
from ..model.flat_tree import BINARY, FRACTIONAL, MULTIWAY
from ..model.monotone import clip_leaves
from ..model.prune import collapse
from ..model.tree import Tree
from .level_loop import GrownNodes, grow_nodes

ENTRY_BYTES = 16  # a row in flight: its entry and its bootstrap count
NODE_BYTES = 48  # a finished node: its record, its values, and its place in the breadth-first order
OVERLAPPED_ROWS = 1 << 25  # in the trees of a batch that fill a GPU. With more, the last would be slow to finish


class Finish(NamedTuple):
    """What the host decides about a tree."""

    criterion: str
    prune: Callable[[Tree, Job], Tree]  # it is given the job that has the bins, wherever the tree is grown


@runtime_checkable
class DealsTrees(Protocol):
    """A cluster, which may give whole trees to its workers instead of shards of the rows."""

    def grow_trees(self, job: Job, seeds: Array, finish: Finish) -> Iterator[list[Tree]]: ...


def _finish_trees(backend: Backend, job: Job, finish: Finish, grown: GrownNodes, count: int) -> list[Tree]:
    nodes, kept_splits = grown
    branching = FRACTIONAL if job.rule.fractional else MULTIWAY if job.rule.multiway else BINARY

    def make_tree(root: int) -> Tree:
        arrays, records = assemble_tree(nodes, root, job)
        tree = Tree(arrays, job.table.columns, job.targets.slots, finish.criterion, branching)
        if kept_splits is not None:
            tree = collapse(tree, ~kept_splits[records])
        return finish.prune(tree if job.monotonic_cst is None else clip_leaves(tree, job.monotonic_cst), job)

    return backend.local.map(make_tree, range(count))


def _batch_size(backend: Backend, job: Job, nodes: int) -> int:
    """For trees of so many nodes."""
    size = backend.batch_bytes() // (ENTRY_BYTES * job.table.rows + NODE_BYTES * nodes)
    if backend.frees_the_host:
        size = min(size, OVERLAPPED_ROWS // job.table.rows)
    return max(1, size - size % backend.batch_multiple if size > backend.batch_multiple else size)


def _grow_batch(grower: Grower, job: Job, seeds: Array) -> GrownNodes:
    return grow_nodes(grower, job, grower.roots(seeds))


def grow_trees(backend: Backend, job: Job, seeds: Array, finish: Finish) -> Iterator[list[Tree]]:
    """One tree a seed. The host finishes a batch while a GPU grows the next."""
    grower = backend.grower(job)
    entries = min(job.sampling.draws or job.table.rows, job.table.rows)
    nodes = 2 * min(entries // job.params.min_samples_leaf, 2 ** min(job.params.max_depth, 31))
    unfinished: list[Callable[[], Any]] = []  # the last batch
    while len(seeds):
        size = _batch_size(backend, job, nodes)
        batch, seeds = seeds[:size], seeds[size:]
        steps: list[Callable[[], Any]] = [partial(_grow_batch, grower, job, batch), *unfinished]
        grown, *finished = backend.local.map(lambda step: step(), steps)
        del steps
        yield from finished
        nodes = len(grown.nodes.records) // len(batch)
        unfinished = [partial(_finish_trees, backend, job, finish, grown, len(batch))]
        del grown  # the CPU grows the next batch in the same memory
        if not (backend.frees_the_host and len(seeds)):
            yield unfinished.pop()()
