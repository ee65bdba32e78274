"""The quick forms of each response, beside slow and plain ones."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mcmcdag.models.responses import RESPONSES
from mcmcdag.models.responses.ordered import Ordered, log_normal_between
from mcmcdag.models.responses.response import Response
from mcmcdag.models.responses.transformed import Transformed

STEPS = np.full(2, 1e-4)


@settings(max_examples=50)
@given(st.floats(-60, 60), st.floats(1e-3, 10))
def test_an_interval_keeps_its_digits_far_out(lower, length):
    middle = lower + length / 2
    right = stats.norm.logpdf(middle) - stats.truncnorm.logpdf(middle, lower, lower + length)
    found = log_normal_between(np.array([lower]), np.array([lower + length]))
    assert found[0] == pytest.approx(right, abs=1e-8)


@settings(max_examples=30)
@given(st.permutations(range(5)), st.integers(0, 10**6))
def test_the_ordered_shortcuts_agree_with_its_density(places, seed):
    rng, response = np.random.default_rng(seed), Ordered(tuple(places))
    gaps, own = rng.uniform(0.05, 2, 3), rng.integers(5, size=40)
    predictors = [np.append(rng.normal(0, 8, 39), 0)]
    plain = Response.probabilities(response, 5, predictors, gaps)
    np.testing.assert_allclose(response.probabilities(5, predictors, gaps), plain, 1e-9, 1e-300)
    plain = Response.slopes(response, own, predictors, gaps, STEPS[:1])
    np.testing.assert_allclose(response.slopes(own, predictors, gaps, STEPS[:1]), plain, 1e-4, 1e-5)


def test_slopes_match_the_textbook():
    own, means = np.array([0, 2, 1]), np.array([0.5, -1, 3])
    found = RESPONSES["continuous"].slopes(own, [means], 4.0, STEPS[:1])
    np.testing.assert_allclose(found, [4 * (own - means), 0.5 - 2 * (own - means) ** 2], atol=1e-4)
    far = RESPONSES["continuous"].slopes(own + 2e13, [means + 2e13], 4.0, STEPS[:1])
    np.testing.assert_allclose(far, found, atol=1e-4)
    odds = np.exp([0 * means, means, -means])
    expected = (own == np.arange(3)[:, None]) - odds / odds.sum(axis=0)
    found = RESPONSES["categorical"].slopes(own, [means, -means], None, STEPS)
    np.testing.assert_allclose(found, expected[1:], atol=1e-7)


@pytest.mark.parametrize("steepness", [0.7, 4, 60])
@pytest.mark.parametrize("log_unit", [None, 1.0])
@pytest.mark.parametrize(("pile", "second"), [(-math.inf, 2.5), (0.5, 2.5), (-math.inf, 0.02)])
def test_tabulated_moments_match_a_fine_sum(steepness, log_unit, pile, second):
    scale = Transformed(log_unit, 3.0, 1.0, (-1.0, 0.2, 1.1), pile, math.inf, 0.0, 400.0)
    slopes = steepness * np.array([1, second, 0.8, 1.6])
    predictors = np.random.default_rng(0).normal(0, 2 * steepness, 300)
    means, variances = scale.moments([predictors], slopes)
    residuals = np.linspace(-6, 6, 4001)
    values = scale.draw([predictors[:, None]], slopes, stats.norm.cdf(residuals), None)
    weights = stats.norm.pdf(residuals) / stats.norm.pdf(residuals).sum()
    sds = np.sqrt(np.square(values - (values @ weights)[:, None]) @ weights)
    # The quadrature has steps of an eighth of an sd, and may misplace a pile's edge by half of one.
    allowed = 0.03 * sds + max(pile, 0) * stats.norm.pdf(0) / 16 + 0.01
    assert (np.abs(means - values @ weights) < allowed).all()
    assert (np.abs(np.sqrt(variances) - sds) < 2 * allowed).all()
