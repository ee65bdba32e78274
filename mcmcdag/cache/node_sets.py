"""The parent sets of one node that a search has scored, and what they weigh in given contexts.

A *context* is a set of variables that the node may take parents from, such as its non-descendants
in one graph. Contexts are packed 64 to a word: bit ``c`` of ``contexts[v, word]`` says that
context ``c`` allows variable ``v``. The last row has a bit for every context in use.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mcmcdag.cache.families import padded
from mcmcdag.cache.subsets import with_members
from mcmcdag.jit import kernel, lowest_bit

# Which variables a set has been tried with: none, the near ones, or all.
UNTRIED, NEAR, WIDE = 0, 1, 2
# The log weight of a family that could not be fitted.
UNFITTED = -1e12


class NodeRules(NamedTuple):
    """What one node may take, and at what price.

    Attributes
    ----------
    options, required : numpy.ndarray
        The parents that it may have, and that it must have.
    limit : int
        The most parents, the required ones included.
    size_priors, edge_priors : numpy.ndarray
        The log prior of each size, and what each variable adds to it.
    """

    options: np.ndarray
    required: np.ndarray
    limit: int
    size_priors: np.ndarray
    edge_priors: np.ndarray

    def weigh(self, parents: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Add the log prior to scores."""
        present = parents >= 0
        priors = self.size_priors[present.sum(axis=1)]
        if self.edge_priors.any():
            priors = priors + (self.edge_priors[parents] * present).sum(axis=1)
        return np.fmax(scores + priors, UNFITTED)


class Proposal(NamedTuple):
    """Sets to score, with their keys.

    Attributes
    ----------
    parents, keys : numpy.ndarray
    floors : numpy.ndarray
        A set whose log weight is under its floor is not stored.
    subset_weights : numpy.ndarray
        The log weight of the subset that each set came from, or minus infinity.
    """

    parents: np.ndarray
    keys: np.ndarray
    floors: np.ndarray
    subset_weights: np.ndarray

    @classmethod
    def of(cls, parents: np.ndarray, keys: np.ndarray) -> Self:
        """Propose sets that are all to be stored, and that have no known subset."""
        return cls(parents, keys, *np.full((2, len(keys)), -np.inf))


def variable_keys(count: int) -> np.ndarray:
    """Return a random key for each variable, and then 0, which answers for the padding of a row."""
    return np.append(np.random.PCG64(0).random_raw(count).view(np.int64), 0)


def set_keys(keys: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return the key of each padded row: the exclusive or of its members' keys."""
    combined = np.zeros(len(parents), np.int64)
    for column in parents.T:
        combined ^= keys.take(column)
    return combined


class NodeSets:
    """A growing table of one node's parent sets.

    Attributes
    ----------
    parents, scores, weights : numpy.ndarray
        Ascending padded rows, their scores, and score plus log prior.
    best : numpy.ndarray
        Boolean: the sets that have been the heaviest in some context.
    added, removed : numpy.ndarray
        Which variables have been tried as one more parent, and whether each parent has been
        tried away.
    near : numpy.ndarray
        Boolean: the options that are tried even on a light set.
    groups : numpy.ndarray
        Padded rows of variables that matter only together, and so are added together.
    """

    def __init__(
        self, rules: NodeRules, keys: np.ndarray, parents: np.ndarray, scores: np.ndarray
    ) -> None:
        self.rules, self._variable_keys = rules, keys
        self.parents = np.empty((0, 1), np.int16)
        self.scores = self.weights = self._masses = self._rounds = np.empty(0)
        self.best = self.removed = self._dominated = np.empty(0, bool)
        self.added = np.empty(0, np.int8)
        self.keys = self._sorted_keys = self._by_key = self._by_weight = np.empty(0, np.int64)
        self.near = np.zeros(len(keys) - 1, bool)
        self.groups = np.empty((0, 1), np.int16)
        self.add(Proposal.of(parents, set_keys(keys, parents)), scores)

    def add(self, proposal: Proposal, scores: np.ndarray) -> None:
        """Store newly scored sets."""
        weights = self.rules.weigh(proposal.parents, scores)
        kept = np.flatnonzero(weights >= proposal.floors)
        if not len(kept):
            return
        parents = proposal.parents[kept]
        width = max(self.parents.shape[1], int((parents >= 0).sum(axis=1).max()))
        if width > self.parents.shape[1]:
            self.parents = padded(self.parents, width)
        rows = np.arange(len(self.keys), len(self.keys) + len(kept))
        self.parents = np.vstack([self.parents, with_members(parents, rows[:0], width)])
        self.scores = np.concatenate([self.scores, scores[kept]])
        self.weights = np.concatenate([self.weights, weights[kept]])
        self.keys = np.concatenate([self.keys, proposal.keys[kept]])
        self.best = np.concatenate([self.best, np.zeros(len(kept), bool)])
        self.removed = np.concatenate([self.removed, np.zeros(len(kept), bool)])
        self.added = np.concatenate([self.added, np.zeros(len(kept), np.int8)])
        dominated = weights[kept] <= proposal.subset_weights[kept]
        self._dominated = np.concatenate([self._dominated, dominated])
        self._by_key = _merged(self._by_key, rows, self.keys)
        self._by_weight = _merged(self._by_weight, rows, -self.weights)
        self._sorted_keys = self.keys[self._by_key]

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Return the row of the set with each key, or -1."""
        places = np.minimum(np.searchsorted(self._sorted_keys, keys), len(self.keys) - 1)
        return np.where(self._sorted_keys[places] == keys, self._by_key[places], -1)

    def set_near(self, near: np.ndarray) -> None:
        """Choose the options that are tried even on a light set."""
        if (near & ~self.near).any():
            self.added[self.added == NEAR] = UNTRIED
        self.near = near

    def add_near(self, rows: np.ndarray) -> None:
        """Count the members of the sets at `rows` as near."""
        members = np.zeros(len(self._variable_keys), bool)
        members[self.parents[rows]] = True
        self.set_near(self.near | members[:-1])

    def find_best(self, contexts: np.ndarray) -> np.ndarray:
        """Mark the sets that are heaviest in some context. Return their rows, by weight."""
        rows = self._by_weight[~self._dominated[self._by_weight]]
        return rows[self._masses_in(contexts, 0.0, rows)[rows] > 0]

    def observe(self, contexts: np.ndarray, depth: float) -> np.ndarray:
        """Return each set's share of the mass in a round of contexts, and remember it."""
        masses = self._masses_in(contexts, depth, self._by_weight)
        masses /= masses.sum()
        new = np.zeros(len(masses) - len(self._masses))
        self._masses = np.append(self._masses, new) + masses
        self._rounds = np.append(self._rounds, new) + 1
        return masses

    def shares(self) -> np.ndarray:
        """Return each set's mean share over the rounds since it was scored, scaled to sum to 1."""
        shares = np.zeros(len(self.keys))
        shares[: len(self._masses)] = self._masses / self._rounds
        return shares / (shares.sum() or 1)

    def subsets_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the rows of the known sets that lack one parent of a set at `rows`."""
        parents = self.parents[rows]
        found = self.find((self.keys[rows, None] ^ self._variable_keys[parents])[parents >= 0])
        return found[found >= 0]

    def neighbours(
        self, shrink: np.ndarray, near: np.ndarray, wide: np.ndarray, depth: float
    ) -> Proposal:
        """List the unscored sets that differ by one parent from those at the given rows.

        The sets at `shrink` lose a parent, those at `near` gain a near option, and those at
        `wide` gain any option or group. A set with a far option is stored only if its log weight
        is within `depth` of the set that it came from.
        """
        options = self.rules.options
        close = self.near[options]
        wide = wide[self.added[wide] < WIDE]
        self.added[wide] = WIDE
        near = pd.unique(near[self.added[near] < NEAR])
        self.added[near] = NEAR
        shrink = shrink[~self.removed[shrink]]
        self.removed[shrink] = True
        parts = []
        if len(shrink):
            parts.append(self._without_one(shrink))
        if len(near):
            parts.append(self._with_one(near, options[close], np.full(close.sum(), np.inf)))
        if len(wide):
            parts.append(self._with_one(wide, options, np.where(close, np.inf, depth)))
            if len(self.groups):
                parts.append(self._with_group(wide))
        if not parts:
            return Proposal.of(self.parents[:0], self.keys[:0])
        width = max(part.parents.shape[1] for part in parts)
        parents = np.vstack([padded(part.parents, width) for part in parts])
        keys = np.concatenate([part.keys for part in parts])
        codes, distinct = pd.factorize(keys)
        # A set that is reached in several ways is scored once, in the place where it came first.
        first = np.empty(len(distinct), np.int64)
        first[codes[::-1]] = np.arange(len(keys))[::-1]
        floors, heaviest = np.full(len(distinct), np.inf), np.full(len(distinct), -np.inf)
        np.minimum.at(floors, codes, np.concatenate([part.floors for part in parts]))
        np.maximum.at(heaviest, codes, np.concatenate([part.subset_weights for part in parts]))
        return Proposal(parents[first], distinct, floors, heaviest)

    def _unscored(self, parents: np.ndarray) -> Proposal:
        """Pick the distinct rows of `parents` that have no score yet."""
        keys, first = np.unique(set_keys(self._variable_keys, parents), return_index=True)
        new = self.find(keys) < 0
        return Proposal.of(parents[first[new]], keys[new])

    def _masses_in(self, contexts: np.ndarray, depth: float, rows: np.ndarray) -> np.ndarray:
        """Sum over contexts each set's weight as a share of the heaviest, down to `depth`."""
        masses, words = np.zeros(len(self.keys)), contexts.shape[1]
        waiting, counting, fits = np.zeros((3, words), np.int64)
        tops, scales = np.empty((2, words, 64))
        scan = _Scan(waiting, counting, fits, np.zeros(words), tops, scales)
        _add_masses(self.parents, self.weights, rows, contexts, depth, scan, masses, self.best)
        return masses

    def _without_one(self, rows: np.ndarray) -> Proposal:
        parents = self.parents[rows]
        keys = self.keys[rows, None] ^ self._variable_keys[parents]
        wanted = self.find(keys) < 0
        for required in self.rules.required:
            wanted &= parents != required
        base, place = np.nonzero(wanted)
        smaller = parents[base]
        smaller[np.arange(len(base)), place] = -1
        smaller.view(np.uint16).sort(axis=1)
        return Proposal.of(smaller, keys[wanted])

    def _with_one(self, rows: np.ndarray, options: np.ndarray, depths: np.ndarray) -> Proposal:
        """Put each option last in each set, which is the order that scorers are fastest at."""
        parents = self.parents[rows]
        sizes = (parents >= 0).sum(axis=1)
        members = np.zeros((len(rows), len(self._variable_keys)), bool)
        members[np.arange(len(rows))[:, None], parents] = True
        keys = self.keys[rows, None] ^ self._variable_keys[options]
        wanted = (self.find(keys) < 0) & ~members[:, options] & (sizes < self.rules.limit)[:, None]
        base, option = np.nonzero(wanted)
        larger = padded(parents, int(sizes.max()) + 1).take(base, axis=0)
        larger[np.arange(len(base)), sizes[base]] = options[option]
        weights = self.weights[rows][base]
        return Proposal(larger, keys[wanted], weights - depths[option], weights)

    def _with_group(self, rows: np.ndarray) -> Proposal:
        joined = np.hstack(
            [
                np.repeat(self.parents[rows], len(self.groups), axis=0),
                np.tile(self.groups, (len(rows), 1)),
            ]
        )
        joined.view(np.uint16).sort(axis=1)
        joined[:, 1:][joined[:, 1:] == joined[:, :-1]] = -1
        joined.view(np.uint16).sort(axis=1)
        return self._unscored(joined[(joined >= 0).sum(axis=1) <= self.rules.limit])


def _merged(ordered: np.ndarray, more: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sort rows by value. The stable sort takes advantage of those that are in order already."""
    rows = np.concatenate([ordered, more])
    return rows[np.argsort(values[rows], kind="stable")]


class _Scan(NamedTuple):
    """The state of `_add_masses`, by word, and for the last two by context."""

    waiting: np.ndarray  # the contexts that have allowed no set yet
    counting: np.ndarray  # those that have, and are still within the depth
    fits: np.ndarray  # those that allow the present set
    latest: np.ndarray  # the last top to be found
    tops: np.ndarray  # the log weight of the heaviest set allowed
    scales: np.ndarray  # exp(latest - top)


@kernel(allocates=False)
def _add_masses(
    parents: np.ndarray,
    weights: np.ndarray,
    by_weight: np.ndarray,
    contexts: np.ndarray,
    depth: float,
    scan: _Scan,
    masses: np.ndarray,
    best: np.ndarray,
) -> None:
    """Go down the sets, heaviest first, for all contexts at once.

    The first set that a context allows is its heaviest, and gives its top. A share is
    ``exp(weight - latest top)`` times the context's scale, so a word needs only one exponential.
    At depth 0 only the heaviest counts, and the context is then done with.
    """
    waiting, counting, fits = scan.waiting, scan.counting, scan.fits
    latest, tops, scales = scan.latest, scan.tops, scan.scales
    words = len(fits)
    for word in range(words):
        waiting[word] = contexts[-1, word]
    for row in by_weight:
        weight, remaining = weights[row], 0
        for word in range(words):
            fits[word] = waiting[word] | counting[word]
            remaining |= fits[word]
        if not remaining:
            break
        for parent in parents[row]:
            if parent < 0:
                break
            for word in range(words):
                fits[word] &= contexts[parent, word]
        for word in range(words):
            opened = fits[word] & waiting[word]
            if opened:
                best[row], latest[word] = True, weight
                waiting[word] &= ~opened
                if depth == 0:
                    masses[row] += 1
                    continue
                counting[word] |= opened
                for context in range(64):
                    if opened >> context & 1:
                        tops[word, context], scales[word, context] = weight, 1.0
                    elif counting[word] >> context & 1:
                        scales[word, context] = math.exp(weight - tops[word, context])
            left, total = fits[word], 0.0
            while left:
                context = lowest_bit(left)
                if weight < tops[word, context] - depth:
                    counting[word] &= ~(1 << context)
                else:
                    total += scales[word, context]
                left &= left - 1
            if total > 0:
                masses[row] += total * math.exp(weight - latest[word])
