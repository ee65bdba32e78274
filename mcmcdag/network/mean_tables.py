"""The draws of an average of tables, with their parameters summed out."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from mcmcdag.network.batch import TableBatch
from mcmcdag.network.cpd import CPD
from mcmcdag.network.ensemble import Ensemble, Step
from mcmcdag.network.regression import Regression


class MeanTables(Ensemble):
    """Draws of a graph in which each family has its mean table.

    A case's probability is linear in each table, so mean tables sum out the parameters exactly.
    """

    shares_tables = True

    def __init__(self, nodes: tuple[str, ...], cpds: Sequence[CPD], picks: np.ndarray) -> None:
        super().__init__(nodes, cpds, picks, [cpd.values.reshape(1, -1) for cpd in cpds])
        self.rows_of = np.zeros_like(picks)

    def tables(self, family: int) -> np.ndarray:
        """Return the one flattened table of a family."""
        return self.parameters[family]

    def distribution(self, draw: int, node: int) -> CPD | Regression:
        """Return a node's table in one draw."""
        return self.cpds[self.picks[draw, node]]

    def family(self, step: Step, draws: np.ndarray) -> TableBatch:
        """Return a step's table, which serves all its draws."""
        return TableBatch(cast(CPD, self.cpds[step.family]), self.parameters[step.family])
