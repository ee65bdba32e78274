"""The public entry to the sampler."""

import math
import secrets
import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from mcmcdag.cache.build import score_cache
from mcmcdag.cache.cache import ScoreCache
from mcmcdag.data.prepare import named_frame
from mcmcdag.deadline import OutOfTimeError, time_limit, under
from mcmcdag.errors import ConvergenceWarning, check_positive
from mcmcdag.formats.files import PathLike
from mcmcdag.graph.dag import DAG
from mcmcdag.interrupts import shielded
from mcmcdag.jit import clock
from mcmcdag.mcmc.chain import MOVES
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.posterior.record import Run, Verdict
from mcmcdag.sampling.calibration import calibrated
from mcmcdag.sampling.checkpoint import open_checkpoint
from mcmcdag.sampling.options import Options
from mcmcdag.sampling.problem import Problem, prepare
from mcmcdag.sampling.run_state import RunState
from mcmcdag.sampling.runner import Runner, shared_arrays
from mcmcdag.sampling.stages import cooling_steps, initial_state, most_draws
from mcmcdag.sampling.stopping import ConvergenceCheck
from mcmcdag.search.common import CacheOrTable
from mcmcdag.version import __version__
from mcmcdag.workers import Workers, check_workers, progress_bar


def sample(
    cache: CacheOrTable,
    *,
    seed: int | None = None,
    chains: int = 4,
    draws: int | None = None,
    thin: int | None = None,
    burn_in: int | None = None,
    precision: float = 0.01,
    max_time: float = 600,
    moves: Mapping[str, float] | None = None,
    temperatures: int | Literal["auto"] = "auto",
    heating: float = 1.0,
    heating_steps: int | None = None,
    start: Literal["random", "empty", "hill_climb"] | DAG = "random",
    checkpoint: PathLike | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Posterior:
    """Draw DAGs from the posterior, until the answer can be trusted.

    Ctrl-C returns the draws so far, and so does the loss of an executor's workers.

    Parameters
    ----------
    cache : ScoreCache, DataFrame or path
        The target. A table is scored with the defaults of `score_cache`.
    seed : int, optional
        Settles the draws, for any `threads` or `executor`. By default a fresh one is recorded.
    chains : int
        Independent chains. It takes at least two to show convergence.
    draws : int, optional
        Draws to keep from each chain. By default the run goes on until it has converged.
    thin : int, optional
        Steps for each kept draw. Without `draws` it doubles as needed, to bound the memory.
    burn_in : int, optional
        Steps to discard first; never fewer than `heating_steps`. By default the run also
        discards its draws and tunes itself again whenever the chains stay far apart.
    precision : float
        The Monte Carlo error that every edge probability must be under.
    max_time : float
        Seconds for the whole call, not counting compilation, after which the run returns what
        it has. A table that cannot be scored in that time is refused.
    moves : mapping, optional
        Relative weights of "mc3", "rev", "mbr", "block", "reorder", "covered" and "lattice".
    temperatures : int or "auto"
        The rungs of each chain's tempering ladder. 1 is a plain chain.
    heating : float
        Flat heating: sample the posterior raised to this power. See `Posterior.reweighted`.
    heating_steps : int, optional
        Scheduled heating: the power rises exponentially over this many steps of the burn-in.
    start : {"random", "empty", "hill_climb"} or DAG
        Where the chains begin. With "random", the first of several chains is moved to the best
        graph known after any heating, so that chains in a poor mode disagree with it.
    checkpoint : path, optional
        A file that holds the run's state. The same call resumes from it, to the same draws.
        Only one run at a time may use it.
    threads : int, optional
        By default, every core.
    executor : concurrent.futures.Executor, optional
        Runs the scoring and the chains elsewhere.
    progress : bool, optional
        Show a progress bar. By default, in a terminal or a notebook.

    Returns
    -------
    Posterior
        The draws, with the verdict on them in `converged` and `summary()`.

    Warns
    -----
    ConvergenceWarning
        If the draws cannot be trusted. It names the edges in doubt, and what to do.
    """
    began = clock()
    options = Options.checked(
        seed=seed,
        chains=chains,
        draws=draws,
        thin=thin,
        burn_in=burn_in,
        precision=precision,
        moves=moves,
        temperatures=temperatures,
        heating=heating,
        heating_steps=heating_steps,
        start=start,
    )
    max_time = check_positive("max_time", max_time, math.inf)
    check_workers(threads, executor, progress)
    with (
        time_limit(max_time) as deadline,
        shielded() as shield,
        open_checkpoint(checkpoint, options) as store,
    ):
        if not isinstance(cache, ScoreCache):
            if options.draws:
                cache = named_frame(cache)
                options.check_memory(len(cache.columns))
            cache = score_cache(cache, threads=threads, executor=executor, progress=progress)
        if isinstance(options.start, DAG):
            cache = cache.including(options.start)
        if store:
            store.belongs_to(cache.fingerprint)
            options = store.options
        if options.seed is None:
            options = replace(options, seed=secrets.randbits(32))

        binding_limits = _binding_limits(cache, max_time)
        problem = calibrated(prepare(cache, options), cache.augmentation)
        # Saved draws are returned however little time is left.
        with under():
            state = (store.saved_state(problem) if store else None) or initial_state(problem)
        with (
            Workers(shared_arrays(problem, state), threads, executor) as workers,
            progress_bar(progress, "sampling", None, unit=" steps", unit_scale=True) as bar,
        ):
            runner = Runner(problem, state, workers, bar, store)
            state, check = runner.run(deadline, shield)

        verdict = _judge(problem, check, runner, resumable=bool(store and store.exists))
        ending = {"stopped": runner.stopped, "max_time": max_time, "seconds": clock() - began}
        ending["parents_supported"] = binding_limits
        if not verdict.converged:
            warnings.warn(verdict.message, ConvergenceWarning, stacklevel=2)
        run = _record(problem, state, cache, ending)
        return Posterior(check.draws, run, verdict, check.edge_diagnostics)


def _binding_limits(cache: ScoreCache, max_time: float) -> dict[str, int] | None:
    """Find which parent limits bind, unless that would take much of the run's time."""
    with suppress(OutOfTimeError), time_limit(max_time / 4):
        return cache.binding_limits()
    return None


def _judge(problem: Problem, check: ConvergenceCheck, runner: Runner, resumable: bool) -> Verdict:
    """Give the verdict, with the remedy that suits how the run was set up and how it ended."""
    options, stuck, cut_short = problem.options, check.is_stuck(), runner.cause
    objections = [f"the run {cut_short}"] if cut_short else []
    longer = "Repeat the call to resume from the checkpoint" if resumable else "Raise max_time"
    floor = 0.5 / math.sqrt(options.chains * most_draws(problem))
    if runner.stopped == "workers_lost":
        remedy = f"Restart the workers. {longer if resumable else 'Then repeat the call'}."
    elif options.chains == 1:
        objections.append("a single chain cannot show that it is not stuck")
        remedy = "Run at least two chains."
    elif options.temperatures == 1 and options.start != "random":
        objections.append("plain chains that begin at the same graph can be stuck together")
        remedy = "Leave start or temperatures at its default."
    elif stuck and (options.temperatures or not options.redraws_freely):
        remedy = "Leave temperatures and moves at their defaults, which are made to escape traps."
    elif not cut_short:
        remedy = "Leave out draws, to run until convergence; or raise draws or thin."
    elif options.draws is None and options.precision < floor:
        remedy = f"Raise precision: the draws that fit in memory cannot go far below {floor:.1g}."
    elif stuck:
        remedy = f"{longer}, or ease the problem: fewer variables, or bans or tiers."
    else:
        remedy = f"{longer}, or accept a larger precision."
    return check.verdict(objections, remedy)


def _record(problem: Problem, state: RunState, cache: ScoreCache, ending: dict[str, Any]) -> Run:
    options = problem.options
    used = [MOVES.index(name) for name in options.moves]
    counts = np.array([chain.moves[:, used] for chain in state.chains])
    # Numbers the moves in use, and sends -1 to itself.
    renumbered = np.full(len(MOVES) + 1, -1, np.int8)
    renumbered[used] = np.arange(len(used))
    settled = {
        "draws": state.draws,
        "thin": state.thin,
        "burn_in": state.burn_in,
        "temperatures": len(state.ladder),
        "heating_steps": min(cooling_steps(problem), state.burn_in),
        "version": __version__,
        "families_kept": len(problem.kept),
        "pruning_bound": problem.pruning_bound,
        "blanks_interval": problem.blanks.interval if problem.blanks else None,
    }
    return Run(
        settings=options.plain() | settled | ending,
        cache=cache.record,
        move_names=tuple(options.moves),
        proposed=counts[:, 0],
        accepted=counts[:, 1],
        jumps=renumbered[state.jumps[0]],
        warmup_steps=state.trace.steps,
        warmup_powers=state.trace.powers,
        warmup_scores=state.trace.scores,
        warmup_jumps=renumbered[state.trace.jumps],
        ladder=state.ladder,
        swap_rates=state.swap_rates,
        optimum=problem.best_choices(state.graphs[0]),
        optimum_proven=problem.proven,
    )
