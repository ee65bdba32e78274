"""The Markov network."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcmcdag.errors import InputError
from mcmcdag.graph.separation import Independence
from mcmcdag.network.bayesian import BayesianNetwork
from mcmcdag.network.cpd import CPD
from mcmcdag.network.factor import Factor
from mcmcdag.network.inference import exact
from mcmcdag.network.inference.contraction import Term, conditional
from mcmcdag.network.inference.question import Answer, Question
from mcmcdag.network.model import Model
from mcmcdag.network.states import known_nodes, merge_states

if TYPE_CHECKING:
    import networkx as nx

_NOTHING = Question((), 1, {}, {}, {})
_ALL_ZERO = "The factors multiply to zero in every state, so they give no distribution."


class MarkovNetwork(Model):
    """A distribution in proportion to a product of factors.

    Parameters
    ----------
    factors : iterable of Factor
        Two variables are neighbours if they share a factor.
    """

    def __init__(self, factors: Iterable[Factor]) -> None:
        self.factors = tuple(factors) if isinstance(factors, Iterable) else ()
        if not self.factors or not all(isinstance(factor, Factor) for factor in self.factors):
            raise InputError("A MarkovNetwork takes a list of one or more Factor objects.")
        states = merge_states(factor.states for factor in self.factors)
        super().__init__(dict.fromkeys(states, "categorical"), states)

    def __repr__(self) -> str:
        return f"MarkovNetwork: {len(self.nodes)} nodes, {len(self.factors)} factors"

    def partition_function(self, *, log: bool = False) -> float:
        """Return the sum of the product over all states, or its logarithm."""
        if log:
            return self._log_partition
        if abs(self._log_partition) > 708 and self._log_partition > -math.inf:
            raise InputError(
                f"The partition function is exp({self._log_partition:.6g}), which no float can "
                "hold. Ask for it with log=True."
            )
        # The last digits are only the rounding of the logarithms, which would spoil a whole number.
        return float(f"{math.exp(self._log_partition):.13g}")

    @cached_property
    def _log_partition(self) -> float:
        return float(super()._answer(_NOTHING).log_evidence[0])

    def to_networkx(self) -> nx.Graph:
        """Return a new undirected graph."""
        import networkx as nx

        graph = nx.empty_graph(self.nodes)
        for factor in self.factors:
            graph.add_edges_from(itertools.combinations(factor.variables, 2))
        return graph

    def markov_blanket(self, node: Any) -> tuple[str, ...]:
        """Return the neighbours of `node`."""
        (node,) = known_nodes([node], self.states)
        near = {name for f in self.factors if node in f.states for name in f.variables}
        return tuple(name for name in self.nodes if name in near and name != node)

    def separated(self, x: Any, y: Any, given: Any = ()) -> bool:
        """Say whether `given` cuts every path from `x` to `y`. Each is a node or several."""
        import networkx as nx

        x, y, given = (known_nodes(each, self.states) for each in (x, y, given))
        known_nodes([*x, *y, *given], self.states)
        parts = nx.connected_components(nx.restricted_view(self.to_networkx(), given, []))
        return all(part.isdisjoint(x) or part.isdisjoint(y) for part in parts)

    def local_independencies(self) -> list[Independence]:
        """State that each node is independent of the rest, given its neighbours."""
        statements = []
        for node in self.nodes:
            given = self.markov_blanket(node)
            if others := tuple(each for each in self.nodes if each not in (node, *given)):
                statements.append(Independence(node, others, given))
        return statements

    def independencies(self) -> list[Independence]:
        """State, for each pair that shares no factor, a smallest set that separates it."""
        import networkx as nx

        graph, statements = self.to_networkx(), []
        for x, y in itertools.combinations(self.nodes, 2):
            if not graph.has_edge(x, y):
                cut = nx.minimum_node_cut(graph, x, y)
                statements.append(Independence(x, (y,), tuple(n for n in self.nodes if n in cut)))
        return statements

    def to_bayesian(self) -> BayesianNetwork:
        """Return the same distribution as a Bayesian network, on a triangulation of the graph.

        The directions of its edges say nothing about causes.
        """
        if (cliques := exact.junction_tree(self._terms(_NOTHING), _NOTHING)) is None:
            raise InputError(_ALL_ZERO)
        cpds = {}
        for clique in cliques:
            node, parents = clique.variable, clique.message.scope
            table = np.exp(conditional(clique).ordered([*parents, node])[..., 0])
            # Any distribution serves for parents that cannot occur.
            table[~table.any(axis=-1)] = 1 / table.shape[-1]
            cpds[node] = CPD(node, self.states[node], table, {u: self.states[u] for u in parents})
        return BayesianNetwork([cpds[node] for node in self.nodes])

    def simulate(self, n: int, *, seed: int | None = None) -> pd.DataFrame:
        """Return `n` independent rows, drawn exactly."""
        return self.to_bayesian().simulate(n, seed=seed)

    def _terms(self, asked: Question) -> list[Term]:
        if asked.done:
            raise InputError("A Markov network has no directions, so it has no do. Use evidence.")
        return [factor.term for factor in self.factors]

    def _answer(self, asked: Question) -> Answer:
        answer = super()._answer(asked)
        if asked.targets:
            return answer
        if self._log_partition == -math.inf:
            raise InputError(_ALL_ZERO)
        return answer._replace(log_evidence=answer.log_evidence - self._log_partition)
