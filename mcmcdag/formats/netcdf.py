"""The netCDF container that holds score caches, posteriors and checkpoints.

A file ends with the SHA-256 digest of all its other bytes. Readers of netCDF ignore what follows
the data, and writers drop it, so it shows both damage and editing.
"""

from __future__ import annotations

import hashlib
import io
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np

from mcmcdag.errors import InputError
from mcmcdag.formats.files import PathLike, as_path, explained, replacing
from mcmcdag.formats.migrations import FORMAT_VERSION, has_digest, migrate
from mcmcdag.interrupts import uninterrupted
from mcmcdag.version import __version__

if TYPE_CHECKING:
    import xarray as xr

SIGNATURE = b"\x89HDF\r\n\x1a\n"
_DIGEST_LABEL = b"\nmcmcdag sha256 "
_TRAILER_BYTES = len(_DIGEST_LABEL) + 64
_BLOCK_BYTES = 2**20


Variable = tuple[tuple[str, ...], np.ndarray]


class Group(NamedTuple):
    """Arrays to save, each with the names of its dimensions.

    An xarray dataset serves too, but making one imports xarray and any Dask, which takes longer
    than a small run. An array that is named after its one dimension holds that one's labels.
    """

    variables: dict[str, Variable]
    attrs: Mapping[str, str] = {}

    def assign(self, **variables: Variable) -> Group:
        """Return the group with further arrays."""
        return self._replace(variables=self.variables | variables)


class Stored(NamedTuple):
    """What a file holds: its kind, values that JSON can carry, and named groups of arrays.

    A group is written from a `Group` or an xarray dataset, and read as a dataset.
    """

    kind: str
    metadata: dict[str, Any]
    groups: Mapping[str, Any]


def write_netcdf(path: PathLike, stored: Stored) -> None:
    """Write `stored` atomically, with its arrays compressed and checksummed."""
    import h5netcdf

    header = {
        "mcmcdag_kind": stored.kind,
        "mcmcdag_format": FORMAT_VERSION,
        "mcmcdag_version": __version__,
        # One string, since attributes cannot be None, booleans, mappings or huge integers.
        "mcmcdag_metadata": json.dumps(stored.metadata),
    }
    # HDF5 crashes the process if a write fails, so it never sees the disk or an interrupt.
    image = io.BytesIO()
    with uninterrupted(), h5netcdf.File(image, "w") as root:
        root.attrs.update(header)
        for name, group in stored.groups.items():
            _write_group(root.create_group(name), group)
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(image.getbuffer())
        file.write(_DIGEST_LABEL + hashlib.sha256(image.getbuffer()).hexdigest().encode())


def _write_group(target: Any, group: Group | xr.Dataset) -> None:
    import h5py

    if not isinstance(group, Group):
        arrays: Any = {name: (each.dims, each.values) for name, each in group.variables.items()}
        group = Group(arrays, group.attrs)
    target.attrs.update(group.attrs)
    target.dimensions = {
        dimension: size
        for dimensions, array in group.variables.values()
        for dimension, size in zip(dimensions, array.shape, strict=True)
    }
    for name, (dimensions, array) in group.variables.items():
        values, options = array, {}
        if array.dtype.kind in "OU":
            values = array.astype(h5py.string_dtype())
        elif array.ndim and array.size:
            options = {"compression": "gzip", "compression_opts": 1, "fletcher32": True}
        if array.dtype == bool:
            values = array.astype(np.int8)
        variable = target.create_variable(name, dimensions, values.dtype, values, **options)
        if array.dtype == bool:  # netCDF has no truth values. This is how xarray marks them.
            variable.attrs["dtype"] = "bool"


def read_netcdf(path: PathLike) -> Stored:
    """Read a file that `write_netcdf` wrote, wholly into memory."""
    foreign = InputError(f"{path} is not a file that mcmcdag saved.")
    altered = InputError(
        f"{path} is damaged, or was edited after mcmcdag saved it. Use a copy of the original."
    )
    with explained("read", path), as_path(path).open("rb") as file:
        # Before HDF5 reads anything, since damage can crash it.
        intact = _matches_digest(file)
        if intact is False:
            raise altered
        file.seek(0)
        if file.read(len(SIGNATURE)) != SIGNATURE:
            raise foreign
        file.seek(0)
        header, metadata, groups = _read_tree(path, file)
    if not {"mcmcdag_format", "mcmcdag_kind"} <= header.keys():
        raise foreign
    version = int(header["mcmcdag_format"])
    if has_digest(version) and not intact:
        raise altered
    migrate(path, header["mcmcdag_kind"], version, metadata)
    return Stored(header["mcmcdag_kind"], metadata, groups)


def is_netcdf(path: PathLike) -> bool:
    """Say whether a file is for `read_netcdf`, even if its first bytes are damaged."""
    with explained("read", path), as_path(path).open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE or _saved_digest(file) is not None


def _saved_digest(file: BinaryIO) -> bytes | None:
    if not file.seekable() or file.seek(0, io.SEEK_END) < _TRAILER_BYTES:
        return None
    file.seek(-_TRAILER_BYTES, io.SEEK_END)
    return file.read() if file.read(len(_DIGEST_LABEL)) == _DIGEST_LABEL else None


def _matches_digest(file: BinaryIO) -> bool | None:
    """Compare a file with the digest at its end. None if it has none."""
    if (saved := _saved_digest(file)) is None:
        return None
    size, digest = file.tell() - _TRAILER_BYTES, hashlib.sha256()
    file.seek(0)
    for start in range(0, size, _BLOCK_BYTES):
        digest.update(file.read(min(_BLOCK_BYTES, size - start)))
    return digest.hexdigest().encode() == saved


def _read_tree(
    path: PathLike, file: BinaryIO
) -> tuple[dict[Any, Any], dict[str, Any], dict[str, xr.Dataset]]:
    """Return the root's attributes, the metadata, and the groups if the format is known."""
    import xarray as xr

    try:
        with uninterrupted(), xr.open_datatree(file, engine="h5netcdf") as tree:
            header = dict(tree.attrs)
            groups = {}
            if header.get("mcmcdag_format") in range(FORMAT_VERSION + 1):
                groups = {name: node.to_dataset().load() for name, node in tree.children.items()}
        return header, json.loads(header.get("mcmcdag_metadata", "{}")), groups
    except (OSError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is truncated or damaged, and cannot be read: {error}") from error
