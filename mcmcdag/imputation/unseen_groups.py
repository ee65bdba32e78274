"""Moving the imputed values of an ordered column in the groups that show none of it.

Draws within a group keep its mean near the first guess. Such means would lie too close together,
and know nothing of the other columns. So each is drawn anew, by a regression on the other means of
its group, and the group's values move with it.
"""

import math
from dataclasses import replace

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.models.flexible.between import between_groups
from mcmcdag.models.flexible.blocks import categories, encode, ranked
from mcmcdag.models.flexible.groups import find_traits

# The mean of a smaller group is mostly noise, which the draws within it supply.
_FEWEST_ROWS = 3
# The regression has no more predictors than this, and one for so many groups.
_MOST_PREDICTORS, _GROUPS_A_PREDICTOR = 10, 5
# What a sure predictor gains in log likelihood, beyond its price and that of choosing it.
_SURE_GAIN = 2.0


def with_drawn_means(
    data: Dataset, generator: np.random.Generator, weak_links: bool = True
) -> Dataset:
    """Return a completed table with new means for the groups that lack a column.

    Without `weak_links`, the regression has only the predictors that the other groups make sure.
    """
    if data.blank is None or data.groups is None:
        return data
    sizes = np.bincount(data.groups)
    unseen = np.array([np.bincount(data.groups, own) == sizes for own in data.blank])
    ordered = np.array([form.is_ordered for form in data.forms])
    predictable = ordered & ((~unseen).sum(axis=1) >= _GROUPS_A_PREDICTOR)
    moved = unseen & (sizes >= _FEWEST_ROWS) & predictable[:, None]
    if not moved.any():
        return data
    traits = find_traits(data)
    terms, owners = _terms_by_group(data, traits)
    columns = list(data.columns)
    for at in np.flatnonzero(moved.any(axis=1) & ~traits).tolist():
        means = terms[np.searchsorted(owners, at)]
        design = _predictors(means, terms[owners != at], ~unseen[at], weak_links)
        drawn = _predicted(means, design, ~unseen[at], generator)
        shifts = np.where(moved[at], drawn - means, 0)
        means += shifts
        rows = np.flatnonzero(moved[at][data.groups])
        columns[at] = _shifted(data, at, rows, shifts[data.groups[rows]])
    return replace(data, columns=tuple(columns))


def _terms_by_group(data: Dataset, traits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and the traits as numbers, term by group, and the column behind each."""
    table, owners = between_groups(data, traits)
    terms = []
    for owner, column in zip(owners, table.columns, strict=True):
        if not traits[owner]:
            terms.append(column[None])
        else:
            block = categories(column)
            terms.append((block if data.levels[owner] else ranked(block, 1)).values())
    return np.vstack(terms), np.repeat(owners, [len(own) for own in terms])


def _predictors(
    means: np.ndarray, others: np.ndarray, seen: np.ndarray, weak_links: bool
) -> np.ndarray:
    """Choose among `others`, one at a time by what each adds. Return them scaled, under a 1."""
    count = int(seen.sum())
    others = others - others[:, seen].mean(axis=1, keepdims=True)
    others /= others[:, seen].std(axis=1, keepdims=True).clip(1e-6)
    left, rest = means[seen] - means[seen].mean(), others[:, seen]

    def gains() -> np.ndarray:
        # What is left of a predictor counts for little once the chosen ones all but span it.
        shares = np.square(rest @ left) / (np.square(rest).sum(axis=1) + 1) / (left @ left + 1e-12)
        return -count * np.log1p(-shares) / 2

    cost = math.log(count) / 2 + math.log(max(len(others), 1)) + _SURE_GAIN
    # Leaving out one that is sure alone would make it seem linked to those that stand in for it.
    costs = np.where(weak_links | (gains() > cost), 0, cost)
    chosen: list[int] = []
    for _ in range(min(count // _GROUPS_A_PREDICTOR, _MOST_PREDICTORS, len(others))):
        margins = gains() - costs
        best = int(margins.argmax())
        if margins[best] < 1e-9:
            break
        chosen.append(best)
        axis = rest[best] / np.linalg.norm(rest[best])
        left, rest = left - axis * (axis @ left), rest - np.outer(rest @ axis, axis)
    return np.vstack([np.ones(len(means)), others[chosen]])


def _predicted(
    means: np.ndarray, design: np.ndarray, seen: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Draw every group's mean from a regression that is fitted to those that are `seen`."""
    count, centre = np.count_nonzero(seen), means[seen].mean()
    known = means[seen] - centre
    # A prior that is worth one group keeps collinear predictors apart.
    root = np.linalg.cholesky(design[:, seen] @ design[:, seen].T + np.eye(len(design)))
    explained = np.linalg.solve(root, design[:, seen] @ known)
    sd = np.sqrt(max(known @ known - explained @ explained, 0) / generator.chisquare(count - 1))
    slopes = np.linalg.solve(root.T, explained + sd * generator.standard_normal(len(root)))
    return centre + slopes @ design + sd * generator.standard_normal(len(means))


def _shifted(data: Dataset, at: int, rows: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Return a column whose `rows` hold the observed values nearest to their shifted scores."""
    assert data.blank is not None
    column = data.columns[at].copy()
    scores = encode(column, data.forms[at], data.weights).term(0)
    donors = np.flatnonzero(~data.blank[at])
    donors = donors[np.argsort(scores[donors])]
    middles = (scores[donors[1:]] + scores[donors[:-1]]) / 2
    column[rows] = column[donors[np.searchsorted(middles, scores[rows] + shifts)]]
    return column
