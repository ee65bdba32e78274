"""Finding the layers of the likely graphs, in every mode.

Pilot chains over orders seed a lattice of node sets, which is grown by its neighbours. Graphs are
drawn from it. Their layers, and those of the chains' own graphs, are weighed exactly, and the
likely ones are kept. A poor search makes layer moves rare, but they still keep the posterior.
"""

import logging

import numpy as np
import pandas as pd

from mcmcdag.cache.pilot import run_chains
from mcmcdag.cache.ranking import rank_families
from mcmcdag.deadline import check_time
from mcmcdag.mcmc.lattice.layers import (
    Layers,
    count_arcs,
    every_layer,
    layers_by_graph,
    layers_of,
    weigh_layers,
)
from mcmcdag.mcmc.lattice.orders import Lattice, WeighedLattice, build_lattice, draw_orders
from mcmcdag.mcmc.lattice.sums import RankedSets, draw_sets
from mcmcdag.sampling.problem import Problem

logger = logging.getLogger(__name__)

# With so few nodes, every layer is listed.
_FEW_NODES = 9
# The first searches of a run grow lattices of these sizes. Later ones only follow the chains.
_LATTICE_SETS = (512, 2048, 4096)
_SETS_A_CYCLE, _ORDERS_A_SET, _GRAPHS_AN_ORDER, _LAYERS_A_SET = 512, 2, 5, 48
# Late searches draw up to this many times more beside the chains' graphs.
_MOST_EFFORT = 3
# Arcs can grow as the square of the layers, so fewer graphs are used if there would be more.
_ARCS_A_LAYER = 20
# Pilot chains cool again and again, to come upon many modes.
_PILOTS, _CYCLE = 4, np.geomspace(8, 1, 16)
# The lattice is grown until a round adds less than this to the log evidence, or until
# so many arcs have been weighed for each set that it keeps.
_LEAST_GAIN, _ARCS_A_SET = 0.3, 300
# So many of the chains' graphs seed the lattice.
_SEEDS = 200
_NEGLIGIBLE = 1e-9


def search_layers(
    problem: Problem, known: Layers, graphs: np.ndarray, searches: int, rng: np.random.Generator
) -> Layers:
    """Return the likely layers, among those `known`, those of `graphs`, and new ones."""
    ranked, size = problem.target.ranked, _LATTICE_SETS[min(searches, len(_LATTICE_SETS) - 1)]
    if len(problem.nodes) <= _FEW_NODES:
        return known if searches else weigh_layers(ranked, every_layer(len(problem.nodes))).layers
    count, seeds = _ORDERS_A_SET * size, ranked.masks[graphs[:: len(graphs) // _SEEDS + 1]]
    found, most = [graphs], _LAYERS_A_SET * size
    if searches < len(_LATTICE_SETS):
        orders = draw_orders(_grown_lattice(problem, seeds, size, rng), count, rng)
        found.append(_graphs_along(ranked, orders, rng))
    if searches:
        # A chain stays long in a mode that the layers miss, so graphs near its own fill the gap.
        masks = ranked.masks[graphs]
        weights = _unlisted_layers(known, masks) ** 2 + 0.01
        more = count * min(max(searches - 1, 1), _MOST_EFFORT)
        orders = _random_orders(rng.choice(masks, more, p=weights / weights.sum()), rng)
        found.append(_graphs_along(ranked, orders, rng))
    check_time()
    drawn = ranked.masks[np.vstack(found)]
    while True:
        bounds = np.vstack([known.bounds, layers_of(drawn)])
        bounds = pd.DataFrame(bounds).drop_duplicates().to_numpy()
        if len(drawn) == 1 or count_arcs(bounds) <= _ARCS_A_LAYER * most:
            break
        drawn = drawn[::3]
    layers, visits, _ = weigh_layers(ranked, bounds)
    check_time()
    # A chain that keeps meeting the same few layers of an unlikely mode can leave by them.
    bounds = np.vstack([layers.bounds[_likeliest(visits, most)], layers_of(seeds)])
    layers, _, log_evidence = weigh_layers(ranked, bounds)
    logger.info("Listed %d layers, of log evidence %.2f.", len(layers.before), log_evidence)
    return layers


def _unlisted_layers(known: Layers, masks: np.ndarray) -> np.ndarray:
    """Count the layers of each graph that are not `known`."""
    bounds, graphs = layers_by_graph(masks)
    unlisted = ~pd.MultiIndex.from_arrays(bounds.T).isin(pd.MultiIndex.from_arrays(known.bounds.T))
    return np.bincount(graphs, unlisted, len(masks))


def _grown_lattice(
    problem: Problem, seeds: np.ndarray, size: int, rng: np.random.Generator
) -> WeighedLattice:
    ranked, bits = problem.target.ranked, 1 << np.arange(len(problem.nodes))
    if 2 ** len(bits) <= 16 * size:
        return build_lattice(ranked, np.arange(2 ** len(bits)))
    pilots = _pilot_orders(problem, 1 + size // _SETS_A_CYCLE, rng)
    prefixes = np.cumsum(bits[np.vstack([_random_orders(seeds, rng), pilots])], axis=1)
    weighed = build_lattice(ranked, np.union1d(prefixes, [0]))
    arcs = 0
    while arcs < _ARCS_A_SET * size:
        check_time()
        lattice, visits, log_evidence = weighed
        likely = lattice.sets[np.union1d(_likeliest(visits, size), _likeliest_path(lattice))]
        weighed = build_lattice(ranked, np.union1d(likely, likely[:, None] ^ bits))
        arcs += len(weighed.lattice.nodes)
        if weighed.log_evidence < log_evidence + _LEAST_GAIN:
            break
    return weighed


def _likeliest(visits: np.ndarray, most: int) -> np.ndarray:
    heaviest = np.argsort(-visits, kind="stable")[:most]
    return heaviest[visits[heaviest] > _NEGLIGIBLE]


def _likeliest_path(lattice: Lattice) -> list[int]:
    path = [len(lattice.sets) - 1]
    while path[-1]:
        arcs = slice(*lattice.starts[path[-1] : path[-1] + 2])
        path.append(lattice.rests[arcs][lattice.chances[arcs].argmax()])
    return path


def _random_orders(masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Order each graph's nodes, taking at each turn any one whose parents are placed."""
    bits, orders = 1 << np.arange(masks.shape[1]), np.empty(masks.shape, np.int64)
    placed, priorities = np.zeros((len(masks), 1), np.int64), 1 + rng.random(masks.shape)
    for turn in range(len(bits)):
        ready = (masks & ~placed == 0) & (bits & placed == 0)
        orders[:, turn] = (ready * priorities).argmax(axis=1)
        placed |= bits[orders[:, turn], None]
    return orders


def _graphs_along(ranked: RankedSets, orders: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    graphs = np.empty((len(orders), _GRAPHS_AN_ORDER, orders.shape[1]), np.int32)
    predecessors = np.empty_like(orders)
    np.put_along_axis(predecessors, orders, np.cumsum(1 << orders, axis=1) - (1 << orders), axis=1)
    draw_sets(ranked, predecessors, graphs, rng.bit_generator.random_raw(1))
    return graphs.reshape(-1, orders.shape[1])


def _pilot_orders(problem: Problem, cycles: int, rng: np.random.Generator) -> np.ndarray:
    target, temperatures = problem.target, np.tile(_CYCLE, cycles)
    ranking = rank_families(problem.families, target.gains, np.flatnonzero(target.penalties == 0))
    starts = np.array([rng.permutation(len(problem.nodes)) for _ in range(_PILOTS)])
    drawn = run_chains(ranking, starts, temperatures, len(temperatures), rng)
    return np.argsort(drawn.places, axis=1)
