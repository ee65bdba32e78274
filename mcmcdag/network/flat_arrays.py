"""The numbers of a saved network: many small arrays, end to end in one netCDF group."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mcmcdag.formats.netcdf import Group

if TYPE_CHECKING:
    import xarray as xr


class FlatArrays:
    """Holds arrays, and gives each a reference that JSON can carry."""

    def __init__(self, group: xr.Dataset | None = None) -> None:
        self._arrays: list[np.ndarray] = []
        if group is not None:
            self._arrays = np.split(group["values"].to_numpy(), group["starts"].to_numpy()[1:-1])

    def put(self, array: np.ndarray) -> dict[str, Any]:
        """Add an array, and return its reference."""
        self._arrays.append(array.ravel())
        return {"array": len(self._arrays) - 1, "shape": array.shape}

    def get(self, reference: dict[str, Any]) -> np.ndarray:
        """Return the array that `put` gave this reference."""
        return self._arrays[reference["array"]].reshape(reference["shape"])

    def to_group(self) -> Group:
        """Return the group from which the constructor reads the arrays back."""
        values = np.concatenate(self._arrays, dtype=float)
        starts = np.cumsum([0, *map(len, self._arrays)])
        return Group({"values": (("entry",), values), "starts": (("array",), starts)})
