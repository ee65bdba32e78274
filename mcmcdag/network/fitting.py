"""From a graph, or a posterior over graphs, and a table to a network."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, TypedDict, Unpack, overload

import numpy as np
import pandas as pd

from mcmcdag.data.audit import listed
from mcmcdag.data.cases import CaseOptions, is_auto
from mcmcdag.data.dataset import Dataset, standard_deviation
from mcmcdag.data.kinds import KindName
from mcmcdag.data.prepare import MissingRule, named_frame, prepare_dataset
from mcmcdag.errors import ConvergenceWarning, InputError, check_choice, check_count, check_positive
from mcmcdag.graph.dag import DAG
from mcmcdag.imputation.given_graphs import impute_given, padded_rows
from mcmcdag.imputation.pooled_fits import fit_with_blanks
from mcmcdag.models.flexible.reading import with_forms
from mcmcdag.models.registry import DEFAULT_NAMES, SCORE_NAMES, SCORES, ScoreName
from mcmcdag.models.regression_fit import RegressionFit
from mcmcdag.models.scorer import Fitter, without_orders
from mcmcdag.models.scores.flexible_fit import FlexibleFitter
from mcmcdag.models.spec import ModelSpec
from mcmcdag.models.tables import TableFit, TableFitter
from mcmcdag.network.averaged import AveragedNetwork
from mcmcdag.network.cpd import CPD
from mcmcdag.network.inference.contraction import MAX_ENTRIES, check_size
from mcmcdag.network.model import Data
from mcmcdag.network.networks import BayesianNetwork
from mcmcdag.network.regression import Regression
from mcmcdag.network.regression_table import RegressionTable
from mcmcdag.network.residuals import Residuals
from mcmcdag.network.states import checked_values, coded, known_nodes
from mcmcdag.posterior.graphs import family_rows, flat_choices, graph_labels
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.posterior.record import Draws
from mcmcdag.workers import one_blas_thread

_GRAPHS_TO_IMPUTE_UNDER = 50


class _Options(TypedDict, total=False):
    score: ScoreName | None
    standardize: bool | None
    kinds: Mapping[Any, KindName] | None
    missing: MissingRule | None
    interventions: Any
    groups: Any
    counts: Any
    weights: Any
    draws: int
    seed: int | None


# fmt: off
@overload
def fit(dag: DAG | str, data: Data, ess: float | None = ..., pseudo_counts: Any = ...,
        **options: Unpack[_Options]) -> BayesianNetwork: ...
@overload
def fit(dag: Posterior, data: Data, ess: float | None = ..., pseudo_counts: Any = ...,
        **options: Unpack[_Options]) -> AveragedNetwork: ...
# fmt: on
@one_blas_thread()
def fit(
    dag: DAG | Posterior | str,
    data: Data,
    ess: float | None = None,
    pseudo_counts: Any = None,
    *,
    score: ScoreName | None = None,
    standardize: bool | None = None,
    kinds: Mapping[Any, KindName] | None = None,
    missing: MissingRule | None = None,
    interventions: Any = None,
    groups: Any = "auto",
    counts: Any = "auto",
    weights: Any = "auto",
    draws: int = 1000,
    seed: int | None = None,
) -> BayesianNetwork | AveragedNetwork:
    """Estimate the distribution of each node given its parents.

    Parameters
    ----------
    dag : DAG, model string or Posterior
        A posterior gives an average over its graphs and their parameters. The options below then
        default to those that it was scored with.
    data : pandas.DataFrame or path
        Only the graph's columns are used, and those that group, count or weight the rows.
    ess : float
        The equivalent sample size of a BDeu prior on tables. For one DAG the default is 0, which
        is maximum likelihood.
    pseudo_counts : mapping or number, optional
        From a node to one count a state, added for every combination of its parents in place of
        the BDeu prior. One number serves every state.
    score : str, optional
        Fit the model behind this score, under its priors. For one DAG the default is tables if
        every node is categorical, and otherwise the default model.
    standardize, kinds, missing, interventions
        As in `score_cache`.
    groups, counts, weights : str or None
        As in `score_cache`. After a run, "auto" takes the columns that the run took. Otherwise it
        looks for groups and counts, but never for weights.
    draws : int
        How many pairs of a graph and its parameters an average takes.
    seed : int, optional
        Settles those parameters, and the imputation of blanks. The default is the seed of the run.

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
    frame, run = named_frame(data), source.model if isinstance(source, Posterior) else None
    if run:
        missing = missing or run.missing
        standardize = run.standardize if standardize is None else standardize
        if isinstance(kinds, Mapping | pd.Series | None):
            kinds = run.kinds | ({} if kinds is None else {str(v): k for v, k in kinds.items()})
        if interventions is None and run.interventions is not None:
            interventions = run.interventions
            if interventions not in frame.columns:
                raise InputError(
                    f"The run took its interventions from the column {interventions!r}, which this "
                    "table lacks. Keep that column, with 'none' in the rows without one."
                )
    missing, nodes = missing or "impute", source.nodes
    if score is not None:
        default_score = score in DEFAULT_NAMES
    elif run:
        default_score = run.score in DEFAULT_NAMES and pseudo_counts is None
    else:
        default_score = ess is None and pseudo_counts is None
    cases = CaseOptions(groups, counts, weights, default_score)
    dataset = prepare_dataset(
        frame,
        columns=nodes,
        keep=nodes,
        kinds=kinds,
        missing=missing,
        interventions=interventions,
        cases=_as_in_run(cases, run, frame) if run else cases,
    )
    intervened = [nodes[v] for v in np.unique(dataset.intervened) if v >= 0]
    if np.ptp(dataset.intervened) == 0:
        # A node that was set in every row, as in a trial, is described as it was assigned.
        dataset = replace(dataset, intervened=np.full(dataset.rows, -1))
    name = _choose_score(without_orders(dataset), score, run, ess, pseudo_counts)
    plain_tables = name == "bdeu" and score is None and run is None
    # Plain tables ignore any order, but a network that knows it can place a new count.
    ranked = plain_tables and any(
        len(levels) > 2 and (kind.is_ordered or origin == "numbers")
        for kind, origin, levels in zip(dataset.kinds, dataset.origins, dataset.levels, strict=True)
    )
    if ess is None:
        ess = run.ess if run else float(isinstance(source, Posterior) or score is not None)
    ess = 0 if ess == 0 else check_positive("ess", ess)
    standardize = True if standardize is None else standardize
    if isinstance(source, Posterior):
        seed = source.settings["seed"] if seed is None else seed
    seed = check_count("seed", seed or 0)
    graphs = _graphs_of(source)
    name, read = impute_given(dataset, name, ess or 1.0, standardize, graphs, seed)
    dataset = replace(dataset, columns=read.columns, imputations=read.imputations)
    dataset = with_forms(dataset) if ranked else read
    model = ModelSpec.of(dataset, name, ess, standardize, missing, interventions)
    fitter = SCORES[name].fitter(dataset, model)
    if pseudo_counts is not None:
        if not isinstance(fitter, TableFitter):
            numeric = [v for v, own in zip(nodes, dataset.levels, strict=True) if not own]
            why = f"a column is numeric ({listed(map(repr, numeric))})" if numeric else f"{score=}"
            raise InputError(
                f"pseudo_counts are for tables, but every node is a regression when {why}. "
                "Leave them out, or make every column categorical."
            )
        fitter = replace(fitter, own_priors=_own_priors(dataset, pseudo_counts))
    if isinstance(source, Posterior):
        return _average(source, dataset, fitter, graphs, draws, seed)
    place = {node: at for at, node in enumerate(nodes)}
    families = [(place[v], [place[u] for u in source.parents(v)]) for v in nodes]
    if isinstance(fitter, TableFitter):
        sizes = _table_sizes(dataset, families)
        largest = nodes[sizes.index(max(sizes))]
        check_size(
            sum(sizes), f"Fitting {largest!r}", "Give it fewer parents, or merge rare levels."
        )
    # The widest go first, so that one past a limit is refused before the others are fitted.
    widths = [sum(len(dataset.levels[v]) or 1 for v in (child, *own)) for child, own in families]
    widest_first = sorted(families, key=lambda family: -widths[family[0]])
    fitted = {own[0]: _fit_family(dataset, fitter, graphs, *own) for own in widest_first}
    fits, cpds = zip(*(fitted[child] for child, _ in families), strict=True)
    cpds = tuple(
        replace(cpd, draws=found.skewed_draws()) if isinstance(cpd, Regression) else cpd
        for found, cpd in zip(fits, cpds, strict=True)
    )
    return BayesianNetwork(
        _tabulated(cpds, [1] * len(cpds), fitter), audit=dataset.audit, intervened=intervened
    )


def _as_in_run(cases: CaseOptions, run: ModelSpec, frame: pd.DataFrame) -> CaseOptions:
    """Replace each "auto" with the column that the run took."""
    taken = {"counts": run.counts, "weights": run.weights}
    if cases.default_score and run.score in DEFAULT_NAMES:
        taken["groups"] = run.groups
    taken = {role: name for role, name in taken.items() if is_auto(getattr(cases, role))}
    for role, name in taken.items():
        if name is not None and name not in frame.columns:
            raise InputError(
                f"The run took its {role} from the column {name!r}, which this table lacks. "
                f"Keep that column, or use {role}=None to fit without it."
            )
    copies = run.drop_copies if "counts" in taken else None
    return cases._replace(**taken, drop_copies=copies)  # type: ignore[arg-type]


def _graphs_of(source: DAG | Posterior) -> np.ndarray:
    """Return the graphs to impute blanks under, each with a padded row of parents a node."""
    if isinstance(source, Posterior):
        drawn = flat_choices(source.draws)
        spread = drawn[:: max(len(drawn) // _GRAPHS_TO_IMPUTE_UNDER, 1)]
        return source.draws.families.parents[family_rows(source.draws, spread)]
    place = {node: at for at, node in enumerate(source.nodes)}
    parents = [sorted(place[parent] for parent in source.parents(node)) for node in source.nodes]
    return padded_rows(parents)[None]


def _choose_score(
    dataset: Dataset, score: str | None, run: ModelSpec | None, ess: Any, pseudo_counts: Any
) -> str:
    """Return the score asked for, or else the run's, unless the other options rule that out."""
    if score is not None:
        return check_choice("score", score, SCORE_NAMES)
    tables = SCORES["bdeu"].suits(dataset)
    if run and SCORES[run.score].suits(dataset):
        # Among categories, `ess` asks for BDeu. So do `pseudo_counts` after a run of regressions.
        regressions = SCORES[run.score].only is None
        overruled = tables and (ess is not None or (regressions and pseudo_counts is not None))
        if not overruled:
            return run.score
    return "bdeu" if tables and dataset.groups is None else "auto"


def _own_priors(dataset: Dataset, pseudo_counts: Any) -> dict[int, np.ndarray]:
    """Check `pseudo_counts`, and return one count a state for each node that it names."""
    if isinstance(pseudo_counts, Real):
        pseudo_counts = dict.fromkeys(dataset.names, pseudo_counts)
    if not isinstance(pseudo_counts, Mapping):
        raise InputError("pseudo_counts maps nodes to one count a state, as in {'A': [2, 1]}.")
    given, priors = {str(node): counts for node, counts in pseudo_counts.items()}, {}
    for node in known_nodes(given, dataset.names):
        counts, place = given[node], dataset.names.index(node)
        states = dataset.levels[place]
        owner = f"pseudo_counts of {node!r}, with the states {list(states)},"
        if isinstance(counts, Mapping | pd.Series):
            labelled = dict(counts)
            codes = coded(labelled, states, node)
            if sorted(codes) != list(range(len(states))):
                raise InputError(f"{owner} needs one count for each.")
            counts = np.array(list(labelled.values()))[np.argsort(codes)]
        full = [counts] * len(states) if isinstance(counts, Real) else counts
        priors[place] = checked_values(full, [(len(states),)], owner)
    return priors


def _table_sizes(dataset: Dataset, families: list[tuple[int, list[int]]]) -> list[int]:
    return [math.prod(len(dataset.levels[v]) for v in (child, *own)) for child, own in families]


def _fit_family(
    dataset: Dataset,
    fitter: Fitter,
    graphs: np.ndarray,
    child: int,
    parents: Sequence[int],
    draws: float = np.inf,
) -> tuple[TableFit | RegressionFit, CPD | Regression]:
    """Return the posterior of a family's parameters, and the distribution at its centre."""
    node, states, column = dataset.names[child], dataset.levels[child], dataset.columns[child]
    axes = {dataset.names[each]: dataset.levels[each] for each in parents}
    found = fit_with_blanks(fitter, dataset, graphs, child, parents, draws)
    if isinstance(found, TableFit):
        return found, CPD._fitted(axes | {node: states}, dataset.kinds[child].name, found)
    return found, Regression(
        node,
        dataset.kinds[child].name,
        states,
        tuple(axes),
        found.response,
        found.terms,
        found.coefficients,
        found.dispersion,
        found.root,
        found.rows,
        found.degrees_of_freedom,
        float(np.average(column, weights=dataset.weights)),
        standard_deviation(column.astype(float), dataset.weights) if np.ptp(column) else 0.0,
        found.group_effects.sd,
    )


def _tabulated(
    cpds: Sequence[CPD | Regression], counts: Any, fitter: Fitter
) -> list[CPD | Regression]:
    """Give a network of levels its tables, if they fit in memory when each is drawn so often."""
    sizes = [math.prod(map(len, [cpd.states, *cpd.parent_states.values()])) for cpd in cpds]
    entries = sum(size * int(count) for size, count in zip(sizes, counts, strict=True))
    if not isinstance(fitter, FlexibleFitter) or not all(sizes) or entries > MAX_ENTRIES:
        return list(cpds)
    return [RegressionTable(cpd) if isinstance(cpd, Regression) else cpd for cpd in cpds]


def _spread_draws(graphs: Draws, count: int) -> np.ndarray:
    """Pick `count` graphs, each as often as its frequency asks. Return their rows of families."""
    order = np.argsort(graph_labels(graphs), kind="stable")
    picks = order[(2 * np.arange(count) + 1) * len(order) // (2 * count)]
    return family_rows(graphs, flat_choices(graphs)[picks])


def _average(
    post: Posterior, dataset: Dataset, fitter: Fitter, graphs: np.ndarray, draws: int, seed: int
) -> AveragedNetwork:
    """Fit each distinct family once, and draw its parameters for each graph that has it."""
    if post.settings["heating"] != 1:
        raise InputError(
            "This run was heated, so its graphs do not follow the posterior. "
            "Use fit(post.reweighted(), data), or sample without heating."
        )
    draws = check_count("draws", draws, 2)
    if not post.converged:
        warnings.warn(
            "The run did not converge, so answers averaged over its graphs may be wrong. "
            "See post.summary().",
            ConvergenceWarning,
            stacklevel=4,
        )
    picked = _spread_draws(post.draws, draws)
    rows, counts = np.unique(picked, return_counts=True)
    children, parents = post.draws.families.children, post.draws.families.parents
    families = [(int(children[row]), [int(u) for u in parents[row] if u >= 0]) for row in rows]
    if isinstance(fitter, TableFitter):
        sizes = _table_sizes(dataset, families)
        check_size(int(np.array(sizes, object) @ counts), "This average", "Take fewer draws.")
    generator = np.random.default_rng(seed)
    cpds, parameters = [], []
    for family, count in zip(families, counts.tolist(), strict=True):
        # A fit may hold its rows, so it is drawn from at once and let go.
        found, cpd = _fit_family(dataset, fitter, graphs, *family, count)
        cpds.append(cpd)
        parameters.append(found.draw(count, generator))
    picks = np.searchsorted(rows, picked)
    known = post.caution, post.intervened, _allowed_edges(post), Residuals.of(dataset, cpds)
    return AveragedNetwork(
        post.draws, picks, _tabulated(cpds, counts, fitter), parameters, dataset.audit, *known
    )


def _allowed_edges(post: Posterior) -> np.ndarray | None:
    """Return the edges that the run's constraints allow, parent by child, or None for all."""
    rules = post.run.cache.constraints.resolve(post.nodes)
    allowed = (rules.optional & (rules.room > 0) & ~rules.required.T) | rules.required
    return None if allowed.sum() == allowed.size - len(allowed) else allowed
