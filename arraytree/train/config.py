"""What training needs of an estimator's parameters. A field that has a parameter's name has its meaning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearn.utils import check_random_state

from ..data.dataset import Dataset
from ..kernels.contract import Array, Backend, Interactions
from ..kernels.objectives.objective import Objective
from ..model.ensemble import Ensemble
from .holdout import RowGroups
from .recipe import Recipe

ReportGroups = Callable[[RowGroups], None]  # it is told, once the rows are binned, which are copies or in time order
# From the [outputs, rows] raw predictions of some rows, the targets of the `precomputed` objective.
LossTerms = Callable[[Array], Array]
MakeTerms = Callable[[Dataset, Array, Backend], LossTerms]  # for a dataset, of which these rows are held out


@dataclass(frozen=True)
class TreeConfig:
    """How a single tree, or each tree of a forest, is grown and pruned."""

    impurity: str  # "gini", "entropy", "squared_error", "poisson" or "absolute_error"
    gain_ratio: bool
    random_cuts: bool
    in_forest: bool
    categorical_split: str
    max_features: float | str | None
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    min_impurity_split: float | None
    min_loss_decrease: float
    min_gain: float
    monotonic_cst: Any
    ccp_alpha: float | str
    ccp_risk: str
    verbose: int
    report_groups: ReportGroups | None


class ForestConfig(NamedTuple):
    tree: TreeConfig
    seeds: Array  # one for each tree to grow
    bootstrap: bool
    max_samples: float | None
    quantiles: bool  # keep the leaves of the training rows


class ValidationSet(NamedTuple):
    dataset: Dataset  # whose weights include the class weights
    X: Any  # as a scorer gets these rows
    sample_weight: Array | None  # the weights that a metric takes


# A metric's value on one set, from its [outputs, rows] raw predictions. The second argument makes the model so far.
Measure = Callable[[Array, Callable[[], Ensemble]], float]


class Metric(NamedTuple):
    """An evaluation metric."""

    name: str
    prepare: Callable[[ValidationSet, Backend], Measure] | None  # None for the loss, which the gradient kernel sums
    sign: int = 1  # 1 if higher is better, -1 if lower is, and 0 if that is not known


LOSS = Metric("loss", None, -1)


class Evaluation(NamedTuple):
    """How a booster's rounds are scored."""

    metrics: list[Metric]  # the first decides early stopping
    X: Any  # the training rows, as the user gave them
    scores_training_rows: bool  # by the first metric, even where there is a validation set


class RoundSeeds:
    """A seed for each round, drawn when it is first needed. The trials and the final fit get the same ones."""

    def __init__(self, random_state: Any) -> None:
        self._random = check_random_state(random_state)
        self._drawn: list[int] = []

    def __getitem__(self, round_number: int) -> int:
        while len(self._drawn) <= round_number:
            self._drawn.append(int(self._random.randint(2**31 - 1)))
        return self._drawn[round_number]


@dataclass(frozen=True)
class BoostConfig:
    objective: Objective
    make_terms: MakeTerms | None  # for a precomputed objective
    n_estimators: int | str
    early_stopping: bool
    choose_by_trials: bool  # for n_estimators="auto" without early stopping
    validation_fraction: float | None
    n_iter_no_change: int | None
    tol: float
    relative_tol: bool  # `tol` shrinks with a first loss under 1, so that a tiny target does not stop early
    score_factor: float  # a score in the model's history is this times the mean loss
    evaluation: Evaluation
    monitor: Callable[[Ensemble], bool] | None  # it is given the model after each round, and ends the fit by True
    seeds: RoundSeeds
    init: Any  # None, "zero", or a fitted estimator whose raw predictions are among the offsets
    takes_offset: bool  # the user gave one
    given: dict[str, Any]  # those fields of the recipe that the user has set
    recipe: Recipe  # at first the plain one
    subsample: float
    colsample_bytree: float
    columns_per_node: int
    max_leaf_nodes: int | None
    min_samples_split: float
    min_child_weight: float
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    l1_regularization: float
    l2_regularization: float
    monotonic_cst: Any
    interactions: Interactions | None
    verbose: int
    report_groups: ReportGroups | None
