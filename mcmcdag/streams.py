"""One SplitMix64 stream a chain (Steele, Lea and Flood 2014), held in a one-word array."""

import math

import numpy as np

from mcmcdag.jit import kernel

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MIXER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MIXER = np.uint64(0x94D049BB133111EB)


@kernel(inline=True)
def random_word(stream: np.ndarray) -> np.uint64:
    """Return 64 random bits."""
    word = stream[0] + _INCREMENT
    stream[0] = word
    word = (word ^ (word >> np.uint64(30))) * _FIRST_MIXER
    word = (word ^ (word >> np.uint64(27))) * _SECOND_MIXER
    return word ^ (word >> np.uint64(31))


@kernel(inline=True)
def uniform(stream: np.ndarray) -> float:
    """Return a number from [0, 1)."""
    return float(np.int64(random_word(stream) >> np.uint64(11))) * 2.0**-53


@kernel(inline=True)
def below(stream: np.ndarray, count: int) -> int:
    """Return a whole number from [0, count)."""
    return int(uniform(stream) * count)


@kernel(inline=True)
def shuffle(stream: np.ndarray, items: np.ndarray, start: int, stop: int) -> None:
    """Put ``items[start:stop]`` in a random order."""
    for last in range(start + 1, stop):
        other = start + below(stream, last + 1 - start)
        items[last], items[other] = items[other], items[last]


@kernel(inline=True)
def accepts(stream: np.ndarray, log_ratio: float) -> bool:
    """Make the Metropolis-Hastings decision: true with probability min(1, exp(log_ratio))."""
    chance = uniform(stream)
    # Most ratios are tiny, and exp(-6) < 1/400 refuses them without an exponential.
    if log_ratio < -6.0 and chance > 0.0025:
        return False
    return log_ratio >= 0.0 or chance < math.exp(log_ratio)
