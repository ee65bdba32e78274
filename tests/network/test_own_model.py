"""`fit` uses the model that a run was scored with."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcmcdag as md
from tests.posterior.made import from_picks

EDGE = md.DAG([("a", "b")])
# Level z of the parent is declared, and never seen.
LABELS = pd.DataFrame(
    {"a": pd.Categorical(list("xxxxxyy"), list("xyz")), "b": list("nnnnpnp")},
)


def fit_run(data, dag=EDGE, fitting=None, **scoring):
    target = md.score_cache(data, **scoring).description
    return md.fit(from_picks([dag], [[0]], target=target), data, **(fitting or {}))


@pytest.mark.parametrize(
    ("options", "prior"),
    [
        ({"score": "k2"}, 1),
        ({"score": "bdeu", "ess": 12}, 2),
        ({"score": "bds", "ess": 12}, 3),
        ({"score": "bic"}, 1 / 6),
    ],
)
def test_tables_have_the_prior_of_their_score(options, prior):
    expected = (1 + prior) / (5 + 2 * prior)
    for network in (fit_run(LABELS, **options), md.fit(EDGE, LABELS, **options)):
        assert network.query("b", {"a": "x"})["p"] == pytest.approx(expected)


def test_given_priors_overrule_the_run():
    for score in ("k2", "mlik"):
        network = fit_run(LABELS, fitting={"ess": 12}, score=score)
        assert network.query("b", {"a": "x"})["p"] == pytest.approx(3 / 9)
    network = fit_run(LABELS, fitting={"pseudo_counts": {"a": 5}}, score="k2")
    assert network.query("b", {"a": "x"})["p"] == pytest.approx(2 / 7)
    assert network.query("a")["z"] == pytest.approx(5 / 22)


def test_mlik_on_categories_has_main_effects_only():
    a, b = np.random.default_rng(0).integers(2, size=(2, 400))
    data, dag = pd.DataFrame({"a": a, "b": b, "c": a ^ b}), md.DAG([("a", "c"), ("b", "c")])
    chance = {
        score: fit_run(data, dag, score=score).query("c", {"a": 0, "b": 1})[1]
        for score in ("mlik", "bdeu")
    }
    assert chance["bdeu"] > 0.99
    assert chance["mlik"] == pytest.approx(0.5, abs=0.15)


def test_the_bge_posterior_predicts_as_the_score_does():
    """The score gained by one more row is its log predictive density, a t distribution."""
    rng = np.random.default_rng(0)
    a, c = rng.normal(3, 2, (2, 9))
    data = pd.DataFrame({"a": a, "b": a - c + rng.normal(size=9), "c": c})
    cpd = md.fit("[a][c][b|a:c]", data, score="bge", standardize=False).cpd("b")

    def log_evidence(rows):
        """Of the normal-Wishart model, with its prior mean held at the means of `data`."""
        (count, size), shift = rows.shape, (rows.mean() - data[rows.columns].mean()).to_numpy()
        scatter = np.eye(size) / 2 + (count - 1) * rows.cov().to_numpy()
        scatter += count / (count + 1) * np.outer(shift, shift)
        return -(count + size + 2) / 2 * np.linalg.slogdet(scatter)[1]

    terms = np.array([1, 5, -1])
    spread = np.sqrt(1 / cpd.dispersion + np.sum((terms @ cpd.root[:3]) ** 2))
    freedom = cpd.degrees_of_freedom
    predictive = stats.t(freedom, cpd.coefficients[0] @ terms, spread * np.sqrt(9 / freedom))
    values = np.array([-2.0, 4, 6, 11])
    longer = [pd.DataFrame([*data.to_numpy(), [5, v, -1]], columns=[*data]) for v in values]
    gains = [log_evidence(rows) for rows in longer]
    assert np.ptp(predictive.logpdf(values) - gains) < 1e-9
    mlik = md.fit("[a][c][b|a:c]", data, standardize=False).cpd("b")
    assert abs(mlik.dispersion / cpd.dispersion - 1) > 0.05


def test_a_bge_run_is_fitted_in_the_users_units():
    rng = np.random.default_rng(0)
    a = rng.normal(50, 10, 12)
    data = pd.DataFrame({"a": a, "b": 3 * a + rng.normal(0, 20, 12)})
    slope = data.corr().iat[0, 1] * 11 / 11.5 * data["b"].std() / data["a"].std()
    cpd = fit_run(data, score="bge").cpds[-1]
    assert cpd.coefficients[0] == pytest.approx([data["b"].mean() - slope * a.mean(), slope])


@pytest.mark.parametrize("outcome", [np.arange(100) % 3, np.linspace(0, 1, 100) ** 2])
def test_a_node_set_in_every_row_is_fitted_as_it_was_assigned(outcome):
    data = pd.DataFrame({"a": ["drug"] * 90 + ["placebo"] * 10, "b": outcome, "set": "a"})
    network = md.fit(EDGE, data, interventions="set")
    assert network.query("a")["drug"] == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("unit", [1e7, 1e9, 1e11])
def test_bge_fits_collinear_columns_in_large_units(unit):
    """Their scatter is singular to rounding, which swallows the prior's share of it."""
    a, c = np.random.default_rng(0).normal(0, unit, (2, 200))
    data = pd.DataFrame({"a": a, "c": c, "total": a + 3 * c})
    cpd = md.fit("[a][c][total|a:c]", data, score="bge", standardize=False).cpd("total")
    assert cpd.coefficients[0, 1:] == pytest.approx([1, 3])
    # All that is left of the residual is the prior's half for each of (-1, -3, 1) squared.
    assert cpd.dispersion == pytest.approx(200 / 5.5, rel=1e-3)
