"""A GPU's part in symmetric trees. It partitions and sums each level as a shard does, and the host chooses the cut."""

from functools import partial

from ..contract import Array, Job, Nodes, Round
from ..cpu.team import Team
from ..plan import with_every_column
from ..symmetric_trees import SymmetricTrees
from .shard import CudaShard
from .tuning import CudaTuning


class CudaSymmetricTrees:
    def __init__(self, job: Job, trees: int, tuning: CudaTuning) -> None:
        self.trees, self.shard = SymmetricTrees(job, trees, Team(1)), CudaShard(with_every_column(job), tuning)

    def apply_splits(self, which: Array, nodes: Array, records: Array, categories: Array) -> None:
        self.shard.apply_splits(nodes, records, categories)

    def build_histograms(self, which: Array, nodes: Array) -> Array:
        return self.shard.build_histograms(nodes, every_column=True)

    def grow(self, start: Round, outputs: slice) -> Nodes:
        self.shard.load_gradients(start, outputs)
        return self.trees.grow(start, outputs, partial(self.trees.sum_from_shards, self))
