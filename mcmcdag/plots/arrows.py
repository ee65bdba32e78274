"""The edges of a diagram: what each one claims, and how that is drawn and explained."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.path import Path

from mcmcdag.checks.claims import FIRM, FRAGILE, IMPOSED, PROBABLE, UNCERTAIN
from mcmcdag.checks.firmness import Stability, claims_of
from mcmcdag.errors import check_positive
from mcmcdag.graph.names import Edge
from mcmcdag.plots import style
from mcmcdag.plots.layout import Route
from mcmcdag.posterior.edges import written_probability
from mcmcdag.posterior.posterior import Posterior

Head = Literal["filled", "hollow"] | None
_MOST_BOLD = 40
_NO_SIGN = "#555555"
_COLOURS = {1: style.BLUE, -1: style.RED, 0: _NO_SIGN}
_SIGNS = {1: " +", -1: " −", 0: ""}
_DASHES, _DOTS = (0, (3, 1.6)), (0, (1, 1.2))
_LINES: dict[str, Any] = {FRAGILE: _DASHES, UNCERTAIN: _DASHES, IMPOSED: _DOTS}
_HEADS: dict[str, Head] = {FIRM: "filled", PROBABLE: "filled", IMPOSED: "hollow"}
_PLATE = {"facecolor": "white", "linewidth": 0, "pad": 0.8}


class Arrow(NamedTuple):
    """An edge as it is drawn. `probability` is of the arrow, or of the link if it has no head."""

    parent: str
    child: str
    head: Head = "filled"
    link: str = PROBABLE
    probability: float | None = None
    sign: int | None = None

    @property
    def colour(self) -> str:
        """That of its sign. Where signs are not known, no colour suggests one."""
        return _COLOURS[self.sign or 0]

    @property
    def label(self) -> str:
        """Its probability and its sign."""
        assert self.probability is not None
        text = "given" if self.link == IMPOSED else written_probability(self.probability)
        return text + _SIGNS[self.sign or 0]


def arrows_of_run(
    post: Posterior, threshold: float, stability: Stability | None, signs: Mapping[Edge, int] | None
) -> list[Arrow]:
    """Return the links that reach `threshold`, each with a head only if its direction is known."""
    if threshold != 0:
        threshold = check_positive("threshold", threshold, 1)
    claims, arrows = claims_of(post, stability), []
    for row in claims[claims["probability"].round(12) >= threshold].itertuples():
        head = _HEADS.get(row.direction)
        sign = None if signs is None else signs.get((row.a, row.b), 0)
        probability = row.forward if head else row.probability
        arrows.append(Arrow(row.a, row.b, head, row.link, probability, sign))
    return arrows


def draw_arrows(axes: Axes, arrows: Sequence[Arrow], routes: Sequence[Route]) -> None:
    """Draw the lines as one collection, the heads as another, and any labels."""
    if not arrows:
        return
    paths, heads = [], []
    for arrow, (spline, tip, label) in zip(arrows, routes, strict=True):
        codes = [Path.MOVETO, *[Path.CURVE4] * (len(spline) - 1), Path.LINETO]
        paths.append(Path([*spline, spline[-1] if arrow.head else tip], codes))
        if arrow.head:
            across = (tip - spline[-1])[::-1] * np.array([0.4, -0.4])
            heads.append([tip, spline[-1] + across, spline[-1] - across])
        if label is not None:
            x, y = label
            axes.text(x, y, arrow.label, ha="center", va="center", size=6.5, bbox=_PLATE)
    lines = PathCollection(
        paths,
        facecolor="none",
        edgecolor=[arrow.colour for arrow in arrows],
        linewidth=[_width(arrow.probability, len(arrows)) for arrow in arrows],
        linestyle=[_LINES.get(arrow.link, "solid") for arrow in arrows],
    )
    headed = [arrow for arrow in arrows if arrow.head]
    fills = [arrow.colour if arrow.head == "filled" else "white" for arrow in headed]
    outlines = [arrow.colour for arrow in headed]
    axes.add_collection(lines)
    axes.add_collection(PolyCollection(heads, facecolor=fills, edgecolor=outlines, linewidth=0.7))


def legend_entries(arrows: Sequence[Arrow], checked: bool) -> list[Line2D]:
    """Explain the marks that are in use. `checked` says whether stability is known."""
    heads, links = {arrow.head for arrow in arrows}, {arrow.link for arrow in arrows}
    signs = {arrow.sign for arrow in arrows}
    sure = "Firm" if checked else "Probable"
    head: dict[str, Any] = {"marker": ">", "markersize": 5.5, "linestyle": "none"}
    doubt = "Link uncertain or fragile" if checked else "Link uncertain"
    entries: list[tuple[bool, str, dict[str, Any]]] = [
        (bool(links & {FIRM, PROBABLE}), f"{sure} link", {}),
        (bool(links & {FRAGILE, UNCERTAIN}), doubt, {"linestyle": _DASHES}),
        (IMPOSED in links, "Link imposed", {"linestyle": _DOTS}),
        (
            "filled" in heads,
            "Firm direction" if checked else "Probable direction (no reruns)",
            head,
        ),
        ("hollow" in heads, "Direction imposed", head | {"markerfacecolor": "white"}),
        (None in heads, "No head: direction unsettled", {"linestyle": "none"}),
        (1 in signs, "Rise together (+)", {"color": _COLOURS[1], "linewidth": 4}),
        (-1 in signs, "One rises, one falls (−)", {"color": _COLOURS[-1], "linewidth": 4}),
        (0 in signs, "No clear sign", {"linewidth": 4}),
    ]
    plain: dict[str, Any] = {"color": _NO_SIGN, "linewidth": 1.3}
    return [Line2D([], [], label=text, **plain | look) for used, text, look in entries if used]


def _width(probability: float | None, edges: int) -> float:
    width = 1.0 if probability is None else 0.4 + 1.0 * probability**2
    return width * np.clip(np.sqrt(_MOST_BOLD / edges), 0.5, 1)
