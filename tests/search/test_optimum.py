import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.search.common import undominated
from mcmcdag.search.cuts import Cut, cut_matrix
from mcmcdag.search.integer import Programme
from mcmcdag.search.optimum import best_known
from tests.search.naive import caches, every_dag, gaussian_table, random_cache, weight


def empty_graph(ranking, *_):
    return ranking.offsets[1:] - 1


@given(caches(1, 4))
def test_agrees_with_enumeration(cache):
    best = md.best_dag(cache)
    assert (best.proven, best.gap) == (True, 0)
    assert best.score == pytest.approx(max(every_dag(cache).values()), abs=1e-8)
    assert best.score == pytest.approx(weight(cache, best), abs=1e-8)


def test_the_result_is_a_plain_dag_too():
    best = md.best_dag(random_cache(5, 0))
    assert best in {md.DAG(best.edges, best.nodes)}
    assert pickle.loads(pickle.dumps(best)).score == best.score


@settings(max_examples=20)
@given(caches(4, 9))
def test_integer_programme_agrees_with_the_dynamic_one(cache):
    programme = Programme(undominated(cache), np.inf)
    programme.solve()
    assert programme.gap == 0
    found = weight(cache, cache.dag_of(programme.rows))
    assert found == pytest.approx(md.best_dag(cache).score, abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_cuts_and_prices_keep_the_optimum_without_a_good_start(seed, monkeypatch):
    monkeypatch.setattr("mcmcdag.search.integer.search_orders", empty_graph)
    cache = md.score_cache(gaussian_table(9, 2000, seed))
    programme, best = Programme(undominated(cache), np.inf), md.best_dag(cache).score
    programme.solve(rounds=4)
    assert cache.log_weights[programme.rows].sum() + programme.gap > best - 1e-5
    programme.solve()
    assert programme.gap == 0
    assert weight(cache, cache.dag_of(programme.rows)) == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_branching_with_only_cycle_cuts_finds_the_optimum(seed, monkeypatch):
    monkeypatch.setattr("mcmcdag.search.integer.search_orders", empty_graph)
    monkeypatch.setattr("mcmcdag.search.cuts._annealed", lambda *_: [])
    monkeypatch.setattr("mcmcdag.search.integer.halved_cuts", lambda each, *_: cut_matrix(each, []))
    cache = random_cache(6, seed)
    programme = Programme(undominated(cache), np.inf)
    programme.solve()
    assert programme.gap == 0
    assert cache.dag_of(programme.rows) == md.best_dag(cache)


@given(st.lists(st.integers(0, 3), min_size=3, max_size=7), st.integers(1, 2))
def test_each_cut_is_met_by_some_dag_and_broken_by_none(members, threshold):
    frame = random_cache(4, 0, spread=0).to_frame()
    cache = md.ScoreCache.from_frame(frame.assign(score=frame["parents"].map(len)), prior="uniform")
    ranking = undominated(cache)
    matrix, limits = cut_matrix(ranking, [Cut(threshold, tuple(members))])
    counts = matrix.toarray()[0, np.argsort(ranking.rows)]
    assert max(counts[cache.rows_of(graph)].sum() for _, graph in md.all_dags(cache)) == limits[0]


@pytest.mark.parametrize("count", [23, 26, 70])
def test_independent_groups_have_the_sum_of_their_optima(count):
    sizes = [7] * (count // 7) + [count % 7] * (count % 7 > 0)
    groups = [random_cache(size, seed, kept=0.5) for seed, size in enumerate(sizes)]
    cache = joined(groups)
    best = md.best_dag(cache)
    assert best.proven
    assert weight(cache, best) == pytest.approx(sum(md.best_dag(g).score for g in groups), abs=1e-5)
    rows, proven = best_known(undominated(cache), 0)
    assert not proven
    assert weight(cache, cache.dag_of(rows)) == pytest.approx(best.score, abs=1e-5)


def joined(groups):
    rows = [
        (f"{place}{node}", tuple(f"{place}{parent}" for parent in parents), score)
        for place, group in enumerate(groups)
        for node, parents, score in group.to_frame().to_numpy()
    ]
    frame = pd.DataFrame(rows, columns=["node", "parents", "score"])
    return md.ScoreCache.from_frame(frame, prior="uniform")


@pytest.mark.parametrize("count", [23, 40])
def test_the_time_limit_is_not_passed_off_as_proof(count):
    cache = random_cache(count, 0, limit=2)
    with pytest.warns(md.ConvergenceWarning, match="could not prove"):
        best = md.best_dag(cache, max_time=1e-6)
    assert not best.proven
    assert "not proven" in repr(best)
    assert best.score == pytest.approx(weight(cache, best))
    assert best.score + best.gap >= md.hill_climb(cache).score


def test_insurance(shared):
    best = md.best_dag(
        md.score_cache(shared / "data" / "insurance.csv", score="bdeu", prior="uniform")
    )
    assert best.proven
    assert best.score == pytest.approx(-67122.0000, abs=1e-4)


def test_alarm(shared):
    best = md.best_dag(md.score_cache(shared / "data" / "alarm.csv", score="bdeu", prior="uniform"))
    assert best.proven
    assert best.score == pytest.approx(-54656.1141, abs=1e-4)
