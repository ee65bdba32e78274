"""Finding the sets of nodes that the likely orders pass through, in every mode.

A dense table can have dozens of modes, and every chain jumps to those that the lattice holds. So
the chains cannot show that one is missing, and the search must be thorough by itself. Each round
anneals fresh random orders, reheats orders drawn from the lattice, and adds the neighbours of the
likeliest sets. It ends when fresh orders keep coming to the best known, or nothing weighty has been
new for long. Without such an end there is no lattice, and the chains stay independent.
"""

import itertools
import logging

import numpy as np

from mcmcdag.mcmc.chain import Segment
from mcmcdag.mcmc.lattice.annealing import anneal
from mcmcdag.mcmc.lattice.orders import WeighedLattice, build_lattice, draw_orders
from mcmcdag.mcmc.lattice.sums import RankedSets, rank_sets
from mcmcdag.mcmc.moves.lattice import GraphLaw, find_cover, new_paths
from mcmcdag.sampling.lattice_trial import Plan, plan_moves, ranked_sets
from mcmcdag.sampling.problem import Problem

logger = logging.getLogger(__name__)

# With so few nodes, the lattice has every set.
FEW_NODES = 12
# What the first round does. The effort doubles with each round, up to a limit.
_FRESH, _REHEATED, _EXPANDED, _KEPT = 64, 100, 250, 5000
_MOST_EFFORT, _MOST_ROUNDS = 4, 40
# Short anneals find the best modes sooner than long ones do.
_COOLING = np.append(np.linspace(1, 0, 10), np.zeros(2))
_QUENCH = np.append(np.ones(10), [0.7, 0.3])
_FRESH_HEAT, _REHEAT, _NOTED = 5.0, (2.0, 6.0), 3
# So many fresh orders must have ended within so many nats of the best. Or else the latter half of
# the rounds, and at least so many, must have found no new mode.
_HITS, _NEAR, _QUIET_ROUNDS = 50, 3.0, 8
# A round has found a new mode if it so changes the log total, and adds a set this likely.
_CHANGE, _NEW_VISITS = 0.02, 0.005
# After this round, a lattice whose moves would not pay is given up.
_TRIAL_ROUND = 1
# The lesser modes are many, so the lattice is then widened with these efforts. Where graphs fit
# many orders, that would only make dear tries dearer.
_WIDENING, _CHEAP_TRY = (8, 16, 32, 64), 100
_OLDER_SHARE, _MOST_LOOKED_AT, _SEEDS_A_CHAIN = 0.8, 1000, 100
_MOST_SETS, _NEGLIGIBLE = 100_000, 1e-9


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
    if len(nodes) <= FEW_NODES:
        law = GraphLaw(ranked, build_lattice(ranked, np.arange(2 ** len(nodes))).lattice)
        return law, plan_moves(problem, segment, law, rng)
    seeds = [problem.optimum[None, nodes], *_seeds(segment, graphs.take(nodes, axis=2))]
    exits = _sets_around(ranked, seeds, rng)
    weighed = build_lattice(ranked, _union(known, exits))
    if _has_news(weighed, known):
        annealer, last_news, changed = _Annealer(problem, nodes, rng), 0, True
        # Chains that have jumped are no longer independent, so then the search cannot give up.
        for number in itertools.count() if len(known) else range(_MOST_ROUNDS):
            effort, before = _MOST_EFFORT if len(known) else min(2**number, _MOST_EFFORT), weighed
            sets = _union(_likeliest(before, _KEPT * effort), annealer.explore(before, effort))
            weighed = build_lattice(ranked, sets)
            # After a quiet round, only a set that has just been found can have new neighbours.
            likeliest = _likeliest(weighed, _EXPANDED * effort)
            if changed or not np.isin(likeliest, before.lattice.sets).all():
                weighed = _grown(ranked, weighed, effort)
            if number == _TRIAL_ROUND:
                plan = plan_moves(problem, segment, GraphLaw(ranked, weighed.lattice), rng)
                if plan.work > work:
                    logger.info("Lattice moves would not pay.")
                    return None
            logger.debug("Round %d: log total %.2f.", number, weighed.log_total)
            # The estimate can fall too, as orders that were counted twice come to share sets.
            changed = abs(weighed.log_total - before.log_total) > _CHANGE
            if changed and _has_news(weighed, before.lattice.sets):
                last_news = number
            patience = 1 if annealer.hits >= _HITS else max(last_news, _QUIET_ROUNDS)
            if number >= last_news + patience:
                break
        else:
            logger.info("The search for a lattice keeps finding new modes, and is given up.")
            return None
        for effort in _WIDENING if plan.try_work < _CHEAP_TRY else ():
            weighed = _grown(ranked, weighed, effort)
        weighed = build_lattice(ranked, _union(_likeliest(weighed, _MOST_SETS), exits))
    law = GraphLaw(ranked, weighed.lattice)
    plan = plan_moves(problem, segment, law, rng)
    logger.info(
        "The lattice has %d sets, and a move makes %.1f tries.", len(weighed.visits), plan.tries
    )
    return law, plan


def _seeds(segment: Segment, graphs: np.ndarray) -> list[np.ndarray]:
    """Choose the graphs of each chain that the lattice should come to cover."""
    # Covering where a chain now stands would open a one-way exit from its mode, however heavy that
    # is, and the chains would then agree falsely. So the latest graphs are left out.
    older = graphs[:, : int(_OLDER_SHARE * graphs.shape[1])]
    if not segment.tries:
        return list(older[:, older.shape[1] // 2 :])
    law, paths = segment.law, new_paths(segment.law)
    older = older[:, :: older.shape[1] // _MOST_LOOKED_AT + 1]
    return [own[[find_cover(law, graph, paths)[0] == -np.inf for graph in own]] for own in older]


def _sets_around(
    ranked: RankedSets, graphs: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Return sets that cover each chain's mode, which it can then leave if the mode is light."""
    found = []
    for own in filter(len, graphs):
        seeds = _prefixes(_orders_of(ranked, own, _SEEDS_A_CHAIN, rng))
        # A broad mode looks light at first, so it is grown before it must compete with others.
        found += [seeds, _likeliest(_grown(ranked, build_lattice(ranked, seeds), 1), _KEPT)]
    return _union(*found)


def _has_news(weighed: WeighedLattice, known: np.ndarray) -> bool:
    """Say whether any likely set is not among those `known`."""
    return not np.isin(weighed.lattice.sets[weighed.visits > _NEW_VISITS], known).all()


class _Annealer:
    """Anneals orders, and keeps count of how the fresh ones fare."""

    def __init__(self, problem: Problem, nodes: np.ndarray, rng: np.random.Generator) -> None:
        # The best graph that an order allows is made of cores.
        rows = np.union1d(np.flatnonzero(problem.target.penalties == 0), problem.sparsest)
        self._cores = rank_sets(problem.families.select(rows), problem.target.gains[rows], nodes)
        self._sparsest, self._rng = np.searchsorted(rows, problem.sparsest[None, nodes]), rng
        self._fresh_weights, self._best = np.empty(0), -np.inf

    @property
    def hits(self) -> int:
        """The number of fresh orders that have ended near the best of all."""
        return int((self._fresh_weights > self._best - _NEAR).sum())

    def explore(self, weighed: WeighedLattice, effort: int) -> np.ndarray:
        """Return the sets that fresh orders, and reheated ones from the lattice, end among."""
        rng, fresh, reheated = self._rng, _FRESH * effort, _REHEATED * effort
        starts = _orders_of(self._cores, self._sparsest, fresh, rng)
        starts = np.vstack([starts, draw_orders(weighed, reheated, rng)])
        heats = np.append(np.full(fresh, _FRESH_HEAT), rng.uniform(*_REHEAT, reheated))
        temperatures, stream = heats[:, None] ** _COOLING * _QUENCH, rng.bit_generator.random_raw(1)
        orders, weights = anneal(self._cores, starts, temperatures, _NOTED, stream)
        self._fresh_weights = np.append(self._fresh_weights, weights[:fresh])
        self._best = max(self._best, weights.max())
        return _prefixes(orders.reshape(-1, starts.shape[1]))


def _grown(ranked: RankedSets, weighed: WeighedLattice, effort: int) -> WeighedLattice:
    """Drop the unlikely sets, and add all that differ by one node from the likeliest."""
    likeliest = _likeliest(weighed, _EXPANDED * effort)
    neighbours = likeliest[:, None] ^ (1 << np.arange(len(ranked.nodes)))
    known = _likeliest(weighed, _KEPT * effort)
    return build_lattice(ranked, _union(known, neighbours.ravel()))


def _likeliest(weighed: WeighedLattice, most: int) -> np.ndarray:
    """Return the likeliest sets, and with them those of one whole order."""
    lattice, visits, _ = weighed
    path = [len(visits) - 1]
    while path[-1]:
        arcs = slice(*lattice.starts[path[-1] : path[-1] + 2])
        path.append(lattice.rests[arcs][lattice.chances[arcs].argmax()])
    heaviest = np.argsort(-visits, kind="stable")[:most]
    return lattice.sets[np.union1d(heaviest[visits[heaviest] > _NEGLIGIBLE], path)]


def _union(*sets: np.ndarray) -> np.ndarray:
    return np.unique(np.concatenate(sets))


def _prefixes(orders: np.ndarray) -> np.ndarray:
    """Return the sets with which these orders begin."""
    return np.union1d(np.cumsum(1 << orders, axis=1), [0])


def _orders_of(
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
