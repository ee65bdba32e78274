import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcmcdag.models.regression.arithmetic import exp, log1p_unit, log_rising, log_rising_slopes


@given(st.floats(-600, 600), st.floats(1e-200, 1))
def test_series_match_the_library(power, share):
    assert exp(power) == pytest.approx(math.exp(power), rel=1e-15, abs=0)
    assert log1p_unit(share) == pytest.approx(math.log1p(share), rel=2e-15, abs=0)


@given(st.floats(-10, 35), st.integers(1, 300))
def test_rising_factorial_matches_its_product(log_start, steps):
    start = math.exp(log_start)
    factors = start + np.arange(steps)
    assert log_rising(start, steps) == pytest.approx(np.log(factors).sum(), rel=1e-13, abs=1e-13)
    slopes = (1 / factors).sum(), -(factors**-2).sum()
    assert log_rising_slopes(start, steps) == pytest.approx(slopes, rel=1e-11, abs=0)
