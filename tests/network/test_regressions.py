import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit

import mcmcdag as md
from mcmcdag.data.prepare import prepare_dataset
from tests.models.regression.tables import fitter_of
from tests.network.models import CLINIC, COUNTS, clinic

DIAMOND = md.DAG.from_string("[a][b|a][c|a][d|b:c][e|d]")


@pytest.fixture(scope="module")
def mixed():
    return md.fit(CLINIC, clinic(), kinds=COUNTS)


def diamond(rows=300):
    a, b, c, d, e = np.random.default_rng(0).normal(size=(5, rows))
    b, c = b + 2 * a + 10, c - a
    d = d + b + 0.5 * c
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": e - d})


def normal_of(network, do=None):
    """The joint mean and covariance, straight from the coefficients."""
    nodes = list(network.nodes)
    slopes = pd.DataFrame(0.0, nodes, nodes)
    intercepts, variances = pd.Series(do or {}, nodes, float), pd.Series(0.0, nodes)
    for cpd in network.cpds:
        if cpd.node not in (do or {}):
            intercepts[cpd.node], *own = cpd.to_frame()["estimate"]
            slopes.loc[cpd.node, list(cpd.parents)] = own
            variances[cpd.node] = cpd.residual_sd**2
    total = pd.DataFrame(np.linalg.inv(np.eye(len(nodes)) - slopes), nodes, nodes)
    return total @ intercepts, total * variances @ total.T


@pytest.mark.parametrize(
    ("node", "model", "formula"),
    [
        ("pressure", smf.ols, "pressure ~ age + site"),
        ("ill", smf.logit, "ill ~ pressure"),
        ("visits", smf.poisson, "visits ~ ill"),
        ("days", smf.negativebinomial, "days ~ visits"),
    ],
)
def test_coefficients_and_intervals_are_in_the_users_units(mixed, node, model, formula):
    theirs = model(formula, clinic().astype({"ill": int})).fit(disp=0)
    ours = mixed.cpd(node).to_frame(0.95)
    names = {"(intercept)": "Intercept", "ill = True": "ill"}
    names |= {f"site = {level}": f"site[T.{level}]" for level in "bc"}
    for term, row in ours.rename(names).iterrows():
        expected = [theirs.params[term], *theirs.conf_int().loc[term]]
        found = row[["estimate", "lower", "upper"]].to_numpy()
        assert found == pytest.approx(expected, abs=0.02 * theirs.bse[term])
    assert node in repr(mixed.cpd(node))


def test_log_likelihood_is_that_of_the_regressions():
    data = clinic().astype({"ill": int})
    data["code"] = data["site"].map({"a": 0, "b": 1, "c": 2})
    graph = "[age][site|age][ill|age:site][visits|ill][days|visits]"
    fits = [
        smf.ols("age ~ 1", data),
        smf.mnlogit("code ~ age", data),
        smf.logit("ill ~ age + site", data),
        smf.poisson("visits ~ ill", data),
        smf.negativebinomial("days ~ visits", data),
    ]
    expected = sum(each.fit(disp=0).llf for each in fits)
    assert md.fit(graph, data, kinds=COUNTS).log_likelihood(data) == pytest.approx(
        expected, abs=0.01
    )


@pytest.mark.parametrize("do", [None, {"c": 2.0}])
def test_gaussian_queries_follow_the_textbook(do):
    network = md.fit(DIAMOND, diamond())
    mean, covariance = normal_of(network, do)
    wanted, evidence = ["d", "a"], pd.Series({"e": -7.0, "b": 11.0})
    seen = evidence.index
    gain = covariance.loc[wanted, seen].to_numpy() @ np.linalg.inv(covariance.loc[seen, seen])
    found = network.query(wanted, evidence, do)
    assert list(found["mean"]) == pytest.approx(list(mean[wanted] + gain @ (evidence - mean[seen])))
    spread = covariance.loc[wanted, wanted] - gain @ covariance.loc[seen, wanted].to_numpy()
    assert found["covariance"].to_numpy() == pytest.approx(spread.to_numpy())
    assert network.query("a", evidence, do)["sd"] == pytest.approx(spread.loc["a", "a"] ** 0.5)
    assert network.map_query(None, evidence, do)["d"] == pytest.approx(found["mean"]["d"])


def test_gaussian_rows_with_blanks():
    network = md.fit(DIAMOND, diamond())
    mean, covariance = normal_of(network)
    rows = diamond(20).mask(np.random.default_rng(1).random((20, 5)) < 0.3)
    predicted, logs = network.predict(rows, "b"), network.log_likelihood(rows, by_row=True)
    for at, row in rows.iterrows():
        seen = row.dropna().index
        normal = stats.multivariate_normal(mean[seen], covariance.loc[seen, seen])
        assert logs[at] == pytest.approx(normal.logpdf(row[seen]))
        assert predicted[at] == pytest.approx(network.query("b", row.drop("b"))["mean"])
    simulated = network.simulate(40_000, seed=0)
    assert (abs(simulated.mean() - mean) < 4 * simulated.std() / 200).all()
    assert simulated.cov().to_numpy() == pytest.approx(covariance.to_numpy(), rel=0.05)


def test_gaussian_answers_follow_the_units():
    units = pd.Series({"a": 1e-9, "b": 1e9, "c": 1, "d": 1e-6, "e": 1e7})
    plain, scaled = md.fit(DIAMOND, diamond()), md.fit(DIAMOND, diamond() * units)
    expected = plain.query("a", {"e": -3})["mean"] * 1e-9
    assert scaled.query("a", {"e": -3e7})["mean"] == pytest.approx(expected, rel=1e-6, abs=0)
    a, b, c, d, _ = ({u: cpd.slope(u) for u in cpd.parents} for cpd in plain.cpds)
    total = b["a"] * d["b"] + c["a"] * d["c"]
    assert not a and plain.effect("a", "d").value == pytest.approx(total)
    assert scaled.effect("a", "d").value == pytest.approx(total * 1e3)
    assert plain.effect("a", "d", baseline=1, to=4).value == pytest.approx(3 * total)


def test_weighted_simulation_agrees_with_integration_within_its_error(mixed):
    grid = np.linspace(70, 180, 4001)
    prior = mixed.query("pressure", {"site": "b"})
    assert prior["mcse"] == 0
    density = stats.norm.pdf(grid, prior["mean"], prior["sd"])
    ill = expit(mixed.cpd("ill").coefficients[0] @ [grid**0, grid])
    chances = stats.poisson.pmf(0, np.exp(np.cumsum(mixed.cpd("visits").coefficients)))
    joint = density * np.array([1 - ill, ill]) * chances[:, None]
    evidence = {"site": "b", "visits": 0}
    found = mixed.query("pressure", evidence)
    assert abs(found["mean"] - np.average(grid, weights=joint.sum(0))) < 4 * found["mcse"] < 0.2
    assert abs(found["mean"] - prior["mean"]) > 4 * found["mcse"]
    found = mixed.query("ill", evidence)
    assert abs(found[True] - joint[1].sum() / joint.sum()) < 4 * found.attrs["mcse"][True] < 0.01
    assert found.equals(mixed.query("ill", evidence))
    assert not found.equals(mixed.query("ill", evidence, seed=1))
    assert mixed.map_query(["ill"], evidence) == {"ill": found.idxmax()}
    expected = np.log(joint.sum() / density.sum() * mixed.query("site")["b"])
    assert mixed.log_likelihood(pd.DataFrame([evidence])) == pytest.approx(expected, abs=0.03)


def test_simulated_rows_agree_with_queries(mixed):
    rows = mixed.simulate(100_000, seed=0, do={"age": 60})
    assert (rows["age"] == 60).all() and rows["days"].dtype.kind == "i"
    for node in ("pressure", "visits", "days"):
        found = mixed.query(node, do={"age": 60})
        assert rows[node].mean() == pytest.approx(found["mean"], abs=5 * found["sd"] / 300)
        assert rows[node].std() == pytest.approx(found["sd"], rel=0.04)
    joint = rows.groupby(["site", "ill"], observed=False).size() / len(rows)
    found = mixed.query(["site", "ill"], do={"age": 60})
    assert found.to_numpy() == pytest.approx(joint.to_numpy(), abs=0.006)


@pytest.mark.parametrize("target", ["site", "pressure", "visits"])
def test_mixed_predictions_are_queries_row_by_row(mixed, target):
    rows = clinic(12, 5).astype(object).mask(np.random.default_rng(0).random((12, 6)) < 0.3)
    found = mixed.predict(rows, target, probabilities=True, samples=20_000)
    for at, row in rows.iterrows():
        expected = mixed.query(target, row.drop(target), samples=20_000, seed=1)
        if target == "site":
            assert found.loc[at].to_numpy() == pytest.approx(expected.to_numpy(), abs=0.02)
        else:
            error = np.hypot(expected["mcse"], found.loc[at, "mcse"])
            assert found.loc[at, "mean"] == pytest.approx(expected["mean"], abs=4 * error + 1e-9)


def test_far_evidence_warns_and_bad_evidence_is_refused(mixed):
    with pytest.warns(md.ConvergenceWarning, match="unlikely"):
        mixed.query("site", {"pressure": 400}, samples=1000)
    for ask, message in [
        (lambda: mixed.query("ill", {"visits": 1.5}), "count"),
        (lambda: mixed.query("ill", {"age": "old"}), "'age'.*'old'"),
        (lambda: mixed.query(["ill", "age"]), "mixes"),
        (mixed.map_query, "categorical nodes"),
        (mixed.to_markov, "categorical"),
    ]:
        with pytest.raises(md.InputError, match=message):
            ask()


def test_a_node_set_in_every_row_and_a_constant_one():
    data = clinic().assign(set="site", same="x")
    network = md.fit("[site][same|age][age][pressure|site:same]", data, interventions="set")
    means = data.groupby("site")["pressure"].mean()
    effect = network.effect("site", "pressure", to="b")
    assert effect.value == pytest.approx(means["b"] - means["a"], rel=1e-3)
    assert set(network.simulate(5)["same"]) == {"x"} == set(network.predict(data, "same"))


def test_draws_under_separation_follow_the_posterior_and_not_its_normal_approximation():
    x = np.repeat([0, 1], 30)
    data = pd.DataFrame({"x": x, "y": x * (np.arange(60) % 2)})
    draws = fitter_of(prepare_dataset(data)).fit(1, [0]).draw(4000, np.random.default_rng(0))
    base, treated = np.meshgrid(np.linspace(-120, 5, 2500), np.linspace(-3, 3, 61))
    logs = 15 * treated - 30 * (np.logaddexp(0, base) + np.logaddexp(0, treated))
    weights = np.exp(logs - (base**2 + (treated - base) ** 2) / 2000)
    for limit in (-2, -6):
        expected = np.average(base > limit, weights=weights)
        assert (draws[:, 0] > limit).mean() == pytest.approx(expected, abs=0.003 + expected / 2)
    intercept = md.fit("[x][y|x]", data, score="mlik").cpd("y").to_frame().iloc[0]
    assert stats.norm.sf(-2, intercept["estimate"], intercept["se"]) > 0.1
