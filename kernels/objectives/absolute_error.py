"""The absolute error, for the median: twice the pinball loss at one half."""

from . import quantile

OBJECTIVE = quantile.OBJECTIVE._replace(
    name="absolute_error",
    loss="absolute_error",
    metric="mean absolute error",
    takes_alpha=False,
    doubled=True,
    alpha=0.5,
)
