"""How far one graph is from another."""

from dataclasses import dataclass

from mcmcdag.errors import InputError
from mcmcdag.graph.dag import DAG
from mcmcdag.graph.equivalence import CPDAG
from mcmcdag.graph.names import Edge


@dataclass(frozen=True)
class Comparison:
    """The differences between a graph and a reference.

    Attributes
    ----------
    hamming : int
        Node pairs that are joined differently, so that a reversal counts once.
    shd : int
        The same count between the two equivalence classes.
    precision, recall : float
        The edges that agree, direction included, as a share of the graph's and of the
        reference's. A share of no edges is 1.
    skeleton_precision, skeleton_recall : float
        The same, whatever the directions.
    extra, missing, reversed : tuple of (str, str)
        The edges behind `hamming`: only in the graph, only in the reference, and in both but
        directed differently (as the graph has them).
    """

    hamming: int
    shd: int
    precision: float
    recall: float
    skeleton_precision: float
    skeleton_recall: float
    extra: tuple[Edge, ...]
    missing: tuple[Edge, ...]
    reversed: tuple[Edge, ...]


def compare(a: DAG | CPDAG, b: DAG | CPDAG) -> Comparison:
    """Compare a graph with a reference on the same nodes.

    Parameters
    ----------
    a, b : DAG or CPDAG
        The graph and the reference, such as the truth. Where one is an equivalence class, the
        other is taken as its class too.
    """
    for graph in (a, b):
        if not isinstance(graph, DAG | CPDAG):
            raise InputError(
                f"compare takes DAGs or equivalence classes, not {type(graph).__name__}. "
                "See DAG.from_string and DAG.from_matrix."
            )
    if odd := set(a.nodes) ^ set(b.nodes):
        raise InputError(
            f"Only one of the graphs has the node {min(odd)!r}. Give both the same nodes, "
            "as in DAG(edges, nodes=...)."
        )
    classes = [each.cpdag() if isinstance(each, DAG) else each for each in (a, b)]
    both_dags = isinstance(a, DAG) and isinstance(b, DAG)
    found, wanted = map(_links, (a, b) if both_dags else classes)
    extra, missing, turned = _differences(found, wanted)
    linked = len(found) - len(extra)

    def shares(count: int) -> list[float]:
        return [count / len(links) if links else 1.0 for links in (found, wanted)]

    precision, recall = shares(linked - len(turned))
    skeleton_precision, skeleton_recall = shares(linked)
    return Comparison(
        len(extra + missing + turned),
        sum(map(len, _differences(*map(_links, classes)))),
        precision,
        recall,
        skeleton_precision,
        skeleton_recall,
        extra,
        missing,
        turned,
    )


# Each joined pair, with its edge and the end that the arrow points to, if any.
_Links = dict[frozenset[str], tuple[Edge, str | None]]


def _links(graph: DAG | CPDAG) -> _Links:
    undirected = set(graph.undirected if isinstance(graph, CPDAG) else ())
    return {frozenset(e): (e, None if e in undirected else e[1]) for e in graph.edges}


def _differences(found: _Links, wanted: _Links) -> tuple[tuple[Edge, ...], ...]:
    return (
        tuple(edge for pair, (edge, _) in found.items() if pair not in wanted),
        tuple(edge for pair, (edge, _) in wanted.items() if pair not in found),
        tuple(e for pair, (e, head) in found.items() if pair in wanted and wanted[pair][1] != head),
    )
