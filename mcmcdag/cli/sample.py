"""``mcmcdag sample``."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import mcmcdag as md
from mcmcdag.cli import options
from mcmcdag.cli.cluster import open_workers
from mcmcdag.cli.folder import Folder
from mcmcdag.cli.names import Names, as_number
from mcmcdag.cli.program import UntrustedResultError
from mcmcdag.cli.results import report_seconds, result_names, write_results
from mcmcdag.cli.target import build_cache
from mcmcdag.cli.timing import command_limit, leaving_time
from mcmcdag.formats.files import reserved
from mcmcdag.mcmc.chain import MOVES


@options.command(*options.STUDY, options.STOPPING, options.CHAINS, options.WORKERS, options.OUTPUT)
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
    DIR receives edges.csv, posterior.nc, the plots and report.html.
    """
    run = options.STOPPING.given(values) | options.CHAINS.given(values)
    if "moves" in run:
        weights = Names(MOVES).assigned("--moves", run["moves"])
        run["moves"] = {move: as_number("--moves", weight) for move, weight in weights.items()}
    plot_format = values["plot_format"] or "png"
    # The checkpoint itself refuses other data or settings, so its path and these name the run.
    study = [section.given(values) for section in options.STUDY]
    fixed = sorted((name, value) for name, value in run.items() if name != "max_time")
    writer = repr((checkpoint.resolve(), table.resolve(), study, fixed)) if checkpoint else None
    folder = Folder(out, result_names(plot_format), writer)
    resuming = checkpoint is not None and checkpoint.is_file()
    inputs = table, checkpoint, values["beliefs"]
    with folder.opened(values["overwrite"], resuming, inputs) as results:
        with command_limit(values["max_time"]), open_workers(values) as workers:
            with reserved(checkpoint) if checkpoint else nullcontext():
                cache = build_cache(table, values, workers)
            with leaving_time(report_seconds(cache)):
                post = md.sample(cache, checkpoint=checkpoint, **run, **workers)
        post = post.reweighted() if reweight else post
        write_results(post, cache, results, plot_format, f"Network structure of {table.name}")
    print(replace(post.summary(), audit=None))
    print(f"\nWrote edges.csv, posterior.nc, the plots and {out / 'report.html'}")
    if not post.converged:
        raise UntrustedResultError(
            f"The run has NOT converged. The results in {out} cannot be trusted yet."
        )
