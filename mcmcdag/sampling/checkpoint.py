"""Saving a run in progress, and picking it up again."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from mcmcdag.errors import InputError
from mcmcdag.formats.files import PathLike, as_path, reserved
from mcmcdag.formats.netcdf import Stored, read_netcdf, write_netcdf
from mcmcdag.mcmc.chain import MOVES, Chain
from mcmcdag.mcmc.joint import JointState
from mcmcdag.mcmc.lattice.orders import build_lattice
from mcmcdag.mcmc.moves.lattice import GraphLaw, no_law
from mcmcdag.sampling.lattice.trial import ranked_sets
from mcmcdag.sampling.options import Options
from mcmcdag.sampling.problem import Problem
from mcmcdag.sampling.run_state import RunState, Trace

# The saved name of each number in a `RunState`.
_COUNTERS = {
    name: name
    for name in (
        "stage",
        "step",
        "stop",
        "thin",
        "burn_in",
        "rounds",
        "tries",
        "confined_steps",
        "searches",
    )
} | {"restart_after": "patience", "max_reorder": "largest"}
_AXES = {
    "chain_families": ("chain", "rung", "node"),
    "chain_stream": ("chain", "stream_word"),
    "chain_moves": ("chain", "outcome", "move"),
    "chain_jump": ("chain", "latest"),
    "chain_swaps": ("chain", "rung_pair", "outcome"),
    "trace_steps": ("noted",),
    "trace_powers": ("noted",),
    "trace_scores": ("chain", "noted"),
    "trace_jumps": ("chain", "noted"),
    "ladder": ("rung",),
    "linked": ("linked_graph", "node"),
    "focus": ("node",),
    "graphs": ("chain", "draw", "node"),
    "jumps": ("chain", "draw"),
}
_JOINT_AXES = {
    "joint_families": ("chain", "node"),
    "joint_fills": ("chain", "fill"),
    "joint_stream": ("chain", "stream_word"),
}
_LAW_AXES = {"lattice_nodes": ("lattice_node",), "sets": ("lattice_set",)}
# Saved as rows of the cache, which do not depend on what pruning keeps.
_GRAPHS = ("chain_families", "linked", "graphs", "joint_families")
_REMEDY = "Repeat the original call, or give another checkpoint path."


class Checkpoint:
    """The checkpoint file of one run. A file from any other run is refused, and left as it is.

    Attributes
    ----------
    options : Options
        The options given, with the saved seed if none was.
    exists : bool
        Whether there is a state to resume from.
    """

    def __init__(self, path: PathLike, options: Options) -> None:
        self.path, self.options = path, options
        self.exists = as_path(path).exists() and as_path(path).stat().st_size > 0
        self._fingerprint = ""
        self._warned = False
        self._saved = read_netcdf(path) if self.exists else None
        if self._saved is None:
            return
        if self._saved.kind != "checkpoint":
            raise InputError(f"{path} holds a {self._saved.kind}, not a checkpoint. {_REMEDY}")
        before = self._saved.metadata["options"]
        if options.seed is None:
            self.options = replace(options, seed=before["seed"])
        # A run with the default moves goes on under a later default.
        if options.has_default_moves and self._saved.metadata["default_moves"]:
            before = before | {"moves": options.moves}
        for name, value in self.options.plain().items():
            if before[name] != value:
                raise InputError(
                    f"The checkpoint {path} was made with {name}={before[name]!r}, "
                    f"not {value!r}. {_REMEDY}"
                )

    def belongs_to(self, fingerprint: str) -> None:
        """Name the run's score cache, and refuse a file from another."""
        self._fingerprint = fingerprint
        if self._saved and self._saved.metadata["fingerprint"] != fingerprint:
            raise InputError(
                f"The checkpoint {self.path} is from other data, scores, constraints or prior. "
                + _REMEDY
            )

    def saved_state(self, problem: Problem) -> RunState | None:
        """Return the saved state, if there is one."""
        if self._saved is None:
            return None
        metadata = self._saved.metadata
        names = _axes(problem, metadata)
        arrays = {name: self._saved.groups["run"][name].to_numpy() for name in names}
        counts = np.zeros((*arrays["chain_moves"].shape[:2], len(MOVES)), np.int64)
        counts[..., [MOVES.index(name) for name in metadata["move_names"]]] = arrays["chain_moves"]
        arrays["chain_moves"] = counts
        law = no_law()
        if metadata["tries"]:
            ranked = ranked_sets(problem, arrays["lattice_nodes"])
            law = GraphLaw(ranked, build_lattice(ranked, arrays["sets"]).lattice)
        for name in arrays.keys() & _GRAPHS:
            arrays[name] = np.searchsorted(problem.kept, arrays[name]).astype(np.int32)
        chains = zip(*(arrays[f"chain_{field}"] for field in Chain._fields), strict=True)
        joint = [arrays[name] for name in _JOINT_AXES if name in arrays]
        return RunState(
            **{field: metadata[name] for field, name in _COUNTERS.items()},
            chains=tuple(Chain(*fields) for fields in chains),
            ladder=arrays["ladder"],
            linked=arrays["linked"],
            focus=arrays["focus"],
            partners=arrays.get("partners", np.empty((len(problem.nodes), 0), np.int64)),
            law=law,
            graphs=(arrays["graphs"],),
            jumps=(arrays["jumps"],),
            trace=Trace(*(arrays[f"trace_{field}"] for field in Trace._fields)),
            joint=tuple(JointState(*fields) for fields in zip(*joint, strict=True)),
        )

    def save(self, problem: Problem, state: RunState) -> None:
        """Replace the file with `state`, atomically. If that fails, warn once and go on."""
        import xarray as xr

        state = state.joined()
        arrays: dict[str, Any] = {
            **{
                f"chain_{field}": np.stack([getattr(chain, field) for chain in state.chains])
                for field in Chain._fields
            },
            **{f"trace_{field}": array for field, array in state.trace._asdict().items()},
            "ladder": state.ladder,
            "linked": state.linked,
            "focus": state.focus,
            "partners": state.partners,
            "lattice_nodes": state.law.ranked.nodes,
            "sets": state.law.lattice.sets,
            "graphs": state.graphs[0],
            "jumps": state.jumps[0],
        }
        arrays |= dict(
            zip(_JOINT_AXES, map(np.stack, zip(*state.joint, strict=True)), strict=False)
        )
        for name in arrays.keys() & _GRAPHS:
            arrays[name] = problem.kept.astype(np.int32)[arrays[name]]
        metadata = {name: getattr(state, field) for field, name in _COUNTERS.items()}
        metadata |= {"fingerprint": self._fingerprint, "options": problem.options.plain()}
        metadata["aimed"] = state.partners.size > 0
        metadata |= {"move_names": MOVES, "default_moves": problem.options.has_default_moves}
        axes = _axes(problem, metadata)
        group = xr.Dataset({name: (axes[name], arrays[name]) for name in axes})
        try:
            write_netcdf(self.path, Stored("checkpoint", metadata, {"run": group}))
            self.exists = True
        except InputError as error:
            if not self._warned:
                self._warned = True
                warnings.warn(f"{error} The run goes on, and will try again.", stacklevel=1)


def _axes(problem: Problem, metadata: dict[str, Any]) -> dict[str, tuple[str, ...]]:
    """Name the arrays that a run has, with their axes."""
    axes = _AXES | _JOINT_AXES if problem.blanks else _AXES
    axes = axes | {"partners": ("node", "partner")} if metadata["aimed"] else axes
    return axes | _LAW_AXES if metadata["tries"] else axes


@contextmanager
def open_checkpoint(path: PathLike | None, options: Options) -> Iterator[Checkpoint | None]:
    """Yield the checkpoint, if one is wanted, and keep other runs from it meanwhile."""
    if path is None:
        yield None
        return
    with reserved(path):
        yield Checkpoint(path, options)
