"""Names, text and numbers in SQL, such that SQLite and DuckDB read back exactly them."""

import math
from typing import Any

SQLITE, DUCKDB = DIALECTS = ("sqlite", "duckdb")
INFINITY = "9e999"
_NUL = {SQLITE: "char(0)", DUCKDB: "chr(0)"}
_TINY, _SCALE = 1e-250, 2.0**-400  # SQLite misreads the last bit of numbers under about 1e-290


def needs_dialect(reason: str) -> ValueError:
    return ValueError(
        f"{reason}, for which the databases share no SQL; pass dialect='sqlite' or dialect='duckdb' (--dialect)"
    )


def folded(name: str) -> bytes:
    """Both databases ignore the case of a name's ASCII letters, even in quotes."""
    return name.encode().lower()


def identifier(name: str) -> str:
    if not name or "\0" in name:
        raise ValueError(f"{name!r} cannot be a name in SQL, which has none that is empty or holds a NUL; rename it")
    return '"' + name.replace('"', '""') + '"'


def double(value: float) -> str:
    """With an exponent, or DuckDB would read a DECIMAL. With 17 digits, since SQLite misrounds some shorter forms."""
    if math.isinf(value):
        return "-" * (value < 0) + INFINITY
    if 0 < abs(value) < _TINY:
        return f"({double(value / _SCALE)} * {double(_SCALE)})"
    digits = f"{value:.17g}"
    return digits if "e" in digits else digits + "e0"


def text(value: str, dialect: str | None) -> str:
    quoted = "'" + value.replace("'", "''") + "'"
    if "\0" not in value:
        return quoted
    if dialect is None:
        raise needs_dialect(f"{value!r} holds a NUL")
    return quoted.replace("\0", f"' || {_NUL[dialect]} || '")


def literal(value: Any, dialect: str | None) -> str:
    if isinstance(value, str):
        return text(value, dialect)
    return double(value) if isinstance(value, float) else str(value).upper()
