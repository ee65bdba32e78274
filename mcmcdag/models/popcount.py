"""Counting the rows that two bit sets share, with the widest instructions the CPU has.

Left to itself LLVM unrolls so far that a few thousand rows never reach the vector loop. It
would unroll these loops too, to the cost of short tables, if their counters were signed.
"""

import numpy as np

from mcmcdag.jit import kernel, unsigned
from mcmcdag.lanes import add_bit_counts, lanes_of, load_from, packed_totals, shared_bits

LANES = 8
_NO_COUNTS = (0,) * LANES


@kernel(inline=True)
def count_shared(left: np.ndarray, i: int, right: np.ndarray, j: int, words: int) -> int:
    """Count the bits set in both ``left[i, :words]`` and ``right[j, :words]``.

    The arrays are C-ordered uint64, and `words` is a multiple of `LANES`.
    """
    counts = none = lanes_of(_NO_COUNTS)
    word = unsigned(0)
    while word < unsigned(words):
        shared = shared_bits(load_from(none, left, (i, word)), load_from(none, right, (j, word)))
        counts = add_bit_counts(counts, shared)
        word += unsigned(LANES)
    return packed_totals(counts, none)


@kernel(inline=True)
def count_two(left: np.ndarray, i: int, right: np.ndarray, j: int, words: int) -> int:
    """Do as `count_shared` for rows `i` and ``i + 1``, whose count is put 32 bits higher."""
    low = high = lanes_of(_NO_COUNTS)
    word = unsigned(0)
    while word < unsigned(words):
        other = load_from(low, right, (j, word))
        low = add_bit_counts(low, shared_bits(other, load_from(other, left, (i, word))))
        high = add_bit_counts(high, shared_bits(other, load_from(other, left, (i + 1, word))))
        word += unsigned(LANES)
    return packed_totals(low, high)
