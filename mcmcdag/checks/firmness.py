"""The result of `stability`: which links and arrows hold when the analysis is varied."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from mcmcdag.checks.claims import FIRM, FRAGILE, OPEN, PROBABLE, link_claims
from mcmcdag.errors import InputError
from mcmcdag.formats.files import PathLike
from mcmcdag.formats.netcdf import Group, Stored, write_netcdf
from mcmcdag.network.tabular import Tabular
from mcmcdag.posterior.posterior import Posterior

# A finding is firm if its mean probability over the halves, and its lowest under the nearby models,
# are above these. Hidden causes mislead about directions more than about links.
IN_HALVES, IN_MODELS = {"link": 0.7, "direction": 0.875}, 0.7
_SHOWN, _STANDARD_ERRORS = 0.5, 2.5


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Tabular):
    """Which findings of a run hold in halves of its rows, and under nearby models.

    Attributes
    ----------
    table : pandas.DataFrame
        A row a link. `a`, `b`, `probability` and `forward` are those of `link_table`.
        `link_halves` and `arrow_halves` are the mean probabilities, over the halves, of the link
        and of ``a -> b``. `link_models` and `arrow_models` are the lowest under a nearby model.
        `link` is "firm", "fragile" (probable in the run, but not in the reruns), "uncertain" or
        "imposed". `direction` is "firm", "fragile", "open" or "imposed".
    halves : int
        How many halves were tried.
    unit : str
        What was halved: "rows", "cases" or "groups".
    models : tuple of str
        The nearby models.
    seed : int
    caution : str or None
        Why the run or the reruns are not to be trusted, if they are not.
    """

    table: pd.DataFrame
    halves: int
    unit: str
    models: tuple[str, ...]
    seed: int
    caution: str | None
    _run: str

    @cached_property
    def firm_links(self) -> list[tuple[str, str]]:
        """The pairs whose link holds, in either direction. Retained edges are not findings."""
        return self._pairs("link", FIRM)

    @cached_property
    def firm_arrows(self) -> list[tuple[str, str]]:
        """The (parent, child) whose direction holds too. Imposed directions are not findings."""
        return self._pairs("direction", FIRM)

    @property
    def verdict(self) -> str:
        """The result in a sentence."""
        parts = []
        for column in ("link", "direction"):
            firm, fragile = (len(self._pairs(column, claim)) for claim in (FIRM, FRAGILE))
            probable = f"{firm} of {firm + fragile} probable {column}s"
            parts.append(probable if firm + fragile else f"no {column} (none was probable)")
        return (
            f"Firm in {self.halves} halves of the {self.unit} and under nearby models: "
            f"{', and '.join(parts)}."
        )

    def to_frame(self) -> pd.DataFrame:
        """Return a copy of `table`."""
        return self.table.copy()

    def save(self, path: PathLike) -> None:
        """Write a netCDF file that `load` opens."""
        numbers = self.table.select_dtypes("number")
        metadata = {name: value for name, value in vars(self).items() if name in _SAVED}
        metadata["columns"] = list(self.table.columns)
        metadata["words"] = self.table.drop(columns=numbers.columns).to_dict("list")
        group = Group({name: (("pair",), column.to_numpy()) for name, column in numbers.items()})
        write_netcdf(path, Stored("stability", metadata, {"links": group}))

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        """Restore a result from the contents of a file that `save` wrote."""
        saved = stored.metadata
        numbers = {name: each.to_numpy() for name, each in stored.groups["links"].items()}
        table = pd.DataFrame(saved["words"] | numbers)[saved["columns"]]
        settings = {name: saved[name] for name in _SAVED}
        settings["models"] = tuple(saved["models"])
        return cls(table, **settings)

    def _pairs(self, column: str, claim: str) -> list[tuple[str, str]]:
        rows = self.table[self.table[column] == claim]
        return list(zip(rows["a"], rows["b"], strict=True))

    def _title(self) -> str:
        return "\n".join(filter(None, [self.verdict, self.caution]))

    def _shown(self) -> pd.DataFrame:
        return self.table[self.table["probability"] >= _SHOWN].round(2)


_SAVED = ("halves", "unit", "models", "seed", "caution", "_run")


def judge(post: Posterior, halves: np.ndarray, models: np.ndarray) -> pd.DataFrame:
    """Return `Stability.table`. The arrays are rerun by direction (as in the run first) by link."""
    claims = link_claims(post)
    table = claims[["a", "b", "probability", "forward"]].assign(
        link_halves=halves.sum(axis=1).mean(axis=0).clip(max=1),
        link_models=models.sum(axis=1).min(axis=0).clip(max=1),
        arrow_halves=halves[:, 0].mean(axis=0),
        arrow_models=models[:, 0].min(axis=0),
    )
    for claim, figure in (("link", "link"), ("direction", "arrow")):
        holds = table[f"{figure}_halves"].gt(IN_HALVES[claim]) & table[f"{figure}_models"].gt(
            IN_MODELS
        )
        probable = claims[claim] == PROBABLE
        table[claim] = np.select([probable & holds, probable], [FIRM, FRAGILE], claims[claim])
    return table


def is_settled(claims: pd.DataFrame, halves: np.ndarray, models: np.ndarray) -> bool:
    """Say whether further halves would hardly change a verdict. The arrays are as in `judge`."""
    count = len(halves)
    for claim, edges in (("link", slice(2)), ("direction", slice(1))):
        judged = (claims[claim] == PROBABLE) & (
            models[:, edges].sum(axis=1).min(axis=0) > IN_MODELS
        )
        found = halves[:, edges].sum(axis=1)[:, judged]
        # Halves that all agree so far must allow for one that does not.
        errors = np.sqrt((found.var(axis=0) + 1 / count) / count)
        if (abs(found.mean(axis=0) - IN_HALVES[claim]) < _STANDARD_ERRORS * errors).any():
            return False
    return True


def run_digest(post: Posterior) -> str:
    """Identify a run by its nodes and its edge probabilities."""
    digest = hashlib.sha256(json.dumps(post.nodes).encode())
    digest.update(post.edge_probabilities().to_numpy().tobytes())
    return digest.hexdigest()


def claims_of(post: Posterior, stability: Stability | None) -> pd.DataFrame:
    """Return `link_claims`, with the words and the figures of any `stability` of this run."""
    claims = link_claims(post)
    if stability is None:
        if not post.converged:  # Chains that are stuck are surest of directions.
            claims["direction"] = claims["direction"].replace(PROBABLE, OPEN)
        return claims
    if not isinstance(stability, Stability):
        raise InputError(
            f"stability takes the result of stability(), not a {type(stability).__name__}."
        )
    if stability._run != run_digest(post):
        raise InputError(
            "This stability is of another run. Call stability(post, data) on this one."
        )
    return claims.assign(**dict(stability.table.items()))
