"""What a booster needs to know of its loss."""

from collections.abc import Callable
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from ..contract import Array

LEAST_AMOUNT, MOST_AMOUNT = 1e-100, 1e100  # of a target under the EXP link: the kernels' exp ends at 300


class Link(StrEnum):
    """What turns a raw prediction into a prediction, or into probabilities."""

    IDENTITY = auto()
    EXP = auto()
    SORT = auto()  # several quantiles, so that they never cross
    LOGISTIC = auto()
    HALF_LOGISTIC = auto()  # the logistic function of twice the raw prediction
    SOFTMAX = auto()

    @property
    def classifies(self) -> bool:
        return self in (Link.LOGISTIC, Link.HALF_LOGISTIC, Link.SOFTMAX)

    @property
    def logarithmic(self) -> bool:
        """Whether raw predictions are logarithms or log odds. Otherwise they are in the target's units."""
        return self not in (Link.IDENTITY, Link.SORT)


class LeafRule(Enum):
    """How a leaf's value follows from its rows. The baseline is their mean, their quantile or their median."""

    NEWTON = auto()  # minus the sum of gradients over the sum of hessians
    QUANTILE = auto()  # the quantile `alpha` of the residuals
    HUBER = auto()  # the median of the residuals, plus their clipped mean from there


class Objective(NamedTuple):
    name: str  # of its module, and of its CUDA twin
    loss: str  # the estimators' name for it
    metric: str  # the usual name of its mean over the rows
    link: Link
    update_gradients: Callable[..., None]  # the CPU's kernel: `gradient_kernel(row_terms)`
    leaf_rule: LeafRule = LeafRule.NEWTON
    # Given the loss's name, the lowest and the highest target, and theirs. It raises ValueError if it cannot take them.
    check_targets: Callable[[str, float, float, str], None] | None = None
    # Given Newton's leaf values: those of least loss, where a formula gives them. n_estimators="auto" takes these.
    line_search: Callable[[Array], Array] | None = None
    # Under the IDENTITY link, the gradient grows with the target's scale to this power, and the loss to one more.
    gradient_degree: int = 1
    parameter: str | None = None  # the estimator's parameter on which the loss depends
    # The next four matter only where a loss must report or regularise as scikit-learn's does.
    doubled: bool = False  # the loss is twice what the kernel computes
    counts_events: bool = False  # the target counts events, so that a hessian of 1 is one event
    metric_factor: float = 1.0  # the metric is this times the loss
    score_factor: float = 1.0  # and `train_score_` of scikit-learn's GradientBoosting classes this
    # `choose_objective` sets these for a fit.
    parameters: tuple[float, ...] = (0.5,)  # for each output, the value of `parameter`
    vector_leaves: bool = False  # the outputs are several targets, which share a tree. Otherwise each has its own

    @property
    def outputs(self) -> int:
        """The raw predictions of a row."""
        return len(self.parameters)

    @property
    def trees(self) -> int:
        """Of a round."""
        return 1 if self.vector_leaves else self.outputs

    @property
    def logarithmic(self) -> bool:
        return self.link.logarithmic


def check_amounts(loss: str, values: tuple[float, ...], name: str) -> None:
    for value in values:
        if not LEAST_AMOUNT <= value <= MOST_AMOUNT:
            limits = f"from {LEAST_AMOUNT:g} to {MOST_AMOUNT:g}"
            raise ValueError(f"loss={loss!r} takes {name} of sizes {limits}, but it has {value:g}; scale it")


def check_counts(loss: str, lowest: float, highest: float, name: str) -> None:
    if lowest < 0:
        raise ValueError(f"loss={loss!r} requires non-negative {name}, but it has {lowest:g}")
    check_amounts(loss, (highest or 1,), name)
