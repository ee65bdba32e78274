"""The variants of an analysis that `stability` tries: halves of the rows, and nearby models."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcmcdag.cache.build import rescore
from mcmcdag.cache.cache import ScoreCache
from mcmcdag.data.dataset import Dataset
from mcmcdag.models.registry import read_for_score
from mcmcdag.sampling.sample import sample
from mcmcdag.search.exact import exact_posterior

# Up to here, exact sums cost less than even a short run.
_MOST_EXACT_NODES = 14
_PRECISION = 0.04
# Summed reruns save the sampling, whose time pays for further halves.
_FEWEST_HALVES, _MOST_HALVES = 8, 48
_SPARE_SECONDS, _CELL_SECONDS = 2.0, 2e-7
# With fewer groups, a half of them could not show how groups differ.
_FEWEST_GROUPS = 4
_ESS_FACTOR = 4
OTHER_PRIOR, LARGER_ESS = "another prior over graphs", "a stronger prior on tables"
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

    One without the curves that the data showed is not among them: it loses true arrows.
    """
    assert cache.dataset is not None and cache.record.model is not None
    score, degrees = cache.record.model.score, [form.degree for form in cache.dataset.forms]
    differs = {
        OTHER_PRIOR: True,
        LARGER_ESS: score in ("bdeu", "bds") or degrees.count(0) > 1,
        CURVES: 1 in degrees,
        DEFAULT_SCORE: score != "flexible",
    }
    return [model for model, applies in differs.items() if applies]


def is_summed_exactly(cache: ScoreCache) -> bool:
    """Say whether the reruns need no sampling."""
    return len(cache.nodes) <= _MOST_EXACT_NODES


def affordable_halves(cache: ScoreCache) -> int:
    """Choose, without a clock, as many halves as cost no more than about ten runs."""
    data = cache.dataset
    assert data is not None
    if not is_summed_exactly(cache):
        return _FEWEST_HALVES
    size = int((cache.families.parents >= 0).sum(axis=1).mean())
    seconds = len(cache) * cache._scorer.seconds_per_family(0, size)
    seconds += _CELL_SECONDS * data.rows * len(cache.nodes)
    seconds *= max(map(len, data.imputations), default=1)
    return min(_FEWEST_HALVES * (1 + int(_SPARE_SECONDS / seconds / _FEWEST_HALVES)), _MOST_HALVES)


def splits_groups(data: Dataset) -> bool:
    """Say whether a half takes whole groups."""
    return data.groups is not None and data.groups.max() + 1 >= _FEWEST_GROUPS


def half_of(data: Dataset, seed: int, second: bool) -> Dataset:
    """Return one of the two halves into which `seed` splits the groups, cases or rows."""
    generator = np.random.default_rng(seed)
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


def run_again(cache: ScoreCache, rerun: Rerun) -> Outcome:
    """Find the edge probabilities of one variant."""
    cache = _variant(cache, rerun)
    if is_summed_exactly(cache):
        return Outcome(exact_posterior(cache, progress=False).edge_probabilities().to_numpy(), True)
    post = sample(
        cache,
        seed=rerun.seed,
        precision=_PRECISION,
        max_time=rerun.max_time,
        threads=1,
        progress=False,
    )
    return Outcome(post.edge_probabilities().to_numpy(), post.converged)


def _variant(cache: ScoreCache, rerun: Rerun) -> ScoreCache:
    data, model = cache.dataset, cache.record.model
    assert data is not None and model is not None
    if rerun.model == OTHER_PRIOR:
        return cache.with_prior("koivisto" if cache.prior == "uniform" else "uniform")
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
    # Parent sets that were grown on all the rows would favour the run's own answer.
    return rescore(cache, data).regrown()
