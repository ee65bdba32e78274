"""The questions that every kind of network answers."""

import warnings
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, cast, overload

import numpy as np
import pandas as pd

from mcmcdag.data.audit import listed
from mcmcdag.data.kinds import CONTINUOUS, KINDS
from mcmcdag.data.levels import level_key
from mcmcdag.data.prepare import named_frame
from mcmcdag.data.read import TableLike
from mcmcdag.errors import ConvergenceWarning, InputError, check_count
from mcmcdag.formats.files import PathLike
from mcmcdag.formats.interchange import text_format, write_tables
from mcmcdag.formats.netcdf import Stored, write_netcdf
from mcmcdag.formats.tables import NodeTable
from mcmcdag.graph.names import Node, Nodes
from mcmcdag.network.flat_arrays import FlatArrays
from mcmcdag.network.inference import exact
from mcmcdag.network.inference.contraction import Term
from mcmcdag.network.inference.question import Answer, Columns, Question
from mcmcdag.network.inference.weighting import FEW_EFFECTIVE
from mcmcdag.network.results import Labeller
from mcmcdag.network.states import blank_cells, coded_rows, known_nodes, placed

Values = Mapping[Any, Any] | None
Data: TypeAlias = TableLike

_IMPOSSIBLE = (
    "probability zero under this network. Check the values. If the network was fitted by maximum "
    "likelihood, which rules out whatever the data never showed, fit it with ess=1."
)


class Model:
    """What Bayesian, Markov and averaged networks share.

    Attributes
    ----------
    nodes : tuple of str
    kinds : dict
        "categorical", "continuous", "poisson" or "negbinomial" for each node.
    states : dict
        The labels of each node. Empty for a numeric one.
    """

    # Simulations for one case, and for each row of a table.
    _samples = (100_000, 4_000)

    def __init__(self, kinds: dict[str, str], states: dict[str, tuple[Any, ...]]) -> None:
        self.nodes, self.kinds, self.states = tuple(kinds), kinds, states
        self._labeller = Labeller(states)

    def _answer(self, asked: Question) -> Answer:
        raise NotImplementedError

    def _marginals(self, asked: Question) -> list[Answer]:
        """Answer for each of the targets apart."""
        asked = asked._replace(remembered={})
        return [self._answer(asked._replace(targets=(node,))) for node in asked.targets]

    def _terms(self, asked: Question) -> list[Term] | None:
        """Return the tables that a question needs, if it needs just one product of them."""
        return None

    def _contents(self, arrays: FlatArrays) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the metadata and any further groups of a netCDF file. Numbers go in `arrays`."""
        raise NotImplementedError

    def _node_tables(self) -> list[NodeTable] | str:
        """Return one table a node, or else name what keeps the network from being that."""
        raise NotImplementedError

    @overload
    def query(
        self,
        node: Node,
        evidence: Values = ...,
        do: Values = ...,
        *,
        order: Nodes | None = ...,
        samples: int | None = ...,
        seed: int = ...,
    ) -> pd.Series: ...
    @overload
    def query(
        self,
        node: Nodes,
        evidence: Values = ...,
        do: Values = ...,
        *,
        interval: float | None = ...,
        order: Nodes | None = ...,
        samples: int | None = ...,
        seed: int = ...,
    ) -> pd.Series | pd.DataFrame: ...
    def query(
        self,
        node: Nodes,
        evidence: Values = None,
        do: Values = None,
        *,
        interval: float | None = None,
        order: Nodes | None = (),
        samples: int | None = None,
        seed: int = 0,
    ) -> pd.Series | pd.DataFrame:
        """Return the distribution of a node, or the joint one of several.

        Parameters
        ----------
        node : str or list
            All categorical, or all numeric.
        evidence, do : mapping, optional
            The labels or numbers of nodes that are observed, and of nodes that are set.
        interval : float, optional
            For an average over a posterior: add credible intervals, such as 0.9.
        order : list, optional
            Nodes to eliminate first, in this order. It changes the time, never the answer.
        samples, seed : int, optional
            For a mixed network, which answers by weighted simulation.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            Probabilities indexed by state, with any Monte Carlo errors in ``attrs["mcse"]``; with
            `interval`, the columns probability, lower, upper and mcse. For a numeric node its
            mean, sd and mcse; for several, a row each, and their covariance.
        """
        asked = self._ask(node, placed(evidence, self.states), do, order, samples, seed)
        if not asked.targets:
            raise InputError("Name at least one node to query.")
        answer = self._checked(asked, interval)
        return self._labeller.distribution(asked.targets, answer, interval)

    def marginals(
        self, evidence: Values = None, do: Values = None, *, order: Nodes | None = ()
    ) -> dict[str, pd.Series]:
        """Return the distribution of every node that is neither observed nor set.

        Tables give them all at once, by belief propagation on a junction tree.
        """
        asked = self._ask((), placed(evidence, self.states), do, order)
        free = tuple(node for node in self.nodes if node not in asked.known)
        if (terms := self._terms(asked._replace(targets=free))) is None:
            answers = self._marginals(asked._replace(targets=free)) if free else []
            if any(answer.log_evidence[0] == -np.inf for answer in answers):
                raise self._impossible(asked)
            if answers:
                warn_if_noisy(min(answers, key=lambda answer: answer.effective[0]), stacklevel=3)
            return {
                node: cast(pd.Series, self._labeller.distribution((node,), answer, None))
                for node, answer in zip(free, answers, strict=True)
            }
        if (found := exact.marginals(terms, asked)) is None:
            raise self._impossible(asked)
        return {node: self._labeller.probabilities((node,), found[node]) for node in free}

    def map_query(
        self,
        nodes: Nodes | None = None,
        evidence: Values = None,
        do: Values = None,
        *,
        order: Nodes | None = (),
    ) -> dict[str, Any]:
        """Return the most probable joint state of `nodes`, with the others summed out.

        The default is every node that is neither observed nor set. In a network of continuous
        nodes the answer is their means; in a mixed one, name categorical nodes only.
        """
        if isinstance(nodes, Mapping) and evidence is None:
            nodes, evidence = None, nodes
        observed, intervened = placed(evidence, self.states), placed(do, self.states, "do")
        free = [node for node in self.nodes if node not in observed and node not in intervened]
        wanted = known_nodes(free if nodes is None else nodes, self.states)
        numeric = [node for node in wanted if not self.states[node]]
        if numeric and set(self.kinds.values()) != {CONTINUOUS.name}:
            raise InputError(
                f"In a mixed network, map_query takes categorical nodes, and {numeric[0]!r} is "
                f"{self.kinds[numeric[0]]}. Name the nodes, and use query for the numeric ones."
            )
        asked = self._ask(wanted, observed, do, order)
        if (terms := self._terms(asked)) is not None:
            if (best := exact.most_probable(terms, asked)) is None:
                raise self._impossible(asked)
            return {node: self.states[node][best[node]] for node in wanted}
        values = self._checked(asked).values[0]
        if numeric or not wanted:
            return dict(zip(wanted, values.tolist(), strict=False))
        codes = np.unravel_index(exact.first_best(values), [len(self.states[v]) for v in wanted])
        return {node: self.states[node][code] for node, code in zip(wanted, codes, strict=True)}

    @overload
    def predict(
        self, data: Data, target: Node, *, samples: int | None = ..., seed: int = ...
    ) -> pd.Series: ...
    @overload
    def predict(
        self,
        data: Data,
        target: Node,
        *,
        probabilities: bool = ...,
        interval: float | None = ...,
        samples: int | None = ...,
        seed: int = ...,
    ) -> pd.Series | pd.DataFrame: ...
    def predict(
        self,
        data: Data,
        target: Node,
        *,
        probabilities: bool = False,
        interval: float | None = None,
        samples: int | None = None,
        seed: int = 0,
    ) -> pd.Series | pd.DataFrame:
        """Predict one node from the rest of each row.

        Parameters
        ----------
        data : pandas.DataFrame or path
            Blank cells and absent columns are summed out. The target's own column is not read.
        target : str
        probabilities : bool
            Return a column for each state, or a numeric target's mean, sd and mcse.
        interval : float, optional
            For an average over a posterior: add credible intervals of those probabilities or means.
        samples, seed : int, optional
            For a mixed network, as in `query`.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            By default each row's likeliest state, the first of any that tie, or its mean.
        """
        (target,) = known_nodes([target], self.states)
        index, asked = self._ask_rows(data, (target,), samples, seed)
        step = asked.cases
        if interval is not None:
            # The draws behind the intervals of all rows at once might not fit in memory.
            step = max(10_000 // (len(self.states[target]) or 1), 1)
        parts = []
        for rows in np.split(np.arange(asked.cases), range(step, asked.cases, step)):
            part = asked if step >= asked.cases else asked.take(rows)
            answer = self._checked(part, interval, rows)
            parts.append(self._labeller.prediction(target, answer, probabilities, interval))
        return (pd.concat(parts) if parts[1:] else parts[0]).set_axis(index)

    @overload
    def log_likelihood(
        self,
        data: Data,
        *,
        by_row: Literal[False] = ...,
        samples: int | None = ...,
        seed: int = ...,
    ) -> float: ...
    @overload
    def log_likelihood(
        self, data: Data, *, by_row: Literal[True], samples: int | None = ..., seed: int = ...
    ) -> pd.Series: ...
    def log_likelihood(
        self, data: Data, *, by_row: bool = False, samples: int | None = None, seed: int = 0
    ) -> float | pd.Series:
        """Return the log probability of the rows, or of each, with blanks summed out.

        An impossible row has minus infinity. Densities are in the units of the data.
        """
        index, asked = self._ask_rows(data, (), samples, seed)
        answer = self._answer(asked)
        warn_if_noisy(answer)
        logs = answer.log_evidence
        return pd.Series(logs, index, name="log_likelihood") if by_row else float(logs.sum())

    def save(self, path: PathLike, *, format: str | None = None) -> None:
        """Write a file that `load` opens, in the format of its suffix. A .nc holds any network.

        `format` is "netcdf", "bif", "xmlbif", "xbn", "probmodelxml" or "pomdpx", or its suffix.
        """
        text = text_format(path, format)
        for node, states in self.states.items():
            if odd := [state for state in states if not isinstance(state, str | int | float)]:
                raise InputError(
                    f"The state {odd[0]!r} of {node!r} cannot be saved: labels in a file are text, "
                    "numbers or truth values."
                )
        if text is None:
            write_netcdf(path, self._to_stored())
        elif isinstance(tables := self._node_tables(), str):
            raise InputError(f"{text.title} cannot hold {tables}. Save it as a .nc file.")
        else:
            write_tables(path, tables, text)

    def _to_stored(self) -> Stored:
        arrays = FlatArrays()
        own, groups = self._contents(arrays)
        metadata = {"kinds": self.kinds, "states": self.states} | own
        return Stored("network", metadata, groups | {"numbers": arrays.to_group()})

    def _ask(
        self,
        targets: Any,
        observed: Columns,
        do: Values,
        order: Nodes | None = (),
        samples: int | None = None,
        seed: int = 0,
    ) -> Question:
        """Check a question about one case."""
        targets, intervened = known_nodes(targets, self.states), placed(do, self.states, "do")
        roles = [*targets, *observed, *intervened]
        if len(set(roles)) < len(roles):
            twice = next(node for node in roles if roles.count(node) > 1)
            raise InputError(
                f"{twice!r} has two roles. A node is asked about, or observed, or set: drop one."
            )
        if len({bool(self.states[node]) for node in targets}) > 1:
            raise InputError(f"{targets} mixes categorical and numeric nodes. Query them apart.")
        for node, values in (observed | intervened).items():
            if KINDS[self.kinds[node]].is_count:
                odd = values[(values < 0) | (values > np.floor(values))]
                if odd.size:
                    raise InputError(f"{node!r} is a count, from 0 up, and cannot be {odd[0]:g}.")
        first = tuple(known_nodes(() if order is None else order, self.states))
        samples = self._samples[0] if samples is None else check_count("samples", samples, 100)
        seeds = (check_count("seed", seed),)
        return Question(tuple(targets), 1, observed, intervened, {}, first, samples, seeds)

    def _ask_rows(
        self, data: Data, targets: tuple[str, ...], samples: int | None, seed: int
    ) -> tuple[pd.Index, Question]:
        frame = named_frame(data)
        spare = {level_key(name): name for name in frame.columns if name not in self.states}
        observed = {}
        for node in (node for node in self.nodes if node not in targets):
            if node in frame.columns:
                ordered = KINDS[self.kinds[node]].is_ordered
                observed[node] = coded_rows(frame[node], self.states[node], node, ordered)
            elif level_key(node) in spare:
                raise InputError(
                    f"The table has a column {spare[level_key(node)]!r}, but the node is {node!r}. "
                    "Rename the column, or drop it to have the node summed out."
                )
        if not observed and not any(target in frame.columns for target in targets):
            raise InputError(f"No column of the table is a node: {listed(map(repr, self.nodes))}.")
        blanks = {node: b for node, codes in observed.items() if (b := blank_cells(codes)).any()}
        samples = self._samples[1] if samples is None else samples
        asked = self._ask(targets, observed, None, (), samples, seed)
        asked = asked._replace(cases=len(frame), blanks=blanks)
        return frame.index, asked.take(np.arange(len(frame))) if blanks else asked

    def _checked(self, asked: Question, interval: float | None = None, rows: Any = None) -> Answer:
        """Answer a question, or say why its answer would not be one."""
        answer = self._answer(asked if interval is None else self._with_draws(asked, interval))
        if answer.log_evidence.min() == -np.inf:
            if rows is None:
                raise self._impossible(asked)
            faults = rows[answer.log_evidence == -np.inf] + 1
            others = f" (and {len(faults) - 1:,} more)" if len(faults) > 1 else ""
            raise InputError(f"Data row {faults[0]}{others} has {_IMPOSSIBLE}")
        warn_if_noisy(answer)
        return answer

    def _with_draws(self, asked: Question, interval: Any) -> Question:
        raise InputError(
            "Credible intervals come from averaging over a posterior: use fit(post, data)."
        )

    def _impossible(self, asked: Question) -> InputError:
        shown = [
            f"{node} = {self.states[node][value[0]] if self.states[node] else value.item()!r}"
            for node, value in asked.known.items()
        ]
        return InputError(f"The evidence ({listed(shown)}) has {_IMPOSSIBLE}")


def warn_if_noisy(answer: Answer, stacklevel: int = 4) -> None:
    """Warn when a few simulations carry all the weight, which also makes their error too small."""
    if (fewest := answer.effective.min()) < FEW_EFFECTIVE:
        cases = np.count_nonzero(answer.effective < FEW_EFFECTIVE)
        where = f" in {cases:,} of the rows" if len(answer.effective) > 1 else ""
        warnings.warn(
            f"The evidence{where} is so unlikely that the simulation is worth as few as "
            f"{fewest:.0f} draws, too few to rely on. Check the values, or raise samples.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )
