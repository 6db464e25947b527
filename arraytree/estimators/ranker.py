"""Learning to rank."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

from ..data.row_values import RowValues
from ..data.targets import read_numbers, read_queries, read_weights
from ..devices import cpu_backend
from ..kernels.contract import Array
from ..kernels.objectives import RANKING_LOSS
from ..train.config import MakeTerms
from ..train.metrics import mean_ndcg
from ..train.ranking import LambdaTerms
from .allowed import AllowedValues, or_auto
from .booster import FitArguments
from .gradient_boosting import GradientBoosting
from .sources import batchwise

LEAST_COLUMNS = 32  # a tree draws half the columns, as ranking features mostly overlap; but no fewer than these
_NO_QID = "a ranker needs the query of each row: pass qid=, and for validation sets qid_eval_set= or qid_val="


class GradientBoostingRanker(GradientBoosting):
    """Gradient-boosted trees for learning to rank (LambdaMART), which order the rows of each query.

    Examples
    --------
    >>> import arraytree
    >>> X, relevance, qid = [[0.1], [0.5], [0.9]] * 20, [0, 1, 2] * 20, sorted(list(range(20)) * 3)
    >>> model = arraytree.GradientBoostingRanker(n_estimators=10, random_state=0).fit(X, relevance, qid=qid)
    >>> model.predict([[0.5], [0.1], [0.9]]).argsort()[::-1]
    array([2, 0, 1])
    """

    _classification, _losses = False, (RANKING_LOSS,)
    # The parameters of the other boosters that it does not take.
    loss, scoring, criterion, init, class_weight = RANKING_LOSS, "loss", "deprecated", None, None
    _allowed: ClassVar[AllowedValues] = GradientBoosting._allowed | or_auto(["colsample_bytree"])

    def __init__(
        self,
        *,
        ndcg_at: int = 10,
        learning_rate: float | str = "auto",
        n_estimators: int | str = "auto",
        subsample: float = 1.0,
        min_samples_split: float = 2,
        min_samples_leaf: float | str = "auto",
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | str | None = "auto",
        min_impurity_decrease: float = 0.0,
        random_state: Any = None,
        max_features: float | str | None = None,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 0.0,
        grow_policy: str = "auto",
        path_smooth: float | str = "auto",
        random_strength: float | str = "auto",
        min_child_weight: float = 1e-3,
        l2_regularization: float = 1.0,
        l1_regularization: float = 0.0,
        colsample_bytree: float | str = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        early_stopping: bool | str = "auto",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        monitor: Any = None,
        *,
        qid: Any = None,
        offset: Any = None,
        eval_set: Any = None,
        eval_metric: Any = None,
        sample_weight_eval_set: Any = None,
        offset_eval_set: Any = None,
        qid_eval_set: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        qid_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Train the ranker on the relevance `y` of each row to its query `qid`."""
        given = FitArguments.read(locals())
        if qid is None or any(own.values.qid is None for own in given.eval_sets.values()):
            raise ValueError(_NO_QID)
        return self._fit(given)

    def _share_of_columns(self, columns: int) -> float:
        auto = isinstance(self.colsample_bytree, str)
        return min(max(0.5, LEAST_COLUMNS / columns), 1.0) if auto else float(self.colsample_bytree)

    def _make_terms(self, y: Any) -> MakeTerms:
        return partial(LambdaTerms, int(self.ndcg_at))

    @batchwise
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Predict the score by which each row is ranked."""
        return self._from_raw(X, offset, self._linked)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """Iterate over the ranking scores after each round."""
        return self._staged(X, offset, self._linked)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None, offset: Any = None) -> float:
        """Return the NDCG of the ranking that the model gives X."""
        if qid is None:
            raise ValueError(_NO_QID)
        given, scores = self._scored(X, RowValues(y, sample_weight, offset, qid))
        relevance, queries = read_numbers(given.y, len(scores)), read_queries(given.qid, len(scores))
        weights = read_weights(given.sample_weight, len(scores))
        return mean_ndcg(relevance, queries, weights, int(self.ndcg_at), cpu_backend(self.n_jobs))(scores)
