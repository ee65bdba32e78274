import itertools
import logging

import numpy as np
import pytest

import mcmcdag as md
from mcmcdag.sampling import runner, stages
from tests.mcmc.harness import as_cache

PLAIN = {"moves": {"mc3": 1}, "temperatures": 1}


def unconverged(cache, cause, **options):
    with pytest.warns(md.ConvergenceWarning, match=cause):
        post = md.sample(cache, seed=1, **options)
    assert not post.converged
    assert str(post.summary()).startswith("NOT converged")
    return post


def test_stuck_chains_are_caught_and_their_edges_named(trapped):
    post = unconverged(trapped, r"(?s)disagree.*[abc] -> [abc].*defaults", draws=5000, **PLAIN)
    assert len(post.verdict.doubtful) >= 2


def test_the_default_escapes_the_same_trap(trapped):
    post = md.sample(trapped, seed=1)
    weights = np.exp([0, 0.5, 1.0])
    for child, other, share in zip("abc", "bca", weights / weights.sum(), strict=True):
        both = post.edge(other, child) & post.edge(({*"abc"} - {child, other}).pop(), child)
        estimate = post.probability(both)
        assert abs(estimate.value - share) < 4 * estimate.mcse


def test_a_ladder_that_is_too_shallow_deepens_itself(trapped, monkeypatch):
    monkeypatch.setattr(stages, "_FIRST_LADDER_RANGE", 1e4)
    post = md.sample(trapped, moves={"mc3": 1}, seed=1)
    assert post.settings["temperatures"] > 3
    exact = md.exact_posterior(trapped).edge_probabilities()
    assert (post.edge_probabilities() - exact).abs().max(axis=None) < 0.04
    assert post.run.warmup_steps.max() <= post.settings["burn_in"]


@pytest.mark.parametrize("draws", [1, 5, 100])
def test_a_short_run_says_so_even_if_nothing_moved(trapped, draws):
    unconverged(trapped, "too short", draws=draws, thin=1, start="hill_climb", **PLAIN)


def test_chains_that_never_left_a_shared_start_prove_nothing(trapped):
    unconverged(trapped, "same graph", draws=5000, start="hill_climb", **PLAIN)


def test_one_chain_proves_nothing(trapped):
    unconverged(trapped, "single chain", chains=1, **PLAIN)


def test_too_few_draws_for_the_precision(cache):
    unconverged(cache, "error is too large", draws=200)


def test_max_time_returns_the_draws_so_far(trapped):
    post = unconverged(trapped, "max_time", max_time=0.5, **PLAIN)
    assert post.scores.size > 1000


def test_max_time_during_the_burn_in_still_gives_draws(cache):
    post = unconverged(cache, "max_time", max_time=0.2, burn_in=10**14)
    assert post.scores.shape == (4, 16)


def test_a_finer_precision_is_met(cache):
    post = md.sample(cache, precision=0.003, seed=1)
    assert post.edge_table()["mcse"].max() <= 0.003


def test_the_verdict_and_the_table_agree_on_hundreds_of_uncertain_edges(tmp_path):
    """Each of 640 edges is a coin toss, with an error a little under the precision."""
    causes = "abcd"
    sets = [each for size in range(5) for each in itertools.combinations(causes, size)]
    scores = {(cause, ()): 0.0 for cause in causes}
    scores |= {(f"v{place}", parents): 0.0 for place in range(160) for parents in sets}
    options = {"moves": {"block": 1}, "temperatures": 1, "burn_in": 1000}
    post = md.sample(as_cache(scores), draws=1000, thin=250, seed=1, **options)
    table = post.edge_table()
    assert post.converged
    assert len(table) == 640
    assert table["mcse"].between(0.005, 0.01).all()
    post.save(tmp_path / "run.nc")
    assert md.load(tmp_path / "run.nc").edge_table().equals(table)

    post = unconverged(as_cache(scores), "too large", draws=660, thin=250, **options)
    failing = post.edge_table().query("mcse > 0.01 or r_hat > 1.01")
    assert 0 < len(failing) < 640
    assert set(post.verdict.doubtful) == set(zip(failing["parent"], failing["child"], strict=True))


def test_stages_restarts_and_ladders_are_logged(trapped, monkeypatch, caplog):
    monkeypatch.setattr(stages, "_FIRST_LADDER_RANGE", 1e4)
    with caplog.at_level(logging.INFO, "mcmcdag"):
        md.sample(trapped, moves={"mc3": 1}, seed=1)
    for event in (
        "cooling",
        "tuning",
        "respaced",
        "sampling begins",
        "Restart",
        "Ladder changed",
        "ends",
    ):
        assert event in caplog.text


def test_stored_draws_are_thinned_as_they_grow(cache):
    post = md.sample(cache, thin=1, seed=1)
    length, thin = post.scores.shape[1], post.settings["thin"]
    assert length <= 4096 < length * thin
    assert (post.run.proposed.sum(axis=1) == length * thin).all()
    fixed = md.sample(cache, draws=length, thin=thin, seed=1)
    np.testing.assert_array_equal(fixed.scores, post.scores)
    np.testing.assert_array_equal(fixed.run.jumps, post.run.jumps)


def test_ctrl_c_returns_the_draws_so_far(cache, monkeypatch):
    whole = md.sample(cache, draws=3000, seed=1)
    after_segment = runner.Runner._after_segment

    def interrupt(self, state, seconds_left):
        if state.draws > 100:
            raise KeyboardInterrupt
        return after_segment(self, state, 0.002)

    monkeypatch.setattr(runner.Runner, "_after_segment", interrupt)
    part = unconverged(cache, "interrupted", draws=3000)
    length = part.scores.shape[1]
    assert 100 < length < 3000
    np.testing.assert_array_equal(part.scores, whole.scores[:, :length])
