"""The independencies that a DAG implies."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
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


def minimal_separators(
    parents: Mapping[int, Sequence[int]],
) -> Iterator[tuple[int, int, list[int]]]:
    """Yield each pair without an edge, and a set that separates it and has none to spare.

    `parents` numbers the nodes from 0, and lists them with parents first. In the moral graph of the
    pair's ancestors, the set is those neighbours of one that the other reaches without passing
    through any (Tian, Paz and Pearl 1998). Sets of nodes are the bits of an integer.
    """
    families, ancestors = [0] * len(parents), [0] * len(parents)
    children: list[list[int]] = [[] for _ in parents]
    for node, own in parents.items():
        families[node] = ancestors[node] = 1 << node
        for parent in own:
            families[node] |= 1 << parent
            ancestors[node] |= ancestors[parent]
            children[parent].append(node)

    def neighbours(node: int, among: int) -> int:
        found = families[node]
        for child in children[node]:
            if among >> child & 1:
                found |= families[child]
        return found

    for x, y in combinations(range(len(parents)), 2):
        if x in parents[y] or y in parents[x]:
            continue
        among = ancestors[x] | ancestors[y]
        near = neighbours(x, among) & ~(1 << x)
        seen = waiting = 1 << y if ancestors[x] & ancestors[y] else 0
        while waiting and near & ~seen:
            node = waiting.bit_length() - 1
            new = neighbours(node, among) & ~seen
            seen, waiting = seen | new, waiting & ~(1 << node) | new & ~near
        yield x, y, _members(near & seen)


def _members(bits: int) -> list[int]:
    members = []
    while bits:
        members.append((bits & -bits).bit_length() - 1)
        bits &= bits - 1
    return members
