"""The directed acyclic graph."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcmcdag.errors import InputError, unknown_name
from mcmcdag.graph.adjustment import Adjustment
from mcmcdag.graph.dagitty import read_dagitty, write_dagitty
from mcmcdag.graph.equivalence import CPDAG, classify_edges, edge_matrix, topological_order
from mcmcdag.graph.names import Edge, Node, Nodes, as_edges, as_names
from mcmcdag.graph.separation import Independence, minimal_separators, reachable
from mcmcdag.graph.stack import GraphStack
from mcmcdag.graph.text import read_model_string, write_dot, write_model_string

if TYPE_CHECKING:
    import networkx as nx


class DAG:
    """An immutable, hashable directed acyclic graph. Equality ignores the order of the nodes.

    Parameters
    ----------
    edges : iterable of (parent, child)
        Names are taken as text. A table with the columns `parent` and `child` will do too.
    nodes : iterable of str, optional
        Every node, with or without edges. The default is those that `edges` names, or all those
        of a directed networkx graph given in its place.
    latent : str or list, optional
        Nodes that were not measured, which `adjustment_set` avoids. Equality ignores this mark.
    """

    _nodes: tuple[str, ...]
    _parents: tuple[tuple[int, ...], ...]
    _latent: tuple[str, ...] = ()

    def __init__(
        self, edges: Iterable[Any] = (), nodes: Iterable[Any] | None = None, *, latent: Nodes = ()
    ) -> None:
        if isinstance(edges, str):
            raise InputError(
                f"edges must be (parent, child) pairs, not {edges!r}. "
                "For a model string, use DAG.from_string."
            )
        pairs = as_edges("edges", edges)
        if nodes is None and hasattr(edges, "edges"):
            nodes = getattr(edges, "nodes", None)
        if nodes is None:
            nodes = dict.fromkeys(node for pair in pairs for node in pair)
        self._nodes = _node_list(nodes)
        if len(self._position) < len(self._nodes):
            twice = next(node for node in self._nodes if self._nodes.count(node) > 1)
            raise InputError(f"The node {twice!r} is listed twice. List each node once.")
        parents: list[set[int]] = [set() for _ in self._nodes]
        for parent, child in pairs:
            parents[self._place(child)].add(self._place(parent))
        self._parents = tuple(tuple(sorted(own)) for own in parents)
        self._latent = self._ordered(self._names(latent))
        if len(topological_order(self._parents)) < len(parents):
            import networkx as nx

            cycle = [repr(parent) for parent, _ in nx.find_cycle(self.to_networkx())]
            path = " -> ".join([*cycle, cycle[0]])
            raise InputError(f"The edges form a cycle: {path}. Remove or reverse one of them.")

    @staticmethod
    def from_positions(nodes: Sequence[str], parents: Iterable[Iterable[int]]) -> DAG:
        """Build a DAG quickly and without checks, for code that knows it to be one.

        `parents` has each node's parents as ascending positions; negative entries are padding.
        """
        dag = object.__new__(DAG)
        dag._nodes = tuple(nodes)
        rows = parents.tolist() if hasattr(parents, "tolist") else parents
        dag._parents = tuple([tuple([int(u) for u in own if u >= 0]) for own in rows])
        return dag

    @staticmethod
    def from_string(text: str) -> DAG:
        """Read a model string, ``[A][B][C|A:B]``, or an abn formula, ``~ C|A:B``."""
        return DAG(*read_model_string(text))

    @staticmethod
    def from_dagitty(text: str) -> DAG:
        """Read dagitty's ``dag { A -> B }``. Of the attributes, only `latent` is kept."""
        edges, nodes, latent = read_dagitty(text)
        return DAG(edges, nodes, latent=latent)

    @staticmethod
    def from_matrix(matrix: Any, nodes: Iterable[Any] | None = None) -> DAG:
        """Read a 0/1 matrix with parents as rows: a labelled DataFrame, or an array and `nodes`."""
        names = None if nodes is None else list(_node_list(nodes))
        try:
            frame = pd.DataFrame(matrix)
            # `nodes` labels a bare array, and only puts a labelled matrix in order.
            if names is not None and isinstance(frame.columns, pd.RangeIndex):
                frame.index = frame.columns = pd.Index(names)
        except (TypeError, ValueError) as error:
            raise InputError(
                "The matrix must be square and dense, with one row for each node."
            ) from error
        rows, columns = as_names(frame.index), as_names(frame.columns)
        if sorted(rows) != sorted(columns):
            raise InputError("The matrix must have the same names on its rows and its columns.")
        if not frame.isin([0, 1]).all(axis=None):
            raise InputError("The matrix may hold only 0 and 1. Apply a threshold to it first.")
        places = zip(*frame.to_numpy(bool).nonzero(), strict=True)
        return DAG([(rows[u], columns[v]) for u, v in places], names or columns)

    @property
    def nodes(self) -> tuple[str, ...]:
        """Every node."""
        return self._nodes

    @property
    def latent(self) -> tuple[str, ...]:
        """The nodes that are marked as not measured."""
        return self._latent

    @property
    def edges(self) -> tuple[Edge, ...]:
        """Each (parent, child), in the order of the children and then of the parents."""
        names = self._nodes
        return tuple([(names[u], names[v]) for v, own in enumerate(self._parents) for u in own])

    @cached_property
    def _position(self) -> dict[str, int]:
        return {node: place for place, node in enumerate(self._nodes)}

    @cached_property
    def _hash(self) -> int:
        return hash((frozenset(self._nodes), frozenset(self.edges)))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DAG):
            return NotImplemented
        if self._nodes == other._nodes:
            return self._parents == other._parents
        return set(self._nodes) == set(other._nodes) and set(self.edges) == set(other.edges)

    def __getstate__(self) -> dict[str, Any]:
        # The hash of text differs from one process to the next.
        return {key: value for key, value in vars(self).items() if key != "_hash"}

    def __repr__(self) -> str:
        return f"DAG({self.to_string()})"

    def _place(self, node: Node) -> int:
        if str(node) not in self._position:
            raise unknown_name(str(node), self._nodes, "node")
        return self._position[str(node)]

    def _name(self, node: Node) -> str:
        return self._nodes[self._place(node)]

    def _names(self, nodes: Nodes) -> set[str]:
        return {self._name(node) for node in as_names(nodes)}

    def _ordered(self, names: Collection[str]) -> tuple[str, ...]:
        return tuple(sorted(names, key=self._position.__getitem__))

    def parents(self, node: Node) -> tuple[str, ...]:
        """Return the parents of `node`. Like every set of nodes, they follow `nodes`."""
        return tuple(self._nodes[parent] for parent in self._parents[self._place(node)])

    def children(self, node: Node) -> tuple[str, ...]:
        """Return the children of `node`."""
        place = self._place(node)
        return tuple(self._nodes[v] for v, own in enumerate(self._parents) if place in own)

    def ancestors(self, node: Node) -> tuple[str, ...]:
        """Return the nodes with a directed path to `node`."""
        import networkx as nx

        return self._ordered(nx.ancestors(self.to_networkx(), self._name(node)))

    def descendants(self, node: Node) -> tuple[str, ...]:
        """Return the nodes with a directed path from `node`."""
        import networkx as nx

        return self._ordered(nx.descendants(self.to_networkx(), self._name(node)))

    def topological_order(self) -> tuple[str, ...]:
        """Return the nodes with every parent before its children."""
        return tuple(self._nodes[place] for place in topological_order(self._parents))

    def markov_blanket(self, node: Node) -> tuple[str, ...]:
        """Return the parents and children of `node`, and its children's other parents."""
        family = [self._name(node), *self.children(node)]
        blanket = {*family, *(parent for each in family for parent in self.parents(each))}
        return self._ordered(blanket - {family[0]})

    def active_trails(self, node: Nodes, given: Nodes = ()) -> tuple[str, ...]:
        """Return the other nodes that `node` tells something about once `given` is known."""
        sources, observed = self._names(node), self._names(given)
        _check_apart(sources, observed)
        return self._ordered(reachable(self.to_networkx(), sources, observed))

    def d_separated(self, x: Nodes, y: Nodes, given: Nodes = ()) -> bool:
        """Say whether `given` blocks every trail from `x` to `y`. Each is a node or several."""
        sources, targets, observed = self._names(x), self._names(y), self._names(given)
        _check_apart(sources, targets, observed)
        return targets.isdisjoint(self.active_trails(sources, observed))

    def local_independencies(self, nodes: Nodes | None = None) -> list[Independence]:
        """State that each node is independent of its non-descendants, given its parents."""
        statements = []
        for node in self._nodes if nodes is None else self._ordered(self._names(nodes)):
            given = self.parents(node)
            if others := set(self._nodes) - {node, *given, *self.descendants(node)}:
                statements.append(Independence(node, self._ordered(others), given))
        return statements

    def independencies(self) -> list[Independence]:
        """State, for each pair without an edge, a set that separates it and has none to spare."""
        names, places = self._nodes, {node: at for at, node in enumerate(self._nodes)}
        parents = {
            places[v]: [places[u] for u in self.parents(v)] for v in self.topological_order()
        }
        return [
            Independence(names[x], (names[y],), tuple(names[each] for each in given))
            for x, y, given in minimal_separators(parents)
        ]

    def adjusts(self, cause: Node, outcome: Node, variables: Nodes = ()) -> bool:
        """Say whether adjusting for `variables` identifies the total effect of `cause`."""
        names = self._names(variables)
        _check_apart(self._names(cause), self._names(outcome), names)
        criterion = self._adjustment(cause, outcome)
        return bool(criterion.holds(np.array([[node in names for node in self._nodes]]))[0])

    def adjustment_set(
        self, cause: Node, outcome: Node, *, minimal: bool = False, without: Nodes = ()
    ) -> tuple[str, ...]:
        """Return variables to adjust for, so as to find the total effect of `cause` on `outcome`.

        Parameters
        ----------
        cause, outcome : str
        minimal : bool
            Return a set with no variable to spare. The default is the set that gives the most
            precise estimate, if all of it is available.
        without : str or list, optional
            Variables that may not be used, besides the latent ones.

        Raises
        ------
        InputError
            If no set is valid. An empty result means that no adjustment is needed.
        """
        import networkx as nx

        cause, outcome, names = (
            self._name(cause),
            self._name(outcome),
            np.array(self._nodes, object),
        )
        _check_apart({cause}, {outcome})
        if outcome in self.parents(cause):
            raise InputError(
                f"No set is valid: {outcome!r} is a parent of {cause!r}, so the effect is zero "
                "and no adjustment removes their association."
            )
        criterion, barred = self._adjustment(cause, outcome), self._names(without) | {*self._latent}
        precise = tuple(names[criterion.most_precise()[0]])
        if not minimal and barred.isdisjoint(precise):
            return precise
        graph = self.to_networkx()
        graph.remove_edges_from((cause, node) for node in names[criterion.causal[0]])
        usable = set(names[~criterion.forbidden[0]]) - barred
        found = nx.find_minimal_d_separator(graph, cause, outcome, restricted=usable)
        if found is None:
            raise InputError(
                f"No set is valid for the effect of {cause!r} on {outcome!r} without "
                f"{', '.join(map(repr, self._ordered(barred)))}."
            )
        return self._ordered(found)

    def _adjustment(self, cause: Node, outcome: Node) -> Adjustment:
        edges = [(u, v) for v, own in enumerate(self._parents) for u in own]
        graphs = GraphStack((1, len(self._nodes)), *np.array(edges, int).reshape(-1, 2).T)
        return Adjustment(graphs, self._place(cause), self._place(outcome))

    def cpdag(self, *, fixed: Nodes = ()) -> CPDAG:
        """Return the equivalence class.

        Edges that touch a node in `fixed`, which was set by experiment, keep their direction,
        and so does every edge whose direction follows from theirs.
        """
        names = self._nodes
        groups = classify_edges(self._parents, [self._place(node) for node in self._names(fixed)])
        return CPDAG(names, *(tuple((names[u], names[v]) for u, v in each) for each in groups))

    def skeleton(self) -> nx.Graph:
        """Return the graph without its directions."""
        return self.to_networkx().to_undirected()

    def moral_graph(self) -> nx.Graph:
        """Return the skeleton with a link between every two parents of one child."""
        import networkx as nx

        return nx.moral_graph(self.to_networkx())

    def add_edge(self, parent: Node, child: Node) -> DAG:
        """Return a new DAG with this edge."""
        return DAG([*self.edges, (parent, child)], self._nodes, latent=self._latent)

    def remove_edge(self, parent: Node, child: Node) -> DAG:
        """Return a new DAG without this edge."""
        edge = self._name(parent), self._name(child)
        if edge not in self.edges:
            raise InputError(f"There is no edge {edge[0]!r} -> {edge[1]!r}. See `edges`.")
        return DAG(set(self.edges) - {edge}, self._nodes, latent=self._latent)

    def reverse_edge(self, parent: Node, child: Node) -> DAG:
        """Return a new DAG with this edge turned round."""
        return self.remove_edge(parent, child).add_edge(child, parent)

    def describe(self) -> pd.Series:
        """Count the nodes and edges, and give the mean blanket and neighbourhood size."""
        count = max(len(self._nodes), 1)
        figures = {
            "nodes": len(self._nodes),
            "edges": len(self.edges),
            "reversible edges": len(self.cpdag().undirected),
            "most parents": max(map(len, self._parents), default=0),
            "mean blanket size": 2 * self.moral_graph().number_of_edges() / count,
            "mean neighbourhood size": 2 * len(self.edges) / count,
        }
        return pd.Series(figures, dtype=object)

    def to_string(self) -> str:
        """Return the model string. A backslash guards each separator inside a name."""
        return write_model_string({node: self.parents(node) for node in self._nodes})

    def to_matrix(self) -> pd.DataFrame:
        """Return the labelled 0/1 matrix, with parents as rows."""
        return edge_matrix(self._nodes, self.edges)

    def to_networkx(self) -> nx.DiGraph:
        """Return a new networkx graph."""
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_nodes_from(self._nodes)
        graph.add_edges_from(self.edges)
        return graph

    def to_dagitty(self) -> str:
        """Return the graph as code for dagitty, in R or on its website."""
        return write_dagitty(self._nodes, self.edges, self._latent)

    def to_dot(self) -> str:
        """Return the graph in Graphviz's DOT language."""
        return write_dot(self._nodes, self.edges)


def _node_list(nodes: Nodes) -> tuple[str, ...]:
    """Take every node of a graph. Here "abc" is three of them, as for networkx."""
    return tuple(nodes) if isinstance(nodes, str) else as_names(nodes)


def _check_apart(*groups: set[str]) -> None:
    for first, second in combinations(groups, 2):
        if first & second:
            raise InputError(f"{min(first & second)!r} has two roles in this question. Drop one.")
