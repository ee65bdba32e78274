"""Where a run stands: all that it needs to go on, as one value that never changes."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mcmcdag.mcmc.chain import Chain, SegmentResult
from mcmcdag.mcmc.joint import JointState
from mcmcdag.mcmc.moves.lattice import GraphLaw

COOLING, TUNING, SAMPLING, FINISHED = "cooling", "tuning", "sampling", "finished"


class Trace(NamedTuple):
    """The burn-in as it is kept for plots. `scores` and `jumps` are chain by noted step."""

    steps: np.ndarray
    powers: np.ndarray
    scores: np.ndarray
    jumps: np.ndarray


@dataclass(frozen=True, eq=False)
class RunState:
    """The state of every chain, and of the stage that they are in.

    Attributes
    ----------
    stage : str
        Cooling, tuning, sampling or finished.
    step, stop, thin : int
        Steps taken in this stage, the step of the next decision, and steps between noted graphs.
    burn_in : int
        Steps taken before this stage.
    rounds : int
        Rounds of tuning still to come after this stage.
    restart_after : int
        The length of sampling after which slow mixing calls for a restart.
    max_reorder : int
        The most nodes in a reorder move.
    chains : tuple of Chain
        The chains.
    ladder : numpy.ndarray
        The powers of the rungs.
    linked : numpy.ndarray
        The graphs whose edges blocks grow along.
    focus, partners : numpy.ndarray
        For blocks that aim at slow nodes: how often they begin at each, and what they grow to.
    law, tries, confined_steps : GraphLaw, float, int
        What lattice moves draw from, and how much each does, as in `Segment`.
    searches : int
        The searches that have been made for a lattice.
    graphs, jumps : tuple of numpy.ndarray
        What was noted in this stage, in pieces that are each chain by draw.
    trace : Trace
        What was noted in earlier stages.
    joint : tuple of JointState
        For a table with blanks, each chain's graph and completion.
    """

    stage: str
    step: int
    stop: int
    thin: int
    burn_in: int
    rounds: int
    restart_after: int
    max_reorder: int
    chains: tuple[Chain, ...]
    ladder: np.ndarray
    linked: np.ndarray
    focus: np.ndarray
    partners: np.ndarray
    law: GraphLaw
    tries: float
    confined_steps: int
    searches: int
    graphs: tuple[np.ndarray, ...]
    jumps: tuple[np.ndarray, ...]
    trace: Trace
    joint: tuple[JointState, ...] = ()

    @property
    def draws(self) -> int:
        """The draws that each chain has kept."""
        return self.step // self.thin if self.stage in (SAMPLING, FINISHED) else 0

    @property
    def swap_rates(self) -> np.ndarray:
        """Chain by pair of rungs. Rungs that never disagreed count as swapping freely."""
        offered, traded = np.moveaxis(np.array([chain.swaps for chain in self.chains]), -1, 0)
        return np.divide(traded, offered, out=np.ones_like(offered), where=offered > 0)

    def after(self, steps: int, outcomes: list[tuple[SegmentResult, JointState | None]]) -> Self:
        """Return the state after each chain has run a segment."""
        results = [result for result, _ in outcomes]
        return replace(
            self,
            step=self.step + steps,
            chains=tuple(result.chain for result in results),
            joint=tuple(joint for _, joint in outcomes if joint),
            graphs=(*self.graphs, np.stack([result.graphs for result in results])),
            jumps=(*self.jumps, np.stack([result.jumps for result in results])),
        )

    def joined(self) -> Self:
        """Return the state with what it has noted in one piece."""
        if len(self.graphs) == 1:
            return self
        graphs, jumps = np.concatenate(self.graphs, axis=1), np.concatenate(self.jumps, axis=1)
        return replace(self, graphs=(graphs,), jumps=(jumps,))

    def halved(self) -> Self:
        """Return a joined state with every second draw of an even number."""
        (graphs,), (jumps,) = self.graphs, self.jumps
        latest = np.where(jumps[:, 1::2] >= 0, jumps[:, 1::2], jumps[:, ::2])
        return replace(self, thin=2 * self.thin, graphs=(graphs[:, 1::2].copy(),), jumps=(latest,))
