"""``mcmcdag best``."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click
import pandas as pd

import mcmcdag as md
from mcmcdag.cli import options
from mcmcdag.cli.cluster import open_workers
from mcmcdag.cli.folder import Folder
from mcmcdag.cli.program import UntrustedResultError
from mcmcdag.cli.spreadsheet import spreadsheet_text
from mcmcdag.cli.target import open_study
from mcmcdag.cli.timing import PICTURE_SECONDS, command_limit, leaving_time


@options.command(*options.STUDY, options.WORKERS, options.OUTPUT)
@click.argument("table", type=options.PATH)
@click.option("--out", metavar="DIR", type=options.PATH, help="Also write the graph to a folder.")
@click.option(
    "--max-time",
    metavar="SECONDS",
    type=options.POSITIVE,
    help="For the whole command. By default the search has 600.",
)
def best(table: Path, out: Path | None, max_time: float | None, **values: Any) -> None:
    """Find the best graph, and prove that none is better.

    TABLE is as for sample. DIR receives best.csv (the edges), best.dot and a picture.
    """
    picture = f"best.{values['plot_format'] or 'png'}"
    folder = out and Folder(out, ("best.csv", "best.dot", picture))
    inputs = table, values["beliefs"]
    with folder.opened(values["overwrite"], inputs=inputs) if folder else nullcontext() as results:
        with command_limit(max_time):
            with open_workers(values) as workers:
                cache = open_study(table, values, workers).cache
            with leaving_time(PICTURE_SECONDS if results else 0):
                dag = md.best_dag(cache, max_time=max_time or 600)
        if results:
            edges = pd.DataFrame(list(dag.edges), columns=["parent", "child"])
            results.write("best.csv", spreadsheet_text(edges))
            results.write("best.dot", dag.to_dot())
            results.write(picture, md.plots.dag(dag))
    if cache.audit:
        print(cache)
    status = "Proven optimum" if dag.proven else "Best graph found, NOT proven optimal"
    print(
        f"{status}: score plus log prior {dag.score:.2f} (score {cache.score(dag):.2f}), "
        f"edges {len(dag.edges)}\n{dag.to_string()}"
    )
    if folder:
        print(f"\nWrote {', '.join(folder.names)} in {out}")
    if not dag.proven:
        raise UntrustedResultError(
            f"Another graph may score up to {dag.gap:.3g} more. "
            "Raise --max-time, or lower --max-parents."
        )
