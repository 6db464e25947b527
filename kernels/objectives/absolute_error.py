"""The absolute error, for the median: twice the pinball loss at one half."""

from . import quantile

OBJECTIVE = quantile.OBJECTIVE._replace(
    name="absolute_error",
    loss="absolute_error",
    metric="mean absolute error",
    parameter=None,
    doubled=True,
)
