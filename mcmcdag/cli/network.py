"""What the commands on a saved network share."""

import sys
import warnings
from collections.abc import Iterable
from pathlib import Path

import click

import mcmcdag as md
from mcmcdag.cli.folder import NETWORK
from mcmcdag.cli.names import split_list
from mcmcdag.cli.program import UntrustedResultError
from mcmcdag.data.levels import is_blank
from mcmcdag.errors import InputError, unknown_name
from mcmcdag.network.reading import Network

do_option = click.option(
    "--do", metavar="NODE=VALUE,...", multiple=True, help="Set nodes by intervention."
)


def note(text: object) -> None:
    """Tell the user something, without touching the results on standard output."""
    print(f"mcmcdag: note: {text}", file=sys.stderr)


def open_network(path: Path) -> Network:
    """Load a network, or that of a folder of results. Pass on any notice of what else it holds."""
    path = path / NETWORK if path.is_dir() else path
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always", UserWarning)
        network = md.load(path)
    if not isinstance(network, Network):
        remedy = f"Fit one in Python, as in md.fit(post, data).save('{NETWORK}')."
        if path.with_name(NETWORK).is_file() and path.name != NETWORK:
            remedy = f"Give {path.with_name(NETWORK)}."
        raise InputError(f"{path} holds a {type(network).__name__}, not a network. {remedy}")
    for notice in notices:
        note(notice.message)
    return network


def check_trust(network: Network) -> None:
    """End with a warning if the network averages over a run that did not converge."""
    if caution := getattr(network, "caution", None):
        raise UntrustedResultError(caution)


def node_values(network: Network, flag: str, values: Iterable[str]) -> dict[str, str]:
    """Read values such as ``a=yes,b=no``. A node and a state may both hold = or a comma."""
    labels = {node: set(map(str, states)) for node, states in network.states.items()}

    def splits(item: str) -> list[tuple[str, str]]:
        cuts = [(item[:at], item[at + 1 :]) for at, sign in enumerate(item) if sign == "="]
        named = [(name if name in labels else name.strip(), rest) for name, rest in cuts]
        return [(name, rest) for name, rest in named if name in labels]

    def exact(item: str) -> list[tuple[str, str]]:
        return [(node, state) for node, state in splits(item) if state in labels[node]]

    found: dict[str, str] = {}
    for value in values:
        for item in [value] if exact(value) else split_list(value) or [value]:
            if "=" not in item:
                raise InputError(f"{flag} takes NODE=VALUE, not {item!r}.")
            if not splits(item):
                raise unknown_name(item.partition("=")[0], labels, f"node in {flag}:")
            node, state = (exact(item) or splits(item))[0]
            if is_blank(state) and not exact(item):
                raise InputError(f"{flag} needs a value for {node!r}, not {state!r}.")
            if found.setdefault(node, state) != state:
                raise InputError(f"{flag} gives {node!r} two values. Keep one.")
    return found
