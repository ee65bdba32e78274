"""Filling the report's template."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from importlib import resources
from typing import TYPE_CHECKING, Any

import jinja2

from mcmcdag.checks.firmness import IN_HALVES, IN_MODELS, Stability
from mcmcdag.data.read import TableLike
from mcmcdag.errors import InputError
from mcmcdag.formats.files import PathLike, replacing
from mcmcdag.network.averaged import AveragedNetwork
from mcmcdag.network.effect import Effect
from mcmcdag.posterior.edges import written_probability
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.reporting.findings import Findings, gather_findings
from mcmcdag.reporting.methods import checks_paragraph, methods_paragraph
from mcmcdag.reporting.pictures import Picture, draw_figures
from mcmcdag.reporting.sampler import against_optimum, edge_rows
from mcmcdag.reporting.variables import shared_notes, significant

if TYPE_CHECKING:
    from mcmcdag.search.exact import ExactPosterior

TITLE = "Bayesian network structure"


def report(
    post: Posterior,
    path: PathLike,
    *,
    data: TableLike | None = None,
    stability: Stability | None = None,
    effects: Iterable[tuple[Any, Any] | Effect] = (),
    network: AveragedNetwork | None = None,
    title: str = TITLE,
    exact: ExactPosterior | None = None,
) -> None:
    """Write one self-contained HTML page about a run.

    It opens with the findings: the graph, the links, any effects, and the variables. The sampler's
    checks and a methods paragraph follow.

    Parameters
    ----------
    post : Posterior
        The run: fresh, loaded or reweighted.
    path : path
        The file to write, or to replace.
    data : table or path, optional
        The run's table. It adds each link's sign and size, a description of the variables, and the
        check of their fit.
    stability : Stability, optional
        The result of ``stability(post, data)``. Without it, nothing is called firm.
    effects : list, optional
        Pairs of a cause and an outcome, or results of `effect`.
    network : AveragedNetwork, optional
        The result of ``fit(post, data)``, which spares fitting it again.
    title : str
        The page's heading.
    exact : ExactPosterior, optional
        The result of `exact_posterior` for the same cache, to show beside the sampled edges.
    """
    if not isinstance(post, Posterior):
        raise InputError(f"report takes the result of sample(), not a {type(post).__name__}.")
    with replacing(path) as scratch:
        findings = gather_findings(post, data, stability, network, effects)
        page = render_page(findings, draw_figures(findings, exact), title, exact)
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")


def render_page(
    findings: Findings, pictures: Mapping[str, Picture], title: str, exact: ExactPosterior | None
) -> str:
    """Return the page as text."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_template),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # It is filled only once.
    )
    environment.filters |= {"significant": significant, "chance": written_probability}
    post = findings.post
    return environment.get_template("page.html").render(
        title=title,
        post=post,
        findings=findings,
        in_halves=IN_HALVES,
        in_models=IN_MODELS,
        column_notes=shared_notes(post.audit),
        summary=post.summary(),
        edges=edge_rows(post, exact),
        exact_note=exact and exact.note,
        optimum=against_optimum(post),
        methods=methods_paragraph(post),
        methods_of_checks=checks_paragraph(findings),
        pictures=pictures,
    )


def _template(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
