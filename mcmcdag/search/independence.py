"""Tests of conditional independence, many at a time."""

import math
from collections.abc import Callable

import numpy as np

from mcmcdag.data.dataset import Dataset, standard_deviation
from mcmcdag.jit import kernel, unsigned

# Each row holds two columns and then those that are given. Returns the p-value of each row.
Tests = Callable[[np.ndarray], np.ndarray]
# The rows of data that one call of the kernel visits, so that Ctrl-C is heard.
_VISITS_A_CALL = 2**26
# A small table is counted in so many copies, so that a row need not wait for the one before it.
_COPIES = 4


def g_squared(table: Dataset) -> Tests:
    """Return the likelihood-ratio test for categorical columns.

    Degrees of freedom count only the levels seen in each stratum. Counting empty cells would
    make every pair look independent once the conditioning set is large.
    """
    from scipy.special import chdtrc

    columns = np.array(table.columns, np.int32)
    sizes = np.array([len(levels) for levels in table.levels])
    weights = np.ones(table.rows) if table.weights is None else table.weights
    most = int(sizes.max())
    code_type = np.int32 if table.rows * most**2 < 2**31 else np.int64

    def tests(chosen: np.ndarray) -> np.ndarray:
        strata = np.minimum(sizes[chosen[:, 2:]].prod(axis=1, dtype=float), table.rows)
        cells = np.zeros(max(int((strata * sizes[chosen[:, :2]].prod(axis=1)).max()), table.rows))
        margins, labels = np.zeros((5, int(strata.max()) * most)), np.empty(table.rows * most, int)
        found, step = np.empty((len(chosen), 2)), _VISITS_A_CALL // table.rows + 1
        codes = np.zeros((chosen.shape[1] + 1, table.rows), code_type)
        counts = np.ones(chosen.shape[1], int)
        for start in range(0, len(chosen), step):
            own, room = slice(start, start + step), (codes, counts, labels, cells, margins)
            _fill_g_squared(columns, sizes, weights, chosen[own], *room, found[own])
        statistics, freedom = found.T
        return np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), statistics.clip(0)), 1.0)

    return tests


def fisher_z(table: Dataset) -> Tests:
    """Return the test of zero partial correlation for numeric columns."""
    from scipy.special import erfc

    columns = [column / standard_deviation(column) for column in table.columns]
    covariance, cases = np.cov(columns, aweights=table.weights, ddof=0), table.cases()
    spread = np.sqrt(covariance.diagonal())
    # The ridge keeps every variance positive where columns are collinear.
    correlation = covariance / np.outer(spread, spread) + 1e-10 * np.eye(len(columns))

    def tests(chosen: np.ndarray) -> np.ndarray:
        left = correlation[chosen.T[:, None], chosen.T]
        while len(left) > 2:
            # What the last column given leaves unexplained.
            left = left[:-1, :-1] - left[:-1, -1:] * (left[-1:, :-1] / left[-1, -1])
        partial = np.minimum(abs(left[0, 1]) / np.sqrt(left[0, 0] * left[1, 1]), 1 - 1e-15)
        freedom = max(cases - chosen.shape[1] - 1, 0)
        return erfc(np.arctanh(partial) * math.sqrt(freedom / 2))

    return tests


@kernel(allocates=False)
def _fill_g_squared(
    columns: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
    codes: np.ndarray,
    counts: np.ndarray,
    labels: np.ndarray,
    cells: np.ndarray,
    margins: np.ndarray,
    found: np.ndarray,
) -> None:
    """Find each test's statistic and degrees of freedom. `cells` and `margins` stay zero.

    Row `k` of `codes` numbers the `counts[k]` strata of the first `k` columns that are given.
    """
    given, places, seen = chosen.shape[1] - 2, codes[-2], codes[-1]
    for test in range(len(chosen)):
        # A set mostly begins as the one before it did.
        shared = 0
        while test and shared < given and chosen[test, 2 + shared] == chosen[test - 1, 2 + shared]:
            shared += 1
        for at in range(shared, given):
            column = chosen[test, 2 + at]
            counts[at + 1] = _split(
                codes[at], counts[at], columns[column], sizes[column], codes[at + 1], labels
            )
        x, y, strata = chosen[test, 0], chosen[test, 1], codes[given]
        first, second, across, down = columns[x], columns[y], sizes[x], sizes[y]
        for row in range(len(strata)):
            places[row] = (strata[row] * across + first[row]) * down + second[row]
        count = _count(places, weights, counts[given] * across * down, cells, seen)
        found[test, 0], found[test, 1] = _statistic(cells, seen[:count], across, down, margins)


@kernel(allocates=False)
def _count(
    codes: np.ndarray, weights: np.ndarray, size: int, cells: np.ndarray, seen: np.ndarray
) -> int:
    """Add up the weights of each of `size` cells. List and count those that are not empty."""
    count = 0
    if size * _COPIES > len(codes):
        for row in range(len(codes)):
            cell = unsigned(codes[row])
            seen[count] = cell
            count += (cells[cell] == 0) & (weights[row] > 0)
            cells[cell] += weights[row]
        return count
    whole = len(codes) // _COPIES
    for turn in range(whole):
        for copy in range(_COPIES):
            at = unsigned(turn * _COPIES + copy)
            cells[unsigned(codes[at] + size * copy)] += weights[at]
    for row in range(whole * _COPIES, len(codes)):
        cells[codes[row] + size * (row % _COPIES)] += weights[row]
    for place in range(size):
        for copy in range(place + size, size * _COPIES, size):
            cells[place] += cells[copy]
            cells[copy] = 0.0
        seen[count] = place
        count += cells[place] > 0
    return count


@kernel(allocates=False)
def _split(
    before: np.ndarray,
    count: int,
    column: np.ndarray,
    size: int,
    strata: np.ndarray,
    labels: np.ndarray,
) -> int:
    """Split `count` strata by a column of `size` levels. Return a bound of at most the rows."""
    rows = len(strata)
    for row in range(rows):
        strata[row] = before[row] * size + column[row]
    if count * size <= rows:
        return count * size
    for row in range(rows):
        labels[unsigned(strata[row])] = -1
    count = 0
    for row in range(rows):
        code = unsigned(strata[row])
        label = labels[code]
        strata[row] = labels[code] = count if label < 0 else label
        count += label < 0
    return count


@kernel(allocates=False)
def _statistic(
    cells: np.ndarray, seen: np.ndarray, across: int, down: int, margins: np.ndarray
) -> tuple[float, float]:
    """Return G² and its freedom from the `seen` cells, stratum by x by y, and empty those."""
    by_x, by_y, totals = margins[0], margins[1], margins[2]
    levels_x, levels_y = margins[3], margins[4]
    for cell in seen:
        stratum, x, y = _places(cell, across, down)
        levels_x[stratum] += by_x[x] == 0
        levels_y[stratum] += by_y[y] == 0
        by_x[x] += cells[cell]
        by_y[y] += cells[cell]
        totals[stratum] += cells[cell]
    statistic = freedom = 0.0
    for cell in seen:
        stratum, x, y = _places(cell, across, down)
        found, expected = cells[cell] * totals[stratum], by_x[x] * by_y[y]
        # In most small strata one of the two columns is constant.
        if found != expected:
            statistic += cells[cell] * math.log(found / expected)
    for cell in seen:
        stratum, x, y = _places(cell, across, down)
        if totals[stratum]:
            freedom += (levels_x[stratum] - 1) * (levels_y[stratum] - 1)
        cells[cell] = by_x[x] = by_y[y] = totals[stratum] = 0.0
        levels_x[stratum] = levels_y[stratum] = 0.0
    return 2 * statistic, freedom


@kernel(inline=True)
def _places(cell: int, across: int, down: int) -> tuple[int, int, int]:
    """Return a cell's stratum, and its places in the two margins."""
    # Multiplying is several times quicker than dividing, and the half keeps it exact.
    x = int((cell + 0.5) * (1 / down))
    stratum = int((x + 0.5) * (1 / across))
    return stratum, x, stratum * down + cell - x * down
