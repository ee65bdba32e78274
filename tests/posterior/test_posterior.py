import itertools
import tracemalloc
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcmcdag import DAG, InputError, compare
from tests.posterior.made import from_picks, from_shares, graphs, random_dags, sparse


@st.composite
def runs(draw):
    """A posterior, and its draws as a plain list."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    nodes = list("abcdefg")[: draw(st.integers(2, 7))]
    dags = random_dags(rng, nodes, 12, draw(st.sampled_from([0.2, 0.5, 0.85])))
    picks = rng.integers(12, size=(draw(st.integers(1, 3)), draw(st.integers(1, 20))))
    target = {"intervened": draw(st.lists(st.sampled_from(nodes), max_size=2, unique=True))}
    return from_picks(dags, picks, target=target), [dags[pick] for pick in picks.flat]


@given(runs())
def test_draws_scores_and_edges_match_a_plain_count(run):
    post, dags = run
    assert list(post.dags) == dags
    assert list(post.dags[::-2]) == dags[::-2]
    scores = [-100 * len(dag.nodes) - len(dag.edges) for dag in dags]
    assert post.scores.ravel().tolist() == scores
    assert post.best == dags[np.argmax(scores)]
    mean = sum(dag.to_matrix() for dag in dags) / len(dags)
    assert post.edge_probabilities().equals(mean)
    table = post.edge_table()
    assert list(table) == ["parent", "child", "probability", "mcse", "r_hat", "ess"]
    assert table["probability"].is_monotonic_decreasing
    assert len(table) == np.count_nonzero(mean)
    assert all(mean.loc[row.parent, row.child] == row.probability for row in table.itertuples())


@given(runs())
def test_events_match_networkx(run):
    post, dags = run
    networks = [dag.to_networkx() for dag in dags]
    for a, b in itertools.permutations(post.nodes[:4], 2):
        for event, truth in [
            (post.edge, [g.has_edge(a, b) for g in networks]),
            (post.adjacent, [b in set(nx.all_neighbors(g, a)) for g in networks]),
            (post.path, [nx.has_path(g, a, b) for g in networks]),
            (post.in_blanket, [nx.moral_graph(g).has_edge(a, b) for g in networks]),
        ]:
            assert event(a, b).dtype == bool
            assert np.array_equal(event(a, b), np.reshape(truth, post.scores.shape))


@given(runs())
def test_classes_match_those_of_single_graphs(run):
    post, dags = run
    classes = [dag.cpdag(fixed=post.intervened) for dag in dags]
    compelled = Counter(edge for each in classes for edge in each.directed)
    for link in post.link_table().itertuples():
        assert link.compelled_forward == compelled[link.a, link.b] / len(dags)
        assert link.compelled_backward == compelled[link.b, link.a] / len(dags)
        assert link.probability == pytest.approx(post.adjacent(link.a, link.b).mean())
        assert link.forward >= link.backward
    top = post.top_dags(100, by_class=True)
    found = [dag.cpdag(fixed=post.intervened) for dag in top["dag"]]
    assert dict(zip(found, (top["frequency"] * len(dags)).round(), strict=True)) == Counter(classes)


@given(runs())
def test_top_dags_match_a_plain_count(run):
    post, dags = run
    top = post.top_dags(100)
    assert list(top) == ["dag", "frequency", "score", "edges", "hamming"]
    assert top["frequency"].is_monotonic_decreasing
    assert len(top) == len(set(dags))
    for row in top.itertuples():
        assert row.frequency == dags.count(row.dag) / len(dags)
        assert row.score == -100 * len(post.nodes) - row.edges
        assert row.hamming == compare(row.dag, top["dag"][0]).hamming


@given(runs(), st.sampled_from([0, 0.2, 0.5, 1]))
def test_consensus_is_acyclic_and_has_only_drawn_edges_of_strong_links(run, threshold):
    post, _ = run
    consensus = post.consensus(threshold)
    assert consensus.nodes == post.nodes
    assert nx.is_directed_acyclic_graph(consensus.to_networkx())
    for edge in consensus.edges:
        assert post.edge(*edge).any()
        assert post.adjacent(*edge).mean() >= threshold


def test_the_four_node_graphs_fall_into_185_classes():
    pairs = list(itertools.permutations("abcd", 2))
    orders = [list(itertools.combinations(order, 2)) for order in itertools.permutations("abcd")]
    subsets = {frozenset(s) for o in orders for k in range(7) for s in itertools.combinations(o, k)}
    dags = [DAG([e for e in pairs if e in subset], nodes="abcd") for subset in subsets]
    post = from_picks(dags, [range(543)])
    assert len(post.top_dags(600)) == 543
    assert len(post.top_dags(600, by_class=True)) == 185


def test_an_experiment_tells_the_direction():
    counts = {"ab bc": 3, "ba bc": 2, "ba cb": 1, "ab cb": 4}
    top = from_shares("abc", counts).top_dags(by_class=True)
    assert top["frequency"].tolist() == [0.6, 0.4]
    assert top["hamming"].tolist() == [0, 2]
    top = from_shares("abc", counts, target={"intervened": ["a"]}).top_dags(by_class=True)
    assert top["frequency"].tolist() == [0.4, 0.3, 0.3]


def test_consensus_keeps_a_split_link():
    post = from_shares("abc", {"ab": 45, "ba": 45, "": 10})
    assert post.consensus().edges == (("a", "b"),)
    assert post.consensus(0.95).edges == ()


def test_consensus_breaks_a_cycle_at_its_weakest_edge():
    post = from_shares("abc", {"ab bc": 40, "bc ca": 31, "ca ab": 29})
    assert post.consensus() == graphs("abc", "ab bc")[0]
    post = from_shares("abc", {"ab bc ac": 40, "bc ca": 31, "ca ab": 29})
    assert post.consensus() == graphs("abc", "ab bc ac")[0]


def test_negation_means_absent_and_given_conditions():
    post = from_shares("abc", {"ab": 20, "ab bc": 30, "ab cb": 10, "": 40})
    assert post.probability(post.edge("a", "b") & ~post.edge("b", "c")).value == 0.3
    assert post.probability(post.path("a", "c"), given=post.edge("a", "b")).value == 0.5
    assert float(post.probability([len(dag.edges) == 2 for dag in post.dags])) == 0.4


def test_numbers_name_nodes_as_text():
    post = from_shares("10", {"01": 1})
    assert post.edge(0, 1).all()


def test_changing_a_result_leaves_the_run_alone():
    post = sparse(list("abc"))
    table, scores = post.edge_table(), post.scores
    before = table.copy(), scores.copy()
    table.iloc[0, 2:] = 7
    scores[:] = 0
    assert post.edge_table().equals(before[0])
    assert np.array_equal(post.scores, before[1])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda post: post.edge("smok", "lung"), "Did you mean 'smoke'"),
        (lambda post: post.path("lung", "lung"), "two different nodes"),
        (lambda post: post.probability("smoke -> lung"), "boolean array"),
        (lambda post: post.probability(post.scores), "boolean array"),
        (lambda post: post.probability(post.scores[:, :3] < 0), "same result"),
        (lambda post: post.probability(post.scores < 0, post.scores > 0), "holds in no draw"),
        (lambda post: post.consensus(50), "threshold"),
        (lambda post: post.top_dags(0), "at least 1"),
    ],
)
def test_bad_questions_are_refused(ask, message):
    with pytest.raises(InputError, match=message):
        ask(sparse(["smoke", "lung"]))


def test_500_nodes_need_little_memory_and_a_short_summary():
    sparse(list("abc")).summary()  # Imports and compiling are not part of the measure.
    post = sparse([f"gene{number}" for number in range(500)], draws=4000)
    tracemalloc.start()
    summary = post.summary()
    top = post.top_dags(by_class=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(summary.edges) > 50_000
    assert summary.edges.notna().all(axis=None)
    assert len(top) == 10
    assert len(str(summary).splitlines()) < 60
    assert peak < 200e6
