"""A column of categories: its values as a model holds them, their counts, and their codes."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels.contract import Array
from .columns import KIND_PLURALS, as_floats, as_numbers, decoded, is_encoded_text, is_text, kind_of, microseconds
from .float_keys import float_keys
from .schema import DATE, DURATION, NUMBER, TIME

MAX_TALLIED = 1 << 20  # distinct values: it bounds the memory that an identifier takes in a table of any length
_BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}
_INTERVAL = re.compile(r"[(\[]\S+, \S+[)\]]")
_VERSION_1_INTERVAL = "{'left': "  # model files of version 1 write intervals so, without the closed side


def _without_point_zero(text: str) -> str:
    return re.sub(r"(?<=\d)\.0\b", "", text)


def _interval(bounds: dict[str, Any], closed: str) -> str:
    return _without_point_zero(f"{_BRACKETS[closed][0]}{bounds['left']}, {bounds['right']}{_BRACKETS[closed][1]}")


def _extension_type(column: Any) -> Any:
    """The extension type of a categorical of pandas intervals or periods, or None for any other column."""
    dtype = getattr(column.type, "value_type", None)
    return dtype if pa.types.is_dictionary(column.type) and isinstance(dtype, pa.BaseExtensionType) else None


def _texts(column: Any, write: Any) -> Any:
    return pa.array([None if value is None else write(value) for value in column.to_pylist()], pa.large_string())


def category_values(column: Any, label: str) -> Any:
    """The column as text, booleans, int64 or float64, which a model file can hold."""
    if (extension := _extension_type(column)) is not None:
        is_interval = hasattr(extension, "closed")
        return _texts(column, (lambda bounds: _interval(bounds, extension.closed)) if is_interval else str)
    column = decoded(column)
    kind = kind_of(column, label)
    if kind in (DATE, TIME, DURATION):
        return pa.array(microseconds(column, kind), from_pandas=True)
    if kind != NUMBER:
        return column
    if pa.types.is_integer(column.type):
        return column.cast(pa.int64(), safe=False)
    return pa.array(as_floats(column).astype(np.float64) + 0.0, from_pandas=True)


def declared_order(column: Any, label: str) -> list[Any] | None:
    """The categories of an ordered categorical, from the lowest. None for any other column."""
    if not (pa.types.is_dictionary(column.type) and column.type.ordered):
        return None
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    each = pa.DictionaryArray.from_arrays(np.arange(len(column.dictionary)), column.dictionary)
    return category_values(each, label).to_pylist()


class CategoryCounts(NamedTuple):
    """A column's distinct values with their counts. The tallies of any batches add up to that of the whole column.

    Past MAX_TALLIED values it is a Misra-Gries summary: the counts are too low, but it still has every value that
    fills more than one in MAX_TALLIED rows.
    """

    values: Any
    counts: Array
    exact: bool
    numeric_text: bool  # every value is text that parses as a number or marks a missing one
    has_fractions: bool  # some of those numbers are not integers

    @classmethod
    def of(cls, column: Any, label: str) -> "CategoryCounts":
        if is_encoded_text(column):
            counts = np.bincount(column.indices.drop_null().to_numpy(), minlength=len(column.dictionary))
            values, counts = decoded(column.dictionary).filter(counts > 0), counts[counts > 0]
        else:
            counted = pc.value_counts(category_values(column, label))
            values, counts = counted.field("values"), counted.field("counts").to_numpy()
        numbers = as_numbers(values) if is_text(values.type) else None
        has_fractions = numbers is not None and bool(pc.any(pc.greater(numbers, pc.floor(numbers))).as_py())
        return cls(values, counts, True, numbers is not None or not len(values), has_fractions)._merge_duplicates()

    def _merge_duplicates(self) -> "CategoryCounts":
        coded = pc.dictionary_encode(self.values)
        indices = coded.indices.fill_null(len(coded.dictionary)).to_numpy()
        counts = np.bincount(indices, self.counts, len(coded.dictionary) + 1)[:-1].astype(np.int64)
        if len(counts) <= MAX_TALLIED:
            return self._replace(values=coded.dictionary, counts=counts)
        counts -= np.partition(counts, -MAX_TALLIED - 1)[-MAX_TALLIED - 1]
        return self._replace(values=coded.dictionary.filter(counts > 0), counts=counts[counts > 0], exact=False)

    def plus(self, other: "CategoryCounts", label: str) -> "CategoryCounts":
        arrays = [tally.values for tally in (self, other) if len(tally.values)] or [self.values]
        if len({is_text(values.type) for values in arrays}) > 1:
            raise ValueError(f"{label} is text in one batch of X and not in another; give it one type")
        if arrays[0].type != arrays[-1].type:
            arrays = [values.cast(pa.float64(), safe=False) for values in arrays]
        return CategoryCounts(
            pa.concat_arrays(arrays),
            np.concatenate([self.counts, other.counts]),
            exact=self.exact and other.exact,
            numeric_text=self.numeric_text and other.numeric_text,
            has_fractions=self.has_fractions or other.has_fractions,
        )._merge_duplicates()

    @property
    def text(self) -> bool:
        return is_text(self.values.type)

    def ascending(self) -> "CategoryCounts":
        """Sort by value, so that a container's own codes or order cannot change a model."""
        order = pc.sort_indices(self.values)
        return self._replace(values=self.values.take(order), counts=self.counts[order.to_numpy()])

    def has_unique_numbers(self) -> bool:
        """Whether all the texts parse to different numbers, which 1.1 and 1.10 do not."""
        numbers = as_floats(as_numbers(self.values))
        numbers = numbers[~np.isnan(numbers)]
        return len(np.unique(numbers.view(np.int64))) == len(numbers)  # rounding gives both 0.0 and -0.0


def value_indices(column: Any, values: Any, label: str) -> Array:
    """The index of each cell among a CategoryCounts's values, or -1 if it is absent."""
    if is_encoded_text(column):
        indices = np.r_[value_indices(column.dictionary, values, label), -1]
        return indices[column.indices.fill_null(-1).to_numpy()]
    cells = category_values(column, label)
    if cells.null_count == len(cells):
        return np.full(len(cells), -1)
    return pc.index_in(cells.cast(values.type, safe=False), value_set=values).fill_null(-1).to_numpy()


def codes_of(column: Any, categories: list[Any], label: str) -> Array:
    """Each cell's category code as float32, or NaN for a value that is none of the categories."""
    if is_encoded_text(column):
        codes = pa.array(codes_of(column.dictionary, categories, label))
        return codes.take(column.indices).to_numpy(zero_copy_only=False)
    if _extension_type(column) is not None and str(categories[0]).startswith(_VERSION_1_INTERVAL):
        column = _texts(column, lambda bounds: _without_point_zero(str(bounds)))
        categories = list(map(_without_point_zero, categories))
    values, known = category_values(column, label), decoded(pa.array(categories))
    if is_text(values.type) and is_text(known.type) and _INTERVAL.fullmatch(categories[0]):  # as pandas writes them
        values, known = (pc.replace_substring_regex(texts, r"(\d)\.0\b", r"\1") for texts in (values, known))
    if is_text(values.type) != is_text(known.type):
        held, given = (KIND_PLURALS[kind_of(side, label)] for side in (known, values))
        raise ValueError(f"{label} had {held} as its categories at fit, but now holds {given}")
    if values.type == known.type != pa.float64():
        return pc.index_in(values, value_set=known).cast(pa.float32()).to_numpy(zero_copy_only=False)
    keys, codes = float_keys(categories)
    indices = pc.index_in(values.cast(pa.float64(), safe=False), value_set=pa.array(keys))
    if indices.null_count and pa.types.is_decimal((column := decoded(column)).type):
        # A model file of version 1 holds a decimal as Arrow casts it, which may be the nearest float's neighbour.
        indices = pc.coalesce(indices, pc.index_in(column.cast(pa.float64(), safe=False), value_set=pa.array(keys)))
    return pa.array(codes, pa.float32()).take(indices).to_numpy(zero_copy_only=False)
