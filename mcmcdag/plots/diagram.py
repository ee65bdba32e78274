"""A graph as boxes and arrows."""

import textwrap
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection, PathCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch
from matplotlib.path import Path

from mcmcdag.errors import InputError
from mcmcdag.graph.dag import DAG
from mcmcdag.graph.equivalence import CPDAG
from mcmcdag.graph.names import Nodes
from mcmcdag.network.networks import BayesianNetwork
from mcmcdag.plots import style
from mcmcdag.plots.layout import Route, lay_out
from mcmcdag.posterior.posterior import Posterior

_MOST_LABELLED = 30
_MOST_BOLD = 150
_MOST_PIXELS = 16e6
_NAME_COLUMNS = 24
_DASHES = (0, (2.5, 1.2))
_PLATE = {"facecolor": "white", "linewidth": 0, "pad": 0.8}


class _Arrow(NamedTuple):
    parent: str
    child: str
    probability: float | None = None
    doubtful: bool = False
    headed: bool = True


@style.styled()
def dag(
    graph: Posterior | DAG | CPDAG | BayesianNetwork,
    *,
    threshold: float = 0.5,
    nodes: Nodes | None = None,
) -> Figure:
    """Draw a graph, an equivalence class, or the consensus of a run.

    In a consensus, an edge's width and label give the probability of a link either way. It is
    dashed if the direction is open: if the link was also drawn reversed, and this direction is
    compelled in at most half of the draws that have the link.

    Parameters
    ----------
    graph : Posterior, DAG, CPDAG or BayesianNetwork
        What to draw.
    threshold : float
        For a run, the least probability of a link that is drawn.
    nodes : iterable of str, optional
        Draw only these nodes, and the edges among them.
    """
    graph = graph.dag if isinstance(graph, BayesianNetwork) else graph
    arrows = _arrows(graph, threshold)
    chosen = style.chosen_nodes(graph.nodes, nodes)
    if not chosen:
        raise InputError("This graph has no nodes to draw.")
    position = {node: place for place, node in enumerate(chosen)}
    arrows = [arrow for arrow in arrows if arrow.parent in position and arrow.child in position]
    names = style.display_names(chosen)
    look = style.name_style(names)
    names = [textwrap.fill(name, _NAME_COLUMNS) for name in names]
    boxes = np.array([(style.text_width(n, look) + 10, 17 + 10 * n.count("\n")) for n in names])
    weighted = isinstance(graph, Posterior)
    layout = lay_out(
        boxes,
        [(position[arrow.parent], position[arrow.child]) for arrow in arrows],
        labelled=weighted and len(arrows) <= _MOST_LABELLED and len(chosen) <= 2 * _MOST_LABELLED,
    )
    width, height = (layout.high - layout.low) / 72 + 0.3
    width, height = (max(width, 4.6), height + 0.45) if weighted else (width, height)
    figure = style.new_figure(width, height, getattr(graph, "caution", None))
    figure.set_dpi(min(figure.dpi, (_MOST_PIXELS / (width * height)) ** 0.5))
    axes = figure.subplots()
    xlim, ylim = zip(layout.low - 3, layout.high + 3, strict=True)
    axes.set(xlim=xlim, ylim=ylim, aspect="equal")
    axes.set_axis_off()
    _draw_arrows(axes, arrows, layout.routes)
    outlines = [
        FancyBboxPatch(centre - box / 2, box[0], box[1], boxstyle="round,pad=0,rounding_size=4")
        for centre, box in zip(layout.centres, boxes, strict=True)
    ]
    axes.add_collection(
        PatchCollection(outlines, facecolor="#F4F6F8", edgecolor=style.INK, linewidth=0.6)
    )
    for (x, y), name in zip(layout.centres, names, strict=True):
        axes.text(x, y, name, ha="center", va="center", in_layout=False, **look)
    if weighted:
        _explain(figure, axes, threshold, len(arrows), bool(getattr(graph, "class_note", None)))
    return figure


def _arrows(graph: object, threshold: float) -> list[_Arrow]:
    if isinstance(graph, DAG):
        return [_Arrow(*edge) for edge in graph.edges]
    if isinstance(graph, CPDAG):
        lines = [_Arrow(*edge, headed=False) for edge in graph.undirected]
        return [_Arrow(*edge) for edge in graph.directed] + lines
    if not isinstance(graph, Posterior):
        raise InputError(
            "This plot takes the result of sample(), a DAG or an equivalence class, "
            f"not a {type(graph).__name__}."
        )
    edges = set(graph.consensus(threshold).edges)
    arrows = []
    for a, b, total, _, backward, ahead, back in graph.link_table().itertuples(index=False):
        for edge, compelled in (((a, b), ahead), ((b, a), back)):
            if edge in edges:
                arrows.append(_Arrow(*edge, total, backward > 0 and compelled <= total / 2))
    return arrows


def _width(probability: float | None, edges: int) -> float:
    width = 1.0 if probability is None else 0.3 + 1.7 * probability**2
    return width if edges <= _MOST_BOLD else width / 2


def _draw_arrows(axes: Axes, arrows: list[_Arrow], routes: list[Route]) -> None:
    for doubtful, colour in ((False, style.BLUE), (True, style.ORANGE)):
        paths, widths, heads = [], [], []
        for arrow, (spline, tip, label) in zip(arrows, routes, strict=True):
            if arrow.doubtful != doubtful:
                continue
            codes = [Path.MOVETO, *[Path.CURVE4] * (len(spline) - 1), Path.LINETO]
            paths.append(Path([*spline, spline[-1] if arrow.headed else tip], codes))
            widths.append(_width(arrow.probability, len(arrows)))
            if arrow.headed:
                across = (tip - spline[-1])[::-1] * (0.42, -0.42)
                heads.append([tip, spline[-1] + across, spline[-1] - across])
            if label is not None:
                text = f"{arrow.probability:.2f}"
                axes.text(label[0], label[1], text, ha="center", va="center", size=6.5, bbox=_PLATE)
        if paths:
            dashes = [_DASHES] if doubtful else "solid"
            look: dict[str, Any] = {"facecolor": "none", "edgecolor": colour, "linewidth": widths}
            axes.add_collection(PathCollection(paths, linestyle=dashes, **look))
            axes.add_collection(PolyCollection(heads, facecolor=colour, linewidth=0))


def _explain(figure: Figure, axes: Axes, threshold: float, edges: int, constrained: bool) -> None:
    settled = "Direction supported or imposed" if constrained else "Direction supported"
    axes.plot([], color=style.BLUE, linewidth=1.5, label=settled)
    axes.plot([], color=style.ORANGE, linewidth=1.5, linestyle=_DASHES, label="Direction open")
    for probability in sorted({threshold, 1}):
        label = f"Link probability {probability:g}"
        axes.plot([], color=style.GREY, linewidth=_width(probability, edges), label=label)
    style.legend_below(figure, axes, 4 if figure.get_figwidth() > style.WIDTH else 2)
