"""The default score of a grouped table, as a sum of scores of the same kind on other tables.

Each part is a function of the set alone, so equivalent graphs still score the same.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.forms import Form
from mcmcdag.models.flexible.between import between_groups, within_links, without_confounding
from mcmcdag.models.flexible.groups import find_traits
from mcmcdag.models.flexible.reading import with_forms
from mcmcdag.models.scorer import SetScorer

# Tables are worth having once, for some category, they beat lines by this much and by this share.
_CLEAR_LEAD, _CLEAR_SHARE = 10.0, 0.2
_TRIED_PARENTS, _MOST_TRIED_CHILDREN = 3, 50
# What it costs, squared, for each term that a set has beyond what the groups can tell apart.
_EXCESS_COST = 30.0


class Role(NamedTuple):
    """How a part departs from the default score of its table.

    Attributes
    ----------
    weight : float, optional
        What each case counts for.
    pooled : bool
        Whether the terms keep the groups' intercepts.
    revise : callable, optional
        Changes the covariance of the terms, given where each column's terms begin.
    """

    weight: float | None = None
    pooled: bool = False
    revise: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None


class Part(Protocol):
    """The default score of one table, with each column's terms and what a case counts for."""

    sharing: np.ndarray
    widths: np.ndarray
    nominal: np.ndarray
    row_weight: float

    def terms(self, child: int, sets: np.ndarray) -> np.ndarray:
        """Return F of each row."""

    def seconds_per_set(self, size: int) -> float:
        """Guess, without a clock, how long F takes for a set of `size`."""


PartOf = Callable[[Dataset, Role], Part]


class GroupedScorer(SetScorer):
    """Lines within groups, interactions of categories, and links of traits between groups."""

    def __init__(self, data: Dataset, part_of: PartOf) -> None:
        super().__init__(data)
        traits = find_traits(data)
        self._parts: list[tuple[int, _Subset]] = []
        if not traits.all():
            within = _Subset(data, ~traits, part_of, Role())
            self._parts = [(1, within), *_interactions(data, ~traits, within.part, part_of)]
        self._between: dict[int, _Between] = {}
        if traits.any():
            links = within_links(data, traits)
            for child in [-1, *np.flatnonzero(~self.sharing).tolist()]:
                used = data if child < 0 else data.take(np.flatnonzero(self._used_rows(child)))
                if used.rows:
                    self._between[child] = _Between(used, traits, links, part_of)

    def terms(self, child: int, sets: np.ndarray) -> np.ndarray:
        """Return F of each row."""
        terms = np.zeros(len(sets))
        for sign, subset in self._parts:
            terms += sign * subset.terms(child, sets)
        if between := self._between.get(-1 if self.sharing[child] else child):
            terms += between.terms(sets)
        return terms

    def seconds_per_set(self, size: int) -> float:
        """Guess, without a clock, how long F takes for a set of `size`."""
        parts = [subset.part for _, subset in self._parts]
        parts += 2 * [self._between[-1].part] if self._between else []
        return sum(5e-8 * size + part.seconds_per_set(size) for part in parts)


class _Subset:
    """A score of those members of a set that are `chosen`."""

    def __init__(self, data: Dataset, chosen: np.ndarray, part_of: PartOf, role: Role) -> None:
        self.part = part_of(data.select(np.flatnonzero(chosen)), role)
        # The last entry serves the padding of sets.
        self._places = np.append(np.where(chosen, np.cumsum(chosen) - 1, -1), -1)
        self._whole = bool(chosen.all())

    def terms(self, child: int, sets: np.ndarray) -> np.ndarray:
        if self._whole:
            return self.part.terms(child, sets)
        # This part cancels for any other child, but its terms may be shared with those it suits.
        own = self._places[child] if self._places[child] >= 0 else self.part.sharing.argmax()
        return self.part.terms(int(own), _packed(self._places[sets]))


def _interactions(
    data: Dataset, varying: np.ndarray, within: Part, part_of: PartOf
) -> list[tuple[int, _Subset]]:
    """Return what the categories' pooled table has beyond pooled lines, if that is clear.

    Groups that differ put a category into lines, which miss its interactions. Those are hardly
    touched by the groups, so they can be read from the pooled rows.
    """
    categories = varying & [not form.is_ordered for form in data.forms]
    if np.count_nonzero(categories) < 3 or within.nominal[categories[varying]].all():
        return []
    role = Role(within.row_weight, pooled=True)
    tables = _Subset(replace(data, groups=None), categories, part_of, role)
    lines = _Subset(data, categories, part_of, role)
    children = list(range(np.count_nonzero(categories)))
    if len(children) > _MOST_TRIED_CHILDREN:
        children.sort(key=lambda child: -_best_gain(tables.part, child, 1))
    for child in children[:_MOST_TRIED_CHILDREN]:
        linear = (1 + _CLEAR_SHARE) * _best_gain(lines.part, child, _TRIED_PARENTS)
        if _best_gain(tables.part, child, _TRIED_PARENTS) > linear + _CLEAR_LEAD:
            return [(1, tables), (-1, lines)]
    return []


def _best_gain(part: Part, child: int, most: int) -> float:
    """Return the most that a child gains, as the best parents are added one at a time."""
    chosen, left = [child], [at for at in range(len(part.widths)) if at != child]
    best = alone = part.terms(child, np.array([chosen], np.int16))[0]
    while left and len(chosen) <= most:
        sets = np.array([[*chosen, at] for at in left], np.int16)
        scores = part.terms(child, sets) - part.terms(child, sets[:, 1:].copy())
        best = max(best, scores.max())
        chosen.append(left.pop(int(scores.argmax())))
    return float(best - alone)


class _Between:
    """The score of a set in a table with a row a group, less that of its means given the traits.

    Taking off the means' plain score would reward graphs for fitting those means badly.
    """

    def __init__(
        self, data: Dataset, traits: np.ndarray, links: np.ndarray, part_of: PartOf
    ) -> None:
        table, owners = between_groups(data, traits)
        table = with_forms(table)
        # Even means with two values are numbers, and belong in no table.
        pairs = zip(table.forms, traits[owners], strict=True)
        forms = tuple(form if trait or form.is_ordered else Form(1) for form, trait in pairs)

        def part(given: bool) -> Part:
            def revise(covariance: np.ndarray, starts: np.ndarray) -> np.ndarray:
                own = np.repeat(owners, np.diff(starts))
                linked = links[np.ix_(own, own)]
                return without_confounding(covariance, traits[own], linked, table.rows, given)

            return part_of(replace(table, forms=forms), Role(revise=revise))

        self.part, self._given, self._traits = part(False), part(True), np.append(traits, False)
        # A category that varies is several columns there. The last row serves padding.
        turns = np.arange(len(owners)) - np.searchsorted(owners, owners)
        self._columns = np.full((len(traits) + 1, turns.max() + 1), -1)
        self._columns[owners, turns] = np.arange(len(owners))
        self._widths = np.append(np.bincount(owners, self.part.widths - self.part.nominal), 0)
        self._room = max(table.rows - 3, 1)

    def terms(self, sets: np.ndarray) -> np.ndarray:
        of_traits = self._traits[sets]
        terms = self.part.terms(0, self._places(sets))
        terms -= self._given.terms(0, self._places(np.where(of_traits, -1, sets)))
        excess = np.maximum(self._widths[sets].sum(axis=1) - self._room, 0)
        return terms - _EXCESS_COST * np.square(excess) * of_traits.any(axis=1)

    def _places(self, sets: np.ndarray) -> np.ndarray:
        columns = self._columns[sets]
        return _packed(columns.reshape(len(sets), math.prod(columns.shape[1:])))


def _packed(sets: np.ndarray) -> np.ndarray:
    """Move the padding of each row to its end, and drop what no row needs."""
    width = max(int((sets >= 0).sum(axis=1).max(initial=0)), 1)
    order = np.argsort(sets < 0, axis=1, kind="stable")[:, :width]
    return np.ascontiguousarray(np.take_along_axis(sets, order, axis=1), np.int16)
