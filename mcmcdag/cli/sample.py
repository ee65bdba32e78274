"""``mcmcdag sample``."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import mcmcdag as md
from mcmcdag.cli import options
from mcmcdag.cli.cluster import open_workers
from mcmcdag.cli.findings import Request, examine, findings_text
from mcmcdag.cli.folder import DRAWS, Folder
from mcmcdag.cli.names import Names, as_number
from mcmcdag.cli.program import UntrustedResultError
from mcmcdag.cli.results import result_names, write_results
from mcmcdag.cli.target import Study, open_study
from mcmcdag.cli.timing import command_limit, leaving_time, report_seconds
from mcmcdag.deadline import seconds_left
from mcmcdag.errors import InputError
from mcmcdag.formats.files import reserved
from mcmcdag.mcmc.chain import MOVES


@options.command(
    *options.STUDY,
    options.FINDINGS,
    options.STOPPING,
    options.CHAINS,
    options.WORKERS,
    options.OUTPUT,
)
@click.argument("table", type=options.PATH)
@click.option("--out", metavar="DIR", required=True, type=options.PATH, help="The output folder.")
@click.option(
    "--checkpoint",
    metavar="FILE",
    type=options.PATH,
    help="Keep the run's state here. The same command then resumes, and updates its own results.",
)
@click.option("--reweight", is_flag=True, help="Correct --heating by importance resampling.")
def sample(table: Path, out: Path, checkpoint: Path | None, reweight: bool, **values: Any) -> None:
    """Sample the posterior of a table, and write a report.

    TABLE is text, a workbook, a Stata, SPSS, SAS or Parquet file, or saved scores (.nc, .jkl).
    DIR receives report.html, its tables and plots, posterior.nc and the averaged network.nc.
    """
    run = options.STOPPING.given(values) | options.CHAINS.given(values)
    if "moves" in run:
        weights = Names(MOVES).assigned("--moves", run["moves"])
        run["moves"] = {move: as_number("--moves", weight) for move, weight in weights.items()}
    plot_format = values["plot_format"] or "png"
    # The checkpoint itself refuses other data or settings, so its path and these name the run.
    described = [section.given(values) for section in options.STUDY]
    fixed = sorted((name, value) for name, value in run.items() if name != "max_time")
    writer = repr((checkpoint.resolve(), table.resolve(), described, fixed)) if checkpoint else None
    folder = Folder(out, result_names(plot_format), writer)
    resuming = checkpoint is not None and checkpoint.is_file()
    inputs = table, checkpoint, values["beliefs"]
    with folder.opened(values["overwrite"], resuming, inputs) as results:
        with command_limit(values["max_time"]), open_workers(values) as workers:
            with reserved(checkpoint) if checkpoint else nullcontext():
                study = open_study(table, values, workers)
            request = _request(values, study, heated=run.get("heating", 1) != 1 and not reweight)
            limited = values["max_time"] is not None
            with leaving_time(report_seconds(len(study.cache.nodes)) if limited else 0):
                # A run that used all the time would leave none for the effects.
                with leaving_time(seconds_left() / 4 if limited and request.effects else 0):
                    post = md.sample(study.cache, checkpoint=checkpoint, **run, **workers)
                post = post.reweighted() if reweight else post
                # First, since all else follows from them.
                results.write(DRAWS, post)
                findings = examine(post, study, request, workers)
        title = f"Network structure of {table.name}"
        write_results(findings, study.cache, results, plot_format, title)
    print(replace(post.summary(), audit=None), findings_text(findings), sep="\n\n")
    print(f"\nWrote {out / 'report.html'}, and beside it the tables, plots and saved results.")
    if not post.converged:
        raise UntrustedResultError(
            f"The run has NOT converged. The results in {out} cannot be trusted yet."
        )
    if len(findings.effects) < len(request.effects) or (
        request.stability and not findings.stability
    ):
        raise UntrustedResultError(" ".join(findings.omissions))


def _request(values: dict[str, Any], study: Study, heated: bool) -> Request:
    """Read what is wanted after the run, and refuse now what could not be done then."""
    effects = Names(study.cache.nodes).pairs("--effect", values["effect"] or ())
    if effects or values["stability"]:
        flag = "--effect" if effects else "--stability"
        if study.table is None:
            raise InputError(f"{flag} needs the table, which saved scores do not hold.")
        if heated:
            raise InputError(f"{flag} needs the posterior. Add --reweight, or drop --heating.")
    return Request(effects, values["stability"])
