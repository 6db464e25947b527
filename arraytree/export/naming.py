"""Names for an export's columns and outputs."""

from collections.abc import Callable, Iterable

from ..data.schema import Schema

PREDICTION, OFFSET = "prediction", "offset"


def column_names(schema: Schema) -> list[str]:
    return schema.names or [f"x{column}" for column in range(len(schema.kinds))]


class UniqueNames:
    """Hands out names that differ from all earlier ones. Names are compared after `fold`, which may ignore case."""

    def __init__(self, taken: Iterable[str], fold: Callable[[str], object] = str) -> None:
        self._fold, self._taken = fold, set(map(fold, taken))

    def new(self, name: str) -> str:
        while self._fold(name) in self._taken:
            name += "_"
        self._taken.add(self._fold(name))
        return name
