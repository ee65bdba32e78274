import socket
import sys

import numpy as np
import pytest

import mcmcdag as md


def local_cluster(workers):
    distributed = pytest.importorskip("distributed")
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(1) as started:
        yield started


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("mcmcdag.cli.cluster.PATIENCE_SECONDS", 1)


def test_a_cluster_gives_the_local_draws(run, table, blank_plots, cluster):
    run(f"sample t.csv --out o --seed 5 --scheduler {cluster.scheduler_address}")
    assert cluster.scheduler.n_tasks > 4
    assert np.array_equal(md.load("o/posterior.nc").scores, md.sample(table, seed=5).scores)


def test_a_cluster_without_workers(refused, impatient):
    with local_cluster(0) as cluster:
        assert "no workers" in refused(f"best t.csv --scheduler {cluster.scheduler_address}")


def test_a_scheduler_that_does_not_answer(refused, impatient):
    pytest.importorskip("distributed")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert f"No Dask scheduler answers at {address}" in refused(
            f"best t.csv --scheduler {address}"
        )


def test_without_dask(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install" in refused("best t.csv --scheduler unused")


def test_workers_with_another_version(refused, cluster, monkeypatch):
    monkeypatch.setattr("mcmcdag.cli.cluster.__version__", "99")
    assert "needs mcmcdag 99" in refused(f"best t.csv --scheduler {cluster.scheduler_address}")
