"""The Bayesian network."""

from __future__ import annotations

import html
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcmcdag.data.audit import Audit
from mcmcdag.errors import InputError, check_count
from mcmcdag.graph.dag import DAG
from mcmcdag.network.cpd import CPD
from mcmcdag.network.effect import Directed
from mcmcdag.network.inference import linear_gaussian, weighting
from mcmcdag.network.inference.contraction import Term
from mcmcdag.network.inference.question import Answer, Columns, Question, requisite
from mcmcdag.network.model import Model, Values
from mcmcdag.network.regression import Regression
from mcmcdag.network.states import known_nodes, merge_states, state_index

if TYPE_CHECKING:
    from mcmcdag.network.markov import MarkovNetwork


class BayesianNetwork(Directed):
    """A DAG with a distribution for each node, given its parents.

    Build one from tables, or get one from `fit` or `load`.

    Parameters
    ----------
    cpds : iterable of CPD
        One for each node. Their parents give the edges.
    audit : Audit, optional
        What was done with the table that the network was fitted to.

    Attributes
    ----------
    dag : DAG
    cpds : tuple
        A `CPD` for each node of a categorical network, and otherwise a `Regression`.
    """

    def __init__(self, cpds: Iterable[CPD | Regression], *, audit: Audit | None = None) -> None:
        self.cpds: tuple[Any, ...] = tuple(cpds) if isinstance(cpds, Iterable) else ()
        if not self.cpds or not all(isinstance(cpd, CPD | Regression) for cpd in self.cpds):
            raise InputError(
                "A BayesianNetwork takes a list with one CPD for each node. To estimate them from "
                "a table, use fit(dag, data)."
            )
        self._cpds = {cpd.node: cpd for cpd in self.cpds}
        edges = [(parent, cpd.node) for cpd in self.cpds for parent in cpd.parents]
        for parent, child in edges:
            if parent not in self._cpds:
                raise InputError(f"{parent!r} is a parent of {child!r}, but has no CPD. Add one.")
        self.dag = DAG(edges, [cpd.node for cpd in self.cpds])
        self.audit = audit
        own = {cpd.node: cpd.states for cpd in self.cpds}
        states = merge_states([own, *(cpd.parent_states for cpd in self.cpds)])
        super().__init__({cpd.node: cpd.kind for cpd in self.cpds}, states)
        self._families = {v: (v, *self._cpds[v].parents) for v in self.dag.topological_order()}
        tables = [cpd for cpd in self.cpds if isinstance(cpd, CPD)]
        self._with_zeros = {cpd.node for cpd in tables if not cpd.values.all()}
        self._categorical = len(tables) == len(self.cpds)

    def cpd(self, node: Any) -> Any:
        """Return the distribution of `node` given its parents: a `CPD` or a `Regression`."""
        return self._cpds[known_nodes([node], self.states)[0]]

    @property
    def free_parameters(self) -> int:
        """The number of parameters that do not follow from the others."""
        return sum(cpd.free_parameters for cpd in self.cpds)

    def simulate(self, n: int, *, seed: int | None = None, do: Values = None) -> pd.DataFrame:
        """Return `n` independent rows, with the nodes of `do` set to the given values."""
        n = check_count("n", n)
        done = self._ask((), {}, do).done
        return labelled_rows(self, self.draw_rows(n, done, seeded(seed)))

    def draw_rows(self, n: int, done: Columns, generator: np.random.Generator) -> Columns:
        """Return `n` rows as numbers and positions of states."""
        values = {node: np.repeat(value, n) for node, value in done.items()}
        for node in self._families:
            if node not in done:
                values[node] = self._cpds[node].draw(values, generator.random(n), generator)
        return values

    def to_markov(self) -> MarkovNetwork:
        """Return the same distribution as a Markov network on the moral graph."""
        from mcmcdag.network.markov import MarkovNetwork

        if not self._categorical:
            raise InputError("Only a network of categorical nodes can be written as factors.")
        return MarkovNetwork([cpd.to_factor() for cpd in self.cpds])

    def __repr__(self) -> str:
        lines = [
            f"BayesianNetwork: {len(self.nodes)} nodes, {len(self.dag.edges)} edges, "
            f"{self.free_parameters:,} free parameters{rows_note(self.audit)}",
            self.dag.to_string() if len(self.nodes) <= 40 else "",
        ]
        marked = [cpd.unseen.sum() for cpd in self.cpds if isinstance(cpd, CPD)]
        if unseen := sum(marked):
            lines.append(f"Combinations of parents that the data never showed: {unseen:,}")
        return "\n".join(filter(None, lines))

    def _repr_html_(self) -> str:
        tables = "".join(
            f"<details><summary>{html.escape(cpd.node)}</summary>{cpd._repr_html_()}</details>"
            for cpd in self.cpds[:40]
        )
        return f"<pre>{html.escape(repr(self))}</pre>{tables}"

    def _needed(self, asked: Question) -> list[Any]:
        return [self._cpds[node] for node in requisite(self._families, asked, self._with_zeros)]

    def _terms(self, asked: Question) -> list[Term]:
        return [cpd.term for cpd in self._needed(asked)]

    def _answer(self, asked: Question) -> Answer:
        if self._categorical:
            return super()._answer(asked)
        needed = self._needed(asked)
        # An unknown parent's own distribution is always needed, so every other node is known.
        if needed and all(cpd.linear_gaussian for cpd in needed):
            return linear_gaussian.answer(needed, asked)
        return weighting.answer(self._needed, asked)

    def _no_path(self, cause: str, outcome: str) -> float:
        return float(outcome not in self.dag.descendants(cause))

    def _typical(self, node: str) -> tuple[float, float]:
        return self._cpds[node].mean, self._cpds[node].sd


def seeded(seed: int | None) -> np.random.Generator:
    """Return a generator that is fresh, or settled by `seed`."""
    return np.random.default_rng(None if seed is None else check_count("seed", seed))


def rows_note(audit: Audit | None) -> str:
    """Say how many rows a network was fitted to, if it was."""
    if audit is None:
        return ""
    dropped = audit.rows_read - audit.rows_used
    return (
        f", fitted to {audit.rows_used:,} rows"
        + f" ({dropped:,} incomplete ones dropped)" * bool(dropped)
    )


def labelled_rows(model: Model, values: Columns) -> pd.DataFrame:
    """Return simulated rows as a table. Categorical columns declare all their states."""
    columns = {}
    for node, states in model.states.items():
        if states:
            columns[node] = pd.Categorical.from_codes(
                values[node], state_index({node: states}).rename(None)
            )
        else:
            columns[node] = values[node].astype(
                float if model.kinds[node] == "continuous" else np.int64
            )
    return pd.DataFrame(columns)
