"""A response under many draws of its dispersion at once.

`dispersions` is draw by parameter, unless it is the same in all. Other arrays have the draw first.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mcmcdag.jit import kernel, unsigned
from mcmcdag.models.responses.categorical import Categorical
from mcmcdag.models.responses.counts import Poisson
from mcmcdag.models.responses.gaussian import Gaussian
from mcmcdag.models.responses.ordered import Ordered, log_normal_between, normal_pieces
from mcmcdag.models.responses.response import Predictors, Response, normal_quantile
from mcmcdag.models.responses.transformed import Transformed

# Past this mean, a Poisson quantile follows from a normal one.
_LARGE_RATE = 40.0
# A skewed node's moments are tabulated at these steps of its predictor, if that needs few enough.
_STEP, _MOST_STEPS, _REACH = 1 / 16, 800, 5


def log_density(
    response: Response, own: np.ndarray, predictors: Predictors, dispersions: Any
) -> np.ndarray:
    """Return the log probability, or density, of the values `own`."""
    if isinstance(response, Gaussian):
        precisions = dispersions[..., None]
        return np.log(precisions / math.tau) / 2 - precisions / 2 * np.square(own - predictors[0])
    if isinstance(response, Categorical) and len(predictors) == 1:
        odds = predictors[0] * (2.0 * own - 1)
        return np.minimum(odds, 0) - np.log(1 + np.exp(-abs(odds)))
    if isinstance(response, Ordered):
        thresholds, places = _thresholds(dispersions), np.take(response.places, own)
        lower, upper = (own_entries(thresholds, at) - predictors[0] for at in (places, places + 1))
        return log_normal_between(lower, upper)
    if isinstance(response, Transformed):
        return _skewed_log_density(response, own, predictors[0], dispersions)
    if response.has_dispersion and np.ndim(dispersions):
        dispersions = dispersions[:, 0]
    return _by_draw(
        lambda p, d, value: response.log_density(value, p, d), predictors, dispersions, own
    )


def probabilities(
    response: Response, states: int, predictors: Predictors, dispersions: Any
) -> list[np.ndarray]:
    """Return the probability of each of so many states."""
    if isinstance(response, Categorical):
        top = functools.reduce(np.maximum, predictors, np.zeros(1))
        odds = [np.exp(-top), *(np.exp(each - top) for each in predictors)]
        total = sum(odds[1:], odds[0])
        return [each / total for each in odds]
    if isinstance(response, Ordered):
        pieces = normal_pieces(_thresholds(dispersions).T[1:-1, :, None, None] - predictors[0])
        return [pieces[place] for place in response.places]
    own = np.arange(states).reshape(-1, 1, 1, 1)
    return [np.exp(log_density(response, state, predictors, dispersions)) for state in own]


def draw(
    response: Response,
    predictors: Predictors,
    dispersions: Any,
    uniform: np.ndarray,
    generator: np.random.Generator,
) -> np.ndarray:
    """Return the values at the quantiles `uniform`."""
    if isinstance(response, Poisson):
        rates = response.moments(predictors, None)[0]
        if response.has_dispersion:
            sizes = np.reshape(dispersions, (-1, 1, 1))
            rates = rates * generator.gamma(sizes, 1 / sizes, uniform.shape)
        return _poisson_quantile(rates, uniform)
    if isinstance(response, Gaussian | Ordered | Transformed):
        return at_residuals(response, predictors[0], dispersions, normal_quantile(uniform))
    return _by_draw(
        lambda p, d, u: response.draw(p, d, u, generator), predictors, dispersions, uniform
    )


def at_residuals(
    response: Response, predictor: np.ndarray, dispersions: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """Return the values of a node that is normal on some scale, at standardised residuals."""
    if isinstance(response, Transformed):
        return _from_scale(response, predictor + residuals, dispersions)
    if isinstance(response, Ordered):
        passed = _passed(_thresholds(dispersions)[:, 1:-1], predictor + residuals)
        return np.argsort(response.places).take(passed)
    return predictor + dispersions[..., None] ** -0.5 * residuals


def moments(response: Response, predictors: Predictors, dispersions: Any) -> tuple[Any, Any]:
    """Return a numeric node's mean and variance."""
    if isinstance(response, Gaussian):
        return response.moments(predictors, dispersions[..., None])
    if isinstance(response, Poisson):
        rates = response.moments(predictors, None)[0]
        sizes = math.inf if dispersions is None else np.reshape(dispersions, (-1, 1, 1))
        return rates, rates + rates**2 / sizes
    if isinstance(response, Transformed) and np.ptp(predictors[0]) < _STEP * _MOST_STEPS:
        return _skewed_moments(response, predictors[0], dispersions)
    both = _by_draw(lambda p, d: np.stack(response.moments(p, d)), predictors, dispersions)
    return both[:, 0], both[:, 1]


def own_entries(table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Look up `places`, which has three axes, each in its draw's own row of a table."""
    if len(places) == 1:
        return table.take(places[0], axis=1)
    return table.take(places + table.shape[1] * np.arange(len(table))[:, None, None])


def _by_draw(
    method: Callable[..., Any], predictors: Predictors, dispersions: Any, *others: np.ndarray
) -> np.ndarray:
    """Call a response with predictors, a dispersion and `others`. It takes one at a time."""
    if np.ndim(dispersions) == 0:
        return method(predictors, dispersions, *others)
    return np.stack(
        [
            method([p[at] for p in predictors], own, *(x[at % len(x)] for x in others))
            for at, own in enumerate(dispersions)
        ]
    )


def _thresholds(gaps: np.ndarray) -> np.ndarray:
    ends = np.full((len(gaps), 1), np.inf)
    return np.hstack([-ends, np.zeros_like(ends), gaps.cumsum(axis=1), ends])


def _passed(bounds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Count the bounds of its own draw that each value exceeds."""
    passed = np.zeros(values.shape, np.min_scalar_type(-bounds.shape[1] - 1))
    for bound in bounds.T:
        passed += values > bound[:, None, None]
    return passed


def _intercepts(response: Transformed, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the height of a broken line at each join, and the intercept of each piece."""
    points = np.array([*response.joins, max(response.joins, default=0) + 1])
    heights = slopes @ response.ramps(points)
    return heights[:, :-1], heights - slopes * points


def _from_scale(response: Transformed, latent: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    heights, intercepts = _intercepts(response, slopes)
    return response.in_units(broken_lines(heights, -intercepts / slopes, 1 / slopes, latent))


def _skewed_log_density(
    response: Transformed, own: np.ndarray, predictor: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    points = response.standardised(np.clip(own, response.below, response.above))
    joins = np.array([response.joins], float)
    latent = broken_lines(joins, _intercepts(response, slopes)[1], slopes, points)
    log_slopes = broken_lines(joins, np.log(slopes), np.zeros_like(slopes), points)
    return response.log_density_at(own, latent - predictor, log_slopes)


def _skewed_moments(
    response: Transformed, predictor: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Smooth each draw's values with the normal density, and interpolate at the predictors."""
    steps = (predictor - predictor.min()) / _STEP
    count, reach = int(steps.max()) + 2, round(_REACH / _STEP)
    latent = np.arange(-reach, count + reach)
    grid = np.broadcast_to(predictor.min() + _STEP * latent, (len(slopes), 1, len(latent)))
    values = _from_scale(response, grid, slopes)[:, 0]
    # Centred, so that the variance keeps its digits.
    centre = values[:, [len(latent) // 2]]
    weights = _smoother()[: len(latent), :count]
    means = (values - centre) @ weights
    variances = np.maximum(np.square(values - centre) @ weights - means**2, 0)
    return _interpolated(means + centre, steps), _interpolated(variances, steps)


@functools.cache
def _smoother() -> np.ndarray:
    """Return the normal weight of each step of the scale, for each step of the predictor."""
    reach, count = round(_REACH / _STEP), _MOST_STEPS + 2
    residuals = _STEP * (np.arange(-reach, count + reach)[:, None] - np.arange(count))
    weights = np.exp(-(residuals**2) / 2) * (abs(residuals) <= _REACH)
    return weights / weights.sum(axis=0)


def _interpolated(table: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Do as `own_entries` for places that may lie between two entries."""
    whole = steps.astype(np.intp)
    rises = np.diff(table, append=table[:, -1:])
    return own_entries(table, whole) + own_entries(rises, whole) * (steps - whole)


def broken_lines(
    joins: np.ndarray, intercepts: np.ndarray, slopes: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return the height of each draw's broken line at `values`, which have three axes.

    The other arrays are draw by piece. All draws may share one row of `joins`, or of `values`.
    """
    heights = np.empty((len(slopes), *values.shape[1:]))
    rows = joins, intercepts, slopes, values.reshape(len(values), heights[0].size)
    # One signature for the kernel.
    plain = (np.require(each, float, ["C", "W"]) for each in rows)
    _fill_broken_lines(*plain, heights.reshape(len(heights), heights[0].size))
    return heights


@kernel(allocates=False)
def _fill_broken_lines(
    joins: np.ndarray,
    intercepts: np.ndarray,
    slopes: np.ndarray,
    values: np.ndarray,
    heights: np.ndarray,
) -> None:
    for draw in range(len(heights)):
        own, points = joins[draw % len(joins)], values[draw % len(values)]
        for at in range(len(points)):
            # Counting has no branch to mispredict, and so beats a search among a few dozen joins.
            piece = 0
            for join in range(len(own)):
                piece += points[at] > own[join]
            place = unsigned(piece)
            heights[draw, at] = intercepts[draw, place] + slopes[draw, place] * points[at]


def _poisson_quantile(rates: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    shape = np.broadcast_shapes(rates.shape, uniform.shape)
    counts = np.empty(shape)
    flat = [np.broadcast_to(a, shape).flatten() for a in (rates, uniform, normal_quantile(uniform))]
    _fill_poisson_quantiles(*flat, counts.reshape(-1))
    return counts


@kernel(allocates=False)
def _fill_poisson_quantiles(
    rates: np.ndarray, uniform: np.ndarray, normal: np.ndarray, counts: np.ndarray
) -> None:
    for at in range(len(rates)):
        rate = rates[at]
        if rate > _LARGE_RATE:
            # The Cornish-Fisher expansion, rounded.
            point = rate + math.sqrt(rate) * normal[at] + (normal[at] ** 2 - 1) / 6
            counts[at] = max(np.floor(point + 0.5), 0.0)
            continue
        count, chance = 0, math.exp(-rate)
        left = uniform[at] - chance
        while left > 0 and chance > 0:
            count += 1
            chance *= rate / count
            left -= chance
        counts[at] = count
