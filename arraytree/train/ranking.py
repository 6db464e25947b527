"""Learning to rank: a dataset's queries, LambdaMART's terms for them, and their NDCG."""

import math

import numpy as np

from ..data.dataset import Dataset
from ..kernels.arithmetic import LOG_2, log_of_array
from ..kernels.arrays import to_host
from ..kernels.contract import MAX_QUERY_ROWS, Array, Backend, Queries

MAX_RELEVANCE = 31
EXTRA_RANKS = 20  # pairs are trained so far below the ranks that NDCG counts, since their rows may yet rise


def _check(relevance: Array, sizes: Array) -> None:
    if (wrong := (relevance != np.floor(relevance)) | (relevance < 0) | (relevance > MAX_RELEVANCE)).any():
        raise ValueError(
            f"a ranker's y is relevance, in whole numbers from 0 to {MAX_RELEVANCE}, but it has "
            f"{relevance[wrong][0]:g}; convert it to relevance grades"
        )
    if sizes.max() > MAX_QUERY_ROWS:
        raise ValueError(
            f"a query has {sizes.max():,} rows, and the limit is {MAX_QUERY_ROWS:,}; keep its best candidates"
        )


def make_queries(relevance: Array, qid: Array, weights: Array | None, held_out: Array, ndcg_at: int) -> Queries:
    """The weighted mean of the losses is 1 - the mean NDCG, over the held-out rows and over the others.

    A query counts there by the mean of its rows' weights. All arrays are on the host.
    """
    _, numbers, sizes = np.unique(qid, return_inverse=True, return_counts=True)
    _check(relevance, sizes)
    starts, weights = np.r_[0, np.cumsum(sizes)], np.ones(len(qid)) if weights is None else weights / weights.max()
    # Tables are often sorted by relevance, which equal scores must not follow.
    shuffled = np.random.RandomState(0).permutation(len(qid))
    rows = shuffled[np.argsort(numbers[shuffled], kind="stable")]
    gains, discounts = np.ldexp(1.0, relevance.astype(np.int32)) - 1, LOG_2 / log_of_array(np.arange(sizes.max()) + 2.0)
    ideal_order, ranks = (
        np.argsort(numbers * (MAX_RELEVANCE + 1) - relevance),
        np.arange(len(qid)) - starts[:-1].repeat(sizes),
    )
    ideal = np.bincount(numbers[ideal_order], gains[ideal_order] * discounts[ranks] * (ranks < ndcg_at))
    totals, loss_scales, held = (
        np.bincount(numbers, weights),
        1.0 / sizes,
        np.isin(np.arange(len(sizes)), numbers[held_out]),
    )
    for part in (held, ~held):
        loss_scales[part] *= math.fsum(totals[part]) / (math.fsum(totals[part] / sizes[part]) or 1.0)
    gains = gains[rows] / np.where(ideal > 0, ideal, 1.0).repeat(sizes)
    top = min(ndcg_at, MAX_QUERY_ROWS)
    return Queries(starts, rows, gains, loss_scales, discounts, top, top + EXTRA_RANKS)


class LambdaTerms:
    """On a cluster the client finds them, since a query's rows may lie on several workers."""

    def __init__(self, ndcg_at: int, dataset: Dataset, held_out: Array, backend: Backend) -> None:
        assert dataset.queries is not None
        queries = make_queries(to_host(dataset.targets), dataset.queries, to_host(dataset.weights), held_out, ndcg_at)
        self.backend, self.queries = backend.local, backend.local.place(queries)

    def __call__(self, raw: Array) -> Array:
        return self.backend.lambda_terms(self.queries, raw[0])
