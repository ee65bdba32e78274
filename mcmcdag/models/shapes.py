"""Proposing the shape in which each parent acts: a line, a curve, or an interaction."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from mcmcdag.models.cases import Cases
from mcmcdag.models.encoding import Curve, Encoding, Indicators
from mcmcdag.models.term_products import TermProducts
from mcmcdag.models.terms import Terms

# What a departure from the plain model must gain in log likelihood, beyond BIC's charge for its
# parameters. Two shapes with equally many differ by this much by chance in under 1 fit of 400.
MARGIN = 4.0
_TABULATED = 49
_MOST_INTERACTION_TERMS = 40
# A call of the solver costs more than its arithmetic, so it serves up to so many turns.
_TURNS_A_CALL = 32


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
        self._weights, self._rows = child.weights, child.total
        self.plain = Terms(tuple(own[0] for own in shapes))
        self._shapes, sizes = shapes, [len(own[0].levels) - 1 for own in shapes]
        self._pairs = [
            (a, b)
            for a, b in itertools.combinations(range(len(shapes)), 2)
            if min(sizes[a], sizes[b]) > 0 and sizes[a] * sizes[b] <= _MOST_INTERACTION_TERMS
        ]
        widths = [sizes[a] * sizes[b] for a, b in self._pairs]
        options = [[each.width for each in own] for own in shapes] + [[0, own] for own in widths]
        numbers = itertools.count(1)
        # For each parent and then each pair, the terms that each option takes.
        self._places = [[list(itertools.islice(numbers, w)) for w in own] for own in options]
        cells = np.empty((len(child.values), len(widths)), np.int32)
        for own, (a, b) in zip(cells.T, self._pairs, strict=True):
            own[:] = _pair_terms(sizes[a], sizes[b]).take(
                values[a] * np.intp(sizes[b] + 1) + values[b]
            )
        terms = np.vstack([np.ones(len(child.values)), *scaled])
        self._products = TermProducts(terms, cells, widths, child)
        self._proposed = {(0,) * len(self._places): self.plain}

    def propose(self, responses: np.ndarray) -> Terms:
        """Return the best terms for `responses`, output by row.

        The same choice is always the same object, and is `plain` if nothing beats that.
        """
        choice, parents = (0,) * len(self._places), len(self._shapes)
        costs: dict[tuple[int, ...], float] = {}
        responses = responses - (responses @ self._weights / self._rows)[:, None]
        weighted = self._products.weighted(responses)
        cross = self._products.with_every_term(weighted)
        cross /= np.sqrt(np.abs((responses * weighted).sum(axis=1)) + 1e-300)
        for at in [*range(len(choice))] * 2:
            rivals = self._rivals(choice, at)
            if len(rivals) > 1 and any(rival not in costs for rival in rivals):
                # Most turns change nothing, so the rivals of the next ones are likely wanted.
                first, last = (0, parents) if at < parents else (parents, len(choice))
                turns = [*range(at, last), *range(first, at)][:_TURNS_A_CALL]
                coming = dict.fromkeys(r for turn in turns for r in self._rivals(choice, turn))
                fresh = [rival for rival in coming if rival not in costs]
                if self._pairs:
                    self._products.complete(self._used(choice))
                costs.update(zip(fresh, self._costs(fresh, cross), strict=True))
            choice = min(rivals, key=lambda rival: costs.get(rival, 0))
        encodings = tuple(own[at] for own, at in zip(self._shapes, choice, strict=False))
        pairs = tuple(itertools.compress(self._pairs, choice[len(encodings) :]))
        return self._proposed.setdefault(choice, Terms(encodings, pairs))

    def _rivals(self, choice: tuple[int, ...], at: int) -> list[tuple[int, ...]]:
        before, after = choice[:at], choice[at + 1 :]
        return [(*before, option, *after) for option in range(len(self._places[at]))]

    def _used(self, choice: tuple[int, ...]) -> list[int]:
        """List the intercept, and then the terms of each option that is taken."""
        return sum(map(list.__getitem__, self._places, choice), [0])

    def _costs(self, choices: list[tuple[int, ...]], cross: np.ndarray) -> list[float]:
        """Return each choice's BIC, negated, with its margins. The responses have length 1."""
        used = list(map(self._used, choices))
        longest, rows = max(map(len, used)), self._rows
        padded = np.array([own + [-1] * (longest - len(own)) for own in used])
        gram, cross = self._products.gram[padded[..., None], padded[:, None]], cross[padded]
        # The ridge keeps collinear and empty terms solvable.
        diagonals = np.einsum("ctt->ct", gram)
        diagonals += 1e-10 * diagonals + 1e-12
        left = np.maximum(1 - (cross * np.linalg.solve(gram, cross)).sum(axis=1), 1e-8)
        misfits, charge = rows / 2 * np.log(left).sum(axis=1), left.shape[1] * math.log(rows) / 2
        return [
            # With hardly more rows than terms, BIC would reward fitting them exactly.
            math.inf
            if any(choice) and 4 * len(own) > rows
            else misfit + charge * len(own) + MARGIN * (len(choice) - choice.count(0))
            for choice, own, misfit in zip(choices, used, misfits.tolist(), strict=True)
        ]


@functools.lru_cache(64)
def _pair_terms(first: int, second: int) -> np.ndarray:
    """Number the term of interaction, if any, that is 1 at each joint level of two parents."""
    return np.pad(np.arange(1, first * second + 1, dtype=np.int32).reshape(first, -1), (1, 0))
