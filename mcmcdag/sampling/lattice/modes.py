"""Looking for the modes that a lattice lacks.

A dense table can have dozens of modes, and every chain jumps to those that the lattice holds. So
the chains cannot show that one is missing, and the search must be thorough by itself. Each round
anneals fresh random orders, reheats orders drawn from the lattice, and adds the neighbours of the
likeliest sets. It ends when fresh orders keep coming to the best known, or nothing weighty has been
new for long.
"""

import logging

import numpy as np

from mcmcdag.mcmc.lattice.annealing import anneal
from mcmcdag.mcmc.lattice.orders import WeighedLattice, build_lattice, draw_orders
from mcmcdag.mcmc.lattice.sums import RankedSets, rank_sets
from mcmcdag.sampling.lattice.sets import (
    EXPANDED,
    KEPT,
    grown,
    likeliest,
    orders_of,
    prefixes,
    union,
)
from mcmcdag.sampling.problem import Problem

logger = logging.getLogger(__name__)

# The orders of the first round. The effort doubles with each round, up to a limit.
_FRESH, _REHEATED, _MOST_EFFORT = 64, 100, 4
# Short anneals find the best modes sooner than long ones do.
_COOLING = np.append(np.linspace(1, 0, 10), np.zeros(2))
_QUENCH = np.append(np.ones(10), [0.7, 0.3])
_FRESH_HEAT, _REHEAT, _NOTED = 5.0, (2.0, 6.0), 3
# So many fresh orders must have ended within so many nats of the best. Or else the latter half of
# the rounds, and at least so many, must have found no new mode.
_HITS, _NEAR, _QUIET_ROUNDS = 50, 3.0, 8
# A round has found a new mode if it so changes the log total, and adds a set this likely.
_CHANGE, _NEW_VISITS = 0.02, 0.005


def has_news(weighed: WeighedLattice, known: np.ndarray) -> bool:
    """Say whether any likely set is not among those `known`."""
    return not np.isin(weighed.lattice.sets[weighed.visits > _NEW_VISITS], known).all()


class Annealer:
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
        starts = orders_of(self._cores, self._sparsest, fresh, rng)
        starts = np.vstack([starts, draw_orders(weighed, reheated, rng)])
        heats = np.append(np.full(fresh, _FRESH_HEAT), rng.uniform(*_REHEAT, reheated))
        temperatures, stream = heats[:, None] ** _COOLING * _QUENCH, rng.bit_generator.random_raw(1)
        orders, weights = anneal(self._cores, starts, temperatures, _NOTED, stream)
        self._fresh_weights = np.append(self._fresh_weights, weights[:fresh])
        self._best = max(self._best, weights.max())
        return prefixes(orders.reshape(-1, starts.shape[1]))


class ModeSearch:
    """Rounds of annealing and growth. `met` holds the sets that each round's orders ended among."""

    def __init__(
        self, ranked: RankedSets, weighed: WeighedLattice, annealer: Annealer, resumed: bool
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
        after = build_lattice(self._ranked, union(likeliest(before, KEPT * effort), self.met[-1]))
        # After a quiet round, growth matters only if a likely set has not been grown before.
        leading = likeliest(after, EXPANDED * effort)
        if self._changed or not np.isin(leading, self._expanded).all():
            self._expanded = union(self._expanded, leading)
            after = grown(self._ranked, after, effort)
        logger.debug("Round %d: log total %.2f.", number, after.log_total)
        self.weighed, self._changed = after, abs(after.log_total - before.log_total) > _CHANGE
        if self._changed and has_news(after, before.lattice.sets):
            self._last_news = number
