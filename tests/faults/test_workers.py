"""Worker processes that these tests start, on loopback, and then kill or starve."""

import multiprocessing
import os
import signal
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor

import numba
import numpy as np
import pytest

import mcmcdag as md
from mcmcdag import deadline, remote
from mcmcdag.sampling.runner import Runner
from mcmcdag.workers import Workers

ARRIVALS = []


class Counted:
    """A value that counts its arrivals in each process."""

    def __reduce__(self):
        return arrive, ()


def arrive():
    ARRIVALS.append(1)
    return Counted()


def nap(_, seconds):
    time.sleep(seconds)
    return os.getpid()


def holdings(_=None):
    time.sleep(0.05)
    return len(ARRIVALS), len(remote._HELD)


def compile_slowly(_, seconds):
    def slow():
        return 1

    # Typing a call of `slow` takes `seconds`, inside the compilation of its caller.
    numba.extending.overload(slow)(lambda: time.sleep(seconds) or (lambda: 1))
    return numba.njit(lambda: slow())()


@pytest.fixture
def pool(post):
    """Forked, so that the workers have the compiled kernels."""
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as started:
        yield started


@pytest.fixture
def kill_once_drawing(monkeypatch):
    def arrange(victims):
        def show(runner):
            while runner.state.draws and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        monkeypatch.setattr(Runner, "_show", show)
        monkeypatch.setattr("mcmcdag.sampling.runner._REMOTE_SEGMENT_SECONDS", 0.1)

    return arrange


def test_a_broken_pool_gives_the_draws_so_far_and_resumes(cache, table, pool, kill_once_drawing):
    options = {"seed": 1, "draws": 2000, "thin": 200, "burn_in": 100}
    kill_once_drawing([pool.submit(os.getpid).result()])
    with pytest.warns(md.ConvergenceWarning, match="lost its workers .BrokenProcessPool"):
        part = md.sample(cache, executor=pool, checkpoint="run.nc", **options)
    assert part.settings["stopped"] == "workers_lost"
    whole = md.sample(cache, **options)
    np.testing.assert_array_equal(part.scores, whole.scores[:, : part.settings["draws"]])
    resumed = md.sample(cache, checkpoint="run.nc", **options)
    np.testing.assert_array_equal(resumed.draws.choices, whole.draws.choices)
    with pytest.raises(md.InputError, match="workers were lost"):
        md.score_cache(table, executor=pool)


def test_a_pool_lets_the_data_go(pool):
    with Workers(Counted(), executor=pool) as workers:
        assert len(set(workers.map(nap, [0.02] * 20))) == 2
    assert {held for _, held in pool.map(holdings, range(6))} == {0}


def test_compiling_on_a_worker_is_not_counted(pool, monkeypatch):
    monkeypatch.setattr(deadline, "_GRACE_SECONDS", 0)
    with Workers(None, executor=pool) as workers:
        list(workers.map(compile_slowly, [0] * 4))
        with deadline.time_limit(1):
            assert list(workers.map(compile_slowly, [1.5])) == [1]
            assert deadline.seconds_left() > 0
            with pytest.raises(md.InputError, match="max_time"):
                list(workers.map(nap, [1.5]))


def test_workers_that_never_answer_do_not_hold_up_the_run(cache, monkeypatch):
    class Silent(Executor):
        def submit(self, *_):
            return Future()

    monkeypatch.setattr(deadline, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(remote, "_SILENT_SECONDS", 0.05)
    with pytest.warns(md.ConvergenceWarning, match="none has answered"):
        assert md.sample(cache, executor=Silent(), max_time=1).settings["draws"]


def test_dask_workers_get_the_data_once_and_can_all_be_lost(cache, kill_once_drawing, monkeypatch):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=3,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        executor = client.get_executor(pure=False)
        client.run(holdings)
        with Workers(Counted(), executor=executor) as workers:
            assert len(set(workers.map(nap, [0.03] * 60))) == 3
        assert list(client.run(holdings).values()) == [(1, 0)] * 3

        for nanny in cluster.workers.values():
            # Or it would start another worker.
            monkeypatch.setattr(nanny, "instantiate", lambda nanny=nanny: nanny.close())
        monkeypatch.setattr(remote, "_REPLACEMENT_SECONDS", 0.5)
        kill_once_drawing(list(client.run(os.getpid).values()))
        with pytest.warns(md.ConvergenceWarning, match="lost its workers"):
            part = md.sample(cache, draws=10**6, burn_in=10, executor=executor, max_time=np.inf)
    assert part.settings["draws"]
