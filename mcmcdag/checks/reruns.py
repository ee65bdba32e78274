"""The variants of an analysis that `stability` tries: halves of the rows, and nearby models."""

from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.cache.build import rescore
from mcmcdag.cache.cache import ScoreCache
from mcmcdag.cache.exhaustive import exhaustive_seconds, family_counts, score_all
from mcmcdag.data.dataset import Dataset
from mcmcdag.interrupts import shielded
from mcmcdag.models.registry import read_for_score
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.sampling.sample import sample
from mcmcdag.search.exact import exact_posterior
from mcmcdag.workers import Workers, progress_bar

# Up to here, exact sums cost less than even a short run.
_MOST_EXACT_NODES = 14
_PRECISION = 0.04
ROUND, _MOST_HALVES = 8, 96
# The halves may cost this many runs, which leaves room for the nearby models.
_RUNS_FOR_HALVES = 9
# Any run costs this much more than its scores and their sums: it reads, draws and judges.
_LEAST_RUN_SECONDS, _LEAST_STEP_SECONDS = 0.06, 7e-7
# What a summed rerun costs beside its scores: in all, for each cell, and for each of 3 ** nodes.
_RERUN_SECONDS, _CELL_SECONDS, _SUM_SECONDS = 0.004, 2e-7, 1e-8
# With fewer groups, a half of them could not show how groups differ.
_FEWEST_GROUPS = 4
_ESS_FACTOR, _ODDS_FACTOR = 4, 3
DENSER, DEFAULT_PRIOR = "three times the prior odds of every edge", "the default prior over graphs"
LARGER_ESS = "a stronger prior on tables"
CURVES, DEFAULT_SCORE = "a curve for every ordered variable", "the default score"


class Rerun(NamedTuple):
    """One half of a random split of the rows, or else all rows under the nearby `model`."""

    seed: int
    max_time: float
    second_half: bool = False
    model: str | None = None


class Outcome(NamedTuple):
    """Each edge's probability, with parents as rows, and whether that can be trusted."""

    edges: np.ndarray
    converged: bool


def nearby_models(cache: ScoreCache) -> list[str]:
    """Name the models, each as defensible as the cache's own, that differ from it.

    One without the curves that the data showed is not among them: it loses true arrows. Nor is the
    uniform prior, which is far from any other where there are many variables.
    """
    assert cache.dataset is not None and cache.record.model is not None
    score, degrees = cache.record.model.score, [form.degree for form in cache.dataset.forms]
    differs = {
        DENSER: True,
        DEFAULT_PRIOR: cache.prior != "koivisto",
        LARGER_ESS: score in ("bdeu", "bds") or degrees.count(0) > 1,
        CURVES: 1 in degrees,
        DEFAULT_SCORE: score != "flexible",
    }
    return [model for model, applies in differs.items() if applies]


def is_summed_exactly(cache: ScoreCache) -> bool:
    """Say whether the reruns need no sampling."""
    return len(cache.nodes) <= _MOST_EXACT_NODES


def affordable_halves(cache: ScoreCache, steps: int = 0) -> int:
    """Choose, without a clock, as many halves as cost no more than nine of the quickest runs.

    `steps` are those that the run took, over all its chains and their rungs.
    """
    data = cache.dataset
    assert data is not None
    if not (is_summed_exactly(cache) and _is_exhaustive(cache)):
        return ROUND
    scoring = exhaustive_seconds(cache._scorer, cache._rules)
    scoring += _CELL_SECONDS * data.rows * len(cache.nodes)
    summing = _RERUN_SECONDS + _SUM_SECONDS * 3 ** len(cache.nodes)
    # A run scores every imputation, and a half only one.
    run = max(_imputations(data), 1) * scoring + summing
    run += _LEAST_RUN_SECONDS + _LEAST_STEP_SECONDS * steps
    return min(2 * int(_RUNS_FOR_HALVES * run / (scoring + summing) / 2), _MOST_HALVES)


def _imputations(data: Dataset) -> int:
    return max(map(len, data.imputations), default=0)


def splits_groups(data: Dataset) -> bool:
    """Say whether a half takes whole groups."""
    return data.groups is not None and data.groups.max() + 1 >= _FEWEST_GROUPS


def half_of(data: Dataset, seed: int, second: bool) -> Dataset:
    """Return one of the two halves into which `seed` splits the groups, cases or rows.

    Any blanks are filled by one of the imputations, so that the halves differ in those too.
    """
    generator = np.random.default_rng(seed)
    if data.blank is not None:
        chosen = generator.integers(_imputations(data), size=2)[int(second)]
        data = next(islice(data.completions(), chosen, None))
    if data.groups is not None and splits_groups(data):
        groups = data.groups
    elif data.audit.cases.counts and not data.audit.cases.weights and data.weights is not None:
        first = generator.binomial(np.rint(data.weights).astype(np.int64), 0.5)
        counts = data.weights - first if second else first.astype(float)
        return replace(data, weights=counts).take(np.flatnonzero(counts > 0))
    else:
        groups = np.arange(data.rows)
    halves = generator.permutation(groups.max() + 1) % 2
    return data.take(np.flatnonzero(halves[groups] == second))


def run_again(cache: ScoreCache, rerun: Rerun, threads: int | None = 1) -> Outcome:
    """Find the edge probabilities of one variant."""
    cache = _variant(cache, rerun, threads)
    if is_summed_exactly(cache):
        return Outcome(exact_posterior(cache, progress=False).edge_probabilities().to_numpy(), True)
    post = _sample_to_the_end(cache, seed=rerun.seed, max_time=rerun.max_time, threads=threads)
    return Outcome(post.edge_probabilities().to_numpy(), post.converged)


def _sample_to_the_end(cache: ScoreCache, **options: Any) -> Posterior:
    """Do as `sample`, but pass on the Ctrl-C that it would answer with its draws so far."""
    presses: list[bool] = []
    with shielded() as shield:
        before = shield.drops, shield.notice
        try:
            shield.notice = lambda: presses.append(True)
            post = sample(cache, precision=_PRECISION, progress=False, **options)
        finally:
            shield.drops, shield.notice = before
    if presses or post.settings["stopped"] == "interrupted":
        raise KeyboardInterrupt
    return post


def _is_exhaustive(cache: ScoreCache) -> bool:
    return len(cache) == sum(family_counts(cache._rules))


def _variant(cache: ScoreCache, rerun: Rerun, threads: int | None) -> ScoreCache:
    data, model = cache.dataset, cache.record.model
    assert data is not None and model is not None
    # Scores that are pooled over the imputations serve here, and need no blanks to be drawn.
    cache = replace(cache, augmentation=None)
    sizes = np.count_nonzero(cache.families.parents >= 0, axis=1)
    if rerun.model == DENSER:
        return replace(cache, scores=cache.scores + np.log(_ODDS_FACTOR) * sizes)
    if rerun.model == DEFAULT_PRIOR:
        return cache.with_prior("koivisto")
    if rerun.model == LARGER_ESS:
        model = replace(model, ess=_ESS_FACTOR * model.ess)
    elif rerun.model == DEFAULT_SCORE:
        name, data = read_for_score("auto", data)
        model = replace(model, score=name)
    elif rerun.model == CURVES:
        forms = (replace(f, degree=2, latent=False) if f.degree == 1 else f for f in data.forms)
        data = replace(data, forms=tuple(forms))
    else:
        data = half_of(data, rerun.seed, rerun.second_half)
    cache = replace(cache, _record=replace(cache.record, model=model))
    if not _is_exhaustive(cache):
        if cache.negligible is not None:
            single = sizes <= cache._rules.required.sum(axis=0)[cache.families.children] + 1
            cache = cache.select(np.flatnonzero(single | ~cache.negligible))
        # Parent sets that were grown on all the rows would favour the run's own answer.
        return replace(rescore(cache, data, threads), augmentation=None).regrown(threads)
    # Scored all together, the nodes share their work, which is several times quicker.
    cache = replace(cache, dataset=data, negligible=None)
    with Workers(cache._scorer, threads) as workers, progress_bar(False, "", None) as bar:
        families, scores = score_all(cache._scorer, cache._rules, workers, bar)
    return replace(cache, families=families, scores=scores)._without_failures()
