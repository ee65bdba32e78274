"""MBR (Su and Borsuk 2016): resample a node's Markov blanket, keeping its children.

Pick a node i. Redraw its parents, then those of each child in a random order, every child
keeping i. The way back uses the same order, so the ratio is ``redraw``'s. The new parents of i
may overlap the old ones, which leaves a node with a retained parent free to move.
"""

import numpy as np

from mcmcdag.jit import kernel, lowest_bit
from mcmcdag.mcmc.moves.redraw import BACKWARD, FORWARD
from mcmcdag.mcmc.state import Graph, Proposal
from mcmcdag.streams import below, shuffle


@kernel(inline=True)
def plan_mbr(graph: Graph, proposal: Proposal, stream: np.ndarray) -> int:
    """Choose the node, which comes first, and return the number of nodes to redraw."""
    order = proposal.order[FORWARD]
    hub = order[0] = below(stream, len(graph.families))
    size = 1
    for word in range(graph.children.shape[1]):
        children = graph.children[hub, word]
        while children:
            order[size] = 64 * word + lowest_bit(children)
            children &= children - 1
            size += 1
    shuffle(stream, order, 1, size)
    for turn in range(size):
        proposal.order[BACKWARD, turn] = order[turn]
        proposal.required[FORWARD, turn] = proposal.required[BACKWARD, turn] = hub if turn else -1
    return size
