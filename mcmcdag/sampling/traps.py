"""Freeing a chain whose blanks hold it in a graph that is plainly poor.

Blanks that were drawn under a graph repeat what it has learnt. A chain can thus stay for ever in a
graph that is tens of nats behind, once the blanks are summed out. Between stages, such a chain is
given another's graph and blanks. A chain in a mode that may be heavy is left there, and the verdict
shows it.
"""

import logging
from dataclasses import replace

import numpy as np

from mcmcdag.imputation.redraw import measure_change, new_redraw
from mcmcdag.sampling.problem import Problem
from mcmcdag.sampling.run_state import RunState

logger = logging.getLogger(__name__)

# A measured gain errs on the low side, and must still be this large in most of so many trips.
_PLAIN_GAIN, _TRIPS = 15.0, 5


def freed(problem: Problem, state: RunState) -> RunState:
    """Move each trapped chain to the graph of the chain that scored best in this stage."""
    blanks, target = problem.blanks, problem.target
    # A ladder of one rung only follows the chain, and cannot show that it is trapped.
    if blanks is None or len(state.ladder) == 1:
        return state
    model, joint = blanks.table.model, list(state.joint)
    # Means over the stage, so that chance differences between two graphs do not count.
    weights = target.log_weights()
    means = np.array([weights[own].sum(axis=1).mean() for own in state.graphs[0]])
    # A chain whose ladder scores as low is in another mode, which may be broad and heavy.
    ladders = np.array([weights[chain.families[0]].sum() for chain in state.chains])
    best = joint[means.argmax()].families
    # A chain that was behind for most of the stage may have escaped since.
    reached = np.maximum(means, [weights[own.families].sum() for own in joint])
    for chain in np.flatnonzero(reached < np.minimum(ladders, means.max()) - _PLAIN_GAIN):
        own = joint[chain]
        completion, stream = blanks.table.completion(own.fills), own.stream.copy()
        redraw, ratios = (
            new_redraw(model, completion, target.parents.shape[1]),
            np.empty((_TRIPS, 2)),
        )
        old, new = target.parents[own.families], target.parents[best]
        measure_change(model, completion, redraw, old, new, ratios, stream)
        excess = (
            np.median(ratios[:, 0])
            - (blanks.baselines[best] - blanks.baselines[own.families]).sum()
        )
        if means.max() - means[chain] + blanks.powers.max() * excess > _PLAIN_GAIN:
            logger.info("Chain %d was trapped by its blanks, and is moved.", chain)
            joint[chain] = joint[means.argmax()]._replace(stream=stream)
    return replace(state, joint=tuple(joint))
