"""What every search takes and returns."""

from typing import TypeAlias

import numpy as np

from mcmcdag.cache.build import score_cache
from mcmcdag.cache.cache import ScoreCache
from mcmcdag.cache.limits import count_plain_variables
from mcmcdag.cache.pruning import find_cores
from mcmcdag.cache.ranking import Ranking, rank_families
from mcmcdag.data.cases import CaseOptions
from mcmcdag.data.prepare import named_frame, prepare_dataset
from mcmcdag.data.read import TableLike
from mcmcdag.errors import InputError
from mcmcdag.graph.dag import DAG

CacheOrTable: TypeAlias = ScoreCache | TableLike


class ScoredDAG(DAG):
    """The DAG that a search found. It equals, and hashes as, the plain `DAG`.

    Attributes
    ----------
    score : float
        Score plus log prior.
    gap : float
        The most by which another DAG could beat `score`: infinite for a heuristic search.
    proven : bool
        No DAG that the cache allows is better.
    note : str or None
        What was done about the table's blanks, if it has any.
    """

    def __init__(self, cache: ScoreCache, rows: np.ndarray, gap: float = np.inf) -> None:
        super().__init__(cache.dag_of(rows).edges, cache.nodes)
        self.score = float(cache.log_weights[rows].sum())
        self.gap = float(gap)
        self.proven = self.gap == 0
        self.note = cache.record.blanks_note

    def __repr__(self) -> str:
        status = "proven optimal" if self.proven else "not proven optimal"
        if 0 < self.gap < np.inf:
            status += f", gap {self.gap:.3g}"
        heading = f"DAG({self.to_string()}, score {self.score:.2f}, {status})"
        return f"{heading}\n{self.note}" if self.note else heading


def as_cache(source: CacheOrTable) -> ScoreCache:
    """Return a cache as it is, or score a table with the defaults."""
    return source if isinstance(source, ScoreCache) else score_cache(source)


def as_small_cache(source: CacheOrTable, most_nodes: int, remedy: str) -> ScoreCache:
    """Do as `as_cache`, but refuse more than `most_nodes` before any scoring."""
    if isinstance(source, ScoreCache):
        count = len(source.nodes)
    else:
        source = named_frame(source)
        if (count := len(source.columns)) > most_nodes:
            # Some of the columns may not be variables, which only a close call needs to know.
            count = count_plain_variables(source, source.columns)
            if count <= 2 * most_nodes + 10:
                count = len(prepare_dataset(source, cases=CaseOptions(default_score=True)).names)
    if count > most_nodes:
        raise InputError(f"There are {count} nodes, past the limit of {most_nodes}. {remedy}")
    return as_cache(source)


def undominated(cache: ScoreCache, cores: np.ndarray | None = None) -> Ranking:
    """Drop each family that does no better than a subset of itself, given any `cores` known."""
    if cores is None:
        cores = find_cores(cache.families, cache.index, cache.log_weights)
    rows = np.flatnonzero(cores == np.arange(len(cores)))
    return rank_families(cache.families, cache.log_weights, rows)
