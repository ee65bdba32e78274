"""Parent sets grown from the data, against the full cache and the true graph."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

import mcmcdag as md
from mcmcdag.cache import growth, planning
from mcmcdag.cache.contexts import non_descendants
from mcmcdag.cache.families import variable_keys
from mcmcdag.cache.node_sets import NodeRules, NodeSets
from mcmcdag.cache.pilot import run_chains
from mcmcdag.cache.ranking import rank_families
from mcmcdag.models.registry import SCORES
from tests.models.simulated import dense_gaussian, sparse_gaussian


def listing(cache):
    return {(node, parents): score for node, parents, score in cache.to_frame().to_numpy()}


def exact_edges(cache):
    """Sum over the sets that the sampler reads."""
    if cache.negligible is not None:
        cache = cache.select(np.flatnonzero(~cache.negligible))
    return md.exact_posterior(cache).edge_probabilities().to_numpy()


def suited(data, score):
    """Cut into two levels the columns that the score needs cut, and some for a mixed score."""
    only = SCORES[score].only
    cut = 4 if only is None else 0 if only.name == "continuous" else data.shape[1]
    return data.apply(lambda x: np.where(x > 0, "high", "low") if x.name < cut else x)


@pytest.fixture
def from_singles(monkeypatch):
    """Make small problems take the route of the largest."""
    monkeypatch.setattr(planning, "_is_small", lambda *_: False)
    monkeypatch.setattr(planning, "_is_cheap", lambda *_: False)


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("prior", ["koivisto", "uniform", "beliefs"])
def test_auto_is_the_posterior_with_no_limit(score, prior, monkeypatch):
    monkeypatch.setattr(planning, "_SMALL_SECONDS", 0)
    data = suited(dense_gaussian(10, rows=300, seed=len(score + prior))[0], score)
    options = {"score": score, "prior": prior}
    if prior == "beliefs":
        beliefs = pd.DataFrame(np.random.default_rng(0).random((10, 10)))
        data["set"] = np.resize(["2", "none", "7", "none", "none"], len(data))
        options |= {"prior": md.EdgePrior(beliefs, 2), "interventions": "set"}
        options |= {"ban": [(0, 9), (4, 3)], "retain": [(1, 8)], "tiers": [[0, 1], [7, 8]]}
    full = exact_edges(md.score_cache(data, max_parents=9, candidates="all", **options))
    assert abs(exact_edges(md.score_cache(data, **options)) - full).max() < 0.02


@pytest.mark.parametrize(
    ("rows", "prior"), [(1000, "koivisto"), (100, "koivisto"), (60, "uniform")]
)
def test_growth_from_single_parents_finds_the_mass(rows, prior, from_singles):
    data = dense_gaussian(14, rows)[0]

    def edges(**options):
        return exact_edges(md.score_cache(data, score="bge", prior=prior, **options))

    full = edges(candidates="all")
    assert abs(edges() - full).max() < 0.02
    assert abs(edges(max_parents=3, candidates="all") - full).max() > 0.1


def test_growth_finds_the_many_modes_of_real_answers(shared, from_singles):
    data = md.read_table(shared / "studies" / "bfi.csv").loc[:, "C4":"O3"].dropna() + 0.5
    full, grown = (md.score_cache(data, score="bge", candidates=each) for each in ("all", "auto"))
    assert abs(exact_edges(grown) - exact_edges(full)).max() < 0.02


@pytest.mark.parametrize("score", ["bdeu", "k2", "bge", "mlik"])
def test_grown_sets_obey_the_constraints_and_have_their_own_scores(score, from_singles):
    data = suited(dense_gaussian(10, rows=300)[0], score)
    retained = {"3": ("9",), "8": ("1", "2")}
    retain = [(parent, child) for child, parents in retained.items() for parent in parents]
    options = {"score": score, "retain": retain, "ban": [(0, 1)], "max_parents": {4: 2, 5: 0, 6: 1}}
    cache = md.score_cache(data, **options)
    options["max_parents"] = dict.fromkeys(range(10), 9) | options["max_parents"]
    chosen, full = listing(cache), listing(md.score_cache(data, candidates="all", **options))
    assert len(cache) == len(chosen) < len(full)
    assert chosen == pytest.approx({family: full[family] for family in chosen}, abs=1e-4)
    singles = {(v, parents) for v, parents in full if len(parents) <= len(retained.get(v, ())) + 1}
    assert singles <= chosen.keys()


@pytest.mark.parametrize("options", [{"score": "bdeu"}, {"score": "k2", "candidates": 5}])
def test_parents_that_matter_only_together_are_found(options):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(1000, 90)))
    flips = rng.random((1000, 90)) < 0.1
    data[5] = data[63] ^ data[64] ^ flips[:, 5]
    # Beside a pair like that, many variables that look better one at a time.
    for child in range(10, 25):
        data[child] = data[5] ^ flips[:, child]
    data[6] = (data[40] ^ data[41]) + 2 * data[42]
    tiers = [[40, 41, 42, 63, 64], [5, 6]]
    best = md.hill_climb(md.score_cache(data, tiers=tiers, **options))
    assert best.parents(5) == ("63", "64")
    assert best.parents(6) == ("40", "41", "42")


def test_three_that_matter_only_together_are_found_beside_other_parents():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(4000, 30)))
    data[0] = (data[1] ^ data[2] ^ data[3] ^ (rng.random(4000) < 0.2)) + 2 * data[4] + 4 * data[5]
    cache = md.score_cache(data, score="bdeu", tiers=[range(1, 6), [0]])
    assert md.hill_climb(cache).parents(0) == tuple("12345")


@pytest.fixture(scope="module")
def wide():
    data, truth = dense_gaussian(80, rows=1000, degree=4)
    return data, truth, md.score_cache(data, score="bge")


def test_a_wide_table_gets_a_small_cache_with_its_large_families(wide):
    _, truth, cache = wide
    assert max(len(truth.parents(node)) for node in truth.nodes) > 5
    assert len(cache) < 50_000
    assert md.hill_climb(cache).score >= cache.score(truth) + cache.log_prior(truth) - 1e-6


def test_a_wider_cache_gives_the_same_answer():
    data = dense_gaussian(18, rows=300, degree=5)[0]
    grown = md.score_cache(data, score="bge")
    wider = md.score_cache(data, score="bge", candidates="all")
    assert np.count_nonzero(~grown.negligible) < len(wider) / 20
    assert abs(exact_edges(grown) - exact_edges(wider)).max() < 0.02


def test_any_graph_is_scored_on_demand_and_can_be_a_start(wide, tmp_path):
    data, _, cache = wide
    dag = md.DAG([(0, 79), (63, 79), (64, 79), (5, 6), (70, 6)], cache.nodes)
    alone = md.score_cache(data, score="bge", candidates={79: [0, 63, 64], 6: [5, 70]})
    assert cache.score(dag) == pytest.approx(alone.scores[alone.rows_of(dag)].sum())
    assert cache.log_prior(dag) == alone.log_prior(dag)
    assert cache.local_score(79, [64, 0, 63]) == pytest.approx(alone.local_score(79, [0, 63, 64]))
    one_step = {"draws": 1, "thin": 1, "burn_in": 0, "chains": 1, "temperatures": 1}
    with pytest.warns(md.ConvergenceWarning):
        post = md.sample(cache, start=dag, moves={"mc3": 1, "block": 1e-9}, **one_step)
    assert md.compare(post.dags[0], dag).hamming <= 1
    cache.save(tmp_path / "without.nc")
    cache.including(dag).save(tmp_path / "with.nc")
    assert md.load(tmp_path / "with.nc").score(dag) == pytest.approx(cache.score(dag))
    with pytest.raises(md.InputError, match="including"):
        md.load(tmp_path / "without.nc").score(dag)


def test_searches_from_afar_take_the_steps_of_the_full_cache(from_singles):
    data = dense_gaussian(12, rows=1000)[0]
    grown, full = (md.score_cache(data, score="bge", candidates=each) for each in ("auto", "all"))
    order = np.random.default_rng(0).permutation(12).tolist()
    assert md.k2_search(grown, order) == md.k2_search(full, order)
    top = md.hill_climb(grown, start="empty", tabu=0)
    assert md.hill_climb(full, start=top, tabu=0) == top


@pytest.mark.parametrize("suffix", ["nc", "jkl"])
def test_a_saved_cache_is_the_same_target_and_keeps_every_set_of_three(suffix, tmp_path):
    data = dense_gaussian(18, rows=300, degree=4)[0]
    cache = md.score_cache(data, score="bge")
    cache.save(tmp_path / f"cache.{suffix}")
    loaded = md.load(tmp_path / f"cache.{suffix}")
    assert (loaded.fingerprint, loaded.record) == (cache.fingerprint, cache.record)
    three = md.score_cache(data, score="bge", max_parents=3)
    for each in (loaded, cache):
        assert each.limited(3).fingerprint == three.fingerprint
        assert each.limited(3).record == three.record
        assert each.limited(3).binding_limits()
    assert "score the table again" in repr(loaded.with_prior("uniform").limited(4))
    assert "score the table again" not in repr(cache.limited(4))


def test_a_new_prior_or_limit_gets_its_own_sets(from_singles):
    data = dense_gaussian(12, rows=200)[0]
    grown, full = (md.score_cache(data, score="bge", candidates=each) for each in ("auto", "all"))
    belief = md.EdgePrior(pd.DataFrame(1.0, index=range(5, 12), columns=[0]), 8)
    for change in (
        lambda c: c.with_prior(belief),
        lambda c: c.limited(2),
        lambda c: c.limited({11: 0}),
    ):
        assert abs(exact_edges(change(grown)) - exact_edges(change(full))).max() < 0.02


def test_a_checkpoint_of_a_grown_cache_resumes(tmp_path):
    data = dense_gaussian(18, rows=300, degree=3)[0]
    first, second = (
        md.sample(md.score_cache(data, score="bge"), precision=0.05, checkpoint=tmp_path / "run.nc")
        for _ in range(2)
    )
    np.testing.assert_array_equal(first.scores, second.scores)


@pytest.mark.parametrize("score", ["bdeu", "k2", "bds"])
def test_tables_with_a_cell_for_each_row_are_too_large_to_fit(score):
    data = pd.DataFrame(np.random.default_rng(1).choice(list("abcd"), (400, 10)))
    auto, unlimited = (md.score_cache(data, score=score, max_parents=k) for k in ("auto", 9))
    assert exact_edges(auto).sum() < 1 < 5 < exact_edges(unlimited).sum()
    assert "too large to fit" in auto.audit.notes[-1]


@pytest.mark.parametrize(("rows", "levels"), [(300, 2), (1000, 3), (1000, 5)])
def test_unrelated_categories_get_no_huge_parent_sets_by_default(rows, levels):
    data = pd.DataFrame(np.random.default_rng(1).choice(list("abcde"[:levels]), (rows, 12)))
    edges = exact_edges(md.score_cache(data))
    assert (edges + edges.T).max() < 0.9
    assert edges.sum(axis=0).mean() < 1


def test_regressions_stop_growing_where_three_parents_do():
    data = suited(sparse_gaussian(16)[0], "mlik")
    auto, three = (md.score_cache(data, score="mlik", max_parents=each) for each in ("auto", 3))
    assert len(three) < len(auto) < 1.3 * len(three)


def test_nodes_whose_sets_cannot_all_be_kept_are_named(monkeypatch):
    data = dense_gaussian(18, rows=40, degree=1)[0]
    monkeypatch.setattr(growth, "_MOST_KEPT", 1000)
    monkeypatch.setattr(growth, "_MOST_ROUNDS", 4)
    post = md.sample(md.score_cache(data, score="bge", prior="uniform"), precision=0.1, seed=0)
    assert len(post.held_back) > 9
    assert "Held back by size" in repr(post)


def test_a_number_of_candidates_are_combined_in_every_way():
    data = sparse_gaussian(13, rows=150)[0]
    narrow, wider = (md.score_cache(data, score="bge", candidates=each) for each in (1, 10))
    assert narrow.negligible is wider.negligible is None
    assert "10 best candidate parents" in repr(wider)
    triples = [sum(len(parents) == 3 for _, parents in listing(each)) for each in (narrow, wider)]
    assert triples[0] < 13 * 120 <= triples[1]


def test_named_candidates():
    data = sparse_gaussian(7)[0]
    cache = md.score_cache(data, candidates={0: [2, 4, 5, 6]}, ban=[(6, 0)])
    combined = {s for size in (0, 2, 3) for s in itertools.combinations("245", size)}
    singles = set(zip("12345"))
    assert {parents for node, parents in listing(cache) if node == "0"} == combined | singles
    assert np.diff(cache.families.offsets)[1:].tolist() == [64] * 6
    with pytest.raises(md.InputError, match="not among its candidates"):
        cache.local_score(0, [1, 2])


def test_growth_keeps_to_named_candidates():
    cache = md.score_cache(dense_gaussian(20, rows=300)[0], score="bge", candidates={19: range(12)})
    sets = [parents for node, parents in listing(cache) if node == "19" and len(parents) > 1]
    assert max(map(len, sets)) > 3
    assert {int(parent) for parents in sets for parent in parents} == set(range(12))


@settings(max_examples=15)
@given(seed=st.integers(0, 1000), spread=st.sampled_from([1, 5, 500]))
def test_masses_agree_with_a_plain_sum_over_non_descendants(seed, spread):
    rng = np.random.default_rng(seed)
    cache = md.score_cache(sparse_gaussian(5, rows=20)[0], score="bge")
    weights = rng.normal(size=len(cache)) * spread
    ranking = rank_families(cache.families, weights, np.arange(len(cache)))
    graphs = run_chains(ranking, np.arange(5)[None], np.full(70, 3.0 * spread), 70, rng)
    sets, weights = cache.families.parents[:16], weights[:16]
    expected = np.zeros(16)
    for parents in graphs.parents:
        edges = (parents[:, :, None] == np.arange(5)).any(axis=1)
        below = np.linalg.matrix_power(edges + np.eye(5), 5)[:, 0] > 0
        own = np.where(np.append(below, False)[sets].any(axis=1), -np.inf, weights)
        expected += np.where(own >= own.max() - 4, np.exp(own - own.max()), 0)
    rules = NodeRules(np.arange(1, 5), np.arange(0), 4, np.zeros(5), np.zeros(5))
    table = NodeSets(rules, variable_keys(5)[:-1], sets, weights)
    found = table.observe(non_descendants(graphs)[0], 4.0)
    assert found == pytest.approx(expected / expected.sum())


@pytest.mark.parametrize(("temperature", "right"), [(1.0, True), (2.0, False)])
def test_the_pilot_visits_orders_by_their_best_graph(temperature, right):
    families = md.score_cache(sparse_gaussian(4)[0]).families
    rng = np.random.default_rng(0)
    weights = rng.normal(size=len(families.parents)) * 1.5
    ranking = rank_families(families, weights, np.arange(len(weights)))
    graphs = run_chains(ranking, np.arange(4)[None], np.full(7500, temperature), 7500, rng)
    visits, expected = [], []
    for places in itertools.permutations(range(4)):
        latest = np.array([*places, -1])[families.parents].max(axis=1)
        fits = latest < np.take(places, families.children)
        best = np.maximum.reduceat(np.where(fits, weights, -np.inf), families.offsets[:-1])
        expected.append(np.exp(best.sum()))
        visits.append((graphs.places[::5] == places).all(axis=1).sum())
    test = chisquare(visits, 1500 * np.array(expected) / sum(expected))
    assert (test.pvalue > 1e-3) == right
