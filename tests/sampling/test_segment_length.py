"""Ctrl-C waits for a segment to end, so none may be long. The clock here counts steps."""

import pytest

from mcmcdag.sampling import runner, tuning
from tests.mcmc.harness import as_cache, random_scores, sample_quietly

CHAINS, LATTICE_SHARE = 2, 0.5
# What the runner takes a confined step to cost, and the longest that Ctrl-C may have to wait.
CONFINED_SECONDS, LONGEST_WAIT = 2e-6, 3.0


def segment_steps(monkeypatch, step_seconds, confined_steps):
    """The steps of each segment that can jump, if a step of all the chains takes so long."""
    now, lengths, run = [0.0], [], runner.run_segment

    def timed(target, chain, segment):
        now[0] += (segment.stop - segment.start) * step_seconds / CHAINS
        if segment.tries:
            lengths.append(segment.stop - segment.start)
        return run(target, chain, segment)

    monkeypatch.setattr(runner, "clock", lambda: now[0])
    monkeypatch.setattr(runner, "run_segment", timed)
    monkeypatch.setattr(tuning, "confined_steps", lambda *_: confined_steps)
    mix = {"moves": {"mc3": 1 - LATTICE_SHARE, "lattice": LATTICE_SHARE}, "temperatures": 1}
    length = {"draws": 200, "thin": 100, "burn_in": 100}
    cache = as_cache(random_scores(7))
    sample_quietly(cache, **mix, **length, chains=CHAINS, threads=1, seed=1)
    return lengths


@pytest.mark.parametrize("step_seconds", [1e-4, 1e-3])
def test_a_segment_takes_a_quarter_of_a_second(step_seconds, monkeypatch):
    longest = max(segment_steps(monkeypatch, step_seconds, 0))
    assert longest * step_seconds == pytest.approx(0.25, rel=0.01)


@pytest.mark.parametrize("confined_steps", [1000, 4000])
def test_a_segment_stays_short_though_every_chain_should_get_stranded(confined_steps, monkeypatch):
    """Steps have been quick so far, which says nothing of those of a stranded chain."""
    stranded_step = CHAINS * LATTICE_SHARE * confined_steps * CONFINED_SECONDS
    with monkeypatch.context() as patch:
        longest = max(segment_steps(patch, 1e-6, confined_steps))
    assert LONGEST_WAIT / 2 < longest * stranded_step <= LONGEST_WAIT
    monkeypatch.setattr(runner, "_MOST_DELAY", 1e9)
    unbounded = max(segment_steps(monkeypatch, 1e-6, confined_steps))
    assert unbounded * stranded_step > 5 * LONGEST_WAIT
