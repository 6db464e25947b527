"""Reading a PostgreSQL table's columns as double precision. Its casts are checked by type before any row is read."""

from .sql_literals import POSTGRES, double


def read_number(cell: str) -> str:
    """PostgreSQL's NaN sorts above infinity, and equals itself."""
    return f"nullif(CAST({cell} AS float8), 'NaN')"


def read_boolean(cell: str) -> str:
    """A boolean has no cast to a float, and the column may hold 0 and 1 instead, so both go through text."""
    text = f"CAST({cell} AS text)"
    one, zero = double(1.0, POSTGRES), double(0.0, POSTGRES)
    return f"CASE {text} WHEN 'true' THEN {one} WHEN 'false' THEN {zero} ELSE {read_number(text)} END"


def read_microseconds(cell: str) -> str:
    """From PostgreSQL 14 on, `extract` gives a numeric, so only the last cast rounds."""
    return f"CAST(extract(epoch FROM {cell}) * 1000000 AS float8)"


def read_number_or_microseconds(cell: str) -> str:
    """For a column of any of these types. Only text can be cast to them all, and JSON's ignores DateStyle."""
    text = f"(to_json({cell}) #>> '{{}}')"
    readers = dict.fromkeys(("date", "timestamp", "timestamptz", "time", "interval"), read_microseconds)
    whens = "".join(
        f"\n  WHEN '{name}'::regtype THEN {read(f'CAST({text} AS {name})')}"
        for name, read in (readers | {"real": read_number}).items()
    )
    return f"CASE pg_typeof({cell}){whens}\n  ELSE {read_boolean(text)} END"
