"""From the parent sets that were scored outright to those that hold the posterior's mass."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.cache.exhaustive import BatchScorer
from mcmcdag.cache.families import (
    Families,
    FamilyIndex,
    find_families,
    index_families,
    set_keys,
    stack_families,
    toggle_parent,
    variable_keys,
)
from mcmcdag.cache.growth import Growth
from mcmcdag.cache.node_sets import WIDE, NodeRules, NodeSets, largest
from mcmcdag.cache.pairs import joint_merit, screen_pairs
from mcmcdag.cache.priors import Prior, prior_terms
from mcmcdag.cache.subsets import subsets, with_members
from mcmcdag.graph.constraints import ParentRules
from mcmcdag.imputation.pooled_scores import PooledScorer
from mcmcdag.jit import kernel, unsigned
from mcmcdag.models.scorer import set_size, set_sizes

# No set is grown past this many optional parents.
MOST_GROWN_PARENTS = 40
# The estimated CPU time that each of the two stages of growth may spend on scores.
_MOST_SECONDS = 300.0
# A check of the limits may spend half of what the scores cost, within these bounds.
_CHECK_SECONDS = (2.0, 60.0)
# Of a node's scored sets, the search starts with this many, and its first orders with fewer.
_STARTING_SETS, _FIRST_BEST, _GROUPS = 1000, 20, 8
# Children, each with its parents.
FamilyList = Sequence[tuple[int, Sequence[int]]]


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
    index = index_families(start.families)
    tables = starting_tables(start, index, rules, nodes, prior)
    growth = Growth(tables, scorer)
    growth.find_modes(scorer.seconds + _MOST_SECONDS)
    bar.update(0.25)
    growth.cover_mass(scorer.seconds + _MOST_SECONDS, lambda share: bar.update(0.75 * share))
    pooled = isinstance(scorer.scorer, PooledScorer)
    parents, scores, negligible = [], [], []
    for node, table in enumerate(tables):
        (own, own_scores), kept = start.of(node), growth.kept(node, pooled)
        # Failures are passed on, so that the audit can count them.
        more = np.flatnonzero(kept | np.isnan(table.scores))
        rows = find_families(index, node, table.keys[more]) - start.families.offsets[node]
        light = np.ones(len(own), bool)
        light[rows[kept[more] & (rows >= 0)]] = False
        more = more[rows < 0]
        parents.append([own, table.parents[more]])
        scores += [own_scores, table.scores[more]]
        negligible += [light, np.zeros(len(more), bool)]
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


def keeping(
    choice: Choice, families: FamilyList, scorer: BatchScorer, rules: ParentRules
) -> Choice:
    """Add those of `families` that the rules allow, and mark none of them as negligible."""
    if not families:
        return choice
    sets = allowed_sets(rules, families)
    scored = with_sets(choice.scored, sets, scorer)
    negligible = with_new_flags(choice.negligible, choice.scored.families, scored.families)
    index = index_families(scored.families)
    for node, own in enumerate(sets):
        negligible[find_families(index, node, set_keys(index.node_keys, own))] = False
    return choice._replace(scored=scored, negligible=negligible)


def with_new_flags(flags: np.ndarray, before: Families, after: Families) -> np.ndarray:
    """Extend a flag for each family with False for those that `with_sets` has added."""
    added = np.diff(after.offsets) - np.diff(before.offsets)
    return np.insert(flags, np.repeat(before.offsets[1:], added), False)


def supported_parents(
    start: Scored,
    index: FamilyIndex,
    scorer: BatchScorer,
    rules: ParentRules,
    nodes: tuple[str, ...],
    prior: Prior,
) -> np.ndarray:
    """Search for good graphs with every limit but 0 lifted, and count each node's parents there."""
    lifted = replace(rules, limits=np.where(rules.limits > 0, len(nodes) - 1, 0))
    growth = Growth(starting_tables(start, index, lifted, nodes, prior), scorer)
    size = min(start.families.parents.shape[1], len(nodes) - 1)
    counts = np.diff(start.families.offsets).tolist()
    spent = sum(each * scorer.scorer.seconds_per_family(v, size) for v, each in enumerate(counts))
    growth.find_modes(float(np.clip(spent / 2, *_CHECK_SECONDS)))
    return growth.supported_parents()


def allowed_sets(rules: ParentRules, families: FamilyList) -> list[np.ndarray]:
    """Return each node's distinct padded rows, with its required parents, that `rules` allow."""
    found: list[set[tuple[int, ...]]] = [set() for _ in rules.limits]
    for child, parents in families:
        required = np.flatnonzero(rules.required[:, child]).tolist()
        optional = [each for each in parents if each not in required]
        if rules.optional[optional, child].all() and len(optional) <= rules.room[child]:
            found[child].add(tuple(sorted([*required, *optional])))
    width = max((len(row) for own in found for row in own), default=0) + 1
    rows = ([[*row] + [-1] * (width - len(row)) for row in sorted(own)] for own in found)
    return [np.array(own, np.int16).reshape(-1, width) for own in rows]


def with_sets(start: Scored, more: list[np.ndarray], scorer: BatchScorer) -> Scored:
    """Put after each node's sets those of its `more` that are new, and score them."""
    if not any(map(len, more)):
        return start
    keys, index = variable_keys(len(more)), index_families(start.families)
    new = [rows[find_families(index, v, set_keys(keys, rows)) < 0] for v, rows in enumerate(more)]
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


def starting_tables(
    start: Scored, index: FamilyIndex, rules: ParentRules, nodes: tuple[str, ...], prior: Prior
) -> list[NodeSets]:
    """Return, for each node, the sets that growth begins with."""
    size_priors, edge_priors, _ = prior_terms(prior, nodes)
    tables = []
    for node, room in enumerate(rules.room):
        required = np.flatnonzero(rules.required[:, node])
        own = NodeRules(
            np.flatnonzero(rules.optional[:, node]),
            required,
            len(required) + min(room, MOST_GROWN_PARENTS),
            size_priors,
            np.ascontiguousarray(edge_priors[:, node]),
        )
        tables.append(_starting_table(own, start, index, node))
    return tables


def _starting_table(rules: NodeRules, start: Scored, index: FamilyIndex, node: int) -> NodeSets:
    """Begin with the single parents, and the sets that most outweigh their own subsets."""
    parents, scores = start.of(node)
    sizes, weights = set_sizes(parents), rules.weigh(parents, scores)
    smallest = sizes.argmin()
    lesser = np.full(len(weights), weights[smallest])
    _raise_to_subsets(start.families, index, node, weights, lesser)
    margins = weights - lesser
    joint = np.flatnonzero((margins > 0) & (sizes > len(rules.required) + 1))
    merits = joint_merit(weights[joint] - weights[smallest], lesser[joint] - weights[smallest])
    joint = joint[np.argsort(-merits, kind="stable")[: min(np.sum(merits > 1), _GROUPS)]]
    by_margin = np.flatnonzero(largest(margins, _STARTING_SETS))
    first = by_margin[largest(margins[by_margin], _FIRST_BEST)]
    # A node whose smallest sets failed may need any of the others to fit into an order.
    best = np.full(len(sizes), sizes[smallest] > len(rules.required))
    best[smallest] = best[joint] = best[first[margins[first] > 0]] = True
    listed = best | (sizes <= len(rules.required) + 1)
    listed[by_margin] = True
    rows = np.flatnonzero(listed)
    table = NodeSets(rules, index.node_keys, parents.take(rows, axis=0), scores[rows])
    table.best[:], table.groups = best[rows], parents[joint]
    # Under named candidates, any other single parent is allowed but takes no company.
    barred = np.ones(len(index.node_keys) + 1, bool)
    barred[rules.options] = barred[rules.required] = barred[-1] = False
    table.added[np.flatnonzero(barred.take(table.parents)) // table.parents.shape[1]] = WIDE
    return table


@kernel(allocates=False)
def _raise_to_subsets(
    families: Families, index: FamilyIndex, node: int, weights: np.ndarray, lesser: np.ndarray
) -> None:
    """Raise `lesser`, for each of the node's sets, to the weight of any with one parent fewer."""
    first = families.offsets[node]
    for row in range(len(weights)):
        family, heaviest = unsigned(first + row), lesser[row]
        for slot in range(set_size(families.parents, family)):
            subset = toggle_parent(index, node, family, unsigned(families.parents[family, slot]))
            if subset >= 0:
                heaviest = max(heaviest, weights[unsigned(subset - first)])
        lesser[row] = heaviest
