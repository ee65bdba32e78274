"""The threads that a fit lets numpy use."""

from threadpoolctl import threadpool_info, threadpool_limits

import mcmcdag as md
from mcmcdag.network import fitting


def numpy_threads():
    return [pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]]


def test_a_fit_keeps_numpy_to_one_thread_and_then_restores_it(monkeypatch):
    during, graphs_of = [], fitting._graphs_of

    def watched(dag):
        during.extend(numpy_threads())
        return graphs_of(dag)

    monkeypatch.setattr(fitting, "_graphs_of", watched)
    with threadpool_limits(2):
        before = numpy_threads()
        md.fit("[smoke][bronc|smoke]", md.datasets.asia(100))
        assert numpy_threads() == before
    assert during == [1] * len(before)
