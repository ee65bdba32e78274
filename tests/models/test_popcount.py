"""The vector counts of shared bits, compiled and plain, against Python's own."""

import numba
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mcmcdag.models.popcount import LANES, count_shared, count_two


def both_counts(left, i, right, j, words):
    return count_shared(left, i, right, j, words), count_two(left, i, right, j, words)


compiled = numba.njit(both_counts)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.integers(0, 3))
def test_the_bits_that_rows_share_are_counted(seed, blocks):
    rng, words = np.random.default_rng(seed), blocks * LANES
    left, right = (rng.integers(2**64, size=(4, wide * LANES), dtype=np.uint64) for wide in (3, 5))
    i, j = rng.integers(3, size=2)
    first, second = (
        sum(word.bit_count() for word in (left[row, :words] & right[j, :words]).tolist())
        for row in (i, i + 1)
    )
    arguments = left, i, right, j, words
    assert compiled(*arguments) == both_counts(*arguments) == (first, first + (second << 32))
