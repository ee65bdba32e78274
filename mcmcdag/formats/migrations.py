"""Bringing what earlier versions saved up to the present layout. No other module knows them."""

import math
from typing import Any

from mcmcdag.errors import InputError

FORMAT_VERSION = 4


def has_digest(version: int) -> bool:
    """Say whether files of a known format version end with a digest."""
    return 1 < version <= FORMAT_VERSION


def migrate(path: object, kind: str, version: int, metadata: dict[str, Any]) -> None:
    """Change the metadata of a file, in place, to what the present version would have saved."""
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}. Upgrade mcmcdag to open it.")
    try:
        for step in range(version, FORMAT_VERSION):
            _STEPS[step](kind, metadata)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its settings cannot be read ({error!r}).") from error


def settings_inside_jkl(text: str) -> str | None:
    """Return the names and settings that version 1 kept in a .jkl file's closing comment."""
    _, marked, comment = text.rpartition("\n# mcmcdag 1 ")
    return '{"version": 1, ' + comment.partition("\n")[0].removeprefix("{") if marked else None


def _from_version_1(kind: str, metadata: dict[str, Any]) -> None:
    if kind == "posterior":
        metadata["description"] = metadata.pop("target")
    if record := metadata.get("description"):
        note, _, wider = (record["candidates"] or "").partition(
            " Widen the choice with candidates="
        )
        record["candidates"] = note or None
        record["wider_candidates"] = int(wider.rstrip(".")) if wider else None
        record |= {"groups": None, "counts": None, "weights": None, "drop_copies": False}
        record |= {"grown": False, "unfinished": []}
        if kind == "posterior":
            metadata["settings"] |= {"parents_supported": None, "blanks_interval": None}
        elif "prior" in metadata:
            metadata |= {"negligible": None, "parents_supported": None}
    if audit := (record or metadata).get("audit"):
        audit["sets"], audit["cases"] = [], {}
    if kind == "checkpoint":
        usual = {"mc3": 0.4, "rev": 0.2, "mbr": 0.05, "block": 0.28, "reorder": 0.07}
        metadata["move_names"] = list(usual)
        metadata["default_moves"] = metadata["options"]["moves"] == usual
    if kind == "network":
        metadata |= {"intervened": [], "allowed": None, "residuals": None}
    for family in metadata.get("families", ()):
        family["counts"] = None
        if "coefficients" in family:
            spare = max(family["rows"] - math.prod(family["coefficients"]["shape"]), 0)
            continuous = metadata["kinds"][family["node"]] == "continuous"
            family["degrees_of_freedom"] = spare + 2 if continuous else math.inf
            family |= {"draws": None, "curves": {}, "pairs": [], "places": None, "scale": None}
            family["group_sd"] = 0.0


def _from_version_2(kind: str, metadata: dict[str, Any]) -> None:
    if kind == "checkpoint":
        # The lattice move takes the place of the layers move, once the run has searched again.
        renamed = {"layers": "lattice"}
        moves = metadata["options"]["moves"]
        metadata["options"]["moves"] = {renamed.get(name, name): moves[name] for name in moves}
        metadata["move_names"] = [renamed.get(name, name) for name in metadata["move_names"]]
        metadata |= {"tries": 0.0, "searches": 0, "aimed": False}


def _from_version_3(kind: str, metadata: dict[str, Any]) -> None:
    if kind == "checkpoint":
        # A lattice keeps its sets. Its "tilts" only adjusted the proposal, and go unread.
        metadata["confined_steps"] = 0


_STEPS = {1: _from_version_1, 2: _from_version_2, 3: _from_version_3}
