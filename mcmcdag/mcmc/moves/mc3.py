"""MC3 (Madigan and York 1995): add, delete or reverse one edge.

Pick an ordered pair (i, j). Delete i -> j if it is present, reverse j -> i if that is, and
otherwise add i -> j. The proposal is symmetric, so the ratio is that of the graphs' weights.
"""

import numpy as np

from mcmcdag.jit import kernel, unsigned
from mcmcdag.mcmc.random import accepts, below
from mcmcdag.mcmc.state import (
    Graph,
    Proposal,
    Reach,
    contains,
    has_edge,
    reach_descendants,
    toggle_edge,
)
from mcmcdag.mcmc.target import Target
from mcmcdag.scores.families import toggle_parent


@kernel(inline=True)
def _log_ratio(target: Target, new: int, old: int, power: float) -> float:
    after, before = unsigned(new), unsigned(old)
    gain = target.gains[after] - target.gains[before]
    return power * gain + target.penalties[after] - target.penalties[before]


@kernel(inline=True)
def try_mc3(
    target: Target, graph: Graph, proposal: Proposal, power: float, reach: Reach, stream: np.ndarray
) -> int:
    """Propose and decide. Return how many nodes of `proposal` are to change: none if rejected."""
    nodes = len(graph.families)
    child = below(stream, nodes)
    parent = below(stream, nodes - 1)
    parent += parent >= child
    family = toggle_parent(target.lookup, child, graph.families[child], parent)
    if family < 0:
        return 0
    log_ratio = _log_ratio(target, family, graph.families[child], power)
    reverses = has_edge(graph, child, parent)
    if reverses:
        released = toggle_parent(target.lookup, parent, graph.families[parent], child)
        if released < 0:
            return 0
        log_ratio += _log_ratio(target, released, graph.families[parent], power)
        proposal.order[0, 1], proposal.families[parent] = parent, released
    # The search for a cycle costs more than the ratio, so it comes second.
    if not accepts(stream, log_ratio):
        return 0
    if reverses:
        toggle_edge(graph, child, parent)
    reach_descendants(graph, child, reach, False)
    if reverses:
        toggle_edge(graph, child, parent)
    if contains(reach.reached, parent):
        return 0
    proposal.order[0, 0], proposal.families[child] = child, family
    return 2 if reverses else 1
