"""Scores that are averaged over the imputations of a table, as in Friedman's structural EM."""

from collections.abc import Sequence

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.models.registry import SCORES
from mcmcdag.models.scorer import Scorer, SetScorer
from mcmcdag.models.spec import ModelSpec


class PooledScorer:
    """The mean of several scorers."""

    def __init__(self, scorers: Sequence[Scorer]) -> None:
        self.scorers = scorers

    def score(self, child: int, parents: np.ndarray) -> np.ndarray:
        """Score int16 rows of parents, padded with -1. A fit that ever fails is NaN."""
        return np.mean([each.score(child, parents) for each in self.scorers], axis=0)

    def seconds_per_family(self, child: int, size: int) -> float:
        """Guess the time for one imputation, so that blanks do not narrow the choice of sets."""
        return self.scorers[0].seconds_per_family(child, size)


class PooledSetScorer(PooledScorer, SetScorer):
    """The mean of several scorers of sets, which is one too."""

    scorers: Sequence[SetScorer]

    def __init__(self, scorers: Sequence[SetScorer]) -> None:
        merged = scorers[0].merged(scorers, PooledSetScorer)
        super().__init__([merged] if merged else scorers)
        self.sharing = scorers[0].sharing

    def terms(self, child: int, sets: np.ndarray) -> np.ndarray:
        """Return `child`'s F of each row."""
        return np.mean([each.terms(child, sets) for each in self.scorers], axis=0)

    def seconds_per_set(self, size: int) -> float:
        """Guess the time for one imputation."""
        return self.scorers[0].seconds_per_set(size)


def scorer_for(data: Dataset, model: ModelSpec) -> Scorer:
    """Return the model's scorer of a table, pooled over its imputations if it has blanks."""
    if data.blank is None:
        return SCORES[model.score].scorer(data, model)
    scorers = [SCORES[model.score].scorer(each, model) for each in data.completions()]
    of_sets = [each for each in scorers if isinstance(each, SetScorer)]
    return PooledSetScorer(of_sets) if of_sets else PooledScorer(scorers)
