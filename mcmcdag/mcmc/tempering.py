"""Swaps between neighbouring rungs of a ladder of powers, and the spacing of the rungs.

Two rungs trade their graphs piece by piece. The pieces are the strongly connected components of
the two graphs' union: any cycle lies within one piece, whose families all come from one graph,
so every mixture is acyclic. Trading leaves the union as it was, so each piece is accepted on its
own ratio, ``exp((b - b') * (gain' - gain))``. A region that has found another mode on a hot rung
thus comes down without waiting for the rest of the graph to be good.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.mcmc.random import accepts
from mcmcdag.mcmc.state import Graph, set_family
from mcmcdag.mcmc.target import Target

_UNSEEN = -1
_LOWEST_RATE = 0.15


class Walk(NamedTuple):
    """Room for Tarjan's search: five arrays with a place for each node."""

    path: np.ndarray
    tried: np.ndarray
    stack: np.ndarray
    place: np.ndarray
    lowest: np.ndarray


@kernel(inline=True)
def _trade(
    target: Target,
    cold: Graph,
    hot: Graph,
    piece: np.ndarray,
    gap: float,
    tally: np.ndarray,
    stream: np.ndarray,
) -> None:
    log_ratio = 0.0
    for node in piece:
        log_ratio += gap * (target.gains[hot.families[node]] - target.gains[cold.families[node]])
    # Single nodes and equivalent pieces say nothing of barriers, and would flatter the rate.
    if len(piece) > 1 and abs(log_ratio) > 1e-6:
        tally[0] += len(piece)
        tally[1] += len(piece) * math.exp(min(log_ratio, 0.0))
    if accepts(stream, log_ratio):
        for node in piece:
            rising, falling = cold.families[node], hot.families[node]
            if rising != falling:
                set_family(cold, target.parents, node, falling)
                set_family(hot, target.parents, node, rising)


@kernel(inline=True)
def swap_pieces(
    target: Target,
    cold: Graph,
    hot: Graph,
    gap: float,
    walk: Walk,
    tally: np.ndarray,
    stream: np.ndarray,
) -> None:
    """Offer each piece for trade between rungs whose powers differ by `gap`.

    `tally` gains the number of nodes offered, and the number expected to be traded.
    """
    nodes, width = len(cold.families), target.parents.shape[1]
    for node in range(nodes):
        walk.place[node], walk.tried[node] = _UNSEEN, 0
    height = 0
    for root in range(nodes):
        walk.path[0] = root
        depth = 1 if walk.place[root] == _UNSEEN else 0
        while depth:
            node = walk.path[depth - 1]
            if walk.place[node] == _UNSEEN:
                walk.stack[height] = node
                walk.place[node] = walk.lowest[node] = height
                height += 1
            tried = walk.tried[node]
            if tried < 2 * width:
                family = cold.families[node] if tried < width else hot.families[node]
                parent = target.parents[family, tried if tried < width else tried - width]
                if parent < 0:
                    walk.tried[node] = width if tried < width else 2 * width
                elif walk.place[parent] == _UNSEEN:
                    walk.path[depth] = parent
                    depth += 1
                else:
                    walk.lowest[node] = min(walk.lowest[node], walk.lowest[parent])
                    walk.tried[node] += 1
                continue
            depth -= 1
            if walk.lowest[node] == walk.place[node]:
                piece = walk.stack[walk.place[node] : height]
                height = walk.place[node]
                for member in piece:
                    walk.lowest[member] = nodes
                _trade(target, cold, hot, piece, gap, tally, stream)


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
