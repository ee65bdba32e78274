"""How a column enters a regression as a parent.

Coefficients are reported, and predict, in the user's units. Their priors are on *scaled* terms,
which treat all units and all levels alike; `unit_map` leads from the one to the other.
"""

from collections.abc import Sequence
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


Encoding = Linear | Indicators


def encode_columns(data: Dataset, standardize: bool, centred: bool = False) -> list[Encoding]:
    """Return the encoding of each variable. Only continuous ones are standardised."""
    encodings: list[Encoding] = []
    for kind, levels, column in zip(data.kinds, data.levels, data.columns, strict=True):
        if kind.has_levels:
            encodings.append(Indicators(levels, centred))
        elif standardize and kind == CONTINUOUS:
            encodings.append(Linear(float(column.mean()), standard_deviation(column)))
        else:
            encodings.append(Linear())
    return encodings


def unit_map(encodings: Sequence[Encoding]) -> np.ndarray:
    """Return the matrix that takes an intercept and scaled coefficients to the user's units."""
    units, first = np.eye(1 + sum(each.width for each in encodings)), 1
    for each in encodings:
        own = slice(first, first + each.width)
        units[0, own], units[own, own] = each.unit_map()
        first = own.stop
    return units
