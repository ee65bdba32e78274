"""Linear regression of a number on a scale that makes it normal (Hothorn, Möst and Bühlmann 2018).

The scale is a rising broken line in the number, or in its logarithm. The dispersion holds the
slope of each piece, in residual standard deviations.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmcdag.models.responses.response import Predictors, Response, normal_quantile

# Means are found by quadrature over these residuals. Past so many predictors, they are tabulated.
_RESIDUALS = np.linspace(-5, 5, 81)
_WEIGHTS = np.exp(-(_RESIDUALS**2) / 2) / np.exp(-(_RESIDUALS**2) / 2).sum()
_MOST_PREDICTORS = 96
# Over a wide range, a table also has steps of this length around each bend of the scale.
_STEP, _AROUND_A_BEND = 0.25, np.arange(-20, 21)


@dataclass(frozen=True)
class Transformed(Response):
    """A child that is skewed, has heavy tails, or piles up at its lowest or highest value.

    Attributes
    ----------
    log_unit : float or None
        If given, the line is in ``arcsinh(value / log_unit)``: a logarithm that also takes zero.
    centre, spread : float
        What is then subtracted, and divided by. The scale is zero at the centre.
    joins : tuple of float
        Where the pieces meet, after those steps.
    below, above : float
        A value beyond these counts as `lowest` or `highest`, with a probability of its own.
    lowest, highest : float
        The bounds of what is drawn.
    """

    log_unit: float | None
    centre: float
    spread: float
    joins: tuple[float, ...]
    below: float
    above: float
    lowest: float
    highest: float

    def standardised(self, values: Any) -> np.ndarray:
        """Return what the line is drawn in."""
        base = values if self.log_unit is None else np.arcsinh(np.divide(values, self.log_unit))
        return (base - self.centre) / self.spread

    def in_units(self, points: np.ndarray) -> np.ndarray:
        """Undo `standardised`, and keep to the values that can be drawn."""
        values = self._unbounded(points)
        if math.isfinite(self.below):
            values = np.where(values <= self.below, self.lowest, values)
        if math.isfinite(self.above):
            values = np.where(values >= self.above, self.highest, values)
        return np.clip(values, self.lowest, self.highest)

    def ramps(self, points: np.ndarray) -> np.ndarray:
        """Return how much of each piece lies between zero and each point, piece by point."""
        edges = np.array([-np.inf, *self.joins, np.inf])[:, None]
        return np.clip(points, edges[:-1], edges[1:]) - np.clip(0, edges[:-1], edges[1:])

    def log_jacobian(self, values: np.ndarray) -> np.ndarray:
        """Return the log derivative of `standardised`."""
        if self.log_unit is None:
            return np.full(np.shape(values), -math.log(self.spread))
        return -np.log(np.hypot(values, self.log_unit) * self.spread)

    def scale(self, values: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values on the normal scale, and the slope of the piece that each is in."""
        points = self.standardised(np.clip(values, self.below, self.above))
        piece = np.searchsorted(self.joins, points)
        return self._offsets(slopes)[piece] + slopes[piece] * points, slopes[piece]

    def describe(self, states: tuple[Any, ...], dispersion: Any) -> str:
        ends = [(self.below, self.lowest), (self.above, self.highest)]
        piles = " and ".join(f"{value:g}" for bound, value in ends if math.isfinite(bound))
        scale = "a fitted normal scale" if self.joins or not self.log_unit else "the log scale"
        censored = f", censored at {piles}" if piles else ""
        return f"mean on {scale}, in residual sds{censored}"

    def log_density(self, own: np.ndarray, predictors: Predictors, dispersion: Any) -> np.ndarray:
        latent, slope = self.scale(own, dispersion)
        return self.log_density_at(own, latent - predictors[0], np.log(slope))

    def log_density_at(
        self, own: np.ndarray, residual: np.ndarray, log_slope: np.ndarray
    ) -> np.ndarray:
        """Return the log density of values that leave these residuals, on pieces of such slopes."""
        from scipy.special import log_ndtr

        logs = log_slope + self.log_jacobian(own) - (residual**2 + math.log(math.tau)) / 2
        for censored, sign in ((own <= self.below, 1), (own >= self.above, -1)):
            if censored.any():
                logs = np.where(censored, log_ndtr(sign * residual), logs)
        return logs

    def draw(
        self, predictors: Predictors, dispersion: Any, uniform: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self._values(predictors[0] + normal_quantile(uniform), dispersion)

    def moments(self, predictors: Predictors, dispersion: Any) -> tuple[Any, Any]:
        predictor = np.asarray(predictors[0])
        grid = np.unique(predictor)
        if tabulated := len(grid) > _MOST_PREDICTORS:
            grid = self._grid(grid, dispersion)
        values = self._values(grid[:, None] + _RESIDUALS, dispersion)
        means = values @ _WEIGHTS
        sds = np.sqrt(np.square(values - means[:, None]) @ _WEIGHTS)
        found = [np.interp(predictor, grid, each) for each in (means, sds)]
        if tabulated:
            # Far from the bends, both are straight lines in the median, however steep that is.
            far = np.diff(grid, prepend=grid[0])[np.searchsorted(grid, predictor)] > _STEP
            own, known = (self._points(each, dispersion) for each in (predictor[far], grid))
            for result, table in zip(found, (means, sds), strict=True):
                result[far] = np.interp(self._unbounded(own), self._unbounded(known), table)
        return found[0], found[1] ** 2

    def _grid(self, distinct: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Choose the predictors at which to tabulate the moments, for these in ascending order."""
        low, high = distinct[[0, -1]]
        # Even steps serve the tails, and quantiles the bulk.
        even = np.linspace(low, high, _MOST_PREDICTORS // 2)
        points = [even, distinct[:: -(-2 * len(distinct) // _MOST_PREDICTORS)]]
        if even[1] - even[0] > _STEP:
            ends = np.array([end for end in (self.lowest, self.highest) if math.isfinite(end)])
            joins = self._offsets(slopes)[1:] + slopes[1:] * self.joins
            bends = np.rint(np.append(joins, self.scale(ends, slopes)[0]) / _STEP)
            points.append(_STEP * np.add.outer(bends, _AROUND_A_BEND).ravel())
        return np.unique(np.concatenate(points).clip(low, high))

    def _unbounded(self, points: np.ndarray) -> np.ndarray:
        """Undo `standardised`."""
        values = self.centre + self.spread * points
        if self.log_unit is None:
            return values
        return self.log_unit * np.sinh(np.clip(values, -300, 300))

    def _offsets(self, slopes: np.ndarray) -> np.ndarray:
        """Return the intercept of each piece."""
        offsets = np.concatenate([[0], np.cumsum(-np.diff(slopes) * self.joins)])
        return offsets - offsets[np.searchsorted(self.joins, 0)]

    def _points(self, latent: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Undo the broken line."""
        offsets = self._offsets(slopes)
        piece = np.searchsorted(offsets[1:] + slopes[1:] * self.joins, latent)
        return (latent - offsets.take(piece)) / slopes.take(piece)

    def _values(self, latent: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Undo `scale`."""
        return self.in_units(self._points(latent, slopes))
