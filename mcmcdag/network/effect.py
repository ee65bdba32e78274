"""What setting one node does to another."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.errors import InputError
from mcmcdag.network.model import Model
from mcmcdag.network.results import bounds
from mcmcdag.network.states import check_interval, known_nodes, placed
from mcmcdag.network.tabular import Tabular


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Tabular):
    """The change in an outcome's mean, or in its probabilities, when a cause is set.

    `value`, `lower`, `upper` and `mcse` are numbers if there is one contrast, and Series if the
    cause or the outcome has over two states. `to_frame` has them all.

    Attributes
    ----------
    cause, outcome : str
    probability_of_no_effect : float
        The share of graphs with no directed path from the cause to the outcome.
    interval : float or None
        The share of the posterior between `lower` and `upper`. None for a single network.
    draws : pandas.DataFrame or None
        A row for each posterior draw of graph and parameters, and a column for each contrast.
    caution : str or None
        Why the run behind the figures is not to be trusted, if it is not.
    """

    cause: str
    outcome: str
    probability_of_no_effect: float
    interval: float | None
    draws: pd.DataFrame | None
    caution: str | None
    _table: pd.DataFrame

    @property
    def value(self) -> Any:
        """The effect. For an average, its posterior mean, zeros included."""
        return self._column("effect")

    @property
    def lower(self) -> Any:
        """The lower end of the credible interval. NaN for a single network."""
        return self._column("lower")

    @property
    def upper(self) -> Any:
        """The upper end of the credible interval. NaN for a single network."""
        return self._column("upper")

    @property
    def mcse(self) -> Any:
        """The Monte Carlo error of `value`."""
        return self._column("mcse")

    def _column(self, name: str) -> Any:
        column = self._table.reindex(columns=[name])[name]
        return float(column.iloc[0]) if len(column) == 1 else column

    def __float__(self) -> float:
        if len(self._table) > 1:
            raise InputError("This effect has several contrasts. Pick one with to= and state=.")
        return self.value

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each change of the cause and each measure of the outcome."""
        return self._table.copy()

    def _shown(self) -> pd.DataFrame:
        return self._table.map("{:.4g}".format)

    def _title(self) -> str:
        title = f"Effect of {self.cause} on {self.outcome}"
        if self.interval is None:
            return title + ": none, since no directed path joins them" * int(
                self.probability_of_no_effect
            )
        return (
            f"{title}, with {100 * self.interval:g}% credible interval. Probability of no effect: "
            f"{self.probability_of_no_effect:.3f}. {self.caution or ''}"
        ).strip()


class Directed(Model):
    """A model whose edges can be read as causes."""

    caution: str | None = None
    _draws_parameters = False

    def _no_path(self, cause: str, outcome: str) -> float:
        raise NotImplementedError

    def _typical(self, node: str) -> tuple[float, float]:
        """Return the mean and the standard deviation of a numeric node's column."""
        raise NotImplementedError

    def effect(
        self,
        cause: Any,
        outcome: Any,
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
        baseline, to : optional
            The two values of the cause. For a categorical cause, by default its first state and
            each other one. For a count, a whole number at its mean and one more. For a continuous
            cause, the default is the change per unit, over one standard deviation around its mean.
        state : optional
            The state of a categorical outcome whose probability is compared. By default the
            second of two, or each of more.
        interval : float, optional
            For an average over a posterior. The default is 0.9.
        samples, seed : int, optional
            For a mixed network, as in `query`.

        Returns
        -------
        Effect
        """
        cause, outcome = known_nodes([cause, outcome], self.states)
        settings, changes, unit = self._settings(cause, baseline, to)
        columns, measures = self._measures(outcome, state)
        asked = self._ask(outcome, {}, None, (), samples, seed)
        asked = asked._replace(cases=len(settings), done={cause: settings})
        if interval is not None or self._draws_parameters:
            interval = check_interval(0.9 if interval is None else interval)
        answer = self._checked(asked, interval)

        def contrasts(values: np.ndarray) -> np.ndarray:
            differences = (values[1:, columns] - values[0, columns]) / unit
            return differences.reshape(-1, *values.shape[2:])

        index = pd.MultiIndex.from_product([changes, measures], names=["change", "outcome"])
        no_path, draws = self._no_path(cause, outcome), None
        # The two settings share their random numbers, so this errs on the large side.
        errors = np.hypot(answer.errors[1:, columns], answer.errors[0, columns]).ravel() / unit
        if answer.draws is not None:
            draws = contrasts(answer.draws)
            errors = draws.std(axis=-1) / math.sqrt(draws.shape[-1])
        table = pd.DataFrame({"effect": contrasts(answer.values)} | bounds(draws, interval), index)
        table["mcse"] = errors * (no_path < 1)
        labelled = None if draws is None else pd.DataFrame(draws.T, columns=index)
        return Effect(cause, outcome, no_path, interval, labelled, self.caution, table)

    def _settings(self, cause: str, baseline: Any, to: Any) -> tuple[np.ndarray, list[str], float]:
        """Return the baseline and the other values, a label for each change, and its divisor."""
        first, second = (
            None if value is None else self._ask((), {}, {cause: value}).done[cause].item()
            for value in (baseline, to)
        )
        if states := self.states[cause]:
            if len(states) == 1:
                raise InputError(f"{cause!r} has one state, so there is nothing to change it to.")
            first = int(second == 0) if first is None else first
            others = [at for at in range(len(states)) if at != first] if to is None else [second]
            labels = [f"{cause}: {states[first]} -> {states[at or 0]}" for at in others]
            return np.array([first, *others]), labels, 1
        mean, sd = self._typical(cause)
        if self.kinds[cause] != "continuous":
            mean = math.floor(mean)
        elif first is None and second is None:
            return mean + np.array([-0.5, 0.5]) * sd, [f"{cause}: per unit"], sd
        first = mean if first is None else first
        second = first + 1 if second is None else second
        return np.array([first, second], float), [f"{cause}: {first:g} -> {second:g}"], 1

    def _measures(self, outcome: str, state: Any) -> tuple[list[int], list[str]]:
        """Return the columns of an answer that are compared, and their labels."""
        if not (states := self.states[outcome]):
            if state is not None:
                raise InputError(f"{outcome!r} is numeric and has no states. Leave out state.")
            return [0], [f"mean of {outcome}"]
        columns = list(range(len(states) == 2, len(states)))
        if state is not None:
            columns = placed({outcome: state}, self.states, "state")[outcome].tolist()
        return columns, [f"P({outcome} = {states[at]})" for at in columns]
