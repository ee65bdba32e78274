"""From a table to a score cache."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.cache.cache import ScoreCache
from mcmcdag.cache.exhaustive import score_all
from mcmcdag.cache.families import Families
from mcmcdag.cache.imported import check_acyclic
from mcmcdag.cache.planning import describe_plan, parse_candidates, plan_scoring
from mcmcdag.cache.priors import Prior, check_prior
from mcmcdag.cache.refining import search_all
from mcmcdag.data.audit import Audit, listed
from mcmcdag.data.dataset import Table
from mcmcdag.data.prepare import prepare_table
from mcmcdag.errors import InputError, check_choice, check_positive
from mcmcdag.formats.files import PathLike
from mcmcdag.graph.constraints import DEFAULT_MAX_PARENTS, Constraints
from mcmcdag.models.scorer import Scorer
from mcmcdag.models.scores.bge import GaussianScorer
from mcmcdag.models.scores.discrete import DISCRETE_SCORES, DiscreteScorer
from mcmcdag.models.scores.glm import REGRESSION_SCORES, RegressionScorer
from mcmcdag.workers import Workers, check_workers, progress_bar

SCORES = ("auto", *DISCRETE_SCORES, "bge", *REGRESSION_SCORES)
_MOST_VARIABLES = 5000
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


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
    candidates: str | int | Mapping[Any, Iterable[Any]] = "auto",
    ess: float = 1.0,
    standardize: bool = True,
    missing: str = "drop",
    interventions: Any = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> ScoreCache:
    """Score the possible parent sets of every column of a table.

    Parameters
    ----------
    data : pandas.DataFrame or path
        One row an observation, one column a variable.
    score : str
        "bdeu", "k2", "bds", "bic" or "aic" for categorical columns; "bge" for continuous ones;
        "mlik", "glm-bic", "glm-aic" or "glm-mdl" for any mix. "auto" takes the first that suits
        of BDeu, BGe and mlik.
    max_parents : int or mapping
        The most parents of a node. Nodes that a mapping leaves out have 3.
    prior : str or EdgePrior
        "koivisto", under which every number of parents is equally likely; "uniform"; or beliefs.
    columns : list, optional
        The variables to use. The default is every column that the audit does not leave out.
    kinds : mapping, optional
        From column to "categorical", "continuous", "poisson" or "negbinomial".
    ban, retain : list of (parent, child), optional
        Edges that no graph has, and that every graph has.
    tiers : list of lists, optional
        Groups of nodes. No edge runs from a later group to an earlier one.
    candidates : str, int or mapping
        "auto" keeps every family while that is cheap, and otherwise chooses them from the data.
        A number chooses them, with every combination of that many best parents a node. A mapping
        names the parents that a node may combine. "all" never chooses. Every single parent stays
        possible in each case.
    ess : float
        The equivalent sample size of BDeu and BDs.
    standardize : bool
        Centre and scale continuous columns, so that units do not change the answer.
    missing : str
        "drop" incomplete rows, treat blanks as a "level", or raise an "error".
    interventions : str, optional
        A column that names the variable set by experiment in each row. That variable's own
        families are scored without the row.
    threads : int, optional
        The default is every core. Results do not depend on it.
    executor : concurrent.futures.Executor, optional
        Where to score instead of on local threads.
    progress : bool, optional
        The default shows a bar in a terminal or a notebook.

    Returns
    -------
    ScoreCache
    """
    check_choice("score", score, SCORES)
    check_workers(threads, executor, progress)
    ess = check_positive("ess", ess)
    if not isinstance(standardize, bool | np.bool_):
        raise InputError(f"standardize must be True or False, not {standardize!r}.")
    constraints = Constraints.parse(max_parents, ban, retain, tiers)
    wanted = parse_candidates(candidates)
    table, audit = prepare_table(
        data,
        columns=columns,
        kinds=kinds,
        missing=missing,
        interventions=interventions,
        keep=constraints.names,
    )
    nodes = table.names
    if len(nodes) > _MOST_VARIABLES:
        raise InputError(
            f"The table has {len(nodes):,} variables, and the limit is {_MOST_VARIABLES:,}. "
            "Pick some with columns=, and check that each row is one observation."
        )
    constraints = constraints.without(audit.left_out)
    rules = constraints.resolve(nodes)
    prior = check_prior(prior, nodes, audit)
    score = _suitable_score(score, table)
    scorer = _scorer(table, score, ess, bool(standardize))
    plan = plan_scoring(scorer, rules, nodes, prior, wanted)
    if isinstance(scorer, RegressionScorer):
        # A search is sure to score only the single parents.
        scorer.check_sizes(rules, rules.room if plan.searches is None else rules.room.clip(max=1))
    label = f"Scoring {'' if plan.searches is None else 'about '}{plan.families:,} families"
    with (
        Workers(scorer, threads, executor) as workers,
        progress_bar(progress, label, 1 + 1e-6, bar_format=_BAR) as bar,
    ):
        if plan.searches is None:
            families, scores = score_all(scorer, rules, workers, bar)
        else:
            families, scores = search_all(plan.searches, workers, bar)
    settings = {
        "score": score,
        "ess": ess,
        "standardize": bool(standardize),
        "max_parents": dict(zip(nodes, rules.limits.tolist(), strict=True)),
        "kinds": dict(zip(nodes, table.kinds, strict=True)),
        "missing": missing,
        "interventions": None if interventions is None else str(interventions),
        "intervened": _intervened(table),
        "ban": [list(edge) for edge in constraints.ban],
        "retain": [list(edge) for edge in constraints.retain],
        "tiers": [list(group) for group in constraints.tiers],
        "candidates": describe_plan(plan, rules, len(scores)),
    }
    families, scores, audit = _without_failures(nodes, families, scores, audit)
    return ScoreCache(nodes, families, scores, prior, audit, settings)


def _intervened(table: Table) -> list[str]:
    targets = () if table.intervened is None else np.unique(table.intervened)
    return [table.names[target] for target in targets if target >= 0]


def _suitable_score(score: str, table: Table) -> str:
    if score == "auto":
        kinds = set(table.kinds)
        return "bdeu" if kinds == {"categorical"} else "bge" if kinds == {"continuous"} else "mlik"
    if score in (*DISCRETE_SCORES, "bge"):
        needed = "continuous" if score == "bge" else "categorical"
        pairs = zip(table.names, table.kinds, strict=True)
        if others := [f"{name!r} is {kind}" for name, kind in pairs if kind != needed]:
            mixed = f"glm-{score}" if score in ("bic", "aic") else "mlik"
            raise InputError(
                f"score={score!r} needs every column to be {needed}, but {listed(others, 4)}. "
                f"Use score={mixed!r}, which takes any mix, or change the columns with kinds=."
            )
    return score


def _scorer(table: Table, score: str, ess: float, standardize: bool) -> Scorer:
    if score in DISCRETE_SCORES:
        return DiscreteScorer(table, score, ess)
    if score == "bge":
        return GaussianScorer(table, standardize)
    return RegressionScorer(table, score, standardize)


def _without_failures(
    nodes: tuple[str, ...], families: Families, scores: np.ndarray, audit: Audit
) -> tuple[Families, np.ndarray, Audit]:
    """Leave out the families whose fit failed, and note them in the audit."""
    fitted = np.isfinite(scores)
    if fitted.all():
        return families, scores, audit
    kept = families.select(np.flatnonzero(fitted))
    remedy = "Check the column's values and its kind, or choose another score."
    for v in np.flatnonzero(np.diff(kept.offsets) == 0):
        raise InputError(f"No regression of {nodes[v]!r} could be fitted. {remedy}")
    check_acyclic(nodes, kept, f"Their other fits failed. {remedy}")
    failures = np.diff(families.offsets) - np.diff(kept.offsets)
    counts = [f"{nodes[v]} ({failures[v]:,})" for v in np.flatnonzero(failures)]
    note = f"Parent sets whose fit failed were left out, and count as impossible: {listed(counts)}"
    return kept, scores[fitted], replace(audit, notes=(*audit.notes, note))
