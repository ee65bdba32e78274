"""Scores from one main-effects regression a family, and fits under the priors of mlik."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import CONTINUOUS
from mcmcdag.errors import InputError
from mcmcdag.models.encoding import Encoding
from mcmcdag.models.regression.prior import PRIOR_PRECISION, output_coupling
from mcmcdag.models.regression_fit import LogDensity, RegressionFit, in_user_units
from mcmcdag.models.responses import RESPONSES
from mcmcdag.models.scorer import Score
from mcmcdag.models.scores.glm_scorer import RegressionScorer
from mcmcdag.models.spec import ModelSpec
from mcmcdag.models.terms import Terms

_REGRESSIONS = "one main-effects regression of each variable on its parents"
# While every row's linear predictor is known this well, the normal approximation holds.
_WELL_KNOWN = 0.6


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
        """Return the log posterior of ``coefficients + z @ root``, unless it is as good as normal.

        It is far from normal where a parent all but settles the child: there, normal draws would
        often give the effect the wrong sign.
        """
        design, kind = self._scorer.coding(child)[1], self._data.kinds[child]
        rows = np.flatnonzero(design.intervened != child)
        terms, repeats = design.matrix(parents, rows), design.repeats[rows]
        inward = np.linalg.inv(fit.terms.unit_map()).T
        centre = fit.coefficients @ inward
        directions = root.reshape(len(root), *centre.shape) @ inward
        covariances = np.einsum("zot,zou->otu", directions, directions)
        if (covariances @ terms * terms).sum(axis=1).max() < _WELL_KNOWN**2:
            return None
        codes, precision = design.codes[child, rows], PRIOR_PRECISION * output_coupling(len(centre))
        values = codes if kind.has_levels else design.terms(child)[0, codes]

        def log_posterior(points: np.ndarray) -> np.ndarray:
            if len(points) > 1 and len(points) * len(centre) * len(rows) > 2**20:
                return np.concatenate([log_posterior(half) for half in np.array_split(points, 2)])
            coefficients = centre + np.tensordot(points, directions, 1)
            predictors = list((coefficients @ terms).swapaxes(0, 1))
            densities = fit.response.log_density(values, predictors, fit.dispersion)
            penalties = (coefficients * (precision @ coefficients)).sum(axis=(1, 2))
            return densities @ repeats - penalties / 2

        return log_posterior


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
