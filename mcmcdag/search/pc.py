"""Structure from independence tests: PC-stable (Colombo and Maathuis 2014)."""

import functools
import statistics
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from typing import Any

from mcmcdag.data.audit import Audit, listed
from mcmcdag.data.cases import CaseOptions
from mcmcdag.data.dataset import Dataset
from mcmcdag.data.kinds import CONTINUOUS
from mcmcdag.data.prepare import prepare_dataset
from mcmcdag.data.read import TableLike
from mcmcdag.errors import InputError, check_count, check_positive
from mcmcdag.graph.equivalence import CPDAG
from mcmcdag.imputation.pilot import impute
from mcmcdag.search.independence import Test, fisher_z, g_squared

_IMPUTATIONS = 9
_BLANKS_NOTE = f"Each test gave its median p-value over {_IMPUTATIONS} imputations of the blanks."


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
        blanks = [note for note in self.audit.notes if note == _BLANKS_NOTE]
        return "\n".join([super().__repr__(), *sets, *blanks])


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
        The most variables to condition on. The default has no limit.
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

    def by_name(x: int, y: int, given: tuple[int, ...]) -> float:
        # The rest of its set fixes a member, which would then seem independent of everything.
        if any(members.difference(given) in ({x}, {y}) for members in sets):
            return 0.0
        return test(places[x], places[y], tuple(places[each] for each in given))

    links, arrows = learn_pattern(by_name, len(places), alpha, limit, inside)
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


def _test_of(table: Dataset, labelled: bool) -> Test:
    """Return the test that suits the table, pooled over imputations if it has blanks."""
    plain = g_squared if labelled else fisher_z
    if table.blank is None:
        return plain(table)
    if not labelled:
        table = replace(table, kinds=(CONTINUOUS,) * len(table.names))
    table = impute(table, "bdeu" if labelled else "bge", 1.0, True, _IMPUTATIONS)[1]
    tests = [plain(each) for each in table.completions()]
    return lambda x, y, given: statistics.median(test(x, y, given) for test in tests)


def learn_pattern(
    test: Test,
    count: int,
    alpha: float,
    limit: int | None = None,
    known: Collection[tuple[int, int]] = (),
) -> tuple[list[tuple[int, int]], set[tuple[int, int]]]:
    """Return the pairs that no test separates, and the directions found for them.

    The `known` pairs, listed both ways round, are linked without a test.
    """
    test = functools.lru_cache(1 << 18)(test)
    around = [set(range(count)) - {node} for node in range(count)]
    for x, y in known:
        around[x].remove(y)
    separators: dict[tuple[int, int], tuple[float, tuple[int, ...]]] = {}
    size = 0
    while size < max(map(len, around)) and (limit is None or size <= limit):
        # Every test of one size sees the same neighbours, whatever has been removed meanwhile.
        frozen = [set(each) for each in around]
        for x, y in _links(frozen):
            for given in _subsets(frozen, x, y, size):
                if (p_value := test(x, y, given)) > alpha:
                    separators[x, y] = p_value, given
                    around[x].remove(y)
                    around[y].remove(x)
                    break
        size += 1
    for x, y in known:
        around[x].add(y)
    colliders = []
    for (x, y), first in separators.items():
        if shared := around[x] & around[y]:
            # The set that separates best says which are colliders (Ramsey 2016).
            sets = (given for each in range(size) for given in _subsets(around, x, y, each))
            p_value, given = max([first, *((test(x, y, given), given) for given in sets)])
            colliders += [(-p_value, x, y, middle) for middle in shared - set(given)]
    return _links(around), _orient(around, [each[1:] for each in sorted(colliders)])


def _links(around: list[set[int]]) -> list[tuple[int, int]]:
    return [(x, y) for x, others in enumerate(around) for y in sorted(others) if x < y]


def _subsets(around: list[set[int]], x: int, y: int, size: int) -> Iterator[tuple[int, ...]]:
    """Yield the sets of `size` neighbours of either node."""
    yield from combinations(sorted(around[x] - {y}), size)
    for given in combinations(sorted(around[y] - {x}), size):
        if not around[x].issuperset(given):
            yield given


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
