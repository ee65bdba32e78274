"""The independencies that a DAG implies."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import networkx as nx


class Independence(NamedTuple):
    """The statement that `node` is independent of `others` once `given` is known."""

    node: str
    others: tuple[str, ...]
    given: tuple[str, ...]

    def __repr__(self) -> str:
        condition = f" | {', '.join(self.given)}" if self.given else ""
        return f"({self.node} _|_ {', '.join(self.others)}{condition})"


def reachable(graph: nx.DiGraph, sources: Collection[str], given: Collection[str]) -> set[str]:
    """Return the nodes that an active trail joins to `sources` (Shachter's Bayes ball)."""
    import networkx as nx

    # Each state is a node, and whether the ball came to it from a child.
    moves = nx.DiGraph([("start", (node, True)) for node in sources])
    moves.add_node("start")
    for parent, child in graph.edges:
        if parent not in given:
            moves.add_edges_from(((parent, up), (child, False)) for up in (True, False))
        moves.add_edge((child, child not in given), (parent, True))
    return {node for node, _ in nx.descendants(moves, "start")} - {*sources, *given}
