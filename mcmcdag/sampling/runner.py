"""Driving the chains in short legs, under a clock, a progress bar and a checkpoint."""

from typing import Any

from mcmcdag.jit import clock
from mcmcdag.mcmc.chain import Chain, Leg, Stride, run_leg
from mcmcdag.mcmc.target import Target
from mcmcdag.sampling.checkpoint import Checkpoint
from mcmcdag.sampling.course import FINISHED, Course
from mcmcdag.sampling.problem import Problem
from mcmcdag.sampling.stages import assess, decide, hurried, next_leg
from mcmcdag.sampling.stopping import Agreement
from mcmcdag.workers import Workers

# Ctrl-C waits for a leg to end. A remote leg must outlast the cost of sending it.
_LOCAL_LEG_SECONDS = 0.25
_REMOTE_LEG_SECONDS = 2.0
_CHECKPOINT_SECONDS = 2.0


class Runner:
    """Runs a course to its end, or as far as the clock and the user allow."""

    def __init__(
        self,
        problem: Problem,
        course: Course,
        workers: Workers,
        bar: Any,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.problem, self.course = problem, course
        self.workers, self.bar, self.checkpoint = workers, bar, checkpoint
        self.interrupted = False
        self._agreement: Agreement | None = None
        # Draws given up for a fresh start still serve if the run ends before it has better.
        self._given_up = course
        self._steps_a_second = 100.0 * problem.sweep
        self._next_save = clock()

    def run(self, deadline: float) -> tuple[Course, Agreement]:
        """Return a joined course that has draws, and how well its chains agree."""
        try:
            while self.course.stage != FINISHED and clock() < deadline:
                if clock() >= self._next_save:
                    self._save()
                if self.course.step < self.course.stop:
                    self.course = self._after_leg(self.course, deadline - clock())
                    self._show()
                else:
                    self._decide()
        except KeyboardInterrupt:
            self.interrupted = True
        self._save()
        if self.course.stage == FINISHED:
            return self.course, self._agreement or assess(self.problem, self.course)
        course = max(self.course, self._given_up, key=lambda each: each.draws * each.thin)
        if not course.draws:
            course = hurried(self.problem, course)
            while course.step < course.stop:
                course = self._after_leg(course, _LOCAL_LEG_SECONDS)
        course = course.joined()
        return course, assess(self.problem, course)

    def _decide(self) -> None:
        following, self._agreement = decide(self.problem, self.course)
        if self.course.draws and not following.draws:
            self._given_up = self.course
        self.course = following

    def _show(self) -> None:
        """Move the bar, whose end is the length at which the errors should meet the precision."""
        course, options = self.course, self.problem.options
        end: float = course.stop
        if course.draws and options.draws:
            end = options.draws * course.thin
        elif course.draws and self._agreement:
            error = self._agreement.largest_error
            end = max(end, self._agreement.steps * min(error / options.precision, 1e3) ** 2)
            self.bar.set_postfix_str(f"largest error {error:.3f}", refresh=False)
        self.bar.total = course.burn_in + int(end)
        self.bar.set_description_str(course.stage, refresh=False)
        self.bar.update(course.burn_in + course.step - self.bar.n)

    def _after_leg(self, course: Course, seconds_left: float) -> Course:
        seconds = _REMOTE_LEG_SECONDS if self.workers.remote else _LOCAL_LEG_SECONDS
        steps = max(int(self._steps_a_second * min(seconds, seconds_left)), 1)
        leg = next_leg(self.problem, course, min(steps, course.stop - course.step))
        began = clock()
        strides = list(self.workers.map(_run_task, [(chain, leg) for chain in course.chains]))
        steps = leg.stop - leg.start
        if steps >= self.problem.sweep or course.step + steps < course.stop:
            self._steps_a_second = max(steps / max(clock() - began, 1e-4), self.problem.sweep)
        return course.after(steps, strides)

    def _save(self) -> None:
        began = clock()
        if self.checkpoint:
            self.checkpoint.save(self.problem, self.course)
        self._next_save = clock() + max(_CHECKPOINT_SECONDS, 10 * (clock() - began))


def _run_task(targets: tuple[Target, Target], task: tuple[Chain, Leg]) -> Stride:
    chain, leg = task
    target, cooling_target = targets
    return run_leg(cooling_target if leg.cooling else target, chain, leg)
