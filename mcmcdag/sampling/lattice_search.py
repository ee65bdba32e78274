"""Finding the sets of nodes that the likely orders pass through, in every mode.

A dense table can have dozens of modes, and every chain jumps to those that the lattice holds. So
the chains cannot show that one is missing, and the search must be thorough by itself. Each round
anneals fresh random orders, reheats orders drawn from the lattice, and adds the neighbours of the
likeliest sets. It ends when fresh orders keep coming to the best known, or nothing weighty has been
new for long. Without such an end there is no lattice, and the chains stay independent.
"""

import logging
import math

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
# After so many rounds, a lattice whose moves would not pay is given up.
_TRIAL_ROUNDS = 2
# Lesser modes are many, and each looks light until it has been grown. So all sets that annealing
# met are then widened, in rounds that each expand up to so many sets that are this likely.
_WIDENING, _LEAST_EXPANDED = (12_000, 24_000, 24_000), 2e-7
# That ends once a round gains little. Where graphs fit many orders, dear tries would get dearer.
_LEAST_GAIN, _CHEAP_TRY = 0.004, 100
# Such a lattice also turns out dearer than its trial suggests, so it must promise this gain.
_DEAR_MARGIN = 15
# While sets are only compared, their sums may be this shallow.
_SEARCH_DEPTH = 6.0
_OLDER_SHARE, _MOST_LOOKED_AT, _SEEDS_A_CHAIN = 0.8, 1000, 100
_MOST_SETS, _NEGLIGIBLE = 150_000, 1e-9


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
    seeds = [problem.optimum[None, nodes], *_seeds(segment, graphs.take(nodes, axis=2))]
    exits = _sets_around(shallow, seeds, rng)
    weighed = build_lattice(shallow, _union(known, exits))
    sets = weighed.lattice.sets
    if _has_news(weighed, known):
        search = _ModeSearch(shallow, weighed, _Annealer(problem, nodes, rng), len(known) > 0)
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
            weighed = _widened(shallow, _union(sets, weighed.lattice.sets, *search.met))
        sets = _union(_likeliest(weighed, _MOST_SETS), exits)
    law, plan = tried(sets)
    logger.info("The lattice has %d sets, and a move makes %.1f tries.", len(sets), plan.tries)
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


class _ModeSearch:
    """Rounds of annealing and growth. `met` holds the sets that each round's orders ended among."""

    def __init__(
        self, ranked: RankedSets, weighed: WeighedLattice, annealer: _Annealer, resumed: bool
    ) -> None:
        self.weighed, self.met = weighed, list[np.ndarray]()
        self._ranked, self._annealer, self._resumed = ranked, annealer, resumed
        self._last_news, self._changed, self._expanded = 0, True, np.empty(0, np.int64)

    def run(self, most_rounds: float) -> bool:
        """Go on up to `most_rounds` in all, and say whether new modes have stopped coming."""
        while not self._is_settled() and len(self.met) < most_rounds:
            self._take_round(len(self.met))
        return self._is_settled()

    def _is_settled(self) -> bool:
        patience = 1 if self._annealer.hits >= _HITS else max(self._last_news, _QUIET_ROUNDS)
        return len(self.met) > self._last_news + patience

    def _take_round(self, number: int) -> None:
        before = self.weighed
        effort = _MOST_EFFORT if self._resumed else min(2**number, _MOST_EFFORT)
        self.met.append(self._annealer.explore(before, effort))
        after = build_lattice(
            self._ranked, _union(_likeliest(before, _KEPT * effort), self.met[-1])
        )
        # After a quiet round, growth matters only if a likely set has not been grown before.
        likeliest = _likeliest(after, _EXPANDED * effort)
        if self._changed or not np.isin(likeliest, self._expanded).all():
            self._expanded = _union(self._expanded, likeliest)
            after = _grown(self._ranked, after, effort)
        logger.debug("Round %d: log total %.2f.", number, after.log_total)
        self.weighed, self._changed = after, abs(after.log_total - before.log_total) > _CHANGE
        if self._changed and _has_news(after, before.lattice.sets):
            self._last_news = number


def _widened(ranked: RankedSets, sets: np.ndarray) -> WeighedLattice:
    """Add neighbours to the likeliest of the sets that have had none added yet, again and again."""
    weighed, expanded = build_lattice(ranked, sets), sets[:0]
    for most in _WIDENING:
        before, (lattice, visits, _) = weighed.log_total, weighed
        waiting = np.flatnonzero((visits > _LEAST_EXPANDED) & ~np.isin(lattice.sets, expanded))
        chosen = lattice.sets[waiting[np.argsort(-visits[waiting], kind="stable")[:most]]]
        expanded = np.append(expanded, chosen)
        sets = _union(_likeliest(weighed, _MOST_SETS), _neighbours(ranked, chosen))
        weighed = build_lattice(ranked, sets)
        logger.debug("Widened to %d sets: log total %.3f.", len(sets), weighed.log_total)
        if weighed.log_total < before + _LEAST_GAIN:
            break
    return weighed


def _neighbours(ranked: RankedSets, sets: np.ndarray) -> np.ndarray:
    return (sets[:, None] ^ (1 << np.arange(len(ranked.nodes)))).ravel()


def _grown(ranked: RankedSets, weighed: WeighedLattice, effort: int) -> WeighedLattice:
    """Drop the unlikely sets, and add all that differ by one node from the likeliest."""
    neighbours = _neighbours(ranked, _likeliest(weighed, _EXPANDED * effort))
    return build_lattice(ranked, _union(_likeliest(weighed, _KEPT * effort), neighbours))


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
    # Sorting is several times faster than the hashing that `np.unique` may choose.
    joined = np.sort(np.concatenate(sets))
    return joined[np.diff(joined, prepend=-1) > 0]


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
