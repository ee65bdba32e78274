import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcmcdag import DAG, InputError
from tests.graph.graphs import dags

AWKWARD = st.text('a.-<>{}[]=;\\" 年', max_size=4) | st.sampled_from(["graph", "dag", "Node"])


@given(dags(names=AWKWARD))
def test_any_printable_name_comes_back(dag):
    again = DAG.from_dagitty(dag.to_dagitty())
    assert again == dag and again.nodes == dag.nodes


def test_the_layout_of_the_website():
    dag = DAG.from_dagitty(
        '\ufeffdag {\r\nbb="-3,-0.5,2,1.2"\r\n"Birth weight" [outcome,pos="1.400,-1.460"]\r\n'
        'Smoking [exposure,pos="-2.2,1.5"]\r\nU [latent]\r\nalone.1 [adjusted]\r\n'
        'Smoking -> "Birth weight" [pos="0.1,0.2"]\r\nU -> Smoking [beta=-0.3]\r\n}\r\n'
    )
    assert dag.nodes == ("Birth weight", "Smoking", "U", "alone.1") and dag.latent == ("U",)
    assert dag.to_dagitty() == (
        'dag {\n"Birth weight"\nSmoking\nU [latent]\nalone.1\n'
        'Smoking -> "Birth weight"\nU -> Smoking\n}\n'
    )


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("dag{a->b<-c;c->d}", "ab cb cd"),
        ("dag { a -> b c -> d }", "ab cd"),
        ("dag { {a b} -> {c ; d} -> e }", "ac ad bc bd ce de"),
        ("dag { a <- {b, c} }", "ba ca"),
        ("dag { a -> { b -> { c } } }", "ab ac bc"),
        ('strict digraph "my model" { graph [bb="0,0,1,1"] a -> b a -> b }', "ab"),
        ("DAG G {}", ""),
    ],
)
def test_chains_and_groups(text, edges):
    assert DAG.from_dagitty(text) == DAG([tuple(edge) for edge in edges.split()])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("dag {\na\na <-> b }", "'a' <-> 'b' in line 3.*latent"),
        ("pdag { a -- b }", "cannot hold the edge"),
        ("dag { a @-> b }", "cannot hold the edge"),
        ("dag { x-ray -> b }", "hyphen"),
        ("mag { a -> b }", "hidden causes"),
        ("dag { a [selected] }", "selected"),
        ("dag { a -> b -> a }", "cycle"),
        ("a -> b", "opening"),
        ("dag { a -> }", "expected a name"),
        ('dag { "a -> b }', "expected a name"),
        ("dag { a [pos=", "the end"),
        ("dag { a } b", "closing brace"),
        ("dag " + "{" * 5000, "levels of braces"),
        (None, "is text"),
    ],
    ids=range(14),
)
def test_what_a_dag_cannot_hold(text, words):
    with pytest.raises(InputError, match=words):
        DAG.from_dagitty(text)


def test_a_name_that_dagitty_cannot_hold():
    with pytest.raises(InputError, match="control character"):
        DAG(nodes=["two\nlines"]).to_dagitty()
