"""Opening anything that has a `save`."""

import re

from mcmcdag.cache.cache import ScoreCache
from mcmcdag.checks.firmness import Stability
from mcmcdag.errors import InputError
from mcmcdag.formats.files import PathLike, read_bytes
from mcmcdag.formats.netcdf import is_netcdf, read_netcdf
from mcmcdag.network import reading
from mcmcdag.posterior.posterior import Posterior

# After any comments, the number of nodes alone on its line.
_JKL = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*+)*+\d++[ \t]*+[\r\n]")


def load(path: PathLike) -> ScoreCache | Posterior | Stability | reading.Network:
    """Open a saved score cache, posterior, stability or network. Nothing in the file is ever run.

    Parameters
    ----------
    path : path
        A netCDF file from `save`, scores in the .jkl format, or a network in BIF, XMLBIF, XBN,
        ProbModelXML or PomdpX. The content tells which, whatever the file's name.

    Returns
    -------
    ScoreCache, Posterior, Stability or a network
        Whatever the file holds. A `UserWarning` names any part of it that a network has no place
        for, such as the rewards of a PomdpX model.
    """
    start = read_bytes(path, 2**16)
    if _JKL.match(start):
        return ScoreCache.from_jkl(path)
    if not is_netcdf(path):
        return reading.from_text(path)
    stored = read_netcdf(path)
    if stored.kind == "checkpoint":
        raise InputError(f"{path} is a checkpoint. Resume it with sample(..., checkpoint=path).")
    if stored.kind == "stability":
        return Stability.from_stored(stored)
    if stored.kind == "network":
        return reading.from_stored(stored)
    return (Posterior if stored.kind == "posterior" else ScoreCache).from_stored(stored)
