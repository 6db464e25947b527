"""A table's columns as SQL's trees compare them: a DOUBLE that is NULL if missing, or a category's token."""

from typing import Any

import numpy as np

from ..data.float_keys import float_keys
from ..data.schema import BOOLEAN, CATEGORY, DATE, DURATION, MISSING_TEXTS, NUMBER, TIME, Schema
from . import sql_postgres
from .encoding import value_type
from .sql_literals import DUCKDB, INFINITY, POSTGRES, SQLITE, double, needs_dialect, text

_SECOND, _YEAR_1973 = 1e6, 1e14  # in microseconds


def tokens(codes: list[int]) -> str:
    """Text in which `instr` finds the token of each of these codes, and no other.

    This replaces IN, for which DuckDB makes a join and SQLite a table: too slow for every split of a forest.
    """
    return f"',{','.join(map(str, codes))},'"


def read_number(cell: str, dialect: str | None) -> str:
    """DuckDB's NaN sorts above infinity. SQLite would cast text that is not a number, such as an empty cell, to 0."""
    if dialect == POSTGRES:
        return sql_postgres.read_number(cell)
    cast = f"CAST({cell} AS DOUBLE)"
    return f"CASE WHEN {cast} <= {INFINITY} AND (typeof({cell}) <> 'text' OR {cell} = {cast}) THEN {cast} END"


def _from_iso(cell: str) -> str:
    """SQLite's functions round to milliseconds, so they get the text without its fraction of a second."""
    by_hours, unpunctuated = (f"{cell} GLOB '*:*[+-]{'[0-9]' * digits}'" for digits in (2, 4))
    iso = (  # they take an offset only as +01:00
        f"CASE WHEN {by_hours} THEN {cell} || ':00' "
        f"WHEN {unpunctuated} THEN substr({cell}, -2, -99) || ':' || substr({cell}, -2) ELSE {cell} END"
    )
    seconds = f"strftime('%s', substr({iso}, 1, 19) || ltrim(substr({iso}, 20), '.0123456789'))"
    nanoseconds = f"CAST(round((substr({cell}, 20, 1) = '.') * CAST(substr({cell}, 20) AS DOUBLE) * 1e9) AS INTEGER)"
    return f"{seconds} * 1000000 + {nanoseconds} / 1000 + {nanoseconds} % 1000 / 1e3"


def _epoch(cell: str) -> str:
    exact = f"epoch_ns({cell}) // 1000 + epoch_ns({cell}) % 1000 / 1e3"
    return f"CASE WHEN typeof({cell}) = 'TIMESTAMP_NS' THEN {exact} ELSE CAST(epoch_us({cell}) AS DOUBLE) END"


def _microseconds(cell: str, kind: str, dialect: str) -> str:
    if dialect == DUCKDB:
        return _epoch(cell)
    if dialect == POSTGRES:
        return sql_postgres.read_microseconds(cell)
    if kind == DURATION:
        return read_number(cell, dialect)
    return _from_iso(cell if kind == DATE else f"'1970-01-01 ' || {cell}")


def _number_or_microseconds(cell: str, dialect: str) -> str:
    """A model keeps dates, times and durations that are categories as floats, and forgets which they were."""
    if dialect == SQLITE:
        time, date = (_microseconds(cell, kind, SQLITE) for kind in (TIME, DATE))
        return f"coalesce({read_number(cell, SQLITE)}, {time}, {date})"
    if dialect == POSTGRES:
        return sql_postgres.read_number_or_microseconds(cell)
    types = {"TIMESTAMP_NS": "TIMESTAMP_NS", "TIMESTAMP WITH%": "TIMESTAMPTZ", "TIMESTAMP%": "TIMESTAMP"}
    types |= {"DATE": "DATE", "TIME%": "TIME", "INTERVAL": "INTERVAL"}
    whens = (f"WHEN typeof({cell}) LIKE '{a}' THEN {_epoch(f'TRY_CAST({cell} AS {b})')}" for a, b in types.items())
    return f"CASE {' '.join(whens)} ELSE TRY_CAST({cell} AS DOUBLE) END"


def _may_be_microseconds(values: list[Any]) -> bool:
    if not all(isinstance(value, float) and abs(value) < 2**63 for value in values):
        return False
    return max(map(abs, values)) >= _YEAR_1973 or (any(values) and all(value % _SECOND == 0 for value in values))


def _read_boolean(cell: str, dialect: str | None) -> str:
    return sql_postgres.read_boolean(cell) if dialect == POSTGRES else read_number(cell, dialect)


def _token(cell: str, schema: Schema, column: int, codes: list[int], dialect: str | None) -> str:
    known = schema.categories[column]
    kind = value_type(schema, column)
    values = [known[code] for code in codes]
    if kind is int:
        keys = list(map(str, values))
    elif kind is float:
        wanted = set(codes)
        pairs = [
            (key, code) for key, code in zip(*map(np.ndarray.tolist, float_keys(known)), strict=True) if code in wanted
        ]
        keys, codes = [double(key, dialect) for key, _ in pairs], [code for _, code in pairs]
        if dialect is None and _may_be_microseconds(known):
            raise needs_dialect(f"the categories of {schema.describe(column)} may be dates, times or durations")
        if dialect and isinstance(known[0], float):
            cell = _number_or_microseconds(cell, dialect)
        else:
            cell = _read_boolean(cell, dialect) if isinstance(known[0], bool) else read_number(cell, dialect)
    elif dialect == POSTGRES:  # its text cannot hold a NUL, so no row has such a category
        cell = f'CAST({cell} AS text) COLLATE "C"'
        keys = ["NULL" if "\0" in value else text(value, dialect) for value in values]
    elif any("\0" in value for value in values):  # the 0 tells '' from NULL, whose hex in SQLite is ''
        cell = f"hex('0' || CAST({cell} AS TEXT))"
        keys = [f"'30{value.encode().hex().upper()}'" for value in values]
    else:
        cell = f'CAST({cell} AS TEXT) COLLATE "binary"'
        keys = [text(value, dialect) for value in values]
    whens = "".join(f"\n  WHEN {key} THEN {tokens([code])}" for key, code in zip(keys, codes, strict=True))
    return f"CASE {cell}{whens}\n  ELSE '?' END"


def read_column(cell: str, schema: Schema, column: int, codes: list[int], dialect: str | None) -> str:
    """Of a column's categories only `codes` get a token: no split tells the others from a missing value."""
    kind = schema.kinds[column]
    if kind == CATEGORY:
        return _token(cell, schema, column, codes, dialect)
    if kind in (NUMBER, BOOLEAN):
        number = _read_boolean(cell, dialect) if kind == BOOLEAN else read_number(cell, dialect)
        if "stored" in schema.formats.get(column, {}):  # DuckDB refuses to cast the marks among numbers held as text
            marks = ", ".join(text(mark.lower(), dialect) for mark in (*MISSING_TEXTS, *schema.missing_marks))
            number = f"CASE WHEN lower(trim(CAST({cell} AS TEXT))) NOT IN ({marks}) THEN {number} END"
        for mark in schema.marked_numbers:
            number = f"nullif({number}, {double(mark, dialect)})"
        return number
    if dialect is None:
        raise needs_dialect(f"{schema.describe(column)} holds {kind}s")
    return _microseconds(cell, kind, dialect)
