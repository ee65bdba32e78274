"""Estimating one family of a table, and drawing its parameters from their posterior."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.table import Table
from mcmcdag.errors import InputError
from mcmcdag.network.contraction import check_size, log_sum
from mcmcdag.network.cpd import CPD
from mcmcdag.network.factor import checked_values, coded, known_nodes
from mcmcdag.network.regression import Regression
from mcmcdag.scores.regression.basis import PRIOR_PRECISION
from mcmcdag.scores.regression.fitting import FamilyFitter

# While every row's linear predictor is known this well, the normal approximation holds.
_WELL_KNOWN = 0.6
_CHAINS, _BURN_IN, _THIN = 64, 12, 2


class Tables:
    """Fits categorical families by counting, under a Dirichlet prior that may be empty."""

    def __init__(self, table: Table, ess: float, pseudo_counts: Any) -> None:
        self._table, self._ess = table, ess
        self._states = dict(zip(table.names, table.levels, strict=True))
        if isinstance(pseudo_counts, Real):
            pseudo_counts = dict.fromkeys(table.names, pseudo_counts)
        if not isinstance(pseudo_counts, Mapping | None):
            raise InputError("pseudo_counts maps nodes to one count a state, as in {'A': [2, 1]}.")
        given = {str(node): counts for node, counts in (pseudo_counts or {}).items()}
        self._pseudo = {v: self._checked(v, given[v]) for v in known_nodes(given, self._states)}

    def _checked(self, node: str, counts: Any) -> np.ndarray:
        states = self._states[node]
        owner = f"pseudo_counts of {node!r}, with the states {list(states)},"
        if isinstance(counts, Mapping | pd.Series):
            labelled = dict(counts)
            codes = coded(labelled, states, node)
            if sorted(codes) != list(range(len(states))):
                raise InputError(f"{owner} needs one count for each.")
            counts = np.array(list(labelled.values()))[np.argsort(codes)]
        full = [counts] * len(states) if isinstance(counts, Real) else counts
        return checked_values(full, [(len(states),)], owner)

    def _counts(self, child: int, parents: Sequence[int]) -> tuple[np.ndarray, Any]:
        """Return the counts and the prior's counts, with an axis a parent and one for the child."""
        table, name = self._table, self._table.names[child]
        shape = [len(table.levels[each]) for each in (*parents, child)]
        size = math.prod(shape)
        check_size(size, f"Fitting {name!r}", "Give it fewer parents, or merge rare levels.")
        cells = np.ravel_multi_index([table.columns[each] for each in (*parents, child)], shape)
        if table.intervened is not None:
            cells = cells[table.intervened != child]
        counts = np.bincount(cells, minlength=size).reshape(shape)
        return counts, self._pseudo.get(name, self._ess / size)

    def estimate(self, child: int, parents: Sequence[int]) -> CPD:
        """Return the posterior mean, or without a prior the relative frequencies."""
        counts, prior = self._counts(child, parents)
        names, levels = self._table.names, self._table.levels
        axes, unseen = {names[each]: levels[each] for each in parents}, ~counts.any(axis=-1)
        return CPD(names[child], levels[child], _shares(counts + prior), axes, unseen=unseen)

    def draw(
        self, child: int, parents: Sequence[int], _: CPD, count: int, generator: np.random.Generator
    ) -> np.ndarray:
        """Return `count` flattened tables from the Dirichlet posterior."""
        shape = np.add(*self._counts(child, parents)).astype(float)
        size = (count, *shape.shape)
        # Gamma(a) is Gamma(a + 1) U^(1/a), whose logarithm does not underflow for a tiny a.
        logs = np.log(generator.standard_gamma(shape + 1, size))
        logs -= generator.standard_exponential(size) / np.maximum(shape, 1e-300)
        weights = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -700))
        return _shares(weights * (shape > 0)).reshape(count, -1)


def _shares(counts: np.ndarray) -> np.ndarray:
    """Scale each row to sum to 1. An empty row is uniform."""
    counts = counts + ~counts.any(axis=-1, keepdims=True)
    return counts / counts.sum(axis=-1, keepdims=True)


class Regressions(FamilyFitter):
    """Fits the regressions that the mlik score integrates."""

    def estimate(self, child: int, parents: Sequence[int]) -> Regression:
        """Return the posterior mode."""
        table, found = self._table, self.fit(child, parents)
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
        design = self._scorer.design(child)
        rows = np.flatnonzero(design.intervened != child)
        terms, repeats = design.matrix(parents, rows), design.repeats[rows]
        inward = np.linalg.inv(self._units(design, parents)[1]).T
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
