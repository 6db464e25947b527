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
from .batch import Batch, CsvDialect, Origin, concatenated
from .csv_file import CsvFile
from .parquet_file import ParquetFile, is_parquet

Part = CsvFile | ParquetFile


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
        raise FileNotFoundError(f"{path} is {'a stream, not a file or a folder' if path.exists() else 'not there'}")
    paths = [own for own in files_under(path) if not any(name[0] in "._" for name in own.relative_to(path).parts)]
    if not paths:
        raise FileNotFoundError(f"the folder {path} has no files, but for any whose names start with . or _")
    if len(kinds := {is_parquet(own): own for own in reversed(paths)}) > 1:
        raise ValueError(
            f"{kinds[True]} is Parquet, but {kinds[False]} is not; move one kind out, or start its names with _"
        )
    return paths


def _check_names(part: Part, folder: Path) -> None:
    if repeated := [name for name, count in Counter(part.names).items() if count > 1]:
        raise ValueError(f"{part.path} has two columns named {repeated[0]!r}; rename one")
    for name in part.path.relative_to(folder).parts[:-1]:
        if "=" in name and (key := name.partition("=")[0]) not in part.names:
            raise ValueError(
                f"{part.path} has the column {key!r} only in the name of its folder {name}, which is not read; "
                "write the column into the files, or rename the folders to do without it"
            )


def _common_type(ours: Any, theirs: Any) -> Any:
    """One that changes the meaning of neither, or None."""
    with suppress(TypeError):  # a type that no model takes may still be kept or ignored
        kinds = {kind_of(pa.nulls(0, own), "") for own in (ours, theirs) if own != pa.null()}
        if len(kinds) > 1:
            return None
        if kinds == {CATEGORY} and pa.types.is_dictionary(ours) != pa.types.is_dictionary(theirs):
            ours, theirs = (getattr(own, "value_type", own) for own in (ours, theirs))
    with suppress(pa.ArrowException):
        schemas = [pa.schema([("column", own)]) for own in (ours, theirs)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return None


def _common_types(parts: list[Part], unused: set[str]) -> dict[str, Any]:
    """Each column's type, in the order of the first file."""
    first = parts[0]
    types = {name: widened(first.schema.field(name).type) for name in first.names if name not in unused}
    sources = dict.fromkeys(types, first)
    for part in parts[1:]:
        if odd := types.keys() ^ (set(part.names) - unused):
            having, lacking = (first, part) if min(odd) in types else (part, first)
            raise ValueError(
                f"{lacking.path} lacks the column {min(odd)!r}, which {having.path} has; give all the same columns"
            )
        for name, ours in types.items():
            if (theirs := widened(part.schema.field(name).type)) == ours:
                continue
            if (common := _common_type(ours, theirs)) is None:
                raise ValueError(
                    f"column {name!r} is {theirs} in {part.path}, but {ours} in {sources[name].path}; unify them"
                )
            if common != ours:
                types[name], sources[name] = common, part
    return types


class Files:
    """Parquet by its extension; anything else is CSV, for which see `CsvFile`."""

    def __init__(
        self, path: Path, dialect: CsvDialect, keep_empty_rows: bool = False, lone_name: str | None = None
    ) -> None:
        paths = _data_files(path)
        self.path, self.dialect, self.typed = path, dialect, is_parquet(paths[0])
        self._parts: list[Part] = [
            ParquetFile(own) if self.typed else CsvFile(own, dialect, keep_empty_rows, lone_name) for own in paths
        ]
        for part in self._parts:
            _check_names(part, path)
        self.held: Batch | None = None  # every row, if they fit in one batch
        few = self._few_rows()
        self._types = _common_types(self._parts, self._unused(few))
        self.names = list(self._types)
        if few:
            self.held = concatenated(self._unified(batch, self.names) for batch in few)

    def _read(self, names: list[str] | None) -> Iterator[Batch]:
        """Each file's rows in its own types. With None, all of its own columns."""
        for part in self._parts:
            own, row = names or part.names, 0
            for table in stream.joined(part.read(own, max(1, stream.BATCH_CELLS // max(1, len(own))))):
                yield Batch(table, (Origin(0, part.path, row),), self.dialect, self.typed)
                row += len(table)

    def _few_rows(self) -> list[Batch] | None:
        """All of them, if they are few."""
        batches, cells = [], 0
        for batch in self._read(None):
            if (cells := cells + batch.table.num_rows * batch.table.num_columns) > stream.BATCH_CELLS:
                return None
            batches.append(batch)
        if not batches:
            raise ValueError(f"{self.path} has no rows")
        return batches

    def _unused(self, few: list[Batch] | None) -> set[str]:
        """The columns with neither a name nor a value, as after a delimiter at the end of each line."""
        unused = {name for part in self._parts for name in part.unnamed}
        batches = iter(few or self._read(None))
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
                raise ValueError(f"cannot read {what}, as other files have it: {error}; unify them") from None
        return replace(batch, table=pa.table(columns, names))

    def batches(self, names: list[str]) -> Iterator[Batch]:
        """One pass over these columns. No batch is empty."""
        names = list(dict.fromkeys(names))
        if self.held:
            return iter([self.held.select(names)])
        return (self._unified(batch, names) for batch in self._read(names))

    def expect(self, formats: dict[str, dict[str, str]]) -> None:
        """From now on, read ambiguous cells of these columns in these formats."""
        self.dialect = replace(self.dialect, formats=self.dialect.formats | formats)
        self.held = self.held and replace(self.held, dialect=self.dialect)

    @property
    def semicolons(self) -> bool:
        """Whether they part the cells, as in a spreadsheet's export where the decimal mark is a comma."""
        return any(isinstance(part, CsvFile) and part.parser.delimiter == ";" for part in self._parts)

    def require_names(self, advice: str) -> None:
        """For a command that has not named any column."""
        for part in self._parts:
            if isinstance(part, CsvFile) and part.recurring_name:
                raise ValueError(
                    f"line {part.line} of {part.path} holds values that recur, such as {part.recurring_name!r}; "
                    f"add a line of column names, or if these are names, {advice}"
                )

    def has(self, name: str) -> bool:
        return any(own.casefold() == name.strip().casefold() for own in self.names)

    def load(self) -> Batch:
        """Every row, which is from now on one batch."""
        self.held = concatenated(self.batches(self.names))
        return self.held

    def find(self, name: str, role: str) -> str:
        """The files' name for a column, in any letter case."""
        if name in self._types:
            return name
        alike = [own for own in self.names if own.casefold() == name.strip().casefold()]
        if len(alike) != 1:
            listed = ", ".join(self.names[:12]) + (", ..." if len(self.names) > 12 else "")
            raise ValueError(f"{self.path} has no column {name!r} ({role}); it has {listed}")
        return alike[0]

    def columns(self, names: list[str] | None, flag: str) -> list[str]:
        """The columns that a flag names, repeated or with commas."""
        listed = [part for name in names or [] for part in ([name] if name in self.names else name.split(","))]
        return [self.find(name, f"named by {flag}") for name in listed]
