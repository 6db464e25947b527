"""Names, text and numbers in SQL, such that SQLite and DuckDB read them back exactly."""

import math
from typing import Any

SQLITE, DUCKDB = DIALECTS = ("sqlite", "duckdb")
INFINITY = "9e999"
_NUL = {SQLITE: "char(0)", DUCKDB: "chr(0)"}
# SQLite 3.51 misreads the last bit of many numbers under 1e-80 or over 1e100. Those beyond 2 to this power, either
# way, are written as products, in which a power of two rounds nothing.
_SAFE_EXPONENT = 160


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
    """It has an exponent, or DuckDB would read a DECIMAL, and 17 digits, since SQLite misrounds some shorter forms."""
    if math.isinf(value):
        return "-" * (value < 0) + INFINITY
    if abs(exponent := math.frexp(value)[1]) > _SAFE_EXPONENT + 1:
        step = _SAFE_EXPONENT if exponent > 0 else -_SAFE_EXPONENT
        count = abs(exponent) // _SAFE_EXPONENT
        return "(" + " * ".join(map(double, [math.ldexp(value, -step * count)] + [2.0**step] * count)) + ")"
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
