"""What networks with directed edges share: interventions, their effects, and simulation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.data.audit import Audit, listed
from mcmcdag.data.kinds import KINDS
from mcmcdag.errors import InputError, check_choice, check_count
from mcmcdag.graph.names import Node
from mcmcdag.models.responses.transformed import Transformed
from mcmcdag.network.contrast import SCALES, Contrast, Outcomes, Scale
from mcmcdag.network.cpd import CPD
from mcmcdag.network.effect import Effect
from mcmcdag.network.flat_arrays import FlatArrays
from mcmcdag.network.inference.question import Columns, Question
from mcmcdag.network.model import Model, Values
from mcmcdag.network.regression import Regression
from mcmcdag.network.results import bounds
from mcmcdag.network.states import check_interval, known_nodes, placed, state_index
from mcmcdag.network.trial import Trial

_MOST_SIMULATED_CELLS = 500_000_000


def check_cells(rows: int, columns: int, limit: int, option: str) -> None:
    """Refuse to simulate a table of more than `limit` cells."""
    if rows * columns > limit:
        raise InputError(
            f"{rows:,} rows make {rows * columns:,} cells, and the limit is {limit:,}. "
            f"Lower {option}, and run again with another seed for more."
        )


class Directed(Model):
    """A model whose edges can be read as causes."""

    caution: str | None = None

    def __init__(
        self, cpds: Sequence[CPD | Regression], audit: Audit | None, intervened: Sequence[str]
    ) -> None:
        self.cpds, self.audit, self.intervened = cpds, audit, tuple(intervened)
        # An average has many for each node, which agree on all that does not involve parents.
        self._cpds: dict[str, Any] = {cpd.node: cpd for cpd in cpds}
        kinds = {node: cpd.kind for node, cpd in self._cpds.items()}
        super().__init__(kinds, {node: cpd.states for node, cpd in self._cpds.items()})

    def _no_path(self, cause: str, outcome: str) -> float:
        """Return the probability that no directed path leads from `cause` to `outcome`."""
        raise NotImplementedError

    def _outcomes(
        self, asked: Question, trial: Trial, contrast: Contrast, samples: int | None
    ) -> Outcomes:
        """Answer the question behind an effect, which is stated by name and by position."""
        raise NotImplementedError

    def _draw_rows(self, n: int, intervened: Columns, generator: np.random.Generator) -> Columns:
        """Return `n` rows as numbers and positions of states."""
        raise NotImplementedError

    def simulate(self, n: int, *, seed: int | None = None, do: Values = None) -> pd.DataFrame:
        """Return `n` independent rows, with the nodes of `do` set to the given values.

        An average draws each row's network from the posterior.
        """
        n, intervened = check_count("n", n), self._ask((), {}, do).intervened
        check_cells(n, len(self.nodes), _MOST_SIMULATED_CELLS, "n")
        generator = np.random.default_rng(None if seed is None else check_count("seed", seed))
        values, columns = self._draw_rows(n, intervened, generator), {}
        for node, states in self.states.items():
            if states:
                labels = state_index({node: states}).rename(None)
                columns[node] = pd.Categorical.from_codes(values[node], labels)
            else:
                is_count = KINDS[self.kinds[node]].is_count
                columns[node] = values[node].astype(np.int64 if is_count else float)
        return pd.DataFrame(columns)

    def effect(
        self,
        cause: Node,
        outcome: Node,
        given: Values = None,
        scale: Scale = "difference",
        *,
        baseline: Any = None,
        to: Any = None,
        state: Any = None,
        interval: float | None = None,
        samples: int | None = None,
        seed: int = 0,
    ) -> Effect:
        """Return the total effect on `outcome` of setting `cause`, reading edges as causes.

        Parameters
        ----------
        cause, outcome : str
        given : mapping, optional
            The labels or numbers that define a subgroup. The cause must not affect these nodes.
        scale : {"difference", "ratio", "odds"}
            The difference of the outcome's probabilities or means, their ratio, or the odds ratio.
        baseline, to : optional
            The two values of the cause. For a categorical cause, by default its first state and
            each other one. For a count, a whole number at its mean and one more. For a continuous
            cause, the default is the change per unit, over one standard deviation around its mean.
        state : optional
            The state of a categorical outcome whose probability is compared. By default the
            second of two, or each of more.
        interval : float, optional
            The share of the posterior between the bounds, by default 0.9. A network that was not
            fitted to data has no bounds.
        samples, seed : int, optional
            For the simulation of each draw. By default there are enough samples that their noise
            hardly widens the interval.

        Returns
        -------
        Effect
        """
        cause, outcome = known_nodes([cause, outcome], self.states)
        check_choice("scale", scale, SCALES)
        if scale == "odds" and not self.states[outcome]:
            raise InputError(f"{outcome!r} is numeric and has no odds. Use scale='ratio'.")
        share = 0.9 if interval is None else check_interval(interval)
        settings, changes, unit = self._settings(cause, baseline, to)
        columns, measures = self._measures(outcome, state)
        subgroup = placed(given, self.states, "given")
        if both := subgroup.keys() & {cause, outcome}:
            raise InputError(f"{min(both)!r} is the cause or the outcome, so it cannot be given.")
        asked = self._ask(outcome, subgroup, None, (), samples, seed)._replace(
            cases=len(settings),
            observed={node: value.repeat(len(settings)) for node, value in subgroup.items()},
            intervened={cause: settings},
        )
        place, contrast = self.nodes.index, Contrast(scale, columns, unit)
        trial = Trial(
            place(cause), settings, place(outcome), {place(v): x for v, x in subgroup.items()}
        )
        values, errors, draws, notes = self._outcomes(asked, trial, contrast, samples)
        if draws is None and interval is not None:
            raise InputError("This network has no intervals. They come from fit(dag, data).")
        if scale == "ratio" and not self.states[outcome]:
            _check_positive(outcome, values, draws)
        index = pd.MultiIndex.from_product([changes, measures], names=["change", "outcome"])
        table = pd.DataFrame({"effect": contrast.of(values)}, index)
        labelled = None if draws is None else pd.DataFrame(contrast.of(draws), columns=index)
        if draws is not None:
            ends = bounds(contrast.linear(draws).T, share)
            table = table.assign(**{name: contrast.on_scale(end) for name, end in ends.items()})
        no_path = self._no_path(cause, outcome)
        return Effect(
            cause,
            outcome,
            no_path,
            None if draws is None else share,
            labelled,
            self.caution,
            table.assign(mcse=errors),
            {v: self.states[v][x[0]] if self.states[v] else x.item() for v, x in subgroup.items()},
            scale,
            tuple(notes),
        )

    def _direction_notes(self, links: list[tuple[int, int]], remedy: str) -> list[str]:
        """Name the links on whose open direction an effect rests, if there are any."""
        named = listed([f"{self.nodes[a]} - {self.nodes[b]}" for a, b in links])
        note = f"This effect rests on directions that the data leave open: {named}. {remedy}"
        return [note] if links else []

    def _settings(self, cause: str, baseline: Any, to: Any) -> tuple[np.ndarray, list[str], float]:
        """Return the baseline and the other values, a label for each change, and its divisor."""
        first, second = (
            None if value is None else self._ask((), {}, {cause: value}).intervened[cause].item()
            for value in (baseline, to)
        )
        if states := self.states[cause]:
            if len(states) == 1:
                raise InputError(f"{cause!r} has one state, so there is nothing to change it to.")
            first = int(second == 0) if first is None else first
            others = [at for at in range(len(states)) if at != first] if to is None else [second]
            labels = [f"{cause}: {states[first]} -> {states[at or 0]}" for at in others]
            return np.array([first, *others]), labels, 1
        mean, sd = self._cpds[cause].mean, self._cpds[cause].sd
        if KINDS[self.kinds[cause]].is_count:
            mean = math.floor(mean)
        elif first is None and second is None:
            start = max(mean - sd / 2, self._lowest(cause))
            return np.array([start, start + sd]), [f"{cause}: per unit"], sd
        first = mean if first is None else first
        second = first + 1 if second is None else second
        return np.array([first, second], float), [f"{cause}: {first:g} -> {second:g}"], 1

    def _lowest(self, node: str) -> float:
        """Return the lowest value of a skewed node, which may lie just below its mean."""
        responses = [getattr(cpd, "response", None) for cpd in self.cpds if cpd.node == node]
        ends = [each.lowest for each in responses if isinstance(each, Transformed)]
        return max(ends, default=-math.inf)

    def _measures(self, outcome: str, state: Any) -> tuple[list[int], list[str]]:
        """Return the columns of an answer that are compared, and their labels."""
        if not (states := self.states[outcome]):
            if state is not None:
                raise InputError(f"{outcome!r} is numeric and has no states. Leave out state.")
            return [0], [f"mean of {outcome}"]
        columns = [1] if len(states) == 2 else list(range(len(states)))
        if state is not None:
            columns = placed({outcome: state}, self.states, "state")[outcome].tolist()
        return columns, [f"P({outcome} = {states[at]})" for at in columns]

    def _contents(self, arrays: FlatArrays) -> tuple[dict[str, Any], dict[str, Any]]:
        families = [
            {"node": cpd.node, "parents": cpd.parents} | cpd._to_stored(arrays) for cpd in self.cpds
        ]
        audit = self.audit and self.audit.to_dict()
        return {"families": families, "audit": audit, "intervened": self.intervened}, {}

    def _rows_note(self) -> str:
        """Say how many rows the network was fitted to, if it was."""
        if self.audit is None:
            return ""
        note = f", fitted to {self.audit.rows_used:,} {self.audit.unit}"
        if groups := self.audit.cases.group_count:
            note += f" in {groups:,} groups"
        dropped = self.audit.rows_dropped
        return f"{note} ({dropped:,} incomplete ones dropped)" if dropped else note


def affected_subgroup(cause: str, nodes: Sequence[str], where: str) -> InputError:
    """Return the refusal of a subgroup that is defined by something which the cause affects."""
    return InputError(
        f"{cause!r} affects {listed(map(repr, nodes))} {where}, so setting it would change who is "
        "in the subgroup. Define the subgroup by what comes before the cause."
    )


def _check_positive(outcome: str, means: np.ndarray, draws: np.ndarray | None) -> None:
    if (means <= 0).any() or (draws is not None and (draws <= 0).mean() > 0.005):
        raise InputError(
            f"The mean of {outcome!r} may be zero or negative, so a ratio says nothing. "
            "Use scale='difference'."
        )
