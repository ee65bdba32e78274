"""``mcmcdag sweep``."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import mcmcdag as md
from mcmcdag.cli import options
from mcmcdag.cli.cluster import open_workers
from mcmcdag.cli.folder import Folder
from mcmcdag.cli.program import UntrustedResultError
from mcmcdag.cli.spreadsheet import spreadsheet_text
from mcmcdag.cli.target import open_study
from mcmcdag.cli.timing import PICTURE_SECONDS, command_limit, leaving_time
from mcmcdag.sampling.sweep import HIGHEST_DEFAULT


@options.command(*options.STUDY, options.STOPPING, options.WORKERS, options.OUTPUT)
@click.argument("table", type=options.PATH)
@click.option("--out", metavar="DIR", type=options.PATH, help="Also write the table and a plot.")
def sweep(table: Path, out: Path | None, **values: Any) -> None:
    """Find the parent limit past which the answer stops changing.

    Tries every limit from 1 to --max-parents, which here is 5 by default. TABLE is as for sample.
    """
    picture = f"sweep.{values['plot_format'] or 'png'}"
    folder = out and Folder(out, ("sweep.csv", picture))
    inputs = table, values["beliefs"]
    with folder.opened(values["overwrite"], inputs=inputs) if folder else nullcontext() as results:
        with command_limit(values["max_time"]), open_workers(values) as workers:
            cache = open_study(table, values, workers, HIGHEST_DEFAULT).cache
            with leaving_time(PICTURE_SECONDS if results else 0):
                result = md.parent_limit_sweep(cache, **options.STOPPING.given(values), **workers)
        if results:
            results.write("sweep.csv", spreadsheet_text(result.table))
            results.write(picture, md.plots.sweep(result))
    print(result)
    if folder:
        print(f"\nWrote {', '.join(folder.names)} in {out}")
    if not result.converged:
        raise UntrustedResultError("A run has NOT converged. Raise --max-time.")
