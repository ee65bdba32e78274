"""What a run does next: cool down, tune the ladder, sample, and restart if mixing is slow.

Every decision rests on step counts and draws, never on the clock, so a seed settles the run.
Nothing is tuned while draws are kept: a restart turns the draws so far into burn-in.
"""

import logging
import math
from dataclasses import replace

import numpy as np

from mcmcdag.deadline import check_time
from mcmcdag.mcmc.chain import MOVES, Segment, new_chain, power_at, run_segment
from mcmcdag.mcmc.joint import JointState
from mcmcdag.mcmc.lattice.sums import MOST_NODES
from mcmcdag.mcmc.moves.block import link_nodes
from mcmcdag.mcmc.moves.lattice import no_law
from mcmcdag.mcmc.moves.reorder import LANES, USUAL_MAX_REORDER
from mcmcdag.mcmc.tempering import respace
from mcmcdag.sampling.lattice_search import FEW_NODES, search_lattice
from mcmcdag.sampling.lattice_trial import ladder_work, may_gain
from mcmcdag.sampling.parts import find_parts
from mcmcdag.sampling.problem import Problem, move_shares
from mcmcdag.sampling.run_state import COOLING, FINISHED, SAMPLING, TUNING, RunState, Trace
from mcmcdag.sampling.stopping import FEWEST_SWEEPS, ConvergenceCheck
from mcmcdag.sampling.traps import freed

logger = logging.getLogger(__name__)

# Lengths in sweeps.
_COOLING = 400
_TUNING = 150
_THIN_OF_FIXED_RUN = 25

_TUNING_ROUNDS = 2
_RUNG_RATIO = 0.33
# Powers are set by how much a node's log weight still varies: by this much where the cool-down
# begins and where the first ladder ends, and by 1 where the deepest ladder does.
_COOLING_RANGE = 30.0
_FIRST_LADDER_RANGE = 120.0
_FEWEST_RUNGS = 3
# The focus that a node has from the moves that are not aimed, and the partners of each node.
_UNAIMED, _PARTNERS = 0.5, 32
_NOTED_IN_WARMUP = 500
# A chain that makes under this share of another's jumps is stranded, and worth a few searches.
_STRANDED_SHARE, _MOST_RESCUES = 0.5, 4
_MOST_FAILURES = 2
# By how much a slow run raises the weight of a move.
_REV_FACTOR, _REORDER_FACTOR = 12, 4
_SLOW_SWEEPS = 1.5 * FEWEST_SWEEPS
_MOST_DRAWS = 2**19
_MOST_CELLS = 2**25


def initial_state(problem: Problem) -> RunState:
    """Set the chains at their starts."""
    options = problem.options
    depth = math.log(_FIRST_LADDER_RANGE / problem.score_range) / math.log(_RUNG_RATIO)
    rungs = options.temperatures or max(round(depth) + 1, _FEWEST_RUNGS)
    ladder = np.maximum(
        _RUNG_RATIO ** np.arange(rungs), np.geomspace(1, _lowest_power(problem), rungs)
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
        searches=0,
        graphs=(np.empty((options.chains, 0, len(problem.nodes)), np.int32),),
        jumps=(nothing,),
        trace=Trace(np.empty(0, np.int64), np.empty(0), nothing.astype(float), nothing),
        joint=tuple(joint),
    )


def next_segment(problem: Problem, state: RunState, steps: int) -> Segment:
    """Describe the next `steps` of the present stage."""
    cooling = state.stop if state.stage == COOLING else 0
    # The power changes once a sweep, and should rise smoothly.
    interval = min(problem.sweep, state.thin) if cooling else problem.sweep
    # Hot rungs keep half the pace once draws are kept, unless slow mixing has forced a restart.
    untroubled = state.stage == SAMPLING and not _has_restarted(problem, state)
    return Segment(
        start=state.step,
        stop=state.step + steps,
        thin=state.thin,
        swap_interval=interval,
        hot_steps=-(-interval // 2) if untroubled else interval,
        cooling=cooling,
        initial_power=min(_COOLING_RANGE / problem.score_range, 0.1),
        ladder=state.ladder,
        shares=_shares(problem, state),
        links=link_nodes(problem.families.parents, state.linked, state.focus, state.partners),
        max_reorder=state.max_reorder,
        law=state.law,
        tries=state.tries,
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
            state = _with_lattice(problem, state, None)
    elif state.step >= _TUNING * problem.sweep:
        state = _retuned(problem, state)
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


def check_convergence(problem: Problem, state: RunState) -> ConvergenceCheck:
    """Measure how well the chains of a joined state agree."""
    draws = problem.compact(state.graphs[0])
    return ConvergenceCheck(draws, problem.options.precision, state.step, problem.sweep)


def _shares(problem: Problem, state: RunState) -> np.ndarray:
    """Shift the default mix, in a slow run, toward the move that helps most for its cost."""
    options, moves = problem.options, dict(problem.options.moves)
    if not options.has_default_moves or len(problem.nodes) <= FEW_NODES:
        return problem.shares
    if state.tries and len(state.ladder) == 1:
        # What is slow then is the way back from a lesser mode that the lattice lacks.
        moves["rev"] *= _REV_FACTOR
    elif not state.tries and _has_restarted(problem, state):
        moves["reorder"] *= _REORDER_FACTOR
    return move_shares(moves)


def _has_restarted(problem: Problem, state: RunState) -> bool:
    return state.restart_after > FEWEST_SWEEPS * problem.sweep


def _lowest_power(problem: Problem) -> float:
    """Return a power so low that no barrier is left."""
    return min(1 / problem.score_range, 0.1)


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


def _retuned(problem: Problem, state: RunState) -> RunState:
    """Space the ladder after a round of tuning, and help the nodes that mixed slowly in it."""
    if len(state.ladder) > 1:
        rates = state.swap_rates.mean(axis=0)
        state = replace(state, ladder=respace(state.ladder, rates))
        logger.info("Ladder respaced to %s: swap rates %s.", state.ladder.round(4), rates.round(2))
    check = check_convergence(problem, state)
    logger.info("Tuning suggests %.0f sweeps.", check.sweeps_needed)
    if check.sweeps_needed > _SLOW_SWEEPS:
        state = freed(problem, state)
        # A short round misses the slowest edges, which the draws before a restart have shown.
        if not _has_restarted(problem, state):
            state = _refocused(state, check)
        if not state.searches or (_has_stranded_chain(state) and state.searches <= _MOST_RESCUES):
            state = _with_lattice(problem, state, check)
            # The chains need a round in which to reach any modes that the search has found.
            state = replace(state, rounds=max(state.rounds, int(state.tries > 0)))
    return state


def _has_stranded_chain(state: RunState) -> bool:
    jumps = np.array([chain.moves[1, MOVES.index("lattice")] for chain in state.chains])
    return state.tries > 0 and jumps.min() <= _STRANDED_SHARE * jumps.max()


def _with_lattice(problem: Problem, state: RunState, check: ConvergenceCheck | None) -> RunState:
    """Search for a law of graphs. After a `check`, only if that may speed the run up."""
    options, work = problem.options, math.inf
    if "lattice" not in options.moves or (not state.tries and state.searches >= _MOST_FAILURES):
        return state
    if check and not state.tries:
        # Jumps cross the barriers of the cache's weights, and not those that blanks put up.
        check = _check_of_ladders(problem, state) if problem.blanks else check
        work = ladder_work(problem, len(state.ladder), check.sweeps_needed)
    nodes, others_are_loose = state.law.ranked.nodes, False
    if not state.tries:
        nodes = np.arange(len(problem.nodes))
        if check:
            nodes, others_are_loose = find_parts(problem, check)
    if len(nodes) > MOST_NODES or not may_gain(problem, nodes, state.chains[0].families[0], work):
        return state
    rng = np.random.default_rng([options.seed or 0, state.searches])
    found = search_lattice(
        problem, next_segment(problem, state, 0), nodes, state.graphs[0], work, rng
    )
    state = replace(state, searches=state.searches + 1)
    if found is None:
        return state
    # Hot rungs are of no more use if the jumps reach every node that could meet a barrier.
    if others_are_loose and not options.temperatures:
        state = _with_rungs(state, state.ladder[:1])
    return replace(state, law=found[0], tries=found[1])


def _check_of_ladders(problem: Problem, state: RunState) -> ConvergenceCheck:
    """Measure how copies of the ladders mix over a round of tuning, without the blanks."""
    steps = _TUNING * problem.sweep
    segment = next_segment(problem, replace(state, step=0, thin=problem.sweep), steps)
    graphs = []
    for chain in state.chains:
        check_time()
        graphs.append(run_segment(problem.target, chain, segment).graphs)
    draws = problem.compact(np.array(graphs))
    return ConvergenceCheck(draws, problem.options.precision, steps, problem.sweep)


def _tune(problem: Problem, state: RunState) -> RunState:
    steps = _TUNING * problem.sweep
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
        restarted, state = _has_restarted(problem, state), _refocused(state, check)
        state = replace(state, rounds=_TUNING_ROUNDS, restart_after=3 * state.step)
        # At first, chains that jump are better helped by a wider lattice than by heat.
        patient = state.tries and not _has_stranded_chain(state) and not restarted
        rungs = len(state.ladder)
        state = _with_lattice(problem, state, check)
        if stuck and not patient and len(state.ladder) == rungs:
            state = _with_hotter_rungs(problem, state)
        return _tune(problem, state)
    if options.draws is None and state.draws == most_draws(problem):
        state = state.halved()
    return replace(state, stop=_next_check(problem, state))


def _refocused(state: RunState, check: ConvergenceCheck) -> RunState:
    """Share out the blocks so that the nodes' errors come out even."""
    needed = (_UNAIMED + state.focus) * check.node_errors() ** 2 + 1e-12
    return replace(state, focus=needed / needed.mean(), partners=check.slow_partners(_PARTNERS))


def _with_hotter_rungs(problem: Problem, state: RunState) -> RunState:
    """Allow larger blocks, and add a hotter rung or two."""
    state = replace(state, max_reorder=min(state.max_reorder + 2, LANES))
    hotter = state.ladder[-1] * _RUNG_RATIO ** np.arange(1, 3)
    hotter = hotter[hotter >= _lowest_power(problem)]
    if problem.options.temperatures or not len(hotter):
        return state
    return _with_rungs(state, np.append(state.ladder, hotter))


def _with_rungs(state: RunState, ladder: np.ndarray) -> RunState:
    """Shorten or lengthen the ladder. New rungs start from the hottest graph."""
    logger.info("Ladder changed to %s.", ladder.round(4))
    rungs = np.minimum(np.arange(len(ladder)), len(state.ladder) - 1)
    chains = tuple(new_chain(chain.families[rungs], chain.stream) for chain in state.chains)
    return replace(state, ladder=ladder, chains=chains)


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
