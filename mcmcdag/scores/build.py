"""From a table to a score cache."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

import pandas as pd

from mcmcdag.data.prepare import prepare_table
from mcmcdag.data.table import Table
from mcmcdag.errors import InputError, check_choice, check_positive
from mcmcdag.formats.files import PathLike
from mcmcdag.graph.constraints import DEFAULT_MAX_PARENTS, Constraints
from mcmcdag.scores.cache import ScoreCache
from mcmcdag.scores.discrete import DISCRETE_SCORES, DiscreteScorer
from mcmcdag.scores.exhaustive import family_counts, score_all
from mcmcdag.scores.gaussian import GaussianScorer
from mcmcdag.scores.priors import Prior, check_prior
from mcmcdag.scores.scorer import Scorer
from mcmcdag.workers import Workers, progress_bar

SCORES = ("auto", *DISCRETE_SCORES, "bge")
_MOST_FAMILIES = 50_000_000


def score_cache(
    data: pd.DataFrame | PathLike,
    *,
    score: str = "auto",
    max_parents: int | Mapping[Any, int] = DEFAULT_MAX_PARENTS,
    prior: Prior = "koivisto",
    columns: Iterable[Any] | None = None,
    kinds: Mapping[Any, str] | None = None,
    ban: Iterable[Any] | None = None,
    retain: Iterable[Any] | None = None,
    tiers: Iterable[Any] | None = None,
    ess: float = 1.0,
    standardize: bool = True,
    missing: str = "drop",
    interventions: Any = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> ScoreCache:
    """Score the parent sets of every column of a table."""
    check_choice("score", score, SCORES)
    ess = check_positive("ess", ess)
    constraints = Constraints.parse(max_parents, ban, retain, tiers)
    table, audit = prepare_table(
        data,
        columns=columns,
        kinds=kinds,
        missing=missing,
        interventions=interventions,
        keep=constraints.names,
    )
    rules = constraints.resolve(table.names)
    prior = check_prior(prior, table.names, audit)
    if (count := sum(family_counts(rules))) > _MOST_FAMILIES:
        raise InputError(f"{count:,} families are too many. Lower max_parents.")
    if score == "auto":
        score = "bge" if set(table.kinds) == {"continuous"} else "bdeu"
    scorer = _scorer(table, score, ess, standardize)
    with Workers(scorer, threads, executor) as workers, progress_bar(progress, "Scoring", 1) as bar:
        families, scores = score_all(scorer, rules, workers, bar)
    settings = {
        "score": score,
        "ess": ess,
        "standardize": standardize,
        "max_parents": dict(zip(table.names, rules.limits.tolist(), strict=True)),
        "kinds": dict(zip(table.names, table.kinds, strict=True)),
        "missing": missing,
        "interventions": None if interventions is None else str(interventions),
        "ban": [list(edge) for edge in constraints.ban],
        "retain": [list(edge) for edge in constraints.retain],
        "tiers": [list(group) for group in constraints.tiers],
        "candidates": None,
    }
    return ScoreCache(table.names, families, scores, prior, audit, settings)


def _scorer(table: Table, score: str, ess: float, standardize: bool) -> Scorer:
    needed = "continuous" if score == "bge" else "categorical"
    for name, kind in zip(table.names, table.kinds, strict=True):
        if kind != needed:
            raise InputError(f"{score} needs {needed} columns, but {name!r} is {kind}.")
    return (
        GaussianScorer(table, standardize) if score == "bge" else DiscreteScorer(table, score, ess)
    )
