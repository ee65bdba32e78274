import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy.special import logsumexp, softmax

import mcmcdag as md
from mcmcdag.datasets import asia
from tests.search.naive import caches, every_dag, random_cache


@given(caches(2, 4))
def test_agrees_with_enumeration(cache):
    truth, exact = every_dag(cache), md.exact_posterior(cache)
    expected = pd.DataFrame(0.0, cache.nodes, cache.nodes)
    for graph, share in zip(truth, softmax(list(truth.values())), strict=True):
        expected += share * graph.to_matrix()
    assert exact.log_evidence == pytest.approx(logsumexp(list(truth.values())), abs=1e-9)
    assert np.allclose(exact.edge_probabilities(), expected, rtol=0, atol=1e-10)
    assert {graph: score for score, graph in md.all_dags(cache)} == pytest.approx(truth)


@pytest.mark.parametrize("count", [3, 5, 7, 12])
def test_counts_dags(count):
    totals = [1]
    for n in range(1, count + 1):
        terms = (math.comb(n, k) * 2 ** (k * (n - k)) * totals[n - k] for k in range(1, n + 1))
        totals.append(sum((-1) ** place * term for place, term in enumerate(terms)))
    exact = md.exact_posterior(random_cache(count, 0, limit=count, spread=0))
    assert exact.log_evidence + 1000 * count == pytest.approx(math.log(totals[-1]), abs=1e-9)


def test_cancellation_stays_small_when_every_node_is_a_sink():
    frame = random_cache(16, 0, limit=1, spread=1).to_frame()
    frame["score"] -= 20 * frame["parents"].map(len)
    found = md.exact_posterior(md.ScoreCache.from_frame(frame, prior="uniform"))
    edges, scores = found.edge_probabilities(), frame.set_index(["node", "parents"])["score"]
    # Edges this rare hardly ever meet in a cycle, so each node is on its own.
    for node in found.nodes:
        for parents, share in zip(scores[node].index, softmax(scores[node]), strict=True):
            assert not parents or edges.loc[parents[0], node] == pytest.approx(share, abs=1e-10)


def test_constraints_are_exact_on_deterministic_data():
    data = asia(20_000).assign(twin=lambda frame: frame["smoke"])
    cache = md.score_cache(data, retain=[("xray", "asia")], ban=[("lung", "either")])
    edges = md.exact_posterior(cache).edge_probabilities()
    assert edges.loc["xray", "asia"] == 1
    assert edges.loc["lung", "either"] == 0
    assert edges.loc["twin", "smoke"] == pytest.approx(0.5, abs=1e-8)


@pytest.mark.parametrize(
    ("name", "evidence", "best"),
    [
        ("alarm16_easy", -28013.2080, -28016.2711),
        ("alarm16_two_modes", -32488.2888, -32491.4444),
        ("insurance16_two_modes", -45940.3337, -45944.1917),
        ("insurance16_trap", -51049.2759, -51050.7785),
    ],
)
def test_reference_posteriors(shared, name, evidence, best):
    expected = pd.read_csv(shared / "reference" / "edges" / f"{name}.csv", index_col=0)
    data = md.read_table(shared / "data" / f"{name.partition('16')[0]}.csv")
    cache = md.score_cache(data[list(expected)], score="bdeu", max_parents=3)
    exact = md.exact_posterior(cache)
    assert np.allclose(exact.edge_probabilities(), expected, rtol=0, atol=1e-7)
    assert (exact.log_evidence, md.best_dag(cache).score) == pytest.approx(
        (evidence, best), abs=1e-4
    )


def test_five_nodes_are_ranked():
    cache = random_cache(5, 1, limit=4)
    scores, graphs = zip(*md.all_dags(cache), strict=True)
    assert len(set(graphs)) == 29_281
    assert list(scores) == sorted(scores, reverse=True)
    assert graphs[0] == md.best_dag(cache)
    assert logsumexp(scores) == pytest.approx(md.exact_posterior(cache).log_evidence, abs=1e-9)


def test_titanic(shared):
    data = pd.read_csv(shared / "data" / "titanic.csv")[["Survived", "Sex", "Pclass"]]
    ranked = md.all_dags(md.score_cache(data, score="k2", prior="uniform"))
    expected = pd.read_csv(shared / "reference" / "titanic_all_dags.csv", keep_default_na=False)
    found = {frozenset(map("->".join, graph.edges)): score for score, graph in ranked}
    keys = expected["edges"].str.findall(r"\w+->\w+").map(frozenset)
    assert found == pytest.approx(dict(zip(keys, expected["k2"], strict=True)), abs=1e-8)


@pytest.mark.parametrize(("search", "count"), [(md.exact_posterior, 21), (md.all_dags, 6)])
def test_too_many_nodes_are_refused(search, count):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, count)))
    for source in table, random_cache(count, 0, limit=0):
        with pytest.raises(md.InputError, match=rf"{count} nodes.*sample"):
            search(source)
