"""Scores from one main-effects regression a family, and fits under the priors of mlik."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import CONTINUOUS
from mcmcdag.errors import InputError
from mcmcdag.models.cases import Cases
from mcmcdag.models.encoding import Encoding
from mcmcdag.models.regression_fit import LogDensity, RegressionFit, in_user_units, skewed_posterior
from mcmcdag.models.responses import RESPONSES
from mcmcdag.models.scorer import Score
from mcmcdag.models.scores.glm_scorer import RegressionScorer
from mcmcdag.models.spec import ModelSpec
from mcmcdag.models.terms import Terms

_REGRESSIONS = "one main-effects regression of each variable on its parents"


class RegressionFitter:
    """Fits the regressions that mlik integrates. Its vague priors serve the criteria too."""

    def __init__(self, data: Dataset, model: ModelSpec, encodings: Sequence[Encoding] = ()) -> None:
        self._data = data
        self._scorer = RegressionScorer(data, replace(model, score="mlik"), encodings)

    def fit(self, child: int, parents: Sequence[int]) -> RegressionFit:
        """Regress `child` on `parents`, which are positions in the table, in any order."""
        data, encodings = self._data, self._scorer.coding(child)[0]
        score, point, root = self._scorer.mode(child, parents)
        if not math.isfinite(score):
            raise InputError(
                f"The regression of {data.names[child]!r} on {[data.names[v] for v in parents]} "
                "did not converge. Rescale columns with huge values, or merge rare levels."
            )
        terms, rows = (
            Terms(tuple(encodings[v] for v in parents)),
            data.cases(data.intervened != child),
        )
        estimates = in_user_units(encodings[child], terms, point, root)
        fit = RegressionFit(RESPONSES[data.kinds[child].name], terms, *estimates, rows)
        if data.kinds[child] == CONTINUOUS:
            return replace(fit, degrees_of_freedom=max(rows - fit.coefficients.size, 0) + 2)
        return replace(fit, log_posterior=functools.partial(self._skewed, child, parents, fit))

    def _skewed(
        self, child: int, parents: Sequence[int], fit: RegressionFit, root: np.ndarray
    ) -> LogDensity | None:
        design, kind = self._scorer.coding(child)[1], self._data.kinds[child]
        rows = np.flatnonzero(design.intervened != child)
        codes = design.codes[child, rows]
        values = codes if kind.has_levels else design.terms(child)[0, codes]
        own = Cases(values, design.repeats[rows])
        return skewed_posterior(fit, fit.terms, design.matrix(parents, rows), own, root)


def _describe_mlik(model: ModelSpec) -> str:
    words = (
        f"the marginal likelihood (mlik), in Laplace's approximation, of {_REGRESSIONS}, "
        "with normal priors of variance 1,000 on the coefficients"
    )
    if CONTINUOUS.name in model.kinds.values():
        words += " and gamma priors (shape 1, rate 0.00005) on the Gaussian precisions"
    return words


_DESCRIPTIONS: dict[str, Callable[[ModelSpec], str]] = {
    "mlik": _describe_mlik,
    "glm-bic": lambda _: f"the BIC (glm-bic) of {_REGRESSIONS}, on the log-likelihood scale",
    "glm-aic": lambda _: f"the AIC (glm-aic) of {_REGRESSIONS}, on the log-likelihood scale",
    "glm-mdl": lambda _: f"the minimum description length (glm-mdl) of {_REGRESSIONS}",
}
SCORES = tuple(Score(*each, RegressionScorer, RegressionFitter) for each in _DESCRIPTIONS.items())
