"""Sums and special functions in forms that compile to vector instructions or keep their digits."""

import math

import numpy as np
from numba.extending import register_jitable

# A kernel may not reorder a sum or fuse a product, and without that a loop stays scalar.
_reordered = register_jitable(fastmath={"reassoc", "contract"}, error_model="numpy", _nrt=False)
_fused = register_jitable(fastmath={"contract"}, error_model="numpy", _nrt=False, forceinline=True)

_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
# In pairs, since the compiler does not unroll a longer tuple.
_ATANH_SERIES = tuple((2 / (power - 2), 2 / power) for power in range(31, 0, -4))
# The first part of log 2 ends in zero bits, so its multiples are exact.
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Stirling's series is good to about 1e-14 from here.
_STIRLING_FROM = 16.0


@_reordered
def dot(left: np.ndarray, right: np.ndarray, size: int) -> float:
    """Sum the products of the first `size` entries."""
    total = 0.0
    for i in range(size):
        total += left[i] * right[i]
    return total


@_reordered
def weighted_dot(weights: np.ndarray, left: np.ndarray, right: np.ndarray, size: int) -> float:
    """Sum the weighted products of the first `size` entries."""
    total = 0.0
    for i in range(size):
        total += weights[i] * left[i] * right[i]
    return total


@_reordered
def add_up(values: np.ndarray, size: int) -> float:
    """Sum the first `size` entries."""
    total = 0.0
    for i in range(size):
        total += values[i]
    return total


@_reordered
def add_multiple(target: np.ndarray, factor: float, source: np.ndarray, size: int) -> None:
    """Add `factor` times the first `size` entries of `source` to `target`."""
    for i in range(size):
        target[i] += factor * source[i]


@_fused
def exp(x: float) -> float:
    """Exponentiate without a library call. The argument is held within 600 of zero."""
    x = -600.0 if x < -600.0 else 600.0 if x > 600.0 else x
    twos = np.floor(x * (1 / math.log(2)) + 0.5)
    rest = x - twos * _LOG2_HIGH - twos * _LOG2_LOW
    series = 0.0
    for term in _EXP_SERIES:
        series = series * rest + term
    return series * np.int64((np.int64(np.int32(twos)) + 1023) << 52).view(np.float64)


@_fused
def log1p_unit(x: float) -> float:
    """Return log(1 + x) for x between 0 and 1, without a library call."""
    ratio = x / (2.0 + x)
    square = ratio * ratio
    series = 0.0
    for low, high in _ATANH_SERIES:
        series = series * (square * square) + (low + high * square)
    return series * ratio


@_fused
def _stirling(x: float) -> tuple[float, float, float]:
    """Return log gamma less Stirling's formula, and the two derivatives of that remainder."""
    s = 1 / (x * x)
    return (
        (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s / 1188)))) / x,
        -s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132)))),
        s * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * 5 / 66)))) / x,
    )


@_fused
def log_rising(start: float, steps: float) -> float:
    """Return lgamma(start + steps) - lgamma(start), accurately even for a huge `start`."""
    end = start + steps
    if start < _STIRLING_FROM:
        return math.lgamma(end) - math.lgamma(start)
    leading = (start - 0.5) * math.log1p(steps / start) + steps * (math.log(end) - 1)
    return leading + _stirling(end)[0] - _stirling(start)[0]


@_fused
def log_rising_slopes(start: float, steps: float) -> tuple[float, float]:
    """Return the first and second derivatives of `log_rising` with respect to `start`."""
    first = second = 0.0
    while True:
        near, far = 1 / start, 1 / (start + steps)
        gap = steps * near * far
        if not start < _STIRLING_FROM:
            break
        first += gap
        second -= gap * (near + far)
        start += 1
    low, high = _stirling(start), _stirling(start + steps)
    first += math.log1p(steps * near) + gap / 2 + (high[1] - low[1])
    second += (high[2] - low[2]) - gap * (1 + (near + far) / 2)
    return first, second
