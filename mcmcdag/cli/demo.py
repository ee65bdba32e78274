"""``mcmcdag demo``."""

import itertools
from pathlib import Path
from typing import Any

import click

import mcmcdag as md
from mcmcdag.cli import options
from mcmcdag.cli.findings import Request, examine, findings_text
from mcmcdag.cli.folder import DRAWS, Folder
from mcmcdag.cli.program import UntrustedResultError
from mcmcdag.cli.results import result_names, write_results
from mcmcdag.cli.spreadsheet import spreadsheet_text
from mcmcdag.cli.target import Study
from mcmcdag.datasets import ASIA, asia

_FOLDER = "mcmcdag-demo"


@options.command(options.OUTPUT)
@click.option("--out", metavar="DIR", type=options.PATH, help=f"Default: {_FOLDER}.")
@click.option("--seed", metavar="N", type=options.COUNT, default=1, help="Of the run. Default 1.")
def demo(out: Path | None, seed: int, **values: Any) -> None:
    """Run a small simulated study, beside its exact answer.

    It replaces only files that an earlier demo wrote, and that nobody has changed since.
    """
    plot_format = values["plot_format"] or "png"
    names = "asia.csv", *result_names(plot_format)
    folder = Folder(out, names, "demo") if out else _free_folder(names)
    with folder.opened(values["overwrite"], repeating=True) as results:
        data = asia()
        print(f"Simulated {len(data):,} patients of the chest clinic network 'asia'.\n", flush=True)
        results.write("asia.csv", spreadsheet_text(data))
        cache = md.score_cache(data)
        post = md.sample(cache, seed=seed)
        results.write(DRAWS, post)
        findings = examine(post, Study(cache, data, 0.0), Request(), {})
        exact = write_results(findings, cache, results, plot_format, "The asia network")
    optimum, truth = md.best_dag(cache), md.DAG.from_string(ASIA)
    print(post.summary(), findings_text(findings), "Graphs, with score plus log prior:", sep="\n\n")
    for label, dag in (("Exact optimum", optimum), ("Best draw", post.best), ("True graph", truth)):
        print(f"  {label}: {cache.score(dag) + cache.log_prior(dag):.2f}\n    {dag.to_string()}")
    if exact:
        gap = (exact.edge_probabilities() - post.edge_probabilities()).abs().max(axis=None)
        print(f"Largest difference from the exact edge probabilities: {gap:.3f}")
    print(f"\nWrote {folder.path / 'report.html'}, and beside it asia.csv and the other results.")
    print("For your own table: mcmcdag sample TABLE --out DIR")
    if not post.converged:
        raise UntrustedResultError("The run has NOT converged.")


def _free_folder(names: tuple[str, ...]) -> Folder:
    paths = (Path(_FOLDER if n == 1 else f"{_FOLDER}-{n}") for n in itertools.count(1))
    folders = (Folder(path, names, "demo") for path in paths if not path.is_file())
    return next(folder for folder in folders if not folder.clashes(repeating=True))
