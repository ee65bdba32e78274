"""The optimum by integer programming (Bartlett and Cussens 2017), with SciPy's HiGHS.

There is one binary a family and one family a node; cuts that forbid cycles are added as they are
needed. The linear relaxation is tightened first. Its prices bound every graph that uses a given
family, which rules most families out before any branching.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np

from mcmcdag.search.candidates import Candidates
from mcmcdag.search.cuts import broken_cuts, cut_matrix, halved_cuts
from mcmcdag.search.orders import search_orders

# A gap that counts as none.
_TOLERANCE = 1e-5
# Cutting stops when this many rounds have closed less than a fifth of the gap.
_PATIENCE = 15


class Programme:
    """A best graph so far, and a bound on the optimum, which `relax` and `branch` draw together.

    Attributes
    ----------
    candidates : Candidates
        The families that have not been ruled out, with weights relative to each node's best.
    rows : numpy.ndarray
        The cache rows of the best graph so far.
    """

    def __init__(self, candidates: Candidates, deadline: float) -> None:
        weights = candidates.weights - candidates.weights[candidates.offsets[candidates.children]]
        self.candidates = candidates._replace(weights=weights)
        self._deadline, self._rng = deadline, np.random.default_rng(0)
        self._score, self._bound = -np.inf, 0.0
        self._search(None, effort=1)
        self.candidates = self.candidates.select(np.flatnonzero(weights > self._score - _TOLERANCE))
        self._cuts, self._limits = cut_matrix(self.candidates, [])

    @property
    def gap(self) -> float:
        """The most by which a DAG could beat the best so far."""
        gap = self._bound - self._score
        return gap if gap > _TOLERANCE else 0.0

    def relax(self, rounds: float = np.inf) -> None:
        """Tighten the linear relaxation, and drop the families that its prices rule out."""
        from scipy.optimize import linprog

        offsets, _, children, _, rows = self.candidates
        # The solver sees a few families a node, and others once their prices call for them.
        working = np.arange(len(rows)) - offsets[children] < 10
        idle: np.ndarray = np.zeros(0, int)
        gaps: list[float] = []
        while self.gap and self._time_left():
            offsets, _, children, weights, rows = self.candidates
            working |= np.isin(rows, self.rows)
            inequalities = self._cuts[:, working], self._limits
            equalities = self._one_each()[:, working], np.ones(len(self.rows))
            options = {"time_limit": self._time_left(), "presolve": False}
            result = linprog(-weights[working], *inequalities, *equalities, options=options)
            if not result.success:
                return
            shares = np.zeros(len(rows))
            shares[working] = result.x
            # Any prices give a valid bound, so it does not rest on the solver's accuracy.
            prices = np.maximum(-result.ineqlin.marginals, 0)
            priced = weights - prices @ self._cuts
            tops = np.maximum.reduceat(priced, offsets[:-1])
            bound = tops.sum() + prices @ self._limits
            self._bound = min(self._bound, bound)
            gaps.append(self.gap)
            wanted = ~working & (priced > 1e-7 - result.eqlin.marginals[children])
            idle = np.where(result.slack > 1e-6, idle + 1, 0)
            busy = idle < 4
            self._cuts, self._limits = self._cuts[busy], self._limits[busy]
            idle = np.append(idle[busy], np.zeros(added := self._add_cuts(shares), int))
            stalled = len(gaps) > 2 * _PATIENCE and gaps[-1] > 0.8 * gaps[-_PATIENCE]
            done = stalled or len(gaps) >= rounds or not (added or wanted.any())
            if self.gap and (done or len(gaps) % _PATIENCE == 0):
                self._search(shares, effort=0.5)
            kept = np.flatnonzero(bound + priced - tops[children] > self._score - _TOLERANCE)
            self.candidates, self._cuts = self.candidates.select(kept), self._cuts[:, kept]
            working = (working | wanted)[kept]
            if done:
                return

    def branch(self) -> None:
        """Solve in whole numbers, cutting off each answer with a cycle, until one has none."""
        from scipy.optimize import milp

        while self.gap and self._time_left():
            solve = partial(
                milp,
                -self.candidates.weights,
                integrality=1,
                bounds=(0, 1),
                constraints=[(self._one_each(), 1, 1), (self._cuts, -np.inf, self._limits)],
                options={"time_limit": self._time_left(), "mip_rel_gap": 0},
            )
            result = _interruptibly(solve)
            if result.x is None:
                return
            self._bound = min(self._bound, -result.mip_dual_bound)
            shares = result.x.round()
            if self._add_cuts(shares):
                self._search(shares, effort=0.1)
            else:
                self._offer(np.flatnonzero(shares))
                if result.success:
                    self._bound = self._score
                return

    def _time_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def _offer(self, chosen: np.ndarray) -> None:
        score = self.candidates.weights[chosen].sum()
        if score > self._score + _TOLERANCE / 10:
            self._score, self.rows = score, self.candidates.rows[chosen]

    def _search(self, shares: np.ndarray | None, effort: float) -> None:
        start = None if shares is None else _rounded_order(self.candidates, shares)
        self._offer(search_orders(self.candidates, self._rng, start, effort, self._deadline))

    def _add_cuts(self, shares: np.ndarray) -> int:
        """Add the cuts that `shares` break, and count them."""
        from scipy.sparse import vstack

        before = len(self._limits)
        cuts = broken_cuts(self.candidates, shares, self._rng)
        parts = [(self._cuts, self._limits), cut_matrix(self.candidates, cuts)]
        # Halved cuts are dense, so they wait until the plain ones run short.
        if before and len(cuts) < len(self.rows):
            parts.append(halved_cuts(self.candidates, shares, self._cuts, self._limits))
        self._cuts = vstack([matrix for matrix, _ in parts], format="csr")
        self._limits = np.concatenate([limits for _, limits in parts])
        return len(self._limits) - before

    def _one_each(self) -> Any:
        from scipy.sparse import csr_array

        size = len(self.candidates.rows)
        return csr_array((np.ones(size), np.arange(size), self.candidates.offsets))


def _interruptibly(work: Callable[[], Any]) -> Any:
    """Run a long native call on a thread of its own, so that Ctrl-C need not wait for it."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result()


def _rounded_order(candidates: Candidates, shares: np.ndarray) -> np.ndarray:
    """Order the nodes, taking next the one with the largest share of families that fit."""
    used = np.flatnonzero(shares > 1e-6)
    count = len(candidates.offsets) - 1
    placed = np.append(np.zeros(count, bool), True)
    order = np.empty(count, np.int64)
    for place in range(count):
        fits = used[placed[candidates.parents[used]].all(axis=1)]
        ready = np.bincount(candidates.children[fits], shares[fits], count)
        order[place] = np.where(placed[:-1], -1, ready).argmax()
        placed[order[place]] = True
    return order
