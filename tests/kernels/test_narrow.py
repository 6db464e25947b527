import pickle

import numpy as np
import pytest

from arraytree.kernels.host.narrow import add_narrowed, narrowed


@pytest.mark.parametrize(("large", "smaller"), [(0, True), (30, True), (900, False)])
def test_narrowed_words_add_up_as_the_words_do(large, smaller):
    rng = np.random.default_rng(0)
    words = rng.integers(0, 256, (4, 250)) << 32 | rng.integers(0, 256, (4, 250))
    words.flat[rng.permutation(1_000)[:large]] = rng.integers(-(2**62), 2**62, large)
    total, sent = np.full((4, 250), 2**32 - 1), pickle.dumps(narrowed(words))
    add_narrowed(pickle.loads(sent), total)
    np.testing.assert_array_equal(total, words + 2**32 - 1)
    assert (len(sent) < words.nbytes / 2) == smaller
