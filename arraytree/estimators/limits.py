"""Saying at once that a fit cannot end. docs/limits.md states the limits."""

from ..kernels.contract import MAX_COLUMNS, MAX_ROWS, Array
from ..kernels.warning import warn
from ..machine import require_memory

MANY_CLASSES = 2_000
MOST_STEPS = 2**36  # a minute or two on one core
LEAST_TREE_BYTES = 2_000  # a lone leaf's arrays, and the estimator around them


def check_shape(rows: int, columns: int) -> None:
    for count, limit, what in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise ValueError(f"X has {count:,} {what}, and the limit is {limit:,}; fit on fewer")


def check_classes(classes: Array, rows: int, steps: int) -> None:
    """`steps` are those of the fit, if most classes have one row."""
    count = len(classes)
    problem = f"y has {count:,} classes in {rows:,} rows"
    if rows > 20 and count > rows / 2:
        if count > MANY_CLASSES and steps > MOST_STEPS:
            raise ValueError(
                f"{problem}, as a continuous target or an ID has, and the fit would take very long; "
                "use a regressor, or merge the rare classes"
            )
        warn("y has more classes than half its rows; it may be a target for a regressor")
    elif count > MANY_CLASSES and classes.dtype.kind in "iuf":
        warn(f"{problem}, so the fit will be slow; if y is continuous, use a regressor")


def check_tree_count(trees: int, parameter: str) -> None:
    require_memory(LEAST_TREE_BYTES * trees, f"{trees:,} trees, however small,", f"lower {parameter}")
