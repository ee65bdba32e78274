"""Finding the blanks that are better skipped than imputed, such as the death dates of the living.

Where a column is never shown for some kind of row, nothing says what it would hold there. Its
imputed values then wander, and the graph with them. Skipping such cells has one risk: a value that
exists unseen may be what links two other columns in those rows. So a column is still imputed if its
blank rows show such a link. Many columns that are blank together are also dear to draw. They are
skipped if they are tied so loosely to the rest that they could pass on no link at all.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from mcmcdag.data.audit import BY_GROUP, SKIPPED, Audit, listed
from mcmcdag.data.blank_sets import blank_together
from mcmcdag.data.blanks import MOSTLY_BLANK, imputed_note
from mcmcdag.data.dataset import Dataset
from mcmcdag.models.flexible.blocks import RIDGE, Block, block_starts, moments
from mcmcdag.models.flexible.evidence import (
    coefficient_cost,
    column_sums,
    effective_rows,
    normal_gain,
)
from mcmcdag.models.flexible.predictors import Predictors
from mcmcdag.models.flexible.reading import encode_table

# Columns are blank together if their blanks are correlated so closely.
_TOGETHER = 0.95
# Imputing is no trouble until their blanks add up to this share of the rows.
_LEAST_SHARE, _FEWEST_CASES = 0.2, 30
# A value rules a column out if it is shown there so much less often than elsewhere. Such values
# must account for this share of its blanks.
_RULED_OUT, _ACCOUNTED = 0.05, 0.75
# A column that is blank in this share of some rows holds little but invented values there.
_INVENTED = 0.9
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
        if room and _may_skip(data, blocks, members, rows):
            absent[members], room = rows, room - 1
    if not absent.any():
        return data
    return replace(data, absent=absent, audit=_audited(data.audit, data.blank, absent))


def _audited(audit: Audit, blank: np.ndarray, absent: np.ndarray) -> Audit:
    skipped = np.count_nonzero(absent, axis=1) > 0
    of_imputing = (MOSTLY_BLANK, BY_GROUP)
    variables = tuple(
        replace(variable, notes=(SKIPPED, *(n for n in variable.notes if n not in of_imputing)))
        if own
        else variable
        for variable, own in zip(audit.variables, skipped, strict=True)
    )
    names = listed(variable.name for variable in variables if variable.skips_blanks)
    notes = [note for note in audit.notes if note != imputed_note(blank)]
    notes.append(f"Blanks that do not apply, or could tell nothing, are skipped: {names}.")
    if blank[~skipped].any():
        notes.append(imputed_note(blank[~skipped]).replace("Blank", "Other blank"))
    return replace(audit, variables=variables, notes=tuple(notes))


def _may_skip(
    data: Dataset, blocks: Sequence[Block], members: np.ndarray, rows: np.ndarray
) -> bool:
    """Say whether the blank `rows` of the `members` are worth skipping, and safe to skip."""
    assert data.blank is not None
    if min(data.cases(rows), data.cases(~rows)) < _FEWEST_CASES:
        return False
    others = compress(zip(blocks, ~data.blank, strict=True), ~members)
    ruled_out = any(_rules_out(block, seen, rows) for block, seen in others)
    if not ruled_out and members.sum() == 1:
        return False
    neighbours, share = _neighbours(data, members, rows)
    at_stake = rows
    if ruled_out:
        # A link among imputed values is no evidence.
        neighbours = neighbours[data.blank[neighbours][:, rows].mean(axis=1) < _INVENTED]
        at_stake = rows & ~data.blank[neighbours].any(axis=0)
        near = [blocks[at] for at in neighbours]
        share = _share_passed_on(near, list(compress(blocks, members)), ~rows, at_stake)
    counted = effective_rows(data.cases())
    gain = normal_gain(np.array(share), counted * data.cases(at_stake) / data.cases())
    return bool(gain < coefficient_cost(counted))


def _rules_out(block: Block, seen: np.ndarray, rows: np.ndarray) -> bool:
    """Say whether, where `block` is `seen`, most blank `rows` have values that the others lack."""
    counts, shown = (
        np.bincount(block.codes, block.weighted(own), len(block.counts))
        for own in (seen, seen & ~rows)
    )
    blank = counts - shown
    ruling = (counts >= _FEWEST_CASES) & (shown * counts.sum() < _RULED_OUT * counts * shown.sum())
    return bool(blank[ruling].sum() >= max(_ACCOUNTED * blank.sum(), 1))


def _neighbours(data: Dataset, members: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, float]:
    """Find the columns that predict the `members` where they show, and the most they explain."""
    assert data.blank is not None
    shown = encode_table(data.take(np.flatnonzero(~rows)))[0]
    predictors = Predictors(shown)
    others = ~members & (data.blank[:, ~rows].mean(axis=1) < _INVENTED)
    chosen, share = list[int](), 0.0
    for term in np.flatnonzero(members[predictors.owners]).tolist():
        if own := predictors.select(term, others[predictors.owners]):
            chosen += own
            share = max(share, shown[0].variance(predictors.predict(term, own)))
    return np.unique(predictors.owners[chosen]), share


def _share_passed_on(
    neighbours: Sequence[Block], members: Sequence[Block], shown: np.ndarray, blank: np.ndarray
) -> float:
    """Return the strongest link in the `blank` rows that `members` account for where `shown`."""
    if len(neighbours) < 2:
        return 0.0
    starts = block_starts(neighbours)
    given = moments([*neighbours, *members], np.flatnonzero(shown)).covariance()
    passed_on = _partial(given[: starts[-1], : starts[-1]], starts) - _partial(given, starts)
    left = _partial(moments(neighbours, np.flatnonzero(blank)).covariance(), starts)
    shares = np.minimum(column_sums(passed_on**2, starts), column_sums(left**2, starts))
    np.fill_diagonal(shares, 0)
    return float(shares.max())


def _partial(covariance: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return partial correlations among the first columns, whose terms begin at `starts`.

    Each column is scaled as a whole, since its own terms may be collinear.
    """
    precision = np.linalg.inv(covariance + RIDGE * np.eye(len(covariance)))
    scaling = np.zeros((starts[-1], len(precision)))
    for own in map(slice, starts[:-1], starts[1:]):
        values, vectors = np.linalg.eigh(precision[own, own])
        scaling[own, own] = vectors / np.sqrt(values) @ vectors.T
    return -scaling @ precision @ scaling.T
