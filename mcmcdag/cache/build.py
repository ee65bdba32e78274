"""From a table to a score cache."""

import logging
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from mcmcdag.cache.cache import ScoreCache
from mcmcdag.cache.choosing import (
    Scored,
    combinations,
    grow_sets,
    keeping,
    with_joint_pairs,
    with_sets,
)
from mcmcdag.cache.exhaustive import BatchScorer, family_counts, score_all, score_families
from mcmcdag.cache.good_graph import good_graph
from mcmcdag.cache.imported import check_acyclic
from mcmcdag.cache.limits import check_table, check_variables
from mcmcdag.cache.planning import (
    USUAL_PARENTS,
    Candidates,
    Plan,
    describe_choice,
    parse_candidates,
    plan_scoring,
    usual_room,
)
from mcmcdag.cache.priors import Prior, check_prior
from mcmcdag.cache.record import CacheRecord
from mcmcdag.cache.set_members import with_one_hot_order, without_idle_parents
from mcmcdag.data.audit import listed
from mcmcdag.data.cases import CaseOptions
from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import KindName
from mcmcdag.data.prepare import MissingRule, prepare_dataset
from mcmcdag.data.read import TableLike
from mcmcdag.deadline import check_time
from mcmcdag.errors import InputError, check_choice, check_positive
from mcmcdag.graph.constraints import Constraints, ParentRules
from mcmcdag.imputation.augmentation import Augmentation
from mcmcdag.imputation.pilot import impute
from mcmcdag.imputation.pooled_scores import PooledScorer, scorer_for
from mcmcdag.models.flexible.absent import with_absent_cells
from mcmcdag.models.registry import DEFAULT_NAMES, SCORE_NAMES, ScoreName
from mcmcdag.models.scores.discrete import DiscreteScorer
from mcmcdag.models.spec import ModelSpec
from mcmcdag.workers import Workers, check_workers, progress_bar

_LOG = logging.getLogger(__name__)
ParentLimit = int | Literal["auto"]
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


def score_cache(
    data: TableLike,
    *,
    score: ScoreName = "auto",
    max_parents: ParentLimit | Mapping[Any, ParentLimit] = "auto",
    prior: Prior = "koivisto",
    columns: Iterable[Any] | None = None,
    kinds: Mapping[Any, KindName] | None = None,
    ban: Iterable[Any] | None = None,
    retain: Iterable[Any] | None = None,
    tiers: Iterable[Any] | None = None,
    candidates: Literal["auto", "all"] | int | Mapping[Any, Iterable[Any]] = "auto",
    ess: float = 1.0,
    standardize: bool = True,
    missing: MissingRule = "impute",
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
    max_parents : "auto", int or mapping
        "auto" lets parent sets grow until larger ones would add next to no mass. A number is the
        most parents of any node. A mapping limits some nodes, and the others are "auto".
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
        "auto" scores every small parent set while that is cheap, and grows the others from the
        data. A number starts from single parents, and adds the combinations of that many best
        parents a node. A mapping names the parents that a node may combine. "all" scores every
        set within the limits; without a limit, every set of 3 parents at least. Every single
        parent stays possible in each case.
    ess : float
        The equivalent sample size of BDeu and BDs, and of the flexible score's tables.
    standardize : bool
        Centre and scale continuous columns, so that units do not change the answer.
    missing : str
        "impute" takes blanks as unknowns that are missing at random: `sample` draws them along with
        the graph, but the default score skips those that do not apply. Or "drop" incomplete rows,
        treat blanks as a "level", or raise an "error".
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
        check=partial(check_table, others=[interventions, groups, counts, weights]),
    )
    nodes, audit = dataset.names, dataset.audit
    check_variables(len(nodes))
    constraints = constraints.without(audit.left_out)
    if score in DEFAULT_NAMES:
        constraints = with_one_hot_order(constraints, dataset)
    rules = constraints.resolve(nodes)
    prior = check_prior(prior, nodes, audit)
    check_time()
    name, dataset = impute(dataset, score, ess, standardize, partial(good_graph, threads=threads))
    dataset = with_absent_cells(dataset)
    model = ModelSpec.of(dataset, name, ess, standardize, missing, interventions)
    check_time()
    scorer = scorer_for(dataset, model)
    for each in scorer.scorers if isinstance(scorer, PooledScorer) else [scorer]:
        if isinstance(each, DiscreteScorer) and rules.automatic.any():
            each.always_scored = rules.limits[~rules.automatic].max(initial=USUAL_PARENTS)
    plan = plan_scoring(scorer, rules, nodes, wanted)
    record = CacheRecord(model, dataset.audit, constraints.with_limits(nodes, rules))
    label = f"Scoring {plan.families:,} families"
    _LOG.info("%s by %s, in an estimated %.2g CPU seconds", label, name, plan.seconds)
    with Workers(scorer, threads, executor) as workers:
        workers.expect(plan.seconds)
        with progress_bar(progress, label, 1 + 1e-6, bar_format=_BAR) as bar:
            families, scores = score_all(scorer, plan.outright, workers, bar)
        cache = ScoreCache(nodes, families, scores, prior, record, dataset)
        cache = _completed(cache, BatchScorer(scorer, workers), plan, rules, wanted, progress)
    if score in DEFAULT_NAMES:
        cache = without_idle_parents(cache, dataset)
    return _without_failures(replace(cache, augmentation=Augmentation.of(dataset, model)))


def _completed(
    cache: ScoreCache,
    scorer: BatchScorer,
    plan: Plan,
    rules: ParentRules,
    candidates: Candidates,
    progress: bool | None,
) -> ScoreCache:
    """Add to the sets that were scored outright those that growth and `candidates` call for."""
    scored, nodes, record = Scored(cache.families, cache.scores), cache.nodes, cache.record
    named = bool((plan.allowed.optional != rules.optional).any())
    if plan.grows:
        scored = with_joint_pairs(scored, scorer, plan.allowed)
    if named:
        singles = [
            combinations(rules, node, np.flatnonzero(rules.optional[:, node]), min(room, 1))
            for node, room in enumerate(rules.room)
        ]
        scored = with_sets(scored, singles, scorer)
    if plan.grows:
        with progress_bar(progress, "Growing parent sets", 1 + 1e-6, bar_format=_BAR) as bar:
            choice = grow_sets(scored, scorer, plan.allowed, nodes, cache.prior, bar)
        assert cache.dataset is not None
        choice = keeping(choice, cache.dataset.understated, scorer, plan.allowed)
        scored, cache = choice.scored, cache.with_choice(choice)
        record = replace(cache.record, grown=not named)
        if isinstance(candidates, int):
            more = []
            for node, room in enumerate(usual_room(rules)):
                options = np.flatnonzero(rules.optional[:, node])
                best = options[np.argsort(-choice.parent_shares[node, options], kind="stable")]
                more.append(combinations(rules, node, best[:candidates], room))
            scored = with_sets(scored, more, scorer)
    if len(scored.scores) < sum(family_counts(rules)):
        note, wider = describe_choice(plan, rules, candidates)
        record = replace(record, candidates=note, wider_candidates=wider)
    # Sets that were asked for are there to be sampled.
    negligible = cache.negligible if candidates == "auto" else None
    return replace(
        cache, families=scored.families, scores=scored.scores, negligible=negligible, _record=record
    )


def rescore(cache: ScoreCache, dataset: Dataset, threads: int | None = None) -> ScoreCache:
    """Score the same parent sets on other rows of the same variables, under the same model."""
    scores, record = _scores(cache, dataset, threads), cache.record
    record = replace(record, audit=dataset.audit)
    # What was found of the old rows' mass does not hold for the new.
    cache = replace(cache, negligible=None, _supported=None)
    assert record.model is not None
    cache = replace(cache, augmentation=Augmentation.of(dataset, record.model))
    return _without_failures(replace(cache, scores=scores, _record=record, dataset=dataset))


def _scores(cache: ScoreCache, dataset: Dataset, threads: int | None) -> np.ndarray:
    if (model := cache.record.model) is None:
        raise InputError("Saved or imported scores have no table behind them. Score the table.")
    scorer, families, scores = scorer_for(dataset, model), cache.families, np.empty(len(cache))
    with Workers(scorer, threads) as workers, progress_bar(False, "", None) as bar:
        score_families(scorer, families, np.arange(len(cache.nodes)), scores, workers, bar)
    return scores


def _without_failures(cache: ScoreCache) -> ScoreCache:
    """Leave out the families whose fit failed, and note them in the audit."""
    nodes, audit, fitted = cache.nodes, cache.audit, np.isfinite(cache.scores)
    if fitted.all() or audit is None:
        return cache
    kept = cache.select(np.flatnonzero(fitted))
    sizes = np.diff(kept.families.offsets)
    remedy = "Check the column's values, levels and kind, or choose another score."
    if not sizes.all():
        raise InputError(f"No regression of {nodes[sizes.argmin()]!r} could be fitted. {remedy}")
    check_acyclic(nodes, kept.families, f"Their other fits failed. {remedy}")
    failures = np.diff(cache.families.offsets) - sizes
    counts = [f"{nodes[v]} ({failures[v]:,})" for v in np.flatnonzero(failures)]
    note = (
        "Parent sets that were too large to fit, or whose fit failed, were left out and count as "
        f"impossible: {listed(counts)}"
    )
    record = replace(cache.record, audit=replace(audit, notes=(*audit.notes, note)))
    return replace(kept, _record=record)
