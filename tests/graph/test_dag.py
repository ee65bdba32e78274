import os
import pickle
import subprocess
import sys
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmcdag as md
from tests.graph.graphs import NAMES, dags

STUDENT = md.DAG.from_string("[D][I][G|I:D][L|G][S|I]")


def test_relatives():
    assert STUDENT.edges == (("D", "G"), ("I", "G"), ("G", "L"), ("I", "S"))
    assert STUDENT.parents("G") == ("D", "I")
    assert STUDENT.children("I") == ("G", "S")
    assert STUDENT.ancestors("L") == ("D", "I", "G")
    assert STUDENT.descendants("I") == ("G", "L", "S")
    assert STUDENT.markov_blanket("I") == ("D", "G", "S")
    assert STUDENT.skeleton().has_edge("G", "D")
    assert STUDENT.moral_graph().has_edge("D", "I")
    assert STUDENT.describe().tolist() == [5, 4, 1, 2, 2.0, 1.6]


def test_student_independencies():
    assert STUDENT.d_separated("G", "S", given=["D", "I"])
    assert STUDENT.active_trails("D") == ("G", "L")
    assert STUDENT.active_trails("D", given="L") == ("I", "G", "S")
    assert repr(STUDENT.local_independencies("G")) == "[(G _|_ S | D, I)]"


def test_edits_leave_the_original():
    assert STUDENT.add_edge("S", "L").remove_edge("S", "L") == STUDENT
    assert STUDENT.reverse_edge("I", "S").parents("I") == ("S",)
    assert STUDENT.parents("I") == ()
    with pytest.raises(AttributeError):
        STUDENT.edges = ()


def test_names_are_text():
    assert md.DAG([(0, 1)], nodes=range(3)).parents(1) == ("0",)
    assert md.DAG.from_matrix(np.array([[0, 1], [0, 0]])) == md.DAG([("0", "1")])


def test_isolated_nodes_count_for_equality():
    assert md.DAG([("a", "b")]) != md.DAG([("a", "b")], nodes="abc")


def test_strings_of_other_programs():
    assert md.DAG.from_string(" [M. Work|a]\n [a] ").edges == (("a", "M. Work"),)
    assert md.DAG.from_string("~ G|D:I + L | G + S|I") == STUDENT
    assert md.DAG.from_string("~a:b|c + d") == md.DAG.from_string("[a|c][b|c][c][d]")


@given(dags(names=NAMES))
def test_round_trips(dag):
    shuffled = dag.to_matrix().iloc[::-1]
    copies = [
        md.DAG.from_string(dag.to_string()),
        md.DAG.from_matrix(shuffled),
        md.DAG(dag.to_networkx().edges, nodes=dag.nodes[::-1]),
        pickle.loads(pickle.dumps(dag)),
    ]
    assert {dag, *copies} == {dag}
    order = dag.topological_order()
    assert all(order.index(parent) < order.index(child) for parent, child in dag.edges)


def test_dot_shows_names_as_they_are():
    from xml.etree import ElementTree

    import pygraphviz

    names = ['a"b', "c\\N", "<b>", "&lt;", "x -> y", "年龄", "end\\"]
    dag = md.DAG([(names[0], names[1])], nodes=names)
    svg = pygraphviz.AGraph(string=dag.to_dot()).draw(format="svg", prog="dot")
    assert {text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")} == set(names)


def test_a_pickle_hashes_rightly_in_another_process():
    hash(STUDENT)
    code = (
        "import pickle, sys, mcmcdag as md; dag = pickle.load(sys.stdin.buffer); "
        "assert dag in {md.DAG(dag.edges)}"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    command = [sys.executable, "-c", code]
    subprocess.run(command, input=pickle.dumps(STUDENT), env=environment, check=True)


@given(dags(), st.data())
def test_separation_agrees_with_networkx(dag, data):
    observed = data.draw(st.sets(st.sampled_from(dag.nodes)))
    for x, y in combinations(sorted(set(dag.nodes) - observed), 2):
        expected = nx.is_d_separator(dag.to_networkx(), x, y, observed)
        assert dag.d_separated(x, y, observed) == expected


@given(dags())
def test_stated_independencies_hold(dag):
    pairwise = dag.independencies()
    assert len(pairwise) + len(dag.edges) == len(list(combinations(dag.nodes, 2)))
    assert all(dag.d_separated(*each) for each in pairwise + dag.local_independencies())
    for x, (y,), separator in pairwise:
        assert set(separator) == nx.find_minimal_d_separator(dag.to_networkx(), x, y)
    for node in dag.nodes:
        assert not dag.active_trails(node, dag.markov_blanket(node))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: STUDENT.add_edge("L", "D"), "cycle: 'D' -> 'G' -> 'L' -> 'D'"),
        (lambda: md.DAG([("a", "a")]), "cycle: 'a' -> 'a'"),
        (lambda: md.DAG([("smoke", "lungs")], nodes=["smoke", "lung"]), "Did you mean 'lung'"),
        (lambda: md.DAG(["ab"]), "pair"),
        (lambda: md.DAG("[a][b|a]"), "from_string"),
        (lambda: md.DAG(pd.DataFrame({"from": ["a"], "to": ["b"]})), "pair"),
        (lambda: md.DAG([], nodes=[1, "1"]), "twice"),
        (lambda: md.DAG.from_string("[a][b|a"), r"\[b\|a"),
        (lambda: md.DAG.from_string("[b|a]"), "Unknown node 'a'"),
        (lambda: md.DAG.from_string("~a|."), "Name every node"),
        (lambda: md.DAG.from_matrix(np.zeros((2, 3))), "same names"),
        (lambda: md.DAG.from_matrix([[0, 0.5], [0, 0]]), "only 0 and 1"),
        (lambda: STUDENT.remove_edge("G", "D"), "no edge"),
        (lambda: STUDENT.d_separated("D", "I", given="D"), "two roles"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(md.InputError, match=message):
        call()


def test_sets_give_one_order_in_every_process():
    assert md.DAG({("d", "c"), ("b", "a"), ("f", "e")}).nodes == tuple("badcfe")
    assert md.DAG(nodes=set("fedcba")).nodes == tuple("abcdef")
    with pytest.raises(md.InputError, match="pairs"):
        md.DAG([{"a", "b"}])


def test_a_graph_or_a_table_in_place_of_edges():
    dag = md.DAG([("a", "b")], ["c", "b", "a"])
    assert md.DAG(dag.to_networkx()).nodes == dag.nodes
    assert md.DAG(dag) == md.DAG(pd.DataFrame({"child": ["b"], "parent": ["a"]}), dag.nodes) == dag


def test_nodes_never_relabel_a_labelled_matrix():
    found = md.DAG.from_matrix(STUDENT.to_matrix(), nodes=STUDENT.nodes[::-1])
    assert (found, found.nodes) == (STUDENT, STUDENT.nodes[::-1])


def test_none_means_no_nodes():
    assert STUDENT.d_separated("D", "I", given=None)
    assert STUDENT.cpdag(fixed=None) == STUDENT.cpdag()
