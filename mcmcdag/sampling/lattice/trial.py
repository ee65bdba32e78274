"""Trying a law of graphs out: whether its moves are worth their work."""

from typing import NamedTuple

import numpy as np

from mcmcdag.cache.families import bits_among
from mcmcdag.deadline import check_time
from mcmcdag.jit import kernel
from mcmcdag.mcmc.chain import Segment, new_chain, run_segment
from mcmcdag.mcmc.lattice.sums import RankedSets, rank_sets
from mcmcdag.mcmc.moves.lattice import GraphLaw, Paths, find_cover, new_paths, propose_graph
from mcmcdag.sampling.problem import Problem
from mcmcdag.sampling.stopping import FEWEST_SWEEPS

_PROPOSALS, _CHAINS, _SWEEPS = 400, 8, 16
_PROPOSALS_A_CALL = 100
# A lattice that chains soon wander out of misses most of the posterior.
_LEAST_COVERED = 0.15
# Tries get about as much work as the other moves, within these bounds on the jumps of a sweep.
_FEWEST_JUMPS, _MOST_JUMPS = 1.5, 3.0
# However dear the tries, they get at most so many times that work.
_MOST_WORK = 12
# The confined steps of a mean move. Lesser modes leave some graphs without cover, though unseen.
_MEAN_CONFINED, _UNSEEN_SHARE = 60, 0.015
_MOST_LOOKED_AT = 50
# Work is reckoned, not timed, so that a seed settles the run. The unit is about a microsecond.
_STEP_WORK, _FAMILY_WORK, _NODE_WORK, _ARC_WORK = 0.6, 0.002, 0.4, 0.006
_SEARCH_WORK, _USUAL_TRIES, _MOST_ARCS = 3e5, 10, 100_000


class Plan(NamedTuple):
    """How lattice moves would fare.

    Attributes
    ----------
    tries, covered : float
        The mean tries of a move, and the share of graphs that it can start from.
    try_work, work : float
        The work of one try, and that of a chain which relies on them.
    """

    tries: float
    covered: float
    try_work: float
    work: float


def ranked_sets(problem: Problem, nodes: np.ndarray) -> RankedSets:
    """Rank the families of `nodes` by their weights in the target."""
    return rank_sets(problem.families, problem.target.log_weights(), nodes)


def ladder_work(problem: Problem, rungs: int, sweeps: float) -> float:
    """Reckon the work of a chain that makes no lattice moves."""
    step_work = _STEP_WORK + _FAMILY_WORK * len(problem.kept) / len(problem.nodes)
    return rungs * sweeps * problem.sweep * step_work


def may_gain(problem: Problem, nodes: np.ndarray, graph: np.ndarray, work: float) -> bool:
    """Guess from a typical `graph` if a lattice of `nodes` could lessen a chain's `work`."""
    bits, masks = (
        1 << np.arange(len(nodes)),
        bits_among(problem.families.parents[graph[nodes]], nodes),
    )
    # A try goes through every set with which the graph's orders may begin, if that set is listed.
    sets, arcs = np.zeros((1, 1), np.int64), 0
    while len(sets) and arcs < _MOST_ARCS:
        larger = (sets | bits)[(masks & ~sets == 0) & (bits & sets == 0)]
        sets, arcs = np.unique(larger)[:, None], arcs + len(larger)
    tries_work = _USUAL_TRIES * _try_work(len(nodes), arcs)
    return work > FEWEST_SWEEPS * (ladder_work(problem, 1, 1) + tries_work) + _SEARCH_WORK


def _try_work(nodes: int, arcs: float) -> float:
    return _NODE_WORK * nodes + _ARC_WORK * arcs


def plan_moves(problem: Problem, segment: Segment, law: GraphLaw, rng: np.random.Generator) -> Plan:
    """Weigh proposals against each other, and see how many stay covered as chains wander off."""
    graphs, log_covers, arcs = _propose(law, _PROPOSALS, rng)
    weights = np.exp(log_covers.min() - log_covers)
    acceptance = np.minimum(weights[:, None], weights).mean() / weights.mean()
    covered = _share_still_covered(problem, segment, law, graphs[:_CHAINS], rng)
    rung_work, moves = ladder_work(problem, 1, 1), problem.sweep * problem.options.moves["lattice"]
    try_work = _try_work(len(law.ranked.nodes), arcs.mean())
    a_jump = 1 / max(acceptance * covered, 1e-9)
    wanted = np.clip(rung_work / try_work, _FEWEST_JUMPS * a_jump, _MOST_JUMPS * a_jump)
    tries = min(wanted, _MOST_WORK * rung_work / try_work)
    sweeps = FEWEST_SWEEPS * max(_FEWEST_JUMPS * a_jump / tries, 1)
    work = sweeps * (rung_work + tries * try_work) if covered >= _LEAST_COVERED else np.inf
    return Plan(float(tries / moves), covered, try_work, work)


def confined_steps(problem: Problem, covered: float) -> int:
    """Return the steps that a move makes without cover, if this share of graphs has some."""
    return round(_MEAN_CONFINED / (1 - covered + _UNSEEN_SHARE)) * ("rev" in problem.options.moves)


def are_covered(law: GraphLaw, graphs: np.ndarray) -> np.ndarray:
    """Say which of `graphs`, each over the lattice's nodes, a lattice move could propose."""
    paths = new_paths(law)
    return np.isfinite([find_cover(law, graph, paths)[0] for graph in graphs])


def covered_shares(law: GraphLaw, graphs: np.ndarray) -> np.ndarray:
    """Return the share of each chain's `graphs` that a lattice move could propose."""
    graphs = graphs[:, :: graphs.shape[1] // _MOST_LOOKED_AT + 1].take(law.ranked.nodes, axis=2)
    return np.array([are_covered(law, own).mean() for own in graphs])


def _share_still_covered(
    problem: Problem, segment: Segment, law: GraphLaw, starts: np.ndarray, rng: np.random.Generator
) -> float:
    stop, graphs = _SWEEPS * problem.sweep, []
    segment = segment._replace(start=0, stop=stop, thin=problem.sweep, cooling=0, tries=0.0)
    nodes = law.ranked.nodes
    for start in starts:
        # No edge of this graph leads from the lattice's nodes to the others, so there is no cycle.
        chain = new_chain(problem.sparsest[None], rng.bit_generator.random_raw(1))
        chain.families[0, nodes] = start
        graphs.append(run_segment(problem.target, chain, segment).graphs[_SWEEPS // 2 :])
    return float(covered_shares(law, np.array(graphs)).mean())


def _propose(law: GraphLaw, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return graphs, their log covers, and the arcs tried for each."""
    drawn = np.empty((count, len(law.ranked.nodes)), np.int32), np.empty(count), np.empty(count)
    paths, stream = new_paths(law), rng.bit_generator.random_raw(1)
    for first in range(0, count, _PROPOSALS_A_CALL):
        check_time()
        part = slice(first, first + _PROPOSALS_A_CALL)
        _fill_proposals(law, paths, *(each[part] for each in drawn), stream)
    return drawn


@kernel(allocates=False)
def _fill_proposals(
    law: GraphLaw,
    paths: Paths,
    graphs: np.ndarray,
    log_covers: np.ndarray,
    arcs: np.ndarray,
    stream: np.ndarray,
) -> None:
    for number in range(len(graphs)):
        propose_graph(law, graphs[number], stream)
        log_covers[number], arcs[number] = find_cover(law, graphs[number], paths)
