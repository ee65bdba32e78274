"""Bayesian and Markov networks, each of which converts to the other."""

from __future__ import annotations

import html
import itertools
import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcmcdag.data.audit import Audit
from mcmcdag.data.kinds import CATEGORICAL
from mcmcdag.errors import InputError
from mcmcdag.formats.tables import NodeTable
from mcmcdag.graph.dag import DAG
from mcmcdag.graph.names import Node, Nodes
from mcmcdag.graph.separation import Independence
from mcmcdag.network.contrast import Contrast, Outcomes, drawn_outcomes
from mcmcdag.network.cpd import CPD
from mcmcdag.network.directed import Directed, affected_subgroup
from mcmcdag.network.directions import open_links
from mcmcdag.network.ensemble import Ensemble
from mcmcdag.network.factor import Factor
from mcmcdag.network.flat_arrays import FlatArrays
from mcmcdag.network.inference import choice, exact
from mcmcdag.network.inference.contraction import Term, conditional
from mcmcdag.network.inference.distribution import Distribution
from mcmcdag.network.inference.question import Answer, Columns, Question, requisite_nodes
from mcmcdag.network.model import Model
from mcmcdag.network.regression import Regression
from mcmcdag.network.states import known_nodes, merge_states
from mcmcdag.network.trial import Trial

if TYPE_CHECKING:
    import networkx as nx

_NOTHING = Question((), 1, {}, {}, {})
_ALL_ZERO = "The factors multiply to zero in every state, so they give no distribution."


class BayesianNetwork(Directed):
    """A DAG with a distribution for each node, given its parents.

    Build one from tables, or get one from `fit` or `load`.

    Parameters
    ----------
    cpds : iterable of CPD
        One for each node. Their parents give the edges.
    audit : Audit, optional
        What was done with the table that the network was fitted to.
    intervened : list, optional
        The nodes that were set by experiment in that table.

    Attributes
    ----------
    dag : DAG
    cpds : tuple
        A `CPD` for each node of a categorical network, and otherwise a `Regression`.
    """

    def __init__(
        self,
        cpds: Iterable[CPD | Regression],
        *,
        audit: Audit | None = None,
        intervened: Sequence[str] = (),
    ) -> None:
        cpds = tuple(cpds) if isinstance(cpds, Iterable) else ()
        if not cpds or not all(isinstance(cpd, CPD | Regression) for cpd in cpds):
            raise InputError(
                "A BayesianNetwork takes a list with one CPD for each node. To estimate them from "
                "a table, use fit(dag, data)."
            )
        super().__init__(cpds, audit, intervened)
        edges = [(parent, cpd.node) for cpd in self.cpds for parent in cpd.parents]
        for parent, child in edges:
            if parent not in self._cpds:
                raise InputError(f"{parent!r} is a parent of {child!r}, but has no CPD. Add one.")
        self.dag = DAG(edges, [cpd.node for cpd in self.cpds])
        merge_states([self.states, *(cpd.parent_states for cpd in cpds)])
        self._families = {v: (v, *self._cpds[v].parents) for v in self.dag.topological_order()}
        self._tables = [cpd for cpd in cpds if isinstance(cpd, CPD)]
        self._with_zeros = {cpd.node for cpd in self._tables if not cpd.values.all()}

    def cpd(self, node: Node) -> CPD | Regression:
        """Return the distribution of `node` given its parents: a `CPD` or a `Regression`."""
        return self._cpds[known_nodes([node], self.states)[0]]

    @property
    def free_parameters(self) -> int:
        """The number of parameters that do not follow from the others."""
        return sum(cpd.free_parameters for cpd in self.cpds)

    def _draw_rows(self, n: int, intervened: Columns, generator: np.random.Generator) -> Columns:
        values = {node: np.repeat(value, n) for node, value in intervened.items()}
        for node in self._families:
            if node not in intervened:
                values[node] = self._cpds[node].draw(values, generator.random(n), generator)
        return values

    def to_markov(self) -> MarkovNetwork:
        """Return the same distribution as a Markov network on the moral graph."""
        if len(self._tables) < len(self.cpds):
            raise InputError("Only a network of categorical nodes can be written as factors.")
        return MarkovNetwork([cpd.to_factor() for cpd in self._tables])

    def __repr__(self) -> str:
        lines = [
            f"BayesianNetwork: {len(self.nodes)} nodes, {len(self.dag.edges)} edges, "
            f"{self.free_parameters:,} free parameters{self._rows_note()}",
            self.dag.to_string() if len(self.nodes) <= 40 else "",
        ]
        if unseen := sum(cpd.unseen.sum() for cpd in self._tables):
            lines.append(f"Combinations of parents that the data never showed: {unseen:,}")
        return "\n".join(filter(None, lines))

    def _repr_html_(self) -> str:
        tables = "".join(
            f"<details><summary>{html.escape(cpd.node)}</summary>{cpd._repr_html_()}</details>"
            for cpd in self.cpds[:40]
        )
        return f"<pre>{html.escape(repr(self))}</pre>{tables}"

    def _requisite(self, asked: Question) -> list[Distribution]:
        nodes = requisite_nodes(self._families, asked, self._with_zeros)
        return [self._cpds[node] for node in nodes]

    def _terms(self, asked: Question) -> list[Term] | None:
        return choice.as_terms(self._requisite(asked))

    def _answer(self, asked: Question) -> Answer:
        return choice.answer(self._requisite, asked)

    def _no_path(self, cause: str, outcome: str) -> float:
        return float(outcome not in self.dag.descendants(cause))

    @cached_property
    def _ensemble(self) -> Ensemble | None:
        return Ensemble.of_one_graph(self.cpds)

    def _outcomes(
        self, asked: Question, trial: Trial, contrast: Contrast, samples: int | None
    ) -> Outcomes:
        cause, outcome = self.nodes[trial.cause], self.nodes[trial.outcome]
        later = self.dag.descendants(cause)
        if affected := [node for node in asked.observed if node in later]:
            raise affected_subgroup(cause, affected, "in this graph")
        answer, notes, draws = self._checked(asked), [], None
        errors = contrast.error(answer.values, answer.errors * (outcome in later))
        if outcome not in later:
            notes.append("There is none, since this graph has no directed path between them.")
        if ensemble := self._ensemble:
            every, generator = np.arange(len(ensemble.picks)), np.random.default_rng(asked.seed)
            draws = drawn_outcomes(ensemble, trial, contrast, every, None, samples, generator)
            fixed = np.isin(self.nodes, self.intervened)
            links = open_links(ensemble.padded_parents[None], trial.cause, trial.outcome, fixed)
            notes += self._direction_notes(links, "It takes them from the graph.")
        return Outcomes(answer.values, errors, draws, notes)

    def _node_tables(self) -> list[NodeTable] | str:
        for cpd in sorted(self.cpds, key=lambda cpd: bool(cpd.states)):
            if not isinstance(cpd, CPD):
                return f"a network with a regression for the {cpd.kind} node {cpd.node!r}"
        return [NodeTable(cpd.node, cpd.states, cpd.parents, cpd.values) for cpd in self._tables]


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
        super().__init__(dict.fromkeys(states, CATEGORICAL.name), states)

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
        return float(self._unnormalised(_NOTHING).log_evidence[0])

    def to_networkx(self) -> nx.Graph:
        """Return a new undirected graph."""
        import networkx as nx

        graph = nx.empty_graph(self.nodes)
        for factor in self.factors:
            graph.add_edges_from(itertools.combinations(factor.variables, 2))
        return graph

    def markov_blanket(self, node: Node) -> tuple[str, ...]:
        """Return the neighbours of `node`."""
        (node,) = known_nodes([node], self.states)
        near = {name for f in self.factors if node in f.states for name in f.variables}
        return tuple(name for name in self.nodes if name in near and name != node)

    def separated(self, x: Nodes, y: Nodes, given: Nodes = ()) -> bool:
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
        if asked.intervened:
            raise InputError("A Markov network has no directions, so it has no do. Use evidence.")
        return [factor.term for factor in self.factors]

    def _unnormalised(self, asked: Question) -> Answer:
        return exact.answer(self._terms(asked), asked, self._unnormalised)

    def _answer(self, asked: Question) -> Answer:
        answer = self._unnormalised(asked)
        if asked.targets:
            return answer
        if self._log_partition == -math.inf:
            raise InputError(_ALL_ZERO)
        return answer._replace(log_evidence=answer.log_evidence - self._log_partition)

    def _contents(self, arrays: FlatArrays) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"factors": [[each.variables, arrays.put(each.values)] for each in self.factors]}, {}

    def _node_tables(self) -> str:
        return "a Markov network"
