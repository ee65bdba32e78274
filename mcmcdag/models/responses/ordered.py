"""Ordered probit regression. The dispersion holds the gaps between neighbouring thresholds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmcdag.models.responses.response import Predictors, Response, normal_quantile


@dataclass(frozen=True)
class Ordered(Response):
    """A child whose level says between which thresholds a normal value fell. The first is 0.

    Attributes
    ----------
    places : tuple of int
        The place of each level on the scale.
    """

    places: tuple[int, ...]

    def describe(self, states: tuple[Any, ...], dispersion: Any) -> str:
        shown = ", ".join(f"{each:.3g}" for each in _thresholds(dispersion)[1:-1])
        lowest, *_, highest = (states[at] for at in np.argsort(self.places))
        return f"ordered probit from {lowest} to {highest}, thresholds {shown}"

    def log_density(self, own: np.ndarray, predictors: Predictors, dispersion: Any) -> np.ndarray:
        thresholds = _thresholds(dispersion)
        places = np.take(self.places, own)
        lower, upper = thresholds[places], thresholds[places + 1]
        return log_normal_between(lower - predictors[0], upper - predictors[0])

    def draw(
        self, predictors: Predictors, dispersion: Any, uniform: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        latent = predictors[0] + normal_quantile(uniform)
        return np.argsort(self.places)[np.searchsorted(_thresholds(dispersion)[1:-1], latent)]


def log_normal_between(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return the log probability that a standard normal lies between two bounds."""
    from scipy.special import log_ndtr

    # Mirrored into the lower tail, where the distribution function keeps its digits.
    high, low = log_ndtr(np.minimum(upper, -lower)), log_ndtr(np.minimum(lower, -upper))
    return high + np.log(-np.expm1(np.minimum(low - high, -1e-300)))


def _thresholds(gaps: np.ndarray) -> np.ndarray:
    return np.concatenate([[-np.inf, 0], np.cumsum(gaps), [np.inf]])
