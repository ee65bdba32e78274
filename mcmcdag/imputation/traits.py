"""Imputing a trait that whole groups lack, once for each, in the table with a row a group.

Row by row it would come to vary within its groups. The intercepts would also have absorbed all that
its links could say of it, which only the groups' means still show.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mcmcdag.data.dataset import Dataset
from mcmcdag.models.flexible.between import between_groups
from mcmcdag.models.flexible.groups import find_traits
from mcmcdag.models.flexible.reading import with_forms


def blank_traits(data: Dataset) -> np.ndarray:
    """Mark the traits that have blanks, which then fill whole groups."""
    if data.blank is None or data.groups is None:
        return np.zeros(len(data.names), bool)
    return np.array([name in data.known_traits for name in data.names]) & data.blank.any(axis=1)


def impute_by_group(
    data: Dataset, impute: Callable[[Dataset, np.ndarray | None], Dataset]
) -> Dataset:
    """Impute the columns that vary, and then the traits given the means of those.

    `impute` must always make equally many imputations. With the table of groups, it is also given
    the column of `data` behind each of that table's own.
    """
    assert data.blank is not None and data.groups is not None
    traits = blank_traits(data)
    varying = data.blank & ~traits[:, None]
    rows = impute(replace(data, blank=varying if varying.any() else None), None)

    table, owners = between_groups(rows, find_traits(rows))
    firsts = np.unique(data.groups, return_index=True)[1]
    blank = (data.blank[:, firsts] & traits[:, None])[owners]
    groups = impute(replace(table, blank=blank, imputations=(), understated=()), owners)

    count = len(groups.imputations[0])
    fills = list(rows.imputations or (np.empty((count, 0), own.dtype) for own in data.columns))
    for at in np.flatnonzero(traits).tolist():
        fills[at] = groups.imputed(int(np.searchsorted(owners, at)), data.groups[data.blank[at]])
    imputed = replace(data, understated=rows.understated)
    return with_forms(imputed.with_imputations(list(zip(*fills, strict=True))))
