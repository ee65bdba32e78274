"""Building a network from a file. Each network writes its own."""

import warnings
from typing import Any

import numpy as np

from mcmcdag.data.audit import Audit
from mcmcdag.errors import InputError
from mcmcdag.formats.files import PathLike
from mcmcdag.formats.interchange import read_tables
from mcmcdag.formats.netcdf import Stored
from mcmcdag.network.averaged import AveragedNetwork
from mcmcdag.network.cpd import CPD
from mcmcdag.network.factor import Factor
from mcmcdag.network.flat_arrays import FlatArrays
from mcmcdag.network.networks import BayesianNetwork, MarkovNetwork
from mcmcdag.network.regression import Regression
from mcmcdag.network.regression_table import RegressionTable
from mcmcdag.network.residuals import Residuals
from mcmcdag.posterior.storage import read_graphs

Network = BayesianNetwork | MarkovNetwork | AveragedNetwork


def from_text(path: PathLike) -> BayesianNetwork:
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


def from_stored(stored: Stored) -> Network:
    """Rebuild a network from the contents of a netCDF file."""
    try:
        return _rebuilt(stored.metadata, stored.groups)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"The file does not hold a whole network: {error!r}.") from error


def _rebuilt(saved: dict[str, Any], groups: Any) -> Network:
    arrays = FlatArrays(groups["numbers"])
    states = {node: tuple(own) for node, own in saved["states"].items()}

    def family(entry: dict[str, Any]) -> CPD | Regression:
        kind = saved["kinds"][entry["node"]]
        if "values" in entry:
            return CPD._from_stored(entry, kind, states, arrays)
        regression = Regression._from_stored(
            entry | entry.get("tabulated", {}), kind, states, arrays
        )
        return RegressionTable(regression) if "tabulated" in entry else regression

    if "factors" in saved:
        return MarkovNetwork(
            Factor({node: states[node] for node in nodes}, arrays.get(place))
            for nodes, place in saved["factors"]
        )
    cpds = [family(entry) for entry in saved["families"]]
    audit = saved["audit"] and Audit.from_dict(saved["audit"])
    if "parameters" not in saved:
        return BayesianNetwork(cpds, audit=audit, intervened=saved["intervened"])
    graphs, picks = read_graphs(groups["graphs"]), groups["graphs"]["picks"].to_numpy()
    parameters = [arrays.get(place) for place in saved["parameters"]]
    residuals = saved["residuals"] and Residuals._from_stored(saved["residuals"], arrays)
    if allowed := saved["allowed"]:
        allowed = np.unpackbits(arrays.get(allowed).astype(np.uint8), axis=1, count=len(states)) > 0
    known = saved["caution"], saved["intervened"], allowed, residuals
    return AveragedNetwork(graphs, picks, cpds, parameters, audit, *known)
