"""From `interaction_cst` to the states that the kernels keep for a node."""

import math
from collections import defaultdict
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from ..data.schema import Schema
from ..kernels.contract import Interactions

MOST_STEPS = 1 << 23  # of listing the states: a few seconds, and enough for "pairwise" on 1,400 columns
_TOO_MANY = "interaction_cst has too many groups that overlap; merge some of them, or use fewer columns"


def _column_number(column: Any, schema: Schema, numbers: dict[str, int]) -> int:
    if isinstance(column, str) and column in numbers:
        return numbers[column]
    if isinstance(column, Integral) and not isinstance(column, bool) and 0 <= int(column) < len(schema.kinds):
        return int(column)
    raise ValueError(f"interaction_cst has {column!r}, which is not the name or the index of a feature of X")


def _read_groups(constraints: Any, schema: Schema) -> list[set[int]]:
    """As in scikit-learn, the columns that are in no group form one more."""
    columns = range(len(schema.kinds))
    if isinstance(constraints, str):
        size = 2 if constraints == "pairwise" else 1
        if size * size * 2 * math.comb(len(columns), size) > MOST_STEPS:
            raise ValueError(_TOO_MANY)
        groups = [set(group) for group in combinations(columns, size)]
    else:
        numbers = {name: number for number, name in enumerate(schema.names or ())}
        groups = [{_column_number(column, schema, numbers) for column in group} for group in constraints]
    return [*groups, set(columns).difference(*groups)]


def read_interaction_cst(constraints: Any, schema: Schema) -> Interactions | None:
    """A state is the groups that hold all of a path's columns. A split keeps those that hold its own."""
    if constraints is None:
        return None
    groups = _read_groups(constraints, schema)
    states = [tuple(range(len(groups)))]
    numbers, starts, columns, following, steps = {states[0]: 0}, [0], [], [], 0
    for state in states:  # which grows as new ones are met
        holders: dict[int, list[int]] = defaultdict(list)
        for group in state:
            steps += len(groups[group])
            for column in groups[group]:
                holders[column].append(group)
        if steps > MOST_STEPS:
            raise ValueError(_TOO_MANY)
        for column in sorted(holders):
            if (narrowed := tuple(holders[column])) not in numbers:
                numbers[narrowed] = len(states)
                states.append(narrowed)
            columns.append(column)
            following.append(numbers[narrowed])
        starts.append(len(columns))
    return Interactions(np.array(starts, np.int64), np.array(columns, np.int32), np.array(following, np.int32))
