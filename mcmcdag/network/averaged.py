"""Answers averaged over a posterior of graphs and parameters."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.audit import Audit, listed
from mcmcdag.network.averaging import choice
from mcmcdag.network.coefficients import edge_sizes
from mcmcdag.network.contrast import Contrast, Outcomes, drawn_outcomes
from mcmcdag.network.cpd import CPD
from mcmcdag.network.directed import Directed, affected_subgroup
from mcmcdag.network.directions import open_links
from mcmcdag.network.ensemble import Ensemble
from mcmcdag.network.flat_arrays import FlatArrays
from mcmcdag.network.inference.contraction import check_size
from mcmcdag.network.inference.question import Answer, Columns, Question
from mcmcdag.network.mean_tables import MeanTables
from mcmcdag.network.networks import BayesianNetwork
from mcmcdag.network.omitted import later_nodes, omitted_effects
from mcmcdag.network.regression import Regression
from mcmcdag.network.residuals import Residuals
from mcmcdag.network.states import check_interval
from mcmcdag.network.trial import Trial
from mcmcdag.posterior.edges import count_edges, written_probability
from mcmcdag.posterior.graphs import has_path
from mcmcdag.posterior.record import Draws
from mcmcdag.posterior.storage import graphs_group
from mcmcdag.workers import one_blas_thread

# A subgroup is refused if the cause affects it in over this share of the graphs.
_MOST_AFFECTED = 0.8


class AveragedNetwork(Directed):
    """What ``fit(post, data)`` returns: it answers as a `BayesianNetwork` does, but on average.

    Attributes
    ----------
    graphs : Draws
        Every draw of the run.
    picks : numpy.ndarray
        The graphs that are averaged, draw by node, as positions in `cpds`.
    cpds, parameters : list
        Each distinct family, and a row of its parameters for each time that it was picked.
    audit : Audit
    caution : str or None
        Why the run is not to be trusted, if it is not.
    intervened : tuple of str
        The nodes that were set by experiment.
    allowed : numpy.ndarray or None
        Parent by child: the edges that the run's constraints allow. None if they allow all.
    residuals : Residuals or None
        The sums from which `effect` estimates what the graphs leave out. Those of subgroups wait
        for their first use, with a copy of the rows, which no saved file or pickle holds.
    """

    # For each draw, so that there are millions in all.
    _samples = (2_000, 200)

    def __init__(
        self,
        graphs: Draws,
        picks: np.ndarray,
        cpds: Sequence[CPD | Regression],
        parameters: Sequence[np.ndarray],
        audit: Audit | None,
        caution: str | None,
        intervened: Sequence[str],
        allowed: np.ndarray | None,
        residuals: Residuals | None,
    ) -> None:
        super().__init__(cpds, audit, intervened)
        self.allowed, self.residuals = allowed, residuals
        self.graphs, self.picks, self.parameters, self.caution = graphs, picks, parameters, caution

    @cached_property
    def networks(self) -> list[BayesianNetwork]:
        """One network for each draw of a graph and its parameters."""
        draws, nodes = self.picks.shape
        return [
            BayesianNetwork([self._ensemble.distribution(draw, node) for node in range(nodes)])
            for draw in range(draws)
        ]

    @one_blas_thread()
    def coefficients(self, interval: float = 0.9) -> pd.DataFrame:
        """Return a row for each edge, most probable first, with its sign and its size.

        The size is that of the direct relation, in the graphs that have the edge: the child's
        other parents are held as they are. For the total effect, see `effect`.

        Parameters
        ----------
        interval : float
            The share of the posterior between `lower` and `upper`.

        Returns
        -------
        pandas.DataFrame
            The columns are parent, child, probability, sign, size, lower, upper and measure.
            `measure` says what the size is, such as "mean of weight per unit of age". `sign` is 1
            or -1, or 0 for a curve that rises and falls and for over two unordered levels.
        """
        probabilities = count_edges(self.graphs).matrix(len(self.nodes))
        return edge_sizes(self._ensemble, probabilities, check_interval(interval))

    @cached_property
    def _ensemble(self) -> Ensemble:
        return Ensemble(self.nodes, self.cpds, self.picks, self.parameters)

    @cached_property
    def _predictive(self) -> Ensemble:
        """The draws whose mixture predicts one new case."""
        tables = [cpd for cpd in self.cpds if isinstance(cpd, CPD)]
        if len(tables) < len(self.cpds):
            return self._ensemble
        return MeanTables(self.nodes, tables, self.picks)

    def _draw_rows(self, n: int, intervened: Columns, generator: np.random.Generator) -> Columns:
        known = {self.nodes.index(node): value for node, value in intervened.items()}
        columns = self._predictive.independent_rows(n, known, generator)
        return dict(zip(self.nodes, columns, strict=True))

    def __repr__(self) -> str:
        distinct = len(np.unique(self.picks, axis=0))
        return (
            f"AveragedNetwork: {len(self.nodes)} nodes, {len(self.picks):,} draws of {distinct:,} "
            f"graphs with {len(self.cpds):,} families{self._rows_note()}\n{self.caution or ''}"
        ).strip()

    def _with_draws(self, asked: Question, interval: Any) -> Question:
        check_interval(interval)
        return asked._replace(keep_draws=True)

    def _answer(self, asked: Question) -> Answer:
        width = math.prod(len(self.states[node]) or 1 for node in asked.targets)
        entries = width * len(self.picks) * (asked.cases if asked.keep_draws else 1)
        check_size(entries, "This average", "Ask about fewer nodes at once, or take fewer draws.")
        if not asked.keep_draws or self._predictive is self._ensemble:
            return choice.answer(self._predictive, asked)
        mean = choice.answer(self._predictive, asked._replace(keep_draws=False))
        return mean._replace(draws=choice.answer(self._ensemble, asked).draws)

    def _marginals(self, asked: Question) -> list[Answer]:
        return choice.marginals(self._predictive, asked)

    def _no_path(self, cause: str, outcome: str) -> float:
        ends = self.nodes.index(cause), self.nodes.index(outcome)
        return float(np.mean(~has_path(self.graphs, *ends)))

    def _outcomes(
        self, asked: Question, trial: Trial, contrast: Contrast, samples: int | None
    ) -> Outcomes:
        ensemble, generator = self._ensemble, np.random.default_rng(asked.seed)
        cause, outcome = self.nodes[trial.cause], self.nodes[trial.outcome]
        no_path = self._no_path(cause, outcome)
        share = written_probability(no_path)
        notes = [f"Probability of no effect: {share}, the share of graphs without a path."]
        chosen, omitted = self._with_subgroup(trial, notes), None
        if self.residuals is None:
            notes.append(
                "Graphs without a directed path count as no effect, so a weak one may be missed: "
                "this average is too large to keep its residuals, or was saved without them."
            )
        else:
            later = later_nodes(ensemble.graphs, trial, self.allowed, generator)
            omitted = omitted_effects(self.residuals, ensemble, trial, chosen, later, generator)
            if (impossible := np.mean(~later[chosen, trial.outcome])) >= 0.005:
                notes.append(
                    f"In {impossible:.0%} of the graphs {cause} cannot come before {outcome}, "
                    "which counts as no effect."
                )
            if not omitted.by_subgroup:
                notes.append("The subgroup differs from the rest only as the fitted nodes say.")
        draws = drawn_outcomes(ensemble, trial, contrast, chosen, omitted, samples, generator)
        if not len(draws):
            raise self._impossible(asked.take(np.arange(1))._replace(intervened={}))
        # Constraints may rule out an equivalent graph.
        free = self.allowed is None and self.residuals is not None
        fixed = np.isin(self.nodes, self.intervened) if free else None
        parents = ensemble.padded_parents[self.picks[chosen]]
        links = open_links(parents, trial.cause, trial.outcome, fixed)
        notes += self._direction_notes(links, "Give the order that you know as tiers.")
        return Outcomes(draws.mean(axis=0), contrast.error_of_mean(draws), draws, notes)

    def _with_subgroup(self, trial: Trial, notes: list[str]) -> np.ndarray:
        """Return the draws in which the cause does not affect the subgroup, and note any others."""
        graphs, cause = self._ensemble.graphs, self.nodes[trial.cause]
        affected = graphs.descendants(graphs.marked(trial.cause))[:, list(trial.given)]
        nodes = [self.nodes[v] for v, own in zip(trial.given, affected.T, strict=True) if own.any()]
        share = affected.any(axis=1).mean()
        if share > _MOST_AFFECTED:
            raise affected_subgroup(cause, nodes, f"in {share:.0%} of the graphs")
        if share >= 0.005:
            notes.append(
                f"This assumes that {cause} does not affect {listed(nodes)}, and leaves out the "
                f"{share:.0%} of the graphs in which it does."
            )
        return np.flatnonzero(~affected.any(axis=1))

    def _contents(self, arrays: FlatArrays) -> tuple[dict[str, Any], dict[str, Any]]:
        saved, _ = super()._contents(arrays)
        saved |= {"parameters": list(map(arrays.put, self.parameters)), "caution": self.caution}
        saved["residuals"] = self.residuals and self.residuals._to_stored(arrays)
        packed = None if self.allowed is None else np.packbits(self.allowed, axis=1)
        saved["allowed"] = None if packed is None else arrays.put(packed)
        graphs = graphs_group(self.graphs).assign(picks=(("pick", "node"), self.picks))
        return saved, {"graphs": graphs}

    def _node_tables(self) -> str:
        return "a network averaged over a posterior"
