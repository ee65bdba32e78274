"""The drawing that stands in where Graphviz is not installed."""

import sys
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path

import mcmcdag as md
from mcmcdag.plots.layout import lay_out

PAIRS = list(combinations(range(14), 2))


@pytest.fixture(autouse=True, scope="module")
def without_graphviz():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "pygraphviz", None)
        yield


@given(st.dictionaries(st.sampled_from(PAIRS), st.booleans(), max_size=25), st.booleans())
def test_boxes_stay_apart_and_edges_join_their_own(reversals, wide):
    edges = [pair[::-1] if reverse else pair for pair, reverse in reversals.items()]
    boxes = np.c_[np.linspace(20, 300 if wide else 60, 14), np.resize([17, 27], 14)]
    layout = lay_out(boxes, edges, labelled=True)

    def clearance(points):
        return (np.abs(points[:, None] - layout.centres) - boxes / 2).max(axis=2)

    for a, b in PAIRS:
        assert (abs(layout.centres[a] - layout.centres[b]) >= (boxes[a] + boxes[b]) / 2).any()
    for (parent, child), route in zip(edges, layout.routes, strict=True):
        assert clearance(route.spline[:1])[0, parent] == pytest.approx(0, abs=1e-6)
        assert clearance(route.tip[None])[0, child] == pytest.approx(0, abs=1e-6)
        curve = Path(route.spline, [Path.MOVETO] + [Path.CURVE4] * (len(route.spline) - 1))
        points = np.vstack([piece(np.linspace(0, 1, 9)) for piece, _ in curve.iter_bezier()])
        assert np.delete(clearance(points), [parent, child], axis=1).min() > -1e-6


def test_a_graph_is_drawn_with_parents_above_children():
    dag = md.DAG.from_string(md.datasets.ASIA)
    heights = {text.get_text(): text.get_position()[1] for text in md.plots.dag(dag).axes[0].texts}
    assert all(heights[parent] > heights[child] for parent, child in dag.edges)
