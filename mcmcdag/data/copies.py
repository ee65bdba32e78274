"""Finding rows that are copies of another, and not equal to it by chance.

Rows of categories, or of rounded measurements, often agree by chance. But then still more rows
agree in all their measurements but one. Copies have no such near misses.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mcmcdag.data.column import Column
from mcmcdag.data.ties import joint_codes, row_codes, tied_pairs, tied_pairs_without_each
from mcmcdag.data.unfit import MOST_WHOLE_LEVELS

# Repeated rows must be this many times as common as chance would make them.
_MARGIN = 20
# Two measurements whose ranks correlate more than this are as good as one.
_SAME_MEASUREMENT = 0.95
_MOST_MEASUREMENTS = 30


def find_copies(
    columns: Sequence[Column], labels: Sequence[np.ndarray], groups: np.ndarray | None
) -> np.ndarray:
    """Return which rows copy an earlier one, in all the `columns`, the `labels` and the group."""
    none = np.zeros(len(columns[0].values), bool)
    numeric = [column.values for column in columns if not column.kind.has_levels]
    if len(numeric) < 2 or any(_never_repeats(values) for values in numeric[:3]):
        return none
    cells = [*(column.values for column in columns), *labels, *([] if groups is None else [groups])]
    rows = row_codes([pd.factorize(values, use_na_sentinel=False)[0] for values in cells])
    _, firsts, repeats = np.unique(rows, return_index=True, return_counts=True)
    if len(firsts) == len(rows):
        return none
    # The rows of one group agree in its traits as a matter of course.
    ranks = _measurements([v[firsts] for v in numeric if groups is None or _varies(v, groups)])
    if len(ranks) < 2:
        return none
    # Rows pile up at zero, at the limits of an instrument, and where cells are blank.
    telling = sum((rank > 1) & (rank < rank.max()) for rank in ranks) >= 2
    repeated = int(np.count_nonzero(repeats[telling] > 1))
    if not repeated or _chance_explains([rank[telling] for rank in ranks], repeated):
        return none
    copies = (repeats <= repeats[telling].max())[rows]
    copies[firsts] = False
    return copies


def _never_repeats(values: np.ndarray) -> bool:
    return len(pd.unique(values)) == len(values)


def _varies(values: np.ndarray, groups: np.ndarray) -> bool:
    return bool((pd.Series(values).groupby(groups).nunique() > 1).any())


def _measurements(columns: list[np.ndarray]) -> list[np.ndarray]:
    """Return the ranks of the finest columns that differ from each other. A blank has rank 0."""
    ranks = [pd.factorize(values, sort=True)[0] + 1 for values in columns]
    ranks = [rank for rank in ranks if rank.max() > MOST_WHOLE_LEVELS]
    kept: list[np.ndarray] = []
    for rank in sorted(ranks, key=lambda rank: (tied_pairs([rank]), rank.max())):
        if all(abs(np.corrcoef(rank, other)[0, 1]) < _SAME_MEASUREMENT for other in kept):
            kept.append(rank)
        if len(kept) == _MOST_MEASUREMENTS:
            break
    return kept


def _chance_explains(ranks: list[np.ndarray], repeated: int) -> bool:
    """Tell whether chance could repeat so many of the distinct rows that have these `ranks`."""
    rows = len(ranks[0])
    if rows <= MOST_WHOLE_LEVELS:
        return True
    near_misses = max(tied_pairs_without_each(ranks))
    if _MARGIN * tied_pairs(ranks) > repeated or 4 * near_misses > repeated:
        return True
    # A total adds nothing to its parts, so only the columns that tell the rows apart count.
    codes, pairs = np.zeros(rows, np.int64), math.comb(rows, 2)
    left, expected = list(ranks), 0.0
    while left and pairs:
        best = left.pop(int(np.argmin([tied_pairs([codes, rank]) for rank in left])))
        expected = pairs * tied_pairs([best]) / math.comb(rows, 2)
        codes = joint_codes(codes, best)
        pairs = tied_pairs([codes])
        # Ties that were expected, and are not among the distinct rows, are the repeats.
        if expected - pairs > 4 * math.sqrt(expected) and _MARGIN * (expected - pairs) > repeated:
            return True
    return _MARGIN * expected > repeated
