"""Families of categories that the seen cells support, but that a pilot chain has missed.

Blanks that were imputed without a family are noise to it. If its table is large, they bury it so
deep that no chain would try it. So each set of columns is judged on the rows that show all of them.
Evidence grows with the rows, so where the completed table falls short, the imputation lacks it.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from mcmcdag.deadline import check_time

_PSEUDO_COUNT, _LEAST_EVIDENCE = 0.5, 2.0
# What blanks must be able to hide, in nats. Less is within the margin by which sets are kept.
_LEAST_HIDDEN = 10.0
# A margin of so many nats a cell shows under any of the scores.
_PLAIN_MARGIN = 0.5
# A set takes a unit of work a row, and several a cell. Past the most, fewer sets are tried.
_WORK_A_CELL, _MOST_WORK, _WORK_A_BLOCK = 10, 3 * 10**8, 2**17
_MOST_CELLS_A_ROW, _MOST_CELLS = 4, 2**14
_MOST_A_CHILD = 8


class Family(NamedTuple):
    """A family that the rows which show it support.

    Attributes
    ----------
    margin : float
        By how much it should beat each family with one parent fewer, in a completed table.
    decisive : bool
        Whether its evidence outweighs the number of families that were tried.
    """

    child: int
    parents: tuple[int, ...]
    margin: float
    decisive: bool

    def cells(self, levels: np.ndarray) -> int:
        """Return the size of its table."""
        return int(levels[[self.child, *self.parents]].prod())

    def lies_in(self, graph: np.ndarray) -> bool:
        """Say whether some family of `graph` has all the members."""
        members = {self.child, *self.parents}
        return any(members <= {each, *graph[each].tolist()} for each in members)


class SeenFamilies:
    """The families that the rows without a blank in them support.

    Parameters
    ----------
    codes, blank : numpy.ndarray
        A completed table and its blanks, node by row.
    levels : numpy.ndarray
        The number of each node's levels, or 0 if it has no place in tables.
    weights : numpy.ndarray or None
        Those of the rows.
    graph : numpy.ndarray
        The pilot's, with a padded row of parents a node.
    pairs : numpy.ndarray
        The edges that the pilot tries.
    """

    def __init__(
        self,
        codes: np.ndarray,
        blank: np.ndarray,
        levels: np.ndarray,
        weights: np.ndarray | None,
        graph: np.ndarray,
        pairs: np.ndarray,
    ) -> None:
        self._levels, self._weights = levels, weights
        self._families: list[Family] = []
        seen = np.where(blank, levels[:, None], codes).astype(np.int32)
        shown, rows = 1 - blank.mean(axis=1), codes.shape[1]
        for sets in _sets_to_try(levels, graph, pairs, rows):
            cells = levels[sets].prod(axis=1, dtype=float)
            # Blanks can hide about their share of what BIC would charge.
            freedom = cells * np.sort(1 - 1 / levels[sets], axis=1)[:, -2:].prod(axis=1)
            hidden = (1 - shown[sets].prod(axis=1)) * freedom * math.log(rows) / 2
            small = cells <= min(_MOST_CELLS_A_ROW * rows, _MOST_CELLS)
            sets = sets[small & (hidden > _LEAST_HIDDEN)]
            gains, margins = bayes_factors(seen, levels, weights, sets)
            evidence = np.minimum(gains, margins)
            for at, place in np.argwhere(evidence > _LEAST_EVIDENCE):
                members, margin = sets[at], margins[at, place]
                due = min(margin / shown[members].prod(), _PLAIN_MARGIN * levels[members].prod())
                parents = tuple(np.delete(members, place).tolist())
                decisive = evidence[at, place] > math.log(sets.size)
                self._families.append(Family(int(members[place]), parents, due, decisive))

    def missed(self, codes: np.ndarray) -> list[Family]:
        """List those that fall short of their margin in a completed table."""
        found: list[Family] = []
        for _, alike in itertools.groupby(self._families, lambda family: len(family.parents)):
            families = list(alike)
            sets = np.array([(family.child, *family.parents) for family in families])
            margins = bayes_factors(codes, self._levels, self._weights, sets)[1][:, 0]
            found += itertools.compress(families, margins < [own.margin for own in families])
        return found


def strongest(families: list[Family]) -> list[tuple[int, tuple[int, ...]]]:
    """Return the child and the parents of each child's few families with the widest margins."""
    ordered = sorted(families, key=lambda family: (family.child, -family.margin))
    by_child = itertools.groupby(ordered, lambda family: family.child)
    return [each[:2] for _, own in by_child for each in itertools.islice(own, _MOST_A_CHILD)]


def _sets_to_try(
    levels: np.ndarray, graph: np.ndarray, pairs: np.ndarray, rows: int
) -> list[np.ndarray]:
    """List, by size, each link or family of `graph` with one node more, and all triples if few.

    If even the former are too many, the further node must make one of `pairs` with a member.
    """
    tabled = levels > 1
    nodes, spans = np.flatnonzero(tabled).tolist(), []
    for child in nodes:
        parents = [each for each in graph[child].tolist() if each >= 0 and tabled[each]]
        spans += [[child, parent] for parent in parents]
        if 1 < len(parents) < graph.shape[1] - 1:
            spans.append([child, *parents])
    affordable = _MOST_WORK / (rows + _WORK_A_CELL * levels[nodes].mean() ** 3)
    close = np.full((len(levels), len(levels)), len(spans) * len(nodes) <= affordable)
    close[*pairs.T] = True
    sets = {
        tuple(sorted([*span, node]))
        for span in spans
        for node in np.flatnonzero(close[span].any(axis=0) & tabled).tolist()
        if node not in span
    }
    if math.comb(len(nodes), 3) <= affordable:
        sets.update(itertools.combinations(nodes, 3))
    ordered = sorted(sets, key=lambda own: (len(own), own))
    return [np.array(list(same_size)) for _, same_size in itertools.groupby(ordered, len)]


def bayes_factors(
    codes: np.ndarray, levels: np.ndarray, weights: np.ndarray | None, sets: np.ndarray
) -> np.ndarray:
    """Return the gain and the margin of each member of each set, as the child of the others.

    A code that equals the number of levels is a blank, and leaves its row out of the set's table.
    """
    found = np.empty((2, *sets.shape))
    # In the order of their levels, many sets have tables of one shape.
    places = np.argsort(levels[sets], axis=1, kind="stable")
    ordered = np.take_along_axis(sets, places, axis=1)
    shapes, labels = np.unique(levels[ordered], axis=0, return_inverse=True)
    for label, shape in enumerate(shapes):
        alike = np.flatnonzero(labels.ravel() == label)
        length = _WORK_A_BLOCK // (codes.shape[1] + math.prod(shape + 1)) + 1
        for block in np.split(alike, range(length, len(alike), length)):
            check_time("Imputing")
            tables = _count(codes, weights, ordered[block], shape.tolist())
            found[:, block[:, None], places[block]] = _gains_and_margins(tables)
    return found


def _count(
    codes: np.ndarray, weights: np.ndarray | None, sets: np.ndarray, shape: list[int]
) -> np.ndarray:
    """Return a table for each set, with an axis for each member and a last one for the set."""
    cells = np.arange(len(sets), dtype=np.int32)[:, None]
    for members, count in zip(sets.T, shape, strict=True):
        cells = cells * (count + 1) + codes[members]
    with_blanks = len(sets), *(count + 1 for count in shape)
    repeated = None if weights is None else np.tile(weights, len(sets))
    tables = np.bincount(cells.ravel(), repeated, math.prod(with_blanks)).reshape(with_blanks)
    return np.ascontiguousarray(np.moveaxis(tables[:, *map(slice, shape)], 0, -1), float)


def _gains_and_margins(tables: np.ndarray) -> np.ndarray:
    from scipy.special import gammaln

    def rises(counts: np.ndarray, prior: float) -> np.ndarray:
        logs = gammaln(counts + prior) - math.lgamma(prior)
        return logs.reshape(-1, logs.shape[-1]).sum(axis=0)

    def evidence(counts: np.ndarray, child: int, cells: np.ndarray) -> np.ndarray:
        return cells - rises(counts.sum(axis=child), counts.shape[child] * _PSEUDO_COUNT)

    axes = range(tables.ndim - 1)
    lesser = {axis: tables.sum(axis=axis, keepdims=True) for axis in axes}
    parts = {axis: rises(counts, _PSEUDO_COUNT) for axis, counts in lesser.items()}
    whole, found = rises(tables, _PSEUDO_COUNT), []
    for child in axes:
        parents = tuple(axis for axis in axes if axis != child)
        alone = tables.sum(axis=parents, keepdims=True)
        best_part = np.max([evidence(lesser[each], child, parts[each]) for each in parents], axis=0)
        rivals = evidence(alone, child, rises(alone, _PSEUDO_COUNT)), best_part
        found.append(evidence(tables, child, whole) - rivals)
    return np.stack(found, axis=-1)
