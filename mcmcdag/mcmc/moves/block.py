"""Block moves (after Nikzad and Koivisto's Duetto): new parents for several linked nodes at once.

Grow a block along fixed links, which ignore the current graph, and shuffle it. Redraw each
node's parents in that order. The way back uses the reverse order, which is as likely, so the
ratio is ``redraw``'s.
"""

from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.mcmc.moves.redraw import BACKWARD, FORWARD
from mcmcdag.mcmc.state import Proposal
from mcmcdag.streams import below, shuffle

LARGEST_BLOCK = 6


class Links(NamedTuple):
    """Where blocks begin, and what they grow along. A node is repeated to make it likelier.

    Node v's neighbours are ``neighbours[starts[v]:starts[v + 1]]``.
    """

    seeds: np.ndarray
    starts: np.ndarray
    neighbours: np.ndarray


def link_nodes(parents: np.ndarray, graphs: np.ndarray, focus: np.ndarray) -> Links:
    """Link the nodes that are adjacent in `graphs`, and seed them in proportion to `focus`."""
    nodes = graphs.shape[-1]
    sources = parents[graphs.reshape(-1, nodes)]
    present = sources >= 0
    sources, children = sources[present], np.nonzero(present)[1]
    owners, neighbours = np.concatenate([sources, children]), np.concatenate([children, sources])
    order = np.argsort(owners, kind="stable")
    seeds = np.repeat(np.arange(nodes), np.ceil(8 * focus / focus.mean()).astype(int))
    return Links(seeds, np.searchsorted(owners[order], np.arange(nodes + 1)), neighbours[order])


@kernel(inline=True)
def grow_block(links: Links, block: np.ndarray, wanted: int, stream: np.ndarray) -> int:
    """Put up to `wanted` linked nodes in `block`, and return how many."""
    nodes = len(links.starts) - 1
    block[0], size = links.seeds[below(stream, len(links.seeds))], 1
    for _ in range(wanted * wanted):
        if size == wanted:
            break
        member = block[below(stream, size)]
        start, count = links.starts[member], links.starts[member + 1] - links.starts[member]
        # One ticket more than there are links lets any two nodes meet.
        ticket = below(stream, count + 1)
        node = links.neighbours[start + ticket] if ticket < count else below(stream, nodes)
        fresh = True
        for turn in range(size):
            fresh &= block[turn] != node
        if fresh:
            block[size] = node
            size += 1
    return size


@kernel(inline=True)
def plan_block(links: Links, proposal: Proposal, stream: np.ndarray) -> int:
    """Choose the block, and return its size."""
    order = proposal.order[FORWARD]
    size = grow_block(links, order, 2 + below(stream, LARGEST_BLOCK - 1), stream)
    shuffle(stream, order, 0, size)
    for turn in range(size):
        proposal.order[BACKWARD, size - 1 - turn] = order[turn]
        proposal.required[FORWARD, turn] = proposal.required[BACKWARD, turn] = -1
    return size
