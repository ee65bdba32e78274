"""A quick search for one good graph of a completed table, to impute its blanks under."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcmcdag.cache.choosing import (
    Scored,
    allowed_sets,
    starting_tables,
    with_joint_pairs,
    with_sets,
)
from mcmcdag.cache.exhaustive import BatchScorer, score_all
from mcmcdag.cache.families import find_families, index_families
from mcmcdag.cache.growth import Growth
from mcmcdag.cache.planning import USUAL_PARENTS
from mcmcdag.data.dataset import Dataset
from mcmcdag.graph.constraints import Constraints, ParentRules
from mcmcdag.imputation.pooled_scores import scorer_for
from mcmcdag.imputation.seen_families import Family
from mcmcdag.models.scores.discrete import DiscreteScorer
from mcmcdag.models.spec import ModelSpec
from mcmcdag.workers import Workers, progress_bar

# The estimated CPU time that growth may spend on scores.
_MOST_SECONDS = 10.0


def good_graph(
    data: Dataset, model: ModelSpec, favoured: Sequence[Family], threads: int | None = None
) -> np.ndarray:
    """Grow sets from single parents, and return the best graph met, as padded rows of parents.

    Each family that is `favoured` counts as having at least its margin.
    """
    rules, own = Constraints.parse("auto").resolve(data.names), scorer_for(data, model)
    if isinstance(own, DiscreteScorer):
        own.always_scored = USUAL_PARENTS
    with Workers(own, threads) as workers, progress_bar(False, "", None) as bar:
        scorer = BatchScorer(own, workers)
        singles = score_all(own, replace(rules, limits=rules.limits.clip(max=1)), workers, bar)
        start = with_joint_pairs(Scored(*singles), scorer, rules)
        start = _with_margins(start, favoured, scorer, rules)
        index = index_families(start.families)
        growth = Growth(starting_tables(start, index, rules, data.names, "koivisto"), scorer)
        growth.find_modes(scorer.seconds + _MOST_SECONDS)
    return growth.best_graph()


def _with_margins(
    start: Scored, favoured: Sequence[Family], scorer: BatchScorer, rules: ParentRules
) -> Scored:
    """Add these families and their parts, and raise each until it beats those by its margin."""
    # For each family, its own set and then those that lack one parent.
    sets = [[f.parents, *itertools.combinations(f.parents, len(f.parents) - 1)] for f in favoured]
    listed = [
        (family.child, each) for family, own in zip(favoured, sets, strict=True) for each in own
    ]
    families, scores = with_sets(start, allowed_sets(rules, listed), scorer)
    index, raised = index_families(families), scores.copy()
    for family, own in zip(favoured, sets, strict=True):
        keys = np.array([np.bitwise_xor.reduce(index.node_keys[[*each]]) for each in own])
        whole, *parts = find_families(index, family.child, keys)
        raised[whole] = np.maximum(scores[whole], scores[parts].max() + family.margin)
    return Scored(families, raised)
