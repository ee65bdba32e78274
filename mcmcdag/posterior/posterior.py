"""The result of a run."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mcmcdag.errors import InputError, check_count, check_positive, unknown_name
from mcmcdag.formats.files import PathLike
from mcmcdag.formats.netcdf import Stored, write_netcdf
from mcmcdag.graph.compare import compare
from mcmcdag.graph.dag import DAG
from mcmcdag.graph.names import Nodes, as_names
from mcmcdag.posterior import adjustment, figures, graphs, reweighting, storage
from mcmcdag.posterior.classes import Classes, classify
from mcmcdag.posterior.diagnostics import Diagnostics, autocorrelations
from mcmcdag.posterior.edges import (
    SeenEdges,
    consensus_dag,
    count_edges,
    diagnose_edges,
    link_frame,
)
from mcmcdag.posterior.estimates import Estimate, as_event, conditional, limit_to_sample
from mcmcdag.posterior.record import Draws, Run, Verdict
from mcmcdag.posterior.summary import Summary

if TYPE_CHECKING:
    import xarray as xr

_SCOPE = (
    '"Converged" vouches for the sampling, given the model. It does not show that the model suits '
    "the data, or that an arrow is a cause."
)


class Posterior:
    """Graphs drawn from the posterior, as `sample` returns them.

    Attributes
    ----------
    nodes : tuple of str
        The variables.
    converged : bool
        Whether the draws can be trusted. `verdict` says why.
    settings : dict
        The options of the run as they were settled, the seed among them.
    dags : sequence of DAG
        Every kept draw, one chain after another, each built when it is asked for.
    effective_size : float or None
        For the result of `reweighted`, how many independent draws are left.
    model, audit : ModelSpec, Audit
        How the rows were modelled, and what was done with the table. None for imported scores.
    intervened : tuple of str
        The nodes that were set by experiment.
    draws, run, verdict
        The records behind everything else.
    """

    def __init__(
        self, draws: Draws, run: Run, verdict: Verdict, edge_diagnostics: Diagnostics | None = None
    ) -> None:
        self.draws, self.run, self.verdict = draws, run, verdict
        if edge_diagnostics is not None:  # Those behind the verdict need no second computing.
            self._edge_diagnostics = edge_diagnostics
        self.nodes = draws.nodes
        self.converged = bool(verdict.converged)
        self.settings = run.settings
        self.dags = graphs.DagSequence(draws, graphs.flat_choices(draws))
        self.effective_size: float | None = run.settings.get("effective_size")
        self.model, self.audit = run.cache.model, run.cache.audit
        self.intervened = self.model.intervened if self.model else ()

    def __repr__(self) -> str:
        chains, length, nodes = self.draws.choices.shape
        state = "converged" if self.converged else "NOT converged"
        head = f"Posterior({nodes} nodes, {chains} x {length:,} draws, {state})"
        return "\n".join(filter(None, [head, self.held_back_note, self.heating_note]))

    @property
    def held_back(self) -> dict[str, str]:
        """The nodes whose parents are held back, by a limit or by size, with the reason.

        `converged` speaks of the sampling alone, and does not see this.
        """
        return figures.held_back(self.draws, self.run)

    @property
    def held_back_note(self) -> str | None:
        """`held_back` in words, or None if no node is."""
        return figures.held_back_note(self.held_back)

    @property
    def heating_note(self) -> str | None:
        """What a reader must know about flat heating, if there was any."""
        if self.effective_size is not None:
            return (
                f"Reweighted from heating {self.settings['reweighted_from']:g}: effective sample "
                f"size {self.effective_size:,.0f} of {len(self.dags):,} draws."
            )
        if self.settings["heating"] == 1:
            return None
        return (
            f"Flat heating at power {self.settings['heating']:g}: this is not the posterior. "
            "Correct it with reweighted()."
        )

    @property
    def caution(self) -> str | None:
        """A line to show beside any figure from this run, or None if none is needed."""
        notes = [None if self.converged else "Not converged.", self.heating_note]
        return " ".join(filter(None, notes)) or None

    @property
    def class_note(self) -> str | None:
        """What a reader of compelled edges must know, if constraints rule out some directions."""
        given = self.run.cache.constraints
        uneven = len({given.limits.get(node) for node in self.nodes}) > 1
        if uneven or given.ban or given.retain or given.tiers:
            return (
                "Equivalence ignores the constraints: a ban, a tier, a retained edge or a node's "
                "own parent limit can fix a direction that is not compelled."
            )
        return None

    @property
    def scores(self) -> np.ndarray:
        """Score plus log prior, chain by draw. Heating does not change it."""
        return self._scores.copy()

    @property
    def best(self) -> DAG:
        """The kept draw with the highest score plus log prior."""
        return self.dags[self._scores.argmax()]

    @property
    def optimum(self) -> DAG:
        """The best graph known, drawn or not. `run.optimum_proven` says whether it is exact."""
        return graphs.to_dag(self.draws, self.run.optimum)

    @property
    def optimum_score(self) -> float:
        """Score plus log prior of `optimum`."""
        return float(self.draws.log_weights[graphs.family_rows(self.draws, self.run.optimum)].sum())

    @cached_property
    def seen_edges(self) -> SeenEdges:
        """The edges that occur, as arrays, but for those inside one of the audit's `sets`."""
        return SeenEdges(*(part[self._shown] for part in self._counted_edges))

    @cached_property
    def _counted_edges(self) -> SeenEdges:
        return count_edges(self.draws)

    @cached_property
    def _shown(self) -> np.ndarray | slice:
        if self.audit is None or not self.audit.sets:
            return slice(None)
        edges = self._counted_edges
        return ~self.audit.inside_sets(self.nodes)[edges.parents, edges.children]

    @cached_property
    def _scores(self) -> np.ndarray:
        return graphs.sum_over_nodes(self.draws, self.draws.log_weights)

    @cached_property
    def _edge_diagnostics(self) -> Diagnostics:
        """The figures of every counted edge, as the verdict saw them."""
        edges, precision = self._counted_edges, self.settings["precision"]
        mcse, r_hat, ess = diagnose_edges(self.draws, edges, precision)
        if self.effective_size is not None:
            mcse, ess = limit_to_sample(mcse, ess, self.effective_size)
        return Diagnostics(mcse, r_hat, ess)

    @cached_property
    def _classes(self) -> Classes:
        return classify(self.draws, np.array([node in self.intervened for node in self.nodes]))

    def summary(self) -> Summary:
        """Return the verdict, the data audit, the diagnostics and the main links. Print it."""
        run, (chains, draws) = self.run, self._scores.shape
        state, message = "Converged" if self.converged else "NOT converged", self.verdict.message
        if not message.casefold().startswith(state.casefold()):
            message = f"{state}. {message}"
        scope = _SCOPE if self.converged else None
        return Summary(
            converged=self.converged,
            verdict="\n".join(filter(None, [message, self.heating_note])),
            notes=tuple(filter(None, [self.held_back_note, scope, run.cache.candidates_note])),
            held_back=self.held_back,
            at_parent_limit=figures.at_parent_limit(self.draws, run),
            audit=self.audit,
            settings=run.settings,
            target=run.cache.to_dict(),
            chains=chains,
            draws=draws,
            thin=run.settings["thin"],
            burn_in=run.settings["burn_in"],
            steps=draws * run.settings["thin"],
            score=figures.score_figures(self._scores, self.effective_size),
            optimum_score=self.optimum_score,
            optimum_proven=run.optimum_proven,
            autocorrelation=pd.Series(autocorrelations(self._scores, lags=10).mean(axis=0)),
            acceptance=float(run.accepted.sum() / max(run.proposed.sum(), 1)),
            moves=figures.move_table(run),
            edges=self.edge_table(),
            links=self.link_table(),
            class_note=self.class_note,
        )

    def edge_probabilities(self) -> pd.DataFrame:
        """Return the probability of each edge, with parents as rows."""
        names = list(self.nodes)
        return pd.DataFrame(self.seen_edges.matrix(len(names)), index=names, columns=names)

    def edge_table(self) -> pd.DataFrame:
        """Return every edge that was drawn, most probable first.

        The columns are parent, child, probability, mcse (its Monte Carlo standard error), r_hat
        and ess. The last three are NaN with fewer than 8 draws a chain.
        """
        edges, names = self.seen_edges, np.array(self.nodes, object)
        ends = {"parent": names[edges.parents], "child": names[edges.children]}
        figures = {
            name: each[self._shown] for name, each in self._edge_diagnostics._asdict().items()
        }
        return pd.DataFrame(ends | {"probability": edges.probabilities} | figures)

    def link_table(self) -> pd.DataFrame:
        """Return every pair that was ever joined, most probable first.

        `probability` is that of an edge either way between `a` and `b`. It is the sum of
        `forward` (a -> b, the likelier) and `backward`. `compelled_forward` and
        `compelled_backward` count only the draws in which every equivalent graph has that
        direction; in the others, the data alone cannot tell it. Equivalence ignores constraints,
        which may fix a direction all the same.
        """
        present = self.seen_edges.matrix(len(self.nodes))
        return link_frame(self.nodes, present, self._classes.compelled)

    def consensus(self, threshold: float = 0.5) -> DAG:
        """Return a DAG of the links whose two directions together reach `threshold`.

        Each takes its likelier direction. Where that would close a cycle, the least sure one is
        turned round, or left out if it was never drawn that way.
        """
        threshold = check_positive("threshold", threshold, 1) if threshold != 0 else 0
        return consensus_dag(self.nodes, self.seen_edges.matrix(len(self.nodes)), threshold)

    def top_dags(self, n: int = 10, *, by_class: bool = False) -> pd.DataFrame:
        """Return the `n` most frequent graphs.

        The columns are dag, frequency (its share of the draws), score (with the log prior),
        edges (their number) and hamming (the distance from the first). With `by_class`, a row is
        an equivalence class: dag is its best member drawn, and distances are between classes.
        """
        n = check_count("n", n, 1)
        labels = self._classes.labels if by_class else graphs.graph_labels(self.draws)
        places, shares = graphs.most_frequent(labels, self._scores.ravel())
        dags = [self.dags[place] for place in places[:n]]
        compared = [dag.cpdag(fixed=self.intervened) if by_class else dag for dag in dags]
        return pd.DataFrame(
            {
                "dag": pd.Series(dags, dtype=object),
                "frequency": shares[:n],
                "score": self._scores.ravel()[places[:n]],
                "edges": [len(dag.edges) for dag in dags],
                "hamming": [compare(each, compared[0]).hamming for each in compared],
            }
        )

    def edge(self, a: Hashable, b: Hashable) -> np.ndarray:
        """Say, chain by draw, whether there is an edge from `a` to `b`."""
        parent, child = self._pair(a, b)
        return graphs.has_parent(self.draws, child, parent)

    def adjacent(self, a: Hashable, b: Hashable) -> np.ndarray:
        """Say, chain by draw, whether an edge joins `a` and `b` in either direction."""
        return self.edge(a, b) | self.edge(b, a)

    def path(self, a: Hashable, b: Hashable) -> np.ndarray:
        """Say, chain by draw, whether a directed path leads from `a` to `b`."""
        return graphs.has_path(self.draws, *self._pair(a, b))

    def in_blanket(self, a: Hashable, b: Hashable) -> np.ndarray:
        """Say, chain by draw, whether `a` and `b` are in each other's Markov blanket."""
        return self.adjacent(a, b) | graphs.share_child(self.draws, *self._pair(a, b))

    def adjusts(self, cause: Hashable, outcome: Hashable, variables: Nodes = ()) -> np.ndarray:
        """Say, chain by draw, whether adjusting for `variables` identifies the total effect."""
        ends = self._pair(cause, outcome)
        members = [self._pair(end, v)[1] for v in as_names(variables) for end in (cause, outcome)]
        return adjustment.validity(self.draws, *ends, [members])[0]

    def adjustment_sets(self, cause: Hashable, outcome: Hashable, n: int = 10) -> pd.DataFrame:
        """Return up to `n` sets to adjust for, with the probability that each is valid.

        The columns are variables (a tuple), probability and mcse. The likeliest set comes first,
        and the smaller of two that tie. A set that is never valid is left out.
        """
        ends = self._pair(cause, outcome)
        sets = adjustment.promising_sets(self.draws, *ends, check_count("n", n, 1))
        estimates = map(self.probability, adjustment.validity(self.draws, *ends, sets))
        rows = [
            (tuple(self.nodes[v] for v in members), each.value, each.mcse)
            for members, each in zip(sets, estimates, strict=True)
            if each.value > 0
        ]
        rows.sort(key=lambda row: (-row[1], len(row[0])))
        return pd.DataFrame(rows, columns=["variables", "probability", "mcse"])

    def probability(self, event: np.ndarray, given: np.ndarray | None = None) -> Estimate:
        """Estimate the probability of an event, with its Monte Carlo error.

        Parameters
        ----------
        event, given : numpy.ndarray
            One truth value a draw: `edge`, `adjacent`, `path`, `in_blanket` or `adjusts`, combined
            with ``&``, ``|`` and ``~``. With `given`, only the draws in which it holds count.
        """
        shape = self._scores.shape
        condition = np.ones(shape, bool) if given is None else as_event("given", given, shape)
        value, mcse, r_hat, ess = conditional(as_event("event", event, shape), condition)
        if self.effective_size is not None or not condition.all():
            size = (self.effective_size or condition.size) * condition.mean()
            mcse, ess = limit_to_sample(mcse, ess, size)
        return Estimate(value, float(mcse), r_hat, float(ess), self.caution)

    def reweighted(self) -> Posterior:
        """Correct a flat-heated run by importance resampling. Any other is returned as it is.

        The result has its own verdict and errors, and `effective_size` says how many
        independent draws are left.
        """
        if self.settings["heating"] == 1:
            return self
        draws, run = reweighting.resample(self.draws, self.run, self._scores)
        unjudged = Posterior(draws, run, self.verdict)
        verdict = reweighting.judge(self.verdict, run, unjudged.edge_table())
        return Posterior(draws, run, verdict, unjudged._edge_diagnostics)

    def to_arviz(self) -> xr.DataTree:
        """Return the draws for arviz, in a `posterior` group.

        It has `score`, `edge_count`, and `present`: 0 or 1 for each edge that varies, or for the
        1,000 that vary most.
        """
        with warnings.catch_warnings(action="ignore"):  # Version 0.23 announces its successor.
            import arviz
        convert = getattr(arviz, "convert_to_datatree", None) or arviz.convert_to_inference_data
        return convert(storage.posterior_group(self.draws, self.seen_edges, self.caution))

    def save(self, path: PathLike) -> None:
        """Write everything to a netCDF file that `load`, xarray and arviz open."""
        group = storage.posterior_arrays(self.draws, self.seen_edges, self.caution)
        write_netcdf(path, storage.to_stored(self.draws, self.run, self.verdict, group))

    @classmethod
    def from_stored(cls, stored: Stored) -> Posterior:
        """Restore a result from the contents of a file that `save` wrote."""
        return cls(*storage.from_stored(stored))

    def _pair(self, a: Hashable, b: Hashable) -> tuple[int, int]:
        for name in (str(a), str(b)):
            if name not in self.nodes:
                raise unknown_name(name, self.nodes, "node")
        if str(a) == str(b):
            raise InputError(f"Name two different nodes, not {str(a)!r} twice.")
        return self.nodes.index(str(a)), self.nodes.index(str(b))
