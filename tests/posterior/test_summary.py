import numpy as np
import pandas as pd
import pytest

import mcmcdag as md
from tests.posterior.made import from_picks, from_shares, graphs, sparse

pytestmark = pytest.mark.filterwarnings("error")


def test_the_figures_are_attributes_and_are_printed():
    post = sparse(list("abcde"))
    summary, scores = post.summary(), post.scores
    assert (summary.burn_in, summary.steps, summary.thin) == (200, 2000, 10)
    assert summary.score["max"] == scores.max()
    assert summary.score["50%"] == np.median(scores)
    assert summary.score["sd"] == scores.std(ddof=1)
    assert summary.acceptance == 0.125
    assert summary.moves.loc["rev"].tolist() == [200, 40, 160, 0.2]
    assert list(summary.autocorrelation.index) == list(range(11))
    text = str(summary)
    assert text == repr(summary)
    assert max(map(len, text.splitlines())) <= 80
    for part in (f"{scores.mean():.2f}", "R-hat", "autocorrelation", "MBR", "12.5%", "a -> b"):
        assert part in text


def test_it_opens_with_the_verdict():
    assert str(sparse(list("ab")).summary()).startswith("Converged.")
    assert str(sparse(list("ab"), converged=False).summary()).startswith("NOT converged. Run for")


def test_a_link_stands_beside_its_directions():
    text = str(from_shares("ab", {"ab": 44, "ba": 46, "": 10}).summary())
    line = next(line for line in text.splitlines() if "b -> a" in line)
    assert line.split()[3:7] == ["0.900", "0.460", "0.440", "0.000"]


@pytest.mark.parametrize(
    ("constraints", "named"),
    [({}, {"c": 0.8}), ({"ban": [["b", "c"]]}, {}), ({"tiers": [["a", "c"], ["b"]]}, {})],
)
def test_nodes_are_at_the_limit_only_if_it_holds_them_back(constraints, named):
    target = {"max_parents": {"a": 0, "b": 1, "c": 1}} | constraints
    summary = from_shares("abc", {"ac": 8, "ab": 2}, target=target).summary()
    assert summary.at_parent_limit == named
    assert ("c (at its limit in 80% of draws)" in str(summary)) == bool(named)


def test_the_audit_and_the_candidates_are_shown_unasked():
    table = pd.DataFrame({"a": list("xyxyxy"), "b": list("uuvvuv"), "site": ["north"] * 6})
    target = md.score_cache(table).description | {"candidates": "Parents were preselected."}
    post = from_shares("ab", {"ab": 9}, target=target)
    assert "site" in post.audit.left_out
    assert str(post.audit) in str(post.summary())
    assert "Parents were preselected." in str(post.summary())


@pytest.mark.parametrize("shape", [(1, 1), (4, 1), (1, 2), (2, 7), (1, 8), (3, 9)])
@pytest.mark.parametrize("edges", [[""], ["ab"], ["", "ab", "ba"]])
def test_tiny_and_unvarying_runs_print_cleanly(shape, edges, caplog):
    picks = np.arange(np.prod(shape)).reshape(shape) % len(edges)
    post = from_picks(graphs("ab", *edges), picks, converged=False, heating=0.5)
    for each in (post, post.reweighted()):
        text = str(each.summary())
        assert "nan" not in text
        assert ("Too few draws" in text) == (shape[1] < 8)
        assert each.to_arviz()["posterior"]["score"].shape == shape
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_large_run_fits_a_terminal():
    lines = str(sparse([f"variable_{at}" for at in range(56)]).summary()).splitlines()
    assert max(map(len, lines)) <= 80
    assert len(lines) < 100
    shown = [float(line.split()[4]) for line in lines if " -> " in line]
    assert len(shown) == 20
    assert max(shown) < 0.99


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ({"max_parents": {"a": 1, "b": 1}}, False),
        ({"max_parents": {"a": 0, "b": 1}}, True),
        ({"ban": [["b", "a"]]}, True),
        ({"tiers": [["a"], ["b"]]}, True),
    ],
)
def test_compelled_is_explained_where_constraints_fix_directions(target, said):
    text = str(from_shares("ab", {"ab": 9}, target=target).summary())
    assert ("ignores the constraints" in text) == said


def test_a_link_that_is_compelled_both_ways_in_turn_does_not_look_settled():
    text = str(from_shares("abcd", {"ab cb": 6, "ba da": 4}).summary())
    line = next(line for line in text.splitlines() if "a -> b" in line)
    assert line.split()[3:7] == ["1.000", "0.600", "0.400", "0.600"]
