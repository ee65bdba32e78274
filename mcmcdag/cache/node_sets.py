"""The parent sets of one node that a search has scored, and their shares of its mass."""

from typing import NamedTuple

import numpy as np

from mcmcdag.cache.contexts import masses_in
from mcmcdag.cache.families import (
    FamilyIndex,
    empty_index,
    enter_family,
    find_family,
    needed_width,
    toggle_parent,
)
from mcmcdag.cache.neighbours import Additions, Known, Proposal, list_neighbours
from mcmcdag.cache.ranking import falling_order
from mcmcdag.jit import kernel, unsigned
from mcmcdag.models.scorer import set_size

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
        weights = np.empty(len(scores))
        _weigh(parents, scores, self.size_priors, self.edge_priors, weights)
        return weights


class Leaders:
    """Some contexts, and the sets that were heaviest in them when the table had `seen` sets."""

    def __init__(self, contexts: np.ndarray) -> None:
        self.contexts, self.rows, self.seen = contexts, np.empty(0, np.int64), 0


class NodeSets:
    """A growing table of one node's parent sets.

    Attributes
    ----------
    parents, keys, scores, weights : numpy.ndarray
        Ascending padded rows, their keys, their scores, and score plus log prior.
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
        self.rules, self.near = rules, np.zeros(len(keys), bool)
        self.groups = np.empty((0, 1), np.int16)
        self._options = rules.options.astype(np.int16)[:, None]
        self._count, self._index = 0, empty_index(keys, 0)
        # These have room for more sets, and the attributes are views of their first rows.
        self._parents: np.ndarray = np.empty((0, 1), np.int16)
        self._room = [np.empty(0, kind) for kind in (float, float, bool, bool, bool, np.int8)]
        self._masses = self._rounds = np.empty(0)
        self._by_weight = np.empty(0, np.int64)
        self.add(Proposal(np.ascontiguousarray(parents), np.full(len(scores), -np.inf)), scores)

    def __len__(self) -> int:
        return self._count

    def add(self, proposal: Proposal, scores: np.ndarray) -> None:
        """Store newly scored sets."""
        weights = self.rules.weigh(proposal.parents, scores)
        kept = (weights >= proposal.floors).nonzero()[0]
        if not len(kept):
            return
        first, parents = self._count, proposal.parents.take(kept, axis=0)
        self._lengthen(parents)
        self.scores[first:], self.weights[first:] = scores[kept], weights[kept]
        _enter_sets(self._known, parents)

    def set_near(self, near: np.ndarray) -> None:
        """Choose the options that are tried even on a light set."""
        if np.count_nonzero(near > self.near):
            self.added[self.added == NEAR] = UNTRIED
        self.near = near

    def add_near(self, rows: np.ndarray) -> None:
        """Count the members of the sets at `rows` as near."""
        members = self.parents.take(rows, axis=0)
        near = self.near.copy()
        near[members[members >= 0]] = True
        self.set_near(near)

    def find_best(self, leaders: Leaders) -> np.ndarray:
        """Mark the sets that are heaviest in some context. Return their rows, by weight."""
        if leaders.seen == self._count:
            return leaders.rows
        # Only a new set can displace a leader.
        new = leaders.seen + (~self._dominated[leaders.seen :]).nonzero()[0]
        rows = self._merged(leaders.rows, new)
        leaders.rows = masses_in(leaders.contexts, self.parents, self.weights, rows, 0.0)[0]
        leaders.seen, self.best[leaders.rows] = self._count, True
        return leaders.rows

    def observe(self, contexts: np.ndarray, depth: float) -> np.ndarray:
        """Return each set's share of the mass in a round of contexts, and remember it."""
        best, masses = masses_in(contexts, self.parents, self.weights, self._ranked(), depth)
        self.best[best] = True
        masses /= masses.sum()
        summed, rounds = masses.copy(), np.ones(len(masses))
        summed[: len(self._masses)] += self._masses
        rounds[: len(self._rounds)] += self._rounds
        self._masses, self._rounds = summed, rounds
        return masses

    def shares(self) -> np.ndarray:
        """Return each set's mean share over the rounds since it was scored, scaled to sum to 1."""
        shares = np.zeros(self._count)
        np.divide(self._masses, self._rounds, out=shares[: len(self._masses)])
        shares /= shares.sum() or 1
        return shares

    def subsets_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the rows of the known sets that lack one parent of a set at `rows`."""
        found = np.empty(len(rows) * self.parents.shape[1], np.int64)
        return found[: _list_subsets(self._known, rows, found)]

    def neighbours(
        self, shrink: np.ndarray, near: np.ndarray, wide: np.ndarray, depth: float
    ) -> Proposal:
        """List the unscored sets that differ by one parent from those at the given rows.

        The sets at `shrink` lose a parent, those at `near` gain a near option, and those at
        `wide` gain any option or group. A set with a far option is stored only if its log weight
        is within `depth` of the set that it came from.
        """
        wide = _newly_marked(self.added, wide, WIDE)
        near = _newly_marked(self.added, near, NEAR)
        shrink = _newly_marked(self.removed, shrink, True)
        if not len(wide) + len(near) + len(shrink):
            return Proposal(self.parents[:0], self.weights[:0])
        close = self.near[self.rules.options]
        depths = np.where(close, np.inf, depth)
        grown = [
            Additions(near, self._options[close], depths[close]),
            Additions(wide, self._options, depths),
            Additions(wide, self.groups, np.full(len(self.groups), np.inf)),
        ]
        return list_neighbours(self._known, shrink, self.rules.required, grown, self.rules.limit)

    def _merged(self, ranked: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Put `new` rows among those `ranked` by falling weight, and after any that tie."""
        new = new.take(falling_order(self.weights.take(new)))
        if not len(ranked):
            return new
        rows = np.concatenate([ranked, new])
        # The stable sort has only to merge two runs.
        return rows.take((-self.weights.take(rows)).argsort(kind="stable"))

    def _ranked(self) -> np.ndarray:
        """Return every row, heaviest first."""
        if len(self._by_weight) < self._count:
            new = np.arange(len(self._by_weight), self._count)
            self._by_weight = self._merged(self._by_weight, new)
        return self._by_weight

    def _lengthen(self, parents: np.ndarray) -> None:
        """Add empty rows, as many and as wide as `parents` need."""
        count, more = self._count, len(parents)
        room, width = self._parents.shape
        width = needed_width(parents, width)
        if count + more > room:
            room = 2 * (count + more)
            for place, before in enumerate(self._room):
                self._room[place] = np.zeros(room, before.dtype)
                self._room[place][:count] = before[:count]
            keys, self._index = self._index.family_keys, empty_index(self._index.node_keys, room)
            _enter_keys(self._index, keys[:count])
        if (room, width) != self._parents.shape:
            old, self._parents = self._parents[:count], np.full((room, width), -1, np.int16)
            self._parents[:count, : old.shape[1]] = old
        count = self._count = count + more
        self.parents, self.keys = self._parents[:count], self._index.family_keys[:count]
        self.scores, self.weights, self._dominated, self.best, self.removed, self.added = (
            each[:count] for each in self._room
        )
        self._known = Known(self.parents, self.weights, self._dominated, self._index)


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """Mark the `count` largest values. Of those that tie, the first ones are taken."""
    if not 0 < count < len(values):
        return np.full(len(values), count > 0)
    return down_to(values, np.partition(values, -count)[-count], count)


def down_to(values: np.ndarray, least: float, count: int) -> np.ndarray:
    """Do as `largest`, given the `least` of the values to mark."""
    marks = values > least
    marks[np.flatnonzero(values == least)[: count - np.count_nonzero(marks)]] = True
    return marks


def _newly_marked(marks: np.ndarray, rows: np.ndarray, mark: int) -> np.ndarray:
    """Raise the `marks` at `rows` to `mark`, and return the rows at which they were lower."""
    rows = rows[marks[rows] < mark]
    marks[rows] = mark
    return rows


@kernel(allocates=False)
def _weigh(
    parents: np.ndarray,
    scores: np.ndarray,
    size_priors: np.ndarray,
    edge_priors: np.ndarray,
    weights: np.ndarray,
) -> None:
    for row in range(len(scores)):
        size, edges = set_size(parents, row), 0.0
        for slot in range(size):
            edges += edge_priors[unsigned(parents[row, slot])]
        weight = scores[row] + (size_priors[size] + edges)
        weights[row] = weight if weight > UNFITTED else UNFITTED


@kernel(allocates=False)
def _enter_keys(index: FamilyIndex, keys: np.ndarray) -> None:
    for row in range(len(keys)):
        enter_family(index, 0, keys[row], row)


@kernel(allocates=False)
def _enter_sets(known: Known, new: np.ndarray) -> None:
    """Fill the last rows of `known`, which have their weights, with the `new` sets in order."""
    parents, index, first = known.parents, known.hashes, len(known.parents) - len(new)
    for row in range(first, len(parents)):
        size, key = set_size(new, row - first), 0
        for slot in range(size):
            parent, place = new[row - first, slot], slot
            while place and parents[row, place - 1] > parent:
                parents[row, place] = parents[row, place - 1]
                place -= 1
            parents[row, place] = parent
            key ^= index.node_keys[parent]
        enter_family(index, 0, key, row)
        # The last parent is the likeliest to be needless.
        for slot in range(size - 1, -1, -1):
            subset = find_family(index, 0, key ^ index.node_keys[new[row - first, slot]])
            if subset >= 0 and known.weights[subset] >= known.weights[row]:
                known.dominated[row] = True
                break


@kernel(allocates=False)
def _list_subsets(known: Known, rows: np.ndarray, found: np.ndarray) -> int:
    count = 0
    for row in rows:
        for slot in range(set_size(known.parents, row)):
            found[count] = toggle_parent(known.hashes, 0, row, known.parents[row, slot])
            count += found[count] >= 0
    return count
