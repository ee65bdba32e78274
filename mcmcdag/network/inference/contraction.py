"""Variable elimination, on logarithms so that no amount of evidence underflows.

The tables that elimination builds are the cliques of a junction tree, so sums, maxima, belief
propagation and the conversion of a Markov network all start from `eliminate`.
"""

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.errors import InputError

MAX_ENTRIES = 2**26
# Below this many entries, a better order would save less time than it takes to find.
CHEAP = 30_000

Scope = tuple[str, ...]
Codes = Mapping[str, np.ndarray]
Reducer = Callable[[np.ndarray, tuple[int, ...]], np.ndarray]


class Term(NamedTuple):
    """A factor's logarithm: an axis for each of the sorted `scope`, and a last one for cases.

    The cases are separate questions that are answered together. A length of 1 serves them all.
    """

    scope: Scope
    logs: np.ndarray

    @staticmethod
    def of(variables: Sequence[str], values: np.ndarray) -> "Term":
        """Build a term from a table with an axis for each of `variables`."""
        axes = sorted(range(len(variables)), key=variables.__getitem__)
        with np.errstate(divide="ignore"):
            logs = np.log(values.transpose(axes)[..., None], order="C")
        return Term(tuple(sorted(variables)), logs)

    def ordered(self, variables: Sequence[str]) -> np.ndarray:
        """Return the logs with their axes in the order of `variables`."""
        return self.logs.transpose(*map(self.scope.index, variables), -1)


class Clique(NamedTuple):
    """One step of an elimination: the product that held `variable`, and what was left of it."""

    variable: str
    product: Term
    message: Term


class Plan(NamedTuple):
    """An elimination order, and the entries of all the tables that it builds for one case."""

    order: Scope
    entries: int


def check_size(entries: int, what: str, remedy: str = "Use fewer variables or states.") -> None:
    """Refuse tables that would not fit in memory."""
    if entries > MAX_ENTRIES:
        power = math.log10(entries)
        size = f"{entries:,}" if power < 15 else f"over 10^{math.floor(power)}"
        memory = f" ({entries * 8 / 1e9:,.1f} GB)" if power < 15 else ""
        raise InputError(
            f"{what} needs tables of {size} entries{memory}, and the limit is "
            f"{MAX_ENTRIES:,}. {remedy}"
        )


def log_sum(logs: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Return the log of the sum of ``exp(logs)`` over `axes`."""
    if logs.size < 500:
        return np.logaddexp.reduce(logs, axes)
    top = np.maximum(logs.max(axes, keepdims=True), -np.finfo(float).max)
    scaled = logs - top
    with np.errstate(divide="ignore"):
        return np.log(np.exp(scaled, out=scaled).sum(axes)) + top.squeeze(axes)


def observe(term: Term, codes: Codes) -> Term:
    """Fix the variables in `codes`, each of which has a state for every case."""
    observed = [name for name in term.scope if name in codes]
    if not observed:
        return term
    left = tuple([name for name in term.scope if name not in codes])
    logs = term.ordered([*left, *observed])[..., 0]
    index: tuple[Any, ...] = (..., *[codes[name] for name in observed])
    return Term(left, logs[index])


def multiply(terms: Sequence[Term]) -> Term:
    """Return the product."""
    if len(terms) < 2:
        return terms[0] if terms else Term((), np.zeros(1))
    scope = tuple(sorted({name for term in terms for name in term.scope}))
    aligned = [
        term.logs[tuple([slice(None) if name in term.scope else None for name in scope])]
        for term in sorted(terms, key=lambda term: term.logs.size)
    ]
    return Term(scope, sum(aligned[1:], aligned[0]))


def reduce_to(term: Term, keep: Collection[str], reducer: Reducer = log_sum) -> Term:
    """Sum out, or maximise out, every variable but those in `keep`."""
    axes = tuple([axis for axis, name in enumerate(term.scope) if name not in keep])
    return Term(tuple([name for name in term.scope if name in keep]), reducer(term.logs, axes))


def eliminate(
    terms: Iterable[Term], order: Sequence[str], reducer: Reducer = log_sum
) -> tuple[list[Term], list[Clique]]:
    """Remove the variables of `order` in turn. Return the terms that remain, and the steps."""
    rank = {name: step for step, name in enumerate(order)}
    buckets: list[list[Term]] = [[] for _ in range(len(order) + 1)]

    def file(term: Term) -> None:
        buckets[min([rank[name] for name in term.scope if name in rank], default=-1)].append(term)

    for term in terms:
        file(term)
    cliques = []
    for name, bucket in zip(order, buckets, strict=False):
        product = multiply(bucket)
        message = reduce_to(product, [each for each in product.scope if each != name], reducer)
        cliques.append(Clique(name, product, message))
        file(message)
    return buckets[-1], cliques


def conditional(clique: Clique) -> Term:
    """Return the distribution of a step's variable given the rest of its clique."""
    scope, logs = clique.message
    return multiply([clique.product, Term(scope, np.where(logs > -np.inf, -logs, 0))])


def propagate(cliques: Sequence[Clique]) -> dict[str, Term]:
    """Pass messages back down the junction tree, and return every variable's marginal."""
    rank = {clique.variable: step for step, clique in enumerate(cliques)}
    beliefs: dict[str, Term] = {}
    for clique in reversed(cliques):
        parts = [conditional(clique)]
        if separator := clique.message.scope:
            parts.append(reduce_to(beliefs[min(separator, key=rank.__getitem__)], separator))
        beliefs[clique.variable] = multiply(parts)
    return {name: reduce_to(belief, [name]) for name, belief in beliefs.items()}


def plan(
    terms: Iterable[Term], keep: Collection[str] = (), order: Sequence[str] = (), last: bool = False
) -> Plan:
    """Choose an order in which to remove all but `keep`, starting with the user's `order`.

    With `last`, the variables of `keep` are removed too, after all the others.
    """
    shapes = tuple([(term.scope, term.logs.shape[:-1]) for term in terms])
    return _plan(shapes, frozenset(keep), tuple(order), last)


@lru_cache(maxsize=256)
def _plan(
    shapes: tuple[tuple[Scope, tuple[int, ...]], ...],
    keep: frozenset[str],
    first: Scope,
    last: bool,
) -> Plan:
    sizes = {name: size for scope, shape in shapes for name, size in zip(scope, shape, strict=True)}
    rank = {name: step for step, name in enumerate(first)}
    phases = {name: (name in keep, rank.get(name, len(rank))) for name in sizes}

    def greedy(by_fill: bool, bound: int) -> Plan:
        links: dict[str, set[str]] = {name: set() for name in sizes}
        for scope, _ in shapes:
            for name in scope:
                links[name].update(scope)

        def cost(name: str) -> tuple[tuple[bool, int], int, int, str]:
            near = links[name]
            size, fill = math.prod(map(sizes.__getitem__, near)), 0
            if by_fill:
                fill = size if size > MAX_ENTRIES else sum([len(near - links[u]) for u in near])
            return phases[name], fill, size, name

        costs = {name: cost(name) for name in sizes if last or name not in keep}
        heap, order = sorted(costs.values()), []
        entries = 0 if last else math.prod(sizes[name] for name in keep)
        while costs and entries < bound:
            *_, size, name = best = heapq.heappop(heap)
            if costs.get(name) != best:
                continue
            del costs[name]
            order.append(name)
            entries += size
            near = links.pop(name) - {name}
            for other in near:
                links[other] |= near
                links[other].discard(name)
            changed = near.union(*[links[other] for other in near]) if best[1] else near
            for other in changed & costs.keys():
                costs[other] = cost(other)
                heapq.heappush(heap, costs[other])
        return Plan(tuple(order), entries)

    smallest = greedy(by_fill=False, bound=MAX_ENTRIES**2)
    if not CHEAP <= smallest.entries < MAX_ENTRIES**2:
        return smallest
    fewest_links = greedy(by_fill=True, bound=smallest.entries)
    return fewest_links if fewest_links.entries < smallest.entries else smallest
