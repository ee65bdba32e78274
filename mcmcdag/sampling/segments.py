"""How the chains move in the present stage of a run."""

import numpy as np

from mcmcdag.mcmc.chain import MOVES, Segment
from mcmcdag.mcmc.moves.block import link_nodes
from mcmcdag.sampling.lattice.search import FEW_NODES
from mcmcdag.sampling.problem import Problem
from mcmcdag.sampling.run_state import COOLING, RunState
from mcmcdag.sampling.stopping import FEWEST_SWEEPS

# The cool-down begins at the power where a node's log weight still varies by this much.
_COOLING_RANGE = 30.0
# A slow run multiplies the weight of reorder moves by this, and a run that jumps divides it.
_REORDER_FACTOR = 4


def next_segment(problem: Problem, state: RunState, steps: int) -> Segment:
    """Describe the next `steps` of the present stage."""
    cooling = state.stop if state.stage == COOLING else 0
    # The power changes once a sweep, and should rise smoothly.
    interval = min(problem.sweep, state.thin) if cooling else problem.sweep
    # Hot rungs keep half the pace, unless slow mixing has forced a restart.
    untroubled = not has_restarted(problem, state)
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
        confined_steps=state.confined_steps,
    )


def _shares(problem: Problem, state: RunState) -> np.ndarray:
    """Shift the default mix toward the moves that help this run most for their cost."""
    options, moves = problem.options, dict(problem.options.moves)
    if options.has_default_moves and len(problem.nodes) > FEW_NODES:
        if not state.tries and has_restarted(problem, state):
            moves["reorder"] *= _REORDER_FACTOR
        elif state.tries and len(state.ladder) == 1:
            # Jumps cross the barriers now, and REV soonest brings a chain to where it can jump.
            moves["rev"] += moves["reorder"] * (1 - 1 / _REORDER_FACTOR)
            moves["reorder"] /= _REORDER_FACTOR
    return _cumulative_shares(moves)


def has_restarted(problem: Problem, state: RunState) -> bool:
    """Say whether slow mixing has cost the run its first draws."""
    return state.restart_after > FEWEST_SWEEPS * problem.sweep


def _cumulative_shares(moves: dict[str, float]) -> np.ndarray:
    """Return the cumulative probabilities of the moves, for the first rung and for the others."""
    # A lattice is weighed for the first rung. Reorder and covered moves need no heat, so hot rungs
    # do without them too if they can. Their turns go to the cheapest move.
    hot = dict(moves)
    spared = hot.pop("lattice", 0.0)
    if "mc3" in moves or "block" in moves:
        spared += hot.pop("reorder", 0.0) + hot.pop("covered", 0.0)
        hot["mc3" if "mc3" in moves else "block"] += spared
    sums = np.cumsum([[mix.get(name, 0.0) for name in MOVES] for mix in (moves, hot)], axis=1)
    return sums / sums[:, -1:]
