"""A query as a chain of steps (common table expressions), each of which computes its columns once."""

from .naming import UniqueNames
from .sql_literals import DUCKDB, folded

SOURCE = "source"
MAX_COLUMNS = 2_000  # of a SELECT in SQLite
MAX_STEPS = 400  # each counts towards DuckDB's depth of 1,000, beside the sum in it
MAX_CHARACTERS = 1_000_000_000  # of a statement in SQLite
# SQLite would copy a step's expressions to each place that uses them, but never does so across an OFFSET.
_FENCE = f"\nLIMIT {2**62 - 1} OFFSET 0"


class CteChain:
    def __init__(self, table: str, table_names: list[str], dialect: str | None) -> None:
        self._last = f"{table} AS {SOURCE}"
        self._names = UniqueNames(table_names, folded)
        self._dialect = dialect
        self._steps: list[str] = []

    def _select(self, columns: dict[str, str]) -> str:
        if len(columns) > MAX_COLUMNS and self._dialect != DUCKDB:
            raise ValueError(
                f"this model needs {len(columns):,} columns at once, and SQLite allows {MAX_COLUMNS:,}; "
                "pass dialect='duckdb' (--dialect), or export it to ONNX"
            )
        items = (name if value == name else f"{value} AS {name}" for name, value in columns.items())
        return "SELECT\n" + ",\n".join(items) + f"\nFROM {self._last}"

    def add(self, carried: list[str], columns: dict[str, str]) -> list[str]:
        """A step that passes on `carried` and computes `columns`. Returns the names of those."""
        select = self._select({name: name for name in carried} | columns or {"nothing_read": "0"})
        self._last = self._names.new(f"step{len(self._steps) + 1}")
        self._steps.append(f"{self._last} AS (\n{select}{'' if self._dialect == DUCKDB else _FENCE}\n)")
        if len(self._steps) > MAX_STEPS or sum(map(len, self._steps)) > MAX_CHARACTERS:
            raise ValueError("this model is too large for one query; fit fewer or smaller trees, or export it to ONNX")
        return list(columns)

    def finish(self, columns: dict[str, str]) -> str:
        return "WITH " + ",\n".join(self._steps) + "\n" + self._select(columns)
