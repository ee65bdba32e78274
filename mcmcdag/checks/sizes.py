"""The sign and the size of each link of a run."""

import pandas as pd

from mcmcdag.errors import InputError
from mcmcdag.graph.names import Edge
from mcmcdag.network.averaged import AveragedNetwork
from mcmcdag.posterior.posterior import Posterior


def link_sizes(post: Posterior, network: AveragedNetwork) -> pd.DataFrame:
    """Return the network's `coefficients`, by edge. An interval that covers zero has no sign."""
    if not isinstance(network, AveragedNetwork) or network.nodes != post.nodes:
        raise InputError("network must be the result of fit(post, data) for this run.")
    sizes = network.coefficients().set_index(["parent", "child"]).drop(columns="probability")
    sizes.loc[sizes["lower"] * sizes["upper"] <= 0, "sign"] = 0
    return sizes


def edge_signs(sizes: pd.DataFrame) -> dict[Edge, int]:
    """Return the sign of each edge in `link_sizes`."""
    return sizes["sign"].to_dict()
