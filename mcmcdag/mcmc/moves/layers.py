"""Layer moves: a whole new graph, drawn without regard to the present one.

`mcmcdag.mcmc.lattice.layers` sums the posterior exactly over a fixed set of graphs: those with
listed layers, and no parent set too light to count. A graph in that set is replaced by a draw from
the posterior within it, and any other graph stays. This is a Gibbs step, so there is no ratio.
"""

import math

import numpy as np

from mcmcdag.jit import kernel, lowest_bit
from mcmcdag.mcmc.lattice.layers import Layers
from mcmcdag.mcmc.lattice.sums import RankedSets, draw_set, scan_sets
from mcmcdag.mcmc.state import Proposal
from mcmcdag.streams import uniform


@kernel(allocates=False)
def try_layers(
    ranked: RankedSets, layers: Layers, families: np.ndarray, proposal: Proposal, stream: np.ndarray
) -> int:
    """Fill `proposal`, and return how many of its nodes are to change."""
    if not len(layers.chances) or not _is_listed(ranked, layers, families):
        return 0
    layer = size = 0
    while layers.starts[layer] < layers.starts[layer + 1]:
        earlier, latest = layers.through[layer], layers.through[layer] ^ layers.before[layer]
        layer = _draw_next(layers, layer, stream)
        members = layers.through[layer] ^ earlier
        while members:
            node = lowest_bit(members)
            log_sum = scan_sets(ranked, node, earlier, latest, math.inf)[0]
            proposal.families[node] = draw_set(ranked, node, earlier, latest, log_sum, stream)
            proposal.order[0, size] = node
            size += proposal.families[node] != families[node]
            members &= members - 1
    return size


@kernel(inline=True)
def _draw_next(layers: Layers, layer: int, stream: np.ndarray) -> int:
    level, drawn = uniform(stream), -1
    for arc in range(layers.starts[layer], layers.starts[layer + 1]):
        if layers.chances[arc] > 0:
            drawn = arc
            level -= layers.chances[arc]
            if level < 0:
                break
    return layers.firsts[layer] + drawn - layers.starts[layer]


@kernel(inline=True)
def _is_listed(ranked: RankedSets, layers: Layers, families: np.ndarray) -> bool:
    """Say whether the move could draw this graph."""
    layer = 0
    while layers.through[layer] != (1 << len(families)) - 1:
        earlier, latest = layers.through[layer], layers.through[layer] ^ layers.before[layer]
        through = 0
        for node in range(len(families)):
            through |= int(ranked.masks[families[node]] & ~earlier == 0) << node
        first = layers.firsts[layer]
        stop = first + layers.starts[layer + 1] - layers.starts[layer]
        layer = first
        while layer < stop and layers.through[layer] != through:
            layer += 1
        if layer == stop:
            return False
        members = through ^ earlier
        while members:
            node = lowest_bit(members)
            floor = scan_sets(ranked, node, earlier, latest, -math.inf)[1]
            if ranked.own_weights[families[node]] < floor:
                return False
            members &= members - 1
    return True
