"""Any network as the contents of a netCDF file: labels in JSON, and numbers in flat arrays."""

from typing import Any

from mcmcdag.data.audit import Audit
from mcmcdag.errors import InputError
from mcmcdag.formats.netcdf import Stored
from mcmcdag.network.averaged import AveragedNetwork
from mcmcdag.network.bayesian import BayesianNetwork
from mcmcdag.network.cpd import CPD
from mcmcdag.network.factor import Factor
from mcmcdag.network.flat_arrays import FlatArrays
from mcmcdag.network.markov import MarkovNetwork
from mcmcdag.network.regression import Regression
from mcmcdag.posterior.storage import graphs_group, read_graphs


def to_stored(model: Any) -> Stored:
    """Return everything that `model` was built from."""
    for node, states in model.states.items():
        for state in states:
            if not isinstance(state, str | int | float):
                raise InputError(
                    f"The state {state!r} of {node!r} cannot be saved: labels in a file are text, "
                    "numbers or truth values."
                )
    arrays = FlatArrays()
    put = arrays.put

    def family(cpd: Any) -> dict[str, Any]:
        return {"node": cpd.node, "parents": cpd.parents} | cpd._to_stored(arrays)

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
    return Stored("network", saved, groups | {"numbers": arrays.to_group()})


def from_stored(stored: Stored) -> Any:
    """Rebuild the network that `to_stored` was given."""
    try:
        return _rebuilt(stored.metadata, stored.groups)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"The file does not hold a whole network: {error!r}.") from error


def _rebuilt(saved: dict[str, Any], groups: Any) -> Any:
    arrays = FlatArrays(groups["numbers"])
    get = arrays.get
    states = {node: tuple(own) for node, own in saved["states"].items()}

    def axes(nodes: list[str]) -> dict[str, tuple[Any, ...]]:
        return {node: states[node] for node in nodes}

    def family(entry: dict[str, Any]) -> CPD | Regression:
        if "values" in entry:
            return CPD._from_stored(entry, states, arrays)
        return Regression._from_stored(entry, saved["kinds"][entry["node"]], states, arrays)

    if "factors" in saved:
        return MarkovNetwork([Factor(axes(nodes), get(place)) for nodes, place in saved["factors"]])
    cpds = [family(entry) for entry in saved["families"]]
    audit = saved["audit"] and Audit.from_dict(saved["audit"])
    if "parameters" not in saved:
        return BayesianNetwork(cpds, audit=audit)
    graphs, picks = read_graphs(groups["graphs"]), groups["graphs"]["picks"].to_numpy()
    parameters = [get(place) for place in saved["parameters"]]
    return AveragedNetwork(graphs, picks, cpds, parameters, audit, saved["caution"])
