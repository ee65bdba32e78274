"""Whether the chains agree well enough to stop, and the verdict in plain words."""

from functools import cached_property

import numpy as np

from mcmcdag.posterior.diagnostics import (
    BATCHES,
    R_HAT_LIMIT,
    Diagnostics,
    diagnose_batches,
    diagnose_one,
    r_hat_limit,
    settled_scores,
)
from mcmcdag.posterior.edges import count_edges, diagnose_edges
from mcmcdag.posterior.graphs import sum_over_nodes
from mcmcdag.posterior.record import Draws, Verdict

# In a shorter run, chains that have hardly moved could pass for chains that agree.
FEWEST_SWEEPS = 2000
_NAMED_EDGES = 5


class ConvergenceCheck:
    """How far the chains agree on the score and on every edge.

    Batch means, which are cheap, steer the run. The verdict rests on `edge_diagnostics`, which
    the result's table of edges shows too.

    Parameters
    ----------
    draws : Draws
        The draws so far.
    precision : float
        The largest Monte Carlo error allowed.
    steps, sweep : int
        The length of each chain, and of a sweep.
    """

    def __init__(self, draws: Draws, precision: float, steps: int, sweep: int) -> None:
        self.draws, self.precision, self.steps = draws, precision, steps
        self._sweeps = steps / sweep
        self.chains, self.length, _ = draws.choices.shape
        self.too_short = (
            steps < FEWEST_SWEEPS * sweep
            or self.length < 2 * BATCHES
            or self.chains * self.length < min(1 / precision, 100)
        )
        self.r_hat_limit = r_hat_limit(precision)
        self.edges = count_edges(draws)
        self.batch_means = diagnose_batches(self.edges.counts, self.length)
        scores = sum_over_nodes(draws, draws.log_weights)
        _, self.score_r_hat, _ = diagnose_one(settled_scores(scores))

    @cached_property
    def edge_diagnostics(self) -> Diagnostics:
        """The error, R-hat and effective sample size of every edge."""
        return diagnose_edges(self.draws, self.edges, self.precision)

    @property
    def largest_error(self) -> float:
        """The largest Monte Carlo error of an edge."""
        return float(self.batch_means.mcse.max(initial=0))

    @property
    def sweeps_needed(self) -> float:
        """The length of a chain at which the errors should be small enough."""
        # However coarse the precision, chains in different modes must come to agree.
        return self._sweeps * (self.largest_error / min(max(self.precision, 0.01), 0.02)) ** 2

    def node_errors(self) -> np.ndarray:
        """Return the largest error of an edge at each node."""
        errors = np.zeros(len(self.draws.nodes))
        for ends in (self.edges.parents, self.edges.children):
            np.maximum.at(errors, ends, self.batch_means.mcse)
        return errors

    def slow_partners(self, count: int) -> np.ndarray:
        """Give each node `count` others, shared out by the squared errors of its edges."""
        nodes, edges = np.arange(len(self.draws.nodes)), self.edges
        owners = np.concatenate([edges.parents, edges.children, nodes])
        others = np.concatenate([edges.children, edges.parents, nodes])
        # A node none of whose edges is in doubt is its own partner.
        weights = np.append(np.tile(self.batch_means.mcse**2, 2), np.full(len(nodes), 1e-12))
        order = np.argsort(owners, kind="stable")
        scale = np.cumsum((weights / np.bincount(owners, weights)[owners])[order])
        levels = nodes[:, None] + (np.arange(count) + 0.5) / count
        return others[order][np.searchsorted(scale, levels)]

    def is_slow(self) -> bool:
        """Say whether the run needs over four times its length, so that a restart is cheap."""
        return self.largest_error > 2 * max(self.precision, 0.01)

    def is_stuck(self) -> bool:
        """Say whether the chains differ so much that running on is unlikely to help."""
        return max(self.batch_means.r_hat.max(initial=1), self.score_r_hat) > R_HAT_LIMIT

    def may_stop(self) -> bool:
        """Say whether both estimates of the errors allow the run to stop."""
        return self._passes(self.batch_means) and self._passes(self.edge_diagnostics)

    def verdict(self, objections: list[str], remedy: str) -> Verdict:
        """Judge a run. `objections` are reasons for doubt that the draws cannot show."""
        failing = self._failing(self.edge_diagnostics)
        if not objections and self._passes(self.edge_diagnostics):
            return Verdict(
                True,
                f"Converged: the {self.chains} chains agree on the score and on every edge, and "
                f"each edge's Monte Carlo error is under {self.precision:g}.",
            )
        faults = list(objections)
        if self.too_short:
            faults.append("the run is too short to judge")
        if self.score_r_hat > self.r_hat_limit:
            faults.append("the chains disagree on the score")
        if len(failing):
            fault = "the chains disagree on" if self.is_stuck() else "the error is too large for"
            faults.append(f"{fault} {len(failing):,} {'edges' if len(failing) > 1 else 'edge'}")
        nodes, edges = self.draws.nodes, self.edges
        doubtful = tuple((nodes[edges.parents[e]], nodes[edges.children[e]]) for e in failing)
        lines = [f"NOT converged: {'; '.join(faults)}."]
        if doubtful:
            shares = self.edges.counts[failing[:_NAMED_EDGES]].sum(axis=2) / self.length
            named = [
                f"{parent} -> {child} ({share.min():.2f} to {share.max():.2f})"
                for (parent, child), share in zip(doubtful, shares, strict=False)
            ]
            lines.append(f"Most in doubt, with the range over chains: {', '.join(named)}.")
        return Verdict(False, "\n".join([*lines, remedy]), doubtful)

    def _failing(self, figures: Diagnostics) -> np.ndarray:
        """Return the edges that fail a check, worst first."""
        mcse, r_hat, _ = figures
        failing = np.flatnonzero((mcse > self.precision) | (r_hat > self.r_hat_limit))
        return failing[np.argsort(-mcse[failing], kind="stable")]

    def _passes(self, figures: Diagnostics) -> bool:
        agreed = self.score_r_hat <= self.r_hat_limit and not len(self._failing(figures))
        return agreed and not self.too_short
