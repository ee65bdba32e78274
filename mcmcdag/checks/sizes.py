"""The sign and the size of each link of a run."""

import pandas as pd

from mcmcdag.errors import InputError
from mcmcdag.graph.names import Edge
from mcmcdag.network.averaged import AveragedNetwork
from mcmcdag.posterior.posterior import Posterior

_PLAUSIBLE = 0.1


def link_sizes(post: Posterior, network: AveragedNetwork) -> pd.DataFrame:
    """Return the network's `coefficients`, by edge.

    An edge has no sign if its interval covers zero, or if the plausible reverse has the other sign.
    """
    if not isinstance(network, AveragedNetwork) or network.nodes != post.nodes:
        raise InputError("network must be the result of fit(post, data) for this run.")
    sizes = network.coefficients().set_index(["parent", "child"])
    sizes.loc[sizes["lower"] * sizes["upper"] <= 0, "sign"] = 0
    # Each direction holds other variables fixed, so the two can disagree.
    reverse = sizes.reindex(sizes.index.swaplevel()).set_axis(sizes.index)
    plausible = reverse["probability"] >= _PLAUSIBLE * sizes["probability"]
    sizes.loc[plausible & (reverse["sign"] * sizes["sign"] < 0), "sign"] = 0
    return sizes.drop(columns="probability")


def edge_signs(sizes: pd.DataFrame) -> dict[Edge, int]:
    """Return the sign of each edge in `link_sizes`."""
    return sizes["sign"].to_dict()
