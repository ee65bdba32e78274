"""Regressions of a count on the log scale. The negative binomial's dispersion is its size."""

import math
from typing import Any

import numpy as np

from mcmcdag.data import kinds
from mcmcdag.models.regression.likelihood import NEGBINOMIAL, POISSON
from mcmcdag.models.responses.response import Predictors, Response

# numpy cannot draw a count with a mean much above this.
_LARGEST_RATE = 1e18


class Poisson(Response):
    """A count whose variance is its mean."""

    kind, likelihood = kinds.POISSON, POISSON

    def describe(self, states: tuple[Any, ...], dispersion: Any) -> str:
        return f"log mean ({self.kind.label})" + (f", size {dispersion:.4g}" if dispersion else "")

    def log_density(self, own: np.ndarray, predictors: Predictors, dispersion: Any) -> np.ndarray:
        from scipy.special import gammaln

        return own * predictors[0] - np.exp(np.minimum(predictors[0], 600)) - gammaln(own + 1)

    def draw(
        self, predictors: Predictors, dispersion: Any, uniform: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        rate = self.moments(predictors, dispersion)[0] + np.zeros(uniform.shape)
        if dispersion:
            rate *= rng.gamma(dispersion, 1 / dispersion, uniform.shape)
        return rng.poisson(np.minimum(rate, _LARGEST_RATE)).astype(float)

    def moments(self, predictors: Predictors, dispersion: Any) -> tuple[Any, Any]:
        rate = np.exp(np.minimum(predictors[0], math.log(_LARGEST_RATE)))
        return rate, rate + rate**2 / (dispersion or math.inf)

    def in_new_group(
        self, predictors: Predictors, dispersion: Any, sd: float
    ) -> tuple[Response, Predictors, Any]:
        # The negative binomial with the same mean and variance.
        excess = (1 if dispersion is None else 1 + 1 / dispersion) * math.exp(sd**2) - 1
        return NegativeBinomial(), [predictors[0] + sd**2 / 2], 1 / excess


class NegativeBinomial(Poisson):
    """A Poisson count whose rate is itself gamma."""

    kind, likelihood, has_dispersion = kinds.NEGBINOMIAL, NEGBINOMIAL, True

    def log_density(self, own: np.ndarray, predictors: Predictors, dispersion: Any) -> np.ndarray:
        from scipy.special import betaln

        odds = predictors[0] - math.log(dispersion)
        ways = -betaln(dispersion, own + 1) - np.log(dispersion + own)
        return ways + own * odds - (own + dispersion) * np.logaddexp(0, odds)
