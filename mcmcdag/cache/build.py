"""From a table to a score cache."""

import logging
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from mcmcdag.cache.cache import ScoreCache
from mcmcdag.cache.exhaustive import score_all, score_families
from mcmcdag.cache.families import Families
from mcmcdag.cache.imported import check_acyclic
from mcmcdag.cache.planning import describe_plan, parse_candidates, plan_scoring
from mcmcdag.cache.priors import Prior, check_prior
from mcmcdag.cache.record import CacheRecord
from mcmcdag.cache.refining import search_all
from mcmcdag.data.audit import listed
from mcmcdag.data.cases import CaseOptions
from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import KindName
from mcmcdag.data.prepare import MissingRule, prepare_dataset
from mcmcdag.data.read import TableLike
from mcmcdag.errors import InputError, check_choice, check_positive
from mcmcdag.graph.constraints import DEFAULT_MAX_PARENTS, Constraints
from mcmcdag.models.registry import DEFAULT_NAMES, SCORE_NAMES, SCORES, ScoreName, read_for_score
from mcmcdag.models.scores.glm_scorer import RegressionScorer
from mcmcdag.models.spec import ModelSpec
from mcmcdag.workers import Workers, check_workers, progress_bar

_LOG = logging.getLogger(__name__)
_MOST_VARIABLES = 5000
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


def score_cache(
    data: TableLike,
    *,
    score: ScoreName = "auto",
    max_parents: int | Mapping[Any, int] = DEFAULT_MAX_PARENTS,
    prior: Prior = "koivisto",
    columns: Iterable[Any] | None = None,
    kinds: Mapping[Any, KindName] | None = None,
    ban: Iterable[Any] | None = None,
    retain: Iterable[Any] | None = None,
    tiers: Iterable[Any] | None = None,
    candidates: Literal["auto", "all"] | int | Mapping[Any, Iterable[Any]] = "auto",
    ess: float = 1.0,
    standardize: bool = True,
    missing: MissingRule = "drop",
    interventions: Any = None,
    groups: Any = "auto",
    counts: Any = "auto",
    weights: Any = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> ScoreCache:
    """Score the possible parent sets of every column of a table.

    Parameters
    ----------
    data : table or path
        One row an observation, one column a variable: anything that `read_table` takes.
    score : str
        "auto" is "flexible", which takes any mix of columns, and sees ordered answers, curves and
        interactions. The others are "bdeu", "k2", "bds", "bic" or "aic" for categorical columns;
        "bge" for continuous ones; and "mlik", "glm-bic", "glm-aic" or "glm-mdl" for any mix.
    max_parents : int or mapping
        The most parents of a node. Nodes that a mapping leaves out have 3.
    prior : str or EdgePrior
        "koivisto", under which every number of parents is equally likely; "uniform"; or beliefs.
    columns : list, optional
        The variables to use. The default is every column that the audit does not leave out.
    kinds : mapping, optional
        From column to "categorical", "ordinal", "continuous", "poisson" or "negbinomial".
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
        The equivalent sample size of BDeu and BDs, and of the flexible score's tables.
    standardize : bool
        Centre and scale continuous columns, so that units do not change the answer.
    missing : str
        "drop" incomplete rows, treat blanks as a "level", or raise an "error".
    interventions : str, optional
        A column that names the variable set by experiment in each row. That variable's own
        families are scored without the row.
    groups : str or None
        The column that names each row's herd, site or subject. It is no node: each group gets a
        random intercept, which only the default score can model. "auto" takes a column that
        plainly names groups, and None takes the rows as independent.
    counts : str or None
        The column that says how many cases each row stands for. "auto" takes one that is plainly
        a frequency; if there is none, the default score counts copied rows once. With None, every
        row is one case.
    weights : str, optional
        The column of survey weights, which are rescaled to sum to the effective sample size.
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
    check_choice("score", score, SCORE_NAMES)
    check_workers(threads, executor, progress)
    ess = check_positive("ess", ess)
    constraints = Constraints.parse(max_parents, ban, retain, tiers)
    wanted = parse_candidates(candidates)
    dataset = prepare_dataset(
        data,
        columns=columns,
        kinds=kinds,
        missing=missing,
        interventions=interventions,
        keep=constraints.names,
        named=[name for tier in constraints.tiers for name in tier],
        cases=CaseOptions(groups, counts, weights, score in DEFAULT_NAMES),
    )
    nodes, audit = dataset.names, dataset.audit
    if len(nodes) > _MOST_VARIABLES:
        raise InputError(
            f"The table has {len(nodes):,} variables, and the limit is {_MOST_VARIABLES:,}. "
            "Pick some with columns=, and check that each row is one observation."
        )
    constraints = constraints.without(audit.left_out)
    rules = constraints.resolve(nodes)
    prior = check_prior(prior, nodes, audit)
    name, dataset = read_for_score(score, dataset)
    model = ModelSpec.of(dataset, name, ess, standardize, missing, interventions)
    scorer = SCORES[name].scorer(dataset, model)
    plan = plan_scoring(scorer, rules, nodes, prior, wanted)
    if isinstance(scorer, RegressionScorer):
        # A search is sure to score only the single parents.
        scorer.check_sizes(rules, rules.room if plan.searches is None else rules.room.clip(max=1))
    label = f"Scoring {'' if plan.searches is None else 'about '}{plan.families:,} families"
    _LOG.info("%s by %s, in an estimated %.2g CPU seconds", label, name, plan.seconds)
    with (
        Workers(scorer, threads, executor) as workers,
        progress_bar(progress, label, 1 + 1e-6, bar_format=_BAR) as bar,
    ):
        workers.expect(plan.seconds)
        if plan.searches is None:
            families, scores = score_all(scorer, rules, workers, bar)
        else:
            families, scores = search_all(plan.searches, workers, bar)
    constraints = constraints.with_limits(nodes, rules.limits)
    record = CacheRecord(
        model, dataset.audit, constraints, *describe_plan(plan, rules, len(scores))
    )
    return _without_failures(ScoreCache(nodes, families, scores, prior, record, dataset))


def rescore(cache: ScoreCache, dataset: Dataset) -> ScoreCache:
    """Score the same parent sets on other rows of the same variables, under the same model."""
    scores, record = _scores(cache, dataset, cache.families), cache.record
    record = replace(record, audit=dataset.audit)
    return _without_failures(replace(cache, scores=scores, _record=record, dataset=dataset))


def extend(cache: ScoreCache, more: Families) -> ScoreCache:
    """Add parent sets that obey the constraints, scoring only those that the cache lacks."""
    families, rows = cache.families.union(more)
    scores = np.empty(len(rows))
    scores[rows >= 0] = cache.scores[rows[rows >= 0]]
    scores[rows < 0] = _scores(cache, cache.dataset, families.select(np.flatnonzero(rows < 0)))
    return _without_failures(replace(cache, families=families, scores=scores))


def _scores(cache: ScoreCache, dataset: Dataset | None, families: Families) -> np.ndarray:
    if (model := cache.record.model) is None or dataset is None:
        raise InputError("Saved or imported scores have no table behind them. Score the table.")
    scorer, scores = SCORES[model.score].scorer(dataset, model), np.empty(len(families.parents))
    with Workers(scorer) as workers, progress_bar(False, "", None) as bar:
        score_families(scorer, families, np.arange(len(cache.nodes)), scores, workers, bar)
    return scores


def _without_failures(cache: ScoreCache) -> ScoreCache:
    """Leave out the families whose fit failed, and note them in the audit."""
    nodes, audit, fitted = cache.nodes, cache.audit, np.isfinite(cache.scores)
    if fitted.all() or audit is None:
        return cache
    kept = cache.families.select(np.flatnonzero(fitted))
    sizes = np.diff(kept.offsets)
    remedy = "Check the column's values and its kind, or choose another score."
    if not sizes.all():
        raise InputError(f"No regression of {nodes[sizes.argmin()]!r} could be fitted. {remedy}")
    check_acyclic(nodes, kept, f"Their other fits failed. {remedy}")
    failures = np.diff(cache.families.offsets) - sizes
    counts = [f"{nodes[v]} ({failures[v]:,})" for v in np.flatnonzero(failures)]
    note = f"Parent sets whose fit failed were left out, and count as impossible: {listed(counts)}"
    record = replace(cache.record, audit=replace(audit, notes=(*audit.notes, note)))
    return replace(cache, families=kept, scores=cache.scores[fitted], _record=record)
