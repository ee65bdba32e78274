"""Finding the parent limit past which the answer stops changing."""

import secrets
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from mcmcdag.cache.build import score_cache
from mcmcdag.cache.cache import ScoreCache
from mcmcdag.data.audit import listed
from mcmcdag.deadline import check_time, time_limit
from mcmcdag.errors import (
    ConvergenceWarning,
    InputError,
    check_choice,
    check_count,
    check_positive,
    unknown_name,
)
from mcmcdag.graph.constraints import Constraints
from mcmcdag.jit import clock
from mcmcdag.posterior.diagnostics import diagnose_one, r_hat_limit, settled_scores
from mcmcdag.posterior.edges import count_edges, diagnose_edges
from mcmcdag.posterior.graphs import family_rows, family_sizes, sum_over_nodes
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.remote import WorkersLostError
from mcmcdag.sampling.sample import sample
from mcmcdag.search import forests
from mcmcdag.search.common import CacheOrTable
from mcmcdag.search.exact import exact_posterior
from mcmcdag.search.optimum import best_dag

CHEAP_EXACT_NODES = 16
SAME, CHANGED, UNCLEAR, REFERENCE = "same", "changed", "unclear", "reference"
HIGHEST_DEFAULT = 5
# Many edges are compared at once, so two standard errors would often be passed by chance.
STANDARD_ERRORS = 3
# The chance that noise makes any edge seem to change by more than the tolerance.
_FALSE_CHANGES = 0.01
# A run serves a lower limit only if this share of each chain's draws obey it.
_LEAST_SHARE = 0.5


class Answer(NamedTuple):
    """The result under one limit. The matrices have parents as rows."""

    families: int
    best_score: float
    probabilities: np.ndarray
    errors: np.ndarray
    converged: bool


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """How the posterior changes with the parent limit. Print it, or draw it with `plots.sweep`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row a limit: `max_parents`, `families`, `best_score` (with the log prior), `edges`
        (the expected number) and `converged`. `change` is the largest difference of an edge's
        probability from that under the highest limit, `mcse` is its Monte Carlo error, and
        `parent` and `child` name the edge. `answer` is "same", "changed" or "unclear", and
        "reference" for the highest limit.
    limit : int or None
        The lowest limit from which the answer stays the same. None if the sweep shows none.
    tolerance : float
        The largest change that counts as the same.
    seed : int or None
        The seed of the runs. None if the answers are exact.
    cache : ScoreCache
        The scores. ``cache.limited(limit)`` is ready for `sample`.
    """

    table: pd.DataFrame
    limit: int | None
    tolerance: float
    seed: int | None
    cache: ScoreCache
    _answers: dict[int, Answer]

    @property
    def converged(self) -> bool:
        """Whether the result under every limit can be trusted."""
        return bool(self.table["converged"].all())

    @property
    def verdict(self) -> str:
        """The conclusion in plain words."""
        *_, before, highest = self._answers
        if not self.converged:
            doubtful = listed(self.table["max_parents"][~self.table["converged"]])
            return f"NOT converged with a parent limit of {doubtful}. Raise max_time."
        if self.limit == highest:
            return f"The answer changes up to a limit of {highest}, which allows every graph."
        if self.limit is not None:
            return (
                f"The answer stops changing at a parent limit of {self.limit}: from there to "
                f"{highest}, the highest tried, no edge probability differs by more than "
                f"{self.tolerance:g}."
            )
        if self.table["answer"].iloc[-2] == UNCLEAR:
            return "The Monte Carlo errors are too large to tell. Lower precision."
        return f"The answer still changes between limits {before} and {highest}. Try higher limits."

    def edge_probabilities(self, limit: int) -> pd.DataFrame:
        """Return the probability of each edge under one of the limits, with parents as rows."""
        if limit not in self._answers:
            raise unknown_name(limit, self._answers, "limit")
        names = list(self.cache.nodes)
        return pd.DataFrame(self._answers[limit].probabilities, names, names, copy=True)

    def __repr__(self) -> str:
        method = "exact" if self.seed is None else f"sampled with seed {self.seed}"
        notes = [self.verdict, self.cache.record.candidates_note]
        shown = self.table.fillna({"parent": "", "child": ""}).round({"best_score": 2, "edges": 1})
        return "\n".join(
            [
                *(textwrap.fill(note, 80) for note in notes if note),
                f"Edge probabilities are {method}. Changes are from the highest limit.",
                shown.round(3).to_string(index=False, na_rep=""),
            ]
        )


def parent_limit_sweep(
    data: CacheOrTable,
    *,
    limits: Iterable[int] | None = None,
    tolerance: float = 0.05,
    method: Literal["auto", "exact", "sample"] = "auto",
    seed: int | None = None,
    precision: float | None = None,
    max_time: float | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    **scoring: Any,
) -> Sweep:
    """Score once, and find the parent limit past which the edge probabilities stop changing.

    A limit has *changed* the answer if an edge differs from its probability under the highest
    limit by more than `tolerance` plus at least three Monte Carlo errors. It gives the *same*
    answer if every difference, and three times its error, is within `tolerance`.

    Parameters
    ----------
    data : DataFrame, path or ScoreCache
        A table is scored at the highest limit. A cache keeps any lower limits of single nodes.
    limits : iterable of int, optional
        At least two. By default 1 to 5, or up to the limit of a cache that has one.
    tolerance : float
        The largest change in an edge probability that does not matter.
    method : {"auto", "exact", "sample"}
        "auto" is exact up to 16 nodes, and for a limit of 1 up to 400.
    max_time : float, optional
        Seconds for the whole call, scoring included. By default each run has 600.
    seed, precision, threads, executor, progress
        As in `sample`, for each limit. The default precision is a fifth of `tolerance`.
    **scoring
        Options of `score_cache`, such as `kinds`, `ban` and `prior`.

    Returns
    -------
    Sweep

    Warns
    -----
    ConvergenceWarning
        If the run under any limit cannot be trusted.
    """
    tolerance = check_positive("tolerance", tolerance, 1)
    check_choice("method", method, ("auto", "exact", "sample"))
    run = {
        "seed": secrets.randbits(32) if seed is None else check_count("seed", seed),
        "precision": check_positive(
            "precision", tolerance / 5 if precision is None else precision, 0.5
        ),
    }
    whole = np.inf if max_time is None else check_positive("max_time", max_time, np.inf)
    workers: dict[str, Any] = {"threads": threads, "executor": executor, "progress": progress}
    answers = {}
    with time_limit(whole) as deadline:
        cache, tried = _scored(data, limits, scoring, workers)
        exact = method == "exact" or (method == "auto" and len(cache.nodes) <= CHEAP_EXACT_NODES)
        post, sampled = None, cache
        # From the top, since a run may also serve the limits below its own.
        for left, limit in reversed(list(enumerate(tried, 1))):
            if post is not None and (within := _within(post, sampled, limit)):
                answers[limit] = within
                continue
            limited = cache.limited(limit)
            if exact:
                check_time("The sweep")
                answers[limit] = _exact(limited, progress)
            elif method == "auto" and _has_only_forests(limited, limit):
                answers[limit] = _exact_forests(limited)
            else:
                # Time that one run does not need is shared among the rest.
                share = max(deadline.end - clock(), 1e-3) / left
                timed = {} if max_time is None else {"max_time": share}
                post, sampled = _run(limited, run | timed | workers), limited
                answers[limit] = _sampled(post, limited)
    answers = dict(sorted(answers.items()))
    table = pd.DataFrame([_row(cache.nodes, answers, limit, tolerance) for limit in tried])
    settled = tried[-1] if tried[-1] >= len(cache.nodes) - 1 else None
    for limit, answer in zip(tried[-2::-1], table["answer"].iloc[-2::-1], strict=True):
        if answer != SAME:
            break
        settled = limit
    trusted = table["converged"].all()
    used_seed = None if exact else int(run["seed"])
    sweep = Sweep(table, settled if trusted else None, tolerance, used_seed, cache, answers)
    if not trusted:
        warnings.warn(sweep.verdict, ConvergenceWarning, stacklevel=2)
    return sweep


def _scored(
    data: Any, limits: Any, scoring: dict[str, Any], workers: dict[str, Any]
) -> tuple[ScoreCache, list[int]]:
    """Return the cache and the limits to try, which are checked before any scoring."""
    if "max_parents" in scoring:
        raise InputError(
            "limits takes the place of max_parents. To hold some nodes lower, "
            "pass a cache that was scored with those limits."
        )
    scored = isinstance(data, ScoreCache)
    if scored and scoring:
        raise InputError(f"A cache is already scored. Leave out {listed(scoring)}.")
    retain = (
        data.record.constraints if scored else Constraints.parse(0, retain=scoring.get("retain"))
    )
    lowest = max(Counter(child for _, child in retain.retain).values(), default=0)
    if limits is not None:
        if not isinstance(limits, Iterable) or isinstance(limits, str):
            raise InputError(f"limits must be a list such as [1, 2, 3, 4], not {limits!r}.")
        limits = sorted({check_count("Each of limits", limit) for limit in limits})
        if len(limits) < 2:
            raise InputError("A sweep needs at least two different limits, such as [1, 2, 3, 4].")
        if limits[0] < lowest:
            raise InputError(f"retain gives a node {lowest} parents. Start limits at {lowest}.")
    if not scored:
        wanted = limits[-1] if limits else max(HIGHEST_DEFAULT, lowest + 1)
        scoring["retain"] = retain.retain
        data = score_cache(data, max_parents=wanted, **scoring, **workers)
    known, every = data.record.constraints.limits, len(data.nodes) - 1
    if data.record.model is None:
        highest = last = int((data.families.parents >= 0).sum(axis=1).max())
    elif len(known) == len(data.nodes):
        highest = last = max(known.values())
    else:
        highest, last = every, min(max(HIGHEST_DEFAULT, lowest + 1), every)
    limits = limits or list(range(max(lowest, int(last > 1)), last + 1))
    if len(limits) < 2 or highest < min(limits[-1], len(data.nodes) - 1):
        raise InputError(
            f"The scores go up to {highest} parents, too few for this sweep. "
            "Score with a higher max_parents, or give lower limits."
        )
    return data, limits


def _exact(cache: ScoreCache, progress: bool | None) -> Answer:
    matrix = exact_posterior(cache, progress=progress).edge_probabilities().to_numpy()
    return Answer(len(cache), best_dag(cache).score, matrix, np.zeros_like(matrix), True)


def _has_only_forests(cache: ScoreCache, limit: int) -> bool:
    # With blanks, the chains sample a joint posterior that the scores only come near.
    return limit <= 1 and len(cache.nodes) <= forests.MOST_NODES and not cache.augmentation


def _exact_forests(cache: ScoreCache) -> Answer:
    matrix = _outside_sets(forests.edge_probabilities(cache), cache)
    return Answer(len(cache), forests.best_score(cache), matrix, np.zeros_like(matrix), True)


def _within(post: Posterior, cache: ScoreCache, limit: int) -> Answer | None:
    """Answer for a lower limit from a run's own draws, if they are precise enough for that too.

    The draws of a chain that obey the limit are themselves a chain, whose target is the posterior
    under that limit. `cache` is what the run sampled.
    """
    draws, precision = post.draws, post.settings["precision"]
    too_large = (family_sizes(draws) > limit).astype(int)
    obeys = sum_over_nodes(draws, too_large) == 0
    length = obeys.sum(axis=1).min()
    if not post.converged or length < _LEAST_SHARE * obeys.shape[1]:
        return None
    if too_large[family_rows(draws, post.run.optimum)].any():
        return None
    choices = [chain[own][:length] for chain, own in zip(draws.choices, obeys, strict=True)]
    draws = replace(draws, choices=np.array(choices))
    edges = count_edges(draws)
    mcse, r_hat, _ = diagnose_edges(draws, edges, precision)
    score_r_hat = diagnose_one(settled_scores(sum_over_nodes(draws, draws.log_weights)))[1]
    if not ((mcse <= precision).all() and r_hat.max(initial=score_r_hat) <= r_hat_limit(precision)):
        return None
    matrices = edges.matrix(len(cache.nodes)), np.zeros((len(cache.nodes),) * 2)
    matrices[1][edges.parents, edges.children] = mcse
    matrix, errors = (_outside_sets(each, cache) for each in matrices)
    families = int(np.count_nonzero((cache.families.parents[:, limit:] < 0).all(axis=1)))
    return Answer(families, post.optimum_score, matrix, errors, True)


def _outside_sets(matrix: np.ndarray, cache: ScoreCache) -> np.ndarray:
    """Leave out the links inside each of the audit's sets, as a run does."""
    return matrix * ~cache.audit.inside_sets(cache.nodes) if cache.audit else matrix


def _run(cache: ScoreCache, options: dict[str, Any]) -> Posterior:
    # No run need search for limits that bind, since that is what the sweep finds out.
    cache = replace(cache, check_limits=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        post = sample(cache, **options)
    # A run answers Ctrl-C with its draws so far, but the user means to stop the whole sweep.
    if post.settings["stopped"] == "interrupted":
        raise KeyboardInterrupt
    if post.settings["stopped"] == "workers_lost":
        raise WorkersLostError("the sweep could not be completed")
    return post


def _sampled(post: Posterior, cache: ScoreCache) -> Answer:
    matrix = post.edge_probabilities().to_numpy()
    errors = np.zeros_like(matrix)
    errors[post.seen_edges.parents, post.seen_edges.children] = post.edge_table()["mcse"]
    best = max(post.optimum_score, post.scores.max())
    return Answer(len(cache), best, matrix, errors, post.converged)


def _row(
    nodes: tuple[str, ...], answers: dict[int, Answer], limit: int, tolerance: float
) -> dict[str, Any]:
    """Compare one limit with the highest."""
    own, highest = answers[limit], answers[max(answers)]
    row = {
        "max_parents": limit,
        "families": own.families,
        "best_score": own.best_score,
        "edges": own.probabilities.sum(),
        "converged": own.converged,
    }
    if own is highest:
        return row | {"change": 0.0, "mcse": 0.0, "answer": REFERENCE}
    changes = np.abs(own.probabilities - highest.probabilities)
    errors = np.hypot(own.errors, highest.errors)
    # The more edges are in doubt, the further the noise of one of them will reach.
    reach = -NormalDist().inv_cdf(_FALSE_CHANGES / 2 / max(int(np.count_nonzero(errors)), 1))
    answer = UNCLEAR
    if own.converged and highest.converged:
        if (changes - max(reach, STANDARD_ERRORS) * errors).max() > tolerance:
            answer = CHANGED
        elif max(changes.max(), STANDARD_ERRORS * errors.max()) <= tolerance:
            answer = SAME
    worst = np.unravel_index(changes.argmax(), changes.shape)
    parent, child = (nodes[end] if changes.any() else None for end in worst)
    largest = {"change": changes[worst], "mcse": errors[worst], "parent": parent, "child": child}
    return row | largest | {"answer": answer}
