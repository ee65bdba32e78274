"""Growing each node's parent sets until further ones would add next to no mass.

Pilot chains draw graphs from the sets found so far. In each graph a node's parents could be
redrawn from its non-descendants, and the sets that would then be likely get their neighbours
scored: one parent more, one fewer, or one exchanged. ``docs/methods.md`` has the whole method.
"""

import logging
import math
from collections.abc import Callable

import numpy as np

from mcmcdag.cache.contexts import MovedContexts, non_descendants
from mcmcdag.cache.exhaustive import BatchScorer
from mcmcdag.cache.families import stack_families
from mcmcdag.cache.neighbours import Proposal
from mcmcdag.cache.node_sets import UNTRIED, Leaders, NodeSets, down_to
from mcmcdag.cache.pilot import Graphs, run_chains
from mcmcdag.cache.ranking import rank_families
from mcmcdag.deadline import check_time

_LOG = logging.getLogger(__name__)

_CHAINS = 4
# The search for modes cools each chain once a round, and ends when two rounds have gained little.
_ANNEALING = np.geomspace(20, 1, 12)
_MOST_SEARCH_ROUNDS, _PATIENCE, _LEAST_GAIN = 40, 2, 1.0
_GREEDY_STEPS = 3
# Draws come from this whole cycle of temperatures. The hot ones carry chains between modes, and
# make up for the difference between a posterior over orders and one over graphs.
_CYCLE = np.geomspace(5, 1, 16)
# In each round, about this many families are drawn, and this many have their edges turned.
_DRAWN, _TURNED = 10_000, 2000
_MOST_CYCLES = 8
_MOST_ROUNDS, _MOST_SETS_READ = 25, 12_000_000
# The share of a node's mass that may stay unexpanded, and that is dropped at the end. Each is the
# first figure while that takes no more sets than the second, and the third at most.
_UNEXPANDED, _DROPPED = (0.01, 1000, 0.05), (0.001, 3000, 0.01)
# Scores that are pooled over imputations can be far off, so those sets go only if they are many.
_DROPPED_IF_POOLED = (1e-7, *_DROPPED[1:])
# Growth stops when fresh draws put no more than this on other sets, beside the share dropped.
_MISSED = 0.004
# A node is held back by size if its sets miss this share, or have not been expanded for this one.
_MOST_MISSED, _MOST_UNEXPANDED = 0.1, 0.25
# The least share for a set to have its parents exchanged, for a variable to count as near, and,
# for each variable in the table, for a set to be tried with every one of them.
_EXCHANGED, _NEAR, _WIDE = 0.02, 0.003, 2e-5
# With this few options, all are near.
_FEW_OPTIONS = 30
# How far, in log weight, a set may lie below a context's best and still count; and below the set
# that it came from, if the new parent is not near.
_DEPTH, _FAR_DEPTH = 12.0, 7.0
# Bounds on memory, over all nodes.
_MOST_NEIGHBOURS, _MOST_KEPT, _NODES_AT_ONCE = 4_000_000, 1_000_000, 32
# A number of parents is supported if the node has that many in this share of the best graphs.
_SUPPORTED = 0.1


class Growth:
    """The search for every node's parent sets. Its random numbers are the same in every run.

    Parameters
    ----------
    tables : list of NodeSets
        The sets to start from, which grow in place.
    scorer : BatchScorer
        Scores new sets, and keeps an estimate of the time spent.
    """

    def __init__(self, tables: list[NodeSets], scorer: BatchScorer) -> None:
        count = len(tables)
        self._tables, self._scorer = tables, scorer
        self._rng = np.random.default_rng(0)
        self._places = np.array([self._rng.permutation(count) for _ in range(_CHAINS)])
        self._missed = np.zeros(count)
        self._likely = np.zeros((count, count), bool)

    def find_modes(self, most_seconds: float) -> None:
        """Anneal the chains and grow their sets greedily, in turn, until neither gains."""
        best, stalled = -math.inf, 0
        for _ in range(_MOST_SEARCH_ROUNDS):
            graphs = self._draw(_ANNEALING, 1)
            self._choose_near(graphs)
            self._grow_greedily(graphs, most_seconds)
            weight = graphs.weights.max()
            best, stalled = max(best, weight), 0 if weight > best + _LEAST_GAIN else stalled + 1
            _LOG.debug("Searched %d parent sets; best log weight %.1f", self._count(), best)
            if stalled == _PATIENCE or self._scorer.seconds > most_seconds:
                return

    def cover_mass(self, most_seconds: float, progress: Callable[[float], object]) -> None:
        """Expand the likely sets until fresh draws put next to no mass on any others."""
        count, read = len(self._tables), 0
        cycles = int(np.clip(_DRAWN // (count * _CHAINS * len(_CYCLE)), 1, _MOST_CYCLES))
        temperatures = np.tile(_CYCLE, cycles)
        for turn in range(_MOST_ROUNDS):
            graphs = self._draw(temperatures, len(temperatures))
            kept = [np.flatnonzero(self.kept(node)) for node in range(count)]
            dropped = [
                1 - t.shares()[rows].sum() for t, rows in zip(self._tables, kept, strict=True)
            ]
            self._choose_near(graphs.select(slice(-_CHAINS, None)))
            turned = self._rng.permutation(len(graphs.places))[: max(_TURNED // count, _CHAINS)]
            self._grow_greedily(graphs.select(turned), most_seconds)
            for node, contexts in enumerate(non_descendants(graphs)):
                shares = self._tables[node].observe(contexts, _DEPTH)
                self._missed[node] = 1 - shares[kept[node]].sum()
            read += self._count()
            _LOG.debug("Scored %d parent sets; missed %.4f", self._count(), self._missed.mean())
            progress(1 / _MOST_ROUNDS)
            spent = read > _MOST_SETS_READ or self._scorer.seconds > most_seconds
            if spent or (turn and self._missed.mean() < _MISSED + np.mean(dropped)):
                return
            self._extend(self._around_likely_sets, 1, most_seconds)

    def kept(self, node: int, pooled: bool = False) -> np.ndarray:
        """Mark the sets that hold the node's mass, or were ever best in a context."""
        table = self._tables[node]
        dropped = _DROPPED_IF_POOLED if pooled else _DROPPED
        heavy = _heaviest(table.shares(), dropped, _MOST_KEPT // len(self._tables))
        if pooled:
            # Imputing under a link overstates it, so the sets without it stay too.
            heavy[table.subsets_of(np.flatnonzero(table.shares() >= _EXCHANGED))] = True
        return heavy | table.best

    def parent_shares(self, node: int) -> np.ndarray:
        """Estimate the probability that each variable is a parent of the node."""
        table = self._tables[node]
        shares = table.shares()
        rows = np.flatnonzero(shares > 0)
        parents = table.parents.take(rows, axis=0)
        each = np.repeat(shares[rows], parents.shape[1])
        return np.bincount(parents.ravel() + 1, each, len(self._tables) + 1)[1:]

    def unfinished(self) -> np.ndarray:
        """Mark the nodes whose mass is spread over more sets than could be scored or kept."""
        unexpanded = [table.shares()[table.added == UNTRIED].sum() for table in self._tables]
        return (self._missed > _MOST_MISSED) | (np.array(unexpanded) > _MOST_UNEXPANDED)

    def supported_parents(self) -> np.ndarray:
        """Return the most parents that each node has in a fair share of the best graphs."""
        draws = int(np.clip(_DRAWN // (_CHAINS * len(self._tables)), 4, 64))
        graphs = self._draw(np.r_[_ANNEALING, np.ones(draws)], draws)
        return np.quantile((graphs.parents >= 0).sum(axis=2), 1 - _SUPPORTED, 0, method="lower")

    def best_graph(self) -> np.ndarray:
        """Anneal the chains once more, and return the best one's padded rows of parents."""
        graphs = self._draw(_ANNEALING, 1)
        return graphs.parents[graphs.weights.argmax()]

    def _count(self) -> int:
        return sum(map(len, self._tables))

    def _draw(self, temperatures: np.ndarray, draws: int) -> Graphs:
        best = [(table, table.best.nonzero()[0]) for table in self._tables]
        families = stack_families([table.parents.take(rows, axis=0) for table, rows in best])
        weights = np.concatenate([table.weights.take(rows) for table, rows in best])
        ranking = rank_families(families, weights, np.arange(len(weights)))
        graphs = run_chains(ranking, self._places, temperatures, draws, self._rng)
        self._places = graphs.places[-_CHAINS:]
        return graphs

    def _choose_near(self, graphs: Graphs) -> None:
        """Call a variable near if it is a likely parent, or within two edges in some graph."""
        linked = np.zeros((len(graphs.places), *self._likely.shape), bool)
        linked[graphs.links()] = True
        ever = self._likely | linked.any(axis=0)
        for node, table in enumerate(self._tables):
            near = ever[node] | linked[linked[:, node]].any(axis=0)
            table.set_near(near | (len(table.rules.options) <= _FEW_OPTIONS))

    def _grow_greedily(self, graphs: Graphs, most_seconds: float) -> None:
        """Improve each node's best set in each graph, and in the orders that turn its edges."""
        turned = MovedContexts(graphs)
        own = [Leaders(contexts) for contexts in non_descendants(graphs)]
        moved = [Leaders(turned.of(node)) for node in range(len(own))]

        def propose(node: int) -> Proposal:
            table = self._tables[node]
            main = table.find_best(own[node])
            best = np.concatenate([main, table.find_best(moved[node])])
            table.add_near(main)
            near = np.concatenate([best, table.subsets_of(main)])
            return table.neighbours(best, near, main[:_CHAINS], _FAR_DEPTH)

        for node in self._extend(propose, _GREEDY_STEPS, most_seconds):
            self._tables[node].find_best(own[node])
            self._tables[node].find_best(moved[node])

    def _around_likely_sets(self, node: int) -> Proposal:
        table, count = self._tables[node], len(self._tables)
        shares = table.shares()
        if not table.near.all():
            self._likely[node] = self.parent_shares(node) >= _NEAR
            table.set_near(table.near | self._likely[node])
        most = _MOST_NEIGHBOURS // count // max(table.near.sum(), 1)
        heavy = np.flatnonzero(_heaviest(shares, _UNEXPANDED, most))
        exchanged = table.subsets_of(heavy[shares[heavy] >= _EXCHANGED])
        wide = heavy[shares[heavy] >= min(max(_WIDE * count, 1e-3), _EXCHANGED)]
        return table.neighbours(heavy, np.r_[heavy, exchanged], wide, _FAR_DEPTH)

    def _extend(
        self, propose: Callable[[int], Proposal], steps: int, most_seconds: float
    ) -> list[int]:
        """Score what each node proposes, up to `steps` times. Return the nodes still growing."""
        growing, count = [], len(self._tables)
        # A few nodes left over would cost as many calls of the scorer as all the others.
        at_once = count if count < 2 * _NODES_AT_ONCE else _NODES_AT_ONCE
        for first in range(0, count, at_once):
            nodes = list(range(count)[first : first + at_once])
            for _ in range(steps):
                check_time()
                if self._scorer.seconds > most_seconds:
                    break
                proposals = {node: propose(node) for node in nodes}
                nodes = [node for node in nodes if len(proposals[node].parents)]
                scores = self._scorer.score([(node, proposals[node].parents) for node in nodes])
                for node, scored in zip(nodes, scores, strict=True):
                    self._tables[node].add(proposals[node], scored)
            growing += nodes
        return growing


def _heaviest(shares: np.ndarray, left: tuple[float, int, float], most: int) -> np.ndarray:
    """Mark the heaviest sets, down to the share that may be `left`, but no more than `most`."""
    falling = np.sort(shares)[::-1][: np.count_nonzero(shares > 0)]
    fine, few, coarse = left
    ample, needed = np.searchsorted(np.cumsum(falling), [1 - fine, 1 - coarse]) + 1
    count = min(max(min(ample, few), needed), most, len(falling))
    return down_to(shares, falling[count - 1] if count else math.inf, count)
