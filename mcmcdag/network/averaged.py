"""Answers averaged over a posterior of graphs and parameters."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.audit import Audit
from mcmcdag.network.coefficients import edge_sizes
from mcmcdag.network.cpd import CPD
from mcmcdag.network.directed import Directed
from mcmcdag.network.ensemble import Ensemble
from mcmcdag.network.flat_arrays import FlatArrays
from mcmcdag.network.inference.contraction import check_size
from mcmcdag.network.inference.question import Answer, Columns, Question
from mcmcdag.network.networks import BayesianNetwork
from mcmcdag.network.regression import Regression
from mcmcdag.network.states import check_interval
from mcmcdag.posterior.edges import count_edges
from mcmcdag.posterior.graphs import has_path
from mcmcdag.posterior.record import Draws
from mcmcdag.posterior.storage import graphs_group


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
    """

    # For each draw, so that there are millions in all.
    _samples = (2_000, 200)
    _default_interval = 0.9

    def __init__(
        self,
        graphs: Draws,
        picks: np.ndarray,
        cpds: Sequence[CPD | Regression],
        parameters: Sequence[np.ndarray],
        audit: Audit | None,
        caution: str | None,
    ) -> None:
        super().__init__(cpds, audit)
        self.graphs, self.picks, self.parameters, self.caution = graphs, picks, parameters, caution

    @cached_property
    def networks(self) -> list[BayesianNetwork]:
        """One network for each draw of a graph and its parameters."""
        rows = [iter(own) for own in self.parameters]
        return [
            BayesianNetwork([self.cpds[at].with_parameters(next(rows[at])) for at in pick])
            for pick in self.picks
        ]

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
    def _predictive(self) -> tuple[list[BayesianNetwork], np.ndarray]:
        """Return networks whose mixture predicts one new case, and the number of draws of each.

        A case's probability is linear in each table, so mean tables sum out the parameters exactly.
        """
        if not all(isinstance(cpd, CPD) for cpd in self.cpds):
            return self.networks, np.ones(len(self.picks))
        picks, counts = np.unique(self.picks, axis=0, return_counts=True)
        return [BayesianNetwork([self.cpds[at] for at in pick]) for pick in picks], counts

    def _draw_rows(self, n: int, intervened: Columns, generator: np.random.Generator) -> Columns:
        networks, counts = self._predictive
        sizes = generator.multinomial(n, counts / counts.sum())
        parts = [
            network._draw_rows(size, intervened, generator)
            for network, size in zip(networks, sizes, strict=True)
            if size or network is networks[0]
        ]
        order = generator.permutation(n)
        return {node: np.concatenate([part[node] for part in parts])[order] for node in self.nodes}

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
        mixture, kept = _Mixture(), []
        networks, counts = self._predictive
        for at, (network, count) in enumerate(zip(networks, counts, strict=True)):
            answer = network._answer(asked._replace(seed=(*asked.seed, at)))
            mixture.add(answer, count)
            if asked.keep_draws and networks is self.networks:
                kept.append(answer)
        if not asked.keep_draws:
            return mixture.answer()
        draws = [
            np.where(each.log_evidence[:, None] > -np.inf, each.values, np.nan)
            for each in kept or (network._answer(asked) for network in self.networks)
        ]
        return mixture.answer()._replace(draws=np.stack(draws, axis=-1))

    def _no_path(self, cause: str, outcome: str) -> float:
        ends = self.nodes.index(cause), self.nodes.index(outcome)
        return float(np.mean(~has_path(self.graphs, *ends)))

    def _contents(self, arrays: FlatArrays) -> tuple[dict[str, Any], dict[str, Any]]:
        saved, _ = super()._contents(arrays)
        saved |= {"parameters": list(map(arrays.put, self.parameters)), "caution": self.caution}
        graphs = graphs_group(self.graphs).assign(picks=(("pick", "node"), self.picks))
        return saved, {"graphs": graphs}

    def _node_tables(self) -> str:
        return "a network averaged over a posterior"


class _Mixture:
    """The running mean and spread of answers, by Welford's updates.

    A network under which a case is impossible has no say in that case.
    """

    def __init__(self) -> None:
        self.draws = 0.0
        self.weight: Any = 0.0
        self.mean: Any = 0.0
        self.squares: Any = 0.0
        self.covariance: Any = None
        self.effective: Any = 0.0
        self.log_total: Any = -np.inf

    def add(self, answer: Answer, count: float) -> None:
        weight = count * (answer.log_evidence[:, None] > -np.inf)
        self.draws, self.weight = self.draws + count, self.weight + weight
        before = answer.values - self.mean
        self.mean = self.mean + before * (weight / np.maximum(self.weight, 1))
        after = weight * (answer.values - self.mean)
        self.squares = self.squares + before * after
        if answer.covariance is not None:
            own = weight[..., None] * answer.covariance + before[:, :, None] * after[:, None, :]
            self.covariance = own if self.covariance is None else self.covariance + own
        # Capped, so that one graph with an exact answer does not hide the noise of the others.
        self.effective = self.effective + count * np.minimum(answer.effective, 100)
        self.log_total = np.logaddexp(self.log_total, answer.log_evidence + np.log(count))

    def answer(self) -> Answer:
        weight = np.maximum(self.weight, 1)
        errors = np.sqrt(np.maximum(self.squares, 0)) / weight
        return Answer(
            self.mean,
            # Equivalent graphs give answers that differ by rounding alone.
            errors * (errors > 1e-14 * abs(self.mean)),
            self.log_total - np.log(self.draws),
            self.effective / self.draws,
            None if self.covariance is None else self.covariance / weight[..., None],
        )
