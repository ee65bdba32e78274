import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mcmcdag as md
from mcmcdag.datasets import asia
from mcmcdag.models.tables import TableFitter
from tests.network.models import CLINIC, COUNTS, clinic
from tests.posterior.made import from_picks

GRAPHS = [
    md.DAG.from_string(text)
    for text in (
        "[smoke][bronc|smoke][dysp|bronc]",
        "[smoke|bronc][bronc][dysp|bronc]",
        "[smoke][bronc|smoke][dysp|smoke:bronc]",
    )
]
PICKS, SHARES = [[0, 1, 0, 2, 0, 1, 0, 2, 0, 1]], [0.5, 0.3, 0.2]
DATA = asia(150)


@pytest.fixture(scope="module")
def average():
    return md.fit(from_picks(GRAPHS, PICKS, target={"ess": 3.0}), DATA)


def test_answers_are_weighted_by_the_posterior(average):
    def mean(ask):
        answers = [np.asarray(ask(md.fit(dag, DATA, ess=3))) for dag in GRAPHS]
        return np.average(answers, axis=0, weights=SHARES)

    rows = DATA[:20].mask(np.random.default_rng(0).random((20, 8)) < 0.3)
    for ask in (
        lambda n: n.query("smoke", {"dysp": "yes"}),
        lambda n: n.query(["dysp", "bronc"], do={"smoke": "yes"}),
        lambda n: n.marginals({"dysp": "no"})["bronc"],
        lambda n: n.predict(rows, "dysp", probabilities=True),
        lambda n: np.exp(n.log_likelihood(rows, by_row=True)),
    ):
        assert np.asarray(ask(average)) == pytest.approx(mean(ask))
    joint = average.query(["smoke", "bronc"], {"dysp": "yes"})
    assert tuple(average.map_query({"dysp": "yes"}).values()) == joint.idxmax()
    simulated = average.simulate(40_000, seed=0, do={"smoke": "yes"})
    expected = average.query("bronc", do={"smoke": "yes"})["yes"]
    assert (simulated["bronc"] == "yes").mean() == pytest.approx(expected, abs=0.01)


def test_intervals_of_a_table_are_those_of_its_beta_posterior():
    average = md.fit(from_picks(GRAPHS, [[0]], target={"ess": 4.0}), DATA, draws=3000)
    counts = DATA[DATA["bronc"] == "yes"]["dysp"].value_counts() + 1
    beta = stats.beta(counts["yes"], counts["no"])
    found = average.query("dysp", {"bronc": "yes"}, interval=0.8).loc["yes"]
    assert found["probability"] == pytest.approx(beta.mean())
    assert beta.cdf(found[["lower", "upper"]]) == pytest.approx([0.1, 0.9], abs=0.022)
    row = average.predict(pd.DataFrame({"bronc": ["no", "yes"]}), "dysp", interval=0.8).loc[1]
    assert row.xs("yes", level=1).to_numpy() == pytest.approx(found.to_numpy())


def test_a_small_sample_gives_students_predictive_distribution():
    data = clinic(12)[["age", "pressure"]]
    post = from_picks([md.DAG(nodes=data.columns)], [[0]])
    found = md.fit(post, data, draws=4000).query("age", interval=0.9)
    # The precision's prior is worth two rows.
    variance = 11 * data["age"].var() / 13
    centre = stats.t(13, data["age"].mean(), np.sqrt(variance / 12))
    assert centre.cdf(found[["lower", "upper"]]) == pytest.approx([0.05, 0.95], abs=0.014)
    assert found["sd"] ** 2 == pytest.approx(variance * 13 / 11 * (1 + 1 / 12), rel=0.03)


def test_each_family_is_fitted_once_and_the_seed_settles_the_draws(monkeypatch):
    fitted, estimate = [], TableFitter.fit
    monkeypatch.setattr(TableFitter, "fit", lambda *a: fitted.append(a[1:]) or estimate(*a))
    post = from_picks(GRAPHS, PICKS)
    first = md.fit(post, DATA, draws=50).effect("smoke", "dysp").draws
    assert len(fitted) == 6
    assert first.equals(md.fit(post, DATA, draws=50).effect("smoke", "dysp").draws)
    assert not first.equals(md.fit(post, DATA, draws=50, seed=1).effect("smoke", "dysp").draws)


def test_heated_and_unconverged_runs():
    with pytest.raises(md.InputError, match="reweighted"):
        md.fit(from_picks(GRAPHS, PICKS, heating=0.5), DATA)
    with pytest.warns(md.ConvergenceWarning):
        average = md.fit(from_picks(GRAPHS, PICKS, converged=False), DATA, draws=20)
    effect = average.effect("smoke", "dysp")
    for text in (repr(average), repr(effect), md.plots.effect(effect).get_suptitle()):
        assert "Not converged" in text


def test_the_options_of_the_run_are_taken_over():
    data = clinic().assign(set=["ill", "none"] * 200)
    data.loc[:9, "site"] = None
    options = {"kinds": COUNTS, "missing": "level", "interventions": "set"}
    target = md.score_cache(data, max_parents=0, **options).description
    average = md.fit(from_picks([CLINIC], [[0]], target=target), data, draws=200)
    single = md.fit(CLINIC, data, **options)
    assert (average.kinds, average.states) == (single.kinds, single.states)
    assert [cpd.rows for cpd in average.cpds] == [400, 400, 400, 200, 400, 400]
    for cause, outcome in [("age", "ill"), ("ill", "days"), ("visits", "days")]:
        effect = average.effect(cause, outcome)
        assert 0 < effect.lower < single.effect(cause, outcome).value < effect.upper
    found = average.predict(data[:5], "pressure", interval=0.9)
    assert single.predict(data[:5], "pressure").between(found["lower"], found["upper"]).all()


def test_a_sampled_posterior_predicts_new_rows_better_than_its_best_graph():
    test, gains = asia(1000, seed=99), []
    for seed in range(3):
        data = asia(60, seed).astype(pd.CategoricalDtype(["no", "yes"]))
        data = data[["smoke", "lung", "bronc", "either", "xray", "dysp"]]
        post = md.sample(data, seed=seed, precision=0.03)
        best = md.fit(post.best, data, ess=1)
        gains.append(md.fit(post, data).log_likelihood(test) - best.log_likelihood(test))
    assert np.mean(gains) > 0


def test_the_plot_takes_names_literally():
    data = clinic()[["site", "pressure"]].set_axis(["$\\x$", "年龄"], axis=1)
    average = md.fit(from_picks([md.DAG([data.columns])], [[0]]), data, draws=50)
    figure = md.plots.effect(average.effect(*data.columns))
    assert len(figure.axes) == 2 and figure._repr_png_()


def test_the_kinds_and_experiments_of_the_run_are_kept():
    table = pd.DataFrame({"a": [0, 1, 2, 1] * 5, "b": [1, 3, 0, 2, 2] * 4, "set": "none"})
    target = {"kinds": {"a": "poisson", "b": "poisson"}, "interventions": "set"}
    post = from_picks([md.DAG([("a", "b")])], [[0]], target=target)
    average = md.fit(post, table, kinds=pd.Series({"b": "continuous"}), draws=2)
    assert average.kinds == {"a": "poisson", "b": "continuous"}
    with pytest.raises(md.InputError, match="interventions from the column 'set'"):
        md.fit(post, table[["a", "b"]])


def test_equivalent_graphs_agree_without_error():
    table = pd.DataFrame({"a": list("xyyxyxy"), "b": list("uvwwuvv")})
    post = from_picks([md.DAG([("a", "b")]), md.DAG([("b", "a")], nodes="ab")], [[0, 1]])
    assert not md.fit(post, table, draws=10).query("b", interval=0.9)["mcse"].any()
