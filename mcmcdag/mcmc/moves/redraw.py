"""What every move but MC3 shares: strip some nodes, and redraw their parents in turn.

Each node draws from the sets that close no cycle in the graph built so far, with normaliser
``F``. The way back strips the same nodes and restores their old sets, with normalisers ``B``.
The families' own weights cancel, which leaves the ratio ``prod(F) / prod(B)``. Each ``B`` is at
least the old set's weight, so a poor proposal can be refused without finding the way back.
"""

import math

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.mcmc.state import Graph, Proposal, Reach, reach_descendants, toggle_family
from mcmcdag.mcmc.sums import Scan, draw_family, envelope
from mcmcdag.mcmc.target import Target

FORWARD, BACKWARD = 0, 1


@kernel(inline=True)
def toggle_families(
    graph: Graph, parents: np.ndarray, nodes: np.ndarray, count: int, rows: np.ndarray, hub: int
) -> None:
    """Strip or restore the families in `rows` of the first `count` nodes, but edges from `hub`."""
    for turn in range(count):
        toggle_family(graph, parents, nodes[turn], rows[nodes[turn]], hub)


@kernel(inline=True)
def reaches(log_ratio: float, level: float) -> bool:
    """Decide a move, whose ratio must reach a `level` that was drawn evenly from (0, 1]."""
    return log_ratio > -math.inf and log_ratio >= math.log(level)


@kernel(inline=True)
def redraw(
    target: Target,
    graph: Graph,
    proposal: Proposal,
    size: int,
    hub: int,
    ordered: bool,
    power: float,
    level: float,
    most_added: float,
    reach: Reach,
    scan: Scan,
    stream: np.ndarray,
) -> float:
    """Fill ``proposal.families`` for the first `size` nodes, and return the log ratio.

    Edges from `hub`, unless it is -1, are not stripped. If `ordered`, no node may rest on one
    redrawn before it. The graph is left as it was. A proposal that fails or changes nothing gives
    minus infinity. So does one that is sure not to reach `level`, though the move's other terms
    should add `most_added` to its log ratio.
    """
    parents, nodes = target.parents, proposal.order[FORWARD]
    toggle_families(graph, parents, nodes, size, graph.families, hub)
    log_ratio, product, old_weight, changed = 0.0, 1.0, 0.0, False
    for direction in range(2):
        done = 0
        while done < size:
            node, required = proposal.order[direction, done], proposal.required[direction, done]
            reach_descendants(graph, node, reach, ordered and done > 0)
            found = envelope(target.lists, node, required, reach.reached, power, scan)
            family = graph.families[node]
            if direction == FORWARD:
                old_weight += power * target.gains[family] + target.penalties[family]
                if found.read == 0:
                    break
                family = draw_family(
                    target.lists, parents, found, reach.reached, power, scan, stream
                )
                if family < 0:
                    break
                proposal.families[node] = family
                changed |= family != graph.families[node]
            # Most proposals change nothing, so the logarithm waits while the product is in range.
            log_ratio += (1 - 2 * direction) * power * found.top
            product *= 1 / found.total if direction == BACKWARD else found.total
            if not 1e-200 < product < 1e200:
                log_ratio, product = log_ratio + math.log(product), 1.0
            toggle_family(graph, parents, node, family, hub)
            done += 1
        if direction == FORWARD:
            if done == size and not changed:
                return -math.inf
            toggle_families(graph, parents, nodes, done, proposal.families, hub)
            least = math.log(level) - most_added
            if done < size or log_ratio + math.log(product) < least + old_weight:
                toggle_families(graph, parents, nodes, size, graph.families, hub)
                return -math.inf
    return log_ratio + math.log(product)
