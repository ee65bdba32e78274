"""From a graph, or a posterior over graphs, and a table to a network."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.audit import Audit, listed
from mcmcdag.data.dataset import Table
from mcmcdag.data.prepare import named_frame, prepare_table
from mcmcdag.errors import ConvergenceWarning, InputError, check_count, check_positive
from mcmcdag.graph.dag import DAG
from mcmcdag.network.averaged import AveragedNetwork
from mcmcdag.network.inference.contraction import check_size
from mcmcdag.network.model import Data
from mcmcdag.network.networks import BayesianNetwork
from mcmcdag.network.regression_fitter import RegressionFitter
from mcmcdag.network.table_fitter import TableFitter
from mcmcdag.posterior.graphs import family_rows, flat_choices, graph_labels
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.posterior.record import Draws


def fit(
    dag: DAG | Posterior | str,
    data: Data,
    ess: float | None = None,
    pseudo_counts: Any = None,
    *,
    kinds: Mapping[Any, str] | None = None,
    missing: str | None = None,
    interventions: Any = None,
    draws: int = 1000,
    seed: int | None = None,
) -> Any:
    """Estimate the distribution of each node given its parents.

    If every node is categorical these are tables. Otherwise they are the regressions of mlik.

    Parameters
    ----------
    dag : DAG, model string or Posterior
        A posterior gives an average over its graphs and their parameters. The options below then
        default to those that it was scored with.
    data : pandas.DataFrame or path
        Only the graph's columns are used.
    ess : float
        The equivalent sample size of a BDeu prior on tables. For one DAG the default is 0, which
        is maximum likelihood.
    pseudo_counts : mapping or number, optional
        From a node to one count a state, added for every combination of its parents in place of
        the BDeu prior. One number serves every state.
    kinds, missing, interventions
        As in `score_cache`.
    draws : int
        How many pairs of a graph and its parameters an average takes.
    seed : int, optional
        Settles those parameters. The default is the seed of the run.

    Returns
    -------
    BayesianNetwork or AveragedNetwork
    """
    source = DAG.from_string(dag) if isinstance(dag, str) else dag
    if not isinstance(source, DAG | Posterior):
        raise InputError(
            f"fit takes a DAG or the result of sample(), and then the table, not a "
            f"{type(source).__name__}. An equivalence class needs a direction for each link first."
        )
    target: dict[str, Any] = {}
    if isinstance(source, Posterior):
        if source.settings["heating"] != 1:
            raise InputError(
                "This run was heated, so its graphs do not follow the posterior. "
                "Use fit(post.reweighted(), data), or sample without heating."
            )
        target = {"ess": 1.0} | {k: v for k, v in source.run.target.items() if v is not None}
        draws = check_count("draws", draws, 2)
        seed = check_count("seed", source.settings["seed"] if seed is None else seed)
    ess = target.get("ess", 0) if ess is None else ess
    ess = 0 if ess == 0 else check_positive("ess", ess)
    if "kinds" in target and isinstance(kinds, Mapping | pd.Series | None):
        given = {} if kinds is None else {str(name): kind for name, kind in kinds.items()}
        kinds = target["kinds"] | given
    frame = named_frame(data)
    if interventions is None and "interventions" in target:
        interventions = target["interventions"]
        _check_experiments(frame, interventions)
    table, audit = prepare_table(
        frame,
        columns=source.nodes,
        keep=source.nodes,
        kinds=kinds,
        missing=target.get("missing", "drop") if missing is None else missing,
        interventions=interventions,
    )
    fitter = _fitter(table, ess, pseudo_counts, target.get("standardize", True))
    if isinstance(source, Posterior):
        if not source.converged:
            warnings.warn(
                "The run did not converge, so answers averaged over its graphs may be wrong. "
                "See post.summary().",
                ConvergenceWarning,
                stacklevel=2,
            )
        return _average(source, table, audit, fitter, draws, seed or 0)
    place = {node: at for at, node in enumerate(table.names)}
    cpds = [fitter.estimate(place[v], [place[u] for u in source.parents(v)]) for v in table.names]
    return BayesianNetwork(cpds, audit=audit)


def _check_experiments(frame: pd.DataFrame, column: str) -> None:
    if column not in frame.columns:
        raise InputError(
            f"The run took its interventions from the column {column!r}, which this table lacks. "
            "Keep that column, with 'none' in the rows that were only observed."
        )


def _fitter(table: Table, ess: float, pseudo_counts: Any, standardize: bool) -> Any:
    numeric = [name for name, levels in zip(table.names, table.levels, strict=True) if not levels]
    if not numeric:
        return TableFitter(table, ess, pseudo_counts)
    if pseudo_counts is not None:
        raise InputError(
            "pseudo_counts are for tables, but every node is a regression when a column is numeric "
            f"({listed(map(repr, numeric))}). Leave them out, or make those columns categorical."
        )
    if table.intervened is not None and np.ptp(table.intervened) == 0:
        # A node that was set in every row, as in a trial, is described as it was assigned.
        table = replace(table, intervened=None)
    return RegressionFitter(table, standardize)


def _spread_draws(graphs: Draws, count: int) -> np.ndarray:
    """Pick `count` graphs, each as often as its frequency asks. Return their rows of families."""
    order = np.argsort(graph_labels(graphs), kind="stable")
    picks = order[(2 * np.arange(count) + 1) * len(order) // (2 * count)]
    return family_rows(graphs, flat_choices(graphs)[picks])


def _average(
    post: Posterior, table: Table, audit: Audit, fitter: Any, draws: int, seed: int
) -> AveragedNetwork:
    """Fit each distinct family once, and draw its parameters for each graph that has it."""
    picked = _spread_draws(post.draws, draws)
    rows, counts = np.unique(picked, return_counts=True)
    children, parents = post.draws.families.children, post.draws.families.parents
    families = [(int(children[row]), [int(u) for u in parents[row] if u >= 0]) for row in rows]
    if isinstance(fitter, TableFitter):
        sizes = [math.prod(len(table.levels[v]) for v in (c, *own)) for c, own in families]
        check_size(int(np.array(sizes, object) @ counts), "This average", "Take fewer draws.")
    generator = np.random.default_rng(seed)
    cpds = [fitter.estimate(*family) for family in families]
    parameters = [
        fitter.draw(*family, cpd, int(count), generator)
        for family, cpd, count in zip(families, cpds, counts, strict=True)
    ]
    picks = np.searchsorted(rows, picked)
    return AveragedNetwork(post.draws, picks, cpds, parameters, audit, post.caution)
