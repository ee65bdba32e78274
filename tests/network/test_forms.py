"""The default fit: ordered, curved and skewed nodes, against known truths and statsmodels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import mcmcdag as md
from mcmcdag.network.regression import Regression
from tests.posterior.made import from_picks

XY = md.DAG([("x", "y")])
CHILDREN = {
    "lognormal": lambda z: np.exp(z),
    "bounded": lambda z: 1 / (1 + np.exp(-2 * z)),
    "heavy tails": lambda z: np.sinh(1.5 * z),
    "mostly zero": lambda z: np.maximum(z - 1, 0) ** 2,
    "ceiling": lambda z: np.minimum(z, 0.8),
}


def latent(rows, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return x, 0.8 * x + 0.6 * noise


def ratings(rows, seed=0):
    x, z = latent(rows, seed)
    answers = pd.Categorical.from_codes(np.digitize(z, [-1, 0, 0.4]), list("abcd"), ordered=True)
    return pd.DataFrame({"x": x, "y": answers})


def averaged(dag, data, **options):
    target = md.score_cache(data, max_parents=0).description
    return md.fit(from_picks([dag], [[0]], target=target), data, **options)


def test_straight_normal_data_keep_the_plain_regression():
    for seed in range(20):
        data = pd.DataFrame(dict(zip("xy", latent(300, seed), strict=True)))
        ours, plain = md.fit(XY, data).cpd("y"), md.fit(XY, data, score="mlik").cpd("y")
        pd.testing.assert_frame_equal(ours.to_frame(), plain.to_frame())
        assert ours.linear_gaussian


def test_an_ordered_child_matches_statsmodels():
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    data = ratings(2000)
    theirs = OrderedModel(data["y"], data[["x"]], distr="probit").fit(method="newton", disp=0)
    network = md.fit(XY, data)
    slope = network.cpd("y").to_frame().loc["x"]
    assert slope["estimate"] == pytest.approx(theirs.params["x"], rel=0.005)
    assert slope["se"] == pytest.approx(theirs.bse["x"], rel=0.01)
    expected = theirs.predict(np.array([[1.5]]))[0]
    assert network.query("y", {"x": 1.5}).to_numpy() == pytest.approx(expected, abs=0.002)


def test_a_declared_level_that_is_never_seen_stays_possible():
    data = ratings(300)
    data["y"] = data["y"].cat.set_categories(["never", "a", "b", "nor this", "c", "d"])
    chances = md.fit(XY, data).query("y")
    assert chances.sum() == pytest.approx(1)
    assert chances[["never", "nor this"]].between(1e-4, 0.02).all()


@pytest.mark.parametrize("shape", CHILDREN)
def test_skewed_children_answer_in_the_users_units(shape):
    x, z = latent(4000)
    data = pd.DataFrame({"x": x, "y": CHILDREN[shape](z)})
    errors = {}
    for score in (None, "mlik"):
        network, found = md.fit(XY, data, score=score), []
        for value in (-1.5, 0, 1.5):
            truth = CHILDREN[shape](
                0.8 * value + 0.6 * stats.norm.ppf(np.linspace(0, 1, 2002)[1:-1])
            )
            found.append(network.query("y", {"x": value})["mean"] - truth.mean())
        errors[score] = np.abs(found).max() / data["y"].std()
    assert errors[None] < min(0.06, errors["mlik"])


@pytest.mark.parametrize("shape", CHILDREN)
def test_density_draws_and_moments_describe_one_distribution(shape):
    x, z = latent(600)
    cpd = md.fit(XY, pd.DataFrame({"x": x, "y": CHILDREN[shape](z)})).cpd("y")
    given_x, scale = {"x": np.array([0.7])}, cpd.response
    draws = cpd.draw(given_x, (np.arange(100_000) + 0.5) / 100_000, None)
    low, high = np.quantile(draws[(draws > scale.below) & (draws < scale.above)], [0.1, 0.9])
    grid = np.linspace(low, high, 200_001)
    mass = integrate.trapezoid(np.exp(cpd.log_density(given_x | {"y": grid})), grid)
    assert mass == pytest.approx(np.mean((draws > low) & (draws < high)), abs=0.002)
    for pile in {"mostly zero": [0.0], "ceiling": [0.8]}.get(shape, []):
        chance = np.exp(cpd.log_density(given_x | {"y": np.array([pile])}))
        assert 0.2 < np.mean(draws == pile) == pytest.approx(chance.item(), abs=0.001)
    assert np.ravel(cpd.moments(given_x)) == pytest.approx([draws.mean(), draws.var()], rel=0.02)


def test_a_curve_is_followed():
    found = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.uniform(25, 75, 1500)
        data = pd.DataFrame({"x": x, "y": -((x - 32) ** 2) / 165 + rng.normal(0, 4, 1500)})
        networks = md.fit(XY, data), md.fit(XY, data, score="mlik")
        found.append(
            [[n.effect("x", "y", baseline=a, to=a + 10).value for a in (27, 60)] for n in networks]
        )
    curved, straight = np.mean(found, axis=0)
    # A spline is straight at its ends, which bends the parabola a little.
    assert curved == pytest.approx([0, -4], abs=0.4)
    assert straight == pytest.approx([-2.2, -2.2], abs=0.1)


@pytest.mark.parametrize("numeric", [True, False])
def test_categories_interact_beside_a_number(numeric):
    rng = np.random.default_rng(0)
    (a, b), (c, noise) = rng.integers(2, size=(2, 1000)), rng.normal(size=(2, 1000))
    y = 3 * (a ^ b) + c + noise
    data = pd.DataFrame({"a": a, "b": b, "c": c, "y": y if numeric else y > 1.5})
    network = md.fit("[a][b][c][y|a:b:c]", data)
    for one, other in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        found = network.query("y", {"a": one, "b": other, "c": 0})
        expected = 3 * (one ^ other) if numeric else stats.norm.cdf(3 * (one ^ other) - 1.5)
        assert found.iloc[0 if numeric else 1] == pytest.approx(
            expected, abs=0.2 if numeric else 0.05
        )
    assert "a = 1 & b = 1" in network.cpd("y").to_frame().index


def test_a_family_that_no_regression_describes_gets_a_table():
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(2, size=(3, 500))
    data = pd.DataFrame({"a": a, "b": b, "c": c, "y": a ^ b ^ c, "size": rng.normal(size=500)})
    network = md.fit("[a][b][c][size][y|a:b:c]", data)
    assert isinstance(network.cpd("y"), md.CPD)
    assert network.query("y", {"a": 1, "b": 1, "c": 1})[1] > 0.98


def survey(rows, seed):
    rng = np.random.default_rng(seed)
    answers = np.digitize(rng.normal(size=(rows, 3)), [-1, -0.3, 0.3, 1])
    total = np.digitize(answers.sum(axis=1) + rng.normal(size=rows), [4, 5.5, 6.5, 8])
    return pd.DataFrame(1 + np.c_[answers, total], columns=list("abcy"))


def test_ratings_get_tables_that_predict_better_than_counting(tmp_path):
    dag, data, new = md.DAG.from_string("[a][b][c][y|a:b:c]"), survey(300, 0), survey(2000, 1)
    network, average = md.fit(dag, data, score="auto"), averaged(dag, data, draws=50)
    assert all(isinstance(cpd, md.CPD) for cpd in (*network.cpds, *average.cpds))
    counted = md.fit(dag, data, ess=1).log_likelihood(new)
    assert min(network.log_likelihood(new), average.log_likelihood(new)) > counted + 1000
    network.save(tmp_path / "survey.bif")
    assert md.load(tmp_path / "survey.bif").cpd("y").values == pytest.approx(
        network.cpd("y").values
    )
    effect = average.effect("a", "y", to=5, state=5)
    assert 0 < effect.lower < effect.value < effect.upper


@pytest.mark.parametrize("shape", ["lognormal", "mostly zero", "ratings"])
def test_intervals_cover_the_true_effect(shape):
    noise, covered = 0.6 * stats.norm.ppf((np.arange(4000) + 0.5) / 4000), []
    child = CHILDREN.get(shape, lambda z: z > 0.4)
    truth = child(0.8 + noise).mean() - child(noise).mean()
    for seed in range(40):
        x, z = latent(300, seed)
        data = ratings(300, seed) if shape == "ratings" else pd.DataFrame({"x": x, "y": child(z)})
        state = "d" if shape == "ratings" else None
        effect = averaged(XY, data, draws=60).effect("x", "y", baseline=0, to=1, state=state)
        covered.append([effect.lower < each < effect.upper for each in (truth, 1.6 * truth)])
    right, wrong = np.sum(covered, axis=0)
    # Quantiles of 60 draws cover a little less than they say.
    assert right >= stats.binom.ppf(0.001, 40, 0.87) > wrong


def test_every_form_is_saved_whole(tmp_path):
    rng = np.random.default_rng(0)
    data, (a, b) = ratings(800), rng.integers(2, size=(2, 800))
    amount = np.maximum(np.exp(data["x"] ** 2 / 2 + (a ^ b) + rng.normal(size=800) / 2) - 1.5, 0)
    data = data.assign(a=a, b=b, amount=amount, settled=a * (rng.random(800) < 0.5))
    mixed = md.DAG.from_string("[x][a][b][y|x][amount|a:b:x][settled|a]")
    levels, answers = md.DAG.from_string("[a][b][c][y|a:b:c]"), survey(300, 0)
    for network, table in [
        (md.fit(mixed, data), data),
        (averaged(mixed, data, draws=5), data),
        (md.fit(levels, answers, score="auto"), answers),
        (averaged(levels, answers, draws=5), answers),
    ]:
        network.save(tmp_path / "network.nc")
        again = md.load(tmp_path / "network.nc")
        assert (again.kinds, [*map(repr, again.cpds)]) == (
            network.kinds,
            [*map(repr, network.cpds)],
        )
        assert again.log_likelihood(table) == network.log_likelihood(table)
        pd.testing.assert_frame_equal(again.simulate(9, seed=1), network.simulate(9, seed=1))


@pytest.mark.parametrize("score", [None, "mlik"])
def test_a_parent_that_settles_its_child_has_an_interval_away_from_zero(score):
    exposed = np.repeat(["no", "yes"], 30)
    data = pd.DataFrame({"x": exposed, "y": exposed, "size": latent(60)[0]})
    cpd = md.fit("[size][x][y|x]", data, score=score).cpd("y")
    assert cpd.to_frame().loc["x = yes", "lower"] > 3
    assert "x = yes on one side" in repr(cpd)
    assert md.fit("[size][x|size][y]", data, score=score).cpd("x").note is None


@pytest.mark.parametrize("numeric", [True, False])
def test_a_count_beyond_those_fitted_still_gives_a_prediction(numeric):
    rng = np.random.default_rng(0)
    x = rng.integers(1, 6, 400)
    y = x + rng.normal(size=400)
    network = md.fit(XY, pd.DataFrame({"x": x, "y": y if numeric else y > 3}))
    found = network.predict(pd.DataFrame({"x": [1, 5, 6]}), "y").tolist()
    assert found[0] < found[1] == found[2]
    with pytest.raises(md.InputError, match="data row 2"):
        network.predict(pd.DataFrame({"x": [1, 50]}), "y")
    with pytest.raises(md.InputError, match="Unknown state 6"):
        network.query("y", do={"x": 6})


def test_a_new_level_of_a_category_names_its_row_and_the_remedy():
    network = md.fit("[smoke][lung|smoke]", md.datasets.asia(200))
    with pytest.raises(md.InputError, match=r"'pipe'.*data row 3\. Make such cells blank"):
        network.predict(pd.DataFrame({"smoke": ["no", "yes", "pipe"]}), "lung")


@given(st.sampled_from([*CHILDREN]), st.integers(3, 400), st.integers(0, 99), st.integers(-8, 8))
def test_any_size_and_unit_gives_a_finite_fit_that_follows_the_unit(shape, rows, seed, power):
    x, z = latent(rows, seed)
    data = pd.DataFrame({"x": x, "y": CHILDREN[shape](z + 1) + (np.arange(rows) == 0) / 7})
    kinds, unit = dict.fromkeys("xy", "continuous"), 16.0**power
    network, scaled = md.fit(XY, data, kinds=kinds), md.fit(XY, data * unit, kinds=kinds)
    assert isinstance(network.cpd("y"), Regression)
    assert np.isfinite(network.log_likelihood(data))
    expected = network.predict(data, "y") * unit
    assert scaled.predict(data * unit, "y").to_numpy() == pytest.approx(expected, rel=1e-4)


def test_nhefs_weight_change_falls_late_in_life(shared):
    columns = ["qsmk", "age", "wt71", "wt82_71"]
    data = pd.read_stata(shared / "studies/nhefs.dta", convert_categoricals=False)[columns]
    network = md.fit("[age][wt71][qsmk|age][wt82_71|qsmk:age:wt71]", data.dropna())
    young, old = (network.effect("age", "wt82_71", baseline=a, to=a + 10).value for a in (25, 60))
    assert abs(young) < 1
    assert -5 < old < -3


def test_labels_whose_order_was_learnt_are_fitted_in_that_order():
    words = dict(enumerate(["never", "rarely", "sometimes", "often", "always"], 1))
    dag, data, new = md.DAG.from_string("[a][b][c][y|a:b:c]"), survey(600, 0), survey(2000, 1)
    numbered, worded = (
        md.fit(dag, data, score="auto"),
        md.fit(dag, data.map(words.get), score="auto"),
    )
    assert worded.cpd("y").free_parameters == numbered.cpd("y").free_parameters == 7
    expected = numbered.log_likelihood(new)
    assert worded.log_likelihood(new.map(words.get)) == pytest.approx(expected, rel=1e-3)
    rows = worded.simulate(4000, seed=0, do=dict.fromkeys("abc", "often"))
    assert rows["y"].mode().item() == "always"
