"""REV (Grzegorczyk and Husmeier 2008): reverse an edge, with new parents for both its ends.

Pick one of the m edges, i -> j. Redraw i's parents so that they include j, then j's. The way
back picks j -> i among the m' edges of the new graph, so the ratio is ``redraw``'s times m / m'.
"""

import math

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.mcmc.moves.redraw import BACKWARD, FORWARD
from mcmcdag.mcmc.state import Graph, Proposal
from mcmcdag.streams import below


@kernel(inline=True)
def plan_rev(parents: np.ndarray, graph: Graph, proposal: Proposal, stream: np.ndarray) -> int:
    """Choose the edge, and return the number of nodes to redraw."""
    if graph.edges[0] == 0:
        return 0
    parent = child = -1
    while parent < 0:
        child = below(stream, len(graph.families))
        parent = parents[graph.families[child], below(stream, parents.shape[1])]
    order, required = proposal.order, proposal.required
    order[FORWARD, 0] = order[BACKWARD, 1] = required[BACKWARD, 0] = parent
    order[FORWARD, 1] = order[BACKWARD, 0] = required[FORWARD, 0] = child
    required[FORWARD, 1] = required[BACKWARD, 1] = -1
    return 2


@kernel(inline=True)
def log_edge_ratio(parents: np.ndarray, graph: Graph, proposal: Proposal) -> float:
    """Return log(m / m')."""
    edges = graph.edges[0]
    for turn in range(2):
        node = proposal.order[FORWARD, turn]
        for place in range(parents.shape[1]):
            edges += int(parents[proposal.families[node], place] >= 0)
            edges -= int(parents[graph.families[node], place] >= 0)
    return math.log(graph.edges[0] / edges)
