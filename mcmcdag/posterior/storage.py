"""A run as groups of labelled arrays, for netCDF files and for arviz."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mcmcdag.cache.families import Families
from mcmcdag.cache.record import CacheRecord
from mcmcdag.errors import InputError
from mcmcdag.formats.netcdf import Group, Stored, Variable
from mcmcdag.posterior.edges import SeenEdges, indicators
from mcmcdag.posterior.graphs import family_sizes, sum_over_nodes
from mcmcdag.posterior.record import Draws, Run, Verdict

if TYPE_CHECKING:
    import xarray as xr

KIND = "posterior"
_MOST_INDICATORS = 1000
_RUN_DIMENSIONS = {
    "proposed": ("chain", "move"),
    "accepted": ("chain", "move"),
    "jumps": ("chain", "draw"),
    "warmup_steps": ("noted",),
    "warmup_powers": ("noted",),
    "warmup_scores": ("chain", "noted"),
    "warmup_jumps": ("chain", "noted"),
    "ladder": ("rung",),
    "swap_rates": ("chain", "rung_pair"),
    "optimum": ("node",),
}


def posterior_group(draws: Draws, edges: SeenEdges, caution: str | None) -> xr.Dataset:
    """Return `posterior_arrays` for arviz."""
    import xarray as xr

    variables, attributes = posterior_arrays(draws, edges, caution)
    return xr.Dataset(variables, attrs=attributes)


def posterior_arrays(draws: Draws, edges: SeenEdges, caution: str | None) -> Group:
    """Return the score, the number of edges, and an indicator for each edge that varies."""
    chains, length, _ = draws.choices.shape
    variables: dict[str, Variable] = {
        "chain": (("chain",), np.arange(chains)),
        "draw": (("draw",), np.arange(length)),
        "score": (("chain", "draw"), sum_over_nodes(draws, draws.log_weights)),
        "edge_count": (("chain", "draw"), sum_over_nodes(draws, family_sizes(draws))),
    }
    attributes = {"inference_library": "mcmcdag"} | ({"caution": caution} if caution else {})
    if len(chosen := edges.least_certain(_MOST_INDICATORS)):
        names = np.array(draws.nodes, object)
        parents, children = names[edges.parents[chosen]], names[edges.children[chosen]]
        present = np.moveaxis(indicators(draws, edges, chosen), 0, -1)
        variables["edge"] = ("edge",), parents + " -> " + children
        variables["present"] = ("chain", "draw", "edge"), present
    return Group(variables, attributes)


def graphs_group(draws: Draws) -> Group:
    """Lay out every draw."""
    return Group(
        {
            "node": (("node",), np.array(draws.nodes, object)),
            "choices": (("chain", "draw", "node"), draws.choices),
            "offsets": (("boundary",), draws.families.offsets),
            "parents": (("family", "slot"), draws.families.parents),
            "log_weights": (("family",), draws.log_weights),
        }
    )


def read_graphs(group: xr.Dataset) -> Draws:
    """Undo `graphs_group`."""
    nodes = tuple(group["node"].values.tolist())
    families = Families(group["offsets"].values, group["parents"].values)
    return Draws(nodes, families, group["log_weights"].values, group["choices"].values)


def to_stored(draws: Draws, run: Run, verdict: Verdict, posterior: Group | xr.Dataset) -> Stored:
    """Lay out a run for saving. The `posterior` group is for other programs to read."""
    history = {name: (dims, getattr(run, name)) for name, dims in _RUN_DIMENSIONS.items()}
    metadata = {
        "settings": run.settings,
        "description": run.cache.to_dict(),
        "optimum_proven": bool(run.optimum_proven),
        "converged": bool(verdict.converged),
        "message": verdict.message,
        "doubtful": verdict.doubtful,
    }
    groups = {
        "posterior": posterior,
        "graphs": graphs_group(draws),
        "run": Group(history).assign(move=(("move",), np.array(run.move_names, object))),
    }
    return Stored(KIND, metadata, groups)


def from_stored(stored: Stored) -> tuple[Draws, Run, Verdict]:
    """Undo `to_stored`."""
    if stored.kind != KIND:
        raise InputError(f"This file holds a {stored.kind}, not a posterior.")
    try:
        saved, graphs, history = stored.metadata, stored.groups["graphs"], stored.groups["run"]
        draws = read_graphs(graphs)
        run = Run(
            settings=saved["settings"],
            cache=CacheRecord.from_dict(saved["description"]),
            move_names=tuple(history["move"].values.tolist()),
            optimum_proven=saved["optimum_proven"],
            **{name: history[name].values for name in _RUN_DIMENSIONS},
        )
        doubtful = tuple((parent, child) for parent, child in saved["doubtful"])
        verdict = Verdict(saved["converged"], saved["message"], doubtful)
    except KeyError as error:
        raise InputError(f"This saved posterior is incomplete: it lacks {error}.") from error
    if not (_in_range(draws) and _as_recorded(stored, draws, run, verdict)):
        raise InputError(
            "This saved posterior was altered or damaged: its parts do not fit together."
        )
    return draws, run, verdict


def _as_recorded(stored: Stored, draws: Draws, run: Run, verdict: Verdict) -> bool:
    """Compare what a file states twice: the size of the run, its scores and its verdict."""
    sizes = {(each.sizes.get("chain"), each.sizes.get("draw")) for each in stored.groups.values()}
    chains, length, _ = draws.choices.shape
    if sizes != {(run.settings.get("chains", chains), run.settings.get("draws", length))}:
        return False
    scores = stored.groups["posterior"].get("score") if "posterior" in stored.groups else None
    if scores is not None and not np.allclose(scores, sum_over_nodes(draws, draws.log_weights)):
        return False
    return not (verdict.converged and verdict.message.startswith("NOT"))


def _in_range(draws: Draws) -> bool:
    offsets, parents = draws.families
    return bool(
        draws.choices.size
        and len(offsets) - 1 == len(draws.nodes) == draws.choices.shape[2]
        and len(parents) == len(draws.log_weights)
        and offsets[-1] == len(parents)
        and parents.max() < len(draws.nodes)
        and (draws.choices.max(axis=(0, 1)) < np.diff(offsets)).all()
    )
