"""The default score of a table with absent cells, as a sum of scores of complete tables.

F of a set is that of its ordinary members on all rows, plus what the others add in the rows that
show them. That is the evidence of the observed cells if those rows are nested, and the ordinary
members follow one law throughout. It is a function of the set alone, so equivalent graphs still
score the same.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.forms import Form
from mcmcdag.models.scorer import Pool, SetScorer, members_among

# The cost of a link that cannot be judged, since one end is constant wherever the other shows.
_UNJUDGED_COST = 20.0


class AbsentCellsScorer(SetScorer):
    """Scores each column only on the rows in which it is present."""

    def __init__(self, data: Dataset, scorer_of: Callable[[Dataset], SetScorer]) -> None:
        super().__init__(data)
        assert data.absent is not None
        absent, data = data.absent, replace(data, absent=None)
        self._whole = scorer_of(data)
        # Columns with the same absent rows take the same turn, and those with fewer go first.
        self._turns = np.zeros(len(absent), np.int16)
        turns: dict[bytes, int] = {}
        for at in sorted(np.flatnonzero(absent.any(axis=1)), key=lambda at: absent[at].sum()):
            self._turns[at] = turns.setdefault(absent[at].tobytes(), len(turns) + 1)
        data = replace(data, columns=tuple(map(_neutral, data.columns, data.forms, absent)))
        self._parts: list[tuple[int, SetScorer, np.ndarray]] = []
        for turn in turns.values():
            present = np.flatnonzero(~absent[np.argmax(self._turns == turn)])
            if len(present):
                part = data.take(present)
                constant = [column.min() == column.max() for column in part.columns]
                self._parts.append((turn, scorer_of(part), np.append(constant, False)))

    def terms(self, child: int, sets: np.ndarray) -> np.ndarray:
        """Return F of each row."""
        terms = self._whole.terms(child, members_among(sets, self._turns == 0))
        # The extra place answers for the padding of a row.
        turns = np.append(self._turns, np.int16(0))[sets.T]
        for turn, part, constant in self._parts:
            members = (turns == turn).sum(axis=0)
            rows = np.flatnonzero(members)
            if len(rows):
                earlier = members_among(sets[rows], self._turns < turn)
                # In one call, the two share the work on their categories.
                both = np.vstack([members_among(sets[rows], self._turns <= turn), earlier])
                with_them, without = np.split(part.terms(child, both), 2)
                terms[rows] += with_them - without
                terms[rows] -= _UNJUDGED_COST * members[rows] * constant[earlier].sum(axis=1)
        return terms

    def merged(self, scorers: Sequence[Self], pool: Pool) -> Self:
        """Return the mean of `scorers`, which is the same sum of the means of their parts."""
        merged = copy.copy(self)
        merged._whole, merged._parts = pool([each._whole for each in scorers]), []
        for same_rows in zip(*(each._parts for each in scorers), strict=True):
            turns, parts, constant = zip(*same_rows, strict=True)
            merged._parts.append((turns[0], pool(parts), np.mean(constant, axis=0)))
        return merged

    def seconds_per_set(self, size: int) -> float:
        """Guess, without a clock, how long F takes for a set of `size`."""
        return self._whole.seconds_per_set(size) * (1 + 2 * size * np.mean(self._turns > 0))


def _neutral(column: np.ndarray, form: Form, absent: np.ndarray) -> np.ndarray:
    """Fill the absent cells, which later turns may read: with a level of their own, or with noise.

    Imputed values would bring along whatever link they happened to be drawn under.
    """
    if absent.all() or not absent.any():
        return column
    if not form.is_ordered:
        return np.where(absent, -1, np.unique(column, return_inverse=True)[1]) + 1
    column = column.copy()
    column[absent] = np.random.default_rng(int(absent.sum())).choice(column[~absent], absent.sum())
    return column
