"""What the engines ask of a node's distribution."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from mcmcdag.network.inference.contraction import Term
from mcmcdag.network.inference.question import Columns, Question


class LinearGaussian(NamedTuple):
    """A normal node's residual precision, and the slope of its mean on each numeric parent."""

    precision: float
    slopes: Mapping[str, float]


class Distribution(Protocol):
    """A node's distribution given its parents.

    Values are numbers or positions of states, in arrays that broadcast together. A density and a
    draw are enough for likelihood weighting. The last three members may each be None.
    """

    @property
    def node(self) -> str:
        """The node's name."""

    @property
    def parents(self) -> tuple[str, ...]:
        """The names of its parents."""

    @property
    def states(self) -> tuple[Any, ...]:
        """Its labels. Empty for a numeric node."""

    def log_density(self, values: Columns) -> np.ndarray:
        """Return the log probability, or density, of the node's value given its parents'."""

    def draw(
        self, values: Columns, uniform: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        """Draw the node given its parents, if possible at the quantiles `uniform`."""

    @property
    def moments(self) -> Callable[[Columns], tuple[Any, Any]] | None:
        """Gives a numeric node's mean and variance given its parents, which spares drawing it."""

    @property
    def term(self) -> Term | None:
        """Its table, for variable elimination."""

    @property
    def linear_gaussian(self) -> LinearGaussian | None:
        """Its equation, if it is normal around a mean that is linear. It needs `moments` too."""


# Picks the distributions that bear on a question, parents first.
Requisite = Callable[[Question], Sequence[Distribution]]
