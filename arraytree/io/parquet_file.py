"""Reading a Parquet file batch by batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from ..data.identifiers import DASK_INDEX, is_index_name

PARQUET_SUFFIXES = (".parquet", ".pq")
INT96_UNIT = "us"  # Arrow's default, nanoseconds, wraps around outside the years 1677 to 2262
BUFFER_BYTES = 1 << 16  # for each column. Without a buffer, Arrow holds a whole row group


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET_SUFFIXES


def index_columns(schema: Any) -> list[str]:
    """The columns in which pandas stored its index."""
    return [name for name in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(name, str)]


class ParquetFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.unnamed: set[str] = set()
        with self._opened() as file:
            self.schema = file.schema_arrow
        # pandas stores its index last, where it would pass for the target.
        index = index_columns(self.schema)
        named = [name for name in index if not is_index_name(name)]
        index += filter(is_index_name, self.schema.names)
        named += [
            name for name in self.schema.names if name == DASK_INDEX
        ]  # listed, so that the fit warns of dropping it
        self.names = named + [name for name in self.schema.names if name not in index]

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            options = {"pre_buffer": False, "buffer_size": BUFFER_BYTES, "coerce_int96_timestamp_unit": INT96_UNIT}
            with pa.parquet.ParquetFile(self.path, **options) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"cannot read {self.path}: {error}") from None

    def read(self, names: list[str], rows: int) -> Iterator[Any]:
        """These columns, in record batches of at most so many rows."""
        with self._opened() as file:
            for batch in file.iter_batches(rows, columns=names):
                yield batch.select(names)
