"""Logistic regression, with one predictor for each level after the first."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmcdag.data.kinds import CATEGORICAL
from mcmcdag.models.regression.likelihood import MULTINOMIAL
from mcmcdag.models.responses.response import Predictors, Response


class Categorical(Response):
    """A child whose values are positions among unordered levels."""

    kind, likelihood = CATEGORICAL, MULTINOMIAL

    def describe(self, states: tuple[Any, ...], dispersion: Any) -> str:
        odds = f"log odds of {states[1]}" if len(states) == 2 else "log odds"
        return f"{odds} against {states[0]}"

    def log_density(self, own: np.ndarray, predictors: Predictors, dispersion: Any) -> np.ndarray:
        chosen = sum(np.where(own == code, each, 0) for code, each in enumerate(predictors, 1))
        # This is several times quicker than `np.logaddexp`.
        top = functools.reduce(np.maximum, predictors, np.zeros(np.shape(own)))
        return chosen - top - np.log(sum((np.exp(each - top) for each in predictors), np.exp(-top)))

    def draw(
        self, predictors: Predictors, dispersion: Any, uniform: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        odds = [np.zeros(1), *predictors]
        top = functools.reduce(np.maximum, odds)
        return pick_state([np.exp(each - top) for each in odds], uniform)

    def in_new_group(
        self, predictors: Predictors, dispersion: Any, sd: float
    ) -> tuple[Response, Predictors, Any]:
        # The logistic curve is close to a normal one (Zeger, Liang and Albert 1988).
        spread = math.sqrt(1 + 0.346 * sd**2)
        return self, [each / spread for each in predictors], None


def pick_state(weights: Sequence[np.ndarray], uniform: np.ndarray) -> np.ndarray:
    """Return the state at the quantile `uniform`, given an array of weights for each state."""
    *bounds, total = itertools.accumulate(weights)
    point = uniform * total
    return sum((bound <= point for bound in bounds), np.zeros(point.shape, np.intp))
