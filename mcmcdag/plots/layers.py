"""A layered drawing of a graph, for where Graphviz is not installed.

This is Sugiyama's scheme: nodes go in layers, an edge gets a waypoint in each layer that it passes,
and each layer is ordered and placed by the mean position of its neighbours. Lengths are in points.
"""

from collections.abc import Sequence
from itertools import pairwise, product

import networkx as nx
import numpy as np

_GAP, _LAYER_GAP, _LABELLED_LAYER_GAP = 12, 30, 48
_SWEEPS = 12


def layered(
    boxes: np.ndarray,
    edges: Sequence[tuple[int, int]],
    labelled: bool,
    rows: Sequence[Sequence[int]] = (),
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the centre of each box, and the points that each edge passes. Layers run downwards.

    Each of any `rows` of boxes lies below the one before.
    """
    depths = _depths(_downwards(edges, rows) if rows else edges)
    depths = {node: 0 for row in rows for node in row} | depths
    graph, paths = nx.empty_graph(depths), []
    for first, last in edges:
        step = 1 if depths[last] > depths[first] else -1
        path = [first]
        for depth in range(depths[first] + step, depths[last], step):
            path.append(len(boxes) + len(depths))
            depths[path[-1]] = depth
        paths.append([*path, last])
        nx.add_path(graph, paths[-1])
    sizes = np.vstack([boxes, np.tile([_GAP * labelled, 0], (len(depths), 1))])
    layers: list[list[int]] = [[] for _ in range(max(depths.values()) + 1)]
    for node in nx.dfs_preorder_nodes(graph):
        layers[depths[node]].append(node)
    centres = np.zeros_like(sizes)
    centres[:, 0] = _places(graph, _ordered(graph, layers), sizes[:, 0])
    # Long edges need room to cross.
    reach = max((abs(centres[u, 0] - centres[v, 0]) for u, v in graph.edges), default=0)
    gap = max(_LABELLED_LAYER_GAP if labelled else _LAYER_GAP, reach / 6)
    height = boxes[:, 1].max()
    for depth, layer in enumerate(layers):
        centres[layer, 1] = (len(layers) - depth) * (height + gap) - gap - height / 2
    return centres[: len(boxes)], [_course(centres[path], sizes[path], height) for path in paths]


def _downwards(
    edges: Sequence[tuple[int, int]], rows: Sequence[Sequence[int]]
) -> list[tuple[int, int]]:
    """Join each row to the next, and add the edges, turning any that would close a cycle."""
    graph = nx.empty_graph({node for edge in edges for node in edge}, nx.DiGraph)
    for upper, lower in pairwise(rows):
        graph.add_edges_from(product(upper, lower))
    for first, last in edges:
        graph.add_edge(*((last, first) if nx.has_path(graph, last, first) else (first, last)))
    return list(graph.edges)


def _depths(edges: Sequence[tuple[int, int]]) -> dict[int, int]:
    """Put each node below its parents. An undirected edge may close a cycle, and then runs up."""
    graph = nx.DiGraph(list(edges))
    order = list(nx.dfs_postorder_nodes(graph))[::-1]
    place = {node: at for at, node in enumerate(order)}
    graph = nx.DiGraph([sorted(edge, key=place.__getitem__) for edge in edges])
    depths: dict[int, int] = {}
    for node in order:
        depths[node] = max((depths[parent] + 1 for parent in graph.pred[node]), default=0)
    # Moving down shortens the edges of a node that has more children than parents.
    for node in reversed(order):
        if len(graph.succ[node]) > len(graph.pred[node]):
            depths[node] = min(depths[child] for child in graph.succ[node]) - 1
    return depths


def _ordered(graph: nx.Graph, layers: list[list[int]]) -> list[list[int]]:
    """Sweep down and up, and keep the order with the fewest crossings."""
    best, fewest = layers, np.inf
    for sweep in range(_SWEEPS):
        if (crossings := sum(_crossings(graph, *pair) for pair in pairwise(layers))) < fewest:
            best, fewest = layers, crossings
        layers = [list(layer) for layer in layers]
        for fixed, free in pairwise(layers[::-1] if sweep % 2 else layers):
            place = {node: (at + 0.5) / len(fixed) for at, node in enumerate(fixed)}
            means = {}
            for at, node in enumerate(free):
                near = [place[other] for other in graph[node] if other in place]
                means[node] = sum(near) / len(near) if near else (at + 0.5) / len(free)
            free.sort(key=means.__getitem__)
    return best


def _crossings(graph: nx.Graph, upper: list[int], lower: list[int]) -> int:
    place, passed, crossings = {node: at for at, node in enumerate(lower)}, np.zeros(len(lower)), 0
    for node in upper:
        ends = [place[other] for other in graph[node] if other in place]
        crossings += sum(int(passed[end + 1 :].sum()) for end in ends)
        passed[ends] += 1
    return crossings


def _places(graph: nx.Graph, layers: list[list[int]], widths: np.ndarray) -> np.ndarray:
    """Move each layer's nodes as near to their neighbours as their order and widths allow."""
    from scipy.optimize import isotonic_regression

    places = np.zeros(len(widths))
    for sweep in range(2 * _SWEEPS):
        for layer in layers[::-1] if sweep % 2 else layers:
            packed = np.cumsum(widths[layer] + _GAP) - widths[layer] / 2
            wanted = np.array([places[list(graph[node]) or [node]].mean() for node in layer])
            places[layer] = packed + isotonic_regression(wanted - packed).x
    return places - (places - widths / 2)[list(graph)].min()


def _course(centres: np.ndarray, sizes: np.ndarray, height: float) -> np.ndarray:
    """Lead an edge straight through each layer, and spread its ends over the sides of the boxes."""
    onward = np.sign(centres[-1, 1] - centres[0, 1])
    ends = []
    for end, neighbour, side in ((0, 1, onward), (-1, -2, -onward)):
        lean = np.tanh((centres[neighbour, 0] - centres[end, 0]) / 120)
        ends.append(centres[end] + sizes[end] * (0.42 * lean, side / 2))
    through = [(x, y + way * onward * height / 2) for x, y in centres[1:-1] for way in (-1, 1)]
    return np.array([ends[0], *through, ends[1]])
