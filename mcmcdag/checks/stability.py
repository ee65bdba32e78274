"""Asking which findings of a run survive other rows and other models."""

import warnings
from collections.abc import Generator
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd

from mcmcdag.cache.cache import ScoreCache
from mcmcdag.checks.claims import link_claims
from mcmcdag.checks.firmness import Stability, is_settled, judge, run_digest
from mcmcdag.checks.original import original_cache
from mcmcdag.checks.reruns import (
    ROUND,
    Outcome,
    Rerun,
    affordable_halves,
    nearby_models,
    run_again,
    splits_groups,
)
from mcmcdag.data.read import TableLike
from mcmcdag.deadline import check_time, seconds_left
from mcmcdag.errors import ConvergenceWarning, InputError, check_count
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.workers import Workers, check_workers, progress_bar

_FEWEST_CASES = 10
# A rerun may take as long as the run did, or else this long.
_LEAST_SECONDS = 30.0


def stability(
    post: Posterior,
    data: TableLike | ScoreCache,
    *,
    halves: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Stability:
    """Repeat an analysis on halves of its rows and under nearby models, and say what holds.

    A posterior takes its model as true, so on real data it overstates directions. The reruns keep
    the run's constraints, and take whole groups where there are groups.

    Parameters
    ----------
    post : Posterior
        The run, fresh or loaded.
    data : table, path or ScoreCache
        The run's table, or the cache that `score_cache` made of it. Only the cache knows of edge
        beliefs and of `candidates`.
    halves : int, optional
        How many random halves to try. They come in pairs that share no row. By default they go on
        until more would hardly change a verdict, up to 96 for a small table and 8 for a large one.
    seed : int, optional
        Settles the halves and their draws. The default is the seed of the run.
    threads : int, optional
        For the scores and the chains of each rerun. By default, every core.
    executor : concurrent.futures.Executor, optional
        Where to do the reruns instead, all at once.
    progress : bool, optional
        Show a progress bar. By default, in a terminal or a notebook.

    Returns
    -------
    Stability

    Warns
    -----
    ConvergenceWarning
        If the run, or any rerun, did not converge.
    """
    if not isinstance(post, Posterior):
        raise InputError(f"stability takes the result of sample(), not a {type(post).__name__}.")
    if post.settings["heating"] != 1:
        raise InputError("This run was heated. Use stability(post.reweighted(), data).")
    halves = None if halves is None else check_count("halves", halves, 2)
    seed = check_count("seed", post.settings["seed"] if seed is None else seed)
    check_workers(threads, executor, progress)
    cache = original_cache(post, data, threads=threads, executor=executor, progress=progress)
    assert cache.dataset is not None
    if cache.dataset.audit.rows_used < _FEWEST_CASES:
        raise InputError(f"Stability needs at least {_FEWEST_CASES} rows, to take halves of them.")

    links, models = link_claims(post), nearby_models(cache)
    run = post.settings
    steps = run["chains"] * run["temperatures"] * (run["burn_in"] + run["draws"] * run["thin"])
    most = halves or affordable_halves(cache, steps)
    seconds = min(max(post.settings["seconds"], _LEAST_SECONDS), max(seconds_left(), 0.1))
    seeds = np.random.SeedSequence(seed).generate_state(most).tolist()
    reruns = [Rerun(seeds[0], seconds, model=model) for model in models]
    reruns += [Rerun(seeds[half // 2], seconds, bool(half % 2)) for half in range(most)]
    first, second = (pd.Index(post.nodes).get_indexer(links[end]) for end in "ab")
    found, unconverged = [], 0
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        closing(_outcomes(cache, reruns, threads, executor)) as outcomes,
        progress_bar(progress, "Stability", len(reruns), unit=" reruns") as bar,
    ):
        for done, (edges, converged) in enumerate(outcomes, 1 - len(models)):
            found.append([edges[first, second], edges[second, first]])
            unconverged += not converged
            bar.update()
            if not halves and done > 0 and done % ROUND == 0:
                in_models, in_halves = np.split(np.array(found), [len(models)])
                if is_settled(links, in_halves, in_models):
                    break

    notes = [] if post.converged else ["The run did not converge."]
    if unconverged:
        notes.append(f"{unconverged} of the {len(found)} reruns did not converge.")
    caution = " ".join(notes) or None
    if caution:
        warnings.warn(f"{caution} Stability may be misjudged.", ConvergenceWarning, stacklevel=2)
    in_models, in_halves = np.split(np.array(found), [len(models)])
    table = judge(post, in_halves, in_models)
    unit = "groups" if splits_groups(cache.dataset) else cache.dataset.audit.unit
    return Stability(table, len(in_halves), unit, tuple(models), seed, caution, run_digest(post))


def _outcomes(
    cache: ScoreCache, reruns: list[Rerun], threads: int | None, executor: Executor | None
) -> Generator[Outcome, None, None]:
    if executor is not None:
        # A copy has none of the cache's lookup tables, which workers need not be sent.
        with Workers(replace(cache), threads, executor) as workers:
            yield from workers.map(run_again, reruns)
        return
    # One after another, since Ctrl-C and a time limit reach only the calling thread.
    for rerun in reruns:
        check_time("Stability")
        yield run_again(cache, rerun, threads)
