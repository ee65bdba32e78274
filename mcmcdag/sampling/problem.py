"""A cache made ready for the chains: pruned, arranged, and measured for a ladder."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcmcdag.cache.cache import ScoreCache
from mcmcdag.cache.families import Families
from mcmcdag.cache.pruning import find_cores, prune
from mcmcdag.deadline import check_time
from mcmcdag.errors import InputError
from mcmcdag.graph.dag import DAG
from mcmcdag.mcmc.joint import JointTarget
from mcmcdag.mcmc.target import Target, build_target
from mcmcdag.posterior.record import Draws
from mcmcdag.sampling.blanks import joint_target
from mcmcdag.sampling.options import Options
from mcmcdag.search.common import undominated
from mcmcdag.search.hill_climb import hill_climb
from mcmcdag.search.optimum import best_known
from mcmcdag.search.starts import random_graph, sparsest_graph

_FINE_PRECISION = 0.005
# Pooled scores can be far off, so a set must be so many times as far behind to be dropped: by the
# first figure if that still leaves few families, and otherwise by the second.
_WIDE_MARGIN, _NARROW_MARGIN, _FEW_FAMILIES = 10, 2, 20_000


@dataclass(frozen=True, eq=False)
class Problem:
    """What stays fixed during a run. Graphs are rows of `families`, the sets left by pruning.

    Attributes
    ----------
    kept : numpy.ndarray
        The cache's row for each of `families`.
    log_weights : numpy.ndarray
        Score plus log prior, never heated.
    target, cooling_target : Target
        What the chains sample, and what they sample while the power rises.
    optimum, proven : numpy.ndarray, bool
        The best graph known, and whether it is exact.
    start : numpy.ndarray or None
        The graph that the user wants every chain to start from.
    pruning_bound : float
        The most posterior mass that pruning can have lost.
    score_range : float
        The most that one node's log weight varies, which bounds a barrier between modes.
    sweep : int
        The steps in which each node is offered about one new parent set.
    blanks : JointTarget or None
        What the chains need to draw the table's blanks too.
    imputations : numpy.ndarray or None
        The completions that they start from.
    """

    options: Options
    nodes: tuple[str, ...]
    families: Families
    kept: np.ndarray
    log_weights: np.ndarray
    target: Target
    cooling_target: Target
    optimum: np.ndarray
    proven: bool
    start: np.ndarray | None
    pruning_bound: float
    score_range: float
    sweep: int
    blanks: JointTarget | None
    imputations: np.ndarray | None

    @cached_property
    def sparsest(self) -> np.ndarray:
        """A graph with no edges but those that it must have."""
        return sparsest_graph(self.families, np.random.default_rng(0))

    def starting_graphs(self, rungs: int, generator: np.random.Generator) -> np.ndarray:
        """Return a graph for each rung of one chain. Hot rungs always start at random."""
        graphs = np.array([random_graph(self.families, generator) for _ in range(rungs)])
        if self.start is not None:
            graphs[0] = self.start
        elif self.options.start == "empty":
            graphs[0] = sparsest_graph(self.families, generator)
        return graphs

    def scores(self, graphs: np.ndarray) -> np.ndarray:
        """Return score plus log prior, chain by draw."""
        return np.array([self.log_weights[chain].sum(axis=1) for chain in graphs])

    def compact(self, graphs: np.ndarray) -> Draws:
        """Renumber graphs by the families that they or the optimum use."""
        used, numbers = self._renumbering(graphs)
        return Draws(
            self.nodes, self.families.select(used), self.log_weights[used], numbers[graphs]
        )

    def best_choices(self, graphs: np.ndarray) -> np.ndarray:
        """Return the best graph known, numbered as in `compact`."""
        scores, best = self.scores(graphs), self.optimum
        # On a large problem the chains can beat the search.
        if not self.proven and scores.max() > self.log_weights[best].sum():
            best = graphs[np.unravel_index(scores.argmax(), scores.shape)]
        return self._renumbering(graphs)[1][best]

    def _renumbering(self, graphs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the families in use, and each family's number among those of its node."""
        used = np.zeros(len(self.kept), bool)
        used[graphs] = used[self.optimum] = True
        rows = np.flatnonzero(used)
        offsets = np.searchsorted(rows, self.families.offsets)
        numbers = np.cumsum(used) - 1 - offsets[self.families.children]
        return rows, numbers.astype(np.min_scalar_type(np.diff(offsets).max()))


def prepare(cache: ScoreCache, options: Options) -> Problem:
    """Prune and arrange `cache` for a run with a settled seed."""
    nodes = len(cache.nodes)
    if nodes < 2:
        raise InputError("There is only one node, so there are no edges to sample.")
    options.check_memory(nodes)
    rows = np.arange(len(cache))
    # What is negligible at the usual power and precision may be needed at others.
    usual = options.redraws_freely and options.heating == 1 and options.precision >= _FINE_PRECISION
    if cache.negligible is not None and usual:
        rows = np.flatnonzero(~cache.negligible)
        cache = cache.select(rows)
    start = None
    if isinstance(options.start, DAG):
        start = cache.rows_of(options.start)
    elif options.start == "hill_climb":
        start = cache.rows_of(hill_climb(cache))

    _check_time_left(cache, 1.0)
    heated = options.heating * cache.log_weights
    cores = find_cores(cache.families, cache.index, heated)
    _check_time_left(cache, 0.8)
    optimum, proven = best_known(undominated(cache, cores), options.seed)
    _check_time_left(cache, 0.4)
    # With single-edge steps a chain may need a light set as a stepping stone, so all stay.
    bound = min(options.precision, 0.01) / 10 if options.redraws_freely else 0.0
    kept = _kept_rows(cache, heated, cores, bound)
    kept = np.union1d(kept, optimum if start is None else [optimum, start])
    families = cache.families.select(kept)
    cores, whole = np.searchsorted(kept, cores[kept]), np.arange(len(kept))
    # For the same reason, a ladder must then heat the light sets too.
    spare_penalties = options.redraws_freely or options.temperatures == 1
    target = cooling_target = build_target(
        families, heated[kept], cores if spare_penalties else whole
    )
    if options.heating_steps and spare_penalties:
        cooling_target = build_target(families, heated[kept], whole)

    firsts = families.offsets[:-1]
    spans = np.maximum.reduceat(target.gains, firsts) - np.minimum.reduceat(target.gains, firsts)
    # MC3 tries one of a node's possible parents, and these moves redraw about three nodes.
    redrawing = sum(options.moves.get(name, 0.0) for name in ("rev", "mbr", "block", "reorder"))
    sweep = max(round(nodes / (options.moves.get("mc3", 0.0) / nodes + 3 * redrawing)), 1)
    blanks = None
    if cache.augmentation:
        blanks = joint_target(cache.augmentation, families, cache.scores[kept], sweep)
    return Problem(
        options=options,
        nodes=cache.nodes,
        families=families,
        kept=rows[kept],
        log_weights=cache.log_weights[kept],
        target=target,
        cooling_target=cooling_target,
        optimum=np.searchsorted(kept, optimum),
        proven=bool(proven),
        start=None if start is None else np.searchsorted(kept, start),
        pruning_bound=bound,
        score_range=max(float(spans.max()), 1.0),
        sweep=sweep,
        blanks=blanks,
        imputations=cache.augmentation.imputations if cache.augmentation else None,
    )


def _kept_rows(
    cache: ScoreCache, weights: np.ndarray, cores: np.ndarray, bound: float
) -> np.ndarray:
    if not cache.augmentation:
        return prune(cache.families, weights, cores, bound)
    kept = prune(cache.families, weights / _WIDE_MARGIN, cores, bound)
    if len(kept) <= _FEW_FAMILIES:
        return kept
    return prune(cache.families, weights / _NARROW_MARGIN, cores, bound)


def _check_time_left(cache: ScoreCache, share: float) -> None:
    """Refuse to go on if `share` of the preparation is long, and will not fit in the time limit."""
    seconds = share * len(cache) * 2e-6
    if seconds > 0.25:
        check_time("Preparing the chains", seconds)
