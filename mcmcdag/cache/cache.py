"""The score cache: the one statement of the posterior that samplers and searches share."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.cache import priors
from mcmcdag.cache.families import Families, FamilyIndex, find_family, index_families
from mcmcdag.cache.imported import (
    check_acyclic,
    checked_families,
    frame_families,
    imported_record,
)
from mcmcdag.cache.record import CacheRecord
from mcmcdag.data.audit import Audit
from mcmcdag.data.dataset import Dataset
from mcmcdag.errors import InputError, unknown_name
from mcmcdag.formats.files import PathLike, as_path
from mcmcdag.formats.jkl import ScoreFile, read_jkl, write_jkl
from mcmcdag.formats.netcdf import Stored, write_netcdf
from mcmcdag.graph.constraints import Constraints
from mcmcdag.graph.dag import DAG
from mcmcdag.graph.names import as_names


@dataclass(frozen=True, eq=False, repr=False)
class ScoreCache:
    """Every allowed family with its score, and the prior over graphs.

    Make one with `score_cache`, `ScoreCache.from_frame` or `load`. It never changes.

    Attributes
    ----------
    nodes : tuple of str
        The variables.
    families : Families
        The parent sets that satisfy every constraint.
    scores : numpy.ndarray
        The natural-log score of each family, without the prior. All are finite.
    prior : str or EdgePrior
        The prior over graphs.
    dataset : Dataset or None
        The rows that were scored. A saved cache does not hold them.
    """

    nodes: tuple[str, ...]
    families: Families
    scores: np.ndarray
    prior: priors.Prior
    _record: CacheRecord
    dataset: Dataset | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        record = self.record
        heading = (
            f"ScoreCache: {len(self):,} families of {len(self.nodes)} nodes, "
            f"{record.model.score if record.model else 'imported'} scores, {record.prior} prior"
        )
        return "\n".join(filter(None, [heading, record.candidates_note]))

    @property
    def record(self) -> CacheRecord:
        """How the cache was made: its model, constraints and audit."""
        return replace(self._record, prior=priors.prior_name(self.prior), families=len(self))

    @property
    def audit(self) -> Audit | None:
        """What was done with each column, and the rows used. None for imported scores."""
        return self._record.audit

    @property
    def description(self) -> dict[str, Any]:
        """The settings and the audit, as plain JSON values. What is not known is None."""
        return self.record.to_dict()

    @cached_property
    def log_weights(self) -> np.ndarray:
        """Score plus log prior of each family."""
        return self.scores + priors.log_priors(self.prior, self.nodes, self.families)

    @cached_property
    def index(self) -> FamilyIndex:
        """The hash tables that find a family's row."""
        return index_families(self.families)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the nodes, the families and their log weights."""
        digest = hashlib.sha256(json.dumps(self.nodes).encode())
        for array in (*self.families, self.log_weights):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def local_score(self, node: Any, parents: Any = ()) -> float:
        """Return the score of `node` with these parents, without the prior."""
        return float(self.scores[self._row(str(node), as_names(parents))])

    def score(self, dag: DAG) -> float:
        """Return the score of a graph, without the prior."""
        return float(self.scores[self.rows_of(dag)].sum())

    def log_prior(self, dag: DAG) -> float:
        """Return the log prior of a graph, which is not normalised."""
        chosen = self.families.select(self.rows_of(dag))
        return float(priors.log_priors(self.prior, self.nodes, chosen).sum())

    def rows_of(self, dag: DAG) -> np.ndarray:
        """Return the row of each node's family in `dag`, or say why it has none."""
        if not isinstance(dag, DAG):
            raise InputError(
                f"Expected a DAG, not {type(dag).__name__}. Build one with DAG(edges, nodes=...) "
                "or DAG.from_string."
            )
        named = set(dag.nodes)
        for node in dag.nodes:
            self._place(node)
        for node in self.nodes:
            if node not in named:
                raise InputError(
                    f"The DAG lacks the node {node!r}. Build it with nodes=cache.nodes."
                )
        return np.array([self._row(node, dag.parents(node)) for node in self.nodes], np.int64)

    def dag_of(self, rows: np.ndarray) -> DAG:
        """Return the graph with one row a node, which the caller knows to be acyclic."""
        return DAG.from_positions(self.nodes, self.families.parents[rows])

    def with_prior(self, prior: priors.Prior) -> "ScoreCache":
        """Return the same scores under "koivisto", "uniform" or an `EdgePrior`."""
        return replace(self, prior=priors.check_prior(prior, self.nodes, self.audit))

    def limited(self, max_parents: Any) -> "ScoreCache":
        """Return the cache under a lower parent limit: a number, or one for some nodes."""
        constraints = self._record.constraints
        before = constraints.limits or dict.fromkeys(self.nodes, len(self.nodes) - 1)
        if hasattr(max_parents, "items"):
            max_parents = before | {str(node): limit for node, limit in max_parents.items()}
        rules = Constraints.parse(max_parents, retain=constraints.retain).resolve(self.nodes)
        limits = np.minimum(rules.limits, [before[node] for node in self.nodes])
        sizes = (self.families.parents >= 0).sum(axis=1)
        rows = np.flatnonzero(sizes <= limits[self.families.children])
        offsets, parents = self.families.select(rows)
        families = Families(offsets, parents[:, : sizes[rows].max(initial=1)].copy())
        check_acyclic(self.nodes, families, "Raise max_parents.")
        record = replace(self._record, constraints=constraints.with_limits(self.nodes, limits))
        return replace(self, families=families, scores=self.scores[rows], _record=record)

    def to_frame(self) -> pd.DataFrame:
        """Return one row a family: `node`, `parents` (a tuple) and `score` (without the prior)."""
        names = np.array(self.nodes, object)
        sizes = (self.families.parents >= 0).sum(axis=1).tolist()
        named = names[self.families.parents].tolist()
        parents = [tuple(row[:size]) for row, size in zip(named, sizes, strict=True)]
        nodes = names[self.families.children]
        return pd.DataFrame({"node": nodes, "parents": parents, "score": self.scores})

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, *, prior: priors.Prior = "koivisto") -> "ScoreCache":
        """Take scores computed elsewhere. A family that is not listed is impossible.

        Parameters
        ----------
        frame : pandas.DataFrame
            Columns `node`, `parents` and `score`: natural logs without a prior, higher being
            better. Parents are a tuple, a list or names joined by ":". Or abn's layout, from
            ``data.frame(children = x$children, x$node.defn, mlik = x$mlik)``.
        prior : str or EdgePrior
            The prior over graphs.
        """
        nodes, families, scores = frame_families(frame)
        prior = priors.check_prior(prior, nodes, None)
        return cls(nodes, families, scores, prior, imported_record(families))

    def save(self, path: PathLike) -> None:
        """Write the cache for `load`: as text if `path` ends in .jkl, and otherwise as netCDF.

        The .jkl format has numbered nodes and one score a family. It gets the scores without the
        prior; the names, the prior and the settings go beside it, under its name plus .json.
        """
        metadata = {"description": self.description, "prior": priors.prior_to_json(self.prior)}
        if as_path(path).suffix.lower() == ".jkl":
            body = self.families.children, self.families.parents, self.scores
            write_jkl(path, ScoreFile(self.nodes, *body, metadata))
            return
        import xarray as xr

        arrays = {
            "child": ("family", self.families.children.astype(np.int16)),
            "parents": (("family", "place"), self.families.parents),
            "score": ("family", self.scores),
        }
        group = xr.Dataset(arrays, {"node": np.array(self.nodes, object)})
        write_netcdf(path, Stored("score_cache", metadata, {"scores": group}))

    @classmethod
    def from_stored(cls, stored: Stored) -> "ScoreCache":
        """Rebuild a cache from a netCDF file's contents."""
        try:
            group = stored.groups["scores"]
            nodes, children, parents, scores = (
                group[name].to_numpy() for name in ("node", "child", "parents", "score")
            )
        except KeyError as error:
            raise InputError(f"The saved cache is damaged: it lacks {error}.") from error
        return cls._restore(
            ScoreFile(tuple(map(str, nodes)), children, parents, scores, stored.metadata)
        )

    @classmethod
    def from_jkl(cls, path: PathLike) -> "ScoreCache":
        """Read a .jkl file. Another program's scores get the uniform prior, which adds nothing."""
        return cls._restore(read_jkl(path))

    @classmethod
    def _restore(cls, saved: ScoreFile) -> "ScoreCache":
        nodes = saved.nodes
        families, scores = checked_families(nodes, saved.children, saved.parents, saved.scores)
        if saved.metadata is None:
            return cls(nodes, families, scores, "uniform", imported_record(families))
        try:
            record = CacheRecord.from_dict(saved.metadata["description"])
            prior = priors.prior_from_json(saved.metadata["prior"])
            return cls(nodes, families, scores, prior, record).with_prior(prior)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The saved cache's settings are damaged: {error}") from error

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {node: place for place, node in enumerate(self.nodes)}

    def _place(self, node: str) -> int:
        if node not in self._positions:
            raise unknown_name(node, self.nodes, "node")
        return self._positions[node]

    def _row(self, node: str, parents: tuple[str, ...]) -> int:
        key = np.bitwise_xor.reduce(self.index.node_keys[list(set(map(self._place, parents)))])
        row = find_family(self.index, self._place(node), key)
        if row < 0:
            raise InputError(
                f"The cache has no score for {node!r} with parents {list(parents)}: "
                + self._why_absent(node, parents)
            )
        return row

    def _why_absent(self, node: str, parents: tuple[str, ...]) -> str:
        record, given = self._record, self._record.constraints
        if node in parents:
            return "a node cannot be its own parent."
        for parent in parents:
            if objection := given.objection(parent, node):
                return f"{parent!r} -> {node!r} {objection}. Remove the edge, or the constraint."
        for parent, child in given.retain:
            if child == node and parent not in parents:
                return f"{parent!r} -> {node!r} is retained. Add the edge, or drop the constraint."
        limit = given.limits.get(node, len(parents))
        if len(parents) > limit:
            return f"its parent limit is {limit}. Raise max_parents."
        if record.model is None:
            return "the imported scores do not list that set."
        if record.candidates:
            return "that set is not among its candidates. Widen or name them with candidates=."
        return "its fit failed; see the audit."
