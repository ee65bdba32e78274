"""The options of `sample` that decide its draws, checked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mcmcdag.errors import InputError, check_choice, check_count, check_positive
from mcmcdag.graph.dag import DAG
from mcmcdag.mcmc.chain import MOVES

DEFAULT_MOVES = {
    "mc3": 0.15,
    "rev": 0.2,
    "mbr": 0.05,
    "block": 0.3,
    "reorder": 0.1,
    "covered": 0.1,
    "lattice": 0.1,
}
_STARTS = ("random", "empty", "hill_climb")
_MOST_CHAINS = 1000
_MOST_RUNGS = 100
_MOST_STEPS = 2**60
_MOST_DRAW_BYTES = 2**31


@dataclass(frozen=True)
class Options:
    """See `sample`. None stands for automatic, and `moves` sums to one."""

    seed: int | None
    chains: int
    draws: int | None
    thin: int | None
    burn_in: int | None
    precision: float
    moves: dict[str, float]
    temperatures: int | None
    heating: float
    heating_steps: int | None
    start: str | DAG

    @classmethod
    def checked(cls, **given: Any) -> "Options":
        """Check each option, and how they fit together."""

        def count(option: str, minimum: int, maximum: float = _MOST_STEPS) -> Any:
            if given[option] is not None and check_count(option, given[option], minimum) > maximum:
                raise InputError(f"{option} may be at most {maximum:,}, not {given[option]:,}.")
            return None if given[option] is None else int(given[option])

        start, automatic = given["start"], given["temperatures"] == "auto"
        options = cls(
            seed=count("seed", 0, math.inf),
            chains=count("chains", 1, _MOST_CHAINS) or check_count("chains", None, 1),
            draws=count("draws", 1),
            thin=count("thin", 1),
            burn_in=count("burn_in", 0),
            precision=check_positive("precision", given["precision"], 0.5),
            moves=_shares(DEFAULT_MOVES if given["moves"] is None else given["moves"]),
            temperatures=None if automatic else count("temperatures", 1, _MOST_RUNGS),
            heating=check_positive("heating", given["heating"], 100),
            heating_steps=count("heating_steps", 0),
            start=start if isinstance(start, DAG) else check_choice("start", start, _STARTS),
        )
        if (options.draws or 1) * (options.thin or 1) > _MOST_STEPS:
            raise InputError("draws times thin is more steps than can be counted. Lower either.")
        return options

    @property
    def redraws_freely(self) -> bool:
        """Whether some move can give a node any parent set in one step."""
        return "block" in self.moves or "reorder" in self.moves

    @property
    def has_default_moves(self) -> bool:
        """Whether the moves are in their usual shares."""
        return self.moves == _shares(DEFAULT_MOVES)

    def check_memory(self, nodes: int) -> None:
        """Refuse a number of draws that is too large to hold."""
        size = 4 * nodes * self.chains * (self.draws or 0)
        if size > _MOST_DRAW_BYTES:
            raise InputError(
                f"{self.chains} chains of {self.draws:,} draws of {nodes} nodes would take "
                f"{size / 2**30:,.1f} GB, past the limit of 2 GB. Lower draws and raise thin."
            )

    def plain(self) -> dict[str, Any]:
        """Return the options as values that JSON can carry."""
        start = self.start.to_string() if isinstance(self.start, DAG) else self.start
        return vars(self) | {"start": start}


def _shares(weights: Any) -> dict[str, float]:
    if not isinstance(weights, Mapping):
        raise InputError(f"moves must map names to weights, like {DEFAULT_MOVES}, not {weights!r}.")
    used = {
        check_choice("move", name, MOVES): 0.0
        if weight == 0
        else check_positive(f"The weight of the move {name!r}", weight)
        for name, weight in weights.items()
    }
    if not (used.get("mc3") or used.get("block") or used.get("reorder")):
        raise InputError(
            "moves must give some weight to 'mc3', 'block' or 'reorder': "
            "the others cannot reach every DAG."
        )
    # The built-in sum rounds differently from Python 3.12 on, and a checkpoint compares shares.
    total = math.fsum(used.values())
    return {name: used[name] / total for name in MOVES if used.get(name)}
