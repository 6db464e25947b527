"""The CPU's implementation of the Device protocol."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Self, cast

import numpy as np

from .. import threads
from ..contract import (
    Array,
    BinnedTable,
    BoostingRows,
    Edges,
    Grower,
    Item,
    Job,
    Layout,
    LeafSamples,
    MetricRows,
    PackedForest,
    Placed,
    PredictionCache,
    Queries,
    Result,
    Router,
    Sampling,
    Table,
    sparse_matrix_of,
)
from ..host.sparse_bins import bin_sparse, take_sparse_rows
from . import binning, deep, predict, route, sample, shallow
from .grower import CpuGrower
from .lambdarank import lambda_terms
from .leaf_quantiles import leaf_quantiles
from .metrics import metric_terms
from .prediction_cache import CpuPredictionCache
from .records import Tuning
from .shard import CpuShard
from .team import Team, usable_cores
from .tile import Tile


class CpuBackend:
    name = "cpu"
    tuning = Tuning()
    frees_the_host = False

    def __init__(self, thread_count: int) -> None:
        self.threads = self.batch_multiple = thread_count

    @property
    def local(self) -> Self:
        return self

    @cached_property
    def _team(self) -> Team:
        """More members than cores would only take turns."""
        return Team(self.threads if self.tuning.beyond_cores else min(self.threads, usable_cores()))

    @contextmanager
    def session(self, release_memory: bool) -> Iterator[None]:
        try:
            yield
        finally:
            if release_memory and (team := self.__dict__.pop("_team", None)):
                team.dismiss()

    def batch_bytes(self) -> int:
        return self.tuning.thread_bytes * self.threads

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return threads.run(function, items, self.threads)

    def rare_values(self, tile: Array, bounds: Array, known: Edges) -> list[Array]:
        return binning.rare_values(tile, bounds, known)

    def bin(self, table: Table, edges: Edges) -> BinnedTable:
        matrix = sparse_matrix_of(table)
        if matrix is not None and matrix.nnz * self.tuning.sparse_ratio < math.prod(table.shape):
            return bin_sparse(matrix.tocsc(), edges, self.threads)
        return binning.bin_table(table, edges, self.threads)

    def hold(self, table: BinnedTable) -> BinnedTable:
        return table if table.sparse else binning.in_both_layouts(table, self.threads)

    def take(self, table: BinnedTable, rows: Array) -> BinnedTable:
        return take_sparse_rows(table, rows) if table.sparse else self.hold(table.take_rows(rows))

    def map_bins(self, table: BinnedTable, function: Callable[[Array], Result]) -> list[Result]:
        return self.map(lambda bins: function(bins[:, : table.columns]), table.chunks())

    def shard(self, job: Job) -> CpuShard:
        return CpuShard(job, self.threads, self.tuning, self._team)

    def grower(self, job: Job, cache: PredictionCache | None = None) -> Grower:
        return CpuGrower(job, self.threads, self.tuning, self._team)

    def prediction_cache(self, rows: BoostingRows) -> PredictionCache:
        return CpuPredictionCache(rows, self._team, self.tuning)

    def draw_counts(self, sampling: Sampling, seeds: Array) -> Array:
        return sample.draw_counts(sample.make_sampler(sampling, self.threads), seeds, self.threads)[0]

    def place(self, record: Placed) -> Placed:
        if not isinstance(record, PackedForest):
            return record
        placed = shallow.CpuForest(*record)
        placed.level_rules = self.tuning.level_rules
        return cast(Placed, placed)

    def predict(self, forest: Layout, table: Table, skip: Array | None = None) -> Array:
        sums = np.zeros((table.shape[0], forest.slots))
        if isinstance(forest, Router):
            self._by_tiles(forest, table, lambda tile, rows: route.predict_tile(tile, forest, sums[rows]))
            return sums
        cached = forest if skip is None and isinstance(forest, shallow.CpuForest) else None
        if cached and not cached.repays_ranking(len(sums), self.tuning.ranked_rows):
            cached = None
        if cached and (ranked := cached.ranked):
            self._by_tiles(
                forest, table, lambda tile, rows: shallow.predict_tile(tile, ranked, forest.nodes, sums[rows])
            )
        elif cached and deep.suits(table, forest) and (small := cached.deep):
            step = self.tuning.predict_rows * deep.TILE_COLUMNS // min(table.shape[1], deep.TILE_COLUMNS)
            self._by_tiles(forest, table, lambda tile, rows: deep.predict_tile(tile, small, forest, sums[rows]), step)
        else:
            trees = forest.nodes, forest.roots, forest.categories, predict.NO_SKIPS if skip is None else skip
            self._by_tiles(
                forest,
                table,
                lambda tile, rows: predict.walk_tile(tile, *trees, rows.start, sums[rows], predict.NO_LEAVES),
            )
        return sums

    def apply(self, forest: Layout, table: Table) -> Array:
        leaves = np.empty((table.shape[0], forest.trees), np.int64)
        if isinstance(forest, Router):
            self._by_tiles(forest, table, lambda tile, rows: route.apply_tile(tile, forest, leaves[rows]))
            return leaves
        trees = forest.nodes, forest.roots, forest.categories, predict.NO_SKIPS
        self._by_tiles(
            forest, table, lambda tile, rows: predict.walk_tile(tile, *trees, rows.start, predict.NO_SUMS, leaves[rows])
        )
        return leaves

    def leaf_quantiles(self, samples: LeafSamples, leaves: Array, masses: Array) -> Array:
        return leaf_quantiles(samples, leaves, masses, self.threads)

    def metric_terms(self, rows: MetricRows, raw: Array) -> Array:
        return metric_terms(rows, raw, self.threads)

    def lambda_terms(self, queries: Queries, scores: Array) -> Array:
        return lambda_terms(queries, scores, self.threads, self.tuning)

    def find_leaf_indices(self, router: Router, table: Table) -> list[Array]:
        """Each row, node and fraction at which `predict` adds a value, in the order of rows."""
        found = self._by_tiles(router, table, lambda tile, rows: route.list_leaves(tile, router, rows.start))
        return [np.concatenate(arrays) for arrays in zip(*found, strict=True)]

    def _by_tiles(
        self, forest: Layout, table: Table, call: Callable[[Tile, slice], Result], step: int = 0
    ) -> list[Result]:
        return predict.by_tiles(table, forest.trees, call, step or self.tuning.predict_rows, self.threads)
