"""The files that a run leaves behind."""

from mcmcdag.cache.cache import ScoreCache
from mcmcdag.cli.folder import DRAWS, NETWORK, REPORT, Results
from mcmcdag.cli.spreadsheet import spreadsheet_text
from mcmcdag.reporting.findings import Findings, effect_table
from mcmcdag.reporting.page import render_page
from mcmcdag.reporting.pictures import FIGURES, draw_figures
from mcmcdag.sampling.sweep import CHEAP_EXACT_NODES
from mcmcdag.search.exact import ExactPosterior, exact_posterior

_TABLES = "links.csv", "edges.csv", "effects.csv"
_STABILITY = "stability.nc"


def result_names(plot_format: str) -> tuple[str, ...]:
    """Name the files that a run may write."""
    plots = (f"{name}.{plot_format}" for name in FIGURES)
    return DRAWS, *_TABLES, REPORT, NETWORK, _STABILITY, *plots


def write_results(
    findings: Findings, cache: ScoreCache, results: Results, plot_format: str, title: str
) -> ExactPosterior | None:
    """Write all that follows from the draws. Return any exact answer used."""
    post, effects = findings.post, findings.effects
    heated = post.settings["heating"] != 1
    tables = findings.links, post.edge_table(), effect_table(effects) if effects else None
    for name, table in zip(_TABLES, tables, strict=True):
        if table is not None:
            shown = table.assign(caution=post.heating_note) if heated else table
            results.write(name, spreadsheet_text(shown))
    for name, saved in ((NETWORK, findings.network), (_STABILITY, findings.stability)):
        if saved is not None:
            results.save(name, saved)
    # The sums know nothing of heating, or of the doubt about blanks.
    cheap = len(cache.nodes) <= CHEAP_EXACT_NODES and not (heated or cache.record.imputed_cells)
    exact = exact_posterior(cache, progress=False) if cheap else None
    pictures = draw_figures(findings, exact)
    results.write(REPORT, render_page(findings, pictures, title, exact))
    for name, picture in pictures.items():
        results.write(f"{name}.{plot_format}", picture.content(plot_format))
    return exact
