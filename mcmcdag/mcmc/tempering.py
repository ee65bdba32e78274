"""Swaps between neighbouring rungs of a ladder of powers, and the spacing of the rungs.

Two rungs swap their graphs one strongly connected component of their union at a time. Any cycle
lies within one component, whose families all come from one graph, so every mixture is acyclic.
Swapping leaves the union as it was, so each component is accepted on its own ratio,
``exp((b - b') * (gain' - gain))``. A region that has found another mode on a hot rung thus comes
down without waiting for the rest of the graph to be good.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.mcmc.state import Graph, set_family
from mcmcdag.mcmc.target import Target
from mcmcdag.streams import accepts

_UNSEEN = -1
_LOWEST_RATE = 0.15


class Tarjan(NamedTuple):
    """The state of Tarjan's search: five arrays with a place for each node."""

    path: np.ndarray
    tried: np.ndarray
    stack: np.ndarray
    place: np.ndarray
    lowest: np.ndarray


@kernel(inline=True)
def _swap_component(
    target: Target,
    cold: Graph,
    hot: Graph,
    component: np.ndarray,
    gap: float,
    tally: np.ndarray,
    stream: np.ndarray,
) -> None:
    log_ratio = 0.0
    for node in component:
        log_ratio += gap * (target.gains[hot.families[node]] - target.gains[cold.families[node]])
    # Single nodes and equivalent components say nothing of barriers, and would flatter the rate.
    if len(component) > 1 and abs(log_ratio) > 1e-6:
        tally[0] += len(component)
        tally[1] += len(component) * math.exp(min(log_ratio, 0.0))
    if accepts(stream, log_ratio):
        for node in component:
            rising, falling = cold.families[node], hot.families[node]
            if rising != falling:
                set_family(cold, target.parents, node, falling)
                set_family(hot, target.parents, node, rising)


@kernel(inline=True)
def swap_components(
    target: Target,
    cold: Graph,
    hot: Graph,
    gap: float,
    tarjan: Tarjan,
    tally: np.ndarray,
    stream: np.ndarray,
) -> None:
    """Offer each component for a swap between rungs whose powers differ by `gap`.

    `tally` gains the number of nodes offered, and the number expected to be swapped. Afterwards
    ``tarjan.lowest`` labels the components, with numbers from the number of nodes up.
    """
    nodes, width = len(cold.families), target.parents.shape[1]
    for node in range(nodes):
        tarjan.place[node], tarjan.tried[node] = _UNSEEN, 0
    stacked = 0
    for root in range(nodes):
        tarjan.path[0] = root
        depth = 1 if tarjan.place[root] == _UNSEEN else 0
        while depth:
            node = tarjan.path[depth - 1]
            if tarjan.place[node] == _UNSEEN:
                tarjan.stack[stacked] = node
                tarjan.place[node] = tarjan.lowest[node] = stacked
                stacked += 1
            tried = tarjan.tried[node]
            if tried < 2 * width:
                family = cold.families[node] if tried < width else hot.families[node]
                parent = target.parents[family, tried if tried < width else tried - width]
                if parent < 0:
                    tarjan.tried[node] = width if tried < width else 2 * width
                elif tarjan.place[parent] == _UNSEEN:
                    tarjan.path[depth] = parent
                    depth += 1
                else:
                    tarjan.lowest[node] = min(tarjan.lowest[node], tarjan.lowest[parent])
                    tarjan.tried[node] += 1
                continue
            depth -= 1
            if tarjan.lowest[node] == tarjan.place[node]:
                component = tarjan.stack[tarjan.place[node] : stacked]
                stacked = tarjan.place[node]
                for member in component:
                    tarjan.lowest[member] = nodes + node
                _swap_component(target, cold, hot, component, gap, tally, stream)


def respace(ladder: np.ndarray, swap_rates: np.ndarray) -> np.ndarray:
    """Move the rungs so that swaps fail equally often, and none much more often than is useful.

    After Syed, Bouchard-Côté, Deligiannidis and Doucet (2022). A rate is read as a distance
    between normal distributions, which keeps growing where the rate has all but vanished.
    """
    *gaps, widest = (
        -NormalDist().inv_cdf(rate / 2) for rate in [*swap_rates.clip(1e-4, 0.98), _LOWEST_RATE]
    )
    distances = np.cumsum([0.0, *gaps])
    wanted = np.linspace(0, min(distances[-1], widest * len(gaps)), len(ladder))
    return np.exp(np.interp(wanted, distances, np.log(ladder)))
