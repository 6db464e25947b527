"""The fitted model: what predicting, the model file, SHAP values, drawings and the exports see."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from ..data.schema import Schema, TargetLayout
from ..kernels.contract import Array, Device, Layout, LeafSamples
from ..kernels.host.pack import pack_forest
from ..kernels.objectives import choose_objective
from ..kernels.objectives.objective import Link, Objective
from ..pickling import pickle_as
from .average import LeafRange
from .quantiles import TrainingLeaves
from .router import lay_out
from .tree import Tree

TREE, FOREST, BOOSTER = "tree", "forest", "booster"


class Membership(NamedTuple):
    """What one tree of a forest or a booster needs from its ensemble, so that it can be read on its own."""

    classes: Array | None
    rate: float | None = None  # a booster's leaf adds its value times this to a raw prediction
    logarithmic: bool = False  # whether the raw prediction is a logarithm or a log odds
    output: int = 0  # which of the booster's raw predictions it adds to
    quantile: float | None = None  # that output's, if the booster has several
    halved: bool = False  # whether the raw prediction is half the log odds


@dataclass(eq=False)
class Ensemble:
    """A single tree, a forest or a booster.

    A forest predicts the mean of its trees. A booster has a tree for each output in each round, or one for all of
    several targets. Its raw prediction is the baseline plus the leaf values times their rounds' rates, plus any offset,
    and the link turns that into the prediction.
    """

    kind: str
    name: str  # of the estimator, for messages and exports
    schema: Schema
    classes: Array | None  # with several targets, those of one after another
    trees: list[Tree]
    seeds: list[int] = field(default_factory=list)  # for each tree of a forest or a booster
    membership: Membership | None = None
    several: TargetLayout | None = None
    training_leaves: TrainingLeaves | None = None  # of a quantile forest
    # The fields below are for boosters only.
    loss: str = ""
    baseline: Array = field(default_factory=lambda: np.zeros(1))  # [outputs]
    learning_rates: list[float] = field(default_factory=list)  # for each round
    history: dict[str, Array] = field(default_factory=dict)  # by set of rows: scores of the baseline and of each round
    metric: str | None = None  # that those scores are in, if it is known
    # By validation set and metric: a value for each round that was run, even those that early stopping dropped.
    evals_result: dict[str, dict[str, Array]] = field(default_factory=dict)
    early_stopping: bool = False
    recipe: dict[str, Any] = field(default_factory=dict)  # the parameters that may be "auto", as they were last used
    quantiles: list[float] = field(default_factory=list)  # if it predicts a list of them
    takes_offset: bool = False  # it was fitted with one, and needs one to predict
    init: Any = None  # a fitted estimator, whose raw predictions are added like an offset

    @property
    def outputs(self) -> int:
        """How many sums a row's leaves add to: a booster's raw predictions, the classes, or 1."""
        return len(self.baseline) if self.kind == BOOSTER else self.trees[0].slots

    @property
    def targets(self) -> int:
        return len(self.several.slots) if self.several else 1

    @property
    def classes_by_target(self) -> list[Any]:
        """None for each in regression."""
        if self.classes is None:
            return [None] * self.targets
        return self.several.split(self.classes) if self.several else [self.classes]

    @property
    def trees_per_round(self) -> int:
        return 1 if self.several else len(self.baseline)

    @property
    def rounds(self) -> int:
        return len(self.trees) // self.trees_per_round

    @property
    def objective(self) -> Objective:
        """A booster's, but without its parameter."""
        classes = 0 if self.classes is None else len(self.classes)
        return choose_objective(self.loss, classes, self.targets, self.quantiles or 0.5)

    @cached_property
    def link(self) -> Link:
        return self.objective.link if self.kind == BOOSTER else Link.IDENTITY

    @property
    def output_labels(self) -> list[str]:
        """What tells a regressor's predictions apart, if they are columns."""
        return self.several.labels if self.several else [f"{quantile:.15g}" for quantile in self.quantiles]

    @property
    def tree_rates(self) -> list[float]:
        """A booster's learning rate for each tree."""
        return np.repeat(self.learning_rates[: self.rounds], self.trees_per_round).tolist()

    def require_sum_of_trees(self, what: str) -> None:
        """For `what`, which sees only the trees' leaf values."""
        if self.training_leaves:
            raise ValueError(
                f"{what} cannot represent a quantile forest, whose predictions are not a sum over its trees; use "
                "GradientBoostingRegressor with loss='quantile'"
            )
        self.require_no_init(what)

    def require_no_init(self, what: str) -> None:
        if self.init is not None:
            raise ValueError(
                f"{what} cannot include the {type(self.init).__name__} that was given as init; fit with its raw "
                "predictions as offset instead"
            )

    def add_round(self, trees: list[Tree], seed: int, rate: float) -> None:
        """Only for a booster that is being trained, and has not predicted."""
        self.trees += trees
        self.seeds += [seed] * len(trees)
        self.learning_rates.append(rate)

    def truncated(self, count: int) -> "Ensemble":
        trees = count * self.trees_per_round
        history = {name: scores[: count + 1] for name, scores in self.history.items()}
        return replace(
            self,
            trees=self.trees[:trees],
            seeds=self.seeds[:trees],
            learning_rates=self.learning_rates[:count],
            history=history,
        )

    def with_trees(self, trees: list[Tree], seeds: list[int], check: Callable[[], None]) -> "Ensemble":
        """The model with trees that a user has put in, once they pass the check. The last such model is cached."""
        for known in (self, self.__dict__.get("_edited")):
            if known and known.trees == trees:
                return known
        check()
        if self.training_leaves:
            raise ValueError(
                "a quantile forest's trees cannot be changed, since it keeps the training rows of their leaves"
            )
        edited = replace(self, trees=trees, seeds=seeds)
        if self.kind == BOOSTER:
            edited = edited.truncated(edited.rounds)
        self.__dict__["_edited"] = edited
        return edited

    def member(self, number: int, name: str) -> "Ensemble":
        """One of the trees alone. As in scikit-learn, a forest's tree predicts class indices."""
        classes, membership = None, Membership(self.classes)
        if self.kind == BOOSTER:
            round_number, output = divmod(number, self.trees_per_round)
            rate, quantile = self.learning_rates[round_number], self.quantiles[output] if self.quantiles else None
            halved = self.link == Link.HALF_LOGISTIC
            membership = Membership(self.classes, rate, self.link.logarithmic, output, quantile, halved)
        elif self.classes is not None:
            classes = np.concatenate([np.arange(len(own), dtype=np.float64) for own in self.classes_by_target])
        return Ensemble(TREE, name, self.schema, classes, [self.trees[number]], [], membership, self.several)

    @cached_property
    def leaf_range(self) -> LeafRange:
        """The range of a regression forest's leaf values."""
        return LeafRange.of(self.trees)

    def layout(self, backend: Device) -> Layout:
        """The trees laid out for this back end to predict from. The last layout is cached."""
        last = self.__dict__.get("_layout")
        if last is None or last[0] != backend.name:
            last = self.__dict__["_layout"] = backend.name, self._lay_out(backend)
        return last[1]

    def leaf_samples(self, backend: Device) -> LeafSamples:
        """The same for a quantile forest's training rows."""
        assert self.training_leaves
        last = self.__dict__.get("_leaf_samples")
        if last is None or last[0] != backend.name:
            last = self.__dict__["_leaf_samples"] = backend.name, self.training_leaves.by_leaf(self.trees, backend)
        return last[1]

    def _lay_out(self, backend: Device) -> Layout:
        if self.kind == BOOSTER:
            rates = self.tree_rates
        elif self.kind == FOREST and self.classes is None:
            rates = [self.leaf_range.factor] * len(self.trees)
        else:
            return lay_out(self.trees, backend)
        return backend.place(pack_forest([tree.arrays for tree in self.trees], self.outputs, rates, backend))

    def importances(self, backend: Device) -> Array:
        """Each column's share of a booster's gain, or of the drop in impurity averaged over the trees that split."""
        if self.kind == BOOSTER:
            total = self._total_gains()
        else:
            total = np.sum(backend.map(Tree.compute_feature_importances, self.trees), axis=0)
        return total / total.sum() if total.any() else total

    def _total_gains(self) -> Array:
        """Each column's total gain, at a scale at which no square overflows."""
        weights = np.array([tree.arrays.leaf_weights.sum() for tree in self.trees])
        exponent = int(np.frexp(max(np.abs(tree.arrays.leaf_means).max() for tree in self.trees))[1])
        total = np.zeros(len(self.schema.kinds))
        for fraction, tree in zip(weights / weights.max(), self.trees, strict=True):
            scaled = tree.with_arrays(tree.arrays._replace(leaf_means=np.ldexp(tree.arrays.leaf_means, -exponent)))
            total += fraction * scaled.compute_feature_importances(normalize=False)
        return total


@runtime_checkable
class HoldsEnsemble(Protocol):
    """An estimator, as the public functions that explain or export one see it."""

    _kind: ClassVar[str]
    n_jobs: int | None

    def _ensemble(self) -> Ensemble:
        """Raises NotFittedError before a fit."""


pickle_as("ensemble", Ensemble, (entry.name for entry in fields(Ensemble)))
pickle_as("membership", Membership, Membership._fields)
