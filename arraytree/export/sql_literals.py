"""Names, text and numbers in SQL, such that SQLite, DuckDB and PostgreSQL read them back exactly."""

import math
from typing import Any

SQLITE, DUCKDB, POSTGRES = DIALECTS = ("sqlite", "duckdb", "postgres")
POSTGRES_NAME_BYTES = 63  # it truncates a longer name
INFINITY = "9e999"
_NUL = {SQLITE: "char(0)", DUCKDB: "chr(0)"}
# SQLite 3.51 misreads the last bit of many numbers under 1e-80 or over 1e100. Those beyond 2 to this power, either
# way, are written as products, in which a power of two rounds nothing.
_SAFE_EXPONENT = 160


def needs_dialect(reason: str) -> ValueError:
    return ValueError(
        f"{reason}, and each database needs different SQL for that; "
        "pass dialect='sqlite', 'duckdb' or 'postgres' (--dialect)"
    )


def truncated(name: str, size: int = POSTGRES_NAME_BYTES) -> str:
    """The whole characters within the first `size` bytes."""
    return name.encode()[:size].decode(errors="ignore")


def folded(name: str, dialect: str | None) -> bytes:
    """What the database compares of a quoted name. SQLite and DuckDB ignore the case of ASCII letters."""
    return truncated(name).encode() if dialect == POSTGRES else name.encode().lower()


def identifier(name: str, dialect: str | None) -> str:
    if not name or "\0" in name:
        raise ValueError(f"{name!r} cannot be a name in SQL, because it is empty or contains a NUL; rename it")
    quoted = '"' + name.replace('"', '""') + '"'
    if dialect == POSTGRES and "%" in name:  # its drivers take a percent sign for a parameter, even in quotes
        return "U&" + quoted.replace("\\", r"\\").replace("%", r"\0025")
    return quoted


def double(value: float, dialect: str | None = None) -> str:
    """It has an exponent, or DuckDB would read a DECIMAL, and 17 digits, since SQLite misrounds some shorter forms."""
    if dialect == POSTGRES:  # where a bare number is a numeric
        return f"'{float(value)!r}'::float8"
    if math.isinf(value):
        return "-" * (value < 0) + INFINITY
    if abs(exponent := math.frexp(value)[1]) > _SAFE_EXPONENT + 1:
        step = _SAFE_EXPONENT if exponent > 0 else -_SAFE_EXPONENT
        count = abs(exponent) // _SAFE_EXPONENT
        return "(" + " * ".join(map(double, [math.ldexp(value, -step * count)] + [2.0**step] * count)) + ")"
    digits = f"{value:.17g}"
    return digits if "e" in digits else digits + "e0"


def _postgres_text(value: str, quoted: str) -> str:
    """An E string means the same with either setting of standard_conforming_strings, and can hide a percent sign."""
    if "\0" in value:
        raise ValueError(f"{value!r} contains a NUL, which PostgreSQL cannot store in text; rename it and fit again")
    escaped = quoted.replace("\\", r"\\").replace("%", r"\045")
    return quoted if escaped == quoted else "E" + escaped


def text(value: str, dialect: str | None) -> str:
    quoted = "'" + value.replace("'", "''") + "'"
    if dialect == POSTGRES:
        return _postgres_text(value, quoted)
    if "\0" not in value:
        return quoted
    if dialect is None:
        raise needs_dialect(f"{value!r} holds a NUL")
    return quoted.replace("\0", f"' || {_NUL[dialect]} || '")


def literal(value: Any, dialect: str | None) -> str:
    if isinstance(value, str):
        return text(value, dialect)
    return double(value, dialect) if isinstance(value, float) else str(value).upper()
