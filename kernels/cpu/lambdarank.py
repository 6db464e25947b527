"""LambdaMART's gradients for NDCG, a query at a time.

A pair of rows of unequal relevance has a logistic loss, weighted by the change in NDCG if they swapped ranks. As in
LightGBM, that weight is divided by the distance between their scores, and a query whose gradients total t is scaled
by log2(1 + t) / t, so that long queries do not drown out the others. A row's sums go in the order of the ranks.
"""

from typing import NamedTuple

import numpy as np

from .. import threads
from ..arithmetic import exp, log2, sort_key
from ..contract import LEAST_DISTANCE, Array, Queries
from ..intrinsics import keep_scalar, pointers
from ..jit import inline, kernel
from .categories import POSITION, CategoryOrder, make_category_order, rank_bins
from .records import Tuning

TASK_ROWS = 2_048  # fewer do not repay waking a thread
LONGEST_TASK = 1 << 18


class RankedRows(NamedTuple):
    """float64 each, by rank."""

    scores: Array
    odds: Array  # exp of the score less the highest
    gains: Array
    gradients: Array
    hessians: Array
    pulls: Array  # the sizes of the gradients of its pairs with higher rows
    pair_gradients: Array  # of its pair with the higher row at hand
    pair_hessians: Array


@inline
def ndcg_of(queries: Queries, order: CategoryOrder, own: RankedRows, count: int) -> float:
    """Rows of equal scores share their gains. It is 1 for a query with nothing relevant."""
    dcg, first, relevant = 0.0, 0, False
    while first < min(count, queries.ndcg_at):
        stop, gains, discounts, key = first, 0.0, 0.0, order.keys[order.ranked[first]] | POSITION
        while stop < count and order.keys[order.ranked[stop]] <= key:
            gains += own.gains[stop]
            discounts += queries.discounts[stop] if stop < queries.ndcg_at else 0.0
            stop += 1
        dcg, first = dcg + gains * discounts / float(stop - first), stop
    for rank in range(count):
        relevant |= own.gains[rank] > 0.0
    return dcg if relevant else 1.0


@inline
def add_pairs(queries: Queries, own: RankedRows, high: int, count: int, spread: bool) -> None:
    """Those of one row with all that rank lower. The first loop vectorises."""
    score, odds, gain, discount = own.scores[high], own.odds[high], own.gains[high], queries.discounts[high]
    for low in range(high + 1, count):
        lead, distance = gain - own.gains[low], LEAST_DISTANCE + abs(score - own.scores[low]) if spread else 1.0
        wrong = (own.odds[low] if lead > 0.0 else odds) / ((odds + own.odds[low]) * distance)
        gradient = lead * (discount - queries.discounts[low]) * wrong
        own.pair_gradients[low], own.pair_hessians[low] = gradient, abs(gradient) * max(1.0 - wrong * distance, 0.0)
    gradient, hessian = own.gradients[high], own.hessians[high]
    for low in range(high + 1, count):
        keep_scalar()
        gradient, hessian = gradient - own.pair_gradients[low], hessian + own.pair_hessians[low]
        own.gradients[low] += own.pair_gradients[low]
        own.hessians[low] += own.pair_hessians[low]
        own.pulls[low] += abs(own.pair_gradients[low])
    own.gradients[high], own.hessians[high] = gradient, hessian


@kernel
def fill_terms(
    whole: tuple[Queries, CategoryOrder, RankedRows], first: int, stop: int, scores: Array, terms: Array
) -> None:
    """Fill in terms [3, rows] for the rows of queries first:stop."""
    queries, order, own = pointers(whole[0]), pointers(whole[1]), pointers(whole[2])
    for query in range(first, stop):
        start, count = queries.starts[query], queries.starts[query + 1] - queries.starts[query]
        for j in range(count):
            keep_scalar()
            order.keys[j] = (sort_key(0.0 - scores[queries.rows[start + j]]) & ~POSITION) | j
        rank_bins(order, count)
        for rank in range(count):
            keep_scalar()
            at = start + order.ranked[rank]
            own.scores[rank], own.gains[rank] = scores[queries.rows[at]], queries.gains[at]
        for rank in range(count):
            own.odds[rank] = exp(own.scores[rank] - own.scores[0])
            own.gradients[rank] = own.hessians[rank] = own.pulls[rank] = 0.0
        for high in range(min(count, queries.truncation)):
            add_pairs(queries, own, high, count, own.scores[0] != own.scores[count - 1])
        total = 0.0
        for rank in range(count):
            keep_scalar()
            total += 2.0 * own.pulls[rank]
        factor = log2(1.0 + total) / total if total > 0.0 else 0.0
        loss = queries.loss_scales[query] * (1.0 - ndcg_of(queries, order, own, count))
        for rank in range(count):
            keep_scalar()
            row = queries.rows[start + order.ranked[rank]]
            terms[0, row], terms[1, row], terms[2, row] = (
                factor * own.gradients[rank],
                factor * own.hessians[rank],
                loss,
            )


def lambda_terms(queries: Queries, scores: Array, thread_count: int, tuning: Tuning) -> Array:
    terms, longest = np.empty((3, len(scores))), len(queries.discounts)

    def fill(rows: slice) -> None:
        first, stop = np.searchsorted(queries.starts, [rows.start, rows.stop])
        scratch = make_category_order(longest, tuning), RankedRows(*np.empty((len(RankedRows._fields), longest)))
        fill_terms((queries, *scratch), first, stop, scores, terms)

    threads.run(fill, threads.tapered(len(scores), thread_count, TASK_ROWS, LONGEST_TASK), thread_count)
    return terms
