"""Which nodes a lattice should span: the parts of the graph that mix slowly, each of them whole.

A node that is hardly linked could stand anywhere in an order, and would double the sets needed.
"""

import numpy as np

from mcmcdag.graph.stack import reached
from mcmcdag.sampling.problem import Problem
from mcmcdag.sampling.stopping import ConvergenceCheck

# A link is firm if a chain has it this often, or if the child's best set owes it so many nats.
_FIRM_SHARE, _FIRM_GAIN = 0.8, 3.0
# A node is slow if it has this share of the worst error.
_SLOW = 0.5


def find_parts(problem: Problem, check: ConvergenceCheck) -> tuple[np.ndarray, bool]:
    """Return the nodes that firm links join to a slow one, and whether those are all the links."""
    count, edges, errors = len(problem.nodes), check.edges, check.node_errors()
    ends = np.sort([edges.parents, edges.children], axis=0)
    links, which = np.unique(ends, axis=1, return_inverse=True)
    shares = np.zeros((links.shape[1], check.chains))
    np.add.at(shares, which.ravel(), edges.counts.sum(axis=2) / check.length)
    needed = [
        (parent, child) for child in range(count) for parent in _needed_parents(problem, child)
    ]
    firm = np.hstack(
        [links[:, shares.max(axis=1) >= _FIRM_SHARE], np.array(needed, int).reshape(-1, 2).T]
    )
    tails, heads = np.hstack([firm, firm[::-1]])
    spanned = reached(tails, heads, errors >= _SLOW * errors.max())
    return np.flatnonzero(spanned), bool(spanned[tails].all())


def _needed_parents(problem: Problem, child: int) -> list[int]:
    rows = slice(*problem.families.offsets[child : child + 2])
    parents, weights = problem.families.parents[rows], problem.log_weights[rows]
    rivals, best = parents[weights > weights.max() - _FIRM_GAIN], parents[weights.argmax()]
    needed = [parent for parent in best[best >= 0] if (rivals == parent).any(axis=1).all()]
    required = problem.families.parents[problem.sparsest[child]]
    return [*needed, *required[required >= 0]]
