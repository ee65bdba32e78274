"""A drawing in which height means nothing, for a graph whose directions are mostly open.

Distances on the page follow those in the graph (Kamada and Kawai 1989). Lengths are in points.
"""

from collections.abc import Sequence

import numpy as np

# Short names make small boxes, but their edges need as much room.
_LEAST_SIDE = 25
_GAP, _CLEARANCE, _ARROWHEAD = 34, 5, 7
# How far an edge's middle may move aside, as a share of its length. The least that clears is used.
_BENDS = np.array([0, 0.06, -0.06, 0.12, -0.12, 0.2, -0.2, 0.3, -0.3])
_STEPS = np.linspace(0, 1, 201)[:, None]


def free_places(boxes: np.ndarray, edges: Sequence[tuple[int, int]], labelled: bool) -> np.ndarray:
    """Return the centre of each box that has an edge, and zeros for the others."""
    nodes = list(dict.fromkeys(node for edge in edges for node in edge))
    crowding = min(len(edges) / len(nodes), 3) + 0.4 * labelled
    length = max(np.sqrt(boxes[nodes].prod(axis=1).mean()), _LEAST_SIDE) * (1 + 1.7 * crowding)
    first, last = np.array([[nodes.index(node) for node in edge] for edge in edges]).T
    joined = np.zeros((len(nodes), len(nodes)), bool)
    joined[first, last] = joined[last, first] = True
    # Edges whose ends share neighbours are shorter, so that clusters draw apart.
    shared = (joined[first] & joined[last]).sum(axis=1) / (joined[first] | joined[last]).sum(axis=1)
    stretches = np.clip(np.exp((shared.mean() - shared) / (0.8 if labelled else 0.22)), 0.45, 1.5)
    distances = np.where(np.eye(len(nodes)), 0, np.inf)
    distances[first, last] = distances[last, first] = stretches
    # Floyd and Warshall's shortest paths. To import them would take longer than the whole figure.
    for via in range(len(nodes)):
        distances = np.minimum(distances, distances[:, via, None] + distances[via])
    distances[np.isinf(distances)] = distances[np.isfinite(distances)].max()
    points = _apart(_least_stress(length * distances), boxes[nodes])
    centres = np.zeros_like(boxes)
    centres[nodes] = points - (points - boxes[nodes] / 2).min(axis=0)
    return centres


def free_course(centres: np.ndarray, boxes: np.ndarray, edge: tuple[int, int]) -> np.ndarray:
    """Return the four control points of an edge that avoids the boxes, and then its arrow's tip."""
    (start, end), others = centres[list(edge)], np.delete(np.arange(len(boxes)), edge)
    middles = (start + end) / 2 + 2 * _BENDS[:, None] * (end - start)[::-1] * (1, -1)
    curves = (1 - _STEPS) ** 2 * start + _STEPS**2 * end
    curves = curves + 2 * _STEPS * (1 - _STEPS) * middles[:, None]
    gaps = np.maximum(
        *(np.abs(curves[..., way, None] - centres[:, way]) - boxes[:, way] / 2 for way in (0, 1))
    )
    best = np.argmax(gaps[:, :, others].min(axis=(1, 2), initial=_CLEARANCE))
    outside = curves[best][gaps[best][:, list(edge)].min(axis=1) >= 0]
    tip = outside[-1]
    shaft = outside[np.hypot(*(outside - tip).T) >= _ARROWHEAD]
    first, middle, last = shaft[0], shaft[len(shaft) // 2], shaft[-1]
    control = 2 * middle - (first + last) / 2
    return np.array([first, (first + 2 * control) / 3, (last + 2 * control) / 3, last, tip])


def _least_stress(distances: np.ndarray) -> np.ndarray:
    """Return the best of several runs of stress majorisation, turned to lie across the page."""
    count = len(distances)
    weights = 1 / (distances + np.eye(count)) ** 2 * (1 - np.eye(count))
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    points = np.random.default_rng(0).normal(size=(8, count, 2))
    for _ in range(150):
        offsets = points[:, :, None] - points[:, None]
        lengths = np.hypot(offsets[..., 0], offsets[..., 1]) + 1e-9
        points = inverse @ np.einsum("rij,rijk->rik", weights * distances / lengths, offsets)
    best = points[np.argmin((weights * (lengths - distances) ** 2).sum(axis=(1, 2)))]
    return best @ np.linalg.svd(best, full_matrices=False)[2].T


def _apart(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Push crowded boxes apart, and then enlarge the whole if any are still too close."""
    needed = (boxes[:, None] + boxes) / 2 + _GAP
    for _ in range(200):
        offsets = points[:, None] - points
        room = (np.abs(offsets) / needed).max(axis=2) + np.eye(len(points))
        if room.min() > 0.98:
            break
        points = points + 0.3 * (offsets * (1 / room.clip(0.2, 1) - 1)[..., None]).sum(axis=1)
    return points / room.min().clip(0.05, 1)
