"""Imputing a table several times over, under graphs that are learnt along the way."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.forms import Form
from mcmcdag.data.kinds import CATEGORICAL
from mcmcdag.deadline import check_time
from mcmcdag.imputation.coding import TABLE_SCORES, Coder, Coding, choose_codings
from mcmcdag.imputation.gibbs import draw_blanks
from mcmcdag.imputation.imputer import ROWS_A_CELL, Imputer, category_levels, with_every_curve
from mcmcdag.imputation.model import MOST_CELLS, new_scratch, next_version
from mcmcdag.imputation.seen_families import Family, SeenFamilies, invented_edges, strongest
from mcmcdag.imputation.structure import step_graph
from mcmcdag.imputation.traits import blank_traits, impute_by_group
from mcmcdag.imputation.unseen_groups import with_drawn_means
from mcmcdag.models.registry import read_for_score
from mcmcdag.models.spec import ModelSpec

# Finds a good graph for a table without blanks, as padded rows of parents. The families that it is
# given count as having their margins.
Search = Callable[[Dataset, ModelSpec, Sequence[Family]], np.ndarray]

_MOST_PARENTS, _CANDIDATES = 8, 40
# The power of each round of steps, as a graph is first annealed and then sampled.
_ANNEALING = (0.02, 0.04, 0.08, 0.15, 0.3, 0.6, 1.0, 1.0, 1.0, 1.0)
_SAMPLING = (1.0,) * 2
# The imputations that scores are pooled over.
_POOLED = 6
# What each row counts for while a richer graph is sought.
_BOOST = 4.0
# Under these shares of blanks, imputations hardly differ, and each costs a scoring of every set.
_FEW_IN_TABLE, _FEW_IN_COLUMN, _POOLED_IF_FEW = 0.002, 0.02, 2
# The most rounds of taking families that the chain has missed, or of dropping invented edges.
_MENDING_ROUNDS = 3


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
    shares = data.blank.mean(axis=1)
    few = shares.mean() < _FEW_IN_TABLE and shares.max() < _FEW_IN_COLUMN
    count = count or (_POOLED_IF_FEW if few else _POOLED)
    if blank_traits(data).any():

        def imputed(table: Dataset, owners: np.ndarray | None) -> Dataset:
            if owners is None:
                return impute(table, score, ess, standardize, search, count)[1]
            return _impute_groups(table, score, ess, standardize, count)

        return score, impute_by_group(data, imputed)
    chain = _Chain(with_every_curve(_with_tables(settled, data)), score, ess, standardize)
    chain.advance(_ANNEALING)
    # The forms of the columns depend on the completion, which depends on them in turn.
    for _ in range(2):
        chain.data = read_for_score(score, replace(data, columns=chain.data.columns))[1]
        chain.advance(_ANNEALING[4:])
    chain.drop_invented_edges()
    imputations = [chain.advance(_SAMPLING) for _ in range(count // 2)]
    chain.take_missed_families(search)
    # Imputing without a link understates it, and imputing with it overstates it. So the other half
    # start from a richer graph, and a link in doubt gets the mean of the two.
    chain.advance(_SAMPLING * 3, boost=_BOOST)
    chain.advance(_SAMPLING)
    chain.drop_invented_edges()
    for weak in _weak_links(count)[count // 2 :]:
        imputations.append(chain.advance(_SAMPLING, weak_links=weak))
    return score, chain.data.with_imputations(imputations)


def _weak_links(count: int) -> list[bool]:
    """Say which imputations of whole groups follow the links between groups that are in doubt.

    No chain corrects their scores. With the share s of the groups seen, imputing under a link
    divides its evidence by s, and imputing without it multiplies it by s. The mean is right if
    s / (1 + s) of the imputations have it, which is a third where half the groups are blank.
    """
    return [at >= count - count // 3 for at in range(count)]


def _impute_groups(
    table: Dataset, score: str, ess: float, standardize: bool, count: int
) -> Dataset:
    """Impute the traits in a table with a row a group."""
    chain = _Chain(read_for_score(score, table)[1], score, ess, standardize)
    chain.advance(_ANNEALING, boost=1 / _BOOST)
    boosts = [_BOOST if weak else 1 / _BOOST for weak in _weak_links(count)]
    return chain.data.with_imputations([chain.advance(_SAMPLING * 2, own) for own in boosts])


def _with_tables(settled: Dataset, data: Dataset) -> Dataset:
    """Take as categories the columns that may be, since a scale would hide their interactions."""
    forms = zip(settled.forms, data.kinds, strict=False)
    return replace(
        settled, forms=tuple(Form(0) if kind == CATEGORICAL else form for form, kind in forms)
    )


class _Chain(Imputer):
    """A completed table and a graph, which are redrawn in turn."""

    def __init__(self, data: Dataset, score: str, ess: float, standardize: bool) -> None:
        super().__init__(data, score, ess, standardize, seed=0)
        self._graph = np.full((len(data.names), _MOST_PARENTS + 1), -1, np.int16)
        self._pairs = np.empty((0, 2), int)

    def advance(
        self,
        powers: Sequence[float],
        boost: float = 1.0,
        steps: bool = True,
        weak_links: bool = False,
    ) -> list[np.ndarray]:
        """Run a round for each of `powers`, and return what the blanks then hold.

        Each round `steps` the chain's own graph, counting rows `boost` times, and draws the blanks.
        `weak_links` is for the means of groups that lack a column.
        """
        self.data = with_drawn_means(self.data, self._generator, weak_links)
        data, graph = self.data, self._graph
        # Counted several times, the rows of a sparse table would seem to settle its cells.
        small_tables = self._small_tables(1 if boost == 1 else ROWS_A_CELL)
        # Steps keep within those tables: a regression beside one would feed on its own imputations.
        largest_new = math.inf if data.groups is not None else float(small_tables)
        whole_tables = data.forms and data.groups is None
        coder = self._coder(MOST_CELLS if whole_tables else small_tables, data)
        model, completion = coder.model, coder.encode(data.columns)
        boosted = model._replace(row_weights=boost * model.row_weights)
        scratch, room = (new_scratch(own, graph.shape[1]) for own in (model, boosted))
        self._pairs = _candidate_pairs(coder, completion.codes, completion.values)
        for power in powers:
            check_time("Imputing")
            if steps:
                order, cost = self._generator.permutation(self._pairs), math.log(len(graph))
                next_version(room)
                step_graph(
                    boosted, completion, room, graph, order, cost, power, largest_new, self._stream
                )
            # Imputing under the needless edges of a hot graph would make them look real.
            for _ in range(self._passes if power == 1 else 0):
                draw_blanks(model, completion, scratch, graph, self._stream)
        fills = coder.decode(completion)
        self.data = replace(data, columns=data.filled_with(fills))
        return fills

    def restart(self, graph: np.ndarray) -> None:
        """Go on from `graph`, with blanks that have been drawn under it."""
        used = graph[:, (graph >= 0).any(axis=0)]
        self._graph = np.full((len(graph), max(used.shape[1], _MOST_PARENTS) + 1), -1, np.int16)
        self._graph[:, : used.shape[1]] = used
        self.advance(_SAMPLING * 2, steps=False)
        self.advance(_SAMPLING)

    def take_missed_families(self, search: Search) -> None:
        """Impute under the families that only the seen cells show, where a search takes them."""
        data, (codes, levels) = self.data, self._categories()
        if data.blank is None or np.count_nonzero(levels > 1) < 3:
            return
        seen = SeenFamilies(codes, data.blank, levels, data.weights, self._graph, self._pairs)
        taken: set[Family] = set()
        understated: dict[tuple[int, tuple[int, ...]], None] = {}
        for _ in range(_MENDING_ROUNDS):
            missed = seen.missed(self._categories()[0])
            missed = [family for family in missed if not family.lies_in(self._graph)]
            understated.update(dict.fromkeys(strongest(missed)))
            missed = [family for family in missed if family.decisive]
            if not missed:
                break
            graph = search(replace(self.data, blank=None), self._model(), missed)
            if not (fresh := {family for family in missed if family.lies_in(graph)} - taken):
                break
            taken |= fresh
            self.restart(graph)
        self.data = replace(self.data, understated=tuple(understated))

    def drop_invented_edges(self) -> None:
        """Impute anew without the edges that the seen cells plainly reject."""
        blank, weights = self.data.blank, self.data.weights
        assert blank is not None
        for _ in range(_MENDING_ROUNDS):
            (codes, levels), graph = self._categories(), self._graph
            if not (edges := invented_edges(codes, blank, levels, weights, graph)):
                return
            for parent, child in edges:
                graph[child] = np.append(graph[child][graph[child] != parent], -1)
            self.restart(graph)

    def _categories(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the table's codes, and the levels of each node that the score has in tables."""
        data = self.data
        codings = choose_codings(data, self._score, self._standardize)
        has_tables = data.groups is None and (data.forms or self._score in TABLE_SCORES)
        levels = category_levels(codings) * bool(has_tables)
        return np.array(list(map(Coding.codes, codings, data.columns)), np.int32), levels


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
