"""Finding the sets of nodes that the likely orders pass through, in every mode.

The search begins around the chains' graphs, looks for other modes, and widens all that it has met.
If there is no end of new modes there is no lattice, and the chains stay independent.
"""

import logging
import math

import numpy as np

from mcmcdag.mcmc.chain import Segment
from mcmcdag.mcmc.lattice.orders import build_lattice
from mcmcdag.mcmc.moves.lattice import GraphLaw
from mcmcdag.sampling.lattice.modes import Annealer, ModeSearch, has_news
from mcmcdag.sampling.lattice.seeding import seed_graphs, sets_around
from mcmcdag.sampling.lattice.sets import MOST_SETS, likeliest, union
from mcmcdag.sampling.lattice.trial import Plan, plan_moves, ranked_sets
from mcmcdag.sampling.lattice.widening import widened
from mcmcdag.sampling.problem import Problem

logger = logging.getLogger(__name__)

# With so few nodes, the lattice has every set.
FEW_NODES = 12
# After the trial's rounds, a lattice whose moves would not pay is given up.
_TRIAL_ROUNDS, _MOST_ROUNDS = 2, 40
# Where graphs fit many orders, a try is more work than this, and widening would make it dearer.
_CHEAP_TRY = 100
# Such a lattice also turns out dearer than its trial suggests, so it must promise this gain.
_DEAR_MARGIN = 15
# While sets are only compared, their sums may be this shallow.
_SEARCH_DEPTH = 6.0


def search_lattice(
    problem: Problem,
    segment: Segment,
    nodes: np.ndarray,
    graphs: np.ndarray,
    work: float,
    rng: np.random.Generator,
) -> tuple[GraphLaw, Plan] | None:
    """Build on the law of `segment` and on the chains' `graphs`. Also return how moves would fare.

    Returns None if the moves would need more than `work`, or if there is no end of new modes.
    """
    ranked, known = ranked_sets(problem, nodes), segment.law.lattice.sets

    def tried(sets: np.ndarray) -> tuple[GraphLaw, Plan]:
        law = GraphLaw(ranked, build_lattice(ranked, sets).lattice)
        return law, plan_moves(problem, segment, law, rng)

    if len(nodes) <= FEW_NODES:
        return tried(np.arange(2 ** len(nodes)))
    shallow = ranked._replace(depth=_SEARCH_DEPTH)
    seeds = [problem.optimum[None, nodes], *seed_graphs(segment, graphs.take(nodes, axis=2))]
    exits = sets_around(shallow, seeds, rng)
    weighed = build_lattice(shallow, union(known, exits))
    sets = weighed.lattice.sets
    if has_news(weighed, known):
        search = ModeSearch(shallow, weighed, Annealer(problem, nodes, rng), len(known) > 0)
        search.run(_TRIAL_ROUNDS)
        _, plan = tried(search.weighed.lattice.sets)
        if plan.work * (1 if plan.try_work < _CHEAP_TRY else _DEAR_MARGIN) > work:
            logger.info("Lattice moves would not pay.")
            return None
        # Chains that have jumped are no longer independent, so then the search cannot give up.
        if not search.run(math.inf if len(known) else _MOST_ROUNDS):
            logger.info("The search for a lattice keeps finding new modes, and is given up.")
            return None
        weighed = search.weighed
        if plan.try_work < _CHEAP_TRY:
            weighed = widened(shallow, union(sets, weighed.lattice.sets, *search.met))
        sets = union(likeliest(weighed, MOST_SETS), exits)
    law, plan = tried(sets)
    logger.info("The lattice has %d sets, and a move makes %.1f tries.", len(sets), plan.tries)
    return law, plan
