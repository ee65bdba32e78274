"""Driving the chains in short segments, under a clock, a progress bar and a checkpoint."""

import math
from itertools import zip_longest
from typing import Any

from mcmcdag.deadline import Deadline, OutOfTimeError, under
from mcmcdag.interrupts import Shield
from mcmcdag.jit import clock
from mcmcdag.mcmc.chain import Chain, Segment, SegmentResult, run_segment
from mcmcdag.mcmc.joint import JointState, JointTarget, run_joint_segment
from mcmcdag.mcmc.moves.lattice import GraphLaw, no_law
from mcmcdag.mcmc.target import Target
from mcmcdag.remote import WorkersLostError
from mcmcdag.sampling.checkpoint import Checkpoint
from mcmcdag.sampling.problem import Problem
from mcmcdag.sampling.run_state import FINISHED, RunState
from mcmcdag.sampling.segments import next_segment
from mcmcdag.sampling.stages import next_stage, skip_burn_in
from mcmcdag.sampling.stopping import ConvergenceCheck
from mcmcdag.sampling.tuning import check_convergence
from mcmcdag.workers import Workers

# Ctrl-C waits for a segment to end. A remote segment must outlast the cost of sending it.
_LOCAL_SEGMENT_SECONDS = 0.25
_REMOTE_SEGMENT_SECONDS = 2.0
# A segment may take so many times longer if the chains get stranded, at this time a confined step.
_MOST_DELAY, _CONFINED_SECONDS = 12, 2e-6
_CHECKPOINT_SECONDS = 2.0
# The time left for judging the draws: a share of the limit, and some for each draw and its nodes.
_JUDGING_SHARE, _MOST_SHARED_SECONDS = 0.02, 12.0
_JUDGING_A_DRAW, _JUDGING_A_NODE = 1.2e-5, 4e-8
# A lattice of more sets is not sent with each segment, which holds an empty one in its place.
_SMALL_LATTICE, _NO_LAW = 4096, no_law()

_Shared = tuple[Target, Target, JointTarget | None, GraphLaw | None]


class Runner:
    """Takes a run to its end, or as far as the clock and the user allow.

    Attributes
    ----------
    stopped : str
        How the run ended: "finished", "max_time", "interrupted" or "workers_lost".
    cause : str
        The same, in words that follow "the run". Empty if it finished.
    """

    def __init__(
        self,
        problem: Problem,
        state: RunState,
        workers: Workers,
        bar: Any,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.problem, self.state = problem, state
        self.workers, self.bar, self.checkpoint = workers, bar, checkpoint
        self.stopped, self.cause = "finished", ""
        self._check: ConvergenceCheck | None = None
        # Draws given up for a restart still serve if the run ends before it has better.
        self._before_restart = state
        self._steps_a_second = 4.0 * problem.sweep
        self._next_save, self._saving_seconds = clock(), 0.0

    def run(self, deadline: Deadline, shield: Shield) -> tuple[RunState, ConvergenceCheck]:
        """Return a joined state that has draws, and how well its chains agree.

        From then on `shield` drops interrupts, so that a second Ctrl-C cannot lose the draws.
        """
        try:
            try:
                self._advance(deadline)
            finally:
                shield.drops = math.inf
        except KeyboardInterrupt:
            shield.drops = math.inf
            self.stopped, self.cause = "interrupted", "was interrupted"
        except WorkersLostError as error:
            self.stopped, self.cause = "workers_lost", f"lost its workers ({error.cause})"
        except OutOfTimeError:
            self.stopped, self.cause = "max_time", f"reached max_time ({deadline.max_time:g} s)"
        self._save()
        if self.state.stage == FINISHED:
            self.stopped, self.cause = "finished", ""
            return self.state, self._check or check_convergence(self.problem, self.state)
        state = max(self.state, self._before_restart, key=lambda each: each.draws * each.thin)
        if not state.draws:
            # Nothing can be lost yet, and the first draws may have to wait for compilation.
            shield.drops = 0
            state = self._first_draws(state)
            shield.drops = math.inf
        state = state.joined()
        return state, check_convergence(self.problem, state)

    def _advance(self, deadline: Deadline) -> None:
        while self.state.stage != FINISHED:
            if clock() >= self._next_save:
                self._save()
            seconds_left = deadline.end - clock() - self._ending_seconds(deadline.max_time)
            if seconds_left <= 0:
                raise OutOfTimeError
            if self.state.step < self.state.stop:
                self.state = self._after_segment(self.state, seconds_left)
                self._show()
            else:
                self._next_stage()

    def _ending_seconds(self, max_time: float) -> float:
        """Guess the time to save and judge the draws that there are now."""
        draws = len(self.state.chains) * max(self.state.draws, self._before_restart.draws)
        judging = draws * (_JUDGING_A_DRAW + _JUDGING_A_NODE * len(self.problem.nodes))
        return min(_JUDGING_SHARE * max_time, _MOST_SHARED_SECONDS) + judging + self._saving_seconds

    def _first_draws(self, state: RunState) -> RunState:
        """Take a few draws here, whatever has become of the time and of any executor."""
        state = skip_burn_in(self.problem, state)
        shared = shared_arrays(self.problem, state)
        with under(), Workers(shared, self.workers.threads) as self.workers:
            # Four draws are the fewest that can be judged.
            end = clock() + _LOCAL_SEGMENT_SECONDS
            while state.step < state.stop and (state.draws < 4 or clock() < end):
                state = self._after_segment(state, _LOCAL_SEGMENT_SECONDS / 2)
        return state

    def _next_stage(self) -> None:
        following, self._check = next_stage(self.problem, self.state)
        if self.state.draws and not following.draws:
            self._before_restart = self.state
        if _large_law(following) is not _large_law(self.state):
            self.workers.share(shared_arrays(self.problem, following))
        self.state = following

    def _show(self) -> None:
        """Move the bar, whose end is the length at which the errors should meet the precision."""
        state, options = self.state, self.problem.options
        end: float = state.stop
        if state.draws and options.draws:
            end = options.draws * state.thin
        elif state.draws and self._check:
            error = self._check.largest_error
            end = max(end, self._check.steps * min(error / options.precision, 1e3) ** 2)
            self.bar.set_postfix_str(f"largest error {error:.3f}", refresh=False)
        self.bar.total = state.burn_in + int(end)
        self.bar.set_description_str(state.stage, refresh=False)
        self.bar.update(state.burn_in + state.step - self.bar.n)

    def _after_segment(self, state: RunState, seconds_left: float) -> RunState:
        seconds = _REMOTE_SEGMENT_SECONDS if self.workers.remote else _LOCAL_SEGMENT_SECONDS
        steps = self._steps_a_second * min(seconds, seconds_left)
        if state.confined_steps:
            confined = (
                len(state.chains) * self.problem.options.moves["lattice"] * state.confined_steps
            )
            steps = min(
                steps, min(_MOST_DELAY * seconds, seconds_left) / (confined * _CONFINED_SECONDS)
            )
        segment = next_segment(
            self.problem, state, min(max(int(steps), 1), state.stop - state.step)
        )
        if _large_law(state):
            segment = segment._replace(law=_NO_LAW)
        began = clock()
        tasks = [(*pair, segment) for pair in zip_longest(state.chains, state.joint)]
        results = list(self.workers.map(_run_task, tasks))
        steps = segment.stop - segment.start
        if steps >= self.problem.sweep or state.step + steps < state.stop:
            self._steps_a_second = max(steps / max(clock() - began, 1e-4), self.problem.sweep)
        return state.after(steps, results)

    def _save(self) -> None:
        began = clock()
        if self.checkpoint:
            self.checkpoint.save(self.problem, self.state)
        self._saving_seconds = clock() - began
        self._next_save = clock() + max(_CHECKPOINT_SECONDS, 10 * self._saving_seconds)


def shared_arrays(problem: Problem, state: RunState) -> _Shared:
    """Return what is too large to send to a worker with every segment."""
    return problem.target, problem.cooling_target, problem.blanks, _large_law(state)


def _large_law(state: RunState) -> GraphLaw | None:
    return state.law if len(state.law.lattice.sets) > _SMALL_LATTICE else None


def _run_task(
    shared: _Shared,
    task: tuple[Chain, JointState | None, Segment],
) -> tuple[SegmentResult, JointState | None]:
    chain, joint, segment = task
    target, cooling_target, blanks, law = shared
    segment = segment._replace(law=law or segment.law)
    if blanks and joint and not segment.cooling:
        return run_joint_segment(target, blanks, chain, joint, segment)
    return run_segment(cooling_target if segment.cooling else target, chain, segment), joint
