"""What a run does next: cool down, tune the ladder, sample, and start afresh if mixing is slow.

Every decision rests on step counts and draws, never on the clock, so a seed settles the run.
Nothing is tuned while draws are kept: a fresh start turns the draws so far into burn-in.
"""

import math
from dataclasses import replace

import numpy as np

from mcmcdag.mcmc.chain import Leg, new_chain, power_at
from mcmcdag.mcmc.moves.block import link_nodes
from mcmcdag.mcmc.moves.reorder import LANES, USUAL_LARGEST
from mcmcdag.mcmc.tempering import respace
from mcmcdag.sampling.course import COOLING, FINISHED, SAMPLING, TUNING, Course, Trace
from mcmcdag.sampling.problem import Problem
from mcmcdag.sampling.stopping import FEWEST_SWEEPS, Agreement

# Lengths in sweeps.
_COOLING = 400
_TUNING = 150
_THIN_OF_FIXED_RUN = 25

_TUNING_ROUNDS = 2
_RUNG_RATIO = 0.33
# Powers are set by how much a node's log weight still varies: by this much where the cool-down
# begins and where the first ladder ends, and by 1 where the deepest ladder does.
_COOLING_RELIEF = 30.0
_FIRST_RELIEF = 120.0
_FEWEST_RUNGS = 3
_EVEN_SHARE = 0.3
_NOTED_IN_WARMUP = 500
_MOST_DRAWS = 2**19
_MOST_CELLS = 2**25


def first_course(problem: Problem) -> Course:
    """Set the chains at their starts."""
    options = problem.options
    depth = math.log(_FIRST_RELIEF / problem.relief) / math.log(_RUNG_RATIO)
    rungs = options.temperatures or max(round(depth) + 1, _FEWEST_RUNGS)
    ladder = np.maximum(_RUNG_RATIO ** np.arange(rungs), np.geomspace(1, _melting(problem), rungs))
    chains = []
    for seed in np.random.SeedSequence(options.seed).spawn(options.chains):
        generator = np.random.default_rng(seed)
        graphs = problem.starting_graphs(rungs, generator)
        chains.append(new_chain(graphs, generator.bit_generator.random_raw(1)))
    cooling = cooling_steps(problem)
    nothing = np.empty((options.chains, 0), np.int8)
    return Course(
        stage=COOLING,
        step=0,
        stop=cooling,
        thin=cooling // (2 * _NOTED_IN_WARMUP) + 1,
        burn_in=0,
        rounds=_TUNING_ROUNDS,
        patience=FEWEST_SWEEPS * problem.sweep,
        largest=USUAL_LARGEST,
        chains=tuple(chains),
        ladder=ladder,
        linked=problem.optimum[None],
        focus=np.ones(len(problem.nodes)),
        graphs=(np.empty((options.chains, 0, len(problem.nodes)), np.int32),),
        jumps=(nothing,),
        trace=Trace(np.empty(0, np.int64), np.empty(0), nothing.astype(float), nothing),
    )


def next_leg(problem: Problem, course: Course, steps: int) -> Leg:
    """Describe the next `steps` of the present stage."""
    cooling = course.stop if course.stage == COOLING else 0
    return Leg(
        start=course.step,
        stop=course.step + steps,
        thin=course.thin,
        # The power changes once a sweep, and should rise smoothly.
        sweep=min(problem.sweep, course.thin) if cooling else problem.sweep,
        cooling=cooling,
        hottest=min(_COOLING_RELIEF / problem.relief, 0.1),
        ladder=course.ladder,
        shares=problem.shares,
        links=link_nodes(problem.families.parents, course.linked, course.focus),
        largest=course.largest,
    )


def decide(problem: Problem, course: Course) -> tuple[Course, Agreement | None]:
    """Choose what follows a stretch that has reached its stop, judging any draws."""
    course = course.joined()
    if course.stage == SAMPLING:
        agreement = assess(problem, course)
        return _after_sampling(problem, course, agreement), agreement
    if course.stage == COOLING:
        course = _with_witness(problem, course)
    elif course.step >= _TUNING * problem.sweep and len(course.ladder) > 1:
        rates = course.swap_rates.mean(axis=0)
        course = replace(course, ladder=respace(course.ladder, rates))
    if course.rounds:
        return _tune(problem, course), None
    options = problem.options
    thin = options.thin or problem.sweep * (_THIN_OF_FIXED_RUN if options.draws else 1)
    course = _begin(problem, course, SAMPLING, 0, thin)
    return replace(course, stop=_next_check(problem, course)), None


def hurried(problem: Problem, course: Course) -> Course:
    """Cut the burn-in short, for a few draws from a run that must end before it has any."""
    return _begin(problem, course.joined(), SAMPLING, 16 * problem.sweep, problem.sweep)


def assess(problem: Problem, course: Course) -> Agreement:
    """Measure how well the chains of a joined course agree."""
    draws, _ = problem.compact(course.graphs[0])
    return Agreement(draws, problem.options.precision, course.step, problem.sweep)


def _melting(problem: Problem) -> float:
    """Return a power so low that no barrier is left."""
    return min(1 / problem.relief, 0.1)


def cooling_steps(problem: Problem) -> int:
    """Return the length of the cool-down."""
    options = problem.options
    if options.heating_steps is not None:
        return options.heating_steps
    # Heat would erase a chosen start, and the classic chain has none unless asked.
    if options.start != "random" or (options.temperatures == 1 and not options.redraws_freely):
        return 0
    return _COOLING * problem.sweep if options.burn_in is None else options.burn_in // 2


def _with_witness(problem: Problem, course: Course) -> Course:
    """Move the first chain to the best graph known: chains that share a poor mode then differ."""
    if problem.options.start != "random" or len(course.chains) == 1:
        return course
    first, *others = course.chains
    families = np.vstack([problem.optimum, first.families[1:]])
    return replace(course, chains=(new_chain(families, first.stream), *others))


def _tune(problem: Problem, course: Course) -> Course:
    steps = _TUNING * problem.sweep
    if problem.options.burn_in is not None:
        steps = max(problem.options.burn_in - course.burn_in - course.step, 0) // course.rounds
    course = _begin(problem, course, TUNING, steps, steps // _NOTED_IN_WARMUP + 1)
    return replace(course, rounds=course.rounds - 1)


def _after_sampling(problem: Problem, course: Course, agreement: Agreement) -> Course:
    options = problem.options
    if course.draws == options.draws or (options.draws is None and agreement.is_settled()):
        return replace(course, stage=FINISHED)
    stuck = agreement.is_stuck()
    slow = stuck or (options.draws is None and agreement.is_slow())
    if slow and options.burn_in is None and course.step >= course.patience:
        focus = _refocused(course.focus, agreement.node_errors())
        course = replace(course, rounds=_TUNING_ROUNDS, patience=3 * course.step, focus=focus)
        return _tune(problem, _deepened(problem, course) if stuck else course)
    if options.draws is None and course.draws == most_draws(problem):
        course = course.halved()
    return replace(course, stop=_next_check(problem, course))


def _refocused(focus: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Share out the blocks so that the nodes' errors come out even, leaving none idle."""
    needed = focus * errors**2 + 1e-12
    return _EVEN_SHARE + (1 - _EVEN_SHARE) * needed / needed.mean()


def _deepened(problem: Problem, course: Course) -> Course:
    """Allow larger blocks, and add a hotter rung or two that start from the hottest graph."""
    course = replace(course, largest=min(course.largest + 2, LANES))
    hotter = course.ladder[-1] * _RUNG_RATIO ** np.arange(1, 3)
    hotter = hotter[hotter >= _melting(problem)]
    if problem.options.temperatures or not len(hotter):
        return course
    ladder = np.append(course.ladder, hotter)
    rungs = np.minimum(np.arange(len(ladder)), len(course.ladder) - 1)
    chains = tuple(new_chain(chain.families[rungs], chain.stream) for chain in course.chains)
    return replace(course, ladder=ladder, chains=chains)


def most_draws(problem: Problem) -> int:
    """Return how many draws a chain may hold before every second one is dropped."""
    options = problem.options
    # Half as many independent draws as this would give an error of 0.6 times the precision.
    wanted = 1.5 / min(max(options.precision, 1e-6), 0.01) ** 2
    total = min(wanted, _MOST_DRAWS, _MOST_CELLS / len(problem.nodes))
    return 2 ** max(math.ceil(math.log2(total / options.chains)), 6)


def _next_check(problem: Problem, course: Course) -> int:
    """Return the step at which to look at the draws next."""
    options = problem.options
    if options.draws is None:
        wanted = max(1.2 * course.step, FEWEST_SWEEPS * problem.sweep, 64 * course.thin)
    elif options.burn_in is None and 2 * course.patience <= options.draws * course.thin:
        wanted = max(2 * course.step, course.patience, 500 * course.thin)
    else:
        wanted = options.draws * course.thin
    return course.thin * min(-int(-wanted // course.thin), options.draws or most_draws(problem))


def _begin(problem: Problem, course: Course, stage: str, stop: int, thin: int) -> Course:
    """Open a stage. All that went before becomes burn-in, kept for the trace alone."""
    (graphs,), (jumps,) = course.graphs, course.jumps
    noted = np.arange(graphs.shape[1])[:: graphs.shape[1] // (2 * _NOTED_IN_WARMUP + 1) + 1]
    steps, leg = (noted + 1) * course.thin, next_leg(problem, course, 0)
    powers = [power_at(step, leg.sweep, leg.cooling, leg.hottest, 1.0) for step in steps]
    latest = Trace(
        course.burn_in + steps,
        problem.options.heating * np.array(powers),
        problem.scores(graphs[:, noted]),
        jumps[:, noted],
    )
    return replace(
        course,
        stage=stage,
        step=0,
        stop=stop,
        thin=thin,
        burn_in=course.burn_in + course.step,
        chains=tuple(new_chain(chain.families, chain.stream) for chain in course.chains),
        linked=np.vstack([problem.optimum, *(chain.families for chain in course.chains)]),
        graphs=(graphs[:, :0].copy(),),
        jumps=(jumps[:, :0].copy(),),
        trace=Trace(*(np.hstack(pair) for pair in zip(course.trace, latest, strict=True))),
    )
