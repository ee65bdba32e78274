"""Every score, by name."""

from typing import Literal

from mcmcdag.data.dataset import Dataset
from mcmcdag.models.scorer import Score
from mcmcdag.models.scores import bge, discrete, glm

ScoreName = Literal[
    "auto", "bdeu", "k2", "bds", "bic", "aic", "bge", "mlik", "glm-bic", "glm-aic", "glm-mdl"
]
SCORES: dict[str, Score] = {
    score.name: score for module in (discrete, bge, glm) for score in module.SCORES
}
SCORE_NAMES = ("auto", *SCORES)
# Only this score models groups, and counts copies once.
DEFAULT_NAMES = ("auto", "flexible")


def suitable_score(name: str, data: Dataset) -> str:
    """Settle "auto", and refuse a score that does not take the columns of `data`."""
    if name == "auto":
        return next(each for each in ("bdeu", "bge", "mlik") if SCORES[each].suits(data))
    SCORES[name].check(data)
    return name
