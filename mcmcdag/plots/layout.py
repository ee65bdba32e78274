"""Places for the boxes and arrows of a graph, from Graphviz if it is installed.

Graphviz sees only numbers and sizes, never a name. All lengths are in points.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.bezier import BezierSegment

from mcmcdag.plots.free import free_course, free_places

# Ranks show direction best, but grow too wide for more nodes than this.
_MOST_RANKED = 80
_GAP = 8
_PAGE_WIDTH = 600
_ARROWHEAD = 6
_LABEL = np.array([32, 10])
# An empty table holds the room for a label without making Graphviz look for fonts.
_LABEL_ROOM = (
    '<<TABLE BORDER="0" FIXEDSIZE="TRUE" WIDTH="32" HEIGHT="10"><TR><TD></TD></TR></TABLE>>'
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


def lay_out(
    boxes: np.ndarray,
    edges: Sequence[tuple[int, int]],
    labelled: bool,
    rows: Sequence[Sequence[int]] = (),
    free: bool = False,
) -> Layout:
    """Place boxes of given width and height, joined by edges between their positions.

    Any `rows` of boxes go one below another. A `free` layout takes no account of directions.
    """
    ranked = is_ranked(len(np.unique(edges)), len(edges))
    direction = None if free and ranked else "TB"
    downwards = _lay_out_towards(direction, boxes, edges, labelled, rows)
    width, height = downwards.high - downwards.low
    if width < _PAGE_WIDTH or rows or free or not ranked:
        return downwards
    # Names are wider than tall, so crowded ranks take less room as columns.
    across = _lay_out_towards("LR", boxes, edges, labelled, rows)
    return across if max(across.high - across.low) < max(width, height) else downwards


def is_ranked(nodes: int, edges: int) -> bool:
    """Say whether a graph of this size can be drawn in ranks."""
    return nodes <= _MOST_RANKED and edges <= 4 * _MOST_RANKED


def _lay_out_towards(
    direction: str | None,
    boxes: np.ndarray,
    edges: Sequence[tuple[int, int]],
    labelled: bool,
    rows: Sequence[Sequence[int]],
) -> Layout:
    joined = sorted({node for members in (*edges, *rows) for node in members})
    centres = np.zeros_like(boxes)
    routes: list[Route] = []
    if joined and direction is None:
        centres, routes = _run_free(boxes, joined, edges, labelled)
    elif joined and direction:
        try:
            centres[joined], routes = _run_graphviz(direction, boxes, joined, edges, labelled, rows)
        except ImportError:
            centres, routes = _run_own(direction, boxes, edges, labelled, rows)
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
        route.label + side for route in routes if route.label is not None for side in (-16, 16)
    ]
    points = np.vstack(
        [centres - boxes / 2, centres + boxes / 2, *(_along(r.spline, 6) for r in routes), *labels]
    )
    return Layout(points.min(axis=0), points.max(axis=0), centres, routes)


def _run_graphviz(
    direction: str,
    boxes: np.ndarray,
    nodes: list[int],
    edges: Sequence[tuple[int, int]],
    labelled: bool,
    rows: Sequence[Sequence[int]],
) -> tuple[list[np.ndarray], list[Route]]:
    import pygraphviz

    ranked = is_ranked(len(nodes), len(edges))
    graph = pygraphviz.AGraph(directed=True, rankdir=direction)
    if ranked:
        graph.graph_attr.update(
            nodesep=0.18 if direction == "TB" and not rows else 0.1,
            ranksep=0.3 if labelled else 0.38,
        )
    else:
        graph.graph_attr.update(overlap="vpsc", sep="+6", start=1, maxiter=100, pack=_GAP)
        # Long enough edges leave few overlaps, whose removal would stretch the drawing.
        crowding = min(len(edges) / len(nodes), 3)
        graph.edge_attr["len"] = np.sqrt(boxes.prod(axis=1).mean()) * (1 + 2 * crowding) / 72
    graph.node_attr.update(shape="box", fixedsize="true", label="")
    graph.edge_attr.update(arrowsize=0.7)
    for node in nodes:
        graph.add_node(node, width=boxes[node, 0] / 72, height=boxes[node, 1] / 72)
    graph.add_edges_from(edges, **({"label": _LABEL_ROOM} if labelled else {}))
    for number, row in enumerate(rows):
        # An unseen chain of points, one in each row, keeps the rows in order.
        graph.add_node(f"row {number}", width=0.01, height=0.01)
        graph.add_subgraph([f"row {number}", *row], rank="same")
        if number:
            graph.add_edge(f"row {number - 1}", f"row {number}")
    graph.layout("dot" if ranked else "neato")
    routes, along = [], int(direction == "TB")
    for edge in edges:
        found = graph.get_edge(*edge).attr
        points = _points(found["pos"].removeprefix("e,"))
        label = _level_with(points[1:], _points(found["lp"])[0], along) if labelled else None
        routes.append(Route(points[1:], points[0], label))
    return [_points(graph.get_node(node).attr["pos"])[0] for node in nodes], routes


def _run_free(
    boxes: np.ndarray, nodes: list[int], edges: Sequence[tuple[int, int]], labelled: bool
) -> tuple[np.ndarray, list[Route]]:
    centres = free_places(boxes, edges, labelled)
    placed = centres[nodes], boxes[nodes]
    courses = [free_course(*placed, (nodes.index(a), nodes.index(b))) for a, b in edges]
    routes = [Route(course[:-1], course[-1], None) for course in courses]
    return centres, _with_clear_labels(routes, *placed) if labelled else routes


def _run_own(
    direction: str,
    boxes: np.ndarray,
    edges: Sequence[tuple[int, int]],
    labelled: bool,
    rows: Sequence[Sequence[int]],
) -> tuple[np.ndarray, list[Route]]:
    from mcmcdag.plots.layers import layered

    if direction == "TB":
        centres, courses = layered(boxes, edges, labelled, rows)
    else:
        centres, courses = layered(boxes[:, ::-1], edges, labelled)
        top = centres[:, 1].max() + boxes[:, 0].max() / 2
        centres, *courses = (np.c_[top - each[:, 1], each[:, 0]] for each in (centres, *courses))
    along = np.array([0, 1] if direction == "TB" else [1, 0])
    routes = [_smoothed(course, along) for course in courses]
    return centres, _with_clear_labels(routes, centres, boxes) if labelled else routes


def _smoothed(course: np.ndarray, along: np.ndarray) -> Route:
    """Join the points by curves that pass the inner ones in the direction `along`."""
    spline = [course[0]]
    for at, (start, stop) in enumerate(pairwise(course)):
        straight = (stop - start) / 3
        leaving = straight * along if at else straight
        arriving = straight * along if at < len(course) - 2 else straight
        spline += [start + leaving, stop - arriving, stop]
    spline[-1] = course[-1] - _ARROWHEAD * straight / np.hypot(*straight)
    return Route(np.array(spline), course[-1], None)


def _level_with(spline: np.ndarray, room: np.ndarray, axis: int) -> np.ndarray:
    """Move a label from its `room` onto its edge, where it cannot be taken for a neighbour's."""
    points = _along(spline)
    return points[np.abs(points[:, axis] - room[axis]).argmin()]


def _with_clear_labels(routes: list[Route], centres: np.ndarray, boxes: np.ndarray) -> list[Route]:
    """Put each label on its edge, clear of boxes and labels, and if possible of other edges."""
    lines, labelled = [_along(route.spline) for route in routes], list(routes)
    # Short edges have the least choice, so they choose first.
    for at in np.argsort([np.ptp(line, axis=0).sum() for line in lines]):
        points, others = lines[at], np.vstack([*lines[:at], *lines[at + 1 :], centres])
        gaps = (np.abs(points[:, None] - centres) - (boxes + _LABEL) / 2).max(axis=2).min(axis=1)
        crossed = (np.abs(points[:, None] - others) - _LABEL / 2).max(axis=2).min(axis=1)
        off_centre = np.hypot(*(points - (points[0] + points[-1]) / 2).T)
        label = points[np.argmax(20 * gaps.clip(max=3) + 5 * crossed.clip(max=3) - off_centre / 9)]
        centres, boxes = np.vstack([centres, label]), np.vstack([boxes, _LABEL])
        labelled[at] = routes[at]._replace(label=label)
    return labelled


def _along(spline: np.ndarray, steps: int = 30) -> np.ndarray:
    """Return so many points on each piece of a spline."""
    pieces = [BezierSegment(spline[at : at + 4]) for at in range(0, len(spline) - 1, 3)]
    return np.vstack([piece(np.linspace(0, 1, steps)) for piece in pieces])


def _points(text: str) -> np.ndarray:
    return np.array(text.replace(",", " ").split(), float).reshape(-1, 2)
