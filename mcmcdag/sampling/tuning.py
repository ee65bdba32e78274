"""Helping chains that mix slowly: with another ladder, with aimed blocks, and with a lattice."""

import logging
import math
from dataclasses import replace

import numpy as np

from mcmcdag.deadline import check_time
from mcmcdag.mcmc.chain import LATTICE, new_chain, run_segment
from mcmcdag.mcmc.lattice.sums import MOST_NODES
from mcmcdag.mcmc.moves.lattice import no_law
from mcmcdag.mcmc.moves.reorder import LANES
from mcmcdag.mcmc.tempering import respace
from mcmcdag.sampling.lattice.search import search_lattice
from mcmcdag.sampling.lattice.trial import confined_steps, covered_shares, ladder_work, may_gain
from mcmcdag.sampling.parts import find_parts
from mcmcdag.sampling.problem import Problem
from mcmcdag.sampling.run_state import RunState
from mcmcdag.sampling.segments import has_restarted, next_segment
from mcmcdag.sampling.stopping import FEWEST_SWEEPS, ConvergenceCheck
from mcmcdag.sampling.traps import freed

logger = logging.getLogger(__name__)

# The sweeps in a round of tuning.
TUNING_SWEEPS = 150
RUNG_RATIO = 0.33
# The focus that a node has from the moves that are not aimed, and the partners of each node.
_UNAIMED, _PARTNERS = 0.5, 32
# A chain that can jump so much less often than another is stranded, and worth a few searches.
_STRANDED_SHARE, _MOST_RESCUES = 0.5, 4
_MOST_FAILURES = 2
# A lattice is of no use if a smaller share of its moves is accepted.
_FEWEST_ACCEPTED = 0.03
_SLOW_SWEEPS = 1.5 * FEWEST_SWEEPS


def check_convergence(problem: Problem, state: RunState) -> ConvergenceCheck:
    """Measure how well the chains of a joined state agree."""
    draws = problem.compact(state.graphs[0])
    return ConvergenceCheck(draws, problem.options.precision, state.step, problem.sweep)


def retuned(problem: Problem, state: RunState) -> RunState:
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
        if not has_restarted(problem, state):
            state = _refocused(state, check)
        if not state.searches or (_has_stranded_chain(state) and state.searches <= _MOST_RESCUES):
            state = with_lattice(problem, state, check)
            # The chains need a round in which to reach any modes that the search has found.
            state = replace(state, rounds=max(state.rounds, int(state.tries > 0)))
    return state


def retuned_after_restart(problem: Problem, state: RunState, check: ConvergenceCheck) -> RunState:
    """Help the nodes that mixed slowly in draws that are given up."""
    state, rungs = _refocused(state, check), len(state.ladder)
    # At first, chains that jump are better helped by a wider lattice than by heat.
    patient = state.tries and not _has_stranded_chain(state) and not has_restarted(problem, state)
    state = with_lattice(problem, state, check)
    if check.is_stuck() and not patient and len(state.ladder) == rungs:
        state = _with_hotter_rungs(problem, state)
    return state


def _has_stranded_chain(state: RunState) -> bool:
    if not state.tries:
        return False
    shares = covered_shares(state.law, state.graphs[0])
    return shares.min() <= _STRANDED_SHARE * shares.max()


def _lacks_nodes(problem: Problem, state: RunState) -> bool:
    """Say whether no chain jumps on a lattice of some nodes, where one of all could be tried."""
    if not state.tries or not len(state.law.ranked.nodes) < len(problem.nodes) <= MOST_NODES:
        return False
    made, accepted = np.transpose([chain.moves[:, LATTICE] for chain in state.chains])
    return bool((accepted < _FEWEST_ACCEPTED * made).all())


def with_lattice(problem: Problem, state: RunState, check: ConvergenceCheck | None) -> RunState:
    """Search for a law of graphs. After a `check`, only if that may speed the run up."""
    options = problem.options
    if "lattice" not in options.moves or (not state.tries and state.searches >= _MOST_FAILURES):
        return state
    if check and state.searches <= _MOST_RESCUES and _lacks_nodes(problem, state):
        logger.info("Jumps fail on the nodes that the lattice lacks, so one of all is sought.")
        bare = replace(state, law=no_law(), tries=0.0, confined_steps=0)
        whole = _after_search(problem, bare, check, every_node=True)
        if whole.tries:
            return whole
        state = replace(state, searches=whole.searches)
    return _after_search(problem, state, check, every_node=False)


def _after_search(
    problem: Problem, state: RunState, check: ConvergenceCheck | None, every_node: bool
) -> RunState:
    options, work = problem.options, math.inf
    if check and not state.tries:
        # Jumps cross the barriers of the cache's weights, and not those that blanks put up.
        check = _check_of_ladders(problem, state) if problem.blanks else check
        work = ladder_work(problem, len(state.ladder), check.sweeps_needed)
    nodes, others_are_loose = state.law.ranked.nodes, every_node
    if not state.tries:
        nodes = np.arange(len(problem.nodes))
        if check and not every_node:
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
    law, plan = found
    covered = plan.covered
    if state.tries and state.graphs[0].size:
        # Confined steps are dear, so they are few if a chain that could jump is still stranded.
        covered = min(covered, covered_shares(law, state.graphs[0]).mean())
    # Hot rungs do their work, if there are any.
    steps = confined_steps(problem, covered) if len(state.ladder) == 1 else 0
    return replace(state, law=law, tries=plan.tries, confined_steps=steps)


def _check_of_ladders(problem: Problem, state: RunState) -> ConvergenceCheck:
    """Measure how copies of the ladders mix over a round of tuning, without the blanks."""
    steps = TUNING_SWEEPS * problem.sweep
    segment = next_segment(problem, replace(state, step=0, thin=problem.sweep), steps)
    graphs = []
    for chain in state.chains:
        check_time()
        graphs.append(run_segment(problem.target, chain, segment).graphs)
    draws = problem.compact(np.array(graphs))
    return ConvergenceCheck(draws, problem.options.precision, steps, problem.sweep)


def _refocused(state: RunState, check: ConvergenceCheck) -> RunState:
    """Share out the blocks so that the nodes' errors come out even."""
    needed = (_UNAIMED + state.focus) * check.node_errors() ** 2 + 1e-12
    return replace(state, focus=needed / needed.mean(), partners=check.slow_partners(_PARTNERS))


def _with_hotter_rungs(problem: Problem, state: RunState) -> RunState:
    """Allow larger blocks, and add a hotter rung or two."""
    state = replace(state, max_reorder=min(state.max_reorder + 2, LANES))
    hotter = state.ladder[-1] * RUNG_RATIO ** np.arange(1, 3)
    hotter = hotter[hotter >= lowest_power(problem)]
    if problem.options.temperatures or not len(hotter):
        return state
    return _with_rungs(state, np.append(state.ladder, hotter))


def _with_rungs(state: RunState, ladder: np.ndarray) -> RunState:
    """Shorten or lengthen the ladder. New rungs start from the hottest graph."""
    logger.info("Ladder changed to %s.", ladder.round(4))
    rungs = np.minimum(np.arange(len(ladder)), len(state.ladder) - 1)
    chains = tuple(new_chain(chain.families[rungs], chain.stream) for chain in state.chains)
    return replace(state, ladder=ladder, chains=chains, confined_steps=0)


def lowest_power(problem: Problem) -> float:
    """Return a power so low that no barrier is left."""
    return min(1 / problem.score_range, 0.1)
