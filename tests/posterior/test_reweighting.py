import numpy as np
import pytest

import mcmcdag as md
from mcmcdag.datasets import asia
from tests.posterior.made import from_picks, graphs
from tests.posterior.test_diagnostics import sticky

pytestmark = pytest.mark.filterwarnings("error")

DAGS = graphs("ab", "", "ab", "ba")
LOG_WEIGHTS = np.array([0.0, 3.0, 2.0])


def weight(node, parents):
    return {"b": 3.0, "a": 2.0}[node] if parents else 0.0


def shares(power):
    return np.exp(power * LOG_WEIGHTS) / np.exp(power * LOG_WEIGHTS).sum()


def heated(rng, draws, stay=0.0, **options):
    picks = sticky(rng, (4, draws), shares(0.3), stay)
    return from_picks(DAGS, picks, weight, heating=0.3, **options)


def test_reweighting_removes_the_bias_with_honest_errors():
    rng = np.random.default_rng(0)
    posts = [heated(rng, 1000, stay=0.8) for _ in range(100)]
    fixed = [post.reweighted() for post in posts]

    def errors_away(post):
        estimate = post.probability(post.edge("a", "b"))
        return (estimate.value - shares(1)[1]) / estimate.mcse

    assert np.mean(np.abs([errors_away(post) for post in posts]) < 2) < 0.05
    away = np.array([errors_away(post) for post in fixed])
    assert np.mean(np.abs(away) < 2) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 100)
    assert abs(away.mean()) < 0.3
    assert away.std() > 0.7


def test_the_effective_size_is_kishs_for_independent_draws_and_less_for_sticky_ones():
    rng = np.random.default_rng(1)
    kish = 20_000 / (shares(1) ** 2 / shares(0.3)).sum()
    post = heated(rng, 5000).reweighted()
    assert post.converged
    assert post.effective_size == pytest.approx(kish, rel=0.1)
    assert f"effective sample size {post.effective_size:,.0f}" in repr(post)
    assert "not the posterior" not in str(post.summary())
    assert post.reweighted() is post
    assert heated(rng, 5000, 0.9).reweighted().effective_size == pytest.approx(kish / 19, rel=0.3)


@pytest.mark.parametrize("heavy", [1, 3, 2000])
def test_one_heavy_stretch_is_not_convergence(heavy):
    picks = np.zeros((4, 4000), int)
    picks[2, 100 : 100 + heavy] = 1
    post = from_picks(DAGS, picks, lambda _, parents: 500.0 * len(parents), heating=0.1)
    fixed = post.reweighted()
    assert not fixed.converged
    assert "a few draws carry all the weight" in str(fixed.summary())
    assert fixed.effective_size < 4
    assert fixed.edge_table()["mcse"][0] > 0.1
    assert fixed.probability(fixed.edge("a", "b")).mcse > 0.1


def test_an_unconverged_or_imprecise_run_stays_unconverged():
    rng = np.random.default_rng(2)
    assert not heated(rng, 5000, converged=False).reweighted().converged
    assert not heated(rng, 1).reweighted().converged
    verdict = heated(rng, 5000, precision=0.001).reweighted().verdict
    assert not verdict.converged
    assert ("a", "b") in verdict.doubtful


def test_a_heated_run_says_so_wherever_it_is_shown():
    post = heated(np.random.default_rng(3), 20)
    for shown in (post, post.summary(), post.probability(post.edge("a", "b"))):
        assert "not the posterior" in str(shown)
    assert "not the posterior" in post.to_arviz()["posterior"].attrs["caution"]


def test_a_real_heated_run_is_brought_to_the_exact_posterior():
    cache = md.score_cache(asia(rows=500)[["smoke", "lung", "bronc", "dysp"]])
    exact = md.exact_posterior(cache).edge_probabilities()

    def errors_away(post):
        rows = post.edge_table().itertuples()
        return max(abs(r.probability - exact.loc[r.parent, r.child]) / r.mcse for r in rows)

    post = md.sample(cache, heating=0.5, seed=0, progress=False)
    assert errors_away(post) > 8
    assert errors_away(post.reweighted()) < 4


def test_the_verdict_names_the_edges_that_the_table_shows_as_imprecise(tmp_path):
    post = heated(np.random.default_rng(4), 5000, precision=0.003).reweighted()
    post.save(tmp_path / "run.nc")
    table = md.load(tmp_path / "run.nc").edge_table()
    assert table.equals(post.edge_table())
    failing = table[table["mcse"] > 0.003]
    assert len(failing)
    assert set(post.verdict.doubtful) == set(zip(failing["parent"], failing["child"], strict=True))
