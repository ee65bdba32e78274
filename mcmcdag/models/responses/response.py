"""What every kind of response offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmcdag.data.kinds import Kind

# One array for each output. They broadcast with each other, and with the child's values.
Predictors = Sequence[np.ndarray]
_LOG_DISPERSION_STEP = 1e-6


class Response(ABC):
    """The distribution of a child, given its linear predictors and any dispersion.

    Attributes
    ----------
    kind, likelihood : Kind, int
        For the plain response of a kind: that kind, and how the compiled regressions fit it.
        See `mcmcdag.models.regression.likelihood`.
    has_dispersion : bool
        Whether it has a precision or a size beside its coefficients.
    """

    kind: Kind
    likelihood: int
    has_dispersion = False

    @abstractmethod
    def describe(self, states: tuple[Any, ...], dispersion: Any) -> str:
        """Say what the predictors stand for."""

    @abstractmethod
    def log_density(self, own: np.ndarray, predictors: Predictors, dispersion: Any) -> np.ndarray:
        """Return the log probability, or density, of the child's values."""

    @abstractmethod
    def draw(
        self, predictors: Predictors, dispersion: Any, uniform: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw the child, from `uniform` where a quantile is quick to find."""

    def probabilities(self, states: int, predictors: Predictors, dispersion: Any) -> np.ndarray:
        """Return the probability of each of so many levels, level by row."""
        return np.exp(self.log_density(np.arange(states)[:, None], predictors, dispersion))

    def slopes(
        self, own: np.ndarray, predictors: Predictors, dispersion: Any, steps: np.ndarray
    ) -> list[np.ndarray]:
        """Differentiate `log_density` by each predictor, and then by the log of each dispersion.

        `steps` has a small change for each predictor, in its own units.
        """
        found = []
        for at, (centre, step) in enumerate(zip(predictors, steps, strict=True)):
            # Far from zero, a small step would be rounded away.
            step = np.maximum(step, np.spacing(np.abs(centre)))
            ends = centre - step, centre + step
            low, high = (
                self.log_density(own, [*predictors[:at], end, *predictors[at + 1 :]], dispersion)
                for end in ends
            )
            found.append((high - low) / (ends[1] - ends[0]))
        if dispersion is not None:
            logs = self.log_density(own, predictors, dispersion)
            for factors in np.exp(_LOG_DISPERSION_STEP * np.eye(np.size(dispersion))):
                raised = dispersion * factors.reshape(np.shape(dispersion))
                found.append(
                    (self.log_density(own, predictors, raised) - logs) / _LOG_DISPERSION_STEP
                )
        return found

    def in_new_group(
        self, predictors: Predictors, dispersion: Any, sd: float
    ) -> tuple["Response", Predictors, Any]:
        """Sum out a normal intercept. This is for a child with a normal residual of sd 1."""
        spread = math.hypot(1, sd)
        return self, [predictors[0] / spread], dispersion / spread

    def moments(self, predictors: Predictors, dispersion: Any) -> tuple[Any, Any]:
        """Return a numeric child's mean and variance."""
        raise NotImplementedError


def normal_quantile(uniform: np.ndarray) -> np.ndarray:
    """Turn uniform draws into standard normal ones, which are never infinite."""
    from scipy.special import ndtri

    return ndtri(np.clip(uniform, 1e-17, 1 - 1e-16))
