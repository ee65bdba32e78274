"""The default score of a table with absent cells, as a sum of scores of complete tables.

F of a set is that of its ordinary members on all rows, plus what the others add in the rows that
show them. That is the evidence of the observed cells wherever those rows are nested. It is a
function of the set alone, so equivalent graphs still score the same.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.models.scorer import SetScorer, members_among


class AbsentCellsScorer(SetScorer):
    """Scores each column only on the rows in which it is present."""

    def __init__(self, data: Dataset, scorer_of: Callable[[Dataset], SetScorer]) -> None:
        super().__init__(data)
        assert data.absent is not None
        absent, data = data.absent, replace(data, absent=None)
        # Columns with the same absent rows take the same turn, and those with fewer go first.
        self._turns = np.zeros(len(absent), np.int64)
        turns: dict[bytes, int] = {}
        self._whole = scorer_of(data)
        self._parts: dict[int, SetScorer] = {}
        for at in np.argsort(absent.sum(axis=1), kind="stable"):
            if absent[at].any():
                turn = self._turns[at] = turns.setdefault(absent[at].tobytes(), len(turns) + 1)
                if turn not in self._parts and not absent[at].all():
                    self._parts[turn] = scorer_of(data.take(np.flatnonzero(~absent[at])))

    def terms(self, child: int, sets: np.ndarray) -> np.ndarray:
        """Return F of each row."""
        terms = self._whole.terms(child, members_among(sets, self._turns == 0))
        # The extra place answers for the padding of a row.
        turns = np.append(self._turns, 0).astype(np.int16)[sets.T]
        for turn, part in self._parts.items():
            rows = np.flatnonzero((turns == turn).any(axis=0))
            if len(rows):
                terms[rows] += part.terms(child, members_among(sets[rows], self._turns <= turn))
                terms[rows] -= part.terms(child, members_among(sets[rows], self._turns < turn))
        return terms

    def seconds_per_set(self, size: int) -> float:
        """Guess, without a clock, how long F takes for a set of `size`."""
        return self._whole.seconds_per_set(size) * (1 + 2 * size * np.mean(self._turns > 0))
