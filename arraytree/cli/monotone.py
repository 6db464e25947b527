"""`--monotone COLUMN=+`, as the parameter `monotonic_cst`."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..io.files import Files

_DIRECTIONS = {"+": 1, "+1": 1, "1": 1, "-": -1, "-1": -1}


def read_constraints(flags: list[str], files: Files, features: list[str]) -> dict[str, int]:
    constraints: dict[str, int] = {}
    for flag in flags:
        column, _, sign = flag.rpartition("=")  # a name may contain = too
        if not column or (direction := _DIRECTIONS.get(sign.strip())) is None:
            raise ValueError(f"--monotone takes COLUMN=+ for increasing or COLUMN=- for decreasing, not {flag!r}")
        if (name := files.find(column, "named by --monotone")) not in features:
            raise ValueError(f"--monotone names {name!r}, which is not a feature: it is ignored, or has another role")
        if constraints.setdefault(name, direction) != direction:
            raise ValueError(f"--monotone makes {name!r} both increasing and decreasing; choose one")
    return constraints


@contextmanager
def errors_naming_the_flag() -> Iterator[None]:
    """The fit checks that the features have an order and that the task has a direction."""
    try:
        yield
    except ValueError as error:
        if not str(error).startswith("monotonic_cst"):
            raise
        raise ValueError(str(error).replace("monotonic_cst", "--monotone", 1)) from None
