from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings

from mcmcdag import DAG, InputError
from tests.graph.graphs import dags


def subsets(nodes):
    return [each for size in range(len(nodes) + 1) for each in combinations(nodes, size)]


def linear_truth(dag):
    """Total effects and the covariance, for slopes that no accident makes cancel."""
    rng, size = np.random.default_rng(0), len(dag.nodes)
    total = np.linalg.inv(
        np.eye(size) - dag.to_matrix().to_numpy() * rng.uniform(0.5, 1.5, (size, size))
    )
    return total, total.T @ total


def regression(dag, covariance, cause, outcome, adjusted):
    """The cause's coefficient, and its variance."""
    y, *x = map(dag.nodes.index, (outcome, cause, *adjusted))
    inverse = np.linalg.inv(covariance[np.ix_(x, x)])
    slopes = inverse @ covariance[x, y]
    return slopes[0], inverse[0, 0] * (covariance[y, y] - slopes @ covariance[x, y])


@settings(max_examples=60)
@given(dags(most=6))
def test_a_set_is_valid_exactly_where_regression_gives_the_effect(dag):
    (total, covariance), (cause, outcome, *rest) = linear_truth(dag), dag.nodes
    variances = {}
    for adjusted in subsets(rest):
        slope, variance = regression(dag, covariance, cause, outcome, adjusted)
        assert dag.adjusts(cause, outcome, adjusted) == (abs(slope - total[0, 1]) < 1e-9)
        if dag.adjusts(cause, outcome, adjusted):
            variances[adjusted] = variance
    for without in subsets(rest[:2]):
        if not any(set(without).isdisjoint(each) for each in variances):
            with pytest.raises(InputError, match="No set is valid"):
                dag.adjustment_set(cause, outcome, without=without)
            continue
        for minimal in (False, True):
            found = dag.adjustment_set(cause, outcome, minimal=minimal, without=without)
            assert found in variances and set(without).isdisjoint(found)
        assert not any(each in variances for each in subsets(found)[:-1])
    if outcome in dag.descendants(cause):
        assert variances[dag.adjustment_set(cause, outcome)] <= min(variances.values()) + 1e-9


def test_every_back_door_set_of_networkx_is_valid_and_no_other_among_non_descendants():
    rng, names = np.random.default_rng(0), [f"v{at}" for at in range(70)]
    dag = DAG([pair for pair in combinations(names, 2) if rng.random() < 0.06], names)
    verdicts = []
    for cause, outcome in permutations(names[58:], 2):
        graph = dag.to_networkx()
        usable = sorted(set(names) - {cause, outcome} - nx.descendants(graph, cause))
        adjusted = {node for node in usable if rng.random() < 0.7}
        graph.remove_edges_from(list(graph.out_edges(cause)))
        verdicts.append(nx.is_d_separator(graph, cause, outcome, adjusted))
        assert dag.adjusts(cause, outcome, adjusted) == verdicts[-1]
    assert 10 < sum(verdicts) < len(verdicts) - 10


def test_latent_nodes_are_avoided():
    dag = DAG([("u", "x"), ("u", "z"), ("z", "y"), ("x", "y")], latent="z")
    assert dag.adjustment_set("x", "y") == ("u",)
    with pytest.raises(InputError, match="without 'z'"):
        dag.add_edge("z", "x").adjustment_set("x", "y")


@pytest.mark.parametrize(
    ("question", "words"),
    [(("x", "x"), "two roles"), (("x", "y", ["y"]), "two roles"), (("x", "y", "w"), "'w'")],
)
def test_bad_questions(question, words):
    with pytest.raises(InputError, match=words):
        DAG([("x", "y")]).adjusts(*question)
