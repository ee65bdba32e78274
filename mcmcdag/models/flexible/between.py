"""The table with a row a group, which alone can show the links of traits."""

from dataclasses import replace

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import CONTINUOUS
from mcmcdag.models.flexible.blocks import (
    block_starts,
    categories,
    definite_covariance,
    encode,
    moments,
    ranked,
)
from mcmcdag.models.flexible.evidence import column_sums, effective_rows
from mcmcdag.models.flexible.groups import Grouping, levels_by_size, within_groups

# A category that varies is seen through the shares of at most this many of its levels.
_MOST_SHARES = 4
# The log likelihood, beyond what chance gives, that shows a link within groups.
_LINKED = 5.0
_MOST_SWEEPS, _TOLERANCE = 200, 1e-10


def between_groups(data: Dataset, traits: np.ndarray) -> tuple[Dataset, np.ndarray]:
    """Return a table with a row a group, and the column of `data` behind each of its own.

    A trait is itself. An ordered column is the mean of its normal scores, and a category the shares
    of its levels. The other columns must have their forms.
    """
    grouping, columns, owners = Grouping(data), [], []
    for at, (column, form) in enumerate(zip(data.columns, data.forms, strict=True)):
        block = categories(np.array(form.places)[column] if form.places else column, data.weights)
        if traits[at]:
            distinct, codes = np.unique(column, return_inverse=True)
            own = [distinct[grouping.modes(codes)]]
        elif form.is_ordered or len(block.counts) < 2:
            own = list(grouping.means(ranked(block, 1).values()))
        else:
            levels = levels_by_size(block, grouping)[::-1][1 : _MOST_SHARES + 1]
            own = list(grouping.means(block.codes == levels[:, None]))
        # Equal means must stay tied, in whatever order their rows were added.
        columns += own if traits[at] else [means.round(9) for means in own]
        owners += [at] * len(own)
    table = replace(
        data,
        names=tuple(data.names[at] for at in owners),
        kinds=tuple(data.kinds[at] if traits[at] else CONTINUOUS for at in owners),
        levels=tuple(data.levels[at] if traits[at] else () for at in owners),
        origins=tuple(
            data.origins[at] if traits[at] and data.levels[at] else "declared" for at in owners
        ),
        columns=tuple(columns),
        audit=replace(data.audit, variables=tuple(data.audit.variables[at] for at in owners)),
        intervened=np.full(len(grouping.sizes), -1),
        weights=None,
        groups=None,
        forms=(),
    )
    return table, np.array(owners)


def within_links(data: Dataset, traits: np.ndarray) -> np.ndarray:
    """Say which columns that vary are related within groups, given all the others."""
    links, varying = np.eye(len(traits), dtype=bool), np.flatnonzero(~traits)
    if len(varying) < 2:
        return links
    plain = [encode(data.columns[at], data.forms[at], data.weights) for at in varying]
    blocks, _, share = within_groups(data, plain)
    covariance = definite_covariance(blocks, moments(blocks), np.zeros(len(blocks)))
    rows = effective_rows(share * data.cases())
    precision = np.linalg.inv(covariance + np.eye(len(covariance)) * len(covariance) / rows)
    partial = np.square(precision) / np.outer(precision.diagonal(), precision.diagonal())
    gains = column_sums(rows * partial - 1, block_starts(blocks)) / 2
    links[np.ix_(varying, varying)] |= gains > _LINKED
    return links


def without_confounding(
    covariance: np.ndarray, of_traits: np.ndarray, links: np.ndarray, groups: int, given: bool
) -> np.ndarray:
    """Leave the means of columns that vary with only the `links` that they have within groups.

    Correlated intercepts join any two such means. A graph has no edge for that, and would explain
    it by false links with the traits. Each term also gets the noise of one group, which bounds
    what a coincidence among a few groups can gain. With `given`, the means lose what the traits
    explain, and are then unrelated to them.
    """
    covariance = covariance + np.eye(len(covariance)) / groups
    means = np.ix_(~of_traits, ~of_traits)
    across = covariance[np.ix_(of_traits, ~of_traits)]
    explained = across.T @ np.linalg.solve(covariance[np.ix_(of_traits, of_traits)], across)
    covariance[means] = select_covariance(covariance[means] - explained, links[means])
    if given:
        covariance[of_traits[:, None] != of_traits] = 0
    else:
        covariance[means] += explained
    return covariance


def select_covariance(covariance: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return the covariance that agrees on the `links`, and has a precision of 0 elsewhere.

    This is Dempster's covariance selection, by one regression a row until nothing moves.
    """
    fitted, others = covariance.copy(), links & ~np.eye(len(links), dtype=bool)
    for _ in range(_MOST_SWEEPS):
        before = fitted.copy()
        for at, linked in enumerate(others):
            slopes = np.linalg.solve(fitted[np.ix_(linked, linked)], covariance[at, linked])
            fitted[at] = fitted[:, at] = slopes @ fitted[linked]
            fitted[at, at] = covariance[at, at]
        if np.abs(fitted - before).max(initial=0) < _TOLERANCE:
            break
    return fitted
