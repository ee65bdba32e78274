import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmcdag as md
from tests.graph.graphs import colliders, dags, orientations

read = md.DAG.from_string


@settings(max_examples=150)
@given(dags(most=6), st.data())
def test_a_class_directs_the_edges_that_all_members_share(dag, data):
    dag = md.DAG(dag.edges[:8], dag.nodes)
    fixed = data.draw(st.sets(st.sampled_from(dag.nodes), max_size=2))
    touched = {edge for edge in dag.edges if fixed & set(edge)}
    found, members = dag.cpdag(fixed=fixed), []
    for edges in orientations(dag.edges):
        member = colliders(edges) == colliders(dag.edges) and touched <= set(edges)
        assert (found in {md.DAG(edges, dag.nodes[::-1]).cpdag(fixed=fixed)}) == member
        members += [set(edges)] * member
    assert set(found.directed) == set.intersection(*members)
    assert len(found.edges) == len(dag.edges)


def test_a_long_chain_is_directed_from_an_experiment_on():
    chain = md.DAG([(node, node + 1) for node in range(499)])
    assert len(chain.cpdag().undirected) == 499
    assert len(chain.cpdag(fixed=[100]).undirected) == 99


def test_a_class_is_readable():
    found = read("[a][b|a][c][d|b:c][e]").cpdag()
    assert repr(found) == "CPDAG(b -> d, c -> d, a -- b, e)"
    assert found.to_matrix().sum().to_dict() == {"a": 1, "b": 1, "c": 0, "d": 2, "e": 0}
    assert '"a" -> "b" [dir=none]' in found.to_dot()


def test_compare_counts_each_pair_once():
    result = md.compare(read("[a|b][b][c|b][d|a][e]"), read("[a][b|a][c|b][d|c][e|d]"))
    assert (result.hamming, result.shd) == (4, 3)
    assert (result.precision, result.recall) == (1 / 3, 1 / 4)
    assert (result.skeleton_precision, result.skeleton_recall) == (2 / 3, 2 / 4)
    assert (result.extra, result.reversed) == ((("a", "d"),), (("b", "a"),))
    assert result.missing == (("c", "d"), ("d", "e"))


def test_compare_takes_classes():
    chain, collider = read("[a][b|a][c|b]"), read("[a][b|a:c][c]")
    assert (md.compare(chain, collider).hamming, md.compare(chain, collider).shd) == (1, 2)
    same = md.compare(chain.cpdag(), read("[c][b|c][a|b]"))
    assert (same.hamming, same.shd, same.precision) == (0, 0, 1)


def test_compare_needs_the_same_nodes():
    with pytest.raises(md.InputError, match="'c'"):
        md.compare(read("[a][b]"), read("[a][b][c]"))
