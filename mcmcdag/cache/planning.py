"""Deciding, before any scoring and without a clock, how many parent sets to score."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.cache.candidates import Search
from mcmcdag.cache.exhaustive import exhaustive_seconds, family_counts
from mcmcdag.cache.priors import Prior, prior_terms
from mcmcdag.cache.refining import ROUNDS, second_look
from mcmcdag.cache.subsets import count_subsets, doubling_members
from mcmcdag.errors import InputError, check_choice, check_count, unknown_name
from mcmcdag.graph.constraints import ParentRules
from mcmcdag.graph.names import as_names
from mcmcdag.models.scorer import Scorer

Candidates = str | int | dict[str, tuple[str, ...]]

# By default everything is scored up to these sizes,
_CHEAP_FAMILIES, _CHEAP_SECONDS = 5_000_000, 120.0
# and beyond them the search aims at these.
_CHOSEN_FAMILIES, _CHOSEN_SECONDS, _SEARCH_SECONDS = 2_300_000, 30.0, 22.0
_MOST_BYTES = 4e9
_MOST_DEFAULT_SECONDS = 3600.0
# For each combination of the best candidates, about this many sets are kept in all.
_KEPT_PER_CORE_SET = 3
_SEARCH_OVERHEAD = 1.5e-7
_MOST_GROWN_AT_ONCE = 2_000_000


class Plan(NamedTuple):
    """A search for each node, or None to score every family; and what that should take."""

    searches: list[Search] | None
    families: int
    seconds: float


def parse_candidates(candidates: Any) -> Candidates:
    """Check the shape of the option, and turn its names into text."""
    if isinstance(candidates, Mapping):
        return {str(node): as_names(named) for node, named in candidates.items()}
    if candidates is None or isinstance(candidates, str):
        return check_choice(
            "candidates", "auto" if candidates is None else candidates, ("auto", "all")
        )
    return check_count("candidates", candidates, 1)


def plan_scoring(
    scorer: Scorer, rules: ParentRules, nodes: tuple[str, ...], prior: Prior, candidates: Candidates
) -> Plan:
    """Choose between scoring everything and searching, or refuse a job that is too large."""
    planner = _Planner(scorer, rules, nodes, prior, candidates)
    if isinstance(candidates, int):
        plan = planner.searching(candidates)
    else:
        plan = planner.searching(len(nodes))
        if candidates != "all" and (
            plan.families > _CHEAP_FAMILIES or plan.seconds > _CHEAP_SECONDS
        ):
            chosen = planner.searching(planner.default_width())
            # Giving up the exact target has to buy a good deal, and end in a cache of usable size.
            smaller = plan.families > max(2 * chosen.families, _CHEAP_FAMILIES)
            usable = chosen.families <= _CHEAP_FAMILIES + len(nodes) ** 2
            if usable and (smaller or plan.seconds > 2 * chosen.seconds):
                plan = chosen
    limit = int((rules.room + rules.required.sum(axis=0)).max())
    # A family has its parents, score, weight, key and hash slots.
    size = plan.families * (2 * limit + 36)
    if size > _MOST_BYTES:
        cost = f"{_rounded(size // 10**9)} GB, past the limit of {_MOST_BYTES / 1e9:g} GB"
    elif candidates == "auto" and plan.seconds > _MOST_DEFAULT_SECONDS:
        cost = (
            f"about {plan.seconds / 3600:,.1f} hours of CPU time; set candidates to a number or "
            "to 'all' to go ahead regardless"
        )
    else:
        return plan
    raise InputError(
        f"{len(nodes)} variables with up to {limit} parents give {_rounded(plan.families)} "
        f"families, which need {cost}. Lower max_parents, use fewer columns, add tiers or bans, "
        f"or combine only each node's best few parents, as with candidates={max(limit + 2, 10)}."
    )


def describe_plan(plan: Plan, rules: ParentRules, kept: int) -> tuple[str | None, int | None]:
    """Say how the parent sets were chosen, if any was left out, and how to widen the choice."""
    possible = sum(family_counts(rules))
    if plan.searches is None or kept == possible:
        return None, None
    searched = [search for search in plan.searches if search.explored]
    partial = [s for s in plan.searches if not s.explored and len(s.named) < len(s.options)]
    parts, wider = ["every single parent"], None
    if partial:
        parts.append(f"every combination of the candidates named for {len(partial)} of the nodes")
    if searched:
        width = searched[0].width
        wider = doubling_members(width, max(search.room for search in searched))
        parts.append(f"every combination of a node's {width} best candidate parents")
        parts.append("other sets that the data favour")
    return (
        f"Only {kept:,} of {_rounded(possible)} possible families were kept: "
        f"{', '.join(parts[:-1])} and {parts[-1]}. The others count as impossible."
    ), wider


def _rounded(count: int) -> str:
    return f"{count:,}" if count < 10**15 else f"about 10^{round(math.log10(count))}"


class _Planner:
    """Works out the searches for a given number of candidates, and their cost."""

    def __init__(
        self,
        scorer: Scorer,
        rules: ParentRules,
        nodes: tuple[str, ...],
        prior: Prior,
        candidates: Candidates,
    ) -> None:
        self.scorer, self.rules, self.nodes, self.prior = scorer, rules, nodes, prior
        self.counts: list[int] = rules.optional.sum(axis=0).tolist()
        self.rooms: list[int] = rules.room.tolist()
        self.required: list[int] = rules.required.sum(axis=0).tolist()
        self.named: dict[int, np.ndarray] = {}
        for node, names in candidates.items() if isinstance(candidates, dict) else ():
            if unknown := {node, *names} - set(nodes):
                raise unknown_name(min(unknown), nodes, "node in candidates:")
            child = nodes.index(node)
            self.named[child] = np.flatnonzero(np.isin(nodes, names)[rules.optional[:, child]])

    def default_width(self) -> int:
        """Return the most candidates that the budget allows, but never too few to choose among."""
        room, nodes = max(self.rooms), len(self.nodes)
        each = sum(self._seconds(child, self.rooms[child]) for child in range(nodes)) / nodes
        budget = min(_CHOSEN_FAMILIES, _CHOSEN_SECONDS / each) / nodes / _KEPT_PER_CORE_SET
        width = max(2 * room + 2, 10)
        while width < nodes and count_subsets(width + 1, room) <= budget:
            width += 1
        return width

    def searching(self, width: int) -> Plan:
        """Plan for `width` candidates a node. With enough of them, that is every family."""
        sizes = {
            pair: self._kept(*pair, width)
            for pair in set(zip(self.counts, self.rooms, strict=True))
        }
        kept = [sizes[pair] for pair in zip(self.counts, self.rooms, strict=True)]
        whole = family_counts(self.rules)
        for child, given in self.named.items():
            room, unnamed = self.rooms[child], self.counts[child] - len(given)
            kept[child] = count_subsets(len(given), room) + (unnamed if room else 0)
        if sum(kept) > _MOST_BYTES:
            return Plan(None, sum(kept), math.inf)
        if kept == whole:
            return Plan(None, sum(kept), exhaustive_seconds(self.scorer, self.rules))
        size_priors, edge_priors, _ = prior_terms(self.prior, self.nodes)
        searches, seconds = [], 0.0
        for child, (count, room) in enumerate(zip(self.counts, self.rooms, strict=True)):
            explored = 0 if child in self.named or kept[child] == whole[child] else count
            named = self.named.get(child, np.arange(count - explored))
            others = count_subsets(width, room)
            options = np.flatnonzero(self.rules.optional[:, child])
            required = np.flatnonzero(self.rules.required[:, child])
            grown = self._growth(child, others) if explored else ()
            priors = size_priors[len(required) :], edge_priors[options, child]
            search = Search(
                child, options, required, room, named, explored, width, others, 0, grown, *priors
            )
            searches.append(search)
            seconds += kept[child] * self._seconds(child, room)
            for looks, each in ((1, search), (ROUNDS / 2, second_look(search))):
                seconds += looks * sum(
                    self._growing(child, *step) for step in enumerate(each.grown, 1)
                )
        return Plan(searches, sum(kept), seconds)

    @staticmethod
    def _kept(count: int, room: int, width: int) -> int:
        chosen = count + _KEPT_PER_CORE_SET * count_subsets(min(width, count), room)
        return min(chosen, count_subsets(count, room))

    def _growth(self, child: int, others: int) -> tuple[int, ...]:
        """Share out the node's time for searching: first to pairs, then evenly over the sizes."""
        count, room = self.counts[child], self.rooms[child]
        grown, left = [1], _SEARCH_SECONDS / len(self.nodes)
        fewest = max(others // count, 2 * room + 2)
        for size in range(2, room + 1):
            bases = min(math.comb(count, size - 1), max(_MOST_GROWN_AT_ONCE // count, fewest))
            share = left / (1 if size == 2 else room + 1 - size)
            if self._growing(child, size, bases) > share:
                bases = min(bases, max(int(share / 2 / self._growing(child, size, 1)), fewest))
            grown.append(bases)
            left -= self._growing(child, size, bases)
        return tuple(grown)

    def _growing(self, child: int, size: int, bases: int) -> float:
        """Guess the time to grow `bases` sets to `size`. No set is scored twice."""
        count = self.counts[child]
        return min(bases * count, math.comb(count, size)) * self._seconds(child, size)

    def _seconds(self, child: int, size: int) -> float:
        return self.scorer.seconds_per_family(child, size + self.required[child]) + _SEARCH_OVERHEAD
