"""The default score, for any mix of columns.

F of a set is the evidence of the joint table of its categories, plus the normal log likelihood of
the terms of its ordered columns given those categories, less the cost of each pair of members.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.jit import kernel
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


class _Layout(NamedTuple):
    """Each column's terms, whether it is a category, its turn in a set, and its link costs."""

    starts: np.ndarray
    nominal: np.ndarray
    turns: np.ndarray
    costs: np.ndarray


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
        terms, categories = np.zeros(len(sets)), sets
        if not self.nominal.all():
            normal = self._normals.get(-1 if self.sharing[child] else child)
            width = int(np.sort(self.widths)[::-1][: sets.shape[1]].sum())
            categories = np.full(sets.shape, -1, np.int16)
            _fill_normal_terms(
                normal or self._normal_without(child),
                self._layout,
                sets,
                np.empty((width, width)),
                np.empty((2, width + sets.shape[1] + 1), np.int64),
                np.zeros((sets.shape[1] + 1, 3)),
                categories,
                terms,
            )
            categories = self._table_places[categories]
        if self._tables:
            terms += self._tables.terms(categories, self._used_rows(child))
        return terms

    def seconds_per_set(self, size: int) -> float:
        """Guess, without a clock, how long F takes for a set of `size`."""
        seconds = 0.0
        if not self.nominal.all():
            seconds += 5e-8 + 1e-9 * size * (size * float(self.widths.mean())) ** 2
        if self._tables:
            seconds += seconds_per_table(self._tables.columns, size * float(self.nominal.mean()))
        return seconds

    def _prepare_normal_part(self, data: Dataset, blocks: list[Block], role: Role) -> None:
        starts, total = block_starts(blocks), moments(blocks)
        covariance = definite_covariance(blocks, total, self._lacking)
        shares = column_sums(np.square(covariance), starts)
        np.fill_diagonal(shares, 0)
        rows = effective_rows(self._share * total.rows, shares.max())
        if role.weight:
            rows = role.weight * total.rows
        # Categories come first, and the widest of them first of all, where it costs least.
        turns = np.argsort(np.argsort(-self.widths * self.nominal, kind="stable"))
        costs = link_costs(blocks, covariance, rows)
        if data.groups is not None and not role.pooled:
            costs += clustering_costs(shares, rows, design_effects(data, blocks))
        self._layout = _Layout(starts, self.nominal, turns, costs)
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


@kernel(allocates=False)
def _fill_normal_terms(
    normal: _Normal,
    layout: _Layout,
    sets: np.ndarray,
    factor: np.ndarray,
    work: np.ndarray,
    totals: np.ndarray,
    categories: np.ndarray,
    terms: np.ndarray,
) -> None:
    """Extend a Cholesky factor from the previous set's, and list each set's categories.

    Row k of `totals` has F, the terms and the free terms of the first k members that were factored.
    """
    starts, nominal = layout.starts, layout.nominal
    members, factored = work[0, : sets.shape[1]], work[0, sets.shape[1] :]
    places, known = work[1], 0
    for row in range(len(sets)):
        size, found = set_size(sets, row), 0
        for i in range(size):
            member, at = sets[row, i], i
            while at > 0 and _follows(layout, members[at - 1], member):
                members[at] = members[at - 1]
                at -= 1
            members[at] = member
            if nominal[member]:
                categories[row, found] = member
                found += 1
        if found == size:
            continue
        shared = 0
        while shared < min(size, known) and members[shared] == factored[shared]:
            shared += 1
        diagonal = starts[members[0] + 1] - starts[members[0]] if found else 0
        for i in range(shared, size):
            member = factored[i] = members[i]
            value, first, free = totals[i, 0], int(totals[i, 1]), int(totals[i, 2])
            width = starts[member + 1] - starts[member]
            for term in range(first, first + width):
                places[term] = starts[member] + term - first
                pivot = _extend_factor(normal.covariance, places, term, diagonal, factor)
                if not nominal[member]:
                    value -= normal.rows / 2 * math.log(pivot)
            if not nominal[member]:
                value -= normal.crowding[free + width] - normal.crowding[free]
                for j in range(i):
                    value -= layout.costs[member, members[j]]
            totals[i + 1, 0], totals[i + 1, 1] = value, first + width
            totals[i + 1, 2] = free + width - nominal[member]
        terms[row], known = totals[size, 0], size


@kernel(inline=True)
def _follows(layout: _Layout, member: int, other: int) -> bool:
    """Order categories by their turn, and leave the others as given, to share their prefix."""
    return layout.nominal[other] and layout.turns[member] > layout.turns[other]


@kernel(inline=True)
def _extend_factor(
    covariance: np.ndarray, places: np.ndarray, i: int, diagonal: int, factor: np.ndarray
) -> float:
    """Fill row `i` of a factor whose first `diagonal` terms are orthogonal; return its pivot."""
    pivot = covariance[places[i], places[i]]
    for j in range(i if i >= diagonal else 0):
        entry = covariance[places[i], places[j]]
        for k in range(j if j >= diagonal else 0):
            entry -= factor[i, k] * factor[j, k]
        factor[i, j] = entry / factor[j, j]
        pivot -= factor[i, j] ** 2
    factor[i, i] = math.sqrt(pivot)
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
