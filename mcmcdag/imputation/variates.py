"""Normal and chi-squared numbers from a chain's stream."""

import math

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.streams import uniform


@kernel(allocates=False)
def normal(stream: np.ndarray) -> float:
    """Return a standard normal number, as a ratio of uniforms that two quadratics mostly settle."""
    while True:
        u, v = 1 - uniform(stream), 1.7156 * (uniform(stream) - 0.5)
        x, y = u - 0.449871, abs(v) + 0.386595
        bound = x * x + y * (0.196 * y - 0.25472 * x)
        if bound < 0.27597 or (bound <= 0.27846 and v * v <= -4 * math.log(u) * u * u):
            return v / u


@kernel(allocates=False)
def chi_squared(stream: np.ndarray, freedom: float) -> float:
    """Return a chi-squared number with at least two degrees of freedom (Marsaglia and Tsang)."""
    shape = freedom / 2 - 1 / 3
    while True:
        deviate = normal(stream)
        cube = (1 + deviate / math.sqrt(9 * shape)) ** 3
        if cube <= 0:
            continue
        if math.log(1 - uniform(stream)) < deviate**2 / 2 + shape * (1 - cube + math.log(cube)):
            return 2 * shape * cube
