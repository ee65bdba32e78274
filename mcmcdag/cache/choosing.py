"""From the parent sets that were scored outright to those that hold the posterior's mass."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcmcdag.cache.exhaustive import BatchScorer
from mcmcdag.cache.families import Families, stack_families
from mcmcdag.cache.growth import Growth
from mcmcdag.cache.node_sets import WIDE, NodeRules, NodeSets, set_keys, variable_keys
from mcmcdag.cache.pairs import joint_merit, screen_pairs
from mcmcdag.cache.priors import Prior, prior_terms
from mcmcdag.cache.subsets import subsets, with_members
from mcmcdag.graph.constraints import ParentRules
from mcmcdag.imputation.pooled_scores import PooledScorer

# No set is grown past this many optional parents.
MOST_GROWN_PARENTS = 40
# The estimated CPU time that each of the two stages of growth may spend on scores.
_MOST_SECONDS = 300.0
# A check of the limits may spend half of what the scores cost, within these bounds.
_CHECK_SECONDS = (2.0, 60.0)
# Of a node's scored sets, the search starts with this many, and its first orders with fewer.
_STARTING_SETS, _FIRST_BEST, _GROUPS = 1000, 20, 8


class Scored(NamedTuple):
    """Parent sets with their scores, which are NaN where a fit failed."""

    families: Families
    scores: np.ndarray

    def of(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """Return one node's sets and scores."""
        rows = slice(*self.families.offsets[node : node + 2])
        return self.families.parents[rows], self.scores[rows]


class Choice(NamedTuple):
    """What growth found.

    Attributes
    ----------
    scored : Scored
        Each node's sets from the start, and then the grown ones that are worth keeping.
    negligible : numpy.ndarray
        Boolean: the sets in which the pilot chains found next to no mass.
    unfinished : numpy.ndarray
        Boolean: the nodes that need more sets, or larger ones, than could be kept.
    supported : numpy.ndarray
        How many parents the data support for each node, within the limits.
    parent_shares : numpy.ndarray
        Child by parent, a rough probability of each edge.
    """

    scored: Scored
    negligible: np.ndarray
    unfinished: np.ndarray
    supported: np.ndarray
    parent_shares: np.ndarray


def grow_sets(
    start: Scored,
    scorer: BatchScorer,
    rules: ParentRules,
    nodes: tuple[str, ...],
    prior: Prior,
    bar: Any,
) -> Choice:
    """Add the parent sets that hold the mass. `bar` counts up to 1."""
    tables = _starting_tables(start, rules, nodes, prior)
    growth = Growth(tables, scorer)
    growth.find_modes(scorer.seconds + _MOST_SECONDS)
    bar.update(0.25)
    growth.cover_mass(scorer.seconds + _MOST_SECONDS, lambda share: bar.update(0.75 * share))
    pooled = isinstance(scorer.scorer, PooledScorer)
    keys, parents, scores, negligible = variable_keys(len(nodes)), [], [], []
    for node, table in enumerate(tables):
        own, own_scores = start.of(node)
        own_keys, kept = pd.Index(set_keys(keys, own)), growth.kept(node, pooled)
        # Failures are passed on, so that the audit can count them.
        more = np.union1d(kept, np.flatnonzero(np.isnan(table.scores)))
        more = more[~pd.Index(table.keys[more]).isin(own_keys)]
        parents.append([own, table.parents[more]])
        scores += [own_scores, table.scores[more]]
        negligible += [~own_keys.isin(table.keys[kept]), np.zeros(len(more), bool)]
    supported = growth.supported_parents()
    capped = np.array([table.rules.limit for table in tables])
    possible = rules.room + rules.required.sum(axis=0)
    return Choice(
        Scored(_joined(parents), np.concatenate(scores)),
        np.concatenate(negligible),
        growth.unfinished() | ((supported >= capped) & (capped < possible)),
        supported,
        np.array([growth.parent_shares(node) for node in range(len(nodes))]),
    )


def supported_parents(
    start: Scored,
    scorer: BatchScorer,
    rules: ParentRules,
    nodes: tuple[str, ...],
    prior: Prior,
) -> np.ndarray:
    """Search for good graphs with every limit but 0 lifted, and count each node's parents there."""
    lifted = replace(rules, limits=np.where(rules.limits > 0, len(nodes) - 1, 0))
    growth = Growth(_starting_tables(start, lifted, nodes, prior), scorer)
    size = min(start.families.parents.shape[1], len(nodes) - 1)
    counts = np.diff(start.families.offsets).tolist()
    spent = sum(each * scorer.scorer.seconds_per_family(v, size) for v, each in enumerate(counts))
    growth.find_modes(float(np.clip(spent / 2, *_CHECK_SECONDS)))
    return growth.supported_parents()


def with_sets(start: Scored, more: list[np.ndarray], scorer: BatchScorer) -> Scored:
    """Put after each node's sets those of its `more` that are new, and score them."""
    keys, new = variable_keys(len(more)), []
    for node, rows in enumerate(more):
        if len(rows):
            rows = rows[~pd.Index(set_keys(keys, rows)).isin(set_keys(keys, start.of(node)[0]))]
        new.append(rows)
    parents, scores = [], []
    for node, scored in enumerate(scorer.score(list(enumerate(new)))):
        own, own_scores = start.of(node)
        parents.append([own, new[node]])
        scores += [own_scores, scored]
    return Scored(_joined(parents), np.concatenate(scores))


def with_joint_pairs(start: Scored, scorer: BatchScorer, rules: ParentRules) -> Scored:
    """Add pairs of parents that matter only together, for nodes with only single parents yet."""
    count = len(rules.limits)
    gains, limits = np.zeros((count, count)), rules.limits.copy()
    for node, required in enumerate(rules.required.sum(axis=0)):
        parents, scores = start.of(node)
        options = np.flatnonzero(rules.optional[:, node])
        if (parents[:, required + 1 :] >= 0).any() or len(scores) == 1:
            limits[node] = required
        else:
            gains[options, node] = scores[1:] - scores[0]
    pairs = screen_pairs(scorer.scorer, replace(rules, limits=limits), gains, scorer.workers)
    return with_sets(start, [_with_required(rules, *each) for each in enumerate(pairs)], scorer)


def combinations(rules: ParentRules, node: int, options: np.ndarray, most: int) -> np.ndarray:
    """List the node's parent sets with up to `most` of `options`."""
    most = min(most, len(options))
    return _with_required(rules, node, subsets(np.sort(options), most, max(most, 1)))


def neighbouring_sets(rules: ParentRules, node: int, sets: np.ndarray) -> np.ndarray:
    """List the node's allowed sets that have one parent more or fewer than one of `sets`."""
    members = np.zeros((len(sets), len(rules.limits) + 1), bool)
    members[np.arange(len(sets))[:, None], sets] = True
    base, option = np.nonzero(np.broadcast_to(rules.optional[:, node], members[:, :-1].shape))
    present = members[base, option]
    rows = np.c_[sets[base], np.where(present, -1, option)].astype(np.int16)
    rows[present[:, None] & (rows == option[:, None])] = -1
    rows = rows[(rows >= 0).sum(axis=1) <= rules.limits[node]]
    return np.unique(with_members(rows, option[:0], rows.shape[1]), axis=0)


def _with_required(rules: ParentRules, node: int, rows: np.ndarray) -> np.ndarray:
    required = np.flatnonzero(rules.required[:, node])
    return with_members(rows, required, rows.shape[1] + len(required))


def _joined(parts: list[list[np.ndarray]]) -> Families:
    """Stack two lists of sets for each node."""
    offsets, parents = stack_families([each for pair in parts for each in pair])
    return Families(offsets[::2].copy(), parents)


def _starting_tables(
    start: Scored, rules: ParentRules, nodes: tuple[str, ...], prior: Prior
) -> list[NodeSets]:
    size_priors, edge_priors, _ = prior_terms(prior, nodes)
    keys, tables = variable_keys(len(nodes)), []
    for node, room in enumerate(rules.room):
        required = np.flatnonzero(rules.required[:, node])
        own = NodeRules(
            np.flatnonzero(rules.optional[:, node]),
            required,
            len(required) + min(room, MOST_GROWN_PARENTS),
            size_priors,
            edge_priors[:, node],
        )
        tables.append(_starting_table(own, keys, *start.of(node)))
    return tables


def _starting_table(
    rules: NodeRules, keys: np.ndarray, parents: np.ndarray, scores: np.ndarray
) -> NodeSets:
    """Begin with the single parents, and the sets that most outweigh their own subsets."""
    sizes = (parents >= 0).sum(axis=1)
    parents = parents[:, : max(sizes.max(), 1)]
    weights, own_keys = rules.weigh(parents, scores), set_keys(keys, parents)
    index, lookup = pd.Index(own_keys), np.append(weights, -np.inf)
    smallest = sizes.argmin()
    lesser = np.full(len(weights), weights[smallest])
    for column in parents.T:
        without = lookup[index.get_indexer(own_keys ^ keys[column])]
        np.maximum(lesser, without, out=lesser, where=column >= 0)
    margins = weights - lesser
    merits = joint_merit(weights - weights[smallest], lesser - weights[smallest])
    joint = np.flatnonzero((merits > 1) & (sizes > len(rules.required) + 1))
    joint = joint[np.argsort(-merits[joint], kind="stable")[:_GROUPS]]
    by_margin = np.argsort(-margins, kind="stable")[:_STARTING_SETS]
    first = by_margin[:_FIRST_BEST]
    # A node whose smallest sets failed may need any of the others to fit into an order.
    best = np.r_[smallest, joint, first[margins[first] > 0]]
    if sizes[smallest] > len(rules.required):
        best = np.arange(len(sizes))
    rows = np.unique(np.r_[best, by_margin, np.flatnonzero(sizes <= len(rules.required) + 1)])
    table = NodeSets(rules, keys, parents[rows], scores[rows])
    table.best[np.searchsorted(rows, best)] = True
    table.groups = parents[joint]
    # Under named candidates, any other single parent is allowed but takes no company.
    allowed = np.isin(np.arange(len(keys)), [*rules.options, *rules.required, len(keys) - 1])
    table.added[~allowed[table.parents].all(axis=1)] = WIDE
    return table
