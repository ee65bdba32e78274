"""How a column enters a regression as a parent.

Coefficients are reported, and predict, in the user's units. Their priors are on *scaled* terms,
which treat all units and all levels alike; `unit_map` leads from the one to the other.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmcdag.data.dataset import Dataset, standard_deviation
from mcmcdag.data.kinds import CONTINUOUS


@dataclass(frozen=True)
class Linear:
    """A number, with one coefficient."""

    centre: float = 0.0
    scale: float = 1.0
    levels = ()
    width = 1

    def labels(self, name: str) -> list[str]:
        """Name the terms."""
        return [name]

    def predictor(self, values: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return what `values` add to a linear predictor."""
        return coefficients * values

    def scaled_terms(self, values: np.ndarray) -> np.ndarray:
        """Return the scaled terms, term by value."""
        return (values[None] - self.centre) / self.scale

    def unit_map(self) -> tuple[Any, Any]:
        """Return the scaled terms where the user's are zero, and their change for each of those."""
        return -self.centre / self.scale, 1 / self.scale


@dataclass(frozen=True)
class Indicators:
    """Levels, each with a coefficient against the first.

    Scaled, they are the corners of a regular simplex with sides of 1, so that equal priors on the
    terms treat all levels alike. Two levels are 0 and 1, as in abn, unless they are `centred`.
    """

    levels: tuple[Any, ...]
    centred: bool = False

    @property
    def width(self) -> int:
        """The number of terms."""
        return len(self.levels) - 1

    def labels(self, name: str) -> list[str]:
        """Name the terms."""
        return [f"{name} = {level}" for level in self.levels[1:]]

    def predictor(self, values: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return what `values`, which are positions, add to a linear predictor."""
        return np.append(0, coefficients)[values]

    def scaled_terms(self, values: np.ndarray) -> np.ndarray:
        """Return the scaled terms, term by value."""
        if self.width == 1 and not self.centred:
            return values[None].astype(float)
        term = np.arange(1, len(self.levels))[:, None]
        return (term * (values == term) - (values < term)) / np.sqrt(2 * term * (term + 1))

    def unit_map(self) -> tuple[Any, Any]:
        """Return the scaled terms where the user's are zero, and their change for each of those."""
        corners = self.scaled_terms(np.arange(len(self.levels))).T
        return corners[0], corners[1:] - corners[0]


@dataclass(frozen=True, eq=False)
class Curve:
    """Terms that are tabulated at some values, straight between those, and flat beyond them.

    Attributes
    ----------
    suffixes : tuple of str
        What follows the parent's name in the label of each term.
    knots, table : numpy.ndarray
        The values, which ascend, and term by value.
    centres, scales : numpy.ndarray
        What standardises each term.
    levels : tuple
        The labels of a parent whose values are positions.
    """

    suffixes: tuple[str, ...]
    knots: np.ndarray
    table: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    levels: tuple[Any, ...] = ()

    @property
    def width(self) -> int:
        """The number of terms."""
        return len(self.table)

    def labels(self, name: str) -> list[str]:
        """Name the terms."""
        return [name + suffix for suffix in self.suffixes]

    def predictor(self, values: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return what `values` add to a linear predictor."""
        heights = coefficients @ self.table
        return heights[values] if self.levels else np.interp(values, self.knots, heights)

    def scaled_terms(self, values: np.ndarray) -> np.ndarray:
        """Return the scaled terms, term by value."""
        table = (self.table - self.centres[:, None]) / self.scales[:, None]
        if self.levels:
            return table[:, values]
        return np.array([np.interp(values, self.knots, row) for row in table])

    def unit_map(self) -> tuple[Any, Any]:
        """Return the scaled terms where the user's are zero, and their change for each of those."""
        return -self.centres / self.scales, np.diag(1 / self.scales)


Encoding = Linear | Indicators | Curve


def encode_columns(data: Dataset, standardize: bool) -> list[Encoding]:
    """Return the encoding of each variable. Only continuous ones are standardised."""
    encodings: list[Encoding] = []
    for kind, levels, column in zip(data.kinds, data.levels, data.columns, strict=True):
        if kind.has_levels:
            encodings.append(Indicators(levels))
        elif standardize and kind == CONTINUOUS:
            mean = float(np.average(column, weights=data.weights))
            encodings.append(Linear(mean, standard_deviation(column, data.weights)))
        else:
            encodings.append(Linear())
    return encodings
