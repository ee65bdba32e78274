"""Holding a pilot's families of categories against the rows that show all their members.

Blanks that were imputed without a family are noise to it, and bury it if its table is large. Blanks
that were imputed under a needless family invent a dependence. Either error can run to a hundred
nats, which no chain would overcome. The seen cells are free of both.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from mcmcdag.imputation.bayes_factors import bayes_factors

# The log Bayes factors that count for a family, and plainly against a dependence.
_LEAST_EVIDENCE, _REJECTED = 2.0, -20.0
# What blanks must be able to hide, in nats. Less is within the margin by which sets are kept.
_LEAST_HIDDEN = 10.0
# A margin of so many nats a cell shows under any of the scores.
_PLAIN_MARGIN = 0.5
# A set takes a unit of work a row, and several a cell. Past the most, fewer sets are tried.
_WORK_A_CELL, _MOST_WORK = 10, 3 * 10**8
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
        seen = _seen(codes, blank, levels)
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


def invented_edges(
    codes: np.ndarray,
    blank: np.ndarray,
    levels: np.ndarray,
    weights: np.ndarray | None,
    graph: np.ndarray,
) -> list[tuple[int, int]]:
    """List parents and children whose family has a dependence that only imputed cells show.

    The arguments are those of `SeenFamilies`. No child comes twice.
    """
    seen, edges = _seen(codes, blank, levels), []
    for span in _spans(levels, graph):
        if math.prod(levels[span].tolist()) <= _MOST_CELLS:
            (gains, shown), (_, completed) = (
                bayes_factors(own, levels, weights, np.array([span]))[:, 0, 1:]
                for own in (seen, codes)
            )
            if (invented := (shown < _REJECTED) & (completed > 0)).any():
                # The parent that has least to do with the others goes.
                edges.append((span[1 + np.where(invented, gains, np.inf).argmin()], span[0]))
    return edges


def _seen(codes: np.ndarray, blank: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return np.where(blank, levels[:, None], codes).astype(np.int32)


def _spans(levels: np.ndarray, graph: np.ndarray) -> list[list[int]]:
    """List each child that has a table, followed by its parents in it, if there are any."""
    spans = (
        [child, *(each for each in graph[child].tolist() if each >= 0 and levels[each] > 1)]
        for child in np.flatnonzero(levels > 1).tolist()
    )
    return [span for span in spans if len(span) > 1]


def _sets_to_try(
    levels: np.ndarray, graph: np.ndarray, pairs: np.ndarray, rows: int
) -> list[np.ndarray]:
    """List, by size, each link or family of `graph` with one node more, and all triples if few.

    If even the former are too many, the further node must make one of `pairs` with a member.
    """
    tabled = levels > 1
    nodes, spans = np.flatnonzero(tabled).tolist(), []
    for child, *parents in _spans(levels, graph):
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
