"""Choosing one node's parent sets from the data, where there are too many to keep.

The search grows promising sets by every other variable, one size at a time, and ranks the
variables as parents by what it sees. It keeps every single parent, every combination of the
best-ranked, the most promising other sets, and all their subsets.

A set's promise is a guess at its log probability. Each member adds the lesser of what it gains
the set and minus the log of its rank. So a set is dear if it scores below one of its subsets or
has several unlikely members, but not for scoring below a rival, which the rest of the graph may
rule out.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mcmcdag.cache.subsets import subsets, with_members
from mcmcdag.models.scorer import Scorer

# A failed fit ranks below every success.
_FAILED = -1e15


class Search(NamedTuple):
    """What to do for one node. Sizes count optional parents only.

    Attributes
    ----------
    child : int
        The node.
    options, required : numpy.ndarray
        The parents that it may have, and that it must have.
    room : int
        The largest size of a set.
    named : numpy.ndarray
        The positions of options to combine in every way, whatever their rank.
    explored : int
        How many of the options, from the first, to grow sets by and to rank.
    width : int
        How many of the best-ranked options to combine in every way.
    others, heaviest : int
        How many other sets to keep for their promise, and for their weight alone.
    grown : tuple of int
        How many sets of each size, from 0, to grow.
    size_priors, edge_priors : numpy.ndarray
        The log prior of each size, and what each option adds to it.
    """

    child: int
    options: np.ndarray
    required: np.ndarray
    room: int
    named: np.ndarray
    explored: int
    width: int
    others: int
    heaviest: int
    grown: tuple[int, ...]
    size_priors: np.ndarray
    edge_priors: np.ndarray


class Found(NamedTuple):
    """A node's parent sets, by size and then in order, with their scores.

    `weights` adds the log prior, but is minus infinity where dropping a parent does better.
    """

    parents: np.ndarray
    scores: np.ndarray
    weights: np.ndarray


def choose_sets(scorer: Scorer, search: Search) -> Found:
    """Choose and score one node's parent sets."""
    levels = [_Level(scorer, search, size) for size in range(search.room + 1)]
    best, kept = search.named, [level.sets for level in levels]
    if search.explored:
        ranked, kept = _explore(levels, search)
        best = np.union1d(best, ranked)
        heavy = _top_of_all([level.weights for level in levels], search.heaviest)
        kept = [np.vstack([kept[k], levels[k].sets[at]]) for k, at in enumerate(heavy)]
    core = subsets(best, min(search.room, len(best)), search.room + 1)
    sizes = (core >= 0).sum(axis=1)
    singles = np.arange(len(search.options), dtype=np.int16)[:, None]
    width = max(search.room + len(search.required), 1)
    parts, below = [], np.empty((0, search.room), np.int16)
    for size, level in reversed(list(enumerate(levels))):
        wanted = np.vstack([core[sizes == size, :size], kept[size], below])
        rows = np.unique(level.find(singles if size == 1 else wanted))
        below, weights = _without_one(level.sets[rows]), level.weights[rows]
        if size:
            weights[
                weights <= levels[size - 1].weigh(below).reshape(size, -1).max(axis=0)
            ] = -np.inf
        sets = with_members(search.options[level.sets[rows]], search.required, width)
        order = np.lexsort(sets.T[::-1])
        parts.append((sets[order], level.scores[rows[order]], weights[order]))
    return Found(*map(np.concatenate, zip(*parts[::-1], strict=True)))


class _Level:
    """The sets of one size that have been scored, as positions in the options, in any order."""

    def __init__(self, scorer: Scorer, search: Search, size: int) -> None:
        self._scorer, self._search = scorer, search
        self._option_keys = np.random.PCG64(0).random_raw(len(search.options))
        self._keys = pd.Index(self._option_keys[:0])
        self.sets = np.empty((0, size), np.int16)
        self.scores = self.weights = np.empty(0)

    def find(self, sets: np.ndarray) -> np.ndarray:
        """Return the row of each set, scoring those that are new."""
        keys = np.zeros(len(sets), np.uint64)
        for column in sets.T:
            keys ^= self._option_keys.take(column)
        rows = self._keys.get_indexer(keys)
        if (new := np.flatnonzero(rows < 0)).size:
            codes, fresh = pd.factorize(keys[new])
            rows[new] = len(self.sets) + codes
            first = np.empty(len(fresh), np.int64)
            first[codes[::-1]] = new[::-1]
            self._keys = self._keys.append(pd.Index(fresh))
            self._score(sets.take(first, axis=0))
        return rows

    def weigh(self, sets: np.ndarray) -> np.ndarray:
        """Return each set's score plus log prior."""
        rows = self.find(sets)
        return self.weights[rows]

    def _score(self, sets: np.ndarray) -> None:
        search, given = self._search, len(self._search.required)
        parents = np.full((len(sets), max(given + sets.shape[1], 1)), -1, np.int16)
        parents[:, :given] = search.required
        weights = np.full(len(sets), search.size_priors[sets.shape[1]])
        for place, column in enumerate(sets.T, given):
            parents[:, place] = search.options.take(column)
            weights += search.edge_priors.take(column)
        scores = self._scorer.score(search.child, parents)
        self.sets = np.vstack([self.sets, sets])
        self.scores = np.append(self.scores, scores)
        self.weights = np.append(self.weights, np.fmax(weights + scores, _FAILED))


def _explore(levels: list[_Level], search: Search) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the best-ranked options, and the other promising sets of each size."""
    count = search.explored
    # Direct neighbours gain in any company, parents that act together gain more in some than alone,
    # and those that a reversed edge would need add most to the best sets.
    least_gain, most_gain, best_weight = (np.full(count, x) for x in (np.inf, -np.inf, -np.inf))
    shortlists = [(np.empty((1, 0), np.int16), np.empty((1, 0)))]
    doubts = np.zeros(count)
    for size, level in enumerate(levels[1 : count + 1], 1):
        sets, gains = shortlists[-1]
        bases = sets[_top(_promise(sets, gains, doubts), search.grown[size - 1])]
        grown = np.empty((len(bases), count, size), np.int16)
        grown[:, :, :-1], grown[:, :, -1] = bases[:, None], np.arange(count)
        valid = np.ones((len(bases), count), bool)
        valid[np.arange(len(bases))[:, None], bases] = False
        rows = level.find(grown.reshape(-1, size).compress(valid.ravel(), axis=0))
        weights = np.full(valid.shape, np.nan)
        weights[valid] = level.weights[rows]
        gains = weights - levels[size - 1].weigh(bases)[:, None]
        least_gain = np.fmin(least_gain, np.fmin.reduce(gains))
        if size == 1:
            alone = np.maximum(gains[0], 0)
        most_gain = np.fmax(most_gain, np.fmax.reduce(gains))
        best_weight = np.fmax(best_weight, np.fmax.reduce(weights))
        doubts = np.log(_merged_ranks(least_gain, most_gain - alone, best_weight))
        # Only the last member's gain is known so far, which bounds the promise from above.
        hopes = np.minimum(gains, -doubts) - doubts[bases].sum(axis=1, keepdims=True)
        bounds = np.zeros(len(level.sets))
        np.minimum.at(bounds, rows, hopes[valid])
        more = search.grown[size] if size < search.room else 0
        chosen = _top(bounds, max(2 * search.others, more))
        sets = level.sets[chosen]
        without = levels[size - 1].weigh(_without_one(sets)).reshape(size, -1).T
        shortlists.append((sets, level.weights[chosen, None] - without))
    shortlists += [(level.sets, np.empty(level.sets.shape)) for level in levels[count + 1 :]]
    best = _top(-doubts, search.width)
    outside = [~np.isin(sets, best).all(axis=1) & (sets.shape[1] > 1) for sets, _ in shortlists]
    promises = [_promise(*pair, doubts)[at] for pair, at in zip(shortlists, outside, strict=True)]
    parts = zip(shortlists, outside, _top_of_all(promises, search.others), strict=True)
    return best, [sets[at][taken] for (sets, _), at, taken in parts]


def _promise(sets: np.ndarray, gains: np.ndarray, doubts: np.ndarray) -> np.ndarray:
    return np.minimum(gains, -doubts[sets]).sum(axis=1)


def _merged_ranks(*merits: np.ndarray) -> np.ndarray:
    """Rank from 1, taking the next best from each list of merits in turn."""
    turns = np.argsort(-np.array(merits), axis=1, kind="stable").T.ravel()
    return np.argsort(pd.unique(turns)) + 1


def _top(values: np.ndarray, count: int) -> np.ndarray:
    """Return where the `count` highest values are. Ties go to the earlier."""
    if count >= len(values):
        return np.arange(len(values))
    cut = np.partition(values, -count)[-count]
    return np.sort(np.r_[np.flatnonzero(values > cut), np.flatnonzero(values == cut)][:count])


def _top_of_all(by_size: list[np.ndarray], budget: int) -> list[np.ndarray]:
    """Mark the sets with the highest values. A large one is charged for the subsets it brings."""
    values, counts = np.concatenate(by_size), [*map(len, by_size)]
    ends, taken = np.cumsum(counts), np.zeros(len(values), bool)
    if budget:
        best = _top(values, budget)
        best = best[np.argsort(-values[best], kind="stable")]
        charges = 2.0 ** np.maximum(np.searchsorted(ends, best, side="right") - 3, 0)
        taken[best[np.cumsum(charges) - charges < budget]] = True
    return np.split(taken, ends[:-1])


def _without_one(sets: np.ndarray) -> np.ndarray:
    """Stack the sets without their first member, then without their second, and so on."""
    return np.vstack([np.delete(sets, place, axis=1) for place in range(sets.shape[1])] or [sets])
