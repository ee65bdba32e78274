"""The posterior of a categorical family's table, under a Dirichlet prior that may be empty."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.data.dataset import Dataset


class TableFit(NamedTuple):
    """The counts and the prior's counts, with an axis a parent and a last one for the child."""

    counts: np.ndarray
    prior: Any

    def mean(self) -> np.ndarray:
        """Return the posterior mean, or without a prior the relative frequencies."""
        return _shares(self.counts + self.prior)

    def log_evidence(self) -> float:
        """Return the log marginal likelihood, if the prior is one count for every cell."""
        return float(log_evidences(self.counts, np.array([self.prior]))[0])

    def draw(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Return `count` flattened tables."""
        shape = (self.counts + self.prior).astype(float)
        size = (count, *shape.shape)
        # Gamma(a) is Gamma(a + 1) U^(1/a), whose logarithm does not underflow for a tiny a.
        logs = np.log(generator.standard_gamma(shape + 1, size))
        logs -= generator.standard_exponential(size) / np.maximum(shape, 1e-300)
        weights = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -700))
        return _shares(weights * (shape > 0)).reshape(count, -1)


@dataclass(frozen=True)
class TableFitter:
    """Fits families by counting. `prior` gives the pseudo-counts of nodes not in `own_priors`."""

    data: Dataset
    prior: Callable[[np.ndarray], Any]
    own_priors: dict[int, np.ndarray] = field(default_factory=dict)

    def fit(self, child: int, parents: Sequence[int]) -> TableFit:
        """Count the rows in which `child` was not set."""
        data, members = self.data, (*parents, child)
        shape = [len(data.levels[each]) for each in members]
        cells = np.ravel_multi_index([data.columns[each] for each in members], shape)
        used = data.intervened != child
        weights = None if data.weights is None else data.weights[used]
        counts = np.bincount(cells[used], weights, math.prod(shape)).reshape(shape)
        return TableFit(counts, self.own_priors.get(child, self.prior(counts)))


def log_evidences(counts: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Return a table's log marginal likelihood under each of some pseudo-counts a cell."""
    from scipy.special import gammaln

    def rises(counts: np.ndarray, priors: np.ndarray) -> np.ndarray:
        seen = counts[counts > 0]
        return gammaln(seen + priors[:, None]).sum(axis=1) - len(seen) * gammaln(priors)

    return rises(counts, priors) - rises(
        counts.sum(axis=-1, keepdims=True), counts.shape[-1] * priors
    )


def _shares(counts: np.ndarray) -> np.ndarray:
    """Scale each row to sum to 1. An empty row is uniform."""
    counts = counts + ~counts.any(axis=-1, keepdims=True)
    return counts / counts.sum(axis=-1, keepdims=True)
