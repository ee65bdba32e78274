"""Example data, simulated here."""

import numpy as np
import pandas as pd

from mcmcdag.errors import check_count

ASIA = (
    "[asia][smoke][tub|asia][lung|smoke][bronc|smoke][either|tub:lung][xray|either]"
    "[dysp|bronc:either]"
)


def asia(rows: int = 5000, seed: int = 0) -> pd.DataFrame:
    """Simulate the chest clinic of Lauritzen and Spiegelhalter (1988), whose graph is `ASIA`.

    Parameters
    ----------
    rows : int
        The number of patients.
    seed : int
        Settles the table.

    Returns
    -------
    pandas.DataFrame
        Eight columns of "no" and "yes".
    """
    rows = check_count("rows", rows, 1)
    generator = np.random.default_rng(check_count("seed", seed))

    def happens(chance: float | np.ndarray) -> np.ndarray:
        return generator.random(rows) < chance

    visit, smoke = happens(0.01), happens(0.5)
    tub = happens(np.where(visit, 0.05, 0.01))
    lung = happens(np.where(smoke, 0.1, 0.01))
    bronc = happens(np.where(smoke, 0.6, 0.3))
    either = tub | lung
    xray = happens(np.where(either, 0.98, 0.05))
    dysp = happens(np.where(bronc, np.where(either, 0.9, 0.8), np.where(either, 0.7, 0.1)))
    names = ("asia", "smoke", "tub", "lung", "bronc", "either", "xray", "dysp")
    columns = (visit, smoke, tub, lung, bronc, either, xray, dysp)
    return pd.DataFrame(np.where(np.column_stack(columns), "yes", "no"), columns=list(names))
