"""The terms of one regression: an encoding for each parent, and any interactions."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from mcmcdag.models.encoding import Curve, Encoding

# Under the vague prior, a combination that the data never show would get a wild coefficient.
# Dividing by this gives interactions a prior standard deviation of about 3.
_INTERACTION_SCALE = 10.0


@dataclass(frozen=True, eq=False)
class Terms:
    """What a linear predictor adds to its intercept.

    Attributes
    ----------
    encodings : tuple of Encoding
        One for each parent. Names and values are always given in this order.
    pairs : tuple of (int, int)
        The positions of parents with levels that interact.
    """

    encodings: tuple[Encoding, ...]
    pairs: tuple[tuple[int, int], ...] = ()

    @cached_property
    def blocks(self) -> tuple[Encoding, ...]:
        """The encodings of the parents, and then those of the pairs' joint levels."""
        sizes = [len(each.levels) for each in self.encodings]
        return (*self.encodings, *(_products(sizes[a], sizes[b]) for a, b in self.pairs))

    @cached_property
    def places(self) -> list[slice]:
        """Where each block lies among one output's coefficients, which start with the intercept."""
        bounds = itertools.accumulate((each.width for each in self.blocks), initial=1)
        return [slice(*pair) for pair in itertools.pairwise(bounds)]

    def block_values(self, values: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Follow the parents' values with each pair's joint level."""
        sizes = [len(each.levels) for each in self.encodings]
        return [*values, *(values[a].astype(np.intp) * sizes[b] + values[b] for a, b in self.pairs)]

    def labels(self, names: Sequence[str]) -> list[str]:
        """Name the intercept and every term."""
        labels = ["(intercept)"]
        for name, encoding in zip(names, self.encodings, strict=True):
            labels += encoding.labels(name)
        for pair in self.pairs:
            sides = ([f"{names[v]} = {x}" for x in self.encodings[v].levels[1:]] for v in pair)
            labels += map(" & ".join, itertools.product(*sides))
        return labels

    def predictors(
        self, values: Sequence[np.ndarray], coefficients: np.ndarray
    ) -> list[np.ndarray]:
        """Return each output's linear predictor, for values that broadcast together."""
        parts = list(zip(self.blocks, self.block_values(values), self.places, strict=True))
        return [
            sum((block.predictor(own, row[place]) for block, own, place in parts), row[0])
            for row in coefficients
        ]

    def scaled(self, values: Sequence[np.ndarray], rows: int) -> np.ndarray:
        """Return the intercept and the scaled terms, term by row."""
        parts = zip(self.blocks, self.block_values(values), strict=True)
        return np.vstack([np.ones(rows), *(block.scaled_terms(own) for block, own in parts)])

    def unit_map(self) -> np.ndarray:
        """Return the matrix that takes an intercept and scaled coefficients to the user's units."""
        units = np.eye(1 + sum(each.width for each in self.blocks))
        for block, place in zip(self.blocks, self.places, strict=True):
            units[0, place], units[place, place] = block.unit_map()
        return units


@lru_cache(64)
def _products(first: int, second: int) -> Curve:
    """Encode the joint level of two parents by the products of their indicators."""
    table, joint = np.kron(np.eye(first)[1:], np.eye(second)[1:]), np.arange(first * second)
    scales = np.full(len(table), _INTERACTION_SCALE)
    return Curve(("",) * len(table), joint, table, np.zeros(len(table)), scales, tuple(joint))
