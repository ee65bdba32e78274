"""The parent sets of one-hot columns and percentages, under the default score."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from mcmcdag.cache.cache import ScoreCache
from mcmcdag.data.dataset import Dataset
from mcmcdag.graph.constraints import Constraints

_ORDERED_SIZES = range(6, 61)


def with_one_hot_order(constraints: Constraints, dataset: Dataset) -> Constraints:
    """Retain every edge inside each large one-hot set, unless other constraints could conflict.

    Every member depends on all the others, in any order. Left free, the chains wander among those
    orders without converging, and other variables stand in for members. A small set stays free,
    since a fixed order favours edges that point out of the set.
    """
    if constraints.usual_limit is not None:
        return constraints
    levels = dict(zip(dataset.names, dataset.levels, strict=True))
    constrained = {*constraints.limits, *constraints.names}
    retain = list(constraints.retain)
    for members in dataset.audit.sets:
        one_hot = all(len(levels[name]) == 2 for name in members)
        if one_hot and len(members) in _ORDERED_SIZES and constrained.isdisjoint(members):
            edges = list(combinations(sorted(members), 2))
            if not any(constraints.objection(*edge) for edge in edges):
                retain += edges
    return replace(constraints, retain=tuple(sorted(retain)))


def without_idle_parents(cache: ScoreCache, dataset: Dataset) -> ScoreCache:
    """Drop the families that give further parents to a member which the rest of its set fixes.

    Such a parent has nothing left to explain but rounding, and the misfit of ranks to a sum.
    """
    children, parents = cache.families.children, cache.families.parents
    idle = np.zeros(len(children), bool)
    for members in dataset.audit.sets:
        retained = any(
            v in members and u not in members for u, v in cache.record.constraints.retain
        )
        if not retained and _sum_is_fixed(members, dataset):
            # The last entry serves the padding of `parents`.
            inside = np.append(np.isin(cache.nodes, members), False)
            fixed = inside[children] & (inside[parents].sum(axis=1) == len(members) - 1)
            idle |= fixed & ((parents >= 0).sum(axis=1) >= len(members))
    return cache.select(np.flatnonzero(~idle)) if idle.any() else cache


def _sum_is_fixed(members: tuple[str, ...], dataset: Dataset) -> bool:
    """Tell shares and whole one-hot sets from those with a level left out."""
    places = [dataset.names.index(name) for name in members]
    if any(len(dataset.levels[at]) != 2 for at in places):
        return True
    marked = np.any([dataset.columns[at] for at in places], axis=0)
    if dataset.blank is not None:
        marked |= dataset.blank[places].any(axis=0)
    return bool(marked.all())
