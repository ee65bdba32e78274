"""The posterior of one regression's parameters in the user's units, and draws from it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from mcmcdag.models.cases import Cases
from mcmcdag.models.encoding import Encoding, Linear
from mcmcdag.models.random_intercepts import GroupEffects
from mcmcdag.models.regression.prior import PRIOR_PRECISION, output_coupling
from mcmcdag.models.responses.response import Response
from mcmcdag.models.terms import Terms

LogDensity = Callable[[np.ndarray], np.ndarray]
_CHAINS, _BURN_IN, _THIN = 64, 12, 2
# The standard error of a scaled coefficient past which its posterior is far from normal, and the
# most coefficients for which slice sampling is then quick.
_UNBOUNDED_ERROR, _MOST_SKEWED = 3.0, 100
# While every row's linear predictor is known this well, the normal approximation holds.
_WELL_KNOWN = 0.6


@dataclass(frozen=True, eq=False)
class RegressionFit:
    """The posterior mode of one family's parameters, and the distribution around it.

    Attributes
    ----------
    response, terms : Response, Terms
        The form of the child, and of the parents.
    coefficients : numpy.ndarray
        Output by term: the intercept, and then the terms of each parent.
    dispersion : float, numpy.ndarray or None
        The response's own positive parameters, such as a residual precision.
    root : numpy.ndarray
        ``root @ root.T`` is the covariance of the coefficients and the log of any dispersion.
    rows : float
        The number of cases that were fitted.
    degrees_of_freedom : float
        Of a precision's chi-squared posterior. Infinite for a child that has no precision.
    log_posterior : callable, optional
        Given the triangular root of the coefficients, returns the log posterior of
        ``coefficients + z @ root`` for rows ``z``, or None if that is as good as normal.
    group_effects : GroupEffects
        The random intercepts, on the scale of the predictors.
    """

    response: Response
    terms: Terms
    coefficients: np.ndarray
    dispersion: float | np.ndarray | None
    root: np.ndarray
    rows: float
    degrees_of_freedom: float = math.inf
    log_posterior: Callable[[np.ndarray], LogDensity | None] | None = None
    group_effects: GroupEffects = field(default_factory=GroupEffects)

    @property
    def mode(self) -> np.ndarray:
        """The coefficients, output by output, then the log of the dispersion if there is one."""
        return np.append(
            self.coefficients, np.log([] if self.dispersion is None else self.dispersion)
        )

    def unpacked(self, point: np.ndarray) -> tuple[np.ndarray, float | np.ndarray | None]:
        """Return the coefficients and the dispersion in a point that is laid out as `mode`."""
        size = self.coefficients.size
        coefficients = point[:size].reshape(self.coefficients.shape)
        if self.dispersion is None:
            return coefficients, None
        return coefficients, np.exp(point[size:]).reshape(np.shape(self.dispersion))[()]

    def log_density(
        self, point: np.ndarray, values: Sequence[np.ndarray], places: np.ndarray | None = None
    ) -> np.ndarray:
        """Return that of some rows under `point`. `values` are the parents', then the child's.

        With intercepts, `places` says where the rows lie among those that were fitted.
        """
        (coefficients, dispersion), effects = self.unpacked(point), self.group_effects
        predictors = self.terms.predictors(values[:-1], coefficients)
        if effects.sd:
            predictors = [a + b[places] for a, b in zip(predictors, effects.offsets, strict=True)]
        return self.response.log_density(values[-1], predictors, dispersion)

    def skewed_draws(self) -> np.ndarray | None:
        """Return draws of the coefficients, if the data leave some of them to the prior."""
        size = self.coefficients.size
        if not self.log_posterior or not 0 < size <= _MOST_SKEWED:
            return None
        root = self.root[:size].reshape(*self.coefficients.shape, -1)
        errors = np.linalg.norm(np.linalg.solve(self.terms.unit_map(), root), axis=-1)
        if errors.max() < _UNBOUNDED_ERROR:
            return None
        return self.draw(2000, np.random.default_rng(0))[:, :size]

    def draw(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Return `count` rows of parameters, laid out as `mode`."""
        size = self.coefficients.size
        shifts = generator.standard_normal((count, len(self.root))) @ self.root.T
        if self.degrees_of_freedom < math.inf:
            # A gamma precision, and normal coefficients given it, are right in small samples too.
            ratios = generator.chisquare(self.degrees_of_freedom, (count, 1)) / self.rows
            shifts = np.hstack([shifts[:, :size] / np.sqrt(ratios), np.log(ratios)])
        elif size and self.log_posterior:
            root = np.linalg.qr(self.root[:size].T).R
            if log_posterior := self.log_posterior(root):
                shifts[:, :size] = _slice_sample(log_posterior, count, size, generator) @ root
        return self.mode + shifts


def in_user_units(
    child: Encoding, terms: Terms, point: np.ndarray, root: np.ndarray
) -> tuple[np.ndarray, float | None, np.ndarray]:
    """Restate a mode on scaled terms, and its root, as coefficients, dispersion and root."""
    units, own = terms.unit_map(), child if isinstance(child, Linear) else Linear()
    count = child.width * len(units)
    linear = np.eye(len(point))
    for start in range(0, count, len(units)):
        linear[start : start + len(units), start : start + len(units)] = units * own.scale
    coefficients = (linear @ point)[:count].reshape(child.width, len(units))
    coefficients[:, 0] += own.centre
    dispersion = math.exp(point[-1]) / own.scale**2 if len(point) > count else None
    return coefficients, dispersion, linear @ root


def skewed_posterior(
    fit: RegressionFit, coding: Terms, matrix: np.ndarray, child: Cases, root: np.ndarray
) -> LogDensity | None:
    """Return mlik's log posterior of ``coefficients + z @ root``, unless it is as good as normal.

    It is far from normal where a parent all but settles the child: there, normal draws would
    often give the effect the wrong sign. `matrix` has the scaled terms of `coding`, term by row.
    """
    inward = np.linalg.inv(coding.unit_map()).T
    centre = fit.coefficients @ inward
    directions = root.reshape(len(root), *centre.shape) @ inward
    covariances = np.einsum("zot,zou->otu", directions, directions)
    if (covariances @ matrix * matrix).sum(axis=1).max() < _WELL_KNOWN**2:
        return None
    precision = PRIOR_PRECISION * output_coupling(len(centre))

    def log_posterior(points: np.ndarray) -> np.ndarray:
        if len(points) > 1 and len(points) * len(centre) * len(child.values) > 2**20:
            return np.concatenate([log_posterior(half) for half in np.array_split(points, 2)])
        coefficients = centre + np.tensordot(points, directions, 1)
        predictors = list((coefficients @ matrix).swapaxes(0, 1))
        densities = fit.response.log_density(child.values, predictors, fit.dispersion)
        penalties = (coefficients * (precision @ coefficients)).sum(axis=(1, 2))
        return densities @ child.weights - penalties / 2

    return log_posterior


def _slice_sample(
    log_posterior: LogDensity,
    count: int,
    size: int,
    generator: np.random.Generator,
) -> np.ndarray:
    """Draw near a standard normal, by elliptical slices (Murray, Adams and MacKay 2010)."""

    def excess(points: np.ndarray) -> np.ndarray:
        return log_posterior(points) + np.square(points).sum(axis=1) / 2

    chains = min(count, _CHAINS)
    points = np.zeros((chains, size))
    levels, visited = excess(points), []
    for _ in range(_BURN_IN + _THIN * (math.ceil(count / chains) - 1) + 1):
        axes = generator.standard_normal(points.shape)
        floors = levels - generator.standard_exponential(chains)
        angles = generator.uniform(0, math.tau, chains)
        brackets, left = np.stack([angles - math.tau, angles]), np.arange(chains)
        while len(left):
            tried = points[left] * np.cos(angles[:, None]) + axes[left] * np.sin(angles[:, None])
            found = excess(tried)
            good = (found >= floors[left]) | (abs(angles) < 1e-12)
            points[left[good]], levels[left[good]] = tried[good], found[good]
            brackets[(angles > 0).astype(int), left] = angles
            left = left[~good]
            angles = generator.uniform(brackets[0, left], brackets[1, left], len(left))
        visited.append(points.copy())
    return np.concatenate(visited[_BURN_IN::_THIN])[:count]
