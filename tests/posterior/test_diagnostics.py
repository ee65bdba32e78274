import arviz
import numpy as np
import pytest
from scipy.signal import lfilter

from mcmcdag.posterior import edges
from mcmcdag.posterior.diagnostics import Diagnostics, autocorrelations, diagnose
from tests.posterior.made import from_picks, graphs

pytestmark = pytest.mark.filterwarnings("error")


def sticky(rng, shape, shares, stay):
    """Chains that keep their state with probability `stay`, and otherwise draw from `shares`."""
    fresh = rng.choice(len(shares), shape, p=shares)
    renewed = np.where(rng.random(shape) < stay, 0, np.arange(shape[-1]))
    return np.take_along_axis(fresh, np.maximum.accumulate(renewed, axis=-1), axis=-1)


@pytest.fixture(params=["autocorrelations", "batch means"])
def either_method(request, monkeypatch):
    if request.param == "batch means":  # They overrule an error of zero.
        monkeypatch.setattr(edges, "diagnose", lambda series: Diagnostics(*np.zeros((3, 1))))


@pytest.mark.parametrize("draws", [500, 501])
def test_the_figures_are_those_of_arviz(draws):
    picks = sticky(np.random.default_rng(1), (4, draws), [0.5, 0.3, 0.2], 0.8)
    post = from_picks(graphs("abc", "ab", "ba bc", "ab bc"), picks)
    data, table = post.to_arviz(), post.edge_table()
    group = data["posterior"]
    group = group.to_dataset() if hasattr(group, "to_dataset") else group
    assert np.allclose(group["present"].mean(["chain", "draw"]), table["probability"])
    assert group["edge"].values.tolist() == ["a -> b", "b -> c", "b -> a"]
    assert np.allclose(arviz.ess(group, method="mean")["present"], table["ess"])
    assert np.allclose(arviz.rhat(group, method="split")["present"], table["r_hat"])
    assert np.allclose(arviz.mcse(group, method="mean")["present"], table["mcse"], rtol=1e-3)
    assert post.summary().score["ess"] == pytest.approx(arviz.ess(group, method="mean")["score"])
    assert len(arviz.summary(data)) == 5


@pytest.mark.parametrize("draws", [8, 11, 14, 37, 400])
@pytest.mark.parametrize("memory", [-0.8, 0, 0.9, 1])
def test_short_alternating_and_drifting_series_match_arviz(draws, memory):
    noise = np.random.default_rng(draws).normal(size=(20, 3, draws))
    series = lfilter([1], [1, -memory], noise)
    _, r_hat, ess = diagnose(series)
    assert np.allclose(ess, [arviz.ess(each, method="mean") for each in series])
    assert np.allclose(r_hat, [arviz.rhat(each, method="split") for each in series])


@pytest.mark.usefixtures("either_method")
def test_errors_cover_the_truth_where_naive_ones_do_not():
    rng, dags = np.random.default_rng(2), graphs("ab", "ab", "")
    tables = [
        from_picks(dags, sticky(rng, (4, 1000), [0.3, 0.7], 0.9)).edge_table() for _ in range(200)
    ]
    gaps = np.array([abs(table["probability"][0] - 0.3) for table in tables])
    errors = np.array([table["mcse"][0] for table in tables])
    assert np.mean(gaps < 2 * errors) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 200)
    assert np.mean(errors) == pytest.approx(np.sqrt(0.21 * 19 / 4000), rel=0.15)
    assert np.mean(gaps < 2 * np.sqrt(0.21 / 4000)) < 0.6


def test_conditional_errors_match_the_spread_between_runs():
    rng, dags = np.random.default_rng(3), graphs("abc", "ab bc", "ab", "")
    posts = [from_picks(dags, sticky(rng, (4, 1000), [0.1, 0.2, 0.7], 0.8)) for _ in range(200)]
    found = [post.probability(post.edge("b", "c"), given=post.edge("a", "b")) for post in posts]
    spread = np.sqrt(np.mean([(each.value - 1 / 3) ** 2 for each in found]))
    assert np.mean([each.mcse for each in found]) == pytest.approx(spread, rel=3 / np.sqrt(400))


def test_a_condition_met_twice_is_not_certain():
    post = from_picks(graphs("abc", "ab bc", ""), [[0, 0] + [1] * 998])
    estimate = post.probability(post.edge("b", "c"), given=post.edge("a", "b"))
    assert estimate.value == 1
    assert estimate.mcse > 0.1


@pytest.mark.usefixtures("either_method")
@pytest.mark.parametrize(
    "picks", [[[0] * 100, [1] * 100], [[0] * 99] * 3 + [[1] * 99], [[0] * 50 + [1] * 50]]
)
def test_stuck_chains_never_read_as_healthy(picks):
    post = from_picks(graphs("ab", "ab", "ba"), picks, converged=False)
    table = post.edge_table()
    assert (table["r_hat"] > 2).all()
    assert (table["mcse"] > 0.1).all()
    assert (table["ess"] < 10).all()
    assert post.probability(post.edge("a", "b")).r_hat > 2


def test_scores_stuck_apart_have_an_infinite_r_hat():
    assert diagnose(np.repeat([0.1, -0.7], 50).reshape(1, 2, 50)).r_hat[0] == np.inf


@pytest.mark.usefixtures("either_method")
def test_a_certain_edge_has_no_error():
    table = from_picks(graphs("ab", "ab"), np.zeros((2, 50), int)).edge_table()
    assert table.iloc[0].tolist() == ["a", "b", 1, 0, 1, 100]


def test_too_few_draws_give_no_figures():
    table = from_picks(graphs("ab", "ab", "ba"), [[0, 0, 0], [1, 1, 1]]).edge_table()
    assert table[["mcse", "r_hat", "ess"]].isna().all(axis=None)


def test_autocorrelations_match_the_direct_sum():
    scores = np.random.default_rng(4).normal(size=(1, 60)).cumsum(axis=1)
    centred = scores[0] - scores.mean()
    direct = [centred[lag:] @ centred[: 60 - lag] / (centred @ centred) for lag in range(11)]
    assert np.allclose(autocorrelations(scores, 10)[0], direct, atol=1e-5)
    assert autocorrelations(np.full((1, 3), -5.0), 10).tolist() == [[1, 1, 1]]


def test_the_layout_of_the_draws_in_memory_changes_nothing():
    series = np.random.default_rng(0).normal(size=(2, 4, 100))
    np.testing.assert_allclose(diagnose(np.asfortranarray(series)), diagnose(series))
