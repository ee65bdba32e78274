"""Which links bear on an effect, and might as well point the other way."""

import numpy as np

from mcmcdag.graph.equivalence import label_edges
from mcmcdag.graph.stack import GraphStack

# A link counts if it bears on the effect in this share of the graphs.
_BEARS = 0.25
# Its direction is open if this share of the graphs that have it turn it round.
_TURNED = 0.1


def open_links(
    parents: np.ndarray, cause: int, outcome: int, intervened: np.ndarray | None
) -> list[tuple[int, int]]:
    """List the links of open direction on which an effect rests, those at the cause first.

    Parameters
    ----------
    parents : numpy.ndarray
        Graph by node by slot, padded with -1.
    cause, outcome : int
    intervened : numpy.ndarray or None
        Marks the nodes that were set by experiment. A link is then also open if most graphs have
        an equivalent one that turns it round. None where constraints may rule that one out.
    """
    graphs = GraphStack.of(parents)
    count, nodes = graphs.shape
    start, end = graphs.marked(cause), graphs.marked(outcome)
    # A neighbour of the cause that leads to the outcome is a confounder or else a mediator.
    leading = graphs.without(start).ancestors(end)
    bears = graphs.between(start, leading) | graphs.between(leading, start)
    for first, last in ((start, end), (end, start)):
        on_path = graphs.descendants(first) & graphs.ancestors(last)
        bears |= graphs.between(on_path, on_path)
    tails, heads = graphs.tails % nodes, graphs.heads % nodes
    links, labels = np.unique(
        np.minimum(tails, heads) * nodes + np.maximum(tails, heads), return_inverse=True
    )
    present, forward = np.bincount(labels), np.bincount(labels, tails < heads)
    is_open = np.minimum(forward, present - forward) >= _TURNED * present
    if intervened is not None:
        is_open |= np.bincount(labels, label_edges(parents, intervened)[-1]) < present / 2
    chosen = links[is_open & (np.bincount(labels, bears) >= _BEARS * count)].tolist()
    return sorted((divmod(link, nodes) for link in chosen), key=lambda link: cause not in link)
