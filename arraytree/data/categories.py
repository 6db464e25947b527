"""A column of categories: its values as a model holds them, their counts, and their codes."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels.contract import Array
from .columns import PLURALS, as_floats, as_numbers, decoded, is_compact, is_text, kind_of, microseconds
from .float_keys import float_keys
from .schema import DATE, DURATION, NUMBER, TIME

MOST_TALLIED = 1 << 20  # distinct values: it bounds the memory that an identifier takes in a table of any length
_BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}
_INTERVAL = re.compile(r"[(\[]\S+, \S+[)\]]")
_VERSION_1_INTERVAL = "{'left': "  # how such a model file's intervals start. They lack their closed side


def _without_point_zero(text: str) -> str:
    return re.sub(r"(?<=\d)\.0\b", "", text)


def _interval(ends: dict[str, Any], closed: str) -> str:
    return _without_point_zero(f"{_BRACKETS[closed][0]}{ends['left']}, {ends['right']}{_BRACKETS[closed][1]}")


def _extension_type(column: Any) -> Any:
    """That of pandas' intervals and periods, or None."""
    kind = getattr(column.type, "value_type", None)
    return kind if pa.types.is_dictionary(column.type) and isinstance(kind, pa.BaseExtensionType) else None


def _texts(column: Any, write: Any) -> Any:
    return pa.array([None if value is None else write(value) for value in column.to_pylist()], pa.large_string())


def category_values(column: Any, label: str) -> Any:
    """The column as text, booleans, int64 or float64, which a model file can hold."""
    if (extension := _extension_type(column)) is not None:
        return _texts(column, (lambda ends: _interval(ends, extension.closed)) if hasattr(extension, "closed") else str)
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


class Tally(NamedTuple):
    """A column's distinct values with their counts. The tallies of any pieces add up to that of the whole.

    Past MOST_TALLIED values it is a Misra-Gries summary: the counts are too low, but it still has every value that
    fills more than one in MOST_TALLIED rows.
    """

    values: Any
    counts: Array
    exact: bool
    numbers: bool  # all of it is text that spells numbers, or marks of missing ones
    fractions: bool  # and some of those are not whole

    @classmethod
    def of(cls, column: Any, label: str) -> "Tally":
        if is_compact(column):
            counts = np.bincount(column.indices.drop_null().to_numpy(), minlength=len(column.dictionary))
            values, counts = decoded(column.dictionary).filter(counts > 0), counts[counts > 0]
        else:
            counted = pc.value_counts(category_values(column, label))
            values, counts = counted.field("values"), counted.field("counts").to_numpy()
        numbers = as_numbers(values) if is_text(values.type) else None
        fractions = numbers is not None and bool(pc.any(pc.greater(numbers, pc.floor(numbers))).as_py())
        return cls(values, counts, True, numbers is not None or not len(values), fractions)._summed()

    def _summed(self) -> "Tally":
        coded = pc.dictionary_encode(self.values)
        places = coded.indices.fill_null(len(coded.dictionary)).to_numpy()
        counts = np.bincount(places, self.counts, len(coded.dictionary) + 1)[:-1].astype(np.int64)
        if len(counts) <= MOST_TALLIED:
            return self._replace(values=coded.dictionary, counts=counts)
        counts -= np.partition(counts, -MOST_TALLIED - 1)[-MOST_TALLIED - 1]
        return self._replace(values=coded.dictionary.filter(counts > 0), counts=counts[counts > 0], exact=False)

    def plus(self, other: "Tally", label: str) -> "Tally":
        parts = [tally.values for tally in (self, other) if len(tally.values)] or [self.values]
        if len({is_text(values.type) for values in parts}) > 1:
            raise ValueError(f"{label} is text in one piece of X and not in another; give it one type")
        if parts[0].type != parts[-1].type:
            parts = [values.cast(pa.float64(), safe=False) for values in parts]
        flags = self.exact and other.exact, self.numbers and other.numbers, self.fractions or other.fractions
        return Tally(pa.concat_arrays(parts), np.concatenate([self.counts, other.counts]), *flags)._summed()

    @property
    def text(self) -> bool:
        return is_text(self.values.type)

    def ascending(self) -> "Tally":
        """So that no container's own codes or order can change a model."""
        order = pc.sort_indices(self.values)
        return self._replace(values=self.values.take(order), counts=self.counts[order.to_numpy()])

    def spells_numbers_once(self) -> bool:
        """Whether no two of its texts, such as 1.1 and 1.10, are one number."""
        numbers = as_floats(as_numbers(self.values))
        numbers = numbers[~np.isnan(numbers)]
        return len(np.unique(numbers.view(np.int64))) == len(numbers)  # rounding gives both 0.0 and -0.0


def places_among(column: Any, values: Any, label: str) -> Array:
    """Each cell's place among a Tally's values, or -1."""
    if is_compact(column):
        places = np.r_[places_among(column.dictionary, values, label), -1]
        return places[column.indices.fill_null(-1).to_numpy()]
    own = category_values(column, label)
    if own.null_count == len(own):
        return np.full(len(own), -1)
    return pc.index_in(own.cast(values.type, safe=False), value_set=values).fill_null(-1).to_numpy()


def codes_of(column: Any, categories: list[Any], label: str) -> Array:
    """float32, and NaN for a value that is none of the categories."""
    if is_compact(column):
        codes = np.r_[codes_of(column.dictionary, categories, label), np.float32(np.nan)]
        return codes[column.indices.fill_null(-1).to_numpy()]
    if _extension_type(column) is not None and str(categories[0]).startswith(_VERSION_1_INTERVAL):
        column = _texts(column, lambda ends: _without_point_zero(str(ends)))
        categories = list(map(_without_point_zero, categories))
    values, known = category_values(column, label), decoded(pa.array(categories))
    if is_text(values.type) and is_text(known.type) and _INTERVAL.fullmatch(categories[0]):  # as pandas writes them
        values, known = (pc.replace_substring_regex(own, r"(\d)\.0\b", r"\1") for own in (values, known))
    if is_text(values.type) != is_text(known.type):
        held, given = (PLURALS[kind_of(side, label)] for side in (known, values))
        raise ValueError(f"{label} had {held} as its categories at fit, but now holds {given}")
    if values.type == known.type != pa.float64():
        return pc.index_in(values, value_set=known).cast(pa.float32()).to_numpy(zero_copy_only=False)
    keys, codes = float_keys(categories)
    places = pc.index_in(values.cast(pa.float64(), safe=False), value_set=pa.array(keys))
    if places.null_count and pa.types.is_decimal((column := decoded(column)).type):
        # A model file of version 1 holds a decimal as Arrow casts it, which may be the nearest float's neighbour.
        places = pc.coalesce(places, pc.index_in(column.cast(pa.float64(), safe=False), value_set=pa.array(keys)))
    return pa.array(codes, pa.float32()).take(places).to_numpy(zero_copy_only=False)
