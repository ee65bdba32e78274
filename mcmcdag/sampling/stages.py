"""What a run does next: cool down, tune the ladder, sample, and restart if mixing is slow.

Every decision rests on step counts and draws, never on the clock, so a seed settles the run.
Nothing is tuned while draws are kept: a restart turns the draws so far into burn-in.
"""

import logging
import math
from dataclasses import replace

import numpy as np

from mcmcdag.mcmc.chain import new_chain, power_at
from mcmcdag.mcmc.joint import JointState
from mcmcdag.mcmc.moves.lattice import no_law
from mcmcdag.mcmc.moves.reorder import USUAL_MAX_REORDER
from mcmcdag.sampling.lattice.search import FEW_NODES
from mcmcdag.sampling.problem import Problem
from mcmcdag.sampling.run_state import COOLING, FINISHED, SAMPLING, TUNING, RunState, Trace
from mcmcdag.sampling.segments import next_segment
from mcmcdag.sampling.stopping import FEWEST_SWEEPS, ConvergenceCheck
from mcmcdag.sampling.tuning import (
    RUNG_RATIO,
    TUNING_SWEEPS,
    check_convergence,
    lowest_power,
    retuned,
    retuned_after_restart,
    with_lattice,
)

logger = logging.getLogger(__name__)

# Lengths in sweeps.
_COOLING = 400
_THIN_OF_FIXED_RUN = 25

_TUNING_ROUNDS = 2
# The first ladder ends at the power where a node's log weight still varies by this much.
_FIRST_LADDER_RANGE = 120.0
_FEWEST_RUNGS = 3
_NOTED_IN_WARMUP = 500
_MOST_DRAWS = 2**19
_MOST_CELLS = 2**25


def initial_state(problem: Problem) -> RunState:
    """Set the chains at their starts."""
    options = problem.options
    depth = math.log(_FIRST_LADDER_RANGE / problem.score_range) / math.log(RUNG_RATIO)
    rungs = options.temperatures or max(round(depth) + 1, _FEWEST_RUNGS)
    ladder = np.maximum(
        RUNG_RATIO ** np.arange(rungs), np.geomspace(1, lowest_power(problem), rungs)
    )
    chains, joint = [], list[JointState]()
    for seed in np.random.SeedSequence(options.seed).spawn(options.chains):
        generator = np.random.default_rng(seed)
        graphs = problem.starting_graphs(rungs, generator)
        chains.append(new_chain(graphs, generator.bit_generator.random_raw(1)))
        if problem.imputations is not None:
            fills = problem.imputations[len(joint) % len(problem.imputations)]
            stream = generator.bit_generator.random_raw(1)
            joint.append(JointState(chains[-1].families[0].copy(), fills, stream))
    cooling = cooling_steps(problem)
    logger.info("Stage cooling begins, with the ladder %s.", ladder.round(4))
    nothing = np.empty((options.chains, 0), np.int8)
    return RunState(
        stage=COOLING,
        step=0,
        stop=cooling,
        thin=cooling // (2 * _NOTED_IN_WARMUP) + 1,
        burn_in=0,
        rounds=_TUNING_ROUNDS,
        restart_after=FEWEST_SWEEPS * problem.sweep,
        max_reorder=USUAL_MAX_REORDER,
        chains=tuple(chains),
        ladder=ladder,
        linked=problem.optimum[None],
        focus=np.ones(len(problem.nodes)),
        partners=np.empty((len(problem.nodes), 0), np.int64),
        law=no_law(),
        tries=0.0,
        confined_steps=0,
        searches=0,
        graphs=(np.empty((options.chains, 0, len(problem.nodes)), np.int32),),
        jumps=(nothing,),
        trace=Trace(np.empty(0, np.int64), np.empty(0), nothing.astype(float), nothing),
        joint=tuple(joint),
    )


def next_stage(problem: Problem, state: RunState) -> tuple[RunState, ConvergenceCheck | None]:
    """Choose what follows a stage that has reached its stop, judging any draws."""
    state = state.joined()
    if state.stage == SAMPLING:
        check = check_convergence(problem, state)
        return _after_sampling(problem, state, check), check
    if state.stage == COOLING:
        state = _joint_at_first_rung(_first_chain_at_optimum(problem, state))
        if len(problem.nodes) <= FEW_NODES or not problem.options.has_default_moves:
            state = with_lattice(problem, state, None)
    elif state.step >= TUNING_SWEEPS * problem.sweep:
        state = retuned(problem, state)
    if state.rounds:
        return _tune(problem, state), None
    options = problem.options
    thin = options.thin or problem.sweep * (_THIN_OF_FIXED_RUN if options.draws else 1)
    state = _begin(problem, state, SAMPLING, 0, thin)
    return replace(state, stop=_next_check(problem, state)), None


def skip_burn_in(problem: Problem, state: RunState) -> RunState:
    """Cut the burn-in short, for a few draws from a run that must end before it has any."""
    state = _joint_at_first_rung(state) if state.stage == COOLING else state
    return _begin(problem, state.joined(), SAMPLING, 16 * problem.sweep, problem.sweep)


def cooling_steps(problem: Problem) -> int:
    """Return the length of the cool-down."""
    options = problem.options
    if options.heating_steps is not None:
        return options.heating_steps
    # Heat would erase a chosen start, and the classic chain has none unless asked.
    if options.start != "random" or (options.temperatures == 1 and not options.redraws_freely):
        return 0
    return _COOLING * problem.sweep if options.burn_in is None else options.burn_in // 2


def _first_chain_at_optimum(problem: Problem, state: RunState) -> RunState:
    """Move the first chain to the best graph known: chains that share a poor mode then differ."""
    if problem.options.start != "random" or len(state.chains) == 1:
        return state
    first, *others = state.chains
    families = np.vstack([problem.optimum, first.families[1:]])
    return replace(state, chains=(new_chain(families, first.stream), *others))


def _joint_at_first_rung(state: RunState) -> RunState:
    """Give each completion its ladder's graph: blanks are not drawn during the cool-down."""
    pairs = zip(state.joint, state.chains, strict=False)
    joint = tuple(own._replace(families=chain.families[0].copy()) for own, chain in pairs)
    return replace(state, joint=joint)


def _tune(problem: Problem, state: RunState) -> RunState:
    steps = TUNING_SWEEPS * problem.sweep
    if problem.options.burn_in is not None:
        steps = max(problem.options.burn_in - state.burn_in - state.step, 0) // state.rounds
    state = _begin(problem, state, TUNING, steps, steps // _NOTED_IN_WARMUP + 1)
    return replace(state, rounds=state.rounds - 1)


def _after_sampling(problem: Problem, state: RunState, check: ConvergenceCheck) -> RunState:
    options = problem.options
    if state.draws == options.draws or (options.draws is None and check.may_stop()):
        logger.info("Stage sampling ends after %d steps.", state.step)
        return replace(state, stage=FINISHED)
    stuck = check.is_stuck()
    slow = stuck or (options.draws is None and check.is_slow())
    if slow and options.burn_in is None and state.step >= state.restart_after:
        cause = "the chains disagree" if stuck else "mixing is slow"
        logger.info("Restart after %d steps of sampling: %s.", state.step, cause)
        state = retuned_after_restart(problem, state, check)
        state = replace(state, rounds=_TUNING_ROUNDS, restart_after=3 * state.step)
        return _tune(problem, state)
    if options.draws is None and state.draws == most_draws(problem):
        state = state.halved()
    return replace(state, stop=_next_check(problem, state))


def most_draws(problem: Problem) -> int:
    """Return how many draws a chain may hold before every second one is dropped."""
    options = problem.options
    # Half as many independent draws as this would give an error of 0.6 times the precision.
    wanted = 1.5 / min(max(options.precision, 1e-6), 0.01) ** 2
    total = min(wanted, _MOST_DRAWS, _MOST_CELLS / len(problem.nodes))
    return 2 ** max(math.ceil(math.log2(total / options.chains)), 6)


def _next_check(problem: Problem, state: RunState) -> int:
    """Return the step at which to look at the draws next."""
    options = problem.options
    if options.draws is None:
        wanted = max(1.2 * state.step, FEWEST_SWEEPS * problem.sweep, 64 * state.thin)
    elif options.burn_in is None and 2 * state.restart_after <= options.draws * state.thin:
        wanted = max(2 * state.step, state.restart_after, 500 * state.thin)
    else:
        wanted = options.draws * state.thin
    return state.thin * min(-int(-wanted // state.thin), options.draws or most_draws(problem))


def _begin(problem: Problem, state: RunState, stage: str, stop: int, thin: int) -> RunState:
    """Open a stage. All that went before becomes burn-in, kept for the trace alone."""
    logger.info("Stage %s begins at step %d.", stage, state.burn_in + state.step)
    (graphs,), (jumps,) = state.graphs, state.jumps
    noted = np.arange(graphs.shape[1])[:: graphs.shape[1] // (2 * _NOTED_IN_WARMUP + 1) + 1]
    steps, segment = (noted + 1) * state.thin, next_segment(problem, state, 0)
    powers = [
        power_at(step, segment.swap_interval, segment.cooling, segment.initial_power, 1.0)
        for step in steps
    ]
    latest = Trace(
        state.burn_in + steps,
        problem.options.heating * np.array(powers),
        problem.scores(graphs[:, noted]),
        jumps[:, noted],
    )
    return replace(
        state,
        stage=stage,
        step=0,
        stop=stop,
        thin=thin,
        burn_in=state.burn_in + state.step,
        chains=tuple(new_chain(chain.families, chain.stream) for chain in state.chains),
        linked=np.vstack([problem.optimum, *(chain.families for chain in state.chains)]),
        graphs=(graphs[:, :0].copy(),),
        jumps=(jumps[:, :0].copy(),),
        trace=Trace(*(np.hstack(pair) for pair in zip(state.trace, latest, strict=True))),
    )
