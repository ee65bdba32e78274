"""Checking each node's fitted distribution against the data."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mcmcdag.checks import residuals as measures
from mcmcdag.data.audit import CaseAudit, listed
from mcmcdag.data.interventions import intervened_rows
from mcmcdag.data.kinds import KINDS
from mcmcdag.data.new_rows import number_values
from mcmcdag.data.prepare import named_frame
from mcmcdag.data.read import TableLike
from mcmcdag.errors import ConvergenceWarning, InputError, check_count, unknown_name
from mcmcdag.network.averaged import AveragedNetwork
from mcmcdag.network.cpd import CPD
from mcmcdag.network.fitting import fit
from mcmcdag.network.networks import BayesianNetwork
from mcmcdag.network.regression import Regression
from mcmcdag.network.states import blank_cells, coded_rows
from mcmcdag.network.tabular import Tabular
from mcmcdag.posterior.graphs import family_rows, flat_choices
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.workers import one_blas_thread

# A departure counts if it is this large, and if chance cannot explain it.
LIMITS = {"shape": 0.05, "mean": 0.03, "spread": 0.04}
_FALSE_ALARMS = 0.05
_MOST_ROWS, _FEWEST_ROWS = 3000, 20
_GRAPHS = 1000


class NodeResiduals(NamedTuple):
    """A node's residuals, and the parent that they follow most closely, with its values."""

    residuals: np.ndarray
    parent: str | None
    parent_values: np.ndarray | None
    parent_states: tuple[Any, ...]


@dataclass(frozen=True, eq=False, repr=False)
class FitCheck(Tabular):
    """How well each node's distribution, given its parents, describes the data.

    Attributes
    ----------
    table : pandas.DataFrame
        A row a node. `rows` were checked, and `explained` is the share of the node's variance that
        its `parents` explain. `shape`, `mean` and `spread` are departures, 0 being none, and
        `problem` names those that count.
    poor : list of str
        The nodes with a problem, worst first.
    failed : pandas.DataFrame
        Node by departure: whether it counts.
    residuals : dict
        For each node that was checked, what the plot draws.
    """

    table: pd.DataFrame
    poor: list[str]
    failed: pd.DataFrame
    residuals: dict[str, NodeResiduals]

    @property
    def verdict(self) -> str:
        """The result in a sentence or two."""
        if self.poor:
            return (
                f"The model describes these variables badly: {listed(self.poor, 12)}. "
                "Treat their links and effects with care."
            )
        unchecked = [node for node in self.table.index if node not in self.residuals]
        if not self.residuals:
            return "There are too few rows to check the fit."
        rest = f" Too few rows to check: {listed(unchecked)}." if unchecked else ""
        return f"The check of fit found no variable that the model describes badly.{rest}"

    def to_frame(self) -> pd.DataFrame:
        """Return a copy of `table`."""
        return self.table.copy()

    def _title(self) -> str:
        return self.verdict

    def _shown(self) -> pd.DataFrame:
        return self.table.drop(columns="parents").round(3)


@one_blas_thread()
def check_fit(
    model: Posterior | AveragedNetwork | BayesianNetwork,
    data: TableLike,
    *,
    interventions: Any = None,
    seed: int = 0,
) -> FitCheck:
    """Name the nodes whose distribution, given their parents, describes the data badly.

    Parameters
    ----------
    model : Posterior, AveragedNetwork or BayesianNetwork
        Of a run or an average, the graph with the likeliest parent sets is checked.
    data : table or path
        The rows that the model was fitted to, or new ones. Up to 3,000 are used, and for each node
        only those without a blank in it or its parents.
    interventions : str, optional
        As in `score_cache`. The default is the run's.
    seed : int
        Settles the simulations behind the residuals.

    Returns
    -------
    FitCheck
    """
    if not isinstance(model, Posterior | AveragedNetwork | BayesianNetwork):
        raise InputError(
            f"check_fit takes the result of sample() or of fit(), not a {type(model).__name__}."
        )
    frame, generator = named_frame(data), np.random.default_rng(check_count("seed", seed))
    if isinstance(model, Posterior):
        interventions = interventions or (model.model and model.model.interventions)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = fit(_at_likeliest_graph(model.reweighted()), frame, draws=2)
    cases, nodes = model.audit.cases if model.audit else CaseAudit(), list(model.nodes)
    for name in [*nodes, *filter(None, [interventions])]:
        if str(name) not in frame.columns:
            raise unknown_name(name, frame.columns, "column")
    columns = {node: coded_column(model, frame, node) for node in nodes}
    set_in = np.full(len(frame), -1)
    if interventions:
        set_in = intervened_rows(str(interventions), frame, nodes)
    groups = pd.factorize(frame[cases.groups])[0] + 1 if cases.groups in frame.columns else None
    rows = _equal_cases(frame, cases, generator)
    found, residuals = {}, {}
    for place, cpd in enumerate(_likeliest_families(model)):
        family = [cpd.node, *cpd.parents]
        blank = np.any([blank_cells(columns[member][rows]) for member in family], axis=0)
        used = rows[~blank & (set_in[rows] != place)][:_MOST_ROWS]
        found[cpd.node] = {"parents": cpd.parents, "rows": len(used)}
        if len(used) >= _FEWEST_ROWS:
            values = {member: columns[member][used] for member in family}
            own_groups = None if groups is None else groups[used]
            figures, residuals[cpd.node] = _check_node(cpd, values, own_groups, generator)
            found[cpd.node] |= figures
    return _judged(pd.DataFrame.from_dict(found, orient="index"), residuals)


def coded_column(
    model: AveragedNetwork | BayesianNetwork, frame: pd.DataFrame, node: str
) -> np.ndarray:
    """Code a node's cells. A label that was never fitted, as in a dropped row, counts as blank."""
    cells, states = frame[node], model.states[node]
    ordered, unknown = KINDS[model.kinds[node]].is_ordered, []
    for label in cells.dropna().unique() if states else ():
        try:
            coded_rows(pd.Series([label]), states, node, ordered)
        except InputError:
            unknown.append(label)
    return coded_rows(cells.mask(cells.isin(unknown)) if unknown else cells, states, node, ordered)


def _likeliest_families(model: AveragedNetwork | BayesianNetwork) -> Sequence[CPD | Regression]:
    if isinstance(model, BayesianNetwork):
        return [model.cpd(node) for node in model.nodes]
    return [model.cpds[family] for family in model.picks[_likeliest(model.picks)]]


def _at_likeliest_graph(post: Posterior) -> Posterior:
    """Keep only the graph that is checked, so that no other is fitted."""
    choices = flat_choices(post.draws)
    choices = choices[:: max(len(choices) // _GRAPHS, 1)]
    graph = choices[_likeliest(family_rows(post.draws, choices))]
    return Posterior(replace(post.draws, choices=graph[None, None]), post.run, post.verdict)


def _likeliest(graphs: np.ndarray) -> int:
    """Say which of some graphs, as rows of families, has the commonest families."""
    # One graph, since each node's own favourite could leave out a link of open direction.
    return int(np.log(np.bincount(graphs.ravel())[graphs]).sum(axis=1).argmax())


def _equal_cases(
    frame: pd.DataFrame, cases: CaseAudit, generator: np.random.Generator
) -> np.ndarray:
    """Return positions of rows in random order, such that each stands for one independent case."""
    counts = np.ones(len(frame), np.int64)
    if cases.counts in frame.columns:
        counts = np.nan_to_num(number_values(frame[cases.counts], "counts")).astype(np.int64)
        counts = generator.binomial(counts, min(10 * _MOST_ROWS / max(counts.sum(), 1), 1))
    elif cases.copies:
        counts[frame.duplicated()] = 0
    if cases.weights in frame.columns:
        weights = np.nan_to_num(number_values(frame[cases.weights], "weights"))
        counts = generator.binomial(counts, weights / weights.max())
    return generator.permutation(np.repeat(np.arange(len(frame)), counts))


def _check_node(
    cpd: CPD | Regression,
    values: dict[str, np.ndarray],
    groups: np.ndarray | None,
    generator: np.random.Generator,
) -> tuple[dict[str, float], NodeResiduals]:
    own, replicates = values[cpd.node], measures.replicate(cpd, values, generator)
    residuals = measures.quantile_residuals(own, replicates, generator)
    rows = measures.independent_rows(residuals, groups)

    def trends(parents: Sequence[str]) -> dict[str, measures.Departure]:
        design = measures.trend_design([values[parent] for parent in parents], len(own))
        return {
            "mean": measures.trend_departure(residuals, design, rows),
            "spread": measures.trend_departure(np.abs(residuals), design, rows),
        }

    unordered = bool(cpd.states) and not KINDS[cpd.kind].is_ordered
    figures = {"explained": measures.explained_share(own, replicates, unordered)}
    departures = {"shape": measures.shape_departure(residuals, rows), **trends(cpd.parents)}
    for name, departure in departures.items():
        figures |= {name: departure.size, f"p_{name}": departure.p_value}
    if not cpd.parents:
        return figures | {"explained": 0.0}, NodeResiduals(residuals, None, None, ())
    parent = max(cpd.parents, key=lambda v: sum(each.size for each in trends([v]).values()))
    return figures, NodeResiduals(residuals, parent, values[parent], cpd.parent_states[parent])


def _judged(found: pd.DataFrame, residuals: dict[str, NodeResiduals]) -> FitCheck:
    table = found.reindex(columns=["parents", "rows", "explained", *LIMITS]).rename_axis("node")
    p_values = found.reindex(columns=[f"p_{name}" for name in LIMITS]).to_numpy(float)
    excess = table[list(LIMITS)] / pd.Series(LIMITS)
    failed = (excess > 1) & (p_values < _FALSE_ALARMS / p_values.size)
    table["problem"] = [", ".join(failed.columns[row]) for row in failed.to_numpy()]
    worst = excess.where(failed).max(axis=1).dropna().sort_values(ascending=False, kind="stable")
    return FitCheck(table, list(worst.index), failed, residuals)
