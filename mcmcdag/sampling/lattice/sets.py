"""Making, choosing and growing the sets of a lattice, each of which holds its nodes as bits."""

import numpy as np

from mcmcdag.mcmc.lattice.orders import WeighedLattice, build_lattice
from mcmcdag.mcmc.lattice.sums import RankedSets

# For each unit of effort, growth expands so many sets and keeps so many.
EXPANDED, KEPT = 250, 5000
MOST_SETS, _NEGLIGIBLE = 150_000, 1e-9


def neighbours(ranked: RankedSets, sets: np.ndarray) -> np.ndarray:
    """Return the sets that differ from these by one node, with repeats."""
    return (sets[:, None] ^ (1 << np.arange(len(ranked.nodes)))).ravel()


def grown(ranked: RankedSets, weighed: WeighedLattice, effort: int) -> WeighedLattice:
    """Drop the unlikely sets, and add all that differ by one node from the likeliest."""
    added = neighbours(ranked, likeliest(weighed, EXPANDED * effort))
    return build_lattice(ranked, union(likeliest(weighed, KEPT * effort), added))


def likeliest(weighed: WeighedLattice, most: int) -> np.ndarray:
    """Return the likeliest sets, and with them those of one whole order."""
    lattice, visits, _ = weighed
    path = [len(visits) - 1]
    while path[-1]:
        arcs = slice(*lattice.starts[path[-1] : path[-1] + 2])
        path.append(lattice.rests[arcs][lattice.chances[arcs].argmax()])
    heaviest = np.argsort(-visits, kind="stable")[:most]
    return lattice.sets[np.union1d(heaviest[visits[heaviest] > _NEGLIGIBLE], path)]


def union(*sets: np.ndarray) -> np.ndarray:
    """Return each set once, in rising order."""
    # Sorting is several times faster than the hashing that `np.unique` may choose.
    joined = np.sort(np.concatenate(sets))
    return joined[np.diff(joined, prepend=-1) > 0]


def prefixes(orders: np.ndarray) -> np.ndarray:
    """Return the sets with which these orders begin."""
    return np.union1d(np.cumsum(1 << orders, axis=1), [0])


def orders_of(
    ranked: RankedSets, graphs: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Order graphs drawn from `graphs`, taking at each turn any node whose parents are placed."""
    masks = ranked.masks[rng.choice(graphs, count)]
    bits, orders = 1 << np.arange(masks.shape[1]), np.empty(masks.shape, np.int64)
    placed, priorities = np.zeros((len(masks), 1), np.int64), 1 + rng.random(masks.shape)
    for turn in range(len(bits)):
        ready = (masks & ~placed == 0) & (bits & placed == 0)
        orders[:, turn] = (ready * priorities).argmax(axis=1)
        placed |= bits[orders[:, turn], None]
    return orders
