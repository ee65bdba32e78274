"""Reversals of covered edges, which lead through an equivalence class (Chickering 1995).

An edge i -> j is covered if j's other parents are just those of i. Reversing it closes no cycle,
and a node has at most one such edge into it. Pick a node and reverse that edge. The way back picks
its other end, so the ratio is that of the weights, which is 1 under an equivalent score. A try is
so cheap that a step makes many.
"""

import numpy as np

from mcmcdag.cache.families import toggle_parent
from mcmcdag.jit import kernel, unsigned
from mcmcdag.mcmc.state import Graph, toggle_edge
from mcmcdag.mcmc.target import Target
from mcmcdag.streams import accepts, below

_MOST_TRIES = 128


@kernel(linked=True)
def reverse_covered(target: Target, graph: Graph, power: float, stream: np.ndarray) -> int:
    """Make the tries of one step, and return how many were accepted."""
    families, lookup, accepted = graph.families, target.lookup, 0
    for _ in range(min(len(families), _MOST_TRIES)):
        child = below(stream, len(families))
        old = unsigned(families[child])
        for place in range(target.parents.shape[1]):
            parent = target.parents[old, place]
            if parent < 0:
                break
            above = unsigned(families[unsigned(parent)])
            if lookup.family_keys[old] ^ lookup.family_keys[above] != lookup.node_keys[parent]:
                continue
            smaller = toggle_parent(lookup, child, families[child], parent)
            larger = toggle_parent(lookup, parent, families[parent], child)
            if min(smaller, larger) >= 0:
                gains, penalties = target.gains, target.penalties
                gain = gains[smaller] + gains[larger] - gains[old] - gains[above]
                penalty = penalties[smaller] + penalties[larger] - penalties[old] - penalties[above]
                if accepts(stream, power * gain + penalty):
                    toggle_edge(graph, parent, child)
                    toggle_edge(graph, child, parent)
                    families[child], families[parent] = smaller, larger
                    accepted += 1
            break
    return accepted
