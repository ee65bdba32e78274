"""Finding the blanks that are better skipped than imputed, such as the death dates of the living.

Where a column is never shown for some kind of row, nothing says what it would hold there. Its
imputed values then wander, and the graph with them. The same goes for many columns that are blank
in the same rows. Skipping such cells has one risk: a value that exists unseen may be what links two
other columns in those rows. So a column is still imputed if its blank rows show such a link.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcmcdag.data.audit import SKIPPED, listed
from mcmcdag.data.blanks import MOSTLY_BLANK, blank_together
from mcmcdag.data.dataset import Dataset
from mcmcdag.models.flexible.blocks import RIDGE, Block, block_starts, moments
from mcmcdag.models.flexible.evidence import coefficient_cost, effective_rows, normal_gain
from mcmcdag.models.flexible.predictors import Predictors
from mcmcdag.models.flexible.reading import encode_table

# Columns are blank together if their blanks are correlated so closely.
_TOGETHER = 0.95
# Imputing is no trouble until their blanks add up to this share of the rows.
_LEAST_SHARE, _FEWEST_CASES = 0.2, 30
# A value rules a column out if it is shown there so much less often than elsewhere. Such values
# must account for this share of its blanks.
_RULED_OUT, _ACCOUNTED = 0.05, 0.75
# Each set of columns needs a covariance matrix of its own.
_MOST_CELLS = 1 << 23


def with_absent_cells(data: Dataset) -> Dataset:
    """Mark the cells that the default score skips, in a table that has its imputations."""
    if data.blank is None or not data.forms:
        return data
    labels, absent = blank_together(data.blank, _TOGETHER), np.zeros_like(data.blank)
    cases = np.bincount(labels, [data.cases(own) for own in data.blank])
    heavy = np.flatnonzero(cases >= _LEAST_SHARE * data.cases())
    if not len(heavy):
        return data
    blocks = encode_table(data)[0]
    room = max(_MOST_CELLS // block_starts(blocks)[-1] ** 2, 1)
    for label in heavy[np.argsort(-cases[heavy], kind="stable")]:
        members = labels == label
        rows = data.blank[members].all(axis=0)
        candidate = room and _is_by_design(data, blocks, members, rows)
        if candidate and not _links_others(data, blocks, members, rows):
            absent[members], room = rows, room - 1
    if not absent.any():
        return data
    variables = tuple(
        replace(variable, notes=(SKIPPED, *(n for n in variable.notes if n != MOSTLY_BLANK)))
        if own.any()
        else variable
        for variable, own in zip(data.audit.variables, absent, strict=True)
    )
    names = listed(variable.name for variable in variables if variable.skips_blanks)
    note = f"Blanks that are there by design are skipped, and not imputed: {names}."
    audit = replace(data.audit, variables=variables, notes=(*data.audit.notes, note))
    return replace(data, absent=absent, audit=audit)


def _is_by_design(
    data: Dataset, blocks: Sequence[Block], members: np.ndarray, rows: np.ndarray
) -> bool:
    """Say whether columns are blank together, or wherever another column has certain values."""
    blank, shown = data.cases(rows), data.cases(~rows)
    if min(blank, shown) < _FEWEST_CASES:
        return False
    if members.sum() > 1:
        return True
    for at in np.flatnonzero(~members):
        codes, counts = blocks[at].codes, blocks[at].counts
        seen = np.bincount(codes, blocks[at].weighted(~rows), len(counts))
        ruling = (counts >= _FEWEST_CASES) & (seen <= _RULED_OUT * counts * shown / data.cases())
        if (counts - seen)[ruling].sum() >= _ACCOUNTED * blank:
            return True
    return False


def _links_others(
    data: Dataset, blocks: Sequence[Block], members: np.ndarray, rows: np.ndarray
) -> bool:
    """Say whether the blank `rows` have a link that the `members` account for where they show."""
    predictors = Predictors(encode_table(data.take(np.flatnonzero(~rows)))[0])
    inside = members[predictors.owners]
    chosen = [term for own in np.flatnonzero(inside) for term in predictors.select(own, ~inside)]
    neighbours = np.unique(predictors.owners[chosen])
    if len(neighbours) < 2:
        return False
    near = [blocks[at] for at in [*neighbours, *np.flatnonzero(members)]]
    owners = np.repeat(neighbours, [blocks[at].width for at in neighbours])
    outside = slice(len(owners))
    shown, blank = (moments(near, np.flatnonzero(own)).covariance() for own in (~rows, rows))
    passed_on = _partial(shown[outside, outside]) - _partial(shown)[outside, outside]
    shares = np.minimum(passed_on**2, _partial(blank[outside, outside]) ** 2)
    counted = effective_rows(data.cases())
    gain = normal_gain(shares[owners[:, None] != owners], counted * data.cases(rows) / data.cases())
    return bool(gain.max() > coefficient_cost(counted))


def _partial(covariance: np.ndarray) -> np.ndarray:
    """Return the partial correlations of terms, of which some may be constant or collinear."""
    precision = np.linalg.inv(covariance + RIDGE * np.eye(len(covariance)))
    return -precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
