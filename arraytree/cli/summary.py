"""The table of columns that `arraytree fit` shows, counted during the fit's own first pass."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..data import categories
from ..data.categories import Tally
from ..data.column_stats import ColumnStats, holds_amounts
from ..data.columns import compact, kind_of
from ..data.schema import CATEGORY, NUMBER
from ..explain.wording import plain
from ..io.stream import Stream
from .console import make_table, say

MOST_COLUMNS = 40


class Summary:
    def __init__(self, names: list[str], codes: list[str]) -> None:
        self._codes, self._more = codes, len(names) - MOST_COLUMNS
        self._missing = dict.fromkeys(names[:MOST_COLUMNS], 0)
        self._kinds: dict[str, str] = {}
        self._values: dict[str, Tally] = {}
        self._declared: set[str] = set()

    def _add(self, table: Any) -> None:
        for name in self._missing:
            column = table[name]
            self._kinds[name] = CATEGORY if name in self._codes else kind_of(column, f"column {name!r}")
            self._missing[name] += pc.sum(pc.is_null(column, nan_is_null=True)).as_py()
            if self._kinds[name] == CATEGORY:
                tally = Tally.of(compact(column), name)
                self._values[name] = self._values[name].plus(tally, name) if name in self._values else tally
                if name in self._codes or pa.types.is_dictionary(column.type):
                    self._declared.add(name)

    def watching(self, X: Stream, then: Callable[[], None]) -> Stream:
        """X, whose first pass fills this summary and ends with a call of `then`."""
        counted = False

        def read(names: list[str]) -> Iterator[Any]:
            nonlocal counted
            if counted:
                yield from X.read(names)
                return
            for table in X.read(X.names):
                self._add(table)
                yield table.select(names)
            counted = True
            then()

        return Stream(read, X.names, X.shape[0])

    def show(self) -> None:
        table = make_table("column", "kind", "missing")
        for name, kind in self._kinds.items():
            if tally := self._values.get(name):
                count = f"{len(tally.values):,}" if tally.exact else f"over {categories.MOST_TALLIED:,}"
                amounts = holds_amounts(ColumnStats(kind, tally=tally, declared=name in self._declared))
                kind = f"{NUMBER} (from text)" if amounts else f"{kind} ({count} values)"
            table.add_row(plain(name), kind, f"{self._missing[name]:,}")
        say(table)
        if self._more > 0:
            say(f"  and {self._more:,} more")
