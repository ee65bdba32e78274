"""Every score, by name."""

from typing import Literal

from mcmcdag.data.dataset import Dataset
from mcmcdag.models.scorer import Score
from mcmcdag.models.scores import bge, discrete, flexible, glm

ScoreName = Literal[
    "auto", "flexible",
    "bdeu", "k2", "bds", "bic", "aic", "bge", "mlik", "glm-bic", "glm-aic", "glm-mdl",
]  # fmt: skip
SCORES: dict[str, Score] = {
    score.name: score for module in (flexible, discrete, bge, glm) for score in module.SCORES
}
SCORE_NAMES = ("auto", *SCORES)
# Only this score models groups, and counts copies once.
DEFAULT_NAMES = ("auto", "flexible")


def read_for_score(name: str, data: Dataset) -> tuple[str, Dataset]:
    """Settle "auto", and return `data` as that score reads it. Unsuited columns are an error."""
    score = SCORES["flexible" if name == "auto" else name]
    data = score.read(data)
    score.check(data)
    return score.name, data
