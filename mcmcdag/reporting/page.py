"""Filling the report's template."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping
from importlib import resources
from typing import TYPE_CHECKING, Any

import jinja2

from mcmcdag.errors import InputError
from mcmcdag.formats.files import PathLike, replacing
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.reporting.findings import against_optimum, edge_rows
from mcmcdag.reporting.methods import methods_paragraph

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mcmcdag.search.exact import ExactPosterior

TITLE = "Bayesian network structure"
FIGURES = ("dag", "edges", "diversity", "convergence", "trace", "autocorrelation", "heating")
# Figures are made for print, and their text is small on a screen.
_PIXELS_AN_INCH = 120


def report(
    post: Posterior, path: PathLike, *, title: str = TITLE, exact: ExactPosterior | None = None
) -> None:
    """Write one self-contained HTML page about a run.

    It has the verdict, the data audit, the consensus graph, a sortable table of edges, the
    comparison with the optimum, the diversity and convergence plots, and a methods paragraph.

    Parameters
    ----------
    post : Posterior
        The run: fresh, loaded or reweighted.
    path : path
        The file to write, or to replace.
    title : str
        The page's heading.
    exact : ExactPosterior, optional
        The result of `exact_posterior` for the same cache, to show beside the sampled edges.
    """
    if not isinstance(post, Posterior):
        raise InputError(f"report takes the result of sample(), not a {type(post).__name__}.")
    with replacing(path) as scratch:
        page = render_page(post, draw_figures(post, exact), title, exact)
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")


def draw_figures(post: Posterior, exact: ExactPosterior | None) -> dict[str, Figure]:
    """Draw each of `FIGURES`."""
    from mcmcdag import plots

    # First, since it is the one that checks `exact`.
    figures = {"convergence": plots.convergence(post, exact)}
    return figures | {name: getattr(plots, name)(post) for name in FIGURES if name not in figures}


def render_page(
    post: Posterior, figures: Mapping[str, Figure], title: str, exact: ExactPosterior | None
) -> str:
    """Return the page as text."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(source).render(
        title=title,
        post=post,
        summary=post.summary(),
        consensus=post.consensus(),
        edges=edge_rows(post, exact),
        optimum=against_optimum(post),
        methods=methods_paragraph(post),
        # A large graph must stay sharp when it is enlarged.
        images={
            name: _embedded(figure, "svg" if name == "dag" else "png")
            for name, figure in figures.items()
        },
    )


def _embedded(figure: Figure, kind: str) -> dict[str, Any]:
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=figure.dpi)
    media = "svg+xml" if kind == "svg" else kind
    return {
        "source": f"data:image/{media};base64,{base64.b64encode(image.getvalue()).decode()}",
        "width": round(_PIXELS_AN_INCH * figure.get_figwidth()),
    }
