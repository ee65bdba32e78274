import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import stats

import mcmcdag as md
from mcmcdag.data.prepare import prepare_dataset
from mcmcdag.datasets import asia
from mcmcdag.search.independence import fisher_z, g_squared
from mcmcdag.search.pc import learn_pattern
from tests.graph.graphs import dags
from tests.search.naive import gaussian_table


@given(dags())
def test_perfect_tests_give_the_true_class(dag):
    names = dag.nodes

    def oracle(x, y, given):
        return float(dag.d_separated(names[x], names[y], [names[each] for each in given]))

    links, arrows = learn_pattern(oracle, len(names), 0.05)
    assert {frozenset((names[u], names[v])) for u, v in links} == set(map(frozenset, dag.edges))
    assert {(names[u], names[v]) for u, v in arrows} == set(dag.cpdag().directed)


def test_g_squared_agrees_with_scipy():
    data = pd.DataFrame(np.random.default_rng(0).integers(3, size=(600, 4)))
    tables = [pd.crosstab(part[0], part[1]) for _, part in data.groupby([2, 3])]
    parts = [stats.chi2_contingency(each, correction=False, lambda_=0) for each in tables]
    expected = stats.chi2.sf(sum(p.statistic for p in parts), sum(p.dof for p in parts))
    assert g_squared(prepare_dataset(data))(0, 1, (2, 3)) == pytest.approx(expected)


def test_fisher_z_agrees_with_residuals():
    data = gaussian_table(4, 60, 1)
    design = np.column_stack([data[2], data[3], np.ones(60)])
    residuals = data[[0, 1]] - design @ np.linalg.lstsq(design, data[[0, 1]])[0]
    expected = 2 * stats.norm.sf(abs(np.arctanh(residuals.corr().iloc[0, 1])) * np.sqrt(60 - 5))
    assert fisher_z(prepare_dataset(data))(0, 1, (2, 3)) == pytest.approx(expected)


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
