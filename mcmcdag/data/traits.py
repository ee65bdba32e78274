"""Traits: the columns that are constant within groups, such as a farm's altitude."""

import numpy as np

from mcmcdag.data.column import Column

# A trait may have a slip, or a rare change, in this share of the groups and of its variance.
_CHANGING_SHARE = 0.1


def commonest_codes(codes: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the commonest code in each group, or of several the one that comes first.

    The groups are numbered from 0 without gaps.
    """
    width = int(codes.max()) + 1
    cells, firsts, places = np.unique(
        groups * width + codes, return_index=True, return_inverse=True
    )
    order = np.lexsort([-firsts, np.bincount(places, weights), cells // width])
    lasts = np.searchsorted(cells // width, np.arange(groups.max() + 1), "right") - 1
    return cells[order[lasts]] % width


def is_trait(codes: np.ndarray, groups: np.ndarray, weights: np.ndarray, shown: float = 1) -> bool:
    """Say whether a column is constant within groups, but for a few slips.

    Where only the share `shown` of the groups' rows is given, fewer changes can be seen.
    """
    odd = codes != commonest_codes(codes, groups, weights)[groups]
    # Rescaled weights may sum to a hair over a single case.
    several = np.bincount(groups, weights) > 1 + 1e-9
    if len(np.unique(groups[odd])) > _CHANGING_SHARE * shown * np.count_nonzero(several):
        return False
    # A rare finding is absent from whole groups too, but hardly ever fills one.
    seen = np.bincount(codes, weights * several[groups])
    return bool(weights[odd].sum() <= _CHANGING_SHARE * (seen.sum() - seen.max()))


def fill_from_groups(column: Column, groups: np.ndarray, counts: np.ndarray) -> bool:
    """If a column with blanks is otherwise a trait, fill those from their group.

    Returns whether it is such a column. A group without any value keeps its blanks.
    """
    blank = column.blank
    if not blank.any():
        return False
    distinct, codes = np.unique(column.values[~blank], return_inverse=True)
    shown, own = np.unique(groups[~blank], return_inverse=True)
    cases = counts[~blank]
    repeated = codes[np.bincount(own, cases)[own] > 1]
    share = cases.sum() / np.bincount(groups, counts)[shown].sum()
    # A rare finding may happen to lie only in rows that have no other to agree with.
    if len(np.unique(repeated)) == 1 or not is_trait(codes, own, cases, share):
        return False
    of_group = np.full(groups.max() + 1, column.values[blank][0])
    of_group[shown] = distinct[commonest_codes(codes, own, cases)]
    column.values = np.where(blank, of_group[groups], column.values)
    if filled := np.count_nonzero(blank & ~column.blank):
        column.notes.append(
            f"constant within groups, so {filled:,} blanks took their group's value"
        )
    return True
