"""Ordered probit regression. The dispersion holds the gaps between neighbouring thresholds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmcdag.models.responses.response import Predictors, Response, normal_quantile

# Below this, a difference of normal probabilities is close to underflow.
_LEAST_PLAIN = 1e-280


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
        return log_normal_between(*self._bounds(own, predictors, dispersion))

    def probabilities(self, states: int, predictors: Predictors, dispersion: Any) -> np.ndarray:
        bounds = np.subtract.outer(_thresholds(dispersion)[1:-1], predictors[0])
        return normal_pieces(bounds)[list(self.places)]

    def slopes(
        self, own: np.ndarray, predictors: Predictors, dispersion: Any, steps: np.ndarray
    ) -> list[np.ndarray]:
        _, at_lower, at_upper = normal_between(*self._bounds(own, predictors, dispersion))
        places = np.take(self.places, own)
        # A gap moves every threshold above it.
        by_gap = [
            gap * (at_upper * (places > at) - at_lower * (places > at + 1))
            for at, gap in enumerate(dispersion)
        ]
        return [at_lower - at_upper, *by_gap]

    def draw(
        self, predictors: Predictors, dispersion: Any, uniform: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        latent = predictors[0] + normal_quantile(uniform)
        return np.argsort(self.places)[np.searchsorted(_thresholds(dispersion)[1:-1], latent)]

    def _bounds(
        self, own: np.ndarray, predictors: Predictors, dispersion: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds that each value sets to its residual."""
        thresholds, places = _thresholds(dispersion), np.array(self.places)
        lower, upper = thresholds[places].take(own), thresholds[places + 1].take(own)
        return lower - predictors[0], upper - predictors[0]


def log_normal_between(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return the log probability that a standard normal lies between two bounds."""
    from scipy.special import log_ndtr, ndtr

    # Mirrored into the lower tail, where the distribution function keeps its digits.
    high, low = np.minimum(upper, -lower), np.minimum(lower, -upper)
    chances = ndtr(high) - ndtr(low)
    logs = np.asarray(np.log(np.maximum(chances, _LEAST_PLAIN)))
    if (far := chances < _LEAST_PLAIN).any():
        high, low = log_ndtr(high[far]), log_ndtr(low[far])
        logs[far] = high + np.log(-np.expm1(np.minimum(low - high, -1e-300)))
    return logs


def normal_between(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return `log_normal_between`, and the density at each bound over that probability."""
    logs = log_normal_between(lower, upper)
    scale = logs + math.log(math.tau) / 2
    return logs, np.exp(lower**2 / -2 - scale), np.exp(upper**2 / -2 - scale)


def normal_pieces(bounds: np.ndarray) -> np.ndarray:
    """Return the probabilities into which ascending bounds, on the first axis, cut a normal."""
    from scipy.special import ndtr

    # From the nearer tail, so that a small probability keeps its digits.
    tails, above = np.copysign(ndtr(-np.abs(bounds)), bounds), ~np.signbit(bounds)
    pieces = np.zeros((len(bounds) + 1, *bounds.shape[1:]))
    pieces[-1] = 1
    pieces[:-1] += above
    pieces[1:] -= above
    pieces[:-1] -= tails
    pieces[1:] += tails
    return np.maximum(pieces, 0, out=pieces)


def _thresholds(gaps: np.ndarray) -> np.ndarray:
    return np.concatenate([[-np.inf, 0], np.cumsum(gaps), [np.inf]])
