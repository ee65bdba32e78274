"""Whether the chains agree well enough to stop, and the verdict in plain words."""

import numpy as np

from mcmcdag.posterior.diagnostics import (
    BATCHES,
    R_HAT_LIMIT,
    diagnose,
    diagnose_batches,
    r_hat_limit,
    settled_scores,
)
from mcmcdag.posterior.edges import count_edges, indicators
from mcmcdag.posterior.graphs import sum_over_nodes
from mcmcdag.posterior.record import Draws, Verdict

# In a shorter run, chains that have hardly moved could pass for chains that agree.
FEWEST_SWEEPS = 2000
_NAMED_EDGES = 5


class Agreement:
    """How far the chains agree on the score and on every edge.

    Batch means screen all the edges. arviz, which is slower, has the last word on those near
    the limit, so that a converged run's edge table never shows an error above the precision.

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
        self.chains, self.length, _ = draws.choices.shape
        self.too_short = (
            steps < FEWEST_SWEEPS * sweep
            or self.length < 2 * BATCHES
            or self.chains * self.length < min(1 / precision, 100)
        )
        self.r_hat_limit = r_hat_limit(precision)
        self.edges = count_edges(draws)
        self.mcse, self.r_hat, _ = diagnose_batches(self.edges.counts, self.length)
        self.score_r_hat = _split_r_hat(settled_scores(sum_over_nodes(draws, draws.log_weights)))
        self._refined = False

    @property
    def largest_error(self) -> float:
        """The largest Monte Carlo error of an edge."""
        return float(self.mcse.max(initial=0))

    def node_errors(self) -> np.ndarray:
        """Return the largest error of an edge at each node."""
        errors = np.zeros(len(self.draws.nodes))
        for ends in (self.edges.parents, self.edges.children):
            np.maximum.at(errors, ends, self.mcse)
        return errors

    def is_slow(self) -> bool:
        """Say whether the run needs over four times its length, so that a fresh start is cheap."""
        return self.largest_error > 2 * max(self.precision, 0.01)

    def is_stuck(self) -> bool:
        """Say whether the chains differ so much that running on is unlikely to help."""
        return max(self.r_hat.max(initial=1), self.score_r_hat) > R_HAT_LIMIT

    def is_settled(self) -> bool:
        """Say whether both estimates of the errors allow the run to stop."""
        if self._passes():
            self._refine()
        return self._passes()

    def verdict(self, objections: list[str], remedy: str) -> Verdict:
        """Judge a run. `objections` are reasons for doubt that the draws cannot show."""
        if not objections and not self.too_short and not self.is_stuck():
            self._refine()
        failing = self._failing()
        if not objections and self._passes():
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
            faults.append(f"{fault} {len(failing):,} edge{'s' * (len(failing) > 1)}")
        names = np.array(self.draws.nodes, object)
        doubtful = tuple(
            zip(
                names[self.edges.parents[failing]], names[self.edges.children[failing]], strict=True
            )
        )
        lines = [f"NOT converged: {'; '.join(faults)}."]
        if doubtful:
            shares = self.edges.counts[failing[:_NAMED_EDGES]].sum(axis=2) / self.length
            named = [
                f"{parent} -> {child} ({share.min():.2f} to {share.max():.2f})"
                for (parent, child), share in zip(doubtful, shares, strict=False)
            ]
            lines.append(f"Most in doubt, with the range over chains: {', '.join(named)}.")
        return Verdict(False, "\n".join([*lines, remedy]), doubtful)

    def _failing(self) -> np.ndarray:
        """Return the edges that fail a check, worst first."""
        failing = np.flatnonzero((self.mcse > self.precision) | (self.r_hat > self.r_hat_limit))
        return failing[np.argsort(-self.mcse[failing], kind="stable")]

    def _passes(self) -> bool:
        agreed = self.score_r_hat <= self.r_hat_limit and not len(self._failing())
        return agreed and not self.too_short

    def _refine(self) -> None:
        """Take arviz's error for the edges within a factor of two of the limit, once."""
        if self._refined:
            return
        near = np.flatnonzero((self.mcse > self.precision / 2) & (self.mcse < self.precision * 2))
        for start in range(0, len(near), 50):
            part = near[start : start + 50]
            self.mcse[part] = diagnose(indicators(self.draws, self.edges, part)).mcse
        self._refined = True


def _split_r_hat(scores: np.ndarray) -> float:
    half = scores.shape[1] // 2
    if half < 2 or not scores.any():
        return 1.0
    halves = np.concatenate([scores[:, :half], scores[:, -half:]])
    within, between = halves.var(axis=1, ddof=1).mean(), halves.mean(axis=1).var(ddof=1)
    return float(np.sqrt((half - 1) / half + between / max(within, 1e-12)))
