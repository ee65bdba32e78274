"""One family under many draws of its parameters at once.

Every array of values has three axes, of which the first is the draw or has length 1.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmcdag.models.encoding import Curve, Encoding
from mcmcdag.models.responses.response import Predictors, Response
from mcmcdag.network import batch_responses
from mcmcdag.network.batch_responses import broken_lines, own_entries
from mcmcdag.network.cpd import CPD
from mcmcdag.network.regression import Regression
from mcmcdag.network.regression_table import RegressionTable
from mcmcdag.network.residuals import places

Parents = Sequence[np.ndarray]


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

    def expected_in_each(self, settings: Sequence[Parents]) -> list[list[np.ndarray]]:
        """Do as `expected` for several settings of the parents."""
        return list(map(self.expected, settings))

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
    """A regression for each draw, with the methods of `TableBatch` and some for numbers."""

    def __init__(self, cpd: Regression, parameters: np.ndarray) -> None:
        self._cpd, size = cpd, cpd.coefficients.size
        self._coefficients = parameters[:, :size].reshape(len(parameters), *cpd.coefficients.shape)
        self._dispersions = None if cpd.dispersion is None else np.exp(parameters[:, size:])

    def expected(self, parents: Parents) -> list[np.ndarray]:
        """Return the probability of each state, or else the mean alone."""
        return self._expected(self._predictors(parents))

    def expected_in_each(self, settings: Sequence[Parents]) -> list[list[np.ndarray]]:
        """Do as `expected` for several settings of the parents, which share one table of means."""
        each = list(map(self._predictors, settings))
        flat = [[own.reshape(len(own), 1, -1) for own in outputs] for outputs in each]
        expected = self._expected([np.concatenate(own, axis=2) for own in zip(*flat, strict=True)])
        spans = places([outputs[0].shape[2] for outputs in flat])
        return [
            [own[..., span].reshape(outputs[0].shape) for own in expected]
            for outputs, span in zip(each, spans, strict=True)
        ]

    def moments(self, parents: Parents) -> tuple[np.ndarray, np.ndarray]:
        """Return a numeric node's mean and variance."""
        return batch_responses.moments(*self._given(parents))

    def log_density(self, own: np.ndarray, parents: Parents) -> np.ndarray:
        """Return the log probability, or density, of `own`."""
        response, predictors, dispersions = self._given(parents)
        return batch_responses.log_density(response, own, predictors, dispersions)

    def draw(self, parents: Parents, uniform: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the values at the quantiles `uniform`, so that settings can share their noise."""
        return batch_responses.draw(*self._given(parents), uniform, rng)

    def at_residuals(self, parents: Parents, residuals: np.ndarray) -> np.ndarray:
        """Return a continuous node's values at standardised residuals."""
        response, (predictor,), dispersions = self._given(parents)
        return batch_responses.at_residuals(response, predictor, dispersions, residuals)

    def slopes(self, parent: int) -> np.ndarray:
        """Return each draw's coefficient for the parent at this place, which enters as a line."""
        return self._coefficients[:, 0, self._cpd.terms.places[parent].start]

    def _expected(self, predictors: Predictors) -> list[np.ndarray]:
        response, predictors, dispersions = self._in_new_group(predictors)
        if not (states := len(self._cpd.states)):
            return [batch_responses.moments(response, predictors, dispersions)[0]]
        return batch_responses.probabilities(response, states, predictors, dispersions)[:states]

    def _given(self, parents: Parents) -> tuple[Response, Predictors, Any]:
        return self._in_new_group(self._predictors(parents))

    def _in_new_group(self, predictors: Predictors) -> tuple[Response, Predictors, Any]:
        """Return the response, its predictors and its dispersions, with any groups summed out."""
        response, sd = self._cpd.response, self._cpd.group_sd
        if sd:
            return response.in_new_group(predictors, self._dispersions, sd)
        return response, predictors, self._dispersions

    def _predictors(self, parents: Parents) -> list[np.ndarray]:
        terms, outputs = self._cpd.terms, self._coefficients.swapaxes(0, 1)
        if not len(outputs):
            # A node with one state has no predictor, so it gets a second state that never occurs.
            return [np.full((len(self._coefficients), 1, 1), -1000.0)]
        blocks = zip(terms.blocks, terms.block_values(parents), terms.places, strict=True)
        predictors = [own[:, :1, None] for own in outputs]
        # The sums stay small for longest if the parents with the fewest values come first.
        for block, values, place in sorted(blocks, key=lambda each: each[1].size):
            for at, own in enumerate(outputs):
                predictors[at] = predictors[at] + _part(block, values, own[:, place])
        return predictors


def _part(block: Encoding, values: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return what one parent adds to a predictor. The coefficients are draw by term."""
    if isinstance(block, Curve):
        heights = coefficients @ block.table
        if block.levels:
            return own_entries(heights, values)
        # The curve is flat before its first knot and after its last.
        slopes, intercepts = np.zeros((2, len(heights), len(block.knots) + 1))
        slopes[:, 1:-1] = (heights[:, 1:] - heights[:, :-1]) / np.diff(block.knots)
        intercepts[:, 0], intercepts[:, 1:] = heights[:, 0], heights - slopes[:, 1:] * block.knots
        return broken_lines(block.knots[None], intercepts, slopes, values)
    if block.levels:
        return own_entries(np.hstack([np.zeros((len(coefficients), 1)), coefficients]), values)
    return coefficients[..., None] * values


def batch(cpd: CPD | Regression, parameters: np.ndarray) -> TableBatch | RegressionBatch:
    """Return a family under each row of `parameters`."""
    if isinstance(cpd, RegressionTable):
        cpd = cpd.regression
    if isinstance(cpd, CPD):
        return TableBatch(cpd, parameters)
    return RegressionBatch(cpd, parameters)
