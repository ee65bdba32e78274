"""Graphs to test on."""

from itertools import combinations, product

import networkx as nx
from hypothesis import strategies as st

from mcmcdag import DAG

NAMES = st.text(alphabet='ab[]|:\\ "\n+~&<年', max_size=4)


@st.composite
def dags(draw, most=7, names=None):
    names = st.sampled_from("abcdefghij") if names is None else names
    order = draw(st.lists(names, min_size=2, max_size=most, unique=True))
    edges = [pair for pair in combinations(order, 2) if draw(st.booleans())]
    return DAG(edges, nodes=draw(st.permutations(order)))


def orientations(links):
    """Every acyclic way to direct these links."""
    for edges in product(*([(a, b), (b, a)] for a, b in links)):
        if nx.is_directed_acyclic_graph(nx.DiGraph(edges)):
            yield edges


def colliders(edges):
    joined = set(map(frozenset, edges))
    pairs = combinations(sorted(edges), 2)
    return {(a, b, c) for (a, c), (b, d) in pairs if c == d and frozenset((a, b)) not in joined}
