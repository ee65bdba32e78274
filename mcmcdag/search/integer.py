"""The optimum by branch and cut (Bartlett and Cussens 2017), on SciPy's HiGHS.

There is one share a family, and a node's shares add up to 1. Cuts that forbid cycles are added as
they are needed. The prices of each relaxation bound every graph that uses a given family, which
rules most families out. When cuts stop helping, the problem is split on one edge.

HiGHS solves only the relaxations: its own branching cannot ask for more cuts as it goes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmcdag.cache.ranking import Ranking
from mcmcdag.jit import clock
from mcmcdag.search.cuts import broken_cuts, cut_matrix, edge_shares, halved_cuts
from mcmcdag.search.orders import search_orders

# A gap that counts as none.
_TOLERANCE = 1e-5
# Past this many entries in all cuts, memory comes first: no dense cuts, and search by depth.
_MOST_ENTRIES = 10_000_000
_INFEASIBLE = 2


@dataclass(eq=False)
class _Part:
    """The graphs made of some families, with the cuts that hold for them and a bound."""

    bound: float
    ranking: Ranking
    working: np.ndarray  # the families that the solver sees; prices call for the others
    cuts: Any
    limits: np.ndarray
    idle: np.ndarray  # the rounds for which each cut has been slack

    def select(self, keep: np.ndarray) -> "_Part":
        kept = np.flatnonzero(keep)
        families = self.ranking.select(kept), self.working[kept], self.cuts[:, kept]
        return _Part(self.bound, *families, self.limits, self.idle)

    def relaxation(self, seconds: float) -> Any:
        from scipy.optimize import linprog
        from scipy.sparse import csr_array

        offsets, _, _, weights, _ = self.ranking.select(np.flatnonzero(self.working))
        one_each = csr_array((np.ones(len(weights)), np.arange(len(weights)), offsets))
        rows = self.cuts[:, self.working], self.limits, one_each, np.ones(len(offsets) - 1)
        return linprog(-weights, *rows, options={"time_limit": seconds, "presolve": False})

    def renew_cuts(self, shares: np.ndarray, rng: np.random.Generator) -> int:
        """Drop the cuts that have long been slack, add those that `shares` break, count those."""
        from scipy.sparse import vstack

        idle = np.where(self.limits - self.cuts @ shares > 1e-6, self.idle + 1, 0)
        busy = idle < 3
        found = broken_cuts(self.ranking, shares, rng)
        blocks = [(self.cuts[busy], self.limits[busy]), cut_matrix(self.ranking, found)]
        # Halved cuts are dense, so they wait until the plain ones run short.
        if busy.any() and len(found) < len(self.ranking.offsets) and self.cuts.nnz < _MOST_ENTRIES:
            blocks.append(halved_cuts(self.ranking, shares, *blocks[0]))
        self.cuts = vstack([matrix for matrix, _ in blocks], format="csr")
        self.limits = np.concatenate([limits for _, limits in blocks])
        added = len(self.limits) - int(busy.sum())
        self.idle = np.append(idle[busy], np.zeros(added, int))
        return added

    def split(self, parent: int, child: int) -> Iterator["_Part"]:
        """Yield the graphs without this edge, and those with it."""
        offsets, parents, children, _, _ = self.ranking
        has, reverses = (
            (children == v) & (parents == u).any(axis=1)
            for u, v in [(parent, child), (child, parent)]
        )
        for keep in ~has, (has | (children != child)) & ~reverses:
            if np.bincount(children[keep], minlength=len(offsets) - 1).all():
                yield self.select(keep)


class Programme:
    """A best graph so far, and a bound on the optimum, which `solve` draws together.

    Attributes
    ----------
    ranking : Ranking
        The families that an optimum may need, with weights relative to each node's best.
    rows : numpy.ndarray
        The cache rows of the best graph so far.
    """

    def __init__(self, ranking: Ranking, deadline: float) -> None:
        firsts = ranking.offsets[ranking.children]
        weights = ranking.weights - ranking.weights[firsts]
        self.ranking = ranking._replace(weights=weights)
        self._deadline, self._rng, self._score = deadline, np.random.default_rng(0), -np.inf
        self._rounds = np.inf
        self._search(None, effort=1)
        working = (np.arange(len(firsts)) - firsts < 10) | np.isin(ranking.rows, self.rows)
        whole = _Part(0, self.ranking, working, *cut_matrix(ranking, []), np.zeros(0, int))
        self._waiting = [whole.select(weights > self._score - _TOLERANCE)]
        self.ranking = self._waiting[0].ranking

    @property
    def gap(self) -> float:
        """The most by which a DAG could beat the best so far."""
        gap = max((part.bound for part in self._waiting), default=-np.inf) - self._score
        return gap if gap > _TOLERANCE else 0.0

    def solve(self, rounds: float = np.inf) -> None:
        """Close the gap, unless the time or the `rounds` of relaxation run out first."""
        self._rounds, splits = rounds, 0
        while self.gap and self._rounds > 0 and clock() < self._deadline:
            bounds = [part.bound for part in self._waiting]
            fits_memory = sum(part.cuts.nnz for part in self._waiting) < _MOST_ENTRIES
            part = self._waiting.pop(np.argmax(bounds) if fits_memory else -1)
            if (stuck := self._tighten(part, patience=2 if splits else 5)) is not None:
                part, support, shares = stuck
                if splits % 10 == 0:
                    self._search(_rounded_order(support, shares), effort=0.5)
                self._waiting += part.split(*_doubtful_edge(support, shares))
                splits += 1

    def _tighten(self, part: _Part, patience: int) -> tuple[_Part, Ranking, np.ndarray] | None:
        """Cut until `part` is settled, or return it with the fractional solution it is stuck at."""
        gaps = []
        while part.bound > self._score + _TOLERANCE:
            seconds = self._deadline - clock()
            result = part.relaxation(seconds) if min(seconds, self._rounds) > 0 else None
            if result is None or result.status not in (0, _INFEASIBLE):
                self._waiting.append(part)
                self._rounds = 0
                break
            self._rounds -= 1
            if result.status == _INFEASIBLE:
                if part.working.all():
                    break
                part.working[:] = True
                continue
            offsets, _, children, weights, _ = ranking = part.ranking
            shares = np.zeros(len(weights))
            shares[part.working] = result.x
            # Any prices give a valid bound, so it does not rest on the solver's accuracy.
            prices = np.maximum(-result.ineqlin.marginals, 0)
            priced = weights - prices @ part.cuts
            tops = np.maximum.reduceat(priced, offsets[:-1])
            bound = tops.sum() + prices @ part.limits
            part.bound = min(part.bound, bound)
            if part.bound <= self._score + _TOLERANCE:
                break
            wanted = ~part.working & (priced > 1e-7 - result.eqlin.marginals[children])
            part.working |= wanted
            added, used = part.renew_cuts(shares, self._rng), np.flatnonzero(shares > 1e-6)
            part = part.select(bound + priced - tops[children] > self._score - _TOLERANCE)
            exhausted = not (added or wanted.any())
            gaps.append(-result.fun - self._score)
            stalled = len(gaps) > patience and gaps[-1] > max(0.8 * gaps[-1 - patience], 0)
            if len(used) > len(self.rows):
                if exhausted or stalled:
                    return part, ranking.select(used), shares[used]
            elif not added:
                self._offer(ranking, used)
                if exhausted:
                    break
        return None

    def _offer(self, ranking: Ranking, chosen: np.ndarray) -> None:
        score = ranking.weights[chosen].sum()
        if score > self._score + _TOLERANCE / 10:
            self._score, self.rows = score, ranking.rows[chosen]

    def _search(self, start: np.ndarray | None, effort: float) -> None:
        chosen = search_orders(self.ranking, self._rng, start, effort, self._deadline)
        self._offer(self.ranking, chosen)


def _doubtful_edge(support: Ranking, shares: np.ndarray) -> tuple[int, int]:
    """Return the edge whose share is nearest to a half."""
    edges = edge_shares(support, shares).tocoo()
    nearest = np.abs(edges.data - 0.5).argmin()
    return int(edges.row[nearest]), int(edges.col[nearest])


def _rounded_order(support: Ranking, shares: np.ndarray) -> np.ndarray:
    """Order the nodes, taking next the one with the largest share of families that fit."""
    count = len(support.offsets) - 1
    placed = np.append(np.zeros(count, bool), True)
    order = np.empty(count, np.int64)
    for place in range(count):
        ready = np.bincount(support.children, shares * placed[support.parents].all(axis=1), count)
        order[place] = np.where(placed[:-1], -1, ready).argmax()
        placed[order[place]] = True
    return order
