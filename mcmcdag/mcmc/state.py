"""One graph as a chain holds it, with bit sets of as many 64-bit words as the nodes need."""

from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel, lowest_bit, unsigned


class Graph(NamedTuple):
    """A family row for each node, each node's children as a bit set, and the number of edges.

    Within a move, `children` runs ahead of `families`, which changes only on acceptance.
    """

    families: np.ndarray
    children: np.ndarray
    edges: np.ndarray


class Proposal(NamedTuple):
    """The nodes that a move changes, and the families that it offers them.

    Row 0 of `order` lists the nodes as they are redrawn, and of `required` the parent that
    each must take, or -1. Row 1 says the same of the move that would undo it. `families` is
    indexed by node.
    """

    order: np.ndarray
    required: np.ndarray
    families: np.ndarray


class Reach(NamedTuple):
    """The nodes that a search has reached: as a bit set, and in the order found."""

    reached: np.ndarray
    found: np.ndarray


@kernel(inline=True)
def _bit(node: int) -> np.int64:
    """Return the node's bit within its word, which has 64 bits without the compiler too."""
    return np.int64(1) << (node & 63)


@kernel(inline=True)
def contains(bits: np.ndarray, node: int) -> bool:
    """Say whether a bit set holds `node`."""
    return (bits[unsigned(node >> 6)] >> (node & 63)) & 1 != 0


@kernel(inline=True)
def has_edge(graph: Graph, parent: int, child: int) -> bool:
    """Say whether `graph` has this edge."""
    return (graph.children[unsigned(parent), unsigned(child >> 6)] >> (child & 63)) & 1 != 0


@kernel(inline=True)
def toggle_edge(graph: Graph, parent: int, child: int) -> None:
    """Add this edge to the children's bit sets if it is absent, or else remove it."""
    graph.children[unsigned(parent), unsigned(child >> 6)] ^= _bit(child)


@kernel(inline=True)
def toggle_family(graph: Graph, parents: np.ndarray, node: int, family: int, kept: int) -> int:
    """Toggle the edges of a family, but for that from `kept`. Return the family's size."""
    for place in range(parents.shape[1]):
        parent = parents[unsigned(family), place]
        if parent < 0:
            return place
        if parent != kept:
            toggle_edge(graph, parent, node)
    return parents.shape[1]


@kernel(inline=True)
def set_family(graph: Graph, parents: np.ndarray, node: int, family: int) -> None:
    """Give `node` another family."""
    graph.edges[0] -= toggle_family(graph, parents, node, graph.families[node], -1)
    graph.edges[0] += toggle_family(graph, parents, node, family, -1)
    graph.families[node] = family


@kernel(inline=True)
def reach_descendants(graph: Graph, node: int, reach: Reach, extend: bool) -> None:
    """Set ``reach.reached`` to `node` and its descendants, or `extend` it with them."""
    # Taken from `children`, so that the compiler knows the length of its rows in the first case.
    words = graph.children.shape[1]
    if words == 1:
        pending = _bit(node)
        reached = pending | (reach.reached[0] if extend else 0)
        while pending:
            fresh = graph.children[unsigned(lowest_bit(pending)), 0] & ~reached
            reached |= fresh
            pending = (pending & (pending - 1)) | fresh
        reach.reached[0] = reached
        return
    for word in range(0 if extend else words):
        reach.reached[word] = 0
    reach.reached[node >> 6] |= _bit(node)
    reach.found[0], first, count = node, 0, 1
    # A whole generation at a time, since its rows can be read without waiting for each other.
    while first < count:
        stop = count
        for word in range(words):
            fresh = 0
            for place in range(first, stop):
                fresh |= graph.children[unsigned(reach.found[unsigned(place)]), unsigned(word)]
            fresh &= ~reach.reached[unsigned(word)]
            reach.reached[unsigned(word)] |= fresh
            while fresh:
                reach.found[unsigned(count)] = 64 * word + lowest_bit(fresh)
                count += 1
                fresh &= fresh - 1
        first = stop
