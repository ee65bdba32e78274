"""A table whose probabilities come from a regression."""

from functools import cached_property
from typing import Any

import numpy as np

from mcmcdag.network.cpd import CPD
from mcmcdag.network.flat_arrays import FlatArrays
from mcmcdag.network.regression import Regression


class RegressionTable(CPD):
    """A `CPD` with few parameters, as for ratings, whose full table would be mostly empty.

    Attributes
    ----------
    regression : Regression
        The model that fills the table.
    """

    def __init__(self, regression: Regression) -> None:
        self.regression, self.node, self.kind = regression, regression.node, regression.kind
        self.states, self.parent_states = regression.states, regression.parent_states
        self.parents = regression.parents
        self.unseen = np.broadcast_to(False, [len(own) for own in self.parent_states.values()])

    @cached_property
    def values(self) -> np.ndarray:
        """One axis a parent, and a last one for the node."""
        grid = np.indices((*self.unseen.shape, len(self.states)), sparse=True)
        logs = self.regression.log_density(dict(zip((*self.parents, self.node), grid, strict=True)))
        # A regression rules nothing out, even where its tails underflow.
        values = np.exp(np.maximum(logs, -700))
        values.flags.writeable = False
        return values

    @property
    def free_parameters(self) -> int:
        """Those of the regression."""
        return self.regression.free_parameters

    def with_parameters(self, parameters: np.ndarray) -> "RegressionTable":
        """Return the table of the regression with other parameters."""
        return RegressionTable(self.regression.with_parameters(parameters))

    def _to_stored(self, arrays: FlatArrays) -> dict[str, Any]:
        return {"tabulated": self.regression._to_stored(arrays)}
