"""The log likelihood of a categorical or count child, with its gradient and curvature."""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel
from mcmcdag.models.regression.arithmetic import (
    add_multiple,
    add_up,
    dot,
    exp,
    log1p_unit,
    log_rising,
    log_rising_slopes,
    weighted_dot,
)
from mcmcdag.models.regression.basis import Basis

# A Gaussian child has its own solver, and a binomial is the quick case of a multinomial.
GAUSSIAN, BINOMIAL, MULTINOMIAL, POISSON, NEGBINOMIAL = range(5)
# Rows are taken this many at a time, to stay in the processor's nearest cache.
BLOCK = 512
# The rows of `Fit.scratch`.
_VALUE, _RESIDUAL, _WEIGHT, _CROSS, _SLOPE = range(5)


class Child(NamedTuple):
    """A categorical or count child.

    Attributes
    ----------
    variable, likelihood : int
        Its position in the table, and its distribution.
    outputs : int
        The number of linear predictors: one for each level after the first, or one for a count.
    coupling, weights : numpy.ndarray
        The prior's `output_coupling`, and the observations in each row of the design.
    counts, frequencies : numpy.ndarray
        The distinct positive values of a count, and how often each occurs.
    bayesian : bool
        Whether to integrate the likelihood over the priors, or to maximise it.
    """

    variable: int
    likelihood: int
    outputs: int
    coupling: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    frequencies: np.ndarray
    bayesian: bool


class Fit(NamedTuple):
    """One regression in progress.

    Attributes
    ----------
    responses : numpy.ndarray
        For each row of the basis, the observations of each level, or the sum of the counts.
    point, gradient, curvature : numpy.ndarray
        The coefficients, output by output, and then a negative binomial's log size; the gradient
        there; the lower triangle of the negated Hessian.
    predictors, scratch : numpy.ndarray
        Room for one block of rows.
    """

    responses: np.ndarray
    point: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray
    predictors: np.ndarray
    scratch: np.ndarray


def empty_fit(outputs: int, terms: int, rows: int) -> Fit:
    """Allocate a fit of at most this size."""
    size = outputs * terms + 1
    return Fit(
        np.empty((outputs + 1, rows)),
        np.zeros(size),
        np.zeros(size),
        np.zeros((size, size)),
        np.zeros((outputs + 1, BLOCK)),
        np.zeros((5, BLOCK)),
    )


@kernel(allocates=False)
def _logistic(fit: Fit, hits: np.ndarray, misses: np.ndarray, scale: float, size: int) -> None:
    """Fill the scratch rows for `hits` against `scale` times `misses`, at odds over `scale`.

    With the size as `scale` and the observations as `misses`, this is the negative binomial.
    """
    predictor, scratch, offset = fit.predictors[1], fit.scratch, math.log(scale)
    value, residual, weight = scratch[_VALUE], scratch[_RESIDUAL], scratch[_WEIGHT]
    cross, slope = scratch[_CROSS], scratch[_SLOPE]
    # The compiler vectorises only short loops that read every array outside any condition.
    for i in range(size):
        predictor[i] -= offset
        cross[i] = exp(-abs(predictor[i]))
    for i in range(size):
        value[i] = log1p_unit(cross[i])
    for i in range(size):
        odds, shared = predictor[i], value[i]
        above = (abs(odds) + odds) / 2
        slope[i] = scale * misses[i] * (shared + above)
        value[i] = -slope[i] - hits[i] * (shared + (above - odds))
    for i in range(size):
        likely = 1 / (1 + cross[i])
        unlikely, favoured = cross[i] * likely, predictor[i] > 0
        residual[i] = likely if favoured else unlikely
        weight[i] = unlikely if favoured else likely
    for i in range(size):
        hit, miss = residual[i], weight[i]
        expected, observed = scale * misses[i] * hit, hits[i] * miss
        residual[i] = observed - expected
        weight[i] = observed * hit + expected * miss
        cross[i] = (expected - observed) * hit


@kernel(allocates=False)
def _poisson(fit: Fit, counts: np.ndarray, observations: np.ndarray, size: int) -> None:
    """Fill the scratch rows for a Poisson child, leaving out the factorials."""
    predictor, scratch = fit.predictors[1], fit.scratch
    value, residual, weight = scratch[_VALUE], scratch[_RESIDUAL], scratch[_WEIGHT]
    for i in range(size):
        weight[i] = observations[i] * exp(predictor[i])
    for i in range(size):
        value[i] = counts[i] * predictor[i] - weight[i]
        residual[i] = counts[i] - weight[i]


@kernel(allocates=False)
def _softmax(fit: Fit, observations: np.ndarray, start: int, size: int) -> None:
    """Turn the predictors into the probability of each level, and fill in the values."""
    value, top, total = fit.scratch[_VALUE], fit.scratch[_CROSS], fit.scratch[_SLOPE]
    for i in range(size):
        value[i] = top[i] = total[i] = fit.predictors[0, i] = 0.0
    for predictor in fit.predictors:
        for i in range(size):
            top[i] = predictor[i] if predictor[i] > top[i] else top[i]
    for level in range(len(fit.predictors)):
        predictor, seen = fit.predictors[level], fit.responses[level][start:]
        for i in range(size):
            value[i] += seen[i] * (predictor[i] - top[i])
            predictor[i] = exp(predictor[i] - top[i])
            total[i] += predictor[i]
    for i in range(size):
        value[i] -= observations[i] * math.log(total[i])
    for predictor in fit.predictors:
        for i in range(size):
            predictor[i] /= total[i]


@kernel(allocates=False)
def _level_pair(
    fit: Fit, observations: np.ndarray, level: int, other: int, start: int, size: int
) -> None:
    """Fill in the weights that join two levels, and for a level with itself the residuals."""
    residual, weight = fit.scratch[_RESIDUAL], fit.scratch[_WEIGHT]
    chance, seen = fit.predictors[level], fit.responses[level][start:]
    if other != level:
        for i in range(size):
            weight[i] = -observations[i] * chance[i] * fit.predictors[other, i]
        return
    # Summing the other levels keeps the digits that one minus the probability would lose.
    for i in range(size):
        weight[i] = 0.0
    for rest in range(len(fit.predictors)):
        add_multiple(weight, 0.0 if rest == level else 1.0, fit.predictors[rest], size)
    for i in range(size):
        residual[i] = seen[i] * weight[i] - (observations[i] - seen[i]) * chance[i]
        weight[i] *= observations[i] * chance[i]


@kernel(allocates=False)
def _size_terms(child: Child, fit: Fit, last: int) -> float:
    """Add the part of a negative binomial that depends on its size alone."""
    size = math.exp(fit.point[last])
    value, log_gamma = 0.0, math.lgamma(size)
    for i in range(len(child.counts)):
        count, frequency = child.counts[i], child.frequencies[i]
        smaller = log_gamma if size < count else math.lgamma(count)
        rising = log_rising(max(size, count), min(size, count))
        value += frequency * (rising - smaller - math.log(count))
        first, second = log_rising_slopes(size, count)
        fit.gradient[last] += frequency * size * first
        fit.curvature[last, last] -= frequency * size * (first + size * second)
    return value


@kernel(allocates=False)
def log_likelihood(
    child: Child, basis: Basis, fit: Fit, terms: int, rows: int
) -> tuple[float, float]:
    """Evaluate `fit.point`, and set the gradient and curvature.

    Returns the log likelihood, and the magnitude that its rounding error is relative to.
    """
    last = child.outputs * terms
    gradient, curvature, scratch = fit.gradient, fit.curvature, fit.scratch
    for j in range(last + 1):
        gradient[j] = 0.0
        for i in range(j + 1):
            curvature[j, i] = 0.0
    value = magnitude = 0.0
    for start in range(0, rows, BLOCK):
        size = min(BLOCK, rows - start)
        observations, first = basis.weights[start:], fit.responses[0][start:]
        for output in range(child.outputs):
            predictor = fit.predictors[output + 1]
            for i in range(size):
                predictor[i] = 0.0
            for j in range(terms):
                coefficient = fit.point[output * terms + j]
                add_multiple(predictor, coefficient, basis.columns[j][start:], size)
        if child.likelihood == BINOMIAL:
            _logistic(fit, fit.responses[1][start:], first, 1.0, size)
        elif child.likelihood == NEGBINOMIAL:
            _logistic(fit, first, observations, math.exp(fit.point[last]), size)
            slope, cross = add_up(scratch[_SLOPE], size), add_up(scratch[_CROSS], size)
            gradient[last] -= add_up(scratch[_RESIDUAL], size) + slope
            curvature[last, last] += slope - 2 * cross - add_up(scratch[_WEIGHT], size)
            for j in range(terms):
                curvature[last, j] += dot(scratch[_CROSS], basis.columns[j][start:], size)
        elif child.likelihood == POISSON:
            _poisson(fit, first, observations, size)
            magnitude += add_up(first, size)
        else:
            _softmax(fit, observations, start, size)
        value += add_up(scratch[_VALUE], size)
        for output in range(child.outputs):
            for other in range(output + 1):
                if child.likelihood == MULTINOMIAL:
                    _level_pair(fit, observations, output + 1, other + 1, start, size)
                top, left = output * terms, other * terms
                for j in range(terms):
                    column = basis.columns[j][start:]
                    if other == output:
                        gradient[top + j] += dot(scratch[_RESIDUAL], column, size)
                    for i in range(j + 1):
                        cell = weighted_dot(
                            scratch[_WEIGHT], column, basis.columns[i][start:], size
                        )
                        curvature[top + j, left + i] += cell
                        if i < j and other < output:
                            curvature[top + i, left + j] += cell
    magnitude += abs(value)
    if child.likelihood == NEGBINOMIAL:
        value += _size_terms(child, fit, last)
    return value, magnitude
