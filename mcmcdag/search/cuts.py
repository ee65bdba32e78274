"""Inequalities that every DAG satisfies, and a search for those that a relaxed solution breaks.

A cut gives a few nodes a mass, and has a threshold ``k``. With ``m(S)`` the amount by which the
mass of a set exceeds ``k``, a family counts ``m(parents + child) - m(parents)``. More parents
never count less, so along a topological order a DAG's families add up to at most ``m(all)``.

With unit masses and ``k = 1`` this says that some member of a cluster has no parent in it
(Bartlett and Cussens 2017), which alone forbids cycles. The others tighten the relaxation where
a few variables depend strongly on each other.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.cache.ranking import Ranking
from mcmcdag.jit import kernel


class Cut(NamedTuple):
    """A threshold, and the nodes that have mass, each repeated once for each unit."""

    threshold: int
    members: tuple[int, ...]


def cut_matrix(ranking: Ranking, cuts: list[Cut]) -> tuple[Any, np.ndarray]:
    """Return the sparse matrix, cut by family, and the upper limit of each row."""
    from scipy.sparse import csr_array

    offsets, columns, counts = ranking.offsets, [np.empty(0, np.int64)], [np.empty(0)]
    for threshold, members in cuts:
        # The last cell answers for the padding.
        mass = np.bincount(members, minlength=len(offsets))
        own = np.concatenate([np.arange(*offsets[v : v + 2]) for v in np.flatnonzero(mass)])
        child = mass[ranking.children[own]]
        count = np.minimum(mass[ranking.parents[own]].sum(axis=1) + child - threshold, child)
        columns.append(own[count > 0])
        counts.append(count[count > 0])
    entries = np.concatenate(counts), np.concatenate(columns), np.cumsum([*map(len, columns)])
    limits = np.array([len(members) - threshold for threshold, members in cuts], float)
    return csr_array(entries, shape=(len(cuts), len(ranking.rows))), limits


def broken_cuts(ranking: Ranking, shares: np.ndarray, rng: np.random.Generator) -> list[Cut]:
    """Find cuts that the families' `shares` break. Whole shares with a cycle always give one."""
    used = np.flatnonzero(shares > 1e-6)
    support, shares = ranking.select(used), shares[used]
    return sorted({*_cycles(support, shares), *_annealed(support, shares, rng)})


def edge_shares(support: Ranking, shares: np.ndarray) -> Any:
    """Add up the families' shares by edge, in a sparse matrix with parents as rows."""
    from scipy.sparse import csr_array

    count = len(support.offsets) - 1
    families, slots = np.nonzero(support.parents >= 0)
    ends = np.array([support.parents[families, slots], support.children[families]], np.int32)
    return csr_array((shares[families], tuple(ends)), (count, count))


def _cycles(support: Ranking, shares: np.ndarray) -> Iterator[Cut]:
    """Yield, for each node, the shortest cycle through it if that lacks less than one edge."""
    from scipy.sparse.csgraph import dijkstra

    edges = edge_shares(support, shares)
    # The small charge on every edge keeps the cycles short, and so the cuts strong.
    edges.data = np.maximum(1 - edges.data, 0) + 1e-6
    lengths, before = dijkstra(edges, return_predecessors=True)
    closing = edges.toarray().T
    around = np.where(closing > 0, lengths + closing, np.inf)
    for first in np.flatnonzero(around.min(axis=1) < 0.99).tolist():
        cycle = [int(around[first].argmin())]
        while cycle[-1] != first:
            cycle.append(int(before[first, cycle[-1]]))
        yield Cut(1, tuple(sorted(cycle)))


def _annealed(support: Ranking, shares: np.ndarray, rng: np.random.Generator) -> Iterator[Cut]:
    """Anneal from the cut of each split family, and yield the most broken cut of each run."""
    count, uses = len(support.offsets) - 1, support.uses()
    steps = 100 * min(count, 100)
    # Heat times an exponential draw is the loss that a Metropolis step accepts.
    nodes, signs = rng.integers(count, size=2 * steps), rng.choice([-1, 1], 2 * steps)
    losses = rng.standard_exponential(2 * steps)
    for family in np.flatnonzero((support.parents[:, 0] >= 0) & (shares < 1 - 1e-6)):
        parents = support.parents[family]
        seed = np.append(parents[parents >= 0], support.children[family])
        threshold, first = int(rng.integers(1, 3)), rng.integers(steps)
        seed, part = np.resize(seed, max(len(seed), threshold + 1)), slice(first, first + steps)
        annealing = _Annealing(
            np.append(seed, nodes[part]),
            np.append(np.ones_like(seed), signs[part]),
            np.append(np.full(len(seed), np.inf), rng.uniform(0.03, 0.2) * losses[part]),
            np.zeros(count, np.int64),
            np.zeros(count, np.int64),
            np.zeros(len(shares), np.int64),
        )
        _anneal_masses(support, shares, uses, threshold, annealing)
        if annealing.best.any():
            yield Cut(threshold, tuple(np.repeat(np.arange(count), annealing.best).tolist()))


class _Annealing(NamedTuple):
    """Proposed changes of mass, with the loss that each may cause, and the state they act on."""

    nodes: np.ndarray
    signs: np.ndarray
    allowances: np.ndarray
    mass: np.ndarray
    best: np.ndarray
    parent_mass: np.ndarray


@kernel(allocates=False)
def _anneal_masses(
    support: Ranking,
    shares: np.ndarray,
    uses: tuple[np.ndarray, np.ndarray],
    threshold: int,
    annealing: _Annealing,
) -> None:
    """Keep in `annealing.best` the masses that break their cut by the most for each unit."""
    use_offsets, families = uses
    mass, parent_mass = annealing.mass, annealing.parent_mass
    excess, record, total = float(threshold), 1e-3, 0
    for step in range(len(annealing.nodes)):
        node, sign = annealing.nodes[step], annealing.signs[step]
        if not 0 <= mass[node] + sign <= threshold or (sign < 0 and total <= threshold + 1):
            continue
        gain = float(-sign)
        for family in range(support.offsets[node], support.offsets[node + 1]):
            gain += shares[family] * _count(mass[node] + sign, parent_mass[family], threshold)
            gain -= shares[family] * _count(mass[node], parent_mass[family], threshold)
        for use in range(use_offsets[node], use_offsets[node + 1]):
            family = families[use]
            child = mass[support.children[family]]
            gain += shares[family] * _count(child, parent_mass[family] + sign, threshold)
            gain -= shares[family] * _count(child, parent_mass[family], threshold)
        # A small charge on mass keeps the cuts sparse.
        if gain - 0.01 * sign < -annealing.allowances[step]:
            continue
        mass[node] += sign
        excess, total = excess + gain, total + sign
        for use in range(use_offsets[node], use_offsets[node + 1]):
            parent_mass[families[use]] += sign
        if total > threshold and excess / total > record + 1e-9:
            record = excess / total
            for each in range(len(mass)):
                annealing.best[each] = mass[each]


@kernel(inline=True)
def _count(child: int, parents: int, threshold: int) -> int:
    return max(min(child + parents - threshold, child), 0)


def halved_cuts(
    ranking: Ranking, shares: np.ndarray, matrix: Any, limits: np.ndarray
) -> tuple[Any, np.ndarray]:
    """Add up cuts, halve them and round down, where the result is broken by `shares`.

    These are the zero-half cuts of Koster, Zymolka and Kutschka (2009). A sum with an odd limit
    gains a half by rounding, and loses half of its slack and of its oddly counted shares, so
    Gaussian elimination modulo 2 clears the largest shares first.
    """
    from scipy.sparse import csr_array

    slack = np.maximum(limits - matrix @ shares, 0).round(6)
    near = np.lexsort((np.diff(matrix.indptr), slack))[: (slack < 0.9).sum()]
    matrix, limits = matrix[near], limits[near]
    used = np.argsort(-shares, kind="stable")[: (shares > 1e-6).sum()]
    # A node's shares add up to 1, so its counts may be taken relative to its main family's.
    mains = used[np.unique(ranking.children[used], return_index=True)[1]]
    used, main = used[~np.isin(used, mains)], matrix[:, mains].toarray()
    relative = matrix[:, used].toarray() - main[:, ranking.children[used]]
    sides = [relative % 2 == 1, np.eye(len(near), dtype=bool), (limits - main.sum(axis=1)) % 2 == 1]
    system = np.column_stack(sides)
    losses = np.concatenate([shares[used], slack[near] + 0.03, [0]])
    free, found = np.ones(len(near), bool), {}
    for column in range(len(used)):
        rows = np.flatnonzero(system[:, column])
        if free[rows].any():
            pivot = rows[free[rows].argmax()]
            rows, free[pivot] = rows[rows != pivot], False
            system[rows] ^= system[pivot]
            odd = system[rows[system[rows, -1]]]
            for row, loss in zip(odd, odd @ losses, strict=True):
                if loss < 0.95:
                    found[row.tobytes()] = loss
    # The sums are dense for a moment, so long lists of families get fewer.
    most = min(60, 1 + 2_000_000 // len(shares))
    best = b"".join(sorted(found, key=found.__getitem__)[:most])
    summed = csr_array(np.frombuffer(best, bool).reshape(-1, len(losses))[:, len(used) : -1])
    sums = (summed @ matrix).toarray()
    main = sums[:, mains]
    halves = (sums - main[:, ranking.children]) // 2
    lowest = np.minimum.reduceat(halves, ranking.offsets[:-1], axis=1)
    new_limits = (summed @ limits - main.sum(axis=1)) // 2 - lowest.sum(axis=1)
    return csr_array(halves - lowest[:, ranking.children]), new_limits
