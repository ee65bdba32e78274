"""Sums of products of the columns and of each family's residuals. They stand in for the rows."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from mcmcdag.data.dataset import Dataset, standard_deviation
from mcmcdag.network.cpd import CPD
from mcmcdag.network.flat_arrays import FlatArrays
from mcmcdag.network.regression import Regression
from mcmcdag.network.regression_table import RegressionTable

# The most numbers in the encoded table, in the sums for all rows, and in those of all subgroups.
_MOST_CELLS, _MOST_SUMS, _MOST_SUBGROUP_SUMS = 2**27, 2**24, 2**20
_CELLS_A_BLOCK = 2**22
_FEWEST_SUBGROUP_ROWS = 20
_MOST_IMPUTATIONS = 5
_BY_VARIABLE = ("centres", "scales", "observed", "unset")
ALL, BETWEEN = "all", "between groups"


class Sums(NamedTuple):
    """Centred sums of products over some rows.

    A number has one column, in standard deviations, and levels have an indicator for each but the
    first. A family has a residual for each of its child's columns.

    Attributes
    ----------
    freedom : numpy.ndarray
        The number of rows, less the means that were taken out.
    means, columns : numpy.ndarray
        The mean of each column, and column by column.
    crossed : numpy.ndarray
        Residual by column.
    squares : numpy.ndarray
        For each family, residual by residual, flattened and end to end.
    """

    freedom: np.ndarray
    means: np.ndarray
    columns: np.ndarray
    crossed: np.ndarray
    squares: np.ndarray


@dataclass(eq=False)
class Residuals:
    """What the data say beyond the graphs of an average.

    Attributes
    ----------
    sums : dict
        `ALL` has those of all rows, within groups if there are any. `BETWEEN` has those of the
        groups' means.
    centres, scales : numpy.ndarray
        What standardises each numeric variable.
    observed, unset : numpy.ndarray
        The share of each variable's cells that were not blank, and not set by experiment.
    """

    sums: dict[str, Sums]
    centres: np.ndarray
    scales: np.ndarray
    observed: np.ndarray
    unset: np.ndarray
    _subgroups: dict[str, Sums] | Callable[[], dict[str, Sums]] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Dataset, cpds: Sequence[CPD | Regression]) -> Self | None:
        """Sum over the rows that these families were fitted to, unless there is too much."""
        total = sum(width(len(own)) for own in data.levels)
        size = total * (total + sum(width(len(cpd.states)) for cpd in cpds))
        if size > _MOST_SUMS or total * data.rows > _MOST_CELLS:
            return None
        centres = np.array([column.mean() for column in data.columns])
        scales = np.array([standard_deviation(column) for column in data.columns])
        observed = np.ones(len(centres)) if data.blank is None else 1 - data.blank.mean(axis=1)
        cases = np.bincount(data.intervened + 1, data.weights, len(centres) + 1)
        found = cls({}, centres, scales, observed, 1 - cases[1:] / cases.sum())
        found.sums = found._pooled(data, cpds, _whole_views)
        most = _MOST_SUBGROUP_SUMS // max(size, 1)
        if data.groups is None and any(0 < len(own) <= most for own in data.levels):
            # The columns may be views of the user's frame, which could change in the meantime.
            data = replace(data, columns=tuple(column.copy() for column in data.columns))
            views = functools.partial(_subgroup_views, most=most)
            found._subgroups = functools.partial(replace(found)._pooled, data, cpds, views)
        return found

    @property
    def subgroups(self) -> dict[str, Sums]:
        """The sums of the rows at each level of a variable, by `subgroup_key`."""
        # They can take several times as long as the fit, and few questions need them.
        if callable(self._subgroups):
            self._subgroups = self._subgroups()
        return self._subgroups

    def __getstate__(self) -> dict[str, Any]:
        # A pickle, like a saved file, must not carry the rows.
        return vars(self) | {"_subgroups": self.subgroups}

    def for_blanks(self, cause: int, node: int) -> tuple[float, float]:
        """Return the factors for a residual's coefficient on the cause, and for its error.

        Blanks were imputed under graphs that lack this relation, so only the rows in which both
        were observed show it. The others add a little noise.
        """
        both = self.observed[cause] * self.observed[node]
        return 1 / both, np.sqrt(both + (1 - both) / _MOST_IMPUTATIONS) / both

    def encoded(self, node: int, states: int, values: np.ndarray) -> np.ndarray:
        """Return a node's columns at these values, column by value."""
        if states:
            return (values == np.arange(1, states)[:, None]).astype(float)
        return (values[None] - self.centres[node]) / self.scales[node]

    def _pooled(
        self,
        data: Dataset,
        cpds: Sequence[CPD | Regression],
        views: Callable[[Dataset], Iterator[tuple[str, "_View"]]],
    ) -> dict[str, Sums]:
        """Return the sums of each view, averaged over any imputations."""
        tables = (
            itertools.islice(data.completions(), _MOST_IMPUTATIONS) if data.imputations else [data]
        )
        parts = [self._summed(table, cpds, dict(views(table))) for table in tables]
        pooled = {}
        for key in parts[0]:
            fields = zip(*(part[key] for part in parts if key in part), strict=True)
            pooled[key] = Sums(*(np.asarray(sum(own) / len(own)) for own in fields))
        return pooled

    def _summed(
        self, data: Dataset, cpds: Sequence[CPD | Regression], views: dict[str, "_View"]
    ) -> dict[str, Sums]:
        variables = enumerate(zip(data.levels, data.columns, strict=True))
        encoded = [self.encoded(node, len(levels), own) for node, (levels, own) in variables]
        matrix = np.vstack(encoded)
        crossed: dict[str, list[np.ndarray]] = {key: [] for key in views}
        squares: dict[str, list[np.ndarray]] = {key: [] for key in views}
        columns, nodes = {}, {name: at for at, name in enumerate(data.names)}
        step = max(_CELLS_A_BLOCK // (data.rows * max(map(len, encoded), default=1) or 1), 1)
        for start in range(0, len(cpds), step):
            parts = [
                self._residuals(data, cpd, nodes, encoded) for cpd in cpds[start : start + step]
            ]
            block, spans = np.vstack(parts), places([len(part) for part in parts])
            for key, view in views.items():
                own, centred = view.centred(block), view.centred(matrix)
                if not start:
                    columns[key] = centred @ centred.T
                crossed[key].append(own @ centred.T)
                squares[key] += [np.dot(own[span], own[span].T).ravel() for span in spans]
        return {
            key: Sums(
                np.array(view.freedom),
                view.means(matrix),
                columns[key],
                # Single precision is ample, and halves the largest part of a saved file.
                np.vstack(crossed[key], dtype=np.float32),
                np.concatenate(squares[key]),
            )
            for key, view in views.items()
        }

    def _residuals(
        self, data: Dataset, cpd: CPD | Regression, nodes: dict[str, int], encoded: list[np.ndarray]
    ) -> np.ndarray:
        """Return the child's columns less what its parents predict, column by row."""
        cpd = cpd.regression if isinstance(cpd, RegressionTable) else cpd
        node, parents = nodes[cpd.node], [data.columns[nodes[parent]] for parent in cpd.parents]
        values = dict(zip(cpd.parents, parents, strict=True))
        if isinstance(cpd, CPD):
            cells = np.ravel_multi_index(parents, cpd.unseen.shape) if parents else np.zeros(1, int)
            fitted = cpd.values.reshape(-1, len(cpd.states)).T[1:].take(cells, axis=1)
        elif cpd.states:
            fitted = cpd.probabilities(values)[1:]
        else:
            fitted = self.encoded(node, 0, np.atleast_1d(cpd.moments(values)[0]))
        # The rows in which the child was set say nothing, so the others count for more.
        residuals = encoded[node] - fitted
        if self.unset[node] < 1:
            residuals *= (data.intervened != node) / self.unset[node]
        return residuals

    def _to_stored(self, arrays: FlatArrays) -> dict[str, Any]:
        sums = {
            key: list(map(arrays.put, own)) for key, own in (self.sums | self.subgroups).items()
        }
        return {"sums": sums} | {name: arrays.put(getattr(self, name)) for name in _BY_VARIABLE}

    @classmethod
    def _from_stored(cls, entry: dict[str, Any], arrays: FlatArrays) -> Self:
        sums = {key: Sums(*map(arrays.get, own)) for key, own in entry["sums"].items()}
        whole = {key: sums.pop(key) for key in (ALL, BETWEEN) if key in sums}
        by_variable = {name: arrays.get(entry[name]) for name in _BY_VARIABLE}
        return cls(whole, **by_variable, _subgroups=sums)


def width(states: int) -> int:
    """Return the number of columns of a node with so many states, which is 0 for a number."""
    return states - 1 if states else 1


def places(widths: Sequence[int]) -> list[slice]:
    """Return where blocks of these widths lie, end to end."""
    return [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(widths, initial=0))]


def subgroup_key(node: int, state: int) -> str:
    """Name the sums of the rows in which a node has a state."""
    return f"{node}={state}"


class _View(NamedTuple):
    """A way to look at a matrix with a last axis of rows.

    `rows` picks or combines its rows, which then have `weights`, and `freedom` once centred.
    """

    rows: Callable[[np.ndarray], np.ndarray]
    weights: np.ndarray
    freedom: float

    def means(self, matrix: np.ndarray) -> np.ndarray:
        return self.rows(matrix) @ self.weights / self.weights.sum()

    def centred(self, matrix: np.ndarray) -> np.ndarray:
        rows = self.rows(matrix)
        centred = rows - (rows @ self.weights / self.weights.sum())[:, None]
        centred *= np.sqrt(self.weights)
        return centred


def _whole_views(data: Dataset) -> Iterator[tuple[str, _View]]:
    weights = np.ones(data.rows) if data.weights is None else data.weights
    if (groups := data.groups) is not None:
        from scipy.sparse import csr_array

        totals = np.bincount(groups, weights)
        averaging = csr_array((weights / totals[groups], (np.arange(data.rows), groups)))

        def within(matrix: np.ndarray) -> np.ndarray:
            means = matrix @ averaging
            return matrix - (means - (means @ totals / totals.sum())[:, None])[:, groups]

        yield ALL, _View(within, weights, totals.sum() - len(totals))
        yield BETWEEN, _View(lambda m: m @ averaging, np.ones(len(totals)), len(totals) - 1)
        return
    yield ALL, _View(np.asarray, weights, weights.sum() - 1)


def _subgroup_views(data: Dataset, most: int) -> Iterator[tuple[str, _View]]:
    weights = np.ones(data.rows) if data.weights is None else data.weights
    # Variables with few levels come first, since they are the usual subgroups.
    for node in np.argsort([len(levels) for levels in data.levels], kind="stable").tolist():
        most -= len(data.levels[node])
        for state in range(len(data.levels[node]) if most >= 0 else 0):
            rows = np.flatnonzero(data.columns[node] == state)
            if (total := weights[rows].sum()) >= _FEWEST_SUBGROUP_ROWS:
                picked = functools.partial(np.take, indices=rows, axis=1)
                yield subgroup_key(node, state), _View(picked, weights[rows], total - 1)
