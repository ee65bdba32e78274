"""Estimating a categorical family by counting, and drawing its table from the posterior."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.dataset import Table
from mcmcdag.errors import InputError
from mcmcdag.network.cpd import CPD
from mcmcdag.network.inference.contraction import check_size
from mcmcdag.network.states import checked_values, coded, known_nodes


class TableFitter:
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
