"""Networks to and from files."""

import warnings
from pathlib import Path
from typing import Any

from mcmcdag.errors import InputError, check_choice
from mcmcdag.formats.files import PathLike
from mcmcdag.formats.interchange import FORMATS, read_tables, write_tables
from mcmcdag.formats.netcdf import write_netcdf
from mcmcdag.formats.tables import NodeTable
from mcmcdag.network.bayesian import BayesianNetwork
from mcmcdag.network.cpd import CPD
from mcmcdag.network.markov import MarkovNetwork
from mcmcdag.network.storage import to_stored

_SUFFIXES = {".nc": "netcdf"} | {
    suffix: name for name, known in FORMATS.items() for suffix in known.suffixes
}


def save_network(network: Any, path: PathLike, format: str | None = None) -> None:
    """Write any network as netCDF, or one made of tables in a text format.

    `format` is "netcdf", "bif", "xmlbif", "xbn", "probmodelxml" or "pomdpx", or a suffix of one.
    The default follows the suffix of `path`.
    """
    if format is None:
        if (suffix := Path(path).suffix.lower() or ".nc") not in _SUFFIXES:
            raise InputError(
                f"The suffix of {path} names no format for a network. End it in one of "
                f"{', '.join(_SUFFIXES)}, or give format."
            )
        format = suffix
    word = str(format).lower()
    name = _SUFFIXES.get("." + word.lstrip(".")) or check_choice(
        "format", word, ["netcdf", *FORMATS]
    )
    if name == "netcdf":
        write_netcdf(path, to_stored(network))
    elif obstacle := _obstacle(network):
        raise InputError(f"{FORMATS[name].title} cannot hold {obstacle}. Save it as a .nc file.")
    else:
        tables = [NodeTable(cpd.node, cpd.states, cpd.parents, cpd.values) for cpd in network.cpds]
        write_tables(path, tables, FORMATS[name])


def _obstacle(network: Any) -> str | None:
    """Name what keeps a network from being one table a node."""
    if isinstance(network, MarkovNetwork):
        return "a Markov network"
    if not isinstance(network, BayesianNetwork):
        return "a network averaged over a posterior"
    for cpd in sorted(network.cpds, key=lambda cpd: bool(cpd.states)):
        if not isinstance(cpd, CPD):
            return f"a network with a regression for the {cpd.kind} node {cpd.node!r}"
    return None


def load_network(path: PathLike) -> BayesianNetwork:
    """Read a network in any of the text formats, and warn of what the file holds beyond it."""
    tables, notices = read_tables(path)
    states = {table.node: table.states for table in tables}
    cpds = []
    for node, own, parents, values, line in tables:
        try:
            cpds.append(CPD(node, own, values, {parent: states[parent] for parent in parents}))
        except InputError as error:
            raise InputError(f"Cannot read {path}. Line {line}: {error}") from error
    try:
        network = BayesianNetwork(cpds)
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from error
    if notices:
        warnings.warn(f"{path}: {' '.join(notices)}", stacklevel=3)
    return network
