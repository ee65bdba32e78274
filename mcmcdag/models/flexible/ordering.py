"""Deciding whether a column with few values is a scale or a set of codes.

Each such column is predicted from its closest companions twice: by an ordered probit, and by a
table. Numbers are tried in their own order, and labels in the order that best fits the others.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from mcmcdag.data.forms import Form, Origin
from mcmcdag.models.flexible.blocks import (
    Block,
    block_starts,
    categories,
    leading_covariance,
    ranked,
    reliability,
)
from mcmcdag.models.flexible.dirichlet import JointTables
from mcmcdag.models.flexible.evidence import (
    coefficient_cost,
    effective_rows,
    normal_gain,
)
from mcmcdag.models.flexible.predictors import Predictors

MOST_LEVELS = 10
_BATCH_CELLS = 1 << 24
_COMPANIONS, _TABLE_COMPANIONS, _MOST_COMPANION_LEVELS = 8, 4, 32
# No scale acts exactly through its normal scores, so one of five levels may fall this far short.
_TOLERANCE = 0.1
# A scale takes no part in the interactions of other columns. So where tables clearly lead over
# all columns, only this share of its gain counts.
_CLEAR_LEAD, _AMONG_CODES = 10.0, 0.7
# The log odds of a scale before looking, and the most that a column lends to or takes from the
# others of its sort, which are likely to be answers to the same questionnaire.
_PRIOR_ODDS: dict[Origin, float] = {"numbers": 1.0, "labels": -10.0}
_MOST_LENT, _MOST_BORROWED = 5.0, 15.0


def choose_orders(
    blocks: Sequence[Block], forms: Sequence[Form], undecided: dict[int, Origin]
) -> dict[int, Form]:
    """Return the form of each undecided column. `blocks` are categories, with `forms` so far."""
    usable = [
        at
        for at, (block, form) in enumerate(zip(blocks, forms, strict=True))
        if form.is_ordered or block.width <= _MOST_COMPANION_LEVELS
    ]
    plain = [ranked(blocks[at], 1) if forms[at].is_ordered else blocks[at] for at in usable]
    trial = _Trial(plain, {usable.index(at): origin for at, origin in undecided.items()})
    chosen = dict.fromkeys(undecided, Form(0))
    for origin in _PRIOR_ODDS:
        columns = [at for at in undecided if undecided[at] == origin]
        gains = np.array([trial.gains(usable.index(at)) for at in columns]).reshape(-1, 4)
        levels = np.array([blocks[at].width for at in columns], int)
        for at in itertools.compress(columns, _are_scales(gains, levels, origin)):
            places = trial.places[usable.index(at)].tolist() if origin == "labels" else []
            chosen[at] = Form(1, tuple(places))
    return chosen


def _are_scales(gains: np.ndarray, levels: np.ndarray, origin: Origin) -> np.ndarray:
    """Decide for all columns of one origin, from what each gains as a scale and as codes."""
    curve, contrasts, probit, table = gains.T
    among_codes = table.sum() > _CLEAR_LEAD + (1 + _TOLERANCE / 2) * probit.sum()
    ordered, unordered = curve + (_AMONG_CODES if among_codes else 1) * probit, contrasts + table
    # Three codes often fall in line by chance, so they get no tolerance unless several do.
    lenience = np.clip(levels - 3 + (np.bincount(levels)[levels] > 2), 0, 2) / 2
    evidence = (1 + _TOLERANCE * lenience) * ordered - unordered
    lent = evidence.clip(-_MOST_LENT, _MOST_LENT)
    borrowed = (np.bincount(levels, lent)[levels] - lent).clip(-_MOST_BORROWED, _MOST_BORROWED)
    scales = evidence + borrowed + _PRIOR_ODDS[origin] > 0
    if origin == "labels":
        leads = np.bincount(levels, ordered - unordered)[levels]
        return scales & (leads > _CLEAR_LEAD) & (not among_codes)
    return scales


class _Trial:
    """The two ways to model each undecided column, which `blocks` hold as categories."""

    def __init__(self, blocks: Sequence[Block], undecided: dict[int, Origin]) -> None:
        self._blocks, self._undecided = blocks, undecided
        self._rows = effective_rows(blocks[0].cases)
        self._weight, self._cost = self._rows / blocks[0].cases, coefficient_cost(self._rows)
        self.places: dict[int, np.ndarray] = {}
        self._scales: dict[int, Block] = {}
        self._companions: dict[int, list[int]] = {}
        self._on_numbers: dict[int, np.ndarray] = {}
        columns = list(undecided)
        step = max(_BATCH_CELLS // (MOST_LEVELS * int(block_starts(blocks)[-1])), 1)
        for start in range(0, len(columns), step):
            self._survey(columns[start : start + step])

    def gains(self, column: int) -> list[float]:
        """Return the log Bayes factors of a scale and of codes: on numbers, then on the rest."""
        curve, contrasts = self._gains_on_numbers(column)
        probit = table = 0.0
        if companions := self._companions[column]:
            probit = self._probit_gain(column, companions)
            table = self._table_gain(column, companions)
        if self._undecided[column] == "labels" and curve + probit > 0:
            orders = math.factorial(self._blocks[column].width) / 2
            kept = max(1 - math.log(orders) / (curve + probit), 0)
            curve, probit = kept * curve, kept * probit
        return [curve, contrasts, probit, table]

    def _survey(self, batch: list[int]) -> None:
        """Find the closest companions of some columns, and the order of their levels."""
        columns = np.append(batch, np.setdiff1d(np.arange(len(self._blocks)), batch))
        blocks = [self._blocks[at] for at in columns]
        starts, covariance = block_starts(blocks), leading_covariance(blocks, len(batch))
        nominal = np.array([block.table is None for block in blocks])
        owners = np.repeat(np.arange(len(blocks)), np.diff(starts))
        freedom = np.diff(starts) - nominal
        for at, column in enumerate(batch):
            cross = covariance[starts[at] : starts[at + 1]]
            shares = np.bincount(owners, np.square(cross).sum(axis=0))
            closeness = self._rows * shares - freedom[at] * freedom
            closeness[at] = 0
            closest = np.argsort(-closeness)[: np.count_nonzero(closeness > 0)]
            self._companions[column] = columns[closest[nominal[closest]][:_COMPANIONS]].tolist()
            self._on_numbers[column] = cross[:, starts[closest[~nominal[closest]][:_COMPANIONS]]]
            places = np.arange(len(cross))
            if self._undecided[column] == "labels":
                places = _first_axis(cross[:, np.isin(owners, closest[:_COMPANIONS])], blocks[at])
            self.places[column] = places
            self._scales[column] = ranked(
                categories(places[blocks[at].codes], blocks[at].weights), 1
            )

    def _gains_on_numbers(self, column: int) -> tuple[float, float]:
        """Return what the column explains of numeric columns, as a scale and as codes."""
        block, places, cross = self._blocks[column], self.places[column], self._on_numbers[column]
        # A curve with as many terms as the codes have would be no evidence of an order.
        curve = ranked(self._scales[column], min(block.width // 2, 3)).table
        assert curve is not None
        along = curve[:, places] * np.sqrt(block.counts / block.cases) @ cross
        shares = np.vstack([np.cumsum(np.square(along), axis=0), np.square(cross).sum(axis=0)])
        terms = np.append(np.arange(len(curve)) + 1, block.width - 1)
        gains = np.maximum(normal_gain(shares, self._rows) - self._cost * terms[:, None], 0)
        return float(gains[:-1].sum(axis=1).max()), float(gains[-1].sum())

    def _probit_gain(self, column: int, companions: list[int]) -> float:
        """Return the gain of the ordered probit that the normal scores imply."""
        from scipy.special import ndtr, ndtri

        scale = self._scales[column]
        predictors = Predictors(
            [scale, *(self._scales.get(at, self._blocks[at]) for at in companions)]
        )
        if not (terms := predictors.select(0)):
            return 0.0
        shares = scale.counts / scale.cases
        latent = predictors.predict(0, terms) / math.sqrt(reliability(scale.counts))
        noise = math.sqrt(max(1 - scale.variance(latent), 0.02))
        cuts = np.concatenate([[-math.inf], ndtri(np.cumsum(shares)[:-1]), [math.inf]])
        upper, lower = (ndtr((cuts[scale.codes + side] - latent) / noise) for side in (1, 0))
        ratios = np.maximum((upper - lower) / shares[scale.codes], 1e-3)
        return max(
            self._weight * float(scale.weighted(np.log(ratios)).sum()) - self._cost * len(terms), 0
        )

    def _table_gain(self, column: int, companions: list[int]) -> float:
        """Return the gain of the best table that adding one companion at a time finds."""
        codes = [self._blocks[at].codes for at in (column, *companions)]
        tables = JointTables(codes, weight=self._weight, cases=self._blocks[column].weights)
        used = np.ones(len(codes[0]), bool)
        alone = best = tables.terms(np.zeros((1, 1), np.int16), used)[0]
        chosen, left = [0], list(range(1, len(codes)))
        while left and len(chosen) <= _TABLE_COMPANIONS:
            sets = [[*chosen, at] for at in left] + [[*chosen[1:], at, -1] for at in left]
            scores = np.subtract(*tables.terms(np.array(sets, np.int16), used).reshape(2, -1))
            if scores.max() <= best:
                break
            best = scores.max()
            chosen.append(left.pop(int(scores.argmax())))
        return float(best - alone)


def _first_axis(cross: np.ndarray, block: Block) -> np.ndarray:
    """Place levels as a correspondence analysis would, given their covariances with other terms."""
    if not cross.size:
        return np.zeros(block.width, int)
    axis = np.linalg.eigh(cross @ cross.T)[1][:, -1] / np.sqrt(block.counts / block.cases)
    return np.unique(axis.round(8), return_inverse=True)[1]
