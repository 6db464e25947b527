import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arraytree.kernels import arithmetic
from arraytree.kernels.arithmetic import count_under, exponent_above, just_under, ldexp, log2, log_of_array, mix
from arraytree.kernels.jit import kernel

compiled_mix = kernel(lambda key, counter: mix(key, counter))
compiled_log2 = kernel(lambda x: log2(x))
compiled_frexp = kernel(lambda x: (ldexp(x, -exponent_above(x)), exponent_above(x)))


def test_the_hash_is_splitmix64():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [compiled_mix(1234567, counter) % 2**64 for counter in range(3)] == published


@given(st.floats(1, 2.0**63))
def test_log2(x):
    assert compiled_log2(x) == pytest.approx(math.log2(x), rel=1e-15, abs=1e-15)


@given(st.floats(5e-324, allow_infinity=False))
def test_exponents_and_scaling(x):
    assert compiled_frexp(x) == math.frexp(x)


def test_entropy_terms_are_close_and_exactly_additive():
    terms, n = arithmetic.entropy_terms(), np.arange(1, arithmetic.EXACT_LOGS)
    np.testing.assert_allclose(terms[1:], n * np.log2(n), rtol=1e-10)
    assert terms[3 * 35] == 35 * terms[3] + 3 * terms[35]


def test_the_logarithm_of_probabilities():
    x = np.r_[0, 5e-324, 1e-310, 0.5, 1 - 2.0**-53, 1, 10 ** np.random.default_rng(0).uniform(-300, 0, 500)]
    x = np.r_[x, np.random.default_rng(0).random(500)]
    np.testing.assert_allclose(log_of_array(x), [-math.inf, *map(math.log, x[1:])], rtol=1e-15)


def test_just_under_is_nextafter():
    values = [0.0, -0.0, 5e-324, -5e-324, 1.0, -1.0, 0.1, -3.7e200, 2.2250738585072014e-308, np.inf]
    compiled = kernel(lambda x: just_under(x))
    assert np.array([*map(compiled, values)]).tobytes() == np.nextafter(values, -np.inf).tobytes()


def test_count_under_is_searchsorted():
    values = np.array([9, -np.inf, 0, 1, 1, 4, np.inf, 0])
    for stop in range(1, 8):
        for limit in (-np.inf, -1, 0, 1, 2, 4, np.inf):
            assert count_under(values, 1, stop, limit) == np.searchsorted(values[1:stop], limit)
