"""A stage is compiled for its record's types, and one compiled driver calls it whatever they are."""

from typing import NamedTuple

import numpy as np
import pytest
from numba import njit

from arraytree.kernels.linking import Bound, bind, record_of, stage


class Scale(NamedTuple):
    factor: float
    negate: bool


class Lookup(NamedTuple):
    table: np.ndarray
    offset: int
    scale: Scale


@stage
def look_up(bound: Bound, row: int) -> float:
    table, offset, scale = record_of(bound)
    if row < 0:
        raise IndexError("no such row")
    value = (table[row] + offset) * scale.factor
    return -value if scale.negate else value


@njit
def look_up_all(bound, rows):
    return [look_up(bound, row) for row in rows]


@pytest.mark.parametrize("negate", [False, True])
def test_one_driver_serves_every_type_of_record(negate):
    for dtype in (np.uint8, np.int32, np.float64):
        record = Lookup(np.array([7, 200, 31], dtype), -(2**40), Scale(-0.1, negate))
        expected = [(value - 2**40) * (0.1 if negate else -0.1) for value in (31, 7, 200)]
        assert look_up_all(bind(look_up, record), np.array([2, 0, 1])) == expected
    assert len(look_up_all.signatures) == 1


def test_a_stages_error_reaches_python():
    record = Lookup(np.ones(1), 0, Scale(1.0, False))
    with pytest.raises(IndexError, match="no such row"):
        look_up_all(bind(look_up, record), np.array([-1]))
