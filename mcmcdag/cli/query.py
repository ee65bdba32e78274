"""``mcmcdag query``."""

import warnings
from pathlib import Path
from typing import Any

import click
import pandas as pd

from mcmcdag.cli import options
from mcmcdag.cli.names import Names
from mcmcdag.cli.network import check_trust, do_option, node_values, open_network
from mcmcdag.cli.program import UntrustedResultError
from mcmcdag.errors import ConvergenceWarning, InputError

PRECISION = options.Section(
    "Uncertainty",
    options.option(
        "--interval", "X", "Credible intervals, as in 0.9, from an averaged network.", type=float
    ),
    options.option("--samples", "N", "Simulations in a mixed network. Default 100000.", type=int),
    options.option("--seed", "N", "Settles those simulations. Default 0.", type=options.COUNT),
)


@options.command(PRECISION)
@click.argument("network", type=options.PATH)
@click.argument("targets", nargs=-1)
@click.option("--evidence", metavar="NODE=VALUE,...", multiple=True, help="What was observed.")
@do_option
@click.option("--joint", is_flag=True, help="The targets' joint distribution, not each one's own.")
@click.option("--most-probable", is_flag=True, help="The targets' most probable joint state.")
def query(
    network: Path,
    targets: tuple[str, ...],
    evidence: tuple[str, ...],
    do: tuple[str, ...],
    joint: bool,
    most_probable: bool,
    **values: Any,
) -> None:
    """Print the distributions of nodes in a saved network.

    NETWORK is a BIF, XMLBIF, XBN, ProbModelXML or PomdpX file, a network saved as .nc, or the
    output folder of mcmcdag sample.
    TARGETS are nodes: by default, all that are neither observed nor set.
    """
    given = PRECISION.given(values)
    if most_probable and given:
        raise InputError(f"--most-probable takes no --{next(iter(given))}. Drop one of them.")
    model = open_network(network)
    seen, done = node_values(model, "--evidence", evidence), node_values(model, "--do", do)
    free = [node for node in model.nodes if node not in seen and node not in done]
    if not (nodes := Names(model.nodes).listed("TARGETS", *targets) or free):
        raise InputError("Every node is observed or set. Leave one free to ask about.")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        if most_probable:
            best = model.map_query(nodes, seen, done)
            parts = ["\n".join(f"{node} = {state}" for node, state in best.items())]
        elif joint:
            parts = [_shown(nodes, model.query(nodes, seen, done, **given))]
        elif targets or given:
            parts = [_shown([node], model.query(node, seen, done, **given)) for node in nodes]
        else:
            parts = [_shown([node], own) for node, own in model.marginals(seen, done).items()]
    print("\n\n".join(parts))
    check_trust(model)
    for warning in caught:
        if warning.category is ConvergenceWarning:
            raise UntrustedResultError(warning.message)


def _shown(nodes: list[str], answer: pd.Series | pd.DataFrame) -> str:
    """Lay out what `query` returns: a row for each state, or for each numeric node."""
    table = answer
    if answer.ndim == 1:
        numeric = answer.index.names != nodes
        table = answer.to_frame().T if numeric else answer.to_frame()
        if errors := answer.attrs.get("mcse"):
            table["mcse"] = list(errors.values())
    names = [name or "node" for name in table.index.names]
    labelled = table.reset_index(names=names, allow_duplicates=True)
    return labelled.to_string(index=False, float_format="{:.6g}".format)
