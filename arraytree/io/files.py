"""A file, or a folder of files that agree, as one table that is read in batches, as often as needed."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs

from ..data.columns import kind_of, widened
from ..data.schema import CATEGORY
from . import stream
from .batch import Batch, CsvDialect, RowOrigin, concat_batches
from .csv_file import CsvFile
from .parquet_file import ParquetFile, is_parquet

DataFile = CsvFile | ParquetFile


def files_under(*paths: Path | None) -> list[Path]:
    """Each file itself, and every file of each folder, in the order of `pyarrow.dataset`: by its path as text."""
    found: list[Path] = []
    for path in filter(None, paths):
        if path.is_dir():
            entries = pa.fs.LocalFileSystem().get_file_info(pa.fs.FileSelector(str(path), recursive=True))
            found += map(Path, sorted(entry.path for entry in entries if entry.is_file))
        else:
            found.append(path)
    return found


def _data_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        problem = "is a stream, not a file or a folder; only predict and score take - for a pipe"
        problem = problem if path.exists() or path == Path("-") else "does not exist"
        raise FileNotFoundError(f"{path} {problem}")
    paths = [
        file_path
        for file_path in files_under(path)
        if not any(name[0] in "._" for name in file_path.relative_to(path).parts)
    ]
    if not paths:
        raise FileNotFoundError(f"the folder {path} has no files (names that start with . or _ are skipped)")
    if len(kinds := {is_parquet(file_path): file_path for file_path in reversed(paths)}) > 1:
        raise ValueError(
            f"{kinds[True]} is Parquet, but {kinds[False]} is not; move one kind out, or start its names with _"
        )
    return paths


def _check_names(file: DataFile, folder: Path) -> None:
    if repeated := [name for name, count in Counter(file.names).items() if count > 1]:
        raise ValueError(f"{file.path} has two columns named {repeated[0]!r}; rename one")
    for name in file.path.relative_to(folder).parts[:-1]:
        if "=" in name and (key := name.partition("=")[0]) not in file.names:
            raise ValueError(
                f"{file.path} has the column {key!r} only in the name of its folder {name}, which is not read; "
                "write the column into the files, or rename the folders to do without it"
            )


def _common_type(ours: Any, theirs: Any) -> Any:
    """A type that holds both without changing the meaning of either, or None."""
    with suppress(TypeError):  # a type that no model takes may still be kept or ignored
        kinds = {kind_of(pa.nulls(0, dtype), "") for dtype in (ours, theirs) if dtype != pa.null()}
        if len(kinds) > 1:
            return None
        if kinds == {CATEGORY} and pa.types.is_dictionary(ours) != pa.types.is_dictionary(theirs):
            ours, theirs = (getattr(dtype, "value_type", dtype) for dtype in (ours, theirs))
    with suppress(pa.ArrowException):
        schemas = [pa.schema([("column", dtype)]) for dtype in (ours, theirs)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return None


def _common_types(files: list[DataFile], unused: set[str]) -> dict[str, Any]:
    """Each column's type, in the order of the first file."""
    first = files[0]
    types = {name: widened(first.schema.field(name).type) for name in first.names if name not in unused}
    sources = dict.fromkeys(types, first)
    for file in files[1:]:
        if unmatched := types.keys() ^ (set(file.names) - unused):
            name = min(unmatched)
            having, lacking = (first, file) if name in types else (file, first)
            raise ValueError(
                f"{lacking.path} lacks the column {name!r}, which {having.path} has; give all the same columns"
            )
        for name, ours in types.items():
            if (theirs := widened(file.schema.field(name).type)) == ours:
                continue
            if (common := _common_type(ours, theirs)) is None:
                raise ValueError(
                    f"column {name!r} is {theirs} in {file.path}, but {ours} in {sources[name].path}; give it one type"
                )
            if common != ours:
                types[name], sources[name] = common, file
    return types


class Files:
    """The files at a path, as one table. The extension tells Parquet; anything else is read by `CsvFile`."""

    def __init__(
        self, path: Path, dialect: CsvDialect, keep_empty_rows: bool = False, lone_name: str | None = None
    ) -> None:
        paths = _data_files(path)
        self.path, self.dialect, self.typed = path, dialect, is_parquet(paths[0])
        self._files: list[DataFile] = [
            ParquetFile(file_path) if self.typed else CsvFile(file_path, dialect, keep_empty_rows, lone_name)
            for file_path in paths
        ]
        for file in self._files:
            _check_names(file, path)
        self.in_memory: Batch | None = None  # every row, if they fit in one batch
        batches_in_memory = self._read_if_small()
        self._types = _common_types(self._files, self._unused(batches_in_memory))
        self.names = list(self._types)
        if batches_in_memory:
            self.in_memory = concat_batches(self._unified(batch, self.names) for batch in batches_in_memory)

    def _read(self, names: list[str] | None) -> Iterator[Batch]:
        """Each file's rows in its own types. With None, all of its own columns."""
        for file in self._files:
            columns, row = names or file.names, 0
            for table in stream.joined(file.read(columns, max(1, stream.BATCH_CELLS // max(1, len(columns))))):
                yield Batch(table, (RowOrigin(0, file.path, row),), self.dialect, self.typed)
                row += len(table)

    def _read_if_small(self) -> list[Batch] | None:
        """Every batch, if together they have at most BATCH_CELLS cells, or else None."""
        batches, cells = [], 0
        for batch in self._read(None):
            if (cells := cells + batch.table.num_rows * batch.table.num_columns) > stream.BATCH_CELLS:
                return None
            batches.append(batch)
        if not batches:
            raise ValueError(f"{self.path} has no rows")
        return batches

    def _unused(self, batches_in_memory: list[Batch] | None) -> set[str]:
        """The columns with neither a name nor a value, as after a delimiter at the end of each line."""
        unused = {name for file in self._files for name in file.unnamed}
        batches = iter(batches_in_memory or self._read(None))
        while unused and (batch := next(batches, None)):
            present = unused.intersection(batch.table.column_names)
            unused -= {name for name in present if pc.any(pc.not_equal(batch.table[name], "")).as_py()}
        return unused

    def _unified(self, batch: Batch, names: list[str]) -> Batch:
        columns = []
        for name in names:
            try:
                columns.append(batch.table[name].cast(self._types[name]))
            except pa.ArrowException as error:
                what = f"column {name!r} of {batch.origins[0].path} as {self._types[name]}"
                raise ValueError(f"cannot read {what}, as other files have it: {error}; give it one type") from None
        return replace(batch, table=pa.table(columns, names))

    def batches(self, names: list[str]) -> Iterator[Batch]:
        """One pass over these columns. No batch is empty."""
        names = list(dict.fromkeys(names))
        if self.in_memory:
            return iter([self.in_memory.select(names)])
        return (self._unified(batch, names) for batch in self._read(names))

    def set_formats(self, formats: dict[str, dict[str, str]]) -> None:
        """From now on, read ambiguous cells of these columns in these formats."""
        self.dialect = replace(self.dialect, formats=self.dialect.formats | formats)
        self.in_memory = self.in_memory and replace(self.in_memory, dialect=self.dialect)

    @property
    def semicolons(self) -> bool:
        """Whether the delimiter is a semicolon, as in a spreadsheet's export where the decimal mark is a comma."""
        return any(isinstance(file, CsvFile) and file.parser.delimiter == ";" for file in self._files)

    def require_names(self, advice: str) -> None:
        """Refuse a header that looks like a row of data. Commands call this when no flag has named a column."""
        for file in self._files:
            if isinstance(file, CsvFile) and file.recurring_name:
                raise ValueError(
                    f"line {file.line} of {file.path} looks like data, since {file.recurring_name!r} recurs below; "
                    f"add a line of column names, or if these are names, {advice}"
                )

    def has(self, name: str) -> bool:
        return any(column.casefold() == name.strip().casefold() for column in self.names)

    def load(self) -> Batch:
        """Read every row into one batch, which later passes reuse."""
        self.in_memory = concat_batches(self.batches(self.names))
        return self.in_memory

    def find(self, name: str, role: str) -> str:
        """The files' name for a column, in any letter case."""
        if name in self._types:
            return name
        alike = [column for column in self.names if column.casefold() == name.strip().casefold()]
        if len(alike) != 1:
            listed = ", ".join(self.names[:12]) + (", ..." if len(self.names) > 12 else "")
            raise ValueError(f"{self.path} has no column {name!r} ({role}); it has {listed}")
        return alike[0]

    def columns(self, names: list[str] | None, flag: str) -> list[str]:
        """The columns that a flag names, repeated or with commas."""
        listed = [item for name in names or [] for item in ([name] if name in self.names else name.split(","))]
        return [self.find(name, f"named by {flag}") for name in listed]
