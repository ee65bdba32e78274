"""Proposing the shape in which each parent acts: a line, a curve, or an interaction."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from mcmcdag.models.cases import Cases
from mcmcdag.models.encoding import Curve, Encoding, Indicators
from mcmcdag.models.terms import Terms

# What a departure from the plain model must gain in log likelihood, beyond BIC's charge for its
# parameters. Two shapes with equally many differ by this much by chance in under 1 fit of 400.
MARGIN = 4.0
_TABULATED = 49
_MOST_INTERACTION_TERMS = 40


def numeric_shapes(column: Cases) -> list[Encoding]:
    """List the encodings of a number other than a line: its normal score, and splines."""
    from scipy.special import ndtr

    knots = np.unique(column.values)
    if len(knots) < 3:
        return []
    if len(knots) > _TABULATED:
        shares = np.array([0, *ndtr(np.linspace(-3, 3, _TABULATED - 2)), 1])
        knots = np.unique(column.quantiles(shares))
    plain, scores = knots / column.mean_and_sd()[1], column.normal_scores(knots)
    shapes: list[Encoding] = [_curve([" (normal score)"], knots, scores[None], column)]
    for scale, count in ((plain, 3), (plain, 5), (scores, 4), (scores, 7)):
        shapes += _spline(knots, scale, count, column)
    return shapes


def ordinal_shapes(column: Cases, levels: tuple, places: np.ndarray) -> list[Encoding]:
    """List the encodings of ordered levels: a line along them first, then freer ones."""
    knots = np.arange(len(levels))
    numbered = all(isinstance(level, int | float) for level in levels)
    numbered = numbered and bool((np.argsort(levels) == np.argsort(places)).all())
    steps = np.array(levels if numbered else places, float)
    line = _curve(["" if numbered else " (per level)"], knots, steps[None], column, levels)
    bends = _spline(knots, steps, 3, column, levels) if len(levels) > 4 else []
    return [line, *bends, Indicators(levels)]


def _spline(
    knots: np.ndarray, scale: np.ndarray, count: int, column: Cases, levels: tuple = ()
) -> list[Encoding]:
    """Tabulate a restricted cubic spline in `scale`, joined at `count` quantiles, if it can be."""
    edge = 0.1 if count == 3 else 0.25 / count
    scaled = column._replace(values=np.interp(column.values, knots, scale))
    joins = np.unique(scaled.quantiles(np.linspace(edge, 1 - edge, count)))
    if not 3 <= len(joins) <= len(knots):
        return []
    cubes = np.maximum(scale - joins[:, None], 0) ** 3
    slopes = (cubes[:-1] - cubes[-1]) / (joins[-1] - joins[:-1, None])
    table = np.vstack([scale, (slopes[:-1] - slopes[-1]) / (joins[-1] - joins[0])])
    suffixes = [f" (curve {number})" for number in range(1, len(table) + 1)]
    return [_curve(suffixes, knots, table, column, levels)]


def _curve(
    suffixes: list[str],
    knots: np.ndarray,
    table: np.ndarray,
    column: Cases,
    levels: tuple = (),
) -> Curve:
    terms = (Cases(np.interp(column.values, knots, row), column.weights) for row in table)
    centres, scales = np.transpose([each.mean_and_sd() for each in terms])
    return Curve(tuple(suffixes), knots, table, centres, scales, levels)


class ShapeSearch:
    """Chooses one family's terms by least squares and BIC, on whatever responses it is given.

    Parameters
    ----------
    shapes : sequence of list
        For each parent, the encodings that it may have. The first is the plain one.
    values : sequence of numpy.ndarray
        The parents' columns.
    child : Cases
        For the weights and the groups of the rows.
    """

    def __init__(
        self, shapes: Sequence[list[Encoding]], values: Sequence[np.ndarray], child: Cases
    ) -> None:
        self._child = child
        self.plain = Terms(tuple(own[0] for own in shapes))
        self._shapes, sizes = shapes, [len(own[0].levels) - 1 for own in shapes]
        self._pairs = [
            (a, b)
            for a, b in itertools.combinations(range(len(shapes)), 2)
            if min(sizes[a], sizes[b]) > 0 and sizes[a] * sizes[b] <= _MOST_INTERACTION_TERMS
        ]
        crossed = Terms(self.plain.encodings, tuple(self._pairs))
        options = [*shapes, *([block] for block in crossed.blocks[len(shapes) :])]
        parts, first = [np.ones((1, len(child.values)))], 1
        # For each parent and then each pair, the rows of the matrix that each option takes.
        self._places: list[list[list[int]]] = []
        for own, column in zip(options, crossed.block_values(values), strict=True):
            self._places.append([] if len(self._places) < len(shapes) else [[]])
            for encoding in own:
                parts.append(encoding.scaled_terms(column))
                self._places[-1].append(list(range(first, first + encoding.width)))
                first += encoding.width
        self._matrix = self._whitened(np.vstack(parts))
        self._gram = self._matrix @ self._matrix.T
        # The ridge keeps collinear and empty terms solvable.
        self._gram += np.diag(1e-10 * self._gram.diagonal() + 1e-12)

    def propose(self, responses: np.ndarray) -> Terms:
        """Return the best terms for `responses`, output by row: `plain` itself if none beats it."""
        outputs, rows = len(responses), self._child.total
        means = np.average(responses, axis=1, weights=self._child.weights)
        responses = self._whitened(responses - means[:, None])
        cross, totals = self._matrix @ responses.T, np.square(responses).sum(axis=1) + 1e-300

        def cost(choice: tuple[int, ...]) -> float:
            used = [0, *(t for own, at in zip(self._places, choice, strict=True) for t in own[at])]
            solved = np.linalg.solve(self._gram[used][:, used], cross[used])
            left = np.maximum(1 - (cross[used] * solved).sum(axis=0) / totals, 1e-8)
            charge = outputs * len(used) * math.log(rows) / 2 + MARGIN * np.count_nonzero(choice)
            # With hardly more rows than terms, BIC would reward fitting them exactly.
            crowded = any(choice) and 4 * len(used) > rows
            return math.inf if crowded else rows / 2 * np.log(left).sum() + charge

        choice, costs = (0,) * len(self._places), {}
        for turn in range(2 * len(choice)):
            at = turn % len(choice)
            rivals = [(*choice[:at], k, *choice[at + 1 :]) for k in range(len(self._places[at]))]
            costs.update({rival: cost(rival) for rival in rivals if rival not in costs})
            choice = min(rivals, key=costs.__getitem__)
        if not any(choice):
            return self.plain
        encodings = tuple(own[at] for own, at in zip(self._shapes, choice, strict=False))
        return Terms(encodings, tuple(itertools.compress(self._pairs, choice[len(encodings) :])))

    def _whitened(self, matrix: np.ndarray) -> np.ndarray:
        """Make the rows about independent, as if groups differed as much as rows within them."""
        _, weights, groups = self._child
        if groups is not None:
            sizes = np.bincount(groups, weights)
            shares = (1 - 1 / np.sqrt(1 + sizes)) / sizes
            matrix = matrix - [
                (shares * np.bincount(groups, weights * row))[groups] for row in matrix
            ]
        return matrix * np.sqrt(weights)
