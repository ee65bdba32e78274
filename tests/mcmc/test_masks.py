"""The vector scans of a node's parent sets, against plain ones."""

from typing import NamedTuple

import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mcmcdag.mcmc.masks import STRETCH, WORDS, unfilled_words
from mcmcdag.mcmc.sums import next_unmasked


class Masks(NamedTuple):
    masks: np.ndarray
    common: np.ndarray


@numba.njit
def compiled(lists, entry, stop, mask):
    return next_unmasked(lists, entry, stop, mask)


@given(st.integers(0, 10_000), st.integers(1, 200))
def test_the_first_entry_that_fits_is_found(seed, size):
    rng = np.random.default_rng(seed)
    bits = 1 << np.array([0, 1, 31, 32, 63])
    masks = (rng.random((size, 5)) < rng.random(5) ** 0.2) @ bits
    common = np.bitwise_and.reduceat(masks, np.arange(0, size, STRETCH))
    lists, mask = Masks(np.pad(masks, (0, STRETCH)), common), (rng.random(5) < 0.5) @ bits
    entry, stop = np.sort(rng.integers(0, size + 1, 2))
    expected = next((at for at in range(entry, stop) if not masks[at] & mask), stop)
    assert compiled(lists, entry, stop, mask) == expected


@numba.njit
def compiled_unfilled(table, start, rows):
    return unfilled_words(table, start, rows)


@given(st.integers(0, 10_000), st.integers(0, 2**63 - 1))
def test_the_words_in_which_some_set_fits_are_marked(seed, rows):
    rng = np.random.default_rng(seed)
    table, start = ~(1 << rng.choice([0, 63], (63, 20), p=[0.1, 0.9])), rng.integers(20 - WORDS)
    chosen = table[[row for row in range(63) if rows >> row & 1]]
    expected = sum((len(set(chosen[:, start + word])) <= 1) << word for word in range(WORDS))
    assert compiled_unfilled(table, start, rows) == expected
