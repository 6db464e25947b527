"""What a booster's tree contributes to the booster's prediction, so that the tree can be read on its own."""

from typing import Any, NamedTuple

from ..kernels.contract import Array


class Contribution(NamedTuple):
    """A leaf adds its value times `rate` to one of the booster's raw predictions."""

    rate: float
    logarithmic: bool  # whether the raw prediction is a logarithm or a log odds
    classes: Array | None
    output: int  # the tree's place in its round


def note_contributions(rounds: list[list[Any]], rates: list[float], logarithmic: bool, classes: Array | None) -> None:
    """Tell each tree estimator of these rounds what it contributes."""
    for estimators, rate in zip(rounds, rates, strict=False):
        for output, estimator in enumerate(estimators):
            estimator._contribution = Contribution(rate, logarithmic, classes, output)
