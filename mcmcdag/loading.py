"""Opening anything that has a `save`."""

from typing import Any

from mcmcdag.errors import InputError
from mcmcdag.formats.files import PathLike
from mcmcdag.formats.netcdf import read_netcdf
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.scores.cache import ScoreCache


def load(path: PathLike) -> Any:
    """Open a saved score cache or posterior. Nothing in the file is ever run.

    Parameters
    ----------
    path : path
        A netCDF file from `save`, or scores in a .jkl file.

    Returns
    -------
    ScoreCache or Posterior
        Whatever the file holds.
    """
    if str(path).lower().endswith(".jkl"):
        return ScoreCache.from_jkl(path)
    stored = read_netcdf(path)
    if stored.kind == "checkpoint":
        raise InputError(f"{path} is a checkpoint. Resume it with sample(..., checkpoint=path).")
    return (Posterior if stored.kind == "posterior" else ScoreCache).from_stored(stored)
