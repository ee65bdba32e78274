import copy
import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from mcmcdag.formats.netcdf import read_netcdf
from mcmcdag.network import residuals
from tests.network.models import CLINIC, COUNTS, clinic, student
from tests.posterior.made import from_picks, from_shares, graphs

IN_ORDER = {"score": "bge", "tiers": [["z"], ["x"], ["m"], ["y"]]}


def linear(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=rows)
    x = z + rng.normal(size=rows)
    m = 0.3 * x + 0.5 * z + rng.normal(size=rows)
    y = 0.7 * m + 0.1 * x - 0.4 * z + rng.normal(size=rows)
    return pd.DataFrame({"z": z, "x": 10 * x + 50, "m": m, "y": 3 * y})


def risks(rows=4000, seed=0):
    """z confounds x and y, and x acts only where z is true."""
    rng = np.random.default_rng(seed)
    z = rng.random(rows) < 0.4
    x = rng.random(rows) < 0.3 + 0.3 * z
    return pd.DataFrame({"z": z, "x": x, "y": rng.random(rows) < 0.1 + 0.1 * z + 0.2 * (x & z)})


def averaged(edges, data, target=None, **options):
    shares = {edges: 1} if isinstance(edges, str) else edges
    nodes = [name for name in data.columns if len(name) == 1]
    return md.fit(from_shares(nodes, shares, target=target), data, **options)


def least_squares(data, cause, outcome, adjusted):
    """The cause's coefficient and its standard error."""
    x = np.column_stack([data[[cause, *adjusted]], np.ones(len(data))]).astype(float)
    slopes, squares = np.linalg.lstsq(x, data[outcome].to_numpy(float))[:2]
    return slopes[0], np.sqrt(squares[0] / (len(x) - x.shape[1]) * np.linalg.inv(x.T @ x)[0, 0])


def assert_like(effect, estimate, error, back=float):
    """The effect has this normal posterior, up to the noise of its draws."""
    found = [back(each) for each in (effect.lower, effect.value, effect.upper)]
    assert found == pytest.approx(estimate + error * np.array([-1.645, 0, 1.645]), abs=0.3 * error)


@pytest.mark.parametrize(
    "edges", ["zx zm xm zy xy my", "zx zm my zy", "zx xm my", "zx", "zm my", "zy xm"]
)
def test_whatever_edges_are_missed_the_effect_is_that_of_the_adjusted_regression(edges):
    data = linear()
    # Without the edges that it needs, a graph would be far from the data's posterior.
    for parent, child in itertools.combinations("zxmy", 2):
        if parent + child not in edges:
            earlier = [v for v in "zxmy"[: "zxmy".index(child)] if v != parent]
            slope, error = least_squares(data, parent, child, earlier)
            data[child] -= (slope - 1.5 * error) * data[parent]
    effect = averaged(edges, data, IN_ORDER).effect("x", "y")
    assert_like(effect, *least_squares(data, "x", "y", ["z"]))
    has_path = "y" in graphs("zxmy", edges)[0].descendants("x")
    assert effect.probability_of_no_effect == (not has_path)
    assert "open" not in repr(effect)


def test_weak_effects_are_covered():
    """The graphs come from the exact posterior, so that only the averaging is on trial."""
    rng, nodes, covered, by_paths = np.random.default_rng(0), list("abcd"), [], []
    for _ in range(60):
        total = np.linalg.inv(np.eye(4) - np.triu(rng.normal(0, 0.25, (4, 4)), 1))
        data = pd.DataFrame(rng.normal(size=(100, 4)) @ total, columns=nodes)
        cache = md.score_cache(data, score="bge", tiers=[[node] for node in nodes])
        scores, dags = zip(*md.all_dags(cache), strict=True)
        weights = np.exp(np.array(scores) - scores[0])
        picks = rng.choice(len(dags), (1, 200), p=weights / weights.sum())
        average = md.fit(from_picks(dags, picks, target=cache.description), data, draws=200)
        wrong = copy.copy(average)
        wrong.residuals = None
        for results, network in ((covered, average), (by_paths, wrong)):
            for u, v in [(0, 1), (1, 2), (1, 3), (2, 3)]:
                effect = network.effect(nodes[u], nodes[v])
                results.append(effect.lower <= total[u, v] <= effect.upper)
    margin = 3 * np.sqrt(0.09 / len(covered))
    assert np.mean(by_paths) < 0.9 - margin < np.mean(covered) < 0.9 + margin


def test_a_curved_confounder_leaves_no_false_effect():
    rng = np.random.default_rng(0)
    z = rng.integers(0, 2, (2, 5000))
    x, y = (z[0] ^ z[1]) + rng.normal(size=(2, 5000))
    data = pd.DataFrame({"a": z[0] > 0, "b": z[1] > 0, "x": x > 0.5, "y": y > 0.5})
    slope, error = least_squares(data, "x", "y", ["a", "b"])
    effect = averaged("ax bx ay by", data).effect("x", "y", interval=0.99)
    assert slope > 8 * error and -4 * error < effect.lower < 0 < effect.upper < 4 * error


@pytest.mark.parametrize("source", ["one graph", "average"])
def test_ratios_have_the_intervals_of_the_textbook(source):
    data = risks()[["x", "y"]]
    network = md.fit("[x][y|x]", data) if source == "one graph" else averaged("xy", data)
    (d, c), (b, a) = pd.crosstab(data["x"], data["y"]).to_numpy()
    p, q = a / (a + b), c / (c + d)
    assert_like(
        network.effect("x", "y"), p - q, np.sqrt(p * (1 - p) / (a + b) + q * (1 - q) / (c + d))
    )
    ratio, odds = (network.effect("x", "y", scale=scale) for scale in ("ratio", "odds"))
    assert_like(ratio, np.log(p / q), np.sqrt((1 - p) / a + (1 - q) / c), np.log)
    assert_like(odds, np.log(a * d / b / c), np.sqrt(1 / a + 1 / b + 1 / c + 1 / d), np.log)
    assert "as an odds ratio" in repr(odds) and odds.mcse < 0.01 * odds.value


def test_an_odds_ratio_without_a_path():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.random(2000) < 0.3, "y": rng.random(2000) < 0.15})
    (d, c), (b, a) = pd.crosstab(data["x"], data["y"]).to_numpy()
    effect = averaged("", data).effect("x", "y", scale="odds")
    assert_like(effect, np.log(a * d / b / c), np.sqrt(1 / a + 1 / b + 1 / c + 1 / d), np.log)


def test_a_subgroup_of_one_graph_is_a_query_with_evidence():
    network = md.fit("[z][x|z][y|z:x]", risks())
    for z in (False, True):
        low, high = (network.query("y", {"z": z}, {"x": x})[True] for x in (False, True))
        effect = network.effect("x", "y", given={"z": z}, scale="ratio")
        assert effect.value == pytest.approx(high / low)
        c, a = risks().query(f"z == {z}").groupby("x")["y"].sum()
        assert_like(effect, np.log(high / low), np.sqrt((1 - high) / a + (1 - low) / c), np.log)
    assert effect.given == {"z": True} and "given z = True, as a ratio" in repr(effect)
    assert student().effect("D", "L", {"S": 1}).interval is None


def test_a_subgroup_has_its_own_effect_though_the_model_has_no_interaction():
    data = linear(1000)[["x", "y"]].assign(g=np.arange(1000) % 3 == 0)
    data["y"] += 0.1 * (data["x"] - 50) * data["g"]
    average = averaged("xy gy", data, {"score": "mlik"})
    for level, rows in data.groupby("g"):
        effect = average.effect("x", "y", given={"g": level})
        assert_like(effect, *least_squares(rows, "x", "y", []))
        assert "only as the fitted nodes say" not in repr(effect)
    numeric = averaged("zx zy xy", linear()[["z", "x", "y"]]).effect("x", "y", given={"z": 1.5})
    assert "only as the fitted nodes say" in repr(numeric)


def test_a_subgroup_that_the_cause_affects():
    data = linear()[["x", "m", "y"]]
    for network in (md.fit("[x][m|x][y|m]", data), averaged("xm my", data)):
        with pytest.raises(md.InputError, match="'x' affects 'm'"):
            network.effect("x", "y", given={"m": 0})
    effect = averaged({"xm my xy": 2, "mx my xy": 3}, data).effect("x", "y", given={"m": 0})
    assert "leaves out the 40%" in repr(effect)
    assert_like(effect, *least_squares(data, "x", "y", ["m"]))


def test_an_open_direction_is_named():
    data = linear()
    effect = averaged({"zx xy": 4, "xz xy": 3, "xz yx": 3}, data).effect("x", "y")
    assert effect.probability_of_no_effect == pytest.approx(0.3)
    assert (effect.draws == 0).mean().item() == pytest.approx(0.3)
    assert abs(effect.draws.mean().item() - effect.value) < 1e-9 < effect.mcse
    for words in ("no effect: 0.30,", "In 30% of the graphs", "leave open: x - y."):
        assert words in repr(effect) and words in effect._repr_html_()
    assert "leave open: z - x" in repr(
        averaged({"zx zy xy my": 1, "xz zy xy my": 1}, data).effect("x", "y")
    )
    assert "leave open: x - y." in repr(md.fit("[x][y|x]", data).effect("x", "y"))
    for settled in (
        averaged("xy my", data),
        md.fit("[x][m][y|x:m]", data),
        md.fit("[x][y|x]", data.assign(set="x"), interventions="set"),
    ):
        assert "open" not in repr(settled.effect("x", "y"))


def test_what_the_order_rules_out_is_zero():
    for average in (averaged("", linear(), IN_ORDER), averaged("xm my", linear())):
        assert average.effect("y", "x").to_frame().to_numpy().tolist() == [[0, 0, 0, 0]]
        assert average.effect("y", "x", scale="ratio").to_frame().iloc[0, :3].tolist() == [1, 1, 1]
    effect = md.fit("[x][y]", linear()).effect("x", "y")
    assert (effect.value, effect.lower, effect.upper) == (0, 0, 0)
    assert "no directed path" in repr(effect)


def test_one_graph_has_the_interval_of_its_regression():
    data = linear()
    effect = md.fit("[z][x|z][m|x:z][y|m:x:z]", data).effect("x", "y")
    assert_like(effect, *least_squares(data, "x", "y", ["z"]))


def test_simulated_draws_centre_on_the_exact_effect():
    network = md.fit(CLINIC, clinic(), kinds=COUNTS)
    for cause, outcome in [("age", "ill"), ("site", "visits"), ("pressure", "days")]:
        effect = network.effect(cause, outcome)
        gaps = effect.draws.mean() - effect.to_frame()["effect"]
        assert (abs(gaps) < 0.25 * effect.draws.std()).all()
        precise = network.effect(cause, outcome, samples=2048)
        assert (effect.draws.std() / precise.draws.std()).between(0.95, 1.12).all()


def test_a_cell_that_was_never_seen_is_not_certain():
    data = pd.DataFrame({"x": [0] * 30 + [1] * 10, "y": [0] * 27 + [1] * 3 + [0] * 10})
    effect = md.fit("[x][y|x]", data).effect("x", "y")
    assert effect.value == pytest.approx(-0.1) and effect.lower < -0.1 < 0 < effect.upper


def test_counted_rows_and_herds():
    data = risks(600)
    counted = data.value_counts().rename("cases").reset_index()
    plain, weighted = averaged("zx zy", data), averaged("zx zy", counted, counts="cases")
    assert repr(weighted.effect("x", "y")) == repr(plain.effect("x", "y"))

    rng, herd = np.random.default_rng(0), np.arange(900) // 30
    a, b, c = rng.normal(size=(3, 30))[:, herd]
    x, y = a + rng.normal(size=900), b + 0.5 * rng.normal(size=900)
    data = pd.DataFrame({"x": x, "t": c, "y": y, "herd": herd})
    average = averaged("", data, groups="herd", score="auto")
    within = data - data.groupby("herd").transform("mean")
    assert_like(average.effect("x", "y"), *least_squares(within, "x", "y", []))
    assert_like(average.effect("t", "y"), *least_squares(data.groupby("herd").mean(), "t", "y", []))


@pytest.mark.parametrize("column", ["x", "y"])
def test_blanks_neither_shrink_a_weak_effect_nor_narrow_its_interval(column):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["x", "y"])
    data.loc[:799, column] = np.nan
    slope, error = least_squares(data.dropna(), "x", "y", [])
    data["y"] += (3 * error - slope) * data["x"].fillna(0)
    effect = averaged("", data, missing="impute").effect("x", "y")
    # Five imputations leave noise of about a third of a standard error.
    assert effect.value == pytest.approx(3 * error, abs=0.9 * error)
    assert 1 < effect.draws.std().item() / error < 1.2


def test_a_saved_network_gives_the_same_effects_and_holds_no_rows(tmp_path):
    sizes = []
    for rows, fit in itertools.product((400, 8000), (averaged, md.fit)):
        source = ("zx zy", risks(rows), {"tiers": [["z"], ["x"]]}) if fit is averaged else None
        network = averaged(*source) if source else md.fit("[z][x|z][y|z:x]", risks(rows))
        network.save(tmp_path / "network.nc")
        again = md.load(tmp_path / "network.nc")
        for question in (("x", "y"), ("x", "y", {"z": True}, "odds"), ("x", "z")):
            assert repr(again.effect(*question)) == repr(network.effect(*question))
            assert again.effect(*question).draws.equals(network.effect(*question).draws)
        sizes.append(read_netcdf(tmp_path / "network.nc").groups["numbers"].sizes["entry"])
    assert sizes[:2] == sizes[2:]


def test_without_residuals_an_average_says_what_it_lacks(monkeypatch):
    old = md.load(Path(__file__).parents[1] / "saved" / "averaged_v1.nc")
    low, high = (old.query("c", do={"a": a})["mean"] for a in (False, True))
    effect = old.effect("a", "c")
    assert effect.value == pytest.approx(high - low, abs=0.1 * (effect.upper - effect.lower))
    monkeypatch.setattr(residuals, "_MOST_SUMS", 10)
    for each in (effect, averaged("zx", linear()).effect("x", "y")):
        assert "a weak one may be missed" in repr(each)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"scale": "log"}, "scale"),
        ({"scale": "odds"}, "has no odds"),
        ({"scale": "ratio"}, "zero or negative"),
        ({"given": {"x": 1}}, "cannot be given"),
        ({"given": {"z": None}}, "needs a value"),
        ({"given": ["z"]}, "maps nodes to values"),
        ({"interval": 90}, "interval"),
    ],
)
def test_bad_questions(options, words):
    with pytest.raises(md.InputError, match=words):
        averaged("zx xy", linear(), draws=50).effect("x", "y", **options)


def test_a_network_that_was_not_fitted_has_no_interval():
    assert np.isnan(student().effect("I", "L").lower)
    with pytest.raises(md.InputError, match="no intervals"):
        student().effect("I", "L", interval=0.9)
    with pytest.raises(md.InputError, match="fit\\("):
        md.plots.effect(student().effect("I", "L"))


@pytest.mark.parametrize("scale", ["difference", "odds"])
def test_the_plot(scale):
    average = averaged({"xy": 7, "yx": 3}, risks(300))
    effect = average.effect("x", "y", scale=scale)
    (axes,) = md.plots.effect(effect).axes
    assert axes.patches[0].get_data().values.sum() == pytest.approx(0.7, abs=0.005)
    interval = next(line for line in axes.lines if "interval" in line.get_label())
    assert list(interval.get_xdata()) == [effect.lower, effect.upper]
    assert axes.get_xscale() == ("log" if scale == "odds" else "linear")
    none = md.fit("[x][y]", risks(300)).effect("x", "y", scale=scale)
    assert md.plots.effect(none)._repr_png_()


def test_a_missed_link_is_carried_in_full_through_a_node_that_was_often_set():
    rng, rows = np.random.default_rng(0), 20_000
    x, was_set = rng.normal(size=rows), rng.random(rows) < 0.6
    m = 0.3 * x + rng.normal(size=rows)
    k = np.where(was_set, 0, m) + rng.normal(size=rows)
    data = pd.DataFrame({"x": x, "m": m, "k": k, "y": k + rng.normal(size=rows)})
    data["set"] = np.where(was_set, "k", "none")
    options = {"score": "bge", "tiers": [["x"], ["m", "k", "y"]], "interventions": "set"}
    target = md.score_cache(data, max_parents=1, **options).description
    post = from_picks(graphs("xmky", "mk ky"), [[0]], target=target)
    assert md.fit(post, data).effect("x", "y").value == pytest.approx(0.3, abs=0.05)


def test_one_event_among_few_exposed_rows_is_not_a_huge_effect():
    data = pd.DataFrame({"x": np.arange(300) < 2, "y": (np.arange(300) % 10 == 0).astype(int)})
    post = from_picks(graphs("xy", ""), [[0]])
    effect = md.fit(post, data, kinds={"y": "poisson"}).effect("x", "y")
    # One event in two rows has an exact upper limit of 2.4 a row.
    assert 0 < effect.value < 1 < effect.upper < 3


def test_a_cause_that_is_mostly_zero_is_not_set_below_zero():
    rng = np.random.default_rng(0)
    x = np.exp(1.6 * rng.normal(size=3000)) * (rng.random(3000) < 0.3)
    data = pd.DataFrame({"x": x, "y": np.log1p(x) + rng.normal(0, 0.3, 3000)})
    network = md.fit("[x][y|x]", data)
    sd = network.cpd("x").sd
    assert x.mean() < sd / 2
    assert network.effect("x", "y").value == pytest.approx(np.log1p(sd) / sd, rel=0.05)


def test_subgroups_are_summed_from_the_rows_as_fitted_and_a_pickle_holds_none():
    data = risks(20_000)[["z", "x"]].assign(y=np.random.default_rng(0).normal(size=20_000))
    first, second, third = (averaged("zx zy xy", data, draws=20) for _ in range(3))
    wanted = first.effect("x", "y", given={"z": True}).upper
    pickled = pickle.dumps(second)
    assert data["y"].to_numpy()[:4].tobytes() not in pickled
    data.iloc[:, 2] = 100.0 * data["x"]
    for average in (pickle.loads(pickled), third):
        assert average.effect("x", "y", given={"z": True}).upper == wanted
