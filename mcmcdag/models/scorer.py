"""What the building of a cache needs from a score."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from mcmcdag.data.dataset import Table
from mcmcdag.jit import kernel


class Scorer(Protocol):
    """A local score. It is picklable, and safe to call from several threads."""

    def score(self, child: int, parents: np.ndarray) -> np.ndarray:
        """Score int16 rows of parents, padded with -1. A failed fit is NaN."""

    def seconds_per_family(self, child: int, size: int) -> float:
        """Guess, without a clock, how long a family with `size` parents takes."""


class SetScorer(ABC):
    """A score of the form ``F(parents + child) - F(parents)``.

    Attributes
    ----------
    sharing : numpy.ndarray
        Boolean: the nodes that have the same F, so that one value serves them all. A node that
        was set by experiment has its own, from the other rows.
    """

    def __init__(self, table: Table) -> None:
        self._intervened = np.full(table.rows, -1) if table.intervened is None else table.intervened
        self.sharing = ~np.isin(np.arange(len(table.names)), self._intervened)

    @abstractmethod
    def terms(self, child: int, sets: np.ndarray) -> np.ndarray:
        """Return `child`'s F of each row, fastest where rows differ only in their last member."""

    @abstractmethod
    def seconds_per_set(self, size: int) -> float:
        """Guess, without a clock, how long F takes for a set of `size`."""

    def score(self, child: int, parents: np.ndarray) -> np.ndarray:
        """Score int16 rows of parents, padded with -1."""
        return self.terms(child, with_child(child, parents)) - self.terms(child, parents)

    def seconds_per_family(self, child: int, size: int) -> float:
        """Guess, without a clock, how long a family with `size` parents takes."""
        return self.seconds_per_set(size + 1) + self.seconds_per_set(size)

    def _used_rows(self, child: int) -> np.ndarray:
        return self._intervened != child


def with_child(child: int, parents: np.ndarray) -> np.ndarray:
    """Put `child` at the front of each row."""
    return np.insert(parents, 0, child, axis=1)


@kernel(inline=True)
def set_size(sets: np.ndarray, row: int) -> int:
    """Count the members of a padded row."""
    size = 0
    while size < sets.shape[1] and sets[row, size] >= 0:
        size += 1
    return size
