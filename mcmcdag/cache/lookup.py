"""Reading a list of scored families: by row, by node and parents, or by graph."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from mcmcdag.cache import priors
from mcmcdag.cache.families import (
    Families,
    FamilyIndex,
    find_family,
    index_families,
    stack_families,
)
from mcmcdag.cache.record import CacheRecord
from mcmcdag.data.audit import Audit
from mcmcdag.data.dataset import Dataset
from mcmcdag.errors import InputError, unknown_name
from mcmcdag.graph.constraints import ParentRules
from mcmcdag.graph.dag import DAG
from mcmcdag.graph.names import as_names
from mcmcdag.imputation.pooled_scores import scorer_for
from mcmcdag.models.scorer import Scorer


@dataclass(frozen=True, eq=False, repr=False)
class ScoreLookup:
    """The contents of a `ScoreCache`, which documents them, and all that only reads them."""

    nodes: tuple[str, ...]
    families: Families
    scores: np.ndarray
    prior: priors.Prior
    _record: CacheRecord
    dataset: Dataset | None = None
    negligible: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.scores)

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
        if self.negligible is not None:
            digest.update(self.negligible.data)
        return digest.hexdigest()

    def local_score(self, node: Any, parents: Any = ()) -> float:
        """Return the score of `node` with these parents, without the prior."""
        return float(self._family_scores({str(node): as_names(parents)})[0])

    def score(self, dag: DAG) -> float:
        """Return the score of a graph, without the prior."""
        return float(self._family_scores(self._parents_in(dag)).sum())

    def log_prior(self, dag: DAG) -> float:
        """Return the log prior of a graph, which is not normalised."""
        sets = [self._allowed_set(*family) for family in self._parents_in(dag).items()]
        return float(priors.log_priors(self.prior, self.nodes, stack_families(sets)).sum())

    def rows_of(self, dag: DAG) -> np.ndarray:
        """Return the row of each node's family in `dag`, or say why it has none."""
        return np.array([self._row(*family) for family in self._parents_in(dag).items()], np.int64)

    def dag_of(self, rows: np.ndarray) -> DAG:
        """Return the graph with one row a node, which the caller knows to be acyclic."""
        return DAG.from_positions(self.nodes, self.families.parents[rows])

    @property
    def scores_on_demand(self) -> bool:
        """Whether allowed parent sets are missing that can still be scored."""
        return self._record.grown and self.dataset is not None

    def select(self, rows: np.ndarray) -> Self:
        """Keep only the families at `rows`, which must ascend."""
        negligible = None if self.negligible is None else self.negligible[rows]
        families = self.families.select(rows)
        return replace(self, families=families, scores=self.scores[rows], negligible=negligible)

    def to_frame(self) -> pd.DataFrame:
        """Return one row a family: `node`, `parents` (a tuple) and `score` (without the prior)."""
        names = np.array(self.nodes, object)
        sizes = (self.families.parents >= 0).sum(axis=1).tolist()
        named = names[self.families.parents].tolist()
        parents = [tuple(row[:size]) for row, size in zip(named, sizes, strict=True)]
        nodes = names[self.families.children]
        return pd.DataFrame({"node": nodes, "parents": parents, "score": self.scores})

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {node: place for place, node in enumerate(self.nodes)}

    def _place(self, node: str) -> int:
        if node not in self._positions:
            raise unknown_name(node, self.nodes, "node")
        return self._positions[node]

    @cached_property
    def _rules(self) -> ParentRules:
        return self._record.constraints.resolve(self.nodes)

    @cached_property
    def _scorer(self) -> Scorer:
        if (model := self._record.model) is None or self.dataset is None:
            raise InputError("Saved or imported scores have no table behind them. Score the table.")
        return scorer_for(self.dataset, model)

    def _parents_in(self, dag: DAG) -> dict[str, tuple[str, ...]]:
        """Return each node's parents in a graph, which must have just these nodes."""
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
        return {node: dag.parents(node) for node in self.nodes}

    def _family_scores(self, parents: dict[str, tuple[str, ...]]) -> np.ndarray:
        """Look up each family's score, or compute it from the table if growth passed it over."""
        scores = []
        for node, own in parents.items():
            score = np.nan
            if self.scores_on_demand and self._find(node, own) < 0:
                score = self._scorer.score(self._place(node), self._allowed_set(node, own))[0]
            scores.append(score if np.isfinite(score) else self.scores[self._row(node, own)])
        return np.array(scores)

    def _allowed_set(self, node: str, parents: tuple[str, ...]) -> np.ndarray:
        """Return a parent set as one padded row, or say why the node cannot have it."""
        if not self._record.grown or self._record.constraints.family_objection(node, parents):
            self._row(node, parents)
        return np.array([[*sorted(set(map(self._place, parents))), -1]], np.int16)

    def _find(self, node: str, parents: tuple[str, ...]) -> int:
        key = np.bitwise_xor.reduce(self.index.node_keys[list(set(map(self._place, parents)))])
        return find_family(self.index, self._place(node), key)

    def _row(self, node: str, parents: tuple[str, ...]) -> int:
        if (row := self._find(node, parents)) < 0:
            raise InputError(
                f"The cache has no score for {node!r} with parents {list(parents)}: "
                + (self._record.constraints.family_objection(node, parents) or self._why_absent())
            )
        return row

    def _why_absent(self) -> str:
        record = self._record
        if record.model is None:
            return "the imported scores do not list that set."
        if record.grown and self.dataset is None:
            return (
                "that set was not kept, and a saved cache has no table to score it from. "
                "Score the table again, or save cache.including(dag)."
            )
        if record.candidates and not record.grown:
            return "that set is not among its candidates. Widen or name them with candidates=."
        return "its fit failed, or it is too large to fit; see the audit."
