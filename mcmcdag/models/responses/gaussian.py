"""Linear regression. The dispersion is the residual precision."""

import math
from typing import Any

import numpy as np

from mcmcdag.data.kinds import CONTINUOUS
from mcmcdag.models.regression.likelihood import GAUSSIAN
from mcmcdag.models.responses.response import Predictors, Response, normal_quantile


class Gaussian(Response):
    """A child that is normal around its predictor."""

    kind, likelihood, has_dispersion = CONTINUOUS, GAUSSIAN, True

    def describe(self, states: tuple[Any, ...], dispersion: Any) -> str:
        return f"mean, residual sd {dispersion**-0.5:.4g}"

    def log_density(self, own: np.ndarray, predictors: Predictors, dispersion: Any) -> np.ndarray:
        return (math.log(dispersion / math.tau) - dispersion * (own - predictors[0]) ** 2) / 2

    def draw(
        self, predictors: Predictors, dispersion: Any, uniform: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return predictors[0] + dispersion**-0.5 * normal_quantile(uniform)

    def moments(self, predictors: Predictors, dispersion: Any) -> tuple[Any, Any]:
        return predictors[0], 1 / dispersion

    def in_new_group(
        self, predictors: Predictors, dispersion: Any, sd: float
    ) -> tuple[Response, Predictors, Any]:
        return self, predictors, 1 / (1 / dispersion + sd**2)
