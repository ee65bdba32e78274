"""The default score, for any mix of columns.

F of a set is the evidence of the joint table of its categories, plus the normal log likelihood of
the terms of its ordered columns given those categories, less the cost of each pair of members.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from mcmcdag.data.dataset import Dataset
from mcmcdag.jit import kernel, unsigned
from mcmcdag.models.counting import seconds_per_table
from mcmcdag.models.flexible.blocks import Block, block_starts, definite_covariance, moments
from mcmcdag.models.flexible.dirichlet import JointTables
from mcmcdag.models.flexible.evidence import (
    clustering_costs,
    column_sums,
    crowding_costs,
    effective_rows,
    link_costs,
)
from mcmcdag.models.flexible.grouped_scorer import GroupedScorer, Role
from mcmcdag.models.flexible.groups import design_effects, within_groups
from mcmcdag.models.flexible.latent import is_coarse, latent_covariance, variance_inflation
from mcmcdag.models.flexible.reading import encode_table, with_forms
from mcmcdag.models.scorer import Score, SetScorer, set_size
from mcmcdag.models.scores.flexible_fit import FlexibleFitter
from mcmcdag.models.spec import ModelSpec

# The matrices of nodes that were set by experiment are kept up to this size, and else remade.
_MOST_KEPT_CELLS = 1 << 24
# A category with more levels than this is factored first, where its terms are orthogonal.
_MANY_LEVELS = 12
# Pivots are multiplied, to spare logarithms, until their product is this far from 1.
_TINY = 1e-200


class _Layout(NamedTuple):
    """Each column's terms, whether it is a category, its turn in a set, its key and link costs."""

    starts: np.ndarray
    nominal: np.ndarray
    turns: np.ndarray
    keys: np.ndarray
    costs: np.ndarray


class _Work(NamedTuple):
    """A Cholesky factor. Entry k of the last three is for the first k members that it holds."""

    factor: np.ndarray  # with the reciprocals of its diagonal
    places: np.ndarray  # the term in each of its rows
    members: np.ndarray  # those of the present set
    factored: np.ndarray
    values: np.ndarray
    terms: np.ndarray
    free: np.ndarray


class _Results(NamedTuple):
    """For each set: its value, the key of its categories, and whether it has other members."""

    values: np.ndarray
    keys: np.ndarray
    mixed: np.ndarray


class _Normal(NamedTuple):
    """The covariance of all terms in some rows, and what those rows count for."""

    covariance: np.ndarray
    rows: float
    crowding: np.ndarray


class FlexibleScorer(SetScorer):
    """Tables for categories, and lines or curves in the ranks of everything else."""

    def __init__(self, data: Dataset, model: ModelSpec, role: Role | None = None) -> None:
        super().__init__(data)
        data, role = with_forms(data), role or Role()
        blocks, lacking = encode_table(data)
        blocks, variances, self._share = within_groups(data, blocks, role.pooled)
        self._lacking = lacking / np.maximum(variances, 1e-3)
        self.nominal = nominal = np.array([block.table is None for block in blocks])
        self.widths, self.row_weight = (
            np.array([block.width for block in blocks]),
            role.weight or 1.0,
        )
        if not nominal.all():
            self._prepare_normal_part(data, blocks, role)
        # Where each category is among the columns of the tables. The last entry serves padding.
        self._table_places = np.append(np.cumsum(nominal) - 1, -1).astype(np.int16)
        codes = [block.codes for block in blocks if block.table is None]
        self._tables = (
            JointTables(codes, model.ess, self.row_weight, data.weights) if codes else None
        )

    def terms(self, child: int, sets: np.ndarray) -> np.ndarray:
        """Return F of each row."""
        used = self._used_rows(child)
        if self._tables and self.nominal.all():
            return self._tables.terms(sets, used)
        normal = self._normals.get(-1 if self.sharing[child] else child)
        normal = normal or self._normal_without(child)
        terms, keys, mixed = self._normal_terms(normal, sets, plain=False)
        if not self._tables:
            return terms
        # Many sets have the same categories, whose part is found once.
        which, distinct = pd.factorize(keys)
        examples = np.empty(len(distinct), np.int64)
        examples[which] = np.arange(len(sets))
        categories = _categories(sets.take(examples, axis=0), self.nominal)
        given = np.flatnonzero(np.bincount(which, mixed, len(distinct)))
        own = np.zeros(len(distinct))
        own[given] = self._normal_terms(normal, categories[given], plain=True)[0]
        terms -= np.where(mixed, own[which], 0)
        return terms + self._tables.terms(self._table_places[categories], used)[which]

    def seconds_per_set(self, size: int) -> float:
        """Guess, without a clock, how long F takes for a set of `size`."""
        seconds = 0.0
        if not self.nominal.all():
            seconds += 5e-8 + 1e-9 * size * (size * float(self.widths.mean())) ** 2
        if self._tables:
            seconds += seconds_per_table(self._tables.columns, size * float(self.nominal.mean()))
        return seconds

    def _normal_terms(self, normal: _Normal, sets: np.ndarray, plain: bool) -> _Results:
        """Take every member as normal. Sets of categories alone get 0, unless `plain`."""
        width = int(np.sort(self.widths)[::-1][: sets.shape[1]].sum())
        work = _Work(
            np.empty((width, width)),
            np.empty(width, np.uint64),
            *np.empty((2, sets.shape[1]), np.uint64),
            np.zeros(sets.shape[1] + 1),
            *np.zeros((2, sets.shape[1] + 1), np.int64),
        )
        results = _Results(
            np.zeros(len(sets)), np.empty(len(sets), np.int64), np.empty(len(sets), bool)
        )
        _fill_normal_terms(normal, self._layout, sets, plain, work, results)
        return results

    def _prepare_normal_part(self, data: Dataset, blocks: list[Block], role: Role) -> None:
        starts, total = block_starts(blocks), moments(blocks)
        covariance = definite_covariance(blocks, total, self._lacking)
        shares = column_sums(np.square(covariance), starts)
        np.fill_diagonal(shares, 0)
        rows = effective_rows(self._share * total.rows, shares.max())
        if role.weight:
            rows = role.weight * total.rows
        turns = -self.widths * (self.nominal & (self.widths > _MANY_LEVELS))
        keys = np.random.PCG64(0).random_raw(len(blocks)).view(np.int64) * self.nominal
        costs = link_costs(blocks, covariance, rows)
        if data.groups is not None and not role.pooled:
            costs += clustering_costs(shares, rows, design_effects(data, blocks))
        self._layout = _Layout(starts, self.nominal, turns, keys, costs)
        # Some rows of a table may have too few values left for what was decided on all of them.
        coarse = [
            f.latent and is_coarse(block) for f, block in zip(data.forms, blocks, strict=True)
        ]
        if any(coarse):
            latent = latent_covariance(blocks, covariance, coarse)
            covariance = latent.covariance
            rows = min(rows, total.rows / variance_inflation(blocks, latent))
        if role.revise:
            covariance = role.revise(covariance, starts)
        self.row_weight = rows / total.rows
        self._normals = {-1: self._normal(covariance, total.rows)}
        if not self.sharing.all():
            self._blocks, self._total = blocks, total
            for child in np.flatnonzero(~self.sharing)[: _MOST_KEPT_CELLS // covariance.size]:
                self._normals[int(child)] = self._normal_without(child)

    def _normal_without(self, child: int) -> _Normal:
        """Leave out the rows in which `child` was set."""
        sums = self._total.without(moments(self._blocks, np.flatnonzero(self._intervened == child)))
        return self._normal(definite_covariance(self._blocks, sums, self._lacking), sums.rows)

    def _normal(self, covariance: np.ndarray, rows: float) -> _Normal:
        crowding = self.row_weight * crowding_costs(len(covariance), self._share * rows)
        return _Normal(covariance, self.row_weight * rows, crowding)


def _categories(sets: np.ndarray, nominal: np.ndarray) -> np.ndarray:
    """Keep the categories in each padded row, in their order."""
    kept = np.append(nominal, False).take(sets)
    sizes = kept.sum(axis=1)
    categories = np.full((len(sets), sizes.max(initial=1)), -1, np.int16)
    categories[np.arange(categories.shape[1]) < sizes[:, None]] = sets[kept]
    return categories


@kernel(allocates=False)
def _fill_normal_terms(
    normal: _Normal, layout: _Layout, sets: np.ndarray, plain: bool, work: _Work, results: _Results
) -> None:
    """Extend the factor from the previous set's, which often differs only in its last member."""
    starts, nominal, members, known = layout.starts, layout.nominal, work.members, 0
    for row in range(len(sets)):
        size, key, mixed = set_size(sets, row), 0, False
        for i in range(size):
            member, at = unsigned(sets[row, i]), i
            while (
                layout.turns[member] and at and layout.turns[members[at - 1]] > layout.turns[member]
            ):
                members[at] = members[at - 1]
                at -= 1
            members[unsigned(at)] = member
            key ^= layout.keys[member]
            mixed |= not nominal[member]
        results.keys[row], results.mixed[row] = key, mixed
        if not (size and (mixed or plain)):
            continue
        shared = 0
        while (
            shared < min(size, known)
            and members[unsigned(shared)] == work.factored[unsigned(shared)]
        ):
            shared += 1
        for i in range(shared, size):
            member = work.factored[i] = members[i]
            first, width = work.terms[i], starts[1:][member] - starts[member]
            diagonal = (work.terms[1] if i else width) if nominal[members[0]] else 0
            value, pivots = work.values[i], 1.0
            for term in range(first, first + width):
                work.places[term] = starts[member] + term - first
                pivots *= _extend_factor(
                    normal.covariance, work.places, term, diagonal, work.factor
                )
                if term == first + width - 1 or not _TINY < pivots < 1 / _TINY:
                    value, pivots = value - normal.rows / 2 * math.log(pivots), 1.0
            for j in range(i):
                value -= layout.costs[member, members[j]]
            work.values[i + 1], work.terms[i + 1] = value, first + width
            work.free[i + 1] = work.free[i] + width - nominal[member]
        results.values[row], known = work.values[size] - normal.crowding[work.free[size]], size


@kernel(inline=True)
def _extend_factor(
    covariance: np.ndarray, places: np.ndarray, i: int, diagonal: int, factor: np.ndarray
) -> float:
    """Fill row `i` of a factor whose first `diagonal` terms are orthogonal; return its pivot."""
    own, new = covariance[places[i]], factor[i]
    pivot = own[places[i]]
    for j in range(i if i >= diagonal else 0):
        entry = own[places[j]]
        for k in range(j if j >= diagonal else 0):
            entry -= new[k] * factor[j, k]
        new[j] = entry = entry * factor[j, j]
        pivot -= entry * entry
    new[i] = 1 / math.sqrt(pivot)
    return pivot


def _scorer(data: Dataset, model: ModelSpec) -> SetScorer:
    if data.groups is None:
        return FlexibleScorer(data, model)
    return GroupedScorer(with_forms(data), lambda table, role: FlexibleScorer(table, model, role))


def _describe(model: ModelSpec) -> str:
    return (
        "mcmcdag's flexible score, which is the same for Markov-equivalent graphs: Dirichlet-"
        "multinomial tables for unordered categories and, for any ordered or numeric variables, "
        "a penalised Gaussian likelihood of their normal scores, with polynomials of their ranks "
        "where the data showed a curve"
    )


SCORES = (Score("flexible", _describe, _scorer, FlexibleFitter, read=with_forms),)
