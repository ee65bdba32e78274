import zlib
from dataclasses import replace
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import mcmcdag as md
from mcmcdag.data.prepare import prepare_dataset
from mcmcdag.datasets import asia
from mcmcdag.search.independence import fisher_z, g_squared
from mcmcdag.search.pc import _orient, learn_pattern
from tests.graph.graphs import dags
from tests.search.naive import gaussian_table


@given(dags())
def test_perfect_tests_give_the_true_class(dag):
    names = dag.nodes

    def oracle(chosen):
        named = np.take(names, chosen).tolist()
        return np.array([dag.d_separated(x, y, given) for x, y, *given in named], float)

    links, arrows, _ = learn_pattern(oracle, len(names), 0.05)
    assert {frozenset((names[u], names[v])) for u, v in links} == set(map(frozenset, dag.edges))
    assert {(names[u], names[v]) for u, v in arrows} == set(dag.cpdag().directed)


@given(st.integers(0, 2**32 - 1), st.integers(2, 9), st.booleans())
def test_arbitrary_p_values_give_what_one_test_at_a_time_does(seed, count, knows):
    def p_value(x, y, given):
        return (zlib.crc32(bytes([x, y, *given]), seed) * 2654435761 % 2**32 / 2**32) ** 24

    def tried(around, x, y, size):
        sides = sorted(around[x] - {y}), sorted(around[y] - {x})
        return [(p_value(x, y, own), own) for side in sides for own in combinations(side, size)]

    def neighbours(links):
        return [{u for link in links if v in link for u in link} - {v} for v in range(count)]

    known = {(0, 1)} if knows else set()
    links, separators, size = set(combinations(range(count), 2)) - known, {}, 0
    while size < max(map(len, around := neighbours(links))):
        for pair in sorted(links):
            if found := [each for each in tried(around, *pair, size) if each[0] > 0.05]:
                separators[pair] = found[0]
        links, size = links - set(separators), size + 1
    around, colliders = neighbours(links | known), []
    for (x, y), first in separators.items():
        best, given = max([first, *(t for each in range(size) for t in tried(around, x, y, each))])
        colliders += [(-best, x, y, middle) for middle in (around[x] & around[y]) - set(given)]

    def tests(chosen):
        return np.array([p_value(x, y, given) for x, y, *given in chosen.tolist()])

    pattern = learn_pattern(tests, count, 0.05, known=known | {(y, x) for x, y in known})
    assert pattern.links == sorted(links | known)
    assert pattern.arrows == _orient(around, [each[1:] for each in sorted(colliders)])


def test_g_squared_agrees_with_scipy():
    data = pd.DataFrame(np.random.default_rng(0).integers(3, size=(600, 4)))
    tables = [pd.crosstab(part[0], part[1]) for _, part in data.groupby([2, 3])]
    parts = [stats.chi2_contingency(each, correction=False, lambda_=0) for each in tables]
    expected = stats.chi2.sf(sum(p.statistic for p in parts), sum(p.dof for p in parts))
    assert g_squared(prepare_dataset(data))(np.array([[0, 1, 2, 3]])) == pytest.approx([expected])


def test_fisher_z_agrees_with_residuals():
    data = gaussian_table(4, 60, 1)
    design = np.column_stack([data[2], data[3], np.ones(60)])
    residuals = data[[0, 1]] - design @ np.linalg.lstsq(design, data[[0, 1]])[0]
    expected = 2 * stats.norm.sf(abs(np.arctanh(residuals.corr().iloc[0, 1])) * np.sqrt(60 - 5))
    assert fisher_z(prepare_dataset(data))(np.array([[0, 1, 2, 3]])) == pytest.approx([expected])


@pytest.mark.parametrize("seed", range(6))
def test_noisy_results_are_acyclic_and_ignore_column_order(seed):
    data = gaussian_table(15, 60, seed) if seed % 2 else asia(2000, seed)
    found = md.pc(data, alpha=0.2)
    assert found == md.pc(data.iloc[:, ::-1], alpha=0.2)
    assert nx.is_directed_acyclic_graph(nx.DiGraph(found.directed))


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("learning_test", "[A][B|A][C][F][D|A:C][E|B:F]"),
        ("gaussian_test", "[A][B][E][G][C|A:B][D|B][F|A:D:E:G]"),
    ],
)
def test_worked_examples(shared, name, model):
    assert md.pc(shared / "data" / f"{name}.csv") == md.DAG.from_string(model).cpdag()


def test_a_collinear_column_is_linked_to_its_twin():
    data = gaussian_table(4, 200, 0).assign(twin=lambda frame: 1e6 * frame[0])
    assert {"0", "twin"} in map(set, md.pc(data).edges)


def test_mixed_columns_are_refused():
    with pytest.raises(md.InputError, match="'age' is continuous"):
        md.pc(asia(500).assign(age=np.random.default_rng(0).normal(size=500)))


@given(st.integers(0, 2**32))
def test_g_squared_agrees_with_counting_each_stratum(seed):
    rng = np.random.default_rng(seed)
    rows, sizes = rng.integers(30, 300), rng.integers(2, 8, 6)
    table = prepare_dataset(pd.DataFrame(rng.integers(sizes, size=(rows, 6))).astype("category"))
    table = replace(table, weights=rng.random(table.rows) + 0.5)
    chosen = np.array([rng.permutation(6)[: 2 + seed % 5] for _ in range(3)])
    for (x, y, *rest), found in zip(chosen, g_squared(table)(chosen), strict=True):
        columns, statistic, freedom = np.array(table.columns), 0, 0
        strata = np.unique(columns[rest], axis=1, return_inverse=True)[1].ravel() if rest else 0
        for stratum in np.unique(strata):
            own, counts = np.broadcast_to(strata == stratum, table.rows), np.zeros((8, 8))
            np.add.at(counts, (columns[x, own], columns[y, own]), table.weights[own])
            counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
            expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
            statistic += 2 * special.xlogy(counts, counts / expected).sum()
            freedom += (len(counts) - 1) * (counts.shape[1] - 1)
        assert found == pytest.approx(stats.chi2.sf(statistic, freedom) if freedom else 1)


def test_a_hub_that_would_take_too_many_tests_is_cut_short(monkeypatch):
    rng = np.random.default_rng(0)
    hub = rng.normal(size=(3000, 1))
    data = pd.DataFrame(np.hstack([hub, hub + 2 * rng.normal(size=(3000, 12))]))
    whole = md.pc(data, alpha=0.001)
    monkeypatch.setattr("mcmcdag.search.pc._MOST_TESTS", 1000)
    monkeypatch.setattr("mcmcdag.search.pc._MOST_TESTS_A_PAIR", 0)
    short = md.pc(data, alpha=0.001)
    assert "at most 2 variables" in repr(short) and short == md.pc(data, alpha=0.001, max_given=2)
    assert "at most" not in repr(whole) + repr(md.pc(data, alpha=0.001, max_given=5))
