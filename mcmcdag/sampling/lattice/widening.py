"""Widening a lattice from all the sets that annealing met.

Lesser modes are many, and each looks light until it has been grown.
"""

import logging

import numpy as np

from mcmcdag.mcmc.lattice.orders import WeighedLattice, build_lattice
from mcmcdag.mcmc.lattice.sums import RankedSets
from mcmcdag.sampling.lattice.sets import MOST_SETS, likeliest, neighbours, union

logger = logging.getLogger(__name__)

# Each round expands up to so many sets that are this likely.
_WIDENING, _LEAST_EXPANDED = (12_000, 24_000, 24_000), 2e-7
# That ends once a round gains so little.
_LEAST_GAIN = 0.004


def widened(ranked: RankedSets, sets: np.ndarray) -> WeighedLattice:
    """Add neighbours to the likeliest of the sets that have had none added yet, again and again."""
    weighed, expanded = build_lattice(ranked, sets), sets[:0]
    for most in _WIDENING:
        before, (lattice, visits, _) = weighed.log_total, weighed
        waiting = np.flatnonzero((visits > _LEAST_EXPANDED) & ~np.isin(lattice.sets, expanded))
        chosen = lattice.sets[waiting[np.argsort(-visits[waiting], kind="stable")[:most]]]
        expanded = np.append(expanded, chosen)
        sets = union(likeliest(weighed, MOST_SETS), neighbours(ranked, chosen))
        weighed = build_lattice(ranked, sets)
        logger.debug("Widened to %d sets: log total %.3f.", len(sets), weighed.log_total)
        if weighed.log_total < before + _LEAST_GAIN:
            break
    return weighed
