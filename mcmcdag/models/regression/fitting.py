"""The regression that mlik integrates, for one family, in the user's units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmcdag.data.dataset import Table
from mcmcdag.errors import InputError
from mcmcdag.models.regression.design import Design
from mcmcdag.models.scores.glm import RegressionScorer


@dataclass(frozen=True, eq=False)
class FamilyFit:
    """The posterior mode of one family's parameters, and the normal approximation around it.

    Attributes
    ----------
    terms : tuple of (str or None, object)
        ``(None, None)`` for the intercept, then ``(parent, None)`` for a numeric parent, per unit,
        and ``(parent, level)`` for each level of a categorical parent against its first.
    coefficients : numpy.ndarray
        Output by term. The outputs are the log odds of each level of a categorical child against
        its first, or the log mean of a count, or the mean of a continuous child.
    dispersion : float or None
        A continuous child's residual precision, or a negative binomial's size.
    root : numpy.ndarray
        ``mode + root @ z`` is a draw from the approximation, for standard normal ``z``.
    """

    terms: tuple[tuple[str | None, Any], ...]
    coefficients: np.ndarray
    dispersion: float | None
    root: np.ndarray

    @property
    def mode(self) -> np.ndarray:
        """The coefficients, output by output, then the log of the dispersion if there is one."""
        return np.append(self.coefficients, np.log([self.dispersion] if self.dispersion else []))

    @property
    def covariance(self) -> np.ndarray:
        """The Laplace covariance of `mode`."""
        return self.root @ self.root.T


class FamilyFitter:
    """Fit any family of one table, which is coded once.

    Parameters
    ----------
    table : Table
        The data. A child is fitted without the rows in which it was set by experiment.
    standardize : bool
        Put the priors on centred and scaled continuous columns, as the scores do.
    """

    def __init__(self, table: Table, standardize: bool = True) -> None:
        self.table = table
        self.scorer = RegressionScorer(table, "mlik", standardize)

    def fit(self, child: int, parents: Sequence[int]) -> FamilyFit:
        """Regress `child` on `parents`, which are positions in the table, in any order."""
        table, design = self.table, self.scorer.design(child)
        name = table.names[child]
        if (design.intervened == child).all():
            raise InputError(f"{name!r} is set by experiment in every row, so it cannot be fitted.")
        score, point, root = self.scorer.mode(child, parents)
        if not math.isfinite(score):
            raise InputError(
                f"The regression of {name!r} on {[table.names[each] for each in parents]} did not "
                "converge. Rescale columns with huge values, or merge rare levels."
            )
        terms, units = self.unit_map(design, parents)
        outputs = len(design.terms(child))
        count = outputs * len(terms)
        linear = np.eye(len(point))
        linear[:count, :count] = np.kron(np.eye(outputs), units) * design.scales[child]
        point = linear @ point
        coefficients = point[:count].reshape(outputs, len(terms))
        coefficients[:, 0] += design.centres[child]
        dispersion = math.exp(point[-1]) / design.scales[child] ** 2 if len(point) > count else None
        return FamilyFit(terms, coefficients, dispersion, linear @ root)

    def unit_map(
        self, design: Design, parents: Sequence[int]
    ) -> tuple[tuple[Any, ...], np.ndarray]:
        """Label the user's terms, and build the linear map to them from the internal ones."""
        table = self.table
        size = 1 + sum(len(design.terms(parent)) for parent in parents)
        terms: list[tuple[str | None, Any]] = [(None, None)]
        units = np.eye(size)
        for parent in parents:
            first = len(terms)
            if table.kinds[parent] == "categorical":
                terms += [(table.names[parent], level) for level in table.levels[parent][1:]]
                corners = design.terms(parent).T
                baseline, slopes = corners[0], corners[1:] - corners[0]
            else:
                terms.append((table.names[parent], None))
                slopes = 1 / design.scales[parent]
                baseline = -design.centres[parent] * slopes
            own = slice(first, len(terms))
            units[0, own], units[own, own] = baseline, slopes
        return tuple(terms), units
