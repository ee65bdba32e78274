"""Tests of conditional independence."""

import math
from collections.abc import Callable

import numpy as np

from mcmcdag.data.dataset import Dataset, standard_deviation

# The p-value of two columns being independent, given some others.
Test = Callable[[int, int, tuple[int, ...]], float]


def g_squared(table: Dataset) -> Test:
    """Return the likelihood-ratio test for categorical columns.

    Degrees of freedom count only the levels seen in each stratum. Counting empty cells would
    make every pair look independent once the conditioning set is large.
    """
    from scipy.special import chdtrc, xlogy

    columns = [column.astype(np.int64) for column in table.columns]
    sizes = [len(levels) for levels in table.levels]

    def combine(codes: np.ndarray, size: int, column: int) -> tuple[np.ndarray, int]:
        codes, size = codes * sizes[column] + columns[column], size * sizes[column]
        if size <= table.rows:
            return codes, size
        seen, codes = np.unique(codes, return_inverse=True)
        return codes, len(seen)

    def test(x: int, y: int, given: tuple[int, ...]) -> float:
        strata, count = np.zeros(table.rows, np.int64), 1
        for column in given:
            strata, count = combine(strata, count, column)
        cells = (strata * sizes[x] + columns[x]) * sizes[y] + columns[y]
        shape = count, sizes[x], sizes[y]
        joint = np.bincount(cells, table.weights, math.prod(shape)).reshape(shape)
        by_x, by_y = joint.sum(axis=2), joint.sum(axis=1)
        sums = [xlogy(each, each).sum() for each in (joint, by_x.sum(axis=1), by_x, by_y)]
        free_x, free_y = (np.maximum((each > 0).sum(axis=1) - 1, 0) for each in (by_x, by_y))
        freedom, statistic = free_x @ free_y, 2 * (sums[0] + sums[1] - sums[2] - sums[3])
        return float(chdtrc(freedom, max(statistic, 0))) if freedom else 1.0

    return test


def fisher_z(table: Dataset) -> Test:
    """Return the test of zero partial correlation for numeric columns."""
    columns = [column / standard_deviation(column) for column in table.columns]
    covariance, cases = np.cov(columns, aweights=table.weights, ddof=0), table.cases()
    spread = np.sqrt(covariance.diagonal())
    # The ridge keeps the inverse finite where columns are collinear.
    correlation = covariance / np.outer(spread, spread) + 1e-10 * np.eye(len(columns))

    def test(x: int, y: int, given: tuple[int, ...]) -> float:
        chosen = [x, y, *given]
        precision = np.linalg.inv(correlation[chosen][:, chosen])
        partial = abs(precision[0, 1]) / math.sqrt(precision[0, 0] * precision[1, 1])
        freedom = max(cases - len(given) - 3, 0)
        return math.erfc(math.atanh(min(partial, 1 - 1e-15)) * math.sqrt(freedom / 2))

    return test
