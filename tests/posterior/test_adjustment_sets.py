import numpy as np
import pytest

import mcmcdag as md
from mcmcdag.posterior import adjustment
from tests.graph.test_adjustment import subsets
from tests.posterior.made import from_picks, from_shares, random_dags


@pytest.mark.parametrize("seed", range(3))
def test_each_draw_is_judged_as_its_dag_is(seed, monkeypatch):
    monkeypatch.setattr(adjustment, "_FAMILIES_A_CHUNK", 50)
    rng = np.random.default_rng(seed)
    dags, picks = random_dags(rng, "abcxy", 25, 0.5), rng.integers(25, size=(2, 30))
    post, shares = from_picks(dags, picks), {}
    for adjusted in subsets("abc"):
        expected = np.array([dag.adjusts("x", "y", adjusted) for dag in dags])[picks]
        assert np.array_equal(post.adjusts("x", "y", adjusted), expected)
        shares[adjusted] = expected.mean()
    table = post.adjustment_sets("x", "y", n=4)
    assert table["probability"].tolist() == pytest.approx(
        table["variables"].map(shares.get).tolist()
    )
    assert table["probability"][0] == pytest.approx(max(shares.values())) and len(table) == 4


def test_the_best_set_need_not_be_any_graphs_own():
    post = from_shares("abxy", {"ax ay xy": 6, "bx by xy": 3, "yx": 1})
    table = post.adjustment_sets("x", "y")
    assert table["variables"].tolist() == [("a", "b"), ("a",), ("b",)]
    assert table["probability"].tolist() == pytest.approx([0.9, 0.6, 0.3])
    assert from_shares("xy", {"yx": 4}).adjustment_sets("x", "y").empty
    with pytest.raises(md.InputError, match="twice"):
        post.adjusts("x", "y", ["a", "y"])
