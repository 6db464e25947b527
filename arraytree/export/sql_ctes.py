"""A query as a chain of steps (common table expressions), each of which computes its columns once."""

from functools import partial

from .naming import UniqueNames
from .sql_literals import DUCKDB, POSTGRES, folded

SOURCE = "source"
MAX_COLUMNS = 2_000  # of a SELECT in SQLite
POSTGRES_MAX_COLUMNS = 1_664
MAX_STEPS = 400  # each counts towards DuckDB's depth of 1,000, beside the sum in it
MAX_CHARACTERS = 1_000_000_000  # of a statement in SQLite
# SQLite would copy a step's expressions to each place that uses them, but never does so across an OFFSET.
_FENCE = f"\nLIMIT {2**62 - 1} OFFSET 0"
# PostgreSQL compiles a query whose estimated cost is high (JIT), which takes minutes for thousands of CASEs, and a
# query cannot turn that off. But it guesses that a LIMIT of unknown size keeps a tenth of the rows. After this many,
# none of which drops a row, it expects one row from a table of a billion.
_UNKNOWN_LIMITS = 9
_UNKNOWN_LIMIT = "LIMIT (SELECT CAST(NULL AS bigint))"
# One row that it takes for 1,000. Expecting a single row, it would join the result to a table by a nested loop.
_UNKNOWN_SERIES = "generate_series(1, (SELECT 1))"


class CteChain:
    def __init__(self, table: str, table_names: list[str], dialect: str | None) -> None:
        self._last = f"{table} AS {SOURCE}"
        self._names = UniqueNames(table_names, partial(folded, dialect=dialect))
        self._dialect = dialect
        self._steps: list[str] = []
        self._estimate_lowered = False

    def _select(self, columns: dict[str, str]) -> str:
        database, most = ("PostgreSQL", POSTGRES_MAX_COLUMNS) if self._dialect == POSTGRES else ("SQLite", MAX_COLUMNS)
        if len(columns) > most and self._dialect != DUCKDB:
            raise ValueError(
                f"this model needs {len(columns):,} columns at once, and {database} allows {most:,}; "
                "pass dialect='duckdb' (--dialect), or export it to ONNX"
            )
        items = (name if value == name else f"{value} AS {name}" for name, value in columns.items())
        return "SELECT\n" + ",\n".join(items) + f"\nFROM {self._last}"

    def _append(self, select: str) -> None:
        self._last = self._names.new(f"step{len(self._steps) + 1}")
        self._steps.append(f"{self._last} AS ({select})")
        if len(self._steps) > MAX_STEPS or sum(map(len, self._steps)) > MAX_CHARACTERS:
            raise ValueError("this model is too large for one query; fit fewer or smaller trees, or export it to ONNX")

    def add(self, carried: list[str], columns: dict[str, str]) -> list[str]:
        """A step that passes on `carried` and computes `columns`. Returns the names of those."""
        select = self._select({name: name for name in carried} | columns or {"nothing_read": "0"})
        fence = {DUCKDB: "", POSTGRES: "\nOFFSET 0"}.get(self._dialect or "", _FENCE)
        self._append(f"\n{select}{fence}\n")
        return list(columns)

    def avoid_jit(self) -> None:
        """Lower PostgreSQL's estimate of the rows, and so of the cost of every later step."""
        for _ in range(_UNKNOWN_LIMITS):
            self._append(f"SELECT * FROM {self._last} {_UNKNOWN_LIMIT}")
        self._estimate_lowered = True

    def finish(self, columns: dict[str, str]) -> str:
        joined = f" CROSS JOIN {_UNKNOWN_SERIES}" if self._estimate_lowered else ""
        return "WITH " + ",\n".join(self._steps) + "\n" + self._select(columns) + joined
