"""The first sets of a search, which lie around the graphs that the chains have been at."""

import numpy as np

from mcmcdag.mcmc.chain import Segment
from mcmcdag.mcmc.lattice.orders import build_lattice
from mcmcdag.mcmc.lattice.sums import RankedSets
from mcmcdag.sampling.lattice.sets import KEPT, grown, likeliest, orders_of, prefixes, union
from mcmcdag.sampling.lattice.trial import are_covered

_OLDER_SHARE, _MOST_LOOKED_AT, _SEEDS_A_CHAIN = 0.8, 1000, 100


def seed_graphs(segment: Segment, graphs: np.ndarray) -> list[np.ndarray]:
    """Choose the graphs of each chain that the lattice should come to cover."""
    # Covering where a chain now stands would open a one-way exit from its mode, however heavy that
    # is, and the chains would then agree falsely. So the latest graphs are left out.
    older = graphs[:, : int(_OLDER_SHARE * graphs.shape[1])]
    if not segment.tries:
        return list(older[:, older.shape[1] // 2 :])
    older = older[:, :: older.shape[1] // _MOST_LOOKED_AT + 1]
    return [own[~are_covered(segment.law, own)] for own in older]


def sets_around(
    ranked: RankedSets, graphs: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Return sets that cover each chain's mode, which it can then leave if the mode is light."""
    found = []
    for own in filter(len, graphs):
        seeds = prefixes(orders_of(ranked, own, _SEEDS_A_CHAIN, rng))
        # A broad mode looks light at first, so it is grown before it must compete with others.
        found += [seeds, likeliest(grown(ranked, build_lattice(ranked, seeds), 1), KEPT)]
    return union(*found)
