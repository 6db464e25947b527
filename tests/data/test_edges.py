import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arraytree import DecisionTreeClassifier, DecisionTreeRegressor
from arraytree.data import edges
from arraytree.data.schema import Schema
from arraytree.data.tables import Matrix
from arraytree.kernels.cpu.backend import CpuBackend


def binned(column, max_bins=255):
    table, backend = Matrix(np.asarray(column)[:, None]), CpuBackend(2)
    found = edges.find_edges(backend, table, Schema(None, ["number"]), max_bins, None)
    return found.cuts, backend.bin(table, found)


@given(
    st.lists(st.floats() | st.sampled_from([0.0, -0.0, 1.0, np.inf]), min_size=1, max_size=120),
    st.integers(2, 70),
    st.booleans(),
)
def test_bins_are_ordered_occupied_and_as_many_as_allowed(values, max_bins, sampled):
    values = np.array(values)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(edges, "SAMPLE_ROWS", 20 if sampled else 1_000)
        patch.setattr(edges, "TAIL", 4 if sampled else 1_024)
        cuts, table = binned(values, max_bins)
    expected = np.where(np.isnan(values), 0, 1 + np.searchsorted(cuts, values))
    assert table.by_column.tolist() == expected.tolist()
    distinct = len(np.unique(values[~np.isnan(values)]))
    if distinct <= max_bins or not sampled:
        assert len(cuts) + 1 == max(1, min(distinct, max_bins))
    assert len(cuts) < max_bins
    for number in range(1, len(cuts) + 1 + (distinct > 0)):
        inside = values[expected == number]
        assert (table.lowest[number], table.highest[number]) == (inside.min(), inside.max())


def test_a_value_too_rare_for_the_sample_gets_its_bin():
    x = np.arange(1_000_000) % 2 * 2.0
    x[[3, 77, 500_001]] = [0.5, 1.0, 1.5]
    assert binned(x)[0].tolist() == [0, 0.5, 1, 1.5]


def test_a_dominant_value_leaves_the_bins_to_the_others():
    x = np.random.default_rng(0).standard_normal(400_000)
    x[4_000:] = 0
    counts = np.bincount(binned(x)[1].by_column)
    assert counts.max() == 396_000
    assert np.sort(counts)[-2] < 150


def test_bins_hold_about_equal_counts():
    counts = np.bincount(binned(np.arange(300_000.0))[1].by_column)
    assert len(counts) == 256
    assert counts.max() < 1.4 * 300_000 / 215


@pytest.mark.parametrize("rows", [100_000, 300_000])
def test_a_heavy_tail_is_not_starved(rows):
    x = 1e4 / np.arange(1, rows + 1)
    assert DecisionTreeRegressor().fit(x[:, None], x).score(x[:, None], x) > 0.98


def test_exact_bins_are_refused_past_two_bytes():
    x = np.arange(65_536.0)[:, None]
    assert DecisionTreeClassifier(max_bins=None).fit(x[1:], x[1:, 0] > 40_000).tree_.threshold[0] == 40_000.5
    with pytest.raises(ValueError, match="column 0 has more than 65,535"):
        DecisionTreeClassifier(max_bins=None).fit(x, x[:, 0] > 40_000)
