"""Between a table in the user's units and the arrays in which its blanks are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcmcdag.data.dataset import Dataset, standard_deviation
from mcmcdag.data.forms import Form
from mcmcdag.data.kinds import CONTINUOUS
from mcmcdag.imputation import model as codes
from mcmcdag.imputation.model import LEVEL, MOST_CELLS, OBSERVED_VALUE, REAL, Completion, row_model
from mcmcdag.models.flexible.blocks import centred_ranks, normal_scores, orthonormal_terms
from mcmcdag.models.flexible.dirichlet import PSEUDO_COUNT_POWER, ROWS_A_CELL
from mcmcdag.models.scores.bge import PRIOR_SCATTER

TABLE_SCORES = {
    "bdeu": codes.BDEU,
    "k2": codes.K2,
    "bds": codes.BDS,
    "bic": codes.BIC,
    "aic": codes.AIC,
}
# A level is rare under this share, and so are all the other values of a number with one over that.
_RARE_SHARE, _DOMINANT_SHARE = 0.05, 0.8


@dataclass(frozen=True, eq=False)
class Coding:
    """How one variable is held.

    Attributes
    ----------
    drawn_as : int
        As in `RowModel`.
    support : numpy.ndarray or None
        The values that its codes stand for, in their order. None for a number taken as it is.
    degree : int
        The terms that it has in its ranks, or 0 for indicators.
    centre, scale, spread : float
        What a number taken as it is has subtracted and is divided by, and its spread after that.
    hides_rare : bool
        Whether regressions are blind to its rare values.
    """

    drawn_as: int
    support: np.ndarray | None = None
    degree: int = 0
    centre: float = 0.0
    scale: float = 1.0
    spread: float = 1.0
    hides_rare: bool = False

    def codes(self, column: np.ndarray) -> np.ndarray:
        """Return the position of each value in `support`."""
        if self.support is None or len(self.support) == 1:
            return np.zeros(len(column), np.int32)
        order = np.argsort(self.support)
        return order[np.searchsorted(self.support[order], column)]


# A variable with this coding has no table and no columns, so that no score depends on it.
UNSEEN = Coding(REAL, np.zeros(1))


def choose_codings(data: Dataset, score: str, standardize: bool) -> list[Coding]:
    """Code each variable as `score` models it. Only observed cells have a say."""
    assert data.blank is not None
    codings = []
    for at, (kind, column) in enumerate(zip(data.kinds, data.columns, strict=True)):
        # A part of a table may have no observed cell of some column.
        seen = ~data.blank[at] | data.blank[at].all()
        if score in TABLE_SCORES:
            codings.append(Coding(LEVEL, np.arange(len(data.levels[at]), dtype=column.dtype)))
        elif kind == CONTINUOUS and not data.forms:
            weights = None if data.weights is None else data.weights[seen]
            spread = standard_deviation(column[seen], weights)
            scale = spread if standardize else 1.0
            centre = float(np.average(column[seen] / spread, weights=weights)) * spread
            codings.append(Coding(REAL, centre=centre, scale=scale, spread=spread / scale))
        else:
            form = data.forms[at] if data.forms else Form(int(not kind.has_levels))
            # A part of a table may hold imputed values that only its other rows showed.
            support = np.unique(
                np.append(column, data.imputations[at] if data.imputations else column[:0])
            )
            if form.places:
                support = support[np.argsort(np.array(form.places)[support], kind="stable")]
            degree = form.degree if len(support) > 1 else 0
            codings.append(Coding(OBSERVED_VALUE if degree else LEVEL, support, degree))
    return codings


def for_chains(coding: Coding, tabled: bool) -> Coding:
    """Code a variable for the chains. Levels keep their table if `tabled`.

    Other terms are drawn as free numbers, which keeps equivalent graphs equal. Rare values are
    hidden from regressions, whose score would leap at each coincidence that happened to be drawn.
    """
    drawn_as = LEVEL if tabled and coding.drawn_as == LEVEL else REAL
    return replace(coding, drawn_as=drawn_as, hides_rare=True)


def _rare_values(coding: Coding, shares: np.ndarray) -> np.ndarray:
    if coding.degree:
        return (shares < shares.max()) & (shares.max() >= _DOMINANT_SHARE)
    return shares < _RARE_SHARE


def _rank_terms(coding: Coding, shares: np.ndarray) -> np.ndarray | None:
    """Return the terms of an ordered variable, term by value."""
    if not coding.degree:
        return None
    if coding.hides_rare and _rare_values(coding, shares).any():
        return np.empty((0, len(shares)))
    return orthonormal_terms(normal_scores(shares), centred_ranks(shares), shares, coding.degree)


class Coder:
    """The `RowModel` of a table. Ranks are those of the table as it is completed now.

    Where rows come in groups, each column is taken less its groups' intercepts.

    Parameters
    ----------
    data : Dataset
        The table, with its `blank` cells marked.
    codings : sequence of Coding
    score, ess : str, float
        Those of the model.
    most_cells : int, optional
        The size past which a table's further parents act through regressions. By default there
        are regressions only if some variable has no levels.
    """

    def __init__(
        self,
        data: Dataset,
        codings: Sequence[Coding],
        score: str,
        ess: float,
        most_cells: int | None = None,
    ) -> None:
        assert data.blank is not None
        self._data, self._codings = data, codings
        numbers = any(c.drawn_as != LEVEL and c is not UNSEEN for c in codings)
        self._has_columns = most_cells is not None or numbers
        self._weights = np.ones(data.rows) if data.weights is None else data.weights
        counts = [self._counts(*pair) for pair in zip(codings, data.columns, strict=True)]
        self._shares = [own / own.sum() for own in counts]
        self._terms = list(map(_rank_terms, codings, self._shares))
        self._units = list(map(self._column_units, codings, self._shares, self._terms))
        drawn_as = np.array([coding.drawn_as for coding in codings])
        widths = np.array([len(own) for own in self._units])
        experiments = np.unique(data.intervened[data.intervened >= 0])
        regimes = np.zeros(len(codings), np.int64)
        regimes[experiments] = 1 + np.arange(len(experiments))
        unset = np.vstack([np.ones(data.rows, bool), data.intervened != experiments[:, None]])
        levels = np.array([len(own) for own in counts])
        value_starts = np.cumsum([0, *levels])
        value_columns = np.zeros((value_starts[-1], 3))
        for at, terms in enumerate(self._terms):
            if terms is not None:
                value_columns[value_starts[at] : value_starts[at + 1], : len(terms)] = terms.T
        self.model = row_model(
            drawn_as=drawn_as,
            levels=levels,
            column_starts=np.cumsum([1, *widths]),
            responses=np.where(drawn_as == OBSERVED_VALUE, 1, widths),
            units=np.concatenate([[1.0], *self._units]),
            blank_starts=np.cumsum([0, *data.blank.sum(axis=1)]),
            blank_rows=np.flatnonzero(data.blank) % data.rows,
            value_starts=value_starts,
            value_columns=value_columns,
            value_log_weights=np.log(np.concatenate(counts)),
            is_rare=np.concatenate(list(map(_rare_values, codings, self._shares))),
            commonest=np.array([own.argmax() if len(own) else 0 for own in counts]),
            regimes=regimes,
            row_weights=unset * self._weights,
            table_score=TABLE_SCORES.get(score, codes.QUOTIENT),
            ess=float(ess),
            ess_power=PSEUDO_COUNT_POWER,
            prior_cells=max(data.cases() / ROWS_A_CELL, 1.0),
            most_cells=most_cells or MOST_CELLS,
            prior_scatter=PRIOR_SCATTER,
        )

    def encode(self, columns: Sequence[np.ndarray]) -> Completion:
        """Code a completed table."""
        starts = self.model.column_starts
        coded = np.array(list(map(Coding.codes, self._codings, columns)), np.int32)
        values = np.ones((starts[-1], self._data.rows))
        for at, (coding, terms) in enumerate(zip(self._codings, self._terms, strict=True)):
            own = values[starts[at] : starts[at + 1]]
            if coding.support is None:
                own[:] = columns[at] / coding.scale - coding.centre / coding.scale
            elif terms is not None:
                own[:] = terms[:, coded[at]]
            elif len(own):
                # The prior expects columns around zero.
                on = coded[at] == np.arange(1, len(own) + 1)[:, None]
                own[:] = (on - self._shares[at][1:, None]) * self._units[at][:, None]
        if self._data.groups is not None:
            values[1:] -= _group_intercepts(values[1:], self._data.groups, self._weights)
        return Completion(coded, values)

    def decode(self, completion: Completion) -> list[np.ndarray]:
        """Return what the blanks of each variable hold, in the user's units."""
        model, fills = self.model, []
        for at, coding in enumerate(self._codings):
            rows = model.blank_rows[model.blank_starts[at] : model.blank_starts[at + 1]]
            if coding.support is None:
                fills.append(
                    completion.values[model.column_starts[at], rows] * coding.scale + coding.centre
                )
            else:
                fills.append(coding.support[completion.codes[at, rows]])
        return fills

    def _counts(self, coding: Coding, column: np.ndarray) -> np.ndarray:
        if coding.support is None:
            return np.empty(0)
        return np.bincount(coding.codes(column), self._weights, len(coding.support)).clip(1e-3)

    def _column_units(
        self, coding: Coding, shares: np.ndarray, terms: np.ndarray | None
    ) -> np.ndarray:
        if coding.support is None:
            return np.array([coding.spread])
        if terms is not None:
            return np.ones(len(terms))
        if not self._has_columns:
            return np.empty(0)
        # Indicators get a variance of 1, like the other columns.
        own = shares[1:]
        hidden = coding.hides_rare & (np.minimum(own, 1 - own) < _RARE_SHARE)
        return np.where(hidden, 0.0, (own * (1 - own)) ** -0.5)


def _group_intercepts(values: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the mean of each row's group, shrunk as by a one-way analysis of variance."""
    sizes, intercepts = np.bincount(groups, weights), np.zeros_like(values)
    for column, own in zip(values, intercepts, strict=True):
        means = np.bincount(groups, weights * column) / sizes
        within = weights @ np.square(column - means[groups]) / max(sizes.sum() - len(sizes), 1)
        between = max(np.mean(np.square(means) - within / sizes), 1e-9)
        own[:] = (means * between / (between + within / sizes))[groups]
    return intercepts
