"""LambdaMART."""

import numpy as np
import pytest
from samples import fitted, numeric, small
from scipy.special import expit
from sklearn.metrics import ndcg_score

from arraytree import GradientBoostingRanker
from arraytree.devices import cpu_backend
from arraytree.train.ranking import make_queries

X, SCORE = numeric(400)
RELEVANCE = np.digitize(SCORE, [0, 1, 2]).astype(float)
QID = np.minimum(np.random.default_rng(0).geometric(0.25, 400), 14)  # from over 96 rows down to a few, interleaved


def lambdas(relevance, scores, ndcg_at):
    """Of one query, from the change in NDCG that a swap would make."""
    ranks = np.argsort(np.argsort(-scores))
    gains, discounts = 2**relevance - 1, 1 / np.log2(ranks + 2)
    ideal = np.sum(np.sort(gains)[::-1][:ndcg_at] / np.log2(np.arange(len(gains))[:ndcg_at] + 2)) or 1
    better = (gains[:, None] > gains) & (np.minimum(ranks[:, None], ranks) < ndcg_at + 20)
    lead = scores[:, None] - scores
    change = better * abs((gains[:, None] - gains) * (discounts[:, None] - discounts)) / ideal / (0.01 + abs(lead))
    pulls, bends = change * expit(-lead), change * expit(-lead) * expit(lead)
    factor = np.log2(1 + 2 * pulls.sum()) / (2 * pulls.sum() or 1)
    return factor * (pulls.sum(axis=0) - pulls.sum(axis=1)), factor * (bends.sum(axis=0) + bends.sum(axis=1))


def test_the_gradients_are_the_oracles():
    scores = X[:, 2].astype(float)
    terms = cpu_backend(2).lambda_terms(make_queries(RELEVANCE, QID, None, np.arange(0), 5), scores)
    for query in np.unique(QID):
        own = query == QID
        np.testing.assert_allclose(terms[:2, own], lambdas(RELEVANCE[own], scores[own], 5), atol=1e-11)


@pytest.mark.parametrize("rounds", [1, 9])
def test_the_score_is_scikit_learns_ndcg_with_ties_shared(rounds):
    model = small(GradientBoostingRanker, rounds, ndcg_at=3, max_depth=2, early_stopping=False)
    model.fit(X, RELEVANCE, qid=QID, X_val=X[::-1], y_val=RELEVANCE[::-1], qid_val=QID[::-1].astype(str))
    scores, queries = model.predict(X), [query == QID for query in np.unique(QID)]
    each = [ndcg_score([2 ** RELEVANCE[own] - 1], [scores[own]], k=3) if RELEVANCE[own].any() else 1 for own in queries]
    assert model.score(X, RELEVANCE, qid=QID) == pytest.approx(np.mean(each))
    assert (model.train_score_[-1], model.validation_score_[-1]) == pytest.approx([1 - np.mean(each)] * 2)


def test_every_device_gives_the_same_ranker(device):
    model = small(GradientBoostingRanker, 3, max_depth=3, max_bins=20, early_stopping=True, grow_policy="mixed")
    fitted(model, device, X, RELEVANCE, QID % 3 + 1, qid=QID)


def test_whole_queries_are_held_out():
    """A query of nothing but misleading rows would score 0 or 1 alone, where some of its rows could score between."""
    qid, relevance = np.arange(400) // 2, np.arange(400) % 2
    column = (relevance ^ (qid % 5 == 0))[:, None]
    model = small(GradientBoostingRanker, 1, ndcg_at=1, early_stopping=True, validation_fraction=0.25)
    model.fit(column, relevance, qid=qid)
    assert 50 * model.validation_score_[0] + 150 * model.train_score_[0] == pytest.approx(40)


def test_rows_that_are_sorted_by_relevance_teach_as_much():
    X, score = numeric(2_000)
    relevance, qid = np.digitize(score, [0, 1, 2]), np.arange(2_000) % 100
    order = np.lexsort((-relevance, qid))
    model = GradientBoostingRanker(random_state=0).fit(
        X[order][:1_500], relevance[order][:1_500], qid=qid[order][:1_500]
    )
    assert model.score(X[order][1_500:], relevance[order][1_500:], qid=qid[order][1_500:]) > 0.9


@pytest.mark.parametrize(
    ("y", "qid", "message"),
    [
        (RELEVANCE, None, "pass qid="),
        (RELEVANCE, QID[1:], "qid has 399"),
        (RELEVANCE, np.where(QID == 3, np.nan, QID), "qid has a missing value"),
        (RELEVANCE - 1, QID, "from 0 to 31, but it has -1"),
        (SCORE, QID, "whole numbers"),
    ],
)
def test_wrong_input(y, qid, message):
    with pytest.raises(ValueError, match=message):
        small(GradientBoostingRanker).fit(X, y, qid=qid)
