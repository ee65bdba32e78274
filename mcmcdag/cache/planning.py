"""Deciding, before any scoring and without a clock, which parent sets to score outright."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.cache.exhaustive import exhaustive_seconds, family_counts
from mcmcdag.cache.subsets import count_subsets, doubling_members
from mcmcdag.errors import InputError, check_choice, check_count, unknown_name
from mcmcdag.graph.constraints import ParentRules
from mcmcdag.graph.names import as_names
from mcmcdag.models.scorer import Scorer, SetScorer

Candidates = str | int | dict[str, tuple[str, ...]]

# A node without a limit gets every set of this size where that is cheap, and larger ones by growth.
USUAL_PARENTS = 3
# Every set within the limits is scored up to these sizes, or if growth would score as many.
_CHEAP_FAMILIES, _CHEAP_SECONDS, _FEW_A_NODE = 5_000_000, 120.0, 1200
# Sets of every size are scored up to these: 16 nodes if that is quick, and 14 under a set score,
# which may favour very large sets that growth would never reach.
_SMALL_FAMILIES, _SMALL_SECONDS = 16 << 15, 0.3
_SMALLER_FAMILIES, _SET_SCORE_SECONDS = 14 << 13, 120.0
# Every combination of this many named candidates is scored, whatever else is.
_FEW_NAMED = 10
_MOST_BYTES = 4e9
_MOST_DEFAULT_SECONDS = 3600.0


class Plan(NamedTuple):
    """What to score outright, and what that should take.

    Attributes
    ----------
    allowed, outright : ParentRules
        The sets that may be in the cache, but for single parents that named candidates leave
        out; and those that are scored before any growth.
    families, seconds : int, float
        The number of the latter, and their estimated CPU time.
    """

    allowed: ParentRules
    outright: ParentRules
    families: int
    seconds: float

    @property
    def grows(self) -> bool:
        """Whether some allowed sets are left to growth."""
        return bool((self.outright.room < self.allowed.room).any())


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
    scorer: Scorer, rules: ParentRules, nodes: tuple[str, ...], candidates: Candidates
) -> Plan:
    """Score outright as much as is cheap or is asked for, or refuse a job that is too large."""
    named = np.zeros(len(nodes), bool)
    if isinstance(candidates, dict):
        rules = _among_named(rules, nodes, candidates)
        named = np.isin(nodes, list(candidates))
    required = rules.required.sum(axis=0)
    whole_named = named & (rules.optional.sum(axis=0) <= _FEW_NAMED)
    usual_limits = np.where(whole_named, rules.limits, required + usual_room(rules))
    whole = _plan(scorer, rules, rules.limits)
    usual = _plan(scorer, rules, usual_limits)
    single = _plan(scorer, rules, np.where(named, usual_limits, required + rules.room.clip(max=1)))
    combined = 0
    if isinstance(candidates, int) and candidates < rules.optional.sum(axis=0).max():
        plan = single
        sizes = zip(rules.optional.sum(axis=0).tolist(), usual_room(rules).tolist(), strict=True)
        combined = sum(count_subsets(min(options, candidates), room) for options, room in sizes)
    elif candidates == "all" or isinstance(candidates, int):
        plan = whole if _is_cheap(whole) else usual
    elif _is_small(scorer, whole, usual):
        plan = whole
    else:
        lowered = np.minimum(usual_limits, np.maximum(single.outright.limits, USUAL_PARENTS))
        three = _plan(scorer, rules, lowered)
        plan = next((each for each in (usual, three) if _is_cheap(each)), single)
    _check_size(plan, combined, candidates == "auto")
    return plan


def usual_room(rules: ParentRules) -> np.ndarray:
    """Return the optional parents that each node's limit, or else the usual number, allows."""
    usual = np.maximum(USUAL_PARENTS - rules.required.sum(axis=0), 1)
    return np.where(rules.automatic, np.minimum(usual, rules.room), rules.room)


def describe_choice(
    plan: Plan, rules: ParentRules, candidates: Candidates
) -> tuple[str, int | None]:
    """Say how the parent sets were chosen, and how to double that choice."""
    partial = (plan.allowed.optional != rules.optional).any(axis=0)
    grown = plan.outright.room < plan.allowed.room
    size = int(plan.outright.room[grown].min()) if grown.any() else 1
    parts = ["every single parent" if size == 1 else f"every set of up to {size} parents"]
    wider = None
    if partial.any():
        parts = ["every single parent"]
        parts.append(f"combinations of the candidates named for {partial.sum()} of the nodes")
    if isinstance(candidates, int) and candidates < rules.optional.sum(axis=0).max():
        parts.append(f"combinations of a node's {candidates} best candidate parents")
        wider = doubling_members(candidates, int(usual_room(rules).max()))
    if grown.any():
        parts.append("others that were grown from the data to cover the posterior's mass")
    return (
        f"The parent sets are {', '.join(parts[:-1])} and {parts[-1]}. "
        "The rest count as impossible."
    ), wider


def _plan(scorer: Scorer, rules: ParentRules, limits: np.ndarray) -> Plan:
    outright = replace(rules, limits=limits)
    families = sum(family_counts(outright))
    seconds = exhaustive_seconds(scorer, outright) if families < _MOST_BYTES else math.inf
    return Plan(rules, outright, families, seconds)


def _is_cheap(plan: Plan) -> bool:
    if plan.families <= _FEW_A_NODE * len(plan.allowed.limits):
        return plan.seconds <= _MOST_DEFAULT_SECONDS
    return plan.families <= _CHEAP_FAMILIES and plan.seconds <= _CHEAP_SECONDS


def _is_small(scorer: Scorer, whole: Plan, usual: Plan) -> bool:
    """Say whether sets of every size cost less than growing them would."""
    if isinstance(scorer, SetScorer) and whole.families <= _SMALLER_FAMILIES:
        return whole.seconds <= _SET_SCORE_SECONDS
    quick = whole.seconds <= max(_SMALL_SECONDS, min(1.5 * usual.seconds, _CHEAP_SECONDS))
    return quick and whole.families <= _SMALL_FAMILIES


def _among_named(
    rules: ParentRules, nodes: tuple[str, ...], candidates: dict[str, tuple[str, ...]]
) -> ParentRules:
    optional = rules.optional.copy()
    for node, names in candidates.items():
        if unknown := sorted({node, *names} - set(nodes)):
            raise unknown_name(unknown[0], nodes, "node in candidates:")
        optional[:, nodes.index(node)] &= np.isin(nodes, names)
    return replace(rules, optional=optional)


def _check_size(plan: Plan, combined: int, by_default: bool) -> None:
    rules, families = plan.allowed, plan.families + combined
    room = usual_room(rules) if combined else plan.outright.room
    limit = int((room + rules.required.sum(axis=0)).max())
    # A family has its parents, score, weight, key and hash slots.
    size = families * (2 * limit + 36)
    if size > _MOST_BYTES:
        cost = f"{_rounded(size // 10**9)} GB, past the limit of {_MOST_BYTES / 1e9:g} GB"
        remedy = "Lower max_parents or candidates, use fewer columns, or add tiers or bans."
    elif by_default and plan.seconds > _MOST_DEFAULT_SECONDS:
        cost = f"about {plan.seconds / 3600:,.1f} hours of CPU time"
        remedy = (
            "Use fewer columns or a faster score, or set candidates to a number or to 'all' to "
            "go ahead regardless."
        )
    else:
        return
    raise InputError(
        f"{len(rules.limits)} variables with up to {limit} parents give {_rounded(families)} "
        f"families, which need {cost}. {remedy}"
    )


def _rounded(count: int) -> str:
    return f"{count:,}" if count < 10**15 else f"about 10^{round(math.log10(count))}"
