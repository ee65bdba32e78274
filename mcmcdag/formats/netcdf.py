"""The netCDF container that holds score caches, posteriors and checkpoints."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from mcmcdag.errors import InputError
from mcmcdag.formats.files import PathLike, as_path, read_bytes, replacing
from mcmcdag.formats.migrations import FORMAT_VERSION, migrate
from mcmcdag.version import __version__

if TYPE_CHECKING:
    import xarray as xr

SIGNATURE = b"\x89HDF\r\n\x1a\n"


class Stored(NamedTuple):
    """What a file holds: its kind, values that JSON can carry, and named groups of arrays."""

    kind: str
    metadata: dict[str, Any]
    groups: Mapping[str, xr.Dataset]


def write_netcdf(path: PathLike, stored: Stored) -> None:
    """Write `stored` atomically, with its arrays compressed and checksummed."""
    import xarray as xr

    tree = xr.DataTree.from_dict(dict(stored.groups))
    tree.attrs = {
        "mcmcdag_kind": stored.kind,
        "mcmcdag_format": FORMAT_VERSION,
        "mcmcdag_version": __version__,
        # One string, since attributes cannot be None, booleans, mappings or huge integers.
        "mcmcdag_metadata": json.dumps(stored.metadata),
    }
    encoding = {
        f"/{name}": {
            variable: {"zlib": True, "complevel": 1, "fletcher32": True}
            for variable, array in group.data_vars.items()
            if array.dtype.kind in "biuf" and array.ndim and array.size
        }
        for name, group in stored.groups.items()
    }
    with replacing(path) as scratch:
        tree.to_netcdf(scratch, engine="h5netcdf", encoding=encoding)


def read_netcdf(path: PathLike) -> Stored:
    """Read a file that `write_netcdf` wrote, wholly into memory."""
    import xarray as xr

    foreign = InputError(f"{path} is not a file that mcmcdag saved.")
    if read_bytes(path, len(SIGNATURE)) != SIGNATURE:
        raise foreign
    try:
        with xr.open_datatree(as_path(path), engine="h5netcdf") as tree:
            header = dict(tree.attrs)
            groups = {}
            if header.get("mcmcdag_format") in range(FORMAT_VERSION + 1):
                groups = {name: node.to_dataset().load() for name, node in tree.children.items()}
        metadata = json.loads(header.get("mcmcdag_metadata", "{}"))
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise InputError(f"{path} is truncated or damaged, and cannot be read: {error}") from error
    if "mcmcdag_format" not in header:
        raise foreign
    migrate(path, header["mcmcdag_kind"], int(header["mcmcdag_format"]), metadata)
    return Stored(header["mcmcdag_kind"], metadata, groups)
