"""What a score must offer: the scores of families, and the posterior of their parameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from mcmcdag.data.audit import listed
from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import CATEGORICAL, Kind
from mcmcdag.errors import InputError
from mcmcdag.jit import kernel
from mcmcdag.models.regression_fit import RegressionFit
from mcmcdag.models.spec import ModelSpec
from mcmcdag.models.tables import TableFit


class Scorer(Protocol):
    """A local score. It is picklable, and safe to call from several threads."""

    def score(self, child: int, parents: np.ndarray) -> np.ndarray:
        """Score int16 rows of parents, padded with -1. A failed fit is NaN."""

    def seconds_per_family(self, child: int, size: int) -> float:
        """Guess, without a clock, how long a family with `size` parents takes."""


class Fitter(Protocol):
    """The parameters that a score integrates out."""

    def fit(self, child: int, parents: Sequence[int]) -> TableFit | RegressionFit:
        """Fit one family to the rows in which the child was not set."""


def without_orders(data: Dataset) -> Dataset:
    """Take ordinal columns as plain categories."""
    if not any(kind.is_ordered for kind in data.kinds):
        return data
    kinds = tuple(CATEGORICAL if kind.is_ordered else kind for kind in data.kinds)
    pairs = zip(data.audit.variables, kinds, strict=True)
    variables = tuple(replace(variable, kind=kind.name) for variable, kind in pairs)
    return replace(data, kinds=kinds, audit=replace(data.audit, variables=variables))


@dataclass(frozen=True)
class Score:
    """The statement of a score.

    Attributes
    ----------
    name : str
    describe : callable
        Returns the words that follow "scored by" in a methods paragraph.
    scorer, fitter : callable
        Prepare a dataset for scoring, and for fitting under the same priors.
    only : Kind, optional
        The kind that every column must have. For other tables, users are told of `alternative`.
    read : callable
        Returns a dataset as the score takes it, with the kinds and the audit to match.
    """

    name: str
    describe: Callable[[ModelSpec], str]
    scorer: Callable[[Dataset, ModelSpec], Scorer]
    fitter: Callable[[Dataset, ModelSpec], Fitter]
    only: Kind | None = None
    alternative: str = "mlik"
    read: Callable[[Dataset], Dataset] = without_orders

    def suits(self, data: Dataset) -> bool:
        """Say whether the score takes every column."""
        return self.only is None or set(data.kinds) == {self.only}

    def check(self, data: Dataset) -> None:
        """Refuse columns that the score does not take."""
        if self.only and not self.suits(data):
            pairs = zip(data.names, data.kinds, strict=True)
            others = [f"{name!r} is {kind.name}" for name, kind in pairs if kind != self.only]
            raise InputError(
                f"score={self.name!r} needs every column to be {self.only.name}, but "
                f"{listed(others, 4)}. Use score={self.alternative!r}, which takes any mix, or "
                "change the columns with kinds=."
            )


class SetScorer(ABC):
    """A score of the form ``F(parents + child) - F(parents)``.

    Attributes
    ----------
    sharing : numpy.ndarray
        Boolean: the nodes that have the same F, so that one value serves them all. A node that
        was set by experiment has its own, from the other rows.
    """

    def __init__(self, data: Dataset) -> None:
        self._intervened = data.intervened
        self.sharing = ~np.isin(np.arange(len(data.names)), data.intervened)

    @abstractmethod
    def terms(self, child: int, sets: np.ndarray) -> np.ndarray:
        """Return `child`'s F of each row, fastest where rows differ only in their last member."""

    @abstractmethod
    def seconds_per_set(self, size: int) -> float:
        """Guess, without a clock, how long F takes for a set of `size`."""

    def score(self, child: int, parents: np.ndarray) -> np.ndarray:
        """Score int16 rows of parents, padded with -1."""
        return self.terms(child, with_child(child, parents)) - self.terms(child, parents)

    def score_shared(self, children: np.ndarray, parents: np.ndarray) -> np.ndarray:
        """Score rows of parents that each have their own child, of those that are `sharing`."""
        # In one call, the two halves share its overhead and any work on their categories.
        both = np.full((2, len(parents), parents.shape[1] + 1), -1, np.int16)
        both[0, :, 0], both[0, :, 1:], both[1, :, :-1] = children, parents, parents
        terms = self.terms(int(children[0]), both.reshape(-1, both.shape[2]))
        return terms[: len(parents)] - terms[len(parents) :]

    def seconds_per_family(self, child: int, size: int) -> float:
        """Guess, without a clock, how long a family with `size` parents takes."""
        return self.seconds_per_set(size + 1) + self.seconds_per_set(size)

    def merged(self, scorers: Sequence[Self], pool: "Pool") -> Self | None:
        """Return a quicker way to the mean of `scorers`, of which this is the first, or None.

        They score imputations of one table. `pool` returns the mean of any parts that they have.
        """
        return None

    def _used_rows(self, child: int) -> np.ndarray:
        return self._intervened != child


Pool = Callable[[Sequence[SetScorer]], SetScorer]


def with_child(child: int | np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Put `child` at the front of each row."""
    return np.insert(parents, 0, child, axis=1)


def members_among(sets: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Keep the `chosen` members of each padded row, in their order."""
    kept = np.empty(sets.shape, np.int16)
    _fill_members(np.ascontiguousarray(sets), chosen, kept)
    return kept


@kernel(allocates=False)
def _fill_members(sets: np.ndarray, chosen: np.ndarray, kept: np.ndarray) -> None:
    for row in range(len(sets)):
        size = 0
        for place in range(sets.shape[1]):
            member, kept[row, place] = sets[row, place], -1
            if member >= 0 and chosen[member]:
                kept[row, size] = member
                size += 1


def set_sizes(sets: np.ndarray) -> np.ndarray:
    """Count the members of each padded row."""
    sizes = np.empty(len(sets), np.int64)
    _fill_sizes(np.ascontiguousarray(sets), sizes)
    return sizes


@kernel(allocates=False)
def _fill_sizes(sets: np.ndarray, sizes: np.ndarray) -> None:
    for row in range(len(sets)):
        sizes[row] = set_size(sets, row)


@kernel(inline=True)
def set_size(sets: np.ndarray, row: int) -> int:
    """Count the members of a padded row."""
    size = 0
    while size < sets.shape[1] and sets[row, size] >= 0:
        size += 1
    return size
