"""The files that a run leaves behind."""

from mcmcdag.cache.cache import ScoreCache
from mcmcdag.cli.folder import DRAWS, REPORT, Results
from mcmcdag.cli.spreadsheet import spreadsheet_text
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.reporting.page import FIGURES, draw_figures, render_page
from mcmcdag.sampling.sweep import CHEAP_EXACT_NODES
from mcmcdag.search.exact import ExactPosterior, exact_posterior


def result_names(plot_format: str) -> tuple[str, ...]:
    """Name the files that `write_results` writes."""
    plots = (f"{name}.{plot_format}" for name in FIGURES)
    return DRAWS, "edges.csv", REPORT, *plots


def report_seconds(cache: ScoreCache) -> float:
    """Guess how long `write_results` takes."""
    return 4.5 + len(cache.nodes) / 100


def write_results(
    post: Posterior, cache: ScoreCache, results: Results, plot_format: str, title: str
) -> ExactPosterior | None:
    """Write the draws first, since all else follows from them. Return any exact answer used."""
    results.write(DRAWS, post)
    edges = post.edge_table()
    heated = post.settings["heating"] != 1
    if heated:
        edges["caution"] = post.heating_note
    results.write("edges.csv", spreadsheet_text(edges))
    cheap = len(cache.nodes) <= CHEAP_EXACT_NODES and not heated
    exact = exact_posterior(cache, progress=False) if cheap else None
    figures = draw_figures(post, exact)
    results.write(REPORT, render_page(post, figures, title, exact))
    for name, figure in figures.items():
        results.write(f"{name}.{plot_format}", figure)
    return exact
