"""A booster's PredictionCache over shards. Results are integer sums or maxima, so sharding cannot change them."""

import numpy as np

from ..kernels.arrays import to_host
from ..kernels.contract import Array, BinnedTrees, BoostingRows, Gradients, GradientStats, GradientUpdate, RadixStep
from ..kernels.plan import LEAF_WORDS, count_shift
from .actor_group import ActorGroup


class ClusterPredictionCache:
    def __init__(self, actors: ActorGroup, all_rows: BoostingRows) -> None:
        self.actors = actors
        self.gradients = Gradients(np.empty(0), np.empty(0), 1, count_shift(all_rows.table.rows))

        def shard_arguments(rows: slice) -> tuple[BoostingRows, int]:
            margins = None if all_rows.margins is None else all_rows.margins[:, rows]
            return all_rows._replace(
                targets=all_rows.targets[..., rows], weights=all_rows.weights[rows], margins=margins
            ), rows.start

        actors.enqueue_by_shard("start_cache", shard_arguments)

    def set_targets(self, targets: Array) -> None:
        on_host = to_host(targets)
        self.actors.enqueue_by_shard("cache.set_targets", lambda rows: (on_host[..., rows],))

    def project_gradients(self, direction: Array) -> Array:
        return np.max(self.actors.call("cache.project_gradients", direction), axis=0)

    def update_gradients(self, update: GradientUpdate) -> GradientStats:
        largest, losses, sums, sampled = zip(*self.actors.call("update_gradients", update), strict=True)
        return GradientStats(np.max(largest, axis=0), max(losses), np.sum(sums, axis=0), np.concatenate(sampled))

    def find_leaves(self, trees: BinnedTrees, exponents: Array) -> Array:
        self.actors.enqueue("cache.find_leaves", trees, exponents)
        return np.sum(self.actors.flush(), axis=0) if len(exponents) else np.empty((0, LEAF_WORDS), np.int64)

    def count_digits(self, digits: RadixStep) -> Array:
        return np.sum(self.actors.call("cache.count_digits", digits), axis=0)

    def read_margins(self) -> Array:
        return np.concatenate(self.actors.call("read_margins"), axis=1)
