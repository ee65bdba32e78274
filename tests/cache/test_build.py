"""Constraints, priors, workers and refusals."""

import itertools
import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmcdag as md
from mcmcdag.models.scores.glm_scorer import RegressionScorer

NODES = ("age", "smoke", "lung", "a:b", "0")
PAIRS = list(itertools.permutations(NODES, 2))
DATA = pd.DataFrame(np.random.default_rng(0).integers(3, size=(200, 5)), columns=NODES)


def binary(columns, rows=100):
    return pd.DataFrame(np.random.default_rng(0).integers(2, size=(rows, columns)))


def listing(cache):
    return {(node, parents): score for node, parents, score in cache.to_frame().to_numpy()}


@given(
    banned=st.sets(st.sampled_from(PAIRS), max_size=8),
    retained=st.sets(st.sampled_from(list(itertools.combinations(NODES, 2))), max_size=3),
    limits=st.dictionaries(st.sampled_from(NODES), st.integers(0, 6)),
    cut=st.integers(0, 4),
)
def test_the_cache_has_exactly_the_allowed_families(banned, retained, limits, cut):
    banned -= retained
    limits = {v: max(k, sum(child == v for _, child in retained)) for v, k in limits.items()}
    tiers = [NODES[:cut], NODES[cut:4]]
    cache = md.score_cache(DATA, ban=banned, retain=retained, tiers=tiers, max_parents=limits)
    forbidden = banned | set(itertools.product(tiers[1], tiers[0]))
    expected = {
        (node, parents): score
        for (node, parents), score in listing(md.score_cache(DATA, max_parents=4)).items()
        if len(parents) <= limits.get(node, 4)
        and forbidden.isdisjoint((parent, node) for parent in parents)
        and all(parent in parents for parent, child in retained if child == node)
    }
    assert listing(cache) == pytest.approx(expected)
    assert len(cache) == len(expected)


@pytest.mark.parametrize(
    ("options", "families"),
    [
        ({"max_parents": 0}, 5),
        ({"max_parents": 1}, 25),
        ({"ban": PAIRS}, 5),
        ({"columns": ["age", 0]}, 4),
    ],
)
@pytest.mark.parametrize("score", ["bdeu", "k2", "mlik"])
def test_small_problems(options, families, score):
    assert len(md.score_cache(DATA, score=score, **options)) == families


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ban": [("smoek", "lung")]}, "Did you mean 'smoke'"),
        ({"max_parents": {"Lung": 2}}, "Did you mean 'lung'"),
        ({"candidates": {"lung": ["smok"]}}, "Did you mean 'smoke'"),
        ({"ban": ("age", "lung")}, r"list of \(parent, child\) pairs"),
        ({"ban": {"age": "lung"}}, r"list of \(parent, child\) pairs"),
        ({"ban": [("age", "lung")], "retain": [("age", "lung")]}, "retained but is banned"),
        ({"tiers": ["lung", "age"], "retain": [("age", "lung")]}, "retained but runs from a later"),
        ({"tiers": [["age"], ["age", "lung"]]}, "'age' is in two tiers"),
        ({"tiers": "age"}, "list of groups"),
        ({"retain": [("age", "lung"), ("lung", 0), (0, "age")]}, "form a cycle"),
        ({"retain": [("age", "age")]}, "form a cycle"),
        ({"retain": [("age", "lung"), (0, "lung")], "max_parents": 1}, "'lung' 2 parents"),
        ({"max_parents": -1}, "whole number"),
        ({"max_parents": "all"}, "'auto' or a whole number"),
        ({"max_parents": {"lung": None}}, "whole number"),
        ({"score": "BDe"}, "Did you mean 'bdeu'"),
        ({"score": "bge"}, "'age' is categorical.*mlik"),
        ({"score": "bic", "kinds": {"age": "poisson"}}, "'age' is poisson.*glm-bic"),
        ({"prior": "flat"}, "'koivisto', 'uniform'"),
        ({"prior": md.EdgePrior(pd.DataFrame({"lungs": {"age": 1}}))}, "Did you mean 'lung'"),
        ({"ess": 0}, "above 0"),
        ({"standardize": "no"}, "True or False"),
        ({"candidates": 0}, "at least 1"),
        ({"candidates": "every"}, "'auto', 'all'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(md.InputError, match=message):
        md.score_cache(DATA, **options)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (80, {"max_parents": 10, "candidates": "all"}),
        (300, {"candidates": "all"}),
        (1200, {"max_parents": 2000, "candidates": 40}),
    ],
)
def test_too_many_families_are_refused(columns, options):
    with pytest.raises(md.InputError, match=rf"{columns} variables.*families.*GB.*max_parents"):
        md.score_cache(binary(columns), **options)


def test_too_many_variables_are_refused(monkeypatch):
    monkeypatch.setattr("mcmcdag.cache.limits.MOST_VARIABLES", 4)
    with pytest.raises(md.InputError, match="5 variables, and the limit is 4"):
        md.score_cache(DATA)


def test_automatic_score():
    noise = np.random.default_rng(0).normal(size=DATA.shape)
    for data in (DATA, DATA + noise, DATA.assign(age=noise[:, 0])):
        assert md.score_cache(data).description["score"] == "flexible"


def test_priors():
    dag = md.DAG([("age", "lung"), ("smoke", "lung"), ("0", "age")], NODES[::-1])
    cache = md.score_cache(DATA)
    assert cache.log_prior(dag) == pytest.approx(-math.log(6 * 4))
    assert cache.with_prior("uniform").log_prior(dag) == 0
    beliefs = pd.DataFrame(np.random.default_rng(0).random((5, 5)), NODES, NODES)
    believing = cache.with_prior(md.EdgePrior(beliefs.iloc[::-1], strength=2.5))
    distance = sum(abs((pair in dag.edges) - beliefs.at[pair]) for pair in PAIRS)
    assert believing.log_prior(dag) == pytest.approx(-2.5 * distance)
    total = believing.log_weights[believing.rows_of(dag)].sum()
    assert total == pytest.approx(cache.score(dag) - 2.5 * distance)


def test_pairs_without_a_belief_are_neutral():
    cache = md.score_cache(DATA, prior=md.EdgePrior(pd.DataFrame({"lung": {"smoke": 1.0}}), 3))
    gains = {
        pair: cache.log_prior(md.DAG([pair], NODES)) - cache.log_prior(md.DAG([], NODES))
        for pair in PAIRS
    }
    assert gains == pytest.approx(dict.fromkeys(PAIRS, 0) | {("smoke", "lung"): 3})


@pytest.mark.parametrize("belief", [1.5, -0.1, np.nan, "high"])
def test_bad_beliefs(belief):
    with pytest.raises(md.InputError, match="'a' -> 'b'"):
        md.EdgePrior(pd.DataFrame({"a": {"a": np.nan}, "b": {"a": belief}}))


def test_workers_do_not_change_the_cache():
    data = binary(24, rows=600)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for options in [{}, {"score": "bds"}, {"candidates": 4}]:
            ways = [{"threads": 1}, {"threads": 3}, {"executor": pool}]
            assert len({md.score_cache(data, **options, **way).fingerprint for way in ways}) == 1


@pytest.mark.parametrize("candidates", ["auto", 3])
def test_failed_fits_are_left_out_and_noted(monkeypatch, candidates):
    fit, smallest = RegressionScorer.score, 2

    def failing(self, child, parents):
        fails = (child == 2) & ((parents >= 0).sum(axis=1) >= smallest)
        return np.where(fails, np.nan, fit(self, child, parents))

    monkeypatch.setattr(RegressionScorer, "score", failing)
    cache = md.score_cache(binary(9), score="mlik", candidates=candidates)
    assert np.diff(cache.families.offsets)[2] == 9
    assert "fit failed" in cache.audit.notes[-1]
    smallest = 0
    with pytest.raises(md.InputError, match="No regression of '2'"):
        md.score_cache(binary(9), score="mlik", candidates=candidates)


def test_bans_and_tiers_do_not_make_variables_of_identifiers():
    table = DATA.assign(id=range(200), name=[f"cat {k}" for k in range(200)], year=2020)

    def built(data):
        return md.score_cache(data, ban=[(c, "age") for c in data], tiers=[data.columns[2:], "age"])

    assert built(table).fingerprint == built(DATA).fingerprint
    assert built(table).description["ban"] == built(DATA).description["ban"]
    assert "id" in md.score_cache(table, retain=[("id", "age")]).nodes
    assert md.k2_search(table, table.columns) == md.k2_search(DATA, NODES)


def test_constraints_from_graphs_and_tables():
    dag = md.DAG([("age", "lung"), ("lung", "0")], NODES)
    graph, table = dag.to_networkx(), pd.DataFrame(dag.edges, columns=["parent", "child"])
    for edges in (dag, graph, graph.edges, table):
        assert md.score_cache(DATA, retain=edges).description["retain"] == [*map(list, dag.edges)]
    for edges in (dag.cpdag(), dag.skeleton()):
        with pytest.raises(md.InputError, match="without a direction"):
            md.score_cache(DATA, retain=edges)
    with pytest.raises(md.InputError, match="from_matrix"):
        md.score_cache(DATA, ban=dag.to_matrix())


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units_change_nothing(unit):
    noise = np.random.default_rng(0).normal(size=(200, 3))
    data = pd.DataFrame(noise.cumsum(axis=1), columns=["a", "b", "c"])
    scaled = data.assign(b=data["b"] * unit)
    for score in ("bge", "mlik", "glm-bic"):
        found, expected = (md.score_cache(each, score=score).scores for each in (scaled, data))
        np.testing.assert_allclose(found, expected)
    assert md.pc(scaled) == md.pc(data) == md.DAG.from_string("[a][b|a][c|b]").cpdag()


@pytest.mark.parametrize("candidates", ["auto", 1])
def test_a_huge_regression_is_left_out_with_a_note(candidates):
    codes = np.arange(200)
    data = binary(1, 200).assign(u=pd.Categorical(codes % 50), v=pd.Categorical(codes % 47))
    cache = md.score_cache(data, score="mlik", candidates=candidates)
    assert {parents for node, parents in listing(cache) if node == "u"} == {(), ("0",)}
    assert "too large to fit" in cache.audit.notes[-1]
    with pytest.raises(md.InputError, match="too large to fit"):
        cache.local_score("u", ["v"])


def test_experiments_reach_the_posterior_and_a_saved_cache(tmp_path):
    data = DATA.assign(target=["lung", "none", "0", None] * 50)
    md.score_cache(data, interventions="target").save(tmp_path / "cache.nc")
    assert md.sample(md.load(tmp_path / "cache.nc"), seed=0).intervened == ("lung", "0")
