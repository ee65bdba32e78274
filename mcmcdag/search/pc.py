"""Structure from independence tests: PC-stable (Colombo and Maathuis 2014)."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, combinations, filterfalse, islice, permutations
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.cache.good_graph import good_graph
from mcmcdag.data.audit import Audit, listed
from mcmcdag.data.cases import CaseOptions
from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import CONTINUOUS
from mcmcdag.data.prepare import prepare_dataset
from mcmcdag.data.read import TableLike
from mcmcdag.errors import InputError, check_count, check_positive
from mcmcdag.graph.equivalence import CPDAG
from mcmcdag.imputation.pilot import impute
from mcmcdag.search.independence import Tests, fisher_z, g_squared

_IMPUTATIONS = 9
_BLANKS_NOTE = f"Each test gave its median p-value over {_IMPUTATIONS} imputations of the blanks."
_CUT_SHORT_NOTE = (
    "Tests were given at most {} variables, since more would take too long, so some links may be "
    "indirect. To go further, set max_given."
)
# By default, the sets of one size get this many tests in all, or if that is more, for each pair.
_MOST_TESTS, _MOST_TESTS_A_PAIR = 1_000_000, 50
_TESTS_AT_ONCE = 2**16

Pair = tuple[int, int]
Given = tuple[int, ...]
Separator = tuple[float, Given]


@dataclass(frozen=True, eq=False, repr=False)
class AuditedCPDAG(CPDAG):
    """The class that `pc` found. It equals, and hashes as, the plain `CPDAG`.

    Attributes
    ----------
    audit : Audit
        What was done with the table.
    """

    audit: Audit

    def __repr__(self) -> str:
        sets = (f"Links inside a set are not shown: {listed(names)}." for names in self.audit.sets)
        openings = _BLANKS_NOTE, _CUT_SHORT_NOTE.partition("{")[0]
        own = [note for note in self.audit.notes if note.startswith(openings)]
        return "\n".join([super().__repr__(), *sets, *own])


def pc(
    data: TableLike,
    *,
    alpha: float = 0.05,
    max_given: int | None = None,
    columns: Iterable[Any] | None = None,
    kinds: Mapping[Any, str] | None = None,
    missing: str = "impute",
    counts: Any = "auto",
    weights: Any = None,
) -> AuditedCPDAG:
    """Learn an equivalence class by testing conditional independence.

    Categorical columns get the G² test and continuous ones Fisher's z. The result does not
    depend on the order of the columns.

    Parameters
    ----------
    data : DataFrame or path
        All categorical, or all continuous.
    alpha : float
        The level of each test. A lower one gives fewer edges.
    max_given : int, optional
        The most variables to condition on. By default there is no limit, unless the sets of one
        size need over a million tests, and over 50 for each pair. The result then says so.
    columns, kinds, missing, counts, weights
        As for `score_cache`. The tests take the cases as independent, so there are no groups.
        With blanks, a test gives its median p-value over imputations.

    Returns
    -------
    CPDAG
        As from `DAG.cpdag`. Where the tests contradict each other, the stronger evidence wins,
        and the directed edges never form a cycle. Its `audit` says what was done with the table,
        and links inside one of the audit's `sets` are left out.
    """
    alpha = check_positive("alpha", alpha, 1)
    limit = None if max_given is None else check_count("max_given", max_given)
    cases = CaseOptions(counts=counts, weights=weights)
    table = prepare_dataset(data, columns=columns, kinds=kinds, missing=missing, cases=cases)
    example = dict(zip(table.kinds, table.names, strict=True))
    labelled = {kind.has_levels for kind in example}
    if len(labelled) > 1:
        named = " and ".join(f"{name!r} is {kind.name}" for kind, name in example.items())
        raise InputError(
            f"pc needs all columns categorical or all continuous, but {named}. "
            "Declare them in kinds, or use hill_climb() or sample(), which take mixed tables."
        )
    test, audit = _test_of(table, all(labelled)), table.audit
    if table.blank is not None:
        audit = replace(audit, notes=(*audit.notes, _BLANKS_NOTE))
    # Working in the order of the names settles ties, and rounding, alike for any column order.
    places = sorted(range(len(table.names)), key=table.names.__getitem__)

    position = {table.names[place]: at for at, place in enumerate(places)}
    sets = [{position[name] for name in names} for names in table.audit.sets]
    inside = {pair for members in sets for pair in permutations(members, 2)}

    def by_name(chosen: np.ndarray) -> np.ndarray:
        p_values = test(np.take(places, chosen))
        for members in sets:
            # The rest of its set fixes a member, which would then seem independent of everything.
            among = np.isin(chosen, list(members))
            p_values[among[:, :2].any(axis=1) & (among[:, 2:].sum(axis=1) == len(members) - 1)] = 0
        return p_values

    links, arrows, cut_short = learn_pattern(by_name, len(places), alpha, limit, inside)
    if cut_short is not None:
        audit = replace(audit, notes=(*audit.notes, _CUT_SHORT_NOTE.format(cut_short)))
    links, arrows = [link for link in links if link not in inside], arrows - inside
    directed = [(places[u], places[v]) for u, v in arrows]
    undirected = [(places[u], places[v]) for u, v in links if not {(u, v), (v, u)} & arrows]
    names = table.names
    return AuditedCPDAG(
        names,
        tuple((names[u], names[v]) for u, v in sorted(directed)),
        tuple((names[u], names[v]) for u, v in sorted(map(sorted, undirected))),
        audit,
    )


def _test_of(table: Dataset, labelled: bool) -> Tests:
    """Return the test that suits the table, pooled over imputations if it has blanks."""
    plain = g_squared if labelled else fisher_z
    if table.blank is None:
        return plain(table)
    if not labelled:
        table = replace(table, kinds=(CONTINUOUS,) * len(table.names))
    table = impute(table, "bdeu" if labelled else "bge", 1.0, True, good_graph, _IMPUTATIONS)[1]
    tests = [plain(each) for each in table.completions()]
    return lambda chosen: np.median([test(chosen) for test in tests], axis=0)


class Pattern(NamedTuple):
    """The pairs that no test separates, and the directions found for them.

    `cut_short` is the most variables that were given, if more would have taken too many tests.
    """

    links: list[Pair]
    arrows: set[Pair]
    cut_short: int | None


def learn_pattern(
    tests: Tests, count: int, alpha: float, limit: int | None = None, known: Collection[Pair] = ()
) -> Pattern:
    """Find the skeleton and direct it. The `known` pairs, both ways round, need no test."""
    # Most pairs are separated with nothing given, so these tests are kept in an array.
    marginal, tested = np.zeros((count, count)), np.triu(np.ones((count, count), bool), 1)
    for pair in known:
        tested[pair] = False
    if tested.any():
        marginal[tested] = tests(np.argwhere(tested))
    linked = tested & ~(marginal > alpha)
    around = [set(np.flatnonzero(row).tolist()) for row in linked | linked.T]
    separators: dict[Pair, Separator] = {}
    size, cut_short = 1, None
    most = max(_MOST_TESTS, _MOST_TESTS_A_PAIR * count**2 // 2) if limit is None else math.inf
    while size < max(map(len, around)) and (limit is None or size <= limit):
        # Every test of one size sees the same neighbours.
        if (found := _first_separators(tests, around, size, alpha, most)) is None:
            cut_short = size - 1
            break
        for x, y in found:
            around[x].remove(y)
            around[y].remove(x)
        separators |= found
        size += 1
    for x, y in known:
        around[x].add(y)
    # The set that separates best says which are colliders (Ramsey 2016).
    ends = (pair for others in around for pair in combinations(sorted(others), 2))
    unshielded = {(x, y) for x, y in ends if y not in around[x]}
    best = {pair: separators.get(pair, (marginal[pair], ())) for pair in unshielded}
    for each in range(1, size):
        _improve(tests, around, each, best)
    colliders = [
        (-p_value, x, y, middle)
        for (x, y), (p_value, given) in best.items()
        for middle in (around[x] & around[y]) - set(given)
    ]
    arrows = _orient(around, [each[1:] for each in sorted(colliders)])
    return Pattern(_links(around), arrows, cut_short)


def _first_separators(
    tests: Tests, around: list[set[int]], size: int, alpha: float, most: float
) -> dict[Pair, Separator] | None:
    """Return the first set of this size that separates each linked pair, if one does.

    Gives up, and returns None, after the `most` tests.
    """
    waiting = _untried(around, _links(around), size)
    found: dict[Pair, Separator] = {}
    step, done = 2, 0
    while waiting:
        pairs, chosen, p_values = _try_next(tests, waiting, size, step)
        for at in np.flatnonzero(p_values > alpha).tolist():
            x, y, *given = chosen[at].tolist()
            found.setdefault((x, y), (p_values[at], tuple(given)))
        waiting = {pair: waiting[pair] for pair in pairs if pair not in found}
        # Growing steps need few rounds, and waste few tests past the first that succeeds.
        done, step = done + len(chosen), step + (step + 1) // 2
        if waiting and done > most:
            return None
    return found


def _improve(tests: Tests, around: list[set[int]], size: int, best: dict[Pair, Separator]) -> None:
    """Let each set of this size take the place of a pair's `best`, if it separates better."""
    waiting = _untried(around, best, size)
    while waiting:
        pairs, chosen, p_values = _try_next(tests, waiting, size, _TESTS_AT_ONCE)
        # The tests of one pair are next to each other, and only the best of them can win.
        fresh = np.diff(chosen[:, :2], axis=0, prepend=-1).any(axis=1)
        top = p_values >= np.maximum.reduceat(p_values, np.flatnonzero(fresh))[fresh.cumsum() - 1]
        for (x, y, *given), p_value in zip(
            chosen[top].tolist(), p_values[top].tolist(), strict=True
        ):
            best[x, y] = max(best[x, y], (p_value, tuple(given)))
        waiting = {pair: waiting[pair] for pair in pairs}


def _try_next(
    tests: Tests, waiting: dict[Pair, Iterator[int]], size: int, step: int
) -> tuple[list[Pair], np.ndarray, np.ndarray]:
    """Test each pair's next sets. Return the pairs that may have more, the tests and p-values."""
    step = min(step, _TESTS_AT_ONCE // len(waiting) + 1)
    taken = [list(islice(members, step * size)) for members in waiting.values()]
    counts = [len(members) // size for members in taken]
    given = np.fromiter(chain.from_iterable(taken), np.int64)
    chosen = np.hstack([np.repeat(list(waiting), counts, axis=0), given.reshape(sum(counts), size)])
    pairs = [pair for pair, count in zip(waiting, counts, strict=True) if count == step]
    return pairs, chosen, tests(chosen) if len(chosen) else np.empty(0)


def _links(around: list[set[int]]) -> list[tuple[int, int]]:
    return [(x, y) for x, others in enumerate(around) for y in sorted(others) if x < y]


def _untried(around: list[set[int]], pairs: Iterable[Pair], size: int) -> dict[Pair, Iterator[int]]:
    """For each pair, list end to end the members of all sets of `size` neighbours of either node.

    No set takes a step in Python, or stays a tuple that the garbage collector has to visit.
    """

    def sides(x: int, y: int) -> Iterator[Iterator[Given]]:
        yield combinations(sorted(around[x] - {y}), size)
        yield filterfalse(around[x].issuperset, combinations(sorted(around[y] - {x}), size))

    return {
        (x, y): chain.from_iterable(chain.from_iterable(sides(x, y)))
        for x, y in pairs
        if len(around[x]) >= size or len(around[y]) >= size
    }


def _orient(around: list[set[int]], colliders: list[tuple[int, int, int]]) -> set[tuple[int, int]]:
    """Direct each collider that agrees with those before it, then whatever follows (Meek 1995)."""
    import networkx as nx

    arrows = nx.DiGraph()
    arrows.add_nodes_from(range(len(around)))
    for x, y, middle in colliders:
        if not nx.descendants(arrows, middle) & {x, y}:
            arrows.add_edges_from([(x, middle), (y, middle)])

    def undecided(node: int) -> set[int]:
        return around[node] - {*arrows.pred[node], *arrows.succ[node]}

    def follows(u: int, v: int) -> bool:
        if v not in undecided(u) or nx.has_path(arrows, v, u):
            return False
        sides = permutations(undecided(u) & set(arrows.pred[v]), 2)
        return (
            not around[v].issuperset(arrows.pred[u])
            or nx.has_path(arrows, u, v)
            or any(b not in around[a] for a, b in sides)
        )

    before = -1
    while before < (before := arrows.number_of_edges()):
        for x, y in _links(around):
            for u, v in (x, y), (y, x):
                if follows(u, v):
                    arrows.add_edge(u, v)
    return set(arrows.edges)
