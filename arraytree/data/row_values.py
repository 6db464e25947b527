"""What is given for each row beside X. A table in files or on a cluster may hold it, as columns that are named."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..kernels.contract import Array


class RowValues(NamedTuple):
    """The arguments of `fit` that have these names."""

    y: Any = None
    sample_weight: Any = None
    offset: Any = None
    qid: Any = None

    def named_among(self, columns: list[str]) -> dict[str, list[str]]:
        """The columns that each argument names, if it does. Several targets or offsets are a list of names."""
        named = {}
        for role, value in self._asdict().items():
            listed = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
            if isinstance(value, str):
                named[role] = [value]
            elif listed and len(set(value)) == len(value) and set(value) & set(columns):
                named[role] = list(value)
            if absent := [name for name in named.get(role, ()) if name not in columns]:
                raise ValueError(
                    f"{role} names the column {absent[0]!r}, but X has {', '.join(map(str, columns[:12]))}"
                )
        return named

    def with_columns(self, named: dict[str, list[str]], read: Callable[[str], Array]) -> "RowValues":
        """With each name replaced by its column, and each list of names by a dict of them."""
        return self._replace(
            **{
                role: {name: read(name) for name in names} if names[1:] else read(names[0])
                for role, names in named.items()
            }
        )


def names_in(named: dict[str, list[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in named.values() for name in names))


def feature_names(columns: list[str], named: dict[str, list[str]]) -> list[str]:
    """The columns but for those that are named."""
    taken = set(names_in(named))
    if not (rest := [name for name in columns if name not in taken]):
        raise ValueError("X has 0 features: every column is named as the target, the weights, the offset or qid")
    return rest
