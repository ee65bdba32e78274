"""Estimating a family as a regression, and drawing its parameters from their posterior."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from mcmcdag.models.regression.basis import PRIOR_PRECISION
from mcmcdag.models.regression.fitting import FamilyFitter
from mcmcdag.network.inference.contraction import log_sum
from mcmcdag.network.regression import Regression

# While every row's linear predictor is known this well, the normal approximation holds.
_WELL_KNOWN = 0.6
_CHAINS, _BURN_IN, _THIN = 64, 12, 2


class RegressionFitter(FamilyFitter):
    """Fits the regressions that the mlik score integrates."""

    def estimate(self, child: int, parents: Sequence[int]) -> Regression:
        """Return the posterior mode."""
        table, found = self.table, self.fit(child, parents)
        column = table.columns[child]
        return Regression(
            table.names[child],
            table.kinds[child],
            table.levels[child],
            {table.names[each]: table.levels[each] for each in parents},
            found.coefficients,
            found.dispersion and float(found.dispersion),
            found.root,
            table.rows - int(np.count_nonzero(table.intervened == child)),
            float(column.mean()),
            float(column.std(ddof=1)),
        )

    def draw(
        self,
        child: int,
        parents: Sequence[int],
        mode: Regression,
        count: int,
        generator: np.random.Generator,
    ) -> np.ndarray:
        """Return `count` rows of coefficients, each followed by the log of any dispersion."""
        size = mode.coefficients.size
        shifts = generator.standard_normal((count, len(mode.root))) @ mode.root.T
        if mode.kind == "continuous":
            # A gamma precision, and normal coefficients given it, are right in small samples too.
            ratios = generator.chisquare(mode.degrees_of_freedom, (count, 1)) / mode.rows
            shifts = np.hstack([shifts[:, :size] / np.sqrt(ratios), np.log(ratios)])
        elif size:
            root = np.linalg.qr(mode.root[:size].T).R
            if height := self._log_posterior(child, parents, mode, root):
                shifts[:, :size] = _slice_sample(height, count, size, generator) @ root
        centre = np.append(mode.coefficients, np.log([mode.dispersion] if mode.dispersion else []))
        return centre + shifts

    def _log_posterior(
        self, child: int, parents: Sequence[int], mode: Regression, root: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray] | None:
        """Return the log posterior of ``mode + z @ root``, or None if it is as good as normal.

        It is far from normal where a parent all but settles the child: there, normal draws would
        often give the effect the wrong sign.
        """
        design = self.scorer.design(child)
        rows = np.flatnonzero(design.intervened != child)
        terms, repeats = design.matrix(parents, rows), design.repeats[rows]
        inward = np.linalg.inv(self.unit_map(design, parents)[1]).T
        centre = mode.coefficients @ inward
        directions = root.reshape(len(root), *centre.shape) @ inward
        covariances = np.einsum("zot,zou->otu", directions, directions)
        if (covariances @ terms * terms).sum(axis=1).max() < _WELL_KNOWN**2:
            return None
        codes, levels = design.codes[child, rows], len(centre) + 1
        totals = (repeats * (np.arange(1, levels)[:, None] == codes)) @ terms.T

        def height(points: np.ndarray) -> np.ndarray:
            if len(points) > 1 and len(points) * levels * len(rows) > 2**21:
                return np.concatenate([height(half) for half in np.array_split(points, 2)])
            coefficients = centre + np.tensordot(points, directions, 1)
            predictors = coefficients @ terms
            if mode.states:
                odds = np.concatenate([np.zeros((len(points), 1, len(rows))), predictors], axis=1)
                fit = (coefficients * totals).sum(axis=(1, 2)) - log_sum(odds, (1,)) @ repeats
            else:
                fit = (
                    mode.numeric_density(design.terms(child)[0, codes], predictors[:, 0]) @ repeats
                )
            # The prior treats the levels of the child alike.
            squares = np.square(coefficients).sum(axis=1) - coefficients.sum(axis=1) ** 2 / levels
            return fit - PRIOR_PRECISION * squares.sum(axis=1)

        return height


def _slice_sample(
    height: Callable[[np.ndarray], np.ndarray],
    count: int,
    size: int,
    generator: np.random.Generator,
) -> np.ndarray:
    """Draw near a standard normal, by elliptical slices (Murray, Adams and MacKay 2010)."""

    def excess(points: np.ndarray) -> np.ndarray:
        return height(points) + np.square(points).sum(axis=1) / 2

    chains = min(count, _CHAINS)
    points = np.zeros((chains, size))
    heights, visited = excess(points), []
    for _ in range(_BURN_IN + _THIN * (math.ceil(count / chains) - 1) + 1):
        axes = generator.standard_normal(points.shape)
        floors = heights - generator.standard_exponential(chains)
        angles = generator.uniform(0, math.tau, chains)
        brackets, left = np.stack([angles - math.tau, angles]), np.arange(chains)
        while len(left):
            tried = points[left] * np.cos(angles[:, None]) + axes[left] * np.sin(angles[:, None])
            found = excess(tried)
            good = (found >= floors[left]) | (abs(angles) < 1e-12)
            points[left[good]], heights[left[good]] = tried[good], found[good]
            brackets[(angles > 0).astype(int), left] = angles
            left = left[~good]
            angles = generator.uniform(brackets[0, left], brackets[1, left], len(left))
        visited.append(points.copy())
    return np.concatenate(visited[_BURN_IN::_THIN])[:count]
