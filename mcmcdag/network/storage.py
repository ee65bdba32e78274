"""Any network as the contents of a netCDF file: labels in JSON, and numbers in flat arrays."""

import math
from typing import Any

import numpy as np

from mcmcdag.data.audit import Audit
from mcmcdag.errors import InputError
from mcmcdag.formats.netcdf import Stored
from mcmcdag.network.averaged import AveragedNetwork
from mcmcdag.network.bayesian import BayesianNetwork
from mcmcdag.network.cpd import CPD
from mcmcdag.network.factor import Factor
from mcmcdag.network.markov import MarkovNetwork
from mcmcdag.network.regression import Regression
from mcmcdag.posterior.storage import graphs_group, read_graphs

_FIGURES = ("dispersion", "rows", "mean", "sd")


def to_stored(model: Any) -> Stored:
    """Return everything that `model` was built from."""
    import xarray as xr

    for node, states in model.states.items():
        for state in states:
            if not isinstance(state, str | int | float):
                raise InputError(
                    f"The state {state!r} of {node!r} cannot be saved: labels in a file are text, "
                    "numbers or truth values."
                )
    arrays: list[np.ndarray] = []

    def put(array: np.ndarray) -> dict[str, Any]:
        arrays.append(array.ravel())
        return {"array": len(arrays) - 1, "shape": array.shape}

    def family(cpd: Any) -> dict[str, Any]:
        entry = {"node": cpd.node, "parents": cpd.parents}
        if isinstance(cpd, CPD):
            return entry | {"values": put(cpd.values), "unseen": put(cpd.unseen)}
        figures = {name: getattr(cpd, name) for name in _FIGURES}
        return entry | figures | {"coefficients": put(cpd.coefficients), "root": put(cpd.root)}

    saved: dict[str, Any] = {"kinds": model.kinds, "states": model.states}
    groups = {}
    if isinstance(model, MarkovNetwork):
        saved["factors"] = [[factor.variables, put(factor.values)] for factor in model.factors]
    else:
        saved["families"] = [family(cpd) for cpd in model.cpds]
        saved["audit"] = model.audit and model.audit.to_dict()
    if isinstance(model, AveragedNetwork):
        saved |= {"parameters": [put(own) for own in model.parameters], "caution": model.caution}
        groups["graphs"] = graphs_group(model.graphs).assign(picks=(("pick", "node"), model.picks))
    starts = np.cumsum([0, *map(len, arrays)])
    numbers = {
        "values": ("entry", np.concatenate(arrays, dtype=float)),
        "starts": ("array", starts),
    }
    return Stored("network", saved, groups | {"numbers": xr.Dataset(numbers)})


def from_stored(stored: Stored) -> Any:
    """Rebuild the network that `to_stored` was given."""
    try:
        return _rebuilt(stored.metadata, stored.groups)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"The file does not hold a whole network: {error!r}.") from error


def _rebuilt(saved: dict[str, Any], groups: Any) -> Any:
    values, starts = (groups["numbers"][name].to_numpy() for name in ("values", "starts"))

    def get(place: dict[str, Any]) -> np.ndarray:
        return values[starts[place["array"]] :][: math.prod(place["shape"])].reshape(place["shape"])

    def axes(nodes: list[str]) -> dict[str, tuple[Any, ...]]:
        return {node: tuple(saved["states"][node]) for node in nodes}

    def family(entry: dict[str, Any]) -> CPD | Regression:
        node, parents = entry["node"], axes(entry["parents"])
        states = axes([node])[node]
        if "values" in entry:
            return CPD(node, states, get(entry["values"]), parents, unseen=get(entry["unseen"]))
        numbers = {name: get(entry[name]) for name in ("coefficients", "root")}
        figures: dict[str, Any] = {name: entry[name] for name in _FIGURES} | numbers
        return Regression(node, saved["kinds"][node], states, parents, **figures)

    if "factors" in saved:
        return MarkovNetwork([Factor(axes(nodes), get(place)) for nodes, place in saved["factors"]])
    cpds = [family(entry) for entry in saved["families"]]
    audit = saved["audit"] and Audit.from_dict(saved["audit"])
    if "parameters" not in saved:
        return BayesianNetwork(cpds, audit=audit)
    graphs, picks = read_graphs(groups["graphs"]), groups["graphs"]["picks"].to_numpy()
    parameters = [get(place) for place in saved["parameters"]]
    return AveragedNetwork(graphs, picks, cpds, parameters, audit, saved["caution"])
