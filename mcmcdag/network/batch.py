"""One family under many draws of its parameters at once.

Every array of values has three axes, of which the first is the draw or has length 1.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.models.responses.counts import Poisson
from mcmcdag.models.responses.gaussian import Gaussian
from mcmcdag.models.responses.response import Predictors, Response, normal_quantile
from mcmcdag.network.cpd import CPD
from mcmcdag.network.regression import Regression
from mcmcdag.network.regression_table import RegressionTable

Parents = Sequence[np.ndarray]
# Past this mean, a Poisson quantile follows from a normal one.
_LARGE_RATE = 40.0


class TableBatch:
    """A table for each draw. The methods take the parents' values, in the family's order."""

    def __init__(self, cpd: CPD, parameters: np.ndarray) -> None:
        self._sizes = cpd.values.shape[:-1]
        # State by row, with the rows of one draw after those of another.
        self._tables = np.ascontiguousarray(parameters.reshape(-1, len(cpd.states)).T)
        self._draws = np.arange(len(parameters))[:, None, None]

    def expected(self, parents: Parents) -> list[np.ndarray]:
        """Return the probability of each state."""
        return list(self._tables.take(self._rows(parents), axis=1))

    def log_density(self, own: np.ndarray, parents: Parents) -> np.ndarray:
        """Return the log probability of the states `own`."""
        with np.errstate(divide="ignore"):
            return np.log(self._tables[own, self._rows(parents)])

    def draw(self, parents: Parents, uniform: np.ndarray, _: np.random.Generator) -> np.ndarray:
        """Return the states at the quantiles `uniform`."""
        bounds = self._tables[:-1].cumsum(axis=0).take(self._rows(parents), axis=1)
        return (bounds <= uniform).sum(axis=0, dtype=np.int32)

    def _rows(self, parents: Parents) -> np.ndarray:
        rows = self._draws
        for size, own in zip(self._sizes, parents, strict=True):
            rows = rows * size + own
        return rows


class RegressionBatch:
    """A regression for each draw, with the methods of `TableBatch`."""

    def __init__(self, cpd: Regression, parameters: np.ndarray) -> None:
        self._cpd, size = cpd, cpd.coefficients.size
        self._coefficients = parameters[:, :size].reshape(len(parameters), *cpd.coefficients.shape)
        self._dispersions = None if cpd.dispersion is None else np.exp(parameters[:, size:])

    def expected(self, parents: Parents) -> list[np.ndarray]:
        """Return the probability of each state, or else the mean alone."""
        response, predictors, dispersions = self._given(parents)
        if self._cpd.states:
            states = np.arange(len(self._cpd.states))[None, :, None, None]
            spread = [each[:, None] for each in predictors]
            logs = self._log_density(response, spread, dispersions, states)
            return list(np.exp(logs).swapaxes(0, 1))
        if isinstance(response, Gaussian | Poisson):
            # Their means do not depend on the dispersion.
            return [response.moments(predictors, 1.0)[0]]
        return [self._by_draw(lambda p, d: response.moments(p, d)[0], predictors, dispersions)]

    def log_density(self, own: np.ndarray, parents: Parents) -> np.ndarray:
        """Return the log probability, or density, of `own`."""
        return self._log_density(*self._given(parents), own)

    def draw(self, parents: Parents, uniform: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the values at the quantiles `uniform`, so that settings can share their noise."""
        response, predictors, dispersions = self._given(parents)
        if isinstance(response, Poisson):
            rates = response.moments(predictors, None)[0]
            if response.has_dispersion:
                sizes = np.reshape(dispersions, (-1, 1, 1))
                rates = rates * rng.gamma(sizes, 1 / sizes, uniform.shape)
            return _poisson_quantile(rates, uniform)
        if isinstance(response, Gaussian):
            return response.draw(predictors, dispersions[..., None], uniform, rng)
        return self._by_draw(
            lambda p, d, u: response.draw(p, d, u, rng), predictors, dispersions, uniform
        )

    def _given(self, parents: Parents) -> tuple[Response, Predictors, Any]:
        """Return the response, its predictors and its dispersions, with any groups summed out."""
        response, predictors, sd = self._cpd.response, self._predictors(parents), self._cpd.group_sd
        if sd:
            return response.in_new_group(predictors, self._dispersions, sd)
        return response, predictors, self._dispersions

    def _log_density(
        self, response: Response, predictors: Predictors, dispersions: Any, own: np.ndarray
    ) -> np.ndarray:
        # A node with one state has no predictor that could give the result its draws.
        own = np.broadcast_to(own, (len(self._coefficients), *own.shape[1:]))
        return self._by_draw(
            lambda p, d, value: response.log_density(value, p, d), predictors, dispersions, own
        )

    def _predictors(self, parents: Parents) -> list[np.ndarray]:
        terms, coefficients = self._cpd.terms, self._coefficients
        draws = np.arange(len(coefficients))[:, None, None]
        outputs = [own[:, :1, None] for own in coefficients.swapaxes(0, 1)]
        blocks = zip(terms.blocks, terms.block_values(parents), terms.places, strict=True)
        for block, values, place in blocks:
            points = np.arange(len(block.levels)) if block.levels else values
            basis = [block.predictor(points, unit) for unit in np.eye(block.width)]
            for at, own in enumerate(coefficients[..., place].swapaxes(0, 1)):
                if block.levels:
                    heights = own @ np.reshape(basis, (block.width, len(points)))
                    outputs[at] = outputs[at] + heights[draws, values]
                else:
                    for weights, term in zip(own.T, basis, strict=True):
                        outputs[at] = outputs[at] + weights[:, None, None] * term
        return outputs

    def _by_draw(
        self, method: Callable[..., Any], predictors: Predictors, dispersions: Any, *others: Any
    ) -> np.ndarray:
        """Call a response with predictors, a dispersion and `others`. It takes one at a time."""
        if np.ndim(dispersions) == 0:
            return method(predictors, dispersions, *others)
        own = dispersions.reshape(len(dispersions), *np.shape(self._cpd.dispersion))
        return np.stack(
            [
                method([each[at] for each in predictors], own[at], *(each[at] for each in others))
                for at in range(len(own))
            ]
        )


def batch(cpd: CPD | Regression, parameters: np.ndarray) -> TableBatch | RegressionBatch:
    """Return a family under each row of `parameters`."""
    if isinstance(cpd, RegressionTable):
        cpd = cpd.regression
    if isinstance(cpd, CPD):
        return TableBatch(cpd, parameters)
    return RegressionBatch(cpd, parameters)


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
