"""``mcmcdag simulate``."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import click

from mcmcdag.cli import options
from mcmcdag.cli.folder import already_there, check_targets, created
from mcmcdag.cli.network import check_trust, do_option, node_values, note, open_network
from mcmcdag.cli.spreadsheet import guarded, spreadsheet_text
from mcmcdag.errors import InputError
from mcmcdag.formats.files import replacing, reserved
from mcmcdag.network.directed import check_cells
from mcmcdag.network.networks import MarkovNetwork

MAX_CELLS = 100_000_000


@options.command()
@click.argument("network", type=options.PATH)
@click.option(
    "--rows", "-n", metavar="N", type=options.POSITIVE_COUNT, default=1000, help="Default 1000."
)
@click.option("--seed", metavar="N", type=options.COUNT, help="By default a fresh one is shown.")
@do_option
@click.option("--out", metavar="FILE", type=options.PATH, help="Default: standard output.")
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
def simulate(
    network: Path,
    rows: int,
    seed: int | None,
    do: tuple[str, ...],
    out: Path | None,
    overwrite: bool,
) -> None:
    """Draw independent rows from a saved network, as CSV.

    NETWORK is as for query.
    """
    model = open_network(network)
    done = node_values(model, "--do", do)
    if done and isinstance(model, MarkovNetwork):
        raise InputError("A Markov network has no directions, so it has no --do.")
    check_cells(rows, len(model.nodes), MAX_CELLS, "--rows")
    used = secrets.randbits(32) if seed is None else seed
    with _claimed(out, overwrite, network) if out else nullcontext():
        table = model.simulate(rows, seed=used, **({"do": done} if done else {}))
        text = spreadsheet_text(table).encode(errors="backslashreplace")
        if out:
            with replacing(out) as scratch:
                scratch.write_bytes(text)
            print(f"Wrote {rows:,} rows in {out}, with seed {used}.")
        else:
            sys.stdout.buffer.write(text)
            if seed is None:
                note(f"The seed was {used}.")
    labels = [label for node, states in model.states.items() for label in (node, *states)]
    if changed := [label for label in labels if guarded(label) != label]:
        note(f"Labels such as {changed[0]!r} gained an apostrophe, lest a spreadsheet run them.")
    check_trust(model)


@contextmanager
def _claimed(out: Path, overwrite: bool, network: Path) -> Iterator[None]:
    check_targets([out], [network])
    with created(out.parent), reserved(out):
        if os.path.lexists(out) and not overwrite:
            raise already_there(out.parent, [out.name])
        yield
