"""The report's figures, each drawn once for both the page and its own file."""

from __future__ import annotations

import base64
import io
from typing import TYPE_CHECKING, Any

from mcmcdag.checks.sizes import edge_signs
from mcmcdag.reporting.findings import Findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mcmcdag.search.exact import ExactPosterior

_OF_THE_DRAWS = ("edges", "diversity", "trace", "autocorrelation", "heating")
FIGURES = ("dag", "fit", "convergence", *_OF_THE_DRAWS)
# Figures are made for print, and their text is small on a screen.
_PIXELS_AN_INCH = 120
# The highest of zlib's quick levels.
_QUICK_PNG = {"compress_level": 3}


class Picture:
    """A figure that is laid out once, and rendered once in each format."""

    def __init__(self, figure: Figure) -> None:
        self._figure = figure
        self._rendered: dict[str, bytes] = {}
        self.width = round(_PIXELS_AN_INCH * figure.get_figwidth())

    def content(self, kind: str) -> bytes:
        """Return a png, svg or pdf file."""
        if kind not in self._rendered:
            self._settle()
            self._rendered[kind] = self._render(kind)
        return self._rendered[kind]

    def source(self, kind: str) -> str:
        """Return a png or svg file as a data URL."""
        media = "svg+xml" if kind == "svg" else kind
        return f"data:image/{media};base64,{base64.b64encode(self.content(kind)).decode()}"

    def _settle(self) -> None:
        """Fix the places that matplotlib would otherwise measure again at each drawing."""
        from mcmcdag.plots.style import styled

        for axes in self._figure.axes:
            for axis in (axes.xaxis, axes.yaxis):
                if not axis.get_label_text():
                    axis.set_label_coords(0.5, 0.5)
        if engine := self._figure.get_layout_engine():
            with styled():
                engine.execute(self._figure)
                self._figure.set_layout_engine(None)

    def _render(self, kind: str) -> bytes:
        from matplotlib import rc_context

        from mcmcdag.plots.style import UNHINTED

        image = io.BytesIO()
        options: dict[str, Any] = {"pil_kwargs": _QUICK_PNG} if kind == "png" else {}
        with rc_context(UNHINTED):
            self._figure.savefig(image, format=kind, dpi=self._figure.dpi, **options)
        return image.getvalue()


def draw_figures(findings: Findings, exact: ExactPosterior | None) -> dict[str, Picture]:
    """Draw each of `FIGURES` for which there are the means."""
    from mcmcdag import plots
    from mcmcdag.plots.diagram import run_diagram

    post, sizes = findings.post, findings.sizes
    # First, since it is the one that checks `exact`.
    figures = {"convergence": plots.convergence(post, exact)}
    signs = None if sizes is None else edge_signs(sizes)
    figures["dag"] = run_diagram(post, findings.stability, signs)
    if findings.fit:
        figures["fit"] = plots.fit(findings.fit)
    figures |= {name: getattr(plots, name)(post) for name in _OF_THE_DRAWS}
    return {name: Picture(figure) for name, figure in figures.items()}
