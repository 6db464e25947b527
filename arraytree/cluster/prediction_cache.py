"""A booster's PredictionCache over shards. Every result is a sum of integers or a maximum, so shards cannot show."""

import numpy as np

from ..kernels.contract import Array, BinnedTrees, BoostingRows, Digits, Gradients, GradientStats, GradientUpdate
from ..kernels.plan import LEAF_WORDS, count_shift
from .team import Team


class ClusterPredictionCache:
    def __init__(self, team: Team, given: BoostingRows) -> None:
        self.team, self.gradients = team, Gradients(np.empty(0), np.empty(0), 1, count_shift(given.table.rows))

        def share(rows: slice) -> tuple[BoostingRows, int]:
            margins = None if given.margins is None else given.margins[rows]
            return given._replace(targets=given.targets[rows], weights=given.weights[rows], margins=margins), rows.start

        team.later_by_rows("start_cache", share)

    def update_gradients(self, update: GradientUpdate) -> GradientStats:
        largest, losses, sums, sampled = zip(*self.team.now("update_gradients", update), strict=True)
        return GradientStats(np.max(largest, axis=0), max(losses), np.sum(sums, axis=0), np.concatenate(sampled))

    def find_leaves(self, trees: BinnedTrees, exponents: Array) -> Array:
        self.team.later("cache.find_leaves", trees, exponents)
        return np.sum(self.team.trip(), axis=0) if len(exponents) else np.empty((0, LEAF_WORDS), np.int64)

    def count_digits(self, digits: Digits) -> Array:
        return np.sum(self.team.now("cache.count_digits", digits), axis=0)

    def fetch(self) -> Array:
        return np.concatenate(self.team.now("cache.fetch"))
