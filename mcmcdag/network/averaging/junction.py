"""Belief propagation in many graphs of tables, compiled, since each has a tree of its own.

A *scope* lists the nodes of a table, the one that changes fastest first, and is padded with -1.
The numbers are probabilities and not their logarithms. Nothing in a Bayesian network grows by
multiplication, so underflow matters only if the result is itself tiny, and that is reported.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmcdag.jit import kernel, unsigned

# Every unknown node has two states or more, so no clique that fits in memory has more members.
_MOST_MEMBERS = 32
_TINY = 1e-250


class Tables(NamedTuple):
    """The tables of some graphs.

    Attributes
    ----------
    sizes : numpy.ndarray
        The number of each node's states.
    scopes : numpy.ndarray
        That of each family.
    picks, starts : numpy.ndarray
        Graph by node: its family, or -1 to leave it out, and where that begins among `values`.
    """

    sizes: np.ndarray
    scopes: np.ndarray
    picks: np.ndarray
    starts: np.ndarray
    values: np.ndarray


class Tree(NamedTuple):
    """Room for one junction tree. Clique `i` is that in which `order[i]` is summed out.

    Attributes
    ----------
    order, ranks : numpy.ndarray
        The unknown nodes in the order of elimination, and each node's place there or else -1.
    linked, costs : numpy.ndarray
        The moral graph as elimination fills it in, and the price of eliminating each node next.
    cliques, starts : numpy.ndarray
        The scope of each clique, and where it begins among `values`. Its message follows it.
    places, sums : numpy.ndarray
        Scratch, with room for the largest clique.
    """

    order: np.ndarray
    ranks: np.ndarray
    linked: np.ndarray
    costs: np.ndarray
    cliques: np.ndarray
    starts: np.ndarray
    values: np.ndarray
    places: np.ndarray
    sums: np.ndarray

    @staticmethod
    def empty(nodes: int, entries: int) -> "Tree":
        """Allocate a tree whose tables may hold so many entries in all."""
        return Tree(
            np.empty(nodes, np.int64),
            np.empty(nodes, np.int64),
            np.empty((nodes, nodes), bool),
            np.empty(nodes),
            np.empty((nodes, _MOST_MEMBERS + 1), np.int16),
            np.empty(nodes + 1, np.int64),
            np.empty(entries),
            np.empty(entries, np.uint32),
            np.empty(entries),
        )


@kernel(allocates=False)
def propagate_all(
    tables: Tables,
    cases: np.ndarray,
    wanted: np.ndarray,
    tree: Tree,
    found: np.ndarray,
    log_evidence: np.ndarray,
) -> None:
    """Find the distribution of each `wanted` scope, in each graph and each case.

    `cases` is case by node, with -1 for what is unknown. The distributions are added, end to end,
    to `found`, which is graph by case by entry. A scope that a graph leaves out stays as it is.
    `log_evidence` gets NaN where the tree is too large, or the evidence too unlikely, to be solved.
    """
    for graph in range(len(tables.picks)):
        picks, starts = tables.picks[graph], tables.starts[graph]
        for case in range(len(cases)):
            codes, log = cases[case], math.nan
            count = _link_unknown(tables, picks, codes, wanted, tree)
            if _triangulate(tree, count, tables.sizes):
                log = _collect(tables, picks, starts, codes, tree, count)
            if len(wanted) and not math.isnan(log):
                _distribute(tree, count, tables.sizes, codes)
                _read_off(tree, wanted, tables.sizes, codes, found[graph, case])
            log_evidence[graph, case] = log


@kernel(allocates=False)
def _link_unknown(
    tables: Tables, picks: np.ndarray, codes: np.ndarray, wanted: np.ndarray, tree: Tree
) -> int:
    """List and count the unknown nodes, and link those that share a table."""
    count = 0
    for node in range(len(picks)):
        tree.ranks[node] = -1
        if picks[node] >= 0 and codes[node] < 0:
            tree.order[count], tree.ranks[node] = node, count
            count += 1
    for first in range(count):
        for second in range(count):
            tree.linked[tree.order[first], tree.order[second]] = False
    for node in range(len(picks)):
        if picks[node] >= 0:
            _link(tree, tables.scopes[picks[node]])
    for at in range(len(wanted)):
        _link(tree, wanted[at])
    return count


@kernel(inline=True)
def _link(tree: Tree, scope: np.ndarray) -> None:
    for at in range(1, len(scope)):
        if scope[at] < 0:
            break
        if tree.ranks[scope[at]] >= 0:
            for before in range(at):
                tree.linked[scope[at], scope[before]] = tree.linked[scope[before], scope[at]] = True


@kernel(allocates=False)
def _triangulate(tree: Tree, count: int, sizes: np.ndarray) -> bool:
    """Order the nodes so that each fills in the least, and say whether the cliques fit."""
    order, costs = tree.order, tree.costs
    for at in range(count):
        costs[order[at]] = -1.0
    tree.starts[0] = 0
    for step in range(count):
        clique, best = tree.cliques[step], step
        for at in range(step, count):
            if costs[order[at]] < 0:
                costs[order[at]] = _cost(tree, order[at], order[step:count], sizes, clique)
            if costs[order[at]] < costs[order[best]]:
                best = at
        node = order[best]
        order[best], order[step], tree.ranks[node] = order[step], node, step
        entries = _gather(tree, node, order[step:count], sizes, clique)
        if tree.starts[step] + 1.5 * entries > len(tree.values):
            return False
        tree.starts[step + 1] = tree.starts[step] + int(entries) + int(entries) // sizes[node]
        _link(tree, clique)
        for member in clique:
            if member < 0:
                break
            costs[member] = -1.0
    return True


@kernel(allocates=False)
def _gather(tree: Tree, node: int, left: np.ndarray, sizes: np.ndarray, scope: np.ndarray) -> float:
    """Fill `scope` with a node and its neighbours among those `left`. Return its entries."""
    scope[0], members, entries = node, 1, float(sizes[node])
    for other in left:
        if other != node and tree.linked[node, other] and members < _MOST_MEMBERS:
            scope[members] = other
            members, entries = members + 1, entries * sizes[other]
    scope[members] = -1
    return entries


@kernel(allocates=False)
def _cost(tree: Tree, node: int, left: np.ndarray, sizes: np.ndarray, scope: np.ndarray) -> float:
    """Sum the cells of the links that eliminating a node adds. Its clique's size settles a tie."""
    cost = 1 - 1 / _gather(tree, node, left, sizes, scope)
    for at in range(1, len(scope)):
        if scope[at] < 0:
            break
        for before in range(1, at):
            if not tree.linked[scope[at], scope[before]]:
                cost += sizes[scope[at]] * sizes[scope[before]]
    return cost


@kernel(allocates=False)
def _collect(
    tables: Tables, picks: np.ndarray, starts: np.ndarray, codes: np.ndarray, tree: Tree, count: int
) -> float:
    """Enter the tables, and pass messages to the roots. Return the log evidence."""
    sizes, values, log = tables.sizes, tree.values, 0.0
    for at in range(tree.starts[count]):
        values[at] = 1.0
    for node in range(len(picks)):
        if picks[node] >= 0:
            scope = tables.scopes[picks[node]]
            log += _multiply(tree, scope, tables.values[starts[node] :], sizes, codes)
    for step in range(count):
        states, clique, message = _parts(tree, step, sizes)
        for row in range(len(message)):
            total = 0.0
            for state in range(states):
                total += clique[unsigned(row * states + state)]
            message[row] = total
        if len(message) == 1 and message[0] < _TINY:
            return math.nan
        log += _multiply(tree, tree.cliques[step, 1:], message, sizes, codes)
    return log if log > -math.inf else math.nan


@kernel(allocates=False)
def _distribute(tree: Tree, count: int, sizes: np.ndarray, codes: np.ndarray) -> None:
    """Pass messages back from the roots, so that each clique holds its distribution."""
    for step in range(count - 1, -1, -1):
        states, clique, message = _parts(tree, step, sizes)
        for row in range(len(message)):
            tree.sums[row] = 0.0
        _add_marginal(tree, tree.cliques[step, 1:], tree.sums, sizes, codes)
        for row in range(len(message)):
            ratio = tree.sums[row] / message[row] if message[row] > 1e-300 else 0.0
            for state in range(states):
                clique[unsigned(row * states + state)] *= ratio


@kernel(allocates=False)
def _read_off(
    tree: Tree, wanted: np.ndarray, sizes: np.ndarray, codes: np.ndarray, found: np.ndarray
) -> None:
    start = 0
    for at in range(len(wanted)):
        scope = wanted[at]
        if tree.ranks[scope[0]] >= 0 or codes[scope[0]] >= 0:
            _add_marginal(tree, scope, found[start:], sizes, codes)
        start += _stride(scope, -1, sizes)


@kernel(inline=True)
def _parts(tree: Tree, step: int, sizes: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the states of the node that a step sums out, its clique, and its message."""
    states, start, end = sizes[tree.order[step]], tree.starts[step], tree.starts[step + 1]
    middle = end - (end - start) // (states + 1)
    return states, tree.values[start:middle], tree.values[middle:end]


@kernel(allocates=False)
def _multiply(
    tree: Tree, scope: np.ndarray, table: np.ndarray, sizes: np.ndarray, codes: np.ndarray
) -> float:
    """Multiply a table into its clique. If all its nodes are known, return its logarithm."""
    start, entries = _align(tree, scope, sizes, codes)
    for at in range(entries):
        tree.values[unsigned(start + at)] *= table[tree.places[at]]
    return 0.0 if entries else math.log(table[tree.places[0]])


@kernel(allocates=False)
def _add_marginal(
    tree: Tree, scope: np.ndarray, table: np.ndarray, sizes: np.ndarray, codes: np.ndarray
) -> None:
    """Add to a table the distribution of its nodes, which a clique holds."""
    start, entries = _align(tree, scope, sizes, codes)
    for at in range(entries):
        table[tree.places[at]] += tree.values[unsigned(start + at)]
    if not entries:
        table[tree.places[0]] += 1.0


@kernel(allocates=False)
def _align(tree: Tree, scope: np.ndarray, sizes: np.ndarray, codes: np.ndarray) -> tuple[int, int]:
    """Find the clique that holds a scope, and the place in the scope's table of each entry.

    Returns the clique's start and its entries. If every node is known, there are no entries, and
    the first place is that of the known states.
    """
    places, home, first, stride = tree.places, len(codes), 0, 1
    for node in scope:
        if node < 0:
            break
        if codes[node] >= 0:
            first += stride * codes[node]
        else:
            home = min(home, tree.ranks[node])
        stride *= sizes[node]
    places[0], entries = first, 1
    if home == len(codes):
        return 0, 0
    for node in tree.cliques[home]:
        if node < 0:
            break
        stride = _stride(scope, node, sizes)
        for state in range(1, sizes[node]):
            for at in range(entries):
                places[unsigned(state * entries + at)] = places[at] + state * stride
        entries *= sizes[node]
    return tree.starts[home], entries


@kernel(inline=True)
def _stride(scope: np.ndarray, node: int, sizes: np.ndarray) -> int:
    """Return the distance between a node's states in a table, or 0. For -1, the table's size."""
    stride = 1
    for member in scope:
        if member == node:
            return stride
        if member < 0:
            break
        stride *= sizes[member]
    return 0
