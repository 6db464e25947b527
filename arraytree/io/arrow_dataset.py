"""A `pyarrow.dataset.Dataset` as a Stream, once its files are known to agree."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from ..data.columns import kind_of, widened
from ..data.schema import CATEGORY
from . import stream
from .parquet_file import INT96_UNIT, index_columns


def _files(dataset: Any) -> list[Any]:
    """The dataset's fragments, if they are files that can be read one by one."""
    if not isinstance(dataset, ds.FileSystemDataset):
        return []
    try:
        return list(dataset.get_fragments())
    except ValueError:  # it has a filter, which only its own scanner applies
        return []


def _disagree(ours: Any, theirs: Any, wanted: Any, typed: bool, label: str) -> bool:
    """Whether reading two files' columns as the dataset's type, `wanted`, would change the meaning of either."""
    if ours == theirs or pa.types.is_null(ours) or pa.types.is_null(theirs):
        return False
    kind, other, read_as = (kind_of(pa.nulls(0, dtype), label) for dtype in (ours, theirs, wanted))
    narrowed = wanted == pa.float32() and pa.float64() in (ours, theirs)
    return narrowed or (kind != other and (typed or read_as != CATEGORY))


def _check_files(dataset: Any, names: list[str]) -> None:
    """Refuse files that disagree. Arrow would fill a missing column with nulls, skip an extra one, and cast."""
    files = _files(dataset)
    for file in files[1:]:
        first, file_schema = files[0].physical_schema, file.physical_schema
        typed = not isinstance(file.format, ds.CsvFileFormat)
        for name in dict.fromkeys(first.names + file_schema.names):
            in_one_only = (name in first.names) != (name in file_schema.names)
            if in_one_only and name not in index_columns(file_schema) + index_columns(first):
                having, lacking = (files[0], file) if name in first.names else (file, files[0])
                raise ValueError(f"{lacking.path} lacks the column {name!r}, which {having.path} has")
            if name in names:
                ours, theirs, wanted = (schema.field(name).type for schema in (first, file_schema, dataset.schema))
                if _disagree(ours, theirs, wanted, typed, f"column {name!r}"):
                    raise ValueError(
                        f"column {name!r} is {theirs} in {file.path}, but {ours} in {files[0].path}; give it one type"
                    )


def _read(dataset: Any, names: list[str]) -> Iterator[Any]:
    # By default Arrow reads far ahead, and holds whole files.
    options = {"columns": names, "batch_size": max(1, stream.BATCH_CELLS // len(names)), "batch_readahead": 1}
    if isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat):
        options["fragment_scan_options"] = ds.ParquetFragmentScanOptions(pre_buffer=False, use_buffered_stream=True)
    if not (files := _files(dataset)):
        yield from dataset.to_batches(fragment_readahead=1, **options)
    for file in files:
        try:
            yield from file.to_batches(schema=dataset.schema, **options)
        except pa.ArrowException as error:
            stored = file.physical_schema
            other = [n for n in names if n in stored.names and stored.field(n) != dataset.schema.field(n)]
            what = file.path
            if other:
                what = f"column {other[0]!r} of {file.path} as {dataset.schema.field(other[0]).type}"
            raise ValueError(f"cannot read {what}: {error}") from None


def _int96_columns(dataset: Any) -> set[str]:
    if (
        not isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat)
        or pa.timestamp("ns") not in dataset.schema.types
    ):
        return set()
    schemas = (dataset.format.make_fragment(path, dataset.filesystem).metadata.schema for path in dataset.files)
    return {column.path for schema in schemas for column in schema if column.physical_type == "INT96"}


def _in_safe_types(dataset: Any) -> Any:
    """The dataset with types that hold the values of all its files."""
    int96 = _int96_columns(dataset)
    types = [pa.timestamp(INT96_UNIT) if field.name in int96 else widened(field.type) for field in dataset.schema]
    if types == dataset.schema.types or not isinstance(dataset, ds.FileSystemDataset):
        return dataset
    schema = pa.schema(map(pa.Field.with_type, dataset.schema, types), dataset.schema.metadata)
    file_format = dataset.format
    if int96:
        file_format = ds.ParquetFileFormat(
            dictionary_columns=file_format.read_options.dictionary_columns, coerce_int96_timestamp_unit=INT96_UNIT
        )
    if files := _files(dataset):
        fragments = [file_format.make_fragment(file.path, file.filesystem, file.partition_expression) for file in files]
        return ds.FileSystemDataset(fragments if int96 else files, schema, file_format, dataset.filesystem)
    # Arrow does not give a dataset's filter back, so one that has a filter is read as it is.
    if not int96:
        return dataset
    for batch in ds.dataset(dataset.files, format=file_format, filesystem=dataset.filesystem).to_batches(sorted(int96)):
        for name in int96:
            if pc.any(pc.greater(pc.abs(batch[name].cast(pa.int64())), 2**63 // 1_000)).as_py():
                raise ValueError(
                    f"column {name!r} has INT96 times outside the years 1677 to 2262, which Arrow would misread; open "
                    "the dataset with format=ParquetFileFormat(coerce_int96_timestamp_unit='us')"
                )
    return dataset


def stream_of(dataset: Any) -> stream.Stream:
    """A Stream of the dataset, without the columns in which pandas stores its index."""
    dataset = _in_safe_types(dataset)
    names = [name for name in dataset.schema.names if name not in index_columns(dataset.schema)]
    _check_files(dataset, names)
    return stream.Stream(partial(_read, dataset), names)
