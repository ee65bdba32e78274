"""The default score, for any mix of columns.

F of a set is the evidence of the joint table of its categories, plus the normal log likelihood of
the terms of its ordered columns given those categories, less the cost of each pair of members.
"""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from mcmcdag.data.dataset import Dataset
from mcmcdag.models.counting import seconds_per_table
from mcmcdag.models.flexible.absent_scorer import AbsentCellsScorer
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
from mcmcdag.models.flexible.normal import Layout, Normal, normal_terms
from mcmcdag.models.flexible.reading import encode_table, with_forms
from mcmcdag.models.scorer import Pool, Score, SetScorer, members_among
from mcmcdag.models.scores.flexible_fit import FlexibleFitter
from mcmcdag.models.spec import ModelSpec

# The matrices of nodes that were set by experiment are kept up to this size, and else remade.
_MOST_KEPT_CELLS = 1 << 24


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
        terms, keys, ordered = normal_terms(normal, self._layout, sets, every=False)
        if not self._tables:
            return terms
        # Many sets have the same categories, whose part is found once.
        which, distinct = pd.factorize(keys)
        examples, given = np.empty(len(distinct), np.int64), np.zeros(len(distinct), bool)
        examples[which], given[which[ordered]] = np.arange(len(sets)), True
        categories = members_among(sets.take(examples, axis=0), self.nominal)
        alone = np.zeros(len(distinct))
        alone[given] = normal_terms(normal, self._layout, categories[given], every=True).values
        terms -= np.where(ordered, alone[which], 0)
        return terms + self._tables.terms(self._table_places[categories], used)[which]

    def merged(self, scorers: Sequence[Self], pool: Pool) -> Self | None:
        """Return a scorer that takes all `scorers` in one pass, if their columns are alike."""
        alike = all(
            np.array_equal(each.widths, self.widths) and np.array_equal(each.nominal, self.nominal)
            for each in scorers
        )
        if not (alike and self.sharing.all()):
            return None
        merged = copy.copy(self)
        if not self.nominal.all():
            merged._normals = {-1: Normal.joined([each._normals[-1] for each in scorers])}
        if self._tables:
            merged._tables = JointTables.joined([each._tables for each in scorers if each._tables])
        return merged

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
        costs = link_costs(blocks, covariance, rows)
        if data.groups is not None and not role.pooled:
            costs += clustering_costs(shares, rows, design_effects(data, blocks))
        self._layout, self._costs = Layout.of(self.widths, self.nominal), costs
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

    def _normal_without(self, child: int) -> Normal:
        """Leave out the rows in which `child` was set."""
        sums = self._total.without(moments(self._blocks, np.flatnonzero(self._intervened == child)))
        return self._normal(definite_covariance(self._blocks, sums, self._lacking), sums.rows)

    def _normal(self, covariance: np.ndarray, rows: float) -> Normal:
        crowding = self.row_weight * crowding_costs(len(covariance), self._share * rows)
        return Normal.of(covariance, self._costs, crowding, self.row_weight * rows)


def _scorer(data: Dataset, model: ModelSpec) -> SetScorer:
    if data.absent is not None:
        return AbsentCellsScorer(with_forms(data), lambda table: _scorer(table, model))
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
