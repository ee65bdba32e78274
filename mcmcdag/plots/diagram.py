"""A graph as boxes and arrows."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Patch

from mcmcdag.checks.firmness import Stability
from mcmcdag.checks.sizes import edge_signs, link_sizes
from mcmcdag.errors import InputError
from mcmcdag.graph.dag import DAG
from mcmcdag.graph.equivalence import CPDAG
from mcmcdag.graph.names import Edge, Nodes
from mcmcdag.network.averaged import AveragedNetwork
from mcmcdag.network.networks import BayesianNetwork
from mcmcdag.plots import style
from mcmcdag.plots.arrows import Arrow, arrows_of_run, draw_arrows, legend_entries
from mcmcdag.plots.layout import Layout, is_ranked, lay_out
from mcmcdag.posterior.posterior import Posterior

_MOST_LABELLED = 30
_MOST_PIXELS = 16e6
_NAME_COLUMNS = 24
_MOST_IN_A_ROW = 9
_TIER_MARGIN = 32
_BOX, _BAND = "#F4F6F8", "#E9EDF1"


@style.styled()
def dag(
    graph: Posterior | DAG | CPDAG | BayesianNetwork,
    *,
    threshold: float = 0.5,
    nodes: Nodes | None = None,
    stability: Stability | None = None,
    network: AveragedNetwork | None = None,
) -> Figure:
    """Draw a graph, an equivalence class, or what a run found.

    Of a run, a link is solid if its probability is at least 0.9. It has a filled head if its
    direction is as probable, and is compelled in most draws. An imposed direction has a hollow
    head, and an open one has none. A label is the probability of the arrow, or without a head, of
    the link. Tiers are drawn as rows.

    Parameters
    ----------
    graph : Posterior, DAG, CPDAG or BayesianNetwork
        What to draw.
    threshold : float
        For a run, the least probability of a link that is drawn.
    nodes : iterable of str, optional
        Draw only these nodes, and the edges among them.
    stability : Stability, optional
        The result of ``stability(post, data)``. Solid lines and filled heads must then be firm.
    network : AveragedNetwork, optional
        The result of ``fit(post, data)``, which gives each link its sign.
    """
    graph = graph.dag if isinstance(graph, BayesianNetwork) else graph
    if isinstance(graph, Posterior):
        signs = None if network is None else edge_signs(link_sizes(graph, network))
        return run_diagram(graph, stability, signs, threshold, nodes)
    if isinstance(graph, DAG):
        arrows = [Arrow(*edge) for edge in graph.edges]
    elif isinstance(graph, CPDAG):
        arrows = [Arrow(*edge) for edge in graph.directed]
        arrows += [Arrow(*edge, head=None) for edge in graph.undirected]
    else:
        raise InputError(
            "This plot takes the result of sample(), a DAG or an equivalence class, "
            f"not a {type(graph).__name__}."
        )
    if stability is not None or network is not None:
        raise InputError("stability and network go with the result of sample(), not with a graph.")
    return _diagram(style.chosen_nodes(graph.nodes, nodes), arrows)


@style.styled()
def run_diagram(
    post: Posterior,
    stability: Stability | None,
    signs: dict[Edge, int] | None,
    threshold: float = 0.5,
    nodes: Nodes | None = None,
) -> Figure:
    """Do as `dag` for a run, with signs that are known already."""
    arrows = arrows_of_run(post, threshold, stability, signs)
    return _diagram(style.chosen_nodes(post.nodes, nodes), arrows, post, stability)


def _diagram(
    nodes: list[str],
    arrows: list[Arrow],
    post: Posterior | None = None,
    stability: Stability | None = None,
) -> Figure:
    if not nodes:
        raise InputError("This graph has no nodes to draw.")
    position = {node: place for place, node in enumerate(nodes)}
    arrows = [arrow for arrow in arrows if arrow.parent in position and arrow.child in position]
    edges = [(position[arrow.parent], position[arrow.child]) for arrow in arrows]
    names = style.display_names(nodes)
    look = style.name_style(names)
    names = [textwrap.fill(name, _NAME_COLUMNS) for name in names]
    boxes = np.array([(style.text_width(n, look) + 10, 17 + 10 * n.count("\n")) for n in names])
    given = post.run.cache.constraints.tiers if post and is_ranked(len(nodes), len(edges)) else ()
    tiers = [[position[node] for node in tier if node in position] for tier in given]
    labelled = bool(post) and len(arrows) <= _MOST_LABELLED and len(nodes) <= 2 * _MOST_LABELLED
    # Ranks would suggest an order where most directions are open, and they tangle a dense graph.
    undirected = 2 * sum(not arrow.head for arrow in arrows) > len(arrows)
    dense = len(edges) > max(_MOST_LABELLED, 2 * len(nodes))
    rows = [row for tier in tiers for row in _rows(tier, edges)]
    layout = lay_out(
        boxes, edges, labelled, rows, bool(post) and (undirected or dense) and not rows
    )

    entries: list = legend_entries(arrows, stability is not None) if post else []
    untiered = set(range(len(nodes))).difference(*tiers) if rows else set()
    if untiered:
        entries.append(Patch(facecolor="white", edgecolor=style.INK, ls=":", label="In no tier"))
    low, high = layout.low - 5 - np.array([_TIER_MARGIN if rows else 0, 0]), layout.high + 5
    width, height = (high - low) / 72 + 0.15
    width = max(width, 5.8 if stability else 5.2) if entries else width
    columns = int(width / 1.9)
    height += 0.17 * -(-len(entries) // columns) + 0.15 if entries else 0
    cautions = [each.caution for each in (post, stability) if each]
    figure = style.new_figure(width, height, " ".join(filter(None, cautions)))
    figure.set_dpi(min(figure.dpi, (_MOST_PIXELS / (width * height)) ** 0.5))
    axes = figure.subplots()
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.set_axis_off()
    _draw_tiers(axes, tiers, layout, boxes)
    draw_arrows(axes, arrows, layout.routes)
    outlines = PatchCollection(
        [
            FancyBboxPatch(centre - box / 2, box[0], box[1], boxstyle="round,pad=0,rounding_size=4")
            for centre, box in zip(layout.centres, boxes, strict=True)
        ],
        facecolor="white" if rows else _BOX,
        edgecolor=style.INK,
        linewidth=0.6,
        linestyle=[":" if node in untiered else "-" for node in range(len(nodes))],
    )
    axes.add_collection(outlines)
    for (x, y), name in zip(layout.centres, names, strict=True):
        axes.text(x, y, name, ha="center", va="center", in_layout=False, **look)
    if entries:
        figure.legend(handles=entries, loc="outside lower center", ncols=columns, fontsize=7.5)
    return figure


def _rows(tier: list[int], edges: Sequence[tuple[int, int]]) -> list[list[int]]:
    """Split a tier into as few rows as leave no edge inside a row, and none that runs upwards."""
    import networkx as nx

    graph = nx.empty_graph(tier, nx.DiGraph)
    for parent, child in edges:
        # The likelier directions of open links can form a cycle.
        if parent in graph and child in graph and not nx.has_path(graph, child, parent):
            graph.add_edge(parent, child)
    return [
        generation[start : start + _MOST_IN_A_ROW]
        for generation in nx.topological_generations(graph)
        for start in range(0, len(generation), _MOST_IN_A_ROW)
    ]


def _draw_tiers(axes: Axes, tiers: list[list[int]], layout: Layout, boxes: np.ndarray) -> None:
    for number, tier in enumerate(tiers, 1):
        if tier:
            heights, reach = layout.centres[tier, 1], boxes[tier, 1] / 2 + 4
            bottom, top = (heights - reach).min(), (heights + reach).max()
            axes.axhspan(bottom, top, color=_BAND, linewidth=0, zorder=0)
            left = axes.get_xlim()[0] + 4
            axes.text(left, top - 12.5, f"Tier {number}", va="center", size=7, color="#555555")
