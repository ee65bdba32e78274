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
# Among so few terms, a call of the solver costs more than its arithmetic.
_FEW_TERMS = 120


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
    values, scaled : sequence of numpy.ndarray
        The parents' columns, and for each the scaled terms of all its encodings, term by row.
    child : Cases
        For the weights and the groups of the rows.
    """

    def __init__(
        self,
        shapes: Sequence[list[Encoding]],
        values: Sequence[np.ndarray],
        scaled: Sequence[np.ndarray],
        child: Cases,
    ) -> None:
        self._child, self._rows, self._roots = child, child.total, np.sqrt(child.weights)
        self.plain = Terms(tuple(own[0] for own in shapes))
        self._shapes, sizes = shapes, [len(own[0].levels) - 1 for own in shapes]
        self._pairs = [
            (a, b)
            for a, b in itertools.combinations(range(len(shapes)), 2)
            if min(sizes[a], sizes[b]) > 0 and sizes[a] * sizes[b] <= _MOST_INTERACTION_TERMS
        ]
        crossed = Terms(self.plain.encodings, tuple(self._pairs))
        pairs = [*zip(crossed.blocks, crossed.block_values(values), strict=True)][len(shapes) :]
        first = 1
        # For each parent and then each pair, the rows of the matrix that each option takes.
        self._places: list[list[list[int]]] = []
        for own in [*shapes, *([block] for block, _ in pairs)]:
            self._places.append([] if len(self._places) < len(shapes) else [[]])
            for encoding in own:
                self._places[-1].append(list(range(first, first + encoding.width)))
                first += encoding.width
        products = (block.scaled_terms(joint) for block, joint in pairs)
        self._matrix = self._whitened(np.vstack([np.ones(len(child.values)), *scaled, *products]))
        gram = self._matrix @ self._matrix.T
        # The ridge keeps collinear and empty terms solvable.
        gram.flat[:: first + 1] += 1e-10 * gram.diagonal() + 1e-12
        # Spare terms that explain nothing bring any two choices to one size.
        widest = max((len(terms) for own in self._places for terms in own), default=0)
        self._gram = np.eye(first + 2 * widest)
        self._gram[:first, :first] = gram
        self._proposed = {(0,) * len(self._places): self.plain}

    def propose(self, responses: np.ndarray) -> Terms:
        """Return the best terms for `responses`, output by row.

        The same choice is always the same object, and is `plain` if nothing beats that.
        """
        choice = (0,) * len(self._places)
        costs: dict[tuple[int, ...], float] = {}
        means = responses @ self._child.weights / self._rows
        responses = self._whitened(responses - means[:, None])
        cross = np.zeros((len(self._gram), len(responses)))
        cross[: len(self._matrix)] = self._matrix @ responses.T
        cross /= np.sqrt(np.square(responses).sum(axis=1) + 1e-300)
        for turn in range(2 * len(choice)):
            rivals = self._rivals(choice, turn % len(choice))
            if len(rivals) > 1 and (fresh := [rival for rival in rivals if rival not in costs]):
                if len(self._matrix) <= _FEW_TERMS:
                    # Most turns change nothing, so the rivals of the next ones are likely wanted.
                    coming = (r for at in range(len(choice)) for r in self._rivals(choice, at))
                    fresh = [rival for rival in dict.fromkeys(coming) if rival not in costs]
                costs.update(zip(fresh, self._costs(fresh, cross), strict=True))
            choice = min(rivals, key=lambda rival: costs.get(rival, 0))
        encodings = tuple(own[at] for own, at in zip(self._shapes, choice, strict=False))
        pairs = tuple(itertools.compress(self._pairs, choice[len(encodings) :]))
        return self._proposed.setdefault(choice, Terms(encodings, pairs))

    def _rivals(self, choice: tuple[int, ...], at: int) -> list[tuple[int, ...]]:
        before, after = choice[:at], choice[at + 1 :]
        return [(*before, option, *after) for option in range(len(self._places[at]))]

    def _costs(self, choices: list[tuple[int, ...]], cross: np.ndarray) -> list[float]:
        """Return each choice's BIC, negated, with its margins. The responses have length 1."""
        # The intercept, and then the terms of each option that is taken.
        used = [sum(map(list.__getitem__, self._places, choice), [0]) for choice in choices]
        spare, longest, rows = len(self._matrix), max(map(len, used)), self._rows
        padded = np.array([[*own, *range(spare, spare + longest - len(own))] for own in used])
        gram, cross = self._gram[padded[..., None], padded[:, None]], cross[padded]
        left = np.maximum(1 - (cross * np.linalg.solve(gram, cross)).sum(axis=1), 1e-8)
        misfits, charge = rows / 2 * np.log(left).sum(axis=1), left.shape[1] * math.log(rows) / 2
        return [
            # With hardly more rows than terms, BIC would reward fitting them exactly.
            math.inf
            if any(choice) and 4 * len(own) > rows
            else misfit + charge * len(own) + MARGIN * (len(choice) - choice.count(0))
            for choice, own, misfit in zip(choices, used, misfits.tolist(), strict=True)
        ]

    def _whitened(self, matrix: np.ndarray) -> np.ndarray:
        """Make the rows about independent, as if groups differed as much as rows within them."""
        _, weights, groups = self._child
        if groups is not None:
            sizes = np.bincount(groups, weights)
            shares = (1 - 1 / np.sqrt(1 + sizes)) / sizes
            matrix = matrix - [
                (shares * np.bincount(groups, weights * row))[groups] for row in matrix
            ]
        return matrix * self._roots
