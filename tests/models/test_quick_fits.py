"""The short cuts of the default fit, against the general fits that they stand in for."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcmcdag.models.cases import Cases
from mcmcdag.models.cumulative import fit_transformed
from mcmcdag.models.encoding import Linear, encode_columns
from mcmcdag.models.plain_fits import fit_plain
from mcmcdag.models.scales import ScaleSearch, candidate_scales
from mcmcdag.models.terms import Terms
from tests.models.regression.tables import fitter_of, mixed, table


def plain_fit(data, child, parents):
    encodings = encode_columns(data, True)
    own, values = Cases(data.columns[child], np.ones(data.rows)), [data.columns[v] for v in parents]
    return fit_plain(own, encodings[child], Terms(tuple(encodings[v] for v in parents)), values)


@pytest.mark.parametrize("child", [0, 1, 2])
@pytest.mark.parametrize("count", [0, 1, 4])
def test_plain_fits_are_those_of_the_compiled_scorer(child, count):
    data = mixed()
    parents = [v for v in range(5) if v != child][:count]
    found, wanted = plain_fit(data, child, parents), fitter_of(data).fit(child, parents)
    assert np.allclose(found.mode, wanted.mode, atol=1e-5)
    assert np.allclose(found.root @ found.root.T, wanted.root @ wanted.root.T, atol=1e-6)
    assert found.degrees_of_freedom == wanted.degrees_of_freedom


def test_a_parent_with_huge_values_is_left_to_the_scorer():
    data = table(("categorical", [0, 0, 1, 1]), ("poisson", [1, 2, 1e8, 2e8]))
    assert plain_fit(data, 0, [1]) is None


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([60, 400]), st.floats(0.2, 2), st.floats(0, 3))
def test_scales_compared_at_once_have_the_likelihoods_of_their_own_fits(seed, rows, skew, slope):
    rng = np.random.default_rng(seed)
    parent = rng.normal(size=rows)
    latent = (slope * parent + rng.normal(size=rows)) / np.hypot(slope, 1)
    child, terms = Cases(np.exp(skew * latent), rng.uniform(0.5, 2, rows)), Terms((Linear(),))
    scales, matrix = candidate_scales(child), terms.scaled([parent], rows)
    for scale, quick in zip(scales, ScaleSearch(child, scales).fit(matrix)[0], strict=True):
        fit = fit_transformed(child, scale, terms, matrix)
        predictors = terms.predictors([parent], fit.coefficients)
        full = child.weights @ scale.log_density(child.values, predictors, fit.dispersion)
        assert quick == pytest.approx(full, abs=0.2)
