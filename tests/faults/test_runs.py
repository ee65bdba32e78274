"""A run in Python, when its checkpoint, its user or its time gives out."""

import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from mcmcdag import deadline
from mcmcdag.jit import clock
from mcmcdag.workers import Workers

ENDLESS = {"seed": 1, "draws": 10**6, "thin": 1000}


def test_a_run_outlives_its_checkpoint(cache, post, file_size_limit, contents):
    with pytest.warns(md.ConvergenceWarning):
        md.sample(cache, seed=1, checkpoint="run.nc", max_time=1e-3)
    before = contents()
    with file_size_limit(2000), pytest.warns(UserWarning, match="Cannot write run.nc") as caught:
        survivor = md.sample(cache, checkpoint="run.nc")
    assert len(caught) == 1
    assert contents() == before
    for run in (survivor, md.sample(cache, checkpoint="run.nc")):
        np.testing.assert_array_equal(run.draws.choices, post.draws.choices)


def test_a_bad_checkpoint_is_refused_before_the_table_is_read():
    Path("notes.txt").write_text("mine")
    for path, cause in [
        ("no/run.nc", "Cannot write"),
        ("notes.txt", "not a file"),
        (".", "Cannot"),
    ]:
        with pytest.raises(md.InputError, match=cause):
            md.sample("no such table.csv", checkpoint=path)


def test_one_checkpoint_serves_one_run_and_a_kill_frees_it(cache, post, child, contents):
    cache.save("cache.nc")
    # The pool's forked workers outlive the kill, and must not hold on to the lock.
    first = child("""
        import mcmcdag as md
        from concurrent.futures import ProcessPoolExecutor
        from mcmcdag.sampling.runner import Runner
        Runner._show = lambda self: (print("running", flush=True), input())
        md.sample(md.load("cache.nc"), seed=1, checkpoint="run.nc", executor=ProcessPoolExecutor(1))
    """)
    assert first.stdout.readline() == "running\n"
    with pytest.raises(md.InputError, match=r"Another run is writing run\.nc"):
        md.sample(cache, checkpoint="run.nc")
    first.kill()
    first.wait()
    resumed = md.sample(cache, checkpoint="run.nc")
    np.testing.assert_array_equal(resumed.draws.choices, post.draws.choices)
    assert contents().keys() == {"cache.nc", "run.nc"}


def test_a_burst_of_ctrl_c_returns_the_draws(cache, child):
    cache.save("cache.nc")
    run = child(f"""
        import os, signal, time, mcmcdag as md
        from mcmcdag.sampling import runner
        check = runner.check_convergence
        runner.check_convergence = lambda *given: time.sleep(0.3) or check(*given)
        runner.Runner._show = lambda self: self.state.draws and print("drawing", flush=True)
        post = md.sample(md.load("cache.nc"), checkpoint="run.nc", burn_in=10, **{ENDLESS})
        print(post.settings["stopped"], signal.getsignal(2) is signal.default_int_handler)
    """)
    assert run.stdout.readline() == "drawing\n"
    for _ in range(10):
        run.send_signal(signal.SIGINT)
        time.sleep(0.02)
    output, errors = run.communicate()
    assert output.endswith("interrupted True\n"), errors


def test_scoring_that_cannot_fit_is_refused_with_the_estimate():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 5000))).add_prefix("v")
    for call in (md.sample, md.best_dag, md.parent_limit_sweep):
        with pytest.raises(md.InputError, match=r"estimated [\d,]+ s.*max_time \(3 s\)"):
            call(frame, max_time=3)


def test_tasks_stop_at_the_limit_whatever_was_planned(monkeypatch):
    monkeypatch.setattr(deadline, "_GRACE_SECONDS", 0)
    done = []
    with (
        pytest.raises(md.InputError, match="max_time"),
        deadline.time_limit(0.2),
        Workers(None, 1) as workers,
    ):
        list(workers.map(lambda _, task: done.append(time.sleep(0.02)), range(2000)))
    assert len(done) < 200


def test_an_inner_limit_never_outlasts_an_outer_one():
    with deadline.time_limit(50) as outer:
        with deadline.time_limit(600, less=10) as inner:
            assert inner == (50, outer.end - 10, outer.end - 10)
        assert outer.cutoff - clock() == pytest.approx(deadline.seconds_left(), abs=1)
    assert deadline.seconds_left() == np.inf
