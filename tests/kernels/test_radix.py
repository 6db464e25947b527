import numpy as np
import pytest

from arraytree.kernels.host.radix import MIN_VALUES, sort_column


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["any bits", "whole", "constant"])
def test_it_sorts_as_numpy_does(dtype, kind):
    rng, count, info = np.random.default_rng(0), MIN_VALUES + 1, np.finfo(dtype)
    if kind == "any bits":
        values = np.frombuffer(rng.bytes(count * info.bits // 8), dtype).copy()
        values[:9] = np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, info.max, info.min, -info.smallest_subnormal
    else:
        values = rng.integers(-300, 300, count).astype(dtype) * (kind == "whole")
    np.testing.assert_array_equal(sort_column(values[::-1]), np.sort(values))
