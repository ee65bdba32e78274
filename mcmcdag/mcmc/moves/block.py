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
# So many of the blocks follow the graphs' edges even when others aim at the slow nodes.
_EVEN_SEEDS, _AIMED_SEEDS = 3, 7


class Links(NamedTuple):
    """Where blocks begin, and what they grow along. A node is repeated to make it likelier.

    There are two sets of links, and a block keeps to one. Of n nodes, v is numbered v in the first
    and n + v in the second. Its neighbours are ``neighbours[starts[number]:starts[number + 1]]``.
    """

    seeds: np.ndarray
    starts: np.ndarray
    neighbours: np.ndarray


def link_nodes(
    parents: np.ndarray, graphs: np.ndarray, focus: np.ndarray, partners: np.ndarray
) -> Links:
    """Link the nodes that are adjacent in `graphs`, and also each node to its row of `partners`.

    Blocks on the first links begin anywhere, and those on the second in proportion to `focus`.
    """
    nodes, width = partners.shape
    sources = parents[graphs.reshape(-1, nodes)]
    present = sources >= 0
    sources, children = sources[present], np.nonzero(present)[1]
    owners = np.concatenate([sources, children, np.repeat(nodes + np.arange(nodes), width)])
    neighbours = np.concatenate([children, sources, partners.ravel()])
    order = np.argsort(owners, kind="stable")
    aimed = np.round(_AIMED_SEEDS * focus / focus.mean()).astype(int) * (width > 0)
    seeds = np.repeat(np.arange(2 * nodes), np.append(np.full(nodes, _EVEN_SEEDS), aimed))
    return Links(seeds, np.searchsorted(owners[order], np.arange(2 * nodes + 1)), neighbours[order])


@kernel(inline=True)
def grow_block(links: Links, block: np.ndarray, wanted: int, stream: np.ndarray) -> int:
    """Put up to `wanted` linked nodes in `block`, and return how many."""
    nodes, seed = len(links.starts) >> 1, links.seeds[below(stream, len(links.seeds))]
    shift = nodes if seed >= nodes else 0
    block[0], size = seed - shift, 1
    for _ in range(wanted * wanted):
        if size == wanted:
            break
        member = shift + block[below(stream, size)]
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
