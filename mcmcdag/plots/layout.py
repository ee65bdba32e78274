"""Places for the boxes and arrows of a graph, from Graphviz if it is installed.

Graphviz sees only numbers and sizes, never a name. All lengths are in points.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.bezier import BezierSegment

from mcmcdag.plots.layers import layered

# Ranks show direction best, but grow too wide for more nodes than this.
_MOST_RANKED = 80
_GAP = 8
_PAGE_WIDTH = 600
_ARROWHEAD = 6
# An empty table holds the room for a label without making Graphviz look for fonts.
_LABEL_ROOM = (
    '<<TABLE BORDER="0" FIXEDSIZE="TRUE" WIDTH="24" HEIGHT="10"><TR><TD></TD></TR></TABLE>>'
)


class Route(NamedTuple):
    """An edge: the control points of a cubic spline, its arrow's tip, and its label's centre."""

    spline: np.ndarray
    tip: np.ndarray
    label: np.ndarray | None


class Layout(NamedTuple):
    """The corners of a drawing, the centre of each node, and the route of each edge."""

    low: np.ndarray
    high: np.ndarray
    centres: np.ndarray
    routes: list[Route]


def lay_out(boxes: np.ndarray, edges: Sequence[tuple[int, int]], labelled: bool) -> Layout:
    """Place boxes of given width and height, joined by edges between their positions."""
    downwards = _lay_out_towards("TB", boxes, edges, labelled)
    width, height = downwards.high - downwards.low
    if width < _PAGE_WIDTH or not _is_ranked(edges):
        return downwards
    # Names are wider than tall, so crowded ranks take less room as columns.
    across = _lay_out_towards("LR", boxes, edges, labelled)
    return across if max(across.high - across.low) < max(width, height) else downwards


def _is_ranked(edges: Sequence[tuple[int, int]]) -> bool:
    return len(np.unique(edges)) <= _MOST_RANKED and len(edges) <= 4 * _MOST_RANKED


def _lay_out_towards(
    direction: str, boxes: np.ndarray, edges: Sequence[tuple[int, int]], labelled: bool
) -> Layout:
    joined = sorted({node for edge in edges for node in edge})
    centres = np.zeros_like(boxes)
    routes: list[Route] = []
    if joined:
        try:
            centres[joined], routes = _run_graphviz(direction, boxes, joined, edges, labelled)
        except ImportError:
            centres, routes = _run_own(direction, boxes, edges, labelled)
    # Graphviz would set the nodes without edges in one ever wider row. They go underneath.
    alone = np.setdiff1d(np.arange(len(boxes)), joined)
    if len(alone):
        cell = boxes[alone].max(axis=0) + _GAP
        used = (centres + boxes / 2)[joined, 0].max(initial=0)
        room = max(used, np.sqrt(2 * len(alone) * cell.prod()), 250)
        columns = min(max(int(room / cell[0]), 1), len(alone))
        row, column = np.divmod(np.arange(len(alone)), columns)
        centres[alone, 0] = used / 2 + (column - (columns - 1) / 2) * cell[0]
        centres[alone, 1] = -_GAP - (row + 0.5) * cell[1]
    labels = [
        route.label + side for route in routes if route.label is not None for side in (-12, 12)
    ]
    points = np.vstack(
        [centres - boxes / 2, centres + boxes / 2, *(r.spline for r in routes), *labels]
    )
    return Layout(points.min(axis=0), points.max(axis=0), centres, routes)


def _run_graphviz(
    direction: str,
    boxes: np.ndarray,
    nodes: list[int],
    edges: Sequence[tuple[int, int]],
    labelled: bool,
) -> tuple[list[np.ndarray], list[Route]]:
    import pygraphviz

    ranked = _is_ranked(edges)
    graph = pygraphviz.AGraph(directed=True, rankdir=direction)
    if ranked:
        graph.graph_attr.update(
            nodesep=0.18 if direction == "TB" else 0.1, ranksep=0.3 if labelled else 0.38
        )
    else:
        graph.graph_attr.update(overlap="vpsc", sep="+6", start=1, maxiter=100, pack=_GAP)
        # Long enough edges leave few overlaps, whose removal would stretch the drawing.
        crowding = min(len(edges) / len(nodes), 3)
        graph.edge_attr["len"] = np.sqrt(boxes.prod(axis=1).mean()) * (1 + 2 * crowding) / 72
    graph.node_attr.update(shape="box", fixedsize="true", label="")
    graph.edge_attr.update(arrowsize=0.6)
    for node in nodes:
        graph.add_node(node, width=boxes[node, 0] / 72, height=boxes[node, 1] / 72)
    graph.add_edges_from(edges, **({"label": _LABEL_ROOM} if labelled else {}))
    graph.layout("dot" if ranked else "neato")
    routes, along = [], int(direction == "TB")
    for edge in edges:
        found = graph.get_edge(*edge).attr
        points = _points(found["pos"].removeprefix("e,"))
        label = _level_with(points[1:], _points(found["lp"])[0], along) if labelled else None
        routes.append(Route(points[1:], points[0], label))
    return [_points(graph.get_node(node).attr["pos"])[0] for node in nodes], routes


def _run_own(
    direction: str, boxes: np.ndarray, edges: Sequence[tuple[int, int]], labelled: bool
) -> tuple[np.ndarray, list[Route]]:
    if direction == "TB":
        centres, courses = layered(boxes, edges, labelled)
    else:
        centres, courses = layered(boxes[:, ::-1], edges, labelled)
        top = centres[:, 1].max() + boxes[:, 0].max() / 2
        centres, *courses = (np.c_[top - each[:, 1], each[:, 0]] for each in (centres, *courses))
    along = np.array([0, 1] if direction == "TB" else [1, 0])
    return centres, [_smoothed(course, along, labelled) for course in courses]


def _smoothed(course: np.ndarray, along: np.ndarray, labelled: bool) -> Route:
    """Join the points by curves that pass the inner ones in the direction `along`."""
    spline = [course[0]]
    for at, (start, stop) in enumerate(pairwise(course)):
        straight = (stop - start) / 3
        leaving = straight * along if at else straight
        arriving = straight * along if at < len(course) - 2 else straight
        spline += [start + leaving, stop - arriving, stop]
    spline[-1] = course[-1] - _ARROWHEAD * straight / np.hypot(*straight)
    return Route(np.array(spline), course[-1], course[:2].mean(axis=0) if labelled else None)


def _level_with(spline: np.ndarray, room: np.ndarray, axis: int) -> np.ndarray:
    """Move a label from its `room` onto its edge, where it cannot be taken for a neighbour's."""
    pieces = [BezierSegment(spline[at : at + 4]) for at in range(0, len(spline) - 1, 3)]
    points = np.vstack([piece(np.linspace(0, 1, 30)) for piece in pieces])
    return points[np.abs(points[:, axis] - room[axis]).argmin()]


def _points(text: str) -> np.ndarray:
    return np.array(text.replace(",", " ").split(), float).reshape(-1, 2)
