import numpy as np
import pytest

from mcmcdag.errors import InputError
from mcmcdag.models.encoding import encode_columns
from mcmcdag.models.scores.glm import RegressionFitter
from mcmcdag.models.spec import ModelSpec
from tests.models.regression.tables import (
    columns_of,
    fitter_of,
    log_joint,
    mixed,
    statsmodels_fit,
    table,
)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("child", range(5))
def test_fits_match_statsmodels_in_the_users_units(child, standardize):
    data = mixed(3000)
    parents = [each for each in (4, 2, 1, 0) if each != child]
    ours, theirs = (
        fitter_of(data, standardize).fit(child, parents),
        statsmodels_fit(data, child, parents),
    )
    count = ours.coefficients.size
    covariance = np.asarray(theirs.cov_params())[:count, :count]
    errors = np.sqrt(np.diag(covariance))
    # The priors move the mode by a small share of a standard error.
    assert (abs(ours.mode[:count] - theirs.params.T.ravel()[:count]) < 0.01 * errors).all()
    assert (
        abs((ours.root @ ours.root.T)[:count, :count] - covariance)
        < 0.01 * np.outer(errors, errors)
    ).all()
    if data.kinds[child].name == "continuous":
        assert ours.dispersion == pytest.approx(data.rows / theirs.ssr, rel=1e-5)
    elif data.kinds[child].name == "negbinomial":
        assert ours.dispersion == pytest.approx(1 / theirs.params[-1], rel=2e-3)
    else:
        assert ours.dispersion is None


@pytest.mark.parametrize("child", range(5))
def test_root_whitens_the_plain_log_posterior(child):
    columns = columns_of(mixed(25))
    columns[2] = "continuous", 5 * columns[2][1]
    data, parents = table(*columns), [each for each in (0, 1, 2, 3) if each != child]
    fit = fitter_of(data, standardize=False).fit(child, parents)

    def height(shifts):
        points = fit.mode + 1e-3 * shifts @ fit.root.T
        # A Gaussian's mode is taken on the precision's own scale.
        return log_joint(data, child, parents, points) - points[:, -1] * (child == 2)

    directions = np.random.default_rng(0).normal(size=(20, len(fit.mode)))
    up, down, top = height(directions), height(-directions), height(0 * directions)
    assert (up - down) / 2e-3 == pytest.approx(0, abs=1e-4)
    assert (2 * top - up - down) / 1e-6 == pytest.approx((directions**2).sum(axis=1), rel=1e-4)


def test_terms_are_labelled():
    fit = fitter_of(mixed(100)).fit(0, [2, 1])
    assert fit.terms.labels(["v2", "v1"]) == ["(intercept)", "v2", "v1 = 1", "v1 = 2"]
    assert fitter_of(mixed(100)).fit(1, []).coefficients.shape == (2, 1)


def test_a_child_with_one_level_has_no_parameters():
    fit = fitter_of(table((1, [0, 0, 0]), ("continuous", [1, 2, 4]))).fit(0, [1])
    assert fit.coefficients.shape == (0, 2)
    assert fit.root.shape == (0, 0)


def test_what_cannot_be_fitted_is_refused():
    data = table(("poisson", [1, 2, 3]), ("continuous", [1e200, 0, 3e200]))
    with pytest.raises(InputError, match="did not converge"):
        fitter_of(data, standardize=False).fit(0, [1])


@pytest.mark.parametrize("child", [0, 1])
def test_the_default_model_fits_categories_alike_without_the_kernel(child, monkeypatch):
    data, parents = mixed(), [1 - child, 2, 3]
    wanted = fitter_of(data).fit(child, parents)
    monkeypatch.setattr("mcmcdag.models.scores.glm_scorer.score_generalised", None)
    model = ModelSpec.of(data, "flexible", 1, True, "drop", None)
    found = RegressionFitter(data, model, encode_columns(data, True)).fit(child, parents)
    assert np.allclose(found.coefficients, wanted.coefficients, atol=1e-5)
    assert np.allclose(found.root @ found.root.T, wanted.root @ wanted.root.T, atol=1e-6)
