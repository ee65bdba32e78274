"""What a run hands to `Posterior`: the kept draws, and how they were made."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmcdag.cache.families import Families
from mcmcdag.cache.record import CacheRecord


@dataclass(frozen=True, eq=False)
class Draws:
    """Graphs, stored as one small integer a node.

    Attributes
    ----------
    nodes : tuple of str
        The variables.
    families : Families
        Only the parent sets that occur in the draws or in the run's optimum.
    log_weights : numpy.ndarray
        Score plus log prior of each family, never heated.
    choices : numpy.ndarray
        Unsigned, chain by draw by node. Node ``v`` has family ``families.offsets[v] + choice``.
    """

    nodes: tuple[str, ...]
    families: Families
    log_weights: np.ndarray
    choices: np.ndarray


@dataclass(frozen=True)
class Verdict:
    """Whether the draws can be trusted.

    Attributes
    ----------
    converged : bool
        The chains agree on the score and on every edge, and every error is under the precision.
    message : str
        The verdict in plain words; for a failure, with the edges in doubt and what to do.
    doubtful : tuple of (str, str)
        The edges that failed a check, worst first.
    """

    converged: bool
    message: str
    doubtful: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, eq=False)
class Run:
    """The history of a run. Steps and moves are those of the rung whose draws are kept.

    Attributes
    ----------
    settings : dict
        The options as they were settled, in values that JSON can carry: seed, chains, draws,
        thin, burn_in, precision, max_time, moves (name to share), temperatures (number of
        rungs), heating, heating_steps and start; also version, seconds, stopped ("finished",
        "max_time", "interrupted" or "workers_lost"), families_kept and pruning_bound (the most mass
        that pruning can have lost), and blanks_interval (the steps between draws of any blanks).
    cache : CacheRecord
        What was sampled.
    move_names : tuple of str
        The moves, in the order that the arrays below use.
    proposed, accepted : numpy.ndarray
        Chain by move, counted after the burn-in. An accepted move changed the graph.
    jumps : numpy.ndarray
        Chain by draw: the move that last changed the graph since the draw before, or -1. Draw
        ``d`` was taken at step ``burn_in + (d + 1) * thin``.
    warmup_steps, warmup_powers : numpy.ndarray
        The steps of the burn-in at which the trace was noted, and the power in force at each.
    warmup_scores, warmup_jumps : numpy.ndarray
        Chain by noted step: score plus log prior, and as `jumps`.
    ladder : numpy.ndarray
        The power of each rung, falling from 1.
    swap_rates : numpy.ndarray
        Chain by pair of neighbouring rungs.
    optimum : numpy.ndarray
        The best graph known, in the form of one draw's choices.
    optimum_proven : bool
        Whether `optimum` is the exact optimum.
    """

    settings: dict[str, Any]
    cache: CacheRecord
    move_names: tuple[str, ...]
    proposed: np.ndarray
    accepted: np.ndarray
    jumps: np.ndarray
    warmup_steps: np.ndarray
    warmup_powers: np.ndarray
    warmup_scores: np.ndarray
    warmup_jumps: np.ndarray
    ladder: np.ndarray
    swap_rates: np.ndarray
    optimum: np.ndarray
    optimum_proven: bool
