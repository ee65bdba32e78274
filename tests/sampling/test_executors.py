"""Chains and scoring elsewhere, on worker processes that these tests start on loopback."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mcmcdag as md
from mcmcdag import remote
from mcmcdag.datasets import asia
from mcmcdag.sampling import runner


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_dask_gives_the_local_scores_and_draws(client):
    cache = md.score_cache(asia(2000))
    executor = client.get_executor(pure=False)
    scored = md.score_cache(asia(2000), executor=executor)
    np.testing.assert_array_equal(scored.scores, cache.scores)
    post = md.sample(scored, seed=1, executor=executor)
    np.testing.assert_array_equal(post.draws.choices, md.sample(cache, seed=1).draws.choices)


def test_a_worker_killed_midway_changes_nothing(client, cache, monkeypatch):
    local = md.sample(cache, seed=2, draws=1_000)
    victim = min(client.run(os.getpid).values())
    executor, killed = client.get_executor(pure=False), []
    submit = executor.submit

    def submit_then_kill(function, *arguments):
        future = submit(function, *arguments)
        if function is not remote._run:
            return future
        (*_, segment), _ = arguments[2]
        if segment.start > 10_000 and not killed:
            killed.append(victim)
            os.kill(victim, 9)
        return future

    monkeypatch.setattr(runner, "_REMOTE_SEGMENT_SECONDS", 0.2)
    monkeypatch.setattr(executor, "submit", submit_then_kill)
    post = md.sample(cache, seed=2, draws=1_000, executor=executor)
    assert killed
    np.testing.assert_array_equal(post.draws.choices, local.draws.choices)


def test_the_data_are_sent_once_and_let_go(cache):
    carried = []

    class Counting(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            carried.append(len(arguments) == 4)
            return super().submit(function, *arguments)

    with Counting(2) as executor:
        md.sample(cache, seed=1, executor=executor)
    assert sum(carried) == 1
    assert len(carried) > 12
    assert not remote._HELD
