"""The table of columns that `arraytree fit` shows, counted during the fit's own first pass."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..data import categories
from ..data.categories import CategoryCounts
from ..data.column_stats import ColumnStats, holds_numbers_as_text
from ..data.columns import dictionary_encoded, kind_of
from ..data.schema import CATEGORY, NUMBER
from ..explain.formatting import plain
from ..io.stream import Stream
from .console import make_table, say

MAX_COLUMNS = 40


class ColumnSummary:
    def __init__(self, names: list[str], categorical: list[str]) -> None:
        self._categorical = categorical
        self._hidden_columns = len(names) - MAX_COLUMNS
        self._missing = dict.fromkeys(names[:MAX_COLUMNS], 0)
        self._kinds: dict[str, str] = {}
        self._tallies: dict[str, CategoryCounts] = {}
        self._declared: set[str] = set()

    def _add(self, table: Any) -> None:
        for name in self._missing:
            column = table[name]
            self._kinds[name] = CATEGORY if name in self._categorical else kind_of(column, f"column {name!r}")
            self._missing[name] += pc.sum(pc.is_null(column, nan_is_null=True)).as_py()
            if self._kinds[name] == CATEGORY:
                tally = CategoryCounts.of(dictionary_encoded(column), name)
                self._tallies[name] = self._tallies[name].plus(tally, name) if name in self._tallies else tally
                if name in self._categorical or pa.types.is_dictionary(column.type):
                    self._declared.add(name)

    def observing(self, X: Stream, on_done: Callable[[], None]) -> Stream:
        """Wrap X, so that its first pass fills this summary and then calls `on_done`."""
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
            on_done()

        return Stream(read, X.names, X.shape[0])

    def show(self) -> None:
        table = make_table("column", "kind", "missing")
        for name, kind in self._kinds.items():
            if tally := self._tallies.get(name):
                count = f"{len(tally.values):,}" if tally.exact else f"over {categories.MAX_TALLIED:,}"
                amounts = holds_numbers_as_text(ColumnStats(kind, tally=tally, declared=name in self._declared))
                kind = f"{NUMBER} (from text)" if amounts else f"{kind} ({count} values)"
            table.add_row(plain(name), kind, f"{self._missing[name]:,}")
        say(table)
        if self._hidden_columns > 0:
            say(f"  and {self._hidden_columns:,} more")
