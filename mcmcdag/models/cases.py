"""A column with the weight of each of its rows."""

from typing import NamedTuple

import numpy as np


class Cases(NamedTuple):
    """Values, how many cases each stands for, and the group of each, numbered without gaps."""

    values: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None

    @property
    def total(self) -> float:
        """The number of cases."""
        return float(self.weights.sum())

    def quantiles(self, shares: np.ndarray | float) -> np.ndarray:
        """Return values that occur, with these shares of the cases up to them."""
        return np.quantile(self.values, shares, weights=self.weights, method="inverted_cdf")

    def mean_and_sd(self) -> tuple[float, float]:
        """Return the mean, and a standard deviation that is above zero."""
        unit = float(np.abs(self.values).max()) or 1.0
        mean = np.average(self.values / unit, weights=self.weights)
        variance = np.average((self.values / unit - mean) ** 2, weights=self.weights)
        return float(mean) * unit, float(np.sqrt(variance)) * unit or 1.0

    def normal_scores(self, at: np.ndarray) -> np.ndarray:
        """Return the normal quantile of the middle rank that each of `at` has among the cases."""
        from scipy.special import ndtri

        order = np.argsort(self.values)
        ordered, before = self.values[order], np.append(0, np.cumsum(self.weights[order]))
        ranks = sum(before[np.searchsorted(ordered, at, side)] for side in ("left", "right"))
        return ndtri((ranks + 1) / (2 * self.total + 2))

    def level_scores(self) -> np.ndarray:
        """Return each case's own normal score, for values that are places on a scale of levels."""
        totals = np.bincount(self.values, self.weights)
        levels = np.arange(len(totals))
        return Cases(levels, totals).normal_scores(levels).take(self.values)
