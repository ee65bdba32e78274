import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.datasets import asia
from mcmcdag.sampling import runner
from tests.mcmc.harness import as_cache, random_scores, sample_quietly

CLASSIC = {"moves": {"mc3": 0.94, "rev": 0.03, "mbr": 0.03}, "temperatures": 1}


def largest_error(post, expected):
    return (post.edge_probabilities() - expected).abs().max(axis=None)


def test_the_default_run_matches_the_exact_posterior(cache):
    post = md.sample(cache, seed=1)
    assert post.converged
    assert post.edge_table()["mcse"].max() <= 0.01
    assert largest_error(post, md.exact_posterior(cache).edge_probabilities()) < 0.04
    assert post.optimum_score == pytest.approx(md.best_dag(cache).score)


def test_a_table_is_scored_with_the_defaults():
    cache, options = md.score_cache(asia(2000)), {"draws": 50, "seed": 1}
    assert list(sample_quietly(asia(2000), **options).dags) == list(
        sample_quietly(cache, **options).dags
    )


def test_scores_are_those_of_the_drawn_graphs(cache):
    post = sample_quietly(cache, draws=30, heating=0.5, seed=1)
    expected = [cache.score(dag) + cache.log_prior(dag) for dag in post.dags]
    np.testing.assert_allclose(post.scores.ravel(), expected)


@pytest.mark.parametrize("options", [{}, CLASSIC], ids=["default", "classic"])
def test_asia_reference(shared, options):
    cache = md.score_cache(shared / "data/asia.csv", score="mlik", max_parents=2, prior="uniform")
    post = md.sample(cache, seed=1, **options)
    # The first chain is handed the optimum, so only the others show that it can be reached.
    assert post.scores[1:].max() == pytest.approx(-11151.13, abs=0.01)
    expected = pd.read_csv(shared / "reference/edges/asia_mlik.csv", index_col=0)
    assert largest_error(post, expected) < 0.03


@pytest.mark.parametrize(
    "name",
    ["alarm16_easy", "alarm16_two_modes", "insurance16_two_modes", "insurance16_trap", "alarm37"],
)
def test_reference_problems_with_default_settings(shared, name):
    expected = pd.read_csv(shared / f"reference/edges/{name}.csv", index_col=0)
    table = md.read_table(shared / "data" / ("alarm.csv" if "alarm" in name else "insurance.csv"))
    post = md.sample(md.score_cache(table[list(expected)], score="bdeu", max_parents=3), seed=1)
    assert post.converged
    assert largest_error(post, expected) < 0.04


def test_the_seed_settles_the_draws_for_any_threads_and_any_segments(cache, monkeypatch):
    one = md.sample(cache, seed=5, threads=1)
    monkeypatch.setattr(runner, "_LOCAL_SEGMENT_SECONDS", 0.003)
    two = md.sample(cache, seed=5, threads=2)
    np.testing.assert_array_equal(one.draws.choices, two.draws.choices)
    np.testing.assert_array_equal(one.run.jumps, two.run.jumps)
    np.testing.assert_array_equal(one.run.warmup_scores, two.run.warmup_scores)
    assert not np.array_equal(one.scores[:, :100], md.sample(cache, seed=6).scores[:, :100])


def test_a_fresh_seed_is_recorded(cache):
    first, second = (sample_quietly(cache, draws=20) for _ in range(2))
    assert first.settings["seed"] != second.settings["seed"]
    assert list(sample_quietly(cache, draws=20, seed=first.settings["seed"]).dags) == list(
        first.dags
    )


def test_the_hash_seed_changes_nothing():
    program = (
        "import mcmcdag as md, mcmcdag.datasets as d\n"
        "cache = md.score_cache(d.asia(500), tiers=[{'smoke', 'asia'}, {'xray', 'dysp'}])\n"
        "print([dag.to_string() for dag in md.sample(cache, draws=20, seed=1).dags])"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-W", "ignore", "-c", program],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": value},
        )
        for value in "12"
    }
    assert len(printed) == 1


def test_a_run_has_the_length_asked_for(cache):
    post = sample_quietly(cache, chains=3, draws=70, thin=9, burn_in=1001, seed=1, **CLASSIC)
    assert post.scores.shape == (3, 70)
    assert (post.settings["burn_in"], post.settings["thin"]) == (1001, 9)
    assert post.run.proposed.sum(axis=1).tolist() == [630] * 3
    assert post.run.move_names == ("mc3", "rev", "mbr")


def test_thinning_keeps_every_so_many_steps(cache):
    options = {"burn_in": 100, "seed": 1}
    every, fifth = (sample_quietly(cache, draws=500 // k, thin=k, **options) for k in (1, 5))
    np.testing.assert_array_equal(every.scores[:, 4::5], fifth.scores)


def test_jumps_and_acceptances_are_the_changes_of_graph(cache):
    post = sample_quietly(cache, draws=3000, thin=1, seed=1, **CLASSIC)
    changed = (np.diff(post.draws.choices.astype(int), axis=1) != 0).any(axis=2)
    np.testing.assert_array_equal(changed, post.run.jumps[:, 1:] >= 0)
    counted = [(post.run.jumps == move).sum(axis=1) for move in range(3)]
    np.testing.assert_array_equal(np.transpose(counted), post.run.accepted)


@pytest.mark.parametrize("burn_in", [0, 5000])
def test_scheduled_heating_is_burn_in_and_rises_exponentially(cache, burn_in):
    post = sample_quietly(cache, draws=10, heating_steps=3000, burn_in=burn_in, seed=1, **CLASSIC)
    assert post.settings["burn_in"] == max(burn_in, 3000)
    steps, powers = post.run.warmup_steps, post.run.warmup_powers
    np.testing.assert_allclose(powers[steps >= 3000], 1)
    rates = np.diff(np.log(powers[steps <= 3000])) / np.diff(steps[steps <= 3000])
    assert rates.min() > 0
    np.testing.assert_allclose(rates, rates[0])


def test_a_slow_schedule_passes_through_each_flat_heated_distribution(cache):
    run = sample_quietly(cache, draws=10, heating_steps=1_000_000, seed=1, **CLASSIC).run
    passing = run.warmup_scores[:, np.abs(np.log(run.warmup_powers / 0.25)) < 0.1]
    error = passing.std() / np.sqrt(passing.size)
    right, wrong = (md.sample(cache, heating=power, seed=1).scores.mean() for power in (0.25, 0.5))
    assert abs(passing.mean() - right) < 4 * error < abs(passing.mean() - wrong)


def test_reweighting_undoes_flat_heating(cache):
    exact = md.exact_posterior(cache).edge_probabilities()
    heated = md.sample(cache, heating=0.7, draws=20_000, seed=1)
    assert largest_error(heated, exact) > 0.05
    assert largest_error(heated.reweighted(), exact) < 0.03


@pytest.mark.parametrize("start", ["empty", "hill_climb", "given"])
def test_chains_begin_at_their_start(cache, start):
    expected = {
        "empty": md.DAG([], nodes=cache.nodes),
        "hill_climb": md.hill_climb(cache),
        "given": md.DAG([("dysp", "asia"), ("xray", "asia"), ("tub", "smoke")], nodes=cache.nodes),
    }[start]
    post = sample_quietly(
        cache,
        start=expected if start == "given" else start,
        moves={"mc3": 1},
        draws=1,
        thin=1,
        burn_in=0,
        seed=1,
    )
    assert all(md.compare(dag, expected).hamming <= 1 for dag in post.dags)


def test_random_starts_are_dispersed(cache):
    post = sample_quietly(cache, draws=1, thin=1, burn_in=0, chains=6, seed=1)
    assert len(set(post.dags)) == 6


@given(
    seed=st.integers(0, 1000),
    start=st.sampled_from(["random", "empty", "hill_climb"]),
    retain=st.sets(st.sampled_from([("a", "b"), ("b", "c"), ("a", "e"), ("d", "c")])),
    ban=st.sets(st.sampled_from([("b", "a"), ("e", "d"), ("d", "e"), ("c", "e"), ("a", "c")])),
)
def test_every_draw_is_acyclic_and_obeys_the_constraints(seed, start, retain, ban):
    cache = as_cache(random_scores(seed, nodes="abcde", ban=ban, retain=retain))
    post = sample_quietly(cache, start=start, draws=20, thin=3, burn_in=0, seed=seed)
    for dag in post.dags:
        assert md.DAG(dag.edges, nodes=dag.nodes) == dag
        assert retain <= set(dag.edges)
        assert not ban & set(dag.edges)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (8, {"max_parents": 0}),
        (8, {"max_parents": 1}),
        (2, {}),
        (2, {"ban": [("asia", "smoke"), ("smoke", "asia")]}),
        (2, {"retain": [("asia", "smoke")]}),
    ],
)
@pytest.mark.parametrize("sampler", [{}, CLASSIC], ids=["default", "classic"])
def test_degenerate_problems_run_normally(columns, options, sampler):
    cache = md.score_cache(asia(500).iloc[:, :columns], **options)
    post = md.sample(cache, seed=1, **sampler)
    assert largest_error(post, md.exact_posterior(cache).edge_probabilities()) < 0.04
    assert str(post.summary()).startswith("Converged")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"chains": 0}, "chains"),
        ({"chains": None}, "chains"),
        ({"draws": 2.5}, "draws"),
        ({"draws": 10**10}, "GB"),
        ({"thin": 0}, "thin"),
        ({"burn_in": -1}, "burn_in"),
        ({"seed": -1}, "seed"),
        ({"precision": 0}, "precision"),
        ({"max_time": "long"}, "max_time"),
        ({"heating": float("nan")}, "heating"),
        ({"heating_steps": -5}, "heating_steps"),
        ({"temperatures": "many"}, "temperatures"),
        ({"moves": {"rev": 1, "mbr": 1}}, "cannot reach every DAG"),
        ({"moves": {"mc3": 0}}, "cannot reach every DAG"),
        ({"moves": {"mc3": 1, "revv": 1}}, "Did you mean 'rev'"),
        ({"moves": {"mc3": -1}}, "mc3"),
        ({"moves": ["mc3"]}, "moves"),
        ({"start": "hillclimb"}, "Did you mean 'hill_climb'"),
        ({"start": md.DAG([("asia", "smok")])}, "Did you mean 'smoke'"),
        ({"threads": 0}, "threads"),
        ({"executor": "dask"}, "executor"),
        ({"progress": "yes"}, "progress"),
    ],
)
def test_bad_options_name_their_cause(cache, options, cause):
    with pytest.raises(md.InputError, match=cause):
        md.sample(cache, **options)


@pytest.mark.parametrize("progress", [True, False, None])
def test_the_progress_bar_shows_when_asked_for(cache, capsys, progress):
    sample_quietly(cache, draws=10, progress=progress)
    assert ("sampling" in capsys.readouterr().err) == bool(progress)
