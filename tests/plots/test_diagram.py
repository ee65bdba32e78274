"""A diagram claims no more than is known."""

import itertools
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.bezier import BezierSegment
from matplotlib.colors import to_hex

import mcmcdag as md
from mcmcdag.checks.firmness import Stability, judge, run_digest
from mcmcdag.checks.sizes import link_sizes
from mcmcdag.plots import style
from mcmcdag.plots.layout import lay_out
from tests.checks.test_stability import collider, run
from tests.plots.test_plots import assert_legible, texts
from tests.posterior.made import from_shares, sparse

pytestmark = pytest.mark.filterwarnings("error")


def marks(figure):
    """The numbers of solid lines, of filled heads and of hollow heads."""
    lines, heads, _ = figure.axes[0].collections
    fills = [to_hex(colour) == "#ffffff" for colour in heads.get_facecolor()]
    solid = sum(dashes is None for _, dashes in lines.get_linestyle())
    return solid, fills.count(False), fills.count(True)


@pytest.mark.parametrize(
    ("counts", "target", "drawn", "label"),
    [
        ({"ac bc": 92, "ca cb": 8}, {}, (2, 2, 0), "0.92"),
        ({"ac bc": 60, "ca cb": 35, "": 5}, {}, (2, 0, 0), "0.95"),
        ({"ac": 70, "": 30}, {}, (0, 0, 0), "0.70"),
        ({"ac": 97}, {}, (1, 0, 0), ">0.99"),
        ({"ac": 97, "": 3}, {}, (1, 0, 0), "0.97"),
        ({"ac": 97, "": 3}, {"ban": [["c", "a"]]}, (1, 0, 1), "0.97"),
        ({"ac": 9}, {"retain": [["a", "c"]]}, (0, 0, 1), "given"),
    ],
)
def test_lines_heads_and_labels(counts, target, drawn, label):
    figure = md.plots.dag(from_shares("abc", counts, target=target))
    assert marks(figure) == drawn
    assert label in texts(figure)
    assert_legible(figure)


def test_a_fragile_arrow_loses_its_head_and_a_fragile_link_is_dashed():
    post, reruns = from_shares("abc", {"ac bc": 9}), np.array([[[0.5, 0.2], [0.5, 0.2]]])
    found = Stability(judge(post, reruns, reruns), 2, "rows", (), 0, None, run_digest(post))
    assert marks(md.plots.dag(post)) == (2, 2, 0)
    assert marks(md.plots.dag(post, stability=found)) == (1, 0, 0)
    assert (
        "2 reruns"
        in md.plots.dag(post, stability=replace(found, caution="2 reruns")).get_suptitle()
    )


def test_an_unconverged_run_claims_no_direction():
    assert marks(md.plots.dag(from_shares("abc", {"ac bc": 9}, converged=False))) == (2, 0, 0)


def test_signs_show():
    post = run(collider()[["a", "b", "c"]])
    figure = md.plots.dag(post, network=md.fit(post, collider(), draws=50))
    labels = [text.get_text() for text in figure.axes[0].texts][:2]
    colours = map(to_hex, figure.axes[0].collections[0].get_edgecolor())
    signs = dict(zip(post.link_table()["a"], zip(labels, colours, strict=True), strict=False))
    assert (signs["a"][0][-1], signs["a"][1]) == ("+", style.BLUE.lower())
    assert (signs["b"][0][-1], signs["b"][1]) == ("−", style.RED.lower())


@pytest.mark.parametrize("graphviz", [True, False])
def test_tiers_are_rows_even_without_edges_between_them(graphviz, monkeypatch):
    if not graphviz:
        monkeypatch.setitem(sys.modules, "pygraphviz", None)
    tiers = [["f", "b"], ["a"], ["d", "c"], ["e"]]
    figure = md.plots.dag(from_shares("abcdefg", {"ae dc bg": 9}, target={"tiers": tiers}))
    height = {text.get_text(): text.get_position()[1] for text in figure.axes[0].texts}
    assert height["f"] == height["b"] > height["a"] > height["d"] > height["c"] > height["e"]
    assert {"Tier 4", "In no tier"} <= set(texts(figure))
    assert_legible(figure)


def test_without_directions_each_edge_joins_its_boxes_and_avoids_the_others():
    boxes, edges = np.tile([40.0, 17.0], (7, 1)), list(itertools.combinations(range(7), 2))
    layout = lay_out(boxes, edges, labelled=True, free=True)
    for edge, route in zip(edges, layout.routes, strict=True):
        points = np.vstack([BezierSegment(route.spline)(np.linspace(0, 1, 50)), route.tip])
        gaps = (np.abs(points[:, None] - layout.centres) - boxes / 2).max(axis=2)
        assert max(gaps[0, edge[0]], gaps[-1, edge[1]]) < 2
        assert np.delete(gaps, edge, axis=1).min() > 0


def test_seventy_links_fit_a_page():
    post = sparse([f"item {number}" for number in range(50)], draws=20)
    figure = md.plots.dag(post, threshold=0.2)
    assert len(figure.axes[0].collections[0].get_paths()) >= 70
    assert figure.get_size_inches().max() < 14
    assert_legible(figure)


def test_a_link_has_no_sign_if_its_two_directions_disagree():
    # Given c, a raises b. Taken alone, they fall as each other rises.
    a, b, c = np.random.default_rng(0).normal(size=(3, 2000))
    c = c + 2 * a
    table = pd.DataFrame({"a": a, "b": b + a - c, "c": c})
    post = run(table, score="bge")
    network = md.fit(post, table)
    own = network.coefficients().set_index(["parent", "child"])["sign"]
    signs = link_sizes(post, network)["sign"]
    assert own["a", "c"] == own["c", "a"] == signs["a", "c"] == 1
    assert signs["a", "b"] == signs["b", "a"] == 0
    ordered = run(table, score="bge", tiers=[["a"], ["c"], ["b"]])
    assert link_sizes(ordered, md.fit(ordered, table))["sign"]["a", "b"] == 1
