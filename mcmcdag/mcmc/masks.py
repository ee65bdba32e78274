"""Testing many bit masks at once, with vector instructions."""

import numpy as np

from mcmcdag.jit import kernel, lowest_bit
from mcmcdag.lanes import bits_without, filled_lanes, lanes_of, load_from, repeated, shared_bits

STRETCH, WORDS = 16, 8
_EMPTY_STRETCH, _FULL_WORDS = (0,) * STRETCH, (-1,) * WORDS


@kernel(inline=True)
def disjoint_masks(masks: np.ndarray, start: int, mask: int) -> int:
    """Mark which of the `STRETCH` int64 `masks` from `start` share no bit with `mask`."""
    stretch = load_from(lanes_of(_EMPTY_STRETCH), masks, (start,))
    return filled_lanes(shared_bits(stretch, repeated(stretch, mask))) ^ ((1 << STRETCH) - 1)


@kernel(inline=True)
def unfilled_words(table: np.ndarray, start: int, rows: int) -> int:
    """Mark which of the `WORDS` int64 columns from `start` have a bit that is clear in all `rows`.

    `rows` is a bit set.
    """
    clear = lanes_of(_FULL_WORDS)
    while rows:
        clear = bits_without(clear, load_from(clear, table, (lowest_bit(rows), start)))
        rows &= rows - 1
    return filled_lanes(clear)
