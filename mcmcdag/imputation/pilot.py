"""Imputing a table several times over, under graphs that are learnt along the way or are given."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.forms import Form
from mcmcdag.data.kinds import CATEGORICAL, CONTINUOUS
from mcmcdag.deadline import check_time
from mcmcdag.imputation.coding import TABLE_SCORES, Coder, Coding, choose_codings
from mcmcdag.imputation.gibbs import draw_blanks
from mcmcdag.imputation.missed_families import Family, SeenFamilies, strongest
from mcmcdag.imputation.model import LEVEL, MOST_CELLS, new_scratch, next_version
from mcmcdag.imputation.structure import step_graph
from mcmcdag.imputation.tails import with_tails
from mcmcdag.models.registry import read_for_score
from mcmcdag.models.spec import ModelSpec

# Finds a good graph for a table without blanks, as padded rows of parents. The families that it is
# given count as having their margins.
Search = Callable[[Dataset, ModelSpec, Sequence[Family]], np.ndarray]

_MOST_PARENTS, _CANDIDATES = 8, 40
# The power of each round of steps, as a graph is first annealed and then sampled.
_ANNEALING = (0.02, 0.04, 0.08, 0.15, 0.3, 0.6, 1.0, 1.0, 1.0, 1.0)
_SAMPLING, _FITTING = (1.0,) * 2, (1.0,) * 4
# The imputations that scores are pooled over; and those of a fit, as many as the cells allow.
_POOLED, _FITTED, _FITTED_CELLS = 6, (10, 50), 10**7
# What each row counts for while a richer graph is sought.
_BOOST = 4.0
# Under these shares of blanks, imputations hardly differ, and each costs a scoring of every set.
_FEW_IN_TABLE, _FEW_IN_COLUMN, _POOLED_IF_FEW = 0.002, 0.02, 2
# Ranks move a little each round, and selective blanks can leave them far to go.
_SETTLING_ROUNDS = 10
_ROWS_A_CELL, _FEWEST_CELLS = 5, 32
# The most searches that favour the families which the chain has missed.
_FAVOURING_ROUNDS = 3
# A curve needs this many distinct values and rows.
_CURVE_VALUES, _CURVE_ROWS = 5, 60


def impute(
    data: Dataset,
    score: str,
    ess: float,
    standardize: bool,
    search: Search,
    count: int | None = None,
) -> tuple[str, Dataset]:
    """Do as `read_for_score`, and impute any blanks under graphs that are learnt from the table."""
    score, settled = read_for_score(score, data)
    if data.blank is None:
        return score, settled
    chain = _Chain(_with_every_curve(_with_tables(settled, data)), score, ess, standardize, seed=0)
    chain.advance(_ANNEALING)
    shares = data.blank.mean(axis=1)
    few = shares.mean() < _FEW_IN_TABLE and shares.max() < _FEW_IN_COLUMN
    count = count or (_POOLED_IF_FEW if few else _POOLED)
    # The forms of the columns depend on the completion, which depends on them in turn.
    for _ in range(1 if few else 2):
        chain.data = read_for_score(score, replace(data, columns=chain.data.columns))[1]
        # Single-edge steps get stuck, and blanks drawn under a wrong graph make it look right.
        chain.restart(chain.searched(search))
    imputations = [chain.advance(_SAMPLING) for _ in range(count // 2)]
    chain.take_missed_families(search)
    # Imputing without a link understates it, and imputing with it overstates it. So the other half
    # start from a richer graph, and a link in doubt gets the mean of the two.
    if not chain.holds_sparse_family:
        chain.advance(_SAMPLING * 3, boost=_BOOST)
        chain.advance(_SAMPLING)
    imputations += [chain.advance(_SAMPLING) for _ in range(count - count // 2)]
    return score, chain.data.with_imputations(imputations)


def impute_given(
    data: Dataset, score: str, ess: float, standardize: bool, graphs: np.ndarray, seed: int
) -> tuple[str, Dataset]:
    """Do as `read_for_score`, and impute any blanks under `graphs`, taken evenly.

    `graphs` is int16: graph by node by a padded row of parents.
    """
    score, settled = read_for_score(score, data)
    if data.blank is None:
        return score, settled
    chain = _Chain(_with_every_curve(settled), score, ess, standardize, seed)
    for _ in range(2):
        for _ in range(_SETTLING_ROUNDS):
            chain.advance(_FITTING, graphs[0])
        settled = read_for_score(score, replace(data, columns=chain.data.columns))[1]
        chain.data = _with_every_curve(settled)
    count = np.clip(_FITTED_CELLS // data.blank.size, *_FITTED)
    picked = graphs[(2 * np.arange(count) + 1) * len(graphs) // (2 * count)]
    return score, settled.with_imputations([chain.advance(_FITTING, graph) for graph in picked])


def _with_tables(settled: Dataset, data: Dataset) -> Dataset:
    """Take as categories the columns that may be, since a scale would hide their interactions."""
    forms = zip(settled.forms, data.kinds, strict=False)
    return replace(
        settled, forms=tuple(Form(0) if kind == CATEGORICAL else form for form, kind in forms)
    )


def _with_every_curve(data: Dataset) -> Dataset:
    """Allow a curve wherever one could be seen: an imputation without it would hide it."""
    forms: list[Form] = []
    for form, column in zip(data.forms, data.columns, strict=False):
        varied = data.rows >= _CURVE_ROWS and len(np.unique(column)) >= _CURVE_VALUES
        forms.append(replace(form, degree=3) if form.is_ordered and varied else form)
    return replace(data, forms=tuple(forms))


class _Chain:
    """A completed table and a graph, which are redrawn in turn."""

    def __init__(self, data: Dataset, score: str, ess: float, standardize: bool, seed: int) -> None:
        assert data.blank is not None
        self.data, self._score, self._ess, self._standardize = data, score, ess, standardize
        self._generator = np.random.default_rng(seed)
        self._stream = self._generator.bit_generator.random_raw(1)
        self._graph = np.full((len(data.names), _MOST_PARENTS + 1), -1, np.int16)
        self._pairs, self._least_cells = np.empty((0, 2), int), _FEWEST_CELLS
        # A boost would crowd such a family out of its table.
        self.holds_sparse_family = False
        # A column forgets its last completion at the rate of its share of observed cells.
        self._passes = math.ceil(1 / max(1 - data.blank.mean(axis=1).max(), 0.05))

    def advance(
        self,
        powers: Sequence[float],
        given: np.ndarray | None = None,
        boost: float = 1.0,
        steps: bool = True,
    ) -> list[np.ndarray]:
        """Run a round for each of `powers`, and return what the blanks then hold.

        Unless a graph is `given`, each round `steps` the chain's own, counting rows `boost` times.
        """
        data, graph = self.data, self._graph if given is None else given
        codings = choose_codings(data, self._score, self._standardize)
        small_tables = max(
            int(data.cases()) // (1 if given is None else _ROWS_A_CELL), self._least_cells
        )
        small_tables = min(small_tables, MOST_CELLS)
        if data.groups is not None:
            # A table would mistake what differs between groups for a link.
            small_tables = 1
        most_cells = None if self._score in TABLE_SCORES else small_tables
        coder = Coder(data, codings, self._score, self._ess, most_cells)
        model, completion = coder.model, coder.encode(data.columns)
        scratch = new_scratch(model, graph.shape[1])
        if given is None:
            boosted = model._replace(row_weights=boost * model.row_weights)
            room = new_scratch(boosted, graph.shape[1])
            self._pairs = _candidate_pairs(coder, completion.codes, completion.values)
        for power in powers:
            check_time("Imputing")
            if given is None and steps:
                order, cost = self._generator.permutation(self._pairs), math.log(len(graph))
                next_version(room)
                step_graph(boosted, completion, room, graph, order, cost, power, self._stream)
            # Imputing under the needless edges of a hot graph would make them look real.
            for _ in range(self._passes if power == 1 else 0):
                draw_blanks(model, completion, scratch, graph, self._stream)
        fills = coder.decode(completion)
        self.data = replace(data, columns=data.filled_with(fills))
        # Scores read ranks alone, but a fit reads the values.
        if given is not None and data.forms:
            fills = [self._with_tails(*pair) for pair in enumerate(fills)]
            self.data = replace(data, columns=data.filled_with(fills))
        return fills

    def searched(self, search: Search, favoured: Sequence[Family] = ()) -> np.ndarray:
        """Return the graph that `search` finds for the table as it is completed now."""
        completed = replace(self.data, blank=None)
        model = ModelSpec.of(completed, self._score, self._ess, self._standardize, "impute", None)
        return search(completed, model, favoured)

    def restart(self, graph: np.ndarray) -> None:
        """Go on from `graph`, with blanks that have been drawn under it."""
        used = graph[:, (graph >= 0).any(axis=0)]
        self._graph = np.full((len(graph), max(used.shape[1], _MOST_PARENTS) + 1), -1, np.int16)
        self._graph[:, : used.shape[1]] = used
        self.advance(_FITTING, steps=False)
        self.advance(_SAMPLING)

    def take_missed_families(self, search: Search) -> None:
        """Impute under the families that only the seen cells show, where a search takes them."""
        data = self.data
        codings = choose_codings(data, self._score, self._standardize)
        tabled = (own.support if own.drawn_as == LEVEL else None for own in codings)
        levels = np.array([0 if support is None else len(support) for support in tabled])
        if data.blank is None or data.groups is not None or np.count_nonzero(levels > 1) < 3:
            return

        def codes() -> np.ndarray:
            return np.array(list(map(Coding.codes, codings, self.data.columns)), np.int32)

        seen = SeenFamilies(codes(), data.blank, levels, data.weights, self._graph, self._pairs)
        taken: set[Family] = set()
        understated: dict[tuple[int, tuple[int, ...]], None] = {}
        for _ in range(_FAVOURING_ROUNDS):
            missed = [family for family in seen.missed(codes()) if not family.lies_in(self._graph)]
            understated.update(dict.fromkeys(strongest(missed)))
            missed = [family for family in missed if family.decisive]
            graph = self.searched(search, missed) if missed else self._graph
            if not (fresh := {family for family in missed if family.lies_in(graph)} - taken):
                break
            taken |= fresh
            self._least_cells = max(self._least_cells, *(own.cells(levels) for own in fresh))
            self.restart(graph)
        self.data = replace(self.data, understated=tuple(understated))
        cells = max((own.cells(levels) for own in taken if own.lies_in(self._graph)), default=0)
        self.holds_sparse_family = _ROWS_A_CELL * cells > data.cases()

    def _with_tails(self, at: int, fills: np.ndarray) -> np.ndarray:
        data = self.data
        if data.kinds[at] != CONTINUOUS or not len(fills):
            return fills
        assert data.blank is not None
        weights = np.ones(data.rows) if data.weights is None else data.weights
        return with_tails(data.columns[at], data.blank[at], weights, self._generator)[
            data.blank[at]
        ]


def _candidate_pairs(coder: Coder, codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """List the edges to try. In a wide table, those from each node's closest correlates."""
    nodes, starts = len(codes), coder.model.column_starts
    if nodes <= _CANDIDATES:
        return np.argwhere(~np.eye(nodes, dtype=bool)).copy()
    if starts[-1] == 1:
        terms = [own == np.arange(1, min(own.max() + 1, 4))[:, None] for own in codes]
    else:
        terms = np.split(values[1:], starts[1:-1] - 1)
    owners = np.repeat(np.arange(nodes), [len(own) for own in terms])
    centred = np.vstack(terms).astype(np.float32)
    centred -= centred.mean(axis=1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-30
    closeness = np.zeros((nodes, nodes), np.float32)
    np.maximum.at(closeness, (owners[:, None], owners), np.abs(centred @ centred.T))
    np.fill_diagonal(closeness, -1)
    close = np.zeros((nodes, nodes), bool)
    np.put_along_axis(close, np.argsort(-closeness, kind="stable")[:, : _CANDIDATES // 2], True, 1)
    return np.argwhere(close | close.T).copy()
