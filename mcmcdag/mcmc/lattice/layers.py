"""The posterior, restricted to the graphs whose layers are listed, summed exactly.

A DAG's first layer is its roots, and each later one is the roots of what is left. So a DAG has just
one sequence of layers, and given it the nodes are independent: each takes its parents from the
earlier layers, at least one from the layer before (Kuipers and Moffa 2017). A layer is named by two
sets, the nodes before it and those up to its end, and any two layers that meet at a set may follow
each other. A few thousand layers thus make up a vast number of sequences.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel, lowest_bit
from mcmcdag.mcmc.lattice.sums import RankedSets, scan_sets


class Layers(NamedTuple):
    """Layers in ascending order, beginning with an empty one that comes before the roots.

    Attributes
    ----------
    before, through : numpy.ndarray
        The nodes in earlier layers, and those together with the layer's own, as bit sets.
    firsts : numpy.ndarray
        The first of the layers that may come next, which stand together.
    starts, chances : numpy.ndarray
        Those layers have the probabilities ``chances[starts[layer] : starts[layer + 1]]``.
    """

    before: np.ndarray
    through: np.ndarray
    firsts: np.ndarray
    starts: np.ndarray
    chances: np.ndarray

    @property
    def bounds(self) -> np.ndarray:
        """The two sets of each layer, as a row."""
        return np.column_stack([self.before, self.through])


class WeighedLayers(NamedTuple):
    """Layers, the chance that a graph has each, and the log of the weight of all their graphs."""

    layers: Layers
    visits: np.ndarray
    log_evidence: float


def no_layers() -> Layers:
    """Return the layers of a run that has none."""
    return _join(np.zeros((0, 2), np.int64))


def weigh_layers(ranked: RankedSets, bounds: np.ndarray) -> WeighedLayers:
    """Join the layers with these `bounds`, which may repeat, and sum over their graphs."""
    layers = _join(bounds)
    log_totals, visits = np.zeros((2, len(layers.before)))
    _weigh(ranked, layers, log_totals, np.zeros(64), visits)
    return WeighedLayers(layers, visits, log_totals[0])


def count_arcs(bounds: np.ndarray) -> int:
    """Count the pairs of these layers in which one may follow the other."""
    return int(_arrange(bounds)[-1][-1])


def _join(bounds: np.ndarray) -> Layers:
    before, through, firsts, starts = _arrange(bounds)
    return Layers(before, through, firsts, starts, np.zeros(starts[-1]))


def _arrange(bounds: np.ndarray) -> tuple[np.ndarray, ...]:
    bounds = np.vstack([[0, 0], bounds])
    bounds = bounds[np.lexsort(bounds.T[::-1])]
    before, through = bounds[np.append(True, (bounds[1:] != bounds[:-1]).any(axis=1))].T.copy()
    firsts = np.searchsorted(before, through).clip(1)
    starts = np.append(0, np.cumsum(np.searchsorted(before, through, "right") - firsts))
    return before, through, firsts, starts


def every_layer(nodes: int) -> np.ndarray:
    """List the bounds of all layers: each node is before a layer, in it, or after it."""
    places, bits = np.indices((3,) * nodes).reshape(nodes, -1).T, 1 << np.arange(nodes)
    return np.column_stack([(places < 1) @ bits, (places < 2) @ bits])[(places == 1).any(axis=1)]


def layers_of(masks: np.ndarray) -> np.ndarray:
    """List the bounds of the layers of many graphs, given each node's parents as a bit set."""
    return layers_by_graph(masks)[0]


def layers_by_graph(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Do as `layers_of`, and also say which graph has each layer."""
    bits, graphs = 1 << np.arange(masks.shape[1]), np.arange(len(masks))
    before, bounds, owners = np.zeros(len(masks), np.int64), [], []
    while len(graphs):
        through = (masks[graphs] & ~before[:, None] == 0) @ bits
        bounds.append(np.column_stack([before, through]))
        owners.append(graphs)
        graphs, before = graphs[through != bits.sum()], through[through != bits.sum()]
    return np.vstack(bounds), np.concatenate(owners)


@kernel(allocates=False)
def _weigh(
    ranked: RankedSets,
    layers: Layers,
    log_totals: np.ndarray,
    log_sums: np.ndarray,
    visits: np.ndarray,
) -> None:
    """Go backwards for the weight of all that can follow each layer, then forwards."""
    before, through, firsts, starts, chances = layers
    everything = (1 << ranked.holders.shape[1]) - 1
    for layer in range(len(before) - 1, -1, -1):
        earlier, scanned = through[layer], 0
        top, total = 0.0 if earlier == everything else -math.inf, 0.0
        for arc in range(starts[layer], starts[layer + 1]):
            following = firsts[layer] + arc - starts[layer]
            members, log_weight = through[following] ^ earlier, log_totals[following]
            while members and log_weight > -math.inf:
                node = lowest_bit(members)
                if not scanned >> node & 1:
                    latest = earlier ^ before[layer]
                    log_sums[node] = scan_sets(ranked, node, earlier, latest, math.inf)[0]
                    scanned |= 1 << node
                log_weight += log_sums[node]
                members &= members - 1
            chances[arc], top = log_weight, max(top, log_weight)
        for arc in range(starts[layer], starts[layer + 1]):
            chances[arc] = math.exp(chances[arc] - top) if top > -math.inf else 0.0
            total += chances[arc]
        total = max(total, 1.0)
        for arc in range(starts[layer], starts[layer + 1]):
            chances[arc] /= total
        log_totals[layer] = top + math.log(total)
    visits[0] = 1.0
    for layer in range(len(before)):
        for arc in range(starts[layer], starts[layer + 1]):
            visits[firsts[layer] + arc - starts[layer]] += visits[layer] * chances[arc]
