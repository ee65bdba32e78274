"""An average's engines, against the network of each of its draws taken one at a time."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.network.averaging import choice, tables
from tests.network.models import random_network
from tests.network.test_coefficients import FORMS, KINDS, every_form
from tests.posterior.made import from_picks, random_dags


def over_random_graphs(data, rng, density=0.4, draws=8, **options):
    dags = random_dags(rng, list(data.columns), 4, density)
    return md.fit(from_picks(dags, [[0, 1, 2, 3]]), data, draws=draws, **options)


def at_their_means(average):
    return [md.BayesianNetwork([average.cpds[at] for at in pick]) for pick in average.picks]


def mean_of(networks, ask):
    return np.mean([np.asarray(ask(network), float) for network in networks], axis=0)


def flat(marginals):
    return np.concatenate([each[:1] if "sd" in each else each for each in marginals.values()])


def with_blanks(data, rng, share=0.3):
    return data.mask(rng.random(data.shape) < share)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_tables_are_exact(seed):
    rng = np.random.default_rng(seed)
    data = random_network(rng, size=7).simulate(80, seed=seed)
    average = over_random_graphs(data, rng, ess=1)
    a, b, c, d, e = rng.permutation(data.columns)[:5].tolist()
    seen, fixed, rows = data.iloc[0][[c, d]].to_dict(), {e: data[e][1]}, with_blanks(data[:9], rng)
    for ask in (
        lambda n: n.query(a, seen),
        lambda n: n.query([b, a], seen, fixed),
        lambda n: flat(n.marginals(seen, fixed)),
        lambda n: flat(n.marginals()),
        lambda n: n.predict(rows, a, probabilities=True),
        lambda n: n.predict(data[:5], a, probabilities=True),
        lambda n: np.exp(n.log_likelihood(pd.concat([rows, data[:3]]), by_row=True)),
    ):
        assert np.asarray(ask(average)) == pytest.approx(mean_of(at_their_means(average), ask))
    draws = [network.query(a, seen) for network in average.networks]
    found = average.query(a, seen, interval=0.5)[["lower", "upper"]]
    assert found.to_numpy() == pytest.approx(np.quantile(draws, [0.25, 0.75], axis=0).T)


@pytest.mark.parametrize(("a_target", "most"), [(1, 2**23), (1, 64), (0, 0)])
def test_large_trees_are_split_and_then_left_to_each_network(monkeypatch, a_target, most):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(200, 70))).add_prefix("x")
    average = over_random_graphs(data, rng, density=0.03, draws=4, ess=1)
    monkeypatch.setattr(tables, "_ENTRIES_A_TARGET", a_target)
    monkeypatch.setattr(tables, "_MOST_ENTRIES", most)

    def ask(network):
        return flat(network.marginals({"x63": 1, "x64": 0}, {"x5": 1}))

    assert ask(average) == pytest.approx(mean_of(at_their_means(average), ask))


def test_evidence_that_underflows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(8, size=(60, 330))).add_prefix("x").astype(str)
    dag = md.DAG([("x0", name) for name in data.columns[1:]], data.columns)
    kinds = dict.fromkeys(data, "categorical")
    average = md.fit(from_picks([dag], [[0]]), data, ess=500, kinds=kinds, draws=2)
    row, single = data[:1].drop(columns="x0"), at_their_means(average)[0]
    assert average.log_likelihood(row) == pytest.approx(single.log_likelihood(row))
    assert average.log_likelihood(row) < -600


def test_a_graph_that_rules_out_the_evidence_has_no_say():
    data = pd.DataFrame({"a": list("xxxyyy"), "b": list("uuuuvv"), "c": list("pqqpqq")})
    dags = [md.DAG.from_string(text) for text in ("[a][b|a][c]", "[a][b][c|b]")]
    average = md.fit(from_picks(dags, [[0, 1]]), data, ess=0, draws=2)
    assert average.query("c", {"a": "x", "b": "v"})["q"] == 1
    assert average.marginals({"a": "x", "b": "v"})["c"]["q"] == 1
    with pytest.raises(md.InputError, match="probability zero"):
        md.fit(from_picks(dags, [[0]]), data, ess=0, draws=2).marginals({"a": "x", "b": "v"})


def test_intervals_of_tables_that_regressions_fill():
    rng = np.random.default_rng(0)
    ratings = (rng.normal(size=(200, 1)) + rng.normal(size=(200, 4))).round().clip(-2, 2)
    data = pd.DataFrame(ratings.astype(int), columns=list("abcd"))
    average = over_random_graphs(data, rng, density=0.7, score="auto")
    assert any(hasattr(cpd, "regression") for cpd in average.cpds)
    draws = [network.query("a", {"d": 2}) for network in average.networks]
    found = average.query("a", {"d": 2}, interval=0.5)["upper"]
    assert found.to_numpy() == pytest.approx(np.quantile(draws, 0.75, axis=0))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_linear_networks_are_exact(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(50, 6)) @ rng.normal(size=(6, 6)) * 10.0 ** rng.integers(-4, 5, 6)
    data = pd.DataFrame(values, columns=list("abcdef"))
    average, rows = over_random_graphs(data, rng, score="bge"), with_blanks(data[:9], rng)
    seen, fixed = data.iloc[0][["c", "d"]].to_dict(), {"e": data["e"][1]}
    for ask in (
        lambda n: n.query(["b", "a"], seen, fixed)["mean"],
        lambda n: flat(n.marginals(seen, fixed)),
        lambda n: n.predict(rows, "a"),
        lambda n: n.predict(data[:5], "a"),
        lambda n: np.exp(n.log_likelihood(rows, by_row=True)),
    ):
        expected = mean_of(average.networks, ask)
        assert np.asarray(ask(average)) == pytest.approx(expected, rel=1e-6, abs=0)
    each = pd.DataFrame([network.query("a", seen) for network in average.networks])
    variance = (each["sd"] ** 2).mean() + each["mean"].var(ddof=0)
    assert average.marginals(seen)["a"]["sd"] ** 2 == pytest.approx(variance)


@pytest.fixture(scope="module")
def mixed():
    data, first = every_form(), md.DAG.from_string(FORMS)
    turned = [(b, a) if b in ("marker", "ill") else (a, b) for a, b in first.edges]
    post = from_picks([first, md.DAG([*turned, ("marker", "days")], first.nodes)], [[0, 1]])
    return data, md.fit(post, data, kinds=KINDS, score="auto", draws=24)


@pytest.mark.parametrize("target", ["pressure", "dose", "marker", "visits", "ill", "grade"])
def test_predictions_in_a_mixed_network(mixed, target):
    data, average = mixed
    rows = data[:6].astype({"ill": object})
    rows.loc[4, "age"], rows.loc[5, ["dose", "ill"]] = np.nan, None
    found = average.predict(rows, target, probabilities=True)
    each = [n.predict(rows, target, probabilities=True, samples=8000) for n in average.networks]
    if average.states[target]:
        assert found.to_numpy() == pytest.approx(np.mean(each, axis=0), abs=0.005)
        return
    means, sds = (np.array([own[name] for own in each]) for name in ("mean", "sd"))
    sd = np.sqrt((sds**2).mean(axis=0) + means.var(axis=0))
    assert (abs(found["mean"] - means.mean(axis=0)) < 0.02 * sd).all()
    assert found["sd"].to_numpy() == pytest.approx(sd, rel=0.05)


def test_a_joint_answer_with_nothing_to_sum_out_is_exact(mixed):
    data, average = mixed
    seen = data.iloc[0].drop(["ill", "grade", "site", "dose"]).to_dict()

    def ask(network):
        return network.query(["grade", "ill", "site"], seen, {"dose": 0.3})

    assert np.asarray(ask(average)) == pytest.approx(mean_of(average.networks, ask), rel=1e-9)


@pytest.mark.parametrize("apart", [0, 5])
def test_marginals_in_a_mixed_network(mixed, monkeypatch, apart):
    monkeypatch.setattr(choice, "_MOST_APART", apart)
    _, average = mixed
    seen = {"days": 9, "cost": 3.5}
    found, without = average.marginals(seen), average.marginals()
    scales = np.concatenate([[x["sd"]] if "sd" in x else [0.5] * len(x) for x in found.values()])
    expected = mean_of(
        average.networks,
        lambda n: flat({node: n.query(node, seen, samples=4000) for node in found}),
    )
    assert abs((flat(found) - expected) / scales).max() < 0.025
    assert abs((flat({node: without[node] for node in found}) - expected) / scales).max() > 0.2


def test_one_networks_marginals_are_its_queries(mixed):
    network, seen = mixed[1].networks[0], {"days": 9, "cost": 3.5}
    for node, found in network.marginals(seen).items():
        pd.testing.assert_series_equal(found, network.query(node, seen), check_exact=True)


def test_likelihoods_in_a_mixed_network(mixed):
    data, average = mixed
    rows = data[:5].copy()
    rows.loc[3, "dose"], rows.loc[4, ["age", "pressure"]] = np.nan, np.nan
    expected = mean_of(average.networks, lambda n: np.exp(n.log_likelihood(rows, by_row=True)))
    logs = average.log_likelihood(rows, by_row=True).to_numpy()
    assert logs[:3] == pytest.approx(np.log(expected[:3]))
    assert logs == pytest.approx(np.log(expected), abs=0.02)


def test_two_sharp_modes_are_both_found():
    rng = np.random.default_rng(0)
    dose = rng.normal(0.5, 1, 2000)
    data = pd.DataFrame({"dose": dose, "size": abs(dose) + rng.normal(0, 0.03, 2000)})
    average = md.fit(from_picks([md.DAG([("dose", "size")])], [[0]]), data, draws=10)
    expected = mean_of(average.networks, lambda n: n.query("dose", {"size": 1.0})["mean"])
    assert 0.3 < expected < 0.6
    assert average.query("dose", {"size": 1.0})["mean"] == pytest.approx(expected, abs=0.005)


def test_a_rare_cause_is_not_missed(monkeypatch):
    monkeypatch.setattr(choice, "_MOST_APART", 0)
    rng = np.random.default_rng(0)
    ill = np.arange(20_000) < 3
    data = pd.DataFrame({"ill": ill, "test": 6 * ill + rng.normal(size=len(ill))})
    data["age"] = rng.normal(size=len(ill))
    average = md.fit(from_picks([md.DAG([("ill", "test")], data)], [[0]]), data, draws=20)
    expected = mean_of(average.networks, lambda n: n.query("ill", {"test": 4.4}))
    assert 0.1 < expected[1] < 0.9
    assert average.marginals({"test": 4.4})["ill"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("target", ["site", "age"])
def test_wild_evidence_gives_a_warning(mixed, target):
    with pytest.warns(md.ConvergenceWarning, match="so unlikely"):
        mixed[1].query(target, {"pressure": 300.0})


def test_simulated_rows_follow_the_average(mixed):
    _, average = mixed
    rows = average.simulate(20_000, seed=0, do={"site": "b"})
    for node, found in average.marginals(do={"site": "b"}).items():
        if average.states[node]:
            shares = rows[node].value_counts(normalize=True, sort=False)
            assert shares.to_numpy() == pytest.approx(found.to_numpy(), abs=0.015)
        else:
            assert abs(rows[node].mean() - found["mean"]) < 0.035 * found["sd"]
    assert average.simulate(0).shape == (0, len(average.nodes))
