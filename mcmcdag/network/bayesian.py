"""The Bayesian network."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.errors import InputError, check_count
from mcmcdag.graph.dag import DAG
from mcmcdag.network.contraction import check_size, eliminate, log_sum, multiply, observe, plan
from mcmcdag.network.cpd import CPD
from mcmcdag.network.factor import known_nodes, merge_states, placed, state_index


class BayesianNetwork:
    """A DAG with a distribution for each node, given its parents.

    Parameters
    ----------
    cpds : iterable of CPD
        One for each node. Their parents give the edges.
    """

    def __init__(self, cpds: Iterable[CPD]) -> None:
        self.cpds = tuple(cpds)
        edges = [(parent, cpd.node) for cpd in self.cpds for parent in cpd.parents]
        self.dag = DAG(edges, [cpd.node for cpd in self.cpds])
        self.nodes = self.dag.nodes
        own = {cpd.node: cpd.states for cpd in self.cpds}
        self.states = merge_states([own, *(cpd.parent_states for cpd in self.cpds)])

    def cpd(self, node: Any) -> CPD:
        """Return the distribution of `node` given its parents."""
        return self.cpds[self.nodes.index(*known_nodes([node], self.nodes))]

    def query(
        self, node: Any, evidence: Mapping[Any, Any] | None = None, do: Any = None
    ) -> pd.Series:
        """Return the distribution of a node, or the joint one of several."""
        targets, done = known_nodes(node, self.nodes), placed(do, self.states, "do")
        codes = placed(evidence, self.states) | done
        terms = [observe(cpd.to_factor().term, codes) for cpd in self.cpds if cpd.node not in done]
        order, entries = plan(terms, targets)
        check_size(entries, "This query")
        logs = multiply(eliminate(terms, order)[0]).ordered(targets).ravel()
        if logs.max() == -np.inf:
            raise InputError("The evidence has probability zero.")
        index = state_index({name: self.states[name] for name in targets})
        return pd.Series(np.exp(logs - log_sum(logs, (0,))), index, name="probability")

    def simulate(self, n: int, *, seed: int | None = None) -> pd.DataFrame:
        """Return `n` independent rows."""
        n, generator = check_count("n", n), np.random.default_rng(seed)
        codes: dict[str, np.ndarray] = {}
        for cpd in map(self.cpd, self.dag.topological_order()):
            rows = cpd.values.cumsum(axis=-1)[tuple(codes[parent] for parent in cpd.parents)]
            codes[cpd.node] = (rows[..., :-1] <= generator.random((n, 1))).sum(axis=-1)
        return pd.DataFrame(
            {v: pd.Categorical.from_codes(codes[v], list(self.states[v])) for v in self.nodes}
        )
