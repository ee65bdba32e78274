"""Parent sets chosen from the data, against the full cache and the true graph."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare

import mcmcdag as md
from mcmcdag.cache import planning
from mcmcdag.cache.pilot import pilot_graph
from tests.models.simulated import sparse_gaussian


def listing(cache):
    return {(node, parents): score for node, parents, score in cache.to_frame().to_numpy()}


@pytest.mark.parametrize("score", ["bdeu", "k2", "bds", "bic", "bge", "mlik", "glm-bic"])
def test_chosen_sets_are_a_closed_part_of_the_full_cache(score):
    data = sparse_gaussian(13, rows=150)[0]
    if score != "bge":
        data = data.where(
            data.columns.to_numpy()[None].repeat(150, 0) < 6 * (score[0] in "mg"), 1.0 * (data > 0)
        )
    retained = {"3": ("9",), "11": ("1", "2")}
    retain = [(parent, child) for child, parents in retained.items() for parent in parents]
    options = {"score": score, "retain": retain, "ban": [(0, 1)], "max_parents": {4: 4, 5: 0, 6: 1}}
    cache = md.score_cache(data, candidates=4, **options)
    chosen, full = listing(cache), listing(md.score_cache(data, **options))
    assert len(cache) == len(chosen) < len(full) / 2
    assert chosen == pytest.approx({family: full[family] for family in chosen}, abs=1e-4)
    for node, parents in full:
        optional = set(parents) - set(retained.get(node, ()))
        if len(optional) <= 1:
            assert (node, parents) in chosen
        for dropped in optional if (node, parents) in chosen else ():
            assert (node, tuple(parent for parent in parents if parent != dropped)) in chosen
    assert "4 best candidate parents" in cache.description["candidates"]


def test_parents_that_matter_only_together_are_found():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(1000, 70)))
    flips = rng.random((1000, 70)) < 0.1
    data[5] = data[63] ^ data[64] ^ flips[:, 5]
    # Beside a pair like that, many variables that look better one at a time.
    for child in range(10, 25):
        data[child] = data[5] ^ flips[:, child]
    data[6] = (data[40] ^ data[41]) + 2 * data[42]
    cache = md.score_cache(data, candidates=5)
    assert cache.local_score(5, [63, 64]) > cache.local_score(5) + 100
    assert cache.local_score(63, [5, 64]) > cache.local_score(63) + 100
    assert cache.local_score(6, [40, 41, 42]) > cache.local_score(6, [42]) + 100


def test_the_parents_of_hubs_are_found():
    data, truth = sparse_gaussian(80, rows=1000)
    cache = md.score_cache(data, score="bge", candidates=10)
    assert len(cache) < 100_000
    assert md.hill_climb(cache).score >= cache.score(truth) + cache.log_prior(truth)


@pytest.mark.parametrize("seed", range(3))
def test_edge_probabilities_barely_change(seed):
    data = sparse_gaussian(14, rows=500, seed=seed)[0]

    def edges(**options):
        return md.exact_posterior(md.score_cache(data, **options)).edge_probabilities().to_numpy()

    full = edges()
    assert abs(edges(candidates=6) - full).max() < 0.02
    strongest = {node: data.corr()[node].abs().nlargest(4).index for node in data}
    assert abs(edges(candidates=strongest) - full).max() > 0.1


def test_a_high_parent_limit_keeps_the_cache_near_its_planned_size():
    cache = md.score_cache(sparse_gaussian(22, rows=100)[0], max_parents=7, candidates=8)
    assert len(cache) < 22 * 10 * 2**8


def test_named_candidates():
    data = sparse_gaussian(7)[0]
    cache = md.score_cache(data, candidates={0: [2, 4, 5, 6]}, ban=[(6, 0)])
    combined = {s for size in (0, 2, 3) for s in itertools.combinations("245", size)}
    assert {parents for node, parents in listing(cache) if node == "0"} == combined | {
        *zip("12345")
    }
    assert np.diff(cache.families.offsets)[1:].tolist() == [42] * 6
    with pytest.raises(md.InputError, match="not among its candidates"):
        cache.local_score(0, [1, 2])


def test_the_default_chooses_only_when_the_full_cache_is_dear(monkeypatch):
    data = sparse_gaussian(30)[0]
    for candidates in ("auto", "all", 29):
        assert md.score_cache(data, candidates=candidates).description["candidates"] is None
    monkeypatch.setattr(planning, "_CHEAP_FAMILIES", 100_000)
    monkeypatch.setattr(planning, "_CHOSEN_FAMILIES", 20_000)
    assert "Widen the choice" in repr(md.score_cache(data))
    assert len(md.score_cache(data, candidates="all")) == 30 * 4090


@pytest.mark.parametrize(("heat", "right"), [(1.0, True), (2.0, False)])
def test_the_pilot_visits_orders_by_their_best_graph(heat, right):
    families = md.score_cache(sparse_gaussian(4)[0]).families
    weights = np.random.default_rng(0).normal(size=len(families.parents)) * 1.5
    visits, places = dict.fromkeys(itertools.permutations(range(4)), 0), np.arange(4)
    for seed in range(1500):
        edges, paths = pilot_graph(families, weights, places, np.full(5, heat), seed)
        visits[tuple(places)] += 1
        assert (paths == edges | edges @ edges | edges @ edges @ edges).all()
    expected = []
    for order in visits:
        fits = np.array([*order, -1])[families.parents].max(axis=1) < np.take(
            order, families.children
        )
        best = np.maximum.reduceat(np.where(fits, weights, -np.inf), families.offsets[:-1])
        expected.append(np.exp(best.sum()))
    test = chisquare([*visits.values()], 1500 * np.array(expected) / sum(expected))
    assert (test.pvalue > 1e-3) == right
